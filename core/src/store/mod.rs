//! The store's front door: run a read, a transaction or a catalog change.
//!
//! Work is a synchronous closure. It first runs inline on the async worker, since most requests take microseconds. If
//! it goes on for half a millisecond its budget stops it, and it runs again on a thread that may block. A transaction
//! also runs again after a conflict. So **a closure must be safe to run more than once**.

mod contention;
mod gateway;
mod staging;
mod sweeper;
mod transfer;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use contention::{Contention, Queue};
use tokio::sync::{Semaphore, watch};
pub use transfer::{CopyStage, Loader};

use crate::budget::{Pool, courtesy};
use crate::catalog::{Catalog, CatalogEdit};
use crate::engine::embedded::{Durability, Embedded, OpenError};
use crate::engine::{Commit, Committed, Engine, Outcome};
use crate::index::build::Builds;
use crate::region::{self, Regions};
use crate::throughput::Governor;
use crate::{Budget, Caller, Clock, Error, Reader, Result, RuleCompiler, Stamp, Transaction};

/// Further long requests wait for one of these to end, and a read or a transaction gives up after a while.
const MAX_LONG_REQUESTS: usize = 128;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// After a conflict a transaction waits its turn, so few ever need more than three attempts.
const MAX_ATTEMPTS: usize = 100;
/// Three eighths of the budget are left free, up to this: for code, connections, the memtables that old snapshots keep,
/// compactions and the allocator's gaps.
const MOST_HEADROOM_BYTES: u64 = 512 << 20;
/// A tiny budget gets no headroom, since the engine could not work with what that would leave.
const LEAST_ENGINE_BYTES: u64 = 40 << 20;

pub struct StoreOptions {
    pub path: PathBuf,
    pub durability: Durability,
    /// For the whole process: caches, write buffers and queries leave some of it to the rest.
    pub memory_bytes: u64,
    pub compilers: Vec<Arc<dyn RuleCompiler>>,
}

/// Cheap to clone. It needs tokio's multi-threaded runtime.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    engine: Arc<dyn Engine>,
    compilers: Vec<Arc<dyn RuleCompiler>>,
    pool: Arc<Pool>,
    long_requests: Semaphore,
    contention: Contention,
    altering: tokio::sync::Mutex<()>,
    builds: Builds,
    regions: Arc<Regions>,
}

impl Store {
    /// Opens or creates a store on the embedded engine, and starts its upkeep.
    pub fn open(options: StoreOptions) -> Result<Store, OpenError> {
        // Cached columns take half as much again as queries.
        let query_bytes = options.memory_bytes / 4;
        let left_bytes = options.memory_bytes - query_bytes - query_bytes / 2;
        let engine_bytes = left_bytes - (options.memory_bytes / 8 * 3).min(MOST_HEADROOM_BYTES);
        let engine_bytes = engine_bytes.max(left_bytes.min(LEAST_ENGINE_BYTES));
        let engine = Embedded::open(&options.path, options.durability, engine_bytes, &options.compilers)?;
        let store = Store::on_engine(Arc::new(engine), query_bytes as usize, options.path, options.compilers);
        drop(store.resume_builds());
        let opened = store.clock().next();
        store.discard_staged(move |container| container.version < opened);
        tokio::spawn(sweeper::run(Arc::downgrade(&store.0)));
        Ok(store)
    }

    /// A gateway to any engine. The caller sees to [`Store::resume_builds`] and [`Store::sweep`].
    pub fn on_engine(
        engine: Arc<dyn Engine>,
        query_memory_bytes: usize,
        scratch_folder: PathBuf,
        compilers: Vec<Arc<dyn RuleCompiler>>,
    ) -> Store {
        let regions = Arc::new(Regions::new(engine.clone(), query_memory_bytes / 2));
        tokio::spawn(region::keep_up(Arc::downgrade(&regions)));
        Store(Arc::new(Shared {
            engine,
            compilers,
            pool: Arc::new(Pool::new(query_memory_bytes, scratch_folder)),
            long_requests: Semaphore::new(MAX_LONG_REQUESTS),
            contention: Contention::default(),
            altering: tokio::sync::Mutex::default(),
            builds: Builds::default(),
            regions,
        }))
    }

    /// Cancels running requests, finishes queued commits, and lets go of the data.
    pub async fn close(&self) {
        self.0.pool.cancel_all();
        self.0.engine.close().await;
        self.0.regions.close();
    }

