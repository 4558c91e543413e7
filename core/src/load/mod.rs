//! Loads: insertions that are too many for a transaction's memory, or for the path that single writes take.
//!
//! Their items, index entries and claims are sorted in a scratch file, on as many threads as the caller likes. The
//! transaction then [takes them in](crate::Transaction::add_load), and the engine stores them with its commit.

mod pile;
mod view;

use std::sync::Arc;

use pile::Unsorted;
pub(crate) use pile::{Pile, Record, Run, RunBuilder, Scratch};
pub(crate) use view::Loaded;

use crate::charge::Work;
use crate::engine::{Condition, Engine, Snapshot, Stats, Subject, SubjectKind};
use crate::index::Shapes;
use crate::index::terms::Indexed;
use crate::item::Draft;
use crate::transaction::check_rules;
use crate::value::RecordRef;
use crate::{Budget, ByteRange, Container, Item, Result};

const RUN_BYTES: usize = 4 << 20;
/// Looking an item up costs about as much as scanning this many.
const LOOKUP_COST: u64 = 16;

/// Rows for one container, in key order.
pub struct Load {
    pub(crate) container: Arc<Container>,
    pub(crate) scratch: Arc<Scratch>,
    /// By their keys, without log numbers.
    pub(crate) items: Pile,
    pub(crate) entries: Pile,
    /// Each with the key of the item that holds it.
    pub(crate) claims: Pile,
    pub(crate) rows: u64,
    pub(crate) bytes: u64,
    pub(crate) shapes: Shapes,
    /// The price of the rows in each range.
    pub(crate) milliunits: Vec<u64>,
    /// Of the container, when none of the keys and claims was found in it.
    pub(crate) checked: Arc<Stats>,
}

/// A part of a load that is being filled.
pub struct Loading {
    load: Load,
    engine: Arc<dyn Engine>,
    items: Unsorted,
    entries: Unsorted,
    claims: Unsorted,
}

impl Loading {
    pub(crate) fn new(container: Arc<Container>, scratch: Arc<Scratch>, engine: Arc<dyn Engine>) -> Loading {
        let (items, entries, claims, rows, bytes, shapes, checked) = Default::default();
        let milliunits = vec![0; container.ranges.len()];
        let load = Load { container, scratch, items, entries, claims, rows, bytes, shapes, milliunits, checked };
        let (items, entries, claims) = Default::default();
        Loading { load, engine, items, entries, claims }
    }

    /// An empty part, for another thread to fill.
    pub fn another(&self) -> Loading {
        Loading::new(self.load.container.clone(), self.load.scratch.clone(), self.engine.clone())
    }

    /// Makes room for items of about so many bytes in all.
    pub fn reserve(&mut self, bytes: usize) {
        self.items.reserve(bytes.min(RUN_BYTES));
    }

    /// Each row of a load needs a number of its own, and these must rise within a part. The caller vouches that the
    /// body fits the container's layout.
    pub fn push(&mut self, row: u64, body: RecordRef<'_>) -> Result<()> {
        let Load { container, rows, bytes, shapes, milliunits, .. } = &mut self.load;
        let (key, version) = (container.key_of(body)?, self.engine.clock().next());
        let item = Item::new(&key, false, version.0, version, Draft::of(body));
        check_rules(container, &item, None, false)?;
        let indexed = Indexed::of(container, &item)?;
        self.items.push(Record { key: key.bytes(), value: item.as_bytes(), row });
        for (key, value) in indexed.entries.iter() {
            self.entries.push(Record { key, value: value.unwrap_or_default(), row });
        }
        indexed.claims.iter().for_each(|claim| self.claims.push(Record { key: &claim.key, value: key.bytes(), row }));
        indexed.shapes.iter().for_each(|(index, shape)| shapes.narrow_one(*index, shape));
        (*rows, *bytes) = (*rows + 1, *bytes + item.size_bytes() as u64);
        let work = Work::Write { bytes: item.size_bytes(), index_terms: indexed.priced, replaces: false };
        milliunits[container.position_of(key.hash())] += work.milliunits();
        let held_bytes = self.items.size_bytes() + self.entries.size_bytes() + self.claims.size_bytes();
        if held_bytes >= RUN_BYTES { self.sort() } else { Ok(()) }
    }

    fn sort(&mut self) -> Result<()> {
        let Load { items, entries, claims, scratch, .. } = &mut self.load;
        self.items.sort_into(items, scratch)?;
        self.entries.sort_into(entries, scratch)?;
        self.claims.sort_into(claims, scratch)
    }

