//! Whether anybody still waits for the work of a task.
//!
//! It belongs to the task and not to the budget, because a cursor or a transaction keeps its budget when its client
//! goes on with it over another connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

tokio::task_local! {
    static CURRENT: Attendance;
}

/// One client's. Clones share it.
#[derive(Clone, Default)]
pub struct Attendance(Arc<Flags>);

#[derive(Default)]
struct Flags {
    has_left: AtomicBool,
    wants_no_answer: AtomicBool,
}

impl Attendance {
    /// Makes `work` this client's, so that its budgets are cancelled once the client has left.
    pub fn attend<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// Like `tokio::spawn`, for a task that works for the same client as the present one.
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> tokio::task::JoinHandle<F::Output> {
        tokio::spawn(CURRENT.scope(CURRENT.try_with(Clone::clone).unwrap_or_default(), work))
    }

    pub fn leave(&self) {
        self.0.has_left.store(true, Relaxed);
    }

    /// A request that wants no answer is run to its end, since its client has no reason to stay.
    pub fn set_wants_answer(&self, wants_answer: bool) {
        self.0.wants_no_answer.store(!wants_answer, Relaxed);
    }

    pub(super) fn is_abandoned() -> bool {
        CURRENT
            .try_with(|Attendance(flags)| flags.has_left.load(Relaxed) && !flags.wants_no_answer.load(Relaxed))
            .unwrap_or(false)
    }
}
