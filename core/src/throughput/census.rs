//! The sizes of a container's ranges and of its largest logical partitions.
//!
//! An engine counts only a container's total. Nothing finer is needed until that total reaches a partition's limit, or
//! someone asks. Then one scan takes a census, and the change log keeps it up to date, whichever gateway writes.
//!
//! When there are too many keys the smaller half is forgotten, so a key's size may be too low and is never too high. It
//! is exact for a key that has stayed among the largest two thousand since it was first seen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::LogicalKey;
use super::hot_keys::fingerprint;
use crate::catalog::{Container, ContainerId, Order};
use crate::engine::Stats;
use crate::index::BY_PARTITION;
use crate::partition::RangeId;
use crate::value::{Value, ValueRef};
use crate::{ByteRange, Error, Item, Key, Reader, Result};

const KEPT_KEYS: usize = 2_048;
/// A write waits for a census of this much. A larger container gets one in the background, before it nears the limit.
const QUICK_CENSUS_BYTES: u64 = 64 << 20;
/// A size that is a few seconds old is trusted only this far below the limit.
const RECENT_GROWTH_BYTES: u64 = 1 << 30;
const IDLE_LIFE: Duration = Duration::from_secs(3_600);
const MOST_GROWING_KEYS: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub items: u64,
    pub bytes: u64,
}

impl Size {
    fn count(&mut self, item: &Item, sign: i64) {
        self.items = self.items.saturating_add_signed(sign);
        self.bytes = self.bytes.saturating_add_signed(sign * item.size_bytes() as i64);
    }
}

pub struct Sizes {
    /// One for each of the container's ranges, in their order.
    pub ranges: Vec<Size>,
    /// The largest first.
    pub keys: Vec<(LogicalKey, Size)>,
}

#[derive(Default)]
pub(super) struct Censuses(Mutex<foldhash::HashMap<ContainerId, Arc<Mutex<Census>>>>);

impl Censuses {
    /// Drops those of containers that are gone, and those that have not been used for long.
    pub fn tidy(&self, exists: impl Fn(ContainerId) -> bool) {
        let is_idle = |census: &Mutex<Census>| census.try_lock().is_some_and(|it| it.used.elapsed() > IDLE_LIFE);
        self.0.lock().retain(|id, census| exists(*id) && !is_idle(census));
    }
}

struct Census {
    /// Each range, the log number that it is counted up to, and its size.
    ranges: Vec<(RangeId, u64, Size)>,
    keys: foldhash::HashMap<u64, (LogicalKey, Size)>,
    used: Instant,
}

impl Census {
    fn take(reader: &Reader, container: &Container, stats: &Stats) -> Result<Census> {
        let ranges = container.ranges.iter().map(|range| (range.id, stats.head(range), Size::default())).collect();
        let mut census = Census { ranges, keys: Default::default(), used: Instant::now() };
        for item in reader.snapshot.clone().scan(container, &ByteRange::ALL, false) {
            reader.budget().tick()?;
            census.count(container, &item?, 1);
        }
        Ok(census)
    }

    /// Says whether it could: a split calls for a new census, as does a log that no longer reaches back to it.
    fn catch_up(&mut self, reader: &Reader, container: &Container, stats: &Stats) -> Result<bool> {
        if !self.ranges.iter().map(|(id, ..)| *id).eq(container.ranges.iter().map(|range| range.id)) {
            return Ok(false);
        }
        self.used = Instant::now();
        for (at, range) in container.ranges.iter().enumerate() {
            let (counted, head) = (self.ranges[at].1, stats.head(range));
            if counted >= head {
                continue;
            }
            let mut log = reader.snapshot.clone().log(container, range.id, counted);
            for lsn in counted + 1..=head {
                reader.budget().tick()?;
                let entry = match log.next().transpose() {
                    Ok(Some(entry)) if entry.lsn == lsn => entry,
                    Ok(_) | Err(Error::LogTrimmed) => return Ok(false),
                    Err(error) => return Err(error),
                };
                for change in entry.changes {
                    change.before.iter().for_each(|item| self.count(container, item, -1));
                    change.after.iter().for_each(|item| self.count(container, item, 1));
                }
                self.ranges[at].1 = lsn;
            }
        }
        Ok(true)
    }

    fn count(&mut self, container: &Container, item: &Item, sign: i64) {
        if item.is_hidden() {
            return;
        }
        self.ranges[container.position_of(item.hash())].2.count(item, sign);
        if self.keys.len() >= 2 * KEPT_KEYS {
            let mut keys: Vec<_> = self.keys.drain().collect();
            keys.select_nth_unstable_by_key(KEPT_KEYS, |(_, (_, size))| std::cmp::Reverse(size.bytes));
            self.keys.extend(keys.into_iter().take(KEPT_KEYS));
        }
        let new = || (LogicalKey::of(container, item), Size::default());
        self.keys.entry(fingerprint(item.hash())).or_insert_with(new).1.count(item, sign);
    }
}

