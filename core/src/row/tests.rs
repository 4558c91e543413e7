//! Random writes against a model that keeps every write and works out each read from the whole history.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::schema::{Column, ColumnType};
use crate::value::{Record, Value, ValueRef};
use crate::{Durability, Error, Store, StoreOptions, Transaction};

const ROWS: i32 = 4;
/// Expiry moves in steps far longer than a test runs.
const STEP_SECONDS: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Marker(i32),
    Value(i32),
    Member(i32, i32),
    Static,
}

#[derive(Clone, Copy, Debug)]
enum Write {
    /// A value or a tombstone.
    Cell(Place, Option<i32>),
    ClearSet(i32),
    DeleteRow(i32),
    DeleteRange(i32, i32),
    DeletePartition,
}

impl Place {
    fn row(self) -> Option<i32> {
        match self {
            Place::Marker(row) | Place::Value(row) | Place::Member(row, _) => Some(row),
            Place::Static => None,
        }
    }
}

impl Write {
    fn deletes(self, place: Place) -> bool {
        match self {
            Write::Cell(..) => false,
            Write::ClearSet(row) => matches!(place, Place::Member(of, _) if of == row),
            Write::DeleteRow(row) => place.row() == Some(row),
            Write::DeleteRange(from, to) => place.row().is_some_and(|row| (from..=to).contains(&row)),
            Write::DeletePartition => true,
        }
    }
}

fn any_write() -> impl Strategy<Value = Write> {
    let value = || prop::option::weighted(0.8, 0..3);
    prop_oneof![
        2 => (0..ROWS).prop_map(|row| Write::Cell(Place::Marker(row), Some(0))),
        4 => (0..ROWS, value()).prop_map(|(row, value)| Write::Cell(Place::Value(row), value)),
        4 => (0..ROWS, 0..3, value()).prop_map(|(row, at, kept)| Write::Cell(Place::Member(row, at), kept.map(|_| at))),
        2 => value().prop_map(|value| Write::Cell(Place::Static, value)),
        1 => (0..ROWS).prop_map(Write::ClearSet),
        1 => (0..ROWS).prop_map(Write::DeleteRow),
        1 => (0..ROWS, 0..ROWS).prop_map(|(from, to)| Write::DeleteRange(from, to)),
        1 => Just(Write::DeletePartition),
    ]
}

fn schema() -> Schema {
    let int = |name| Column::new(name, ColumnType::I32);
    Schema {
        partition: vec![int("p")],
        clustering: vec![int("c")],
        statics: vec![int("s")],
        regular: vec![
            Column::new("members", ColumnType::Set { element: ColumnType::I32.into(), frozen: false }),
            int("v"),
        ],
        default_ttl_seconds: 0,
        tombstone_seconds: 1_000_000,
    }
}

fn apply(transaction: &mut Transaction, partition: &RowPartition, write: Write, time: CellTime) -> Result<()> {
    let (schema, micros) = (schema(), time.written_micros);
    let bound = |row: i32| {
        let mut key = Vec::new();
        schema.write_clustering_key(&[ValueRef::I32(row)], &mut key);
        key
    };
    let row = match write {
        Write::Cell(place, _) => place.row(),
        Write::ClearSet(row) | Write::DeleteRow(row) => Some(row),
        Write::DeletePartition => return partition.delete(transaction, micros),
        Write::DeleteRange(from, to) => {
            let range = ByteRange::from_prefix(&bound(from), true).intersect(&ByteRange::to_prefix(&bound(to), true));
            return partition.delete_range(transaction, &range, micros);
        }
    };
    let clustering = [ValueRef::I32(row.unwrap_or(0))];
    let stored = if row.is_some() { partition.row(transaction, &clustering)? } else { partition.head(transaction)? };
    let mut row = stored.row();
    let given = |value: Option<i32>| value.map_or(ValueRef::Null, ValueRef::I32);
    match write {
        Write::Cell(Place::Marker(_), _) => row.mark(time),
        Write::Cell(Place::Value(_), value) => row.set(1, given(value), time),
        Write::Cell(Place::Static, value) => row.set(0, given(value), time),
        Write::Cell(Place::Member(_, member), value) => {
            let id = ElementId::of(&schema.regular[0].column_type, ValueRef::I32(member));
            row.put_element(0, id, ValueRef::Null, given(value), time);
        }
        Write::ClearSet(_) => row.clear(0, micros),
        _ => row.delete(micros),
    }
    stored.save(transaction, &row).map(drop)
}

/// Each live cell's value and write time. A live row counts as one live marker.
type Cells = BTreeMap<Place, (i32, i64)>;

fn expected(history: &[(Write, CellTime)], now_seconds: i64) -> Cells {
    let mut winners = BTreeMap::new();
    for &(write, time) in history {
        if let Write::Cell(place, value) = write {
            let rank = (time.written_micros, value.is_none(), time.expires_seconds, value);
            winners.entry(place).and_modify(|best| *best = rank.max(*best)).or_insert(rank);
        }
    }
    let mut cells = Cells::new();
    for (place, (micros, _, expiry, value)) in winners {
        let is_deleted = history.iter().any(|(write, time)| write.deletes(place) && time.written_micros >= micros);
        if let Some(value) = value.filter(|_| !is_deleted && expiry.is_none_or(|expiry| expiry > now_seconds)) {
            cells.insert(place, (value, micros));
            cells.extend(place.row().map(|row| (Place::Marker(row), (0, 0))));
        }
    }
    cells
}

