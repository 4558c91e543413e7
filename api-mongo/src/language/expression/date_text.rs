//! Dates as text, in MongoDB's format specifiers.

use std::fmt::Write;

use jiff::civil::Time;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::calendar;
use crate::error::{Result, bail, error};

pub const ISO: &str = "%Y-%m-%dT%H:%M:%S.%LZ";

/// What is tried, in `strptime`'s notation, on text that is not ISO 8601.
const COMMON_DATES: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%d.%m.%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%d %b %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
];
const COMMON_TIMES: [&str; 4] = ["", " %H:%M", " %H:%M:%S%.f", "T%H:%M:%S%.f"];

pub fn iso(millis: i64) -> Result<String> {
    format(millis, ISO, &TimeZone::UTC)
}

pub fn format(millis: i64, format: &str, zone: &TimeZone) -> Result<String> {
    let time = calendar::local(millis, zone).ok().filter(|time| time.year() >= 0);
    let time = time.ok_or_else(|| error!(18537, "Could not convert date to string: the year is not from 0 to 9999"))?;
    let offset_minutes = calendar::offset_seconds(millis, zone) / 60;
    let (mut text, mut characters) = (String::new(), format.chars());
    while let Some(character) = characters.next() {
        let written = match (character, (character == '%').then(|| characters.next())) {
            (_, None) | (_, Some(Some('%'))) => text.write_char(character),
            (_, Some(Some('L'))) => write!(text, "{:03}", time.millisecond()),
            (_, Some(Some('w'))) => write!(text, "{}", time.weekday().to_sunday_one_offset()),
            (_, Some(Some('Z'))) => write!(text, "{offset_minutes}"),
            (_, Some(Some('z'))) => {
                let (sign, minutes) = (if offset_minutes < 0 { '-' } else { '+' }, offset_minutes.abs());
                write!(text, "{sign}{:02}{:02}", minutes / 60, minutes % 60)
            }
            (_, Some(Some(letter))) if "YmdHMSjuUVGbB".contains(letter) => {
                write!(text, "{}", time.strftime(&format!("%{letter}")))
            }
            (_, Some(Some(letter))) => bail!(18536, "Invalid format character '%{letter}' in format string"),
            (_, Some(None)) => bail!(18535, "Unmatched '%' at end of format string"),
        };
        written.expect("writing to a string succeeds");
    }
    Ok(text)
}

/// `zone` is for text that names none.
pub fn parse(text: &str, format: Option<&str>, zone: Option<&TimeZone>) -> Result<i64> {
    let parsed = match format {
        Some(format) => parse_with(text, &translate(format)?),
        None => parse_any(text.trim()),
    };
    let Some((time, offset)) = parsed else { bail!(ConversionFailure, "Error parsing date string '{text}'") };
    match (offset, zone) {
        (Some(offset), Some(zone)) if offset != Offset::UTC || *zone != TimeZone::UTC => {
            bail!(
                ConversionFailure,
                "you cannot pass in a date string with a time zone together with a timezone argument"
            )
        }
        (Some(offset), _) => calendar::from_local(time, &TimeZone::fixed(offset)),
        (None, zone) => calendar::from_local(time, zone.unwrap_or(&TimeZone::UTC)),
    }
}

type Parsed = Option<(jiff::civil::DateTime, Option<Offset>)>;

fn parse_any(text: &str) -> Parsed {
    if let Ok(pieces) = Pieces::parse(text) {
        return Some((pieces.date().to_datetime(pieces.time().unwrap_or_default()), pieces.to_numeric_offset()));
    }
    let (text, offset) = match text.rsplit_once(' ') {
        Some((rest, "UTC" | "GMT" | "Z")) => (rest, Some(Offset::UTC)),
        Some((rest, last)) if let Some(offset) = calendar::parse_offset(last.trim_start_matches("GMT")) => {
            (rest, Some(offset))
        }
        _ => (text, None),
    };
    let mut formats = COMMON_DATES.iter().flat_map(|date| COMMON_TIMES.map(|time| format!("{date}{time}")));
    formats.find_map(|format| parse_with(text, &format)).map(|(time, _)| (time, offset))
}

fn parse_with(text: &str, format: &str) -> Parsed {
    // One specifier stands for an offset with or without a colon.
    let fields: BrokenDownTime =
        strtime::parse(format, text).or_else(|_| strtime::parse(format.replace("%z", "%:z"), text)).ok()?;
    let [hour, minute, second] = [fields.hour(), fields.minute(), fields.second()].map(Option::unwrap_or_default);
    let time = Time::new(hour, minute, second, fields.subsec_nanosecond().unwrap_or(0)).ok()?;
    Some((fields.to_date().ok()?.to_datetime(time), fields.offset()))
}

/// From MongoDB's specifiers to `strptime`'s.
fn translate(format: &str) -> Result<String> {
    let (mut translated, mut characters) = (String::new(), format.chars());
    while let Some(character) = characters.next() {
        translated.push(character);
        match (character == '%').then(|| characters.next()) {
            None => {}
            Some(Some('L')) => translated.push('f'),
            Some(Some(letter)) if "YmdHMSjuVGbBz%".contains(letter) => translated.push(letter),
            Some(Some(letter)) => bail!(18536, "Invalid format character '%{letter}' in format string"),
            Some(None) => bail!(18535, "Unmatched '%' at end of format string"),
        }
    }
    Ok(translated)
}
