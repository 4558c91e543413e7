//! Hybrid-clock time. One number serves as an item's number, its version and its time, and as a commit's id.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::value::Instant;

/// 2024-01-01, so that stamps stay below 2^60 for 140 years.
const ORIGIN_MICROS: i64 = 1_704_067_200_000_000;
const GATEWAY_BITS: u32 = 8;

/// Microseconds, then the number of the gateway that made it. No two stamps of an account are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp(pub u64);

impl Stamp {
    /// No clock gets this far.
    pub(crate) const END: Stamp = Stamp(1 << 60);

    /// The least stamp at or after `time`.
    pub fn at(time: Instant) -> Stamp {
        let micros = (time.ticks() + 9).div_euclid(10) - i128::from(ORIGIN_MICROS);
        Stamp((micros.clamp(0, (u64::MAX >> GATEWAY_BITS).into()) as u64) << GATEWAY_BITS)
    }

    /// Since 1970.
    pub fn micros(self) -> i64 {
        (self.0 >> GATEWAY_BITS) as i64 + ORIGIN_MICROS
    }

    pub fn time(self) -> Instant {
        Instant::from_ticks(self.micros() * 10)
    }

    /// As the `_etag` of a version: in the shape of a GUID, as Azure's are, and without its quotes.
    #[inline]
    pub fn etag_digits(self) -> [u8; 36] {
        let mut digits = [0; 36];
        uuid::Uuid::from_u64_pair(0, self.0).hyphenated().encode_lower(&mut digits);
        digits
    }

    pub fn etag(self) -> String {
        format!("\"{}\"", String::from_utf8_lossy(&self.etag_digits()))
    }
}

/// One gateway's source of time. It follows the system clock, and never goes back.
#[derive(Debug, Default)]
pub struct Clock {
    gateway: u8,
    last_micros: AtomicU64,
    skipped_micros: AtomicU64,
}

impl Clock {
    pub fn for_gateway(gateway: u8) -> Clock {
        Clock { gateway, ..Clock::default() }
    }

    pub fn now(&self) -> Instant {
        Stamp(self.system_micros().max(self.last_micros.load(Relaxed)) << GATEWAY_BITS).time()
    }

    /// A stamp in a later microsecond than every stamp made or observed.
    pub fn next(&self) -> Stamp {
        let system = self.system_micros();
        let last = self.last_micros.update(Relaxed, Relaxed, |last| system.max(last + 1));
        Stamp(system.max(last + 1) << GATEWAY_BITS | u64::from(self.gateway))
    }

    pub fn observe(&self, stamp: Stamp) {
        self.last_micros.fetch_max(stamp.0 >> GATEWAY_BITS, Relaxed);
    }

    /// Jumps ahead, so that expiry can be tested without waiting.
    pub fn advance(&self, by: Duration) {
        self.skipped_micros.fetch_add(by.as_micros() as u64, Relaxed);
    }

    /// How far it has jumped, and so is ahead of clients' clocks.
    pub fn skipped(&self) -> Duration {
        Duration::from_micros(self.skipped_micros.load(Relaxed))
    }

    fn system_micros(&self) -> u64 {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        since_1970.saturating_sub(ORIGIN_MICROS as u64) + self.skipped_micros.load(Relaxed)
    }
}
