//! Runs containers' merge procedures on their conflicts.
//!
//! A procedure's writes and the removal of its conflict are one transaction, so it takes effect exactly once. If it
//! fails or does not exist, the conflict is set aside for the conflicts feed.

use std::sync::Arc;
use std::time::Duration;

use orrery_core::region::{Conflict, ConflictPolicy, Operation};
use orrery_core::{Item, Reader, Store, Transaction};
use orrery_net::Context;
use orrery_net::http::StatusCode;
use serde_json::value::RawValue;

use super::Invocation;
use crate::collection::Collection;
use crate::error::{Error, Result};
use crate::mapping::Document;
use crate::wire::Kind;

const BATCH_CONFLICTS: usize = 1_000;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// It begins with those that an earlier run left.
pub async fn resolve_conflicts(context: Arc<Context>) {
    let store = &context.store;
    let resolving = async {
        loop {
            match resolve_waiting(store).await {
                Ok(()) => store.regions().conflict_kept().await,
                Err(error) => {
                    tracing::debug!("conflicts will be resolved later: {}", error.message());
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    };
    tokio::select! {
        () = context.shutdown.begun() => {}
        () = resolving => {}
    }
}

async fn resolve_waiting(store: &Store) -> Result<()> {
    let catalog = store.catalog();
    let keeping = catalog.containers().filter(|container| container.conflict_policy == ConflictPolicy::Keep);
    for container in keeping.cloned().collect::<Vec<_>>() {
        let collection = Arc::new(Collection::new(container)?);
        let Some(procedure) = collection.definition.merge_procedure() else { continue };
        loop {
            let numbers = store.read(&store.budget(), |reader| waiting(reader, &collection)).await?;
            for number in &numbers {
                resolve(store, &collection, procedure, *number).await?;
            }
            if numbers.len() < BATCH_CONFLICTS {
                break;
            }
        }
    }
    Ok(())
}

fn waiting(reader: &Reader, collection: &Collection) -> orrery_core::Result<Vec<u64>> {
    let conflicts = reader.conflicts(&collection.container)?;
    let waiting = conflicts.filter(|conflict| !conflict.as_ref().is_ok_and(|conflict| conflict.is_set_aside));
    waiting.take(BATCH_CONFLICTS).map(|conflict| Ok(conflict?.number())).collect()
}

async fn resolve(store: &Store, collection: &Arc<Collection>, procedure: &str, number: u64) -> Result<()> {
    let (container, budget) = (&collection.container, store.budget());
    budget.expect_long();
    let merge = |transaction: &mut Transaction| {
        let Some(conflict) = transaction.conflict(container, number)? else { return Ok(()) };
        let script = collection.script(Kind::Procedures, procedure).ok_or_else(Error::not_found)?;
        let arguments = arguments(transaction, collection, &conflict)?;
        let invocation = Invocation {
            arguments: Some(&*arguments),
            operation_type: "Execute",
            has_response: true,
            ..Invocation::default()
        };
        budget.set_timeout(Some(super::TIME_LIMIT));
        super::run(transaction, collection, &collection.key_of(conflict.item.body()), &script.body, &invocation)?;
        Ok::<_, Error>(transaction.remove_conflict(container, &conflict)?)
    };
    let Err(error) = store.transact(&budget, merge).await else { return Ok(()) };
    if [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&error.status()) {
        return Err(error);
    }
    tracing::debug!(container = container.name, procedure, "a merge procedure failed: {}", error.message());
    let set_aside = |transaction: &mut Transaction| match transaction.conflict(container, number)? {
        Some(conflict) => transaction.set_conflict_aside(container, &conflict),
        None => Ok(()),
    };
    Ok(store.transact(&store.budget(), set_aside).await?)
}

/// `incomingItem`, `existingItem`, `isTombstone` and `conflictingItems`.
fn arguments(reader: &Reader, collection: &Collection, conflict: &Conflict) -> Result<Box<RawValue>> {
    let json = |item: &Item| serde_json::from_slice::<Box<RawValue>>(&Document::of(item, &collection.home).to_json());
    let current = reader.get(&collection.container, &collection.container.key_of(conflict.item.body())?)?;
    let (incoming, current) = (json(&conflict.item)?, current.as_ref().map(json).transpose()?);
    let is_deleted = current.is_none();
    let arguments = match conflict.operation {
        Operation::Create => (Some(incoming), None, false, Vec::from_iter(current)),
        Operation::Replace => (Some(incoming), current, is_deleted, Vec::new()),
        Operation::Delete => (None, current, false, Vec::new()),
    };
    Ok(serde_json::value::to_raw_value(&arguments)?)
}
