//! What a transaction reads once it has loads: its snapshot, with their rows in it.

use std::any::Any;
use std::sync::Arc;

use byteview::ByteView;

use super::Load;
use crate::catalog::Catalog;
use crate::engine::merge::{Layer, merge};
use crate::engine::{LogEntry, Scan, Snapshot, Stats, Subject, SubjectKind};
use crate::index::Entry;
use crate::partition::{HashRange, RangeId};
use crate::{ByteRange, Container, Item, Key, Result, Stamp};

pub(crate) struct Loaded {
    stored: Arc<dyn Snapshot>,
    loads: Vec<Arc<Load>>,
}

impl Loaded {
    pub fn over(stored: Arc<dyn Snapshot>, loads: Vec<Arc<Load>>) -> Arc<dyn Snapshot> {
        if loads.is_empty() { stored } else { Arc::new(Loaded { stored, loads }) }
    }

    /// Undoes [`Loaded::over`].
    #[inline]
    pub fn parts(snapshot: Arc<dyn Snapshot>) -> (Arc<dyn Snapshot>, Vec<Arc<Load>>) {
        match (&*snapshot as &dyn Any).downcast_ref::<Loaded>() {
            Some(loaded) => (loaded.stored.clone(), loaded.loads.clone()),
            None => (snapshot, Vec::new()),
        }
    }

    pub fn loads_in(snapshot: &dyn Snapshot) -> &[Arc<Load>] {
        (snapshot as &dyn Any).downcast_ref::<Loaded>().map_or(&[], |loaded| &loaded.loads)
    }

    fn of(&self, container: u32) -> impl Iterator<Item = &Arc<Load>> {
        self.loads.iter().filter(move |load| load.container.id == container)
    }

    fn loaded_item(&self, container: &Container, key: &[u8]) -> Result<Option<Item>> {
        let found = self.of(container.id).find_map(|load| load.items.get(key).transpose());
        found.transpose()?.map(Item::from_bytes).transpose()
    }
}

impl Snapshot for Loaded {
    fn catalog(&self) -> &Arc<Catalog> {
        self.stored.catalog()
    }

    fn time(&self) -> Stamp {
        self.stored.time()
    }

    fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        let mut stats = self.stored.stats(container)?;
        for load in self.of(container.id) {
            let stats = Arc::make_mut(&mut stats);
            (stats.items, stats.bytes) = (stats.items + load.rows, stats.bytes + load.bytes);
            Arc::make_mut(&mut stats.shapes).narrow(&load.shapes);
        }
        Ok(stats)
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        self.loaded_item(container, key.bytes())?.map_or_else(|| self.stored.get(container, key), |item| Ok(Some(item)))
    }

    fn get_at(&self, container: &Container, key: &[u8]) -> Result<Option<Item>> {
        self.loaded_item(container, key)?.map_or_else(|| self.stored.get_at(container, key), |item| Ok(Some(item)))
    }

    fn scan(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Item> {
        let stored = self.stored.clone().scan(container, keys, reverse);
        let mut layers: Vec<_> = self.of(container.id).map(|load| load.items.layer(keys, reverse)).collect();
        if layers.is_empty() {
            return stored;
        }
        let keyed = |item: Item| (ByteView::new(item.order_key()), Some(item.as_bytes().clone()));
        layers.push(Box::new(stored.map(move |item| item.map(keyed))));
        Box::new(merge(layers, reverse).map(|merged| Item::from_bytes(merged?.1)))
    }

    fn entries(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
        let stored = self.stored.clone().entries(container, keys, reverse);
        let stored: Layer<ByteView> = Box::new(stored.map(|entry| entry.map(|entry| (entry.key, Some(entry.value)))));
        let layers = self.of(container.id).map(|load| load.entries.layer(keys, reverse)).chain([stored]).collect();
        Box::new(merge(layers, reverse).map(|merged| merged.map(|(key, value)| Entry { key, value })))
    }

    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>> {
        let mut loads = self.of(subject.container).filter(|_| subject.kind == SubjectKind::Claim);
        let holder = loads.find_map(|load| load.claims.get(&subject.key).transpose()).transpose()?;
        holder.map_or_else(|| self.stored.mark(subject), |holder| Ok(Some(holder)))
    }

    fn log(self: Arc<Self>, container: &Container, range: RangeId, after_lsn: u64) -> Scan<LogEntry> {
        self.stored.clone().log(container, range, after_lsn)
    }

    fn latest(self: Arc<Self>, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<Item> {
        self.stored.clone().latest(container, range, after_lsn)
    }
}
