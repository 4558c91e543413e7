//! The log, on standard error.

use std::time::Duration;

use clap::ValueEnum;
use tracing_subscriber::filter::LevelFilter;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A line for people: time, level, message, then name=value
    Text,
    /// One JSON object on each line
    Json,
}

pub fn threshold(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok());
    time.ok_or("give a time with its unit, such as 250ms or 5s")
}

pub fn start(level: LevelFilter, format: Format) {
    // Reporting a failed write would panic, and the log may be on the disk that has just filled up.
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    let logs = logs.with_max_level(level).with_target(false);
    match format {
        Format::Text => logs.init(),
        Format::Json => logs.json().flatten_event(true).init(),
    }
}
