//! Index entries that are not on disk yet.
//!
//! A memtable entry for each indexed path would cost ten times the write itself. So a commit only appends its packed
//! entries to a list. They are sorted when a query needs them or when their generation is written out as one run.
//! After a crash, what was only here is made again from the change log.

use std::cmp::Ordering;
use std::sync::Arc;

use byteview::ByteView;
use parking_lot::{Mutex, RwLock};

use super::layout::CONTAINER_BYTES;
use crate::ByteRange;
use crate::catalog::ContainerId;
use crate::engine::merge::{Layer, count_leading};
use crate::index::Entries;

/// The entries of consecutive groups of commits. Each carries its group's number, so older snapshots can leave it out.
#[derive(Default)]
pub(super) struct Generation(RwLock<foldhash::HashMap<ContainerId, Arc<Recent>>>);

#[derive(Default)]
struct Recent {
    unsorted: Mutex<Vec<(u64, Entries)>>,
    /// The oldest and largest first. Under its own lock, so that sorting does not hold up commits.
    runs: Mutex<Vec<Arc<Run>>>,
}

impl Generation {
    /// Returns the memory that the entries will take.
    pub fn push(&self, container: ContainerId, group: u64, entries: Vec<Entries>) -> usize {
        let bytes = entries.iter().map(|entries| entries.size_bytes() + entries.len() * size_of::<Slot>()).sum();
        let recent = self.0.read().get(&container).cloned();
        let recent = recent.unwrap_or_else(|| self.0.write().entry(container).or_default().clone());
        recent.unsorted.lock().extend(entries.into_iter().map(|entries| (group, entries)));
        bytes
    }

    /// Adds a layer for each run that has some of the keys, the newest first.
    pub fn push_layers(
        &self,
        container: ContainerId,
        keys: &ByteRange,
        reverse: bool,
        group: u64,
        layers: &mut Vec<Layer<ByteView>>,
    ) {
        let Some(recent) = self.0.read().get(&container).cloned() else { return };
        for run in recent.sorted(container).iter().rev() {
            let slots = run.slots_in(keys);
            if !slots.is_empty() {
                layers.push(Box::new(Reading { run: run.clone(), slots, reverse, group }.map(Ok)));
            }
        }
    }

    /// Visits the last word on each key, in the order of containers and keys.
    pub fn each_final<E>(&self, mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        let mut containers: Vec<_> = self.0.read().iter().map(|(id, recent)| (*id, recent.clone())).collect();
        containers.sort_unstable_by_key(|(id, _)| *id);
        for (container, recent) in containers {
            let runs = recent.sorted(container).clone();
            let run = if let [only] = runs.as_slice() { only.clone() } else { Arc::new(Run::merged(&runs)) };
            for versions in run.slots.chunk_by(|a, b| run.compare(a, b).is_eq()) {
                let last = &versions[versions.len() - 1];
                visit(run.key(last), last.value_range().map(|value| &run.bytes[value]))?;
            }
        }
        Ok(())
    }
}

impl Recent {
    fn sorted(&self, container: ContainerId) -> parking_lot::MutexGuard<'_, Vec<Arc<Run>>> {
        let mut runs = self.runs.lock();
        let unsorted = std::mem::take(&mut *self.unsorted.lock());
        if unsorted.is_empty() {
            return runs;
        }
        runs.push(Arc::new(Run::of(container, &unsorted)));
        // Each run stays several times the size of the next, so there are few, and an entry is merged few times.
        let (mut first, mut slots) = (runs.len() - 1, runs[runs.len() - 1].slots.len());
        while first > 0 && runs[first - 1].slots.len() < slots * 4 {
            first -= 1;
            slots += runs[first].slots.len();
        }
        if first + 1 < runs.len() {
            let merged = Run::merged(&runs[first..]);
            runs.splice(first.., [Arc::new(merged)]);
        }
        runs
    }
}

/// Entries by key, and those of one key from the oldest to the newest.
struct Run {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
}

#[derive(Clone, Copy)]
struct Slot {
    /// The key's first bytes after the container's id, which settle most comparisons without a visit to the bytes.
    head: Head,
    group: u64,
    at: usize,
    key_len: u32,
    value_len: u32,
}

type Head = [u64; 3];

/// As a value's length.
const REMOVED: u32 = u32::MAX;

