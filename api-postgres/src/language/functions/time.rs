//! The operators and functions of dates, timestamps and intervals.

use std::fmt::Write;

use jiff::tz::TimeZone;

use super::strings::{lower, upper};
use super::{Body, Call, Functions, Set};
use crate::error::{Error, Result, error, require, unsupported};
use crate::types::Type::{Date, Float8, Int4, Text, Timestamp, TimestampTz};
use crate::types::interval::{Interval, unit_name};
use crate::types::numeric::{Numeric, division_by_zero};
use crate::types::temporal::{
    self, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS, checked, checked_days, civil, from_civil,
};
use crate::types::{Datum, Type, cast};

const INTERVAL: Type = Type::Interval;

pub(super) fn define(all: &mut Functions) {
    arithmetic(all);
    for name in ["now", "transaction_timestamp", "current_timestamp"] {
        all.add(name, &[], TimestampTz, |call| Ok(call.environment.now.into())).contextual();
    }
    for (name, result) in [("current_date", Date), ("localtimestamp", Timestamp)] {
        all.add(name, &[], result, |call| {
            cast::apply(call.environment.now.into(), TimestampTz, call.result, call.environment)
        })
        .contextual();
    }
    all.add("clock_timestamp", &[], TimestampTz, |_| Ok(jiff::Timestamp::now().as_microsecond().into())).volatile();
    for of in [Date, Timestamp, TimestampTz, INTERVAL] {
        all.add("extract", &[Text, of], Type::Numeric, |call| Ok(extract(call, true)?.into()));
        all.add("date_part", &[Text, of], Float8, |call| {
            cast::apply(extract(call, false)?.into(), Type::Numeric, Float8, call.environment)
        });
    }
    for of in [Timestamp, TimestampTz] {
        all.add("date_trunc", &[Text, of], of, truncate);
        all.add("to_char", &[of, Text], Text, to_char);
        all.add("age", &[of, of], INTERVAL, age);
        all.add("date", &[of], Date, |call| cast::apply(call[0].clone(), call.types[0], Date, call.environment));
        all.define("generate_series", &[of, of, INTERVAL], of, Body::Set(series));
    }
    all.add("date", &[Text], Date, |call| cast::apply(call[0].clone(), Text, Date, call.environment)).contextual();
    all.add("timezone", &[Text, Timestamp], TimestampTz, |call| {
        Ok(temporal::to_instant(call[1].int(), &temporal::zone(call[0].text())?)?.into())
    });
    all.add("timezone", &[Text, TimestampTz], Timestamp, |call| {
        Ok(temporal::to_local(call[1].int(), &temporal::zone(call[0].text())?)?.into())
    });
    all.add("to_timestamp", &[Float8], TimestampTz, |call| {
        require!(!call[0].float().is_nan(), DATETIME_OVERFLOW, "timestamp cannot be NaN");
        Ok(checked((call[0].float() * 1e6).round_ties_even() as i64)?.into())
    });
    all.add("to_timestamp", &[Text, Text], TimestampTz, |_| unsupported!("to_timestamp with a format"));
    all.add("to_char", &[Type::Any, Text], Text, |call| unsupported!("to_char of {}", call.types[0]));
    all.add("make_date", &[Int4, Int4, Int4], Date, |call| {
        if !(0..10_000).contains(&call[0].int()) {
            return Err(temporal::out_of_range());
        }
        let date = temporal::date(call[0].int(), call[1].int(), call[2].int());
        Ok((from_civil(date.ok_or_else(|| error!(DATETIME_OVERFLOW, "date field value out of range"))?) / DAY).into())
    });
}

