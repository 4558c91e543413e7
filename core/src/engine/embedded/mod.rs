//! The embedded engine, on fjall. One thread commits ([`committer`]), one does the upkeep ([`janitor`]), and readers
//! share the snapshot that the committer last published.

mod cache;
mod committer;
mod folder;
mod group;
mod janitor;
mod layout;
mod recent;
mod recovery;
mod run_file;
mod runs;
mod snapshot;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use arc_swap::{ArcSwap, ArcSwapOption};
use cache::Cache;
use committer::{Committer, Request};
use folder::Folder;
pub use folder::OpenError;
use janitor::Janitor;
use layout::Disk;
use parking_lot::Mutex;
use runs::Runs;
use snapshot::Published;
use tokio::sync::{oneshot, watch};

use super::{Commit, Engine, Outcome, Pending, Snapshot};
use crate::{Catalog, Clock, Error, Result, RuleCompiler, Stamp};

/// Sorting more than this at once would hold up a query for too long.
const MAX_GENERATION_BYTES: u64 = 48 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// A write is acknowledged after its fsync.
    #[default]
    Sync,
    /// A write is acknowledged once the operating system has it: it survives a kill, but not a power cut.
    Buffered,
}

/// Dropping it without [`Engine::close`] loses nothing, and leaves the next start as much to do as a crash would.
pub struct Embedded {
    shared: Arc<Shared>,
    requests: Sender<Request>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    /// Nothing once the engine is closed.
    published: ArcSwapOption<Published>,
    catalog: ArcSwap<Catalog>,
    clock: Clock,
    changed: watch::Sender<()>,
}

impl Shared {
    fn published(&self) -> Result<Arc<Published>> {
        self.published.load_full().ok_or_else(closed)
    }

    fn publish(&self, state: Published) {
        let catalog = state.catalog.clone();
        self.published.store(Some(Arc::new(state)));
        if !Arc::ptr_eq(&catalog, &self.catalog.load()) {
            self.catalog.store(catalog);
        }
    }
}

fn closed() -> Error {
    Error::Unavailable("the store is closed".into())
}

impl Embedded {
    pub fn open(
        path: &Path,
        durability: Durability,
        memory_bytes: u64,
        compilers: &[Arc<dyn RuleCompiler>],
    ) -> Result<Embedded, OpenError> {
        let disk = Arc::new(Disk::open(Folder::hold(path)?, memory_bytes)?);
        let runs = Runs::open(disk.clone()).map_err(|error| disk.folder.unusable(error))?;
        let state = recovery::recover(disk.clone(), &runs, Cache::new(memory_bytes * 2 / 5), compilers);
        let state = state.map_err(|error| disk.folder.unusable(error))?;
        let (published, catalog, clock) = Default::default();
        let shared = Arc::new(Shared { published, catalog, clock, changed: watch::channel(()).0 });
        shared.clock.observe(state.time);
        shared.publish(state.clone());

        let ((requests, queue), (to_janitor, chores), (reports, from_janitor)) = (channel(), channel(), channel());
        let generation_bytes = (memory_bytes / 32).min(MAX_GENERATION_BYTES) as usize;
        let committer = Committer::new(shared.clone(), state, durability, generation_bytes, (to_janitor, from_janitor));
        let janitor = Janitor::new(shared.clone(), runs, chores, (reports, requests.clone()));
        let threads = [
            thread::Builder::new().name("committer".into()).spawn(move || committer.run(&queue)),
            thread::Builder::new().name("janitor".into()).spawn(move || janitor.run()),
        ];
        let threads = threads.into_iter().collect::<Result<_, _>>().map_err(|error| disk.folder.unusable(error))?;
        Ok(Embedded { shared, requests, threads: Mutex::new(threads) })
    }

    /// Gives what stops the threads and waits for them.
    fn stopper(&self) -> impl FnOnce() + Send + 'static {
        let (shared, requests, threads) =
            (self.shared.clone(), self.requests.clone(), std::mem::take(&mut *self.threads.lock()));
        move || {
            _ = requests.send(Request::Stop);
            // The committer comes first: the janitor stops when nothing is published.
            for thread in threads {
                _ = thread.join();
                shared.published.store(None);
            }
        }
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.stopper()();
    }
}

impl Engine for Embedded {
    fn reads_inline(&self) -> bool {
        true
    }

    fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.shared.catalog.load_full()
    }

    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.shared.published()?)
    }

    fn commit(&self, commit: Commit) -> Pending<Result<Outcome>> {
        let (reply, outcome) = oneshot::channel();
        let queued = self.requests.send(Request::Commit(Box::new(commit), reply)).map_err(|_| closed());
        Box::pin(async move {
            queued?;
            outcome.await.unwrap_or(Ok(Outcome::Unknown))
        })
    }

    /// An outcome is unknown here only after the disk has failed, and only a restart can tell what reached it.
    fn resolve(&self, _commit: Stamp) -> Pending<Result<Outcome>> {
        Box::pin(async { Ok(Outcome::Unknown) })
    }

    fn settle(&self) -> Pending<Result<()>> {
        let (reply, settled) = oneshot::channel();
        _ = self.requests.send(Request::Settle(reply));
        Box::pin(async move { settled.await.unwrap_or_else(|_| Err(closed())) })
    }

    fn watch(&self) -> watch::Receiver<()> {
        self.shared.changed.subscribe()
    }

    fn close(&self) -> Pending<()> {
        let (settled, stop) = (self.settle(), self.stopper());
        Box::pin(async move {
            // If this fails, the next start replays the log instead.
            _ = settled.await;
            _ = tokio::task::spawn_blocking(stop).await;
        })
    }
}
