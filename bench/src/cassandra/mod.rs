//! The Cassandra API beside Cassandra 5.0, through prepared statements.

mod client;
mod reads;
mod writes;

use std::{
    net::{Ipv4Addr, TcpListener},
    process::Command,
};

use anyhow::Result;
use client::{Client, Values};

use crate::frame::{
    Bench, Launch, Role, Row, Server,
    item::{Field, Item},
};

const SCRIPT: &str = include_str!("cassandra.sh");
/// The JVM compiles its hot code in the first seconds of each workload.
const WARM_UP_RUNS: f64 = 5.0;

pub async fn run(bench: &Bench) -> Result<()> {
    bench.group("cassandra/read/", reads::run).await;
    bench.group("cassandra/deep-paging/", reads::deep_paging).await;
    bench.group("cassandra/synced/", async |bench| writes::run(bench, Durability::Synced).await).await;
    bench.group("cassandra/buffered/", async |bench| writes::run(bench, Durability::Buffered).await).await;
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Durability {
    Synced,
    Buffered,
}

fn row(name: impl Into<String>, target: f64) -> Row {
    Row { warm_up: WARM_UP_RUNS, ..Row::new(name, target) }
}

fn script(arguments: &[&str]) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", SCRIPT, "cassandra.sh"]).args(arguments);
    command
}

/// Orrery and, unless `alone`, Cassandra, each with the empty tables `items` and `events`.
async fn start_servers(bench: &Bench, durability: Durability, alone: bool) -> Result<Vec<Server>> {
    let (ours, theirs) = if durability == Durability::Synced { ("sync", "batch") } else { ("buffered", "periodic") };
    let mut servers = vec![bench.start_orrery("cassandra", &["--durability", ours]).await?];
    if !bench.options.no_peers && !alone {
        bench.peer_file("cassandra", "lib/cassandra-all-5.0.9.jar", |folder| {
            script(&["install", &folder.to_string_lossy()])
        })?;
        let jars = bench.peer_folder("cassandra")?;
        let storage_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
        let launch = |Launch { port, folder }: Launch| {
            Ok(script(&[
                "run",
                &jars.to_string_lossy(),
                &folder.to_string_lossy(),
                &port.to_string(),
                &storage_port,
                theirs,
            ]))
        };
        servers.push(bench.start("Cassandra 5.0", Role::Peer, launch).await?);
    }
    let column = |(name, field): (&str, Field)| match field {
        Field::Bool(_) => format!("\"{name}\" boolean"),
        Field::Int(_) => format!("\"{name}\" int"),
        Field::Float(_) => format!("\"{name}\" double"),
        Field::Text(_) => format!("\"{name}\" text"),
    };
    let columns = Item(0).fields().map(column).collect::<Vec<_>>().join(", ");
    for server in &servers {
        let mut client = Client::connect(server, "SELECT key FROM system.local").await?;
        client
            .query("CREATE KEYSPACE bench WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
            .await?;
        client.query(&format!("CREATE TABLE bench.items (id text PRIMARY KEY, {columns})")).await?;
        client
            .query("CREATE TABLE bench.events (series int, at int, cost double, detail text, PRIMARY KEY (series, at))")
            .await?;
    }
    Ok(servers)
}

fn insert_item() -> String {
    let names: Vec<_> = Item(0).fields().map(|(name, _)| format!("\"{name}\"")).collect();
    format!("INSERT INTO bench.items (id, {}) VALUES (?{})", names.join(", "), ", ?".repeat(names.len()))
}

/// In the order of [`insert_item`], which is also that of `SELECT *`.
fn item_values(item: Item) -> Values {
    item.fields().fold(Values::default().with(item.id()), |values, (_, field)| values.field(field))
}
