//! Queries. An adapter describes what it wants in a [`Query`]; the core chooses how to reach the items, and gives a
//! [`Stream`] of them, on which the adapter stacks operators with closures that carry its language's meaning.
//!
//! ```text
//! let selection = reader.query(&container, &query, &position)?;
//! let mut rows = selection.items.filter(|item| ...);
//! if !selection.sorted { rows = rows.sort(Some(page + 1), |item, key| ...) }
//! let page = rows.by_ref().take(page).collect();
//! let next: Option<Position> = rows.continuation()?;
//! ```

mod access;
mod candidates;
mod columns;
mod comparison;
mod condition;
mod group;
mod plan;
mod position;
mod sort;
mod stream;

pub(crate) use columns::Columns;
pub use comparison::Comparison;
pub use condition::{Condition, Interval};
pub use group::JoinTable;
pub use position::Position;
pub use sort::Row;
pub use stream::Stream;

use crate::catalog::Container;
use crate::charge::Work;
use crate::index::SortField;
use crate::value::{ClassOrder, ClassSet, Path};
use crate::{ByteRange, Item, Partition, Reader, Result};

#[derive(Clone, Debug, Default)]
pub struct Query {
    // These restrict the items exactly.
    /// In a transaction, this makes the whole partition a condition of the commit.
    pub partition: Option<Partition>,
    pub hashes: Option<ByteRange>,
    /// Order keys: see [`Item::order_key`].
    pub keys: Option<ByteRange>,
    /// Leaves out a graph's edges.
    pub vertices_only: bool,

    // These only guide the choice of access path.
    pub condition: Condition,
    /// Whether the filter accepts an item only if each path in the condition holds one value, outside any sequence.
    /// Conditions on one path can then be intersected.
    pub single_valued: bool,
    /// The classes that the language shows, and so compares, as another. Items with one at a path are always selected.
    pub foreign: ClassSet,
    /// The partial indexes whose filter holds for every item that the adapter's filter accepts.
    pub partial_indexes: Vec<String>,
    /// The wanted order. [`Selection::sorted`] says whether an index gave it; ties are then by order key.
    pub order: Vec<SortField>,
    /// In place of `order`, wants the items by the hash of their partition key. A split leaves that order whole.
    pub by_hash: bool,
    /// The language's order of classes, for `order`.
    pub classes: ClassOrder,
    /// Reverses the container's own order, when no `order` is wanted.
    pub reverse: bool,
    /// About how many rows will be read, if not all.
    pub limit: Option<u64>,
    pub hint: Option<Hint>,
    /// The only top-level fields that will be read, by their stored names. Items may then come without the others, and
    /// a scan that is repeated is served from memory. Such items must not be written back.
    pub fields: Option<Vec<String>>,
}

impl Query {
    fn wants_order(&self) -> bool {
        self.by_hash || !self.order.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Use no index, and so keep the container's order.
    Scan,
    /// Use this index or none, and keep its order.
    Index(String),
}

pub struct Selection {
    /// The live items that the query selects, each once, and perhaps others that fail its condition.
    pub items: Stream<'static, Item>,
    /// Whether they come in the query's `order`.
    pub sorted: bool,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Point,
    /// Some partitions, or some ranges of keys.
    Range,
    /// Each index by name, with the path if it is an index of all paths.
    Index(Vec<(String, Option<Path>)>),
    Scan,
}

impl Reader {
    /// Starts the query, or resumes it where an earlier stream of the same query and operators stood.
    pub fn query(&self, container: &Container, query: &Query, position: &Position) -> Result<Selection> {
        let container = self.catalog().current(container)?;
        if let Some(partition) = &query.partition {
            self.depend_on_partition(container, partition);
        }
        plan::select(self, container, query, position)
    }

    /// The number of live items in the container or in one partition. Unless some have just expired, none is read.
    pub fn count(&self, container: &Container, partition: Option<&Partition>) -> Result<u64> {
        let container = self.catalog().current(container)?;
        partition.inspect(|partition| self.depend_on_partition(container, partition));
        let known = match partition.filter(|partition| !partition.bytes().is_empty()) {
            None => self.known_count(container)?,
            Some(partition) => plan::count_by_index(self, container, partition)?,
        };
        if let Some(count) = known {
            let partition = partition.filter(|partition| !partition.bytes().is_empty());
            self.visit_query(container, partition.map(std::slice::from_ref), &ByteRange::ALL)?;
            partition.inspect(|_| self.budget().pay(Work::IndexEntriesUsed(count as usize)));
            return Ok(count);
        }
        let query = Query { partition: partition.cloned(), ..Query::default() };
        self.query(container, &query, &Position::default())?.items.try_fold(0, |count, item| item.map(|_| count + 1))
    }
}
