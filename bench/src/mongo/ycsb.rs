//! The mixes of the Yahoo! Cloud Serving Benchmark, with its Zipfian choice of items.

use anyhow::{Result, ensure};
use bson::rawdoc;

use super::{
    ITEMS, LARGE, Topology,
    client::{Client, encode},
    durably, find_by_id, start_servers, update, update_by_id,
};
use crate::frame::{
    Bench, Row,
    item::{Item, Size},
    scatter,
};

const SKEW: f64 = 0.99;
const LONGEST_SCAN: u64 = 100;

pub async fn run(bench: &Bench) -> Result<()> {
    let items = bench.scaled(LARGE);
    let servers = start_servers(bench, Topology::Standalone, items).await?;
    let popularity = Zipfian::new(items);
    let percentile = |turn: u64| scatter(!turn, 100);

    // A and B update in place of some reads; F reads an item and then updates it.
    for (name, update_percent, reads_first) in [("c", 0, false), ("b", 5, false), ("a", 50, false), ("f", 50, true)] {
        let request = async |client: &mut Client, turn| {
            let (item, updates) = (popularity.choose(turn), percentile(turn) < update_percent);
            if reads_first || !updates {
                read(client, item).await?;
            }
            if updates {
                let text = Item(turn + u64::from(reads_first) * items).detail(0, Size::MEDIUM);
                update(client, durably(update_by_id(item, rawdoc! { "$set": { "detail9": text } }))).await?;
            }
            Ok(())
        };
        bench.compare(Row::new(format!("mongo/ycsb/{name}"), 2.0), &servers, Client::connect, request).await;
    }

    let scan_or_insert = async |client: &mut Client, turn| match percentile(turn) {
        ..5 => client.insert(ITEMS, [items + turn].into_iter()).await,
        _ => scan(client, popularity.choose(turn), 1 + scatter(turn << 20, LONGEST_SCAN)).await,
    };
    bench.compare(Row::new("mongo/ycsb/e", 2.0), &servers, Client::connect, scan_or_insert).await;
    Ok(())
}

async fn read(client: &mut Client, item: Item) -> Result<()> {
    let found = client.documents(find_by_id(item)).await?;
    let expected = encode(item, Size::MEDIUM);
    // Updates change the text of the last field, which two zero bytes follow.
    let unchanged = &expected[..expected.len() - item.detail(9, Size::MEDIUM).len() - 2];
    ensure!(found.len() == 1 && found[0].as_bytes().starts_with(unchanged), "a wrong answer for item {}", item.0);
    Ok(())
}

async fn scan(client: &mut Client, first: Item, length: u64) -> Result<()> {
    let id = first.id();
    let filter = rawdoc! { "_id": { "$gte": id.as_str() } };
    let command = rawdoc! { "find": ITEMS, "filter": filter, "sort": { "_id": 1 }, "limit": length as i32 };
    let found = client.documents(command).await?;
    let ids = found.iter().map(|document| document.get_str("_id")).collect::<Result<Vec<_>, _>>()?;
    let is_whole = ids.len() as u64 == length || ids.last().is_some_and(|last| *last > "ff");
    ensure!(is_whole && ids[0] == id && ids.is_sorted_by(|left, right| left < right), "a wrong scan from {id}");
    Ok(())
}

/// The item of rank r is chosen in proportion to 1 / r^SKEW.
struct Zipfian {
    cumulative_weights: Vec<f64>,
}

impl Zipfian {
    fn new(items: u64) -> Zipfian {
        let add_weight = |total: &mut f64, rank: u64| {
            *total += (rank as f64).powf(-SKEW);
            Some(*total)
        };
        Zipfian { cumulative_weights: (1..=items).scan(0.0, add_weight).collect() }
    }

    fn choose(&self, turn: u64) -> Item {
        let weights = &self.cumulative_weights;
        let drawn = scatter(turn, 1 << 52) as f64 / (1u64 << 52) as f64 * weights[weights.len() - 1];
        let rank = weights.partition_point(|weight| *weight < drawn);
        Item(scatter(rank as u64, weights.len() as u64))
    }
}
