//! The NoSQL API beside cosmosdb-server and Cosmium. Both keep their data in memory only, and check no key.

pub mod client;
pub mod queries;

use std::{cell::Cell, process::Command};

use anyhow::{Context, Result};
use client::Client;
use futures_util::future::try_join_all;

use crate::frame::{Bench, Certificate, Launch, Role, Row, Server, item::Item};

const LARGE: u64 = 100_000;
const HOT: u64 = 20_000;
/// With 100,000 items it gave no answer to a query in two minutes.
const MOST_FOR_COSMOSDB_SERVER: u64 = 20_000;
/// It takes 8 KB of memory for each.
const MOST_FOR_COSMIUM: u64 = 200_000;
const LOADING_CONNECTIONS: usize = 64;

pub async fn run(bench: &Bench) -> Result<()> {
    bench.group("sql/upsert", upsert).await;
    bench.group("sql/query/", queries::beside_peers).await;
    bench.group("sql/growth", queries::growth).await;
    Ok(())
}

async fn upsert(bench: &Bench) -> Result<()> {
    let items = bench.scaled(HOT);
    let servers = start_servers(bench, items).await?;
    let upsert = async |client: &mut Client, turn| client.write(Item(turn % items), Item(items + turn), true).await;
    bench.compare(Row::new("sql/upsert", 1.0), &servers, Client::connect, upsert).await;
    Ok(())
}

/// Orrery and its peers, each with `items` items.
async fn start_servers(bench: &Bench, items: u64) -> Result<Vec<Server>> {
    let mut servers = vec![bench.start_orrery("sql", &[]).await?];
    if !bench.options.no_peers {
        servers.extend(start_peers(bench, items, None).await?);
    }
    for server in &servers {
        load(server, items).await.with_context(|| server.complaint())?;
    }
    Ok(servers)
}

async fn start_peers(bench: &Bench, items: u64, tls: Option<&Certificate>) -> Result<Vec<Server>> {
    let mut peers = Vec::new();
    if items <= MOST_FOR_COSMOSDB_SERVER {
        peers.push(start_cosmosdb_server(bench, tls).await?);
    }
    if items <= MOST_FOR_COSMIUM {
        peers.extend(start_cosmium(bench, tls).await?);
    }
    Ok(peers)
}

pub async fn load(server: &Server, items: u64) -> Result<()> {
    Client::connect(server).await?.create_container().await?;
    let next = Cell::new(0);
    let load_some = async |_| -> Result<()> {
        let mut client = Client::connect(server).await?;
        while next.get() < items {
            let item = Item(next.replace(next.get() + 1));
            client.write(item, item, false).await?;
        }
        Ok(())
    };
    try_join_all((0..LOADING_CONNECTIONS).map(&load_some)).await.map(drop)
}

async fn start_cosmosdb_server(bench: &Bench, tls: Option<&Certificate>) -> Result<Server> {
    let package = bench.peer_file("cosmosdb-server", "node_modules/@vercel/cosmosdb-server", |folder| {
        let mut install = Command::new("npm");
        install.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "@vercel/cosmosdb-server@1.0.1"]);
        install.arg("--prefix").arg(folder);
        install
    })?;
    // Its own command would close the connection after each request, and Node.js times out a request that queues.
    let script = "const [peer, pem] = [require(process.argv[1]), process.argv[3] && fs.readFileSync(process.argv[3])];
        const options = {keepAlive: true, keepAliveTimeout: 0, cert: pem, key: pem};
        const server = pem ? peer.createHttpsServer(options) : peer.createHttpServer(options);
        server.requestTimeout = server.headersTimeout = 0;
        server.listen(Number(process.argv[2]), '127.0.0.1')";
    let launch = |Launch { port, .. }: Launch| {
        let mut command = Command::new("node");
        command.args(["--max-old-space-size=4096", "--eval", script]).arg(package).arg(port.to_string());
        command.args(tls.map(|tls| &tls.key_and_chain));
        Ok(command)
    };
    bench.start("cosmosdb-server 1.0.1", Role::Peer, launch).await
}

/// No registry has Cosmium, so it takes part only where its binary has been put among the peers.
async fn start_cosmium(bench: &Bench, tls: Option<&Certificate>) -> Result<Option<Server>> {
    let binary = bench.peer_folder("cosmium")?.join("cosmium");
    if !binary.exists() {
        eprintln!("leaving out Cosmium: there is no {}", binary.display());
        return Ok(None);
    }
    let launch = |Launch { port, .. }: Launch| {
        let mut command = Command::new(binary);
        command.args(["-Host=127.0.0.1", &format!("-Port={port}"), "-DisableAuth", "-LogLevel=error"]);
        match tls {
            Some(tls) => command.arg("-Cert").arg(&tls.chain).arg("-CertKey").arg(&tls.key),
            None => command.arg("-DisableTls"),
        };
        Ok(command)
    };
    bench.start("Cosmium", Role::Peer, launch).await.map(Some)
}
