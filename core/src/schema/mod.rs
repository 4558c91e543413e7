//! The declared columns of a container whose items are rows.
//!
//! A row's body is an ordinary record, so the schema adds only what a record cannot say by itself: which values are
//! allowed, how keys are ordered, and which columns belong to the partition rather than to the row.

mod column_type;
mod conform;
mod order;
mod packed;

use serde::{Deserialize, Serialize};

pub use column_type::{ColumnType, RecordType, map_entries};
pub use packed::{take_signed_varint, take_varint};

use crate::partition::murmur3;
use crate::value::{ValueRef, ordered};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub partition: Vec<Column>,
    pub clustering: Vec<Column>,
    /// Columns with one value for the whole partition.
    pub statics: Vec<Column>,
    pub regular: Vec<Column>,
    /// How long a cell lives if its write does not say; 0 is for ever.
    pub default_ttl_seconds: u32,
    /// How long a delete keeps blocking older writes.
    pub tombstone_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The field of the body.
    pub name: String,
    pub column_type: ColumnType,
    /// Only for a clustering column.
    pub descending: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, column_type: ColumnType) -> Column {
        Column { name: name.into(), column_type, descending: false }
    }
}

impl Schema {
    pub fn partition_columns(&self) -> &[Column] {
        &self.partition
    }

    pub fn clustering_columns(&self) -> &[Column] {
        &self.clustering
    }

    /// The partition columns, then the clustering columns.
    pub fn key_columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.partition.iter().chain(&self.clustering)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.key_columns().chain(&self.statics).chain(&self.regular)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns().find(|column| column.name == name)
    }

    /// The bytes that clients hash: a lone value packed, or each value as a `u16` length, its packed bytes and a zero.
    pub fn pack_partition_key(&self, values: &[ValueRef<'_>]) -> Vec<u8> {
        let mut packed = Vec::with_capacity(32);
        if let ([column], [value]) = (self.partition.as_slice(), values) {
            column.column_type.pack(*value, &mut packed);
            return packed;
        }
        for (column, value) in self.partition.iter().zip(values) {
            let start = packed.len();
            packed.extend_from_slice(&[0, 0]);
            column.column_type.pack(*value, &mut packed);
            let length = (packed.len() - start - 2) as u16;
            packed[start..start + 2].copy_from_slice(&length.to_be_bytes());
            packed.push(0);
        }
        packed
    }

    /// The partition's place on the ring. The least token is kept for the ring's start.
    pub fn token(&self, partition: &[ValueRef<'_>]) -> i64 {
        match murmur3::hash128(&self.pack_partition_key(partition), true).0 as i64 {
            i64::MIN => i64::MAX,
            token => token,
        }
    }

    /// Prefix-free bytes that order the partitions of one token.
    pub fn write_partition_key(&self, values: &[ValueRef<'_>], out: &mut Vec<u8>) {
        ordered::write_bytes(&self.pack_partition_key(values), out);
    }

    /// Prefix-free bytes that order the rows of a partition. Fewer values give a prefix of the whole key.
    /// Each column's bytes start with neither 0 nor 255.
    pub fn write_clustering_key(&self, values: &[ValueRef<'_>], out: &mut Vec<u8>) {
        for (column, value) in self.clustering.iter().zip(values) {
            let start = out.len();
            column.column_type.write_ordered(*value, out);
            if column.descending {
                ordered::invert(&mut out[start..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyed_by(types: &[ColumnType]) -> Schema {
        Schema { partition: types.iter().map(|each| Column::new("k", each.clone())).collect(), ..Schema::default() }
    }

    #[test]
    fn tokens_are_those_that_drivers_compute() {
        assert_eq!(keyed_by(&[ColumnType::Text]).token(&[ValueRef::String("123")]), -7468325962851647638);
        assert_eq!(keyed_by(&[ColumnType::Bytes]).token(&[ValueRef::Bytes(&[0xfe; 8])]), -8927430733708461935);

        let schema = keyed_by(&[ColumnType::I32]);
        let mut keys = [1, 2, 3, 4, 5, 6, 7, 8];
        keys.sort_by_key(|key| schema.token(&[ValueRef::I32(*key)]));
        assert_eq!(keys, [5, 1, 8, 2, 4, 7, 6, 3]);
    }

    #[test]
    fn a_compound_partition_key_frames_each_part() {
        let schema = keyed_by(&[ColumnType::I8, ColumnType::Text]);
        assert_eq!(schema.pack_partition_key(&[ValueRef::I8(7), ValueRef::String("ab")]), b"\0\x01\x07\0\0\x02ab\0");
    }

    #[test]
    fn a_descending_column_reverses_only_itself() {
        let descending = Column { descending: true, ..Column::new("a", ColumnType::Text) };
        let schema = Schema { clustering: vec![descending, Column::new("b", ColumnType::I32)], ..Schema::default() };
        let keys = [("b", -1), ("b", 2), ("ab", 0), ("a", 0), ("", 0)].map(|(a, b)| {
            let mut key = Vec::new();
            schema.write_clustering_key(&[ValueRef::String(a), ValueRef::I32(b)], &mut key);
            key
        });
        assert!(keys.is_sorted());
    }
}
