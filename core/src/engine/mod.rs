//! What the store needs of a storage engine: snapshots to read, and conditional commits.
//!
//! The interface assumes little. A read may be a round trip, other gateways may commit at any time, and the outcome
//! of a commit may be unknown. Everything that has a meaning (expiry, indexing, unique keys, graphs) is decided above
//! it; an engine stores what a [`Commit`] says, numbers it, and logs it.

pub mod embedded;
pub(crate) mod merge;
pub mod postgres;
mod standbys;

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;

pub use byteview::ByteView;
use smallvec::SmallVec;
pub use standbys::{Lag, Standbys};

use crate::catalog::{Catalog, CatalogChange, Container, ContainerId};
use crate::graph::Adjacency;
use crate::index::{Entries, Entry, Shapes};
use crate::key::KeyBytes;
use crate::load::Load;
use crate::partition::{HashRange, RangeId};
use crate::{ByteRange, Clock, Item, Key, Result, Stamp};

pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Keeps its snapshot alive. An engine may fetch in batches behind it.
pub type Scan<T> = Box<dyn Iterator<Item = Result<T>> + Send>;

pub trait Engine: Send + Sync {
    /// Whether reads are quick enough for an async worker. If not, the store reads on threads that may block.
    fn reads_inline(&self) -> bool;

    fn clock(&self) -> &Clock;

    /// The latest catalog that this gateway knows, without waiting.
    fn catalog(&self) -> Arc<Catalog>;

    /// That catalog's epoch. An engine overrides this to spare its threads a shared count.
    fn catalog_epoch(&self) -> u64 {
        self.catalog().account().epoch
    }

    /// Whether a commit may have [loads](Commit::loads).
    fn takes_loads(&self) -> bool {
        false
    }

    /// Holds every commit that has been acknowledged, and none that is not durable.
    fn snapshot(&self) -> Result<Arc<dyn Snapshot>>;

    /// One that is fixed at this call and always [holds](Snapshot::holds). It may have to wait for commits in flight.
    fn exact_snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.snapshot()
    }

    /// How many gateways share the engine at the moment.
    fn gateways(&self) -> usize {
        1
    }

    /// True on one gateway, which does the upkeep that all would otherwise fight over.
    fn leads(&self) -> bool {
        true
    }

    /// Applies all of the commit if its conditions hold, or nothing. The call itself queues it, so it is checked
    /// after this gateway's earlier ones, and dropping the future does not cancel it.
    fn commit(&self, commit: Commit) -> Pending<Result<Outcome>>;

    /// Finds out what became of a commit whose outcome was unknown. If it has not been applied it never will be, and
    /// the outcome is a conflict.
    fn resolve(&self, commit: Stamp) -> Pending<Result<Outcome>>;

    /// Waits until the [`Fill`]s committed so far would survive a crash. Nothing in the log could restore them.
    fn settle(&self) -> Pending<Result<()>>;

    /// Rises whenever the engine may have lost [`Fill`]s that were not settled, without the process ending.
    fn reopenings(&self) -> u64 {
        0
    }

    /// Gives back now what space it can: that of deleted items, dropped containers and the log's expired part.
    fn compact(&self) -> Pending<Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Wakes after commits. It is a hint: it may wake for nothing, or late for another gateway's.
    fn watch(&self) -> tokio::sync::watch::Receiver<()>;

    /// Nothing if regions are simulated from the engine's own older snapshots.
    fn standbys(&self) -> Option<&dyn Standbys> {
        None
    }

    /// Rises whenever a failover may have lost commits, and their log numbers may be given out again.
    fn generation(&self) -> u64 {
        0
    }

    /// Finishes the queued commits, and lets go of the data.
    fn close(&self) -> Pending<()>;
}

/// The account at one moment. It returns items as they are stored, hidden and expired ones too.
pub trait Snapshot: Any + Send + Sync {
    fn catalog(&self) -> &Arc<Catalog>;

    /// Promises that [`Snapshot::holds`] will be asked before anything comes of the reads. Until then it may guess.
    fn put_on_trial(&self) {}

