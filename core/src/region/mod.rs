//! Regions, and the five consistency levels.
//!
//! There is one log, and a region is a place in it. On an engine with [`crate::engine::Standbys`] that is a real copy.
//! Otherwise it is a [`replica`]: an older snapshot, which costs no copy of the data. This module picks the snapshot
//! that a request reads; [`writing`] holds writes to the level's promise, and [`merge`] lets several regions write.
//!
//! With one region, a request passes all this on one flag.

mod changing;
mod conflict;
mod merge;
mod replica;
mod request;
mod session;
mod topology;
mod view;
mod writing;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
pub(crate) use changing::keep_up;
pub use conflict::{Conflict, ConflictPolicy, Operation};
use parking_lot::Mutex;
use replica::Replica;
pub use request::{Endpoint, Reading};
pub use session::{Progress, Vintage};
use tokio::sync::{Notify, watch};
pub use topology::{Consistency, MAX_REGIONS, Region, RegionId, RegionState, Settings, Topology};
use view::Purpose;
pub(crate) use view::RegionView;

use crate::engine::{Engine, Lag, Snapshot};
use crate::{Budget, Caller, Error, Result};

pub struct Regions {
    engine: Arc<dyn Engine>,
    /// One region, at a level whose reads cost no more than others.
    is_plain: AtomicBool,
    layout: ArcSwap<Layout>,
    adopting: Mutex<()>,
    changed: watch::Sender<()>,
    /// How much may be written while a simulated region keeps an older snapshot.
    max_behind_bytes: usize,
    unfinished: writing::Unfinished,
    partition_locks: [tokio::sync::Mutex<()>; merge::LOCKS],
    new_conflicts: Notify,
}

#[derive(Default)]
struct Layout {
    topology: Arc<Topology>,
    /// One for each of the topology's followers, unless the engine has standbys.
    replicas: Vec<(RegionId, Arc<Mutex<Replica>>)>,
}

impl Layout {
    /// Where a request is. The server's own work is nowhere.
    fn region_at(&self, endpoint: Endpoint) -> Result<Option<&Region>> {
        match endpoint {
            Endpoint::None => Ok(None),
            Endpoint::Account => Ok(self.topology.regions.first()),
            Endpoint::Region(id) => {
                self.topology.serving().find(|region| region.id == id).map(Some).ok_or(Error::RegionOffline)
            }
        }
    }

    fn replica(&self, region: &Region) -> Option<&Arc<Mutex<Replica>>> {
        self.replicas.iter().find(|(id, _)| *id == region.id).map(|(_, replica)| replica)
    }
}

impl Regions {
    pub(crate) fn new(engine: Arc<dyn Engine>, max_behind_bytes: usize) -> Regions {
        let (layout, adopting, changed, unfinished, new_conflicts) = Default::default();
        let regions = Regions {
            engine,
            is_plain: true.into(),
            layout,
            adopting,
            changed,
            max_behind_bytes,
            unfinished,
            partition_locks: std::array::from_fn(|_| Default::default()),
            new_conflicts,
        };
        regions.adopt();
        regions
    }

    /// What this gateway goes by now.
    pub fn topology(&self) -> Arc<Topology> {
        self.layout.load().topology.clone()
    }

    /// The account's level.
    pub fn consistency(&self) -> Consistency {
        self.layout.load().topology.consistency
    }

    /// Wakes when the topology has changed.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Whether regions are older snapshots, and not real copies.
    pub fn are_simulated(&self) -> bool {
        self.engine.standbys().is_none()
    }

    pub fn behind(&self, region: &Region) -> Lag {
        let layout = self.layout.load();
        match (layout.replica(region), self.engine.standbys()) {
            (Some(replica), _) => replica.lock().behind(),
            (_, Some(standbys)) if layout.topology.followers().any(|follower| follower.id == region.id) => {
                standbys.lag(&region.name)
            }
            _ => Lag::default(),
        }
    }

    /// Ends when a [`Conflict`] has been kept since it last ended. It is for one task to wait on.
    pub async fn conflict_kept(&self) {
        self.new_conflicts.notified().await;
    }

    /// Reads and writes check this themselves. It is for requests that need only the catalog.
    #[inline]
    pub fn check_online(&self, endpoint: Endpoint) -> Result<()> {
        if self.passes(endpoint) { Ok(()) } else { self.layout.load().region_at(endpoint).map(drop) }
    }

    /// The snapshot for a read by this request.
    #[inline]
    pub(crate) fn snapshot(&self, budget: &Budget) -> Result<Arc<dyn Snapshot>> {
        let Caller { endpoint, reading, .. } = budget.caller();
        if self.passes(*endpoint) && reading.asked() < Some(Consistency::BoundedStaleness) {
            return self.engine.snapshot();
        }
        self.snapshot_in_region(budget)
    }

    fn snapshot_in_region(&self, budget: &Budget) -> Result<Arc<dyn Snapshot>> {
        let (Caller { endpoint, reading, .. }, layout) = (budget.caller(), self.layout.load());
        let Some(region) = layout.region_at(*endpoint)? else { return self.engine.snapshot() };
        let topology = &layout.topology;
        let level = reading.asked().unwrap_or(topology.consistency);
        if level >= Consistency::BoundedStaleness {
            budget.set_replicas_read(2);
        }
        if level.min(topology.consistency) == Consistency::Strong && region.state == RegionState::Paused {
            return Err(Error::Unavailable(format!("'{}' is paused, so it cannot serve strong reads", region.name)));
        }
        let is_follower = topology.followers().any(|follower| follower.id == region.id);
        let is_too_stale = || {
            let lag = self.behind(region);
            // A replica's versions are bounded range by range, when writes are admitted.
            lag.time >= topology.max_staleness() || !self.are_simulated() && lag.versions > topology.staleness_versions
        };
        if !is_follower
            || reading.wants_latest()
            || level == Consistency::Strong
            || level == Consistency::BoundedStaleness && is_too_stale()
        {
            return self.engine.snapshot();
        }
        reading.note_behind();
        match (layout.replica(region), self.engine.standbys()) {
            (Some(replica), _) => self.replica_snapshot(&mut replica.lock(), topology, level),
            (None, Some(standbys)) => standbys.snapshot(&region.name),
            (None, None) => self.engine.snapshot(),
        }
    }

    fn replica_snapshot(
        &self,
        replica: &mut Replica,
        topology: &Topology,
        level: Consistency,
    ) -> Result<Arc<dyn Snapshot>> {
        let latest = self.engine.snapshot()?;
        let view = replica.view(&latest)?;
        if topology.merges_writes() {
            return Ok(Arc::new(view.with_latest(latest, Purpose::Reading)));
        }
        let early = (level == Consistency::Eventual).then(|| replica.early_copy(latest.catalog())).flatten();
        Ok(early.unwrap_or(view))
    }

    #[inline]
    fn passes(&self, endpoint: Endpoint) -> bool {
        self.is_plain.load(Relaxed) && !matches!(endpoint, Endpoint::Region(_))
    }
}
