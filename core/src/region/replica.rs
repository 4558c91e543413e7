//! A simulated region that lags: the snapshot that it has received, those still on their way, and its own writes.
//!
//! Nothing runs by itself. Whoever looks at a replica first hands it the snapshots whose time has come.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::view::RegionView;
use crate::catalog::{Catalog, ContainerId};
use crate::engine::{Lag, Snapshot, Stats, Subject, SubjectKind};
use crate::{Item, Key, Result, Stamp};

/// Commits that are closer together than this share of the lag travel as one, so few snapshots are held.
const PARCELS_PER_LAG: u32 = 32;
/// What a throttled writer is told to wait at most.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Replica {
    received: Arc<dyn Snapshot>,
    /// The oldest first.
    on_the_way: VecDeque<Parcel>,
    lag: Duration,
    is_paused: bool,
    /// The region's last write to each item, until it receives what became of that.
    own: HashMap<ContainerId, OwnWrites>,
    /// `received` under the latest catalog, with `own` laid over it. Made when it is needed.
    view: Option<Arc<RegionView>>,
    eventual_reads: u64,
}

struct Parcel {
    /// When its first commit was made.
    sent: Instant,
    snapshot: Arc<dyn Snapshot>,
    weight: Weight,
}

/// What some commits add up to.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub versions: u64,
    pub bytes: usize,
}

#[derive(Default)]
struct OwnWrites {
    /// With the time of the commit that settled it. No item is a deletion.
    items: HashMap<Key, (Option<Item>, Stamp)>,
    /// As they were after the last of these commits.
    stats: Arc<Stats>,
}

impl Replica {
    pub fn new(latest: Arc<dyn Snapshot>) -> Replica {
        let (on_the_way, lag, own) = Default::default();
        Replica { received: latest, on_the_way, lag, is_paused: false, own, view: None, eventual_reads: 0 }
    }

    pub fn set_pace(&mut self, lag: Duration, is_paused: bool) {
        self.deliver();
        (self.lag, self.is_paused) = (lag, is_paused);
    }

    /// Sends the latest snapshot on its way. Returns false if more than `max_bytes` were waiting, and some had to
    /// arrive before their time: each snapshot keeps the engine's buffers of its moment in memory.
    pub fn send(&mut self, latest: Arc<dyn Snapshot>, mut weight: Weight, max_bytes: usize) -> bool {
        if self.is_paused {
            // It holds the snapshot that it has and the latest, and nothing of what was written between them.
            weight.bytes = 0;
        }
        self.deliver();
        let (time, spacing) = (latest.time(), self.lag / PARCELS_PER_LAG);
        match self.on_the_way.back_mut() {
            Some(last) if self.is_paused || last.snapshot.time() == time || last.sent.elapsed() < spacing => {
                last.snapshot = latest;
                last.weight.versions += weight.versions;
                last.weight.bytes += weight.bytes;
            }
            // The same data, but it lets the engine drop the files that it has rewritten since.
            None if self.received.time() == time => self.receive(latest),
            _ => self.on_the_way.push_back(Parcel { sent: Instant::now(), snapshot: latest, weight }),
        }
        let mut is_on_time = true;
        while self.on_the_way.iter().map(|parcel| parcel.weight.bytes).sum::<usize>() > max_bytes
            && let Some(parcel) = self.on_the_way.pop_front()
        {
            self.receive(parcel.snapshot);
            is_on_time = false;
        }
        is_on_time
    }

    pub fn catch_up(&mut self, latest: Arc<dyn Snapshot>) {
        self.on_the_way.clear();
        self.receive(latest);
    }

    /// False once the engine has had to close the files of its snapshot, after a failure of the disk.
    pub fn is_readable(&mut self) -> bool {
        self.received().mark(&Subject::new(SubjectKind::Receipt, 0, &[])).is_ok()
    }

