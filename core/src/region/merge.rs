//! Writes in several regions.
//!
//! A transaction runs on what its region sees. Its changes are then made again on the latest state, where each one
//! that meets an unseen write is settled by the container's policy, and that result is what is committed. So there is
//! still one durable log, and every region ends at its end. Until the result arrives, a region shows its own write.

use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::MutexGuard;

use super::conflict::Operation;
use super::replica::Replica;
use super::view::{Purpose, RegionView, is_conflict_free};
use super::{ConflictPolicy, Regions};
use crate::catalog::{Container, ContainerId, Order};
use crate::engine::{Change, Commit, Committed, Condition, Outcome, Snapshot};
use crate::item::Draft;
use crate::transaction::by_itself;
use crate::value::compare_numbers;
use crate::{Budget, Item, Key, Result, Store, Transaction};

/// Logical partitions share this many locks, one for each bit of a mask.
pub(super) const LOCKS: usize = u64::BITS as usize;

/// One request's attempts to write in a region.
///
/// The engine cannot check a transaction against writes that only its region sees. So the attempt that counts runs
/// under the locks of the partitions that it writes, which an attempt before it has found out.
pub(crate) struct Merger<'a> {
    regions: &'a Regions,
    replica: Arc<Mutex<Replica>>,
    held: u64,
    guards: Vec<MutexGuard<'a, ()>>,
}

/// An item as its region goes on to see it.
type Shown = (Arc<Container>, Key, Option<Item>);

impl<'a> Merger<'a> {
    pub(super) fn new(regions: &'a Regions, replica: Arc<Mutex<Replica>>) -> Merger<'a> {
        Merger { regions, replica, held: 0, guards: Vec::new() }
    }

    pub fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        let mut replica = self.replica.lock();
        let latest = self.regions.engine.snapshot()?;
        Ok(Arc::new(replica.view(&latest)?.with_latest(latest, Purpose::Writing)))
    }

    /// After a conflict the transaction is to run again.
    pub async fn commit(&mut self, store: &Store, commit: Commit) -> Result<Outcome> {
        let needed = commit.changes.iter().fold(self.held, |mask, change| mask | 1 << lock_of(change));
        if needed != self.held {
            self.lock(needed).await;
            return Ok(Outcome::Conflict(None));
        }
        let is_small = commit.changes.len() <= 8;
        let merge = || self.merge(commit, &store.budget());
        let Merged { commit, shown, keeps_conflicts } = if is_small { merge() } else { store.blocking(merge).await }?;
        let committed = if commit.changes.is_empty() && commit.marks.is_empty() {
            Committed { time: commit.snapshot.time(), ..Committed::default() }
        } else {
            match store.submit(commit).await? {
                Outcome::Committed(committed) => committed,
                Outcome::Conflict(_) => return Ok(Outcome::Conflict(None)),
                Outcome::Unknown => return Ok(Outcome::Unknown),
            }
        };
        let mut replica = self.replica.lock();
        let latest = self.regions.engine.snapshot()?;
        for (container, key, item) in shown {
            replica.keep(container.id, key, item, committed.time, latest.stats(&container)?);
        }
        if keeps_conflicts {
            self.regions.new_conflicts.notify_one();
        }
        Ok(Outcome::Committed(committed))
    }

    /// Locks are always taken in one order.
    async fn lock(&mut self, mask: u64) {
        self.guards.clear();
        for (bit, lock) in self.regions.partition_locks.iter().enumerate() {
            if mask & 1 << bit != 0 {
                self.guards.push(lock.lock().await);
            }
        }
        self.held = mask;
    }

