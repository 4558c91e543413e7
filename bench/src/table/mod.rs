//! The Table API beside Azurite, which runs in its fastest mode: it keeps its data in memory only.

mod client;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use client::{ACCOUNT, Client, partition_key};

use crate::frame::{
    Bench, KEY, Launch, Role, Row, Server,
    item::{AGES, BATCH_ITEMS, Item},
    scatter,
};

const STORED_BATCHES: u64 = 100;
/// With more, Azurite would not answer its slowest requests within a run.
const FEW_CONNECTIONS: usize = 8;

pub async fn run(bench: &Bench) -> Result<()> {
    let batches = bench.scaled(STORED_BATCHES);
    let mut servers = vec![bench.start_orrery("table", &["--account", ACCOUNT]).await?];
    if !bench.options.no_peers {
        servers.push(start_azurite(bench).await?);
    }
    for server in &servers {
        load(server, batches).await.with_context(|| server.complaint())?;
    }
    reads(bench, &servers, batches * BATCH_ITEMS).await;

    let insert = async |client: &mut Client, turn| client.insert("inserted", Item(turn)).await;
    bench.compare(Row::new("table/insert", 5.0), &servers, Client::connect, insert).await;
    let row = Row { connections: FEW_CONNECTIONS, items_per_request: BATCH_ITEMS, ..Row::new("table/batch", 10.0) };
    let insert_batch = async |client: &mut Client, turn| client.insert_batch("batched", turn).await;
    bench.compare(row, &servers, Client::connect, insert_batch).await;
    Ok(())
}

async fn reads(bench: &Bench, servers: &[Server], items: u64) {
    let read = async |client: &mut Client, turn| client.read("stored", Item(scatter(turn, items))).await;
    bench.compare(Row::new("table/point-read", 10.0), servers, Client::connect, read).await;

    let query = async |name: &str, question: &dyn Fn(u64) -> (String, Vec<u64>)| {
        let ask = async |client: &mut Client, turn| {
            let (filter, expected) = question(turn);
            let mut found = client.query("stored", &filter).await?;
            found.sort_unstable();
            ensure!(found == expected, "a wrong answer to {filter}");
            Ok(())
        };
        let row = Row { connections: FEW_CONNECTIONS, ..Row::new(format!("table/query/{name}"), 10.0) };
        bench.compare(row, servers, Client::connect, ask).await;
    };
    query("partition", &|turn| {
        let batch = scatter(turn, items / BATCH_ITEMS);
        let young = (batch * BATCH_ITEMS..(batch + 1) * BATCH_ITEMS).filter(|&number| Item(number).age() < 20);
        (format!("PartitionKey eq '{}' and age lt 20", partition_key(batch)), young.collect())
    })
    .await;
    let mut by_age = vec![Vec::new(); AGES as usize];
    (0..items).for_each(|number| by_age[Item(number).age() as usize].push(number));
    query("equality", &|turn| (format!("age eq {}", turn % AGES), by_age[(turn % AGES) as usize].clone())).await;
    query("range", &|turn| {
        let start = scatter(turn, items - 10);
        (format!("counter ge {start} and counter lt {}", start + 10), (start..start + 10).collect())
    })
    .await;
}

async fn load(server: &Server, batches: u64) -> Result<()> {
    let mut client = Client::connect(server).await?;
    for table in ["stored", "inserted", "batched"] {
        client.create_table(table).await?;
    }
    for batch in 0..batches {
        client.insert_batch("stored", batch).await?;
    }
    Ok(())
}

async fn start_azurite(bench: &Bench) -> Result<Server> {
    let node = bench.peer_file("node22", "bin/node", |folder| {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", "nodejs=22", "--prefix"]).arg(folder);
        install
    })?;
    let main = bench.peer_file("azurite", "node_modules/azurite/dist/src/table/main.js", |folder| {
        let mut install = Command::new("npm");
        install.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "azurite@3.37.0"]);
        install.arg("--prefix").arg(folder);
        install
    })?;
    let launch = |Launch { port, folder }: Launch| {
        let mut command = Command::new(node);
        command.arg("--max-old-space-size=4096").arg(main).current_dir(folder);
        command.args(["--disableTelemetry", "--silent", "--inMemoryPersistence", "--tableKeepAliveTimeout", "3600"]);
        command.args(["--tableHost", "127.0.0.1", "--tablePort", &port.to_string()]);
        command.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}"));
        Ok(command)
    };
    bench.start("Azurite 3.37", Role::Peer, launch).await
}
