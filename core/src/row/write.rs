//! Writing rows: load one, change its cells, and save it.

use std::sync::Arc;

use super::cells::{CellTime, Row};
use super::{is_head, schema_of, sidecar};
use crate::catalog::Container;
use crate::identity::ID;
use crate::schema::Column;
use crate::value::{Instant, Record, Value, ValueRef};
use crate::{ByteRange, Item, Key, Partition, Reader, Result, Transaction};

const REWRITE_BATCH_ROWS: usize = 1000;
const REWRITE_BATCH_BYTES: usize = 4 << 20;

/// One partition of a container of rows.
pub struct RowPartition {
    container: Arc<Container>,
    partition: Partition,
    /// The partition columns.
    key: Record,
}

/// A row or head as a transaction found it.
pub struct StoredRow<'p> {
    owner: &'p RowPartition,
    key: Key,
    /// Nothing for the head.
    clustering: Option<&'p [ValueRef<'p>]>,
    item: Option<Item>,
    floor_micros: i64,
    now: Instant,
}

impl RowPartition {
    /// The values have their columns' types. To write, `container` must be the transaction's own version.
    pub fn new(container: &Arc<Container>, values: impl IntoIterator<Item = Value>) -> Result<RowPartition> {
        let key: Record =
            schema_of(container).partition.iter().map(|column| column.name.as_str()).zip(values).collect();
        Ok(RowPartition { container: container.clone(), partition: container.partition_of(key.view())?, key })
    }

    fn of_body(container: &Arc<Container>, body: &Record) -> Result<RowPartition> {
        RowPartition::new(
            container,
            schema_of(container).partition.iter().filter_map(|column| body.get(&column.name).cloned()),
        )
    }

    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    pub fn into_partition(self) -> Partition {
        self.partition
    }

    pub fn head(&self, reader: &Reader) -> Result<StoredRow<'_>> {
        let key = self.partition.head_key();
        let item = reader.stored(&self.container, &key)?;
        Ok(StoredRow { owner: self, key, clustering: None, item, floor_micros: i64::MIN, now: reader.now() })
    }

    pub fn row<'p>(&'p self, reader: &Reader, clustering: &'p [ValueRef<'p>]) -> Result<StoredRow<'p>> {
        let key = self.container.row_key(&self.partition, clustering)?;
        let (item, floor_micros) = (reader.stored(&self.container, &key)?, self.floor_at(reader, key.bytes())?);
        Ok(StoredRow { owner: self, key, clustering: Some(clustering), item, floor_micros, now: reader.now() })
    }

    /// The head, without clustering values.
    pub fn row_or_head<'p>(&'p self, reader: &Reader, clustering: Option<&'p [ValueRef<'p>]>) -> Result<StoredRow<'p>> {
        clustering.map_or_else(|| self.head(reader), |clustering| self.row(reader, clustering))
    }

    /// Deletes the rows and the static cells.
    pub fn delete(&self, transaction: &mut Transaction, micros: i64) -> Result<()> {
        if schema_of(&self.container).clustering.is_empty() {
            return self.row(transaction, &[])?.change(transaction, |row| row.delete(micros)).map(drop);
        }
        self.head(transaction)?.change(transaction, |head| head.delete(micros))?;
        self.shadow_rows(transaction, &ByteRange::ALL, micros)
    }

    /// Deletes the rows whose clustering keys are in the range.
    pub fn delete_range(&self, transaction: &mut Transaction, clustering: &ByteRange, micros: i64) -> Result<()> {
        if clustering.is_empty() {
            return Ok(());
        }
        self.head(transaction)?.change(transaction, |head| head.delete_range(clustering, micros))?;
        self.shadow_rows(transaction, clustering, micros)
    }

    fn shadow_rows(&self, transaction: &mut Transaction, clustering: &ByteRange, micros: i64) -> Result<()> {
        let keys = clustering.under(&self.partition.row_prefix());
        for stored in transaction.scan_stored(&self.container, Some(&self.partition), &keys, false) {
            change_stored(transaction, &self.container, stored?, |row| row.shadow(micros))?;
        }
        Ok(())
    }

    /// The time of the head's latest tombstone over a row. A partition of one row needs no head.
    fn floor_at(&self, reader: &Reader, key: &[u8]) -> Result<i64> {
        if schema_of(&self.container).clustering.is_empty() {
            return Ok(i64::MIN);
        }
        let head = self.head(reader)?;
        Ok(if head.item.is_some() { head.row().floor_at(&key[self.partition.bytes().len() + 1..]) } else { i64::MIN })
    }
}

impl StoredRow<'_> {
    pub fn row(&self) -> Row<'_> {
        let container = &self.owner.container;
        let item = self.item.as_ref().filter(|item| item.is_hidden() || !container.expiry.has_expired(item, self.now));
        let mut row = Row::decode(schema_of(container), self.clustering.is_none(), item, self.now);
        row.floor_micros = row.floor_micros.max(self.floor_micros);
        row
    }

    /// Stores a row that came from [`StoredRow::row`], and returns its item unless nothing of it is left.
    pub fn save(&self, transaction: &mut Transaction, row: &Row<'_>) -> Result<Option<Item>> {
        let RowPartition { container, key: partition, .. } = self.owner;
        let clustering = self.clustering.unwrap_or_default();
        let names = schema_of(container).clustering.iter().map(|column| column.name.as_str());
        let key_fields = partition.view().iter().chain(names.zip(clustering.iter().copied()));

        let id_parts =
            key_fields.clone().skip(if clustering.is_empty() { 0 } else { partition.len() }).map(|(_, part)| part);
        let compound: Value;
        let id = match (clustering, &partition.0[..]) {
            _ if row.is_head => None,
            ([only], _) => Some(*only),
            ([], [(_, only)]) => Some(only.view()),
            _ => {
                compound = Value::Sequence(id_parts.map(Value::from).collect());
                Some(compound.view())
            }
        };
        let encoded = row.encode(id.map(|id| (ID, id)).into_iter().chain(key_fields));
        store(transaction, container, &self.key, self.item.clone(), &encoded)
    }

    fn change(&self, transaction: &mut Transaction, change: impl FnOnce(&mut Row<'_>)) -> Result<Option<Item>> {
        let mut row = self.row();
        change(&mut row);
        self.save(transaction, &row)
    }
}

