//! From an item to its index entries and unique terms. Writes, builds, recovery and rechecks all come through here.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::shape::Shape;
use super::{BY_PARTITION, Entries, Entry, Index, IndexId, IndexKind, PathRule, SortField, Uniqueness, push_order_key};
use crate::catalog::{Container, Order};
use crate::key::{MAX_TERM_BYTES, shorten};
use crate::value::{Class, ClassOrder, Instant, Path, RecordRef, Value, ValueRef, ordered};
use crate::{Error, Item, Result, graph};

/// Several paths that each reach many values multiply.
const MAX_COMBINATIONS: usize = 100_000;
const ROOT_LANE: u64 = 0;

pub(crate) fn lane_of(path: &Path) -> u64 {
    path.0.iter().fold(ROOT_LANE, |lane, step| lane_below(lane, step))
}

#[inline]
fn lane_below(lane: u64, step: &str) -> u64 {
    xxh3_64_with_seed(step.as_bytes(), lane)
}

/// What the entries of the expiry index start with, for items that are due at `time`.
pub(crate) fn expiry_prefix(container: &Container, time: Instant) -> Vec<u8> {
    [&container.expiry_index.id.to_be_bytes()[..], &(time.millis() as u64 ^ 1 << 63).to_be_bytes()].concat()
}

/// A term that only one item may hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub index: IndexId,
    /// The index id, then the term.
    pub key: Vec<u8>,
    pub values: Vec<Value>,
}

impl Claim {
    pub fn violation(&self, container: &Container) -> Error {
        let index = container.indexes.iter().find(|index| index.id == self.index).expect("a claim has its index");
        Error::UniqueViolation { index: index.name.clone(), values: self.values.clone() }
    }
}

/// Everything that one version of an item contributes to its container's indexes.
#[derive(Default)]
pub(crate) struct Indexed {
    pub entries: Entries,
    /// How many of the entries have a price: those in indexes that users define, but for the item's own key.
    pub priced: usize,
    pub claims: Vec<Claim>,
    pub shapes: SmallVec<[(IndexId, Shape); 2]>,
}

impl Indexed {
    pub fn of(container: &Container, item: &Item) -> Result<Indexed> {
        let mut indexed = Indexed::fixed(container, item);
        container.built_indexes().try_for_each(|index| indexed.add(container, index, item))?;
        Ok(indexed)
    }

    /// For an item that is already stored. An index that is younger than the item may be unable to hold it.
    pub fn of_stored(container: &Container, item: &Item) -> Indexed {
        let mut indexed = Indexed::fixed(container, item);
        container.built_indexes().for_each(|index| _ = indexed.add(container, index, item));
        indexed
    }

    fn fixed(container: &Container, item: &Item) -> Indexed {
        let all_paths = container.indexes.iter().any(|index| matches!(index.kind, IndexKind::AllPaths(_)));
        let capacity = if all_paths { (item.size_bytes() * 2).min(8192) } else { 0 };
        let mut entries = Entries::with_capacity(capacity);
        if container.order == Order::Insertion && !container.partition_key.is_empty() && !item.is_hidden() {
            entries.push(
                &[&BY_PARTITION.to_be_bytes(), item.hash(), item.order_key()].concat(),
                Some(item.partition_bytes()),
            );
        }
        graph::push_entries(item, &mut entries);
        Indexed { entries, ..Indexed::default() }
    }

    pub fn add(&mut self, container: &Container, index: &Index, item: &Item) -> Result<()> {
        if index.id == container.expiry_index.id {
            self.add_expiry(container, item);
            return Ok(());
        }
        if container.vertex_index.as_ref().is_some_and(|vertices| vertices.id == index.id) {
            if item.ends().is_none() && !item.is_hidden() {
                self.entries.push(&[&index.id.to_be_bytes(), item.order_key()].concat(), Some(&[]));
            }
            return Ok(());
        }
        self.add_terms(container, index, item)
    }

