//! The log of slow requests. It names where a request worked and how much it did, and never what it asked for.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use crate::Caller;
use crate::catalog::ContainerId;
use crate::engine::Engine;
use crate::throughput::Operation;

const KEPT: usize = 100;

/// What is known of every request at its end.
pub(crate) struct Ended {
    pub micros: u64,
    /// The first that it reached.
    pub container: ContainerId,
    pub operation: Operation,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SlowRequest {
    /// Of its end.
    time: String,
    api: &'static str,
    client: Option<SocketAddr>,
    operation: Operation,
    database: String,
    container: String,
    ms: u64,
    charge: f64,
    items_examined: u64,
}

#[derive(Default)]
pub struct SlowRequests {
    setup: OnceLock<(Duration, Weak<dyn Engine>)>,
    /// The newest first.
    recent: Mutex<VecDeque<SlowRequest>>,
}

impl SlowRequests {
    pub(crate) fn start(&self, threshold: Duration, engine: Weak<dyn Engine>) {
        self.setup.get_or_init(|| (threshold, engine));
    }

    pub fn threshold(&self) -> Option<Duration> {
        self.setup.get().map(|(threshold, _)| *threshold)
    }

    pub fn recent(&self) -> Vec<SlowRequest> {
        self.recent.lock().iter().cloned().collect()
    }

    #[inline]
    pub(crate) fn is_slow(&self, ended: &Ended) -> bool {
        self.threshold().is_some_and(|threshold| u128::from(ended.micros) >= threshold.as_micros())
    }

    #[cold]
    pub(crate) fn record(&self, ended: &Ended, caller: &Caller, charge: f64, items_examined: u64) {
        let Some(engine) = self.setup.get().and_then(|(_, engine)| engine.upgrade()) else { return };
        let names = engine.catalog().container_by_id(ended.container).map(|it| (it.database.clone(), it.name.clone()));
        let (database, container) = names.unwrap_or_default();
        let (api, client, operation, ms) = (caller.api, caller.client, ended.operation, ended.micros / 1000);
        let (address, writes) = (client.map(tracing::field::display), operation == Operation::Write);
        tracing::warn!(api, client = address, writes, database, container, ms, charge, items_examined, "slow request");
        let (time, mut recent) = (engine.clock().now().to_string(), self.recent.lock());
        recent.truncate(KEPT - 1);
        recent.push_front(SlowRequest {
            time,
            api,
            client,
            operation,
            database,
            container,
            ms,
            charge,
            items_examined,
        });
    }
}
