//! The committer's part in storing a [load](super::super::load).

use std::sync::Arc;
use std::sync::mpsc::channel;

use super::super::closed;
use super::super::group::Group;
use super::super::janitor::Frozen;
use super::super::layout::meta;
use super::super::load::{Files, Marker, Step, Writer, Written};
use super::super::reclaimer::Errand;
use super::Committer;
use crate::engine::{Commit, Outcome};
use crate::{Result, Stamp};

impl Committer {
    /// After a failure the store is opened again, which undoes the load unless it was committed.
    pub(super) fn load(&mut self, step: Step) -> Result<()> {
        let Written { commit, reply, files, go, _passage } = match step {
            Step::Publish(written) => *written,
            Step::Begin(commit, reply, passage) => {
                // This leaves little to write out when the files are ready.
                self.freeze(Vec::new());
                self.writer = Some(Writer::start(*commit, reply, passage, self.state.clone(), self.disk.clone()));
                return Ok(());
            }
        };
        // The files are those of a store that has been closed since.
        if self.writer.is_none() {
            _ = reply.send(Err(closed()));
            return Ok(());
        }
        let take_in = || {
            let (done, outcome) = channel();
            _ = go.send(done);
            outcome.recv().unwrap_or_else(|_| Err(closed()))
        };
        let outcome = self.publish_load(commit, files, take_in);
        drop(go);
        self.writer = None;
        _ = reply.send(Ok(outcome.clone().unwrap_or(Outcome::Unknown)));
        outcome.map(drop)
    }

    fn publish_load(
        &mut self,
        mut commit: Commit,
        files: Files,
        take_in: impl FnOnce() -> Result<()>,
    ) -> Result<Outcome> {
        // The load's index entries must be newer than all others in the files, and recovery must not replay its log.
        self.freeze(Vec::new());
        self.take_reports(0)?;
        files.marker.store(&self.disk)?;
        take_in()?;

        // The rest of the commit may change the loaded rows, so it is checked against a state that has them.
        let (stats_before, group_number) = (self.state.stats.clone(), self.state.group + 1);
        self.state.stored = self.snapshots.open(self.disk.database.snapshot(), 0);
        for (container, stats) in &files.stats {
            self.state.stats.insert(*container, Arc::new(stats.clone()));
            self.state.cache.mark_loaded(*container, group_number);
        }
        commit.shapes.extend(commit.loads.iter().map(|load| (load.container.id, Arc::new(load.shapes.clone()))));
        // A reader of the log resumes by time, so the times rise. But a restore cuts between microseconds and must not
        // part them, so they rise only in the byte that other engines have for their gateways.
        let (id, Stamp(start)) = (commit.id, self.shared.clock.next());
        let numbers = files.numbers as u64;
        let times: Vec<_> = (0..numbers).map(|number| Stamp(start + 1 + number * 253 / numbers)).collect();
        let (watermark, time) = (Stamp(start + 254), Stamp(start + 255));
        let mut group = Group::new(&self.disk, &mut self.state, &mut self.touched);
        let outcome = group.add(commit, time)?;
        let (log_bytes, makes_garbage) = (group.bytes, group.makes_garbage);
        let (mut batch, entry_bytes) = group.finish();
        if !matches!(outcome, Outcome::Committed(_)) {
            self.state.stats = stats_before;
            Marker::undo(&self.disk)?;
            self.publish(0);
            return Ok(outcome);
        }
        files.stats.iter().for_each(|(container, _)| self.touched.record_load(*container, group_number));
        self.newest.entry_bytes += entry_bytes;
        self.newest.log_bytes += log_bytes;
        self.newest.since.get_or_insert_with(std::time::Instant::now);

        files.take_in_log(&self.disk, id, &times)?;
        batch.remove(&self.disk.meta, meta::LOAD);
        _ = self.janitor.0.send(Frozen::Load { run: files.run, watermark, batch });
        // No report may be published before the one that ends the load.
        loop {
            let report = self.reports.recv().map_err(|_| closed())?;
            self.state.runs = report.runs;
            if report.generation.transpose()?.is_some() {
                break;
            }
        }
        self.publish(log_bytes);
        self.shared.changed.send_replace(());
        self.witness.note(time);
        if makes_garbage {
            self.reclaimer.send(Errand::CollectGarbage);
        }
        Ok(outcome)
    }
}
