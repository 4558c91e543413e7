//! When a worker stays awake for a client's next request.
//!
//! Waking an idle core takes several times as long as a point read. So while a single client answers each reply with
//! another request at once, its worker keeps asking the socket instead of going to sleep.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A request is brisk if it follows the last reply within this time.
const PATIENCE: Duration = Duration::from_micros(120);
const LEAST_BRISK_REQUESTS: u32 = 8;
/// No other socket may be watched meanwhile.
const LONGEST_VIGIL: Duration = Duration::from_micros(500);
const NOBODY: usize = 0;

/// Who sent the last request of all, if that was brisk.
static LAST_CLIENT: AtomicUsize = AtomicUsize::new(NOBODY);
static HAS_SPARE_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

pub(crate) struct Vigil {
    client: usize,
    replied_at: Option<Instant>,
    /// In a row, with none of another client in between.
    brisk_requests: u32,
    awake_since: Option<Instant>,
}

impl Vigil {
    /// `client` tells it from the other open connections.
    pub fn new(client: usize) -> Vigil {
        Vigil { client, replied_at: None, brisk_requests: 0, awake_since: None }
    }

    pub fn note_reply(&mut self) {
        self.replied_at = Some(Instant::now());
    }

    pub fn note_input(&mut self) {
        let Some(replied_at) = self.replied_at.take() else { return };
        let client = if replied_at.elapsed() < PATIENCE { self.client } else { NOBODY };
        let last = LAST_CLIENT.load(Relaxed);
        // Many busy clients are none of them brisk, and then leave the shared word alone.
        if last != client {
            LAST_CLIENT.store(client, Relaxed);
        }
        let goes_on = client != NOBODY && last == client;
        self.brisk_requests = if goes_on { self.brisk_requests.saturating_add(1) } else { 0 };
    }

    /// Repeats `attempt` for as long as that is likely to pay. Nothing means that the worker should sleep.
    pub fn keep<T>(&mut self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        let awake_since = self.awake_since.take();
        let replied_at = self.replied_at.filter(|_| self.brisk_requests >= LEAST_BRISK_REQUESTS && *HAS_SPARE_CORE)?;
        let awake_since = awake_since.unwrap_or(replied_at);
        if replied_at - awake_since > LONGEST_VIGIL {
            return None;
        }
        while replied_at.elapsed() < PATIENCE {
            if let Some(found) = attempt() {
                self.awake_since = Some(awake_since);
                return Some(found);
            }
        }
        self.brisk_requests = 0;
        None
    }
}