    /// An engine may save round trips by fixing a snapshot's parts as they are read. This tells whether all that was
    /// read fits together; if not, the work is done again. If it `commits`, its conditions will be checked as well.
    fn holds(&self, _commits: bool) -> bool {
        true
    }

    /// For each generation that a failover has ended: the time of its last commit that survived.
    fn forks(&self) -> &[Stamp] {
        &[]
    }

    /// No commit in the snapshot is later, and every commit after it is.
    fn time(&self) -> Stamp;

    fn stats(&self, container: &Container) -> Result<Arc<Stats>>;

    /// May be a few seconds old. An engine overrides this to save a round trip.
    fn recent_stats(&self, container: &Container) -> Result<Arc<Stats>> {
        self.stats(container)
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>>;

    fn get_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>>;

    /// One result for each order key, but it may stop after the item with which it has read `enough_bytes`. An engine
    /// overrides this to save round trips.
    fn get_many(&self, container: &Container, order_keys: &[&[u8]], _enough_bytes: usize) -> Result<Vec<Option<Item>>> {
        order_keys.iter().map(|order_key| self.get_at(container, order_key)).collect()
    }

    fn scan(self: Arc<Self>, container: &Container, order_keys: &ByteRange, reverse: bool) -> Scan<Item>;

    /// `keys` lie within one index.
    fn entries(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Entry>;

    /// An engine overrides this to keep hot vertices in memory.
    fn adjacency(self: Arc<Self>, container: &Container, vertex: u64) -> Result<Arc<Adjacency>> {
        Adjacency::read(self.entries(container, &Adjacency::keys(vertex), false)).map(Arc::new)
    }

    /// The value of a claim or a receipt.
    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>>;

    /// What is left of the range's own log after that number. The numbers before its birth are in its parents' logs.
    fn log(self: Arc<Self>, container: &Container, range: RangeId, after_lsn: u64) -> Scan<LogEntry>;

    /// The range's items that were last written after that number, by number and then order key, without hidden ones.
    fn latest(self: Arc<Self>, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<Item>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    /// Expired items count until they are swept.
    pub items: u64,
    /// How many of the items are edges.
    pub edges: u64,
    pub bytes: u64,
    /// The last log number of each range that has one, retired ranges included.
    pub heads: Vec<(RangeId, u64)>,
    pub shapes: Arc<Shapes>,
}

impl Stats {
    /// A range that has logged nothing yet stands where its parent stopped.
    pub fn head(&self, range: &HashRange) -> u64 {
        let own = |id: &RangeId| self.heads.iter().find(|(range, _)| range == id).map(|(_, head)| *head);
        range.parents.iter().chain([&range.id]).rev().find_map(own).unwrap_or(0)
    }

    /// Takes the range's next log number.
    pub fn advance(&mut self, range: &HashRange) -> u64 {
        let lsn = self.head(range) + 1;
        match self.heads.iter_mut().find(|(id, _)| *id == range.id) {
            Some((_, head)) => *head = lsn,
            None => self.heads.push((range.id, lsn)),
        }
        lsn
    }

    pub fn count(&mut self, before: Option<&Item>, after: Option<&Item>) {
        if let Some(item) = after.filter(|item| !item.is_hidden()) {
            self.items += 1;
            self.edges += u64::from(item.ends().is_some());
            self.bytes += item.size_bytes() as u64;
        }
        if let Some(item) = before.filter(|item| !item.is_hidden()) {
            self.items -= 1;
            self.edges -= u64::from(item.ends().is_some());
            self.bytes -= item.size_bytes() as u64;
        }
    }
}

/// Something that a transaction can depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub kind: SubjectKind,
    /// Zero for a receipt.
    pub container: ContainerId,
    pub key: KeyBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SubjectKind {
    /// By its key.
    Item,
    /// By what its keys start with. With no bytes it is the whole container.
    Partition,
    /// The edges of a vertex, by its big-endian number.
    Adjacency,
    /// A mark: a unique term, whose value is the order key of the item that holds it.
    Claim,
    /// A mark: a retry token, whose value is a big-endian stamp after which it may be removed, then the reply.
    Receipt,
}

impl Subject {
    pub fn new(kind: SubjectKind, container: ContainerId, key: &[u8]) -> Subject {
        Subject { kind, container, key: KeyBytes::from_slice(key) }
    }
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// The item has this version, or is absent.
    Version { container: ContainerId, key: Key, version: Option<Stamp> },
    /// The claim or receipt has this value, or is absent.
    Mark(Subject, Option<ByteView>),
    /// No commit after the snapshot has touched the partition or adjacency list.
    Unchanged(Subject),
}

/// One item's part in a commit. It is also a condition: the item must still be at the version of `before`.
#[derive(Clone, Debug)]
pub struct Change {
    /// The container must still be at this version.
    pub container: Arc<Container>,
    /// Its log number is not to be trusted.
    pub before: Option<Item>,
    pub after: Option<Item>,
    pub entries: Entries,
    /// For the log; see [`crate::Transaction::note`].
    pub note: ByteView,
}

impl Change {
    /// Either version; both have the same key.
    pub fn item(&self) -> &Item {
        self.after.as_ref().or(self.before.as_ref()).expect("a change has an item on one side")
    }

    /// Visits the partitions and adjacency lists that it touches.
    pub fn touches(&self, mut visit: impl FnMut(SubjectKind, &[u8])) {
        visit(SubjectKind::Partition, &[]);
        if !self.item().partition_bytes().is_empty() {
            visit(SubjectKind::Partition, self.item().partition_bytes());
        }
        for (from, to) in self.before.iter().chain(&self.after).filter_map(Item::ends) {
            visit(SubjectKind::Adjacency, &from.to_be_bytes());
            visit(SubjectKind::Adjacency, &to.to_be_bytes());
        }
    }
}

/// An existing item's entries and claims in a new index. It is skipped, and not a conflict, if the item has changed.
#[derive(Clone, Debug)]
pub struct Fill {
    /// The container must still be at this version.
    pub container: Arc<Container>,
    pub item: Item,
    pub entries: Entries,
    pub claims: Vec<Subject>,
}

pub struct Commit {
    pub id: Stamp,
    /// What the transaction read from.
    pub snapshot: Arc<dyn Snapshot>,
    /// Whether it also read from elsewhere: an earlier snapshot, or a queued write that may yet fail.
    pub read_ahead: bool,
    pub conditions: Vec<Condition>,
    /// At most one for each key.
    pub changes: Vec<Change>,
    /// Inserted before the changes, in log entries of their own. It is an error if one of their keys or claims is taken.
    pub loads: Vec<Arc<Load>>,
    pub marks: Vec<(Subject, Option<ByteView>)>,
    pub fills: Vec<Fill>,
    pub shapes: Vec<(ContainerId, Arc<Shapes>)>,
    /// Applied only on the epoch before its own. The data of containers and indexes that it drops may go at leisure.
    pub catalog: Option<CatalogChange>,
}

impl Commit {
    pub fn empty(id: Stamp, snapshot: Arc<dyn Snapshot>) -> Commit {
        let (conditions, changes, loads, marks, fills, shapes) = Default::default();
        Commit { id, snapshot, read_ahead: false, conditions, changes, loads, marks, fills, shapes, catalog: None }
    }
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Committed(Committed),
    /// Nothing was applied. Without a subject, the catalog has moved on.
    Conflict(Option<Subject>),
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// Rises in commit order.
    pub time: Stamp,
    /// All of a commit's changes in one range share one log number.
    pub positions: SmallVec<[(ContainerId, RangeId, u64); 1]>,
}

/// One commit's changes in one range.
#[derive(Clone, Debug)]
pub struct LogEntry {
    pub lsn: u64,
    pub commit: Stamp,
    pub time: Stamp,
    pub changes: Vec<LoggedChange>,
}

#[derive(Clone, Debug)]
pub struct LoggedChange {
    pub before: Option<Item>,
    pub after: Option<Item>,
    pub note: ByteView,
}
