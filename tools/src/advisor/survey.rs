//! One pass over the items, which measures every candidate at once.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::key::Key;
use super::moments::Moments;
use super::time::{self, Order};
use super::values::{Values, widen};
use crate::Result;
use crate::item::{Item, Path, SYSTEM_PROPERTIES, as_key, excerpt};

const NO_VALUE: &str = "(no value)";

#[inline]
pub fn mix(value: u64, seed: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), seed)
}

pub struct Measured {
    pub key: Key,
    /// The places of its paths among the wanted values.
    slots: Vec<usize>,
    pub values: Values,
    /// The items that lack one of its paths.
    pub missing: u64,
}

/// The paths to find in each item, as a tree, so that no object is taken apart twice.
#[derive(Default)]
struct Wanted {
    name: String,
    slot: Option<usize>,
    children: Vec<Wanted>,
}

impl Wanted {
    fn slot(&mut self, steps: &[String], slots: &mut usize) -> usize {
        let Some((step, rest)) = steps.split_first() else {
            *slots += usize::from(self.slot.is_none());
            return *self.slot.get_or_insert(*slots - 1);
        };
        let at = self.children.iter().position(|child| child.name == *step).unwrap_or_else(|| {
            self.children.push(Wanted { name: step.clone(), ..Wanted::default() });
            self.children.len() - 1
        });
        self.children[at].slot(rest, slots)
    }

    fn find<'a>(&self, object: &Item<'a>, found: &mut [Option<Cow<'a, str>>]) {
        for child in &self.children {
            let Some(value) = object.get(&child.name) else { continue };
            child.slot.into_iter().for_each(|slot| found[slot] = as_key(value));
            if !child.children.is_empty() && value.starts_with('{') {
                Item::parse(value).into_iter().for_each(|inner| child.find(&inner, found));
            }
        }
    }
}

pub struct Survey {
    wanted: Wanted,
    hashes: Vec<u64>,
    row: Vec<u32>,
    /// The path of the time, and its slot.
    time: Option<(Path, usize)>,
    /// Whether a value there that is not a time is an error.
    insists_on_time: bool,
    date_order: Order,
    pub keys: Vec<Measured>,
    pub moments: Moments,
    pub items: u64,
    pub bytes: u64,
    pub untimed: u64,
    pub span: Option<(i64, i64)>,
}

impl Survey {
    pub fn new(keys: Vec<Key>, time: Option<Path>, insists_on_time: bool, date_order: Order) -> Survey {
        let (mut wanted, mut slots) = (Wanted::default(), 0);
        let mut slot = |path: &Path| wanted.slot(&path.steps, &mut slots);
        let time = time.map(|path| (slot(&path), path)).map(|(slot, path)| (path, slot));
        let measured = |key: Key| Measured {
            slots: key.paths.iter().map(&mut slot).collect(),
            key,
            values: Values::new(),
            missing: 0,
        };
        let keys: Vec<_> = keys.into_iter().map(measured).collect();
        Survey {
            wanted,
            hashes: vec![0; slots],
            row: vec![0; keys.len()],
            time,
            insists_on_time,
            date_order,
            moments: Moments::new(keys.len()),
            keys,
            items: 0,
            bytes: 0,
            untimed: 0,
            span: None,
        }
    }

    pub fn time_path(&self) -> Option<&Path> {
        self.time.as_ref().map(|(path, _)| path)
    }

    pub fn add(&mut self, item: &Item<'_>) -> Result<()> {
        let mut found = vec![None; self.hashes.len()];
        self.wanted.find(item, &mut found);
        let second = self.second(&found)?;
        for (hash, value) in self.hashes.iter_mut().zip(&found) {
            *hash = xxh3_64(value.as_deref().unwrap_or_default().as_bytes());
        }
        let bytes = size_bytes(item);
        for (Measured { key, slots, values, missing }, cell) in self.keys.iter_mut().zip(&mut self.row) {
            let suffix = key.suffixes.map(|count| mix(self.items, 0) % count);
            let parts = slots[1..].iter().map(|slot| self.hashes[*slot]).chain(suffix);
            let hash = parts.fold(self.hashes[slots[0]], |so_far, part| mix(part, so_far));
            *missing += u64::from(slots.iter().any(|slot| found[*slot].is_none()));
            *cell = hash as u32;
            values.add(hash, bytes, second, || {
                let parts = slots.iter().map(|slot| excerpt(found[*slot].as_deref().unwrap_or(NO_VALUE)));
                parts.chain(suffix.map(|suffix| suffix.to_string())).collect::<Vec<_>>().join(" / ")
            });
        }
        self.moments.add(self.items, second, bytes, &self.row);
        widen(&mut self.span, second);
        self.untimed += u64::from(second.is_none());
        self.items += 1;
        self.bytes += bytes;
        Ok(())
    }

    fn second(&self, found: &[Option<Cow<'_, str>>]) -> Result<Option<i64>> {
        let Some((path, slot)) = &self.time else { return Ok(None) };
        let value = found[*slot].as_deref();
        if self.insists_on_time {
            time::given_seconds(value, path, self.date_order)
        } else {
            Ok(value.and_then(|value| time::seconds(value, self.date_order)))
        }
    }
}

/// The size of an item's own properties as JSON, without the spaces that a file may have.
fn size_bytes(item: &Item<'_>) -> u64 {
    let own = item.iter().filter(|(name, _)| !(name.starts_with('_') && SYSTEM_PROPERTIES.contains(name)));
    let size = |value: &str| if value.starts_with(['{', '[']) { compact_length(value) } else { value.len() };
    own.map(|(name, value)| name.len() + size(value) + r#""":,"#.len()).sum::<usize>() as u64 + 1
}

fn compact_length(json: &str) -> usize {
    if memchr::memchr3(b' ', b'\n', b'\t', json.as_bytes()).is_none() {
        return json.len();
    }
    let (mut in_string, mut is_escaped) = (false, false);
    let counts = |byte: &u8| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        in_string || !byte.is_ascii_whitespace()
    };
    json.bytes().filter(counts).count()
}
