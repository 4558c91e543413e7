//! What an operator asks of a store: the log of slow requests, and giving space back.

use std::sync::Arc;
use std::time::Duration;

use super::Store;
use crate::catalog::Container;
use crate::slow::SlowRequests;
use crate::{Budget, Error, Result};

impl Store {
    /// From now on, logs each request that takes this long.
    pub fn log_slow_requests(&self, threshold: Duration) {
        self.0.pool.slow.start(threshold, Arc::downgrade(&self.0.engine));
    }

    pub fn slow_requests(&self) -> &SlowRequests {
        &self.0.pool.slow
    }

    /// Returns once the space of dropped containers, deleted items and the log's expired part has been given back.
    ///
    /// The log holds what was deleted within its retention. With `discards_history` all of it counts as expired.
    pub async fn compact(&self, budget: &Budget, discards_history: bool) -> Result<()> {
        budget.caller().check_may_write()?;
        if discards_history {
            let discarded = self.alter(budget, |catalog| {
                let history_since = self.clock().next();
                for container in catalog.containers().cloned().collect::<Vec<_>>() {
                    let mut container = Container::clone(&container);
                    container.history_since = history_since;
                    catalog.replace(container)?;
                }
                Ok::<_, Error>(())
            });
            discarded.await?;
        }
        self.engine().compact().await
    }
}
