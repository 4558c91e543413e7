//! What is stored while fjall holds files of a load that is not committed: where its containers' logs stood before.
//! Whatever has a higher log number belongs to the load.

use fjall::{Keyspace, PersistMode};
use serde::{Deserialize, Serialize};

use super::super::disk::Disk;
use super::super::items::is_pointer;
use super::super::layout::{self, key_in, meta, read_item};
use crate::catalog::ContainerId;
use crate::partition::HashRange;
use crate::{ByteRange, Result};

const REMOVAL_BATCH_KEYS: usize = 10_000;

/// For each container, its ranges in order, with their last log numbers.
#[derive(Default, Serialize, Deserialize)]
pub(in super::super) struct Marker(pub Vec<(ContainerId, Vec<(HashRange, u64)>)>);

impl Marker {
    pub fn store(&self, disk: &Disk) -> Result<()> {
        let mut batch = disk.database.batch().durability(Some(PersistMode::SyncData));
        batch.insert(&disk.meta, meta::LOAD, serde_json::to_vec(self).expect("a marker is JSON"));
        disk.write(batch)
    }

    /// Removes the load that a marker stands for, if there is one. It can be run again after a crash.
    pub fn undo(disk: &Disk) -> Result<()> {
        let Some(json) = disk.meta.get(meta::LOAD)? else { return Ok(()) };
        let marker: Marker = serde_json::from_slice(&json).map_err(|_| layout::damaged("the marker of a load"))?;
        for (container, ranges) in marker.0 {
            remove(disk, &disk.items, &ByteRange::prefix(&key_in(container, &[])), |value| {
                // A load writes its items in place, however large.
                if is_pointer(&value) {
                    return Ok(false);
                }
                let item = read_item(value)?;
                let at = ranges[1..].partition_point(|(range, _)| range.start.as_slice() <= item.hash());
                Ok(item.lsn() > ranges[at].1)
            })?;
            remove(disk, &disk.keys, &ByteRange::prefix(&key_in(container, &[b"u"])), |holder| {
                Ok(!disk.items.contains_key(&*key_in(container, &[&holder]))?)
            })?;
            for (range, head) in &ranges {
                remove(disk, &disk.log, &layout::blocks_after(container, range.id, *head), |_| Ok(true))?;
            }
        }
        let mut batch = disk.database.batch().durability(Some(PersistMode::SyncData));
        batch.remove(&disk.meta, meta::LOAD);
        disk.write(batch)
    }
}

fn remove(
    disk: &Disk,
    keyspace: &Keyspace,
    keys: &ByteRange,
    goes: impl Fn(fjall::Slice) -> Result<bool>,
) -> Result<()> {
    let mut rest = keys.clone();
    loop {
        let (mut batch, mut seen) = (disk.database.batch(), 0);
        for found in keyspace.range::<&[u8], _>(rest.clone().bounds()).take(REMOVAL_BATCH_KEYS) {
            let (key, value) = found.into_inner()?;
            (rest.start, seen) = ([&key, &[0][..]].concat(), seen + 1);
            if goes(value)? {
                batch.remove(keyspace, &*key);
            }
        }
        disk.write(batch)?;
        if seen < REMOVAL_BATCH_KEYS {
            return Ok(());
        }
    }
}
