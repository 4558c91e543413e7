//! Faults on demand, and moving the clock.

use std::time::Duration;

use orrery_core::{
    Catalog, Store,
    throughput::{Effect, Fault, Operation},
};
use orrery_net::{
    Api,
    http::{Response, StatusCode},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, json};
use crate::{Error, Result};

const DEFAULT_RETRY_AFTER_MS: u64 = 100;
const MOST_MS: u64 = 300_000;
/// Stamps reach a little past 2160.
const LATEST_SECONDS: u64 = 4_102_444_800;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Throttle,
    Unavailable,
    Timeout,
    Delay,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Description {
    kind: Kind,
    retry_after_ms: Option<u64>,
    delay_ms: Option<u64>,
    api: Option<String>,
    database: Option<String>,
    container: Option<String>,
    operation: Option<Operation>,
    share: Option<f64>,
    count: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Advance {
    advance_seconds: u64,
}

pub async fn answer(call: &mut Call<'_>, method: &str, path: &[&str]) -> Result<Response> {
    let store = &call.context.store;
    let (faults, catalog) = (store.governor().faults(), store.catalog());
    match (method, path) {
        ("POST", ["clock"]) => return advance(store, call.body::<Advance>().await?.advance_seconds).await,
        ("POST", ["faults"]) => {
            let fault = call.body::<Description>().await?.into_fault(&catalog)?;
            return Ok(json(&show(&faults.add(fault)?, &catalog)));
        }
        ("GET", ["faults"]) => {}
        ("DELETE", ["faults"]) => _ = faults.remove(None),
        ("DELETE", ["faults", id]) if id.parse().is_ok_and(|id| faults.remove(Some(id))) => {}
        ("DELETE", ["faults", _]) => return Err(Error::new(StatusCode::NOT_FOUND, "no fault has this id")),
        _ => return Err(Error::no_such_route()),
    }
    Ok(json(&json!({ "faults": faults.all().iter().map(|fault| show(fault, &catalog)).collect::<Vec<_>>() })))
}

impl Description {
    fn into_fault(self, catalog: &Catalog) -> Result<Fault> {
        let Description { kind, retry_after_ms, delay_ms, api, database, container, operation, share, count } = self;
        let effect = match (kind, retry_after_ms, delay_ms) {
            (_, Some(ms), _) | (_, _, Some(ms)) if ms > MOST_MS => {
                return Err(Error::bad_request(format!("retryAfterMs and delayMs go up to {MOST_MS}")));
            }
            (Kind::Throttle, ms, None) => {
                Effect::Throttle { retry_after: Duration::from_millis(ms.unwrap_or(DEFAULT_RETRY_AFTER_MS)) }
            }
            (Kind::Unavailable, None, None) => Effect::Unavailable,
            (Kind::Timeout, None, None) => Effect::Timeout,
            (Kind::Delay, None, Some(ms)) => Effect::Delay(Duration::from_millis(ms)),
            _ => return Err(Error::bad_request("a delay needs delayMs, and only a throttle takes retryAfterMs")),
        };
        let share = share.unwrap_or(1.0);
        if share <= 0.0 || share > 1.0 || count == Some(0) {
            return Err(Error::bad_request("share is above 0 and at most 1, and count is 1 or more"));
        }
        let api = api.map(|name| name.parse::<Api>().map_err(Error::bad_request)).transpose()?;
        let database = database.map(|name| catalog.database(&name)).transpose()?;
        let container = match (database, container) {
            (Some(database), Some(name)) => Some(database.container(&name)?.id),
            (None, Some(_)) => return Err(Error::bad_request("a container needs its database")),
            (_, None) => None,
        };
        let (api, database) = (api.map(|api| api.name().to_owned()), database.map(|database| database.id));
        Ok(Fault { effect, api, database, container, operation, share, count, id: 0, matched: 0, struck: 0 })
    }
}

fn show(fault: &Fault, catalog: &Catalog) -> serde_json::Value {
    let millis = |time: Duration| Some(time.as_millis() as u64);
    let (kind, retry_after_ms, delay_ms) = match fault.effect {
        Effect::Throttle { retry_after } => (Kind::Throttle, millis(retry_after), None),
        Effect::Unavailable => (Kind::Unavailable, None, None),
        Effect::Timeout => (Kind::Timeout, None, None),
        Effect::Delay(delay) => (Kind::Delay, None, millis(delay)),
    };
    let name = |name: Option<&String>| name.map_or("(deleted)", String::as_str).to_owned();
    let mut shown = json!(Description {
        kind,
        retry_after_ms,
        delay_ms,
        api: fault.api.clone(),
        database: fault.database.map(|id| name(catalog.database_by_id(id).map(|database| &database.name))),
        container: fault.container.map(|id| name(catalog.container_by_id(id).map(|container| &container.name))),
        operation: fault.operation,
        share: Some(fault.share),
        count: fault.count,
    });
    for (name, number) in [("id", fault.id), ("matched", fault.matched), ("struck", fault.struck)] {
        shown[name] = number.into();
    }
    shown
}

/// What expires is swept before the answer, so that a change feed has its deletions by then.
async fn advance(store: &Store, seconds: u64) -> Result<Response> {
    if !store.governor().policy().may_move_clock {
        let reason = "moving the clock would expire real data for good, so it needs a server started with --ephemeral";
        return Err(Error::new(StatusCode::FORBIDDEN, reason));
    }
    if seconds.saturating_add(store.clock().now().seconds() as u64) > LATEST_SECONDS {
        return Err(Error::bad_request("the clock cannot be moved past the year 2099"));
    }
    store.bill();
    store.clock().advance(Duration::from_secs(seconds));
    store.sweep().await?;
    Ok(json(&json!({ "time": store.clock().now().seconds() })))
}