    /// For an index that a user defined.
    pub fn add_terms(&mut self, container: &Container, index: &Index, item: &Item) -> Result<()> {
        if item.is_hidden() || index.filter.as_ref().is_some_and(|filter| !filter.compiled().matches(item.body())) {
            return Ok(());
        }
        let before = self.entries.len();
        let mut key = Vec::with_capacity(128);
        key.extend_from_slice(&index.id.to_be_bytes());
        let mut writer = EntryWriter { container, item, classes: &index.classes, key, entries: &mut self.entries };
        let mut shape = Shape::default();
        if let IndexKind::AllPaths(rules) = &index.kind {
            shape.regular_lanes.reserve(32);
            let mut walk = Walk { writer, rules, path: Vec::new(), shape: &mut shape };
            walk.record(item.body(), ROOT_LANE, true);
            shape.regular_lanes.sort_unstable();
        } else {
            let is_flat = each_term(index, item.body(), &mut |term, values| {
                writer.push(None, |out| out.extend_from_slice(term));
                shape.classes = values.iter().fold(shape.classes, |classes, value| classes.with(class_of(*value)));
                self.claims.extend(claim(index, item, term, values));
            })?;
            shape.regular_lanes.extend(is_flat.then_some(Shape::ONLY_LANE));
        }
        self.priced += (self.entries.len() - before).saturating_sub(index.key_terms(container));
        self.shapes.push((index.id, shape));
        Ok(())
    }

    fn add_expiry(&mut self, container: &Container, item: &Item) {
        let by_policy = if item.is_hidden() { None } else { container.expiry.time_for(item) };
        if let Some(time) = by_policy.into_iter().chain(item.decays_at()).min() {
            let mut key = expiry_prefix(container, time);
            push_order_key(container, item.order_key(), &mut key);
            self.entries.push(&key, Some(&[]));
            self.shapes.push((container.expiry_index.id, Shape::default()));
        }
    }

    /// What turns the entries of `old` into those of `new`, and how many of these changes have a price.
    pub fn difference(container: &Container, old: &Indexed, new: &Indexed) -> (Entries, usize) {
        let (mut changes, mut priced) = (Entries::default(), 0);
        let mut push = |key: &[u8], value| {
            let id = Entry::index_id(key);
            priced += usize::from(container.indexes.iter().any(|index| index.id == id));
            changes.push(key, value);
        };
        // A build skips items that were written meanwhile, so their writers cannot count on entries being there.
        let is_building = container.built_indexes().any(|index| !index.is_ready());
        if !is_building && old.entries.as_bytes() == new.entries.as_bytes() {
            return (Entries::default(), 0);
        }
        // For each old entry, whether it stays.
        let mut stays = foldhash::HashMap::with_capacity_and_hasher(old.entries.len(), Default::default());
        stays.extend(old.entries.iter().map(|entry| (entry, false)));
        let is_added = |entry: &_| stays.get_mut(entry).map(|stays| *stays = true).is_none() || is_building;
        let added: Vec<_> = new.entries.iter().filter(is_added).collect();
        old.entries.iter().filter(|entry| !stays[entry]).for_each(|(key, _)| push(key, None));
        added.into_iter().for_each(|(key, value)| push(key, value));
        (changes, priced)
    }
}

fn class_of(value: Option<ValueRef<'_>>) -> Class {
    value.map_or(Class::Missing, ValueRef::class)
}

fn claim(index: &Index, item: &Item, term: &[u8], values: &[Option<ValueRef<'_>>]) -> Option<Claim> {
    let mut scoped = match index.uniqueness {
        Uniqueness::None => return None,
        Uniqueness::Partition => [item.partition_bytes(), term].concat(),
        Uniqueness::Container => term.to_vec(),
    };
    shorten(&mut scoped);
    let values = values.iter().map(|value| value.map_or(Value::Null, ValueRef::to_value)).collect();
    Some(Claim { index: index.id, key: [&index.id.to_be_bytes(), scoped.as_slice()].concat(), values })
}

type TermVisitor<'v> = dyn FnMut(&[u8], &[Option<ValueRef<'_>>]) + 'v;

