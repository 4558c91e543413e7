//! `orrery stats`: what containers have served, and which of their partitions and keys are hot.

use std::{cmp::Reverse, fmt::Write as _, io::Write as _};

use bytesize::ByteSize;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value as Json;
use ureq::http::Method;

use crate::{
    Result,
    remote::{Remote, RemoteOptions},
};

/// Without `--container`, so many of the busiest get their details.
const DETAILED_CONTAINERS: usize = 5;
const MOST_KEY_CHARACTERS: usize = 60;

#[derive(clap::Args)]
#[group(id = "stats")]
pub struct Options {
    /// Only this database
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Only this container
    #[arg(long, value_name = "NAME", requires = "database")]
    container: Option<String>,
    /// How many of the hottest and of the largest keys to show
    #[arg(long, value_name = "COUNT", default_value_t = 5, value_parser = clap::value_parser!(u8).range(..=100))]
    top: u8,
    /// Print the management API's JSON
    #[arg(long)]
    json: bool,
    /// Afterwards, start all of the server's counts again from zero
    #[arg(long)]
    reset: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

#[derive(Deserialize)]
struct Overview {
    containers: Vec<Container>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    database: String,
    container: String,
    throughput: Offer,
    requests: u64,
    #[serde(flatten)]
    figures: Figures,
    #[serde(default)]
    ranges: Vec<Range>,
    #[serde(default)]
    hot_keys: Vec<Key>,
    #[serde(default)]
    largest_keys: Vec<Key>,
    #[serde(default)]
    billed_hours: Vec<Hour>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Figures {
    items: u64,
    bytes: u64,
    units: f64,
    throttles: u64,
}

#[derive(Deserialize)]
struct Offer {
    mode: String,
    units: Option<u64>,
    partitions: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Range {
    id: u32,
    share: Option<f64>,
    peak_units: f64,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Deserialize)]
struct Key {
    key: Option<Vec<Json>>,
    hash: String,
    range: u32,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Deserialize)]
struct Hour {
    time: i64,
    units: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let remote = options.remote.connect()?;
    let path = path(options.database.as_deref(), options.container.as_deref(), options.top);
    let text = match (options.json, &options.container) {
        (true, _) => format!("{:#}\n", remote.manage::<Json>(Method::GET, &path, ())?),
        (_, Some(_)) => {
            let container = remote.manage(Method::GET, &path, ())?;
            overview(std::slice::from_ref(&container)) + &details(&container)
        }
        (_, None) => report(&remote, remote.manage(Method::GET, &path, ())?, options.top)?,
    };
    // A closed pipe is no failure.
    let _ = std::io::stdout().write_all(text.as_bytes());
    if options.reset {
        remote.manage_raw(Method::DELETE, "stats", ())?;
    }
    Ok(())
}

fn path(database: Option<&str>, container: Option<&str>, top: u8) -> String {
    let names = [("database", database), ("container", container)].into_iter();
    names.fold(format!("stats?top={top}"), |path, (name, value)| match value {
        Some(value) => format!("{path}&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)),
        None => path,
    })
}

fn report(remote: &Remote, Overview { mut containers }: Overview, top: u8) -> Result<String> {
    if containers.is_empty() {
        return Ok("There are no containers.\n".into());
    }
    let mut text = overview(&containers);
    containers.retain(|container| container.requests > 0);
    containers.sort_by_key(|it| Reverse((it.figures.throttles, it.figures.units as u64)));
    for Container { database, container, .. } in containers.iter().take(DETAILED_CONTAINERS) {
        text += &details(&remote.manage(Method::GET, &path(Some(database), Some(container), top), ())?);
    }
    if containers.len() > DETAILED_CONTAINERS {
        text += "\nFor the details of another container, give --database and --container.\n";
    }
    Ok(text)
}

fn overview(containers: &[Container]) -> String {
    let row = |it: &Container| {
        let Offer { mode, units, partitions } = &it.throughput;
        let throughput = units.filter(|_| mode != "default").map_or(mode.clone(), |units| format!("{units} {mode}"));
        let [items, size, units, throttles] = it.figures.cells();
        [it.name(), throughput, partitions.to_string(), items, size, it.requests.to_string(), units, throttles]
    };
    let headings = ["Container", "RU/s", "Partitions", "Items", "Size", "Requests", "RU", "Throttled"];
    table(headings, containers.iter().map(row))
}

fn details(container: &Container) -> String {
    let share_of = |part: f64, whole: f64| format!("{:.0}%", 100.0 * part / whole.max(f64::MIN_POSITIVE));
    let range = |Range { id, share, peak_units, figures }: &Range| {
        let [items, size, units, throttles] = figures.cells();
        let share = share.map_or("-".into(), |share| format!("{share:.0}"));
        [id.to_string(), items, size, units, format!("{peak_units:.0}"), share, throttles]
    };
    let hot = |key: &Key| {
        let [.., units, throttles] = key.figures.cells();
        [key.name(), key.range.to_string(), units, share_of(key.figures.units, container.figures.units), throttles]
    };
    let large = |key: &Key| {
        let [items, size, ..] = key.figures.cells();
        let share = share_of(key.figures.bytes as f64, container.figures.bytes as f64);
        [key.name(), key.range.to_string(), items, size, share]
    };
    let hour = |Hour { time, units }: &Hour| {
        [jiff::Timestamp::from_second(*time).unwrap_or_default().to_string(), units.to_string()]
    };
    let tables = [
        table(
            ["Partition", "Items", "Size", "RU", "Peak RU/s", "Allowed", "Throttled"],
            container.ranges.iter().map(range),
        ),
        table(["Hottest keys", "Partition", "RU", "Of all", "Throttled"], container.hot_keys.iter().map(hot)),
        table(["Largest keys", "Partition", "Items", "Size", "Of all"], container.largest_keys.iter().map(large)),
        table(["Billed hour", "RU/s"], container.billed_hours.iter().rev().take(24).map(hour)),
    ];
    let parts: Vec<_> = tables.into_iter().chain(verdict(container)).filter(|part| !part.is_empty()).collect();
    format!("\n== {} ==\n{}", container.name(), parts.join("\n"))
}

/// Tells a hot key from a container that is too small as a whole.
fn verdict(container: &Container) -> Option<String> {
    let range = container.ranges.iter().find(|range| 2 * range.figures.throttles > container.figures.throttles)?;
    let dominates = |Key { figures, .. }: &&Key| {
        2.0 * figures.units > range.figures.units || 2 * figures.throttles > range.figures.throttles
    };
    let hottest = container.hot_keys.iter().filter(|key| key.range == range.id).find(dominates)?;
    let share = range.share.filter(|_| container.ranges.len() > 1)?;
    Some(format!(
        "The key {} is hot. Its physical partition gets only {share:.0} of the {} RU/s, and has {}% of the \
         throttles.\nChoose a partition key that spreads this load.\n",
        hottest.name(),
        container.throughput.units?,
        100 * range.figures.throttles / container.figures.throttles,
    ))
}

impl Container {
    fn name(&self) -> String {
        printable(&format!("{}/{}", self.database, self.container))
    }
}

impl Key {
    fn name(&self) -> String {
        let text = match self.key.as_deref() {
            Some([only]) => only.to_string(),
            Some(values) => Json::from(values).to_string(),
            None => format!("(no items; hash {})", self.hash),
        };
        let cut = text.char_indices().nth(MOST_KEY_CHARACTERS).map(|(end, _)| format!("{}...", &text[..end]));
        printable(&cut.unwrap_or(text))
    }
}

impl Figures {
    fn cells(&self) -> [String; 4] {
        let size = ByteSize(self.bytes).to_string();
        [self.items.to_string(), size, format!("{:.0}", self.units), self.throttles.to_string()]
    }
}

/// Users' text must not steer the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|char| if char.is_control() { char.escape_default().to_string() } else { char.into() }).collect()
}

/// The first column is text, and the others are aligned as numbers. Empty if there are no rows.
fn table<const COLUMNS: usize>(headings: [&str; COLUMNS], rows: impl Iterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = std::iter::once(headings.map(String::from)).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (widths, mut text): ([usize; COLUMNS], _) = (std::array::from_fn(width), String::new());
    for row in rows.iter().filter(|_| rows.len() > 1) {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            let _ = if column == 0 { write!(text, "{cell:<width$}") } else { write!(text, "  {cell:>width$}") };
        }
        text.push('\n');
    }
    text
}
