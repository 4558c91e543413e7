//! What CREATE TABLE declared. It is kept as the container's layout rule, so that it holds whichever API writes.
//!
//! A row is an item in key order. Its fields are its columns that are not null, and its id is its primary key: one
//! value, or a sequence of several. Without a primary key the id is a rising number.

use std::sync::Arc;

use orrery_core::catalog::Order;
use orrery_core::identity::ID;
use orrery_core::index::{Index, IndexKind, SortField, Uniqueness};
use orrery_core::value::{Class, ClassOrder, Encoded, Path, Record, RecordRef, Value, ValueRef};
use orrery_core::{CompiledRule, Container, Rule, RuleCompiler};
use serde::{Deserialize, Serialize};

use super::Column;
use super::sequence::Sequence;
use crate::mapping;

const TABLE: &str = "postgres-table";
const NOT_NULL: &str = "postgres-not-null";

/// Nulls come last, so that an index can give the order of a plain ORDER BY.
pub const CLASSES: ClassOrder = {
    use Class::*;
    ClassOrder::new([Bool, Number, String, Sequence, Record, Bytes, Instant, Uuid, ObjectId, Tagged, Null, Missing])
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub columns: Vec<Column>,
    pub primary_key: Option<Key>,
    /// The unique indexes that were declared as constraints.
    pub unique_constraints: Vec<String>,
    pub placement: Placement,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Placement {
    #[default]
    Local,
    Reference,
    DistributedBy(String),
}

impl Definition {
    pub fn of(container: &Container) -> Option<Definition> {
        serde_json::from_str(&container.layout.as_ref().filter(|rule| rule.language == TABLE)?.source).ok()
    }

    pub fn rule(&self) -> Rule {
        Rule::new(TABLE, serde_json::to_string(self).expect("a definition is JSON"))
    }

    pub fn container(&self, name: &str) -> Container {
        let mut container = Container::new(name, Vec::new());
        (container.order, container.layout) = (Order::Key, Some(self.rule()));
        container
    }

    pub fn renew_sequences(&mut self) {
        self.columns.iter_mut().for_each(|column| column.sequence = column.sequence_kind().map(Sequence::new));
    }

    pub fn key_columns(&self) -> Vec<usize> {
        let names = self.primary_key.iter().flat_map(|key| &key.columns);
        names.filter_map(|name| self.columns.iter().position(|column| column.name == *name)).collect()
    }

    /// Nulls are distinct from each other, so a unique index leaves out the rows that have one.
    pub fn index(&self, name: &str, columns: &[(String, bool)], is_unique: bool) -> Index {
        let field =
            |(name, descending): &(String, bool)| SortField { path: Path::field(name), descending: *descending };
        let mut index = Index::new(name, IndexKind::Fields(columns.iter().map(field).collect()));
        index.classes = CLASSES;
        if is_unique {
            let names: Vec<&String> = columns.iter().map(|(name, _)| name).collect();
            let has_nulls = self.columns.iter().any(|column| !column.is_required && names.contains(&&column.name));
            index.uniqueness = Uniqueness::Container;
            index.filter = has_nulls.then(|| Rule::new(NOT_NULL, serde_json::json!(names).to_string()));
        }
        index
    }
}

/// Whether the index leaves out only the rows with a null in it.
pub fn lacks_only_nulls(index: &Index) -> bool {
    index.filter.as_ref().is_some_and(|rule| rule.language == NOT_NULL)
}

/// The id that these values of the primary key make.
pub fn id_of(mut parts: Vec<Value>) -> Value {
    if parts.len() == 1 { parts.remove(0) } else { Value::Sequence(parts) }
}

impl CompiledRule for Definition {
    /// The id and the primary key's columns fill each other in. Defaults are not applied.
    fn fit(&self, body: RecordRef<'_>) -> Result<Option<Encoded>, String> {
        let is_known = |name: &str| name == ID || self.columns.iter().any(|column| column.name == name);
        if let Some((name, _)) = body.iter().find(|(name, _)| !is_known(name)) {
            return Err(format!("the table has no column '{name}'"));
        }
        let key = self.key_columns();
        let part_of_id = |part: usize| match body.get(ID)? {
            ValueRef::Sequence(parts) if key.len() > 1 && parts.len() == key.len() => parts.get(part),
            id => Some(if key.len() == 1 { id } else { ValueRef::Null }),
        };
        let (mut row, mut id) = (Record::new(), vec![Value::Null; key.len()]);
        for (place, column) in self.columns.iter().enumerate() {
            let name = &column.name;
            let fit = |value: Option<ValueRef<'_>>| value.map_or(Ok(None), |value| mapping::fit(value, column));
            let mut value = fit(body.get(name))?;
            if let Some(part) = key.iter().position(|column| *column == place) {
                if let Some(from_id) = part_of_id(part) {
                    let from_id = fit(Some(from_id)).ok().flatten();
                    if from_id.is_none() || value.is_some() && value != from_id {
                        return Err(format!("the id does not agree with the key column '{name}'"));
                    }
                    value = from_id;
                }
                id[part] = value.clone().unwrap_or_default();
            }
            let is_distribution = matches!(&self.placement, Placement::DistributedBy(by) if by == name);
            match value {
                Some(value) => row.push(name.as_str(), value),
                None if column.is_required || is_distribution => {
                    return Err(format!("the column '{name}' has no value"));
                }
                None => {}
            }
        }
        let id = if key.is_empty() { body.get(ID).map(ValueRef::to_value) } else { Some(id_of(id)) };
        row.0.splice(..0, id.map(|id| (ID.into(), id)));
        Ok(Some(row.encode()))
    }
}

struct NotNull(Vec<String>);

impl CompiledRule for NotNull {
    fn matches(&self, body: RecordRef<'_>) -> bool {
        self.0.iter().all(|name| body.get(name).is_some())
    }
}

struct Compiler(&'static str, fn(&str) -> serde_json::Result<Arc<dyn CompiledRule>>);

impl RuleCompiler for Compiler {
    fn language(&self) -> &'static str {
        self.0
    }

    fn compile(&self, source: &str) -> Result<Arc<dyn CompiledRule>, String> {
        self.1(source).map_err(|error| error.to_string())
    }
}

pub fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
    vec![
        Arc::new(Compiler(TABLE, |source| Ok(Arc::new(serde_json::from_str::<Definition>(source)?)))),
        Arc::new(Compiler(NOT_NULL, |source| Ok(Arc::new(NotNull(serde_json::from_str(source)?))))),
    ]
}
