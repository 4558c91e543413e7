//! Reading a data folder that no server is using. Opening it completes its recovery, as a start would.

use std::path::Path;
use std::sync::Arc;

use fjall::AbstractTree;

use super::disk::Disk;
use super::folder::{Folder, OpenError};
use super::layout::{self, Space};
use super::runs::Runs;
use super::snapshot::Published;
use super::stored::Snapshots;
use super::{inspection, recovery};
use crate::catalog::Order;
use crate::engine::Snapshot;
use crate::{Result, RuleCompiler};

const MEMORY_BYTES: u64 = 256 << 20;

/// Its snapshot can be read until it is dropped.
pub struct Offline {
    state: Arc<Published>,
    _snapshots: Snapshots,
    disk: Arc<Disk>,
}

impl Offline {
    /// Without indexes it can read only items and logs, but then damage to an index does not matter.
    pub fn open(path: &Path, with_indexes: bool, compilers: &[Arc<dyn RuleCompiler>]) -> Result<Offline, OpenError> {
        let folder = Arc::new(Folder::hold_existing(path)?);
        let open = || -> Result<Offline> {
            let disk = Arc::new(Disk::open(folder.clone(), MEMORY_BYTES)?);
            let (runs, mut snapshots) = (with_indexes.then(|| Runs::open(disk.clone())).transpose()?, disk.snapshots());
            let stored = snapshots.open(disk.database.snapshot(), 0);
            let state = recovery::recover(stored, runs.as_ref(), MEMORY_BYTES / 8, compilers)?;
            Ok(Offline { state: Arc::new(state), _snapshots: snapshots, disk })
        };
        open().map_err(|error| folder.unusable(error))
    }

    pub fn snapshot(&self) -> Arc<dyn Snapshot> {
        self.state.clone()
    }

    /// What is wrong below the snapshot: with the files' checksums, and with the map from keys to items.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for keyspace in self.disk.keyspaces() {
            for table in keyspace.tree.current_version().iter_tables() {
                match inspection::file_checksum(&table.path) {
                    Ok(sum) if sum == table.checksum().into_u128() => {}
                    Ok(_) => problems.push(format!("{} fails its checksum", table.path.display())),
                    Err(error) => problems.push(format!("{}: {error}", table.path.display())),
                }
            }
        }
        let unreadable = self.state.runs.iter().filter_map(|run| run.all().find_map(Result::err));
        problems.extend(unreadable.map(|error| error.to_string()));

        for container in self.state.catalog.containers().filter(|container| container.order == Order::Insertion) {
            let items = self.state.stats.get(&container.id).map_or(0, |stats| stats.items);
            let mut keys = self.state.stored.prefix(Space::Keys, &layout::number_key(container.id, &[]));
            let problem = match keys.try_fold(0, |count, key| key.map(|_| count + 1)) {
                Ok(keys) if keys == items => continue,
                Ok(keys) => format!("it has {keys} keys for {items} items"),
                Err(error) => error.to_string(),
            };
            problems.push(format!("{}/{}: {problem}", container.database, container.name));
        }
        problems
    }
}
