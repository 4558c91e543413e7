//! Runs writes. A statement or a batch, of whatever kind, is one transaction.

use orrery_core::Transaction;
use smallvec::SmallVec;

use super::mutation::{self, Mutation};
use super::{Call, conditions};
use crate::error::{Error, Kind, Result, require};
use crate::language::expression::Bound;
use crate::language::plan::modify::ModifyPlan;
use crate::wire::request::Consistency;
use crate::wire::response::{Body, Response};

/// For a batch that spans partitions. The warning comes where Cassandra's does, and the refusal ten times later.
const BATCH_WARNING_BYTES: usize = 5 << 10;
const MAX_BATCH_BYTES: usize = 512 << 10;

pub async fn statement(call: &Call<'_>, plan: &ModifyPlan, bound: &Bound) -> Result<Response> {
    let members = mutation::json_members(plan, bound)?;
    commit(call, &[Mutation::bind(plan, bound, members.as_deref())?], None, false).await
}

pub async fn batch(
    call: &Call<'_>,
    statements: &[(&ModifyPlan, &Bound)],
    timestamp_micros: Option<i64>,
) -> Result<Response> {
    let members =
        statements.iter().map(|(plan, bound)| mutation::json_members(plan, bound)).collect::<Result<Vec<_>>>()?;
    let mutations =
        statements.iter().zip(&members).map(|((plan, bound), members)| Mutation::bind(plan, bound, members.as_deref()));
    let mutations = mutations.collect::<Result<Vec<_>>>()?;

    let warnings = check_spread(&mutations)?.into_iter().collect();
    Ok(Response { warnings, ..commit(call, &mutations, timestamp_micros, true).await? })
}

/// Applies the rules for a batch that spans partitions, and returns any warning.
fn check_spread(mutations: &[Mutation<'_>]) -> Result<Option<String>> {
    let mut partitions = mutations
        .iter()
        .flat_map(|each| each.partitions.iter().map(|partition| (each.plan.table.container.id, partition.partition())));
    let first = partitions.next();
    if partitions.all(|other| Some(other) == first) {
        return Ok(None);
    }
    require!(
        mutations.iter().all(|each| each.plan.condition.is_none()),
        "Batch with conditions cannot span multiple partitions"
    );
    let bytes: usize = mutations.iter().map(Mutation::size_bytes).sum();
    require!(bytes <= MAX_BATCH_BYTES, "Batch too large: one that spans partitions may write {MAX_BATCH_BYTES} bytes");
    Ok((bytes > BATCH_WARNING_BYTES)
        .then(|| format!("Batch is of size {bytes} bytes, exceeding specified threshold of {BATCH_WARNING_BYTES}.")))
}

async fn commit(
    call: &Call<'_>,
    mutations: &[Mutation<'_>],
    timestamp_micros: Option<i64>,
    is_batch: bool,
) -> Result<Response> {
    let is_conditional = mutations.iter().any(|mutation| mutation.plan.condition.is_some());
    require!(
        call.options.consistency != Consistency::Serial,
        "You must use conditional updates for serializable writes"
    );
    if is_conditional {
        conditions::check_compatible(mutations)?;
    }
    let write = |transaction: &mut Transaction| {
        for container in mutations.iter().map(|mutation| &mutation.plan.table.container) {
            if transaction.catalog().current(container)?.version != container.version {
                return Err(Error::new(Kind::StalePlan, "The table keeps changing"));
            }
        }
        if is_conditional && let Some(refusal) = conditions::refusal(transaction, mutations, is_batch)? {
            return Ok(refusal.into());
        }
        // A conditional write takes the server's time, so that it is later than the writes that it saw.
        // A driver's own time is moved along with the store's clock, or it would lose to every write made since.
        let skipped_micros = call.store.clock().skipped().as_micros() as i64;
        let drivers = call.options.timestamp_micros.map(|micros| micros.saturating_add(skipped_micros));
        let chosen = timestamp_micros.or(drivers).filter(|_| !is_conditional);
        let micros = chosen.unwrap_or_else(|| call.store.clock().next().micros());
        let elements = mutations
            .iter()
            .map(|mutation| mutation.find_list_elements(transaction, micros))
            .collect::<Result<SmallVec<[_; 1]>>>()?;
        mutations
            .iter()
            .zip(elements)
            .try_for_each(|(mutation, elements)| mutation.apply(transaction, micros, elements))?;
        Ok(if is_conditional { conditions::applied(&mutations[0].plan.table, true).into() } else { Body::Void.into() })
    };
    call.store.transact(call.budget, write).await.map_err(|error: Error| match error.kind() {
        Kind::ReadTimeout => Error::new(Kind::WriteTimeout, error.message()),
        _ => error,
    })
}
