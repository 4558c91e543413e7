//! Rows: items of a container with a schema, whose cells are merged by write time.
//!
//! A row's body holds only its live values, so every API reads it as a plain document. The rest sits in the item's
//! sidecar: when each cell was written, when it expires, and the tombstones that block older writes still to come.
//!
//! - A row lives while any cell or its *marker* does. When nothing lives, it stays as a hidden item for its tombstones.
//! - A partition's *head* is a hidden item with the static cells, and the tombstones of the partition and of ranges.
//! - A delete removes what it covers at once, so a reader never has to consult a tombstone.

mod by_term;
mod cells;
mod sidecar;
#[cfg(test)]
mod tests;
mod write;

use std::sync::Arc;

pub use cells::{CellTime, ElementId, Row};
pub(crate) use sidecar::has_sound_sidecar;
pub use sidecar::{cell_times, is_marked};
pub use write::{RowPartition, StoredRow, rewrite};
pub(crate) use write::{delete_whole, put_whole, sweep};

use crate::catalog::Container;
use crate::charge::Work;
use crate::schema::Schema;
use crate::transaction::by_itself;
use crate::value::Instant;
use crate::{ByteRange, Item, Partition, Reader, Result};

/// Whether the item is a partition's head, and so not a row.
pub fn is_head(item: &Item) -> bool {
    item.is_hidden() && item.key_bytes()[item.partition_bytes().len()] == 0
}

/// The live rows in a range of keys, and the heads that have a live static cell.
pub struct RowScan<'a> {
    reader: &'a Reader,
    container: &'a Arc<Container>,
    stored: crate::engine::Scan<Item>,
}

impl Reader {
    /// Inside a transaction, `partition` names what the scan depends on.
    pub fn rows<'a>(
        &'a self,
        container: &Container,
        partition: Option<&Partition>,
        keys: &ByteRange,
        reverse: bool,
    ) -> Result<RowScan<'a>> {
        let container = self.catalog().current(container)?;
        self.visit_query(container, partition.map(std::slice::from_ref), keys)?;
        Ok(RowScan { reader: self, container, stored: self.scan_stored(container, partition, keys, reverse) })
    }

    /// The partition's head, if it has a live static cell.
    pub fn statics(&self, container: &Container, partition: &Partition) -> Result<Option<Item>> {
        let container = self.catalog().current(container)?;
        let head = self.stored(container, &partition.head_key())?;
        Ok(head.and_then(|head| with_live_statics(schema_of(container), head, self.now())))
    }
}

impl Iterator for RowScan<'_> {
    type Item = Result<Item>;

    #[inline]
    fn next(&mut self) -> Option<Result<Item>> {
        let (budget, now) = (self.reader.budget(), self.reader.now());
        loop {
            let stored = match self.stored.next()?.and_then(|stored| budget.tick().map(|()| stored)) {
                Ok(stored) => stored,
                error => return Some(error),
            };
            let live = match is_head(&stored) {
                true => with_live_statics(schema_of(self.container), stored, now),
                false => by_itself(self.container, stored, now),
            };
            if let Some(live) = live {
                budget.pay(Work::ItemExamined { bytes: live.size_bytes() });
                return Some(Ok(live));
            }
        }
    }
}

fn schema_of(container: &Container) -> &Schema {
    container.schema.as_ref().expect("only a container with a schema has rows")
}

fn with_live_statics(schema: &Schema, head: Item, now: Instant) -> Option<Item> {
    let head =
        if head.decays_at().is_some_and(|time| time <= now) { without_expired(schema, &head, now) } else { head };
    schema.statics.iter().any(|column| head.body().get(&column.name).is_some()).then_some(head)
}

/// The row as it reads at `now`, which is past its `decays_at`. It is hidden if nothing in it lives.
pub(crate) fn without_expired(schema: &Schema, stored: &Item, now: Instant) -> Item {
    let row = Row::decode(schema, is_head(stored), Some(stored), now);
    stored.redrafted(row.encode(sidecar::key_fields(stored)).draft())
}
