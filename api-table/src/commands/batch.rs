//! Entity group transactions: up to 100 writes to one partition, all or nothing.
//!
//! Once its body is understood a batch answers 202, and a failure is the one part of that reply.

use std::collections::HashSet;

use orrery_core::Transaction;

use super::writes::Write;
use super::{Call, reads};
use crate::error::{Code, Error, Result};
use crate::wire::batch::{Batch, MAX_OPERATIONS, Operation, changeset_reply, query_reply};
use crate::wire::reply::Reply;
use crate::wire::request::{Request, Verb};
use crate::wire::resource::Resource;

/// More operations than this take too long for an async worker, so they are not first tried on one.
const FEW_OPERATIONS: usize = 16;

pub async fn run(call: &Call<'_>, request: &Request<'_>) -> Result<Reply> {
    Ok(match Batch::parse(request.headers.content_type, request.body)? {
        Batch::Query(operation) => {
            let reply = query(call, &operation.request).await.unwrap_or_else(|error| error.into_reply(call.trace));
            query_reply(operation.content_id, &reply)
        }
        Batch::Changeset(operations) => match changeset(call, &operations).await {
            Ok(replies) => changeset_reply(operations.iter().map(|operation| operation.content_id).zip(replies)),
            // SDKs retry by the status of the whole batch.
            Err(Failure { error, .. }) if error.retry_after.is_some() => return Err(error),
            Err(Failure { index, error }) => {
                let error = Error::new(error.code, format!("{index}:{}", error.message));
                changeset_reply([(operations[index].content_id, error.into_reply(call.trace))])
            }
        },
    })
}

async fn query(call: &Call<'_>, request: &Request<'_>) -> Result<Reply> {
    match (call.resource(request)?, request.verb()?) {
        (Resource::Entity(table, keys), Verb::Get) => reads::get(call, request, &table, &keys).await,
        (Resource::Entities(table), Verb::Get) => reads::query(call, request, &table).await,
        _ => Err(Error::new(Code::InvalidInput, "Outside a changeset, a batch can only read entities.")),
    }
}

struct Failure {
    index: usize,
    error: Error,
}

/// What fails the commit as a whole is reported on the first operation.
impl From<orrery_core::Error> for Failure {
    fn from(error: orrery_core::Error) -> Self {
        Self { index: 0, error: error.into() }
    }
}

fn at(index: usize) -> impl FnOnce(Error) -> Failure {
    move |error| Failure { index, error }
}

async fn changeset(call: &Call<'_>, operations: &[Operation<'_>]) -> Result<Vec<Reply>, Failure> {
    let parse = |(index, operation)| parse_write(call, index, operation).map_err(at(index));
    let writes: Vec<_> = operations.iter().enumerate().map(parse).collect::<Result<_, _>>()?;
    let Some(first) = writes.first() else { return Ok(Vec::new()) };
    let mut rows = HashSet::with_capacity(writes.len());
    for (index, write) in writes.iter().enumerate() {
        if write.table != first.table || write.keys.partition != first.keys.partition {
            let message = "All operations in a batch must act on one partition of one table.";
            return Err(at(index)(Error::new(Code::CommandsInBatchActOnDifferentPartitions, message)));
        }
        if !rows.insert(&write.keys.row) {
            let message = "The batch request contains multiple changes with same row key.";
            return Err(at(index)(Error::new(Code::InvalidDuplicateRow, message)));
        }
    }

    if writes.len() > FEW_OPERATIONS {
        call.budget.expect_long();
    }
    let apply_all = |transaction: &mut Transaction| -> Result<_, Failure> {
        let table = first.find_table(transaction).map_err(Error::about_resource).map_err(at(0))?;
        let apply = |(index, write): (usize, &Write<'_>)| write.apply(transaction, &table).map_err(at(index));
        let written: Vec<_> = writes.iter().enumerate().map(apply).collect::<Result<_, _>>()?;
        Ok((table, written))
    };
    let (table, written) = call.store.transact(call.budget, apply_all).await?;
    Ok(writes.iter().zip(written).map(|(write, item)| write.reply(call, &table, item.as_ref())).collect())
}

fn parse_write<'a>(call: &'a Call<'_>, index: usize, operation: &'a Operation<'_>) -> Result<Write<'a>> {
    if index == MAX_OPERATIONS {
        let message =
            format!("The batch request operation exceeds the maximum {MAX_OPERATIONS} changes per change set.");
        return Err(Error::new(Code::InvalidInput, message));
    }
    Write::parse(call, &operation.request, call.resource(&operation.request)?).map_err(|error| match error.code {
        Code::UnsupportedHttpVerb => Error::new(Code::InvalidInput, "A changeset can only write entities."),
        _ => error,
    })
}
