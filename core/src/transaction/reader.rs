use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::overlay::Overlay;
use super::view::{View, by_itself};
use crate::catalog::{Catalog, Container, ContainerId};
use crate::charge::Work;
use crate::engine::{Condition, Scan, Snapshot, Stats, Subject, SubjectKind};
use crate::graph::Adjacency;
use crate::index::Shapes;
use crate::index::terms::expiry_prefix;
use crate::value::Instant;
use crate::{Budget, ByteRange, Item, Key, Partition, Result, Stamp};

/// Reads from one snapshot, at one time. Inside a transaction it also sees that transaction's writes.
///
/// A container that is passed in may be from any catalog: the reader uses its own snapshot's definition of it.
pub struct Reader {
    pub(crate) snapshot: Arc<dyn Snapshot>,
    now: Instant,
    budget: Budget,
    pub(super) pending: Option<Box<Mutex<Pending>>>,
    /// Whether a container has items that have expired and are not yet swept.
    due: Mutex<SmallVec<[(ContainerId, bool); 2]>>,
}

/// What a transaction has written, and what it depends on.
#[derive(Default)]
pub(super) struct Pending {
    pub overlay: Overlay,
    pub conditions: Vec<Condition>,
    pub unchanged: foldhash::HashSet<Subject>,
    pub shapes: Vec<(ContainerId, Arc<Shapes>)>,
    pub ignores_reads: bool,
}

impl Reader {
    pub(crate) fn new(snapshot: Arc<dyn Snapshot>, now: Instant, budget: Budget) -> Reader {
        Reader { snapshot, now, budget, pending: None, due: Mutex::default() }
    }

    pub(super) fn move_to(&mut self, snapshot: Arc<dyn Snapshot>, now: Instant) {
        (self.snapshot, self.now, self.due) = (snapshot, now, Mutex::default());
    }

