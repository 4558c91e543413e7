//! CREATE and DROP INDEX, for secondary and storage-attached indexes.

use std::collections::BTreeMap;
use std::sync::Arc;

use orrery_core::schema::ColumnType;

use super::{Changes, Editor, MAX_TABLE_NAME, is_plain_name};
use crate::catalog::settings::IndexSettings;
use crate::catalog::{Column, Role, Table};
use crate::error::{Error, Result, refuse, require};
use crate::language::ast::{IndexDefinition, IndexedPart, Property};
use crate::language::functions::Similarity;
use crate::language::types;

const STORAGE_ATTACHED: [&str; 3] =
    ["sai", "StorageAttachedIndex", "org.apache.cassandra.index.sai.StorageAttachedIndex"];
const PLAIN: &str = "legacy_local_table";

impl Editor<'_, '_> {
    pub(super) fn create_index(
        &mut self,
        table: &Arc<Table>,
        definition: &IndexDefinition,
        lenient: bool,
    ) -> Result<Changes> {
        let is_taken =
            |name: &str| self.keyspace.indexed_table(name).is_some() || table.container.index(name).is_some();
        if let Some(name) = definition.name.as_ref().filter(|name| is_taken(name)) {
            require!(lenient, "Index '{name}' already exists");
            return Ok(Vec::new());
        }
        require!(!table.is_view(), "Secondary indexes on materialized views aren't supported");
        require!(!table.is_counter(), "Secondary indexes on counter tables aren't supported");
        let [(name, part)] = &definition.targets[..] else { refuse!("An index must be on exactly one column") };
        let column = table.column(name)?;
        let (class, part) = (class(definition)?, indexed_part(table, column, *part)?);
        let options = options(definition, column, class.is_some())?;

        let stem: String = format!("{}_{name}_idx", table.name)
            .chars()
            .filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_')
            .collect();
        let mut generated = (0..).map(|count| if count == 0 { stem.clone() } else { format!("{stem}_{count}") });
        let name = definition.name.clone().or_else(|| generated.find(|name| !is_taken(name))).unwrap_or_default();
        if !is_plain_name(&name) || definition.name.as_ref().is_some_and(|name| name.len() > MAX_TABLE_NAME) {
            return Err(Error::configuration(format!("Illegal index name {name}")));
        }
        let index = IndexSettings { name, field: column.stored.name.clone(), part, class, options };
        let is_alike = |other: &&IndexSettings| {
            (&other.field, other.part, other.class.is_some()) == (&index.field, index.part, index.class.is_some())
        };
        if let Some(other) = table.settings.indexes.iter().find(is_alike) {
            require!(lenient, "Index {} is a duplicate of existing index {}", index.name, other.name);
            return Ok(Vec::new());
        }
        self.alter_settings(table, |settings| settings.indexes.push(index))
    }

    pub(super) fn drop_index(&mut self, table: &Arc<Table>, name: &str) -> Result<Changes> {
        self.alter_settings(table, |settings| settings.indexes.retain(|index| index.name != name))
    }
}

fn class(definition: &IndexDefinition) -> Result<Option<String>> {
    match &definition.class {
        None if definition.custom => refuse!("CUSTOM index requires specifying the index class"),
        Some(class) if STORAGE_ATTACHED.iter().any(|known| known.eq_ignore_ascii_case(class)) => {
            Ok(Some(class.clone()))
        }
        Some(class) if !class.eq_ignore_ascii_case(PLAIN) => {
            refuse!("The index class '{class}' is not supported; use 'sai'")
        }
        _ => Ok(None),
    }
}

fn indexed_part(table: &Table, column: &Column, given: Option<IndexedPart>) -> Result<Option<IndexedPart>> {
    let (name, column_type) = (&column.name, column.column_type());
    let holders = match column_type {
        ColumnType::Duration => "duration columns",
        ColumnType::Tuple(_) => "tuples containing durations",
        ColumnType::Record { .. } => "UDTs containing durations",
        _ => "collections containing durations",
    };
    require!(!types::mentions_duration(column_type), "Secondary indexes are not supported on {holders}");
    require!(
        !(table.settings.compact && column.is_key()),
        "Secondary indexes are not supported on PRIMARY KEY columns in COMPACT STORAGE tables"
    );
    require!(
        !table.settings.compact || table.clustering().is_empty(),
        "Secondary indexes are not supported on compact value column of COMPACT STORAGE tables"
    );
    require!(
        column.role != Role::Partition || table.partition().len() > 1,
        "Cannot create secondary index on the only partition key column {name}"
    );
    let part = given.unwrap_or(IndexedPart::Values);
    match (column_type.is_collection(), column_type.is_multi_cell(), part) {
        (true, false, IndexedPart::Full) => Ok(given),
        (true, false, _) => {
            refuse!("Cannot create {part}() index on frozen column {name}. It must be fully indexed, with full({name})")
        }
        (_, _, IndexedPart::Full) => refuse!("full() indexes can only be created on frozen collections"),
        (false, ..) if given.is_some() => {
            refuse!("Cannot create {part}() index on {name}. Non-collection columns only support simple indexes")
        }
        (false, true, _) => refuse!("Cannot create index on non-frozen UDT column {name}"),
        (false, ..) => Ok(None),
        (.., IndexedPart::Keys | IndexedPart::Entries) if !matches!(column_type, ColumnType::Map { .. }) => {
            refuse!("Cannot create index on {part} of column {name} with non-map type")
        }
        _ => Ok(Some(part)),
    }
}

fn options(definition: &IndexDefinition, column: &Column, is_attached: bool) -> Result<BTreeMap<String, String>> {
    let entries = match &definition.properties[..] {
        [] => return Ok(BTreeMap::new()),
        [(name, Property::Map(entries))] if name == "options" => entries,
        [.., (name, _)] => return Err(Error::syntax(format!("Unknown property '{name}'"))),
    };
    require!(is_attached, "Cannot specify options for a non-CUSTOM index");
    let is_vector = types::is_float_vector(column.column_type());
    let is_text = types::mentions(column.column_type(), &ColumnType::is_string);
    for (name, value) in entries {
        let is_valid = match name.as_str() {
            "similarity_function" => is_vector && Similarity::named(value).is_some(),
            // These tune an approximate search, and the search here is exact.
            "maximum_node_connections" | "construction_beam_width" | "optimize_for" => is_vector,
            "case_sensitive" | "normalize" | "ascii" => {
                is_text && !column.is_key() && value.to_ascii_lowercase().parse::<bool>().is_ok()
            }
            _ => false,
        };
        require!(is_valid, "The option '{name}': '{value}' is not valid for an index on {}", column.name);
    }
    Ok(entries.iter().cloned().collect())
}
