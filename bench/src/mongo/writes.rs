//! Inserts and transactions. Each row starts new servers, so that it inherits no background work.

use std::cell::Cell;

use anyhow::{Result, ensure};
use bson::{Binary, RawDocumentBuf, raw::cstr, rawdoc, spec::BinarySubtype};

use super::{
    ITEMS, Topology,
    client::{Client, number},
    create_index, durably, run_on_each, start_servers, update, update_by_id,
};
use crate::frame::{Bench, Row, Server, item::Item};

const ACCOUNTS: u64 = 20_000;

pub async fn run(bench: &Bench) -> Result<()> {
    let bulk = |name, target| Row { connections: 4, items_per_request: 500, ..Row::new(name, target) };
    insert(bench, Row::new("mongo/write/insert/plain", 2.0), None).await?;
    insert(bench, Row::new("mongo/write/insert/wildcard", 3.0), Some("$**")).await?;
    insert(bench, bulk("mongo/write/bulk/plain", 1.0), None).await?;
    insert(bench, bulk("mongo/write/bulk/wildcard", 2.0), Some("$**")).await?;
    transfer(bench, Row::new("mongo/write/transaction", 2.0)).await
}

async fn insert(bench: &Bench, row: Row, index: Option<&str>) -> Result<()> {
    if !bench.wants(&row.name) {
        return Ok(());
    }
    let servers = start_servers(bench, Topology::Standalone, 0).await?;
    if let Some(path) = index {
        run_on_each(&servers, create_index(path)).await?;
    }
    let batch = row.items_per_request;
    let insert = async |client: &mut Client, turn: u64| client.insert(ITEMS, turn * batch..(turn + 1) * batch).await;
    bench.compare(row, &servers, Client::connect, insert).await;
    Ok(())
}

fn add(item: Item, amount: i32) -> RawDocumentBuf {
    update_by_id(item, rawdoc! { "$inc": { "counter": amount } })
}

struct Session {
    client: Client,
    id: u128,
    transactions: i64,
}

impl Session {
    fn within(&self, mut command: RawDocumentBuf) -> RawDocumentBuf {
        let id = Binary { subtype: BinarySubtype::Uuid, bytes: self.id.to_be_bytes().to_vec() };
        command.append(cstr!("lsid"), rawdoc! { "id": id });
        command.append(cstr!("txnNumber"), self.transactions);
        command.append(cstr!("autocommit"), false);
        command
    }
}

/// Two updates and a commit. Transactions under way touch different items, so none has to be retried.
async fn transfer(bench: &Bench, row: Row) -> Result<()> {
    if !bench.wants(&row.name) {
        return Ok(());
    }
    let servers = start_servers(bench, Topology::ReplicaSet, ACCOUNTS).await?;
    let sessions = Cell::new(1);
    let connect = async |server: &Server| {
        Ok(Session {
            client: Client::connect(server).await?,
            id: sessions.replace(sessions.get() + 1),
            transactions: 0,
        })
    };
    let transfer = async |session: &mut Session, turn: u64| {
        session.transactions += 1;
        let from = turn * 2 % ACCOUNTS;
        let mut debit = session.within(add(Item(from), -1));
        debit.append(cstr!("startTransaction"), true);
        let credit = session.within(add(Item(from + 1), 1));
        let commit = durably(session.within(rawdoc! { "commitTransaction": 1 }));
        update(&mut session.client, debit).await?;
        update(&mut session.client, credit).await?;
        session.client.run_in("admin", commit).await.map(drop)
    };
    bench.compare(row, &servers, connect, transfer).await;

    for server in &servers {
        let sum = rawdoc! { "$group": { "_id": null, "sum": { "$sum": "$counter" } } };
        let mut client = Client::connect(server).await?;
        let groups = client.documents(rawdoc! { "aggregate": ITEMS, "cursor": {}, "pipeline": [sum] }).await?;
        ensure!(number(groups[0], "sum")? as u64 == (0..ACCOUNTS).sum::<u64>(), "{} changed the sum", server.name);
    }
    Ok(())
}
