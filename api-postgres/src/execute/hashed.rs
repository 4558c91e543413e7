//! The hashed side of a join. Its rows lie side by side in the order of their arrival, so a left side that comes in the
//! same order, as a table with the same distribution column does, reads them without missing the processor's cache.

use std::hash::BuildHasher;

use orrery_core::{Budget, Memory};

use crate::error::Result;
use crate::types::Datum;

const NONE: u32 = u32::MAX;
/// A row's end in the keys, its link, and up to four buckets.
const ROW_BYTES: usize = size_of::<(usize, u32)>() + 4 * size_of::<(u32, u32)>();

pub struct Hashed {
    width: usize,
    values: Vec<Datum>,
    keys: Vec<u8>,
    /// For each row: where its key ends, and the next row with that key.
    rows: Vec<(usize, u32)>,
    /// Half of a key's hash, and its first row. A key that finds its bucket taken has the next that is free.
    buckets: Vec<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
    memory: Memory,
}

impl Hashed {
    pub fn new(width: usize, budget: &Budget) -> Hashed {
        let (values, keys, rows, buckets, hasher) = Default::default();
        Hashed { width, values, keys, rows, buckets, hasher, memory: budget.memory() }
    }

    pub fn push(&mut self, key: &[u8], values: impl Iterator<Item = Datum>) -> Result<()> {
        let start = self.values.len();
        self.values.extend(values);
        self.keys.extend_from_slice(key);
        self.rows.push((self.keys.len(), NONE));
        let bytes = ROW_BYTES + key.len() + self.values[start..].iter().map(Datum::size_bytes).sum::<usize>();
        Ok(self.memory.grow(if self.rows.len() < NONE as usize { bytes } else { usize::MAX })?)
    }

    /// Makes it ready for look-ups.
    pub fn indexed(mut self) -> Hashed {
        self.buckets = vec![(0, NONE); (self.rows.len() * 3 / 2 + 1).next_power_of_two()];
        for row in (0..self.rows.len()).rev() {
            let (bucket, check) = self.bucket_of(self.key(row));
            self.rows[row].1 = std::mem::replace(&mut self.buckets[bucket], (check, row as u32)).1;
        }
        self
    }

    #[inline]
    pub fn first(&self, key: &[u8]) -> Option<usize> {
        some(self.buckets[self.bucket_of(key).0].1)
    }

    /// Its values, and the next row with its key.
    #[inline]
    pub fn row(&self, row: usize) -> (&[Datum], Option<usize>) {
        (&self.values[row * self.width..][..self.width], some(self.rows[row].1))
    }

    #[inline]
    fn key(&self, row: usize) -> &[u8] {
        &self.keys[row.checked_sub(1).map_or(0, |before| self.rows[before].0)..self.rows[row].0]
    }

    /// The bucket that the key has, or would have.
    #[inline]
    fn bucket_of(&self, key: &[u8]) -> (usize, u32) {
        let (hash, mask) = (self.hasher.hash_one(key), self.buckets.len() - 1);
        let (mut bucket, check) = (hash as usize & mask, (hash >> 32) as u32);
        loop {
            let (known, row) = self.buckets[bucket];
            if row == NONE || known == check && (key.is_empty() || self.key(row as usize) == key) {
                return (bucket, check);
            }
            bucket = (bucket + 1) & mask;
        }
    }
}

#[inline]
fn some(row: u32) -> Option<usize> {
    (row != NONE).then_some(row as usize)
}
