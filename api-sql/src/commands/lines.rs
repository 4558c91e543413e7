//! Many items in one request, as JSON Lines. This is Orrery's own addition, for `orrery import`.
//!
//! The lines are written in order, in one commit, as far as that goes: up to a line that is refused, or until the
//! request has had its share of memory or throughput. The reply counts them, and the client sends the rest again. So a
//! refusal, a 429 too, always concerns a request's first line.

use orrery_core::Transaction;
use orrery_core::value::{Encoded, Value};
use orrery_net::http::StatusCode;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Call;
use super::documents::Target;
use crate::error::{Error, Result};
use crate::items::{Action, Operation};
use crate::mapping::{NAMING, read_body};
use crate::wire::Reply;

pub const CONTENT_TYPE: &str = "application/x-ndjson";
/// The shortest whole number that may not fit 64 bits.
const LONG_DIGITS: usize = 19;

#[derive(Default, Serialize)]
struct Tally {
    created: u64,
    replaced: u64,
    /// Without the upsert header, an item that exists stays as it is.
    kept: u64,
}

pub async fn write(call: &Call<'_>, target: &Target) -> Result<Reply> {
    if call.options.if_match().text.or(call.options.if_none_match().text).is_some() {
        return Err(Error::bad_request("A condition on one item cannot go with many lines."));
    }
    let has_limit = call.store.catalog().provisioned(&target.collection.container).is_some()
        || call.store.governor().policy().serverless;
    let most_bytes = call.budget.memory_limit_bytes() / 4;
    let text = str::from_utf8(call.body).map_err(Error::invalid)?;
    let lines = || text.lines().map(str::as_bytes).filter(|line| !line.trim_ascii().is_empty());
    let run = |transaction: &mut Transaction| {
        let mut tally = Tally::default();
        for (at, line) in lines().enumerate() {
            transaction.budget().tick()?;
            if has_limit {
                transaction.budget().next_operation();
            }
            match put(call, target, transaction, line) {
                Ok(StatusCode::CREATED) => tally.created += 1,
                Ok(StatusCode::CONFLICT) => tally.kept += 1,
                Ok(_) => tally.replaced += 1,
                Err(error) if at == 0 || error.ends_request() && error.retry_after_ms().is_none() => {
                    return Err(error);
                }
                Err(_) => break,
            }
            if transaction.size_bytes() > most_bytes {
                break;
            }
        }
        Ok(tally)
    };
    call.budget.expect_long();
    Ok(Reply::ok(serde_json::to_vec(&call.store.transact(&call.budget, run).await?)?))
}

fn put(call: &Call<'_>, target: &Target, transaction: &mut Transaction, line: &[u8]) -> Result<StatusCode> {
    let body = keeping_long_integers(line, read_body(line)?)?;
    let action = if call.options.is_upsert().is_true() { Action::Upsert(body) } else { Action::Create(body) };
    let operation = Operation { action, key: target.key.as_ref(), if_match: None, if_none_match: None };
    match operation.apply(transaction, &target.collection) {
        // A clash of unique keys has the same status, but is a refusal.
        Err(error) if error.message() == Error::exists().message() => Ok(StatusCode::CONFLICT),
        outcome => outcome.map(|outcome| outcome.status),
    }
}

/// A whole number beyond 64 bits is read as a double. Here it gets its digits back.
fn keeping_long_integers(line: &[u8], body: Encoded) -> Result<Encoded> {
    if !has_long_integer(line) {
        return Ok(body);
    }
    let texts: foldhash::HashMap<String, &RawValue> = serde_json::from_slice(line)?;
    let mut record = body.record().to_record();
    for (name, field) in &mut record.0 {
        texts.get(&*NAMING.show(name)).map_or(Ok(()), |text| restore(field, text.get()))?;
    }
    Ok(record.encode())
}

fn has_long_integer(text: &[u8]) -> bool {
    let digits = |bytes: &mut dyn Iterator<Item = &u8>| bytes.take_while(|byte| byte.is_ascii_digit()).count();
    // So long a run of digits covers one of these places.
    (0..text.len()).step_by(LONG_DIGITS).filter(|at| text[*at].is_ascii_digit()).any(|at| {
        let before = digits(&mut text[..at].iter().rev().take(LONG_DIGITS));
        let is_number = text[..at - before].last().is_some_and(|byte| b":,[- \t".contains(byte));
        is_number && before + digits(&mut text[at..].iter().take(LONG_DIGITS)) >= LONG_DIGITS
    })
}

fn restore(value: &mut Value, text: &str) -> Result<()> {
    /// Reading more takes quadratic time, and a double would have refused them.
    const MOST_DIGITS: usize = 310;
    match value {
        Value::F64(_) if (LONG_DIGITS..MOST_DIGITS).contains(&text.len()) => {
            text.parse().into_iter().for_each(|whole| *value = Value::BigInt(whole));
        }
        Value::Record(record) => {
            let texts: foldhash::HashMap<String, &RawValue> = serde_json::from_str(text)?;
            let mut pairs = record.0.iter_mut().filter_map(|(name, field)| Some((field, texts.get(name.as_str())?)));
            pairs.try_for_each(|(field, text)| restore(field, text.get()))?;
        }
        Value::Sequence(elements) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text)?;
            elements.iter_mut().zip(texts).try_for_each(|(element, text)| restore(element, text.get()))?;
        }
        _ => {}
    }
    Ok(())
}
