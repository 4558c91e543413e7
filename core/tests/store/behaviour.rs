//! What the simulation does not reach: real concurrency, the data folder, and the choice of access path.

use std::sync::Arc;
use std::time::Duration;

use orrery_core::graph::{IS_EDGE, SINK_ID, SOURCE_ID};
use orrery_core::identity::ID;
use orrery_core::index::{Index, SortField};
use orrery_core::query::{Access, Condition, Position, Query};
use orrery_core::value::{ClassSet, Instant, Path, Record, Value, ValueRef};
use orrery_core::*;
use tempfile::TempDir;

use crate::random::FieldCount;
use crate::remote::{Gateway, Server};

pub fn open(folder: &TempDir) -> Result<Store, OpenError> {
    Store::open(StoreOptions {
        path: folder.path().into(),
        durability: Durability::Sync,
        memory_bytes: 64 << 20,
        compilers: vec![Arc::new(FieldCount)],
    })
}

pub async fn create(store: &Store, container: Container) -> Arc<Container> {
    store
        .alter(&store.budget(), |catalog| {
            catalog.ensure_database("d").and_then(|_| catalog.create_container("d", container.clone()))
        })
        .await
        .unwrap()
}

pub async fn fresh(define: impl FnOnce(&mut Container)) -> (Store, Arc<Container>, TempDir) {
    let folder = TempDir::new().unwrap();
    let (store, mut container) = (open(&folder).unwrap(), Container::new("c", Vec::new()));
    define(&mut container);
    (store.clone(), create(&store, container).await, folder)
}

pub async fn put_all(store: &Store, container: &Container, bodies: impl Iterator<Item = Record>) -> Result<()> {
    let bodies: Vec<_> = bodies.collect();
    store
        .transact(&store.budget(), |transaction| {
            bodies.iter().try_for_each(|body| transaction.put(container, body.view()).map(drop))
        })
        .await
}

async fn select(store: &Store, container: &Container, query: &Query) -> (Vec<i64>, Access, u64) {
    let budget = store.budget();
    let read = |reader: &Reader| {
        let selection = reader.query(container, query, &Position::default())?;
        let ids =
            selection.items.take(query.limit.unwrap_or(u64::MAX) as usize).map(|item| Ok(item?.id().as_i64().unwrap()));
        Ok::<_, Error>((ids.collect::<Result<_>>()?, selection.access))
    };
    let (ids, access) = store.read(&budget, read).await.unwrap();
    (ids, access, budget.usage().items_examined)
}

fn add(transaction: &mut Transaction, container: &Container, id: i64, amount: i64) -> Result<i64> {
    let item = transaction.get(container, &container.key(&[], ValueRef::I64(id))?)?;
    let sum = item.map_or(0, |item| item.body().get("sum").unwrap().as_i64().unwrap()) + amount;
    transaction.put(container, Record::new().with(ID, id).with("sum", sum).view())?;
    Ok(sum)
}

