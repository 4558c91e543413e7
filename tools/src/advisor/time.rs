//! The time of a write, as items spell it.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::Result;
use crate::item::{Path, excerpt, text_of};

/// From 2005 to 2100. A number outside these seconds is not taken for a time unless the user says so.
const LIKELY_SECONDS: std::ops::Range<i64> = 1_100_000_000..4_100_000_000;
/// From 1974 to 2099. A date that was written as a number, but not of seconds, falls outside.
pub const PLAUSIBLE_SECONDS: std::ops::Range<i64> = 126_230_400..4_102_444_800;
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const UNMISTAKABLE: [&str; 5] = ["%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"];
const TIMES_OF_DAY: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// How to read a date such as 01/02/2024. One that can only be read the other way is read so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    MonthFirst,
    DayFirst,
}

/// The order that a value proves, or `None` inside if it fits both. Nothing if it is no such date.
pub fn order_shown_by(value: &str) -> Option<Option<Order>> {
    let text = text_of(value)?;
    match (spelled(&text, &MONTH_FIRST), spelled(&text, &DAY_FIRST)) {
        (Some(_), Some(_)) => Some(None),
        (Some(_), None) => Some(Some(Order::MonthFirst)),
        (None, Some(_)) => Some(Some(Order::DayFirst)),
        (None, None) => None,
    }
}

/// Seconds since 1970, from a date (UTC unless it says otherwise), or a number of seconds or thousandths of them.
pub fn seconds(value: &str, order: Order) -> Option<i64> {
    let text = text_of(value).unwrap_or(value.into());
    let Ok(mut number) = text.trim().parse::<f64>() else { return date_seconds(&text, order) };
    while number.is_finite() && number.abs() >= 1e11 {
        number /= 1_000.0;
    }
    number.is_finite().then_some(number as i64)
}

/// Like [`seconds`], at the path that the user named: a value there must be a time.
pub fn given_seconds(value: Option<&str>, path: &Path, order: Order) -> Result<Option<i64>> {
    let forms = "2024-01-31, 2024-01-31T18:00:00Z or seconds since 1970";
    let read = |value| {
        seconds(value, order).ok_or_else(|| format!("{} at {path} is not a time; write {forms}", excerpt(value)))
    };
    value.filter(|value| !matches!(*value, "null" | "\"\"")).map(read).transpose()
}

/// Like [`seconds`], for a value that is not known to be a time.
pub fn likely_seconds(value: &str, order: Order) -> Option<i64> {
    match text_of(value) {
        Some(text) => date_seconds(&text, order),
        None => seconds(value, order).filter(|seconds| LIKELY_SECONDS.contains(seconds)),
    }
}

fn date_seconds(text: &str, order: Order) -> Option<i64> {
    if text.trim().as_bytes().get(4) == Some(&b'-')
        && let Ok(pieces) = Pieces::parse(text.trim().trim_end_matches(" UTC"))
    {
        return instant(
            pieces.date(),
            pieces.time().unwrap_or_default(),
            pieces.to_numeric_offset().unwrap_or(Offset::UTC),
        );
    }
    let [likelier, other] = if order == Order::DayFirst { [DAY_FIRST, MONTH_FIRST] } else { [MONTH_FIRST, DAY_FIRST] };
    spelled(text, &likelier).or_else(|| spelled(text, &other)).or_else(|| spelled(text, &UNMISTAKABLE))
}

/// A date in one of these formats, perhaps with a time of day.
fn spelled(text: &str, formats: &[&str]) -> Option<i64> {
    let text = Some(text.trim()).filter(|text| (8..40).contains(&text.len()) && text.contains(['/', '-', '.', ' ']))?;
    formats.iter().find_map(|format| {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let date = parsed.to_date().ok().filter(|date| date.year() >= 1900)?;
        let time = match text.get(length..)?.trim_start_matches([',', ' ', 'T']).trim_end_matches('Z') {
            "" => Time::midnight(),
            rest => TIMES_OF_DAY.iter().find_map(|format| Time::strptime(format, rest).ok())?,
        };
        instant(date, time, Offset::UTC)
    })
}

fn instant(date: Date, time: Time, offset: Offset) -> Option<i64> {
    Some(offset.to_timestamp(date.to_datetime(time)).ok()?.as_second())
}
