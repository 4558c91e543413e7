//! The thread for slow upkeep: writing out index entries, removing dropped data, and trimming the log.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use byteview::ByteView;
use fjall::{Keyspace, PersistMode, Readable};

use super::Shared;
use super::committer::Request;
use super::layout::{self, CONTAINER_BYTES, key_in, meta};
use super::recent::Generation;
use super::snapshot::Published;
use crate::catalog::{Container, ContainerId};
use crate::engine::{Commit, Condition, Subject, SubjectKind};
use crate::index::Entry;
use crate::partition::RangeId;
use crate::{ByteRange, Error, Result, Stamp};

const TRIM_INTERVAL: Duration = Duration::from_secs(60);
const REMOVAL_BATCH_KEYS: usize = 10_000;
const RUN_OF_REMOVALS_KEYS: usize = 1_000_000;
/// Every scan reads each run that fjall has not merged yet.
const MAX_UNMERGED_RUNS: usize = 16;

pub(super) enum Chore {
    WriteOut(Arc<Generation>),
    CollectGarbage,
}

pub(super) struct Janitor {
    pub shared: Arc<Shared>,
    pub chores: Receiver<Chore>,
    pub written_out: Sender<Result<()>>,
    pub committer: Sender<Request>,
    /// Up to where each log has been trimmed, so that the next trim need not walk over its tombstones.
    pub trimmed: foldhash::HashMap<(ContainerId, RangeId), u64>,
    pub has_garbage: bool,
}

impl Janitor {
    pub fn run(mut self) {
        let mut next_trim = Instant::now() + TRIM_INTERVAL;
        loop {
            let mut upkeep = Ok(());
            while upkeep.is_ok() && std::mem::take(&mut self.has_garbage) {
                upkeep = self.collect_garbage();
            }
            if Instant::now() >= next_trim {
                upkeep = upkeep.and_then(|()| self.trim_logs()).and_then(|()| self.expire_receipts());
                next_trim = Instant::now() + TRIM_INTERVAL;
            }
            if let Some(error) = upkeep.err().filter(|error| *error != Error::Cancelled) {
                tracing::warn!("old data could not be removed: {error}");
            }
            match self.chores.recv_timeout(next_trim.saturating_duration_since(Instant::now())) {
                Ok(chore) => self.take(chore),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn take(&mut self, chore: Chore) {
        match chore {
            Chore::CollectGarbage => self.has_garbage = true,
            Chore::WriteOut(generation) => {
                _ = self.written_out.send(self.write_out(&generation));
                _ = self.committer.send(Request::Wake);
            }
        }
    }

    /// Called between the steps of long work: commits may be waiting for a generation to be written out.
    fn pause(&mut self) -> Result<Arc<Published>> {
        while let Ok(chore) = self.chores.try_recv() {
            self.take(chore);
        }
        self.shared.published().map_err(|_| Error::Cancelled)
    }

    fn write_out(&self, generation: &Generation) -> Result<()> {
        let state = self.shared.published()?;
        // An entry must never be more durable than its item.
        state.disk.database.persist(PersistMode::SyncData)?;
        let mut run = None;
        let mut last_index = None;
        generation.each_final(|container, key, value| {
            // Garbage is collected on this thread too, so what is dropped later is removed after this.
            let index = (container, Entry::index_id(key));
            let is_live = last_index.filter(|(last, _)| *last == index).map(|(_, is_live)| is_live);
            let is_live = is_live.unwrap_or_else(|| {
                state.catalog.container_by_id(container).is_some_and(|found| found.has_index_id(index.1))
            });
            last_index = Some((index, is_live));
            if !is_live {
                return Ok(());
            }
            let run = match &mut run {
                Some(run) => run,
                None => run.insert(state.disk.entries.start_ingestion()?),
            };
            let key = ByteView::fused(&container.to_be_bytes(), key);
            match value {
                Some(value) => run.write(key, value),
                None => run.write_tombstone(key),
            }
        })?;
        run.map(|run| run.finish()).transpose()?;
        let patience = Instant::now() + Duration::from_secs(1);
        while state.disk.entries.l0_table_count() > MAX_UNMERGED_RUNS && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn collect_garbage(&mut self) -> Result<()> {
        let state = self.pause()?;
        let markers = state
            .stored
            .prefix(&state.disk.meta, meta::GARBAGE)
            .map(|marker| marker.key())
            .collect::<Result<Vec<_>, _>>()?;
        let disk = state.disk.clone();
        drop(state);
        for marker in markers {
            let prefix = &marker[meta::GARBAGE.len()..];
            let (container, index) = prefix.split_at(CONTAINER_BYTES);
            let mut rest = ByteRange::prefix(prefix);
            while let Some(keys) = self.next_keys(&disk.entries, &mut rest, RUN_OF_REMOVALS_KEYS)? {
                let mut run = disk.entries.start_ingestion()?;
                keys.into_iter().try_for_each(|key| run.write_tombstone(key))?;
                run.finish()?;
            }
            let claims = [container, b"u", index].concat();
            let others = if index.is_empty() {
                vec![(&disk.items, prefix), (&disk.keys, prefix), (&disk.log, prefix)]
            } else {
                vec![(&disk.keys, &*claims)]
            };
            for (keyspace, prefix) in others {
                let mut rest = ByteRange::prefix(prefix);
                while let Some(keys) = self.next_keys(keyspace, &mut rest, REMOVAL_BATCH_KEYS)? {
                    let mut batch = disk.database.batch();
                    keys.into_iter().for_each(|key| batch.remove(keyspace, key));
                    batch.commit()?;
                }
            }
            disk.meta.remove(marker)?;
        }
        Ok(())
    }

    /// Takes the first keys off a range. It reads the newest data, which nothing but this thread still changes.
    fn next_keys(&mut self, keyspace: &Keyspace, rest: &mut ByteRange, count: usize) -> Result<Option<Vec<ByteView>>> {
        self.pause()?;
        if rest.is_empty() {
            return Ok(None);
        }
        let keys = keyspace.range::<&[u8], _>(rest.bounds()).take(count).map(|found| Ok(ByteView::new(&found.key()?)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let Some(last) = keys.last() else { return Ok(None) };
        rest.start = [last, &[0][..]].concat();
        Ok(Some(keys))
    }

    fn trim_logs(&mut self) -> Result<()> {
        let state = self.pause()?;
        let watermark = state
            .stored
            .get(&state.disk.meta, meta::WATERMARK)?
            .map_or(Ok(Stamp(0)), |bytes| layout::read_stamp(&bytes))?;
        let (catalog, stats) = (state.catalog.clone(), state.stats.clone());
        drop(state);
        self.trimmed.retain(|(container, _), _| stats.contains_key(container));
        for (container, stats) in
            catalog.containers().filter_map(|container| Some((container, stats.get(&container.id)?)))
        {
            let retention_seconds = i64::try_from(container.log_retention_seconds).unwrap_or(i64::MAX);
            // Recovery needs the log from the watermark on.
            let until = Stamp::at(self.shared.clock.now().plus_seconds(-retention_seconds)).min(watermark);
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
