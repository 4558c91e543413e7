//! Resume tokens, and the core's time as MongoDB's cluster time.

use orrery_core::Stamp;
use orrery_core::partition::RangeId;
use orrery_core::value::{Instant, Value};

use crate::error::{Result, error};
use crate::language::types::record;

const MICROS_PER_SECOND: i64 = 1_000_000;
const TOKEN_DIGITS: usize = 46;

/// Seconds, and as the counter the microsecond from 1.
pub fn to_timestamp(time: Stamp) -> u64 {
    ((time.micros() / MICROS_PER_SECOND) as u64) << 32 | (time.micros() % MICROS_PER_SECOND + 1) as u64
}

/// The least stamp at or after a cluster time.
pub fn from_timestamp(timestamp: u64) -> Stamp {
    let micros = (i64::from(timestamp as u32) - 1).clamp(0, MICROS_PER_SECOND);
    Stamp::at(Instant::from_ticks(((timestamp >> 32) as i64 * MICROS_PER_SECOND + micros) * 10))
}

/// A place among all changes. Its text sorts as the places do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    /// Every commit before this time has been read.
    pub time: Stamp,
    /// So have this many events of the commit at that time.
    pub ordinal: u32,
    /// And this many fragments of the next event, if that was split.
    pub fragment: u16,
    /// The last entry of the journal that has been read.
    pub sequence: u32,
    pub phase: Phase,
    /// Keeps the stream to one range of its collection.
    pub range: Option<RangeId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Running,
    /// What the stream watches is gone, and `invalidate` comes next.
    Ending,
    Invalidated,
}

impl Token {
    /// Past everything at that time.
    pub const ALL_EVENTS: u32 = u32::MAX;

    pub fn to_value(self) -> Value {
        let Token { time: Stamp(time), ordinal, fragment, sequence, phase, range } = self;
        let (phase, range) = (phase as u8, range.map_or(0, |range| range.wrapping_add(1)));
        let bytes = [
            &time.to_be_bytes()[..],
            &ordinal.to_be_bytes(),
            &fragment.to_be_bytes(),
            &sequence.to_be_bytes(),
            &[phase],
            &range.to_be_bytes(),
        ];
        let mut digits = [0; TOKEN_DIGITS];
        hex::encode_to_slice(bytes.concat(), &mut digits).expect("a token has two digits for each byte");
        digits.make_ascii_uppercase();
        record! { "_data": str::from_utf8(&digits).expect("digits are text") }.into()
    }

    pub fn parse(token: &Value) -> Result<Token> {
        let read = || {
            let text = token.view().get("_data")?.as_str().filter(|text| text.len() == TOKEN_DIGITS)?;
            let part = |digits: std::ops::Range<usize>| u64::from_str_radix(text.get(digits)?, 16).ok();
            Some(Token {
                time: Stamp(part(0..16)?),
                ordinal: part(16..24)? as u32,
                fragment: part(24..28)? as u16,
                sequence: part(28..36)? as u32,
                phase: *[Phase::Running, Phase::Ending, Phase::Invalidated].get(part(36..38)? as usize)?,
                range: part(38..46)?.checked_sub(1).map(|range| range as RangeId),
            })
        };
        read().ok_or_else(|| error!(FailedToParse, "the resume token is not one that this server gave"))
    }
}
