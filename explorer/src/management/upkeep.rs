//! Backups, compaction and slow requests.
//!
//! A backup is fetched block by block, so the server holds one block of it at a time, however slow the client is.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use orrery_core::backup::Blocks;
use orrery_net::http::{HeaderValue, Response, StatusCode, header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::{Call, json};
use crate::{Error, Result};

const MAX_BACKUPS: usize = 4;
/// A backup keeps old files from being deleted, so one that nobody fetches is dropped.
const PATIENCE: Duration = Duration::from_secs(60);

/// The backups under way, by their ids.
static BACKUPS: Mutex<BTreeMap<String, Arc<Mutex<Backup>>>> = Mutex::new(BTreeMap::new());

struct Backup {
    blocks: Blocks,
    next_block: u64,
    last_use: Instant,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct BackupOptions {
    history: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CompactOptions {
    discard_history: bool,
}

pub async fn route(call: &mut Call<'_>, method: &str, path: &[&str]) -> Result<Response> {
    let store = &call.context.store;
    match (method, path) {
        ("POST", ["backups"]) => begin(call).await,
        ("GET", ["backups", id, number]) => {
            let number = number.parse().map_err(|_| Error::no_such_route())?;
            store.blocking(|| next_block(id, number)).await
        }
        ("GET", ["slow-requests"]) => {
            let slow = store.slow_requests();
            let threshold_ms = slow.threshold().map(|threshold| threshold.as_millis() as u64);
            Ok(json(&json!({ "thresholdMs": threshold_ms, "requests": slow.recent() })))
        }
        ("POST", ["compact"]) => {
            let CompactOptions { discard_history } = call.body().await?;
            store.compact(&call.context.budget(&call.request.peer), discard_history).await?;
            Ok(json(&json!({})))
        }
        _ => Err(Error::no_such_route()),
    }
}

async fn begin(call: &mut Call<'_>) -> Result<Response> {
    let BackupOptions { history } = call.body().await?;
    let store = &call.context.store;
    let blocks = store.blocking(|| store.backup(history)).await?;
    let (id, mut backups) = (uuid::Uuid::new_v4().simple().to_string(), BACKUPS.lock());
    if backups.len() >= MAX_BACKUPS {
        return Err(Error::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("{MAX_BACKUPS} backups are under way already"),
        ));
    }
    backups.insert(id.clone(), Arc::new(Mutex::new(Backup { blocks, next_block: 0, last_use: Instant::now() })));
    tokio::spawn(drop_when_abandoned(id.clone()));
    Ok(json(&json!({ "id": id })))
}

async fn drop_when_abandoned(id: String) {
    let is_in_use = |backup: &Arc<Mutex<Backup>>| backup.try_lock().is_none_or(|it| it.last_use.elapsed() < PATIENCE);
    while BACKUPS.lock().get(&id).is_some_and(is_in_use) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    BACKUPS.lock().remove(&id);
}

/// An empty block follows the last.
fn next_block(id: &str, number: u64) -> Result<Response> {
    let unknown = || Error::new(StatusCode::NOT_FOUND, "the backup has ended, or was left waiting too long");
    let shared = BACKUPS.lock().get(id).cloned().ok_or_else(unknown)?;
    let mut backup = shared.lock();
    if number != backup.next_block {
        return Err(Error::new(StatusCode::CONFLICT, format!("the next block is {}", backup.next_block)));
    }
    let block = backup.blocks.next();
    (backup.next_block, backup.last_use) = (number + 1, Instant::now());
    if !matches!(block, Some(Ok(_))) {
        BACKUPS.lock().remove(id);
    }
    let mut response = Response::new(block.transpose()?.unwrap_or_default().into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
