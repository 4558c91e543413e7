//! The time of a write, as items spell it.

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::Result;
use crate::item::{Path, excerpt, text_of};

/// From 2005 to 2100. A number outside these seconds is not taken for a time unless the user says so.
const LIKELY_SECONDS: std::ops::Range<i64> = 1_100_000_000..4_100_000_000;

/// Seconds since 1970, from ISO 8601 text (UTC unless it says otherwise), or a number of seconds or thousandths of them.
pub fn seconds(value: &str) -> Option<i64> {
    let text = text_of(value).unwrap_or(value.into());
    date_seconds(&text).or_else(|| {
        let mut number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite())?;
        while number.abs() >= 1e11 {
            number /= 1_000.0;
        }
        Some(number as i64)
    })
}

/// Like [`seconds`], at the path that the user named: a value there must be a time.
pub fn given_seconds(value: Option<&str>, path: &Path) -> Result<Option<i64>> {
    let forms = "2024-01-31, 2024-01-31T18:00:00Z or seconds since 1970";
    let read =
        |value| seconds(value).ok_or_else(|| format!("{} at {path} is not a time; write {forms}", excerpt(value)));
    value.filter(|value| !matches!(*value, "null" | "\"\"")).map(read).transpose()
}

/// Like [`seconds`], for a value that is not known to be a time.
pub fn likely_seconds(value: &str) -> Option<i64> {
    match text_of(value) {
        Some(text) => date_seconds(&text),
        None => seconds(value).filter(|seconds| LIKELY_SECONDS.contains(seconds)),
    }
}

fn date_seconds(text: &str) -> Option<i64> {
    let text = text.trim();
    match text.as_bytes().get(4)? {
        b'/' => date_seconds(&text.replacen('/', "-", 2)),
        b'-' => {
            let pieces = Pieces::parse(text.trim_end_matches(" UTC")).ok()?;
            let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            Some(pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(local).ok()?.as_second())
        }
        _ => None,
    }
}
