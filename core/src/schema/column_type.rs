use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::value::{Record, Value, ValueRef};

/// What a column holds. An atom's type may also hold [`crate::value::Tag::Empty`].
///
/// A collection or record that is not `frozen` keeps a write time for each element.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ColumnType {
    Ascii,
    Text,
    Bytes,
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// An `I64` that is changed by adding to it.
    Counter,
    BigInt,
    Decimal,
    F32,
    F64,
    /// To the millisecond.
    Instant,
    Date,
    Time,
    Duration,
    Uuid,
    /// A UUID of version 1.
    TimeUuid,
    Inet,
    /// A sequence.
    List {
        element: Arc<ColumnType>,
        frozen: bool,
    },
    /// A sorted sequence without repeats.
    Set {
        element: Arc<ColumnType>,
        frozen: bool,
    },
    /// Sorted by key: a record if the keys are strings, and otherwise a sequence of pairs.
    Map {
        key: Arc<ColumnType>,
        value: Arc<ColumnType>,
        frozen: bool,
    },
    /// A sequence, which may hold nulls and may stop early.
    Tuple(Arc<[ColumnType]>),
    /// A record with its fields in the declared order, which may hold nulls and may stop early.
    Record {
        shape: Arc<RecordType>,
        frozen: bool,
    },
    /// A sequence of a fixed length.
    Vector {
        element: Arc<ColumnType>,
        dimensions: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordType {
    pub database: String,
    pub name: String,
    pub fields: Vec<(String, ColumnType)>,
}

impl RecordType {
    /// The record whose first fields are `values`.
    pub fn assemble(&self, values: impl IntoIterator<Item = Value>) -> Value {
        Value::Record(self.fields.iter().map(|(name, _)| name.as_str()).zip(values).collect())
    }
}

impl ColumnType {
    pub fn is_string(&self) -> bool {
        matches!(self, ColumnType::Ascii | ColumnType::Text)
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, ColumnType::List { .. } | ColumnType::Set { .. } | ColumnType::Map { .. })
    }

    /// Whether each element is a cell of its own.
    pub fn is_multi_cell(&self) -> bool {
        use ColumnType::*;
        matches!(self, List { frozen, .. } | Set { frozen, .. } | Map { frozen, .. } | Record { frozen, .. } if !frozen)
    }

    /// The set of these elements, in this type's order.
    pub fn set_of(&self, mut elements: Vec<Value>) -> Value {
        elements.sort_by(|left, right| self.compare(left.view(), right.view()));
        elements.dedup_by(|left, right| self.compare(left.view(), right.view()).is_eq());
        Value::Sequence(elements)
    }

    /// The map of these entries, whose keys have this type. The last entry of a key wins.
    pub fn map_of(&self, mut entries: Vec<(Value, Value)>) -> Value {
        entries.reverse();
        entries.sort_by(|left, right| self.compare(left.0.view(), right.0.view()));
        entries.dedup_by(|left, right| self.compare(left.0.view(), right.0.view()).is_eq());
        if !self.is_string() {
            return Value::Sequence(entries.into_iter().map(|(key, value)| vec![key, value].into()).collect());
        }
        let fields = entries.into_iter().map(|(key, value)| (key.as_str().unwrap_or_default().into(), value));
        Value::Record(Record(fields.collect()))
    }
}

/// The keys and values of a map in either of its forms.
pub fn map_entries(map: ValueRef<'_>) -> impl Iterator<Item = (ValueRef<'_>, ValueRef<'_>)> {
    let fields = map.as_record().into_iter().flatten().map(|(name, value)| (ValueRef::String(name), value));
    let pairs = map.as_sequence().into_iter().flatten().filter_map(|pair| {
        let mut parts = pair.as_sequence()?.iter();
        parts.next().zip(parts.next())
    });
    fields.chain(pairs)
}

impl<'a> ValueRef<'a> {
    /// The elements of a sequence, or the values of a record.
    pub fn parts(self) -> impl Iterator<Item = ValueRef<'a>> + Clone {
        let elements = self.as_sequence().into_iter().flatten();
        elements.chain(self.as_record().into_iter().flatten().map(|(_, value)| value))
    }
}
