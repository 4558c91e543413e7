//! The one committer: it takes all that is waiting, writes it as one batch with one fsync, publishes the new
//! snapshot, and only then answers. So no reader sees what a crash could take back.

mod loading;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fjall::PersistMode;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::group::{Group, Touched};
use super::janitor::{Frozen, Janitor, Report};
use super::keeper::Keeper;
use super::line::Line;
use super::load::{Reply, Step, Writer};
use super::paver::Paver;
use super::reclaimer::{Errand, Reclaimer, ReclaimerHandle};
use super::room::Room;
use super::runs::Runs;
use super::snapshot::Published;
use super::stored::Snapshots;
use super::witness::Witness;
use super::{Durability, Shared, closed};
use crate::engine::{Commit, Outcome};
use crate::{Error, Result, Stamp};

const MAX_GROUP_BYTES: usize = 8 << 20;
/// Sorting more than this at once would hold up a query for too long.
const MAX_GENERATION_BYTES: u64 = 48 << 20;
/// These bound what has to be replayed after a crash.
const MAX_GENERATION_LOG_BYTES: usize = 128 << 20;
const MAX_GENERATION_AGE: Duration = Duration::from_secs(60);
/// Beyond this, commits wait for the janitor.
const MAX_FROZEN_GENERATIONS: usize = 2;
/// An idle store renews its snapshot, so that fjall can let go of old files.
const IDLE_PAUSE: Duration = Duration::from_secs(2);
/// How often a busy store looks at the free space, and has what is retired released.
const TIDYING_INTERVAL: Duration = Duration::from_millis(100);
/// After this many quick groups of one commit, the committer is [lent](super::line). A slow disk would hold up a worker.
const LONE_COMMITS: u32 = 4;
const QUICK: Duration = Duration::from_millis(2);

pub(super) enum Request {
    Commit(Box<Commit>, Reply),
    Load(Step),
    Settle(oneshot::Sender<Result<()>>),
    Compact(oneshot::Sender<Result<()>>),
    /// The janitor has a report, or a borrower has given up.
    Wake,
    /// No snapshot that is open now is to hold compaction back.
    Renew(Sender<()>),
    Stop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Closing {
    Sound,
    Failed,
    /// Only this waits for a compaction, which may take minutes.
    ToReopen,
}

pub(super) struct Committer {
    shared: Arc<Shared>,
    state: Published,
    touched: Touched,
    durability: Durability,
    /// For each generation that is being written out, the oldest first: who waits for it.
    frozen: VecDeque<Vec<oneshot::Sender<Result<()>>>>,
    newest: Filling,
    max_entry_bytes: usize,
    room: Room,
    witness: Witness,
    paver: Paver,
    lone_commits: u32,
    /// What a borrower has met.
    failure: Option<Error>,
    next_tidying: Instant,
    next_health_check: Instant,
    /// The time of the last commit that was written without an fsync.
    unsynced: Option<Stamp>,
    /// The group after which the store last fell idle.
    rested_after: Option<u64>,
    janitor: (Sender<Frozen>, JoinHandle<()>),
    reports: Receiver<Report>,
    reclaimer: ReclaimerHandle,
    writer: Option<Writer>,
    snapshots: Snapshots,
    disk: Arc<Disk>,
}

/// How full the newest generation is.
#[derive(Default)]
struct Filling {
    entry_bytes: usize,
    log_bytes: usize,
    since: Option<Instant>,
}

impl Committer {
    /// Also starts the threads that do the upkeep.
    pub fn start(
        keeper: &Keeper,
        disk: Arc<Disk>,
        snapshots: Snapshots,
        runs: Runs,
        state: Published,
    ) -> Result<Committer> {
        let (shared, witness) = (&keeper.shared, Witness::open(&disk.folder)?);
        let ((to_janitor, frozen), (to_committer, reports)) = (channel(), channel());
        let janitor = Janitor::new(shared.clone(), runs, frozen, to_committer);
        Ok(Committer {
            janitor: (to_janitor, thread::Builder::new().name("janitor".into()).spawn(move || janitor.run())?),
            reclaimer: Reclaimer::start(shared.clone(), disk.clone())?,
            shared: shared.clone(),
            state,
            touched: Touched::default(),
            durability: keeper.durability,
            frozen: VecDeque::new(),
            // Recovery may have put entries in the generation.
            newest: Filling { since: Some(Instant::now()), ..Filling::default() },
            max_entry_bytes: (keeper.memory_bytes / 32).min(MAX_GENERATION_BYTES) as usize,
            room: Room::of(&disk),
            witness,
            paver: Paver::default(),
            lone_commits: 0,
            failure: None,
            next_tidying: Instant::now(),
            next_health_check: Instant::now(),
            unsynced: None,
            rested_after: None,
            reports,
            writer: None,
            snapshots,
            disk,
        })
    }

