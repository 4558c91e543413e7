//! What can meet a load in the middle of its commit: the build of a unique index, and the time of a restore.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::sync::Arc;

use orrery_core::backup::{self, read_archive, restore};
use orrery_core::catalog::Order;
use orrery_core::engine::embedded::Embedded;
use orrery_core::engine::{Commit, Engine, Outcome, Pending, Snapshot};
use orrery_core::identity::ID;
use orrery_core::index::{Index, IndexKind, SortField, Uniqueness};
use orrery_core::value::{Instant, Path, Record};
use orrery_core::*;
use tempfile::TempDir;
use tokio::sync::{Barrier, watch};

use crate::behaviour::{create, fresh, open, put_all};

/// The embedded engine. An index's build stops before it stores its claims and after, each time until it is let go.
struct Stepped {
    engine: Arc<Embedded>,
    stops: [Arc<Stop>; 2],
}

struct Stop(Barrier);

impl Stop {
    /// The build arrives, and later goes on: the test meets it for each.
    async fn meet(&self) {
        self.0.wait().await;
    }
}

impl Engine for Stepped {
    fn commit(&self, commit: Commit) -> Pending<Result<Outcome>> {
        if commit.fills.is_empty() {
            return self.engine.commit(commit);
        }
        let (engine, stop) = (self.engine.clone(), self.stops[0].clone());
        Box::pin(async move {
            stop.meet().await;
            stop.meet().await;
            engine.commit(commit).await
        })
    }

    fn settle(&self) -> Pending<Result<()>> {
        let (engine, stop) = (self.engine.clone(), self.stops[1].clone());
        Box::pin(async move {
            stop.meet().await;
            stop.meet().await;
            engine.settle().await
        })
    }

    fn reads_inline(&self) -> bool {
        true
    }

    fn takes_loads(&self) -> bool {
        true
    }

    fn clock(&self) -> &Clock {
        self.engine.clock()
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.engine.catalog()
    }

    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.engine.snapshot()
    }

    fn resolve(&self, commit: Stamp) -> Pending<Result<Outcome>> {
        self.engine.resolve(commit)
    }

    fn watch(&self) -> watch::Receiver<()> {
        self.engine.watch()
    }

    fn close(&self) -> Pending<()> {
        self.engine.close()
    }
}

fn row(id: i64, code: i64) -> Record {
    Record::new().with(ID, id).with("code", code)
}

/// A transaction that has taken the rows in, and is yet to commit.
async fn loading(store: &Store, container: &Container, rows: impl IntoIterator<Item = Record>) -> Transaction {
    let mut transaction = store.begin(&store.budget()).await.unwrap();
    let mut load = transaction.begin_load(container).unwrap().unwrap();
    (1..).zip(rows).for_each(|(number, row)| load.push(number, row.view()).unwrap());
    transaction.add_load(load.finish().unwrap()).map_err(|refused| refused.error).unwrap();
    transaction
}

async fn count(store: &Store, container: &Container) -> u64 {
    store.read(&store.budget(), |reader| reader.count(container, None)).await.unwrap()
}

/// A table with one row, the build of a unique index that has read it, and a load that repeats its code unnoticed.
struct Race {
    store: Store,
    container: Arc<Container>,
    stops: [Arc<Stop>; 2],
    build: Pending<Result<()>>,
    load: Transaction,
}

async fn race(folder: &TempDir) -> Race {
    let engine = Arc::new(Embedded::open(folder.path(), Durability::Sync, 32 << 20, &[]).unwrap());
    let stops = [(); 2].map(|()| Arc::new(Stop(Barrier::new(2))));
    let stepped = Arc::new(Stepped { engine, stops: stops.clone() });
    let (store, mut container) =
        (Store::on_engine(stepped, 32 << 20, folder.path().into(), Vec::new()), Container::new("c", Vec::new()));
    container.order = Order::Key;
    let container = create(&store, container).await;
    // A load that is undone must pass over the pointer to a large item.
    put_all(&store, &container, [row(1, 7).with("pad", "p".repeat(20_000))].into_iter()).await.unwrap();

    let add_index = |container: &mut Container| {
        let mut index = Index::new("codes", IndexKind::Fields(vec![SortField::ascending(Path::field("code"))]));
        index.uniqueness = Uniqueness::Container;
        container.indexes.push(index);
        Ok::<_, Error>(())
    };
    let edit = |catalog: &mut CatalogEdit<'_>| catalog.alter_container(&container, add_index).map(drop);
    let ((), build) = store.alter_without_waiting(&store.budget(), edit).await.unwrap();
    stops[0].meet().await;
    let load = loading(&store, &container, [row(2, 8), row(3, 7)]).await;
    Race { store, container, stops, build, load }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_is_refused_if_a_build_has_claimed_its_term_meanwhile() {
    let folder = TempDir::new().unwrap();
    let Race { store, container, stops, build, load } = race(&folder).await;
    stops[0].meet().await;
    stops[1].meet().await;
    let outcome = store.commit(load).await;
    assert!(matches!(outcome, Err(Error::ItemExists)), "{:?}", outcome.err());
    stops[1].meet().await;
    build.await.unwrap();
    assert_eq!(count(&store, &container).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_build_fails_if_a_load_has_claimed_its_term_meanwhile() {
    let folder = TempDir::new().unwrap();
    let Race { store, container, stops, build, load } = race(&folder).await;
    store.commit(load).await.unwrap();
    for stop in stops {
        tokio::spawn(async move {
            loop {
                stop.meet().await;
            }
        });
    }
    let outcome = build.await;
    assert!(matches!(outcome, Err(Error::UniqueViolation { .. })), "{outcome:?}");
    assert!(store.catalog().current(&container).unwrap().index("codes").is_none());
    assert_eq!(count(&store, &container).await, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_time_of_a_restore_parts_a_load() {
    const ROWS: i64 = 2500;
    let (store, container, _folder) = fresh(|container| container.order = Order::Key).await;
    let mut transaction = loading(&store, &container, (0..ROWS).map(|id| row(id, id))).await;
    transaction.put(&container, row(ROWS, 0).view()).unwrap();
    store.commit(transaction).await.unwrap();
    // The backup must reach beyond the load.
    create(&store, Container::new("later", Vec::new())).await;
    let archive = store.backup(true).unwrap().collect::<Result<Vec<_>>>().unwrap().concat();
    let records = || read_archive(Cursor::new(archive.clone())).unwrap();

    let logged_at = |record: Result<backup::Record>| match record.unwrap() {
        backup::Record::Commit(_, time) => Some(time.micros()),
        _ => None,
    };
    let times: Vec<i64> = records().filter_map(logged_at).collect();
    assert!(times.len() > 3, "the load takes several numbers in the log");
    let mut counts = BTreeSet::new();
    for micros in times.iter().flat_map(|micros| [*micros, micros + 1]).collect::<BTreeSet<_>>() {
        let (folder, until) = (TempDir::new().unwrap(), Stamp::at(Instant::from_ticks(micros * 10)));
        counts.insert(restore(records(), Some(until), &open(&folder).unwrap(), &[]).await.unwrap().items);
    }
    assert_eq!(counts, [0, ROWS as u64 + 1].into());
}
