//! One group of commits: each is checked against the state that the earlier ones leave, and all become one batch.

use std::any::Any;
use std::sync::Arc;

use byteview::ByteView;
use fjall::OwnedWriteBatch;
use foldhash::HashMap;

use super::cache::Name;
use super::disk::Disk;
use super::items::{is_large, is_pointer, pointer_to};
use super::layout::{self, Block, Space, key_in, meta};
use super::snapshot::Published;
use crate::catalog::{CatalogChange, Container, ContainerId, Order};
use crate::engine::{Change, Commit, Committed, Condition, Fill, Outcome, Snapshot, Stats, Subject, SubjectKind};
use crate::index::Entries;
use crate::partition::RangeId;
use crate::transaction::subject_of;
use crate::{Error, Item, Result, Stamp};

/// The items of a larger commit are seldom read back soon, so they stay out of the cache.
const MAX_CACHED_CHANGES: usize = 32;

/// When each partition and adjacency list was last written, for those written lately.
#[derive(Default)]
pub(super) struct Touched {
    newer: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
    newer_since: u64,
    /// What is in neither map was last written in this group or before.
    forgotten_until: u64,
    /// A load may have written any partition of its container.
    loaded: HashMap<ContainerId, u64>,
}

impl Touched {
    const REMEMBERED: usize = 100_000;

    pub fn record_load(&mut self, container: ContainerId, group: u64) {
        self.loaded.insert(container, group);
    }

    fn record(&mut self, name: Name, group: u64) {
        if self.newer.len() >= Self::REMEMBERED {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            (self.forgotten_until, self.newer_since) = (self.newer_since, group);
        }
        self.newer.insert(name as u64, group);
    }

    fn last_group(&self, name: Name) -> u64 {
        self.newer.get(&(name as u64)).or(self.older.get(&(name as u64))).map_or(self.forgotten_until, |group| *group)
    }
}

pub(super) struct Group<'a> {
    disk: &'a Disk,
    /// Reads the state before the group, and becomes the state after it.
    state: &'a mut Published,
    touched: &'a mut Touched,
    batch: OwnedWriteBatch,
    items: HashMap<Name, Option<Item>>,
    marks: HashMap<Name, Option<ByteView>>,
    containers: HashMap<ContainerId, Written>,
    blocks: HashMap<(ContainerId, RangeId), Block>,
    pub bytes: usize,
    /// Of the superseded items that stay where they are. Recovery would read them all the same.
    pub unmoved_bytes: usize,
    pub makes_garbage: bool,
}

/// What the group does to one container.
struct Written {
    stats: Stats,
    entries: Vec<Entries>,
    positions: Entries,
}

