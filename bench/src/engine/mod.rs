//! The PostgreSQL engine, through the NoSQL API: its round trips, what it costs PostgreSQL, and how queries grow.

pub mod postgres;
mod relay;

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use postgres::Postgres;
use relay::Relay;

use crate::frame::{Bench, Figure, Role, Row, Server, item::Item, scatter};
use crate::matrix::Api;
use crate::sql::{client::Client, load, queries};

/// As many as pgbench has accounts at its least scale.
const ITEMS: u64 = 100_000;
const CONNECTIONS: usize = 32;
/// The size of a gateway's pool.
const SESSIONS: usize = 16;
const BULK_ITEMS: u64 = 100;
const BULK_CONNECTIONS: u64 = 4;
const COUNTED_REQUESTS: u64 = 500;

pub async fn run(bench: &Bench) -> Result<()> {
    bench.group("engine/round-trips/", round_trips).await;
    bench.group("engine/item/", items).await;
    bench.group("engine/growth", growth).await;
    Ok(())
}

async fn start_gateway(bench: &Bench, port: u16, database: &str) -> Result<Server> {
    bench.start_orrery("sql", &["--engine", &format!("postgres://postgres@127.0.0.1:{port}/{database}")]).await
}

/// Counted on the wire, less what the gateway sends when it is idle for as long.
async fn round_trips(bench: &Bench) -> Result<()> {
    let postgres = Postgres::start(bench).await?;
    let relay = Relay::start(postgres.port()).await?;
    let gateway = start_gateway(bench, relay.port, "postgres").await?;
    load(&gateway, COUNTED_REQUESTS).await?;
    let mut client = Client::connect(&gateway).await?;
    for (name, limit) in [("read", 1.0), ("insert", 2.0), ("upsert", 2.0)] {
        let mut trips = 0.0;
        // The first round prepares the statements on every connection.
        for round in 1..=2 {
            let (before, started) = (relay.round_trips(), Instant::now());
            for number in 0..COUNTED_REQUESTS {
                let (old, new) = (Item(number), Item(round * COUNTED_REQUESTS + number));
                match name {
                    "read" => client.read(old).await.map(drop)?,
                    "insert" => client.write(new, new, false).await?,
                    _ => client.write(old, new, true).await?,
                }
            }
            let after = relay.round_trips();
            tokio::time::sleep(started.elapsed()).await;
            trips = (after - before).saturating_sub(relay.round_trips() - after) as f64 / COUNTED_REQUESTS as f64;
        }
        let row = Row::new(format!("engine/round-trips/{name}"), 1.0);
        bench.record(&row, "Orrery", Role::Orrery, vec![Figure::Count((trips * 10.0).round() / 10.0)]);
        bench.record(&row, "the limit", Role::Peer, vec![Figure::Count(limit)]);
    }
    Ok(())
}

async fn items(bench: &Bench) -> Result<()> {
    let (postgres, items) = (Postgres::start(bench).await?, bench.scaled(ITEMS));
    let gateways = [start_gateway(bench, postgres.port(), "postgres").await?];
    load(&gateways[0], items).await?;
    postgres.run("pgbench", &["--initialize", "--quiet", "postgres"])?;
    postgres.settle("postgres")?;

    let read = async |client: &mut Client, turn| client.read(Item(scatter(turn, items))).await.map(drop);
    bench.compare(Row::new("engine/item/read", 1.0), &gateways, Client::connect, read).await;
    // A gateway gathers the reads that come together, which one client's never do.
    let rows = [("engine/item/read-cpu/many", CONNECTIONS, SESSIONS), ("engine/item/read-cpu/one-client", 1, 1)];
    for (name, clients, sessions) in rows.into_iter().filter(|(name, ..)| bench.wants(name)) {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..bench.options.runs {
            ours.push(Figure::Time(cpu_for_each(bench, &postgres, &gateways[0], clients, read).await?));
            theirs.push(Figure::Time(postgres.pgbench_cpu(sessions, bench.options.seconds)?));
        }
        let row = Row::new(name, 0.7);
        bench.record(&row, "PostgreSQL under Orrery", Role::Orrery, ours);
        bench.record(&row, "under pgbench -S -M prepared", Role::Peer, theirs);
    }

    let next = Cell::new(items);
    let insert = async |client: &mut Client, _| {
        let item = Item(next.replace(next.get() + 1));
        client.write(item, item, false).await
    };
    bench.compare(Row::new("engine/item/insert", 1.0), &gateways, Client::connect, insert).await;
    if bench.wants("engine/item/insert-cpu") {
        let cpu = Figure::Time(cpu_for_each(bench, &postgres, &gateways[0], CONNECTIONS, insert).await?);
        bench.record(&Row::new("engine/item/insert-cpu", 1.0), "PostgreSQL under Orrery", Role::Orrery, vec![cpu]);
        let stored = Figure::Bytes(postgres.account_bytes()? * ITEMS / next.get());
        bench.record(&Row::new("engine/item/insert-cpu/100k-items", 1.0), "Orrery", Role::Orrery, vec![stored]);
    }
    Ok(())
}

/// The CPU time of all PostgreSQL's processes for each request of one run.
async fn cpu_for_each(
    bench: &Bench,
    postgres: &Postgres,
    gateway: &Server,
    clients: usize,
    request: impl AsyncFn(&mut Client, u64) -> Result<()>,
) -> Result<Duration> {
    let mut clients = try_join_all((0..clients).map(|_| Client::connect(gateway))).await?;
    let (requests, before, started) = (Cell::new(0), postgres.cpu_time()?, Instant::now());
    let drive = async |client: &mut Client| -> Result<()> {
        while started.elapsed().as_secs_f64() < bench.options.seconds {
            request(client, requests.replace(requests.get() + 1)).await?;
        }
        Ok(())
    };
    try_join_all(clients.iter_mut().map(&drive)).await?;
    Ok(postgres.cpu_time()?.saturating_sub(before) / requests.get() as u32)
}

async fn growth(bench: &Bench) -> Result<()> {
    let postgres = Postgres::start(bench).await?;
    let start = async |items| {
        let database = format!("items{items}");
        postgres.run("createdb", &[&database])?;
        let gateway = start_gateway(bench, postgres.port(), &database).await?;
        load_for_queries(&gateway, items).await?;
        postgres.settle(&database).map(|()| gateway)
    };
    queries::compare_sizes(bench, "engine/growth", start).await
}

/// In bulk, and with an index on only the paths that the query names: all twenty would make the load several times longer.
async fn load_for_queries(gateway: &Server, items: u64) -> Result<()> {
    let policy = r#""indexingPolicy":{
        "includedPaths":[{"path":"/batch/?"},{"path":"/age/?"}],"excludedPaths":[{"path":"/*"}]},"#;
    Client::connect(gateway).await?.create_container_with(policy).await?;
    let load_some = async |lane: u64| -> Result<()> {
        for first in (lane * BULK_ITEMS..items).step_by((BULK_CONNECTIONS * BULK_ITEMS) as usize) {
            // A client signs with the time at which it connected, which is good for 15 minutes.
            Client::connect(gateway).await?.add_all(first..items.min(first + BULK_ITEMS)).await?;
        }
        Ok(())
    };
    try_join_all((0..BULK_CONNECTIONS).map(&load_some)).await.map(drop)
}
