//! Point reads that come together share a statement, since PostgreSQL spends far more on a statement than on a row.
//!
//! A read that finds no other under way goes at once. One that does goes with the next statement, and never takes the
//! answer of one that had started before it: so it sees every commit that was acknowledged by then.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_postgres::Row;

use super::Server;
use super::layout::Shard;
use super::setup::Layout;
use crate::{Error, Result};

const MAX_GATHERED: usize = 32;
/// A statement that is slow, or far away, holds up the reads behind it for no longer than this.
const PATIENCE: Duration = Duration::from_millis(1);

/// The current version of an item, with its shard's time and fence.
macro_rules! read {
    ($shard:literal, $key:literal) => {
        concat!(
            "SELECT body, lsn, stamp, fence FROM orrery.shard LEFT JOIN orrery.item ON item.s = shard.s",
            concat!(" AND key = ", $key, " AND died = 9223372036854775807 WHERE shard.s = ", $shard),
        )
    };
}

const ALONE: &str = read!("$1", "$2");
/// The limit keeps the planner from making one join of it all.
const IN_ONE_SHARD: &str = concat!(
    "SELECT found.*, at FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (name, at),",
    concat!(" LATERAL (", read!("$1", "wanted.name"), " LIMIT 1) AS found"),
);
const IN_ANY_SHARDS: &str = concat!(
    "SELECT found.*, at FROM unnest($1::int[], $2::bytea[]) WITH ORDINALITY AS wanted (part, name, at),",
    concat!(" LATERAL (", read!("wanted.part", "wanted.name"), " LIMIT 1) AS found"),
);

/// Citus sends a statement to one worker only if it names one shard, so there each shard has a lane. Otherwise all
/// share one.
pub(super) struct Gatherer(Vec<Mutex<Lane>>);

#[derive(Default)]
struct Lane {
    waiting: Vec<Read>,
    running: usize,
    /// How many times the waiting reads have been taken.
    departures: u64,
}

struct Read {
    shard: Shard,
    key: Vec<u8>,
    reply: oneshot::Sender<Result<Row>>,
}

impl Lane {
    fn depart(&mut self) -> Vec<Read> {
        self.departures += 1;
        std::mem::take(&mut self.waiting)
    }
}

impl Gatherer {
    pub fn new(layout: Layout) -> Gatherer {
        let lanes = if layout.is_distributed { layout.shards } else { 1 };
        Gatherer((0..lanes).map(|_| Mutex::default()).collect())
    }

    fn lane(&self, shard: Shard) -> &Mutex<Lane> {
        &self.0[shard as usize % self.0.len()]
    }
}

impl Server {
    /// The item's body and log number, which are null if it is absent, and the shard's time and fence.
    pub(super) async fn point_read(self: &Arc<Self>, shard: Shard, key: Vec<u8>) -> Result<Row> {
        let (reply, mut answer) = oneshot::channel();
        let closed = |_| Error::Unavailable("the store is closed".into());
        let waits_for = {
            let lane = &mut *self.gatherer.lane(shard).lock();
            lane.waiting.push(Read { shard, key, reply });
            if lane.running == 0 || lane.waiting.len() == MAX_GATHERED {
                self.start(lane, shard);
            }
            (!lane.waiting.is_empty()).then_some(lane.departures)
        };
        if let Some(departure) = waits_for {
            if let Ok(answer) = timeout(PATIENCE, &mut answer).await {
                return answer.map_err(closed)?;
            }
            let lane = &mut *self.gatherer.lane(shard).lock();
            if lane.departures == departure {
                self.start(lane, shard);
            }
        }
        answer.await.map_err(closed)?
    }

    fn start(self: &Arc<Self>, lane: &mut Lane, shard: Shard) {
        lane.running += 1;
        let (server, mut reads) = (self.clone(), lane.depart());
        tokio::spawn(async move {
            while !reads.is_empty() {
                server.answer(reads).await;
                let lane = &mut *server.gatherer.lane(shard).lock();
                reads = lane.depart();
                lane.running -= usize::from(reads.is_empty());
            }
        });
    }

    async fn answer(&self, reads: Vec<Read>) {
        let mut answers = match self.rows_for(&reads).await {
            Ok(rows) => rows.into_iter(),
            Err(error) => return reads.into_iter().for_each(|read| _ = read.reply.send(Err(error.clone()))),
        };
        for read in reads {
            let missing = || Error::Unavailable("a shard of the database is missing".into());
            _ = read.reply.send(answers.next().flatten().ok_or_else(missing));
        }
    }

    async fn rows_for(&self, reads: &[Read]) -> Result<Vec<Option<Row>>> {
        if let [read] = reads {
            return Ok(vec![self.database.query(ALONE, &[&read.shard, &read.key]).await?.pop()]);
        }
        let (shards, keys): (Vec<_>, Vec<_>) = reads.iter().map(|read| (read.shard, &read.key)).unzip();
        let rows = match shards.iter().all(|shard| *shard == shards[0]) {
            true => self.database.query(IN_ONE_SHARD, &[&shards[0], &keys]).await?,
            false => self.database.query(IN_ANY_SHARDS, &[&shards, &keys]).await?,
        };
        let mut ordered = Vec::from_iter(reads.iter().map(|_| None));
        for row in rows {
            let at = row.get::<_, i64>("at") as usize;
            ordered[at - 1] = Some(row);
        }
        Ok(ordered)
    }
}