/// Most clients count on one item, and the others move amounts between two more.
async fn fight_over_three_items(gateways: Vec<Store>) {
    let container = create(&gateways[0], Container::new("c", Vec::new())).await;
    let has_rivals = gateways.len() > 1;
    let clients = (0..64).map(|client| {
        let (store, container) = (gateways[client % gateways.len()].clone(), container.clone());
        tokio::spawn(async move {
            let mut counts = Vec::new();
            while counts.len() < 10 {
                let work = |transaction: &mut Transaction| {
                    if client % 8 < 2 {
                        assert_eq!(add(transaction, &container, 1, 5)? + add(transaction, &container, 2, -5)?, 0);
                    }
                    add(transaction, &container, 0, 1)
                };
                match store.transact(&store.budget(), work).await {
                    // Only within one gateway do transactions take turns.
                    Err(Error::Conflict) if has_rivals => {}
                    outcome => counts.push(outcome.unwrap()),
                }
            }
            counts
        })
    });
    let mut counts = Vec::new();
    for client in clients.collect::<Vec<_>>() {
        counts.extend(client.await.unwrap());
    }
    counts.sort();
    assert_eq!(counts, (1..=640).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_update_of_a_hot_item_is_lost_or_doubled() {
    let folder = TempDir::new().unwrap();
    fight_over_three_items(vec![open(&folder).unwrap()]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nor_across_gateways_whose_commits_have_unknown_outcomes() {
    let server = Server::start(0);
    let gateway = |number| {
        Store::on_engine(Arc::new(Gateway::connect(&server, number)), 64 << 20, std::env::temp_dir(), Vec::new())
    };
    fight_over_three_items(vec![gateway(1), gateway(2)]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_that_is_built_under_writes_is_whole() {
    let (store, container, _folder) = fresh(|_| {}).await;
    let body = |id: i64, round: i64| Record::new().with(ID, id).with("still", id % 10).with("round", round);
    put_all(&store, &container, (0..5000).map(|id| body(id, 0))).await.unwrap();
    let index = |container: &mut Container| {
        container.indexes.push(Index::automatic());
        Ok::<_, Error>(())
    };
    let ((), build) = store
        .alter_without_waiting(&store.budget(), |catalog| catalog.alter_container(&container, index).map(drop))
        .await
        .unwrap();
    for round in 1..50 {
        put_all(&store, &container, (0..10).map(|at| body((round * 997 + at * 500) % 5000, round))).await.unwrap();
    }
    build.await.unwrap();
    for digit in 0..10 {
        let query =
            Query { condition: Condition::equal(Path::field("still"), digit), limit: Some(5000), ..Query::default() };
        let (ids, access, _) = select(&store, &container, &query).await;
        assert!(matches!(access, Access::Index(_)));
        assert_eq!(ids, (digit..5000).step_by(10).collect::<Vec<_>>());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_read_only_the_items_that_they_need() {
    let (store, container, _folder) = fresh(|container| container.indexes.push(Index::automatic())).await;
    put_all(
        &store,
        &container,
        (0..3000i64).map(|id| Record::new().with(ID, id).with("half", id % 2).with("rare", id / 3)),
    )
    .await
    .unwrap();
    let index_on = |field| Access::Index(vec![("automatic".into(), Some(Path::field(field)))]);
    let equal = |field, value: i64| Condition::equal(Path::field(field), value);
    let filter = |condition| Query { condition, ..Query::default() };

    assert_eq!(select(&store, &container, &filter(equal(ID, 7))).await, (vec![7], Access::Point, 1));
    let both = filter(Condition::all([equal("half", 0), equal("rare", 5)]));
    assert_eq!(select(&store, &container, &both).await, (vec![15, 16, 17], index_on("rare"), 3));
    assert_eq!(select(&store, &container, &filter(equal("half", 0))).await.1, Access::Scan);
    let top = Query {
        order: vec![SortField { path: Path::field("rare"), descending: true }],
        limit: Some(2),
        ..Query::default()
    };
    assert_eq!(select(&store, &container, &top).await, (vec![2999, 2998], index_on("rare"), 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_selects_the_values_that_a_language_shows_as_another_class() {
    let (store, container, _folder) = fresh(|container| container.indexes.push(Index::automatic())).await;
    let values = [Value::from("other"), Instant::from_millis(0).into()];
    put_all(&store, &container, (0..).zip(values).map(|(id, at): (i64, _)| Record::new().with(ID, id).with("at", at)))
        .await
        .unwrap();
    let condition = Condition::equal(Path::field("at"), "1970-01-01T00:00:00.0000000Z");
    assert_eq!(
        select(&store, &container, &Query { condition, foreign: ClassSet::NOT_PLAIN, ..Query::default() }).await.0,
        [1]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_refuses_a_write_by_name() {
    let check = Check { name: "even".into(), rule: Rule::new("field-count", "") };
    let (store, container, _folder) = fresh(|container| container.checks.push(check)).await;
    let refused = put_all(&store, &container, [Record::new().with(ID, 1)].into_iter()).await;
    assert_eq!(refused, Err(Error::RuleViolation { rule: "even".into(), reason: "an odd number of fields".into() }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repeated_write_with_a_retry_token_applies_once() {
    let (store, container, _folder) = fresh(|_| {}).await;
    let once = || async {
        let work = |transaction: &mut Transaction| {
            if let Some(reply) = transaction.receipt(b"token")? {
                return Ok::<_, Error>(i64::from(reply[0]));
            }
            let sum = add(transaction, &container, 0, 1)?;
            transaction.keep_receipt(b"token", &[sum as u8]);
            Ok(sum)
        };
        store.transact(&store.budget(), work).await.unwrap()
    };
    assert_eq!(tokio::join!(once(), once(), once()), (1, 1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_expiry_policy_covers_old_items_and_its_deletions_are_logged() {
    let (store, container, _folder) = fresh(|_| {}).await;
    put_all(&store, &container, [Record::new().with(ID, 1), Record::new().with(ID, 2).with("ttl", -1)].into_iter())
        .await
        .unwrap();
    let expire = |container: &mut Container| {
        container.expiry.after_write = Some(AfterWrite { default_seconds: Some(100), field: "ttl".into() });
        Ok::<_, Error>(())
    };
    store.alter(&store.budget(), |catalog| catalog.alter_container(&container, expire)).await.unwrap();
    store.clock().advance(Duration::from_secs(101));
    assert_eq!(select(&store, &container, &Query::default()).await.0, [2]);

    store.sweep().await.unwrap();
    let read = |reader: &Reader| reader.changes(&container, &container.ranges[0], 1)?.collect::<Result<Vec<_>>>();
    let changes = store.read(&store.budget(), read).await.unwrap();
    let events = changes.iter().flat_map(|changes| &changes.events);
    assert_eq!(
        events.map(|event| (event.before.as_ref().unwrap().id().as_i64(), event.expired)).collect::<Vec<_>>(),
        [(Some(1), true)]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_container_that_becomes_a_graph_links_its_edges() {
    let (store, container, _folder) = fresh(|_| {}).await;
    let edge =
        |id: i64, sink: i64| Record::new().with(ID, id).with(IS_EDGE, true).with(SOURCE_ID, 1).with(SINK_ID, sink);
    put_all(
        &store,
        &container,
        [edge(10, 2), edge(11, 3), Record::new().with(ID, 1), Record::new().with(ID, 2)].into_iter(),
    )
    .await
    .unwrap();
    store.make_graph(&store.budget(), &container).await.unwrap();
    assert_eq!(select(&store, &container, &Query { vertices_only: true, ..Query::default() }).await.0, [11, 1, 2]);

    let key = container.key(&[], ValueRef::I64(2)).unwrap();
    store.transact(&store.budget(), |transaction| transaction.delete(&container, &key)).await.unwrap();
    assert_eq!(select(&store, &container, &Query::default()).await.0, [11, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_container_stays_dropped_and_its_name_starts_empty() {
    let (store, container, folder) = fresh(|container| container.indexes.push(Index::automatic())).await;
    put_all(&store, &container, (0..100i64).map(|id| Record::new().with(ID, id))).await.unwrap();
    let emptied = store.alter(&store.budget(), |catalog| catalog.truncate_container(&container)).await.unwrap();
    let late = put_all(&store, &container, [Record::new().with(ID, 1)].into_iter()).await;
    assert_eq!(late, Err(Error::ContainerNotFound("c".into())));
    store.close().await;

    let store = open(&folder).unwrap();
    assert_eq!(store.catalog().container("d", "c").unwrap().id, emptied.id);
    assert!(select(&store, &emptied, &Query::default()).await.0.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_is_refused_while_it_is_held_or_if_its_format_is_newer() {
    let (store, _, folder) = fresh(|_| {}).await;
    assert!(matches!(open(&folder), Err(OpenError::Held(_))));
    store.close().await;
    std::fs::write(folder.path().join("FORMAT"), "99\n").unwrap();
    assert!(matches!(open(&folder), Err(OpenError::NewerFormat { found: 99, .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_point_read_of_a_kilobyte_costs_one_unit_and_indexing_makes_writes_dearer() {
    let body = Record::new().with(ID, 1).with("text", "x".repeat(1000));
    let mut charges = Vec::new();
    for indexes in [Vec::new(), vec![Index::automatic()]] {
        let (store, container, _folder) = fresh(|container| container.indexes = indexes).await;
        let (write, read) = (store.budget(), store.budget());
        let item = store.transact(&write, |transaction| transaction.insert(&container, body.view())).await.unwrap();
        store.read(&read, |reader| reader.get(&container, &item.key())).await.unwrap();
        charges.push((read.charge(), write.charge()));
    }
    // Only `text` is paid for: the term of a new id is free.
    assert_eq!(charges, [(1.0, 4.95), (1.0, 5.25)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trimmed_log_says_so_and_the_latest_versions_outlive_it() {
    let (store, container, folder) = fresh(|container| container.log_retention_seconds = 0).await;
    for round in 0..3i64 {
        put_all(&store, &container, (0..5i64).map(|id| Record::new().with(ID, id).with("round", round))).await.unwrap();
    }
    store.close().await;

    // The log is trimmed in the background from start-up on.
    let (store, range) = (open(&folder).unwrap(), &container.ranges[0]);
    let last_commit = |reader: &Reader| reader.changes(&container, range, 2)?.next().unwrap().map(drop);
    let trimmed = async {
        while store.read(&store.budget(), last_commit).await != Err(Error::LogTrimmed) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), trimmed).await.unwrap();
    let latest = |reader: &Reader| {
        reader.latest_versions(&container, range, 0)?.map(|item| Ok(item?.lsn())).collect::<Result<Vec<_>>>()
    };
    assert_eq!(store.read(&store.budget(), latest).await.unwrap(), [3; 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_run_gives_an_error_and_no_wrong_answer() {
    let (store, container, folder) = fresh(|container| container.indexes.push(Index::automatic())).await;
    put_all(&store, &container, [Record::new().with(ID, 1).with("a", 1)].into_iter()).await.unwrap();
    store.close().await;
    let run = std::fs::read_dir(folder.path().join("runs")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&run).unwrap();
    bytes[20] ^= 1;
    std::fs::write(&run, bytes).unwrap();

    let (store, query) =
        (open(&folder).unwrap(), Query { condition: Condition::equal(Path::field("a"), 1), ..Query::default() });
    let read =
        |reader: &Reader| reader.query(&container, &query, &Position::default())?.items.collect::<Result<Vec<_>>>();
    assert!(matches!(store.read(&store.budget(), read).await, Err(Error::Corrupt(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_that_share_a_hash_stay_apart() {
    let (store, container, _folder) = fresh(|container| container.partition_key.push(Path::field("p"))).await;
    put_all(
        &store,
        &container,
        [0i64, 1].map(|more| Record::new().with(ID, 1).with("p", (1 << 53) + more)).into_iter(),
    )
    .await
    .unwrap();
    let partition = container.partition(&[Some(ValueRef::I64(1 << 53))]).unwrap();
    assert_eq!(store.read(&store.budget(), |reader| reader.count(&container, Some(&partition))).await, Ok(1));
}
