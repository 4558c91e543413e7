//! Where a request came in, and how fresh it wants its reads.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::{Consistency, RegionId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endpoint {
    /// The server's own work, which is in no region and sees every commit.
    #[default]
    None,
    /// The account's own address, which leads to the write region of the moment.
    Account,
    Region(RegionId),
}

/// An adapter learns what a request asks for only as it parses it, so these are set through a shared reference.
#[derive(Debug, Default)]
pub struct Reading {
    /// One more than the level, or zero for the account's.
    level: AtomicU8,
    wants_latest: AtomicBool,
    was_behind: AtomicBool,
}

impl Reading {
    /// In place of the account's level. It is for the adapter to refuse a stronger one, if its protocol does.
    pub fn ask_for(&self, level: Consistency) {
        self.level.store(level as u8 + 1, Relaxed);
    }

    /// Has the reads see every acknowledged write, at the price of their level.
    pub fn ask_for_latest(&self) {
        self.wants_latest.store(true, Relaxed);
    }

    pub fn asked(&self) -> Option<Consistency> {
        Some(Consistency::ALL[usize::from(self.level.load(Relaxed).checked_sub(1)?)])
    }

    /// Whether the request has read from a region that may lack acknowledged writes.
    pub fn was_behind(&self) -> bool {
        self.was_behind.load(Relaxed)
    }

    pub(super) fn wants_latest(&self) -> bool {
        self.wants_latest.load(Relaxed)
    }

    pub(super) fn note_behind(&self) {
        self.was_behind.store(true, Relaxed);
    }
}

impl Clone for Reading {
    fn clone(&self) -> Reading {
        let (level, wants_latest) = (self.level.load(Relaxed).into(), self.wants_latest().into());
        Reading { level, wants_latest, was_behind: self.was_behind().into() }
    }
}
