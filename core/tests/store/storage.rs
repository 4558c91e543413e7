//! The ways in which the embedded engine keeps and finds items must not show: large ones, neighbours and cached columns.

use std::path::Path as FilePath;
use std::time::Duration;

use orrery_core::catalog::Order;
use orrery_core::identity::ID;
use orrery_core::index::Index;
use orrery_core::query::{Condition, Position, Query};
use orrery_core::value::{Path, Record, Value};
use orrery_core::*;
use rand::prelude::*;

use crate::behaviour::{fresh, open, put_all};

const LARGE_BYTES: usize = 100_000;

/// It does not compress.
fn padded(id: i64, bytes: usize) -> Record {
    let mut pad = vec![0; bytes];
    StdRng::seed_from_u64(bytes as u64).fill_bytes(&mut pad);
    Record::new().with(ID, id).with("pad", Value::Bytes(pad))
}

async fn delete_all(store: &Store, container: &Container, ids: impl Iterator<Item = i64> + Clone) {
    let key = |id| container.key(&[], Value::I64(id).view());
    let delete = |transaction: &mut Transaction| {
        ids.clone().try_for_each(|id| transaction.delete(container, &key(id)?).map(drop))
    };
    store.transact(&store.budget(), delete).await.unwrap();
}

async fn bodies(store: &Store, container: &Container, query: &Query) -> Vec<Record> {
    let read = |reader: &Reader| {
        let items = reader.query(container, query, &Position::default())?.items;
        items.map(|item| Ok(item?.body().to_record())).collect::<Result<_>>()
    };
    store.read(&store.budget(), read).await.unwrap()
}

async fn history(store: &Store, container: &Container) -> Vec<[Option<Record>; 2]> {
    let read = |reader: &Reader| reader.changes(container, &container.ranges[0], 0)?.collect::<Result<Vec<_>>>();
    let events = store.read(&store.budget(), read).await.unwrap().into_iter().flat_map(|changes| changes.events);
    events.map(|event| [event.before, event.after].map(|item| Some(item?.body().to_record()))).collect()
}

fn bytes_in_tables(folder: &FilePath) -> u64 {
    let entries = |folder: &FilePath| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let tables = entries(&folder.join("store/keyspaces")).flat_map(|keyspace| entries(&keyspace.path().join("tables")));
    // A file may go while they are listed.
    tables.map(|table| table.metadata().map_or(0, |file| file.len())).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_version_of_an_item_is_kept_once_whatever_its_size() {
    let (store, container, folder) = fresh(|container| container.order = Order::Key).await;
    let versions = [LARGE_BYTES, LARGE_BYTES + 1, 10, LARGE_BYTES + 2].map(|bytes| padded(1, bytes));
    let mut transaction = store.begin(&store.budget()).await.unwrap();
    let mut load = transaction.begin_load(&container).unwrap().unwrap();
    load.push(1, versions[0].view()).unwrap();
    transaction.add_load(load.finish().unwrap()).map_err(|refused| refused.error).unwrap();
    store.commit(transaction).await.unwrap();
    for version in &versions[1..] {
        put_all(&store, &container, [version.clone()].into_iter()).await.unwrap();
        assert_eq!(bodies(&store, &container, &Query::default()).await, std::slice::from_ref(version));
    }
    delete_all(&store, &container, 1..2).await;
    store.compact(&store.budget(), false).await.unwrap();
    store.close().await;
    assert!(bytes_in_tables(folder.path()) < 4 * LARGE_BYTES as u64);

    let states: Vec<_> = [None].into_iter().chain(versions.map(Some)).chain([None]).collect();
    let expected: Vec<_> = states.array_windows().cloned().collect();
    assert_eq!(history(&open(&folder).unwrap(), &container).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn trimming_the_log_removes_the_large_items_that_are_superseded_and_no_others() {
    let (store, container, folder) = fresh(|_| {}).await;
    put_all(&store, &container, (0..6).map(|id| padded(id, LARGE_BYTES))).await.unwrap();
    let changed = [padded(1, LARGE_BYTES + 1), padded(2, 10)];
    put_all(&store, &container, changed.iter().cloned()).await.unwrap();
    delete_all(&store, &container, 3..6).await;
    store.compact(&store.budget(), true).await.unwrap();
    store.close().await;
    assert!(bytes_in_tables(folder.path()) < 3 * LARGE_BYTES as u64);

    let expected: Vec<_> = [padded(0, LARGE_BYTES)].into_iter().chain(changed).collect();
    assert_eq!(bodies(&open(&folder).unwrap(), &container, &Query::default()).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_space_of_a_few_very_large_versions_comes_back_by_itself() {
    let (store, container, folder) = fresh(|container| container.log_retention_seconds = 0).await;
    put_all(&store, &container, (0..50).map(|id| padded(id, 20_000))).await.unwrap();
    for bytes in [3_000_000, 3_000_001, 10] {
        put_all(&store, &container, [padded(0, bytes)].into_iter()).await.unwrap();
    }
    store.close().await;
    assert!(bytes_in_tables(folder.path()) > 6_000_000);

    // The first round of upkeep follows start-up.
    let _store = open(&folder).unwrap();
    let shrunk = async {
        while bytes_in_tables(folder.path()) > 2_000_000 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(150), shrunk).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn neighbours_are_found_across_gaps_of_any_length() {
    let (store, container, _folder) = fresh(|container| container.indexes.push(Index::automatic())).await;
    // Behind what it has observed, the clock gives out consecutive microseconds.
    store.clock().observe(Stamp::at(store.clock().now().plus_seconds(3600)));
    let is_wanted = |id: i64| id < 400 && (id % 50 < 50 - id / 20);
    let body = |id| {
        padded(id, if id % 97 == 0 || (150..180).contains(&id) { LARGE_BYTES } else { 1 }).with("wanted", is_wanted(id))
    };
    put_all(&store, &container, (0..3000).map(body)).await.unwrap();
    delete_all(&store, &container, (20..3000).step_by(31)).await;

    let query = Query { condition: Condition::equal(Path::field("wanted"), true), ..Query::default() };
    let expected: Vec<_> = (0..3000).filter(|id| is_wanted(*id) && id % 31 != 20).map(body).collect();
    assert_eq!(bodies(&store, &container, &query).await, expected);
    let created = history(&store, &container).await.into_iter().filter_map(|[_, after]| after);
    assert!(created.eq((0..3000).map(body)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_is_whole_and_fresh_if_only_a_part_of_its_columns_is_cached() {
    let (store, container, _folder) = fresh(|_| {}).await;
    let mut expected: Vec<_> = (0..1500).map(|id| padded(id, 6000)).collect();
    for some in expected.chunks(300) {
        put_all(&store, &container, some.iter().cloned()).await.unwrap();
    }
    let query = Query { fields: Some(vec![ID.into(), "pad".into()]), ..Query::default() };
    for round in 0..6 {
        assert!(bodies(&store, &container, &query).await == expected, "in round {round}");
        // At both ends, and on both sides of the end of each chunk.
        let places = (0..expected.len()).filter(|place| [0, 1, 254, 255].contains(&(place % 256))).chain([1499]);
        let changed: Vec<_> = places.map(|place| (place, padded(place as i64, 6001 + round))).collect();
        put_all(&store, &container, changed.iter().map(|(_, body)| body.clone())).await.unwrap();
        changed.into_iter().for_each(|(place, body)| expected[place] = body);
    }
    // More changes than are worth catching up with.
    delete_all(&store, &container, 0..700).await;
    for _ in 0..2 {
        assert!(bodies(&store, &container, &query).await == expected[700..]);
    }
}