fn head_of(key: &[u8]) -> Head {
    let key = &key[CONTAINER_BYTES..];
    let mut padded = [[0; 8]; 3];
    let length = key.len().min(size_of::<Head>());
    padded.as_flattened_mut()[..length].copy_from_slice(&key[..length]);
    padded.map(u64::from_be_bytes)
}

impl Slot {
    fn key_range(&self) -> std::ops::Range<usize> {
        self.at..self.at + self.key_len as usize
    }

    fn value_range(&self) -> Option<std::ops::Range<usize>> {
        let start = self.key_range().end;
        (self.value_len != REMOVED).then(|| start..start + self.value_len as usize)
    }
}

impl Run {
    fn of(container: ContainerId, unsorted: &[(u64, Entries)]) -> Run {
        let mut bytes =
            Vec::with_capacity(unsorted.iter().map(|(_, entries)| entries.size_bytes() + entries.len()).sum());
        let mut slots = Vec::with_capacity(unsorted.iter().map(|(_, entries)| entries.len()).sum());
        for (group, entries) in unsorted {
            for (key, value) in entries.iter() {
                let (at, value_len) = (bytes.len(), value.map_or(REMOVED, |value| value.len() as u32));
                bytes.extend_from_slice(&container.to_be_bytes());
                bytes.extend_from_slice(key);
                slots.push(Slot {
                    head: head_of(&bytes[at..]),
                    group: *group,
                    at,
                    key_len: (bytes.len() - at) as u32,
                    value_len,
                });
                bytes.extend_from_slice(value.unwrap_or_default());
            }
        }
        Run::sorted(bytes, slots)
    }

    fn merged(runs: &[Arc<Run>]) -> Run {
        let mut bytes = Vec::with_capacity(runs.iter().map(|run| run.bytes.len()).sum());
        let mut slots = Vec::with_capacity(runs.iter().map(|run| run.slots.len()).sum());
        for run in runs {
            slots.extend(run.slots.iter().map(|slot| Slot { at: slot.at + bytes.len(), ..*slot }));
            bytes.extend_from_slice(&run.bytes);
        }
        Run::sorted(bytes, slots)
    }

    /// The sort is stable, and merges stretches that are already sorted in linear time.
    fn sorted(bytes: Vec<u8>, mut slots: Vec<Slot>) -> Run {
        let run = Run { bytes, slots: Vec::new() };
        slots.sort_by(|a, b| run.compare(a, b));
        Run { slots, ..run }
    }

    #[inline]
    fn key(&self, slot: &Slot) -> &[u8] {
        &self.bytes[slot.key_range()]
    }

    #[inline]
    fn compare(&self, a: &Slot, b: &Slot) -> Ordering {
        a.head.cmp(&b.head).then_with(|| self.key(a).cmp(self.key(b)))
    }

    fn slots_in(&self, keys: &ByteRange) -> std::ops::Range<usize> {
        let first = self.slots.partition_point(self.is_before(&keys.start));
        let rest = &self.slots[first..];
        first..first + keys.end.as_ref().map_or(rest.len(), |end| count_leading(rest, self.is_before(end)))
    }

    fn is_before(&self, key: &[u8]) -> impl Fn(&Slot) -> bool {
        let head = head_of(key);
        move |slot| slot.head.cmp(&head).then_with(|| self.key(slot).cmp(key)).is_lt()
    }
}

/// Some slots of a run, as the snapshot after one group sees them.
struct Reading {
    run: Arc<Run>,
    slots: std::ops::Range<usize>,
    reverse: bool,
    group: u64,
}

impl Iterator for Reading {
    type Item = (ByteView, Option<ByteView>);

    fn next(&mut self) -> Option<Self::Item> {
        let run = &*self.run;
        loop {
            let mut keys = run.slots[self.slots.clone()].chunk_by(|a, b| run.compare(a, b).is_eq());
            let versions = if self.reverse { keys.next_back() } else { keys.next() }?;
            match self.reverse {
                true => self.slots.end -= versions.len(),
                false => self.slots.start += versions.len(),
            }
            if let Some(slot) = versions.iter().rev().find(|slot| slot.group <= self.group) {
                return Some((run.key(slot).into(), slot.value_range().map(|value| run.bytes[value].into())));
            }
        }
    }
}
