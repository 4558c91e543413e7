//! `orrery restore`: makes a new data folder from a backup, or from another data folder.

use std::{
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
    sync::Arc,
};

use orrery_core::{
    Clock, Stamp, Store,
    backup::{self, Record, Restored},
    engine::{
        Engine, Scan,
        embedded::{Embedded, Offline},
    },
    value::Instant,
};

use crate::{Result, apis, settings};

#[derive(clap::Args)]
pub struct Options {
    /// A file from `orrery backup`, or a data folder that no server is using
    source: PathBuf,
    /// The new data folder
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Go back to this time, such as 2027-01-31T09:30:00Z or "20m ago"
    #[arg(long, value_parser = parse_time)]
    time: Option<Stamp>,
}

fn parse_time(text: &str) -> Result<Stamp> {
    let before_now = || {
        let offset = text.parse::<jiff::SignedDuration>().ok().filter(jiff::SignedDuration::is_negative)?;
        Some(Clock::default().now().plus_seconds(offset.as_secs()))
    };
    let time = Instant::parse(text.trim()).or_else(before_now);
    time.map(Stamp::at).ok_or_else(|| {
        "give a time with its offset from UTC, as in 2027-01-31T09:30:00Z or 2027-01-31 10:30+01:00, or \"20m ago\""
            .to_owned()
    })
}

pub fn run(Options { source, data, time }: Options) -> Result<()> {
    if !source.is_dir() {
        let unreadable = |error: String| format!("cannot read {}: {error}", source.display());
        let file = File::open(&source).map_err(|error| unreadable(error.to_string()))?;
        let records = backup::read_archive(BufReader::new(file)).map_err(|error| unreadable(error.to_string()))?;
        return fill(&data, records, time);
    }
    let old = Offline::open(&source, false, &apis::compilers()).map_err(|error| error.to_string())?;
    fill(&data, backup::records(old.snapshot(), Clock::default().now(), time.is_some()), time)
}

fn fill(data: &Path, records: Scan<Record>, time: Option<Stamp>) -> Result<()> {
    let (compilers, memory_bytes) = (apis::compilers(), settings::default_memory_bytes()?);
    let runtime = crate::runtime()?;
    let (engine, unfinished) =
        Embedded::create_unfinished(data, memory_bytes / 2, &compilers).map_err(|error| error.to_string())?;
    let engine = Arc::new(engine);
    let outcome = runtime.block_on(async {
        let store = Store::on_engine(engine.clone(), (memory_bytes / 4) as usize, data.into(), compilers.clone());
        let restored = backup::restore(records, time, &store, &compilers).await;
        let settled = engine.settle().await;
        store.close().await;
        restored.and_then(|restored| settled.map(|()| restored))
    });
    let Restored { time, containers, items, notices } = match outcome {
        Ok(restored) => restored,
        Err(error) => {
            _ = unfinished.discard();
            return Err(format!("nothing was restored: {error}"));
        }
    };
    unfinished.finish().map_err(|error| format!("cannot finish {}: {error}", data.display()))?;
    notices.iter().for_each(|notice| eprintln!("warning: {notice}"));
    println!("Restored {items} items in {containers} containers to {}, as of {}", data.display(), time.time());
    Ok(())
}
