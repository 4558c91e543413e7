//! Random operations on the store and on the model, which must agree: through old snapshots, open transactions, index
//! changes, splits, expiry and crashes, on the embedded engine, and with two gateways on a remote one and on PostgreSQL.
//!
//! `ORRERY_SEEDS=100..200` runs other seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orrery_core::catalog::{GraphState, Order};
use orrery_core::engine::Engine;
use orrery_core::engine::embedded::Embedded;
use orrery_core::engine::postgres::{Postgres, PostgresOptions};
use orrery_core::graph::LABEL;
use orrery_core::query::{Hint, Position, Query};
use orrery_core::value::{ClassOrder, Path, Record, Value, ValueRef, ordered};
use orrery_core::{
    AfterWrite, Container, Durability, Error, Item, Key, Reader, Result, RuleCompiler, Store, Transaction,
};
use rand::prelude::*;

use crate::model::{self, Model, ModelKey, PARTITION, Refusal, TTL};
use crate::random::{FieldCount, JUMP_SECONDS, Random};
use crate::remote::{Gateway, Server};

const STEPS: usize = 150;
/// So little that index entries are written out, and memtables flushed, many times in a run.
const ENGINE_MEMORY_BYTES: u64 = 1 << 20;

#[tokio::test(flavor = "multi_thread")]
async fn the_embedded_engine_agrees_with_the_model() {
    for seed in seeds(0..8) {
        World::new(seed, Backing::Folder).await.run().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_gateways_on_an_unreliable_engine_agree_with_the_model() {
    for seed in seeds(0..4) {
        World::new(seed, Backing::Remote(Server::start(seed))).await.run().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/long/engine/test_simulation.py starts a PostgreSQL for it"]
async fn two_gateways_on_postgresql_agree_with_the_model() {
    let url = std::env::var("ORRERY_TEST_POSTGRES").expect("ORRERY_TEST_POSTGRES is a URL");
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    for seed in seeds(0..4) {
        client.batch_execute("DROP SCHEMA IF EXISTS orrery CASCADE").await.unwrap();
        World::new(seed, Backing::Postgres(url.clone())).await.run().await;
    }
}

enum Backing {
    Folder,
    Remote(Arc<Mutex<Server>>),
    Postgres(String),
}

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("ORRERY_SEEDS") else { return default };
    let (first, end) = seeds.split_once("..").expect("ORRERY_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[derive(Clone, Debug)]
enum Operation {
    Insert(Record),
    Put(Record),
    Delete(ModelKey),
    Get(ModelKey),
    ScanPartition(i64),
}

/// What an operation gave: bodies with their item numbers, or a refusal.
type Answer = std::result::Result<Vec<(Record, u64)>, Refusal>;

struct Open {
    transaction: Transaction,
    gateway: usize,
    models: Vec<Model>,
    history: Vec<(usize, Operation, Answer)>,
    /// The world's count of changes when it began.
    changes: usize,
}

struct World {
    random: Random,
    gateways: Vec<Store>,
    containers: Vec<Arc<Container>>,
    models: Vec<Model>,
    open: Vec<Open>,
    changes: usize,
    backing: Backing,
    folder: tempfile::TempDir,
}

impl World {
    async fn new(seed: u64, backing: Backing) -> World {
        println!("seed {seed}");
        // Every fourth world is large enough for the planner to give up on racing its candidates.
        let random = Random { rng: StdRng::seed_from_u64(seed), ids: if seed % 4 == 3 { 400 } else { 12 } };
        let models = vec![
            Model { is_partitioned: true, is_graph: true, ..Model::default() },
            Model { is_partitioned: true, is_ordered_by_key: true, ..Model::default() },
            Model::default(),
        ];
        let (gateways, containers, open, folder) = (Vec::new(), Vec::new(), Vec::new(), tempfile::tempdir().unwrap());
        let mut world = World { random, gateways, containers, models, open, changes: 0, backing, folder };
        world.start().await;
        for (at, model) in world.models.clone().iter().enumerate() {
            let key = if model.is_partitioned { vec![Path::field(PARTITION)] } else { Vec::new() };
            let mut container = Container::new(&format!("c{at}"), key).with_ranges(1 + world.random.below(3) as u32);
            container.order = if model.is_ordered_by_key { Order::Key } else { Order::Insertion };
            container.graph = if model.is_graph { GraphState::On } else { GraphState::Off };
            container.expiry.after_write = Some(AfterWrite { default_seconds: None, field: TTL.into() });
            let created = world
                .store()
                .alter(&world.store().budget(), |catalog| {
                    catalog.ensure_database("d").and_then(|_| catalog.create_container("d", container.clone()))
                })
                .await;
            world.containers.push(created.unwrap());
            world.change_indexes(at).await;
            let count = world.random.ids as usize * 2;
            world.transact(Some(at), count).await;
        }
        world
    }

    async fn start(&mut self) {
        let compilers: Vec<Arc<dyn RuleCompiler>> = vec![Arc::new(FieldCount)];
        let engines: Vec<Arc<dyn Engine>> = match &self.backing {
            Backing::Postgres(url) => {
                let options = || {
                    let (url, compilers) = (url.clone(), compilers.clone());
                    PostgresOptions { url, standbys: Vec::new(), creates: true, cache_bytes: 1 << 20, compilers }
                };
                vec![
                    Arc::new(Postgres::open(options()).await.unwrap()),
                    Arc::new(Postgres::open(options()).await.unwrap()),
                ]
            }
            Backing::Remote(server) => {
                vec![Arc::new(Gateway::connect(server, 1)), Arc::new(Gateway::connect(server, 2))]
            }
            Backing::Folder => vec![Arc::new(
                Embedded::open(self.folder.path(), Durability::Buffered, ENGINE_MEMORY_BYTES, &compilers).unwrap(),
            )],
        };
        self.gateways = engines
            .into_iter()
            .map(|engine| Store::on_engine(engine, 64 << 20, self.folder.path().into(), compilers.clone()))
            .collect();
        self.gateways.iter().for_each(|store| store.clock().advance(Duration::from_secs(self.models[0].now as u64)));
    }

    fn store(&mut self) -> Store {
        self.gateways.choose(&mut self.random.rng).unwrap().clone()
    }

    async fn run(mut self) {
        for _ in 0..STEPS {
            let at = self.random.below(3) as usize;
            match self.random.below(100) {
                0..30 => self.transact(None, 4).await,
                30..55 => self.check_latest(at).await,
                55..60 => self.begin().await,
                60..78 => self.continue_open(at),
                78..83 => self.commit_open().await,
                83..92 => self.change_indexes(at).await,
                92..94 => self.split(at).await,
                94..96 => self.advance_clock(),
                96..98 => self.check_feeds(at).await,
                _ => self.restart().await,
            }
        }
        self.restart().await;
        for at in 0..3 {
            self.check_latest(at).await;
            self.check_feeds(at).await;
        }
    }

    fn operation(&mut self, at: usize) -> Operation {
        let (model, random) = (&self.models[at], &mut self.random);
        let (partition, id) = random.key();
        let key = (if model.is_partitioned { partition } else { 0 }, id);
        match random.below(20) {
            0..6 => Operation::Insert(random.body(model.is_graph)),
            6..14 => Operation::Put(random.body(model.is_graph)),
            14..17 => Operation::Delete(key),
            19 if random.ids < 100 => Operation::ScanPartition(key.0),
            _ => Operation::Get(key),
        }
    }

    async fn transact(&mut self, only: Option<usize>, count: usize) {
        let places: Vec<_> = (0..count).map(|_| only.unwrap_or(self.random.below(3) as usize)).collect();
        let operations: Vec<_> = places.into_iter().map(|at| (at, self.operation(at))).collect();
        let (store, gives_up) = (self.store(), only.is_none() && self.random.one_in(10));
        let outcome = store
            .transact(&store.budget(), |transaction| {
                let answers =
                    operations.iter().map(|(at, operation)| perform(transaction, &self.containers[*at], operation));
                let answers = answers.collect::<Result<Vec<_>>>()?;
                if gives_up { Err(Error::Invalid("given up".into())) } else { Ok(answers) }
            })
            .await;
        if gives_up {
            return assert_eq!(outcome, Err(Error::Invalid("given up".into())));
        }
        self.changes += 1;
        operations
            .iter()
            .zip(outcome.unwrap())
            .for_each(|((at, operation), answer)| expect(&mut self.models[*at], operation, &answer));
    }

    async fn begin(&mut self) {
        let gateway = self.random.below(self.gateways.len() as i64) as usize;
        let transaction = self.gateways[gateway].begin(&self.gateways[gateway].budget()).await.unwrap();
        self.open.push(Open {
            transaction,
            gateway,
            models: self.models.clone(),
            history: Vec::new(),
            changes: self.changes,
        });
    }

    /// An open transaction sees its own snapshot and its own writes, whatever has happened since.
    fn continue_open(&mut self, at: usize) {
        let operation = self.operation(at);
        let Some(open) = self.open.choose_mut(&mut self.random.rng) else { return };
        // A write takes its time from the clock, and the model from the transaction's start.
        if open.models[at].now == self.models[at].now {
            let answer = perform(&mut open.transaction, &self.containers[at], &operation).unwrap();
            expect(&mut open.models[at], &operation, &answer);
            open.history.push((at, operation, answer));
        }
        check(&open.transaction, &self.containers[at], &open.models[at], &mut self.random).unwrap();
    }

    /// If it commits, it must have had the answers that it would get if it ran now.
    async fn commit_open(&mut self) {
        let Some(open) = self.open.pop().filter(|open| open.models[0].now == self.models[0].now) else { return };
        let writes = |(_, operation, answer): &(_, Operation, Answer)| {
            !matches!(operation, Operation::Get(_) | Operation::ScanPartition(_))
                && answer.as_ref().is_ok_and(|items| !items.is_empty())
        };
        match self.gateways[open.gateway].commit(open.transaction).await {
            Ok(_) if !open.history.iter().any(writes) => {}
            Ok(_) => {
                self.changes += 1;
                open.history
                    .iter()
                    .for_each(|(at, operation, answer)| expect(&mut self.models[*at], operation, answer));
            }
            Err(Error::Conflict) => {
                assert!(
                    open.changes < self.changes || matches!(self.backing, Backing::Remote(_)),
                    "a conflict with nothing"
                )
            }
            Err(error) => panic!("{error}"),
        }
    }

    async fn change_indexes(&mut self, at: usize) {
        let (store, index) = (self.store(), self.random.index());
        let model = &mut self.models[at];
        model.indexes.retain(|other| other.name != index.name && !self.random.one_in(8));
        let wanted = [model.indexes.as_slice(), std::slice::from_ref(&index)].concat();
        let budget = store.budget();
        let altered = store.alter(&budget, |catalog| {
            catalog.alter_container(&self.containers[at], |container| {
                container.indexes.clone_from(&wanted);
                Ok::<_, Error>(())
            })
        });
        let has_duplicates = model.items.values().any(|item| model.clashes(&index, &item.body));
        match altered.await {
            Ok(_) if !has_duplicates => model.indexes.push(index),
            Err(Error::UniqueViolation { .. }) if has_duplicates => {}
            other => panic!("{other:?} for {index:?}"),
        }
        self.changes += 1;
    }

    async fn split(&mut self, at: usize) {
        let (store, choice) = (self.store(), self.random.below(100) as usize);
        let budget = store.budget();
        let split = store.alter(&budget, |catalog| {
            let container = catalog.current(&self.containers[at])?.clone();
            catalog.split_range(&container, container.ranges[choice % container.ranges.len()].id)
        });
        split.await.unwrap();
        self.changes += 1;
    }

    fn advance_clock(&mut self) {
        self.gateways.iter().for_each(|store| store.clock().advance(Duration::from_secs(JUMP_SECONDS as u64)));
        self.models.iter_mut().for_each(|model| model.advance(JUMP_SECONDS));
    }

    /// Without closing, the embedded engine loses all that it held only in memory.
    async fn restart(&mut self) {
        self.open.clear();
        if self.random.one_in(4) {
            self.store().close().await;
        }
        self.gateways.clear();
        self.start().await;
    }

    async fn check_latest(&mut self, at: usize) {
        let (store, seed) = (self.store(), self.random.rng.random());
        let random = || Random { rng: StdRng::seed_from_u64(seed), ids: self.random.ids };
        store
            .read(&store.budget(), |reader| check(reader, &self.containers[at], &self.models[at], &mut random()))
            .await
            .unwrap();
    }

    /// Replaying the logs must give the items, and so must the latest versions.
    async fn check_feeds(&mut self, at: usize) {
        let store = self.store();
        store.sweep().await.unwrap();
        self.changes += 1;
        let model = &self.models[at];
        let expected: BTreeMap<_, _> = model.items.iter().map(|(key, item)| (*key, item.body.clone())).collect();
        let keyed = |item: &Item| (model.key_of(&item.body().to_record()), item.body().to_record());
        let read = |reader: &Reader| {
            let container = reader.catalog().current(&self.containers[at])?;
            let (mut replayed, mut latest) = (BTreeMap::new(), Vec::new());
            for range in &container.ranges {
                let changes = reader.changes(container, range, 0)?.collect::<Result<Vec<_>>>()?;
                assert!(changes.iter().map(|changes| changes.lsn).eq(1..=reader.head(container, range)?));
                assert!(changes.is_sorted_by(|a, b| a.time < b.time));
                if let Some(middle) = changes.get(changes.len() / 2) {
                    assert_eq!(reader.lsn_before(container, range, middle.time)?, middle.lsn - 1);
                }
                for event in changes.iter().flat_map(|changes| &changes.events) {
                    let key = keyed(event.before.as_ref().or(event.after.as_ref()).unwrap()).0;
                    assert_eq!(replayed.remove(&key), event.before.as_ref().map(|item| keyed(item).1));
                    replayed.extend(event.after.as_ref().map(keyed));
                }
                let items = reader.latest_versions(container, range, 0)?.collect::<Result<Vec<_>>>()?;
                assert!(items.is_sorted_by_key(Item::lsn));
                latest.extend(items.iter().map(keyed));
            }
            assert_eq!(replayed, expected);
            assert_eq!((latest.len(), BTreeMap::from_iter(latest)), (expected.len(), expected.clone()));
            assert_eq!(reader.stats(container)?.items, expected.len() as u64);
            Ok::<_, Error>(())
        };
        store.read(&store.budget(), read).await.unwrap();
    }
}

fn partition_values(container: &Container, partition: i64) -> Vec<Option<ValueRef<'static>>> {
    container.partition_key.iter().map(|_| Some(ValueRef::I64(partition))).collect()
}

fn key(container: &Container, (partition, id): ModelKey) -> Key {
    // Another width than the stored id's.
    container.key(&partition_values(container, partition), ValueRef::F64(id as f64)).unwrap()
}

fn perform(transaction: &mut Transaction, container: &Container, operation: &Operation) -> Result<Answer> {
    let items = match operation {
        Operation::Insert(body) => transaction.insert(container, body.view()).map(|item| vec![item]),
        Operation::Put(body) => transaction.put(container, body.view()).map(|item| vec![item]),
        Operation::Delete(wanted) => transaction.delete(container, &key(container, *wanted)).map(Vec::from_iter),
        Operation::Get(wanted) => transaction.get(container, &key(container, *wanted)).map(Vec::from_iter),
        Operation::ScanPartition(partition) => {
            let query = Query {
                partition: Some(container.partition(&partition_values(container, *partition))?),
                ..Query::default()
            };
            transaction.query(container, &query, &Position::default())?.items.collect()
        }
    };
    match items {
        Ok(items) => Ok(Ok(items.iter().map(|item| (item.body().to_record(), item.number())).collect())),
        Err(Error::ItemExists) => Ok(Err(Refusal::Exists)),
        Err(Error::UniqueViolation { .. }) => Ok(Err(Refusal::NotUnique)),
        Err(Error::RuleViolation { .. }) => Ok(Err(Refusal::MissingEnd)),
        Err(error) => Err(error),
    }
}

/// Asserts that the model gives the same answer, and applies the operation to it.
fn expect(model: &mut Model, operation: &Operation, answer: &Answer) {
    let shown = |item: &model::ModelItem| (item.body.clone(), item.number);
    let expected = match operation {
        Operation::Insert(body) | Operation::Put(body) => {
            match model.refusal(body, matches!(operation, Operation::Put(_))) {
                Some(refusal) => Err(refusal),
                None => {
                    let given = answer.as_ref().map_or(0, |items| items[0].1);
                    let number = model.items.get(&model.key_of(body)).map_or(given, |item| item.number);
                    model.put(body, number);
                    Ok(vec![(body.clone(), number)])
                }
            }
        }
        Operation::Delete(key) | Operation::Get(key) => Ok(model.items.get(key).map(shown).into_iter().collect()),
        Operation::ScanPartition(partition) => Ok(model
            .in_order()
            .into_iter()
            .filter(|item| model.key_of(&item.body).0 == *partition)
            .map(shown)
            .collect()),
    };
    assert_eq!(*answer, expected, "{operation:?}");
    if let Operation::Delete(key) = operation {
        model.delete(*key);
    }
}

fn check(reader: &Reader, container: &Container, model: &Model, random: &mut Random) -> Result<()> {
    assert_eq!(reader.count(container, None)?, model.items.len() as u64);
    for _ in 0..4 {
        check_query(reader, container, model, random)?;
    }
    let query = Query { fields: Some(vec!["u".into()]), vertices_only: random.one_in(2), ..Query::default() };
    let shown = |item: &Item| (item.number(), item.body().get("u").map(Value::from));
    let (items, mut columns) = (reader.query(container, &query, &Position::default())?.items, Vec::new());
    if random.one_in(2) {
        columns = items.map(|item| Ok(shown(&item?))).collect::<Result<_>>()?;
    } else {
        items.visit_all(|item| {
            columns.push(shown(&item));
            Ok::<_, Error>(())
        })?;
    }
    let expected = model.in_order().into_iter().filter(|item| !query.vertices_only || model.ends(&item.body).is_none());
    let expected = expected.map(|item| (item.number, item.body.get("u").cloned()));
    assert_eq!(columns, expected.collect::<Vec<_>>());

    let wanted = random.key();
    let Some(vertex) = model.items.get(&wanted).filter(|_| model.is_graph) else { return Ok(()) };
    let adjacency = reader.adjacency(container, vertex.number)?;
    for (links, end) in [(&adjacency.outgoing, 0), (&adjacency.incoming, 1)] {
        let expected = model.in_order().into_iter().filter_map(|edge| {
            let ends = model.ends(&edge.body).filter(|ends| ends[end] == wanted)?;
            Some((edge.number, model.items[&ends[1 - end]].number, edge.body.get(LABEL)?.as_str()?))
        });
        assert_eq!(
            links.iter().map(|link| (link.edge, link.vertex, &*link.label)).collect::<Vec<_>>(),
            expected.collect::<Vec<_>>()
        );
    }
    Ok(())
}

/// Reads a random query in pages, as an adapter would.
fn check_query(reader: &Reader, container: &Container, model: &Model, random: &mut Random) -> Result<()> {
    let mut query = random.query();
    let partition = (model.is_partitioned && random.one_in(4)).then(|| random.below(3));
    query.partition =
        partition.map(|partition| container.partition(&partition_values(container, partition))).transpose()?;
    let accepts = |body: &Record| model::holds(&query.condition, body, query.single_valued);
    let in_scope = |body: &Record| {
        partition.is_none_or(|partition| model.key_of(body).0 == partition)
            && !(query.vertices_only && model.ends(body).is_some())
    };
    let mut expected: Vec<_> = model
        .in_order()
        .into_iter()
        .map(|item| item.body.clone())
        .filter(|body| accepts(body) && in_scope(body))
        .collect();
    if let Some(partition) =
        &query.partition.as_ref().filter(|_| query.condition == Default::default() && !query.vertices_only)
    {
        assert_eq!(reader.count(container, Some(partition))?, expected.len() as u64);
    }

    let page_rows = 1 + random.below(random.ids) as usize;
    let (mut found, mut next) = (Vec::new(), Some(Position::default()));
    let starts_over = random.one_in(8);
    while let Some(position) = next {
        let selection = reader.query(container, &query, &Position::from_bytes(&position.to_bytes())?)?;
        let mut rows =
            selection.items.project(|item| Ok(Some(item.body().to_record()))).filter(|body| Ok(accepts(body)));
        if !selection.sorted && !query.order.is_empty() {
            rows = rows.sort((!starts_over).then_some(page_rows + 1), |body, key| {
                for field in &query.order {
                    let value = model::at(body, &field.path).map(|value| {
                        if let Value::Sequence(_) = value { Value::Sequence(Vec::new()) } else { value.clone() }
                    });
                    ordered::write_key(value.as_ref().map(Value::view), &ClassOrder::DEFAULT, field.descending, key);
                }
                Ok(())
            });
        }
        if starts_over {
            rows = rows.distinct(|body, key| {
                key.extend(body.encode().as_bytes());
                Ok(())
            });
        }
        found.extend(rows.by_ref().take(page_rows).collect::<Result<Vec<_>>>()?);
        next = rows.continuation()?;
    }

    let by_order = |a: &Record, b: &Record| {
        let by_field = query.order.iter().map(|field| {
            let order = model::compare(model::at(a, &field.path), model::at(b, &field.path));
            if field.descending { order.reverse() } else { order }
        });
        by_field.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then).is_le()
    };
    assert!(found.is_sorted_by(by_order), "{query:?}");
    let keeps_order =
        query.order.is_empty() && (model.is_ordered_by_key || query.reverse || query.hint == Some(Hint::Scan));
    if !keeps_order {
        [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort_by_key(|body| model.key_of(body)));
    } else if query.reverse {
        expected.reverse();
    }
    let keys = |rows: &[Record]| rows.iter().map(|body| model.key_of(body)).collect::<Vec<_>>();
    assert_eq!(keys(&found), keys(&expected), "{query:?} over {:?}", model.indexes);
    assert_eq!(found, expected);
    Ok(())
}
