//! The matrix through the MongoDB API.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bson::{RawDocumentBuf, Timestamp, rawdoc};

use super::client::{Client, encode, number};
use super::{ITEMS, Topology, create_index, durably, find_by_id, start_mongod_with, update, update_by_id};
use crate::frame::item::{Item, Size};
use crate::frame::{Bench, Server};
use crate::matrix::{Api, Operation, Setup, TOP};

/// Only a replica set has change streams, and it is slower at all else.
const REPLICA_SET: &str = "mongod 7.0, replica set";
const FEED_PAGE_ITEMS: i32 = 1_000;

impl Api for Client {
    const NAME: &str = "mongo";

    fn target(operation: Operation) -> f64 {
        if operation == Operation::Read { 3.0 } else { 2.0 }
    }

    async fn start_peers(bench: &Bench, setup: &Setup<'_>) -> Result<Vec<Server>> {
        let cache = |megabytes| format!("--wiredTigerCacheSizeGB={}", f64::from(megabytes) / 1024.0);
        let mut flags = Vec::from_iter(setup.memory_megabytes.map(cache));
        if let Some(tls) = setup.tls {
            flags.extend(["--tlsMode=allowTLS", "--tlsAllowConnectionsWithoutCertificates"].map(String::from));
            flags.push(format!("--tlsCertificateKeyFile={}", tls.key_and_chain.display()));
            flags.push(format!("--tlsCAFile={}", tls.chain.display()));
        }
        let mut peers = vec![start_mongod_with(bench, Topology::Standalone, &flags).await?];
        if setup.operations.contains(&Operation::Feed) {
            peers.push(start_mongod_with(bench, Topology::ReplicaSet, &flags).await?);
            peers[1].name = REPLICA_SET.into();
        }
        Ok(peers)
    }

    fn peer_serves(peer: &Server, operation: Operation) -> bool {
        (peer.name == REPLICA_SET) == (operation == Operation::Feed)
    }

    async fn create(server: &Server, _: Size) -> Result<()> {
        let mut client = Client::connect(server).await?;
        client.run(create_index("bucket")).await?;
        client.run(create_index("batch")).await.map(drop)
    }

    async fn open(server: &Server, size: Size, _: Operation) -> Result<Client> {
        let mut client = Client::connect(server).await?;
        client.size = size;
        Ok(client)
    }

    async fn holds(&mut self, item: Item) -> Result<bool> {
        let expected = encode(item, self.size);
        Ok(matches!(self.documents(find_by_id(item)).await?[..], [found] if found.as_bytes() == expected))
    }

    fn cannable_reply(&self) -> Option<&[u8]> {
        Some(self.last_reply())
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        self.insert(ITEMS, [item.0].into_iter()).await
    }

    async fn add_all(&mut self, numbers: Range<u64>) -> Result<()> {
        self.insert(ITEMS, numbers).await
    }

    async fn change(&mut self, item: Item, detail: &str) -> Result<()> {
        update(self, durably(update_by_id(item, rawdoc! { "$set": { "detail0": detail } }))).await
    }

    async fn remove(&mut self, item: Item) -> Result<()> {
        let command = rawdoc! { "delete": ITEMS, "deletes": [{ "q": { "_id": item.id() }, "limit": 1 }] };
        ensure!(number(self.run(durably(command)).await?, "n")? == 1.0, "item {} was not deleted", item.0);
        Ok(())
    }

    async fn select(&mut self, bucket: u64) -> Result<Vec<f64>> {
        numbers(self, rawdoc! { "find": ITEMS, "filter": { "bucket": bucket as i32 } }, "counter").await
    }

    async fn sort(&mut self, batch: u64) -> Result<Vec<f64>> {
        let filter = rawdoc! { "batch": batch as i32 };
        let command = rawdoc! { "find": ITEMS, "filter": filter, "sort": { "cost": -1 }, "limit": TOP as i32 };
        numbers(self, command, "cost").await
    }

    async fn sum(&mut self, least_age: u64) -> Result<f64> {
        let command = rawdoc! { "aggregate": ITEMS, "cursor": {}, "pipeline": [
            { "$match": { "age": { "$gte": least_age as i32 } } },
            { "$group": { "_id": null, "total": { "$sum": "$cost" } } },
        ] };
        Ok(numbers(self, command, "total").await?.iter().sum())
    }

    async fn follow(&mut self, count: usize) -> Result<Vec<f64>> {
        let hours_ago = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() as u32 - 7_200;
        let stage =
            rawdoc! { "$changeStream": { "startAtOperationTime": Timestamp { time: hours_ago, increment: 0 } } };
        let mut command =
            rawdoc! { "aggregate": ITEMS, "cursor": { "batchSize": FEED_PAGE_ITEMS }, "pipeline": [stage] };
        let (mut counters, mut id) = (Vec::new(), 0);
        while counters.len() < count {
            let cursor = self.run(command).await?.get_document("cursor")?;
            let events = cursor.get_array(if id == 0 { "firstBatch" } else { "nextBatch" })?;
            ensure!(id == 0 || !events.is_empty(), "the stream has only {} events", counters.len());
            for event in events {
                let item = event?.as_document().context("not an event")?.get_document("fullDocument")?;
                counters.push(number(item, "counter")?);
            }
            id = cursor.get_i64("id")?;
            // A stream waits for more events until its batch is full.
            let wanted = FEED_PAGE_ITEMS.min(count.saturating_sub(counters.len()) as i32);
            command = rawdoc! { "getMore": id, "collection": ITEMS, "batchSize": wanted };
        }
        self.run(rawdoc! { "killCursors": ITEMS, "cursors": [id] }).await?;
        Ok(counters)
    }
}

/// One field of each document that a command finds.
async fn numbers(client: &mut Client, command: RawDocumentBuf, field: &str) -> Result<Vec<f64>> {
    client.documents(command).await?.into_iter().map(|document| number(document, field)).collect()
}
