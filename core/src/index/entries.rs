use byteview::ByteView;

use super::IndexId;
use crate::bytes::{put_sized, take_array, take_sized};
use crate::catalog::{Container, Order};

/// An index entry as an engine returns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: ByteView,
    pub value: ByteView,
}

impl Entry {
    /// What comes before the order key, and the order key.
    #[inline]
    pub(crate) fn split(&self, container: &Container) -> (&[u8], &[u8]) {
        if container.order == Order::Insertion {
            return self.key.split_at(self.key.len() - size_of::<u64>());
        }
        let (key, length) = self.key.split_last_chunk().expect("an entry ends in its order key's length");
        key.split_at(key.len() - usize::from(u16::from_be_bytes(*length)))
    }

    pub fn index_id(key: &[u8]) -> IndexId {
        IndexId::from_be_bytes(take_array(&mut &*key).expect("an entry starts with its index's id"))
    }
}

/// Additions and removals of entries, packed in one buffer. Of two with the same key, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Entries {
    bytes: Vec<u8>,
    count: usize,
}

impl Entries {
    pub fn with_capacity(bytes: usize) -> Entries {
        Entries { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    /// Without a value it is a removal.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        put_sized(&mut self.bytes, key);
        self.bytes.push(value.is_some().into());
        if let Some(value) = value {
            put_sized(&mut self.bytes, value);
        }
        self.count += 1;
    }

    pub fn append(&mut self, later: &Entries) {
        self.bytes.extend_from_slice(&later.bytes);
        self.count += later.count;
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let key = take_sized(&mut rest)?;
            Some((key, if *rest.split_off_first()? == 1 { take_sized(&mut rest) } else { None }))
        })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Ends an entry's key.
#[inline]
pub(crate) fn push_order_key(container: &Container, order_key: &[u8], key: &mut Vec<u8>) {
    key.extend_from_slice(order_key);
    if container.order != Order::Insertion {
        key.extend_from_slice(&(order_key.len() as u16).to_be_bytes());
    }
}
