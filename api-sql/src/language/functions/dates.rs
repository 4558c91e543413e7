//! Dates and times. They are ISO 8601 text in UTC, and are computed in ticks of 100 ns since 1970.

use jiff::civil::DateTime;
use jiff::{SignedDuration, Span, Timestamp};
use orrery_core::value::Value;

use super::{Arguments, Function, Routine, date_format, prepared, simple};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const FIRST_YEAR: i16 = 1601;
const NANOS_PER_TICK: i128 = 100;
const NANOS_PER_MILLI: i128 = 1_000_000;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

pub const FUNCTIONS: &[Function] = &[
    simple("DateTimeAdd", 3..=3, add),
    simple("DateTimeBin", 2..=4, bin),
    simple("DateTimeDiff", 3..=3, difference),
    simple("DateTimeFormat", 2..=2, |a| date_format::format(date(a, 0)?, a.string(1)?).map(Value::from)),
    simple("DateTimeFromParts", 3..=7, from_parts),
    simple("DateTimePart", 2..=2, |a| Some(Part::read(a, 0)?.of(date(a, 1)?).into())),
    simple("YEAR", 1..=1, |a| Some(Part::Year.of(date(a, 0)?).into())),
    simple("MONTH", 1..=1, |a| Some(Part::Month.of(date(a, 0)?).into())),
    simple("DAY", 1..=1, |a| Some(Part::Day.of(date(a, 0)?).into())),
    simple("IS_DATETIME", 1..=1, |a| Some(date(a, 0).is_some().into())),
    simple("DateTimeToTicks", 1..=1, |a| count(date(a, 0)?, NANOS_PER_TICK)),
    simple("DateTimeToTimestamp", 1..=1, |a| count(date(a, 0)?, NANOS_PER_MILLI)),
    simple("TicksToDateTime", 1..=1, |a| show(from_nanos(i128::from(a.integer(0)?) * NANOS_PER_TICK)?)),
    simple("TimestampToDateTime", 1..=1, |a| show(from_nanos(i128::from(a.integer(0)?) * NANOS_PER_MILLI)?)),
    prepared("GetCurrentDateTime", 0..=0, |_| now(show)),
    prepared("GetCurrentDateTimeStatic", 0..=0, |_| now(show)),
    prepared("GetCurrentTicks", 0..=0, |_| now(|now| count(now, NANOS_PER_TICK))),
    prepared("GetCurrentTicksStatic", 0..=0, |_| now(|now| count(now, NANOS_PER_TICK))),
    prepared("GetCurrentTimestamp", 0..=0, |_| now(|now| count(now, NANOS_PER_MILLI))),
    prepared("GetCurrentTimestampStatic", 0..=0, |_| now(|now| count(now, NANOS_PER_MILLI))),
];

#[derive(Clone, Copy)]
enum Part {
    Year,
    Month,
    Week,
    Weekday,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

enum Length {
    Months(i64),
    Nanos(i128),
}

impl Part {
    fn read(arguments: Arguments<'_>, position: usize) -> Option<Part> {
        Some(match arguments.string(position)?.to_ascii_lowercase().as_str() {
            "year" | "yyyy" | "yy" => Part::Year,
            "month" | "mm" | "m" => Part::Month,
            "week" | "wk" | "ww" => Part::Week,
            "weekday" | "dw" | "w" => Part::Weekday,
            "day" | "dd" | "d" => Part::Day,
            "hour" | "hh" => Part::Hour,
            "minute" | "mi" | "n" => Part::Minute,
            "second" | "ss" | "s" => Part::Second,
            "millisecond" | "ms" => Part::Millisecond,
            "microsecond" | "mcs" => Part::Microsecond,
            "nanosecond" | "ns" => Part::Nanosecond,
            _ => return None,
        })
    }

    fn length(self) -> Length {
        Length::Nanos(match self {
            Part::Year => return Length::Months(12),
            Part::Month => return Length::Months(1),
            Part::Week => 7 * 86_400 * NANOS_PER_SECOND,
            Part::Day | Part::Weekday => 86_400 * NANOS_PER_SECOND,
            Part::Hour => 3_600 * NANOS_PER_SECOND,
            Part::Minute => 60 * NANOS_PER_SECOND,
            Part::Second => NANOS_PER_SECOND,
            Part::Millisecond => NANOS_PER_MILLI,
            Part::Microsecond => 1_000,
            Part::Nanosecond => 1,
        })
    }

