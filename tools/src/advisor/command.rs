//! `orrery advise`

use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount};

use super::findings::{Level, duration};
use super::{Advice, Advisor, Candidate, Request};
use crate::Result;
use crate::cosmos::{Client, Container, Name};
use crate::files::{Format, Input, ReadOptions};
use crate::item::Item;
use crate::remote::RemoteOptions;
use crate::terminal::{self, count, percent, wrapped};

#[derive(clap::Args)]
pub struct Options {
    /// A JSON, JSON Lines or CSV file, - for standard input, or else database/container on the server
    #[arg(value_name = "FILE")]
    source: PathBuf,
    #[command(flatten)]
    request: Request,
    /// Print the advice as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    remote: RemoteOptions,
}

pub fn run(options: &Options) -> Result<()> {
    let (source, advisor) = (&options.source, Advisor::new(&options.request)?);
    let is_file = source.exists() || Format::of_name(source).is_some();
    let advice = match source.to_str().and_then(|text| text.parse::<Name>().ok()).filter(|_| !is_file) {
        Some(name) => {
            let container = Client::connect(&options.remote).and_then(|client| Container::open(&client, &name));
            advise_live(advisor, &container.map_err(|cause| format!("there is no file {name}, and {cause}"))?)?
        }
        None => {
            let mut input = Input::open(source, &options.reading)?;
            let bar = terminal::byte_bar(input.size_bytes);
            advisor.read(&mut input, &bar)?
        }
    };
    if options.json { terminal::print_json(&advice) } else { terminal::print(&report(&advice)) }
}

fn advise_live(mut advisor: Advisor, container: &Container) -> Result<Advice> {
    let bar = terminal::item_bar(container.name.to_string(), container.item_count);
    container.for_each(None, |text| {
        bar.inc(1);
        advisor.add(&Item::parse(text)?)
    })?;
    advisor.finish().map_err(|cause| format!("{}: {cause}", container.name))
}

fn report(advice: &Advice) -> String {
    let mut text = format!("Recommended: {}\n\n{}\n", advice.recommended, wrapped("", &advice.reason));
    text += &format!("Judged by {}, {}.\n", count(advice.items, "item"), HumanBytes(advice.bytes));
    advice.notes.iter().for_each(|note| text += &wrapped("", note));
    let headings = ["Key", "Score", "Values", "Uniformity", "Largest", "Values/s", "20 GB in", "Queries in one"];
    let rows: Vec<_> =
        [headings.map(String::from).to_vec()].into_iter().chain(advice.candidates.iter().map(row)).collect();
    text += &format!("\n{}", terminal::table(&rows));
    for candidate in &advice.candidates {
        let faults = candidate.findings.iter().filter(|finding| finding.level != Level::Good);
        let faults: String = faults.map(|finding| wrapped("  ", &finding.text)).collect();
        if !faults.is_empty() {
            text += &format!("\n{}\n{faults}", candidate.key);
        }
    }
    text
}

fn row(candidate: &Candidate) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".into());
    vec![
        candidate.key.clone(),
        format!("{:.1}", candidate.score),
        format!("{}{}", if candidate.is_exact { "" } else { "~" }, HumanCount(candidate.cardinality)),
        percent(candidate.storage_uniformity),
        percent(candidate.largest_share),
        or_dash(candidate.distinct_per_second.map(|distinct| format!("{distinct:.1}"))),
        or_dash(candidate.largest_partition.days_to_20_gb.map(duration)),
        or_dash(candidate.single_partition_queries.map(percent)),
    ]
}
