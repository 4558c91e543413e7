//! What one request may use, and what it has used: time, memory and request units.

mod attendance;
mod charges;
pub(crate) mod courtesy;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use attendance::Attendance;
use parking_lot::Mutex;

use crate::query::Columns;
use crate::slow::SlowRequests;
use crate::throughput::{Governor, Tab};
use crate::{Caller, Error, Result};

const TICKS_PER_CHECK: u64 = 64;
/// How long work may hold up an async worker before it moves to a thread of its own.
const INLINE_NANOS: u64 = 500_000;
/// How long each request goes on without its client, which may only have closed its sending side.
const GRACE_NANOS: u64 = 1_000_000_000;
const NEVER: u64 = u64::MAX;
const FROM_FIRST_CHECK: u64 = 0;

/// What all requests share.
pub(crate) struct Pool {
    started: Instant,
    stopping: AtomicBool,
    memory_bytes: usize,
    reserved_bytes: AtomicUsize,
    scratch_folder: PathBuf,
    columns: Arc<Columns>,
    pub governor: Governor,
    pub slow: SlowRequests,
}

impl Pool {
    pub(crate) fn new(memory_bytes: usize, scratch_folder: PathBuf) -> Pool {
        let (stopping, reserved_bytes) = Default::default();
        let columns = Arc::new(Columns::new(memory_bytes / 2));
        Pool {
            started: Instant::now(),
            stopping,
            memory_bytes,
            reserved_bytes,
            scratch_folder,
            columns,
            governor: Governor::new(),
            slow: SlowRequests::default(),
        }
    }

    pub(crate) fn cancel_all(&self) {
        self.stopping.store(true, Relaxed);
    }

    fn nanos(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Pool").field("reserved_bytes", &self.reserved_bytes).finish_non_exhaustive()
    }
}

/// Clones share one budget. One thread at a time works under it, and any thread may cancel it.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    pool: Arc<Pool>,
    caller: Caller,
    deadline_nanos: AtomicU64,
    inline_until_nanos: AtomicU64,
    known_long: AtomicBool,
    cancelled: AtomicBool,
    /// When it gives up on a client that has left. Never once a part of it is committed, so as not to stop halfway.
    give_up_nanos: AtomicU64,
    reserved_bytes: AtomicUsize,
    ticks: Counter,
    milliunits: Counter,
    items_examined: Counter,
    bytes_examined: Counter,
    index_entries_read: Counter,
    /// What the price of reading is multiplied by.
    replicas_read: AtomicU64,
    /// Whether the tab has a delay, so that other requests need not look.
    may_be_delayed: AtomicBool,
    tab: Mutex<Tab>,
}

/// Has one writer at a time, so it needs no atomic addition.
#[derive(Debug, Default)]
struct Counter(AtomicU64);

impl Counter {
    #[inline]
    fn add(&self, amount: u64) -> u64 {
        let sum = self.0.load(Relaxed) + amount;
        self.0.store(sum, Relaxed);
        sum
    }
}

/// The work done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    milliunits: u64,
    pub items_examined: u64,
    pub bytes_examined: u64,
    pub index_entries_read: u64,
}

impl Usage {
    /// In request units, to two decimals.
    pub fn charge(&self) -> f64 {
        ((self.milliunits + 5) / 10) as f64 / 100.0
    }
}

impl Budget {
    pub(crate) fn new(pool: Arc<Pool>, caller: Caller) -> Budget {
        Budget(Arc::new(Account {
            pool,
            caller,
            deadline_nanos: NEVER.into(),
            inline_until_nanos: NEVER.into(),
            known_long: false.into(),
            cancelled: false.into(),
            give_up_nanos: FROM_FIRST_CHECK.into(),
            reserved_bytes: 0.into(),
            ticks: Counter::default(),
            milliunits: Counter::default(),
            items_examined: Counter::default(),
            bytes_examined: Counter::default(),
            index_entries_read: Counter::default(),
            replicas_read: 1.into(),
            may_be_delayed: false.into(),
            tab: Mutex::default(),
        }))
    }

    /// A budget that belongs to no store, for running operators and evaluators by themselves.
    pub fn standalone(memory_bytes: usize) -> Budget {
        Budget::new(Arc::new(Pool::new(memory_bytes.saturating_mul(2), std::env::temp_dir())), Caller::default())
    }

    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    pub fn with_timeout(self, timeout: Duration) -> Budget {
        self.set_timeout(Some(timeout));
        self
    }

