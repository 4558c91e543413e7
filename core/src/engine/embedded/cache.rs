//! Hot items, adjacency lists and index blocks, and a cheap answer to "has this been written since?".
//!
//! Whatever can be written has a name, and names share stripes. Before a group of commits is published, the committer
//! puts its number on the stripes of all that it wrote. Something that was read after one group is therefore the same
//! after another as long as its stripe is not above either.
//!
//! The committer also puts what small commits change in the cache. Such an item needs no stripe: the next write replaces it.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::births::Births;
use super::items::is_large;
use super::run_file::Block;
use crate::catalog::ContainerId;
use crate::engine::{Subject, SubjectKind};
use crate::graph::Adjacency;
use crate::{Item, Result};

const STRIPES: usize = 1 << 17;
const SHELVES: usize = 16;
const OVERHEAD_BYTES: usize = 128;

/// A hash that is wide enough to stand for what it names. Its seed is random, so collisions cannot be aimed.
pub(super) type Name = u128;

pub(super) struct Cache {
    seed: u64,
    stripes: Box<[AtomicU64]>,
    /// All three kinds share them, so that each may take what the others leave.
    shelves: [CachePadded<RwLock<Shelf>>; SHELVES],
    births: Births,
}

type Shelf = quick_cache::unsync::Cache<Name, Shelved, BySize, foldhash::fast::RandomState>;
/// A value, its origin and its size.
type Shelved = (Kept, Origin, u32);

#[derive(Clone)]
enum Kept {
    Item(Item),
    Adjacency(Arc<Adjacency>),
    Block(Arc<Block>),
}

/// With the number of a group.
#[derive(Clone, Copy)]
enum Origin {
    ReadAfter(u64),
    WrittenIn(u64),
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<Name, Shelved> for BySize {
    fn weight(&self, _: &Name, (_, _, bytes): &Shelved) -> u64 {
        u64::from(*bytes)
    }
}

impl Cache {
    /// No container from `first_new_container` on exists yet.
    pub fn new(bytes: u64, first_new_container: ContainerId) -> Cache {
        let shelf = |_| {
            let options = quick_cache::OptionsBuilder::new()
                .estimated_items_capacity((bytes as usize / 1024).clamp(64, 1 << 16) / SHELVES)
                .weight_capacity(bytes / SHELVES as u64)
                .build()
                .expect("the options are in range");
            RwLock::new(Shelf::with_options(options, BySize, Default::default(), Default::default())).into()
        };
        Cache {
            seed: RandomState::new().hash_one(()),
            stripes: (0..STRIPES).map(|_| AtomicU64::new(0)).collect(),
            shelves: std::array::from_fn(shelf),
            births: Births::new(first_new_container, bytes / 16),
        }
    }

    #[inline]
    pub fn name(&self, kind: SubjectKind, container: ContainerId, key: &[u8]) -> Name {
        self.name_in(kind as u8, container, key)
    }

    pub fn name_of(&self, subject: &Subject) -> Name {
        self.name(subject.kind, subject.container, &subject.key)
    }

    /// Of an item by its number. In a container that is ordered by key, its order key names it like its key.
    #[inline]
    pub fn name_of_number(&self, container: ContainerId, number: &[u8]) -> Name {
        self.name_in(u8::MAX, container, number)
    }

