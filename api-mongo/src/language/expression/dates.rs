//! Operators on dates.

use jiff::civil::{Date, DateTime, ISOWeekDate, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span};
use orrery_core::value::Value;

use super::calendar::{self, Bins, Unit, out_of_range};
use super::function::{Call, Function, OPTIONAL, Operands, Signature, eager, lazy, named, strict};
use super::{Operand, Scope, date_text};
use crate::error::{Code, Result, bail, error};
use crate::language::types::{Bson, date, record};

const ZONE: (&str, i32) = ("timezone", OPTIONAL);
const WEEK_START: (&str, i32) = ("startOfWeek", OPTIONAL);
const PART: Signature = named(40536, 40535, &[("date", 40539), ZONE]);
const SHIFT: Signature =
    named(5166400, 5166401, &[("startDate", 5166402), ("unit", 5166402), ("amount", 5166402), ZONE]);
const DIFFERENCE: Signature =
    named(5166301, 5166302, &[("startDate", 5166303), ("endDate", 5166304), ("unit", 5166305), ZONE, WEEK_START]);
const TRUNCATE: Signature =
    named(5439007, 5439008, &[("date", 5439009), ("binSize", OPTIONAL), ("unit", 5439010), ZONE, WEEK_START]);
const TO_TEXT: Signature = named(18629, 18534, &[("date", 18628), ZONE, ("format", OPTIONAL), ("onNull", OPTIONAL)]);
const FROM_TEXT: Signature = named(
    40540,
    40541,
    &[("dateString", 40542), ZONE, ("format", OPTIONAL), ("onNull", OPTIONAL), ("onError", OPTIONAL)],
);
const FROM_PARTS: Signature = named(
    40519,
    40518,
    &[
        ("year", OPTIONAL),
        ("month", OPTIONAL),
        ("day", OPTIONAL),
        ("isoWeekYear", OPTIONAL),
        ("isoWeek", OPTIONAL),
        ("isoDayOfWeek", OPTIONAL),
        ("hour", OPTIONAL),
        ("minute", OPTIONAL),
        ("second", OPTIONAL),
        ("millisecond", OPTIONAL),
        ZONE,
    ],
);

pub const FUNCTIONS: &[Function] = &[
    strict("$year", PART, |operands| part(operands, |time| time.year())),
    strict("$month", PART, |operands| part(operands, |time| time.month().into())),
    strict("$dayOfMonth", PART, |operands| part(operands, |time| time.day().into())),
    strict("$hour", PART, |operands| part(operands, |time| time.hour().into())),
    strict("$minute", PART, |operands| part(operands, |time| time.minute().into())),
    strict("$second", PART, |operands| part(operands, |time| time.second().into())),
    strict("$millisecond", PART, |operands| part(operands, |time| time.millisecond())),
    strict("$dayOfYear", PART, |operands| part(operands, |time| time.day_of_year())),
    strict("$dayOfWeek", PART, |operands| part(operands, |time| time.weekday().to_sunday_one_offset().into())),
    strict("$week", PART, |operands| part(operands, |time| calendar::sunday_week(time.date()))),
    strict("$isoDayOfWeek", PART, |operands| part(operands, |time| time.weekday().to_monday_one_offset().into())),
    strict("$isoWeek", PART, |operands| part(operands, |time| time.iso_week_date().week().into())),
    strict("$isoWeekYear", PART, |operands| Ok(i64::from(local(operands)?.iso_week_date().year()).into())),
    strict("$dateToParts", named(40524, 40520, &[("date", 40522), ZONE, ("iso8601", OPTIONAL)]), to_parts),
    eager("$dateFromParts", FROM_PARTS, from_parts),
    strict("$dateAdd", SHIFT, |operands| shift(operands, 1)),
    strict("$dateSubtract", SHIFT, |operands| shift(operands, -1)),
    strict("$dateDiff", DIFFERENCE, difference),
    strict("$dateTrunc", TRUNCATE, truncate),
    lazy("$dateToString", TO_TEXT, to_text),
    lazy("$dateFromString", FROM_TEXT, from_text),
];

