//! Earlier snapshots that are kept for a while: for sessions that read at one time, and for the logs of dropped
//! collections.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use orrery_core::catalog::ContainerId;
use orrery_core::{Budget, Reader};
use parking_lot::Mutex;

use crate::changes::to_timestamp;

const MAX_KEPT: usize = 1024;

/// By cluster time, each with the moment until which it is kept.
#[derive(Default)]
pub struct Snapshots(Mutex<BTreeMap<u64, (Reader, Instant)>>);

impl Snapshots {
    /// Returns the snapshot's cluster time.
    pub fn keep(&self, reader: &Reader, life: Duration) -> u64 {
        let (time, until, mut kept) = (to_timestamp(reader.stamp()), Instant::now() + life, self.0.lock());
        let entry = kept.entry(time).or_insert_with(|| (reader.fork(reader.budget()), until));
        entry.1 = entry.1.max(until);
        if kept.len() > MAX_KEPT {
            kept.pop_first();
        }
        time
    }

    pub fn at(&self, time: u64, budget: &Budget) -> Option<Reader> {
        self.0.lock().get(&time).map(|(reader, _)| reader.fork(budget))
    }

    /// The latest one in which the container exists.
    pub fn last_with(&self, container: ContainerId, budget: &Budget) -> Option<Reader> {
        let kept = self.0.lock();
        kept.values()
            .rfind(|(reader, _)| reader.catalog().container_by_id(container).is_some())
            .map(|(reader, _)| reader.fork(budget))
    }

    pub fn expire(&self) {
        self.0.lock().retain(|_, (_, until)| *until > Instant::now());
    }
}
