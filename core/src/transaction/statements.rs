//! What a transaction of several statements may need: a newer snapshot for each, and a way to take some back.

use byteview::ByteView;

use super::Transaction;
use crate::engine::{Condition, Subject};
use crate::item::Draft;
use crate::load::Loaded;
use crate::value::RecordRef;
use crate::{Container, Result};

/// A point in a transaction. The default is its start.
#[derive(Clone, Debug, Default)]
pub struct Savepoint {
    steps: usize,
    loads: usize,
    conditions: usize,
    /// Nothing if there were no marks yet.
    mark_changes: Option<usize>,
    memory_bytes: usize,
}

/// Each mark that was set since the first savepoint, with what it was before.
pub(super) type MarkChanges = Option<Vec<(Subject, Option<Option<ByteView>>)>>;

impl Transaction {
    /// Goes on from the latest snapshot, with its own writes. Each of those must still replace the version that it
    /// read. Only for a transaction that [ignores read conflicts](Transaction::ignore_read_conflicts).
    pub fn refresh(&mut self) -> Result<()> {
        let snapshot = self.engine.exact_snapshot()?;
        let (last, loads) = Loaded::parts(self.snapshot.clone());
        self.has_refreshed |= !std::sync::Arc::ptr_eq(&snapshot, &last);
        self.reader.move_to(Loaded::over(snapshot, loads), self.engine.clock().now());
        Ok(())
    }

    /// Vouches that the following bodies for this version of the container fit its layout already.
    pub fn trust_layout(&mut self, container: &Container) {
        self.trusted = Some((container.id, container.version));
    }

    /// Inserts into a staged container without looking. The caller vouches that the bodies fit its layout, and that no
    /// key among them has been written or is being written.
    pub fn load<'a>(&mut self, container: &Container, bodies: impl Iterator<Item = RecordRef<'a>>) -> Result<()> {
        let container = self.catalog().current(container)?.clone();
        assert!(container.staged && container.layout.is_some(), "only its maker can vouch for a container's keys");
        let mut keyed = bodies.map(|body| Ok((container.key_of(body)?, body))).collect::<Result<Vec<_>>>()?;
        // An engine takes neighbouring keys faster.
        keyed.sort_unstable_by(|left, right| left.0.bytes().cmp(right.0.bytes()));
        keyed.iter().try_for_each(|(key, body)| self.write(&container, key, None, Draft::of(*body)).map(drop))
    }

    pub fn savepoint(&mut self) -> Savepoint {
        let (mark_changes, memory_bytes) = (Some(self.mark_changes.get_or_insert_default().len()), self.size_bytes());
        let (pending, loads) = (self.pending(), Loaded::loads_in(&*self.snapshot).len());
        let (steps, conditions) = (pending.overlay.step_count(), pending.conditions.len());
        Savepoint { steps, loads, conditions, mark_changes, memory_bytes }
    }

    /// Takes back the writes since the savepoint. Later savepoints are void.
    pub fn roll_back_to(&mut self, savepoint: &Savepoint) {
        self.pending().overlay.truncate(savepoint.steps);
        let (stored, mut loads) = Loaded::parts(self.snapshot.clone());
        if loads.len() > savepoint.loads {
            let gone = loads.split_off(savepoint.loads);
            self.reader.move_to(Loaded::over(stored, loads), self.now());
            // What was read in those loads will never be stored.
            let was_loaded = |condition: &mut Condition| gone.iter().any(|load| load.is_needed_for(condition));
            self.pending().conditions.extract_if(savepoint.conditions.., was_loaded).for_each(drop);
        }
        self.memory.shrink(self.size_bytes().saturating_sub(savepoint.memory_bytes));
        let Some((changes, kept)) = self.mark_changes.as_mut().zip(savepoint.mark_changes) else {
            (self.marks, self.mark_changes) = Default::default();
            return;
        };
        for (subject, before) in changes.drain(kept..).rev() {
            match before {
                Some(value) => self.marks.insert(subject, value),
                None => self.marks.remove(&subject),
            };
        }
    }

    pub(super) fn set_mark(&mut self, subject: Subject, value: Option<ByteView>) {
        if let Some(changes) = &mut self.mark_changes {
            changes.push((subject.clone(), self.marks.get(&subject).cloned()));
        }
        self.marks.insert(subject, value);
    }
}
