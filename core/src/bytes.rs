//! Reading and writing the pieces of the core's binary formats. A `take_*` advances its slice, or finds it too short.

use std::ops::Bound;

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut number = u64::from(first & 0x7f);
    for shift in (7..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[inline]
pub(crate) fn put_sized(out: &mut Vec<u8>, payload: &[u8]) {
    put_varint(out, payload.len() as u64);
    out.extend_from_slice(payload);
}

#[inline]
pub(crate) fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_varint(bytes)?).ok()?;
    bytes.split_off(..length)
}

#[inline]
pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (array, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*array)
}

#[inline]
pub(crate) fn take_u64(bytes: &mut &[u8]) -> Option<u64> {
    take_array(bytes).map(u64::from_be_bytes)
}

/// The least bytes that sort after everything that starts with `prefix`; nothing if there are none.
pub(crate) fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != 0xff)?;
    let mut after = prefix[..=last].to_vec();
    after[last] += 1;
    Some(after)
}

/// The keys from `start` up to, but without, `end`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ByteRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl ByteRange {
    pub const ALL: ByteRange = ByteRange { start: Vec::new(), end: None };
    pub const EMPTY: ByteRange = ByteRange { start: Vec::new(), end: Some(Vec::new()) };

    pub fn prefix(prefix: &[u8]) -> ByteRange {
        ByteRange { start: prefix.to_vec(), end: after_prefix(prefix) }
    }

    /// From the keys that start with `prefix`, or from those after them, to the end.
    pub fn from_prefix(prefix: &[u8], inclusive: bool) -> ByteRange {
        let start = if inclusive { Some(prefix.to_vec()) } else { after_prefix(prefix) };
        start.map_or(ByteRange::EMPTY, |start| ByteRange { start, end: None })
    }

    /// From the start up to the keys that start with `prefix`, with or without them.
    pub fn to_prefix(prefix: &[u8], inclusive: bool) -> ByteRange {
        ByteRange { start: Vec::new(), end: if inclusive { after_prefix(prefix) } else { Some(prefix.to_vec()) } }
    }

    pub fn is_empty(&self) -> bool {
        self.end.as_ref().is_some_and(|end| *end <= self.start)
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.starts_by(key) && self.end.as_deref().is_none_or(|end| key < end)
    }

    /// Whether `key` is at or after the start.
    #[inline]
    pub fn starts_by(&self, key: &[u8]) -> bool {
        // An empty vector points at no memory, on which a vectorised `memcmp` stalls for some 100 ns.
        self.start.is_empty() || self.start.as_slice() <= key
    }

    pub fn intersect(mut self, other: &ByteRange) -> ByteRange {
        if other.start > self.start {
            self.start.clone_from(&other.start);
        }
        if other.end.is_some() && (self.end.is_none() || other.end < self.end) {
            self.end.clone_from(&other.end);
        }
        self
    }

    /// The same range among the keys that start with `prefix`.
    pub fn under(&self, prefix: &[u8]) -> ByteRange {
        let end = self.end.as_ref().map(|end| [prefix, end].concat()).or_else(|| after_prefix(prefix));
        ByteRange { start: [prefix, &self.start].concat(), end }
    }

    /// What a scan of prefix-free keys still has to visit once it has reached `key`.
    pub(crate) fn remaining(key: &[u8], again: bool, reverse: bool) -> ByteRange {
        if reverse { ByteRange::to_prefix(key, again) } else { ByteRange::from_prefix(key, again) }
    }

    pub fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (Bound::Included(&self.start), self.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded))
    }
}
