//! Dates, times, durations and time UUIDs: their text, and arithmetic on them. Everything is in UTC.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use orrery_core::value::{Instant, Tag, Value, ValueRef};

use crate::error::{Result, invalid, require};

pub const NANOS_PER_MILLI: i64 = 1_000_000;
pub const MILLIS_PER_DAY: i64 = 86_400_000;
pub const NANOS_PER_DAY: i64 = MILLIS_PER_DAY * NANOS_PER_MILLI;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// Time UUIDs count 100 ns ticks from 1582-10-15.
const UUID_EPOCH_MILLIS: i64 = -12_219_292_800_000;
const TICKS_PER_MILLI: i64 = 10_000;

/// The calendar repeats after 400 years, which lets dates far beyond the year 9999 be computed.
const DAYS_PER_ERA: i64 = 146_097;
const YEARS_PER_ERA: i64 = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Duration {
    pub months: i32,
    pub days: i32,
    pub nanos: i64,
}

/// Which of a duration's three numbers a unit adds to, and how much.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Unit {
    Nanos(i64),
    Days(i64),
    Months(i64),
}

/// The greatest first, which also puts `mo` before `m`.
const UNITS: [(&str, Unit); 11] = [
    ("y", Unit::Months(12)),
    ("mo", Unit::Months(1)),
    ("w", Unit::Days(7)),
    ("d", Unit::Days(1)),
    ("h", Unit::Nanos(3600 * NANOS_PER_SECOND)),
    ("m", Unit::Nanos(60 * NANOS_PER_SECOND)),
    ("s", Unit::Nanos(NANOS_PER_SECOND)),
    ("ms", Unit::Nanos(NANOS_PER_MILLI)),
    ("us", Unit::Nanos(1000)),
    ("µs", Unit::Nanos(1000)),
    ("ns", Unit::Nanos(1)),
];

pub fn unit_at_start(text: &str) -> Option<(&'static str, Unit)> {
    let starts = |name: &str| text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    UNITS.into_iter().filter(|(name, _)| starts(name)).max_by_key(|(name, _)| name.len())
}

pub fn is_iso_duration(word: &str) -> bool {
    word.strip_prefix('P')
        .and_then(iso_to_units)
        .is_some_and(|units| !units.is_empty() && unit_counts(&units).is_some())
}

/// Rewrites what follows the `P` of an ISO 8601 duration with CQL's units.
fn iso_to_units(iso: &str) -> Option<String> {
    let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
    if let ([years, months, days], [hours, minutes, seconds]) =
        (&date.split('-').collect::<Vec<_>>()[..], &time.split(':').collect::<Vec<_>>()[..])
    {
        return Some(format!("{years}y{months}mo{days}d{hours}h{minutes}m{seconds}s"));
    }
    let has_only =
        |part: &str, units: &str| part.chars().all(|letter| letter.is_ascii_digit() || units.contains(letter));
    (has_only(date, "YMWD") && has_only(time, "HMS")).then(|| date.replace('M', "mo") + time)
}

fn unit_counts(mut text: &str) -> Option<Vec<(&str, Unit)>> {
    let mut counts = Vec::new();
    while !text.is_empty() {
        let digits = take_digits(&mut text)?;
        let (name, unit) = unit_at_start(text)?;
        text = &text[name.len()..];
        counts.push((digits, unit));
    }
    Some(counts)
}

impl Duration {
    pub fn parse(text: &str) -> Result<Duration> {
        let unreadable = || invalid!("Unable to convert '{text}' to a duration");
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let units = unsigned.strip_prefix('P').map_or(Some(unsigned.into()), iso_to_units).ok_or_else(unreadable)?;
        let counts = unit_counts(&units).ok_or_else(unreadable)?;
        require!(
            counts.is_sorted_by(|a, b| a.1 > b.1),
            "Invalid duration. Give each unit once, the greatest first: {text}"
        );
        let mut totals = [("months", i32::MAX.into(), 0), ("days", i32::MAX.into(), 0), ("nanoseconds", i64::MAX, 0)];
        for (digits, unit) in counts {
            let ((name, limit, total), size) = match unit {
                Unit::Months(size) => (&mut totals[0], size),
                Unit::Days(size) => (&mut totals[1], size),
                Unit::Nanos(size) => (&mut totals[2], size),
            };
            let sum = digits.parse().ok().and_then(|count: i64| count.checked_mul(size)?.checked_add(*total));
            let too_long = || invalid!("Invalid duration. The total number of {name} must be less or equal to {limit}");
            *total = sum.filter(|sum| sum <= limit).ok_or_else(too_long)?;
        }
        let duration = Duration { months: totals[0].2 as i32, days: totals[1].2 as i32, nanos: totals[2].2 };
        Ok(if unsigned.len() < text.len() { duration.negated() } else { duration })
    }