fn arithmetic(all: &mut Functions) {
    for parameters in [[Date, Int4], [Int4, Date]] {
        all.add("+", &parameters, Date, |call| Ok(checked_days(call[0].int() + call[1].int())?.into()));
    }
    all.add("-", &[Date, Int4], Date, |call| Ok(checked_days(call[0].int() - call[1].int())?.into()));
    all.add("-", &[Date, Date], Int4, |call| Ok((call[0].int() - call[1].int()).into()));
    for (of, result) in [(Date, Timestamp), (Timestamp, Timestamp), (TimestampTz, TimestampTz)] {
        all.add("+", &[of, INTERVAL], result, |call| later(call, 0, call[1].interval()));
        all.add("+", &[INTERVAL, of], result, |call| later(call, 1, call[0].interval()));
        all.add("-", &[of, INTERVAL], result, |call| later(call, 0, call[1].interval().negate()?));
    }
    for of in [Timestamp, TimestampTz] {
        all.add("-", &[of, of], INTERVAL, |call| Ok(Interval::of_micros(call[0].int() - call[1].int()).into()));
    }
    all.add("+", &[INTERVAL, INTERVAL], INTERVAL, |call| Ok(call[0].interval().add(call[1].interval())?.into()));
    all.add("-", &[INTERVAL, INTERVAL], INTERVAL, |call| {
        Ok(call[0].interval().add(call[1].interval().negate()?)?.into())
    });
    all.add("-", &[INTERVAL], INTERVAL, |call| Ok(call[0].interval().negate()?.into()));
    all.add("*", &[INTERVAL, Float8], INTERVAL, |call| {
        Ok(call[0].interval().scale(|part| part * call[1].float())?.into())
    });
    all.add("*", &[Float8, INTERVAL], INTERVAL, |call| {
        Ok(call[1].interval().scale(|part| part * call[0].float())?.into())
    });
    all.add("/", &[INTERVAL, Float8], INTERVAL, |call| match call[1].float() {
        0.0 => Err(division_by_zero()),
        divisor => Ok(call[0].interval().scale(|part| part / divisor)?.into()),
    });
}

/// The session's zone, if the argument is an instant.
fn zone<'a>(call: &Call<'a>, at: usize) -> Option<&'a TimeZone> {
    (call.types[at] == TimestampTz).then_some(&call.environment.settings.time_zone)
}

/// In microseconds, for a date too.
fn micros(call: &Call<'_>, at: usize) -> i64 {
    call[at].int().saturating_mul(if call.types[at] == Date { DAY } else { 1 })
}

fn local(call: &Call<'_>, at: usize) -> Result<i64> {
    zone(call, at).map_or(Ok(micros(call, at)), |zone| temporal::to_local(call[at].int(), zone))
}

fn later(call: &Call<'_>, at: usize, by: Interval) -> Result<Datum> {
    Ok(by.after(micros(call, at), zone(call, at))?.into())
}

fn series(call: &Call<'_>) -> Result<Set> {
    let (last, step, zone) = (call[1].int(), call[2].interval(), zone(call, 0).cloned());
    require!(step.span() != 0, INVALID_PARAMETER, "step size cannot equal zero");
    let times = std::iter::successors(Some(call[0].int()), move |time| step.after(*time, zone.as_ref()).ok());
    let times = times.take_while(move |time| if step.span() > 0 { *time <= last } else { *time >= last });
    Ok(Box::new(times.map(|time| Ok(time.into()))))
}

fn wrong_unit(call: &Call<'_>, unit: &str) -> Error {
    let is_known = unit_name(unit).is_some()
        || unit.starts_with("timezone")
        || ["dow", "doy", "isodow", "isoyear", "julian"].contains(&unit);
    match is_known {
        true => error!(FEATURE_NOT_SUPPORTED, "unit \"{unit}\" not supported for type {}", call.types[1]),
        false => error!(INVALID_PARAMETER, "unit \"{unit}\" not recognized for type {}", call.types[1]),
    }
}

