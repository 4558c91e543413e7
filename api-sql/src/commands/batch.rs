//! Several operations in one request: a transactional batch, which is all or nothing, or bulk, in which each stands alone.
//!
//! Both are one commit. A write that is refused leaves the transaction as it was, so bulk simply goes on.

use orrery_core::Transaction;
use orrery_core::value::ValueRef;
use orrery_net::http::StatusCode;
use orrery_net::json;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Call;
use super::documents::{Target, check_no_triggers};
use crate::collection::{PartitionKey, key_mismatch};
use crate::error::{Error, Result};
use crate::items::{Action, ItemName, Operation, Patch};
use crate::mapping::{Document, MAX_ITEM_BYTES, read_body};
use crate::wire::Reply;
use crate::wire::hybrid_row::{self, OperationRow, ResultRow};

const MAX_OPERATIONS: usize = 100;
/// The items' limit, and room for the framing of the operations.
const MAX_BATCH_BYTES: usize = MAX_ITEM_BYTES + (100 << 10);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonOperation<'a> {
    operation_type: String,
    id: Option<String>,
    /// A JSON array inside a string, or from some SDKs the key itself.
    partition_key: Option<serde_json::Value>,
    #[serde(borrow)]
    resource_body: Option<&'a RawValue>,
    if_match: Option<String>,
    if_none_match: Option<String>,
    /// The Python SDK's name for the condition of a patch.
    filter_predicate: Option<String>,
}

/// Why a transaction of operations did not commit.
enum Stop {
    /// The results that tell of the one operation that failed.
    Refused(Vec<ResultRow>),
    Failed(Error),
}

impl From<orrery_core::Error> for Stop {
    fn from(cause: orrery_core::Error) -> Stop {
        Stop::Failed(cause.into())
    }
}

pub async fn run(call: &Call<'_>, target: &Target) -> Result<Reply> {
    check_no_triggers(call, "A batch")?;
    if call.body.len() > MAX_BATCH_BYTES {
        return Err(Error::too_large(format!("A batch may take {MAX_ITEM_BYTES} bytes.")));
    }
    let is_hybrid_row = hybrid_row::is_hybrid_row(call.body);
    let parsed: Vec<JsonOperation<'_>> = if is_hybrid_row { Vec::new() } else { serde_json::from_slice(call.body)? };
    let rows = if is_hybrid_row {
        hybrid_row::read_operations(call.body)?
    } else {
        parsed.iter().map(JsonOperation::row).collect()
    };
    match rows.len() {
        0 => return Err(Error::bad_request("Batch request has no operations.")),
        1..=MAX_OPERATIONS => {}
        _ => {
            return Err(Error::bad_request(format!(
                "Batch request has more operations than what is supported. The limit is {MAX_OPERATIONS}."
            )));
        }
    }
    let results = apply(call, target, &rows).await?;
    let status =
        if results.iter().any(|result| result.status >= 400) { StatusCode::MULTI_STATUS } else { StatusCode::OK };
    Ok(Reply::new(status, if is_hybrid_row { hybrid_row::write_results(&results) } else { write_json(&results) }))
}

async fn apply(call: &Call<'_>, target: &Target, rows: &[OperationRow<'_>]) -> Result<Vec<ResultRow>> {
    let is_atomic = !call.options.batch_atomic().is("false") && !call.options.batch_continues().is_true();
    let goes_on = call.options.batch_continues().is_true();
    if is_atomic {
        target.whole_key()?;
    }
    let keys: Vec<_> = rows.iter().map(|row| key(target, row)).collect();
    let operations: Vec<_> = rows
        .iter()
        .zip(&keys)
        .map(|(row, key)| operation(target, row, key.as_ref().map_err(Error::clone)?.as_ref()))
        .collect();
    let skipped = || ResultRow { status: StatusCode::FAILED_DEPENDENCY.as_u16(), ..ResultRow::default() };
    let run = |transaction: &mut Transaction| {
        let (mut results, mut charged) = (Vec::with_capacity(rows.len()), 0.0);
        for (row, operation) in rows.iter().zip(&operations) {
            transaction.budget().check()?;
            let wants_body =
                row.kind.eq_ignore_ascii_case("Read") || !(row.wants_no_body || call.options.wants_no_body());
            if !is_atomic {
                transaction.budget().next_operation();
            }
            let mut result = perform(transaction, target, operation, wants_body, is_atomic).map_err(Stop::Failed)?;
            let total = transaction.budget().charge();
            (result.charge, charged) = (((total - charged).max(0.0) * 100.0).round() / 100.0, total);
            let stops = result.status >= 400 && !goes_on;
            if stops && is_atomic {
                results.fill_with(skipped);
            }
            results.push(result);
            if stops {
                results.resize_with(rows.len(), skipped);
                return if is_atomic { Err(Stop::Refused(results)) } else { Ok(results) };
            }
        }
        Ok(results)
    };
    if rows.len() > 16 {
        call.budget.expect_long();
    }
    match call.store.transact(&call.budget, run).await {
        Ok(results) | Err(Stop::Refused(results)) => Ok(results),
        Err(Stop::Failed(error)) => Err(error),
    }
}