/// How much a transaction has added to the first few logical partitions that it wrote.
#[derive(Default)]
pub(crate) struct Growth(SmallVec<[(u64, u64); 1]>);

impl Reader {
    /// The first call for a container scans it. It costs no request units.
    pub fn sizes(&self, container: &Container) -> Result<Sizes> {
        let container = self.catalog().current(container)?;
        let read = |census: &Census| Sizes {
            ranges: census.ranges.iter().map(|(.., size)| *size).collect(),
            keys: census.keys.values().filter(|(_, size)| size.items > 0).cloned().collect(),
        };
        let mut sizes = self.with_census(container, true, read)?.expect("a census may be taken");
        sizes.keys.sort_unstable_by(|left, right| (right.1.bytes, &right.0.hash).cmp(&(left.1.bytes, &left.0.hash)));
        Ok(sizes)
    }

    /// The values of a logical partition's key, or without a partition key the item's id. They are read from one of
    /// its items, so there are none if it is empty.
    pub fn key_values(&self, container: &Container, key: &LogicalKey) -> Result<Option<Vec<Value>>> {
        let (container, snapshot) = (self.catalog().current(container)?, self.snapshot.clone());
        if container.partition_key.is_empty() {
            let key = Key { hash: key.hash.clone(), bytes: key.bytes.clone(), partition_len: 0 };
            return Ok(snapshot.get(container, &key)?.map(|item| vec![item.id().to_value()]));
        }
        let item = if container.order == Order::Insertion {
            let keys = ByteRange::prefix(&[&BY_PARTITION.to_be_bytes(), key.hash()].concat());
            let entry = snapshot.clone().entries(container, &keys, false).next().transpose()?;
            entry.map_or(Ok(None), |entry| snapshot.get_at(container, entry.split(container).1))?
        } else {
            let prefix = if container.order == Order::Token { key.hash() } else { &key.bytes };
            snapshot.scan(container, &ByteRange::prefix(prefix), false).next().transpose()?
        };
        let paths = container.partition_key.iter();
        Ok(item.map(|item| paths.map(|path| path.get(item.body()).unwrap_or(ValueRef::Null).to_value()).collect()))
    }

    /// Fails if writing `item` over `before` would grow its logical partition past the limit.
    #[inline]
    pub(crate) fn check_room(
        &self,
        growth: &mut Growth,
        container: &Container,
        item: &Item,
        before: Option<&Item>,
    ) -> Result<()> {
        let added = item.size_bytes().saturating_sub(before.map_or(0, Item::size_bytes)) as u64;
        if added == 0 || item.is_hidden() || container.partition_key.is_empty() || !self.budget().is_metered() {
            return Ok(());
        }
        let (print, limit) = (fingerprint(item.hash()), self.budget().governor().policy().logical_partition_bytes);
        let known = growth.0.iter().position(|(grown, _)| *grown == print);
        let added = added + known.map_or(0, |at| growth.0[at].1);
        let mut container_bytes = self.snapshot.recent_stats(container)?.bytes;
        if container_bytes + added + RECENT_GROWTH_BYTES > limit {
            container_bytes = self.snapshot.stats(container)?.bytes;
        }
        if container_bytes + added > limit {
            let size = |census: &Census| census.keys.get(&print).map_or(0, |(_, size)| size.bytes);
            if self.with_census(container, container_bytes <= QUICK_CENSUS_BYTES, size)?.unwrap_or(0) + added > limit {
                return Err(partition_full(limit));
            }
        }
        match known {
            Some(at) => growth.0[at].1 = added,
            None if growth.0.len() < MOST_GROWING_KEYS => growth.0.push((print, added)),
            None => {}
        }
        Ok(())
    }

    fn with_census<T>(
        &self,
        container: &Container,
        may_take: bool,
        read: impl FnOnce(&Census) -> T,
    ) -> Result<Option<T>> {
        let (censuses, stats) = (&self.budget().governor().censuses.0, self.snapshot.stats(container)?);
        let kept = censuses.lock().get(&container.id).cloned();
        if let Some(mut census) = kept.as_ref().map(|kept| kept.lock())
            && census.catch_up(self, container, &stats)?
        {
            return Ok(Some(read(&census)));
        }
        if !may_take {
            return Ok(None);
        }
        let census = Census::take(self, container, &stats)?;
        let result = read(&census);
        censuses.lock().insert(container.id, Arc::new(Mutex::new(census)));
        Ok(Some(result))
    }
}

fn partition_full(limit: u64) -> Error {
    let units = [(30, "GB"), (20, "MB"), (10, "KB")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| limit.is_multiple_of(1 << shift)).unwrap_or((0, "bytes"));
    Error::PartitionFull(format!(
        "Partition key reached maximum size of {} {unit}. Delete some of its items, or choose another partition key",
        limit >> shift
    ))
}
