//! Long work offers its core to other threads now and then.
//!
//! A short request would otherwise wait for the end of a time slice, which is several milliseconds, behind each long
//! one. A lower priority would not do: a thread cannot raise its own again, and tokio makes workers of these threads.

use std::cell::Cell;
use std::time::Instant;

use super::{FROM_FIRST_CHECK, NEVER};

/// Work that is over sooner than this never gives way.
const PATIENCE_NANOS: u64 = 10_000_000;
const LEAST_TURN_NANOS: u64 = 250_000;

thread_local! {
    static NEXT_YIELD_NANOS: Cell<u64> = const { Cell::new(NEVER) };
}

/// Runs `work` on a thread that may block.
pub(crate) fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    NEXT_YIELD_NANOS.set(FROM_FIRST_CHECK);
    let result = tokio::task::block_in_place(work);
    NEXT_YIELD_NANOS.set(NEVER);
    result
}

pub(super) fn give_way(now: u64) {
    match NEXT_YIELD_NANOS.get() {
        FROM_FIRST_CHECK => NEXT_YIELD_NANOS.set(now + PATIENCE_NANOS),
        due if now > due => {
            let start = Instant::now();
            std::thread::yield_now();
            // Beside other programs, which never give way, equal turns would starve it.
            let waited = start.elapsed().as_nanos() as u64;
            NEXT_YIELD_NANOS.set(now + waited + LEAST_TURN_NANOS.max(waited / 4));
        }
        _ => {}
    }
}
