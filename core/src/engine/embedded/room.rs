//! Free space. Writes are refused before the disk is full, while flushes, deletes and compaction still have room.

use fjall::{AbstractTree, Keyspace};

use super::disk::Disk;
use crate::engine::{Change, Commit};
use crate::{Error, Item, Result};

const MAX_RESERVE_BYTES: u64 = 256 << 20;
/// About the most that one of fjall's own compactions copies. One that finds no room fails the whole store.
const MAX_COMPACTION_BYTES: u64 = 512 << 20;
/// What is written goes to the journal, then to a file, and must leave room for a copy of that.
const COPIES: u64 = 3;

pub(super) struct Room {
    available_bytes: u64,
    reserve_bytes: u64,
    compaction_bytes: u64,
}

impl Room {
    /// A system that cannot tell is taken to have room.
    pub fn of(disk: &Disk) -> Room {
        let (available_bytes, reserve_bytes) = match fs4::statvfs(disk.folder.store()) {
            Ok(system) => (system.available_space(), (system.total_space() / 20).min(MAX_RESERVE_BYTES)),
            Err(_) => (u64::MAX, 0),
        };
        let stored_bytes: u64 = disk.keyspaces().iter().map(|keyspace| keyspace.disk_space()).sum();
        Room { available_bytes, reserve_bytes, compaction_bytes: stored_bytes.min(MAX_COMPACTION_BYTES) }
    }

    pub fn look(&mut self, disk: &Disk) {
        let was_low = std::mem::replace(self, Room::of(disk)).is_low();
        let available_bytes = self.available_bytes;
        match (was_low, self.is_low()) {
            (false, true) => tracing::error!(available_bytes, "the disk is nearly full; writes are refused"),
            (true, false) => tracing::info!(available_bytes, "the disk has room again"),
            _ => {}
        }
    }

    /// Counts what is written between two looks.
    pub fn spend(&mut self, bytes: usize) {
        self.available_bytes = self.available_bytes.saturating_sub(bytes as u64 * COPIES);
    }

    fn is_low(&self) -> bool {
        self.is_low_after(0)
    }

    fn is_low_after(&self, bytes: u64) -> bool {
        self.available_bytes.saturating_sub(bytes) < self.reserve_bytes + self.compaction_bytes
    }

    pub fn fits(&self, bytes: u64) -> bool {
        self.available_bytes >= bytes.saturating_add(self.reserve_bytes / 4)
    }

    /// Whether what is live in the keyspace can be written out anew.
    pub fn fits_copy_of(&self, disk: &Disk, keyspace: &Keyspace) -> Result<bool> {
        if self.fits(keyspace.disk_space()) {
            return Ok(true);
        }
        if !disk.is_large(keyspace) {
            let dead_share = 2.0 * keyspace.tree.tombstone_count() as f64 / keyspace.approximate_len().max(1) as f64;
            return Ok(self.fits((keyspace.disk_space() as f64 * (1.0 - dead_share).max(0.0)) as u64));
        }
        // These differ too much in size to go by their number.
        let (mut items, mut live_bytes) = (keyspace.iter(), 0);
        while self.fits(live_bytes) {
            let Some(item) = items.next() else { return Ok(true) };
            live_bytes += u64::from(item.size()?);
        }
        Ok(false)
    }

    /// Deletes and catalog changes may use most of the reserve, since they are how users make room.
    pub fn admit(&self, commit: &Commit) -> Result<()> {
        let deletes = |change: &Change| change.after.as_ref().is_none_or(Item::is_hidden);
        if !self.is_low() || self.fits(0) && commit.fills.is_empty() && commit.changes.iter().all(deletes) {
            return Ok(());
        }
        self.admit_bytes(0)
    }

    pub fn admit_bytes(&self, bytes: u64) -> Result<()> {
        match self.is_low_after(bytes) {
            true => Err(Error::Unavailable("the disk is full; writes resume when there is room".into())),
            false => Ok(()),
        }
    }
}
