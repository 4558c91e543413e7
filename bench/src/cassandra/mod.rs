//! The Cassandra API beside Cassandra 5.0, through prepared statements.

mod client;
mod matrix;
mod reads;
mod writes;

use std::{
    net::{Ipv4Addr, TcpListener},
    process::Command,
};

use anyhow::Result;
use client::{Client, Values};
pub use matrix::Items;

use crate::frame::{
    Bench, Certificate, Launch, Role, Row, Server,
    item::{Field, Item, Size},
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
    let mode = if durability == Durability::Synced { "sync" } else { "buffered" };
    let mut servers = vec![bench.start_orrery("cassandra", &["--durability", mode]).await?];
    if !bench.options.no_peers && !alone {
        servers.push(start_cassandra(bench, durability, None).await?);
    }
    for server in &servers {
        let events =
            "CREATE TABLE bench.events (series int, at int, cost double, detail text, PRIMARY KEY (series, at))";
        create_items(server, Size::MEDIUM, "id").await?.query(events).await?;
    }
    Ok(servers)
}

async fn start_cassandra(bench: &Bench, durability: Durability, tls: Option<&Certificate>) -> Result<Server> {
    bench.peer_file("cassandra", "lib/cassandra-all-5.0.9.jar", |folder| {
        script(&["install", &folder.to_string_lossy()])
    })?;
    let jars = bench.peer_folder("cassandra")?;
    let storage_port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
    let commit_log = if durability == Durability::Synced { "batch" } else { "periodic" };
    let launch = |Launch { port, folder }: Launch| {
        let mut command = script(&["run"]);
        command.arg(jars).arg(folder).args([&port.to_string(), &storage_port, commit_log]);
        command.envs(tls.map(|tls| ("CASSANDRA_PEM", &tls.key_and_chain)));
        Ok(command)
    };
    bench.start("Cassandra 5.0", Role::Peer, launch).await
}

async fn create_items(server: &Server, size: Size, key: &str) -> Result<Client> {
    let column = |(name, field): (&str, Field)| match field {
        Field::Bool(_) => format!("\"{name}\" boolean"),
        Field::Int(_) => format!("\"{name}\" int"),
        Field::Float(_) => format!("\"{name}\" double"),
        Field::Text(_) => format!("\"{name}\" text"),
    };
    let columns = Item(0).fields(size).map(column).collect::<Vec<_>>().join(", ");
    let mut client = Client::connect(server, "SELECT key FROM system.local").await?;
    client
        .query("CREATE KEYSPACE bench WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        .await?;
    client.query(&format!("CREATE TABLE bench.items (id text, {columns}, PRIMARY KEY ({key}))")).await?;
    Ok(client)
}

fn columns(size: Size) -> String {
    Item(0).fields(size).fold("id".into(), |names, (name, _)| format!("{names}, \"{name}\""))
}

fn insert_item(size: Size) -> String {
    format!("INSERT INTO bench.items ({}) VALUES (?{})", columns(size), ", ?".repeat(Item(0).fields(size).count()))
}

/// In the order of [`columns`].
fn item_values(item: Item, size: Size) -> Values {
    item.fields(size).fold(Values::default().with(item.id()), |values, (_, field)| values.field(field))
}
