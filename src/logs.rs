//! The log, on standard error.

use clap::ValueEnum;
use tracing_subscriber::filter::LevelFilter;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A line for people: time, level, message, then name=value
    Text,
    /// One JSON object on each line
    Json,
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
