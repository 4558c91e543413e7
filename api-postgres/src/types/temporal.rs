//! Dates and timestamps in the years 1 to 9999: days and microseconds since 1970, and the text that spells them.

use std::io::Write;
use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use smallvec::SmallVec;

use super::Type;
use crate::error::{Error, Result, error, not_supported, require, unsupported};
use crate::settings::Settings;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
const MAX_TEXT_BYTES: usize = 256;
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
/// Abbreviations stand for one offset, in minutes, whatever the date.
const ABBREVIATIONS: [(&str, i32); 16] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("est", -300),
    ("edt", -240),
    ("cst", -360),
    ("cdt", -300),
    ("mst", -420),
    ("mdt", -360),
    ("pst", -480),
    ("pdt", -420),
    ("bst", 60),
    ("cet", 60),
    ("cest", 120),
    ("eet", 120),
    ("jst", 540),
];

pub fn out_of_range() -> Error {
    not_supported("a date outside the years 1 to 9999")
}

pub fn checked_days(days: i64) -> Result<i64> {
    if DAYS.contains(&days) { Ok(days) } else { Err(out_of_range()) }
}

pub fn checked(micros: i64) -> Result<i64> {
    checked_days(micros.div_euclid(DAY)).map(|_| micros)
}

pub fn civil(micros: i64) -> Result<DateTime> {
    EPOCH.checked_add(SignedDuration::from_micros(checked(micros)?)).map_err(|_| out_of_range())
}

pub fn from_civil(time: impl Into<DateTime>) -> i64 {
    time.into().duration_since(EPOCH).as_micros() as i64
}

pub fn date(year: i64, month: i64, day: i64) -> Option<Date> {
    Date::new(year.try_into().ok().filter(|year| *year > 0)?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// The zone's offset at an instant, in microseconds.
pub fn offset(instant: i64, zone: &TimeZone) -> i64 {
    let nearest = instant.clamp(jiff::Timestamp::MIN.as_microsecond(), jiff::Timestamp::MAX.as_microsecond());
    i64::from(zone.to_offset(jiff::Timestamp::from_microsecond(nearest).unwrap_or_default()).seconds()) * SECOND
}

pub fn to_local(instant: i64, zone: &TimeZone) -> Result<i64> {
    checked(instant + offset(instant, zone))
}

/// A time that the clocks skip or repeat is the later of its two readings.
pub fn to_instant(local: i64, zone: &TimeZone) -> Result<i64> {
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { after: offset, .. }) = zone.to_ambiguous_timestamp(civil(local)?).offset();
    checked(local - i64::from(offset.seconds()) * SECOND)
}

/// A zone by its abbreviation or its name in the time zone database.
pub fn named_zone(name: &str) -> Option<TimeZone> {
    match ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, minutes)) => fixed_zone(i64::from(*minutes) * 60),
        None => TimeZone::get(name).ok(),
    }
}

pub fn fixed_zone(seconds_east: i64) -> Option<TimeZone> {
    Offset::from_seconds(seconds_east.try_into().ok()?).ok().map(TimeZone::fixed)
}

/// A zone as a setting or an argument names it. There, as in POSIX, `UTC+2` and `+02:00` lie to the west.
pub fn zone(name: &str) -> Result<TimeZone> {
    let posix = || fixed_zone(-parse_offset(name.trim_start_matches(|char: char| char.is_ascii_alphabetic()))?);
    named_zone(name).or_else(posix).ok_or_else(|| error!(INVALID_PARAMETER, "time zone \"{name}\" not recognized"))
}

/// `+2`, `-0530` or `+05:30:15`, in seconds.
fn parse_offset(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let parts: SmallVec<[i64; 3]> = unsigned.split(':').map(number).collect::<Option<_>>()?;
    let seconds = match parts[..] {
        [packed] if unsigned.len() > 2 => packed / 100 * 3600 + packed % 100 * 60,
        [hours] => hours * 3600,
        [hours, minutes @ ..60] => hours * 3600 + minutes * 60,
        [hours, minutes @ ..60, seconds @ ..60] => hours * 3600 + minutes * 60 + seconds,
        _ => return None,
    };
    Some(if text.starts_with('-') { -seconds } else { seconds })
}