fn found(reader: &Reader, container: &Container, partition: &Partition) -> Result<Cells> {
    let mut cells = Cells::new();
    for item in reader.rows(container, None, &partition.keys(), false)? {
        let item = item?;
        let number = |value: ValueRef<'_>| value.as_i64().unwrap() as i32;
        let row = item.body().get("c").map_or(0, number);
        cells.extend((!is_head(&item)).then_some((Place::Marker(row), (0, 0))));
        for (name, value) in item.body() {
            let values = value.as_sequence().map_or(vec![value], |members| members.iter().collect());
            for (value, time) in values.into_iter().zip(cell_times(&item, name)) {
                let place = match name {
                    "s" => Place::Static,
                    "v" => Place::Value(row),
                    _ => Place::Member(row, number(value)),
                };
                cells.insert(place, (number(value), time.written_micros));
            }
        }
    }
    Ok(cells)
}

struct Fixture {
    store: Store,
    container: Arc<Container>,
    runtime: tokio::runtime::Runtime,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Fixture {
        let (runtime, folder) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
        let (path, durability) = (folder.path().into(), Durability::Buffered);
        let options = StoreOptions { path, durability, memory_bytes: 64 << 20, compilers: Vec::new() };
        let store = runtime.block_on(async { Store::open(options) }).unwrap();
        let budget = store.budget();
        let create = store.alter(&budget, |catalog| {
            catalog.ensure_database("d")?;
            catalog.create_container("d", Container::with_schema("t", schema()))
        });
        Fixture { container: runtime.block_on(create).unwrap(), store, runtime, _folder: folder }
    }

    fn transact<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> T {
        self.runtime.block_on(self.store.transact::<T, Error>(&self.store.budget(), work)).unwrap()
    }

    fn pass(&self, seconds: i64, sweep: bool) {
        self.store.clock().advance(Duration::from_secs(seconds as u64));
        if sweep {
            self.runtime.block_on(self.store.sweep()).unwrap();
        }
    }
}

#[test]
fn rows_read_as_their_whole_history_says() {
    let fixture = Fixture::new();
    let config =
        ProptestConfig { cases: 150, rng_seed: proptest::test_runner::RngSeed::Fixed(5), ..Default::default() };
    let partitions = std::cell::Cell::new(0);
    let timed_write = (any_write(), 0..8i64, prop::option::weighted(0.3, 1..3i64));
    proptest!(config, |(writes in prop::collection::vec(timed_write, 1..30))| {
        let key = Value::I32(partitions.replace(partitions.get() + 1));
        let partition = RowPartition::new(&fixture.container, [key]).unwrap();
        let now_seconds = || fixture.store.clock().now().seconds();
        let read = || fixture.transact(|transaction| found(transaction, &fixture.container, partition.partition()));
        let (start, mut history) = (now_seconds(), Vec::new());
        for (write, written_micros, steps) in writes {
            let time = CellTime { written_micros, expires_seconds: steps.map(|steps| start + steps * STEP_SECONDS) };
            fixture.transact(|transaction| apply(transaction, &partition, write, time));
            history.push((write, time));
            prop_assert_eq!(read(), expected(&history, start));
        }
        for sweep in [false, true] {
            fixture.pass(STEP_SECONDS, sweep);
            prop_assert_eq!(read(), expected(&history, now_seconds()));
        }
    });
}

#[test]
fn a_whole_body_beats_future_write_times_and_keeps_what_it_leaves_alone() {
    let fixture = Fixture::new();
    let partition = RowPartition::new(&fixture.container, [Value::I32(0)]).unwrap();
    let future = CellTime { written_micros: 1 << 60, expires_seconds: None };
    fixture.transact(|transaction| {
        apply(transaction, &partition, Write::Cell(Place::Value(1), Some(1)), future)?;
        apply(transaction, &partition, Write::Cell(Place::Member(1, 7), Some(7)), future)?;
        let body = Record::new().with("p", 0).with("c", 1).with("v", 2).with("members", vec![7.into()]);
        transaction.put(&fixture.container, body.view())
    });
    let cells = fixture.transact(|transaction| found(transaction, &fixture.container, partition.partition()));
    assert_eq!((cells[&Place::Value(1)], cells[&Place::Member(1, 7)]), ((2, (1 << 60) + 2), (7, 1 << 60)));
}

#[test]
fn tombstones_are_erased_when_their_time_is_up() {
    let fixture = Fixture::new();
    let partition = RowPartition::new(&fixture.container, [Value::I32(0)]).unwrap();
    let time = CellTime { written_micros: 1, expires_seconds: None };
    let stored = || {
        fixture.transact(|transaction| {
            Ok(transaction.scan_stored(&fixture.container, None, &ByteRange::ALL, false).count())
        })
    };
    for write in [Write::DeleteRow(0), Write::DeleteRange(1, 2)] {
        fixture.transact(|transaction| apply(transaction, &partition, write, time));
    }
    assert_eq!(stored(), 2);
    fixture.pass(i64::from(schema().tombstone_seconds) + 1, true);
    assert_eq!(stored(), 0);
}
