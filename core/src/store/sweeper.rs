//! Removes expired items, which readers have already stopped seeing, and so logs their deletion.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Shared, Store};
use crate::catalog::Container;
use crate::{Error, Result, Transaction};

const PAUSE: Duration = Duration::from_secs(1);
const BATCH_ITEMS: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

pub(super) async fn run(store: Weak<Shared>) {
    loop {
        tokio::time::sleep(PAUSE).await;
        let Some(store) = store.upgrade().map(Store) else { return };
        if !store.engine().leads() {
            continue;
        }
        match store.sweep().await {
            // An engine that is away says so itself.
            Ok(()) | Err(Error::Cancelled | Error::Unavailable(_) | Error::Throttled { .. }) => {}
            Err(error) => tracing::warn!("expired items could not be removed: {error}"),
        }
    }
}

impl Store {
    /// Removes every item that has expired by now. A container that fails does not hold up the others.
    pub async fn sweep(&self) -> Result<()> {
        let catalog = self.catalog();
        let containers =
            catalog.containers().filter(|container| !container.expiry.is_off() || container.schema.is_some());
        let mut outcome = Ok(());
        for container in containers.cloned().collect::<Vec<_>>() {
            loop {
                match self.transact(&self.budget(), |transaction| sweep_batch(transaction, &container)).await {
                    Ok(true) => continue,
                    Ok(false) | Err(Error::ContainerNotFound(_)) => {}
                    Err(error) => outcome = Err(error),
                }
                break;
            }
            tokio::task::consume_budget().await;
        }
        outcome
    }
}

/// Returns whether the batch was full.
fn sweep_batch(transaction: &mut Transaction, container: &Container) -> Result<bool> {
    let container: Arc<Container> = transaction.catalog().current(container)?.clone();
    transaction.skip_checks(true);
    let mut swept = 0;
    for order_key in transaction.due_items(&container)? {
        // An edge may have gone with its vertex, and an entry tells the time only to the millisecond.
        let Some(item) = transaction.stored_at(&container, &order_key?)? else { continue };
        let now = transaction.now();
        if container.expiry.has_expired(&item, now) || item.decays_at().is_some_and(|time| time <= now) {
            transaction.sweep(&container, item)?;
            swept += 1;
        }
        if swept == BATCH_ITEMS || transaction.size_bytes() > BATCH_BYTES {
            return Ok(true);
        }
    }
    Ok(false)
}
