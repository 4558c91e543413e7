//! What a gateway remembers between requests. None of it can go stale unnoticed: each kind says why.

use std::sync::Arc;
use std::time::{Duration, Instant};

use byteview::ByteView;
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::layout::Shard;
use crate::Item;
use crate::catalog::ContainerId;
use crate::engine::{Commit, Committed, Stats, Subject, SubjectKind};
use crate::graph::Adjacency;
use crate::index::Shapes;
use crate::partition::RangeId;

const CONTAINERS: usize = 20_000;
const RECEIPTS: usize = 20_000;
const MAX_RECEIPT_BYTES: usize = 512;
const RECENT: Duration = Duration::from_secs(5);

pub(super) struct Caches {
    /// By generation and container.
    containers: Cache<(u64, ContainerId), Arc<Mutex<Known>>>,
    /// Only guesses, which a commit's conditions or [`crate::engine::Snapshot::holds`] put to the test.
    receipts: Cache<Subject, Option<ByteView>>,
    /// Good for the snapshots in which the container's logs stand exactly where they stood when it was read.
    graphs: Cache<GraphKey, (Edition, GraphPart), BySize>,
}

/// Shapes only narrow, so the latest that are known serve every snapshot that they reach.
#[derive(Default)]
pub(super) struct Known {
    pub shapes: Arc<Shapes>,
    /// The time up to which each shard's shapes have been read.
    pub read_until: foldhash::HashMap<Shard, i64>,
    stats: Option<(Instant, Arc<Stats>)>,
}

impl Known {
    pub fn recent_stats(&self) -> Option<Arc<Stats>> {
        self.stats.as_ref().filter(|(read, _)| read.elapsed() < RECENT).map(|(_, stats)| stats.clone())
    }

    /// They may be from before commits that have been noted since.
    pub fn keep_stats(&mut self, mut stats: Stats) {
        for (range, lsn) in self.stats.iter().flat_map(|(_, earlier)| &earlier.heads) {
            raise_head(&mut stats, *range, *lsn);
        }
        self.stats = Some((Instant::now(), Arc::new(stats)));
    }
}

fn raise_head(stats: &mut Stats, range: RangeId, lsn: u64) {
    match stats.heads.iter_mut().find(|(id, _)| *id == range) {
        Some((_, head)) => *head = lsn.max(*head),
        None => stats.heads.push((range, lsn)),
    }
}

/// A digest of the generation and of a container's last log numbers.
pub(super) type Edition = u128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum GraphKey {
    Adjacency(ContainerId, u64),
    Item(ContainerId, u64),
}

#[derive(Clone)]
pub(super) enum GraphPart {
    Adjacency(Arc<Adjacency>),
    Item(Option<Item>),
}

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<GraphKey, (Edition, GraphPart)> for BySize {
    fn weight(&self, _: &GraphKey, (_, part): &(Edition, GraphPart)) -> u64 {
        160 + match part {
            GraphPart::Adjacency(adjacency) => adjacency.size_bytes(),
            GraphPart::Item(item) => item.as_ref().map_or(0, |item| item.as_bytes().len()),
        } as u64
    }
}

impl Caches {
    pub fn new(memory_bytes: u64) -> Caches {
        Caches {
            containers: Cache::new(CONTAINERS),
            receipts: Cache::new(RECEIPTS),
            graphs: Cache::with_weighter((memory_bytes / 1024) as usize, memory_bytes, BySize),
        }
    }

    pub fn container(&self, generation: u64, container: ContainerId) -> Arc<Mutex<Known>> {
        let fresh = || Ok::<_, std::convert::Infallible>(Arc::default());
        let Ok(known) = self.containers.get_or_insert_with(&(generation, container), fresh);
        known
    }

    pub fn graph_part(&self, key: GraphKey, edition: Edition) -> Option<GraphPart> {
        self.graphs.get(&key).filter(|(kept, _)| *kept == edition).map(|(_, part)| part)
    }

    pub fn keep_graph_part(&self, key: GraphKey, edition: Edition, part: GraphPart) {
        self.graphs.insert(key, (edition, part));
    }

    pub fn guess_mark(&self, subject: &Subject) -> Option<Option<ByteView>> {
        self.receipts.get(subject)
    }

    pub fn forget_mark(&self, subject: &Subject) {
        self.receipts.remove(subject);
    }

    pub fn note_commit(&self, commit: &Commit, committed: &Committed, generation: u64) {
        for (container, range, lsn) in &committed.positions {
            if let Some((_, stats)) = &mut self.container(generation, *container).lock().stats {
                raise_head(Arc::make_mut(stats), *range, *lsn);
            }
        }
        for (subject, value) in commit.marks.iter().filter(|(subject, _)| subject.kind == SubjectKind::Receipt) {
            match value.as_ref().is_none_or(|value| value.len() <= MAX_RECEIPT_BYTES) {
                true => self.receipts.insert(subject.clone(), value.clone()),
                false => self.forget_mark(subject),
            }
        }
        for (container, shapes) in &commit.shapes {
            let known = self.container(generation, *container);
            if let Some((_, stats)) = &mut known.lock().stats {
                Arc::make_mut(&mut Arc::make_mut(stats).shapes).narrow(shapes);
            }
        }
    }
}