    /// Counts from now. A cursor sets it again for each batch.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        let nanos = timeout.and_then(|timeout| u64::try_from(timeout.as_nanos()).ok());
        self.0.deadline_nanos.store(nanos.map_or(NEVER, |nanos| self.0.pool.nanos().saturating_add(nanos)), Relaxed);
    }

    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// For a transaction that goes on after one of its statements was cancelled.
    pub fn forget_cancellation(&self) {
        self.0.cancelled.store(false, Relaxed);
    }

    /// Sends the work straight to a thread of its own. For work that is known to be long, or that never ticks.
    pub fn expect_long(&self) {
        self.0.known_long.store(true, Relaxed);
    }

    /// Call it once for each small step of a loop, and pass its error up.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        if self.0.ticks.add(1).is_multiple_of(TICKS_PER_CHECK) { self.check() } else { Ok(()) }
    }

    /// Like [`Budget::tick`], for a step that is slow in itself.
    pub fn check(&self) -> Result<()> {
        let now = self.0.pool.nanos();
        match self.0.inline_until_nanos.load(Relaxed) {
            FROM_FIRST_CHECK => self.0.inline_until_nanos.store(now + INLINE_NANOS, Relaxed),
            until if now > until => {
                self.expect_long();
                return Err(Error::Cancelled);
            }
            NEVER => courtesy::give_way(now),
            _ => {}
        }
        if self.0.cancelled.load(Relaxed) || self.0.pool.stopping.load(Relaxed) || self.is_abandoned(now) {
            return Err(Error::Cancelled);
        }
        if now > self.0.deadline_nanos.load(Relaxed) { Err(Error::TimedOut) } else { Ok(()) }
    }

    /// The server's own work is never, even where a request has set it off.
    fn is_abandoned(&self, now: u64) -> bool {
        let from_now = |due| if due == FROM_FIRST_CHECK { now + GRACE_NANOS } else { due };
        Attendance::is_abandoned()
            && self.is_metered()
            && now > from_now(self.0.give_up_nanos.update(Relaxed, Relaxed, from_now))
    }

    /// Runs `work` unless it is, or turns out to be, too long for an async worker. Then its result is dropped.
    pub(crate) fn try_inline<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.0.known_long.load(Relaxed) {
            return None;
        }
        let before = self.usage();
        self.0.inline_until_nanos.store(FROM_FIRST_CHECK, Relaxed);
        let result = work();
        let until = self.0.inline_until_nanos.swap(NEVER, Relaxed);
        let was_stopped = self.0.known_long.load(Relaxed) && until != FROM_FIRST_CHECK;
        if was_stopped {
            self.reset_usage(before);
        }
        (!was_stopped).then_some(result)
    }

    pub fn usage(&self) -> Usage {
        let [milliunits, items_examined, bytes_examined, index_entries_read] =
            self.counters().map(|counter| counter.0.load(Relaxed));
        Usage { milliunits, items_examined, bytes_examined, index_entries_read }
    }

    /// Goes back to an earlier usage, because the work since then will be done again.
    pub fn reset_usage(&self, usage: Usage) {
        self.0.tab.lock().wind_back(self.governor(), usage.milliunits);
        let amounts = [usage.milliunits, usage.items_examined, usage.bytes_examined, usage.index_entries_read];
        self.counters().into_iter().zip(amounts).for_each(|(counter, amount)| counter.0.store(amount, Relaxed));
    }

    fn counters(&self) -> [&Counter; 4] {
        [&self.0.milliunits, &self.0.items_examined, &self.0.bytes_examined, &self.0.index_entries_read]
    }

    /// An empty reservation, to grow with whatever the request holds in memory.
    pub fn memory(&self) -> Memory {
        Memory { budget: self.clone(), used_bytes: 0, reserved_bytes: 0 }
    }

    /// Half of what all requests may use, so that one cannot starve the rest.
    pub fn memory_limit_bytes(&self) -> usize {
        self.0.pool.memory_bytes / 2
    }

    pub(crate) fn columns(&self) -> &Arc<Columns> {
        &self.0.pool.columns
    }

    /// A file that is gone once it is closed.
    pub(crate) fn scratch_file(&self) -> Result<std::fs::File> {
        Ok(tempfile::tempfile_in(&self.0.pool.scratch_folder)?)
    }
}

/// Memory that is counted against a budget until this is dropped.
#[derive(Debug)]
pub struct Memory {
    budget: Budget,
    used_bytes: usize,
    reserved_bytes: usize,
}

impl Memory {
    /// The pool is asked in steps of this size, and not at all for the first: small requests always get through.
    const STEP_BYTES: usize = 64 << 10;

    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let used = self.used_bytes.saturating_add(bytes);
        if used > self.reserved_bytes + Self::STEP_BYTES {
            self.reserve(used - self.reserved_bytes)?;
        }
        self.used_bytes = used;
        Ok(())
    }

    pub fn shrink(&mut self, bytes: usize) {
        self.used_bytes = self.used_bytes.saturating_sub(bytes);
        let spare = self.reserved_bytes.saturating_sub(self.used_bytes);
        if spare > Self::STEP_BYTES || self.used_bytes == 0 && spare > 0 {
            self.release(spare);
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.budget.memory_limit_bytes() {
            return Err(Error::OutOfMemory);
        }
        let account = &self.budget.0;
        self.reserved_bytes += bytes;
        let request = account.reserved_bytes.fetch_add(bytes, Relaxed) + bytes;
        let all = account.pool.reserved_bytes.fetch_add(bytes, Relaxed) + bytes;
        let refusal = if request > self.budget.memory_limit_bytes() {
            Error::OutOfMemory
        } else if all > account.pool.memory_bytes {
            Error::Overloaded("other requests hold the memory that this one needs".into())
        } else {
            return Ok(());
        };
        self.release(bytes);
        Err(refusal)
    }

    fn release(&mut self, bytes: usize) {
        self.reserved_bytes -= bytes;
        self.budget.0.reserved_bytes.fetch_sub(bytes, Relaxed);
        self.budget.0.pool.reserved_bytes.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.shrink(self.used_bytes);
    }
}
