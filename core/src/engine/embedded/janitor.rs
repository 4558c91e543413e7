//! The thread for slow upkeep: writing out and merging index entries, removing dropped data, and trimming the log.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use fjall::{Keyspace, Readable};

use super::Shared;
use super::committer::Request;
use super::layout::{self, CONTAINER_BYTES, key_in, meta};
use super::recent::Generation;
use super::run_file::RunFile;
use super::runs::{Merge, Runs};
use super::snapshot::Published;
use crate::catalog::{Container, ContainerId};
use crate::engine::{Commit, Condition, Subject, SubjectKind};
use crate::partition::RangeId;
use crate::{ByteRange, Error, Result, Stamp};

const TRIM_INTERVAL: Duration = Duration::from_secs(60);
const REMOVAL_BATCH_KEYS: usize = 10_000;

pub(super) enum Chore {
    /// With the time of its last commit.
    WriteOut(Arc<Generation>, Stamp),
    CollectGarbage,
}

/// The run files have changed.
pub(super) struct Report {
    pub runs: Arc<[Arc<RunFile>]>,
    /// What became of the oldest frozen generation, unless this was a merge.
    pub generation: Option<Result<()>>,
}

pub(super) struct Janitor {
    shared: Arc<Shared>,
    runs: Runs,
    chores: Receiver<Chore>,
    reports: Sender<Report>,
    committer: Sender<Request>,
    /// Up to where each log has been trimmed, so that the next trim need not walk over its tombstones.
    trimmed: foldhash::HashMap<(ContainerId, RangeId), u64>,
    has_garbage: bool,
    may_merge: bool,
    /// A later generation must not move the watermark past one that was lost.
    write_out_failure: Option<Error>,
}

impl Janitor {
    pub fn new(
        shared: Arc<Shared>,
        runs: Runs,
        chores: Receiver<Chore>,
        (reports, committer): (Sender<Report>, Sender<Request>),
    ) -> Janitor {
        let trimmed = Default::default();
        Janitor {
            shared,
            runs,
            chores,
            reports,
            committer,
            trimmed,
            has_garbage: true,
            may_merge: true,
            write_out_failure: None,
        }
    }

