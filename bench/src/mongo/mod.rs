//! The MongoDB API beside mongod 7.0. Every write asks for `j: true`.

pub mod accounting;
pub mod client;
mod matrix;
pub mod process;
mod reads;
mod writes;
mod ycsb;

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use bson::{RawDocumentBuf, rawdoc};
use client::{Client, journaled, number, show};

use crate::frame::{Bench, Launch, Role, Server, item::Item};

pub const ITEMS: &str = "items";
const LARGE: u64 = 100_000;
const SMALL: u64 = 1_000;
const LOAD_BATCH: u64 = 1_000;

pub async fn run(bench: &Bench) -> Result<()> {
    bench.group("mongo/read/", async |bench| reads::run(bench, "mongo/read", bench.scaled(LARGE)).await).await;
    bench.group("mongo/read-small/", async |bench| reads::run(bench, "mongo/read-small", SMALL).await).await;
    bench.group("mongo/write/", writes::run).await;
    bench.group("mongo/ycsb/", ycsb::run).await;
    Ok(())
}

/// mongod is faster alone, but has transactions only in a replica set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topology {
    Standalone,
    ReplicaSet,
}

/// Orrery and mongod, each with `items` items in the collection `items`.
async fn start_servers(bench: &Bench, topology: Topology, items: u64) -> Result<Vec<Server>> {
    let mut servers = vec![bench.start_orrery("mongo", &[]).await?];
    if !bench.options.no_peers {
        servers.push(start_mongod(bench, topology).await?);
    }
    run_on_each(&servers, rawdoc! { "create": ITEMS }).await?;
    for server in &servers {
        let mut client = Client::connect(server).await?;
        for first in (0..items).step_by(LOAD_BATCH as usize) {
            client.insert(ITEMS, first..items.min(first + LOAD_BATCH)).await?;
        }
    }
    Ok(servers)
}

pub async fn start_mongod(bench: &Bench, topology: Topology) -> Result<Server> {
    start_mongod_with(bench, topology, &[]).await
}

async fn start_mongod_with(bench: &Bench, topology: Topology, flags: &[String]) -> Result<Server> {
    let mongod = bench.peer_file("mongo", "bin/mongod", |folder| {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", "mongodb=7.0", "--prefix"]).arg(folder);
        install
    })?;
    let launch = |Launch { port, folder }: Launch| {
        let mut command = Command::new(mongod);
        command.args(["--bind_ip=127.0.0.1", &format!("--port={port}"), "--nounixsocket", "--quiet"]);
        command.args(["--setParameter=diagnosticDataCollectionEnabled=false", "--slowms=100000"]).args(flags);
        command.args((topology == Topology::ReplicaSet).then_some("--replSet=bench")).arg("--dbpath").arg(folder);
        Ok(command)
    };
    let server = bench.start("mongod 7.0", Role::Peer, launch).await?;
    if topology == Topology::ReplicaSet {
        elect(&server).await?;
    }
    Ok(server)
}

async fn elect(server: &Server) -> Result<()> {
    let mut client = Client::connect(server).await?;
    let members = rawdoc! { "_id": "bench", "members": [{ "_id": 0, "host": format!("127.0.0.1:{}", server.port) }] };
    client.run_in("admin", rawdoc! { "replSetInitiate": members }).await?;
    while !client.run_in("admin", rawdoc! { "hello": 1 }).await?.get_bool("isWritablePrimary")? {
        ensure!(server.started.elapsed() < Duration::from_secs(60), "mongod did not become the primary");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

async fn run_on_each(servers: &[Server], command: RawDocumentBuf) -> Result<()> {
    for server in servers {
        Client::connect(server).await?.run(command.clone()).await?;
    }
    Ok(())
}

pub fn create_index(path: &str) -> RawDocumentBuf {
    let key = RawDocumentBuf::try_from(&bson::doc! { path: 1 }).expect("paths hold no NUL");
    rawdoc! { "createIndexes": ITEMS, "indexes": [{ "key": key, "name": format!("by {path}") }] }
}

fn find_by_id(item: Item) -> RawDocumentBuf {
    rawdoc! { "find": ITEMS, "filter": { "_id": item.id() }, "limit": 1, "singleBatch": true }
}

fn update_by_id(item: Item, change: RawDocumentBuf) -> RawDocumentBuf {
    rawdoc! { "update": ITEMS, "updates": [{ "q": { "_id": item.id() }, "u": change }] }
}

/// Runs an update command that must match one document.
async fn update(client: &mut Client, command: RawDocumentBuf) -> Result<()> {
    let reply = client.run(command).await?;
    ensure!(number(reply, "n")? == 1.0 && reply.get("writeErrors")?.is_none(), "not updated: {}", show(reply));
    Ok(())
}

fn durably(mut command: RawDocumentBuf) -> RawDocumentBuf {
    command.append(bson::raw::cstr!("writeConcern"), journaled());
    command
}