/// `extract` has no time of day for a date, while `date_part` takes it for midnight.
fn extract(call: &Call<'_>, is_exact: bool) -> Result<Numeric> {
    let word = call[0].text().to_ascii_lowercase();
    let (unit, is_date) = (unit_name(&word).unwrap_or(&word), call.types[1] == Date && is_exact);
    let time = match call[1] {
        Datum::Interval(interval) => interval.micros,
        _ => local(call, 1)?.rem_euclid(DAY),
    };
    let (unscaled, scale) = match (unit, &call[1]) {
        ("hour", _) if !is_date => (time / HOUR, 0),
        ("minute", _) if !is_date => (time % HOUR / MINUTE, 0),
        ("second", _) if !is_date => (time % MINUTE, 6),
        ("millisecond", _) if !is_date => (time % MINUTE, 3),
        ("microsecond", _) if !is_date => (time % MINUTE, 0),
        ("epoch", Datum::Interval(interval)) => {
            // A year has 365.25 days here, where the span counts 360.
            let beyond_span = i128::from(interval.months / 12) * i128::from(5 * DAY + 6 * HOUR);
            return Numeric::new((interval.span() + beyond_span).into(), 6);
        }
        (_, Datum::Interval(Interval { months, days, .. })) => {
            let value = match unit {
                "day" => *days,
                "month" => months % 12,
                "quarter" => months % 12 / 3 + 1,
                "year" => months / 12,
                "decade" => months / 120,
                "century" => months / 1200,
                "millennium" => months / 12_000,
                _ => return Err(wrong_unit(call, &word)),
            };
            (value.into(), 0)
        }
        ("epoch", _) if is_date => (micros(call, 1) / SECOND, 0),
        ("epoch", _) => (micros(call, 1), 6),
        ("timezone", _) if call.types[1] == TimestampTz => ((local(call, 1)? - call[1].int()) / SECOND, 0),
        _ => {
            let date = civil(local(call, 1)?)?.date();
            let value = match unit {
                "day" => date.day().into(),
                "month" => date.month().into(),
                "quarter" => i16::from(date.month() + 2) / 3,
                "year" => date.year(),
                "decade" => date.year() / 10,
                "century" => (date.year() + 99) / 100,
                "millennium" => (date.year() + 999) / 1000,
                "week" => date.iso_week_date().week().into(),
                "isoyear" => date.iso_week_date().year(),
                "dow" => date.weekday().to_sunday_zero_offset().into(),
                "isodow" => date.weekday().to_monday_one_offset().into(),
                "doy" => date.day_of_year(),
                _ => return Err(wrong_unit(call, &word)),
            };
            (value.into(), 0)
        }
    };
    Numeric::new(unscaled.into(), scale)
}

fn truncate(call: &Call<'_>) -> Result<Datum> {
    let (word, local) = (call[0].text().to_ascii_lowercase(), local(call, 1)?);
    let (date, midnight) = (civil(local)?.date(), local - local.rem_euclid(DAY));
    let (year, month) = (i64::from(date.year()), i64::from(date.month()));
    let first_of = |year, month| temporal::date(year, month, 1).map(from_civil).ok_or_else(temporal::out_of_range);
    // Within a day the offset is kept, even where the clocks repeat an hour.
    let within_day = |unit: i64| Ok((call[1].int() - local.rem_euclid(unit)).into());
    let start = match unit_name(&word) {
        Some("microsecond") => return within_day(1),
        Some("millisecond") => return within_day(1000),
        Some("second") => return within_day(SECOND),
        Some("minute") => return within_day(MINUTE),
        Some("hour") => return within_day(HOUR),
        Some("day") => midnight,
        Some("week") => checked(midnight - i64::from(date.weekday().to_monday_zero_offset()) * DAY)?,
        Some("month") => first_of(year, month)?,
        Some("quarter") => first_of(year, month - (month - 1) % 3)?,
        Some("year") => first_of(year, 1)?,
        Some("decade") => first_of(year - year % 10, 1)?,
        Some("century") => first_of(year - (year - 1) % 100, 1)?,
        Some("millennium") => first_of(year - (year - 1) % 1000, 1)?,
        _ => return Err(wrong_unit(call, &word)),
    };
    Ok(zone(call, 1).map_or(Ok(start), |zone| temporal::to_instant(start, zone))?.into())
}

/// Subtracts field by field, borrowing the length of the earlier time's month.
fn age(call: &Call<'_>) -> Result<Datum> {
    let is_negative = call[0].int() < call[1].int();
    let (late, early) = (local(call, usize::from(is_negative))?, local(call, usize::from(!is_negative))?);
    let (to, from, time) = (civil(late)?, civil(early)?, late.rem_euclid(DAY) - early.rem_euclid(DAY));
    let mut months = i32::from(to.year() - from.year()) * 12 + i32::from(to.month() - from.month());
    let mut days = i32::from(to.day() - from.day()) - i32::from(time < 0);
    while days < 0 {
        (months, days) = (months - 1, days + i32::from(from.days_in_month()));
    }
    let age = Interval { months, days, micros: time.rem_euclid(DAY) };
    Ok(if is_negative { age.negate()? } else { age }.into())
}