    fn merge(&self, mut commit: Commit, budget: &Budget) -> Result<Merged> {
        let latest = RegionView::latest_under(&*commit.snapshot).expect("a merger's transaction reads its view");
        let catalog = latest.catalog().clone();
        let stays = |id: ContainerId| catalog.container_by_id(id).is_none_or(|container| is_conflict_free(container));
        let mut transaction = Transaction::begin_on(&self.regions.engine, latest.clone(), budget);
        transaction.skip_checks(true);
        let mut shown = Vec::new();
        for change in commit.changes.extract_if(.., |change| !stays(change.container.id)) {
            let container = catalog.current(&change.container)?.clone();
            let item = settle(&mut transaction, &container, &change)?;
            shown.push((container, change.item().key(), item));
        }
        let rows = commit.changes.iter().filter(|change| change.container.schema.is_some());
        shown.extend(rows.map(|change| (change.container.clone(), change.item().key(), change.after.clone())));

        commit.snapshot = latest;
        commit.marks.retain(|(subject, _)| stays(subject.container));
        commit.shapes.retain(|(container, _)| stays(*container));
        commit.conditions.retain(|condition| match condition {
            Condition::Version { container, .. } => stays(*container),
            Condition::Mark(subject, _) | Condition::Unchanged(subject) => stays(subject.container),
        });
        let mut keeps_conflicts = false;
        if let Some(settled) = transaction.into_commit(true) {
            keeps_conflicts = settled.changes.iter().any(|change| change.item().is_hidden());
            commit.conditions.extend(settled.conditions);
            commit.changes.extend(settled.changes);
            commit.marks.extend(settled.marks);
            commit.shapes.extend(settled.shapes);
        }
        Ok(Merged { commit, shown, keeps_conflicts })
    }
}

struct Merged {
    commit: Commit,
    shown: Vec<Shown>,
    keeps_conflicts: bool,
}

fn lock_of(change: &Change) -> u64 {
    foldhash::fast::FixedState::default().hash_one((change.container.id, change.item().hash())) % LOCKS as u64
}

/// Makes one of a region's changes on the latest state, unless it loses. Returns the item that the region is to show.
fn settle(transaction: &mut Transaction, container: &Arc<Container>, change: &Change) -> Result<Option<Item>> {
    let (incoming, key) = (change.item(), change.item().key());
    let mut stored = transaction.stored(container, &key)?;
    let was_seen = stored.as_ref().map(Item::version) == change.before.as_ref().map(Item::version);
    let current = stored.clone().and_then(|item| by_itself(container, item, transaction.now()));
    let operation = match &change.before {
        _ if change.after.is_none() => Operation::Delete,
        Some(before) if before.number() == incoming.number() => Operation::Replace,
        _ => Operation::Create,
    };
    if !was_seen && (current.is_some() || operation == Operation::Replace) {
        let wins = match (&container.conflict_policy, &current) {
            (ConflictPolicy::Keep, _) if container.order == Order::Insertion => {
                transaction.keep_conflict(container, operation, incoming)?;
                false
            }
            (_, None) => false,
            (policy, Some(current)) => operation == Operation::Delete || outranks(policy, incoming, current),
        };
        if !wins {
            return Ok(change.after.clone());
        }
    }
    // A creation that wins over another takes that one's place; otherwise it is a new item.
    let is_new = operation == Operation::Create && (was_seen || current.is_none());
    if let Some(gone) = stored.take_if(|_| is_new || operation == Operation::Delete) {
        transaction.erase(container, gone)?;
    }
    let stamps = (stored.as_ref().unwrap_or(incoming).number(), incoming.version());
    let write = |after: &Item| transaction.write_as(container, &key, stored, Draft::of(after.body()), stamps);
    let written = change.after.as_ref().map(write).transpose()?;
    if was_seen {
        transaction.note(&change.note);
    }
    Ok(written)
}

fn outranks(policy: &ConflictPolicy, incoming: &Item, current: &Item) -> bool {
    let by_path = match policy {
        ConflictPolicy::LastWriterWins(Some(path)) => {
            let [new, old] = [incoming, current].map(|item| path.get(item.body()).filter(|at| at.as_f64().is_some()));
            new.zip(old).map_or(Some(new.is_some().cmp(&old.is_some())), |(new, old)| compare_numbers(new, old))
        }
        _ => None,
    };
    by_path.unwrap_or(std::cmp::Ordering::Equal).then(incoming.version().cmp(&current.version())).is_gt()
}