fn number(text: &str) -> Option<i64> {
    let is_digits = (1..=9).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_digit());
    is_digits.then(|| text.bytes().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

/// `5:22` or `05:22:01.5`, as hours, minutes and microseconds.
pub fn parse_clock(text: &str) -> Option<(i64, i64, i64)> {
    let mut parts = text.splitn(3, ':');
    let (hours, minutes) = (number(parts.next()?)?, number(parts.next()?)?);
    let seconds = parts.next().unwrap_or("0");
    let (whole, fraction) = seconds.split_at(seconds.find('.').unwrap_or(seconds.len()));
    let fraction = match fraction.len() {
        ..=1 => 0.0,
        _ => fraction.parse::<f64>().ok().filter(|_| !fraction.contains(['e', 'E']))?,
    };
    Some((hours, minutes, number(whole)? * SECOND + (fraction * SECOND as f64).round_ties_even() as i64))
}

enum Fault {
    Syntax,
    Range,
    Offset,
    Other(Error),
}

#[derive(Default)]
struct Pieces<'a> {
    /// The date's numbers as they were written, since their lengths tell which is the year.
    numbers: SmallVec<[&'a str; 3]>,
    month: Option<i64>,
    clock: Option<(i64, i64, i64)>,
    is_afternoon: Option<bool>,
    zone: Option<TimeZone>,
    /// In microseconds, for a word such as `today`.
    day: Option<i64>,
}

impl<'a> Pieces<'a> {
    fn take(&mut self, word: &'a str, today: impl Fn() -> Result<i64>) -> std::result::Result<(), Fault> {
        let abbreviates = |name: &&str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
        match word.as_bytes()[0] {
            b'+' | b'-' => {
                let seconds = parse_offset(word).ok_or(Fault::Syntax)?;
                let zone = fixed_zone(seconds).filter(|_| seconds.abs() < 16 * 3600).ok_or(Fault::Offset)?;
                once(&mut self.zone, zone)
            }
            b'0'..=b'9' => self.take_digits(word),
            _ if MONTHS.iter().any(abbreviates) => {
                once(&mut self.month, MONTHS.iter().position(abbreviates).unwrap_or(0) as i64 + 1)
            }
            _ if WEEKDAYS.iter().any(abbreviates) => Ok(()),
            _ => match word.to_ascii_lowercase().as_str() {
                "am" => once(&mut self.is_afternoon, false),
                "pm" => once(&mut self.is_afternoon, true),
                "ad" | "at" | "on" | "t" => Ok(()),
                "bc" => Err(Fault::Other(out_of_range())),
                "today" => once(&mut self.day, today().map_err(Fault::Other)?),
                "tomorrow" => once(&mut self.day, today().map_err(Fault::Other)? + DAY),
                "yesterday" => once(&mut self.day, today().map_err(Fault::Other)? - DAY),
                name if name.contains('/') => once(&mut self.zone, zone(name).map_err(Fault::Other)?),
                _ if self.numbers.is_empty() && word.contains('-') => self.take_date(word),
                name => once(&mut self.zone, zone(name).map_err(|_| Fault::Syntax)?),
            },
        }
    }

    fn take_digits(&mut self, word: &'a str) -> std::result::Result<(), Fault> {
        let end = word.find(|char: char| !matches!(char, '0'..='9' | ':' | '.')).unwrap_or(word.len());
        let (clock, rest) = word.split_at(end);
        if clock.contains(':') {
            once(&mut self.clock, parse_clock(clock).ok_or(Fault::Syntax)?)?;
        } else if let Some(packed) = number(clock).filter(|_| clock.len() == 6 && self.numbers.len() == 3) {
            once(&mut self.clock, (packed / 10_000, packed / 100 % 100, packed % 100 * SECOND))?;
        } else {
            let time_at = word.as_bytes().windows(2).position(|pair| matches!(pair, [b'0'..=b'9', b'T' | b't']));
            let Some(at) = time_at.filter(|_| self.numbers.is_empty()) else { return self.take_date(word) };
            self.take_date(&word[..=at])?;
            return self.take_digits(&word[at + 2..]);
        }
        if rest.is_empty() { Ok(()) } else { self.take(rest, || Ok(0)) }
    }

    fn take_date(&mut self, word: &'a str) -> std::result::Result<(), Fault> {
        if word.len() == 8 && number(word).is_some() && self.numbers.is_empty() {
            self.numbers.extend([&word[..4], &word[4..6], &word[6..]]);
            return Ok(());
        }
        for part in word.splitn(3, ['-', '/', '.']) {
            let (part, offset) = part.split_at(part.find(['+', '-']).unwrap_or(part.len()));
            match part.as_bytes().first() {
                Some(b'0'..=b'9') if self.numbers.len() < 3 => self.numbers.push(part),
                Some(b'a'..=b'z' | b'A'..=b'Z') => self.take(part, || Ok(0))?,
                _ => return Err(Fault::Syntax),
            }
            if !offset.is_empty() {
                self.take(offset, || Ok(0))?;
            }
        }
        Ok(())
    }

    /// Midnight of the day, and the time after it.
    fn local(&self, is_day_first: bool) -> std::result::Result<(i64, i64), Fault> {
        let (mut hours, minutes, micros) = self.clock.unwrap_or_default();
        if let Some(is_afternoon) = self.is_afternoon {
            hours = if hours > 12 { return Err(Fault::Range) } else { hours % 12 + 12 * i64::from(is_afternoon) };
        }
        let time = hours * HOUR + minutes * MINUTE + micros;
        if minutes > 59 || micros > MINUTE || time > DAY {
            return Err(Fault::Range);
        }
        let value = |text: &str| number(text).ok_or(Fault::Syntax);
        let (year, month, day) = match (self.day, self.month, &self.numbers[..]) {
            (Some(day), None, []) => return Ok((day, time)),
            (None, Some(month), &[year, day]) if year.len() > 2 => (year, month, day),
            (None, Some(month), &[day, year]) => (year, month, day),
            (None, None, &[year, month, day]) if year.len() > 2 => (year, value(month)?, day),
            (None, None, &[day, month, year]) if is_day_first => (year, value(month)?, day),
            (None, None, &[month, day, year]) => (year, value(month)?, day),
            _ => return Err(Fault::Syntax),
        };
        let year = match value(year)? {
            short @ ..70 if year.len() <= 2 => short + 2000,
            short if year.len() <= 2 => short + 1900,
            10_000.. => return Err(Fault::Other(out_of_range())),
            full => full,
        };
        Ok((from_civil(date(year, month, value(day)?).ok_or(Fault::Range)?), time))
    }
}

fn once<T>(place: &mut Option<T>, value: T) -> std::result::Result<(), Fault> {
    place.replace(value).map_or(Ok(()), |_| Err(Fault::Syntax))
}

/// `2016-01-12` or `2016-01-12 05:22:00`, as midnight and the time after it. Most files have these forms.
fn parse_plain(text: &str) -> Option<(i64, i64)> {
    let part = |at: usize, length: usize| number(text.get(at..at + length)?);
    let time = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => 0,
        [_, _, _, _, b'-', _, _, b'-', _, _, b' ', _, _, b':', _, _, b':', _, _] => {
            let (hours @ ..24, minutes @ ..60, seconds @ ..60) = (part(11, 2)?, part(14, 2)?, part(17, 2)?) else {
                return None;
            };
            hours * HOUR + minutes * MINUTE + seconds * SECOND
        }
        _ => return None,
    };
    Some((from_civil(date(part(0, 4)?, part(5, 2)?, part(8, 2)?)?), time))
}

