//! What regions and levels ask of a write: the right region, a bound on the lag, or a wait for the other regions.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::merge::Merger;
use super::replica::Weight;
use super::{Consistency, Endpoint, Layout, Region, RegionState, Regions, Topology};
use crate::catalog::ContainerId;
use crate::engine::{Commit, Pending, Standbys};
use crate::partition::RangeId;
use crate::{Caller, Error, Result};

/// How long a strong request waits for the other regions.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const STANDBY_RETRY: Duration = Duration::from_millis(100);
/// Roughly what the engine keeps for a change beside its items and entries.
const CHANGE_OVERHEAD_BYTES: usize = 512;

/// Under bounded staleness, how many commits to each range have been admitted and may not be in a snapshot yet.
pub(super) type Unfinished = Mutex<HashMap<(ContainerId, RangeId), u64>>;

/// Held while a commit is under way. Dropping it sends the result to the regions.
pub(crate) struct Ticket<'a> {
    regions: &'a Regions,
    weight: Weight,
    ranges: Vec<(ContainerId, RangeId)>,
}

impl Ticket<'_> {
    /// The commit changed nothing.
    pub fn void(&mut self) {
        self.weight = Weight::default();
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.regions.send_latest(self.weight);
        for range in &self.ranges {
            let mut unfinished = self.regions.unfinished.lock();
            if *unfinished.entry(*range).and_modify(|count| *count -= 1).or_default() == 0 {
                unfinished.remove(range);
            }
        }
    }
}

impl Regions {
    /// Fails unless the request's region takes writes.
    #[inline]
    pub fn check_writable(&self, endpoint: Endpoint) -> Result<()> {
        if self.passes(endpoint) { Ok(()) } else { self.layout.load().write_region(endpoint).map(drop) }
    }

    /// Like [`Regions::check_writable`]. Where several regions write, it gives what the transaction goes through.
    #[inline]
    pub(crate) fn merger(&self, endpoint: Endpoint) -> Result<Option<Box<Merger<'_>>>> {
        if self.passes(endpoint) {
            return Ok(None);
        }
        let layout = self.layout.load();
        let replica = layout.write_region(endpoint)?.and_then(|region| layout.replica(region));
        Ok(replica.map(|replica| Box::new(Merger::new(self, replica.clone()))))
    }

    /// Refuses a commit that would break the level's promise.
    #[inline]
    pub(crate) fn admit(&self, commit: &Commit) -> Result<Option<Box<Ticket<'_>>>> {
        if self.is_plain.load(Relaxed) { Ok(None) } else { self.admit_in_regions(commit) }
    }

    fn admit_in_regions(&self, commit: &Commit) -> Result<Option<Box<Ticket<'_>>>> {
        let layout = self.layout.load();
        let (topology, mut ranges) = (&*layout.topology, Vec::new());
        match (topology.consistency, self.engine.standbys()) {
            _ if commit.changes.is_empty() && commit.loads.is_empty() || topology.followers().next().is_none() => {}
            (Consistency::Strong, _) => check_majority(topology)?,
            (Consistency::BoundedStaleness, Some(standbys)) => check_standbys(topology, standbys)?,
            (Consistency::BoundedStaleness, None) => ranges = self.reserve_versions(&layout, commit)?,
            _ => {}
        }
        Ok((!layout.replicas.is_empty()).then(|| Box::new(Ticket { regions: self, weight: weigh(commit), ranges })))
    }

    /// Counts the commit against each of its ranges, unless a region is already too far behind in one.
    fn reserve_versions(&self, layout: &Layout, commit: &Commit) -> Result<Vec<(ContainerId, RangeId)>> {
        let (topology, mut unfinished) = (&layout.topology, self.unfinished.lock());
        let (latest, mut ranges) = (self.engine.snapshot()?, Vec::new());
        for change in &commit.changes {
            let (container, range) = (&change.container, change.container.range_of(change.item().hash()));
            let name = (container.id, range.id);
            if ranges.contains(&name) {
                continue;
            }
            let (head, waiting) = (latest.stats(container)?.head(range), unfinished.get(&name).copied().unwrap_or(0));
            for (_, replica) in &layout.replicas {
                let mut replica = replica.lock();
                let behind = head.saturating_sub(replica.received().stats(container)?.head(range));
                if behind + waiting >= topology.staleness_versions
                    || behind > 0 && replica.behind().time >= topology.max_staleness()
                {
                    return Err(Error::Throttled { retry_after: replica.next_arrival() });
                }
            }
            ranges.push(name);
        }
        ranges.iter().for_each(|range| *unfinished.entry(*range).or_default() += 1);
        Ok(ranges)
    }

    pub(super) fn send_latest(&self, weight: Weight) {
        let layout = self.layout.load();
        for (id, replica) in &layout.replicas {
            let mut replica = replica.lock();
            // Taken under the lock, so that a replica is sent snapshots in their order.
            let Ok(latest) = self.engine.snapshot() else { return };
            if !replica.send(latest, weight, self.max_behind_bytes)
                && let Some(region) = layout.topology.regions.iter().find(|region| region.id == *id)
                && region.state == RegionState::Paused
            {
                tracing::warn!(
                    region = region.name,
                    "a paused region had too many writes of its own, and was brought up to date"
                );
            }
        }
    }

    /// Follows a commit that was made on the latest state, which a region that lags must then show at once.
    pub(crate) async fn acknowledge(&self, caller: &Caller) -> Result<()> {
        let layout = self.layout.load_full();
        if let Ok(Some(region)) = layout.write_region(caller.endpoint)
            && let Some(replica) = layout.replica(region)
        {
            let mut replica = replica.lock();
            self.engine.snapshot().into_iter().for_each(|latest| replica.catch_up(latest));
        }
        let Some(replication) = self.replication(caller) else { return Ok(()) };
        replication.await
    }

    /// What a write waits for before it is acknowledged: at the strong level, the regions that are not paused.
    #[inline]
    pub(crate) fn replication(&self, caller: &Caller) -> Option<Pending<Result<()>>> {
        if self.is_plain.load(Relaxed) || caller.endpoint == Endpoint::None {
            return None;
        }
        let topology = Some(self.topology()).filter(|topology| topology.consistency == Consistency::Strong)?;
        if let Some(standbys) = self.engine.standbys() {
            return Some(catch_up(&topology, standbys, Error::OutcomeUnknown));
        }
        let lag = receiving(&topology).map(|region| topology.lag_of(region)).max().filter(|lag| !lag.is_zero())?;
        Some(Box::pin(async move {
            tokio::time::sleep(lag.min(PATIENCE)).await;
            Ok(())
        }))
    }

    /// What a read waits for before it is answered. A strong one must not show a commit that a failover could lose.
    #[inline]
    pub(crate) fn confirmation(&self, caller: &Caller) -> Option<Pending<Result<()>>> {
        if self.is_plain.load(Relaxed) || caller.endpoint == Endpoint::None {
            return None;
        }
        let (standbys, topology) = (self.engine.standbys()?, self.topology());
        let is_strong = topology.consistency == Consistency::Strong
            && caller.reading.asked().is_none_or(|level| level == Consistency::Strong);
        is_strong.then(|| catch_up(&topology, standbys, Error::Unavailable("a region does not keep up".into())))
    }
}

