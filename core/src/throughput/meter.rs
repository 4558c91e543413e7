//! What one container has served: in all, in each recent second, for each range and for its busiest keys.

use std::collections::VecDeque;
use std::time::Duration;

use smallvec::SmallVec;

use super::hot_keys::HotKeys;
use super::{HotKey, Latency, Size};
use crate::partition::RangeId;

/// How far back the seconds are kept.
const HISTORY_SECONDS: u64 = 600;

#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub(super) milliunits: u64,
    pub throttles: u64,
}

impl Use {
    pub fn units(&self) -> f64 {
        ((self.milliunits + 5) / 10) as f64 / 100.0
    }

    #[inline]
    pub(super) fn add(&mut self, other: Use) {
        self.milliunits += other.milliunits;
        self.throttles += other.throttles;
    }

    fn sum(parts: impl Iterator<Item = Use>) -> Use {
        parts.fold(Use::default(), |mut sum, part| {
            sum.add(part);
            sum
        })
    }
}

/// Sorted by range. Retired ranges stay in it.
type ByRange = SmallVec<[(RangeId, Use); 1]>;

#[inline]
fn entry(ranges: &mut ByRange, range: RangeId) -> &mut Use {
    let at = ranges.binary_search_by_key(&range, |(id, _)| *id).unwrap_or_else(|at| {
        ranges.insert(at, (range, Use::default()));
        at
    });
    &mut ranges[at].1
}

fn find(ranges: &ByRange, range: RangeId) -> Use {
    ranges.binary_search_by_key(&range, |(id, _)| *id).map(|at| ranges[at].1).unwrap_or_default()
}

/// The requests of some stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// How many each API took.
    pub requests: SmallVec<[(&'static str, u64); 2]>,
    ranges: ByRange,
    pub latency: Latency,
}

impl Tally {
    pub fn total(&self) -> Use {
        Use::sum(self.ranges.iter().map(|(_, used)| *used))
    }

    pub fn range(&self, range: RangeId) -> Use {
        find(&self.ranges, range)
    }

    #[inline]
    fn count(&mut self, api: &'static str, requests: u64) {
        match self.requests.iter_mut().find(|(known, _)| std::ptr::eq(*known, api) || *known == api) {
            Some((_, count)) => *count += requests,
            None => self.requests.push((api, requests)),
        }
    }

    fn add(&mut self, other: &Tally) {
        other.requests.iter().for_each(|(api, requests)| self.count(api, *requests));
        other.ranges.iter().for_each(|(range, used)| entry(&mut self.ranges, *range).add(*used));
        self.latency.add(&other.latency);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Second {
    /// Since 1970.
    pub time: u64,
    pub requests: u64,
    pub p50: Duration,
    pub p99: Duration,
    ranges: ByRange,
    /// The container's size, if it had been measured by then.
    pub size: Option<Size>,
}

impl Second {
    pub fn total(&self) -> Use {
        Use::sum(self.ranges.iter().map(|(_, used)| *used))
    }

    pub fn range(&self, range: RangeId) -> Use {
        find(&self.ranges, range)
    }
}

pub struct Activity {
    /// Since the start.
    pub tally: Tally,
    /// Without gaps, up to the present one.
    pub seconds: Vec<Second>,
    /// Since the start, the costliest first.
    pub hot_keys: Vec<HotKey>,
    peaks: ByRange,
}

impl Activity {
    /// The most that the range has spent in one second.
    pub fn peak_units(&self, range: RangeId) -> f64 {
        find(&self.peaks, range).units()
    }
}

#[derive(Clone, Default)]
pub(super) struct Meter {
    /// A request touches only the present second, which is added to the rest when it is over.
    present_time: u64,
    present: Tally,
    earlier: Tally,
    peaks: ByRange,
    /// Only those that had requests.
    seconds: VecDeque<Second>,
    /// Each from its time on.
    sizes: VecDeque<(u64, Size)>,
    pub hot_keys: HotKeys,
    /// Whether it may have changed in size since that was last looked at.
    pub was_written: bool,
}

impl Meter {
    /// Call it before the request's use is recorded.
    #[inline]
    pub fn count_request(&mut self, time: u64, api: &'static str, micros: u64) {
        self.move_to(time);
        self.present.count(api, 1);
        self.present.latency.record(micros);
    }

    #[inline]
    pub fn record(&mut self, range: RangeId, used: Use) {
        entry(&mut self.present.ranges, range).add(used);
    }

    pub fn record_size(&mut self, time: u64, size: Size) {
        if self.sizes.back().is_none_or(|(_, last)| *last != size) {
            self.sizes.push_back((time, size));
        }
        while self.sizes.get(1).is_some_and(|(since, _)| since + HISTORY_SECONDS < time) {
            self.sizes.pop_front();
        }
    }

    pub fn tally(&self) -> Tally {
        let mut tally = self.earlier.clone();
        tally.add(&self.present);
        tally
    }

    pub fn into_activity(mut self, now: u64, seconds: u64) -> Activity {
        self.move_to(now.max(self.present_time) + 1);
        let second = |time: u64| {
            let kept = self.seconds.binary_search_by_key(&time, |second| second.time);
            let measured = self.sizes.partition_point(|(since, _)| *since <= time).checked_sub(1);
            let size = measured.map(|at| self.sizes[at].1);
            Second { time, size, ..kept.map(|at| self.seconds[at].clone()).unwrap_or_default() }
        };
        let seconds = (now + 1 - seconds.clamp(1, HISTORY_SECONDS)..=now).map(second).collect();
        Activity { tally: self.earlier, seconds, hot_keys: self.hot_keys.into_sorted(), peaks: self.peaks }
    }

    #[inline]
    fn move_to(&mut self, time: u64) {
        if time > self.present_time {
            self.end_second(time);
        }
    }

    #[cold]
    fn end_second(&mut self, next: u64) {
        let (ended, time) = (std::mem::take(&mut self.present), std::mem::replace(&mut self.present_time, next));
        self.earlier.add(&ended);
        for (range, used) in &ended.ranges {
            let peak = &mut entry(&mut self.peaks, *range).milliunits;
            *peak = used.milliunits.max(*peak);
        }
        let Tally { latency, ranges, .. } = ended;
        let (p50, p99) = (latency.quantile(0.5), latency.quantile(0.99));
        self.seconds.push_back(Second { time, requests: latency.count(), p50, p99, ranges, size: None });
        self.seconds.drain(..self.seconds.partition_point(|second| second.time + HISTORY_SECONDS < next));
    }
}
