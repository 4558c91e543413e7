//! The counters behind `serial` and identity columns.
//!
//! A gateway takes numbers from the catalog in blocks, and gives them out from memory. So no number is given twice, and
//! as in PostgreSQL there may be gaps: after a rollback, and after a restart.

use std::ops::Range;

use orrery_core::value::Value;
use orrery_core::{CatalogEdit, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use crate::error::Result;

/// Among a database's annotations, this and a sequence's id name the first number that no gateway has taken.
const PREFIX: &str = "postgres.sequence.";
/// Each block changes the catalog, so blocks grow with use.
const BLOCK_SIZES: Range<i64> = 32..100_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    /// Random, so that it outlives its container's id.
    pub id: i64,
    pub kind: SequenceKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SequenceKind {
    Serial,
    IdentityByDefault,
    IdentityAlways,
}

impl Sequence {
    pub fn new(kind: SequenceKind) -> Sequence {
        Sequence { id: rand::random(), kind }
    }
}

pub struct Sequences {
    store: Store,
    /// By id, the numbers in hand, and the size of their block.
    blocks: Mutex<foldhash::HashMap<i64, (Range<i64>, i64)>>,
}

impl Sequences {
    pub fn new(store: Store) -> Sequences {
        Sequences { store, blocks: Mutex::default() }
    }

    /// It may block its thread for a commit.
    pub fn next(&self, database: &str, id: i64) -> Result<i64> {
        let size = {
            let mut blocks = self.blocks.lock();
            let (numbers, size) = blocks.entry(id).or_default();
            if let Some(number) = numbers.next() {
                return Ok(number);
            }
            (*size * 2).clamp(BLOCK_SIZES.start, BLOCK_SIZES.end)
        };
        let take = |catalog: &mut CatalogEdit<'_>| {
            let free = catalog.annotate_database(database)?.entry(format!("{PREFIX}{id}")).or_insert(Value::I64(1));
            let first = free.view().as_i64().unwrap_or(1);
            *free = Value::I64(first + size);
            Ok::<_, orrery_core::Error>(first)
        };
        let (budget, runtime) = (self.store.budget(), tokio::runtime::Handle::current());
        let first =
            tokio::task::block_in_place(|| runtime.block_on(self.store.alter_without_waiting(&budget, take)))?.0;
        self.blocks.lock().insert(id, (first + 1..first + size, size));
        Ok(first)
    }
}

/// The numbers that one statement has taken, so that it takes the same again if it is run again.
#[derive(Default)]
pub struct Drawn(Mutex<foldhash::HashMap<i64, (Vec<i64>, usize)>>);

impl Drawn {
    pub fn rewind(&self) {
        self.0.lock().values_mut().for_each(|(_, used)| *used = 0);
    }

    pub fn next(&self, id: i64, draw: impl FnOnce() -> Result<i64>) -> Result<i64> {
        let mut all = self.0.lock();
        let (numbers, used) = all.entry(id).or_default();
        if *used == numbers.len() {
            numbers.push(draw()?);
        }
        *used += 1;
        Ok(numbers[*used - 1])
    }
}

/// Removes the counters that no table of the database has any longer, not even a staged one.
pub fn forget_unused(catalog: &mut CatalogEdit<'_>, database: &str) -> orrery_core::Result<()> {
    let annotations = catalog.database(database).into_iter().flat_map(|database| database.annotations.keys());
    let mut unused: foldhash::HashSet<String> = annotations.filter(|name| name.starts_with(PREFIX)).cloned().collect();
    let tables = catalog.containers().filter(|container| container.database == database);
    for definition in tables.take(if unused.is_empty() { 0 } else { usize::MAX }).filter_map(|it| Definition::of(it)) {
        let sequences = definition.columns.iter().filter_map(|column| column.sequence);
        sequences.for_each(|sequence| _ = unused.remove(&format!("{PREFIX}{}", sequence.id)));
    }
    if !unused.is_empty() {
        catalog.annotate_database(database)?.retain(|name, _| !unused.contains(name));
    }
    Ok(())
}
