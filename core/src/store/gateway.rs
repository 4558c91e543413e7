//! A store that shares its engine with other gateways: how it starts, how it reads, and its part in the upkeep.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Shared, Store, sweeper};
use crate::engine::{Engine, Snapshot};
use crate::{Budget, Error, Reader, RuleCompiler};

const PAUSE: Duration = Duration::from_millis(250);
const PAUSES_BETWEEN_BUILDS: u32 = 40;

impl Store {
    /// Like [`Store::on_engine`], and starts the upkeep.
    pub fn as_gateway(
        engine: Arc<dyn Engine>,
        query_memory_bytes: usize,
        scratch_folder: PathBuf,
        compilers: Vec<Arc<dyn RuleCompiler>>,
    ) -> Store {
        let store = Store::on_engine(engine, query_memory_bytes, scratch_folder, compilers);
        tokio::spawn(sweeper::run(Arc::downgrade(&store.0)));
        tokio::spawn(run(Arc::downgrade(&store.0)));
        store
    }

    /// Runs `work` on the snapshot, and again on an exact one if that turns out not to hold.
    #[inline]
    pub(super) fn read_from<T, E: From<Error>>(
        &self,
        snapshot: Arc<dyn Snapshot>,
        budget: &Budget,
        work: &mut impl FnMut(&Reader) -> Result<T, E>,
    ) -> Result<T, E> {
        snapshot.put_on_trial();
        let (mut reader, usage) = (Reader::new(snapshot, self.clock().now(), budget.clone()), budget.usage());
        loop {
            let result = work(&reader);
            if reader.snapshot.holds(false) {
                return result;
            }
            budget.reset_usage(usage);
            reader = Reader::new(self.engine().exact_snapshot()?, self.clock().now(), budget.clone());
        }
    }
}

/// The leader takes up index builds whose gateway is gone or was cut off. If it is still at work, both fill the index.
async fn run(store: Weak<Shared>) {
    for pause in (0..PAUSES_BETWEEN_BUILDS).cycle() {
        let Some(store) = store.upgrade().map(Store) else { return };
        store.governor().set_gateways(store.engine().gateways());
        if pause == 0 && store.engine().leads() {
            drop(store.resume_builds());
        }
        drop(store);
        tokio::time::sleep(PAUSE).await;
    }
}
