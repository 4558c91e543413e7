//! The matrix through Gremlin. An item is a vertex without edges.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::{Arg, Client, Traversal, peer, start};
use crate::frame::item::{Field, Item, Size};
use crate::frame::{Bench, Server};
use crate::matrix::{Api, Operation, Setup, TOP};

/// Each property is an object on its heap.
const MOST_FOR_TINKERGRAPH: u64 = 200_000;

pub struct Items {
    client: Client,
    size: Size,
}

fn vertex(item: Item) -> Traversal {
    start().step("V", [item.id().as_str().into()])
}

fn having(key: &str, value: Arg) -> Traversal {
    start().step("V", []).step("has", [key.into(), value])
}

impl Items {
    async fn write(&mut self, traversal: Traversal) -> Result<()> {
        ensure!(self.client.submit(traversal.step("count", [])).await? == ["1"], "no vertex was written");
        Ok(())
    }

    /// The `N` bytes of one property of each vertex, whose type is that of `like`. Decoding all would cost too much.
    async fn values<const N: usize>(&mut self, vertices: Traversal, key: &str, like: Field) -> Result<Vec<[u8; N]>> {
        let (entry, mut values) = (Arg::entry(key, like), Vec::new());
        let marker = &entry[..entry.len() - N];
        let read = |body: &[u8]| {
            for at in memmem::find_iter(body, marker) {
                values.push(*body[at + marker.len()..].first_chunk().context("a short response")?);
            }
            Ok(())
        };
        self.client.exchange(vertices.step("valueMap", []), read).await?;
        Ok(values)
    }
}

impl Api for Items {
    const NAME: &str = "gremlin";
    const LACKS: &[Operation] = &[Operation::Feed];
    const PEER_WARM_UP: f64 = 5.0;

    /// The peer's writes are not durable.
    fn target(operation: Operation) -> f64 {
        if matches!(operation, Operation::Read | Operation::Query | Operation::Sort | Operation::Scan) {
            2.0
        } else {
            1.0
        }
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        if setup.items > MOST_FOR_TINKERGRAPH {
            return Ok(Vec::new());
        }
        Ok(vec![peer::start(bench, &["bucket", "batch"], setup.tls).await?])
    }

    /// The first write makes the graph.
    async fn create(_: &Server, _: Size) -> Result<()> {
        Ok(())
    }

    async fn open(server: &Server, size: Size, _: Operation) -> Result<Items> {
        Ok(Items { client: Client::connect(server).await?, size })
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        let mut is_whole = false;
        let read = |body: &[u8]| {
            let shows = |entry: &[u8]| {
                let start = &entry[1..entry.len().min(16)];
                memmem::find_iter(&body[1..], start).any(|at| body[at..].starts_with(entry))
            };
            is_whole = item.fields(self.size).all(|(key, value)| shows(&Arg::entry(key, value)));
            Ok(())
        };
        self.client.exchange(vertex(item).step("valueMap", []), read).await?;
        Ok(is_whole)
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        self.add_all(item.0..item.0 + 1).await
    }

    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        let add = |so_far: Traversal, item: Item| {
            let added = so_far.step("addV", ["item".into()]).step("property", [Arg::id(), item.id().as_str().into()]);
            item.fields(self.size).fold(added, |added, (key, value)| added.step("property", [key.into(), value.into()]))
        };
        let traversal = numbers.map(Item).fold(start(), add);
        self.write(traversal).await
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        self.write(vertex(item).step("property", ["detail0".into(), detail.into()])).await
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        self.write(vertex(item).step("sideEffect", [start().step("drop", []).into()])).await
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        let counters = self.values(having("bucket", (bucket as i32).into()), "counter", Field::Int(0)).await?;
        Ok(counters.into_iter().map(|bytes| i32::from_be_bytes(bytes).into()).collect())
    }

    async fn sort(&mut self, batch: u64) -> Result<Vec<f64>> {
        let ordered =
            having("batch", (batch as i32).into()).step("order", []).step("by", ["cost".into(), Arg::descending()]);
        let costs = self.values(ordered.step("limit", [(TOP as i64).into()]), "cost", Field::Float(0.0)).await?;
        Ok(costs.into_iter().map(f64::from_be_bytes).collect())
    }

    async fn sum(&mut self, least_age: u64) -> Result<f64> {
        let total = having("age", Arg::at_least(least_age as i32)).step("values", ["cost".into()]).step("sum", []);
        Ok(self.client.submit(total).await?.concat().parse()?)
    }
}
