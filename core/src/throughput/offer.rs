//! Provisioned throughput: its limits, and the ranges that it calls for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::catalog::Annotations;
use crate::engine::Snapshot;
use crate::{Catalog, CatalogEdit, Container, Database, Error, Reader, Result, Stamp};

const MOST_UNITS: i64 = 1_000_000;
const MOST_SHARING_CONTAINERS: usize = 25;
/// Azure has no such limit, but lowered partition limits could otherwise ask for any number.
pub(super) const MOST_RANGES: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Manual,
    /// Between a tenth of the units and all of them, as the load asks.
    Autoscale,
}

impl Mode {
    /// Throughput is a multiple of this.
    pub fn step(self) -> i64 {
        match self {
            Mode::Manual => 100,
            Mode::Autoscale => 1_000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Throughput {
    pub mode: Mode,
    /// In request units a second; with autoscale, the maximum.
    pub units: i64,
    /// The least by which an autoscale maximum rises when storage outgrows it.
    pub increment_percent: Option<u32>,

    // Set by the catalog.
    pub highest_units: i64,
    pub version: Stamp,
}

impl Throughput {
    /// What a container shows if it neither asks for any nor shares its database's. It is not enforced.
    pub const DEFAULT: Throughput = Throughput::manual(400);

    pub const fn new(mode: Mode, units: i64) -> Throughput {
        Throughput { mode, units, increment_percent: None, highest_units: units, version: Stamp(0) }
    }

    pub const fn manual(units: i64) -> Throughput {
        Throughput::new(Mode::Manual, units)
    }

    pub const fn autoscale(maximum_units: i64) -> Throughput {
        Throughput::new(Mode::Autoscale, maximum_units)
    }

    /// The least that it may be changed to in that mode, with this much stored.
    pub fn minimum(&self, mode: Mode, stored_bytes: u64) -> i64 {
        let (gigabytes, highest) = (stored_bytes.div_ceil(1 << 30) as i64, self.highest_units);
        let least = match mode {
            Mode::Manual => gigabytes.max(highest / 100).max(400),
            Mode::Autoscale => (10 * gigabytes).max(highest / 10).max(1_000),
        };
        round_up(least, mode)
    }

    /// The nearest equal in another mode.
    pub fn migrated(&self, mode: Mode, stored_bytes: u64) -> Throughput {
        Throughput::new(mode, round_up(self.units, mode).max(self.minimum(mode, stored_bytes)))
    }

    /// With a higher autoscale maximum, if storage has outgrown the present one.
    pub(super) fn outgrown(&self, stored_bytes: u64) -> Option<Throughput> {
        let least = self.minimum(self.mode, stored_bytes).min(MOST_UNITS);
        let stepped = self.units + self.units * i64::from(self.increment_percent.unwrap_or(0)) / 100;
        let units = round_up(stepped, self.mode).clamp(least, MOST_UNITS);
        (self.mode == Mode::Autoscale && least > self.units).then_some(Throughput { units, ..*self })
    }

    /// The fewest physical partitions that can serve it.
    pub fn needed_ranges(&self, policy: &Policy) -> usize {
        (self.units as u64).div_ceil(policy.range_units as u64).clamp(1, MOST_RANGES as u64) as usize
    }

    /// The physical partitions of a new container. Manual throughput that needs several fills each to 60%.
    pub fn first_ranges(&self, policy: &Policy) -> usize {
        let leaves_room = self.mode == Mode::Manual && self.units > policy.range_units;
        let range_units = if leaves_room { (policy.range_units * 6 / 10).max(1) } else { policy.range_units };
        self.needed_ranges(&Policy { range_units, ..policy.clone() })
    }

    /// What takes the place of `previous`, if it is allowed.
    fn checked(self, previous: Option<Throughput>, stored_bytes: u64, version: Stamp) -> Result<Throughput> {
        let previous = previous.unwrap_or(Throughput::DEFAULT);
        let (units, step) = (self.units, self.mode.step());
        let least = previous.minimum(self.mode, stored_bytes).min(MOST_UNITS);
        let fault = if units < least {
            format!("Requested throughput {units} is less than required minimum throughput {least}")
        } else if units > MOST_UNITS || units % step != 0 {
            format!("The offer should have valid throughput values, and {units} is not one")
        } else {
            return Ok(Throughput { highest_units: previous.highest_units.max(units), version, ..self });
        };
        Err(Error::Invalid(format!("{fault}. Give a value between {least} and {MOST_UNITS} in increments of {step}")))
    }
}

fn round_up(units: i64, mode: Mode) -> i64 {
    (units as u64).next_multiple_of(mode.step() as u64) as i64
}

impl Policy {
    /// Fails on a serverless account.
    pub fn check_has_offers(&self) -> Result<()> {
        self.refuse_if_serverless("Reading or replacing offers")
    }

    fn refuse_if_serverless(&self, subject: &str) -> Result<()> {
        if self.serverless {
            return Err(Error::Invalid(format!("{subject} is not supported for serverless accounts")));
        }
        Ok(())
    }
}

impl Container {
    /// What its offer shows: nothing if it shares its database's throughput.
    pub fn own_throughput(&self) -> Option<Throughput> {
        (!self.shares_throughput).then(|| self.throughput.unwrap_or(Throughput::DEFAULT))
    }
}

impl Database {
    fn sharing_containers(&self) -> impl Iterator<Item = &Arc<Container>> {
        self.containers().filter(|container| container.shares_throughput)
    }
}

impl Catalog {
    /// The throughput that a user provisioned for the container, or for the database that it shares.
    pub fn provisioned(&self, container: &Container) -> Option<Throughput> {
        if container.shares_throughput {
            self.database(&container.database).ok()?.throughput
        } else {
            container.throughput
        }
    }
}

impl Reader {
    /// The size that decides the minimum throughput: the container's, or else that of all that share the database's.
    pub fn stored_bytes(&self, database: &Database, container: Option<&Container>) -> Result<u64> {
        stored_bytes(&*self.snapshot, database, container)
    }
}

fn stored_bytes(snapshot: &dyn Snapshot, database: &Database, container: Option<&Container>) -> Result<u64> {
    // One that the same edit has made is empty.
    let size = |container: &Container| {
        snapshot.catalog().current(container).map_or(Ok(0), |container| Ok(snapshot.stats(container)?.bytes))
    };
    container.map_or_else(|| database.sharing_containers().map(|container| size(container)).sum(), size)
}

impl CatalogEdit<'_> {
    /// Creates a database whose containers share this throughput, unless they have their own.
    pub fn create_shared_database(
        &mut self,
        name: &str,
        annotations: Annotations,
        throughput: Option<Throughput>,
    ) -> Result<Arc<Database>> {
        self.create_database(name, annotations)?;
        if let Some(throughput) = throughput {
            self.policy.refuse_if_serverless("Shared throughput database creation")?;
            self.database_mut(name)?.throughput = Some(throughput.checked(None, 0, self.version)?);
        }
        self.database(name).cloned()
    }

    /// Changes a database's throughput, and splits ranges until they can serve it.
    pub fn set_database_throughput(&mut self, name: &str, throughput: Throughput) -> Result<()> {
        self.policy.check_has_offers()?;
        let database = self.database(name)?.clone();
        if database.throughput.is_none() {
            return Err(Error::Invalid(format!(
                "The database '{name}' was created without shared throughput, and cannot be given any. \
                 Set the throughput of each container"
            )));
        }
        let throughput = throughput.checked(database.throughput, self.stored_bytes(&database, None)?, self.version)?;
        self.database_mut(name)?.throughput = Some(throughput);
        database.sharing_containers().try_for_each(|container| self.split_for(container, &throughput).map(drop))
    }

    /// Changes a container's own throughput, and splits its ranges until they can serve it.
    pub fn set_throughput(&mut self, container: &Container, throughput: Throughput) -> Result<Arc<Container>> {
        self.policy.check_has_offers()?;
        let mut container = Container::clone(self.current(container)?);
        if container.shares_throughput {
            return Err(Error::Invalid(format!(
                "The container '{}' was created to share the throughput of the database '{}', and cannot be given \
                 its own. Set the throughput of the database",
                container.name, container.database
            )));
        }
        let stored_bytes = self.stored_bytes(self.database(&container.database)?, Some(&container))?;
        let throughput = throughput.checked(container.throughput, stored_bytes, self.version)?;
        container.throughput = Some(throughput);
        let container = self.replace(container)?;
        self.split_for(&container, &throughput)
    }

    /// See [`Reader::stored_bytes`].
    pub fn stored_bytes(&self, database: &Database, container: Option<&Container>) -> Result<u64> {
        // An edit runs on an async worker, and this may be a round trip.
        tokio::task::block_in_place(|| stored_bytes(&*self.snapshot, database, container))
    }

    /// Splits one of the ranges that have been split least.
    pub fn split_widest(&mut self, container: &Container) -> Result<Arc<Container>> {
        let ranges = self.current(container)?.ranges.iter();
        let widest = ranges.min_by_key(|range| range.parents.len()).map_or(0, |range| range.id);
        self.split_range(container, widest)
    }

    fn split_for(&mut self, container: &Container, throughput: &Throughput) -> Result<Arc<Container>> {
        let mut container = self.current(container)?.clone();
        while container.ranges.len() < throughput.needed_ranges(&self.policy) {
            container = self.split_widest(&container)?;
        }
        Ok(container)
    }

    /// Checks the throughput of a container that is being created, and says how many ranges it starts with.
    pub(crate) fn provision(&self, database: &str, container: &mut Container) -> Result<usize> {
        let shared = self.database(database)?.throughput;
        let ranges = match container.throughput {
            // A definition that comes from a catalog, as when a container is emptied, stays as it is.
            Some(own) if own.version != Stamp::default() => 1,
            Some(own) => {
                self.policy.refuse_if_serverless("Setting offer throughput or autopilot on container")?;
                container.throughput.insert(own.checked(None, 0, self.version)?).first_ranges(&self.policy)
            }
            None => shared.map_or(1, |shared| shared.needed_ranges(&self.policy)),
        };
        Ok(ranges.max(container.ranges.len()))
    }

    /// Whether the container, once it is in the database, shares its throughput.
    pub(crate) fn check_sharing(database: &Database, container: &Container) -> Result<bool> {
        let shares = database.throughput.is_some() && container.throughput.is_none();
        if shares && !container.staged && database.sharing_containers().count() >= MOST_SHARING_CONTAINERS {
            return Err(Error::Invalid(format!(
                "Collection create operation failed: at most {MOST_SHARING_CONTAINERS} containers may share the \
                 throughput of the database '{}'. Give this one its own",
                database.name
            )));
        }
        Ok(shares)
    }

    pub(crate) fn check_may_split(container: &Container) -> Result<()> {
        if container.ranges.len() >= MOST_RANGES {
            return Err(Error::Invalid(format!("a container may have {MOST_RANGES} physical partitions at most")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIGABYTE: u64 = 1 << 30;

    #[test]
    fn the_minimum_grows_with_storage_and_with_the_highest_ever() {
        let was_large = Throughput { highest_units: 100_000, ..Throughput::manual(1_000) };
        for (throughput, gigabytes, manual, autoscale) in [
            (Throughput::DEFAULT, 0, 400, 1_000),
            (Throughput::DEFAULT, 401, 500, 5_000),
            (was_large, 20, 1_000, 10_000),
            (was_large, 1_500, 1_500, 15_000),
        ] {
            assert_eq!(throughput.minimum(Mode::Manual, gigabytes * GIGABYTE), manual);
            assert_eq!(throughput.minimum(Mode::Autoscale, gigabytes * GIGABYTE), autoscale);
        }
    }

    #[test]
    fn storage_raises_only_an_autoscale_maximum() {
        let units = |throughput: Throughput, gigabytes| throughput.outgrown(gigabytes * GIGABYTE).map(|new| new.units);
        assert_eq!(units(Throughput::autoscale(4_000), 400), None);
        assert_eq!(units(Throughput::autoscale(4_000), 401), Some(5_000));
        assert_eq!(units(Throughput { increment_percent: Some(50), ..Throughput::autoscale(4_000) }, 401), Some(6_000));
        assert_eq!(units(Throughput::manual(400), 900), None);
    }
}