    pub fn of(value: ValueRef<'_>) -> Duration {
        let mut parts = untagged(value).parts().map(|part| part.as_i64().unwrap_or(0));
        let mut next = || parts.next().unwrap_or(0);
        Duration { months: next() as i32, days: next() as i32, nanos: next() }
    }

    pub fn negated(self) -> Duration {
        Duration {
            months: self.months.wrapping_neg(),
            days: self.days.wrapping_neg(),
            nanos: self.nanos.wrapping_neg(),
        }
    }

    pub fn is_negative(self) -> bool {
        self.months < 0 || self.days < 0 || self.nanos < 0
    }

    /// A month that is too short for the day ends the move on its last day.
    pub fn added_to(self, millis: i64) -> i64 {
        let (year, date) = civil(millis.div_euclid(MILLIS_PER_DAY));
        let months = year * 12 + i64::from(date.month() - 1) + i64::from(self.months);
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as i8 + 1);
        let day = (1..=date.day()).rev().find_map(|day| days_of(year, month, day)).unwrap_or_default();
        let midnight = (day + i64::from(self.days)).wrapping_mul(MILLIS_PER_DAY);
        midnight.wrapping_add(millis.rem_euclid(MILLIS_PER_DAY) + self.nanos / NANOS_PER_MILLI)
    }

    /// The last time at or before `millis` that is a whole number of these durations after `start`.
    pub fn floor(self, millis: i64, start: i64) -> i64 {
        const MILLIS_PER_AVERAGE_MONTH: i128 = 2_629_746_000;
        let exact = i128::from(self.days) * i128::from(MILLIS_PER_DAY) + i128::from(self.nanos / NANOS_PER_MILLI);
        let step = i128::from(self.months) * MILLIS_PER_AVERAGE_MONTH + exact;
        if step == 0 {
            return millis;
        }
        let after = |steps: i128| {
            let months = Duration { months: (steps * i128::from(self.months)) as i32, ..Duration::default() };
            i128::from(months.added_to(start)) + steps * exact
        };
        // Real months stray from the average by less than one step.
        let estimate = (i128::from(millis) - i128::from(start)) / step;
        (estimate - 1..=estimate + 1)
            .rev()
            .map(after)
            .find(|time| *time <= millis.into())
            .map_or(start, |time| time as i64)
    }
}

impl From<Duration> for Value {
    fn from(duration: Duration) -> Value {
        Value::tagged(Tag::Duration, vec![duration.months.into(), duration.days.into(), duration.nanos.into()])
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.is_negative() { "-" } else { "" })?;
        let mut left = [self.months.into(), self.days.into(), self.nanos].map(i64::unsigned_abs);
        for (name, unit) in UNITS.into_iter().filter(|(name, _)| *name != "w") {
            let (left, size) = match unit {
                Unit::Months(size) => (&mut left[0], size as u64),
                Unit::Days(size) => (&mut left[1], size as u64),
                Unit::Nanos(size) => (&mut left[2], size as u64),
            };
            if *left >= size {
                write!(out, "{}{name}", *left / size)?;
                *left %= size;
            }
        }
        Ok(())
    }
}

pub fn untagged(value: ValueRef<'_>) -> ValueRef<'_> {
    if let ValueRef::Tagged(tagged) = value { tagged.value() } else { value }
}

/// The year of a day since 1970, and a date with its month and day.
fn civil(days: i64) -> (i64, Date) {
    let within_era = Instant::from_millis(days.rem_euclid(DAYS_PER_ERA) * MILLIS_PER_DAY);
    let date = within_era.civil().expect("the era ends in 2369").date();
    (i64::from(date.year()) + days.div_euclid(DAYS_PER_ERA) * YEARS_PER_ERA, date)
}

fn days_of(year: i64, month: i8, day: i8) -> Option<i64> {
    let date = Date::new(year.rem_euclid(YEARS_PER_ERA) as i16, month, day).ok()?;
    let within_era = date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24;
    Some(within_era + year.div_euclid(YEARS_PER_ERA) * DAYS_PER_ERA)
}

fn take_digits<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    (!digits.is_empty()).then_some(digits)
}

