//! Throughput: what users provision, and how requests are held to it.
//!
//! A request runs up a [`tab`] as it works. When it first reaches a physical partition it must get past the [`faults`]
//! that a user asked for, and past that partition's [`allowance`]. When it ends, its charge is booked on the
//! container's [`meter`]. All of this happens under the reader, so no adapter has to ask for it.
//!
//! [`Throughput`] is part of the catalog. The rest belongs to one gateway, and all but the [`bill`] starts afresh with it.

mod allowance;
mod bill;
mod census;
mod faults;
mod hot_keys;
mod latency;
mod meter;
mod offer;
mod tab;
mod upkeep;
mod visit;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

pub use bill::BilledHour;
pub(crate) use census::Growth;
pub use census::{Size, Sizes};
use crossbeam_utils::CachePadded;
pub use faults::{Effect, Fault, Faults, Operation};
pub use hot_keys::{HotKey, LogicalKey};
pub use latency::Latency;
pub use meter::{Activity, Second, Tally, Use};
pub use offer::{Mode, Throughput};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use tab::Tab;

use crate::catalog::ContainerId;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
const SHARDS: usize = 16;

/// What the account's owner chose at start-up.
#[derive(Clone, Debug)]
pub struct Policy {
    /// Use is metered, and nothing can be provisioned.
    pub serverless: bool,
    /// Whether provisioned throughput is enforced.
    pub throttles: bool,
    /// The most that one physical partition serves in a second, and holds.
    pub range_units: i64,
    pub range_bytes: u64,
    pub logical_partition_bytes: u64,
    /// Only in a throw-away store, since the clock never goes back.
    pub may_move_clock: bool,
}

impl Policy {
    /// Azure's limits.
    pub const DEFAULT: Policy = Policy {
        serverless: false,
        throttles: true,
        range_units: 10_000,
        range_bytes: 50 << 30,
        logical_partition_bytes: 20 << 30,
        may_move_clock: false,
    };
}

/// One gateway's books.
pub struct Governor {
    policy: OnceLock<Policy>,
    gateways: AtomicU64,
    is_suspended: AtomicBool,
    started: Instant,
    started_nanos: u64,
    /// By the id of the database or container that has the throughput.
    allowances: ById<allowance::Allowances>,
    /// For each shard of those: from when on all its partitions have room.
    spent_until_nanos: [AtomicU64; SHARDS],
    meters: ById<meter::Meter>,
    bill: Mutex<bill::Bill>,
    censuses: census::Censuses,
    faults: Faults,
}

impl Governor {
    pub(crate) fn new() -> Governor {
        Governor {
            policy: OnceLock::new(),
            gateways: 1.into(),
            is_suspended: false.into(),
            started: Instant::now(),
            started_nanos: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            allowances: ById::default(),
            spent_until_nanos: Default::default(),
            meters: ById::default(),
            bill: Mutex::default(),
            censuses: census::Censuses::default(),
            faults: Faults::default(),
        }
    }

    pub fn policy(&self) -> &Policy {
        self.policy.get().unwrap_or(&Policy::DEFAULT)
    }

    /// Says how many gateways serve the account, this one included. Each enforces an equal part of every budget.
    pub fn set_gateways(&self, count: usize) {
        self.gateways.store(count.max(1) as u64, Relaxed);
    }

    /// While it is suspended, requests neither need nor use up provisioned throughput. For loading data at start-up.
    pub fn suspend(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Relaxed);
    }

    pub fn faults(&self) -> &Faults {
        &self.faults
    }

    /// What the container has served since the start.
    pub fn tally(&self, container: ContainerId) -> Tally {
        self.meters.lock(container).get(&container).map(meter::Meter::tally).unwrap_or_default()
    }

    /// What the container has served in each of the last `seconds`, and its busiest keys.
    pub fn activity(&self, container: ContainerId, seconds: u64) -> Activity {
        let meter = self.meters.lock(container).get(&container).cloned();
        meter.unwrap_or_default().into_activity(self.nanos() / NANOS_PER_SECOND, seconds)
    }

    /// Starts every meter again from zero.
    pub fn reset_meters(&self) {
        self.meters.retain(|_, _| false);
    }

    /// Since 1970. Unlike the store's clock, it never jumps.
    fn nanos(&self) -> u64 {
        self.started_nanos + self.started.elapsed().as_nanos() as u64
    }
}

type Shard<T> = foldhash::HashMap<u32, T>;

/// A map in several parts, so that requests to different containers seldom wait for each other.
struct ById<T>([CachePadded<Mutex<Shard<T>>>; SHARDS]);

impl<T> Default for ById<T> {
    fn default() -> ById<T> {
        ById(Default::default())
    }
}

impl<T> ById<T> {
    fn lock(&self, id: u32) -> MutexGuard<'_, Shard<T>> {
        self.0[id as usize % SHARDS].lock()
    }

    fn retain(&self, mut keep: impl FnMut(u32, &mut T) -> bool) {
        self.0.iter().for_each(|shard| shard.lock().retain(|id, value| keep(*id, value)));
    }
}
