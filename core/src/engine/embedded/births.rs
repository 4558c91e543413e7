//! Which keys have been written in the containers that were created since start-up, as a Bloom filter.
//!
//! An insert must know that its key is free, and for a load that search costs a sixth of the work. The filter has a
//! fixed size. As it fills, more inserts have to search after all.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::cache::Name;
use crate::catalog::ContainerId;

/// For some three million keys.
const MAX_BYTES: u64 = 4 << 20;

pub(super) struct Births {
    first_container: AtomicU32,
    length: usize,
    /// Made at the first write, so that an idle server stays small.
    words: OnceLock<Box<[AtomicU64]>>,
}

impl Births {
    pub fn new(first_container: ContainerId, bytes: u64) -> Births {
        Births {
            first_container: first_container.into(),
            length: bytes.clamp(8, MAX_BYTES) as usize / 8,
            words: OnceLock::new(),
        }
    }

    /// Rules out no more keys of this container, nor of older ones.
    pub fn give_up_on(&self, container: ContainerId) {
        self.first_container.fetch_max(container.saturating_add(1), Relaxed);
    }

    /// Only the committer calls this, and before it publishes the write.
    #[inline]
    pub fn record(&self, container: ContainerId, name: Name) {
        if container >= self.first_container.load(Relaxed) {
            let (place, bits) = self.locate(name);
            let word = &self.words.get_or_init(|| (0..self.length).map(|_| AtomicU64::new(0)).collect())[place];
            word.store(word.load(Relaxed) | bits, Relaxed);
        }
    }

    #[inline]
    pub fn rules_out(&self, container: ContainerId, name: Name) -> bool {
        let (place, bits) = self.locate(name);
        container >= self.first_container.load(Relaxed)
            && self.words.get().is_none_or(|words| words[place].load(Relaxed) & bits != bits)
    }

    #[inline]
    fn locate(&self, name: Name) -> (usize, u64) {
        let bits = [64, 70, 76, 82].iter().fold(0, |bits, shift| bits | 1 << (name >> shift & 63));
        (((u128::from(name as u64) * self.length as u128) >> 64) as usize, bits)
    }
}
