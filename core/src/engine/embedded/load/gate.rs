//! A load's log numbers are written into its files, so nothing else may change its containers until it is stored.

use std::sync::Arc;

use parking_lot::RwLock;

use super::super::Shared;
use super::super::committer::Request;
use super::super::line::Line;
use super::{Passage, Reply, Step};
use crate::catalog::ContainerId;
use crate::engine::Commit;

#[derive(Default)]
pub(in super::super) struct Gate(RwLock<Option<Shut>>);

struct Shut {
    containers: Vec<ContainerId>,
    waiting: Vec<(Commit, Reply)>,
}

impl Shut {
    fn holds_up(&self, commit: &Commit) -> bool {
        let written = commit.changes.iter().map(|change| change.container.id);
        let filled = commit.fills.iter().map(|fill| fill.container.id);
        let altered = commit.catalog.iter().flat_map(|change| change.containers.iter().copied());
        !commit.loads.is_empty() || written.chain(filled).chain(altered).any(|id| self.containers.contains(&id))
    }
}

impl Gate {
    /// Queues the commit, now or when the gate opens. False if the store is closed.
    #[inline]
    pub fn admit(shared: &Arc<Shared>, commit: Commit, reply: Reply) -> bool {
        // The lock is held while the commit is queued, so that a load cannot come in between.
        let shut = shared.gate.0.read();
        if shut.is_none() && commit.loads.is_empty() {
            return Line::join(shared, Request::Commit(Box::new(commit), reply)).is_ok();
        }
        drop(shut);
        // What is not queued may hold a passage, which must not be dropped under the lock.
        let unqueued = queue(shared, &mut shared.gate.0.write(), commit, reply);
        unqueued.is_none()
    }

    pub(super) fn open(shared: &Arc<Shared>) {
        let mut shut = shared.gate.0.write();
        let waiting = shut.take().into_iter().flat_map(|shut| shut.waiting);
        let unqueued: Vec<_> = waiting.map(|(commit, reply)| queue(shared, &mut shut, commit, reply)).collect();
        drop(shut);
        drop(unqueued);
    }
}

/// Gives the request back if the store is closed.
fn queue(shared: &Arc<Shared>, shut: &mut Option<Shut>, commit: Commit, reply: Reply) -> Option<Request> {
    if let Some(shut) = shut.as_mut().filter(|shut| shut.holds_up(&commit)) {
        shut.waiting.push((commit, reply));
        return None;
    }
    let request = if commit.loads.is_empty() {
        Request::Commit(Box::new(commit), reply)
    } else {
        *shut =
            Some(Shut { containers: commit.loads.iter().map(|load| load.container.id).collect(), waiting: Vec::new() });
        Request::Load(Step::Begin(Box::new(commit), reply, Passage(shared.clone())))
    };
    Line::join(shared, request).err().map(|unsent| unsent.0)
}
