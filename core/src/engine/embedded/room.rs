//! Free space. Writes are refused before the disk is full, while flushes, deletes and compaction still have room.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::engine::{Change, Commit};
use crate::{Error, Item, Result};

const MAX_RESERVE_BYTES: u64 = 256 << 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Room {
    folder: PathBuf,
    available_bytes: u64,
    reserve_bytes: u64,
    next_look: Instant,
    was_low: bool,
}

impl Room {
    pub fn new(folder: PathBuf) -> Room {
        Room { folder, available_bytes: u64::MAX, reserve_bytes: 0, next_look: Instant::now(), was_low: false }
    }

    /// Asks the system, unless it has just been asked. One that cannot tell is taken to have room.
    pub fn look(&mut self, now: Instant) {
        if now < self.next_look {
            return;
        }
        self.next_look = now + LOOK_INTERVAL;
        (self.available_bytes, self.reserve_bytes) = match fs4::statvfs(&self.folder) {
            Ok(disk) => (disk.available_space(), (disk.total_space() / 20).min(MAX_RESERVE_BYTES)),
            Err(_) => (u64::MAX, 0),
        };
        let is_low = self.available_bytes < self.reserve_bytes;
        match (std::mem::replace(&mut self.was_low, is_low), is_low) {
            (false, true) => {
                tracing::error!(available_bytes = self.available_bytes, "the disk is nearly full; writes are refused")
            }
            (true, false) => tracing::info!(available_bytes = self.available_bytes, "the disk has room again"),
            _ => {}
        }
    }

    /// Counts what is written between two looks.
    pub fn spend(&mut self, bytes: usize) {
        self.available_bytes = self.available_bytes.saturating_sub(bytes as u64);
    }

    pub fn fits(&self, bytes: u64) -> bool {
        self.available_bytes >= bytes.saturating_add(self.reserve_bytes / 4)
    }

    /// Deletes and catalog changes may use most of the reserve, since they are how users make room.
    pub fn admit(&self, commit: &Commit) -> Result<()> {
        let deletes = |change: &Change| change.after.as_ref().is_none_or(Item::is_hidden);
        if self.available_bytes >= self.reserve_bytes
            || self.fits(0) && commit.fills.is_empty() && commit.changes.iter().all(deletes)
        {
            return Ok(());
        }
        Err(Error::Unavailable("the disk is full; writes resume when there is room".into()))
    }
}
