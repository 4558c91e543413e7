//! The matrix through the PostgreSQL API. Orrery's table is distributed by its key, and a batch is a `COPY`.

use std::fs::{self, Permissions};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use anyhow::{Context, Result, ensure};

use super::client::Client;
use crate::engine::postgres::launch;
use crate::frame::item::{Field, Item, Size};
use crate::frame::{Bench, Server};
use crate::matrix::{Api, Operation, Setup, TOP};

pub struct Items {
    client: Client,
    size: Size,
}

/// The item's values in PostgreSQL's text, with `separator` between them.
fn write_row(item: Item, size: Size, separator: char, out: &mut String) {
    *out += &item.id();
    for (_, field) in item.fields(size) {
        out.push(separator);
        match field {
            Field::Bool(value) => out.push(if value { 't' } else { 'f' }),
            Field::Int(value) => *out += itoa::Buffer::new().format(value),
            Field::Float(value) => *out += &value.to_string(),
            Field::Text(value) => *out += value,
        }
    }
}

impl Items {
    fn row(&self, item: Item) -> String {
        let mut row = String::with_capacity(1000);
        write_row(item, self.size, '|', &mut row);
        row
    }

    async fn write(&mut self, parameters: &[&str], tag: &str) -> Result<()> {
        self.client.execute(parameters).await?;
        ensure!(self.client.tag == tag, "the answer was {}", self.client.tag);
        Ok(())
    }

    /// One column of each row.
    async fn numbers(&mut self, parameter: u64, place: usize) -> Result<Vec<f64>> {
        let rows = str::from_utf8(self.client.execute(&[&parameter.to_string()]).await?)?;
        rows.lines().map(|row| Ok(row.split('|').nth(place).context("a short row")?.parse()?)).collect()
    }

    fn place(&self, field: &str) -> usize {
        1 + Item(0).fields(self.size).take_while(|(name, _)| *name != field).count()
    }
}

impl Api for Items {
    const NAME: &str = "postgres";
    const LACKS: &[Operation] = &[Operation::Feed];

    fn target(operation: Operation) -> f64 {
        if matches!(operation, Operation::Load | Operation::Batch | Operation::Insert) { 1.0 } else { 2.0 }
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        let mut server = launch(bench, setup.memory_megabytes).await?.0;
        server.needs_quit = true;
        if let Some(tls) = setup.tls {
            let folder = server.data_folder();
            for (from, name) in [(&tls.chain, "server.crt"), (&tls.key, "server.key")] {
                fs::copy(from, folder.join(name))?;
                fs::set_permissions(folder.join(name), Permissions::from_mode(0o600))?;
                chown(folder.join(name), Some(folder.metadata()?.uid()), None)?;
            }
            let mut client = Client::connect(&server).await?;
            client.query("ALTER SYSTEM SET ssl = on").await?;
            client.query("SELECT pg_reload_conf()").await?;
        }
        Ok(vec![server])
    }

    async fn create(server: &Server, size: Size) -> Result<()> {
        let column = |(name, field): (&str, Field)| match field {
            Field::Bool(_) => format!(", {name} boolean"),
            Field::Int(_) => format!(", {name} integer"),
            Field::Float(_) => format!(", {name} double precision"),
            Field::Text(_) => format!(", {name} text"),
        };
        let (mut client, columns) =
            (Client::connect(server).await?, String::from_iter(Item(0).fields(size).map(column)));
        client.query(&format!("CREATE TABLE items (id text PRIMARY KEY{columns})")).await?;
        if server.role.is_orrery() {
            client.query("SELECT create_distributed_table('items', 'id')").await?;
        }
        client.query("CREATE INDEX ON items (bucket)").await?;
        client.query("CREATE INDEX ON items (batch)").await.map(drop)
    }

    async fn settle(server: &Server) -> Result<()> {
        super::settle(server, &mut Client::connect(server).await?).await
    }

    async fn open(server: &Server, size: Size, operation: Operation) -> Result<Items> {
        let statement = match operation {
            Operation::Query => "SELECT * FROM items WHERE bucket = $1".into(),
            Operation::Sort => format!("SELECT * FROM items WHERE batch = $1 ORDER BY cost DESC LIMIT {TOP}"),
            Operation::Scan => "SELECT sum(cost) FROM items WHERE age >= $1".into(),
            Operation::Update => "UPDATE items SET detail0 = $2 WHERE id = $1".into(),
            Operation::Insert => {
                let markers: String = (2..).zip(Item(0).fields(size)).map(|(place, _)| format!(", ${place}")).collect();
                format!("INSERT INTO items VALUES ($1{markers})")
            }
            Operation::Delete => "DELETE FROM items WHERE id = $1".into(),
            _ => "SELECT * FROM items WHERE id = $1".into(),
        };
        Ok(Items { client: Client::prepared(server, &statement).await?, size })
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        let expected = self.row(item) + "|\n";
        Ok(self.client.execute(&[&item.id()]).await? == expected.as_bytes())
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        let row = self.row(item);
        self.write(&row.split('|').collect::<Vec<_>>(), "INSERT 0 1").await
    }

    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        let mut csv = String::with_capacity(100_000);
        for number in numbers.clone() {
            write_row(Item(number), self.size, ',', &mut csv);
            csv.push('\n');
        }
        self.client.copy("items", csv.as_bytes()).await?;
        ensure!(self.client.tag == format!("COPY {}", numbers.count()), "the answer was {}", self.client.tag);
        Ok(())
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        self.write(&[&item.id(), detail], "UPDATE 1").await
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        self.write(&[&item.id()], "DELETE 1").await
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        self.numbers(bucket, self.place("counter")).await
    }

    async fn sort(&mut self, batch: u64) -> Result<Vec<f64>> {
        self.numbers(batch, self.place("cost")).await
    }

    async fn sum(&mut self, least_age: u64) -> Result<f64> {
        Ok(self.numbers(least_age, 0).await?.iter().sum())
    }
}
