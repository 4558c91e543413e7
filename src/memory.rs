//! Keeps the allocator from taking the process beyond `--memory`. The store sees to what is in use.

use std::{ffi::c_long, io, time::Duration};

use mimalloc::sys::{mi_option_allow_thp, mi_option_purge_delay};
use orrery_core::Store;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// Huge pages are faster, but leave some 100 MB resident that nothing uses.
const LEAST_BYTES_FOR_HUGE_PAGES: u64 = 2_000_000_000;
const BUSY_BYTES: u64 = 48 << 20;
/// Writes free and refill large buffers every second or so. Pages given back in between must be zeroed again, which
/// takes an eighth of the time of indexed writes.
const KEEP_FREED_MILLISECONDS: c_long = 10_000;
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
const QUIET_LOOKS: u32 = 10;

/// The process starts on small pages, so that an idle server stays small.
pub fn choose_page_size(budget_bytes: u64) {
    if budget_bytes < LEAST_BYTES_FOR_HUGE_PAGES {
        mimalloc::option_set_enabled(mi_option_allow_thp, false);
    }
    allow_huge_pages(false);
}

/// The allocator has asked for them already, before the settings were read.
fn allow_huge_pages(_allowed: bool) {
    #[cfg(target_os = "linux")]
    let _ = capctl::set_thp_disable(!_allowed);
}

/// From now on freed memory is kept for reuse while writes go on and the budget has room, and given back otherwise.
pub fn keep_freed_within(budget_bytes: u64, store: &Store) -> io::Result<()> {
    let mut commits = store.watch();
    let watch = move || {
        let (mut system, mut was_tight, mut quiet_looks) = (System::new().ok(), None, 0);
        let mut awaits_huge_pages = budget_bytes >= LEAST_BYTES_FOR_HUGE_PAGES;
        while let Some(resident) = system.as_mut().and_then(resident_bytes) {
            if resident > BUSY_BYTES && std::mem::take(&mut awaits_huge_pages) {
                allow_huge_pages(true);
            }
            // Two marks, so that what one purge gives back does not turn it round again.
            let is_tight = resident > budget_bytes / 8 * if was_tight == Some(true) { 5 } else { 6 };
            if was_tight.replace(is_tight) != Some(is_tight) {
                mimalloc::option_set(mi_option_purge_delay, if is_tight { 0 } else { KEEP_FREED_MILLISECONDS });
                mimalloc::collect(true);
            }
            quiet_looks = if commits.borrow_and_update().has_changed() { 0 } else { quiet_looks % QUIET_LOOKS + 1 };
            if quiet_looks == QUIET_LOOKS {
                mimalloc::collect(true);
            }
            std::thread::sleep(LOOK_INTERVAL);
        }
    };
    std::thread::Builder::new().name("memory".into()).spawn(watch).map(drop)
}

fn resident_bytes(system: &mut System) -> Option<u64> {
    let (own, wanted) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().without_tasks());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted.with_memory());
    Some(system.process(own)?.memory())
}