    /// Commits until it is stopped, or until a write fails. After a failure the disk may differ from `state`.
    pub fn run(mut self: Box<Self>, requests: &Receiver<Request>) -> (Box<Self>, Result<()>) {
        let (shared, mut next, mut was_commit) = (self.shared.clone(), None, false);
        loop {
            let lends = was_commit && self.lone_commits >= LONE_COMMITS;
            let patience = if lends { TIDYING_INTERVAL } else { self.witness.patience().unwrap_or(IDLE_PAUSE) };
            let request;
            (self, request) = match next.take() {
                Some(request) => (self, Ok(request)),
                None if lends => Line::lend(&shared, self, requests, patience),
                None => (self, requests.recv_timeout(patience)),
            };
            was_commit = matches!(request, Ok(Request::Commit(..)));
            if let Some(failure) = self.failure.take() {
                request.into_iter().for_each(|request| self.put_back(request));
                return (self, Err(failure));
            }
            let now = Instant::now();
            self.tidy(now);
            let served = match request {
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => break,
                Ok(request) => self.serve(request, requests).map(|other| next = other),
                Err(RecvTimeoutError::Timeout) => {
                    if patience == IDLE_PAUSE {
                        self.rest()
                    } else {
                        self.publish(0)
                    }
                    Ok(())
                }
            };
            if let Err(failure) = served.and_then(|()| self.keep_up(now)) {
                next.into_iter().for_each(|request| self.put_back(request));
                return (self, Err(failure));
            }
        }
        if let Some(time) = self.unsynced.filter(|_| self.disk.database.persist(PersistMode::SyncData).is_ok()) {
            self.witness.note(time);
        }
        (self, Ok(()))
    }

    /// Returns a further request that it took from the queue.
    fn serve(&mut self, request: Request, requests: &Receiver<Request>) -> Result<Option<Request>> {
        match request {
            Request::Commit(commit, reply) => return self.commit_group(*commit, reply, requests.try_iter()),
            Request::Load(step) => self.load(step)?,
            Request::Settle(reply) => self.freeze(vec![reply]),
            Request::Compact(reply) => self.reclaimer.send(Errand::Compact(reply)),
            Request::Renew(reply) => {
                self.publish(0);
                self.snapshots.pin_all_but_latest();
                _ = reply.send(());
            }
            Request::Wake | Request::Stop => {}
        }
        Ok(None)
    }

    fn tidy(&mut self, now: Instant) {
        if now >= self.next_tidying {
            self.next_tidying = now + TIDYING_INTERVAL;
            self.room.look(&self.disk);
            self.snapshots.oldest_live().into_iter().for_each(|oldest| self.reclaimer.send(Errand::Release(oldest)));
        }
    }

    fn keep_up(&mut self, now: Instant) -> Result<()> {
        self.witness.write_if_due(now);
        let is_old = self.newest.since.is_some_and(|since| now.saturating_duration_since(since) > MAX_GENERATION_AGE);
        if self.is_generation_full() || is_old && self.room.fits(self.newest.entry_bytes as u64) {
            self.freeze(Vec::new());
        }
        self.take_reports(MAX_FROZEN_GENERATIONS)?;
        // The files of a flush that failed may be what fills the disk, and then no commit would come to find out.
        if now >= self.next_health_check {
            self.next_health_check = now + IDLE_PAUSE;
            self.disk.check_health()?;
        }
        Ok(())
    }

    fn is_generation_full(&self) -> bool {
        self.newest.entry_bytes > self.max_entry_bytes || self.newest.log_bytes > MAX_GENERATION_LOG_BYTES
    }

    pub fn syncs(&self) -> bool {
        self.durability == Durability::Sync
    }

    /// Whether a borrower can commit without waiting for any upkeep.
    pub fn is_ready(&self) -> bool {
        self.failure.is_none() && !self.is_generation_full() && !self.disk.is_behind()
    }

    /// A borrower's commit. False means that the thread must take the committer back.
    pub fn commit_alone(&mut self, commit: Commit, reply: Reply) -> bool {
        // This stays after a panic, so that a state that was half changed is never published.
        self.failure = Some(closed());
        self.failure = self.commit_group(commit, reply, std::iter::empty()).err();
        self.failure.is_none() && self.lone_commits >= LONE_COMMITS
    }

    /// Ends the upkeep and every snapshot.
    pub fn close(self, closing: Closing) {
        let Committer { janitor: (frozen, janitor), reclaimer, disk, .. } = self;
        drop(frozen);
        _ = janitor.join();
        let is_alone = reclaimer.stop(closing == Closing::ToReopen);
        if is_alone
            && closing == Closing::Sound
            && let Err(error) = disk.shed_journal()
        {
            tracing::warn!(%error, "the journal stays, and the next start will replay it");
        }
    }

