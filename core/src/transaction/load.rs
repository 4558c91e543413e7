//! A transaction's [loads](crate::load). Its later reads and writes see their rows, and a savepoint can take them back.

use std::sync::Arc;

use super::Transaction;
use crate::catalog::Order;
use crate::charge::Work;
use crate::engine::{Condition, Subject, SubjectKind};
use crate::load::{Load, Loaded, Loading, Scratch, Standing};
use crate::throughput::Growth;
use crate::{Container, Error, Item, Result};

/// Why a load was not taken.
pub struct RefusedLoad {
    pub error: Error,
    /// The first row that is to blame, if one is, with its number.
    pub row: Option<(u64, Item)>,
}

impl From<Error> for RefusedLoad {
    fn from(error: Error) -> RefusedLoad {
        RefusedLoad { error, row: None }
    }
}

impl Transaction {
    /// Nothing unless the engine takes loads, and the container is in key order and has no expiry. Only for a
    /// transaction from [`crate::Store::begin`].
    pub fn begin_load(&self, container: &Container) -> Result<Option<Loading>> {
        self.budget().caller().check_may_write()?;
        let container = self.catalog().current(container)?;
        if !self.engine.takes_loads() || container.order != Order::Key || !container.expiry.is_off() {
            return Ok(None);
        }
        container.ranges.iter().try_for_each(|range| self.visit_hashes(container, &range.hashes()))?;
        // The rows are one request, which is not throttled halfway.
        self.budget().carry_on();
        Ok(Some(Loading::new(container.clone(), Scratch::new(self.budget())?, self.engine.clone())))
    }

    /// Inserts the rows. After a refusal some may have been, so the transaction must go back to a savepoint, or end.
    pub fn add_load(&mut self, mut load: Load) -> Result<(), RefusedLoad> {
        let container = self.catalog().current(&load.container)?.clone();
        if container.version != load.container.version {
            return Err(Error::Conflict.into());
        }
        let (mut doubtful, first_duplicate) = self.doubtful_rows(&load)?;
        doubtful.extend(first_duplicate);
        let taken = if doubtful.is_empty() { Vec::new() } else { load.take_out(&doubtful, self.budget())? };
        for (range, milliunits) in container.ranges.iter().zip(&load.milliunits) {
            self.visit_hashes(&container, &range.hashes())?;
            self.budget().pay(Work::Priced { milliunits: *milliunits });
        }
        let (stored, mut loads) = Loaded::parts(self.snapshot.clone());
        load.checked = stored.stats(&container)?;
        loads.extend((load.rows > 0).then(|| Arc::new(load)));
        self.reader.move_to(Loaded::over(stored, loads), self.now());

        // An ordinary insertion sorts these out, and tells just what is wrong with a duplicate.
        self.trust_layout(&container);
        for (row, item) in taken {
            if let Err(error) = self.insert(&container, item.body()) {
                return Err(RefusedLoad { error, row: Some((row, item)) });
            }
        }
        first_duplicate.map_or(Ok(()), |_| Err(Error::Conflict.into()))
    }

    /// The rows with a key or a claim that the transaction has dealt with before, and the first other duplicate.
    fn doubtful_rows(&self, load: &Load) -> Result<(foldhash::HashSet<u64>, Option<u64>)> {
        let (container, known) = (&load.container, self.known_subjects());
        let (mut doubtful, mut first_duplicate) = (foldhash::HashSet::default(), None::<u64>);
        let limit = self.budget().governor().policy().logical_partition_bytes;
        let may_fill_partition = self.snapshot.stats(container)?.bytes + load.bytes > limit;
        let (mut growth, mut partition, mut memory) = (Growth::default(), Vec::new(), self.budget().memory());
        load.survey(&self.snapshot, |kind, record, standing| {
            self.budget().tick()?;
            let is_known = !known.is_empty() && known.contains(&Subject::new(kind, container.id, record.key));
            if is_known && standing != Standing::Repeated {
                memory.grow(2 * size_of::<u64>())?;
                doubtful.insert(record.row);
            } else if standing != Standing::Free {
                first_duplicate = Some(first_duplicate.map_or(record.row, |first| first.min(record.row)));
            } else if may_fill_partition && kind == SubjectKind::Item {
                let item = Item::from_bytes(record.value.into())?;
                if partition != item.partition_bytes() {
                    (growth, partition) = (Growth::default(), item.partition_bytes().to_vec());
                }
                self.check_room(&mut growth, container, &item, None)?;
            }
            Ok(())
        })?;
        Ok((doubtful, first_duplicate))
    }

    /// The items and claims that it has written, or that its commit depends on.
    fn known_subjects(&self) -> foldhash::HashSet<Subject> {
        let pending = self.pending();
        let read = pending.conditions.iter().filter_map(|condition| match condition {
            Condition::Version { container, key, .. } => Some(Subject::new(SubjectKind::Item, *container, key.bytes())),
            Condition::Mark(subject, _) => Some(subject.clone()),
            Condition::Unchanged(_) => None,
        });
        pending.overlay.subjects().chain(self.marks.keys()).cloned().chain(read).collect()
    }
}
