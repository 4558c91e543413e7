//! Time zones and calendar units. A moment is a count of milliseconds since 1970.

use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};

use crate::error::{Error, Result, bail, error};
use crate::language::types::Bson;

const DAY_MILLIS: i64 = 86_400_000;
const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// Bins of `$dateTrunc` are counted from here.
const BIN_ORIGIN: Date = jiff::civil::date(2000, 1, 1);

/// The moment in a date, a timestamp or an object id.
pub fn moment(value: Bson<'_>) -> Option<i64> {
    match value {
        Bson::Date(millis) => Some(millis),
        Bson::Timestamp(time) => Some((time >> 32) as i64 * 1000),
        Bson::ObjectId([a, b, c, d, ..]) => Some(i64::from(u32::from_be_bytes([a, b, c, d])) * 1000),
        _ => None,
    }
}

pub fn out_of_range<E>(_cause: E) -> Error {
    error!(5166406, "a date is outside the years -9999 to 9999")
}

/// Reads an Olson name, or an offset such as `+05:30`, `-0800` or `+03`.
pub fn parse_zone(name: &str) -> Result<TimeZone> {
    let zone = parse_offset(name).map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok());
    zone.ok_or_else(|| error!(40485, "unrecognized time zone identifier: \"{name}\""))
}

pub fn parse_offset(text: &str) -> Option<Offset> {
    let digits = text.strip_prefix(['+', '-'])?.replacen(':', "", 1);
    if !matches!(digits.len(), 2 | 4) || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let minutes = digits[..2].parse::<i32>().ok()? * 60 + digits[2..].parse::<i32>().unwrap_or(0);
    Offset::from_seconds(if text.starts_with('-') { -60 * minutes } else { 60 * minutes }).ok()
}

pub fn offset_seconds(millis: i64, zone: &TimeZone) -> i32 {
    let seconds = millis.div_euclid(1000).clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    zone.to_offset(Timestamp::from_second(seconds).expect("it was clamped")).seconds()
}

/// What a clock in `zone` shows.
pub fn local(millis: i64, zone: &TimeZone) -> Result<DateTime> {
    let shifted = millis.saturating_add(i64::from(offset_seconds(millis, zone)) * 1000);
    EPOCH.checked_add(SignedDuration::from_millis(shifted)).map_err(out_of_range)
}

/// The moment at which a clock in `zone` shows `time`; the earlier one if it does so twice.
pub fn from_local(time: DateTime, zone: &TimeZone) -> Result<i64> {
    use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
    let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. }) =
        zone.to_ambiguous_timestamp(time).offset();
    Ok(time.duration_since(EPOCH).as_millis() as i64 - i64::from(offset.seconds()) * 1000)
}

/// The week of the year, where week 1 starts on the first Sunday.
pub fn sunday_week(date: Date) -> i16 {
    (date.day_of_year() + 6 - i16::from(date.weekday().to_sunday_zero_offset())) / 7
}

pub fn parse_weekday(name: &str) -> Option<Weekday> {
    const NAMES: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
    let is_named = |day: &&str| name.eq_ignore_ascii_case(day) || name.eq_ignore_ascii_case(&day[..3]);
    Weekday::from_sunday_zero_offset(NAMES.iter().position(is_named)? as i8).ok()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Months(i64),
    Days(i64),
    Millis(i64),
}

impl Unit {
    pub const WEEK: Unit = Unit::Days(7);

    pub fn parse(name: &str) -> Result<Unit> {
        Ok(match name {
            "year" => Unit::Months(12),
            "quarter" => Unit::Months(3),
            "month" => Unit::Months(1),
            "week" => Unit::WEEK,
            "day" => Unit::Days(1),
            "hour" => Unit::Millis(3_600_000),
            "minute" => Unit::Millis(60_000),
            "second" => Unit::Millis(1000),
            "millisecond" => Unit::Millis(1),
            _ => bail!(FailedToParse, "unknown time unit value: {name}"),
        })
    }

    /// The unit's length, unless that varies.
    pub fn millis(self) -> Option<i64> {
        match self {
            Unit::Months(_) => None,
            Unit::Days(days) => Some(days * DAY_MILLIS),
            Unit::Millis(millis) => Some(millis),
        }
    }
}

/// Days and months keep the time on the clock; shorter units are exact.
pub fn add_units(millis: i64, unit: Unit, amount: i64, zone: &TimeZone) -> Result<i64> {
    let span = match unit {
        Unit::Millis(length) => {
            return amount.checked_mul(length).and_then(|by| millis.checked_add(by)).ok_or_else(|| out_of_range(()));
        }
        Unit::Days(days) => Span::new().try_days(amount.saturating_mul(days)),
        Unit::Months(months) => Span::new().try_months(amount.saturating_mul(months)),
    };
    from_local(local(millis, zone)?.checked_add(span.map_err(out_of_range)?).map_err(out_of_range)?, zone)
}

/// Cuts time into equal bins, numbered from the start of the year 2000 in a time zone.
pub struct Bins<'a> {
    pub unit: Unit,
    pub size: i64,
    pub zone: &'a TimeZone,
    pub week_start: Weekday,
}

impl Bins<'_> {
    fn origin(&self) -> Result<i64> {
        let days = if self.unit == Unit::WEEK { BIN_ORIGIN.weekday().until(self.week_start) } else { 0 };
        from_local((BIN_ORIGIN + Span::new().days(days)).into(), self.zone)
    }

    pub fn number_of(&self, millis: i64) -> Result<i64> {
        let (origin, date) = (self.origin()?, |millis| local(millis, self.zone).map(DateTime::date));
        let (elapsed, length) = match self.unit {
            Unit::Millis(length) => (millis.saturating_sub(origin), length),
            Unit::Days(days) => (date(millis)?.duration_since(date(origin)?).as_hours() / 24, days),
            Unit::Months(months) => {
                let date = date(millis)?;
                (i64::from(date.year() - BIN_ORIGIN.year()) * 12 + i64::from(date.month()) - 1, months)
            }
        };
        Ok(elapsed.div_euclid(length.saturating_mul(self.size)))
    }

    pub fn start_of(&self, number: i64) -> Result<i64> {
        add_units(self.origin()?, self.unit, number.saturating_mul(self.size), self.zone)
    }
}
