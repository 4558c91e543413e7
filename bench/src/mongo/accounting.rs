//! What metering and throttling add to a point read, as a share of the server's CPU time for one.
//!
//! The difference is far below the noise of a rate over a socket. So the store is run in this process, on two threads
//! that contend as the server's do, in many short laps with and without metering. The whole that it is a share of is a
//! MongoDB point read, the cheapest request that there is.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use orrery_core::{
    Caller, Container, Durability, Key, Store, StoreOptions, identity,
    throughput::Throughput,
    value::{Record, ValueRef},
};

use super::{ITEMS, LARGE, LOAD_BATCH, client::Client, find_by_id};
use crate::frame::{Bench, Figure, Role, Row, item::Item, scatter};

const THREADS: u64 = 2;
const LAPS: u64 = 41;
const LAP_READS: u64 = 10_000;
/// Keeps the reads within the provisioned throughput.
const REST: Duration = Duration::from_millis(30);
const TARGET_PERCENT: f64 = 3.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let (items, lap_reads) = (bench.scaled(LARGE), bench.scaled(LAP_READS));
    let whole = server_time_per_read(bench, items).await?;
    let measure = || tokio::runtime::Runtime::new()?.block_on(added_times(items, lap_reads));
    let added = std::thread::scope(|scope| scope.spawn(measure).join().expect("the measure does not panic"))?;
    for (name, time) in ["accounting/metered", "accounting/provisioned"].into_iter().zip(added) {
        let percent = 100.0 * time.as_secs_f64() / whole.as_secs_f64();
        let verdict = if percent < TARGET_PERCENT { "met" } else { "MISSED" };
        let label = format!("Orrery: {percent:.1}% of a read; {TARGET_PERCENT}% {verdict}");
        bench.record(&Row::new(name, 1.0), &label, Role::Orrery, vec![Figure::Time(time)]);
    }
    Ok(())
}

async fn server_time_per_read(bench: &Bench, items: u64) -> Result<Duration> {
    let servers = [bench.start_orrery("mongo", &[]).await?];
    let mut client = Client::connect(&servers[0]).await?;
    for first in (0..items).step_by(LOAD_BATCH as usize) {
        client.insert(ITEMS, first..items.min(first + LOAD_BATCH)).await?;
    }
    let (before, reads) = (servers[0].cpu_time()?, Cell::new(0));
    let read = async |client: &mut Client, turn| {
        reads.set(reads.get() + 1);
        ensure!(client.documents(find_by_id(Item(scatter(turn, items)))).await?.len() == 1, "an item is missing");
        Ok(())
    };
    bench.compare(Row::new("accounting/read", 1.0), &servers, Client::connect, read).await;
    (servers[0].cpu_time()? - before).checked_div(reads.get()).context("run all of accounting/")
}

/// For each read: in a container without provisioned throughput, and in one with it.
async fn added_times(items: u64, lap_reads: u64) -> Result<Vec<Duration>> {
    let folder = tempfile::tempdir()?;
    let (path, durability) = (folder.path().into(), Durability::Buffered);
    let store = Store::open(StoreOptions { path, durability, memory_bytes: 1 << 30, compilers: Vec::new() })?;
    let mut added = Vec::new();
    for (name, throughput) in [("metered", None), ("provisioned", Some(Throughput::manual(1_000_000)))] {
        let (container, keys) = load(&store, name, throughput, items).await?;
        let mut differences = Vec::new();
        for lap in 0..LAPS {
            let timed = async |api, turn| {
                tokio::time::sleep(REST).await;
                time_reads(&store, &container, &keys, api, turn * lap_reads * THREADS, lap_reads).await
            };
            differences.push(timed("bench", 2 * lap).await?.saturating_sub(timed("", 2 * lap + 1).await?));
        }
        differences.sort();
        added.push(differences[differences.len() / 2]);
    }
    store.close().await;
    Ok(added)
}

async fn load(
    store: &Store,
    name: &str,
    throughput: Option<Throughput>,
    items: u64,
) -> Result<(Arc<Container>, Arc<[Key]>)> {
    let mut definition = Container::new(name, Vec::new());
    definition.throughput = throughput;
    let budget = store.budget();
    let create = store.alter(&budget, |catalog| {
        catalog.ensure_database("bench")?;
        catalog.create_container("bench", definition.clone())
    });
    let (container, ids): (_, Vec<_>) = (create.await?, (0..items).map(|item| Item(item).id()).collect());
    for ids in ids.chunks(LOAD_BATCH as usize) {
        let insert = |transaction: &mut orrery_core::Transaction| {
            let body = |id: &String| Record::new().with(identity::ID, id.as_str());
            ids.iter().try_for_each(|id| transaction.insert(&container, body(id).view()).map(drop))
        };
        store.transact(&store.budget(), insert).await?;
    }
    let keys = ids.iter().map(|id| container.key(&[], ValueRef::String(id))).collect::<Result<_, _>>()?;
    Ok((container, keys))
}

/// The time of one read. Requests that name no API are the server's own, which are not metered.
async fn time_reads(
    store: &Store,
    container: &Arc<Container>,
    keys: &Arc<[Key]>,
    api: &'static str,
    first_turn: u64,
    reads: u64,
) -> Result<Duration> {
    let start = |thread: u64| {
        let (store, container, keys) = (store.clone(), container.clone(), keys.clone());
        tokio::spawn(async move {
            let started = Instant::now();
            for turn in (first_turn + thread * reads..).take(reads as usize) {
                let key = &keys[scatter(turn, keys.len() as u64) as usize];
                let budget = store.budget_for(Caller { api, ..Caller::default() });
                let item = store.read(&budget, |reader| reader.get(&container, key)).await?;
                ensure!(item.is_some() && budget.settle() == 1.0, "an item is missing, or has a wrong charge");
            }
            Ok(started.elapsed())
        })
    };
    let times = futures_util::future::try_join_all((0..THREADS).map(start)).await?;
    Ok(times.into_iter().sum::<Result<Duration>>()? / (THREADS * reads) as u32)
}
