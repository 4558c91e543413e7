//! How a reader tells the request's tab which partitions it is about to work on. `container` is always its snapshot's.

use smallvec::SmallVec;

use super::tab::Line;
use super::{LogicalKey, Tab};
use crate::catalog::{Container, Order};
use crate::charge::Work;
use crate::key::KeyBytes;
use crate::partition::{PartitionHash, TOKEN_HASH_BYTES};
use crate::{ByteRange, Item, Key, Partition, Reader, Result};

impl LogicalKey {
    /// `bytes` are those of the partition, or without a partition key those of the item's key.
    #[inline]
    fn new(container: &Container, hash: &[u8], bytes: &[u8]) -> LogicalKey {
        let needs_bytes = container.order == Order::Key || container.partition_key.is_empty();
        let bytes = if needs_bytes { KeyBytes::from_slice(bytes) } else { KeyBytes::new() };
        LogicalKey { hash: PartitionHash::from_slice(hash), bytes }
    }

    pub(super) fn of(container: &Container, item: &Item) -> LogicalKey {
        let bytes = if container.partition_key.is_empty() { item.key_bytes() } else { item.partition_bytes() };
        LogicalKey::new(container, item.hash(), bytes)
    }
}

impl Reader {
    /// Before an item is looked up by its key. It fails if the request is throttled.
    #[inline]
    pub(crate) fn visit_key(&self, container: &Container, key: &Key) -> Result<()> {
        let Some(mut tab) = self.budget().tab().filter(|tab| !tab.is_at(container.id, key.hash())) else {
            return Ok(());
        };
        let bytes = if container.partition_key.is_empty() { key.bytes() } else { key.partition_bytes() };
        let key = LogicalKey::new(container, key.hash(), bytes);
        self.open_line(&mut tab, container, &[container.position_of(&key.hash)], key);
        self.budget().admit(&mut tab)
    }

    /// Before a write is paid for. By then it is too late to refuse it.
    #[inline]
    pub(crate) fn visit_written(&self, container: &Container, item: &Item) {
        if let Some(mut tab) = self.budget().tab().filter(|tab| !tab.is_at(container.id, item.hash())) {
            let key = LogicalKey::of(container, item);
            self.open_line(&mut tab, container, &[container.position_of(&key.hash)], key);
        }
    }

    /// Before the log of the ranges within these hashes is read.
    pub(crate) fn visit_hashes(&self, container: &Container, hashes: &ByteRange) -> Result<()> {
        let positions: SmallVec<[_; 8]> = positions_within(container, hashes).collect();
        self.visit(container, &positions, LogicalKey::default())
    }

    /// Pays for the start of a query on these partitions, or else on all within `hashes`. For a container in token
    /// order, `hashes` may be order keys.
    pub(crate) fn visit_query(
        &self,
        container: &Container,
        partitions: Option<&[Partition]>,
        hashes: &ByteRange,
    ) -> Result<()> {
        let token = hashes.start.get(..TOKEN_HASH_BYTES).filter(|token| {
            container.order == Order::Token && hashes.end.as_ref().is_some_and(|end| end.starts_with(token))
        });
        let key = match (partitions, token) {
            (Some([only]), _) if only.is_complete() => LogicalKey::new(container, only.hash(), only.bytes()),
            (_, Some(token)) => LogicalKey::new(container, token, &[]),
            _ => LogicalKey::default(),
        };
        let mut positions = SmallVec::<[usize; 8]>::new();
        match partitions {
            _ if !key.hash.is_empty() => positions.push(container.position_of(&key.hash)),
            Some(partitions @ [_, ..]) => {
                let within = |partition: &Partition| ByteRange::prefix(partition.hash()).intersect(hashes);
                let reached = partitions.iter().map(within).filter(|hashes| !hashes.is_empty());
                positions.extend(reached.flat_map(|hashes| positions_within(container, &hashes)));
                positions.sort_unstable();
                positions.dedup();
            }
            _ => positions.extend(positions_within(container, hashes)),
        }
        if positions.is_empty() {
            positions.push(container.position_of(&hashes.start));
        }
        let ranges = key.hash.is_empty().then_some(positions.len());
        self.visit(container, &positions, key)?;
        self.budget().pay(Work::Query { ranges });
        Ok(())
    }

    fn visit(&self, container: &Container, positions: &[usize], key: LogicalKey) -> Result<()> {
        let Some(mut tab) = self.budget().tab() else { return Ok(()) };
        self.open_line(&mut tab, container, positions, key);
        self.budget().admit(&mut tab)
    }

    #[inline]
    fn open_line(&self, tab: &mut Tab, container: &Container, positions: &[usize], key: LogicalKey) {
        let governor = self.budget().governor();
        let quota = governor.quota(self.catalog(), container);
        let range = |at: &usize| (container.ranges[*at].id, quota.map_or(0, |quota| quota.partition(container, *at)));
        let ranges = match positions {
            [only] => [range(only)].into(),
            _ => positions.iter().map(range).collect(),
        };
        let (database, from_milliunits) = (container.database_id, self.budget().milliunits());
        tab.open(
            governor,
            Line { database, container: container.id, quota, ranges, key, from_milliunits, throttles: 0 },
        );
    }
}

/// Never empty.
fn positions_within(container: &Container, hashes: &ByteRange) -> std::ops::Range<usize> {
    let first = container.position_of(&hashes.start);
    let before_end = |end: &Vec<u8>| container.ranges.partition_point(|range| range.start < *end);
    first..hashes.end.as_ref().map_or(container.ranges.len(), before_end).max(first + 1)
}
