//! Opens the store, and opens it again after a write to the disk has failed.
//!
//! After such a failure fjall takes no more writes, and only its recovery can tell what reached the disk. Until the disk
//! works again, writes are refused and readers keep the last snapshot. Then the store goes through the same recovery as
//! after a crash, in the same process.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::committer::{Closing, Committer, Request};
use super::disk::Disk;
use super::folder::Folder;
use super::runs::Runs;
use super::{Durability, Shared, inspection, recovery};
use crate::{Error, Result, RuleCompiler};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Reads are cut short each time that the store is opened again, so a disk that keeps failing is tried seldom.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Keeper {
    pub folder: Arc<Folder>,
    pub durability: Durability,
    pub memory_bytes: u64,
    pub compilers: Vec<Arc<dyn RuleCompiler>>,
    pub shared: Arc<Shared>,
}

impl Keeper {
    pub fn open(&self) -> Result<Box<Committer>> {
        let disk = Arc::new(Disk::open(self.folder.clone(), self.memory_bytes)?);
        let (runs, mut snapshots) = (Runs::open(disk.clone())?, disk.snapshots());
        let stored = snapshots.open(disk.database.snapshot(), 0);
        let state = recovery::recover(stored, Some(&runs), self.memory_bytes * 2 / 5, &self.compilers)?;
        self.shared.clock.observe(state.time);
        self.shared.publish(state.clone());
        Committer::start(self, disk, snapshots, runs, state).map(Box::new)
    }

    pub fn run(self, mut committer: Box<Committer>, queue: &Receiver<Request>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let (stopped, outcome) = committer.run(queue);
            let Err(failure) = outcome else { return stopped.close(Closing::Sound) };
            tracing::error!(%failure, "a write to the disk failed; writes are refused until it works again");
            if started.elapsed() > LONGEST_PAUSE * 2 {
                pause = FIRST_PAUSE;
            }
            let Some(reopened) = self.reopen(stopped, failure, &mut pause, queue) else { return };
            committer = reopened;
            self.shared.changed.send_replace(());
            tracing::info!("the disk works again; writes are accepted");
        }
    }

    /// Gives nothing if the store is stopped meanwhile.
    fn reopen(
        &self,
        failed: Box<Committer>,
        mut failure: Error,
        pause: &mut Duration,
        queue: &Receiver<Request>,
    ) -> Option<Box<Committer>> {
        let (store, mut failed) = (self.folder.store(), Some(failed));
        loop {
            let mut wait = *pause;
            loop {
                if refuse_for(wait, &failure, queue).is_none() {
                    failed.into_iter().for_each(|failed| failed.close(Closing::Failed));
                    return None;
                }
                match self.folder.probe() {
                    Ok(()) => break,
                    Err(_) => wait = FIRST_PAUSE,
                }
            }
            failed.take().into_iter().for_each(|failed| failed.close(Closing::ToReopen));
            self.shared.reopenings.fetch_add(1, SeqCst);
            *pause = (*pause * 2).min(LONGEST_PAUSE);
            match inspection::rewrite_journals(&store).and_then(|()| self.open()) {
                Ok(committer) => return Some(committer),
                Err(error) => failure = error,
            }
            tracing::error!(%failure, "the store could not be opened again, and will be tried later");
        }
    }
}

/// Gives nothing if it is told to stop.
fn refuse_for(time: Duration, failure: &Error, queue: &Receiver<Request>) -> Option<()> {
    let cause = if let Error::Unavailable(cause) = failure { cause.clone() } else { failure.to_string() };
    let refusal = Error::Unavailable(format!("writes are refused until the disk works again: {cause}"));
    let until = Instant::now() + time;
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        match queue.recv_timeout(left) {
            Ok(Request::Commit(_, reply)) => _ = reply.send(Err(refusal.clone())),
            Ok(Request::Load(step)) => step.refuse(refusal.clone()),
            Ok(Request::Settle(reply) | Request::Compact(reply)) => _ = reply.send(Err(refusal.clone())),
            Ok(Request::Wake | Request::Renew(_)) | Err(RecvTimeoutError::Timeout) => {}
            Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
    Some(())
}
