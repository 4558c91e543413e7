//! The one thread that commits: it takes all that is waiting, writes it as one batch with one fsync, publishes the new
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
use super::load::{Step, Writer};
use super::reclaimer::{Errand, Reclaimer, ReclaimerHandle};
use super::room::Room;
use super::runs::Runs;
use super::snapshot::Published;
use super::stored::Snapshots;
use super::witness::Witness;
use super::{Durability, Shared};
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

pub(super) enum Request {
    Commit(Box<Commit>, oneshot::Sender<Result<Outcome>>),
    Load(Step),
    Settle(oneshot::Sender<Result<()>>),
    Compact(oneshot::Sender<Result<()>>),
    /// The janitor has a report.
    Wake,
    /// No snapshot that is open now is to hold compaction back.
    Renew(Sender<()>),
    Stop,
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
            unsynced: None,
            rested_after: None,
            reports,
            writer: None,
            snapshots,
            disk,
        })
    }

    /// Commits until it is stopped, or until a write fails. After a failure the disk may differ from `state`.
    pub fn run(&mut self, requests: &Receiver<Request>) -> Result<()> {
        let (mut next, mut next_health_check, mut next_tidying) = (None, Instant::now(), Instant::now());
        loop {
            let patience = self.witness.patience().unwrap_or(IDLE_PAUSE);
            let request = next.take().map_or_else(|| requests.recv_timeout(patience), Ok);
            let now = Instant::now();
            if now >= next_tidying {
                next_tidying = now + TIDYING_INTERVAL;
                self.room.look(&self.disk);
                self.snapshots
                    .oldest_live()
                    .into_iter()
                    .for_each(|oldest| self.reclaimer.send(Errand::Release(oldest)));
            }
            match request {
                Ok(Request::Commit(commit, reply)) => next = self.commit_group(*commit, reply, requests)?,
                Ok(Request::Load(step)) => self.load(step)?,
                Ok(Request::Settle(reply)) => self.freeze(vec![reply]),
                Ok(Request::Compact(reply)) => self.reclaimer.send(Errand::Compact(reply)),
                Ok(Request::Wake) => {}
                Ok(Request::Renew(reply)) => {
                    self.publish(0);
                    self.snapshots.pin_all_but_latest();
                    _ = reply.send(());
                }
                Err(RecvTimeoutError::Timeout) if patience == IDLE_PAUSE => self.rest(),
                Err(RecvTimeoutError::Timeout) => self.publish(0),
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => break,
            }
            self.witness.write_if_due(now);
            let Filling { entry_bytes, log_bytes, since } = self.newest;
            if entry_bytes > self.max_entry_bytes
                || log_bytes > MAX_GENERATION_LOG_BYTES
                || since.is_some_and(|since| now.saturating_duration_since(since) > MAX_GENERATION_AGE)
                    && self.room.fits(entry_bytes as u64)
            {
                self.freeze(Vec::new());
            }
            let mut health = self.take_reports(MAX_FROZEN_GENERATIONS);
            // The files of a flush that failed may be what fills the disk, and then no commit would come to find out.
            if now >= next_health_check {
                (health, next_health_check) = (health.and_then(|()| self.disk.check_health()), now + IDLE_PAUSE);
            }
            if health.is_err() {
                next.into_iter().for_each(|request| self.put_back(request));
                return health;
            }
        }
        if let Some(time) = self.unsynced.filter(|_| self.disk.database.persist(PersistMode::SyncData).is_ok()) {
            self.witness.note(time);
        }
        Ok(())
    }

    /// Ends the upkeep and every snapshot. Unless `reopens`, it does not wait for a compaction, which may take minutes.
    pub fn close(self, reopens: bool) {
        let Committer { janitor: (frozen, janitor), reclaimer, .. } = self;
        drop(frozen);
        _ = janitor.join();
        reclaimer.stop(reopens);
    }

    /// Leaves a request that was taken from the queue for whoever serves it after a failure.
    fn put_back(&self, request: Request) {
        _ = self.shared.requests.send(request);
    }

    /// Returns a request that it took from the queue and that is not a commit.
    fn commit_group(
        &mut self,
        first: Commit,
        reply: oneshot::Sender<Result<Outcome>>,
        requests: &Receiver<Request>,
    ) -> Result<Option<Request>> {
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
            match requests.try_recv() {
                Ok(Request::Commit(commit, reply)) => replies.push((reply, add(&mut group, *commit))),
                Ok(request) => other = Some(request),
                Err(_) => break,
            }
        }
        let (log_bytes, makes_garbage) = (group.bytes, group.makes_garbage);
        let (batch, entry_bytes) = group.finish();
        self.newest.entry_bytes += entry_bytes;
        self.newest.log_bytes += log_bytes;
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
        replies.into_iter().for_each(|(reply, outcome)| _ = reply.send(outcome));
        self.shared.changed.send_replace(());
        match self.durability {
            Durability::Sync if written => self.witness.note(self.state.time),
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
