//! The table, in Markdown.

use std::{fmt, time::Duration};

use super::{Role, Row, load::Sample};

const HEADINGS: [&str; 10] =
    ["Row", "Server", "Result", "p50", "p99", "Server CPU", "Generator CPU", "Peak memory", "Orrery's lead", "Target"];

/// What one run found.
#[derive(Clone, Copy)]
pub enum Figure {
    Load(Sample),
    Time(Duration),
    Bytes(u64),
    /// Of something that is better the fewer there are.
    Count(f64),
}

impl Figure {
    /// Higher is better.
    fn merit(&self) -> f64 {
        match self {
            Figure::Load(sample) => sample.items_per_second,
            Figure::Time(time) => 1.0 / time.as_secs_f64(),
            Figure::Bytes(bytes) => 1.0 / *bytes as f64,
            Figure::Count(count) => 1.0 / count,
        }
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = match *self {
            Figure::Load(Sample { items_per_second, median, p99, server_cpu, generator_cpu, peak_bytes }) => {
                let times = [median, p99, server_cpu, generator_cpu].map(time);
                [&[format!("{}/s", number(items_per_second))], &times[..], &[megabytes(peak_bytes)]].concat()
            }
            Figure::Time(duration) => vec![time(duration)],
            Figure::Bytes(bytes) => vec![megabytes(bytes)],
            Figure::Count(count) => vec![format!("{count:.1}")],
        };
        cells.resize(6, String::new());
        cells
    }
}

#[derive(Default)]
pub struct Report {
    lines: Vec<Line>,
}

struct Line {
    row: Row,
    server: String,
    role: Role,
    figure: Figure,
}

impl Report {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn add(&mut self, row: &Row, server: &str, role: Role, mut runs: Vec<Figure>) {
        runs.sort_by(|left, right| left.merit().total_cmp(&right.merit()));
        let figure = runs[runs.len() / 2];
        let results: Vec<_> = runs.iter().map(|run| run.cells().swap_remove(0)).collect();
        eprintln!("  {server}: {}", results.join(", "));
        let place = self.lines.iter().rposition(|line| line.row.name == row.name).map_or(self.lines.len(), |at| at + 1);
        self.lines.insert(place, Line { row: row.clone(), server: server.to_owned(), role, figure });
    }

    fn cells(&self, line: &Line) -> Vec<String> {
        let ours = self.lines.iter().find(|other| other.row.name == line.row.name && other.role == Role::Orrery);
        let lead = ours.map_or(f64::NAN, |ours| ours.figure.merit() / line.figure.merit());
        let verdict = if lead >= line.row.target { "met" } else { "MISSED" };
        let (name, lead, target) = match line.role {
            Role::Orrery => (line.row.name.clone(), String::new(), String::new()),
            Role::Peer => (String::new(), format!("{lead:.2}x"), format!("{}x {verdict}", line.row.target)),
            Role::Floor => (String::new(), format!("{:.0}% of it", lead * 100.0), String::new()),
        };
        [vec![name, line.server.clone()], line.figure.cells(), vec![lead, target]].concat()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = vec![HEADINGS.map(String::from).to_vec()];
        table.extend(self.lines.iter().map(|line| self.cells(line)));
        let width = |column: usize| table.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..HEADINGS.len()).map(width).collect();
        table.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
        for cells in table {
            for (cell, width) in cells.iter().zip(&widths) {
                write!(formatter, "| {cell:width$} ")?;
            }
            writeln!(formatter, "|")?;
        }
        Ok(())
    }
}

/// At least three significant digits.
fn number(value: f64) -> String {
    match value {
        1_000_000.0.. => format!("{},{:03}", number((value / 1000.0).floor()), value as u64 % 1000),
        1000.0.. => format!("{},{:03}", value as u64 / 1000, value as u64 % 1000),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

fn time(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 1.0.. => format!("{} s", number(seconds)),
        seconds @ 0.001.. => format!("{} ms", number(seconds * 1e3)),
        seconds => format!("{} µs", number(seconds * 1e6)),
    }
}

fn megabytes(bytes: u64) -> String {
    format!("{} MB", number(bytes as f64 / 1e6))
}
