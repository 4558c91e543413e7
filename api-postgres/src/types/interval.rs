//! `interval`: months, days and microseconds, which are kept apart because their lengths vary.

use std::io::Write;

use jiff::tz::TimeZone;

use super::temporal::{self, DAY, HOUR, MINUTE, SECOND};
use crate::error::{Error, Result, error, unsupported};

/// Where months must be compared or divided.
const MONTH_DAYS: i64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

fn out_of_range() -> Error {
    error!(DATETIME_OVERFLOW, "interval out of range")
}

impl Interval {
    fn new(months: i128, days: i128, micros: i128) -> Result<Interval> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros)) => Ok(Interval { months, days, micros }),
            _ => Err(out_of_range()),
        }
    }

    /// The time between two timestamps.
    pub fn of_micros(micros: i64) -> Interval {
        Interval { months: 0, days: (micros / DAY) as i32, micros: micros % DAY }
    }

    /// In microseconds, by which intervals are ordered.
    pub fn span(self) -> i128 {
        i128::from(i64::from(self.months) * MONTH_DAYS + i64::from(self.days)) * i128::from(DAY)
            + i128::from(self.micros)
    }

    pub fn add(self, other: Interval) -> Result<Interval> {
        let sum = |left: i64, right: i64| i128::from(left) + i128::from(right);
        let (months, days) = (sum(self.months.into(), other.months.into()), sum(self.days.into(), other.days.into()));
        Interval::new(months, days, sum(self.micros, other.micros))
    }

    pub fn negate(self) -> Result<Interval> {
        Interval::new(-i128::from(self.months), -i128::from(self.days), -i128::from(self.micros))
    }

    /// Multiplies or divides each part. What is left of a month goes to the days, and of a day to the time.
    pub fn scale(self, scale: impl Fn(f64) -> f64) -> Result<Interval> {
        let rounded = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let month_days = rounded(months.fract() * MONTH_DAYS as f64);
        let seconds = rounded((days.fract() + month_days.fract()) * 86_400.0);
        let whole_days = days.trunc() + month_days.trunc() + (seconds / 86_400.0).trunc();
        let micros = (scale(self.micros as f64) + seconds % 86_400.0 * 1e6).round_ties_even();
        if !micros.is_finite() {
            return Err(out_of_range());
        }
        Interval::new(months as i128, whole_days as i128, micros as i128)
    }

    /// The timestamp so much later. With a zone it is an instant, and months and days are counted there.
    pub fn after(self, mut time: i64, zone: Option<&TimeZone>) -> Result<i64> {
        let mut shift = |shift: &dyn Fn(i64) -> Option<i64>| {
            let local = zone.map_or(Ok(time), |zone| temporal::to_local(time, zone))?;
            let local = temporal::checked(shift(local).ok_or_else(temporal::out_of_range)?)?;
            time = zone.map_or(Ok(local), |zone| temporal::to_instant(local, zone))?;
            Ok::<_, Error>(())
        };
        if self.months != 0 {
            let span = jiff::Span::new().try_months(self.months).ok();
            shift(&|local| temporal::civil(local).ok()?.checked_add(span?).ok().map(temporal::from_civil))?;
        }
        if self.days != 0 {
            shift(&|local| local.checked_add(i64::from(self.days).checked_mul(DAY)?))?;
        }
        temporal::checked(time.saturating_add(self.micros))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.micros as u64) << 64 | u128::from(self.days as u32) << 32 | u128::from(self.months as u32))
            .to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Interval {
        let packed = u128::from_be_bytes(bytes);
        Interval { months: packed as i32, days: (packed >> 32) as i32, micros: (packed >> 64) as i64 }
    }

    /// Reads amounts with their units, and a time of day: `1 year -2.5 days 04:05:06 ago`.
    pub fn parse(text: &str) -> Result<Interval> {
        let invalid = || error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type interval: \"{text}\"");
        let lower = text.to_ascii_lowercase();
        let mut rest = lower.trim_ascii().trim_start_matches('@').trim_ascii_start();
        if rest.starts_with('p') {
            unsupported!("an interval in the form of ISO 8601");
        }
        let is_ago = rest.strip_suffix(" ago").map(|before| rest = before).is_some();
        let (mut sum, mut seen) = (Interval::default(), Vec::new());
        while !rest.is_empty() || seen.is_empty() {
            let amount = take_while(&mut rest, |char| matches!(char, '0'..='9' | '.' | ':' | '+' | '-'));
            let unit = take_while(&mut rest, |char| char.is_ascii_alphabetic());
            let unsigned = amount.strip_prefix(['+', '-']).unwrap_or(amount);
            if unsigned.contains('-') {
                unsupported!("an interval in the form of years-months");
            }
            let (unit, part) = if amount.contains(':') && unit.is_empty() {
                let clock = temporal::parse_clock(unsigned).filter(|clock| clock.1 < 60 && clock.2 <= MINUTE);
                let (hours, minutes, micros) = clock.ok_or_else(invalid)?;
                let micros = (hours * HOUR + minutes * MINUTE + micros) * if amount.starts_with('-') { -1 } else { 1 };
                seen.extend(["hour", "minute"]);
                ("second", Interval { micros, ..Interval::default() })
            } else {
                let before_clock = rest.split(' ').next().is_some_and(|next| next.contains(':'));
                let implied = if before_clock { "day" } else { "second" };
                let unit = if unit.is_empty() { implied } else { unit_name(unit).ok_or_else(invalid)? };
                (unit, Interval::of_unit(amount.parse().map_err(|_| invalid())?, unit).ok_or_else(invalid)??)
            };
            if seen.contains(&unit) {
                return Err(invalid());
            }
            seen.push(unit);
            sum = sum.add(part)?;
        }
        if is_ago { sum.negate() } else { Ok(sum) }
    }

    fn of_unit(amount: f64, unit: &str) -> Option<Result<Interval>> {
        let years = |years: f64| Interval::new((amount * years * 12.0).round_ties_even() as i128, 0, 0);
        let times = |months, days, micros| Interval { months, days, micros }.scale(|part| part * amount);
        Some(match unit {
            "millennium" => years(1000.0),
            "century" => years(100.0),
            "decade" => years(10.0),
            "year" => years(1.0),
            "month" => times(1, 0, 0),
            "week" => times(0, 7, 0),
            "day" => times(0, 1, 0),
            "hour" => times(0, 0, HOUR),
            "minute" => times(0, 0, MINUTE),
            "second" => times(0, 0, SECOND),
            "millisecond" => times(0, 0, 1000),
            "microsecond" => times(0, 0, 1),
            _ => return None,
        })
    }

    pub fn write(self, out: &mut Vec<u8>) {
        let (start, mut follows_negative) = (out.len(), false);
        for (amount, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if amount != 0 {
                let plus = if follows_negative && amount > 0 { "+" } else { "" };
                _ = write!(out, "{plus}{amount} {unit}{} ", if amount == 1 { "" } else { "s" });
                follows_negative = amount < 0;
            }
        }
        if self.micros == 0 && out.len() > start {
            out.pop();
            return;
        }
        out.extend(if self.micros < 0 { Some(b'-') } else { follows_negative.then_some(b'+') });
        temporal::write_clock(self.micros.unsigned_abs(), out);
    }
}

/// Takes the characters that `belongs` accepts, and the spaces after them.
fn take_while<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|char| !belongs(char)).unwrap_or(text.len()));
    *text = rest.trim_start_matches([' ', ',']);
    taken
}

/// The unit of time that a word in lower case spells.
pub fn unit_name(word: &str) -> Option<&'static str> {
    Some(match word {
        "millennium" | "millennia" | "millenniums" | "mil" | "mils" => "millennium",
        "century" | "centuries" | "c" | "cent" => "century",
        "decade" | "decades" | "dec" | "decs" => "decade",
        "year" | "years" | "y" | "yr" | "yrs" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "months" | "mon" | "mons" => "month",
        "week" | "weeks" | "w" => "week",
        "day" | "days" | "d" => "day",
        "hour" | "hours" | "h" | "hr" | "hrs" => "hour",
        "minute" | "minutes" | "m" | "min" | "mins" => "minute",
        "second" | "seconds" | "s" | "sec" | "secs" => "second",
        "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => "millisecond",
        "microsecond" | "microseconds" | "us" | "usec" | "usecs" => "microsecond",
        _ => return None,
    })
}
