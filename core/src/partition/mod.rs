//! Partition hashes, and the ranges that a container's hashes are cut into.
//!
//! A hash is bytes that sort below `FF`. An item keeps its hash and never a range's id, so a split changes only the
//! catalog.

pub(crate) mod murmur3;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::ByteRange;
use crate::value::ValueRef;

pub type PartitionHash = SmallVec<[u8; 16]>;
pub type RangeId = u32;

/// How a partition key becomes a hash. Clients route by these, so they follow the published definitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Partitioner {
    /// A 32-bit hash of the whole key, followed by the key.
    HashV1,
    /// A 126-bit hash of each component, joined, so that a prefix of the key is a prefix of the hash.
    #[default]
    HashV2,
    /// The 64-bit token of a container with a schema.
    Token,
}

const UNDEFINED: u8 = 0;
const NULL: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const NUMBER: u8 = 5;
const STRING: u8 = 8;
const V1_STRING_LIMIT: usize = 100;
const TOKEN_LEAD: u8 = 0x10;
pub(crate) const TOKEN_HASH_BYTES: usize = 9;

/// The hash of plain components under [`Partitioner::HashV2`].
pub fn hash_v2(components: &[Option<ValueRef<'_>>]) -> PartitionHash {
    let mut hash = PartitionHash::new();
    for component in components {
        let mut input = SmallVec::new();
        write_for_hashing(*component, 0xff, &mut input);
        let (low, high) = murmur3::hash128(&input, false);
        hash.extend_from_slice(&(u128::from(high & u64::MAX >> 2) << 64 | u128::from(low)).to_be_bytes());
    }
    hash
}

/// The hash of plain components under [`Partitioner::HashV1`].
pub fn hash_v1(components: &[Option<ValueRef<'_>>]) -> PartitionHash {
    let components = components.iter().map(|component| match component {
        Some(ValueRef::String(text)) => {
            let mut units = 0;
            let end = text.find(|char: char| {
                units += char.len_utf16();
                units > V1_STRING_LIMIT
            });
            Some(ValueRef::String(&text[..end.unwrap_or(text.len())]))
        }
        other => *other,
    });
    let mut input = SmallVec::new();
    components.clone().for_each(|component| write_for_hashing(component, 0, &mut input));
    let mut hash = PartitionHash::new();
    write_v1_number(murmur3::hash32(&input).into(), &mut hash);
    for component in components {
        match (component, component.and_then(ValueRef::as_f64)) {
            (_, Some(number)) => write_v1_number(number, &mut hash),
            (Some(ValueRef::String(text)), _) => {
                hash.push(STRING);
                hash.extend(text.bytes().take(V1_STRING_LIMIT + 1).map(|byte| byte + 1));
                hash.extend((text.len() <= V1_STRING_LIMIT).then_some(0));
            }
            _ => hash.push(type_byte(component)),
        }
    }
    hash
}

/// The hash of a token under [`Partitioner::Token`].
pub fn hash_of_token(token: i64) -> PartitionHash {
    std::iter::once(TOKEN_LEAD).chain((token as u64 ^ 1 << 63).to_be_bytes()).collect()
}

fn type_byte(component: Option<ValueRef<'_>>) -> u8 {
    match component {
        Some(ValueRef::Null) => NULL,
        Some(ValueRef::Bool(false)) => FALSE,
        Some(ValueRef::Bool(true)) => TRUE,
        Some(ValueRef::String(_)) => STRING,
        Some(value) if value.is_number() => NUMBER,
        _ => UNDEFINED,
    }
}

fn write_for_hashing(component: Option<ValueRef<'_>>, terminator: u8, out: &mut SmallVec<[u8; 128]>) {
    out.push(type_byte(component));
    if let Some(ValueRef::String(text)) = component {
        out.extend_from_slice(text.as_bytes());
        out.push(terminator);
    } else if let Some(number) = component.and_then(ValueRef::as_f64) {
        out.extend_from_slice(&number.to_le_bytes());
    }
}

/// Eight bits of the ordered number, then seven to a byte, with the low bit set while more follow.
fn write_v1_number(number: f64, out: &mut PartitionHash) {
    let bits = number.to_bits();
    let mut ordered = if bits >> 63 == 0 { bits ^ 1 << 63 } else { bits.wrapping_neg() };
    out.extend_from_slice(&[NUMBER, (ordered >> 56) as u8]);
    ordered <<= 8;
    loop {
        let seven_bits = (ordered >> 56) as u8 & !1;
        ordered <<= 7;
        out.push(seven_bits | u8::from(ordered != 0));
        if ordered == 0 {
            return;
        }
    }
}

/// The hash space is measured in this many equal parts, whatever the partitioner.
const WHOLE: u64 = 1 << 32;

/// A contiguous part of a container's hashes, with a change log of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashRange {
    pub id: RangeId,
    /// The first hash in the range; empty for the first range.
    #[serde(with = "hex")]
    pub start: Vec<u8>,
    /// The first hash after the range; `FF` for the last range.
    #[serde(with = "hex")]
    pub end: Vec<u8>,
    /// The retired ranges that this one was split from, the oldest first.
    pub parents: Vec<RangeId>,
    parts: (u64, u64),
}

impl HashRange {
    pub fn even(partitioner: Partitioner, count: u32) -> Vec<HashRange> {
        let part = |at: u32| u64::from(at) * WHOLE / u64::from(count);
        (0..count).map(|id| HashRange::new(partitioner, id, (part(id), part(id + 1)), Vec::new())).collect()
    }

    pub(crate) fn split(&self, partitioner: Partitioner, first_id: RangeId) -> Option<[HashRange; 2]> {
        let (from, to) = self.parts;
        let middle = from.midpoint(to);
        let parents = [self.parents.as_slice(), &[self.id]].concat();
        (from < middle).then(|| {
            [
                HashRange::new(partitioner, first_id, (from, middle), parents.clone()),
                HashRange::new(partitioner, first_id + 1, (middle, to), parents),
            ]
        })
    }

    fn new(partitioner: Partitioner, id: RangeId, parts: (u64, u64), parents: Vec<RangeId>) -> HashRange {
        let boundary = |part: u64| match (part, partitioner) {
            (0, _) => Vec::new(),
            (WHOLE, _) => vec![0xff],
            (_, Partitioner::HashV1) => {
                let mut hash = PartitionHash::new();
                write_v1_number(part as f64, &mut hash);
                hash.into_vec()
            }
            (_, Partitioner::HashV2) => (u128::from(part) << 94).to_be_bytes().to_vec(),
            (_, Partitioner::Token) => hash_of_token((part << 32 ^ 1 << 63) as i64).into_vec(),
        };
        HashRange { id, start: boundary(parts.0), end: boundary(parts.1), parents, parts }
    }

    pub fn contains(&self, hash: &[u8]) -> bool {
        self.start.as_slice() <= hash && hash < self.end.as_slice()
    }

    pub fn hashes(&self) -> ByteRange {
        ByteRange { start: self.start.clone(), end: Some(self.end.clone()) }
    }
}