    pub fn behind(&mut self) -> Lag {
        self.deliver();
        Lag {
            versions: self.on_the_way.iter().map(|parcel| parcel.weight.versions).sum(),
            time: self.on_the_way.front().map_or(Duration::ZERO, |parcel| parcel.sent.elapsed()),
        }
    }

    /// How long it is worth waiting for the region to be less behind.
    pub fn next_arrival(&mut self) -> Duration {
        let left = if self.is_paused { LONGEST_WAIT } else { self.lag.saturating_sub(self.behind().time) };
        left.clamp(Duration::from_millis(1), LONGEST_WAIT)
    }

    /// What it has of the account's log, without its own writes.
    pub fn received(&mut self) -> &Arc<dyn Snapshot> {
        self.deliver();
        &self.received
    }

    /// For every other eventual read, a copy that has come further: so a later read may be older than an earlier one.
    pub fn early_copy(&mut self, catalog: &Catalog) -> Option<Arc<dyn Snapshot>> {
        self.eventual_reads += 1;
        let is_early = !self.is_paused && self.eventual_reads.is_multiple_of(2);
        let parcel = self.on_the_way.iter().rfind(|parcel| is_early && parcel.sent.elapsed() >= self.lag / 2)?;
        (parcel.snapshot.catalog().account().epoch == catalog.account().epoch).then(|| parcel.snapshot.clone())
    }

    /// What readers in the region see.
    pub fn view(&mut self, latest: &Arc<dyn Snapshot>) -> Result<Arc<RegionView>> {
        let catalog = latest.catalog();
        if !catalog.fits_data_of(self.received().catalog()) {
            self.catch_up(latest.clone());
        }
        let is_current = |view: &&Arc<RegionView>| view.catalog().account().epoch >= catalog.account().epoch;
        if let Some(view) = self.view.as_ref().filter(is_current) {
            return Ok(view.clone());
        }
        let mut view = RegionView::new(self.received.clone(), catalog);
        for (container, own) in &self.own {
            own.items.iter().try_for_each(|(key, (item, _))| view.lay(*container, key, item.clone()))?;
        }
        Ok(self.view.insert(Arc::new(view)).clone())
    }

    /// Shows the region a write of its own until it receives the commit at `settled`, whether or not the write won.
    pub fn keep(&mut self, container: ContainerId, key: Key, item: Option<Item>, settled: Stamp, stats: Arc<Stats>) {
        if settled <= self.received.time() {
            return;
        }
        if let Some(last) = self.on_the_way.back_mut() {
            last.weight.bytes += key.bytes().len() + item.as_ref().map_or(0, |item| item.as_bytes().len());
        }
        // After a failure the next reader makes the view afresh, and meets the error itself.
        self.view = self.view.take().and_then(|mut view| {
            Arc::make_mut(&mut view).lay(container, &key, item.clone()).ok()?;
            Some(view)
        });
        let own = self.own.entry(container).or_default();
        own.items.insert(key, (item, settled));
        own.stats = stats;
    }

    /// Log heads that are past all the writes which it has made to the container and not yet received.
    pub fn own_stats(&self, container: ContainerId) -> Option<&Stats> {
        self.own.get(&container).map(|own| &*own.stats)
    }

    fn deliver(&mut self) {
        let (lag, is_paused, mut arrived) = (self.lag, self.is_paused, None);
        while let Some(parcel) = self.on_the_way.pop_front_if(|parcel| !is_paused && parcel.sent.elapsed() >= lag) {
            arrived = Some(parcel.snapshot);
        }
        arrived.into_iter().for_each(|snapshot| self.receive(snapshot));
    }

    fn receive(&mut self, snapshot: Arc<dyn Snapshot>) {
        self.own.retain(|_, own| {
            own.items.retain(|_, (_, settled)| *settled > snapshot.time());
            !own.items.is_empty()
        });
        (self.received, self.view) = (snapshot, None);
    }
}
