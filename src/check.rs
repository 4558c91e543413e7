//! `orrery check`: verifies a data folder that no server is using, or a backup.

use std::path::{Path, PathBuf};

use orrery_core::{Clock, check::Findings, engine::embedded::Offline};

use crate::{Result, apis};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Options {
    /// The data folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A file from `orrery backup`
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
}

pub fn run(Options { data, backup }: Options) -> Result<()> {
    if let Some(file) = backup {
        println!("{} is sound: {}", file.display(), orrery_tools::backup::verify(&file)?);
    }
    data.map_or(Ok(()), |folder| check_folder(&folder))
}

fn check_folder(folder: &Path) -> Result<()> {
    let store = Offline::open(folder, true, &apis::compilers()).map_err(|error| error.to_string())?;
    let (snapshot, clock) = (store.snapshot(), Clock::default());
    clock.observe(snapshot.time());
    let Findings { containers, items, edges, index_entries, commits, problems } =
        orrery_core::check::check(&snapshot, clock.now());
    let problems = [store.problems(), problems].concat();
    if !problems.is_empty() {
        problems.iter().for_each(|problem| println!("{problem}"));
        return Err(format!("{} is damaged; restore a backup, or see \"Damage\" in the manual", folder.display()));
    }
    println!(
        "{} is sound: {items} items ({edges} edges) in {containers} containers, {index_entries} index entries, \
         {commits} commits in the log",
        folder.display()
    );
    Ok(())
}
