//! What each physical partition may still spend.
//!
//! Time passes in windows of one second. A request gets in while its partition has spent less than its share, and is
//! charged afterwards, when its price is known. What it overspends is carried into the following windows. Everyone who
//! was refused is told the start of the next window with room, where there is enough for many of them. A steady drip of
//! units would let one in at a time, and the rest would soon use up their SDK's nine retries.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Governor, NANOS_PER_SECOND, SHARDS};
use crate::{Catalog, Container};

/// Azure would spread so costly a request over many pages. Without a limit, its debt would outlast an SDK's retries.
const MOST_DEBT_SECONDS: u64 = 10;

/// How one offer is divided.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    /// The id of the database or container that has the offer.
    pub owner: u32,
    pub partitions: u32,
    /// For each partition, in each second, through this gateway.
    pub milliunits: u64,
    is_shared: bool,
}

impl Quota {
    /// The partition that pays for the container's range at this position. A database's containers share theirs.
    pub fn partition(&self, container: &Container, position: usize) -> u32 {
        match self.is_shared {
            true => (position * self.partitions as usize / container.ranges.len()) as u32,
            false => container.ranges[position].id,
        }
    }
}

/// The state of one offer.
#[derive(Default)]
pub(super) struct Allowances {
    windows: foldhash::HashMap<u32, Window>,
    /// Since the last billing: what all partitions would have spent in a second, had they been as busy as the busiest.
    peak_milliunits: u64,
}

#[derive(Default)]
struct Window {
    start_nanos: u64,
    spent_milliunits: u64,
}

impl Window {
    fn advance(&mut self, now: u64, share: u64) {
        let passed = now.saturating_sub(self.start_nanos) / NANOS_PER_SECOND;
        self.spent_milliunits = self.spent_milliunits.saturating_sub(passed.saturating_mul(share));
        let was_idle = passed > 1 && self.spent_milliunits == 0;
        self.start_nanos = if was_idle { now } else { self.start_nanos + passed * NANOS_PER_SECOND };
    }

    /// How long until there is room, if there is none now.
    fn wait(&mut self, now: u64, share: u64) -> Option<Duration> {
        self.advance(now, share);
        let nanos = self.next_room(share).saturating_sub(now);
        // Rounded up, so that a punctual client is not early.
        (self.spent_milliunits >= share).then(|| Duration::from_millis(nanos / 1_000_000 + 1))
    }

    /// The start of the first window that has room.
    fn next_room(&self, share: u64) -> u64 {
        self.start_nanos + (self.spent_milliunits / share).min(MOST_DEBT_SECONDS) * NANOS_PER_SECOND
    }

    fn spend(&mut self, now: u64, share: u64, milliunits: i64) {
        self.advance(now, share);
        self.spent_milliunits = self.spent_milliunits.saturating_add_signed(milliunits).min(MOST_DEBT_SECONDS * share);
    }
}

impl Governor {
    /// What each of the container's physical partitions may spend in a second, if a user provisioned that.
    pub fn range_units(&self, catalog: &Catalog, container: &Container) -> Option<f64> {
        self.quota(catalog, container).map(|quota| quota.milliunits as f64 / 1_000.0)
    }

    #[inline]
    pub(super) fn quota(&self, catalog: &Catalog, container: &Container) -> Option<Quota> {
        let throughput = catalog.provisioned(container)?;
        if self.policy().serverless || self.is_suspended.load(Relaxed) {
            return None;
        }
        let (owner, partitions) = match container.shares_throughput {
            true => (container.database_id, throughput.needed_ranges(self.policy())),
            false => (container.id, container.ranges.len()),
        };
        let milliunits = (throughput.units as u64 * 1_000 / (partitions as u64 * self.gateways.load(Relaxed))).max(1);
        Some(Quota { owner, partitions: partitions as u32, milliunits, is_shared: container.shares_throughput })
    }

    /// Whether a partition of the offer may have spent its share at this time. Mostly none has, which takes no lock.
    #[inline]
    pub(super) fn may_be_spent(&self, quota: &Quota, now: u64) -> bool {
        now < self.spent_until_nanos[quota.owner as usize % SHARDS].load(Relaxed)
    }

    pub(super) fn wait(&self, quota: &Quota, partition: u32, now: u64) -> Option<Duration> {
        let mut shard = self.allowances.lock(quota.owner);
        shard.get_mut(&quota.owner)?.windows.get_mut(&partition)?.wait(now, quota.milliunits)
    }

    /// A negative amount is a refund.
    pub(super) fn spend(&self, quota: &Quota, partition: u32, now: u64, milliunits: i64) {
        let mut shard = self.allowances.lock(quota.owner);
        let allowances = shard.entry(quota.owner).or_default();
        let window = allowances.windows.entry(partition).or_default();
        window.spend(now, quota.milliunits, milliunits);
        if window.spent_milliunits >= quota.milliunits {
            self.spent_until_nanos[quota.owner as usize % SHARDS]
                .fetch_max(window.next_room(quota.milliunits), Relaxed);
        }
        let scaled_to = window.spent_milliunits.min(quota.milliunits) * u64::from(quota.partitions);
        if scaled_to > allowances.peak_milliunits {
            allowances.peak_milliunits = scaled_to;
        }
    }

    /// The most that the offer has scaled to since the last call, taking the other gateways to be as busy.
    pub(super) fn take_peak_units(&self, owner: u32) -> u64 {
        let peak = self.allowances.lock(owner).get_mut(&owner).map(|kept| std::mem::take(&mut kept.peak_milliunits));
        (peak.unwrap_or(0) * self.gateways.load(Relaxed)).div_ceil(1_000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHARE: u64 = 400_000;
    const START: u64 = 1_000 * NANOS_PER_SECOND + 123;

    #[test]
    fn an_overloaded_partition_serves_its_share_whatever_a_request_costs() {
        for price in [1_000, 6_290, 399_000, 1_250_000] {
            let (mut window, mut now, mut served) = (Window::default(), START, 0_u64);
            while now < START + 100 * NANOS_PER_SECOND {
                match window.wait(now, SHARE) {
                    Some(wait) => {
                        now += wait.as_nanos() as u64;
                        assert_eq!(window.wait(now, SHARE), None, "a punctual retry gets in");
                    }
                    None => {
                        window.spend(now, SHARE, price as i64);
                        (served, now) = (served + price, now + 100_000);
                    }
                }
            }
            assert!(served.abs_diff(100 * SHARE) <= price, "{served} at {price}");
        }
    }

    #[test]
    fn idle_time_is_not_saved_up() {
        let mut window = Window::default();
        window.spend(START, SHARE, 1);
        let later = START + 60 * NANOS_PER_SECOND + 500;
        window.spend(later, SHARE, SHARE as i64);
        assert_eq!(window.wait(later, SHARE), Some(Duration::from_millis(1_001)));
    }
}