fn moment(operands: &Operands<'_>, index: usize, code: i32) -> Result<i64> {
    calendar::moment(operands.at(index)).ok_or_else(|| operands.mismatch(code, index, "a date"))
}

fn zone(operands: &Operands<'_>, index: usize, code: i32) -> Result<TimeZone> {
    operands.given(index).map_or(Ok(TimeZone::UTC), |_| calendar::parse_zone(operands.text(index, code)?))
}

fn local(operands: &Operands<'_>) -> Result<DateTime> {
    calendar::local(moment(operands, 0, 16006)?, &zone(operands, 1, 40517)?)
}

fn part(operands: &Operands<'_>, pick: fn(DateTime) -> i16) -> Result<Value> {
    Ok(i32::from(pick(local(operands)?)).into())
}

fn to_parts(operands: &Operands<'_>) -> Result<Value> {
    let time = local(operands)?;
    let week = time.iso_week_date();
    let mut parts = match operands.given(2) {
        None | Some(Bson::Bool(false)) => {
            record! { "year": i32::from(time.year()), "month": i32::from(time.month()), "day": i32::from(time.day()) }
        }
        Some(Bson::Bool(true)) => record! {
            "isoWeekYear": i32::from(week.year()),
            "isoWeek": i32::from(week.week()),
            "isoDayOfWeek": i32::from(week.weekday().to_monday_one_offset()),
        },
        Some(_) => return Err(operands.mismatch(40521, 2, "a bool")),
    };
    for (name, part) in [("hour", time.hour()), ("minute", time.minute()), ("second", time.second())] {
        parts.push(name, i32::from(part));
    }
    Ok(parts.with("millisecond", i32::from(time.millisecond())).into())
}

/// A part beyond its usual range carries into the next larger one.
fn from_parts(operands: &Operands<'_>) -> Result<Value> {
    let any_given = |first: usize| (first..first + 3).any(|index| operands.given(index).is_some());
    let first = match (operands.given(0), operands.given(3)) {
        (None, None) => bail!(40516, "$dateFromParts requires either 'year' or 'isoWeekYear' to be present"),
        (Some(_), _) if any_given(3) => bail!(40489, "$dateFromParts does not allow mixing natural and ISO dates"),
        (None, _) if any_given(0) => bail!(40525, "$dateFromParts does not allow mixing ISO and natural dates"),
        (Some(_), _) => 0,
        (None, _) => 3,
    };
    if operands.any_nullish() {
        return Ok(Value::Null);
    }
    let part = |index: usize, default: i64| match operands.given(index).map(Bson::whole) {
        None => Ok(default),
        Some(None) => Err(operands.mismatch(40515, index, "an integer")),
        Some(Some(part)) if index < 8 && i16::try_from(part).is_err() => {
            Err(operands.mismatch(31034, index, "in the range [-32768, 32767]"))
        }
        Some(Some(part)) => Ok(part),
    };
    let year @ 1..=9999 = part(first, 0).map_err(|error| error.renumbered(31034, 40523))? as i16 else {
        return Err(operands.mismatch(if first == 0 { 40523 } else { 31095 }, first, "from 1 to 9999"));
    };
    let (middle, day) = (part(first + 1, 1)? - 1, part(first + 2, 1)? - 1);
    let start = match first {
        0 => Date::new(year, 1, 1).and_then(|date| date.checked_add(Span::new().months(middle))),
        _ => ISOWeekDate::new(year, 1, Weekday::Monday)
            .and_then(|week| week.date().checked_add(Span::new().weeks(middle))),
    };
    let minutes = (day * 24 + part(6, 0)?) * 60 + part(7, 0)?;
    let millis = part(8, 0)?.saturating_add(minutes * 60).saturating_mul(1000).saturating_add(part(9, 0)?);
    let time = start.and_then(|start| DateTime::from(start).checked_add(SignedDuration::from_millis(millis)));
    Ok(date(calendar::from_local(time.map_err(out_of_range)?, &zone(operands, 10, 40517)?)?))
}