    pub fn finish(mut self) -> Result<Load> {
        self.sort().map(|()| self.load)
    }
}

/// How a row's key or claim stands to the container and to the load's other rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Free,
    /// The container has it.
    Stored,
    /// An earlier row has it.
    Repeated,
}

impl Load {
    /// Takes in another part of the same load. It may block.
    pub fn absorb(&mut self, part: Load) -> Result<()> {
        (self.rows, self.bytes) = (self.rows + part.rows, self.bytes + part.bytes);
        self.shapes.narrow(&part.shapes);
        self.milliunits.iter_mut().zip(part.milliunits).for_each(|(sum, more)| *sum += more);
        self.items.absorb(part.items)?;
        self.entries.absorb(part.entries)?;
        self.claims.absorb(part.claims)
    }

    /// Whether the condition is that one of its rows or claims exists. That cannot hold if the load is left out.
    pub(crate) fn is_needed_for(&self, condition: &Condition) -> bool {
        let (container, pile, key) = match condition {
            Condition::Version { container, key, version: Some(_) } => (*container, &self.items, key.bytes()),
            Condition::Mark(subject, Some(_)) => (subject.container, &self.claims, &subject.key[..]),
            _ => return false,
        };
        container == self.container.id && pile.get(key).is_ok_and(|found| found.is_some())
    }

    /// Visits every item, and then every claim.
    pub(crate) fn survey(
        &self,
        snapshot: &Arc<dyn Snapshot>,
        mut visit: impl FnMut(SubjectKind, Record<'_>, Standing) -> Result<()>,
    ) -> Result<()> {
        let (container, stored_items) = (&self.container, snapshot.stats(&self.container)?.items);
        let mut scan = (stored_items / LOOKUP_COST <= self.rows)
            .then(|| snapshot.clone().scan(container, &ByteRange::ALL, false).peekable());
        let mut is_stored = |kind, key: &[u8]| match &mut scan {
            _ if kind == SubjectKind::Claim => {
                Ok(stored_items > 0 && snapshot.mark(&Subject::new(kind, container.id, key))?.is_some())
            }
            Some(scan) => {
                while let Some(passed) = scan.next_if(|item| !item.as_ref().is_ok_and(|item| item.key_bytes() >= key)) {
                    passed?;
                }
                Ok(scan.peek().is_some_and(|item| item.as_ref().is_ok_and(|item| item.key_bytes() == key)))
            }
            None => snapshot.get_at(container, key).map(|item| item.is_some()),
        };
        for (kind, pile) in [(SubjectKind::Item, &self.items), (SubjectKind::Claim, &self.claims)] {
            let (mut last_key, mut last_row) = (Vec::new(), None);
            pile.each(|record| {
                let is_repeat = last_row.replace(record.row).is_some_and(|row| row != record.row);
                if is_repeat && last_key == record.key {
                    return visit(kind, record, Standing::Repeated);
                }
                record.key.clone_into(&mut last_key);
                visit(kind, record, if is_stored(kind, record.key)? { Standing::Stored } else { Standing::Free })
            })?;
        }
        Ok(())
    }

    /// Removes these rows, and gives them in the order of their numbers.
    pub(crate) fn take_out(&mut self, rows: &foldhash::HashSet<u64>, budget: &Budget) -> Result<Vec<(u64, Item)>> {
        let (mut taken, mut memory) = (Vec::new(), budget.memory());
        self.items.retain(|record| {
            budget.tick()?;
            if !rows.contains(&record.row) {
                return Ok(true);
            }
            memory.grow(record.value.len())?;
            taken.push((record.row, Item::from_bytes(record.value.into())?));
            Ok(false)
        })?;
        self.entries.retain(|record| Ok(!rows.contains(&record.row)))?;
        self.claims.retain(|record| Ok(!rows.contains(&record.row)))?;
        for (_, item) in &taken {
            (self.rows, self.bytes) = (self.rows - 1, self.bytes - item.size_bytes() as u64);
            let index_terms = Indexed::of_stored(&self.container, item).priced;
            let work = Work::Write { bytes: item.size_bytes(), index_terms, replaces: false };
            self.milliunits[self.container.position_of(item.hash())] -= work.milliunits();
        }
        taken.sort_unstable_by_key(|(row, _)| *row);
        Ok(taken)
    }
}
