//! Indexes: their definitions, and the entries that an item has in them.
//!
//! An entry is `index id | lane | term | order key`, and lives in its container's one sorted set of entries. Only an
//! index of all paths has lanes: one for each path, named by its hash. A term is ordered bytes, cut at 512. In a
//! container that is not in insertion order, the order key's length follows it.
//!
//! Three indexes are part of every container: its items by partition, by log position, and its edges by vertex.

pub(crate) mod build;
mod entries;
mod shape;
pub(crate) mod terms;

pub(crate) use entries::push_order_key;
pub use entries::{Entries, Entry};
use serde::{Deserialize, Serialize};
pub(crate) use shape::Shape;
pub use shape::Shapes;

use crate::Rule;
use crate::value::{ClassOrder, Path};

/// Unique within a container, and never used twice.
pub type IndexId = u32;

/// Its term is the partition's hash, and its value the partition.
pub(crate) const BY_PARTITION: IndexId = 0;
/// Kept by the engine, which alone knows an item's log number.
pub(crate) const BY_POSITION: IndexId = 1;
pub(crate) const BY_VERTEX: IndexId = 2;
pub(crate) const LAST_FIXED_ID: IndexId = BY_VERTEX;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub kind: IndexKind,
    pub uniqueness: Uniqueness,
    /// Makes the index partial. A query uses it only if it names it in [`crate::query::Query::partial_indexes`].
    pub filter: Option<Rule>,
    /// A sort can follow the index only if it has the same order of classes.
    pub classes: ClassOrder,
    pub(crate) id: IndexId,
    pub(crate) state: IndexState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum IndexKind {
    /// Every atom that a path reaches. The most specific rule decides on a path; with none that applies it is included.
    AllPaths(Vec<PathRule>),
    /// Each combination of what the paths reach, missing values included.
    Fields(Vec<SortField>),
    /// The terms that a rule gives.
    Computed(Rule),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathRule {
    pub path: Path,
    /// Whether the rule also covers every path below.
    pub subtree: bool,
    pub include: bool,
    /// Whether the path starts inside any top-level field, and not at the item.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_each_field: bool,
}

impl PathRule {
    pub fn new(path: Path, subtree: bool, include: bool) -> PathRule {
        PathRule { path, subtree, include, in_each_field: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortField {
    pub path: Path,
    pub descending: bool,
}

impl SortField {
    pub fn ascending(path: Path) -> SortField {
        SortField { path, descending: false }
    }
}

/// Among which items no two may share a term.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Uniqueness {
    #[default]
    None,
    Partition,
    Container,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum IndexState {
    /// Writes keep it, and queries do not use it yet.
    Building,
    Ready,
}

impl Index {
    pub fn new(name: &str, kind: IndexKind) -> Index {
        let (uniqueness, classes) = Default::default();
        Index { name: name.into(), kind, uniqueness, filter: None, classes, id: 0, state: IndexState::Building }
    }

    /// The automatic index of every path.
    pub fn automatic() -> Index {
        Index::new("automatic", IndexKind::AllPaths(Vec::new()))
    }

    /// An index whose entries the core makes itself. Only its id and state matter.
    pub(crate) fn internal(name: &str) -> Index {
        Index::new(name, IndexKind::Fields(Vec::new()))
    }

    pub fn is_ready(&self) -> bool {
        self.state == IndexState::Ready
    }

    /// Whether a condition on this path alone could use the index.
    pub fn covers(&self, path: &Path) -> bool {
        match &self.kind {
            IndexKind::AllPaths(rules) => includes(rules, &path.0),
            IndexKind::Fields(fields) => fields.first().is_some_and(|first| first.path == *path),
            IndexKind::Computed(_) => false,
        }
    }

    /// How many terms of an index of all paths are an item's id and partition key, which the price of a write includes.
    pub(crate) fn key_terms(&self, container: &crate::Container) -> usize {
        let IndexKind::AllPaths(rules) = &self.kind else { return 0 };
        let partition = container.partition_key.iter().filter(|path| !path.is_id() && includes(rules, &path.0));
        usize::from(includes(rules, &[crate::identity::ID])) + partition.count()
    }

    pub(crate) fn holds_the_same_as(&self, other: &Index) -> bool {
        (&self.kind, self.uniqueness, &self.filter, self.classes)
            == (&other.kind, other.uniqueness, &other.filter, other.classes)
    }

    pub(crate) fn rules_mut(&mut self) -> impl Iterator<Item = &mut Rule> {
        let computed = if let IndexKind::Computed(rule) = &mut self.kind { Some(rule) } else { None };
        computed.into_iter().chain(&mut self.filter)
    }
}

/// Whether the rules of an index of all paths include this one.
fn includes(rules: &[PathRule], path: &[impl AsRef<str>]) -> bool {
    let applies = |rule: &&PathRule| {
        let (steps, path) = (&rule.path.0, &path[usize::from(rule.in_each_field).min(path.len())..]);
        (steps.len() == path.len() || rule.subtree && steps.len() < path.len())
            && steps.iter().zip(path).all(|(step, other)| step == other.as_ref())
    };
    let specificity = |rule: &&PathRule| (rule.path.0.len(), !rule.subtree, rule.include);
    rules.iter().filter(applies).max_by_key(specificity).is_none_or(|rule| rule.include)
}