    #[inline]
    fn name_in(&self, space: u8, container: ContainerId, key: &[u8]) -> Name {
        let scope = (u64::from(container) << 8 | u64::from(space)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        xxh3_128_with_seed(key, self.seed ^ scope) ^ u128::from(scope) << 64
    }

    pub fn mark_written(&self, name: Name, group: u64) {
        self.stripes[name as usize % STRIPES].store(group, Relaxed);
    }

    /// For items that were written without being named.
    pub fn mark_loaded(&self, container: ContainerId, group: u64) {
        self.stripes.iter().for_each(|stripe| stripe.store(group, Relaxed));
        self.births.give_up_on(container);
    }

    /// False may also mean that something else on its stripe was written.
    #[inline]
    pub fn is_unwritten_since(&self, name: Name, group: u64) -> bool {
        self.stripes[name as usize % STRIPES].load(Relaxed) <= group
    }

    /// The committer calls this for every write of an item, by the name of its key, before the group is published.
    pub fn write_item(&self, container: ContainerId, name: Name, group: u64, existed: bool, item: Option<&Item>) {
        self.mark_written(name, group);
        if existed {
            self.shelves[shelf_of(name)].write().remove(&name);
        } else {
            self.births.record(container, name);
        }
        if let Some(item) = item {
            self.shelve(name, Kept::Item(item.clone()), Origin::WrittenIn(group), item.as_bytes().len());
        }
    }

    /// False may also mean that this is not known.
    #[inline]
    pub fn was_never_written(&self, container: ContainerId, name: Name) -> bool {
        self.births.rules_out(container, name)
    }

    /// The item as it was after `group`, from the cache or else from `read`.
    #[inline]
    pub fn item(&self, name: Name, group: u64, read: impl FnOnce() -> Result<Option<Item>>) -> Result<Option<Item>> {
        if let Some(Kept::Item(item)) = self.get(name, group) {
            return Ok(Some(item));
        }
        let item = read()?;
        item.iter().for_each(|item| self.keep_item(name, group, item));
        Ok(item)
    }

    /// For an item that was read after `group`. A large one is nearly all of its block, and so shares that with fjall.
    pub fn keep_item(&self, name: Name, group: u64, item: &Item) {
        let kept = || Kept::Item(if is_large(item) { item.clone() } else { item.detached() });
        self.keep(name, group, kept, item.as_bytes().len());
    }

    /// Those of the items that are kept, as they were after `group`.
    ///
    /// Each step waits for memory. Taken for all items in turn, with no lock in between, these waits overlap.
    pub fn kept_items(&self, names: &[Name], group: u64) -> Vec<Option<Item>> {
        let needed = names.iter().fold(0u32, |needed, name| needed | 1 << shelf_of(*name));
        let shelves: [_; SHELVES] = std::array::from_fn(|at| (needed >> at & 1 == 1).then(|| self.shelves[at].read()));
        let found: Vec<_> = names.iter().map(|name| shelves[shelf_of(*name)].as_ref()?.get(name)).collect();
        let item = |(shelved, name): (Option<_>, &Name)| match self.if_current(shelved?, *name, group)? {
            Kept::Item(item) => Some(item),
            _ => None,
        };
        let items: Vec<_> = found.into_iter().zip(names).map(item).collect();
        items.iter().flatten().for_each(|item| prefetch(item));
        items.into_iter().map(Option::<&Item>::cloned).collect()
    }

    #[inline]
    pub fn adjacency(
        &self,
        name: Name,
        group: u64,
        read: impl FnOnce() -> Result<Adjacency>,
    ) -> Result<Arc<Adjacency>> {
        if let Some(Kept::Adjacency(adjacency)) = self.get(name, group) {
            return Ok(adjacency);
        }
        let adjacency = Arc::new(read()?);
        self.keep(name, group, || Kept::Adjacency(adjacency.clone()), adjacency.size_bytes());
        Ok(adjacency)
    }

    /// A run's blocks never change, so they need no stripe.
    #[inline]
    pub fn block(&self, run: u64, number: usize, read: impl FnOnce() -> Result<Block>) -> Result<Arc<Block>> {
        let name = Name::from(run) << 64 | number as Name;
        if let Some(Kept::Block(block)) = self.get(name, 0) {
            return Ok(block);
        }
        let block = Arc::new(read()?);
        self.shelve(name, Kept::Block(block.clone()), Origin::WrittenIn(0), block.size_bytes());
        Ok(block)
    }

    #[inline]
    fn get(&self, name: Name, group: u64) -> Option<Kept> {
        self.if_current(self.shelves[shelf_of(name)].read().get(&name)?, name, group).cloned()
    }

    #[inline]
    fn if_current<'a>(&self, (value, origin, _): &'a Shelved, name: Name, group: u64) -> Option<&'a Kept> {
        let is_current = match *origin {
            Origin::ReadAfter(read_after) => self.is_unwritten_since(name, group.min(read_after)),
            Origin::WrittenIn(written_in) => written_in <= group,
        };
        is_current.then_some(value)
    }

    fn keep(&self, name: Name, group: u64, value: impl FnOnce() -> Kept, bytes: usize) {
        if self.is_unwritten_since(name, group) {
            self.shelve(name, value(), Origin::ReadAfter(group), bytes);
        }
    }

    fn shelve(&self, name: Name, value: Kept, origin: Origin, bytes: usize) {
        if let Ok(bytes) = u32::try_from(bytes + OVERHEAD_BYTES) {
            self.shelves[shelf_of(name)].write().insert(name, (value, origin, bytes));
        }
    }
}

#[inline]
fn shelf_of(name: Name) -> usize {
    (name ^ name >> 64) as usize % SHELVES
}

/// Brings the item's first fields into the processor's cache.
#[inline]
fn prefetch(item: &Item) {
    const LINE_BYTES: usize = 64;
    const LINES: usize = 8;
    std::hint::black_box(item.as_bytes().iter().step_by(LINE_BYTES).take(LINES).fold(0, |sum, byte| sum ^ byte));
}
