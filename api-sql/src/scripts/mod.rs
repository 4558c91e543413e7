//! Stored procedures, triggers and user-defined functions, in QuickJS.
//!
//! A script has no way out of its engine but JSON text. Its calls on the collection are asynchronous by definition, so
//! the prelude only queues them; the server takes each from the queue, carries it out in the request's
//! transaction, and hands back the result for the callback.

mod engine;
mod functions;
mod merging;
mod operations;

use std::sync::Arc;
use std::time::Duration;

use engine::Engine;
pub use functions::UserFunctions;
pub use merging::resolve_conflicts;
use orrery_core::Transaction;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::collection::{Collection, PartitionKey};
use crate::error::{Error, Result};

const PRELUDE: &str = include_str!("prelude.js");
/// A script may run for this long. Its calls are no longer accepted after [`ACCEPTING_MILLIS`], so that a script that
/// minds their answer can stop in good order.
pub const TIME_LIMIT: Duration = Duration::from_secs(5);
const ACCEPTING_MILLIS: u64 = 3_500;

/// What a script is run with. The bodies are JSON.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Invocation<'a> {
    pub arguments: Option<&'a RawValue>,
    pub operation_type: &'a str,
    pub request_body: Option<&'a RawValue>,
    pub response_body: Option<&'a RawValue>,
    /// A pre-trigger runs before there is a response.
    pub has_response: bool,
}

/// What a script left behind. The bodies are JSON, and are absent unless it set them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Effects {
    pub request_body: Option<String>,
    pub response_body: Option<String>,
    pub log: String,
}

/// Runs a procedure or trigger and all its callbacks, within one logical partition.
pub fn run(
    transaction: &mut Transaction,
    collection: &Arc<Collection>,
    key: &PartitionKey,
    source: &str,
    invocation: &Invocation<'_>,
) -> Result<Effects> {
    let engine = Engine::new(transaction.budget())?;
    engine.load(PRELUDE)?;
    let setting = serde_json::json!({
        "source": source,
        "selfLink": collection.home.link,
        "altLink": format!("dbs/{}/colls/{}", collection.container.database, collection.container.name),
        "acceptingMillis": ACCEPTING_MILLIS,
    });
    engine.call("start", &serde_json::to_string(&(setting, invocation))?)?;
    while let Some(call) = engine.call("nextCall", "")? {
        let outcome = operations::perform(transaction, collection, key, &call)?;
        engine.call("completeCall", &outcome)?;
    }
    let effects = engine.call("finish", "")?.ok_or_else(|| Error::bad_request("The script broke its environment."))?;
    Ok(serde_json::from_str(&effects)?)
}
