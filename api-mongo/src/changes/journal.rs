//! The latest changes that this API made to the catalog, which the core's log of items does not hold.
//!
//! They are kept in an annotation of the account, and so are committed with the change that they tell of.

use orrery_core::catalog::ContainerId;
use orrery_core::query::Row;
use orrery_core::value::{Record, Value};
use orrery_core::{Catalog, CatalogEdit, Container, Stamp};

use crate::collection::Namespace;
use crate::language::types::record;

const ANNOTATION: &str = "mongo.journal";
const KEPT_ENTRIES: usize = 128;
/// The whole journal is written with each change, so a large validator or pipeline is left out of it.
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;
/// The kind of entry for a collection that a rename took the place of. It makes no event of its own.
pub const REPLACED: &str = "replaced";

#[derive(Clone)]
pub struct Entry {
    /// Counts from 1.
    pub sequence: u32,
    pub time: Stamp,
    /// The event's `operationType`.
    pub kind: String,
    /// Its name is empty for a whole database.
    pub namespace: Namespace,
    pub container: Option<ContainerId>,
    pub description: Record,
}

impl Entry {
    pub fn new(kind: &str, namespace: Namespace) -> Entry {
        Entry {
            sequence: 0,
            time: Stamp::default(),
            kind: kind.into(),
            namespace,
            container: None,
            description: Record::new(),
        }
    }

    pub fn about(kind: &str, container: &Container) -> Entry {
        Entry { container: Some(container.id), ..Entry::new(kind, Namespace::of(container)) }
    }

    pub fn describing(self, description: Record) -> Entry {
        Entry { description, ..self }
    }

    /// Whether the container lost its name by this.
    pub fn ends_name(&self) -> bool {
        matches!(self.kind.as_str(), "drop" | "rename" | REPLACED)
    }

    /// The new name in a rename.
    pub fn target(&self) -> Option<Namespace> {
        let target = self.description.get("to")?.view();
        Some(Namespace::new(target.get("db")?.as_str()?, target.get("coll")?.as_str()?))
    }

    fn read(stored: &Value) -> Option<Entry> {
        let field = |name| stored.view().get(name);
        Some(Entry {
            sequence: field("sequence")?.as_i64()? as u32,
            time: Stamp(field("time")?.as_i64()? as u64),
            kind: field("kind")?.as_str()?.into(),
            namespace: Namespace::new(field("database")?.as_str()?, field("name")?.as_str()?),
            container: field("container")?.as_i64().map(|id| id as ContainerId),
            description: field("description")?.as_record()?.to_record(),
        })
    }
}

fn stored(catalog: &Catalog) -> &[Value] {
    if let Some(Value::Sequence(entries)) = catalog.account().annotations.get(ANNOTATION) { entries } else { &[] }
}

fn stored_mut<'a>(catalog: &'a mut CatalogEdit<'_>) -> &'a mut Vec<Value> {
    match catalog.annotate_account().entry(ANNOTATION.into()).or_insert(Vec::new().into()) {
        Value::Sequence(entries) => entries,
        _ => unreachable!("only this module writes the annotation"),
    }
}

/// The entries after a sequence number, the oldest first.
pub fn after(catalog: &Catalog, sequence: u32) -> Vec<Entry> {
    let newer = (last_sequence(catalog).saturating_sub(sequence) as usize).min(stored(catalog).len());
    stored(catalog)[stored(catalog).len() - newer..].iter().filter_map(Entry::read).collect()
}

pub fn last_sequence(catalog: &Catalog) -> u32 {
    stored(catalog).last().and_then(|entry| entry.view().get("sequence")?.as_i64()).unwrap_or(0) as u32
}

/// The entry gets its time from [`stamp`], at the end of the edit.
pub fn append(catalog: &mut CatalogEdit<'_>, entry: Entry) {
    let description = Some(entry.description).filter(|it| it.size_bytes() <= MAX_DESCRIPTION_BYTES).unwrap_or_default();
    let entry = record! {
        "sequence": i64::from(last_sequence(catalog) + 1),
        "kind": entry.kind,
        "database": entry.namespace.database,
        "name": entry.namespace.name,
        "container": entry.container.map_or(Value::Null, |id| i64::from(id).into()),
        "description": description,
    };
    let entries = stored_mut(catalog);
    entries.push(entry.into());
    entries.drain(..entries.len().saturating_sub(KEPT_ENTRIES));
}

pub fn stamp(catalog: &mut CatalogEdit<'_>, time: Stamp) {
    let unstamped = stored(catalog).iter().filter(|entry| entry.view().get("time").is_none()).count();
    if unstamped > 0 {
        for entry in stored_mut(catalog).iter_mut().rev().take(unstamped) {
            if let Value::Record(entry) = entry {
                entry.push("time", time.0 as i64);
            }
        }
    }
}

/// A namespace as events show it.
pub fn namespace_record(namespace: &Namespace) -> Record {
    let database = record! { "db": namespace.database.clone() };
    if namespace.name.is_empty() { database } else { database.with("coll", namespace.name.clone()) }
}
