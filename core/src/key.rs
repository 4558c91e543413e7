//! An item's key, which is a function of its body: the partition key, then the id.
//!
//! | Container | Key bytes |
//! |---|---|
//! | without a schema | the ordered partition values, the ordered id |
//! | with a schema | the token, the partition columns, `01`, the clustering columns (`00` for the partition's head) |
//!
//! Partition values are taken in their plain form, so that an API which lacks their type can still name the partition.
//! In a container with a schema the id is derived: the clustering columns, or the partition columns if it has none.

use smallvec::SmallVec;

use crate::catalog::{Container, Order};
use crate::identity::ID;
use crate::partition::{self, PartitionHash, Partitioner};
use crate::schema::Schema;
use crate::value::{ClassOrder, Path, Record, RecordRef, Value, ValueCow, ValueRef, ordered};
use crate::{ByteRange, Error, Result};

pub type KeyBytes = SmallVec<[u8; 48]>;

/// Where the key decides the order it cannot be shortened. This leaves room for an index term under the engine's limit.
pub(crate) const MAX_ORDERED_KEY_BYTES: usize = 60_000;
/// Longer index terms are cut, and longer keys and unique terms are replaced by a digest.
pub(crate) const MAX_TERM_BYTES: usize = 512;
/// A first byte that no class has.
const NEGATIVE_ZERO: u8 = 0x81;
const HEAD: u8 = 0;
const ROW: u8 = 1;

/// A logical partition, or all those that share the first values of a hierarchical key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    hash: PartitionHash,
    bytes: KeyBytes,
    complete: bool,
}

impl Partition {
    /// Empty in a container without a partition key.
    pub fn hash(&self) -> &[u8] {
        &self.hash
    }

    /// What the keys of its items start with.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// The keys of its items, for a container in key or token order.
    pub fn keys(&self) -> ByteRange {
        ByteRange::prefix(&self.bytes)
    }

    /// The key of the hidden item that holds what belongs to a partition of rows as a whole. It sorts before the rows.
    pub fn head_key(&self) -> Key {
        self.key_with(&[HEAD])
    }

    /// What the keys of its rows start with, before their clustering columns.
    pub fn row_prefix(&self) -> Vec<u8> {
        [self.bytes(), &[ROW]].concat()
    }

