//! The matrix through CQL. It sorts only by clustering columns, so a batch is a partition, in the order of cost.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{
    Client, Durability, Values, WARM_UP_RUNS, columns, create_items, insert_item, item_values, start_cassandra,
};
use crate::frame::item::{Item, Size};
use crate::frame::{Bench, Server};
use crate::matrix::{Api, Operation, Setup, TOP};

const BY_KEY: &str = "WHERE \"batch\" = ? AND cost = ? AND id = ?";
const PAGE_ROWS: u32 = 1_000;

pub struct Items {
    client: Client,
    size: Size,
}

fn with_key(values: Values, item: Item) -> Values {
    values.int(item.batch()).with(item.cost().to_be_bytes()).with(item.id())
}

fn number(cell: &[u8]) -> Result<f64> {
    Ok(if cell.len() == 4 { i32::from_be_bytes(cell.try_into()?).into() } else { f64::from_be_bytes(cell.try_into()?) })
}

impl Items {
    async fn write(&mut self, values: Values) -> Result<()> {
        self.client.execute(&values, 1, None).await.map(drop)
    }

    /// One field of each row, until the pages end or there are `enough`.
    async fn numbers(&mut self, values: Values, field: &str, enough: usize) -> Result<Vec<f64>> {
        let names = || Item(0).fields(self.size).map(|(name, _)| name);
        let (place, columns) =
            (1 + names().position(|name| name == field).context("no such field")?, 1 + names().count());
        let (mut numbers, mut state) = (Vec::new(), None::<Vec<u8>>);
        loop {
            let page = self.client.execute(&values, PAGE_ROWS, state.as_deref()).await?;
            for cell in page.column(place, columns)? {
                numbers.push(number(cell)?);
            }
            state = page.paging_state.map(Vec::from);
            if state.is_none() || page.rows == 0 || numbers.len() >= enough {
                return Ok(numbers);
            }
        }
    }
}

impl Api for Items {
    const NAME: &str = "cassandra";
    const PEER_WARM_UP: f64 = WARM_UP_RUNS;

    fn target(operation: Operation) -> f64 {
        if operation == Operation::Read { 5.0 } else { 2.0 }
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        Ok(vec![start_cassandra(bench, Durability::Synced, setup.tls).await?])
    }

    async fn create(server: &Server, size: Size) -> Result<()> {
        let mut client = create_items(server, size, "\"batch\", cost, id").await?;
        client.query("CREATE INDEX ON bench.items (bucket) USING 'sai'").await
    }

    async fn open(server: &Server, size: Size, operation: Operation) -> Result<Items> {
        let select = format!("SELECT {} FROM bench.items", columns(size));
        let statement = match operation {
            Operation::Read => format!("{select} {BY_KEY}"),
            Operation::Query => format!("{select} WHERE bucket = ?"),
            Operation::Sort => format!("{select} WHERE \"batch\" = ? ORDER BY cost DESC LIMIT {TOP}"),
            Operation::Scan => "SELECT sum(cost) FROM bench.items WHERE age >= ? ALLOW FILTERING".into(),
            Operation::Feed => format!("{select} WHERE COSMOS_CHANGEFEED_START_TIME() = '2020-01-01 00:00:00'"),
            Operation::Update => format!("UPDATE bench.items SET detail0 = ? {BY_KEY}"),
            Operation::Load | Operation::Batch | Operation::Insert => insert_item(size),
            Operation::Delete => format!("DELETE FROM bench.items {BY_KEY}"),
        };
        Ok(Items { client: Client::connect(server, &statement).await?, size })
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        let page = self.client.execute(&with_key(Values::default(), item), PAGE_ROWS, None).await?;
        Ok(page.cells == item_values(item, self.size).as_cells())
    }

    fn cannable_reply(&self) -> Option<&[u8]> {
        Some(self.client.last_reply())
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        self.write(item_values(item, self.size)).await
    }

    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        let numbers = numbers.start as usize..numbers.end as usize;
        self.client.batch(numbers.map(|number| item_values(Item(number as u64), self.size))).await
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        self.write(with_key(Values::default().with(detail), item)).await
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        self.write(with_key(Values::default(), item)).await
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        self.numbers(Values::default().int(bucket), "counter", usize::MAX).await
    }

    async fn sort(&mut self, batch: u64) -> Result<Vec<f64>> {
        self.numbers(Values::default().int(batch), "cost", usize::MAX).await
    }

    async fn sum(&mut self, least_age: u64) -> Result<f64> {
        let page = self.client.execute(&Values::default().int(least_age), 5 * PAGE_ROWS, None).await?;
        ensure!(page.rows == 1, "a sum has {} rows", page.rows);
        number(page.column(0, 1)?[0])
    }

    async fn follow(&mut self, count: usize) -> Result<Vec<f64>> {
        self.numbers(Values::default(), "counter", count).await
    }
}
