//! The embedded engine, on fjall. One thread commits ([`committer`]), two do the upkeep ([`janitor`], [`reclaimer`]),
//! and readers share the snapshot that the committer last published.

mod births;
mod cache;
mod committer;
mod disk;
mod folder;
mod group;
mod inspection;
mod items;
mod janitor;
mod keeper;
mod layout;
mod line;
mod load;
mod offline;
mod paver;
mod recent;
mod reclaimer;
mod recovery;
mod releaser;
mod room;
mod run_file;
mod runs;
mod snapshot;
mod stored;
mod witness;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use arc_swap::{ArcSwap, ArcSwapOption};
use committer::Request;
use folder::Folder;
pub use folder::{OpenError, Unfinished};
use keeper::Keeper;
pub use offline::Offline;
use parking_lot::Mutex;
use snapshot::Published;
use tokio::sync::{oneshot, watch};

use super::{Commit, Engine, Outcome, Pending, Snapshot};
use crate::{Catalog, Clock, Error, Result, RuleCompiler, Stamp};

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
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    /// Nothing once the engine is closed.
    published: ArcSwapOption<Published>,
    catalog: ArcSwap<Catalog>,
    clock: Clock,
    changed: watch::Sender<()>,
    requests: Sender<Request>,
    gate: load::Gate,
    line: line::Line,
    reopenings: AtomicU64,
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
        Embedded::open_in(Arc::new(Folder::hold(path)?), durability, memory_bytes, compilers)
    }

    fn open_in(
        folder: Arc<Folder>,
        durability: Durability,
        memory_bytes: u64,
        compilers: &[Arc<dyn RuleCompiler>],
    ) -> Result<Embedded, OpenError> {
        let ((requests, queue), (published, catalog, clock, gate, line, reopenings)) = (channel(), Default::default());
        let changed = watch::channel(()).0;
        let shared = Arc::new(Shared { published, catalog, clock, changed, requests, gate, line, reopenings });
        let compilers = compilers.to_vec();
        let keeper = Keeper { folder: folder.clone(), durability, memory_bytes, compilers, shared: shared.clone() };
        let committer = keeper.open().map_err(|error| folder.unusable(error))?;
        let thread = thread::Builder::new().name("committer".into()).spawn(move || keeper.run(committer, &queue));
        Ok(Embedded { shared, thread: Mutex::new(Some(thread.map_err(|error| folder.unusable(error))?)) })
    }

    /// A new store that no server will open until it has been filled, and [`Unfinished::finish`] called.
    pub fn create_unfinished(
        path: &Path,
        memory_bytes: u64,
        compilers: &[Arc<dyn RuleCompiler>],
    ) -> Result<(Embedded, Unfinished), OpenError> {
        let unfinished = Unfinished::begin(path)?;
        Ok((Embedded::open_in(unfinished.folder(), Durability::Buffered, memory_bytes, compilers)?, unfinished))
    }

    /// Gives what stops the threads and waits for them.
    fn stopper(&self) -> impl FnOnce() + Send + 'static {
        let (shared, thread) = (self.shared.clone(), self.thread.lock().take());
        move || {
            _ = shared.requests.send(Request::Stop);
            thread.into_iter().for_each(|thread| _ = thread.join());
            shared.published.store(None);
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

    fn catalog_epoch(&self) -> u64 {
        self.shared.catalog.load().account().epoch
    }

    fn takes_loads(&self) -> bool {
        true
    }

    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.shared.published()?)
    }

    fn commit(&self, commit: Commit) -> Pending<Result<Outcome>> {
        let (reply, outcome) = oneshot::channel();
        let queued = load::Gate::admit(&self.shared, commit, reply).then_some(()).ok_or_else(closed);
        Box::pin(async move {
            queued?;
            outcome.await.unwrap_or(Ok(Outcome::Unknown))
        })
    }

    /// An outcome is unknown here only after the disk has failed, and only recovery can tell what reached it.
    fn resolve(&self, _commit: Stamp) -> Pending<Result<Outcome>> {
        Box::pin(async { Ok(Outcome::Unknown) })
    }

    fn settle(&self) -> Pending<Result<()>> {
        let (reply, settled) = oneshot::channel();
        _ = line::Line::join(&self.shared, Request::Settle(reply));
        Box::pin(async move { settled.await.unwrap_or_else(|_| Err(closed())) })
    }

    fn reopenings(&self) -> u64 {
        self.shared.reopenings.load(SeqCst)
    }

    /// Settling comes first, because the log is kept for the index entries that are only in memory.
    fn compact(&self) -> Pending<Result<()>> {
        let (settled, requests) = (self.settle(), self.shared.requests.clone());
        Box::pin(async move {
            settled.await?;
            let (reply, compacted) = oneshot::channel();
            _ = requests.send(Request::Compact(reply));
            compacted.await.unwrap_or_else(|_| Err(closed()))
        })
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
