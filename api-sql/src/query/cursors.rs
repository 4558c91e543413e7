//! Keeps a sorted, grouped or distinct query running between its pages.
//!
//! Such a query resumes from its continuation token only by reading all its input again, which over many pages would
//! take quadratic time. A kept run is only a short cut: without it the token still works.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ring::digest::{Context, SHA256};

use super::Run;

const MAX_KEPT: usize = 32;
/// A kept run holds a snapshot and memory.
const PATIENCE: Duration = Duration::from_secs(20);

/// A digest of all that decides a page: the container, the query, its extent, the page size and the token.
#[derive(Clone, PartialEq)]
pub struct CursorKey(Vec<u8>);

impl CursorKey {
    pub fn of(parts: &[&[u8]]) -> CursorKey {
        let mut digest = Context::new(&SHA256);
        for part in parts {
            digest.update(&part.len().to_le_bytes());
            digest.update(part);
        }
        CursorKey(digest.finish().as_ref().into())
    }
}

#[derive(Clone, Default)]
pub struct Cursors(Arc<Mutex<VecDeque<(CursorKey, Run)>>>);

impl Cursors {
    pub fn take(&self, key: &CursorKey) -> Option<Run> {
        let mut kept = self.0.lock();
        let position = kept.iter().position(|(kept, _)| kept == key)?;
        kept.remove(position).map(|(_, run)| run)
    }

    pub fn keep(&self, key: CursorKey, run: Run) {
        let mut kept = self.0.lock();
        kept.retain(|(earlier, _)| *earlier != key);
        if kept.len() == MAX_KEPT {
            kept.pop_front();
        }
        kept.push_back((key.clone(), run));
        let cursors = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            cursors.take(&key);
        });
    }
}
