//! The one thread that commits: it takes all that is waiting, writes it as one batch with one fsync, publishes the new
//! snapshot, and only then answers. So no reader sees what a crash could take back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use fjall::PersistMode;
use tokio::sync::oneshot;

use super::group::{Group, Touched};
use super::janitor::{Chore, Report};
use super::snapshot::Published;
use super::{Durability, Shared};
use crate::engine::{Commit, Outcome};
use crate::{Error, Result};

const MAX_GROUP_BYTES: usize = 8 << 20;
/// These bound what has to be replayed after a crash.
const MAX_GENERATION_LOG_BYTES: usize = 128 << 20;
const MAX_GENERATION_AGE: Duration = Duration::from_secs(60);
/// Beyond this, commits wait for the janitor.
const MAX_FROZEN_GENERATIONS: usize = 2;
/// An idle store renews its snapshot, so that fjall can let go of old files.
const IDLE_PAUSE: Duration = Duration::from_secs(2);

pub(super) enum Request {
    Commit(Box<Commit>, oneshot::Sender<Result<Outcome>>),
    Settle(oneshot::Sender<Result<()>>),
    /// The janitor has a report.
    Wake,
    Stop,
}

pub(super) struct Committer {
    shared: Arc<Shared>,
    state: Published,
    touched: Touched,
    durability: Durability,
    janitor: Sender<Chore>,
    reports: Receiver<Report>,
    /// For each generation that is being written out, the oldest first: who waits for it.
    frozen: VecDeque<Vec<oneshot::Sender<Result<()>>>>,
    newest: Filling,
    max_entry_bytes: usize,
    /// After a failed write nothing more is taken, since the disk may differ from `state`.
    failure: Option<Error>,
}

/// How full the newest generation is.
#[derive(Default)]
struct Filling {
    entry_bytes: usize,
    log_bytes: usize,
    since: Option<Instant>,
}

impl Committer {
    pub fn new(
        shared: Arc<Shared>,
        state: Published,
        durability: Durability,
        max_entry_bytes: usize,
        (janitor, reports): (Sender<Chore>, Receiver<Report>),
    ) -> Committer {
        // Recovery may have put entries in the generation.
        let newest = Filling { since: Some(Instant::now()), ..Filling::default() };
        let (touched, frozen) = Default::default();
        Committer {
            shared,
            state,
            touched,
            durability,
            janitor,
            reports,
            frozen,
            newest,
            max_entry_bytes,
            failure: None,
        }
    }

    pub fn run(mut self, requests: &Receiver<Request>) {
        let mut next = None;
        loop {
            match next.take().map_or_else(|| requests.recv_timeout(IDLE_PAUSE), Ok) {
                Ok(Request::Commit(commit, reply)) => next = self.commit_group(*commit, reply, requests),
                Ok(Request::Settle(reply)) => self.freeze(vec![reply]),
                Ok(Request::Wake) => {}
                Err(RecvTimeoutError::Timeout) => self.publish(),
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            }
            let Filling { entry_bytes, log_bytes, since } = self.newest;
            if entry_bytes > self.max_entry_bytes
                || log_bytes > MAX_GENERATION_LOG_BYTES
                || since.is_some_and(|since| since.elapsed() > MAX_GENERATION_AGE)
            {
                self.freeze(Vec::new());
            }
            self.take_reports();
        }
    }

    /// Returns a request that it took from the queue and that is not a commit.
    fn commit_group(
        &mut self,
        first: Commit,
        reply: oneshot::Sender<Result<Outcome>>,
        requests: &Receiver<Request>,
    ) -> Option<Request> {
        if let Some(failure) = &self.failure {
            _ = reply.send(Err(failure.clone()));
            return None;
        }
        let mut group = Group::new(&mut self.state, &mut self.touched);
        let mut replies = vec![(reply, group.add(first, self.shared.clock.next()))];
        let mut other = None;
        while group.bytes < MAX_GROUP_BYTES && other.is_none() {
            match requests.try_recv() {
                Ok(Request::Commit(commit, reply)) => {
                    replies.push((reply, group.add(*commit, self.shared.clock.next())))
                }
                Ok(request) => other = Some(request),
                Err(_) => break,
            }
        }
        let (log_bytes, makes_garbage) = (group.bytes, group.makes_garbage);
        let (batch, entry_bytes) = group.finish();
        self.newest.entry_bytes += entry_bytes;
        self.newest.log_bytes += log_bytes;
        self.newest.since.get_or_insert_with(Instant::now);

        let mode = match self.durability {
            Durability::Sync => PersistMode::SyncData,
            Durability::Buffered => PersistMode::Buffer,
        };
        if let Err(error) = batch.durability(Some(mode)).commit() {
            self.fail(error.into());
            replies.iter_mut().for_each(|(_, outcome)| *outcome = Ok(Outcome::Unknown));
        }
        self.publish();
        replies.into_iter().for_each(|(reply, outcome)| _ = reply.send(outcome));
        self.shared.changed.send_replace(());
        if makes_garbage {
            _ = self.janitor.send(Chore::CollectGarbage);
        }
        other
    }

    fn publish(&mut self) {
        if self.failure.is_none() {
            self.state.stored = self.state.disk.database.snapshot();
            self.shared.publish(self.state.clone());
        }
    }

    /// Starts a new generation, and has the last written out.
    fn freeze(&mut self, waiting: Vec<oneshot::Sender<Result<()>>>) {
        self.newest = Filling::default();
        if let Some(failure) = &self.failure {
            return waiting.into_iter().for_each(|reply| _ = reply.send(Err(failure.clone())));
        }
        _ = self.janitor.send(Chore::WriteOut(self.state.generations[0].clone(), self.state.time));
        self.frozen.push_back(waiting);
        self.state.generations.insert(0, Arc::default());
    }

    /// Publishes the janitor's new run files, and forgets the generations that are now in them.
    fn take_reports(&mut self) {
        loop {
            let must_wait = self.frozen.len() > MAX_FROZEN_GENERATIONS;
            let Some(report) = (if must_wait { self.reports.recv().ok() } else { self.reports.try_recv().ok() }) else {
                return;
            };
            let mut waiting = Vec::new();
            self.state.runs = report.runs;
            if let Some(written) = report.generation {
                waiting = self.frozen.pop_front().unwrap_or_default();
                match written {
                    Ok(()) => drop(self.state.generations.pop()),
                    Err(error) => self.fail(error),
                }
            }
            self.publish();
            waiting.into_iter().for_each(|reply| _ = reply.send(self.failure.clone().map_or(Ok(()), Err)));
        }
    }

    fn fail(&mut self, error: Error) {
        if self.failure.is_none() {
            tracing::error!("writes are refused until the server is restarted: {error}");
            self.failure =
                Some(Error::Unavailable(format!("a write to the disk failed ({error}); restart the server")));
        }
    }
}