    pub fn run(mut self) {
        let mut next_trim = Instant::now();
        loop {
            let mut upkeep = self.pause().map(drop);
            if Instant::now() >= next_trim {
                upkeep = upkeep.and_then(|()| self.trim_logs()).and_then(|()| self.expire_receipts());
                next_trim = Instant::now() + TRIM_INTERVAL;
            }
            while upkeep.is_ok() && std::mem::take(&mut self.has_garbage) {
                upkeep = self.collect_garbage();
            }
            if let Some(error) = upkeep.err().filter(|error| *error != Error::Cancelled) {
                tracing::warn!("the store's upkeep failed, and will be tried again: {error}");
            }
            match self.chores.recv_timeout(next_trim.saturating_duration_since(Instant::now())) {
                Ok(chore) => self.take(chore),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn take(&mut self, chore: Chore) {
        self.may_merge = true;
        match chore {
            Chore::CollectGarbage => self.has_garbage = true,
            Chore::WriteOut(generation, time) => {
                if self.write_out_failure.is_none() {
                    self.write_out_failure =
                        self.runs.write_out(&generation, time, self.shared.catalog.load_full()).err();
                }
                self.report(Some(self.write_out_failure.clone().map_or(Ok(()), Err)));
            }
        }
    }

    fn report(&self, generation: Option<Result<()>>) {
        _ = self.reports.send(Report { runs: self.runs.files.as_slice().into(), generation });
        _ = self.committer.send(Request::Wake);
    }

    /// Called between the steps of long work, a merge included: commits may be waiting for a generation to be written
    /// out, and the files that this makes must not pile up.
    fn pause(&mut self) -> Result<Arc<Published>> {
        loop {
            while let Ok(chore) = self.chores.try_recv() {
                self.take(chore);
            }
            let state = self.shared.published().map_err(|_| Error::Cancelled)?;
            let due = std::mem::take(&mut self.may_merge).then(|| self.runs.due_for_merge(&state.catalog)).flatten();
            let Some(files) = due else { return Ok(state) };
            let mut merge = self.runs.begin_merge(files, state.catalog.clone())?;
            drop(state);
            let first_free = std::mem::replace(&mut self.runs.first_free, merge.files.end);
            let merged = self.run_merge(&mut merge);
            self.runs.first_free = first_free;
            merged.and_then(|()| self.runs.finish_merge(merge))?;
            self.report(None);
            self.may_merge = true;
        }
    }

    fn run_merge(&mut self, merge: &mut Merge) -> Result<()> {
        while merge.step()? {
            self.pause()?;
        }
        Ok(())
    }

    /// Index entries are not removed here: merges leave them out.
    fn collect_garbage(&mut self) -> Result<()> {
        let state = self.pause()?;
        let markers = state.stored.prefix(&state.disk.meta, meta::GARBAGE).map(|marker| marker.key());
        let (markers, disk) = (markers.collect::<Result<Vec<_>, _>>()?, state.disk.clone());
        drop(state);
        for marker in markers {
            match marker[meta::GARBAGE.len()..].split_at(CONTAINER_BYTES) {
                (container, []) => [&disk.items, &disk.keys, &disk.log]
                    .into_iter()
                    .try_for_each(|keyspace| self.remove_all(keyspace, container))?,
                (container, index) => self.remove_all(&disk.keys, &[container, b"u", index].concat())?,
            }
            disk.meta.remove(marker)?;
        }
        Ok(())
    }

    fn remove_all(&mut self, keyspace: &Keyspace, prefix: &[u8]) -> Result<()> {
        let mut rest = ByteRange::prefix(prefix);
        loop {
            let state = self.pause()?;
            let mut batch = state.disk.database.batch();
            for found in state.read(keyspace, &rest, false).take(REMOVAL_BATCH_KEYS) {
                let key = found.key()?;
                rest.start = [&key, &[0][..]].concat();
                batch.remove(keyspace, &*key);
            }
            if batch.is_empty() {
                return Ok(());
            }
            batch.commit()?;
        }
    }

    fn trim_logs(&mut self) -> Result<()> {
        let state = self.pause()?;
        let (catalog, stats) = (state.catalog.clone(), state.stats.clone());
        drop(state);
        self.trimmed.retain(|(container, _), _| stats.contains_key(container));
        for (container, stats) in
            catalog.containers().filter_map(|container| Some((container, stats.get(&container.id)?)))
        {
            let retention_seconds = i64::try_from(container.log_retention_seconds).unwrap_or(i64::MAX);
            // Recovery needs the log from the watermark on.
            let until = Stamp::at(self.shared.clock.now().plus_seconds(-retention_seconds)).min(self.runs.watermark);
            for (range, _) in &stats.heads {
                while self.trim_some(container, *range, until)? {}
            }
        }
        Ok(())
    }

    /// Returns whether there may be more to trim.
    fn trim_some(&mut self, container: &Container, range: RangeId, until: Stamp) -> Result<bool> {
        let state = self.pause()?;
        let mut trimmed = self.trimmed.get(&(container.id, range)).copied().unwrap_or(0);
        let mut batch = state.disk.database.batch();
        for block in state.blocks(container.id, range, trimmed, false) {
            let records = block?;
            let Some(last) = records.last().filter(|last| last.time <= until && batch.len() < REMOVAL_BATCH_KEYS)
            else {
                break;
            };
            batch.remove(&state.disk.log, &*layout::block_key(container.id, range, last.lsn));
            for version in records.iter().flat_map(|record| &record.changes).filter_map(|change| change.before) {
                batch.remove(&state.disk.log, &*layout::superseded_key(container.id, version));
            }
            trimmed = last.lsn;
        }
        let was_full = batch.len() >= REMOVAL_BATCH_KEYS;
        batch.commit()?;
        self.trimmed.insert((container.id, range), trimmed);
        Ok(was_full)
    }

    /// Goes through the committer, since a token may be used again at any moment. A conflict leaves it for next time.
    fn expire_receipts(&mut self) -> Result<()> {
        let state = self.pause()?;
        let (now, prefix) = (Stamp::at(self.shared.clock.now()), key_in(0, &[b"r"]));
        let mut receipts = state.stored.prefix(&state.disk.keys, &prefix).peekable();
        while receipts.peek().is_some() {
            let mut commit = Commit::empty(self.shared.clock.next(), state.clone());
            for receipt in receipts.by_ref().take(REMOVAL_BATCH_KEYS) {
                let (key, value) = receipt.into_inner()?;
                if layout::read_stamp(&value)? < now {
                    let subject = Subject::new(SubjectKind::Receipt, 0, &key[prefix.len()..]);
                    commit.conditions.push(Condition::Mark(subject.clone(), Some(value.into())));
                    commit.marks.push((subject, None));
                }
            }
            if !commit.marks.is_empty() {
                _ = self.committer.send(Request::Commit(Box::new(commit), tokio::sync::oneshot::channel().0));
            }
            self.pause()?;
        }
        Ok(())
    }
}
