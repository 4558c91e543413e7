//! When items expire. The time is computed from the container's current policy, so a new policy covers old items.

use serde::{Deserialize, Serialize};

use crate::value::{Instant, Path, ValueRef};
use crate::{Item, Rule};

/// An item expires at the earliest time that any part gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    pub after_write: Option<AfterWrite>,
    pub after_fields: Vec<AfterField>,
}

/// A life that counts from the last write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AfterWrite {
    /// Without one, only items that set their own life expire.
    pub default_seconds: Option<u32>,
    /// The top-level field in which an item sets its own life: a whole number of seconds, or -1 for ever.
    pub field: String,
}

/// A life that counts from the earliest instant at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AfterField {
    pub path: Path,
    pub seconds: i64,
    pub filter: Option<Rule>,
}

impl Expiry {
    #[inline]
    pub fn is_off(&self) -> bool {
        self.after_write.is_none() && self.after_fields.is_empty()
    }

    pub fn time_for(&self, item: &Item) -> Option<Instant> {
        let after_write = self.after_write.as_ref().and_then(|policy| policy.time_for(item));
        self.after_fields.iter().filter_map(|policy| policy.time_for(item)).chain(after_write).min()
    }

    #[inline]
    pub fn has_expired(&self, item: &Item, now: Instant) -> bool {
        !self.is_off() && self.time_for(item).is_some_and(|time| time <= now)
    }
}

impl AfterWrite {
    fn time_for(&self, item: &Item) -> Option<Instant> {
        let seconds = match item.body().get(&self.field).and_then(ValueRef::as_i64) {
            Some(-1) => return None,
            Some(own) if (1..=i32::MAX.into()).contains(&own) => own,
            _ => self.default_seconds?.into(),
        };
        Some(item.version().time().plus_seconds(seconds))
    }
}

impl AfterField {
    fn time_for(&self, item: &Item) -> Option<Instant> {
        let mut earliest: Option<Instant> = None;
        self.path.reach(item.body(), &mut |value| {
            if let Some(ValueRef::Instant(time)) = value {
                earliest = Some(earliest.map_or(time, |earliest| earliest.min(time)));
            }
        });
        let covered = || self.filter.as_ref().is_none_or(|filter| filter.compiled().matches(item.body()));
        earliest.filter(|_| covered()).map(|time| time.plus_seconds(self.seconds))
    }
}
