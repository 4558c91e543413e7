//! How much memory the running traversal holds.
//!
//! A traversal runs from start to end on one thread, so the count is a thread-local: a path node can then give its
//! bytes back when it is dropped, without carrying a pointer. The context compares the count with the request's budget.

use std::cell::Cell;

thread_local! {
    static HELD_BYTES: Cell<u64> = const { Cell::new(0) };
}

/// Bytes that count as held until this is cleared or dropped.
#[derive(Debug, Default)]
pub struct Held(u64);

impl Held {
    /// More than any machine has, and little enough that sums cannot overflow.
    const MOST_BYTES: u64 = 1 << 44;

    /// All that is held on this thread.
    pub fn total_bytes() -> u64 {
        HELD_BYTES.get()
    }

    pub fn new(bytes: u64) -> Held {
        let mut held = Held(0);
        held.add(bytes);
        held
    }

    #[inline]
    pub fn add(&mut self, bytes: u64) {
        let bytes = bytes.min(Held::MOST_BYTES - self.0);
        self.0 += bytes;
        HELD_BYTES.set(HELD_BYTES.get() + bytes);
    }

    #[inline]
    pub fn remove(&mut self, bytes: u64) {
        let bytes = bytes.min(self.0);
        self.0 -= bytes;
        HELD_BYTES.set(HELD_BYTES.get() - bytes);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.remove(self.0);
    }
}

impl Clone for Held {
    fn clone(&self) -> Held {
        Held::new(self.0)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.clear();
    }
}
