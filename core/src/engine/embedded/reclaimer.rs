//! The thread that gives space back: it removes dropped data, trims the log, and compacts what is mostly dead.
//!
//! fjall compacts only as new writes arrive, so by itself a store that has been emptied would stay large.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fjall::{AbstractTree, Keyspace, OwnedWriteBatch};
use tokio::sync::oneshot;

use super::Shared;
use super::committer::Request;
use super::disk::Disk;
use super::layout::{self, CONTAINER_BYTES, Space, key_in, meta};
use super::releaser::Releaser;
use super::room::Room;
use super::snapshot::Published;
use crate::bytes::take_u64;
use crate::catalog::{Container, ContainerId};
use crate::engine::{Commit, Condition, Subject, SubjectKind};
use crate::partition::RangeId;
use crate::{ByteRange, Error, Result, Stamp};

const INTERVAL: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(10);
const REMOVAL_BATCH_KEYS: usize = 10_000;
const LEAST_COMPACTED_BYTES: u64 = 1 << 20;
/// Rewriting a keyspace holds up fjall's own compactions, and so in the end writes. A large one therefore waits for a
/// round in which little was written. Until then those compactions remove what is dead, bit by bit.
const LARGE_BYTES: u64 = 256 << 20;
const QUIET_BYTES: u64 = 16 << 20;
/// fjall keeps fewer, unless a compaction has dropped the last write of a keyspace that gets no others.
const MAX_JOURNALS: usize = 5;

pub(super) enum Errand {
    CollectGarbage,
    Flush,
    /// With the sequence number of the oldest snapshot.
    Release(u64),
    /// However little there is to gain.
    Compact(oneshot::Sender<Result<()>>),
}

#[derive(Default)]
struct Flags {
    is_stopping: AtomicBool,
    is_compacting: AtomicBool,
}

pub(super) struct ReclaimerHandle {
    errands: Sender<Errand>,
    flags: Arc<Flags>,
    thread: JoinHandle<()>,
}

impl ReclaimerHandle {
    pub fn send(&self, errand: Errand) {
        _ = self.errands.send(errand);
    }

    /// fjall cannot cut a compaction short. One that is left running holds the folder until the process ends.
    /// Returns whether the thread has ended.
    pub fn stop(self, waits_for_compaction: bool) -> bool {
        const PATIENCE: Duration = Duration::from_secs(2);
        let (ReclaimerHandle { errands, flags, thread }, started) = (self, Instant::now());
        flags.is_stopping.store(true, SeqCst);
        drop(errands);
        while !waits_for_compaction && flags.is_compacting.load(SeqCst) {
            if started.elapsed() > PATIENCE {
                return false;
            }
            thread::sleep(PAUSE);
        }
        thread.join().is_ok()
    }
}

pub(super) struct Reclaimer {
    shared: Arc<Shared>,
    disk: Arc<Disk>,
    flags: Arc<Flags>,
    /// Up to where each log has been trimmed, so that the next trim need not walk over its tombstones.
    trimmed: foldhash::HashMap<(ContainerId, RangeId), u64>,
    was_quiet: bool,
}

impl Reclaimer {
    pub fn start(shared: Arc<Shared>, disk: Arc<Disk>) -> Result<ReclaimerHandle> {
        let ((errands, queue), flags) = (channel(), Arc::<Flags>::default());
        let reclaimer = Reclaimer { shared, disk, flags: flags.clone(), trimmed: Default::default(), was_quiet: false };
        let thread = thread::Builder::new().name("reclaimer".into()).spawn(move || reclaimer.run(&queue))?;
        Ok(ReclaimerHandle { errands, flags, thread })
    }

