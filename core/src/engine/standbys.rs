//! What an engine with real copies of the data tells of them. Each is the read region of the same name.

use std::sync::Arc;
use std::time::Duration;

use super::{Pending, Snapshot};
use crate::Result;

pub trait Standbys: Send + Sync {
    fn has(&self, region: &str) -> bool;

    /// It has the gateway's latest catalog, and its log heads are never ahead of its items. While the region lacks the
    /// items of a container that has been published, it is one of the primary.
    fn snapshot(&self, region: &str) -> Result<Arc<dyn Snapshot>>;

    /// As last seen, without waiting.
    fn lag(&self, region: &str) -> Lag;

    /// Ends once the region has all that had been committed at the call.
    fn catch_up(&self, region: &str) -> Pending<Result<()>>;

    /// A paused region applies no more commits.
    fn pause(&self, region: &str, paused: bool) -> Pending<Result<()>>;

    /// Makes the region the one that takes commits.
    fn promote(&self, region: &str) -> Pending<Result<()>>;
}

/// How far a region is behind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lag {
    /// In commits.
    pub versions: u64,
    /// Since it last had everything.
    pub time: Duration,
}
