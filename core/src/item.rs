//! A stored item: system data, then the body.
//!
//! ```text
//! flags | number u64 | version u64 | lsn u64 | hash | partition length | key
//!       | the numbers of an edge's ends | a sidecar, and when it decays | the body's fields
//! ```
//!
//! Fixed numbers are big-endian, and byte strings follow their varint length. The flags say which optional parts exist.

use std::fmt;

use byteview::ByteView;

use crate::bytes::{put_sized, put_varint, take_sized, take_u64, take_varint};
use crate::identity::ID;
use crate::value::{Instant, RecordRef, ValueRef, is_well_formed};
use crate::{Error, Key, Result, Stamp};

const ORDERED_BY_NUMBER: u8 = 1;
const HIDDEN: u8 = 2;
const EDGE: u8 = 4;
const SIDECAR: u8 = 8;
const DECAYS: u8 = 16;

const NUMBER_AT: usize = 1;
const VERSION_AT: usize = 9;
const LSN_AT: usize = 17;
const HASH_AT: usize = 25;

/// Cheap to clone, and read in place.
#[derive(Clone, PartialEq, Eq)]
pub struct Item {
    bytes: ByteView,
    body_at: u32,
    /// Of the stored body, even where a query has cut it down.
    size_bytes: u32,
}

/// What a write puts in an item.
#[derive(Clone, Copy)]
pub(crate) struct Draft<'a> {
    pub body: RecordRef<'a>,
    /// A row's write times and tombstones.
    pub sidecar: &'a [u8],
    /// When the sidecar next changes what the item shows, or can be removed.
    pub decays_at: Option<Instant>,
    /// Kept only for its sidecar: no query, index or feed shows it.
    pub hidden: bool,
    /// The numbers of the vertices that an edge leaves and enters.
    pub ends: Option<(u64, u64)>,
}

impl<'a> Draft<'a> {
    pub fn of(body: RecordRef<'a>) -> Draft<'a> {
        Draft { body, sidecar: &[], decays_at: None, hidden: false, ends: None }
    }
}

struct Header<'a> {
    hash: &'a [u8],
    partition_len: usize,
    key: &'a [u8],
    ends: Option<(u64, u64)>,
    sidecar: &'a [u8],
    decays_at: Option<Instant>,
    body: &'a [u8],
}

impl Header<'_> {
    #[inline]
    fn read(bytes: &[u8]) -> Option<Header<'_>> {
        let rest = &mut bytes.get(HASH_AT..)?;
        let has = |flag: u8| bytes[0] & flag != 0;
        Some(Header {
            hash: take_sized(rest)?,
            partition_len: take_varint(rest)? as usize,
            key: take_sized(rest)?,
            ends: if has(EDGE) { Some((take_u64(rest)?, take_u64(rest)?)) } else { None },
            sidecar: if has(SIDECAR) { take_sized(rest)? } else { &[] },
            decays_at: if has(DECAYS) { Some(Instant::from_millis(take_u64(rest)? as i64)) } else { None },
            body: rest,
        })
    }
}

impl Item {
    pub(crate) fn new(key: &Key, ordered_by_number: bool, number: u64, version: Stamp, draft: Draft<'_>) -> Item {
        let flag = |flag: u8, set: bool| if set { flag } else { 0 };
        let mut bytes = Vec::with_capacity(128 + ValueRef::Record(draft.body).size_bytes());
        bytes.push(
            flag(ORDERED_BY_NUMBER, ordered_by_number)
                | flag(HIDDEN, draft.hidden)
                | flag(EDGE, draft.ends.is_some())
                | flag(SIDECAR, !draft.sidecar.is_empty())
                | flag(DECAYS, draft.decays_at.is_some()),
        );
        bytes.extend_from_slice([number, version.0, 0].map(u64::to_be_bytes).as_flattened());
        put_sized(&mut bytes, key.hash());
        put_varint(&mut bytes, key.partition_len as u64);
        put_sized(&mut bytes, key.bytes());
        if let Some((from, to)) = draft.ends {
            bytes.extend_from_slice([from, to].map(u64::to_be_bytes).as_flattened());
        }
        if !draft.sidecar.is_empty() {
            put_sized(&mut bytes, draft.sidecar);
        }
        if let Some(time) = draft.decays_at {
            bytes.extend_from_slice(&time.millis().to_be_bytes());
        }
        let body_at = bytes.len() as u32;
        draft.body.append_fields(&mut bytes);
        Item { bytes: ByteView::new(&bytes), body_at, size_bytes: bytes.len() as u32 - body_at }
    }

    /// The same version of the item, showing something else.
    pub(crate) fn redrafted(&self, draft: Draft<'_>) -> Item {
        Item::new(&self.key(), self.has(ORDERED_BY_NUMBER), self.number(), self.version(), draft).with_lsn(self.lsn())
    }