/// The number after `separator`, if that comes next.
fn take_field<T: std::str::FromStr>(text: &mut &str, separator: &str) -> Option<T> {
    *text = text.strip_prefix(separator)?;
    take_digits(text)?.parse().ok()
}

fn take_date(text: &mut &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['-', '+']).unwrap_or(text);
    days_of(sign * i64::from(take_field::<i32>(text, "")?), take_field(text, "-")?, take_field(text, "-")?)
}

/// Nanoseconds since midnight.
fn take_time(text: &mut &str) -> Option<i64> {
    let (hour, minute) = (take_field(text, "")?, take_field(text, ":")?);
    let second = if text.starts_with(':') { take_field(text, ":")? } else { 0 };
    let mut nanos = 0;
    if let Some(rest) = text.strip_prefix('.') {
        *text = rest;
        nanos = format!("{:0<9}", take_digits(text).filter(|digits| digits.len() <= 9)?).parse().ok()?;
    }
    Time::new(hour, minute, second, nanos).ok()?.duration_since(Time::midnight()).as_nanos().try_into().ok()
}

/// Seconds east of UTC at a local time.
fn zone_offset(zone: &str, local_millis: i64) -> Option<i64> {
    let numeric = ["UTC", "GMT", "Z", "z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let offset = match numeric {
        "" => Offset::UTC,
        _ if numeric.starts_with(['+', '-']) => {
            jiff::fmt::temporal::Pieces::parse(&format!("1970-01-01T00:00{numeric}")).ok()?.to_numeric_offset()?
        }
        _ => Instant::from_millis(local_millis).civil()?.in_tz(zone).ok()?.offset(),
    };
    Some(offset.seconds().into())
}

/// Milliseconds since 1970, from that number or from a date with an optional time and zone.
pub fn parse_timestamp(text: &str) -> Result<i64> {
    let written = || {
        let rest = &mut &*text;
        let mut millis = take_date(rest)?.checked_mul(MILLIS_PER_DAY)?;
        if let Some(time) =
            rest.strip_prefix([' ', 'T', 't']).filter(|time| time.starts_with(|c: char| c.is_ascii_digit()))
        {
            *rest = time;
            millis = millis.checked_add(take_time(rest)? / NANOS_PER_MILLI)?;
        }
        millis.checked_sub(zone_offset(rest.trim_start(), millis)? * 1000)
    };
    let now = || text.eq_ignore_ascii_case("now").then(now_millis);
    text.parse().ok().or_else(written).or_else(now).ok_or_else(|| invalid!("Unable to parse a date/time from '{text}'"))
}

/// Days since 1970. A bare number counts days with 1970-01-01 at 2^31.
pub fn parse_date(text: &str) -> Result<i32> {
    if text.parse::<i128>().is_ok() {
        let raw: u32 = text.parse().map_err(|_| invalid!("Unable to make unsigned int (for date) from: '{text}'"))?;
        return Ok(raw as i32 ^ i32::MIN);
    }
    let rest = &mut &*text;
    let days = take_date(rest).filter(|_| rest.is_empty());
    let days = days.ok_or_else(|| invalid!("Unable to coerce '{text}' to a formatted date (long)"))?;
    days.try_into().map_err(|_| invalid!("Input date {text} is outside the supported range"))
}

/// Nanoseconds since midnight, from that number or from `hh:mm:ss[.fffffffff]`.
pub fn parse_time(text: &str) -> Result<i64> {
    let rest = &mut text.trim();
    let nanos =
        text.parse().ok().or_else(|| take_time(rest).filter(|_| rest.is_empty() && text.matches(':').count() == 2));
    let nanos = nanos.filter(|nanos| (0..NANOS_PER_DAY).contains(nanos));
    nanos.ok_or_else(|| invalid!("Unable to coerce '{text}' to a formatted time (long)"))
}

pub fn format_date(days: i64) -> String {
    let (year, date) = civil(days);
    let sign = match year {
        ..0 => "-",
        10_000.. => "+",
        _ => "",
    };
    format!("{sign}{:04}-{:02}-{:02}", year.abs(), date.month(), date.day())
}