impl<'a> Group<'a> {
    pub fn new(disk: &'a Disk, state: &'a mut Published, touched: &'a mut Touched) -> Group<'a> {
        let batch = disk.database.batch();
        let (items, marks, containers, blocks) = Default::default();
        Group {
            disk,
            state,
            touched,
            batch,
            items,
            marks,
            containers,
            blocks,
            bytes: 0,
            unmoved_bytes: 0,
            makes_garbage: false,
        }
    }

    fn number(&self) -> u64 {
        self.state.group + 1
    }

    /// An error means that the commit could not be checked, and none of it is in the group.
    pub fn add(&mut self, mut commit: Commit, time: Stamp) -> Result<Outcome> {
        if let Some(conflict) = self.check(&mut commit)? {
            return Ok(conflict);
        }
        self.state.time = time;
        let mut committed = Committed { time, ..Committed::default() };
        let is_bulk = commit.changes.len() > MAX_CACHED_CHANGES;
        for change in commit.changes {
            self.apply(change, commit.id, is_bulk, &mut committed);
        }
        commit.marks.into_iter().for_each(|(subject, value)| self.set_mark(&subject, value));
        for Fill { container, item, entries, claims } in commit.fills {
            claims.iter().for_each(|claim| self.set_mark(claim, Some(item.order_key().into())));
            self.written(container.id).entries.push(entries);
        }
        for (container, shapes) in commit.shapes {
            if self.state.catalog.container_by_id(container).is_some() {
                let narrowed = Arc::make_mut(&mut self.written(container).stats.shapes);
                narrowed.narrow(&shapes);
                let json = to_json(narrowed);
                self.batch.insert(&self.disk.meta, meta::key(meta::SHAPES, container), json);
            }
        }
        commit.catalog.into_iter().for_each(|change| self.alter(change));
        Ok(Outcome::Committed(committed))
    }

    /// Finds a conflict. Otherwise it puts the stored items in the changes' `before`, and drops the stale fills.
    fn check(&self, commit: &mut Commit) -> Result<Option<Outcome>> {
        let catalog = &self.state.catalog;
        let is_current = |container: &Arc<Container>| {
            catalog.container_by_id(container.id).is_some_and(|now| now.version == container.version)
        };
        let mut containers = commit
            .changes
            .iter()
            .map(|change| &change.container)
            .chain(commit.fills.iter().map(|fill| &fill.container));
        let is_next = |change: &CatalogChange| change.catalog.account().epoch == catalog.account().epoch + 1;
        if !containers.all(is_current) || !commit.catalog.as_ref().is_none_or(is_next) {
            return Ok(Some(Outcome::Conflict(None)));
        }

        let snapshot = (&*commit.snapshot as &dyn Any).downcast_ref::<Published>();
        let snapshot = snapshot.ok_or_else(|| Error::Invalid("the transaction belongs to another engine".into()))?;
        let (seen, cache) = (snapshot.group, &self.state.cache);
        // The store has been opened again since the transaction began, and counts its groups afresh.
        if !Arc::ptr_eq(&snapshot.cache, cache) {
            return Ok(Some(Outcome::Conflict(None)));
        }
        let is_as_seen = |name| !commit.read_ahead && cache.is_unwritten_since(name, seen);
        let conflict = |subject| Ok(Some(Outcome::Conflict(Some(subject))));
        for change in &mut commit.changes {
            let name = cache.name(SubjectKind::Item, change.container.id, change.item().key_bytes());
            if !is_as_seen(name) {
                let current = self.item(name, &change.container, change.item().key_bytes())?;
                if current.as_ref().map(Item::version) != change.before.as_ref().map(Item::version) {
                    return conflict(subject_of(change));
                }
                change.before = current;
            }
        }
        for condition in &commit.conditions {
            match condition {
                Condition::Version { container, key, version } => {
                    let name = cache.name(SubjectKind::Item, *container, key.bytes());
                    let Some(container) = catalog.container_by_id(*container) else {
                        return Ok(Some(Outcome::Conflict(None)));
                    };
                    if !is_as_seen(name)
                        && self.item(name, container, key.bytes())?.map(|item| item.version()) != *version
                    {
                        return conflict(Subject::new(SubjectKind::Item, container.id, key.bytes()));
                    }
                }
                Condition::Mark(subject, value) => {
                    let name = cache.name_of(subject);
                    let current = || self.marks.get(&name).cloned().map_or_else(|| self.state.mark(subject), Ok);
                    if !is_as_seen(name) && current()? != *value {
                        return conflict(subject.clone());
                    }
                }
                Condition::Unchanged(subject) => {
                    let name = cache.name_of(subject);
                    let is_loaded = || self.touched.loaded.get(&subject.container).is_some_and(|group| *group > seen);
                    if !cache.is_unwritten_since(name, seen) && (self.touched.last_group(name) > seen || is_loaded()) {
                        return conflict(subject.clone());
                    }
                }
            }
        }
        for fill in std::mem::take(&mut commit.fills) {
            let key = fill.item.key_bytes();
            let name = cache.name(SubjectKind::Item, fill.container.id, key);
            let changes_too = commit.changes.iter().any(|change| change.item().key_bytes() == key);
            if !changes_too
                && (is_as_seen(name)
                    || self.item(name, &fill.container, key)?.is_some_and(|item| item.version() == fill.item.version()))
            {
                commit.fills.push(fill);
            }
        }
        Ok(None)
    }

    fn item(&self, name: Name, container: &Container, key: &[u8]) -> Result<Option<Item>> {
        self.items.get(&name).cloned().map_or_else(|| self.state.item_named(name, container, key), Ok)
    }

    fn apply(&mut self, change: Change, commit: Stamp, is_bulk: bool, committed: &mut Committed) {
        let (id, range) = (change.container.id, change.container.range_of(change.item().hash()));
        let known = committed.positions.iter().find(|(container, logged, _)| (*container, *logged) == (id, range.id));
        let lsn = known.map(|(_, _, lsn)| *lsn).unwrap_or_else(|| {
            let lsn = self.written(id).stats.advance(range);
            self.blocks.entry((id, range.id)).or_default().begin_record(lsn, commit, committed.time);
            committed.positions.push((id, range.id, lsn));
            lsn
        });
        self.blocks.entry((id, range.id)).or_default().push_change(&change);

        let (number, cache) = (self.number(), &self.state.cache);
        // Nobody depends on the partitions of a staged container, and its load would only empty the cache.
        if !change.container.staged {
            change.touches(|kind, key| {
                let name = cache.name(kind, id, key);
                cache.mark_written(name, number);
                self.touched.record(name, number);
            });
        }
        let name = cache.name(SubjectKind::Item, id, change.item().key_bytes());

        let Change { container, before, after, entries, .. } = change;
        let after = after.map(|item| item.with_lsn(lsn));
        // An item that has changed is in use. A new one may never be read, and a large one is sooner found than kept.
        let is_in_use = before.is_some() && !is_bulk;
        let cached = after.as_ref().filter(|item| is_in_use && !is_large(item));
        cache.write_item(id, name, number, before.is_some(), cached);
        before.iter().for_each(|item| self.supersede(id, name, item));
        self.store(&container, before.as_ref(), after.as_ref());
        self.bytes += entries.size_bytes();
        let written = self.written(id);
        written.stats.count(before.as_ref(), after.as_ref());
        written.entries.extend(Some(entries).filter(|entries| !entries.is_empty()));
        before.iter().for_each(|item| layout::push_position(item, false, &mut written.positions));
        after.iter().for_each(|item| layout::push_position(item, true, &mut written.positions));
        self.items.insert(name, after);
    }

    /// Keeps a version for the change log.
    fn supersede(&mut self, container: ContainerId, name: Name, item: &Item) {
        // Only a load leaves a large item in place. If that cannot be told, a second copy does no harm.
        let stored = || self.state.stored.get(Space::Items, &key_in(container, &[item.order_key()])).ok().flatten();
        if is_large(item) && (self.items.contains_key(&name) || stored().is_some_and(|value| is_pointer(&value))) {
            self.unmoved_bytes += item.as_bytes().len();
            return;
        }
        let keyspace = if is_large(item) { &self.disk.large } else { &self.disk.log };
        // A copy, because the memtable would keep the item's whole block alive.
        self.batch.insert(keyspace, &*layout::version_key(container, item.version()), item.as_bytes().to_detached());
        self.bytes += item.as_bytes().len();
    }

    fn store(&mut self, container: &Container, before: Option<&Item>, after: Option<&Item>) {
        let (id, disk, batch) = (container.id, self.disk, &mut self.batch);
        let stays = before.map(Item::order_key) == after.map(Item::order_key);
        if let Some(item) = before.filter(|_| !stays) {
            batch.remove(&disk.items, &*key_in(id, &[item.order_key()]));
        }
        if let Some(item) = after {
            let key = key_in(id, &[item.order_key()]);
            if is_large(item) {
                batch.insert(&disk.large, &*layout::version_key(id, item.version()), item.as_bytes().clone());
                batch.insert(&disk.items, &*key, pointer_to(item));
            } else {
                batch.insert(&disk.items, &*key, item.as_bytes().clone());
            }
            self.bytes += item.as_bytes().len();
        }
        if container.order != Order::Insertion {
            return;
        }
        for item in before.iter().chain(&after) {
            self.state.cache.mark_written(self.state.cache.name_of_number(id, item.order_key()), self.state.group + 1);
        }
        match (before, after) {
            _ if stays => {}
            (_, Some(item)) => batch.insert(&disk.keys, &*layout::number_key(id, item.key_bytes()), item.order_key()),
            (Some(item), None) => batch.remove(&disk.keys, &*layout::number_key(id, item.key_bytes())),
            (None, None) => {}
        }
    }

    fn set_mark(&mut self, subject: &Subject, value: Option<ByteView>) {
        let (name, key) = (self.state.cache.name_of(subject), layout::mark_key(subject));
        self.state.cache.mark_written(name, self.number());
        match value.clone() {
            Some(value) => self.batch.insert(&self.disk.keys, &*key, value),
            None => self.batch.remove(&self.disk.keys, &*key),
        }
        self.marks.insert(name, value);
    }

    fn alter(&mut self, change: CatalogChange) {
        let (catalog, keyspace, batch) = (&change.catalog, &self.disk.meta, &mut self.batch);
        batch.insert(keyspace, meta::ACCOUNT, to_json(catalog.account()));
        for id in change.databases {
            match catalog.database_by_id(id) {
                Some(database) => batch.insert(keyspace, meta::key(meta::DATABASE, id), to_json(database)),
                None => batch.remove(keyspace, meta::key(meta::DATABASE, id)),
            }
        }
        for id in change.containers {
            let dropped = match catalog.container_by_id(id) {
                Some(container) => {
                    batch.insert(keyspace, meta::key(meta::CONTAINER, id), to_json(container));
                    let old = self.state.catalog.container_by_id(id).into_iter().flat_map(|old| old.built_indexes());
                    old.filter(|index| !container.has_index_id(index.id)).map(|index| Some(index.id)).collect()
                }
                None => {
                    [meta::CONTAINER, meta::STATS, meta::SHAPES]
                        .iter()
                        .for_each(|kind| batch.remove(keyspace, meta::key(kind, id)));
                    self.containers.remove(&id);
                    self.state.stats.remove(&id);
                    vec![None]
                }
            };
            self.makes_garbage |= !dropped.is_empty();
            dropped.into_iter().for_each(|index| batch.insert(keyspace, layout::garbage_key(id, index), []));
        }
        self.state.catalog = change.catalog;
    }

    fn written(&mut self, container: ContainerId) -> &mut Written {
        self.containers.entry(container).or_insert_with(|| Written {
            stats: self.state.stats.get(&container).map(|stats| Stats::clone(stats)).unwrap_or_default(),
            entries: Vec::new(),
            positions: Entries::default(),
        })
    }

    /// Gives the batch to write, and the memory that the group's index entries take. These are already in the newest
    /// generation, where no reader sees them before the group is published.
    pub fn finish(mut self) -> (OwnedWriteBatch, usize) {
        let (disk, mut entry_bytes) = (self.disk, 0);
        for ((container, range), block) in self.blocks {
            self.batch.insert(&disk.log, &*layout::block_key(container, range, block.last_lsn), block.bytes);
        }
        for (container, Written { stats, mut entries, positions }) in self.containers {
            self.batch.insert(&disk.meta, meta::key(meta::STATS, container), layout::write_stats(&stats));
            self.state.stats.insert(container, Arc::new(stats));
            entries.push(positions);
            entry_bytes += self.state.generations[0].push(container, self.state.group + 1, entries);
        }
        if !self.batch.is_empty() {
            self.batch.insert(&disk.meta, meta::TIME, self.state.time.0.to_be_bytes());
        }
        self.state.group += 1;
        (self.batch, entry_bytes)
    }
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the catalog's types are all JSON")
}
