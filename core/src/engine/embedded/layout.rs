//! What is kept where in fjall. `docs/disk-format.md` has the table.
//!
//! Outside `meta` every key starts with its container's id, so creating or dropping a container is one small commit.

use byteview::ByteView;
use smallvec::SmallVec;

use super::items::is_large;
use crate::bytes::{put_sized, put_varint, take_sized, take_u64, take_varint};
use crate::catalog::ContainerId;
use crate::engine::{Change, Stats, Subject, SubjectKind};
use crate::index::{BY_POSITION, Entries, IndexId};
use crate::partition::RangeId;
use crate::{ByteRange, Error, Item, Result, Stamp};

/// fjall's keyspaces.
#[derive(Clone, Copy)]
pub(super) enum Space {
    /// Order key to item, or to a [pointer](super::items).
    Items,
    /// What is only looked up: the numbers of keys, claims and receipts.
    Keys,
    /// The change log, and the versions of small items that it superseded.
    Log,
    /// Large items by version, superseded or not.
    Large,
    Meta,
}

impl Space {
    pub const ALL: [Space; 5] = [Space::Items, Space::Keys, Space::Log, Space::Large, Space::Meta];
}

pub(super) type PerSpace<T> = [T; Space::ALL.len()];

/// A key in every keyspace that means nothing.
pub(super) const ANCHOR: &[u8] = &[0];

pub(super) type DiskKey = SmallVec<[u8; 96]>;

/// The length of what every key of a container starts with.
pub(super) const CONTAINER_BYTES: usize = size_of::<ContainerId>();

#[inline]
pub(super) fn key_in(container: ContainerId, parts: &[&[u8]]) -> DiskKey {
    let mut key = DiskKey::from_slice(&container.to_be_bytes());
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

/// A bound from a client may be longer than any key, and than fjall allows. Cutting it changes no comparison.
pub(super) fn range_in(container: ContainerId, range: &ByteRange) -> ByteRange {
    let mut range = range.under(&container.to_be_bytes());
    [&mut range.start].into_iter().chain(&mut range.end).for_each(|bound| bound.truncate(u16::MAX.into()));
    range
}

pub(super) fn number_key(container: ContainerId, key: &[u8]) -> DiskKey {
    key_in(container, &[b"k", key])
}

pub(super) fn mark_key(subject: &Subject) -> DiskKey {
    key_in(subject.container, &[if subject.kind == SubjectKind::Claim { b"u" } else { b"r" }, &subject.key])
}

/// A block is keyed by the last number in it, so that a seek finds the block of any number.
pub(super) fn block_key(container: ContainerId, range: RangeId, last_lsn: u64) -> DiskKey {
    key_in(container, &[b"l", &range.to_be_bytes(), &last_lsn.to_be_bytes()])
}

pub(super) fn blocks_after(container: ContainerId, range: RangeId, lsn: u64) -> ByteRange {
    let all = ByteRange::prefix(&key_in(container, &[b"l", &range.to_be_bytes()]));
    all.intersect(&ByteRange::from_prefix(&block_key(container, range, lsn), false))
}

pub(super) fn version_key(container: ContainerId, version: Stamp) -> DiskKey {
    key_in(container, &[b"s", &version.0.to_be_bytes()])
}

/// Adds or removes the item's entry in the index by log position. Its value is the item's hash.
pub(super) fn push_position(item: &Item, present: bool, entries: &mut Entries) {
    if !item.is_hidden() {
        let mut key = DiskKey::from_slice(&position_prefix(item.lsn()));
        key.extend_from_slice(item.order_key());
        entries.push(&key, present.then(|| item.hash()));
    }
}

pub(super) fn position_prefix(lsn: u64) -> [u8; 12] {
    let mut prefix = [0; 12];
    prefix[..4].copy_from_slice(&BY_POSITION.to_be_bytes());
    prefix[4..].copy_from_slice(&lsn.to_be_bytes());
    prefix
}

/// The keys in `meta`: a letter, then an id where there are several.
pub(super) mod meta {
    pub const ACCOUNT: &[u8] = b"a";
    pub const DATABASE: &[u8] = b"d";
    pub const CONTAINER: &[u8] = b"c";
    pub const STATS: &[u8] = b"n";
    pub const SHAPES: &[u8] = b"s";
    /// The time of the last commit.
    pub const TIME: &[u8] = b"t";
    /// The watermark, then the ids of the run files, the oldest first.
    pub const RUNS: &[u8] = b"r";
    /// The [marker](super::super::load::Marker) of a load that is not committed.
    pub const LOAD: &[u8] = b"l";
    /// A dropped container's id, and an index id if only that was dropped, whose data is still to be removed.
    pub const GARBAGE: &[u8] = b"g";
    /// The bytes of the large items that were removed since their keyspace was last rewritten.
    pub const REMOVED: &[u8] = b"x";

    pub fn key(kind: &[u8], id: u32) -> Vec<u8> {
        [kind, &id.to_be_bytes()].concat()
    }
}

pub(super) fn garbage_key(container: ContainerId, index: Option<IndexId>) -> Vec<u8> {
    meta::key(meta::GARBAGE, container).into_iter().chain(index.into_iter().flat_map(IndexId::to_be_bytes)).collect()
}

pub(super) fn damaged(what: &str) -> Error {
    Error::Corrupt(format!("{what} is malformed"))
}

pub(super) fn read_item(bytes: fjall::Slice) -> Result<Item> {
    Item::from_bytes(bytes.into())
}

pub(super) fn read_stamp(mut bytes: &[u8]) -> Result<Stamp> {
    take_u64(&mut bytes).map(Stamp).ok_or_else(|| damaged("a time"))
}

pub(super) fn write_stats(stats: &Stats) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32);
    let heads = stats.heads.iter().flat_map(|(range, head)| [u64::from(*range), *head]);
    [stats.edges, stats.items, stats.bytes].into_iter().chain(heads).for_each(|number| put_varint(&mut bytes, number));
    bytes
}