pub fn format_time(nanos: i64) -> String {
    let seconds = nanos / NANOS_PER_SECOND;
    format!("{:02}:{:02}:{:02}.{:09}", seconds / 3600, seconds / 60 % 60, seconds % 60, nanos % NANOS_PER_SECOND)
}

/// To the millisecond, with `separator` between the date and the time.
pub fn format_timestamp(millis: i64, separator: char) -> String {
    let time = format_time(millis.rem_euclid(MILLIS_PER_DAY) * NANOS_PER_MILLI);
    format!("{}{separator}{}Z", format_date(millis.div_euclid(MILLIS_PER_DAY)), &time[.."00:00:00.000".len()])
}

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The time of a timestamp, a date or a time UUID.
pub fn millis_of(value: ValueRef<'_>) -> i64 {
    match untagged(value) {
        ValueRef::Instant(instant) => instant.millis(),
        ValueRef::Uuid([a, b, c, d, e, f, g, h, ..]) => {
            i64::from_be_bytes([g & 0x0f, h, e, f, a, b, c, d]) / TICKS_PER_MILLI + UUID_EPOCH_MILLIS
        }
        days => days.as_i64().unwrap_or(0) * MILLIS_PER_DAY,
    }
}

fn time_uuid(ticks: i64, tail: [u8; 8]) -> Value {
    let [g, h, e, f, a, b, c, d] = ticks.to_be_bytes();
    Value::Uuid(*[[a, b, c, d, e, f, g & 0x0f | 0x10, h], tail].as_flattened().first_chunk().expect("two halves"))
}

fn ticks_of(millis: i64) -> i64 {
    millis.wrapping_sub(UUID_EPOCH_MILLIS).wrapping_mul(TICKS_PER_MILLI)
}

pub fn least_time_uuid(millis: i64) -> Value {
    time_uuid(ticks_of(millis), [0x80; 8])
}

pub fn greatest_time_uuid(millis: i64) -> Value {
    time_uuid(ticks_of(millis).wrapping_add(TICKS_PER_MILLI - 1), [0x7f; 8])
}

/// Later than every one made before it in this process.
pub fn new_time_uuid() -> Value {
    static LAST_TICKS: AtomicI64 = AtomicI64::new(0);
    static NODE: LazyLock<[u8; 8]> = LazyLock::new(|| (rand::random::<u64>() >> 2 | 1 << 63).to_be_bytes());
    let now = ticks_of(now_millis());
    time_uuid(now.max(LAST_TICKS.update(Relaxed, Relaxed, |last| now.max(last + 1)) + 1), *NODE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_spellings_of_a_duration_agree() {
        for text in ["1y2mo10d4h5m6s", "1Y2MO1w3d4h5m6000ms", "P1Y2M10DT4H5M6S", "P0001-02-10T04:05:06"] {
            assert_eq!(Duration::parse(text).unwrap().to_string(), "1y2mo10d4h5m6s");
        }
        assert!(Duration::parse("1d1y").is_err() && Duration::parse("2147483648d").is_err());
    }

    #[test]
    fn timestamps_are_read_with_and_without_their_later_parts() {
        for text in ["2011-02-03 04:05", "2011-02-03T04:05:00.000Z", "2011-02-03 05:05:00+0100", "2011-02-03 03:05 -01"]
        {
            assert_eq!(format_timestamp(parse_timestamp(text).unwrap(), ' '), "2011-02-03 04:05:00.000Z");
        }
        assert!(parse_timestamp("2011-02-30").is_err());
    }

    #[test]
    fn dates_reach_both_ends_of_their_range() {
        for (days, text) in [(i32::MIN, "-5877641-06-23"), (0, "1970-01-01"), (i32::MAX, "+5881580-07-11")] {
            assert_eq!((parse_date(text).unwrap(), format_date(days.into()).as_str()), (days, text));
        }
    }

    #[test]
    fn months_keep_to_the_calendar() {
        let at = |text| parse_timestamp(text).unwrap();
        let month = Duration::parse("1mo").unwrap();
        assert_eq!(month.added_to(at("2024-01-31 10:00")), at("2024-02-29 10:00"));
        assert_eq!(month.floor(at("2024-03-01"), 0), at("2024-03-01"));
        assert_eq!(month.floor(at("2024-02-29 23:59"), 0), at("2024-02-01"));
    }
}