/// An operation's own key must lie within the request's, which is the one that was authorised.
fn key(target: &Target, row: &OperationRow<'_>) -> Result<Option<PartitionKey>> {
    let Some(text) = &row.partition_key else { return Ok(target.key.clone()) };
    let own = target.collection.read_key(text)?;
    if target.key.as_ref().is_none_or(|key| own.starts_with(key)) { Ok(Some(own)) } else { Err(key_mismatch()) }
}

fn operation<'a>(target: &Target, row: &'a OperationRow<'_>, key: Option<&'a PartitionKey>) -> Result<Operation<'a>> {
    let missing = |what| Error::bad_request(format!("The {} operation needs {what}.", row.kind));
    let name = || row.id.map(ItemName::Id).ok_or_else(|| missing("an id"));
    let body = || row.body.ok_or_else(|| missing("a body"));
    let action = match row.kind.to_ascii_lowercase().as_str() {
        "create" => Action::Create(read_body(body()?)?),
        "upsert" => Action::Upsert(read_body(body()?)?),
        "read" => Action::Read(name()?),
        "replace" => Action::Replace(name()?, read_body(body()?)?),
        "patch" => Action::Patch(name()?, Patch::read(body()?, row.condition, &target.collection)?),
        "delete" => Action::Delete(name()?),
        _ => return Err(missing("to be one of Create, Upsert, Read, Replace, Patch and Delete")),
    };
    Ok(Operation { action, key, if_match: row.if_match, if_none_match: row.if_none_match })
}

fn perform(
    transaction: &mut Transaction,
    target: &Target,
    operation: &Result<Operation<'_>>,
    wants_body: bool,
    is_atomic: bool,
) -> Result<ResultRow> {
    let outcome =
        operation.as_ref().map_err(Error::clone).and_then(|operation| operation.apply(transaction, &target.collection));
    match outcome {
        // In bulk, each operation is throttled by itself.
        Err(error) if error.ends_request() && (is_atomic || error.retry_after_ms().is_none()) => Err(error),
        Err(error) => Ok(ResultRow {
            status: error.status().as_u16(),
            substatus: error.substatus(),
            message: Some(error.message().into()),
            retry_after_ms: error.retry_after_ms(),
            ..ResultRow::default()
        }),
        Ok(outcome) => Ok(ResultRow {
            status: outcome.status.as_u16(),
            etag: (outcome.status != StatusCode::NO_CONTENT).then(|| outcome.item.version().etag()),
            body: (wants_body && outcome.shows_item())
                .then(|| Document::of(&outcome.item, &target.collection.home).to_json()),
            ..ResultRow::default()
        }),
    }
}

impl JsonOperation<'_> {
    fn row(&self) -> OperationRow<'_> {
        let partition_key = self.partition_key.as_ref().map(|key| match key {
            serde_json::Value::String(text) if text.starts_with('[') => text.into(),
            serde_json::Value::Array(_) => key.to_string().into(),
            bare => format!("[{bare}]").into(),
        });
        OperationRow {
            kind: &self.operation_type,
            partition_key,
            id: self.id.as_deref(),
            body: self.resource_body.map(|body| body.get().as_bytes()),
            condition: self.filter_predicate.as_deref(),
            if_match: self.if_match.as_deref(),
            if_none_match: self.if_none_match.as_deref(),
            wants_no_body: false,
        }
    }
}

fn write_json(results: &[ResultRow]) -> Vec<u8> {
    let mut out = vec![b'['];
    for result in results {
        let fields = [
            ("statusCode", Some(ValueRef::I64(result.status.into()))),
            ("subStatusCode", (result.substatus != 0).then_some(ValueRef::I64(result.substatus.into()))),
            ("requestCharge", Some(ValueRef::F64(result.charge))),
            ("retryAfterMilliseconds", result.retry_after_ms.map(|wait| ValueRef::I64(wait.into()))),
            ("eTag", result.etag.as_deref().map(ValueRef::String)),
            ("message", result.message.as_deref().map(ValueRef::String)),
        ];
        out.push(b'{');
        for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            json::write_name(name, &mut out);
            json::write(value, &mut out);
            out.push(b',');
        }
        if let Some(body) = &result.body {
            json::write_name("resourceBody", &mut out);
            out.extend_from_slice(body);
        }
        json::close(b'}', &mut out);
        out.push(b',');
    }
    json::close(b']', &mut out);
    out
}
