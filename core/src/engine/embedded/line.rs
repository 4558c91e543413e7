//! The way from a commit to the committer.
//!
//! Commits queue for the committer's thread. But waking it, and being woken by it, takes half as long as a fast fsync.
//! So while small commits come one at a time, the thread leaves the committer here, and each is made by the worker that
//! brought it. A second commit, or any other request, calls the thread back.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SendError, Sender};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::Shared;
use super::committer::{Committer, Request};
use super::load::Reply;
use crate::engine::Commit;

const MAX_CHANGES: usize = 8;
const MAX_ITEM_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Line {
    state: Mutex<State>,
    /// Locked after `state`, if both are.
    lent: Mutex<Option<Box<Committer>>>,
}

#[derive(Default)]
enum State {
    #[default]
    Queueing,
    /// The committer is lent, and every earlier commit has been made.
    Free {
        syncs: bool,
    },
    /// It waits for a task of its own. So the task that brought it can first bring more, and goes on reading meanwhile.
    Held(Box<Commit>, Reply),
    Busy,
}

impl State {
    fn call_back(&mut self, requests: &Sender<Request>) {
        if let State::Held(commit, reply) = std::mem::take(self) {
            _ = requests.send(Request::Commit(commit, reply));
        }
    }
}

impl Line {
    /// Requests are served in the order in which they are given here.
    pub fn join(shared: &Arc<Shared>, request: Request) -> Result<(), SendError<Request>> {
        let mut state = shared.line.state.lock();
        let runtime = || Handle::try_current().ok().filter(|runtime| runtime.metrics().num_workers() > 1);
        match (&*state, request) {
            (&State::Free { syncs }, Request::Commit(commit, reply))
                if is_small(&commit)
                    && let Some(runtime) = runtime() =>
            {
                *state = State::Held(commit, reply);
                drop(state);
                runtime.spawn(commit_held(shared.clone(), syncs));
                Ok(())
            }
            (_, request) => {
                state.call_back(&shared.requests);
                shared.requests.send(request)
            }
        }
    }

    /// Lends the committer until a request is queued, and for `time` at most.
    pub fn lend(
        shared: &Shared,
        committer: Box<Committer>,
        requests: &Receiver<Request>,
        time: Duration,
    ) -> (Box<Committer>, Result<Request, RecvTimeoutError>) {
        let Line { state, lent } = &shared.line;
        {
            let mut state = state.lock();
            if let Ok(request) = requests.try_recv() {
                return (committer, Ok(request));
            }
            *state = State::Free { syncs: committer.syncs() };
            *lent.lock() = Some(committer);
        }
        let request = requests.recv_timeout(time);
        state.lock().call_back(&shared.requests);
        (lent.lock().take().expect("only its thread takes the committer"), request)
    }
}

fn is_small(commit: &Commit) -> bool {
    let items = commit.changes.iter().flat_map(|change| change.before.iter().chain(&change.after));
    commit.catalog.is_none()
        && commit.fills.is_empty()
        && commit.changes.len() <= MAX_CHANGES
        && items.map(|item| item.size_bytes()).sum::<usize>() <= MAX_ITEM_BYTES
}

async fn commit_held(shared: Arc<Shared>, syncs: bool) {
    if syncs {
        rouse_another_worker().await;
    }
    let mut state = shared.line.state.lock();
    if !matches!(*state, State::Held(..)) {
        return;
    }
    let mut lent = shared.line.lent.lock();
    let Some(committer) = lent.as_mut().filter(|committer| committer.is_ready()) else {
        return state.call_back(&shared.requests);
    };
    let State::Held(commit, reply) = std::mem::replace(&mut *state, State::Busy) else { return };
    drop(state);
    let stays_lent = committer.commit_alone(*commit, reply);
    drop(lent);
    let mut state = shared.line.state.lock();
    if !stays_lent {
        _ = shared.requests.send(Request::Wake);
    } else if matches!(*state, State::Busy) {
        *state = State::Free { syncs };
    }
}

/// Somebody must watch the sockets during the fsync. Tokio wakes a sleeping worker for a task that wakes itself.
async fn rouse_another_worker() {
    let mut has_woken = false;
    let wake_once = |task: &mut std::task::Context<'_>| match std::mem::replace(&mut has_woken, true) {
        true => Poll::Ready(()),
        false => {
            task.waker().wake_by_ref();
            Poll::Pending
        }
    };
    std::future::poll_fn(wake_once).await
}
