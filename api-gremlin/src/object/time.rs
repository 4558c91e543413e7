//! Dates: an instant, and the offset from UTC in which it is shown.

use std::fmt;

use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp, civil};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DateTime {
    pub instant: Timestamp,
    pub offset: Offset,
}

impl DateTime {
    pub fn utc(instant: Timestamp) -> DateTime {
        DateTime { instant, offset: Offset::UTC }
    }

    pub fn from_millis(millis: i64) -> Option<DateTime> {
        Timestamp::from_millisecond(millis).ok().map(DateTime::utc)
    }

    pub fn from_local(local: civil::DateTime, offset: Offset) -> Option<DateTime> {
        Some(DateTime { instant: offset.to_timestamp(local).ok()?, offset })
    }

    /// Reads ISO 8601. The day, the time and the offset may be left out; without an offset it is UTC.
    pub fn parse(text: &str) -> Option<DateTime> {
        let first_of_month = format!("{text}-01");
        let pieces = Pieces::parse(if text.len() == "2020-01".len() { first_of_month.as_str() } else { text }).ok()?;
        let offset = pieces.offset().as_ref().map_or(Offset::UTC, PiecesOffset::to_numeric_offset);
        DateTime::from_local(pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset)
    }

    pub fn local(self) -> civil::DateTime {
        self.offset.to_datetime(self.instant)
    }

    pub fn millis(self) -> i64 {
        self.instant.as_nanosecond().div_euclid(1_000_000) as i64
    }

    pub fn plus(self, duration: SignedDuration) -> Option<DateTime> {
        Some(DateTime { instant: self.instant.checked_add(duration).ok()?, ..self })
    }
}

impl fmt::Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            Offset::UTC => self.instant.fmt(f),
            offset => self.instant.display_with_offset(offset).fmt(f),
        }
    }
}
