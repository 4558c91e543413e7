//! Which shard holds what, and under which keys.
//!
//! A container's *slots* are the ranges that it was created with. They go round the shards, and a range that is split
//! off stays in its slot, so an item, its index entries and its range's log are always in one shard.
//!
//! | Column | After the container's id |
//! |---|---|
//! | `item.key`, `item.place` | the key, the order key |
//! | `item.listing` | the slot, the log number, the order key |
//! | `entry.key` | `e` and an entry's key, `u` and a claim's, or `r` and a receipt's (in container 0) |
//! | `log.key` | the range |
//! | `shape.key` | nothing |

use byteview::ByteView;
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::setup::Layout;
use crate::bytes::{after_prefix, put_sized, take_sized};
use crate::catalog::{Container, ContainerId};
use crate::engine::{Change, LoggedChange, Subject, SubjectKind};
use crate::partition::{HashRange, RangeId};
use crate::{ByteRange, Error, Item, Result};

pub(super) type Shard = i32;
pub(super) type Shards = SmallVec<[Shard; 4]>;

/// A B-tree entry holds 2,704 bytes. A longer key keeps this many, followed by a digest of the whole.
pub(super) const KEPT_KEY_BYTES: usize = 2000;
pub(super) const DIGEST_BYTES: usize = 32;

pub(super) const ENTRY: &[u8] = b"e";
pub(super) const CLAIM: &[u8] = b"u";
pub(super) const RECEIPT: &[u8] = b"r";

fn slot_of(range: &HashRange) -> RangeId {
    range.parents.first().copied().unwrap_or(range.id)
}

impl Layout {
    pub fn all(self) -> std::ops::Range<Shard> {
        0..self.shards as Shard
    }

    pub fn shard_of(self, container: &Container, range: &HashRange) -> Shard {
        // Databases take ids too, so containers often have only every second one.
        ((xxh3_64(&container.id.to_be_bytes()) % u64::from(self.shards) + u64::from(slot_of(range)))
            % u64::from(self.shards)) as Shard
    }

    /// Ascending.
    pub fn shards_of(self, container: &Container) -> Shards {
        let mut shards: Shards = container.ranges.iter().map(|range| self.shard_of(container, range)).collect();
        shards.sort_unstable();
        shards.dedup();
        shards
    }

    /// Claims are spread over their container's shards, and receipts, which have no container, over all.
    pub fn shard_of_mark(self, container: Option<&Container>, subject: &Subject) -> Shard {
        let hash = xxh3_64(&subject.key);
        match container.map(|container| self.shards_of(container)) {
            Some(shards) => shards[(hash % shards.len() as u64) as usize],
            None => (hash % u64::from(self.shards)) as Shard,
        }
    }

    /// Every range that has or had a log, each once, with its shard.
    pub fn logs_of(self, container: &Container) -> Vec<(Shard, RangeId)> {
        let lineages = container.ranges.iter().flat_map(|range| {
            let shard = self.shard_of(container, range);
            range.parents.iter().chain([&range.id]).map(move |id| (shard, *id))
        });
        let mut logs: Vec<_> = lineages.collect();
        logs.sort_unstable();
        logs.dedup();
        logs
    }
}

pub(super) fn prefix(container: ContainerId, kind: &[u8]) -> Vec<u8> {
    [&container.to_be_bytes(), kind].concat()
}

pub(super) fn stored_key(container: ContainerId, kind: &[u8], key: &[u8]) -> Vec<u8> {
    let container = container.to_be_bytes();
    if key.len() <= KEPT_KEY_BYTES {
        return [&container, kind, key].concat();
    }
    [&container, kind, &key[..KEPT_KEY_BYTES], ring::digest::digest(&ring::digest::SHA256, key).as_ref()].concat()
}

/// The first stored key of a range, and the one after its last. Among keys that were cut they may take in too many.
pub(super) fn stored_bounds(prefix: &[u8], keys: &ByteRange) -> (Vec<u8>, Vec<u8>) {
    let start = keys.start[..keys.start.len().min(KEPT_KEY_BYTES)].to_vec();
    let end = match &keys.end {
        Some(end) if end.len() > KEPT_KEY_BYTES => after_prefix(&end[..KEPT_KEY_BYTES]),
        end => end.clone(),
    };
    let ByteRange { start, end } = ByteRange { start, end }.under(prefix);
    (start, end.expect("no container has the greatest id"))
}

pub(super) fn mark_key(subject: &Subject) -> Vec<u8> {
    stored_key(subject.container, if subject.kind == SubjectKind::Claim { CLAIM } else { RECEIPT }, &subject.key)
}

pub(super) fn log_key(container: ContainerId, range: RangeId) -> Vec<u8> {
    prefix(container, &range.to_be_bytes())
}

pub(super) fn feed_prefix(container: ContainerId, range: &HashRange) -> Vec<u8> {
    prefix(container, &slot_of(range).to_be_bytes())
}

/// Two that share a hash can only cause a needless conflict.
pub(super) fn touched_hash(kind: SubjectKind, key: &[u8]) -> i64 {
    xxh3_64_with_seed(key, u64::from(kind == SubjectKind::Adjacency)) as i64
}

/// An item's log number is known only to PostgreSQL when it is written, so it is stored beside the item.
pub(super) fn read_item(bytes: &[u8], lsn: i64) -> Result<Item> {
    Ok(Item::from_bytes(ByteView::new(bytes))?.with_lsn(lsn as u64))
}

/// In the log a change is three byte strings: the item before, the item after, and the note.
pub(super) fn write_change(change: &Change, out: &mut Vec<u8>) {
    for item in [&change.before, &change.after] {
        put_sized(out, item.as_ref().map_or(&[][..], |item| item.as_bytes()));
    }
    put_sized(out, &change.note);
}

pub(super) fn read_changes(mut bytes: &[u8], lsn: i64, prior: Option<i64>) -> Result<Vec<LoggedChange>> {
    let mut changes = Vec::new();
    while !bytes.is_empty() {
        let mut take = || take_sized(&mut bytes).ok_or_else(|| Error::Corrupt("a log entry is malformed".into()));
        let (before, after, note) = (take()?, take()?, take()?);
        let before = (!before.is_empty()).then(|| Item::from_bytes(ByteView::new(before))).transpose()?;
        changes.push(LoggedChange {
            before: before.map(|item| match prior {
                Some(prior) if item.lsn() == 0 => item.with_lsn(prior as u64),
                _ => item,
            }),
            after: (!after.is_empty()).then(|| read_item(after, lsn)).transpose()?,
            note: ByteView::new(note),
        });
    }
    Ok(changes)
}
