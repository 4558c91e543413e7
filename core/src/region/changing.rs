//! Changing the regions while requests go on, and following the changes that other gateways make.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::replica::{Replica, Weight};
use super::writing::PATIENCE;
use super::{Consistency, Layout, Region, RegionState, Regions, Settings, Topology};
use crate::engine::Standbys;
use crate::{Budget, Error, Result, Store};

const UPKEEP_PAUSE: Duration = Duration::from_millis(250);

/// Follows the catalog, has idle replicas let go of old snapshots, and replaces those that were closed.
pub(crate) async fn keep_up(regions: Weak<Regions>) {
    loop {
        tokio::time::sleep(UPKEEP_PAUSE).await;
        let Some(regions) = regions.upgrade() else { return };
        regions.adopt();
        regions.send_latest(Weight::default());
        for (_, replica) in &regions.layout.load().replicas {
            let mut replica = replica.lock();
            if !replica.is_readable()
                && let Ok(latest) = regions.engine.snapshot()
            {
                replica.catch_up(latest);
            }
        }
    }
}

impl Regions {
    /// Goes by the catalog's topology from now on. A region that begins to follow has every commit so far.
    pub(super) fn adopt(&self) {
        let _one_at_a_time = self.adopting.lock();
        let (catalog, before) = (self.engine.catalog(), self.layout.load_full());
        let topology = catalog.account().topology.clone();
        if topology == before.topology {
            return;
        }
        // When only one region goes on writing, the others' own writes must not outlive its next ones.
        let keeps_replicas = topology.merges_writes() || !before.topology.merges_writes();
        let replica = |region: &Region| {
            let replica = match before.replica(region).filter(|_| keeps_replicas && before.has(region)) {
                Some(kept) => kept.clone(),
                None => Arc::new(Mutex::new(Replica::new(self.engine.snapshot().ok()?))),
            };
            replica.lock().set_pace(topology.lag_of(region), region.state == RegionState::Paused);
            Some((region.id, replica))
        };
        let replicas = topology.followers().filter(|_| self.are_simulated()).filter_map(replica).collect();
        let is_plain = topology.regions.len() == 1 && topology.consistency < Consistency::BoundedStaleness;
        self.layout.store(Arc::new(Layout { topology, replicas }));
        self.is_plain.store(is_plain, Relaxed);
        self.changed.send_replace(());
    }

    /// Lets go of the snapshots, which hold the engine's files.
    pub(crate) fn close(&self) {
        self.layout.store(Arc::new(Layout { topology: self.topology(), replicas: Vec::new() }));
    }
}

impl Layout {
    /// An id may have passed to another region.
    fn has(&self, region: &Region) -> bool {
        self.topology.named(&region.name).is_some_and(|own| own.id == region.id)
    }
}

impl Store {
    /// Applies the flags of a start; see [`Topology::start`].
    pub async fn start_regions(&self, flags: &Settings) -> Result<()> {
        self.store_topology(|topology| topology.start(flags)).await
    }

    /// Changes the regions or the level, all or nothing.
    pub async fn change_regions(&self, budget: &Budget, change: impl Fn(&mut Topology) -> Result<()>) -> Result<()> {
        budget.caller().check_may_write()?;
        let Some(standbys) = self.engine().standbys() else { return self.store_topology(change).await };
        let before = self.catalog().account().topology.clone();
        let leader = &before.regions[0].name;
        let change = |topology: &mut Topology| {
            change(topology)?;
            // A primary that has been replaced serves nothing until it is made a standby.
            let is_replaced = topology.regions.iter().skip(1).any(|region| region.name == *leader);
            if is_replaced && !standbys.has(leader) { topology.set_state(leader, RegionState::Offline) } else { Ok(()) }
        };
        steer(standbys, &before, &changed(&before, change, Some(standbys))?).await?;
        self.store_topology(change).await
    }

    async fn store_topology(&self, change: impl Fn(&mut Topology) -> Result<()>) -> Result<()> {
        let edit = |catalog: &mut crate::CatalogEdit<'_>| {
            let topology = changed(&catalog.account().topology, &change, self.engine().standbys())?;
            if self.governor().policy().serverless && topology.regions.len() > 1 {
                return Err(Error::Invalid("a serverless account has one region".into()));
            }
            if topology != *catalog.account().topology {
                catalog.set_topology(topology);
            }
            Ok::<_, Error>(())
        };
        self.edit_catalog(edit).await?;
        self.regions().adopt();
        Ok(())
    }
}

fn changed(
    before: &Topology,
    change: impl Fn(&mut Topology) -> Result<()>,
    standbys: Option<&dyn Standbys>,
) -> Result<Topology> {
    let mut after = before.clone();
    change(&mut after)?;
    after.conclude(before)?;
    let Some(standbys) = standbys else { return Ok(after) };
    let has_new_lag = |region: &Region| region.lag_ms != before.named(&region.name).and_then(|old| old.lag_ms);
    let followed = |region: &Region| before.followers().any(|old| old.name == region.name);
    let reason = if after.multi_region_writes {
        "this engine has one write region; multi-region writes need the embedded engine".to_owned()
    } else if after.lag_ms != before.lag_ms || after.regions.iter().any(has_new_lag) {
        "on this engine a region lags as its standby does; a lag cannot be set".to_owned()
    } else if let Some(region) = after.followers().find(|region| !followed(region) && !standbys.has(&region.name)) {
        format!("the region '{}' has no standby; name one with --standby", region.name)
    } else {
        return Ok(after);
    };
    Err(Error::Invalid(reason))
}

/// Has the standbys do what a change asks of them.
async fn steer(standbys: &dyn Standbys, before: &Topology, after: &Topology) -> Result<()> {
    let is_paused = |topology: &Topology, name: &str| {
        topology.named(name).is_some_and(|region| region.state == RegionState::Paused)
    };
    for Region { name, .. } in &before.regions {
        if is_paused(before, name) != is_paused(after, name) {
            standbys.pause(name, is_paused(after, name)).await?;
        }
    }
    let heir = &after.regions[0].name;
    if *heir != before.regions[0].name {
        // The primary may be gone, which is no reason to stay with it.
        _ = tokio::time::timeout(PATIENCE, standbys.catch_up(heir)).await;
        standbys.promote(heir).await?;
    }
    Ok(())
}