    /// The latest catalog. Inside a closure, use the reader's.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.engine.catalog()
    }

    /// Differs after every change to the catalog.
    pub fn catalog_epoch(&self) -> u64 {
        self.0.engine.catalog_epoch()
    }

    pub fn regions(&self) -> &Regions {
        &self.0.regions
    }

    pub fn clock(&self) -> &Clock {
        self.0.engine.clock()
    }

    pub fn governor(&self) -> &Governor {
        &self.0.pool.governor
    }

    /// A budget for the server's own work, with no deadline yet.
    pub fn budget(&self) -> Budget {
        self.budget_for(Caller::default())
    }

    /// A budget for one request, with no deadline yet.
    pub fn budget_for(&self, caller: Caller) -> Budget {
        Budget::new(self.0.pool.clone(), caller)
    }

    /// Wakes after commits. Take it before reading a feed, and wait on it when the feed has nothing new.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.0.engine.watch()
    }

    /// Runs `work` on the latest snapshot, or on what the caller's region has of it.
    pub async fn read<T, E: From<Error>>(
        &self,
        budget: &Budget,
        mut work: impl FnMut(&Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        let usage = budget.usage();
        let result = self.run(budget, || self.read_from(self.0.regions.snapshot(budget)?, budget, &mut work)).await;
        if result.is_err() {
            budget.waive_if_refused(usage);
        }
        if let Some(confirmation) = self.0.regions.confirmation(budget.caller()) {
            confirmation.await?;
        }
        budget.hold_back().await;
        result
    }

    /// Runs `work` as one transaction, and returns once that is durable. An error from `work` writes nothing.
    pub async fn transact<T, E: From<Error>>(
        &self,
        budget: &Budget,
        work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        Ok(self.transact_logged(budget, work).await?.0)
    }

    /// Like [`Store::transact`], and also tells where in the logs the writes are.
    pub async fn transact_logged<T, E: From<Error>>(
        &self,
        budget: &Budget,
        mut work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<(T, Committed), E> {
        let usage = budget.usage();
        let (mut queue, mut is_exact): (Option<Queue<'_>>, _) = (None, false);
        let mut merger = self.0.regions.merger(budget.caller().endpoint)?;
        for _ in 0..MAX_ATTEMPTS {
            let turn = match &queue {
                Some(queue) => Some(queue.turn().await),
                None => None,
            };
            let attempt = self.run(budget, || {
                let mut transaction = match &merger {
                    Some(merger) => Transaction::begin_on(&self.0.engine, merger.snapshot()?, budget),
                    None => Transaction::begin(&self.0.engine, budget, is_exact)?,
                };
                turn.iter().flat_map(|turn| turn.ahead()).try_for_each(|ahead| transaction.read_ahead(ahead))?;
                transaction.snapshot.put_on_trial();
                let result = work(&mut transaction);
                let unwritten = Committed { time: Stamp::at(transaction.now()), ..Committed::default() };
                let holds = transaction.holds(result.is_ok());
                Ok::<_, Error>(holds.then(|| (transaction.into_commit(result.is_ok()), result, unwritten)))
            });
            let Some(attempt) = attempt.await? else {
                is_exact = true;
                budget.reset_usage(usage);
                continue;
            };
            let (commit, result) = match attempt {
                (Some(commit), result, _) => (commit, result),
                (None, result, unwritten) => {
                    drop(turn);
                    if result.is_err() {
                        budget.waive_if_refused(usage);
                    }
                    budget.hold_back().await;
                    return result.map(|value| (value, unwritten));
                }
            };
            budget.debit();
            let contended = if turn.is_none() { self.0.contention.contended(&commit) } else { None };
            let outcome = match (contended, turn) {
                _ if let Some(merger) = &mut merger => Box::pin(merger.commit(self, commit)).await?,
                (Some(subject), _) => Outcome::Conflict(Some(subject)),
                (None, Some(turn)) => turn.commit(commit, |commit| self.submit(commit)).await?,
                (None, None) => self.submit(commit).await?,
            };
            match outcome {
                Outcome::Committed(committed) => {
                    drop(merger);
                    if let Some(replication) = self.0.regions.replication(budget.caller()) {
                        replication.await?;
                    }
                    budget.carry_on();
                    budget.hold_back().await;
                    return result.map(|value| (value, committed));
                }
                Outcome::Conflict(subject) => queue = subject.map(|subject| self.0.contention.join(subject)),
                Outcome::Unknown => return Err(Error::OutcomeUnknown.into()),
            }
            budget.check()?;
            budget.reset_usage(usage);
        }
        Err(Error::Conflict.into())
    }

    /// Starts a transaction that spans several requests. Work on it inside [`Store::blocking`].
    /// It reads the latest data in any region, and only its commit needs one that takes writes.
    pub async fn begin(&self, budget: &Budget) -> Result<Transaction> {
        self.0.regions.check_online(budget.caller().endpoint)?;
        self.run(budget, || Transaction::begin(&self.0.engine, budget, true)).await
    }

    /// Commits a transaction from [`Store::begin`]. After [`Error::Conflict`] it is for the client to start again.
    pub async fn commit(&self, transaction: Transaction) -> Result<Committed> {
        transaction.budget().hold_back().await;
        let (time, caller) = (transaction.stamp(), transaction.budget().caller().clone());
        let Some(commit) = transaction.into_commit(true) else { return Ok(Committed { time, ..Committed::default() }) };
        self.0.regions.check_writable(caller.endpoint)?;
        match self.submit(commit).await? {
            Outcome::Committed(committed) => self.0.regions.acknowledge(&caller).await.map(|()| committed),
            Outcome::Conflict(_) => Err(Error::Conflict),
            Outcome::Unknown => Err(Error::OutcomeUnknown),
        }
    }

    /// Runs `work` exactly once, on a thread that may block. For live cursors and open transactions.
    pub async fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        let _permit = self.0.long_requests.acquire().await;
        courtesy::block_in_place(work)
    }

    /// Runs `work` exactly once: inline if the engine allows. For a step that is known to take microseconds.
    pub async fn briefly<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.0.engine.reads_inline() { work() } else { self.blocking(work).await }
    }

    /// Changes the catalog, all or nothing, and waits until the new indexes are built. Requests go on meanwhile.
    ///
    /// If an index cannot be built, as when a unique one meets a duplicate, it is removed and that error is returned.
    pub async fn alter<T, E: From<Error>>(
        &self,
        budget: &Budget,
        edit: impl FnMut(&mut CatalogEdit<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (value, builds) = self.alter_without_waiting(budget, edit).await?;
        builds.await?;
        Ok(value)
    }

    /// Like [`Store::alter`]. The builds go on whether or not their future is awaited.
    pub async fn alter_without_waiting<T, E: From<Error>>(
        &self,
        budget: &Budget,
        edit: impl FnMut(&mut CatalogEdit<'_>) -> Result<T, E>,
    ) -> Result<(T, crate::engine::Pending<Result<()>>), E> {
        budget.caller().check_may_write()?;
        self.0.regions.check_writable(budget.caller().endpoint)?;
        let (value, change) = self.edit_catalog(edit).await?;
        let containers = change
            .iter()
            .flat_map(|change| change.containers.iter().flat_map(|id| change.catalog.container_by_id(*id)));
        Ok((value, self.start_builds(containers)))
    }

    pub(crate) async fn edit_catalog<T, E: From<Error>>(
        &self,
        mut edit: impl FnMut(&mut CatalogEdit<'_>) -> Result<T, E>,
    ) -> Result<(T, Option<crate::catalog::CatalogChange>), E> {
        let _one_at_a_time = self.0.altering.lock().await;
        for _ in 0..MAX_ATTEMPTS {
            let snapshot = self.briefly(|| self.0.engine.snapshot()).await?;
            let id = self.clock().next();
            let mut catalog =
                CatalogEdit::new(snapshot.clone(), id, &self.0.compilers, self.governor().policy().clone());
            let value = edit(&mut catalog)?;
            let Some(change) = catalog.finish() else { return Ok((value, None)) };
            match self.submit(Commit { catalog: Some(change.clone()), ..Commit::empty(id, snapshot) }).await? {
                Outcome::Committed(_) => return Ok((value, Some(change))),
                Outcome::Conflict(_) => {}
                Outcome::Unknown => return Err(Error::OutcomeUnknown.into()),
            }
        }
        Err(Error::Conflict.into())
    }

    pub(crate) fn engine(&self) -> &dyn Engine {
        &*self.0.engine
    }

    pub(crate) fn builds(&self) -> &Builds {
        &self.0.builds
    }

    /// Queues the commit at once. An unknown outcome is resolved if it can be, and never guessed.
    pub(crate) fn submit(&self, commit: Commit) -> impl Future<Output = Result<Outcome>> + Send + '_ {
        let id = commit.id;
        let admitted = self.0.regions.admit(&commit).map(|ticket| (ticket, self.0.engine.commit(commit)));
        async move {
            let (mut ticket, pending) = admitted?;
            match pending.await? {
                outcome @ Outcome::Conflict(_) => {
                    ticket.iter_mut().for_each(|ticket| ticket.void());
                    Ok(outcome)
                }
                Outcome::Unknown => Ok(self.0.engine.resolve(id).await.unwrap_or(Outcome::Unknown)),
                outcome => Ok(outcome),
            }
        }
    }

    async fn run<T, E: From<Error>>(&self, budget: &Budget, mut work: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        if self.0.engine.reads_inline()
            && let Some(result) = budget.try_inline(&mut work)
        {
            return result;
        }
        // Boxed, so that a timer does not enlarge the future of every request.
        let turn = Box::pin(tokio::time::timeout(MAX_WAIT, self.0.long_requests.acquire())).await;
        let _permit = turn.map_err(|_| Error::Overloaded(format!("{MAX_LONG_REQUESTS} long requests are running")))?;
        courtesy::block_in_place(work)
    }
}
