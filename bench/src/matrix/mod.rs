//! The same operations through every API: a base case, and cases that each vary one thing.
//!
//! A row is named `matrix/CASE/API/OPERATION`. Each case starts new servers, so that it inherits no background work.

mod api;
mod driver;
mod stock;

use anyhow::Result;
use api::Operation::*;
pub use api::{Api, Operation, Setup, TOP};
use stock::Stock;

use crate::frame::{Bench, item::Size};
use crate::{cassandra, gremlin, mongo, postgres, sql, table};

/// What Orrery is held against.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rival {
    Peers,
    /// Itself, with a tenth of the data.
    Tenth,
    /// A limit on p99 at half of its peak rate.
    Latency,
}

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    items: u64,
    size: Size,
    connections: usize,
    tls: bool,
    stock_client: bool,
    memory_megabytes: Option<u32>,
    rival: Rival,
    operations: &'static [Operation],
    /// Those that `--quick` keeps.
    quick: &'static [Operation],
}

const REQUESTS: &[Operation] = &[Read, Query, Sort, Scan, Feed, Update, Batch, Insert, Delete];
const EVERYTHING: &[Operation] = &[Load, Read, Query, Sort, Scan, Feed, Update, Batch, Insert, Delete];
const GROWING: &[Operation] = &[Load, Read, Query, Scan, Update];

const BASE: Case = Case {
    name: "base",
    items: 10_000,
    size: Size::MEDIUM,
    connections: 64,
    tls: false,
    stock_client: false,
    memory_megabytes: None,
    rival: Rival::Peers,
    operations: REQUESTS,
    quick: REQUESTS,
};
const VARIED: Case = Case { quick: &[Read, Insert], ..BASE };
const LONG: Case = Case { operations: EVERYTHING, quick: &[], ..BASE };

const CASES: [Case; 10] = [
    BASE,
    Case { name: "one-connection", connections: 1, ..VARIED },
    Case { name: "200b", size: Size::SMALL, quick: &[], ..BASE },
    Case { name: "100kb", size: Size::LARGE, items: 1_000, ..VARIED },
    Case { name: "tls", tls: true, ..VARIED },
    Case { name: "stock", stock_client: true, connections: 1, operations: &[Read, Insert], quick: &[], ..BASE },
    Case { name: "half-load", rival: Rival::Latency, operations: &[Read, Query, Update, Insert], ..VARIED },
    Case {
        name: "growth",
        items: 100_000,
        rival: Rival::Tenth,
        operations: GROWING,
        quick: &[Load, Read, Query, Scan],
        ..BASE
    },
    Case { name: "million", items: 1_000_000, ..LONG },
    Case { name: "over-memory", items: 600_000, memory_megabytes: Some(256), ..LONG },
];

async fn run_case<A: Api>(bench: &Bench, case: &Case) {
    if case.stock_client { driver::run::<Stock<A>>(bench, case).await } else { driver::run::<A>(bench, case).await }
}

pub async fn run(bench: &Bench) -> Result<()> {
    for case in &CASES {
        run_case::<sql::client::Client>(bench, case).await;
        run_case::<mongo::client::Client>(bench, case).await;
        run_case::<cassandra::Items>(bench, case).await;
        run_case::<gremlin::Items>(bench, case).await;
        run_case::<table::Client>(bench, case).await;
        run_case::<postgres::Items>(bench, case).await;
    }
    bench.group("matrix/disk/mongo", driver::disk::<mongo::client::Client>).await;
    Ok(())
}
