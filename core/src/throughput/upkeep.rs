//! What follows from time and growth: splits by size, autoscale's bill and its maximum, and sizes for the charts.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::offer::MOST_RANGES;
use super::{NANOS_PER_SECOND, Policy, Size, Sizes};
use crate::catalog::Container;
use crate::partition::RangeId;
use crate::{Error, Reader, Result, Store};

const BILL_FILE: &str = "billed-hours.json";
const PAUSE: Duration = Duration::from_secs(1);
/// Containers are looked at after a request here has written to them, and this seldom for expiry and other gateways.
const ROUNDS_PER_FULL_ROUND: u64 = 30;

impl Store {
    /// Sets the policy, which is Azure's limits until then, and starts the upkeep. Call it once.
    pub fn govern(&self, policy: Policy, folder: &Path) {
        self.governor().policy.set(policy).expect("a store has one policy");
        let bill_file = folder.join(BILL_FILE);
        if let Err(error) = self.governor().load_bill(&bill_file) {
            tracing::warn!("the billed hours start afresh, since {} cannot be read: {error}", bill_file.display());
        }
        tokio::spawn(run(self.clone(), bill_file));
    }

    /// Drops the books of what no longer exists, and lists the containers that may have changed in size.
    fn tidy_books(&self, is_full_round: bool) -> Vec<Arc<Container>> {
        let (governor, catalog, mut written) = (self.governor(), self.catalog(), Vec::new());
        let exists = |id| catalog.container_by_id(id).is_some();
        // What is newer than this catalog is not gone.
        let is_kept = |id| exists(id) || id > catalog.last_id();
        governor.meters.retain(|id, meter| {
            written.extend(catalog.container_by_id(id).filter(|_| std::mem::take(&mut meter.was_written)).cloned());
            is_kept(id)
        });
        if !is_full_round {
            return written;
        }
        let is_owner = |id| is_kept(id) || catalog.database_by_id(id).is_some();
        governor.allowances.retain(|id, _| is_owner(id));
        governor.bill.lock().retain(is_owner);
        governor.censuses.tidy(is_kept);
        catalog.databases().flat_map(|database| database.containers()).cloned().collect()
    }

    async fn look_after(&self, container: &Container) -> Result<()> {
        let (budget, policy) = (self.budget(), self.governor().policy());
        let look = self.read(&budget, |reader| {
            let container = reader.catalog().current(container)?;
            let database = reader.catalog().database(&container.database)?;
            let stats = reader.stats(container)?;
            let stored_bytes = reader.stored_bytes(database, (!container.shares_throughput).then_some(container))?;
            let raised = reader.catalog().provisioned(container).and_then(|offer| offer.outgrown(stored_bytes));
            let size = Size { items: stats.items, bytes: stats.bytes };
            Ok::<_, Error>((size, raised.filter(|_| !policy.serverless), overfull(reader, container, size, policy)?))
        });
        let (size, raised, overfull) = look.await?;
        self.record_size(container, size);
        if raised.is_none() && overfull.is_empty() {
            return Ok(());
        }
        let change = self.edit_catalog(|catalog| {
            // Another gateway may have been quicker.
            for range in &overfull {
                let current = catalog.current(container)?;
                if current.range(*range).is_some() && current.ranges.len() < MOST_RANGES {
                    catalog.split_range(container, *range)?;
                }
            }
            match raised {
                Some(raised) if container.shares_throughput => {
                    catalog.set_database_throughput(&container.database, raised)
                }
                Some(raised) => catalog.set_throughput(container, raised).map(drop),
                None => Ok(()),
            }
        });
        change.await?;
        // The halves may be too large still.
        self.governor().meters.lock(container.id).entry(container.id).or_default().was_written = true;
        Ok(())
    }

    /// Containers that no request has touched get no meter.
    fn record_size(&self, container: &Container, size: Size) {
        let governor = self.governor();
        if let Some(meter) = governor.meters.lock(container.id).get_mut(&container.id) {
            meter.record_size(governor.nanos() / NANOS_PER_SECOND, size);
        }
    }
}

async fn run(store: Store, bill_file: PathBuf) {
    for round in 0.. {
        tokio::time::sleep(PAUSE).await;
        if store.budget().check().is_err() {
            return;
        }
        store.bill();
        if let Err(error) = store.governor().save_bill(&bill_file) {
            tracing::warn!("the billed hours could not be saved: {error}");
        }
        for container in store.tidy_books(round % ROUNDS_PER_FULL_ROUND == 0) {
            match store.look_after(&container).await {
                Ok(()) | Err(Error::Cancelled | Error::ContainerNotFound(_) | Error::DatabaseNotFound(_)) => {}
                Err(error) => tracing::warn!(container = container.name, "its size could not be looked after: {error}"),
            }
            tokio::task::consume_budget().await;
        }
    }
}

/// The ranges to split. This also keeps a census ready for the writes to a container that nears the limit of one key.
fn overfull(reader: &Reader, container: &Container, size: Size, policy: &Policy) -> Result<Vec<RangeId>> {
    let may_fill_a_key = !container.partition_key.is_empty() && size.bytes > policy.logical_partition_bytes / 4 * 3;
    if size.bytes <= policy.range_bytes && !may_fill_a_key || container.ranges.len() >= MOST_RANGES {
        return Ok(Vec::new());
    }
    let Sizes { ranges, keys } = reader.sizes(container)?;
    let overfull = container.ranges.iter().zip(ranges).filter(|(range, size)| {
        // A logical partition cannot be split, so a range that is mostly one key stays whole.
        let largest = || keys.iter().find(|(key, _)| range.contains(key.hash())).map_or(0, |(_, size)| size.bytes);
        size.bytes > policy.range_bytes && size.bytes.saturating_sub(largest()) > policy.range_bytes / 2
    });
    Ok(overfull.map(|(range, _)| range.id).collect())
}
