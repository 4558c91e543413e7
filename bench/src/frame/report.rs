//! The table, in Markdown: a line for each row, with the fastest peer. Every server's figures go to stderr as they come.

use std::{fmt, time::Duration};

use super::{Role, Row, load::Sample};

const HEADINGS: [&str; 9] = ["Row", "Orrery", "p99", "CPU", "Beside", "Result", "CPU", "Lead", "Target"];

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

    fn result(&self) -> String {
        match *self {
            Figure::Load(sample) => format!("{}/s", number(sample.items_per_second)),
            Figure::Time(duration) => time(duration),
            Figure::Bytes(bytes) => megabytes(bytes),
            Figure::Count(count) => format!("{count:.1}"),
        }
    }

    /// Empty, unless this is a figure of load.
    fn show(&self, show: impl Fn(&Sample) -> String) -> String {
        if let Figure::Load(sample) = self { show(sample) } else { String::new() }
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
        let results: Vec<_> = runs.iter().map(Figure::result).collect();
        let details = figure.show(|sample| {
            let [median, p99, cpu, ours] =
                [sample.median, sample.p99, sample.server_cpu, sample.generator_cpu].map(time);
            format!("; p50 {median}, p99 {p99}, CPU {cpu}, generator's {ours}, peak {}", megabytes(sample.peak_bytes))
        });
        eprintln!("{}: {server}: {}{details}", row.name, results.join(", "));
        self.lines.push(Line { row: row.clone(), server: server.to_owned(), role, figure });
    }

    /// Orrery beside its fastest peer, and then beside the canned reply.
    fn cells(&self, ours: &Line) -> Vec<Vec<String>> {
        let cpu = |line: &Line| line.figure.show(|sample| time(sample.server_cpu));
        let beside = |line: &Line| {
            let lead = ours.figure.merit() / line.figure.merit();
            let verdict = if lead >= ours.row.target { "met" } else { "**missed**" };
            let target =
                if line.role == Role::Floor { String::new() } else { format!("{}x {verdict}", ours.row.target) };
            vec![line.server.clone(), line.figure.result(), cpu(line), format!("{lead:.2}x"), target]
        };
        let others = self.lines.iter().filter(|line| line.row.name == ours.row.name && line.role != Role::Orrery);
        let (floors, peers): (Vec<_>, Vec<_>) = others.partition(|line| line.role == Role::Floor);
        let fastest = peers.into_iter().max_by(|left, right| left.figure.merit().total_cmp(&right.figure.merit()));
        let remark = if ours.server == "Orrery" { String::new() } else { format!(" ({})", ours.server) };
        let p99 = ours.figure.show(|sample| time(sample.p99));
        let first = vec![format!("`{}`{remark}", ours.row.name), ours.figure.result(), p99, cpu(ours)];
        let mut lines = vec![[first, fastest.map_or_else(|| vec![String::new(); 5], beside)].concat()];
        lines.extend(floors.into_iter().map(|floor| [vec![String::new(); 4], beside(floor)].concat()));
        lines
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = vec![HEADINGS.map(String::from).to_vec()];
        table.extend(self.lines.iter().filter(|line| line.role == Role::Orrery).flat_map(|line| self.cells(line)));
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
