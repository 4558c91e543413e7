//! The logical partitions that cost most, in bounded memory.
//!
//! A key's hash picks a set of a few places. A key without a place wears down the weakest holder of its set by what it
//! spends, and takes the place once nothing is left. So keys that are seen once keep replacing each other, while a key
//! that spends much holds on. Its figures count from when it took its place, and are never too high.

use super::Use;
use crate::key::KeyBytes;
use crate::partition::PartitionHash;

const SETS: usize = 32;
const PLACES_PER_SET: usize = 4;
/// A refusal weighs as much as the cheapest request.
const THROTTLE_WEIGHT: u64 = 1_000;

/// Names a logical partition. [`crate::Reader::key_values`] gives its values.
#[derive(Clone, Debug, Default)]
pub struct LogicalKey {
    pub(super) hash: PartitionHash,
    /// What the keys of its items start with, where the hash is not enough to find one.
    pub(super) bytes: KeyBytes,
}

impl LogicalKey {
    pub fn hash(&self) -> &[u8] {
        &self.hash
    }
}

#[inline]
pub(super) fn fingerprint(hash: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(hash)
}

#[derive(Clone, Debug, Default)]
pub struct HotKey {
    pub key: LogicalKey,
    pub used: Use,
}

#[derive(Clone, Default)]
pub(super) struct HotKeys(Vec<Set>);

/// What most requests read comes first, in one cache line.
#[derive(Clone, Default)]
struct Set {
    fingerprints: [u64; PLACES_PER_SET],
    weights: [u64; PLACES_PER_SET],
    holders: Vec<HotKey>,
}

impl HotKeys {
    #[inline]
    pub fn record(&mut self, key: &LogicalKey, used: Use) {
        if self.0.is_empty() {
            self.0.resize_with(SETS, Set::default);
        }
        let (print, weight) = (fingerprint(&key.hash), used.milliunits + THROTTLE_WEIGHT * used.throttles);
        let Set { fingerprints, weights, holders } = &mut self.0[print as usize % SETS];
        if let Some(place) = fingerprints[..holders.len()].iter().position(|held| *held == print) {
            weights[place] += weight;
            return holders[place].used.add(used);
        }
        // Ties fall on different places, or one place would take all the wear and a newcomer could never settle there.
        let places = (0..PLACES_PER_SET).map(|step| (step + (print >> 60) as usize) % PLACES_PER_SET);
        let is_full = holders.len() == PLACES_PER_SET;
        let weakest = places.min_by_key(|place| weights[*place]).filter(|_| is_full).unwrap_or(holders.len());
        if weights[weakest] >= weight {
            weights[weakest] -= weight;
            return;
        }
        (fingerprints[weakest], weights[weakest]) = (print, weight);
        let key = LogicalKey { hash: PartitionHash::from_slice(&key.hash), bytes: KeyBytes::from_slice(&key.bytes) };
        match holders.get_mut(weakest) {
            Some(holder) => *holder = HotKey { key, used },
            None => holders.push(HotKey { key, used }),
        }
    }

    /// The costliest first.
    pub fn into_sorted(self) -> Vec<HotKey> {
        let mut keys: Vec<_> = self.0.into_iter().flat_map(|set| set.holders).collect();
        keys.sort_by_key(|key| std::cmp::Reverse((key.used.milliunits, key.used.throttles)));
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_with_a_hundredth_of_the_load_stand_out_among_many() {
        let mut keys = HotKeys::default();
        for request in 0..100_000_u64 {
            let key = if request % 100 < 10 { request % 100 } else { 100 + request };
            let key = LogicalKey { hash: key.to_be_bytes().into_iter().collect(), bytes: KeyBytes::new() };
            keys.record(&key, Use { milliunits: 1_000, throttles: 0 });
        }
        let sorted = keys.into_sorted();
        assert!(sorted.len() <= SETS * PLACES_PER_SET);
        for hot in &sorted[..10] {
            assert!(hot.key.hash() < &10_u64.to_be_bytes()[..] && (900_000..=1_000_000).contains(&hot.used.milliunits));
        }
    }
}
