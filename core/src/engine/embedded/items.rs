//! Where an item's bytes are kept, and how they are found.
//!
//! A large item is kept apart, by its version, and `items` holds only a pointer to it. The change log needs no copy of it
//! when it is superseded, and compactions of `items` do not carry it along.

use std::cmp::Ordering;
use std::sync::Arc;

use fjall::Slice;

use super::layout::{self, Space, key_in, read_item};
use super::stored::{Pairs, Stored};
use crate::catalog::{Container, ContainerId, Order};
use crate::value::Instant;
use crate::{ByteRange, Error, Item, Result, Stamp};

/// From here on, a second look-up costs little beside reading the item. It is a part of the disk format.
const LEAST_LARGE_BYTES: usize = 16 << 10;
/// No item starts with it. The version follows.
const POINTER: u8 = 0xff;

/// Items that were created this soon after one another have few others between them.
const NEAR_MICROS: i64 = 100;
/// Opening a cursor costs as much as a few look-ups.
const LEAST_NEAR_KEYS: usize = 8;
/// A cursor passes over this many other items before it is given up.
const MAX_STEPS: usize = 8;
/// It also passes over deleted ones, unseen, and so is kept to the items of this long a time.
const REACH_MICROS: i64 = 2000;

pub(super) fn is_large(item: &Item) -> bool {
    item.as_bytes().len() >= LEAST_LARGE_BYTES
}

pub(super) fn pointer_to(item: &Item) -> Vec<u8> {
    [&[POINTER][..], &item.version().0.to_be_bytes()].concat()
}

pub(super) fn is_pointer(value: &[u8]) -> bool {
    value.first() == Some(&POINTER)
}

impl Stored {
    pub fn item_at(&self, container: ContainerId, order_key: &[u8]) -> Result<Option<Item>> {
        self.get(Space::Items, &key_in(container, &[order_key]))?
            .map(|value| self.item_of(container, value))
            .transpose()
    }

    /// The item that a value in `items` stands for.
    #[inline]
    pub fn item_of(&self, container: ContainerId, value: Slice) -> Result<Item> {
        if !is_pointer(&value) {
            return read_item(value);
        }
        let large = self.get(Space::Large, &layout::version_key(container, layout::read_stamp(&value[1..])?))?;
        read_item(large.ok_or_else(|| Error::Corrupt("a large item is missing".into()))?)
    }

    /// A log record tells the size only of the version before, so both places are tried.
    pub fn superseded(&self, container: ContainerId, version: Stamp) -> Result<Item> {
        let key = layout::version_key(container, version);
        let found = self.get(Space::Log, &key).transpose().or_else(|| self.get(Space::Large, &key).transpose());
        read_item(found.ok_or(Error::LogTrimmed)??)
    }
}

/// Finds one container's items in turn. While they were created in that order, it steps from each to the next, which is
/// cheaper than a look-up.
pub(super) struct ItemFinder {
    stored: Arc<Stored>,
    container: ContainerId,
    is_numbered: bool,
    /// When the last item that was asked for was created.
    last_micros: i64,
    /// How many items in a row were as they were created, each near the one before.
    near_keys: usize,
    /// What follows the last item, and where that ends.
    cursor: Option<(Pairs, i64)>,
}

impl ItemFinder {
    pub fn new(stored: Arc<Stored>, container: &Container) -> ItemFinder {
        let is_numbered = container.order == Order::Insertion;
        ItemFinder { stored, container: container.id, is_numbered, last_micros: 0, near_keys: 0, cursor: None }
    }

    /// If the keys to come are near one another, it steps from the first.
    pub fn expecting<'a>(mut self, mut order_keys: impl Iterator<Item = &'a [u8]>) -> ItemFinder {
        let [first, last] = [order_keys.next(), order_keys.nth(LEAST_NEAR_KEYS - 2)].map(|key| self.micros_of(key?));
        if let Some((first, last)) = first.zip(last)
            && (0..NEAR_MICROS).contains(&(last - first))
        {
            (self.last_micros, self.near_keys) = (first - 1, LEAST_NEAR_KEYS - 1);
        }
        self
    }

    pub fn item_at(&mut self, order_key: &[u8]) -> Result<Option<Item>> {
        let item = match self.step_to(order_key)? {
            Some(value) => Some(self.stored.item_of(self.container, value)?),
            None => {
                self.cursor = None;
                self.stored.item_at(self.container, order_key)?
            }
        };
        // A cursor goes through every version of an item that is still stored, and a look-up does not.
        if !item.as_ref().is_some_and(Item::is_first_version) {
            (self.near_keys, self.cursor) = (0, None);
        }
        Ok(item)
    }

    fn micros_of(&self, order_key: &[u8]) -> Option<i64> {
        self.is_numbered.then(|| layout::read_stamp(order_key).ok())?.map(Stamp::micros)
    }

    /// Nothing means that it has to be looked up.
    fn step_to(&mut self, order_key: &[u8]) -> Result<Option<Slice>> {
        let Some(micros) = self.micros_of(order_key) else { return Ok(None) };
        if !(1..=NEAR_MICROS).contains(&(micros - std::mem::replace(&mut self.last_micros, micros))) {
            self.near_keys = 0;
            return Ok(None);
        }
        self.near_keys += 1;
        // After each failure it waits twice as long.
        let is_due = || self.near_keys >= LEAST_NEAR_KEYS && self.near_keys.is_power_of_two();
        if self.cursor.as_ref().map_or_else(is_due, |(_, end_micros)| micros >= *end_micros) {
            let end = Stamp::at(Instant::from_ticks((micros + REACH_MICROS) * 10));
            let numbers = ByteRange { start: order_key.into(), end: Some(end.0.to_be_bytes().into()) };
            let pairs = self.stored.range(Space::Items, &layout::range_in(self.container, &numbers), false);
            self.cursor = Some((pairs, end.micros()));
        }
        for pair in self.cursor.iter_mut().flat_map(|(pairs, _)| pairs).take(MAX_STEPS) {
            let (key, value) = pair?;
            match key[layout::CONTAINER_BYTES..].cmp(order_key) {
                Ordering::Less => {}
                Ordering::Equal => return Ok(Some(value)),
                Ordering::Greater => break,
            }
        }
        Ok(None)
    }
}
