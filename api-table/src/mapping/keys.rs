//! The two string keys of an entity, in a container of any key shape.
//!
//! | The container's partition key | PartitionKey |
//! |---|---|
//! | none | the empty string |
//! | one path | the value there, as the text of an id: `eu`, `~int(7)` |
//! | several paths | the text of their sequence: `~seq(str(eu),int(7))` |
//!
//! An empty record stands for a missing value. The RowKey is the text of the id.

use orrery_core::Key;
use orrery_core::catalog::Container;
use orrery_core::identity::{ID, text_to_id};
use orrery_core::value::{Path, Record, RecordRef, Value, ValueCow, ValueRef};

use super::PARTITION_KEY;
use crate::error::{Code, Error, Result};
use crate::wire::resource::Keys;

const MISSING: ValueRef<'static> = ValueRef::Record(RecordRef::EMPTY);

/// Whether a stored field shows as a key and not as a property.
pub fn is_key_field(table: &Container, name: &str) -> bool {
    name == ID || name == PARTITION_KEY && matches!(&table.partition_key[..], [Path(path)] if *path == [PARTITION_KEY])
}

pub fn may_be_escaped(key: &str) -> bool {
    key.starts_with('~')
}

/// The value whose text is the PartitionKey.
pub(super) fn partition_value<'a>(table: &Container, body: RecordRef<'a>) -> ValueCow<'a> {
    let part = |path: &Path| path.get(body).unwrap_or(MISSING);
    match &table.partition_key[..] {
        [] => ValueRef::String("").into(),
        [path] => part(path).into(),
        paths => Value::Sequence(paths.iter().map(|path| part(path).to_value()).collect()).into(),
    }
}

/// The value at each path of a container's partition key.
pub struct PartitionValues(Vec<Option<Value>>);

impl PartitionValues {
    pub fn parse(table: &Container, partition_key: &str) -> Result<Self> {
        let parts = match (table.partition_key.len(), text_to_id(partition_key)) {
            (0, _) if partition_key.is_empty() => Vec::new(),
            (0, _) => return Err(misfit("The table has no partition key, so the PartitionKey must be empty.")),
            (1, value) => vec![value],
            (count, Value::Sequence(parts)) if parts.len() == count => parts,
            (count, _) => {
                return Err(misfit(format!("The table's PartitionKey has {count} parts: write ~seq(str(a),int(1)).")));
            }
        };
        Ok(Self(parts.into_iter().map(|part| (part != Value::Record(Record::new())).then_some(part)).collect()))
    }

    pub fn views(&self) -> Vec<Option<ValueRef<'_>>> {
        self.0.iter().map(|part| part.as_ref().map(Value::view)).collect()
    }
}

/// An entity's keys as stored values.
pub struct Identity {
    pub(super) partition: PartitionValues,
    pub(super) id: Value,
    pub key: Key,
}

impl Identity {
    /// Fails if no item of this container can have these keys.
    pub fn of(table: &Container, keys: &Keys) -> Result<Self> {
        let (partition, id) = (PartitionValues::parse(table, &keys.partition)?, text_to_id(&keys.row));
        let key = table.key(&partition.views(), id.view())?;
        Ok(Self { partition, id, key })
    }
}

pub(super) fn misfit(reason: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, reason)
}
