//! Reads and queries over a collection that does not change.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bson::{RawArrayBuf, rawdoc};

use super::{
    ITEMS, Topology,
    client::{Client, encode, number, show},
    create_index, find_by_id, run_on_each, start_servers,
};
use crate::frame::{
    Bench, Role, Row, Server,
    item::{AGES, Item, Size},
    scatter,
};

const RANGE_ITEMS: u64 = 100;
const JOINED_ITEMS: u64 = 20;

pub async fn run(bench: &Bench, group: &str, items: u64) -> Result<()> {
    ensure!(items > RANGE_ITEMS, "--scale is too small");
    let mut servers = start_servers(bench, Topology::Standalone, items).await?;
    point_read(bench, warm_row(format!("{group}/point"), 3.0), &mut servers, items).await?;
    filter_and_group(bench, Row { connections: 2, ..Row::new(format!("{group}/group"), 2.0) }, &servers, items).await;
    run_on_each(&servers, create_index("counter")).await?;
    index_range(bench, warm_row(format!("{group}/range"), 2.0), &servers, items).await;
    lookup(bench, Row::new(format!("{group}/lookup"), 2.0), &servers, items).await
}

/// Its warm-up is long enough to read nearly every item once.
fn warm_row(name: String, target: f64) -> Row {
    Row { warm_up: 4.0, ..Row::new(name, target) }
}

async fn point_read(bench: &Bench, row: Row, servers: &mut Vec<Server>, items: u64) -> Result<()> {
    let read = async |client: &mut Client, turn| {
        let item = Item(if client.role == Role::Floor { 0 } else { scatter(turn, items) });
        let found = client.documents(find_by_id(item)).await?;
        ensure!(
            found.len() == 1 && found[0].as_bytes() == encode(item, Size::MEDIUM),
            "a wrong answer for item {}",
            item.0
        );
        Ok(())
    };
    let mut client = Client::connect(&servers[0]).await?;
    client.run(find_by_id(Item(0))).await?;
    if !bench.options.no_peers {
        servers.push(bench.start_canned(client.last_reply()).await?);
    }
    bench.compare(row, servers, Client::connect, read).await;
    servers.retain(|server| server.role != Role::Floor);
    Ok(())
}

/// Scans every item, keeps about half, and sums them in ten groups.
async fn filter_and_group(bench: &Bench, row: Row, servers: &[Server], items: u64) {
    let least_ages = 45..55;
    let totals = |least_age| {
        let mut totals = BTreeMap::new();
        for item in (0..items).map(Item).filter(|item| item.age() >= least_age) {
            *totals.entry(item.category()).or_insert(0.0) += item.cost();
        }
        (least_age as i32, totals)
    };
    let cases: Vec<_> = least_ages.map(totals).collect();
    let query = async |client: &mut Client, turn| {
        let (least_age, expected) = &cases[turn as usize % cases.len()];
        let command = rawdoc! { "aggregate": ITEMS, "cursor": {}, "pipeline": [
            { "$match": { "age": { "$gte": *least_age } } },
            { "$group": { "_id": "$category", "total": { "$sum": "$cost" } } },
        ] };
        let groups = client.documents(command).await?;
        let found = groups.iter().map(|group| Ok((group.get_str("_id")?, number(group, "total")?)));
        ensure!(found.collect::<Result<BTreeMap<_, _>>>()? == *expected, "wrong totals");
        Ok(())
    };
    bench.compare(row, servers, Client::connect, query).await;
}

async fn index_range(bench: &Bench, row: Row, servers: &[Server], items: u64) {
    let query = async |client: &mut Client, turn| {
        let first = scatter(turn, items - RANGE_ITEMS);
        let range = rawdoc! { "$gte": first as i32, "$lt": (first + RANGE_ITEMS) as i32 };
        let command = rawdoc! { "find": ITEMS, "filter": { "counter": range }, "sort": { "counter": 1 } };
        let found = client.documents(command).await?;
        let expected = (first..first + RANGE_ITEMS).map(|number| encode(Item(number), Size::MEDIUM));
        ensure!(expected.eq(found.iter().map(|document| document.as_bytes())), "a wrong range from {first}");
        Ok(())
    };
    bench.compare(row, servers, Client::connect, query).await;
}

/// Joins each item of an indexed range to one document of a small collection, by its id.
async fn lookup(bench: &Bench, row: Row, servers: &[Server], items: u64) -> Result<()> {
    let ages: RawArrayBuf = (0..AGES as i32).map(|age| rawdoc! { "_id": age, "months": age * 12 }).collect();
    run_on_each(servers, rawdoc! { "insert": "ages", "documents": ages }).await?;
    let query = async |client: &mut Client, turn| {
        let first = scatter(turn, items - JOINED_ITEMS);
        let command = rawdoc! { "aggregate": ITEMS, "cursor": {}, "pipeline": [
            { "$match": { "counter": { "$gte": first as i32, "$lt": (first + JOINED_ITEMS) as i32 } } },
            { "$lookup": { "from": "ages", "localField": "age", "foreignField": "_id", "as": "joined" } },
        ] };
        let found = client.documents(command).await?;
        ensure!(found.len() as u64 == JOINED_ITEMS, "{} items from {first}", found.len());
        for document in found {
            let months = number(document.get_array("joined")?.get_document(0)?, "months")?;
            let item = Item(number(document, "counter")? as u64);
            ensure!(months as u64 == item.age() * 12, "a wrong join: {}", show(document));
        }
        Ok(())
    };
    bench.compare(row, servers, Client::connect, query).await;
    Ok(())
}
