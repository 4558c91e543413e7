//! One moment of fjall's keyspaces, for as long as anybody wants to read it.
//!
//! A fjall snapshot keeps every later memtable in memory, so a forgotten cursor would let a busy server grow without
//! bound. A [`Stored`] that has fallen far behind therefore trades its snapshot for the memtables and files of its own
//! moment. It reads the same, but its look-ups are slower. When the disk is closed it lets go of everything, so that
//! the store can be opened again while old readers are still about.

use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use fjall::{KvPair, Slice};
use lsm_tree::{AbstractTree, Tree};
use parking_lot::RwLock;

use super::layout::{PerSpace, Space};
use crate::{ByteRange, Error, Result};

type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);
type Cursor = Box<dyn DoubleEndedIterator<Item = lsm_tree::Result<KvPair>> + Send>;
/// A closure, because the type of what it holds has no public name.
type PinnedTree = Box<dyn Fn(Bounds<'_>) -> Cursor + Send + Sync>;

pub(super) struct Stored {
    source: RwLock<Source>,
    is_closed: Arc<AtomicBool>,
}

enum Source {
    Live(fjall::Snapshot, Arc<PerSpace<Tree>>),
    Pinned(PerSpace<PinnedTree>),
    Closed,
}

fn gone() -> Error {
    Error::Unavailable("its files were closed while this request was reading them; try again".into())
}

impl Stored {
    #[inline]
    pub fn get(&self, space: Space, key: &[u8]) -> Result<Option<Slice>> {
        match &*self.source.read() {
            Source::Live(snapshot, trees) => Ok(trees[space as usize].get(key, snapshot.seqno())?),
            Source::Pinned(trees) => {
                let found = trees[space as usize]((Bound::Included(key), Bound::Included(key))).next();
                Ok(found.transpose()?.map(|(_, value)| value))
            }
            Source::Closed => Err(gone()),
        }
    }

    pub fn range(&self, space: Space, keys: &ByteRange, reverse: bool) -> Pairs {
        let cursor: Option<Cursor> = match &*self.source.read() {
            _ if keys.is_empty() => None,
            Source::Live(snapshot, trees) => {
                Some(Box::new(trees[space as usize].create_range::<&[u8], _>(&keys.bounds(), snapshot.seqno(), None)))
            }
            Source::Pinned(trees) => Some(trees[space as usize](keys.bounds())),
            Source::Closed => None,
        };
        Pairs { cursor, reverse, is_closed: self.is_closed.clone() }
    }

    pub fn prefix(&self, space: Space, prefix: &[u8]) -> Pairs {
        self.range(space, &ByteRange::prefix(prefix), false)
    }

    fn live_seqno(&self) -> Option<u64> {
        if let Source::Live(snapshot, _) = &*self.source.read() { Some(snapshot.seqno()) } else { None }
    }

    fn pin(&self) {
        let pinned = match &*self.source.read() {
            Source::Live(snapshot, trees) => trees.each_ref().map(|tree| pin(tree, snapshot.seqno())),
            _ => return,
        };
        *self.source.write() = Source::Pinned(pinned);
    }
}

fn pin(tree: &Tree, seqno: u64) -> PinnedTree {
    let version = tree.get_version_history_lock().get_version_for_snapshot(seqno);
    Box::new(move |bounds| {
        let entries = Tree::create_internal_range::<&[u8], _>(version.clone(), &bounds, seqno, None);
        Box::new(entries.map(|entry| entry.map(|entry| (entry.key.user_key, entry.value))))
    })
}

pub(super) struct Pairs {
    cursor: Option<Cursor>,
    reverse: bool,
    is_closed: Arc<AtomicBool>,
}

impl Iterator for Pairs {
    type Item = Result<KvPair>;

    #[inline]
    fn next(&mut self) -> Option<Result<KvPair>> {
        let cursor = self.cursor.as_mut().filter(|_| !self.is_closed.load(SeqCst));
        let pair = cursor.and_then(|cursor| if self.reverse { cursor.next_back() } else { cursor.next() });
        // fjall opens its files by name, and after a close a name may mean another file.
        if self.is_closed.load(SeqCst) { Some(Err(gone())) } else { Some(pair?.map_err(Error::from)) }
    }
}

impl Drop for Pairs {
    /// The last reader of a retired file deletes it, by name, which must not happen once the names have a new owner.
    fn drop(&mut self) {
        if self.is_closed.load(SeqCst) {
            std::mem::forget(self.cursor.take());
        }
    }
}

/// Opens snapshots, and keeps track of those that are still read. Dropping it closes them all.
pub(super) struct Snapshots {
    trees: Arc<PerSpace<Tree>>,
    /// Each with the bytes that had been written when it was opened.
    open: Vec<(u64, Weak<Stored>)>,
    is_closed: Arc<AtomicBool>,
    written_bytes: u64,
    max_lag_bytes: u64,
    /// The list is next gone through at this length, or at this many written bytes.
    next_review: (usize, u64),
}

impl Snapshots {
    pub fn new(trees: PerSpace<Tree>, max_lag_bytes: u64) -> Snapshots {
        let (open, is_closed, next_review) = Default::default();
        Snapshots { trees: Arc::new(trees), open, is_closed, written_bytes: 0, max_lag_bytes, next_review }
    }

    /// `written_bytes` counts from the last call.
    pub fn open(&mut self, snapshot: fjall::Snapshot, written_bytes: usize) -> Arc<Stored> {
        self.written_bytes += written_bytes as u64;
        if self.open.len() >= self.next_review.0 || self.written_bytes >= self.next_review.1 {
            self.open.retain(|(_, stored)| stored.strong_count() > 0);
            let is_behind = |(opened_at, _): &(u64, _)| self.written_bytes - opened_at > self.max_lag_bytes;
            // The last one is still the published one, however large the group after it was.
            self.pin_oldest(self.open.partition_point(is_behind).min(self.open.len().saturating_sub(1)));
            self.next_review = (self.open.len() * 2 + 64, self.written_bytes + self.max_lag_bytes / 4);
        }
        let source = RwLock::new(Source::Live(snapshot, self.trees.clone()));
        let stored = Arc::new(Stored { source, is_closed: self.is_closed.clone() });
        self.open.push((self.written_bytes, Arc::downgrade(&stored)));
        stored
    }

    /// The sequence number of the oldest snapshot that is still read through fjall.
    pub fn oldest_live(&self) -> Option<u64> {
        self.open.iter().find_map(|(_, stored)| stored.upgrade()?.live_seqno())
    }

    /// Lets compaction drop what only the earlier snapshots could see.
    pub fn pin_all_but_latest(&self) {
        self.pin_oldest(self.open.len().saturating_sub(1));
    }

    fn pin_oldest(&self, count: usize) {
        self.open[..count].iter().filter_map(|(_, stored)| stored.upgrade()).for_each(|stored| stored.pin());
    }
}

impl Drop for Snapshots {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        for stored in self.open.iter().filter_map(|(_, stored)| stored.upgrade()) {
            *stored.source.write() = Source::Closed;
        }
    }
}
