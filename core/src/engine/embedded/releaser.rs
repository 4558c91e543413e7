//! Lets go of the files and memtables that flushes and compactions have retired.
//!
//! fjall does that only when it next fills a memtable, so a store that has fallen quiet would keep them for ever.

use std::sync::Arc;

use fjall::AbstractTree;
use lsm_tree::Memtable;

use super::disk::Disk;
use crate::Result;

#[derive(Default)]
pub(super) struct Releaser {
    /// Held so that they are freed here. fjall would free them under a lock that every read needs.
    memtables: Vec<Arc<Memtable>>,
}

impl Releaser {
    /// `oldest_snapshot` is the sequence number of the oldest that is still read through fjall.
    pub fn release(&mut self, disk: &Disk, oldest_snapshot: u64) -> Result<()> {
        for keyspace in disk.keyspaces() {
            let active = keyspace.tree.active_memtable();
            if !self.memtables.iter().any(|held| Arc::ptr_eq(held, &active)) {
                self.memtables.push(active);
            }
            if keyspace.tree.version_free_list_len() > 0 {
                let mut versions = keyspace.tree.get_version_history_lock();
                // Its last holder deletes its files, which must not happen under the lock either.
                let oldest = versions.get_version_for_snapshot(0);
                versions.maintenance(keyspace.path(), oldest_snapshot)?;
                drop((versions, oldest));
            }
        }
        self.memtables.retain(|held| Arc::strong_count(held) > 1);
        Ok(())
    }
}
