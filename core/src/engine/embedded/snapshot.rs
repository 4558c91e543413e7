//! What readers see: fjall's snapshot, the catalog, the index entries and the sizes, all after the same group.
//!
//! Only the committer opens fjall snapshots, between its batches. One that is opened during a batch can be torn.

use std::sync::Arc;

use byteview::ByteView;

use super::cache::{Cache, Name};
use super::items::ItemFinder;
use super::layout::{self, Block, CONTAINER_BYTES, ChangeRecord, LogRecord, Space};
use super::recent::Generation;
use super::run_file::RunFile;
use super::stored::Stored;
use crate::catalog::{Catalog, Container, ContainerId, Order};
use crate::engine::merge::merge;
use crate::engine::{LogEntry, LoggedChange, Scan, Snapshot, Stats, Subject, SubjectKind};
use crate::graph::Adjacency;
use crate::index::Entry;
use crate::partition::{HashRange, RangeId};
use crate::{ByteRange, Error, Item, Key, Result, Stamp};

#[derive(Clone)]
pub(super) struct Published {
    pub stored: Arc<Stored>,
    /// The number of the last group of commits in it, counted from start-up.
    pub group: u64,
    pub time: Stamp,
    pub catalog: Arc<Catalog>,
    pub stats: imbl::OrdMap<ContainerId, Arc<Stats>>,
    /// The newest first. All but that are waiting to be written out.
    pub generations: Vec<Arc<Generation>>,
    /// The oldest first.
    pub runs: Arc<[Arc<RunFile>]>,
    pub cache: Arc<Cache>,
}

impl Published {
    fn name_at(&self, container: &Container, order_key: &[u8]) -> Name {
        match container.order {
            Order::Insertion => self.cache.name_of_number(container.id, order_key),
            Order::Key | Order::Token => self.cache.name(SubjectKind::Item, container.id, order_key),
        }
    }

    /// `name` is that of the key.
    pub fn item_named(&self, name: Name, container: &Container, key: &[u8]) -> Result<Option<Item>> {
        if self.cache.was_never_written(container.id, name) {
            return Ok(None);
        }
        if container.order != Order::Insertion {
            return self.stored.item_at(container.id, key);
        }
        let Some(number) = self.stored.get(Space::Keys, &layout::number_key(container.id, key))? else {
            return Ok(None);
        };
        self.stored.item_at(container.id, &number)?.map(Some).ok_or_else(|| Error::Corrupt("a key has no item".into()))
    }

    pub fn blocks(
        &self,
        container: ContainerId,
        range: RangeId,
        after_lsn: u64,
        reverse: bool,
    ) -> impl Iterator<Item = Result<Vec<LogRecord>>> + use<> {
        let blocks = self.stored.range(Space::Log, &layout::blocks_after(container, range, after_lsn), reverse);
        blocks.map(|block| Block::read(&block?.1))
    }

    fn logged_change(
        &self,
        container: ContainerId,
        change: ChangeRecord,
        items: &mut ItemFinder,
    ) -> Result<LoggedChange> {
        let after = |version| match items.item_at(&change.order_key)? {
            Some(current) if current.version() == version => Ok(current),
            _ => self.stored.superseded(container, version),
        };
        let before = change.before.map(|version| self.stored.superseded(container, version)).transpose()?;
        Ok(LoggedChange { before, after: change.after.map(after).transpose()?, note: change.note })
    }
}

impl Snapshot for Published {
    fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    fn time(&self) -> Stamp {
        self.time
    }

    fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        Ok(self.stats.get(&container.id).cloned().unwrap_or_default())
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        let name = self.cache.name(SubjectKind::Item, container.id, key.bytes());
        self.cache.item(name, self.group, || self.item_named(name, container, key.bytes()))
    }

    fn get_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>> {
        self.cache.item(self.name_at(container, order_key), self.group, || self.stored.item_at(container.id, order_key))
    }

    fn get_many(&self, container: &Container, order_keys: &[&[u8]], enough_bytes: usize) -> Result<Vec<Option<Item>>> {
        let names: Vec<_> = order_keys.iter().map(|order_key| self.name_at(container, order_key)).collect();
        let (mut items, mut finder, mut bytes) = (self.cache.kept_items(&names, self.group), None, 0);
        for at in 0..items.len() {
            if items[at].is_some() {
                continue;
            }
            let missing = (at..items.len()).filter(|at| items[*at].is_none()).map(|at| order_keys[at]);
            let finder =
                finder.get_or_insert_with(|| ItemFinder::new(self.stored.clone(), container).expecting(missing));
            items[at] = finder.item_at(order_keys[at])?;
            if let Some(item) = &items[at] {
                self.cache.keep_item(names[at], self.group, item);
                bytes += item.size_bytes();
            }
            if bytes >= enough_bytes {
                items.truncate(at + 1);
                break;
            }
        }
        Ok(items)
    }

    fn scan(self: Arc<Self>, container: &Container, order_keys: &ByteRange, reverse: bool) -> Scan<Item> {
        let (stored, container) = (self.stored.clone(), container.id);
        let pairs = stored.range(Space::Items, &layout::range_in(container, order_keys), reverse);
        Box::new(pairs.map(move |pair| stored.item_of(container, pair?.1)))
    }

    fn entries(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
        let (mut layers, keys) = (Vec::new(), Arc::new(keys.under(&container.id.to_be_bytes())));
        if !keys.is_empty() {
            self.generations
                .iter()
                .for_each(|generation| generation.push_layers(container.id, &keys, reverse, self.group, &mut layers));
            layers.extend(self.runs.iter().rev().filter_map(|run| run.layer(&keys, reverse, &self.cache)));
        }
        Box::new(
            merge(layers, reverse)
                .map(|merged| merged.map(|(key, value)| Entry { key: key.slice(CONTAINER_BYTES..), value })),
        )
    }

    fn adjacency(self: Arc<Self>, container: &Container, vertex: u64) -> Result<Arc<Adjacency>> {
        let name = self.cache.name(SubjectKind::Adjacency, container.id, &vertex.to_be_bytes());
        self.cache.adjacency(name, self.group, || {
            Adjacency::read(self.clone().entries(container, &Adjacency::keys(vertex), false))
        })
    }

    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>> {
        Ok(self.stored.get(Space::Keys, &layout::mark_key(subject))?.map(ByteView::from))
    }

    fn log(self: Arc<Self>, container: &Container, range: RangeId, after_lsn: u64) -> Scan<LogEntry> {
        let (mut items, container) = (ItemFinder::new(self.stored.clone(), container), container.id);
        let records = self.blocks(container, range, after_lsn, false).flat_map(|block| match block {
            Ok(records) => records.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        Box::new(records.filter(move |record| record.as_ref().ok().is_none_or(|record| record.lsn > after_lsn)).map(
            move |record| {
                let LogRecord { lsn, commit, time, changes } = record?;
                let changes = changes
                    .into_iter()
                    .map(|change| self.logged_change(container, change, &mut items))
                    .collect::<Result<_>>()?;
                Ok(LogEntry { lsn, commit, time, changes })
            },
        ))
    }

    fn latest(self: Arc<Self>, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<Item> {
        let head = self.stats.get(&container.id).map_or(0, |stats| stats.head(range));
        let [after, last] = [after_lsn, head].map(layout::position_prefix);
        let positions = ByteRange::from_prefix(&after, false).intersect(&ByteRange::to_prefix(&last, true));
        let (mut items, range) = (ItemFinder::new(self.stored.clone(), container), range.clone());
        let entries = self.entries(container, &positions, false);
        let in_range =
            entries.filter(move |entry| entry.as_ref().ok().is_none_or(|entry| range.contains(&entry.value)));
        Box::new(in_range.map(move |entry| {
            items.item_at(&entry?.key[last.len()..])?.ok_or_else(|| Error::Corrupt("a log position has no item".into()))
        }))
    }
}
