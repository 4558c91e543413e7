use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Annotations, ContainerId, DatabaseId};
use crate::index::{self, Index, IndexId};
use crate::partition::{HashRange, Partitioner, RangeId};
use crate::region::ConflictPolicy;
use crate::schema::Schema;
use crate::throughput::Throughput;
use crate::value::{Instant, Path};
use crate::{Check, Expiry, Result, Rule, RuleCompiler, Stamp};

const DEFAULT_LOG_RETENTION_SECONDS: u64 = 24 * 60 * 60;

/// The order in which an unsorted scan returns items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// By item number. An index may return another order.
    Insertion,
    /// By partition key, then id.
    Key,
    /// By token, then clustering columns.
    Token,
}

/// Whether items in the form of an edge are edges. See [`crate::graph`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GraphState {
    #[default]
    Off,
    /// New edges are linked, and older ones are being linked.
    Linking,
    On,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    // Set by the catalog.
    pub id: ContainerId,
    pub database_id: DatabaseId,
    pub database: String,
    pub name: String,
    /// Differs after every change to the definition. A write planned under another version is refused.
    pub version: Stamp,
    pub created: Stamp,
    /// The log before this may be gone, whatever its retention is now.
    pub history_since: Stamp,
    /// In hash order.
    pub ranges: Vec<HashRange>,
    /// Whether it draws on its database's throughput.
    #[serde(default)]
    pub shares_throughput: bool,

    // Fixed at creation.
    pub partition_key: Vec<Path>,
    pub partitioner: Partitioner,
    /// Whether clients route by their own hash of a key, which for `-0.0` is not that of zero.
    #[serde(default)]
    pub hashes_signed_zeros: bool,
    pub order: Order,
    #[serde(default)]
    pub conflict_policy: ConflictPolicy,

    /// Its own, if a user provisioned any. After creation, see [`super::CatalogEdit::set_throughput`].
    pub throughput: Option<Throughput>,
    /// Columns may be added and removed, but not the key's.
    pub schema: Option<Schema>,
    /// Fits every body to a table's columns before its key is taken. Unlike a check, it cannot be skipped.
    #[serde(default)]
    pub layout: Option<Rule>,
    /// Not listed in its database until it is published; see [`crate::Store::stage`].
    #[serde(default)]
    pub staged: bool,
    /// An index that is added or redefined is built; see [`crate::Store::alter`].
    pub indexes: Vec<Index>,
    pub checks: Vec<Check>,
    pub expiry: Expiry,
    pub graph: GraphState,
    pub log_retention_seconds: u64,
    pub annotations: Annotations,

    pub(crate) expiry_index: Index,
    /// In a graph, the items that are not edges.
    pub(crate) vertex_index: Option<Index>,
    pub(super) last_index_id: IndexId,
}

impl Container {
    /// A definition to pass to [`super::CatalogEdit::create_container`]: insertion order, one range and no index.
    pub fn new(name: &str, partition_key: Vec<Path>) -> Container {
        Container {
            id: 0,
            database_id: 0,
            database: String::new(),
            name: name.into(),
            version: Stamp::default(),
            created: Stamp::default(),
            history_since: Stamp::default(),
            ranges: HashRange::even(Partitioner::default(), 1),
            shares_throughput: false,
            throughput: None,
            partition_key,
            partitioner: Partitioner::default(),
            hashes_signed_zeros: false,
            order: Order::Insertion,
            conflict_policy: ConflictPolicy::default(),
            schema: None,
            layout: None,
            staged: false,
            indexes: Vec::new(),
            checks: Vec::new(),
            expiry: Expiry::default(),
            graph: GraphState::Off,
            log_retention_seconds: DEFAULT_LOG_RETENTION_SECONDS,
            annotations: Annotations::new(),
            expiry_index: Index::internal("expiry"),
            vertex_index: None,
            last_index_id: index::LAST_FIXED_ID,
        }
    }

    /// The definition of a container of rows, in token order.
    pub fn with_schema(name: &str, schema: Schema) -> Container {
        let partition_key = crate::key::partition_names(&schema).map(Path::field).collect();
        let plain = Container::new(name, partition_key);
        Container { partitioner: Partitioner::Token, order: Order::Token, schema: Some(schema), ..plain }
    }

    /// Starts the container with `count` equal ranges.
    pub fn with_ranges(self, count: u32) -> Container {
        Container { ranges: HashRange::even(self.partitioner, count.max(1)), ..self }
    }

    /// The log has every commit after this time.
    pub fn history_start(&self, now: Instant) -> Stamp {
        let retention_seconds = i64::try_from(self.log_retention_seconds).unwrap_or(i64::MAX);
        Stamp::at(now.plus_seconds(-retention_seconds)).max(self.history_since)
    }

    pub fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name == name)
    }

    pub fn range(&self, id: RangeId) -> Option<&HashRange> {
        self.ranges.iter().find(|range| range.id == id)
    }

    pub fn range_of(&self, hash: &[u8]) -> &HashRange {
        &self.ranges[self.position_of(hash)]
    }

    /// Where the hash's range is among the ranges.
    #[inline]
    pub fn position_of(&self, hash: &[u8]) -> usize {
        self.ranges[1..].partition_point(|range| range.start.as_slice() <= hash)
    }

    /// Whether entries with this index id still mean anything.
    pub fn has_index_id(&self, id: IndexId) -> bool {
        id <= index::LAST_FIXED_ID || self.built_indexes().any(|index| index.id == id)
    }

    /// The indexes that are filled by a build when they are new.
    pub(crate) fn built_indexes(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().chain([&self.expiry_index]).chain(&self.vertex_index)
    }

    pub(crate) fn built_indexes_mut(&mut self) -> impl Iterator<Item = &mut Index> {
        self.indexes.iter_mut().chain([&mut self.expiry_index]).chain(&mut self.vertex_index)
    }

    /// The catalog does this for the containers that it holds.
    pub fn compile(&mut self, compilers: &[Arc<dyn RuleCompiler>]) -> Result<()> {
        let checks = self.checks.iter_mut().map(|check| &mut check.rule).chain(&mut self.layout);
        let expiry_filters = self.expiry.after_fields.iter_mut().filter_map(|policy| policy.filter.as_mut());
        let index_rules = self.indexes.iter_mut().flat_map(Index::rules_mut);
        checks.chain(expiry_filters).chain(index_rules).try_for_each(|rule| rule.compile(compilers))
    }
}