/// Reads a date, or a timestamp of either kind. `now` is the instant that `now` and `today` refer to.
pub fn parse(text: &str, of: Type, settings: &Settings, now: i64) -> Result<i64> {
    let local_now = || to_local(now, &settings.time_zone);
    let is = |word: &str| text.trim_ascii().eq_ignore_ascii_case(word);
    let ((day, time), zone) = match () {
        _ if let Some(local) = parse_plain(text) => (local, None),
        _ if is("infinity") || is("-infinity") => unsupported!("an infinite {of}"),
        _ if is("epoch") => return Ok(0),
        _ if is("now") && of == Type::TimestampTz => return Ok(now),
        _ if is("now") => ((local_now()?, 0), None),
        _ => {
            require!(text.len() <= MAX_TEXT_BYTES, INVALID_DATETIME_FORMAT, "the text is too long for a {of}");
            let mut pieces = Pieces::default();
            let today = || Ok(local_now()?.div_euclid(DAY) * DAY);
            let mut words = text.split([' ', ',', '\t', '\n', '\r']).filter(|word| !word.is_empty());
            let taken = words.try_for_each(|word| pieces.take(word, today));
            let local = taken.and_then(|()| pieces.local(settings.is_day_first)).map_err(|fault| match fault {
                Fault::Syntax => {
                    let name = if of == Type::Timestamp { "timestamp".into() } else { of.to_string() };
                    error!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {name}: \"{text}\"")
                }
                Fault::Range => error!(DATETIME_OVERFLOW, "date/time field value out of range: \"{text}\""),
                Fault::Offset => error!(INVALID_ZONE_OFFSET, "time zone displacement out of range: \"{text}\""),
                Fault::Other(error) => error,
            })?;
            (local, pieces.zone)
        }
    };
    match of {
        Type::Date => checked_days(day.div_euclid(DAY)),
        Type::Timestamp => checked(day + time),
        _ => to_instant(day + time, zone.as_ref().unwrap_or(&settings.time_zone)),
    }
}