impl Layout {
    fn write_region(&self, endpoint: Endpoint) -> Result<Option<&Region>> {
        match self.region_at(endpoint)? {
            Some(region) if !self.topology.takes_writes(region) => {
                Err(Error::WrongRegion { region: region.name.clone(), writes: self.topology.regions[0].name.clone() })
            }
            region => Ok(region),
        }
    }
}

fn receiving(topology: &Topology) -> impl Iterator<Item = &Region> {
    topology.followers().filter(|region| region.state == RegionState::Online)
}

fn catch_up(topology: &Topology, standbys: &dyn Standbys, failure: Error) -> Pending<Result<()>> {
    let waits: Vec<_> = receiving(topology).map(|region| standbys.catch_up(&region.name)).collect();
    Box::pin(async move {
        let waited = tokio::time::timeout(PATIENCE, try_join_all(waits)).await;
        waited.ok().and_then(Result::ok).map(drop).ok_or(failure)
    })
}

fn check_majority(topology: &Topology) -> Result<()> {
    if (1 + receiving(topology).count()) * 2 > topology.serving().count() {
        return Ok(());
    }
    let reason = "a strong write needs a majority of the regions; resume one that is paused, or take it offline";
    Err(Error::Unavailable(reason.into()))
}

fn check_standbys(topology: &Topology, standbys: &dyn Standbys) -> Result<()> {
    let mut lags = topology.followers().map(|region| standbys.lag(&region.name));
    if lags.any(|lag| lag.versions >= topology.staleness_versions || lag.time >= topology.max_staleness()) {
        return Err(Error::Throttled { retry_after: STANDBY_RETRY });
    }
    Ok(())
}

fn weigh(commit: &Commit) -> Weight {
    let changes = commit.changes.iter().map(|change| {
        let items = change.before.iter().chain(&change.after).map(|item| item.as_bytes().len());
        items.sum::<usize>() + change.entries.size_bytes() + CHANGE_OVERHEAD_BYTES
    });
    let fills = commit.fills.iter().map(|fill| fill.entries.size_bytes());
    let marks = commit.marks.iter().map(|(subject, value)| subject.key.len() + value.as_ref().map_or(0, |it| it.len()));
    let bytes = CHANGE_OVERHEAD_BYTES + changes.chain(fills).chain(marks).sum::<usize>();
    let loaded: u64 = commit.loads.iter().map(|load| load.bytes).sum();
    Weight { versions: u64::from(!commit.changes.is_empty() || loaded > 0), bytes: bytes + loaded as usize }
}
