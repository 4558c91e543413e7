//! `orrery backup`: fetches a running server's backup into a file.

use std::{
    fs::File,
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use orrery_core::backup::{Record, read_archive};
use serde::Deserialize;
use ureq::http::Method;

use crate::{Result, remote::RemoteOptions};

#[derive(clap::Args)]
pub struct Options {
    /// The file to write
    file: PathBuf,
    /// Replace the file if it exists, once the new one is whole
    #[arg(long)]
    overwrite: bool,
    /// Leave out the change log: the file is smaller, and cannot be restored to an earlier time
    #[arg(long)]
    no_history: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

#[derive(Deserialize)]
struct Begun {
    id: String,
}

pub fn run(Options { file, overwrite, no_history, remote }: Options) -> Result<()> {
    let remote = remote.connect()?;
    let unwritable = |error: io::Error| format!("cannot write {}: {error}", file.display());
    let path = std::path::absolute(&file).map_err(unwritable)?;
    let folder = path.parent().filter(|_| !path.is_dir());
    let folder = folder.ok_or_else(|| format!("{} is a folder; name a file", file.display()))?;
    if !folder.is_dir() {
        return Err(format!("the folder {} does not exist", folder.display()));
    }
    // An earlier backup may be the only copy of a container that has since been dropped.
    if !overwrite && path.exists() {
        return Err(format!("{} exists; choose another name, or add --overwrite", file.display()));
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(|error| unwritable(error.kind().into()))?;

    let request = serde_json::json!({ "history": !no_history }).to_string();
    let Begun { id } = remote.manage(Method::POST, "backups", request)?;
    for number in 0u64.. {
        let mut block = remote.manage_raw(Method::GET, &format!("backups/{id}/{number}"), ())?.into_reader();
        let copied = io::copy(&mut block, &mut draft);
        if copied.map_err(|error| format!("cannot copy the backup to {}: {error}", file.display()))? == 0 {
            break;
        }
    }
    draft.as_file().sync_all().map_err(unwritable)?;
    let summary = verify(draft.path())?;
    let named = if overwrite { draft.persist(&path) } else { draft.persist_noclobber(&path) };
    named.map_err(|error| unwritable(error.error))?;
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
    }
    println!("Wrote {}: {summary}", file.display());
    Ok(())
}

/// Reads a whole backup, and says what is in it.
pub fn verify(path: &Path) -> Result<String> {
    let summarize = || -> orrery_core::Result<String> {
        let file = File::open(path).map_err(|error| orrery_core::Error::Invalid(error.to_string()))?;
        let size = ByteSize(file.metadata()?.len()).display().si();
        let (mut time, mut containers, mut items) = (String::new(), 0, 0u64);
        for record in read_archive(BufReader::new(file))? {
            match record? {
                Record::Header(header) => time = header.time.time().to_string(),
                Record::Container(_) => containers += 1,
                Record::Item(item) => items += u64::from(!item.is_hidden()),
                _ => {}
            }
        }
        Ok(format!("{items} items in {containers} containers as of {time}, {size}"))
    };
    summarize().map_err(|error| format!("{}: {error}", path.display()))
}