    /// Leaves a request that was taken from the queue for whoever serves it after a failure.
    fn put_back(&self, request: Request) {
        _ = self.shared.requests.send(request);
    }

    /// Returns a request that it took from the queue and that is not a commit.
    fn commit_group(
        &mut self,
        first: Commit,
        reply: Reply,
        mut queued: impl Iterator<Item = Request>,
    ) -> Result<Option<Request>> {
        let started = Instant::now();
        if let Err(failure) = self.disk.wait_for_turn() {
            _ = reply.send(Err(failure.clone()));
            return Err(failure);
        }
        let mut group = Group::new(&self.disk, &mut self.state, &mut self.touched);
        let add = |group: &mut Group<'_>, commit: Commit| {
            self.room.admit(&commit).and_then(|()| group.add(commit, self.shared.clock.next()))
        };
        let mut replies = vec![(reply, add(&mut group, first))];
        let mut other = None;
        while group.bytes < MAX_GROUP_BYTES && other.is_none() {
            match queued.next() {
                Some(Request::Commit(commit, reply)) => replies.push((reply, add(&mut group, *commit))),
                Some(request) => other = Some(request),
                None => break,
            }
        }
        let (log_bytes, makes_garbage) = (group.bytes, group.makes_garbage);
        self.newest.log_bytes += log_bytes + group.unmoved_bytes;
        let (batch, entry_bytes) = group.finish();
        self.newest.entry_bytes += entry_bytes;
        self.newest.since.get_or_insert_with(Instant::now);
        self.room.spend(log_bytes);
        self.disk.written_bytes.fetch_add(log_bytes as u64, Relaxed);

        let written = !batch.is_empty();
        let mode = match self.durability {
            Durability::Sync => PersistMode::SyncData,
            Durability::Buffered => PersistMode::Buffer,
        };
        if let Err(error) = batch.durability(Some(mode)).commit() {
            // fjall refuses a batch whole if an earlier write has failed.
            let (was_refused, failure) = (matches!(error, fjall::Error::Poisoned), Error::from(error));
            let outcome = if was_refused { Err(failure.clone()) } else { Ok(Outcome::Unknown) };
            replies.into_iter().for_each(|(reply, _)| _ = reply.send(outcome.clone()));
            other.into_iter().for_each(|request| self.put_back(request));
            return Err(failure);
        }
        self.publish(log_bytes);
        let is_lone = replies.len() == 1 && started.elapsed() < QUICK;
        self.lone_commits = if is_lone { self.lone_commits.saturating_add(1) } else { 0 };
        replies.into_iter().for_each(|(reply, outcome)| _ = reply.send(outcome));
        self.shared.changed.send_replace(());
        match self.durability {
            Durability::Sync if written => {
                self.witness.note(self.state.time);
                self.paver.follow(&self.disk, log_bytes);
            }
            Durability::Buffered if written => self.unsynced = Some(self.state.time),
            _ => {}
        }
        if makes_garbage {
            self.reclaimer.send(Errand::CollectGarbage);
        }
        Ok(other)
    }

    /// Full journals stay until every memtable that has a write from them is flushed, which no write now brings about.
    fn rest(&mut self) {
        self.publish(0);
        let database = &self.disk.database;
        if self.rested_after.replace(self.state.group) != Some(self.state.group)
            && database.journal_count() > 1
            && self.room.fits(database.write_buffer_size())
        {
            self.reclaimer.send(Errand::Flush);
        }
    }

    fn publish(&mut self, written_bytes: usize) {
        self.state.stored = self.snapshots.open(self.disk.database.snapshot(), written_bytes);
        self.shared.publish(self.state.clone());
    }

    /// Starts a new generation, and has the last written out.
    fn freeze(&mut self, waiting: Vec<oneshot::Sender<Result<()>>>) {
        self.newest = Filling::default();
        _ = self
            .janitor
            .0
            .send(Frozen::Generation { generation: self.state.generations[0].clone(), time: self.state.time });
        self.frozen.push_back(waiting);
        self.state.generations.insert(0, Arc::default());
    }

    /// Publishes the janitor's new run files, and forgets the generations that are now in them.
    fn take_reports(&mut self, most_frozen: usize) -> Result<()> {
        loop {
            let must_wait = self.frozen.len() > most_frozen;
            let Some(report) = (if must_wait { self.reports.recv().ok() } else { self.reports.try_recv().ok() }) else {
                return Ok(());
            };
            let mut waiting = Vec::new();
            self.state.runs = report.runs;
            if let Some(written) = report.generation {
                if let Err(failure) = written {
                    self.frozen.drain(..).flatten().for_each(|reply| _ = reply.send(Err(failure.clone())));
                    return Err(failure);
                }
                waiting = self.frozen.pop_front().unwrap_or_default();
                self.state.generations.pop();
            }
            self.publish(0);
            waiting.into_iter().for_each(|reply| _ = reply.send(Ok(())));
        }
    }
}