pub(super) fn read_stats(mut bytes: &[u8]) -> Result<Stats> {
    let edges = take_varint(&mut bytes);
    let mut pairs = std::iter::from_fn(|| take_varint(&mut bytes).zip(take_varint(&mut bytes)));
    let (edges, (items, bytes)) = edges.zip(pairs.next()).ok_or_else(|| damaged("a container's size"))?;
    Ok(Stats {
        items,
        edges,
        bytes,
        heads: pairs.map(|(range, head)| (range as RangeId, head)).collect(),
        ..Stats::default()
    })
}

/// One commit's changes to one range. It names versions, and holds no item.
pub(super) struct LogRecord {
    pub lsn: u64,
    pub commit: Stamp,
    pub time: Stamp,
    pub changes: Vec<ChangeRecord>,
}

pub(super) struct ChangeRecord {
    pub before: Option<Stamp>,
    /// The size of that version, if it is large.
    pub large_bytes: Option<u64>,
    pub after: Option<Stamp>,
    /// Of the item after the change.
    pub order_key: ByteView,
    pub note: ByteView,
}

/// The records of one range in one group of commits, each `00 | lsn | commit | time` and then for each change
/// `01 | version before | version after | order key | note`. A version of zero stands for no item. If the version before
/// is large, a change starts with `02` instead, and ends with that version's size.
#[derive(Default)]
pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub last_lsn: u64,
}

impl Block {
    const RECORD: u8 = 0;
    const CHANGE: u8 = 1;
    const CHANGE_OF_LARGE: u8 = 2;

    pub fn begin_record(&mut self, lsn: u64, commit: Stamp, time: Stamp) {
        self.last_lsn = lsn;
        self.bytes.push(Self::RECORD);
        self.bytes.extend_from_slice([lsn, commit.0, time.0].map(u64::to_be_bytes).as_flattened());
    }

    pub fn push_change(&mut self, change: &Change) {
        let versions = [&change.before, &change.after].map(|item| item.as_ref().map_or(0, |item| item.version().0));
        let large = change.before.as_ref().filter(|item| is_large(item));
        let kind = if large.is_some() { Self::CHANGE_OF_LARGE } else { Self::CHANGE };
        self.push(kind, versions, change.after.as_ref().map_or(&[], Item::order_key), &change.note);
        large.iter().for_each(|item| put_varint(&mut self.bytes, item.as_bytes().len() as u64));
    }

    pub fn push_insertion(&mut self, version: Stamp, order_key: &[u8]) {
        self.push(Self::CHANGE, [0, version.0], order_key, &[]);
    }

    fn push(&mut self, kind: u8, versions: [u64; 2], order_key: &[u8], note: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend_from_slice(versions.map(u64::to_be_bytes).as_flattened());
        put_sized(&mut self.bytes, order_key);
        put_sized(&mut self.bytes, note);
    }

    pub fn read(mut bytes: &[u8]) -> Result<Vec<LogRecord>> {
        let mut records = Vec::<LogRecord>::new();
        let mut read = |bytes: &mut &[u8]| {
            let kind = *bytes.split_off_first()?;
            let (first, second) = (take_u64(bytes)?, take_u64(bytes)?);
            if kind != Self::RECORD {
                let [before, after] = [first, second].map(|version| (version != 0).then_some(Stamp(version)));
                let (order_key, note) = (take_sized(bytes)?.into(), take_sized(bytes)?.into());
                let large_bytes = if kind == Self::CHANGE_OF_LARGE { Some(take_varint(bytes)?) } else { None };
                records.last_mut()?.changes.push(ChangeRecord { before, large_bytes, after, order_key, note });
            } else {
                records.push(LogRecord {
                    lsn: first,
                    commit: Stamp(second),
                    time: Stamp(take_u64(bytes)?),
                    changes: Vec::new(),
                });
            }
            Some(())
        };
        while !bytes.is_empty() {
            read(&mut bytes).ok_or_else(|| damaged("a block of the change log"))?;
        }
        Ok(records)
    }
}
