//! Slices and scans of 100-byte rows, and the memory that they take beside 50 MB of larger ones.

use std::{ops::Range, time::Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use super::{Client, Durability, Values, insert_item, item_values, row, start_servers};
use crate::frame::{
    Bench, Figure, Role, Row, Server,
    item::{Item, Size},
    scatter,
};

const ITEMS: u64 = 50_000;
const SERIES: u64 = 1_000;
const SLICE_ROWS: u64 = 100;
const SERIES_ROWS: u64 = 200;
const DEEP_ROWS: u64 = 1_000_000;
const PAGE_ROWS: u32 = 5_000;
const LOADERS: u64 = 16;

const INSERT_EVENT: &str = "INSERT INTO bench.events (series, at, cost, detail) VALUES (?, ?, ?, ?)";
const SLICE: &str = "SELECT * FROM bench.events WHERE series = ? AND at >= ? LIMIT 100";

fn event(series: u64, at: u64) -> Values {
    let item = Item(series * SERIES_ROWS + at);
    Values::default().int(series).int(at).with(item.cost().to_be_bytes()).with(item.detail(0, Size::MEDIUM))
}

/// Does `work` for each number, over several connections.
async fn load(
    server: &Server,
    statement: &str,
    count: u64,
    work: impl AsyncFn(&mut Client, u64) -> Result<()>,
) -> Result<()> {
    let loader = async |first: u64| {
        let mut client = Client::connect(server, statement).await?;
        for number in (first..count).step_by(LOADERS as usize) {
            work(&mut client, number).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..LOADERS).map(loader)).await.map(drop)
}

async fn load_events(client: &mut Client, series: u64, times: Range<u64>) -> Result<()> {
    client.batch((times.start as u32..times.end as u32).map(|at| event(series, at.into()))).await
}

pub async fn run(bench: &Bench) -> Result<()> {
    let (items, series) = (bench.scaled(ITEMS), bench.scaled(SERIES));
    let mut servers = start_servers(bench, Durability::Buffered, false).await?;
    for server in &servers {
        load(server, &insert_item(Size::MEDIUM), items, async |client, number| {
            client.execute(&item_values(Item(number), Size::MEDIUM), 1, None).await.map(drop)
        })
        .await?;
        load(server, INSERT_EVENT, series, async |client, series| load_events(client, series, 0..SERIES_ROWS).await)
            .await?;
    }

    let slice = async |client: &mut Client, number: u64| {
        let (series, first) = (number / SLICE_ROWS, number % SLICE_ROWS);
        let page = client.execute(&Values::default().int(series).int(first), PAGE_ROWS, None).await?;
        let has_ends = page.cells.starts_with(event(series, first).as_cells())
            && page.cells.ends_with(event(series, first + SLICE_ROWS - 1).as_cells());
        ensure!(page.rows == SLICE_ROWS && has_ends, "the wrong slice came back");
        Ok(())
    };
    with_floor(bench, row("cassandra/read/slice", 5.0), &mut servers, SLICE, series * SLICE_ROWS, slice).await?;

    let scan = Row { connections: 2, items_per_request: series * SERIES_ROWS, ..row("cassandra/read/scan", 2.0) };
    let connect = async |server: &Server| Client::connect(server, "SELECT * FROM bench.events").await;
    let read = async |client: &mut Client, _| read_all(client, series * SERIES_ROWS).await.map(drop);
    bench.compare(scan, &servers, connect, read).await;

    for server in &servers {
        bench.record(
            &Row::new("cassandra/read/memory", 10.0),
            &server.name,
            server.role,
            vec![Figure::Bytes(server.resident_bytes()?)],
        );
    }
    Ok(())
}

/// Compares reads of random numbers below `count`. A canned reply, which can only answer for number 0, joins in.
async fn with_floor(
    bench: &Bench,
    row: Row,
    servers: &mut Vec<Server>,
    statement: &str,
    count: u64,
    read: impl AsyncFn(&mut Client, u64) -> Result<()>,
) -> Result<()> {
    let mut client = Client::connect(&servers[0], statement).await?;
    read(&mut client, 0).await?;
    servers.push(bench.start_canned(client.last_reply()).await?);
    let connect = async |server: &Server| {
        Ok((Client::connect(server, statement).await?, if server.role == Role::Floor { 1 } else { count }))
    };
    bench.compare(row, servers, connect, async |(client, count), turn| read(client, scatter(turn, *count)).await).await;
    servers.pop();
    Ok(())
}

/// Reads every page of the client's statement, and returns how long each took.
async fn read_all(client: &mut Client, expected_rows: u64) -> Result<Vec<Figure>> {
    let (mut rows, mut state, mut times) = (0, None::<Vec<u8>>, Vec::new());
    while times.is_empty() || state.is_some() {
        let started = Instant::now();
        let page = client.execute(&Values::default(), PAGE_ROWS, state.as_deref()).await?;
        times.push(Figure::Time(started.elapsed()));
        (rows, state) = (rows + page.rows, page.paging_state.map(Vec::from));
    }
    ensure!(rows == expected_rows, "{rows} rows came back, not {expected_rows}");
    Ok(times)
}

/// The time of a page at the start of one huge partition, and at its end.
pub async fn deep_paging(bench: &Bench) -> Result<()> {
    let batches = bench.scaled(DEEP_ROWS).div_ceil(SERIES_ROWS);
    let server = &start_servers(bench, Durability::Buffered, true).await?[0];
    load(server, INSERT_EVENT, batches, async |client, batch| {
        load_events(client, 0, batch * SERIES_ROWS..(batch + 1) * SERIES_ROWS).await
    })
    .await?;
    let mut client = Client::connect(server, "SELECT * FROM bench.events WHERE series = 0").await?;
    read_all(&mut client, batches * SERIES_ROWS).await?;
    let mut times = read_all(&mut client, batches * SERIES_ROWS).await?;
    let tenth = times.len().div_ceil(10);
    let last = times.split_off(times.len() - tenth);
    times.truncate(tenth);
    for (part, times) in
        [("first-tenth", times), ("last-tenth", last)].into_iter().filter(|(_, times)| !times.is_empty())
    {
        bench.record(&Row::new(format!("cassandra/deep-paging/{part}"), 1.0), &server.name, server.role, times);
    }
    Ok(())
}
