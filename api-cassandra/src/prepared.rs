//! Parsed statements with their current plans, and the cache of those that clients have prepared.

use std::sync::Arc;

use arc_swap::ArcSwap;
use orrery_core::schema::ColumnType;
use orrery_core::value::Value;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::CassandraAdapter;
use crate::error::{Error, Kind, Result, invalid, require};
use crate::language::ast::Statement;
use crate::language::plan::{self, Plan};
use crate::language::{parser, types};
use crate::mapping;
use crate::wire::request::{Invocation, RawValue};
use crate::wire::response::{Id, digest};

const CACHED_STATEMENTS: usize = 1000;
/// Of statement text. A plan takes some tens of times its text.
const CACHE_WEIGHT: u64 = 4 << 20;
const MAX_PREPARED_BYTES: usize = 256 << 10;

pub struct Prepared {
    pub statement: Statement,
    /// The connection's keyspace when the statement was given.
    pub keyspace: Option<Arc<str>>,
    /// Only if a client prepared it, and so holds its markers and result columns.
    id: Option<Id>,
    plan: ArcSwap<Plan>,
    text_bytes: usize,
}

impl Prepared {
    pub fn new(adapter: &CassandraAdapter, text: &str, keyspace: Option<Arc<str>>) -> Result<Prepared> {
        let (statement, markers) = parser::parse(text)?;
        let plan = ArcSwap::from_pointee(plan::plan(&statement, markers, &adapter.schemas(), keyspace.as_deref())?);
        Ok(Prepared { statement, keyspace, id: None, plan, text_bytes: text.len() })
    }

    /// The plan for the latest catalog. If what the client knows of it is no longer true, it must prepare it again.
    pub fn plan(&self, adapter: &CassandraAdapter) -> Result<Arc<Plan>> {
        let old = self.plan.load_full();
        if old.epoch == adapter.epoch() {
            return Ok(old);
        }
        let new = plan::plan(&self.statement, old.markers.specs.len(), &adapter.schemas(), self.keyspace.as_deref())?;
        let result_id = |plan: &Plan| plan.result.as_ref().map(|columns| columns.id);
        match self.id {
            Some(id) if new.markers.id != old.markers.id || result_id(&new) != result_id(&old) => {
                return Err(unprepared(&id));
            }
            None if new.markers.id != old.markers.id => {
                return Err(invalid!("The table changed while the statement ran"));
            }
            _ => {}
        }
        let new = Arc::new(new);
        self.plan.store(new.clone());
        Ok(new)
    }
}

fn unprepared(id: &[u8]) -> Error {
    let message = format!("Prepared query with ID {} not found; prepare it again", hex::encode(id));
    Error::new(Kind::Unprepared(id.to_vec()), message)
}

#[derive(Clone)]
struct ByTextBytes;

impl Weighter<Id, Arc<Prepared>> for ByTextBytes {
    fn weight(&self, _: &Id, prepared: &Arc<Prepared>) -> u64 {
        prepared.text_bytes as u64 + 100
    }
}

pub struct PreparedStatements(Cache<Id, Arc<Prepared>, ByTextBytes>);

impl PreparedStatements {
    pub fn new() -> PreparedStatements {
        let options = quick_cache::OptionsBuilder::new()
            .shards(4)
            .estimated_items_capacity(CACHED_STATEMENTS)
            .weight_capacity(CACHE_WEIGHT)
            .build();
        let options = options.expect("both capacities are set");
        PreparedStatements(Cache::with_options(options, ByTextBytes, Default::default(), Default::default()))
    }

    /// Drivers prepare again after a restart and expect the same id, so it is a function of keyspace and text.
    pub fn prepare(
        &self,
        adapter: &CassandraAdapter,
        text: &str,
        keyspace: Option<Arc<str>>,
    ) -> Result<(Id, Arc<Plan>)> {
        require!(text.len() <= MAX_PREPARED_BYTES, "A prepared statement may have at most {MAX_PREPARED_BYTES} bytes");
        let mut prepared = Prepared::new(adapter, text, keyspace)?;
        let keyspace = prepared.keyspace.as_deref().filter(|_| !prepared.statement.is_qualified()).unwrap_or_default();
        let (id, plan) = (digest(&[keyspace.as_bytes(), &[0], text.as_bytes()]), prepared.plan.load_full());
        prepared.id = Some(id);
        self.0.insert(id, Arc::new(prepared));
        Ok((id, plan))
    }

    pub fn get(&self, id: &[u8]) -> Result<Arc<Prepared>> {
        <&Id>::try_from(id).ok().and_then(|id| self.0.get(id)).ok_or_else(|| unprepared(id))
    }
}

/// Decodes an invocation's values as its markers' types.
pub fn bind(plan: &Plan, invocation: &Invocation<'_>) -> Result<Vec<Option<Value>>> {
    let markers = &plan.markers.specs;
    let (expected, given) = (markers.len(), invocation.values.len());
    require!(
        expected == given || !invocation.names.is_empty(),
        "Invalid amount of bind variables: the statement has {expected} markers, and {given} values were bound"
    );
    let by_name: foldhash::HashMap<_, _> = invocation.names.iter().copied().zip(&invocation.values).collect();
    let mut bound = Vec::with_capacity(expected);
    for (at, marker) in markers.iter().enumerate() {
        let raw =
            if by_name.is_empty() { invocation.values.get(at) } else { by_name.get(marker.name.as_str()).copied() };
        bound.push(
            match (raw.ok_or_else(|| invalid!("No value was bound to {}", marker.name))?, &marker.column_type) {
                (RawValue::Unset, _) => None,
                (RawValue::Null, _) => Some(Value::Null),
                (RawValue::Bytes(bytes), list @ ColumnType::List { .. }) if plan.takes_choices[at] => {
                    Some(mapping::unpack_choices(types::parts(list)[0], bytes)?)
                }
                (RawValue::Bytes(bytes), column_type) => Some(mapping::unpack(column_type, bytes)?),
            },
        );
    }
    Ok(bound)
}
