//! What each connection is doing, for `currentOp` and `killOp`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bson::RawDocument;
use bytes::Bytes;
use orrery_core::Budget;
use orrery_core::value::Record;
use orrery_net::Peer;
use parking_lot::Mutex;

use crate::language::types::{count, record};
use crate::wire::decode;

/// A longer command is shown without its contents.
const MAX_SHOWN_COMMAND_BYTES: usize = 16 << 10;
/// An operation's id is its connection's, then this many bits of the connection's count of requests.
const REQUEST_BITS: u32 = 10;

#[derive(Default)]
pub struct Operations(Arc<Mutex<BTreeMap<u64, Arc<Slot>>>>);

struct Slot {
    peer: Arc<Peer>,
    running: Mutex<Option<Running>>,
}

struct Running {
    id: i32,
    command: Bytes,
    budget: Budget,
    started: Instant,
}

/// A connection's entry, which goes with it. Only its own lock is taken for each request.
pub struct Activity {
    slot: Arc<Slot>,
    all: Operations,
    requests: u64,
}

impl Operations {
    pub fn register(&self, peer: Arc<Peer>) -> Activity {
        let slot = Arc::new(Slot { peer, running: Mutex::default() });
        self.0.lock().insert(slot.peer.id, slot.clone());
        Activity { slot, all: Operations(self.0.clone()), requests: 0 }
    }

    pub fn connections(&self) -> usize {
        self.0.lock().len()
    }

    pub fn kill(&self, id: i64) {
        for slot in self.0.lock().values() {
            slot.running
                .lock()
                .iter()
                .filter(|running| i64::from(running.id) == id)
                .for_each(|running| running.budget.cancel());
        }
    }

    pub fn list(&self) -> Vec<Record> {
        self.0.lock().values().filter_map(|slot| Some(describe(&slot.peer, slot.running.lock().as_ref()?))).collect()
    }
}

fn describe(peer: &Peer, running: &Running) -> Record {
    let raw =
        RawDocument::from_bytes(&running.command).ok().filter(|_| running.command.len() <= MAX_SHOWN_COMMAND_BYTES);
    let command = raw.and_then(|raw| decode::record(raw, decode::MAX_DEPTH / 2).ok()).unwrap_or_default();
    let (name, subject) = command.iter().next().map_or(("", None), |(name, subject)| (name, subject.as_str()));
    let operation = match name {
        "find" => "query",
        "getMore" => "getmore",
        "delete" => "remove",
        "insert" | "update" => name,
        _ => "command",
    };
    let text = |name| command.get(name).and_then(|value| value.as_str());
    let namespace = format!("{}.{}", text("$db").unwrap_or("admin"), subject.or(text("collection")).unwrap_or("$cmd"));
    record! {
        "type": "op",
        "desc": format!("conn{}", peer.id),
        "connectionId": count(peer.id),
        "client": peer.remote.to_string(),
        "active": true,
        "opid": running.id,
        "secs_running": running.started.elapsed().as_secs() as i64,
        "microsecs_running": running.started.elapsed().as_micros() as i64,
        "op": operation,
        "ns": namespace,
        "command": command.clone(),
    }
}

impl Activity {
    pub fn begin(&mut self, command: Bytes, budget: &Budget, started: Instant) {
        self.requests += 1;
        let id = ((self.slot.peer.id << REQUEST_BITS) + self.requests % (1 << REQUEST_BITS)) as i32 & i32::MAX;
        *self.slot.running.lock() = Some(Running { id, command, budget: budget.clone(), started });
    }

    /// The work goes on under the budget of a cursor or a transaction.
    pub fn switch_to(&self, budget: &Budget) {
        self.slot.running.lock().iter_mut().for_each(|running| running.budget = budget.clone());
    }

    pub fn end(&self) {
        *self.slot.running.lock() = None;
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.slot.peer.id);
    }
}
