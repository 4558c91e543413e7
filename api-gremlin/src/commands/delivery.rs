//! Getting the results of one request to its client.

use std::sync::Arc;
use std::time::Instant;

use orrery_core::Budget;

use super::job::dialect_of;
use crate::connection::Client;
use crate::error::{Error, Fault, Result};
use crate::graph::Graph;
use crate::language::{Dialect, Held};
use crate::object::Object;
use crate::wire::{Batch, Cost, Envelope, Responder, Results};

/// Results up to this size wait, and leave in one write.
const BUFFER_BYTES: usize = 256 << 10;

/// What to do with results that outgrow the buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    /// Keep them: nothing may leave before the commit.
    Keep,
    /// Give up, because this run may be repeated, or may not block.
    Stop,
    /// Send them, and wait until the client has taken them.
    Send,
}

pub struct Delivery {
    pub client: Arc<Client>,
    pub dialect: Dialect,
    pub budget: Budget,
    started: Instant,
    responder: Responder,
    waiting: Vec<Batch>,
    last: Batch,
}

impl Delivery {
    pub fn new(request: &Envelope, client: Arc<Client>) -> Delivery {
        let dialect = dialect_of(request, &client.user);
        Delivery {
            responder: Responder::new(request, dialect == Dialect::Cosmos, client.driver),
            budget: client.context.budget(&client.peer),
            client,
            dialect,
            started: Instant::now(),
            waiting: Vec::new(),
            last: Batch::default(),
        }
    }

    /// Begins a run, forgetting the results of any earlier one.
    pub fn collector(&mut self, batch_size: u32, wants_properties: bool, overflow: Overflow) -> Collector<'_> {
        self.waiting.clear();
        let results = self.responder.results(batch_size);
        let with_properties = wants_properties && results.shows_properties();
        Collector { delivery: self, results, with_properties, overflow, waiting_bytes: 0, held: Held::default() }
    }

    fn cost(&self) -> Cost {
        Cost { charge: self.budget.charge(), time: self.started.elapsed() }
    }

    /// Sends the waiting batches, and then the last one if there is to be no more.
    async fn flush(&mut self, is_complete: bool) -> std::io::Result<()> {
        let (cost, mut messages, mut bytes) = (self.cost(), Vec::new(), 0);
        for batch in std::mem::take(&mut self.waiting) {
            bytes += batch.size_bytes();
            messages.push(self.responder.batch(&batch, false, cost));
            if bytes > BUFFER_BYTES {
                self.client.outbox.send(&std::mem::take(&mut messages)).await?;
                bytes = 0;
            }
        }
        messages.extend(is_complete.then(|| self.responder.batch(&self.last, true, cost)));
        self.client.outbox.send(&messages).await
    }

    /// If the connection is broken, its own task finds that out.
    pub async fn finish(mut self, outcome: Result<()>) {
        self.budget.settle();
        let cost = self.cost();
        _ = match outcome {
            Ok(()) => self.flush(true).await,
            Err(error) => self.client.outbox.send(&[self.responder.failure(&error, cost)]).await,
        };
    }
}

/// A request that panics would leave its client waiting for ever, so it takes the connection with it.
impl Drop for Delivery {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let outbox = self.client.outbox.clone();
            tokio::spawn(async move { outbox.abort().await });
        }
    }
}

/// Takes the results of one run.
pub struct Collector<'a> {
    delivery: &'a mut Delivery,
    results: Results,
    with_properties: bool,
    overflow: Overflow,
    waiting_bytes: usize,
    held: Held,
}

impl Collector<'_> {
    pub fn add(&mut self, result: &Object, bulk: u64, graph: &mut Graph) -> Result<()> {
        let result = graph.detach(result, self.with_properties)?;
        for _ in 0..if self.results.carries_bulk() { 1 } else { bulk } {
            if let Some(batch) = self.results.add(&result, bulk) {
                self.queue(batch, graph)?;
            }
        }
        Ok(())
    }

    fn queue(&mut self, batch: Batch, graph: &mut Graph) -> Result<()> {
        self.waiting_bytes += batch.size_bytes();
        self.held.add(batch.size_bytes() as u64);
        graph.check_limits(batch.size_bytes() as u64 / 32, Held::total_bytes())?;
        self.delivery.waiting.push(batch);
        if self.waiting_bytes < BUFFER_BYTES || self.overflow == Overflow::Keep {
            return Ok(());
        }
        if self.overflow == Overflow::Stop {
            return Err(Error::new(Fault::NeedsThread, "The results have to be streamed"));
        }
        self.waiting_bytes = 0;
        self.held.clear();
        let sent = tokio::runtime::Handle::current().block_on(self.delivery.flush(false));
        sent.map_err(|error| Error::new(Fault::Unavailable, format!("The results cannot be sent: {error}")))
    }

    pub fn finish(self) {
        self.delivery.last = self.results.finish();
    }
}
