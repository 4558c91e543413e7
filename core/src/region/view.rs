//! What a simulated region shows: an older snapshot, under the latest catalog, with the region's own writes laid over it.

use std::any::Any;
use std::sync::Arc;

use byteview::ByteView;

use crate::catalog::{Catalog, Container, ContainerId, GraphState};
use crate::engine::{LogEntry, Scan, Snapshot, Stats, Subject, SubjectKind};
use crate::graph::Adjacency;
use crate::index::Entry;
use crate::index::terms::Indexed;
use crate::partition::{HashRange, RangeId};
use crate::transaction::{Sorted, entries_over, items_over};
use crate::{ByteRange, Item, Key, Result, Stamp};

#[derive(Clone)]
pub(crate) struct RegionView {
    received: Arc<dyn Snapshot>,
    catalog: Arc<Catalog>,
    own: imbl::OrdMap<ContainerId, Own>,
    /// Where several regions write, the snapshot that serves the containers which cannot lag.
    latest: Option<(Arc<dyn Snapshot>, Purpose)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Reading,
    Writing,
}

/// The region's writes to one container.
#[derive(Clone, Default)]
struct Own {
    stats: Arc<Stats>,
    by_key: Sorted<Item>,
    by_order_key: Sorted<Item>,
    entries: Sorted<ByteView>,
}

/// Whether writes to the container are made on its latest state, and so never conflict. Rows merge cell by cell in
/// any order, and an edge must not lose its ends.
pub(super) fn is_conflict_free(container: &Container) -> bool {
    container.schema.is_some() || container.graph != GraphState::Off
}

impl RegionView {
    pub(super) fn new(received: Arc<dyn Snapshot>, latest: &Arc<Catalog>) -> RegionView {
        let older = received.catalog();
        let catalog = if older.account().epoch >= latest.account().epoch {
            older.clone()
        } else {
            Arc::new(latest.over_data_of(older))
        };
        RegionView { received, catalog, own: imbl::OrdMap::new(), latest: None }
    }

    pub(super) fn with_latest(&self, latest: Arc<dyn Snapshot>, purpose: Purpose) -> RegionView {
        RegionView { latest: Some((latest, purpose)), ..self.clone() }
    }

    /// What was given to [`RegionView::with_latest`].
    pub(super) fn latest_under(view: &dyn Snapshot) -> Option<Arc<dyn Snapshot>> {
        (view as &dyn Any).downcast_ref::<RegionView>()?.latest.as_ref().map(|(latest, _)| latest.clone())
    }

    /// Whether a snapshot shows something other than what the container's log leads to.
    pub fn departs_from_log(snapshot: &dyn Snapshot, container: &Container) -> bool {
        (snapshot as &dyn Any).downcast_ref::<RegionView>().is_some_and(|view| view.source(container).1.is_some())
    }

    /// Puts an item, or its absence, in place of what the view has under the key.
    pub(super) fn lay(&mut self, container: ContainerId, key: &Key, item: Option<Item>) -> Result<()> {
        let Some(container) = self.catalog.container_by_id(container).cloned() else { return Ok(()) };
        let (before, stats) = (self.get(&container, key)?, self.stats(&container)?);
        let own = self.own.entry(container.id).or_insert_with(|| Own { stats, ..Own::default() });
        let stats = Arc::make_mut(&mut own.stats);
        stats.count(before.as_ref(), item.as_ref());
        if let Some(before) = &before {
            own.by_order_key.insert(before.order_key().into(), None);
            let old = Indexed::of_stored(&container, before);
            own.entries.extend(old.entries.iter().map(|(key, _)| (ByteView::new(key), None::<ByteView>)));
        }
        if let Some(item) = &item {
            own.by_order_key.insert(item.order_key().into(), Some(item.clone()));
            let new = Indexed::of_stored(&container, item);
            own.entries.extend(new.entries.iter().map(|(key, value)| (ByteView::new(key), value.map(ByteView::new))));
            new.shapes.iter().for_each(|(index, shape)| Arc::make_mut(&mut stats.shapes).narrow_one(*index, shape));
        }
        own.by_key.insert(key.bytes().into(), item);
        Ok(())
    }

    fn source(&self, container: &Container) -> (&Arc<dyn Snapshot>, Option<&Own>) {
        match &self.latest {
            Some((latest, Purpose::Writing)) if is_conflict_free(container) => (latest, None),
            Some((latest, Purpose::Reading)) if container.graph != GraphState::Off => (latest, None),
            _ => (&self.received, self.own.get(&container.id)),
        }
    }
}

impl Snapshot for RegionView {
    fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    fn time(&self) -> Stamp {
        self.received.time()
    }

    fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        let (stored, own) = self.source(container);
        own.map_or_else(|| stored.stats(container), |own| Ok(own.stats.clone()))
    }

    fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        let (stored, own) = self.source(container);
        own.and_then(|own| own.by_key.get(key.bytes()).cloned()).map_or_else(|| stored.get(container, key), Ok)
    }

    fn get_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>> {
        let (stored, own) = self.source(container);
        let written = own.and_then(|own| own.by_order_key.get(order_key).cloned());
        written.map_or_else(|| stored.get_at(container, order_key), Ok)
    }

    fn scan(self: Arc<Self>, container: &Container, order_keys: &ByteRange, reverse: bool) -> Scan<Item> {
        let (stored, own) = self.source(container);
        let stored = stored.clone().scan(container, order_keys, reverse);
        match own {
            Some(own) => items_over(own.by_order_key.clone(), stored, order_keys, reverse),
            None => stored,
        }
    }

    fn entries(self: Arc<Self>, container: &Container, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
        let (stored, own) = self.source(container);
        let stored = stored.clone().entries(container, keys, reverse);
        match own {
            Some(own) => entries_over(own.entries.clone(), stored, keys, reverse),
            None => stored,
        }
    }

    /// A graph has no writes laid over it.
    fn adjacency(self: Arc<Self>, container: &Container, vertex: u64) -> Result<Arc<Adjacency>> {
        self.source(container).0.clone().adjacency(container, vertex)
    }

    /// Marks are the latest ones. A claim is left out unless its holder is the same here, since a writer would
    /// otherwise take the holder for one that has expired; the merge then checks it.
    fn mark(&self, subject: &Subject) -> Result<Option<ByteView>> {
        let latest = self.latest.as_ref().map_or(&self.received, |(latest, _)| latest);
        let Some(value) = latest.mark(subject)? else { return Ok(None) };
        let container = self.catalog.container_by_id(subject.container).filter(|_| subject.kind == SubjectKind::Claim);
        let Some(container) = container else { return Ok(Some(value)) };
        let [here, there] = [self.get_at(container, &value)?, latest.get_at(container, &value)?];
        Ok((here.map(|item| item.version()) == there.map(|item| item.version())).then_some(value))
    }

    fn log(self: Arc<Self>, container: &Container, range: RangeId, after_lsn: u64) -> Scan<LogEntry> {
        self.source(container).0.clone().log(container, range, after_lsn)
    }

    fn latest(self: Arc<Self>, container: &Container, range: &HashRange, after_lsn: u64) -> Scan<Item> {
        self.source(container).0.clone().latest(container, range, after_lsn)
    }
}