/// Each comes before those that it starts with.
const PATTERNS: &str = "HH24 HH12 HH MI SSSS SS MS US AM PM A.M. P.M. YYYY YYY YY Y,YYY Y IYYY IYY IY IDDD ID IW I MONTH MON MM \
    DAY DY DDD DD D WW W Q CC J RM TZ OF BC B.C. AD A.D. FF FX TM TH SP";

fn to_char(call: &Call<'_>) -> Result<Datum> {
    let (local, mut template, mut out) = (local(call, 0)?, call[1].text(), String::new());
    let time = civil(local)?;
    let (date, hour, micros) = (time.date(), i64::from(time.hour()), local.rem_euclid(SECOND));
    let starts = |text: &str, word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    if template.is_empty() {
        return Ok(Datum::Null);
    }
    while !template.is_empty() {
        let is_bare = starts(template, "FM");
        template = &template[if is_bare { 2 } else { 0 }..];
        let is_spelled = |pattern: &&str| {
            let is_name = ["MONTH", "MON", "DAY", "DY"].contains(pattern);
            let capital = || pattern[..1].to_owned() + &pattern[1..].to_ascii_lowercase();
            template.starts_with(*pattern)
                || template.starts_with(&pattern.to_ascii_lowercase())
                || is_name && template.starts_with(&capital())
        };
        let Some(pattern) = PATTERNS.split_whitespace().find(is_spelled) else {
            let (literal, rest) = match template.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => template.split_at(template.ceil_char_boundary(1)),
            };
            if literal.contains('\\') {
                unsupported!("a backslash in the template of to_char");
            }
            (out, template) = (out + literal, rest);
            continue;
        };
        let (spelling, rest) = template.split_at(pattern.len());
        template = rest;
        let (month, weekday) =
            (MONTHS[date.month() as usize - 1], WEEKDAYS[date.weekday().to_sunday_zero_offset() as usize]);
        let name = match pattern {
            "MONTH" => Some((month, 9)),
            "MON" => Some((&month[..3], 0)),
            "DAY" => Some((weekday, 9)),
            "DY" => Some((&weekday[..3], 0)),
            "AM" | "PM" => Some((if hour < 12 { "AM" } else { "PM" }, 0)),
            _ => None,
        };
        if let Some((name, width)) = name {
            let cased: String = match () {
                _ if spelling == pattern => name.chars().map(upper).collect(),
                _ if spelling.starts_with(char::is_lowercase) => name.chars().map(lower).collect(),
                _ => name.into(),
            };
            _ = write!(out, "{cased:<0$}", if is_bare { 0 } else { width });
            continue;
        }
        let (number, width): (i64, usize) = match pattern {
            "HH24" => (hour, 2),
            "HH12" | "HH" => ((hour + 11) % 12 + 1, 2),
            "MI" => (time.minute().into(), 2),
            "SS" => (time.second().into(), 2),
            "MS" => (micros / 1000, 3),
            "US" => (micros, 6),
            "YYYY" => (date.year().into(), 4),
            "YY" => (i64::from(date.year()) % 100, 2),
            "IYYY" => (date.iso_week_date().year().into(), 4),
            "IW" => (date.iso_week_date().week().into(), 2),
            "ID" => (date.weekday().to_monday_one_offset().into(), 1),
            "MM" => (date.month().into(), 2),
            "DDD" => (date.day_of_year().into(), 3),
            "DD" => (date.day().into(), 2),
            "D" => (date.weekday().to_sunday_one_offset().into(), 1),
            "Q" => (i64::from(date.month() + 2) / 3, 1),
            _ => unsupported!("the pattern {spelling} of to_char"),
        };
        _ = write!(out, "{number:00$}", if is_bare && !matches!(pattern, "MS" | "US") { 0 } else { width });
    }
    Ok(out.into())
}