    /// A reader that can be kept. It sees what this one sees now, and a transaction does not depend on what it reads.
    pub fn fork(&self, budget: &Budget) -> Reader {
        let written = self.pending.as_ref().map(|pending| pending.lock()).map(|pending| {
            let (overlay, shapes) = (pending.overlay.clone(), pending.shapes.clone());
            Box::new(Mutex::new(Pending { overlay, shapes, ignores_reads: true, ..Pending::default() }))
        });
        Reader { pending: written, ..Reader::new(self.snapshot.clone(), self.now, budget.clone()) }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        self.snapshot.catalog()
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The time by which this reader judges expiry.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// No commit that this reader sees is later, and every other commit is.
    pub fn stamp(&self) -> Stamp {
        self.snapshot.time()
    }

    /// Sizes and log heads, without the transaction's own writes.
    pub fn stats(&self, container: &Container) -> Result<Arc<Stats>> {
        self.snapshot.stats(self.catalog().current(container)?)
    }

    pub fn get(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        let item = self.get_to_change(container, key)?;
        self.budget.pay(Work::PointRead { bytes: item.as_ref().map_or(0, Item::size_bytes) });
        Ok(item)
    }

    /// Like [`Reader::get`], but free: the price of a replacement or a deletion includes finding its item.
    #[inline]
    pub fn get_to_change(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        let container = self.catalog().current(container)?;
        self.stored(container, key)?.map_or(Ok(None), |item| self.visible(container, item))
    }

    /// For a container in insertion order.
    pub fn get_by_number(&self, container: &Container, number: u64) -> Result<Option<Item>> {
        let container = self.catalog().current(container)?;
        self.budget.tick()?;
        let Some(item) = self.stored_at(container, &number.to_be_bytes())? else { return Ok(None) };
        self.budget.pay(Work::ItemExamined { bytes: item.size_bytes() });
        self.depend_on_read(container, || item.key(), Some(&item));
        self.visible(container, item)
    }

    /// The edges of the vertex with this number.
    pub fn adjacency(&self, container: &Container, vertex: u64) -> Result<Arc<Adjacency>> {
        let container = self.catalog().current(container)?;
        self.depend_on_scan(SubjectKind::Adjacency, container, &vertex.to_be_bytes());
        let mut adjacency = self.stored_adjacency(container, vertex)?;
        if self.has_due_items(container)? {
            let Adjacency { outgoing, incoming } = Arc::make_mut(&mut adjacency);
            for links in [outgoing, incoming] {
                for link in std::mem::take(links) {
                    links.extend(self.get_by_number(container, link.edge)?.map(|_| link));
                }
            }
        }
        self.budget.pay(Work::IndexEntriesUsed(1 + adjacency.outgoing.len() + adjacency.incoming.len()));
        Ok(adjacency)
    }

    /// The number of items, if it is known without reading them.
    pub(crate) fn known_count(&self, container: &Arc<Container>) -> Result<Option<u64>> {
        let added = self.pending.as_ref().map_or(0, |pending| pending.lock().overlay.items_added(container));
        let count = self.snapshot.stats(container)?.items.saturating_add_signed(added);
        Ok((!self.has_due_items(container)?).then_some(count))
    }

    pub(crate) fn has_due_items(&self, container: &Arc<Container>) -> Result<bool> {
        if container.expiry.is_off() && container.schema.is_none() {
            return Ok(false);
        }
        if let Some((_, due)) = self.due.lock().iter().find(|(id, _)| *id == container.id) {
            return Ok(*due);
        }
        let due = !container.expiry_index.is_ready() || self.due_items(container)?.next().transpose()?.is_some();
        self.due.lock().push((container.id, due));
        Ok(due)
    }

    /// The order keys of the stored items whose time has come, the earliest first.
    pub(crate) fn due_items(&self, container: &Arc<Container>) -> Result<Scan<Vec<u8>>> {
        if !self.shapes(container)?.has_seen(container.expiry_index.id) {
            return Ok(Box::new(std::iter::empty()));
        }
        let index = ByteRange::prefix(&container.expiry_index.id.to_be_bytes());
        let due = index.intersect(&ByteRange::to_prefix(&expiry_prefix(container, self.now), true));
        let container = container.clone();
        Ok(Box::new(
            self.view(&container, true).entries(&due, false).map(move |entry| Ok(entry?.split(&container).1.to_vec())),
        ))
    }

    /// The item as stored, even if it is hidden or has expired. `container` is this snapshot's.
    pub(crate) fn stored(&self, container: &Container, key: &Key) -> Result<Option<Item>> {
        self.budget.tick()?;
        self.visit_key(container, key)?;
        if let Some(own) = self.pending.as_ref().and_then(|pending| pending.lock().overlay.get(container, key.bytes()))
        {
            return Ok(own);
        }
        let item = self.snapshot.get(container, key)?;
        self.depend_on_read(container, || key.clone(), item.as_ref());
        Ok(item)
    }

    pub(crate) fn stored_at(&self, container: &Container, order_key: &[u8]) -> Result<Option<Item>> {
        let own =
            self.pending.as_ref().and_then(|pending| pending.lock().overlay.items(container)?.get(order_key).cloned());
        own.map_or_else(|| self.snapshot.get_at(container, order_key), Ok)
    }

    /// Stored items in a range of order keys, hidden and expired ones too. `container` is this snapshot's.
    /// The caller ticks the budget and pays for them, and names the partition that it depends on, if any.
    pub(crate) fn scan_stored(
        &self,
        container: &Arc<Container>,
        partition: Option<&Partition>,
        keys: &ByteRange,
        reverse: bool,
    ) -> Scan<Item> {
        if let Some(partition) = partition {
            self.depend_on_partition(container, partition);
        }
        self.view(container, false).scan(keys, reverse)
    }

    pub(super) fn stored_adjacency(&self, container: &Arc<Container>, vertex: u64) -> Result<Arc<Adjacency>> {
        self.budget.tick()?;
        if self.pending.as_ref().is_some_and(|pending| pending.lock().overlay.touches_vertex(container, vertex)) {
            return Adjacency::read(self.view(container, true).entries(&Adjacency::keys(vertex), false)).map(Arc::new);
        }
        self.snapshot.clone().adjacency(container, vertex)
    }

    pub(crate) fn visible(&self, container: &Arc<Container>, item: Item) -> Result<Option<Item>> {
        if item.ends().is_none() || !self.has_due_items(container)? {
            return Ok(by_itself(container, item, self.now));
        }
        self.view(container, false).visible(item)
    }

    pub(crate) fn view(&self, container: &Arc<Container>, with_entries: bool) -> View {
        let mut pending = self.pending.as_ref().map(|pending| pending.lock());
        View {
            container: container.clone(),
            budget: self.budget.clone(),
            snapshot: self.snapshot.clone(),
            now: self.now,
            own_items: pending.as_mut().and_then(|pending| pending.overlay.items(container).cloned()),
            own_entries: pending
                .filter(|_| with_entries)
                .and_then(|mut pending| pending.overlay.entries(container).cloned()),
        }
    }

    pub(crate) fn shapes(&self, container: &Container) -> Result<Arc<Shapes>> {
        let mut shapes = self.snapshot.stats(container)?.shapes.clone();
        self.own_shapes(container).iter().for_each(|own| Arc::make_mut(&mut shapes).narrow(own));
        Ok(shapes)
    }

    pub(super) fn own_shapes(&self, container: &Container) -> Option<Arc<Shapes>> {
        let pending = self.pending.as_ref()?.lock();
        pending.shapes.iter().find(|(id, _)| *id == container.id).map(|(_, shapes)| shapes.clone())
    }

    pub(crate) fn depend_on_partition(&self, container: &Container, partition: &Partition) {
        let bytes = if partition.is_complete() { partition.bytes() } else { &[] };
        self.depend_on_scan(SubjectKind::Partition, container, bytes);
    }

    fn depend_on_scan(&self, kind: SubjectKind, container: &Container, key: &[u8]) {
        if let Some(mut pending) =
            self.pending.as_ref().map(|pending| pending.lock()).filter(|pending| !pending.ignores_reads)
        {
            pending.unchanged.insert(Subject::new(kind, container.id, key));
        }
    }

    fn depend_on_read(&self, container: &Container, key: impl FnOnce() -> Key, item: Option<&Item>) {
        if let Some(mut pending) =
            self.pending.as_ref().map(|pending| pending.lock()).filter(|pending| !pending.ignores_reads)
        {
            pending.depend_on(container, key(), item);
        }
    }
}

impl Pending {
    /// An item that the transaction has written needs no condition beyond that of its change.
    pub fn depend_on(&mut self, container: &Container, key: Key, item: Option<&Item>) {
        let is_repeat = matches!(self.conditions.last(), Some(Condition::Version { container: id, key: last, .. }) if *id == container.id && *last == key);
        if !is_repeat && self.overlay.get(container, key.bytes()).is_none() {
            self.conditions.push(Condition::Version { container: container.id, key, version: item.map(Item::version) });
        }
    }
}