fn store(
    transaction: &mut Transaction,
    container: &Arc<Container>,
    key: &Key,
    before: Option<Item>,
    after: &sidecar::EncodedRow,
) -> Result<Option<Item>> {
    match before {
        Some(before) if after.is_empty => transaction.erase(container, before).map(|()| None),
        None if after.is_empty => Ok(None),
        Some(before) if after.is_stored_as(&before) => Ok(Some(before)),
        before => transaction.write(container, key, before, after.draft()).map(Some),
    }
}

fn change_stored(
    transaction: &mut Transaction,
    container: &Arc<Container>,
    stored: Item,
    change: impl FnOnce(&mut Row<'_>),
) -> Result<()> {
    transaction.budget().tick()?;
    let mut row = Row::decode(schema_of(container), is_head(&stored), Some(&stored), transaction.now());
    change(&mut row);
    let encoded = row.encode(sidecar::key_fields(&stored));
    store(transaction, container, &stored.key(), Some(stored.clone()), &encoded).map(drop)
}

/// Brings a batch of rows up to date with the schema, which removes the cells of columns that it no longer has.
/// Returns the keys that are still to do.
pub fn rewrite(transaction: &mut Transaction, container: &Container, keys: &ByteRange) -> Result<Option<ByteRange>> {
    let container = transaction.catalog().current(container)?.clone();
    transaction.skip_checks(true);
    for (done, stored) in transaction.scan_stored(&container, None, keys, false).enumerate() {
        let stored = stored?;
        if done == REWRITE_BATCH_ROWS || transaction.size_bytes() > REWRITE_BATCH_BYTES {
            return Ok(Some(ByteRange { start: stored.key_bytes().to_vec(), end: keys.end.clone() }));
        }
        change_stored(transaction, &container, stored, |_| {})?;
    }
    Ok(None)
}

/// Stores a whole body that came without write times. It has the columns' types and its id.
///
/// The write wins over all that is stored. A value that did not change keeps its write time and its expiry.
pub(crate) fn put_whole(
    transaction: &mut Transaction,
    container: &Arc<Container>,
    key: &Key,
    stored: Option<Item>,
    body: Record,
) -> Result<Item> {
    let (schema, now) = (schema_of(container), transaction.now());
    let owner = RowPartition::of_body(container, &body)?;
    let expires_seconds =
        (schema.default_ttl_seconds > 0).then(|| now.seconds() + i64::from(schema.default_ttl_seconds));
    let time_for = |row: &Row<'_>| CellTime { written_micros: row.time_above_all(micros(now)), expires_seconds };
    let value_of = |column: &Column| body.view().get(&column.name);

    if schema.statics.iter().any(|column| value_of(column).is_some()) {
        let head = owner.head(transaction)?;
        let mut row = head.row();
        let time = time_for(&row);
        let given = schema.statics.iter().enumerate().filter_map(|(at, column)| Some((at, value_of(column)?)));
        given.for_each(|(at, value)| row.set(at, value, time));
        head.save(transaction, &row)?;
    }

    let shown = stored.clone().map_or(Ok(None), |stored| transaction.visible(container, stored))?;
    let clustering: Vec<_> = schema.clustering.iter().filter_map(value_of).collect();
    let floor_micros = owner.floor_at(transaction, key.bytes())?;
    let stored =
        StoredRow { owner: &owner, key: key.clone(), clustering: Some(&clustering), item: stored, floor_micros, now };
    let mut row = stored.row();
    let time = time_for(&row);
    row.mark(time);
    for (at, column) in schema.regular.iter().enumerate() {
        if value_of(column) != shown.as_ref().and_then(|shown| shown.body().get(&column.name)) {
            row.set(at, value_of(column).unwrap_or(ValueRef::Null), time);
        }
    }
    let saved = stored.save(transaction, &row)?.filter(|saved| !saved.is_hidden());
    saved.ok_or_else(|| crate::Error::Invalid("the row was deleted at the greatest write time there is".into()))
}

/// Deletes a live row for a caller that gave no write time.
pub(crate) fn delete_whole(transaction: &mut Transaction, container: &Arc<Container>, stored: Item) -> Result<()> {
    let now_micros = micros(transaction.now());
    change_stored(transaction, container, stored, |row| row.delete(row.time_above_all(now_micros)))
}

/// Rewrites or erases a stored row whose `decays_at` has come, so that it is no longer due.
pub(crate) fn sweep(transaction: &mut Transaction, container: &Arc<Container>, stored: Item) -> Result<()> {
    change_stored(transaction, container, stored, |_| {})
}

fn micros(time: Instant) -> i64 {
    (time.ticks() / 10) as i64
}
