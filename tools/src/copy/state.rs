//! How far a copy has come. The file holds no key.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use orrery_net::files::{Persist, write_private};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::cosmos::Name;
use crate::files::read_document;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Tells the two containers from earlier ones of the same name.
    pub instances: String,
    /// Where the change feed of each range is to go on. Empty until the copy has begun.
    pub positions: BTreeMap<String, String>,
    pub sees_deletions: bool,
    /// The next page of items.
    pub continuation: Option<String>,
    pub has_all_items: bool,
    pub copied: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    #[serde(skip)]
    path: PathBuf,
    from: String,
    to: String,
    containers: BTreeMap<String, Progress>,
}

impl State {
    pub fn default_path(from: &str, to: &str) -> PathBuf {
        format!("orrery-copy-{:08x}.json", xxhash_rust::xxh3::xxh3_64(format!("{from} {to}").as_bytes()) as u32).into()
    }

    pub fn load(path: &Path, from: &str, to: &str) -> Result<State> {
        let fresh = State { from: from.into(), to: to.into(), ..State::default() };
        let state = if path.exists() { read_document(path)? } else { fresh };
        if (&*state.from, &*state.to) != (from, to) {
            let (path, State { from, to, .. }) = (path.display(), state);
            return Err(format!("{path} belongs to a copy from {from} to {to}; delete it, or give another --state"));
        }
        Ok(State { path: path.into(), ..state })
    }

    pub fn progress(&self, name: &Name, instances: String) -> Progress {
        let saved = self.containers.get(&name.to_string()).filter(|saved| saved.instances == instances);
        saved.cloned().unwrap_or(Progress { instances, ..Progress::default() })
    }

    pub fn record(&mut self, name: &Name, progress: &Progress) -> Result<()> {
        self.containers.insert(name.to_string(), progress.clone());
        self.save()
    }

    /// These are done. The file goes with the last of them.
    pub fn forget<'n>(&mut self, names: impl Iterator<Item = &'n Name>) -> Result<()> {
        names.for_each(|name| drop(self.containers.remove(&name.to_string())));
        match self.containers.is_empty() {
            true if !self.path.exists() => Ok(()),
            true => std::fs::remove_file(&self.path)
                .map_err(|error| format!("cannot remove {}: {error}", self.path.display())),
            false => self.save(),
        }
    }

    fn save(&self) -> Result<()> {
        let text = serde_json::to_vec_pretty(self).expect("progress is plain data");
        write_private(&self.path, &text, Persist::Lazily)
            .map_err(|error| format!("cannot write {}: {error}; --state names another file", self.path.display()))
    }
}
