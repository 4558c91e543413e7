//! What commands show to a person: progress, notes, counts and tables.

use std::io::Write;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::Result;

/// Bars are drawn on standard error, and only if that is a terminal.
pub fn byte_bar(bytes: u64) -> ProgressBar {
    styled(ProgressBar::new(bytes), "{wide_bar} {bytes} of {total_bytes}, {eta} left")
}

pub fn item_bar(name: String, items: Option<u64>) -> ProgressBar {
    let bar = match items {
        Some(items) => styled(ProgressBar::new(items), "{msg} {wide_bar} {human_pos} of {human_len}, {eta} left"),
        None => styled(ProgressBar::no_length(), "{msg} {spinner} {human_pos} items"),
    };
    bar.with_message(name)
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn note(text: &str) {
    eprintln!("note: {text}");
}

/// Prints a command's result. A reader that has seen enough and closed the pipe is no failure.
pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout().lock(), "{}", text.trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}")),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value).expect("results are plain data"))
}

/// Such as `1 item` or `2,500 items`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        small if small > 0.0 && small < 0.1 => "<0.1%".into(),
        small if small > 0.0 && small < 9.95 => format!("{small:.1}%"),
        large => format!("{large:.0}%"),
    }
}

/// The first column is set to the left, and the others to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate();
        let padded = cells.map(|(at, (cell, width))| match at {
            0 => format!("{cell:<width$}"),
            _ => format!("  {cell:>width$}"),
        });
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A paragraph, broken into lines that each start with `indent`.
pub fn wrapped(indent: &str, paragraph: &str) -> String {
    const WIDTH: usize = 100;
    let mut lines: Vec<String> = Vec::new();
    for word in paragraph.split(' ') {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