    fn of(self, date: DateTime) -> i32 {
        match self {
            Part::Year => date.year().into(),
            Part::Month => date.month().into(),
            Part::Week => {
                let days_before_january = date.first_of_year().weekday().to_sunday_zero_offset();
                (i32::from(date.day_of_year()) - 1 + i32::from(days_before_january)) / 7 + 1
            }
            Part::Weekday => date.weekday().to_sunday_one_offset().into(),
            Part::Day => date.day().into(),
            Part::Hour => date.hour().into(),
            Part::Minute => date.minute().into(),
            Part::Second => date.second().into(),
            Part::Millisecond => date.subsec_nanosecond() / 1_000_000,
            Part::Microsecond => date.subsec_nanosecond() / 1_000,
            Part::Nanosecond => date.subsec_nanosecond(),
        }
    }
}

/// Reads a date, with or without a time and an offset.
fn date(arguments: Arguments<'_>, position: usize) -> Option<DateTime> {
    let text = arguments.string(position)?;
    let date = match text.parse::<Timestamp>() {
        Ok(instant) => from_nanos(instant.as_nanosecond())?,
        Err(_) => text.strip_suffix('Z').unwrap_or(text).parse().ok()?,
    };
    (date.year() >= FIRST_YEAR).then_some(date)
}

fn show(date: DateTime) -> Option<Value> {
    let ticks = i128::from(date.subsec_nanosecond()) / NANOS_PER_TICK;
    (date.year() >= FIRST_YEAR).then(|| format!("{date:.0}.{ticks:07}Z").into())
}

fn nanos(date: DateTime) -> i128 {
    date.duration_since(EPOCH).as_nanos()
}

fn from_nanos(nanos: i128) -> Option<DateTime> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    EPOCH.checked_add(SignedDuration::new(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as i32)).ok()
}

fn months(date: DateTime) -> i64 {
    i64::from(date.year()) * 12 + i64::from(date.month()) - 1
}

fn plus_months(date: DateTime, months: i64) -> Option<DateTime> {
    date.checked_add(Span::new().try_months(months).ok()?).ok()
}

fn count(date: DateTime, unit_nanos: i128) -> Option<Value> {
    nanos(date).div_euclid(unit_nanos).try_into().ok().map(Value::I64)
}

/// The clock is read once, so every row of a page sees the same time.
fn now(shown: fn(DateTime) -> Option<Value>) -> Result<Routine, String> {
    let value = from_nanos(Timestamp::now().as_nanosecond()).and_then(shown);
    Ok(Box::new(move |_| value.clone()))
}

fn add(arguments: Arguments<'_>) -> Option<Value> {
    let (amount, date) = (arguments.integer(1)?, date(arguments, 2)?);
    show(match Part::read(arguments, 0)?.length() {
        Length::Months(unit) => plus_months(date, amount.checked_mul(unit)?)?,
        Length::Nanos(unit) => from_nanos(nanos(date) + i128::from(amount) * unit)?,
    })
}

/// Counts the boundaries that lie between two dates.
fn difference(arguments: Arguments<'_>) -> Option<Value> {
    let (start, end) = (date(arguments, 1)?, date(arguments, 2)?);
    // Weeks start on Sunday, and 1970 began on a Thursday.
    let since_sunday = |date| nanos(date) + 4 * 86_400 * NANOS_PER_SECOND;
    Some(Value::I64(match Part::read(arguments, 0)?.length() {
        Length::Months(unit) => months(end) / unit - months(start) / unit,
        Length::Nanos(unit) => {
            (since_sunday(end).div_euclid(unit) - since_sunday(start).div_euclid(unit)).try_into().ok()?
        }
    }))
}

fn bin(arguments: Arguments<'_>) -> Option<Value> {
    let size = arguments.or(2, Arguments::integer, 1).filter(|size| *size > 0)?;
    let (date, origin) = (date(arguments, 0)?, arguments.or(3, date, EPOCH)?);
    show(match Part::read(arguments, 1)?.length() {
        Length::Months(unit) => {
            let apart = months(date) - months(origin);
            let whole = apart - i64::from(plus_months(origin, apart)? > date);
            plus_months(origin, whole - whole.rem_euclid(size.checked_mul(unit)?))?
        }
        Length::Nanos(unit) => {
            from_nanos(nanos(date) - (nanos(date) - nanos(origin)).rem_euclid(i128::from(size) * unit))?
        }
    })
}

fn from_parts(arguments: Arguments<'_>) -> Option<Value> {
    let part = |position| arguments.or(position, Arguments::integer, 0);
    let small = |position| i8::try_from(part(position)?).ok();
    let nanos = i32::try_from(i128::from(part(6)?) * NANOS_PER_TICK).ok()?;
    show(DateTime::new(part(0)?.try_into().ok()?, small(1)?, small(2)?, small(3)?, small(4)?, small(5)?, nanos).ok()?)
}
