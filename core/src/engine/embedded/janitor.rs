//! The thread that writes index entries out as run files, and merges those.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::time::Duration;

use super::Shared;
use super::committer::Request;
use super::recent::Generation;
use super::run_file::RunFile;
use super::runs::{Merge, Runs};
use crate::{Error, Result, Stamp};

/// How soon the entries of a dropped index are noticed when nothing is written.
const IDLE_PAUSE: Duration = Duration::from_secs(10);

pub(super) enum Frozen {
    /// To write out. `time` is that of its last commit.
    Generation { generation: Arc<Generation>, time: Stamp },
    /// A file that is written, and the batch that commits its load.
    Load { run: tempfile::TempPath, watermark: Stamp, batch: fjall::OwnedWriteBatch },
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
    frozen: Receiver<Frozen>,
    reports: Sender<Report>,
    may_merge: bool,
    /// A later generation must not move the watermark past one that was lost.
    write_out_failure: Option<Error>,
}

impl Janitor {
    pub fn new(shared: Arc<Shared>, runs: Runs, frozen: Receiver<Frozen>, reports: Sender<Report>) -> Janitor {
        Janitor { shared, runs, frozen, reports, may_merge: true, write_out_failure: None }
    }

    pub fn run(mut self) {
        loop {
            let outcome = self.catch_up();
            if let Some(error) = outcome.as_ref().err().filter(|error| **error != Error::Cancelled) {
                tracing::warn!(%error, "index files could not be merged, and will be tried again");
            }
            match self.frozen.recv_timeout(IDLE_PAUSE) {
                Ok(frozen) => self.write_out(frozen),
                Err(RecvTimeoutError::Timeout) => self.may_merge = outcome.is_ok(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write_out(&mut self, frozen: Frozen) {
        self.may_merge = true;
        if self.write_out_failure.is_none() {
            let written = match frozen {
                Frozen::Generation { generation, time } => {
                    self.runs.write_out(&generation, time, self.shared.catalog.load_full())
                }
                Frozen::Load { run, watermark, batch } => self.runs.adopt(run, watermark, batch),
            };
            self.write_out_failure = written.err();
        }
        self.report(Some(self.write_out_failure.clone().map_or(Ok(()), Err)));
    }

    fn report(&self, generation: Option<Result<()>>) {
        _ = self.reports.send(Report { runs: self.runs.files.as_slice().into(), generation });
        _ = self.shared.requests.send(Request::Wake);
    }

    /// Also called between the steps of a merge: commits may be waiting for a generation to be written out, and the
    /// files that this makes must not pile up.
    fn catch_up(&mut self) -> Result<()> {
        loop {
            match self.frozen.try_recv() {
                Ok(frozen) => {
                    self.write_out(frozen);
                    continue;
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => return Err(Error::Cancelled),
            }
            let catalog = self.shared.catalog.load_full();
            let due = std::mem::take(&mut self.may_merge).then(|| self.runs.due_for_merge(&catalog)).flatten();
            let Some(files) = due else { return Ok(()) };
            let mut merge = self.runs.begin_merge(files, catalog)?;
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
            self.catch_up()?;
        }
        Ok(())
    }
}