fn shift(operands: &Operands<'_>, sign: i64) -> Result<Value> {
    let (zone, start) = (zone(operands, 3, 40517)?, moment(operands, 0, 5166403)?);
    let unit = Unit::parse(operands.text(1, 5166404)?)?;
    let amount = operands.at(2).whole().ok_or_else(|| operands.mismatch(5166405, 2, "an integer"))?;
    Ok(date(calendar::add_units(start, unit, amount.saturating_mul(sign), &zone)?))
}

/// Both operators that take bins have the unit, the time zone and the start of the week as arguments 3 to 5.
fn bins<'a>(operands: &Operands<'_>, size: i64, zone: &'a TimeZone) -> Result<Bins<'a>> {
    let unit = Unit::parse(operands.text(2, 5439013)?)?;
    let week_start = match operands.given(4) {
        Some(_) if unit == Unit::WEEK => calendar::parse_weekday(operands.text(4, 5439015)?)
            .ok_or_else(|| operands.mismatch(5439016, 4, "the name of a day"))?,
        _ => Weekday::Sunday,
    };
    Ok(Bins { unit, size, zone, week_start })
}

/// Counts the boundaries of the unit between two dates.
fn difference(operands: &Operands<'_>) -> Result<Value> {
    let zone = zone(operands, 3, 40517)?;
    let (start, end) = (moment(operands, 0, 5166307)?, moment(operands, 1, 5166307)?);
    let bins = bins(operands, 1, &zone)?;
    Ok(bins.number_of(end)?.saturating_sub(bins.number_of(start)?).into())
}

fn truncate(operands: &Operands<'_>) -> Result<Value> {
    let (zone, millis) = (zone(operands, 3, 40517)?, moment(operands, 0, 5439012)?);
    let size = match operands.given(1).map_or(Some(1), Bson::whole) {
        Some(size @ 1..) => size,
        Some(_) => return Err(operands.mismatch(5439018, 1, "greater than 0")),
        None => return Err(operands.mismatch(5439017, 1, "a 64-bit integer")),
    };
    let bins = bins(operands, size, &zone)?;
    Ok(date(bins.start_of(bins.number_of(millis)?)?))
}

const FORMAT: usize = 2;
const ON_NULL: usize = 3;
const ON_ERROR: usize = 4;

/// What both text operators do first: check the format, and deal with nulls.
fn with_format<'a>(
    call: &'a Call,
    scope: &Scope<'a>,
    not_text: i32,
    run: impl FnOnce(&Operands<'_>, Option<&str>) -> Result<Value>,
) -> Result<Operand<'a>> {
    let operands = call.operands(3, scope)?;
    let format = (!operands.at(FORMAT).is_nullish()).then(|| operands.text(FORMAT, not_text)).transpose()?;
    if operands.at(0).is_nullish() && call.is_given(ON_NULL) {
        return call.argument(ON_NULL, scope);
    }
    Ok(if operands.any_nullish() { Value::Null } else { run(&operands, format)? }.into())
}

fn to_text<'a>(call: &'a Call, scope: &Scope<'a>) -> Result<Operand<'a>> {
    with_format(call, scope, 18533, |operands, format| {
        let zone = zone(operands, 1, 40517)?;
        Ok(date_text::format(moment(operands, 0, 16006)?, format.unwrap_or(date_text::ISO), &zone)?.into())
    })
}

fn from_text<'a>(call: &'a Call, scope: &Scope<'a>) -> Result<Operand<'a>> {
    let result = with_format(call, scope, 40684, |operands, format| {
        let zone = operands.given(1).map(|_| zone(operands, 1, 40517)).transpose()?;
        let text = operands.at(0).as_str();
        let text =
            text.ok_or_else(|| error!(ConversionFailure, "$dateFromString requires 'dateString' to be a string"))?;
        Ok(date(date_text::parse(text, format, zone.as_ref())?))
    });
    match result {
        Err(error) if error.code() == Code::ConversionFailure && call.is_given(ON_ERROR) => {
            call.argument(ON_ERROR, scope)
        }
        result => result,
    }
}