    fn key_with(&self, rest: &[u8]) -> Key {
        let mut bytes = self.bytes.clone();
        bytes.extend_from_slice(rest);
        Key { hash: self.hash.clone(), bytes, partition_len: self.bytes.len() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) hash: PartitionHash,
    pub(crate) bytes: KeyBytes,
    pub(crate) partition_len: usize,
}

impl Key {
    pub fn hash(&self) -> &[u8] {
        &self.hash
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn partition_bytes(&self) -> &[u8] {
        &self.bytes[..self.partition_len]
    }
}

impl Container {
    /// The partition with these values, `None` standing for a missing field. Fewer values than the key has paths give
    /// a prefix. Where the path is the id's, pass the id itself, not its text.
    pub fn partition(&self, values: &[Option<ValueRef<'_>>]) -> Result<Partition> {
        let complete = values.len() == self.partition_key.len();
        if values.len() > self.partition_key.len() || !complete && self.partitioner != Partitioner::HashV2 {
            let expected = self.partition_key.len();
            return Err(Error::Invalid(format!("the partition key has {expected} parts, not {}", values.len())));
        }
        if let Some(schema) = &self.schema {
            let columns = conform(schema, &self.partition_record(values))?;
            return row_partition(schema, columns.view());
        }
        let plain: SmallVec<[Option<ValueCow<'_>>; 3]> =
            values.iter().map(|value| value.map(ValueRef::plain)).collect();
        let mut components = SmallVec::<[Option<ValueRef<'_>>; 3]>::new();
        let mut bytes = KeyBytes::new();
        let mut term = Vec::new();
        for (path, value) in self.partition_key.iter().zip(&plain) {
            let component = match value.as_ref().map(ValueCow::view) {
                Some(ValueRef::Sequence(_)) if !path.is_id() => return Err(array_in_partition_key(path)),
                Some(ValueRef::Record(_) | ValueRef::Sequence(_)) => None,
                component => component,
            };
            let is_float = matches!(component, Some(ValueRef::F32(_) | ValueRef::F64(_)));
            if is_float && component.is_some_and(is_negative_zero) && self.parts_zeros(path) {
                bytes.push(NEGATIVE_ZERO);
                components.push(component);
                continue;
            }
            term.clear();
            ordered::write_key(component, &ClassOrder::DEFAULT, false, &mut term);
            bytes.extend_from_slice(self.fit(&mut term));
            components.push(component.map(without_negative_zero));
        }
        Ok(Partition {
            hash: if values.is_empty() { PartitionHash::new() } else { self.hash(&components) },
            bytes,
            complete,
        })
    }

    /// Whether `-0.0` at this path of the key names another partition than zero. Equal ids must stay one key.
    pub fn parts_zeros(&self, path: &Path) -> bool {
        self.hashes_signed_zeros && self.order == Order::Insertion && !path.is_id()
    }

    pub fn partition_of(&self, body: RecordRef<'_>) -> Result<Partition> {
        if let Some(schema) = &self.schema {
            return row_partition(schema, body);
        }
        let mut values = SmallVec::<[Option<ValueRef<'_>>; 3]>::new();
        for path in &self.partition_key {
            if path.0.len() > 1 && path.reach(body, &mut |_| {}) {
                return Err(array_in_partition_key(path));
            }
            values.push(path.get(body));
        }
        self.partition(&values)
    }

    /// The key of the item with these partition values and this id.
    pub fn key(&self, partition: &[Option<ValueRef<'_>>], id: ValueRef<'_>) -> Result<Key> {
        if self.schema.is_some() {
            return self.key_of(self.complete_row(self.partition_record(partition).with(ID, id).view())?.view());
        }
        self.key_in(&self.partition(partition)?, id)
    }

    /// The key of a body. In a container with a schema, the body must already have the columns' types.
    pub fn key_of(&self, body: RecordRef<'_>) -> Result<Key> {
        let partition = self.partition_of(body)?;
        match &self.schema {
            Some(schema) => self.row_key(&partition, &key_columns(clustering_names(schema), body)?),
            None => self.key_in(&partition, body.get(ID).ok_or_else(|| Error::Invalid("the item has no id".into()))?),
        }
    }

    /// The key of a row, from all its clustering values in their columns' types.
    pub fn row_key(&self, partition: &Partition, clustering: &[ValueRef<'_>]) -> Result<Key> {
        let schema = self.schema.as_ref().ok_or_else(|| Error::Invalid("the container has no columns".into()))?;
        let mut rest = vec![ROW];
        schema.write_clustering_key(clustering, &mut rest);
        checked(partition.key_with(&rest))
    }

    pub(crate) fn key_in(&self, partition: &Partition, id: ValueRef<'_>) -> Result<Key> {
        if !partition.complete {
            return Err(Error::Invalid("an item is named by all parts of its partition key".into()));
        }
        let mut term = Vec::with_capacity(48);
        ordered::write(id, &ClassOrder::DEFAULT, &mut term);
        let mut key = partition.key_with(self.fit(&mut term));
        if self.partition_key.is_empty() {
            key.hash = self.hash(&[Some(without_negative_zero(id.plain().view()))]);
        }
        checked(key)
    }

    /// A body that another API wrote, with the columns' types, and with its id and key columns filled from each other.
    pub(crate) fn complete_row(&self, body: RecordRef<'_>) -> Result<Record> {
        let schema = self.schema.as_ref().expect("only a container with a schema has rows");
        let mut row = body.to_record();
        let Some(id) = row.remove(ID) else {
            let row = conform(schema, &row)?;
            return with_row_id(schema, row);
        };
        let names = id_names(schema);
        let parts = match id {
            Value::Sequence(parts) if names.len() > 1 => parts,
            id => vec![id],
        };
        let mut row = conform(schema, &row)?;
        let from_id = conform(schema, &names.iter().copied().zip(parts).collect());
        for name in names {
            match (row.get(name).filter(|value| **value != Value::Null), from_id.as_ref().map(|id| id.get(name))) {
                (None, Ok(Some(part))) => row.set(name, part.clone()),
                (None, Err(error)) => return Err(error.clone()),
                (Some(value), Ok(Some(part))) if value == part => {}
                _ => return Err(column_violation(format!("the id does not agree with the key column '{name}'"))),
            }
        }
        with_row_id(schema, row)
    }

    fn partition_record(&self, values: &[Option<ValueRef<'_>>]) -> Record {
        let fields = self.partition_key.iter().zip(values);
        fields.filter_map(|(path, value)| Some((path.0[0].as_str(), value.as_ref()?.to_value()))).collect()
    }

    fn hash(&self, components: &[Option<ValueRef<'_>>]) -> PartitionHash {
        match self.partitioner {
            Partitioner::HashV1 => partition::hash_v1(components),
            Partitioner::HashV2 | Partitioner::Token => partition::hash_v2(components),
        }
    }

    fn fit<'a>(&self, term: &'a mut Vec<u8>) -> &'a [u8] {
        if self.order == Order::Insertion {
            shorten(term);
        }
        term
    }
}

fn is_negative_zero(value: ValueRef<'_>) -> bool {
    value.as_f64().is_some_and(|number| number.to_bits() == (-0.0_f64).to_bits())
}

/// Equal keys must have equal hashes.
fn without_negative_zero(value: ValueRef<'_>) -> ValueRef<'_> {
    if is_negative_zero(value) { ValueRef::I32(0) } else { value }
}

/// Replaces a long term by a digest, under a first byte that no class has.
pub(crate) fn shorten(term: &mut Vec<u8>) {
    if term.len() > MAX_TERM_BYTES {
        let digest = ring::digest::digest(&ring::digest::SHA256, term);
        term.clear();
        term.push(0x80);
        term.extend_from_slice(digest.as_ref());
    }
}

/// Puts the id, derived from the key columns, in front of a row's other fields.
fn with_row_id(schema: &Schema, mut row: Record) -> Result<Record> {
    let id = match key_columns(id_names(schema).into_iter(), row.view())?.as_slice() {
        [only] => only.to_value(),
        parts => Value::Sequence(parts.iter().map(|part| part.to_value()).collect()),
    };
    row.0.insert(0, (ID.into(), id));
    Ok(row)
}

fn row_partition(schema: &Schema, body: RecordRef<'_>) -> Result<Partition> {
    let values = key_columns(partition_names(schema), body)?;
    let hash = partition::hash_of_token(schema.token(&values));
    let mut bytes = hash.to_vec();
    schema.write_partition_key(&values, &mut bytes);
    if bytes.len() >= MAX_ORDERED_KEY_BYTES {
        return Err(key_too_large());
    }
    Ok(Partition { hash, bytes: bytes.into(), complete: true })
}

pub(crate) fn partition_names(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.partition_columns().iter().map(|column| column.name.as_str())
}

fn clustering_names(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.clustering_columns().iter().map(|column| column.name.as_str())
}

fn id_names(schema: &Schema) -> SmallVec<[&str; 4]> {
    let clustering: SmallVec<_> = clustering_names(schema).collect();
    if clustering.is_empty() { partition_names(schema).collect() } else { clustering }
}

fn key_columns<'a, 'n>(
    names: impl Iterator<Item = &'n str>,
    body: RecordRef<'a>,
) -> Result<SmallVec<[ValueRef<'a>; 4]>> {
    let value = |name| body.get(name).filter(|value| *value != ValueRef::Null);
    names
        .map(|name| value(name).ok_or_else(|| column_violation(format!("the key column '{name}' has no value"))))
        .collect()
}

fn conform(schema: &Schema, record: &Record) -> Result<Record> {
    schema.conform(record.view()).map_err(column_violation)
}

pub(crate) fn column_violation(reason: String) -> Error {
    Error::RuleViolation { rule: "column types".into(), reason }
}

fn array_in_partition_key(path: &Path) -> Error {
    Error::Invalid(format!("the partition key {path} cannot be in an array or be one"))
}

fn checked(key: Key) -> Result<Key> {
    if key.bytes.len() > MAX_ORDERED_KEY_BYTES { Err(key_too_large()) } else { Ok(key) }
}

fn key_too_large() -> Error {
    Error::TooLarge(format!("an item's key may take {MAX_ORDERED_KEY_BYTES} bytes at most"))
}
