//! Fills new indexes while requests go on.
//!
//! The catalog change that adds an index fences off every writer that does not know it, so a build only has to cover
//! the items that are not written again. Filling an item twice does no harm, so after a crash it starts over.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::terms::Indexed;
use super::{IndexId, IndexState};
use crate::catalog::{Container, ContainerId};
use crate::engine::Pending;
use crate::{ByteRange, Error, Result, Store, Transaction};

const BATCH_ITEMS: usize = 2000;
const BATCH_BYTES: usize = 4 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

type Outcome = Arc<tokio::sync::OnceCell<Result<()>>>;

/// The builds that this gateway is running, so that all who ask for one share it.
#[derive(Default)]
pub(crate) struct Builds(Mutex<foldhash::HashMap<(ContainerId, IndexId), Outcome>>);

impl Store {
    /// Takes up the builds that an earlier run left unfinished. They go on whether or not the future is awaited.
    pub fn resume_builds(&self) -> Pending<Result<()>> {
        self.start_builds(self.catalog().containers())
    }

    pub(crate) fn start_builds<'a>(&self, containers: impl Iterator<Item = &'a Arc<Container>>) -> Pending<Result<()>> {
        let mut tasks = Vec::new();
        for container in containers {
            for id in container.built_indexes().filter(|index| !index.is_ready()).map(|index| index.id) {
                let (store, container) = (self.clone(), container.clone());
                let outcome = self.builds().0.lock().entry((container.id, id)).or_default().clone();
                tasks.push(tokio::spawn(async move {
                    let outcome = outcome.get_or_init(|| store.build(&container, id)).await.clone();
                    store.builds().0.lock().remove(&(container.id, id));
                    if matches!(outcome, Err(Error::Unavailable(_) | Error::OutcomeUnknown | Error::Overloaded(_))) {
                        tokio::spawn(store.retry_builds(container.id));
                    }
                    outcome
                }));
            }
        }
        Box::pin(async move {
            let mut outcome = Ok(());
            for task in tasks {
                outcome = outcome.and(task.await.unwrap_or(Err(Error::Cancelled)));
            }
            outcome
        })
    }

    /// A build that the disk held up goes on by itself, though whoever asked for it has been given the error.
    fn retry_builds(self, container: ContainerId) -> Pending<()> {
        Box::pin(async move {
            tokio::time::sleep(RETRY_PAUSE).await;
            if self.budget().check().is_ok() {
                drop(self.start_builds(self.catalog().container_by_id(container).into_iter()));
            }
        })
    }

    async fn build(&self, container: &Container, id: IndexId) -> Result<()> {
        let filled = self.fill_index(container, id).await;
        if !matches!(filled, Ok(()) | Err(Error::UniqueViolation { .. } | Error::RuleViolation { .. })) {
            return filled;
        }
        let finish = self.edit_catalog(|catalog| {
            let mut container = Container::clone(catalog.current(container)?);
            if !container.has_index_id(id) && self.engine().gateways() > 1 {
                // Another gateway's build of it may have met a duplicate.
                return Err(Error::Invalid("the index was removed while it was being built".into()));
            }
            if !is_building(&container, id) {
                return Ok(());
            }
            container.indexes.retain(|index| filled.is_ok() || index.id != id);
            container
                .built_indexes_mut()
                .filter(|index| index.id == id)
                .for_each(|index| index.state = IndexState::Ready);
            catalog.replace(container).map(drop)
        });
        finish.await?;
        filled
    }

    async fn fill_index(&self, container: &Container, id: IndexId) -> Result<()> {
        let (mut remaining, mut filled_any, reopenings) = (ByteRange::ALL, false, self.engine().reopenings());
        while let Some(last) =
            self.transact(&self.budget(), |transaction| fill_batch(transaction, container, id, &remaining)).await?
        {
            (remaining, filled_any) = (ByteRange::from_prefix(&last, false), true);
        }
        if filled_any {
            self.engine().settle().await?;
        }
        match self.engine().reopenings() == reopenings {
            true => Ok(()),
            false => Err(Error::Unavailable("a failed write interrupted the index's build, which starts over".into())),
        }
    }
}

fn is_building(container: &Container, id: IndexId) -> bool {
    container.built_indexes().any(|index| index.id == id && !index.is_ready())
}

/// Returns the order key of the last item in the batch, if there was one.
fn fill_batch(
    transaction: &mut Transaction,
    container: &Container,
    id: IndexId,
    remaining: &ByteRange,
) -> Result<Option<Vec<u8>>> {
    let container = transaction.catalog().current(container)?.clone();
    let Some(index) = container.built_indexes().find(|index| index.id == id && !index.is_ready()) else {
        return Ok(None);
    };
    transaction.skip_checks(true);
    let (mut last, mut bytes) = (None, 0);
    let mut claimed = foldhash::HashMap::default();
    for item in transaction.scan_stored(&container, None, remaining, false).take(BATCH_ITEMS) {
        let item = item?;
        transaction.budget().tick()?;
        last = Some(item.order_key().to_vec());
        let mut indexed = Indexed::default();
        let added = indexed.add(&container, index, &item);
        // An item that has expired can neither break the index nor hold a unique term.
        if transaction.visible(&container, item.clone())?.is_some() {
            added?;
        } else {
            indexed.claims.clear();
        }
        for claim in &indexed.claims {
            if claimed.insert(claim.key.clone(), item.number()).is_some_and(|holder| holder != item.number()) {
                return Err(claim.violation(&container));
            }
        }
        bytes += item.size_bytes() + indexed.entries.size_bytes();
        transaction.fill(&container, item, indexed)?;
        if bytes > BATCH_BYTES {
            break;
        }
    }
    Ok(last)
}
