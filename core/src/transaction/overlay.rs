//! A transaction's own writes, laid over its snapshot.
//!
//! Writes are only appended. Sorted views of them are made when a scan asks, so a plain write pays for none.

use std::ops::Bound;
use std::sync::Arc;

use byteview::ByteView;
use foldhash::{HashMap, HashSet};

use crate::catalog::{Container, ContainerId};
use crate::engine::merge::{Layer, merge};
use crate::engine::{Change, Scan, Subject, SubjectKind};
use crate::index::{Entries, Entry};
use crate::{ByteRange, Item};

/// Cloned in constant time, so a scan does not see the writes that are made while it runs.
pub(crate) type Sorted<T> = imbl::OrdMap<ByteView, Option<T>>;

#[derive(Clone, Default)]
pub(super) struct Overlay {
    steps: Vec<Change>,
    /// The steps before this one are another transaction's, which is queued ahead.
    first_own_step: usize,
    last_steps: HashMap<Subject, usize>,
    containers: HashMap<ContainerId, Written>,
}

/// What has been written to one container.
#[derive(Clone, Default)]
struct Written {
    steps: Vec<usize>,
    items_added: i64,
    vertices: HashSet<u64>,
    items: (usize, Sorted<Item>),
    entries: (usize, Sorted<ByteView>),
}

impl Overlay {
    pub fn push(&mut self, step: Change) {
        let written = self.containers.entry(step.container.id).or_default();
        written.steps.push(self.steps.len());
        let counts = |item: &Option<Item>| i64::from(item.as_ref().is_some_and(|item| !item.is_hidden()));
        written.items_added += counts(&step.after) - counts(&step.before);
        written
            .vertices
            .extend(step.before.iter().chain(&step.after).filter_map(Item::ends).flat_map(<[u64; 2]>::from));
        self.last_steps.insert(subject_of(&step), self.steps.len());
        self.steps.push(step);
    }

    pub fn push_foreign(&mut self, step: Change) {
        self.push(step);
        self.first_own_step = self.steps.len();
    }

    /// The items that have been written.
    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.last_steps.keys()
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn truncate(&mut self, steps: usize) {
        if steps < self.steps.len() {
            std::mem::take(self).steps.into_iter().take(steps).for_each(|step| self.push(step));
        }
    }

    pub fn has_own_steps(&self) -> bool {
        self.steps.len() > self.first_own_step
    }

    pub fn last_step_mut(&mut self) -> Option<&mut Change> {
        self.steps[self.first_own_step..].last_mut()
    }

    /// The item as last written, if it was.
    pub fn get(&self, container: &Container, key: &[u8]) -> Option<Option<Item>> {
        if self.steps.is_empty() {
            return None;
        }
        let step = self.last_steps.get(&Subject::new(SubjectKind::Item, container.id, key))?;
        Some(self.steps[*step].after.clone())
    }

    pub fn items_added(&self, container: &Container) -> i64 {
        self.containers.get(&container.id).map_or(0, |written| written.items_added)
    }

    pub fn touches_vertex(&self, container: &Container, vertex: u64) -> bool {
        self.containers.get(&container.id).is_some_and(|written| written.vertices.contains(&vertex))
    }

    /// By order key.
    pub fn items(&mut self, container: &Container) -> Option<&Sorted<Item>> {
        let Written { steps, items: (folded, items), .. } = self.containers.get_mut(&container.id)?;
        for step in steps[*folded..].iter().map(|step| &self.steps[*step]) {
            items.extend(step.before.iter().map(|item| (ByteView::new(item.order_key()), None)));
            items.extend(step.after.iter().map(|item| (ByteView::new(item.order_key()), Some(item.clone()))));
        }
        *folded = steps.len();
        Some(items)
    }

    pub fn entries(&mut self, container: &Container) -> Option<&Sorted<ByteView>> {
        let Written { steps, entries: (folded, entries), .. } = self.containers.get_mut(&container.id)?;
        for (key, value) in steps[*folded..].iter().flat_map(|step| self.steps[*step].entries.iter()) {
            entries.insert(ByteView::new(key), value.map(ByteView::new));
        }
        *folded = steps.len();
        Some(entries)
    }

    /// One change for each item, in the order of their first writes.
    pub fn into_changes(mut self) -> Vec<Change> {
        let each_item_once = self.last_steps.len() == self.steps.len();
        self.steps.drain(..self.first_own_step);
        if each_item_once || self.steps.len() == 1 {
            return self.steps;
        }
        let mut changes = Vec::<Change>::new();
        let mut places = HashMap::default();
        for step in self.steps {
            let place = *places.entry(subject_of(&step)).or_insert(changes.len());
            match changes.get_mut(place) {
                None => changes.push(step),
                Some(change) => {
                    // The note of one write does not describe two.
                    (change.after, change.note) = (step.after, ByteView::default());
                    change.entries.append(&step.entries);
                }
            }
        }
        changes.retain(|change| change.before.is_some() || change.after.is_some());
        changes
    }
}

pub(crate) fn subject_of(change: &Change) -> Subject {
    Subject::new(SubjectKind::Item, change.container.id, change.item().key_bytes())
}

pub(super) fn step(container: &Arc<Container>, before: Option<Item>, after: Option<Item>, entries: Entries) -> Change {
    Change { container: container.clone(), before, after, entries, note: ByteView::default() }
}

/// Stored items with some writes laid over them.
pub(crate) fn items_over(own: Sorted<Item>, stored: Scan<Item>, order_keys: &ByteRange, reverse: bool) -> Scan<Item> {
    let stored = stored.map(|item| item.map(|item| (ByteView::new(item.order_key()), Some(item))));
    let merged = merge(vec![layer(own, order_keys, reverse), Box::new(stored)], reverse);
    Box::new(merged.map(|merged| merged.map(|(_, item)| item)))
}

pub(crate) fn entries_over(own: Sorted<ByteView>, stored: Scan<Entry>, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
    let stored = stored.map(|entry| entry.map(|entry| (entry.key, Some(entry.value))));
    let merged = merge(vec![layer(own, keys, reverse), Box::new(stored)], reverse);
    Box::new(merged.map(|merged| merged.map(|(key, value)| Entry { key, value })))
}

fn layer<T: Clone + Send + Sync + 'static>(sorted: Sorted<T>, keys: &ByteRange, reverse: bool) -> Layer<T> {
    let (start, end) = keys.bounds();
    let (mut start, mut end) = (start.map(ByteView::new), end.map(ByteView::new));
    Box::new(std::iter::from_fn(move || {
        let mut rest = sorted.range::<_, ByteView>((start.as_ref(), end.as_ref()));
        let (key, value) = if reverse { rest.next_back() } else { rest.next() }?;
        *(if reverse { &mut end } else { &mut start }) = Bound::Excluded(key.clone());
        Some(Ok((key.clone(), value.clone())))
    }))
}
