use std::sync::Arc;

use byteview::ByteView;

use super::overlay::{self, Sorted};
use crate::catalog::Container;
use crate::engine::{LogEntry, Scan, Snapshot};
use crate::index::Entry;
use crate::load::Loaded;
use crate::partition::RangeId;
use crate::region::RegionView;
use crate::value::Instant;
use crate::{Budget, ByteRange, Item, Result, row};

/// One container as a reader saw it at one moment. It borrows nothing, so a cursor can keep it.
#[derive(Clone)]
pub(crate) struct View {
    pub container: Arc<Container>,
    pub budget: Budget,
    pub(super) snapshot: Arc<dyn Snapshot>,
    pub(super) now: Instant,
    pub(super) own_items: Option<Sorted<Item>>,
    pub(super) own_entries: Option<Sorted<ByteView>>,
}

impl View {
    /// Stored items, hidden and expired ones too.
    pub fn scan(&self, order_keys: &ByteRange, reverse: bool) -> Scan<Item> {
        if order_keys.is_empty() {
            return Box::new(std::iter::empty());
        }
        let stored = self.snapshot.clone().scan(&self.container, order_keys, reverse);
        let Some(own) = self.own_items.clone() else { return stored };
        overlay::items_over(own, stored, order_keys, reverse)
    }

    pub fn entries(&self, keys: &ByteRange, reverse: bool) -> Scan<Entry> {
        if keys.is_empty() {
            return Box::new(std::iter::empty());
        }
        let stored = self.snapshot.clone().entries(&self.container, keys, reverse);
        let Some(own) = self.own_entries.clone() else { return stored };
        overlay::entries_over(own, stored, keys, reverse)
    }

    pub fn has_own_writes(&self) -> bool {
        let is_loaded = Loaded::loads_in(&*self.snapshot).iter().any(|load| load.container.id == self.container.id);
        self.own_items.is_some() || is_loaded || RegionView::departs_from_log(&*self.snapshot, &self.container)
    }

    /// Log numbers are comparable only within one generation.
    pub fn generation(&self) -> usize {
        self.snapshot.forks().len()
    }

    pub fn log(&self, range: RangeId, after_lsn: u64) -> Scan<LogEntry> {
        self.snapshot.clone().log(&self.container, range, after_lsn)
    }

    /// Like [`Snapshot::get_many`].
    pub fn get_many(&self, order_keys: &[&[u8]], enough_bytes: usize) -> Result<Vec<Option<Item>>> {
        let mut found = self.snapshot.get_many(&self.container, order_keys, enough_bytes)?;
        if let Some(own) = &self.own_items {
            for (key, item) in order_keys.iter().zip(&mut found) {
                if let Some(written) = own.get(*key) {
                    item.clone_from(written);
                }
            }
        }
        Ok(found)
    }

    /// What users see of a stored item now.
    #[inline]
    pub fn visible(&self, item: Item) -> Result<Option<Item>> {
        let Some(item) = by_itself(&self.container, item, self.now) else { return Ok(None) };
        if self.container.expiry.is_off() {
            return Ok(Some(item));
        }
        let Some((from, to)) = item.ends() else { return Ok(Some(item)) };
        let ends = self.get_many(&[&from.to_be_bytes(), &to.to_be_bytes()], usize::MAX)?;
        Ok(ends.into_iter().flatten().all(|end| !self.container.expiry.has_expired(&end, self.now)).then_some(item))
    }
}

/// What users see of a stored item, but for the expiry of an edge's ends.
#[inline]
pub(crate) fn by_itself(container: &Container, item: Item, now: Instant) -> Option<Item> {
    let item = match (item.decays_at(), &container.schema) {
        (Some(time), Some(schema)) if time <= now => row::without_expired(schema, &item, now),
        _ => item,
    };
    (!item.is_hidden() && !container.expiry.has_expired(&item, now)).then_some(item)
}