    /// Reads what [`Item::as_bytes`] gave an engine.
    #[inline]
    pub fn from_bytes(bytes: ByteView) -> Result<Item> {
        let header = Header::read(&bytes).ok_or_else(|| Error::Corrupt("an item has no whole header".into()))?;
        Ok(Item { body_at: (bytes.len() - header.body.len()) as u32, size_bytes: header.body.len() as u32, bytes })
    }

    /// Like [`Item::from_bytes`], for bytes that no engine vouches for.
    pub(crate) fn from_untrusted(bytes: &[u8]) -> Option<Item> {
        let header = Header::read(bytes)?;
        let is_sound = header.partition_len <= header.key.len() && is_well_formed(header.body);
        Item::from_bytes(ByteView::new(bytes)).ok().filter(|item| is_sound && item.version() < Stamp::END)
    }

    pub fn as_bytes(&self) -> &ByteView {
        &self.bytes
    }

    pub(crate) fn into_bytes(self) -> ByteView {
        self.bytes
    }

    /// With the log number that an engine gave its commit. The bytes are copied only if they are shared.
    pub fn with_lsn(mut self, lsn: u64) -> Item {
        if self.bytes.get_mut().is_none() {
            self = self.detached();
        }
        self.bytes.get_mut().expect("it is unshared")[LSN_AT..HASH_AT].copy_from_slice(&lsn.to_be_bytes());
        self
    }

    /// A copy that keeps no block of the engine alive.
    pub fn detached(&self) -> Item {
        self.moved_to(self.bytes.to_detached())
    }

    /// The same item, in a copy of its bytes.
    pub(crate) fn moved_to(&self, bytes: ByteView) -> Item {
        Item { bytes, ..*self }
    }

    pub(crate) fn sized_as(self, whole: &Item) -> Item {
        Item { size_bytes: whole.size_bytes, ..self }
    }

    #[inline]
    pub fn body(&self) -> RecordRef<'_> {
        RecordRef::from_encoded_fields(self.body_bytes())
    }

    #[inline]
    pub(crate) fn body_bytes(&self) -> &[u8] {
        &self.bytes[self.body_at as usize..]
    }

    pub fn id(&self) -> ValueRef<'_> {
        self.body().get(ID).unwrap_or(ValueRef::Null)
    }

    /// The size of the body.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.size_bytes as usize
    }

    /// Unique in the account, below 2^60, rising with time, and kept until the item is deleted.
    #[inline]
    pub fn number(&self) -> u64 {
        self.u64_at(NUMBER_AT)
    }

    /// Differs after every write, and tells the time of the last.
    #[inline]
    pub fn version(&self) -> Stamp {
        Stamp(self.u64_at(VERSION_AT))
    }

    /// Whether this version created the item.
    pub fn is_first_version(&self) -> bool {
        self.number() == self.version().0
    }

    /// The number of its last write in its range's log; zero until that write is committed.
    pub fn lsn(&self) -> u64 {
        self.u64_at(LSN_AT)
    }

    pub fn key(&self) -> Key {
        let header = self.header();
        Key { hash: header.hash.into(), bytes: header.key.into(), partition_len: header.partition_len }
    }

    pub fn hash(&self) -> &[u8] {
        self.header().hash
    }

    pub fn key_bytes(&self) -> &[u8] {
        self.header().key
    }

    pub fn partition_bytes(&self) -> &[u8] {
        let header = self.header();
        &header.key[..header.partition_len]
    }

    /// Where the item stands in its container's order: its number, or its key.
    #[inline]
    pub fn order_key(&self) -> &[u8] {
        if self.has(ORDERED_BY_NUMBER) { &self.bytes[NUMBER_AT..VERSION_AT] } else { self.key_bytes() }
    }

    /// For an edge, the numbers of the vertices that it leaves and enters.
    #[inline]
    pub fn ends(&self) -> Option<(u64, u64)> {
        if self.has(EDGE) { self.header().ends } else { None }
    }

    /// A tombstone, a partition head or a conflict. Engines store and log it, and count it nowhere.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.has(HIDDEN)
    }

    pub(crate) fn sidecar(&self) -> &[u8] {
        self.header().sidecar
    }

    #[inline]
    pub(crate) fn decays_at(&self) -> Option<Instant> {
        if self.has(DECAYS) { self.header().decays_at } else { None }
    }

    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.bytes[0] & flag != 0
    }

    #[inline]
    fn u64_at(&self, at: usize) -> u64 {
        take_u64(&mut &self.bytes[at..]).expect("the header was checked")
    }

    #[inline]
    fn header(&self) -> Header<'_> {
        Header::read(&self.bytes).expect("the header was checked")
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Item").field("version", &self.version().0).field("body", &self.body()).finish()
    }
}
