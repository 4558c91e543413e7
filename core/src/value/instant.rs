use std::fmt;

const TICKS_PER_MILLI: i64 = 10_000;
const NANOS_PER_TICK: i128 = 100;

/// A point in time to 100 ns, over the whole range of 64-bit milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant {
    millis: i64,
    sub_ticks: u16,
}

impl Instant {
    pub const fn from_millis(millis: i64) -> Instant {
        Instant { millis, sub_ticks: 0 }
    }

    /// From 100 ns ticks since 1970.
    pub const fn from_ticks(ticks: i64) -> Instant {
        Instant { millis: ticks.div_euclid(TICKS_PER_MILLI), sub_ticks: ticks.rem_euclid(TICKS_PER_MILLI) as u16 }
    }

    pub(super) fn from_parts(millis: i64, sub_ticks: u16) -> Option<Instant> {
        (i64::from(sub_ticks) < TICKS_PER_MILLI).then_some(Instant { millis, sub_ticks })
    }

    /// Reads RFC 3339 text, dropping what is finer than 100 ns.
    pub fn parse(text: &str) -> Option<Instant> {
        // Through a civil time, because a `jiff::Timestamp` ends a day before the year 9999 does.
        let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
        let local = pieces.date().to_datetime(pieces.time()?);
        let offset_nanos = i128::from(pieces.to_numeric_offset()?.seconds()) * 1_000_000_000;
        let nanos = local.duration_since(EPOCH).as_nanos() - offset_nanos;
        Some(Instant::from_ticks(i64::try_from(nanos.div_euclid(NANOS_PER_TICK)).ok()?))
    }

    pub const fn millis(self) -> i64 {
        self.millis
    }

    /// The 100 ns ticks past [`Instant::millis`].
    pub const fn sub_ticks(self) -> u16 {
        self.sub_ticks
    }

    /// 100 ns ticks since 1970.
    pub const fn ticks(self) -> i128 {
        self.millis as i128 * TICKS_PER_MILLI as i128 + self.sub_ticks as i128
    }

    pub const fn seconds(self) -> i64 {
        self.millis.div_euclid(1000)
    }

    pub const fn plus_seconds(self, seconds: i64) -> Instant {
        Instant { millis: self.millis.saturating_add(seconds.saturating_mul(1000)), ..self }
    }

    /// The date and time in UTC, for the years -9999 to 9999.
    pub fn civil(self) -> Option<jiff::civil::DateTime> {
        EPOCH.checked_add(jiff::SignedDuration::from_nanos_i128(self.ticks() * NANOS_PER_TICK)).ok()
    }
}

const EPOCH: jiff::civil::DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// RFC 3339 with seven decimals, which sorts as text. A year beyond four digits shows as milliseconds since 1970.
impl fmt::Display for Instant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.civil() {
            Some(civil) => write!(formatter, "{civil:.7}Z"),
            None => write!(formatter, "{}ms", self.millis),
        }
    }
}