/// Visits the uncut terms of a body in an index of fields or a computed one, with the values that each is made of.
/// Returns whether the body has one term, and no sequence on its way.
pub(crate) fn each_term(index: &Index, body: RecordRef<'_>, visit: &mut TermVisitor<'_>) -> Result<bool> {
    let refusal = |reason| Error::RuleViolation { rule: index.name.clone(), reason };
    match &index.kind {
        IndexKind::AllPaths(_) => unreachable!("its terms belong to lanes"),
        IndexKind::Computed(rule) => {
            let mut term = Vec::new();
            for value in rule.compiled().terms(body).map_err(refusal)? {
                term.clear();
                ordered::write(value.view(), &index.classes, &mut term);
                visit(&term, &[Some(value.view())]);
            }
            Ok(false)
        }
        IndexKind::Fields(fields) => {
            let mut reached = SmallVec::<[Reached<'_>; 3]>::new();
            let mut is_flat = true;
            for field in fields {
                let mut values = Reached::new();
                is_flat &= !field.path.reach(body, &mut |value| values.push(value));
                reached.push(values);
            }
            let combinations = reached.iter().fold(1usize, |product, values| product.saturating_mul(values.len()));
            if combinations > MAX_COMBINATIONS && reached.iter().all(|values| values.len() < combinations) {
                return Err(refusal(format!("its arrays combine to more than {MAX_COMBINATIONS} index terms")));
            }
            combine(fields, &reached, &index.classes, &mut Vec::with_capacity(64), &mut Reached::new(), visit);
            Ok(is_flat)
        }
    }
}

type Reached<'a> = SmallVec<[Option<ValueRef<'a>>; 3]>;

fn combine<'a>(
    fields: &[SortField],
    reached: &[Reached<'a>],
    classes: &ClassOrder,
    term: &mut Vec<u8>,
    chosen: &mut Reached<'a>,
    visit: &mut TermVisitor<'_>,
) {
    let Some(field) = fields.get(chosen.len()) else { return visit(term, chosen) };
    let length = term.len();
    for value in &reached[chosen.len()] {
        ordered::write_key(*value, classes, field.descending, term);
        chosen.push(*value);
        combine(fields, reached, classes, term, chosen, visit);
        chosen.pop();
        term.truncate(length);
    }
}

struct EntryWriter<'a> {
    container: &'a Container,
    item: &'a Item,
    classes: &'a ClassOrder,
    /// Starts with the index id.
    key: Vec<u8>,
    entries: &'a mut Entries,
}

impl EntryWriter<'_> {
    #[inline]
    fn push(&mut self, lane: Option<u64>, write_term: impl FnOnce(&mut Vec<u8>)) {
        self.key.truncate(size_of::<IndexId>());
        if let Some(lane) = lane {
            self.key.extend_from_slice(&lane.to_be_bytes());
        }
        let term_at = self.key.len();
        write_term(&mut self.key);
        self.key.truncate(term_at + MAX_TERM_BYTES);
        push_order_key(self.container, self.item.order_key(), &mut self.key);
        self.entries.push(&self.key, Some(&[]));
    }
}

/// Finds the atoms that [`Path::reach`] would, for all paths at once.
struct Walk<'a, 'body> {
    writer: EntryWriter<'a>,
    rules: &'a [PathRule],
    /// Kept only when there are rules to match it against.
    path: Vec<&'body str>,
    shape: &'a mut Shape,
}

impl<'body> Walk<'_, 'body> {
    fn record(&mut self, record: RecordRef<'body>, lane: u64, is_flat: bool) {
        for (name, value) in record {
            if !self.rules.is_empty() {
                self.path.push(name);
            }
            let lane = lane_below(lane, name);
            match value {
                ValueRef::Sequence(elements) => elements.iter().for_each(|element| self.value(element, lane, false)),
                value => self.value(value, lane, is_flat),
            }
            self.path.pop();
        }
    }

    #[inline]
    fn value(&mut self, value: ValueRef<'body>, lane: u64, is_flat: bool) {
        match value {
            ValueRef::Record(record) => self.record(record, lane, is_flat),
            ValueRef::Sequence(_) => {}
            atom if self.rules.is_empty() || super::includes(self.rules, &self.path) => {
                let classes = self.writer.classes;
                self.writer.push(Some(lane), |out| ordered::write(atom, classes, out));
                self.shape.classes = self.shape.classes.with(atom.class());
                self.shape.regular_lanes.extend(is_flat.then_some(lane));
            }
            _ => {}
        }
    }
}
