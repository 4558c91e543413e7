//! Stores the [loads](crate::load) of a commit by writing sorted files, which fjall takes in whole.
//!
//! A thread of its own writes the files, while other commits to those containers wait at the [`Gate`]. The committer
//! then stops for a moment, has fjall take the files in, and writes the rest of the commit. fjall cannot make those
//! steps one, so a [`Marker`] says what to remove if the last is never reached.

mod files;
mod gate;
mod marker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(super) use files::Files;
pub(super) use gate::Gate;
pub(super) use marker::Marker;
use tokio::sync::oneshot;

use super::Shared;
use super::committer::Request;
use super::disk::Disk;
use super::room::Room;
use super::snapshot::Published;
use crate::engine::{Commit, Outcome, Snapshot};
use crate::load::{Load, Standing};
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(10);

pub(super) type Reply = oneshot::Sender<Result<Outcome>>;

pub(super) enum Step {
    Begin(Box<Commit>, Reply, Passage),
    Publish(Box<Written>),
}

impl Step {
    pub fn refuse(self, reason: Error) {
        match self {
            Step::Begin(_, reply, _) => _ = reply.send(Err(reason)),
            Step::Publish(written) => _ = written.reply.send(Err(reason)),
        }
    }
}

/// Keeps the gate shut until it is dropped.
pub(super) struct Passage(Arc<Shared>);

impl Drop for Passage {
    fn drop(&mut self) {
        Gate::open(&self.0);
    }
}

/// A commit whose files are written.
pub(super) struct Written {
    pub commit: Commit,
    pub reply: Reply,
    pub files: Files,
    /// Tells the writer to have fjall take its files in, and where to say how that went.
    pub go: Sender<Sender<Result<()>>>,
    pub _passage: Passage,
}

/// The thread that writes a commit's files. Dropping this ends it.
pub(super) struct Writer {
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// `state` has every commit that went through the gate before this one.
    pub fn start(commit: Commit, reply: Reply, passage: Passage, state: Published, disk: Arc<Disk>) -> Writer {
        let is_stopping = Arc::<AtomicBool>::default();
        let flag = is_stopping.clone();
        let write = move || write(commit, reply, passage, &(Arc::new(state) as Arc<dyn Snapshot>), &disk, &flag);
        Writer { is_stopping, thread: thread::Builder::new().name("loader".into()).spawn(write).ok() }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.is_stopping.store(true, SeqCst);
        self.thread.take().into_iter().for_each(|thread| _ = thread.join());
    }
}

fn write(
    commit: Commit,
    reply: Reply,
    passage: Passage,
    state: &Arc<dyn Snapshot>,
    disk: &Disk,
    is_stopping: &AtomicBool,
) {
    let is_current = |load: &Arc<Load>| {
        state.catalog().container_by_id(load.container.id).is_some_and(|now| now.version == load.container.version)
    };
    if !commit.loads.iter().all(is_current) {
        return drop(reply.send(Ok(Outcome::Conflict(None))));
    }
    let written =
        check(&commit.loads, state, disk).and_then(|()| files::write(&commit.loads, state, disk, is_stopping));
    let (files, take_in) = match written {
        Ok(written) => written,
        Err(error) => return drop(reply.send(Err(error))),
    };
    let ((go, told), requests) = (channel(), passage.0.requests.clone());
    _ = requests.send(Request::Load(Step::Publish(Box::new(Written { commit, reply, files, go, _passage: passage }))));
    wait(&told, is_stopping).into_iter().zip([take_in]).for_each(|(done, take_in)| _ = done.send(take_in()));
}

fn wait<T>(told: &Receiver<T>, is_stopping: &AtomicBool) -> Option<T> {
    loop {
        match told.recv_timeout(PAUSE) {
            Err(RecvTimeoutError::Timeout) if !is_stopping.load(SeqCst) => {}
            message => return message.ok(),
        }
    }
}

fn check(loads: &[Arc<Load>], state: &Arc<dyn Snapshot>, disk: &Disk) -> Result<()> {
    // The files of a load that fails halfway stay until the next start, so it must not be the one that fills the disk.
    let bytes = |load: &Arc<Load>| load.items.size_bytes() * 2 + load.entries.size_bytes() + load.claims.size_bytes();
    Room::of(disk).admit_bytes(loads.iter().map(bytes).sum())?;
    for load in loads {
        // The build of an index makes claims, and logs nothing.
        let is_building = !load.container.built_indexes().all(|index| index.is_ready());
        if is_building || state.stats(&load.container)?.heads != load.checked.heads {
            load.survey(
                state,
                |_, _, standing| if standing == Standing::Free { Ok(()) } else { Err(Error::ItemExists) },
            )?;
        }
    }
    Ok(())
}
