//! Writes that conflicted with another region's, and that wait for the application to decide.
//!
//! A conflict is a hidden item of its container, so it is committed with the write that met it. Its number lies above
//! those of items. Its body is that of the losing write, and its sidecar is:
//!
//! ```text
//! operation u8 | whether it is set aside u8 | the item's number u64 | the item's version u64
//! ```

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bytes::{take_array, take_u64};
use crate::catalog::{Container, Order};
use crate::charge::Work;
use crate::engine::Scan;
use crate::item::Draft;
use crate::value::Path;
use crate::{ByteRange, Error, Item, Key, Reader, Result, Stamp, Transaction};

const FIRST_NUMBER: u64 = 1 << 62;
/// No id starts with it.
const KEY_MARKER: u8 = 0xff;

/// What becomes of two regions' writes to one item, when neither had seen the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConflictPolicy {
    /// A deletion wins. Otherwise the higher number at the path does, and failing that the later write.
    LastWriterWins(Option<Path>),
    /// The first write stays, and the second is kept as a [`Conflict`]. It needs a container in insertion order.
    Keep,
}

impl Default for ConflictPolicy {
    fn default() -> ConflictPolicy {
        ConflictPolicy::LastWriterWins(None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Replace,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Conflict {
    pub operation: Operation,
    /// As its region wrote it, or for a deletion as it last saw it. Its key is the conflict's own.
    pub item: Item,
    /// Whether an attempt to resolve it has failed.
    pub is_set_aside: bool,
    stored: Item,
}

impl Conflict {
    /// Unique in the account, and rising with time.
    pub fn number(&self) -> u64 {
        self.stored.number()
    }

    pub fn version(&self) -> Stamp {
        self.stored.version()
    }

    fn read(stored: Item) -> Result<Conflict> {
        let read = |mut sidecar: &[u8]| {
            let [operation, is_set_aside] = take_array(&mut sidecar)?;
            let operation = *[Operation::Create, Operation::Replace, Operation::Delete].get(usize::from(operation))?;
            Some((operation, is_set_aside == 1, take_u64(&mut sidecar)?, Stamp(take_u64(&mut sidecar)?)))
        };
        let (operation, is_set_aside, number, version) =
            read(stored.sidecar()).ok_or_else(|| Error::Corrupt("a conflict has no whole description".into()))?;
        let item = Item::new(&stored.key(), true, number, version, Draft::of(stored.body()));
        Ok(Conflict { operation, item, is_set_aside, stored })
    }
}

impl Reader {
    /// The oldest first.
    pub fn conflicts(&self, container: &Container) -> Result<Scan<Conflict>> {
        let container = self.catalog().current(container)?;
        let numbers = match container.order {
            Order::Insertion => ByteRange::from_prefix(&FIRST_NUMBER.to_be_bytes(), true),
            Order::Key | Order::Token => ByteRange::EMPTY,
        };
        let budget = self.budget().clone();
        Ok(Box::new(self.scan_stored(container, None, &numbers, false).map(move |stored| {
            let stored = stored?;
            budget.tick()?;
            budget.pay(Work::ItemExamined { bytes: stored.size_bytes() });
            Conflict::read(stored)
        })))
    }

    pub fn conflict(&self, container: &Container, number: u64) -> Result<Option<Conflict>> {
        let container = self.catalog().current(container)?;
        if number < FIRST_NUMBER || container.order != Order::Insertion {
            return Ok(None);
        }
        self.stored_at(container, &number.to_be_bytes())?.map(Conflict::read).transpose()
    }
}

impl Transaction {
    pub fn remove_conflict(&mut self, container: &Container, conflict: &Conflict) -> Result<()> {
        self.erase(&self.catalog().current(container)?.clone(), conflict.stored.clone())
    }

    pub fn set_conflict_aside(&mut self, container: &Container, conflict: &Conflict) -> Result<()> {
        let (container, stored) = (self.catalog().current(container)?.clone(), &conflict.stored);
        let sidecar = sidecar(conflict.operation, true, &conflict.item);
        let draft = Draft { sidecar: &sidecar, hidden: true, ..Draft::of(stored.body()) };
        let stamps = (stored.number(), self.next_stamp());
        self.write_as(&container, &stored.key(), Some(stored.clone()), draft, stamps).map(drop)
    }

    pub(super) fn keep_conflict(
        &mut self,
        container: &Arc<Container>,
        operation: Operation,
        item: &Item,
    ) -> Result<()> {
        let version = self.next_stamp();
        let bytes = [item.partition_bytes(), &[KEY_MARKER], &version.0.to_be_bytes()].concat().into();
        let sidecar = sidecar(operation, false, item);
        let draft = Draft { sidecar: &sidecar, hidden: true, ..Draft::of(item.body()) };
        self.write_as(container, &Key { bytes, ..item.key() }, None, draft, (FIRST_NUMBER | version.0, version))
            .map(drop)
    }
}

fn sidecar(operation: Operation, is_set_aside: bool, item: &Item) -> Vec<u8> {
    [&[operation as u8, is_set_aside.into()][..], &item.number().to_be_bytes(), &item.version().0.to_be_bytes()]
        .concat()
}