    fn run(mut self, errands: &Receiver<Errand>) {
        let (mut next_round, mut is_first_round, mut releaser) = (Instant::now(), true, Releaser::default());
        loop {
            let outcome = match errands.recv_timeout(next_round.saturating_duration_since(Instant::now())) {
                Ok(Errand::CollectGarbage) => self.collect_garbage().and_then(|()| self.compact(false)),
                Ok(Errand::Flush) => self.flush(),
                Ok(Errand::Release(oldest_snapshot)) => releaser.release(&self.disk, oldest_snapshot),
                Ok(Errand::Compact(reply)) => {
                    _ = reply.send(self.round(true));
                    Ok(())
                }
                Err(RecvTimeoutError::Timeout) => {
                    next_round = Instant::now() + INTERVAL;
                    self.was_quiet = self.disk.written_bytes.swap(0, SeqCst) < QUIET_BYTES && !is_first_round;
                    is_first_round = false;
                    self.round(false)
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if let Some(error) = outcome.err().filter(|_| !self.flags.is_stopping.load(SeqCst)) {
                tracing::warn!(%error, "space could not be given back, and will be tried again");
            }
        }
    }

    fn round(&mut self, is_forced: bool) -> Result<()> {
        self.collect_garbage()?;
        self.trim_logs()?;
        self.expire_receipts()?;
        if self.disk.database.journal_count() > MAX_JOURNALS {
            self.flush()?;
        }
        self.compact(is_forced)
    }

    fn state(&self) -> Result<Arc<Published>> {
        if self.flags.is_stopping.load(SeqCst) { Err(Error::Cancelled) } else { self.shared.published() }
    }

    /// Index entries are not removed here: merges leave them out.
    fn collect_garbage(&mut self) -> Result<()> {
        let markers = self.disk.meta.prefix(meta::GARBAGE).map(|marker| marker.key());
        for marker in markers.collect::<Result<Vec<_>, _>>()? {
            match marker[meta::GARBAGE.len()..].split_at(CONTAINER_BYTES) {
                (container, []) => self
                    .disk
                    .of_containers()
                    .into_iter()
                    .try_for_each(|keyspace| self.remove_all(keyspace, container))?,
                (container, index) => self.remove_all(&self.disk.keys, &[container, b"u", index].concat())?,
            }
            self.disk.remove_from_meta(&marker)?;
        }
        Ok(())
    }

    /// Nobody writes under the prefix any more, so this reads fjall's latest state and needs no snapshot.
    fn remove_all(&self, keyspace: &Keyspace, prefix: &[u8]) -> Result<()> {
        let mut rest = ByteRange::prefix(prefix);
        let is_inside = |table: &lsm_tree::Table| {
            let keys = &table.metadata.key_range;
            keys.min().starts_with(prefix) && keys.max().starts_with(prefix)
        };
        if keyspace.tree.current_version().iter_tables().any(is_inside) {
            // Whole files go without a write, which counts on a full disk. After a flush no journal can bring them back.
            self.flush()?;
            self.uninterrupted(|| Ok(keyspace.tree.drop_range::<&[u8], _>(rest.bounds())?))?;
            self.flush()?;
        }
        loop {
            self.state()?;
            let (mut batch, mut bytes) = (self.disk.database.batch(), 0);
            for found in keyspace.range::<&[u8], _>(rest.bounds()).take(REMOVAL_BATCH_KEYS) {
                let (key, value) = found.into_inner()?;
                bytes += value.len() as u64;
                rest.start = [&key, &[0][..]].concat();
                batch.remove(keyspace, &*key);
            }
            let is_last = batch.len() < REMOVAL_BATCH_KEYS;
            self.write_removals(batch, if self.disk.is_large(keyspace) { bytes } else { 0 })?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn trim_logs(&mut self) -> Result<()> {
        let (catalog, stats) = self.state().map(|state| (state.catalog.clone(), state.stats.clone()))?;
        self.trimmed.retain(|(container, _), _| stats.contains_key(container));
        let (now, watermark) = (self.shared.clock.now(), Stamp(self.disk.watermark.load(SeqCst)));
        for container in catalog.containers() {
            let until = container.history_start(now).min(watermark);
            for (range, _) in stats.get(&container.id).iter().flat_map(|stats| &stats.heads) {
                while self.trim_some(container, *range, until)? {}
            }
        }
        Ok(())
    }

    /// Returns whether there may be more to trim.
    fn trim_some(&mut self, container: &Container, range: RangeId, until: Stamp) -> Result<bool> {
        let mut trimmed = self.trimmed.get(&(container.id, range)).copied().unwrap_or(0);
        let (log, mut batch) = (&self.disk.log, self.disk.database.batch());
        let mut large_bytes = 0;
        for block in self.state()?.blocks(container.id, range, trimmed, false) {
            let records = block?;
            let Some(last) = records.last().filter(|last| last.time <= until && batch.len() < REMOVAL_BATCH_KEYS)
            else {
                break;
            };
            batch.remove(log, &*layout::block_key(container.id, range, last.lsn));
            for change in records.iter().flat_map(|record| &record.changes) {
                if let Some(version) = change.before {
                    let keyspace = if change.large_bytes.is_some() { &self.disk.large } else { log };
                    batch.remove(keyspace, &*layout::version_key(container.id, version));
                    large_bytes += change.large_bytes.unwrap_or(0);
                }
            }
            trimmed = last.lsn;
        }
        let was_full = batch.len() >= REMOVAL_BATCH_KEYS;
        self.write_removals(batch, large_bytes)?;
        self.trimmed.insert((container.id, range), trimmed);
        Ok(was_full)
    }

    /// `large_bytes` is the size of the large items among them.
    fn write_removals(&self, mut batch: OwnedWriteBatch, large_bytes: u64) -> Result<()> {
        if large_bytes > 0 {
            batch.insert(&self.disk.meta, meta::REMOVED, (self.removed_large_bytes()? + large_bytes).to_be_bytes());
        }
        self.disk.write(batch)
    }

    fn removed_large_bytes(&self) -> Result<u64> {
        let read = |bytes: fjall::Slice| take_u64(&mut &*bytes).ok_or_else(|| layout::damaged("a count of bytes"));
        self.disk.meta.get(meta::REMOVED)?.map_or(Ok(0), read)
    }

    /// Goes through the committer, since a token may be used again at any moment. A conflict leaves it for next time.
    fn expire_receipts(&mut self) -> Result<()> {
        let state = self.state()?;
        let (now, prefix) = (Stamp::at(self.shared.clock.now()), key_in(0, &[b"r"]));
        let mut receipts = state.stored.prefix(Space::Keys, &prefix).peekable();
        while receipts.peek().is_some() {
            let mut commit = Commit::empty(self.shared.clock.next(), state.clone());
            for receipt in receipts.by_ref().take(REMOVAL_BATCH_KEYS) {
                let (key, value) = receipt?;
                if layout::read_stamp(&value)? < now {
                    let subject = Subject::new(SubjectKind::Receipt, 0, &key[prefix.len()..]);
                    commit.conditions.push(Condition::Mark(subject.clone(), Some(value.into())));
                    commit.marks.push((subject, None));
                }
            }
            if !commit.marks.is_empty() {
                _ = self.shared.requests.send(Request::Commit(Box::new(commit), oneshot::channel().0));
            }
            self.state()?;
        }
        Ok(())
    }

    /// Rewrites each keyspace in which a third of the values have been deleted. Its cost is repaid by the deletes.
    /// Large items differ so much in size that their bytes count too.
    fn compact(&self, is_forced: bool) -> Result<()> {
        let is_quiet = self.was_quiet && self.disk.written_bytes.load(SeqCst) < QUIET_BYTES;
        let most_bytes = if is_quiet { u64::MAX } else { LARGE_BYTES };
        let removed_bytes = self.removed_large_bytes()?;
        let is_much_of = |keyspace: &Keyspace, entries: u64| {
            let is_convenient = (LEAST_COMPACTED_BYTES..most_bytes).contains(&keyspace.disk_space());
            let has_dead_bytes = self.disk.is_large(keyspace) && removed_bytes * 3 >= keyspace.disk_space();
            is_forced || is_convenient && (has_dead_bytes || entries * 4 >= keyspace.approximate_len() as u64)
        };
        let growing = self.disk.of_containers();
        // Tombstones can be counted only once they are in files.
        let may_be_due = |keyspace: &&Keyspace| {
            is_much_of(keyspace, keyspace.tree.tombstone_count() + keyspace.tree.active_memtable().len() as u64)
        };
        if !growing.iter().any(may_be_due) {
            return Ok(());
        }
        self.flush()?;
        for keyspace in growing.into_iter().filter(|keyspace| is_much_of(keyspace, keyspace.tree.tombstone_count())) {
            let before_bytes = keyspace.disk_space();
            if !Room::of(&self.disk).fits_copy_of(&self.disk, keyspace)? {
                return Err(Error::Unavailable("the disk has no room for a compacted copy of the data".into()));
            }
            self.uninterrupted(|| Ok(keyspace.major_compact()?))?;
            if self.disk.is_large(keyspace) {
                self.disk.remove_from_meta(meta::REMOVED)?;
            }
            self.flush()?;
            let (name, after_bytes): (&str, _) = (keyspace.name(), keyspace.disk_space());
            tracing::debug!(keyspace = name, before_bytes, after_bytes, "compacted");
        }
        Ok(())
    }

    fn uninterrupted(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.flags.is_compacting.store(true, SeqCst);
        let outcome = self.state().map(drop).and_then(|()| work());
        self.flags.is_compacting.store(false, SeqCst);
        outcome
    }

    /// No snapshot from before it keeps what the flush retires.
    fn flush(&self) -> Result<()> {
        self.disk.flush(|| {
            let (reply, renewed) = channel();
            _ = self.shared.requests.send(Request::Renew(reply));
            while renewed.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                self.state()?;
            }
            Ok(())
        })
    }
}
