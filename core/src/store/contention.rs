//! Keeps transactions that fight over one thing fast. Correctness never rests on it: the engine checks every condition.
//!
//! After a conflict, a transaction queues on what it conflicted over, and so does any that is about to write there.
//! If all it writes is that one item, it passes on its turn as soon as its commit is queued, and the next reads its
//! write ahead of the disk. So a hot item takes a whole queue of updates in one fsync, not one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, MutexGuard};

use crate::Result;
use crate::engine::{Change, Commit, Outcome, Subject, SubjectKind};
use crate::index::Entries;
use crate::transaction::subject_of;

#[derive(Default)]
pub(super) struct Contention {
    queues: Mutex<foldhash::HashMap<Subject, Arc<AsyncMutex<Chain>>>>,
    queue_count: AtomicUsize,
}

#[derive(Default)]
struct Chain {
    /// The last write that was queued.
    ahead: Option<Change>,
    /// Rises when a write fails, and with it all that were built on it.
    generation: u64,
}

impl Contention {
    /// Something that the commit writes and that others are queued on.
    pub fn contended(&self, commit: &Commit) -> Option<Subject> {
        if self.queue_count.load(Relaxed) == 0 {
            return None;
        }
        let queues = self.queues.lock();
        commit.changes.iter().find_map(|change| {
            let mut found = Some(subject_of(change)).filter(|subject| queues.contains_key(subject));
            change.touches(|kind, key| {
                found =
                    found.take().or(Some(Subject::new(kind, change.container.id, key))
                        .filter(|subject| queues.contains_key(subject)));
            });
            found
        })
    }

    pub fn join(&self, subject: Subject) -> Queue<'_> {
        let mut queues = self.queues.lock();
        let chain = queues.entry(subject.clone()).or_default().clone();
        self.queue_count.store(queues.len(), Relaxed);
        Queue { contention: self, subject, chain: Some(chain) }
    }
}

pub(super) struct Queue<'a> {
    contention: &'a Contention,
    subject: Subject,
    /// Taken when the queue is left, so that the count of its users changes only under the table's lock.
    chain: Option<Arc<AsyncMutex<Chain>>>,
}

impl Queue<'_> {
    pub async fn turn(&self) -> Turn<'_> {
        let chain = self.chain.as_deref().expect("a queue has its chain until it is left");
        Turn { subject: &self.subject, chain, guard: chain.lock().await }
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        let mut queues = self.contention.queues.lock();
        if self.chain.take().is_some_and(|chain| Arc::strong_count(&chain) == 2) {
            queues.remove(&self.subject);
            self.contention.queue_count.store(queues.len(), Relaxed);
        }
    }
}

pub(super) struct Turn<'a> {
    subject: &'a Subject,
    chain: &'a AsyncMutex<Chain>,
    guard: MutexGuard<'a, Chain>,
}

impl Turn<'_> {
    pub fn ahead(&self) -> Option<&Change> {
        self.guard.ahead.as_ref()
    }

    pub async fn commit<F: Future<Output = Result<Outcome>>>(
        mut self,
        commit: Commit,
        submit: impl FnOnce(Commit) -> F,
    ) -> Result<Outcome> {
        let moves_claims = commit.marks.iter().any(|(subject, _)| subject.kind == SubjectKind::Claim);
        match commit.changes.as_slice() {
            [] => {}
            [only] if !moves_claims && only.item().ends().is_none() && subject_of(only) == *self.subject => {
                let Change { container, before, after, note, .. } = only;
                let (container, before, after, note) = (container.clone(), before.clone(), after.clone(), note.clone());
                self.guard.ahead = Some(Change { container, before, after, note, entries: Entries::default() });
            }
            _ => {
                self.guard.ahead = None;
                return submit(commit).await;
            }
        }
        let generation = self.guard.generation;
        let pending = submit(commit);
        drop(self.guard);
        let outcome = pending.await;
        if !matches!(outcome, Ok(Outcome::Committed(_))) {
            let mut chain = self.chain.lock().await;
            if chain.generation == generation {
                *chain = Chain { ahead: None, generation: generation + 1 };
            }
        }
        outcome
    }
}
