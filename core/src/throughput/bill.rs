//! What autoscale throughput would be billed for: the peak of each hour. It is kept in a file beside the store, since a
//! change to the catalog would disturb requests for something that they never read.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Governor, Mode};
use crate::Store;

const KEPT_HOURS: usize = 31 * 24;

/// An hour of autoscale throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BilledHour {
    /// Its start, in seconds since 1970.
    pub time: i64,
    /// The highest throughput that it scaled to.
    pub units: i64,
}

#[derive(Default)]
pub(super) struct Bill {
    /// By the id of the database or container that has the throughput.
    hours: BTreeMap<u32, VecDeque<BilledHour>>,
    is_unsaved: bool,
}

impl Bill {
    fn add(&mut self, owner: u32, hour: BilledHour) {
        let hours = self.hours.entry(owner).or_default();
        match hours.back_mut() {
            Some(last) if last.time >= hour.time && last.units >= hour.units => return,
            Some(last) if last.time >= hour.time => last.units = hour.units,
            _ => hours.push_back(hour),
        }
        hours.drain(..hours.len().saturating_sub(KEPT_HOURS));
        self.is_unsaved = true;
    }

    pub fn retain(&mut self, exists: impl Fn(u32) -> bool) {
        self.hours.retain(|owner, _| exists(*owner));
    }
}

impl Store {
    /// Brings the billed hours up to the present.
    pub fn bill(&self) {
        let (governor, catalog, seconds) = (self.governor(), self.catalog(), self.clock().now().seconds());
        let databases = catalog.databases().filter_map(|database| Some((database.id, database.throughput?)));
        let containers = catalog.containers().filter_map(|container| Some((container.id, container.throughput?)));
        for (owner, throughput) in databases.chain(containers).filter(|_| !governor.policy().serverless) {
            let peak = governor.take_peak_units(owner).next_multiple_of(100) as i64;
            if throughput.mode == Mode::Autoscale {
                let hour = BilledHour { time: seconds - seconds % 3_600, units: peak.max(throughput.units / 10) };
                governor.bill.lock().add(owner, hour);
            }
        }
    }
}

impl Governor {
    /// For the database or container with this id, the oldest first. See [`Store::bill`].
    pub fn billed_hours(&self, owner: u32) -> Vec<BilledHour> {
        self.bill.lock().hours.get(&owner).into_iter().flatten().copied().collect()
    }

    pub(super) fn load_bill(&self, file: &Path) -> io::Result<()> {
        if file.try_exists()? {
            self.bill.lock().hours = serde_json::from_slice(&std::fs::read(file)?)?;
        }
        Ok(())
    }

    /// Writes the file if there is anything new for it.
    pub(super) fn save_bill(&self, file: &Path) -> io::Result<()> {
        let mut bill = self.bill.lock();
        if !std::mem::take(&mut bill.is_unsaved) {
            return Ok(());
        }
        let (json, draft) = (serde_json::to_vec(&bill.hours)?, file.with_extension("new"));
        drop(bill);
        tokio::task::block_in_place(|| std::fs::write(&draft, json).and_then(|()| std::fs::rename(&draft, file)))
    }
}