fn two_digits(value: i64) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

pub fn write_date(days: i64, out: &mut Vec<u8>) -> Result<()> {
    let date = civil(days.saturating_mul(DAY))?;
    let year = i64::from(date.year());
    let [[a, b], [c, d], [e, f], [g, h]] =
        [year / 100, year % 100, date.month().into(), date.day().into()].map(two_digits);
    out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    Ok(())
}

/// Hours, minutes and seconds, with only as many decimals as it takes.
pub fn write_clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = ((micros / SECOND as u64) as i64, micros % SECOND as u64);
    if seconds >= 100 * 3600 {
        _ = write!(out, "{}", seconds / 360_000);
    }
    let [[a, b], [c, d], [e, f]] = [seconds / 3600 % 100, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    if fraction > 0 {
        _ = write!(out, ".{fraction:06}");
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// With a zone, the timestamp is an instant that is shown there. JSON has a `T`, and always the offset's minutes.
pub fn write_timestamp(micros: i64, zone: Option<&TimeZone>, is_json: bool, out: &mut Vec<u8>) -> Result<()> {
    let offset = zone.map(|zone| offset(micros, zone));
    let local = micros + offset.unwrap_or(0);
    write_date(local.div_euclid(DAY), out)?;
    out.push(if is_json { b'T' } else { b' ' });
    write_clock(local.rem_euclid(DAY) as u64, out);
    if let Some(offset) = offset {
        out.push(if offset < 0 { b'-' } else { b'+' });
        write_clock(offset.unsigned_abs(), out);
        let unneeded = usize::from(offset % MINUTE == 0) + usize::from(offset % HOUR == 0 && !is_json);
        out.truncate(out.len() - unneeded * ":00".len());
    }
    Ok(())
}
