//! DESCRIBE, whose statements recreate what they describe.

use std::sync::Arc;

use orrery_core::schema::{ColumnType, RecordType};
use orrery_core::value::{Record, Value};

use super::{Call, invalid_paging_state};
use crate::catalog::options::{self, TABLE_OPTIONS};
use crate::catalog::settings::IndexSettings;
use crate::catalog::{Column, Keyspace, Role, Schemas, Storage, Table, system};
use crate::error::{Result, invalid, refuse};
use crate::language::ast::{Describe, Described, Joined, ObjectKind, QualifiedName};
use crate::language::display::{Name, Quoted};
use crate::language::types::Cql;
use crate::wire::response::{ColumnSpec, Columns, Rows};
use crate::wire::{Decoder, Encode};

const ELEMENT_COLUMNS: [&str; 4] = ["keyspace_name", "type", "name", "create_statement"];

/// The values of [`ELEMENT_COLUMNS`].
type Element = [String; 4];

pub fn run(call: &Call<'_>, describe: &Describe, current: Option<&str>) -> Result<Rows> {
    let schemas = call.adapter.schemas();
    if let Described::Cluster = describe.subject {
        return Ok(cluster(call, current));
    }
    let elements = Describer { schemas: &schemas, current, with_internals: describe.with_internals }
        .elements(&describe.subject)?;
    let is_listing = matches!(describe.subject, Described::Keyspaces | Described::All(_));
    let names = &ELEMENT_COLUMNS[..if is_listing { 3 } else { 4 }];
    let mut rows = Rows::new(Columns::new(names.iter().map(|name| spec(name, ColumnType::Text)).collect()));

    let mut start = 0;
    if let Some(state) = &call.options.paging_state {
        let input = &mut Decoder::new(state);
        let (epoch, offset) =
            input.long().and_then(|epoch| Ok((epoch, input.int()?))).map_err(|_| invalid_paging_state())?;
        if epoch as u64 != schemas.epoch() {
            refuse!("The schema has changed since the previous page of the DESCRIBE statement result.");
        }
        start = offset as usize;
    }
    for element in elements.iter().skip(start).take(call.options.page_size.unwrap_or(usize::MAX)) {
        rows.push(element.iter().map(|text| orrery_core::value::ValueRef::String(text)));
    }
    if start.saturating_add(rows.count) < elements.len() {
        let state = rows.paging_state.insert(Vec::new());
        state.long(schemas.epoch() as i64);
        state.int((start + rows.count) as i32);
    }
    Ok(rows)
}

fn spec(name: &str, column_type: ColumnType) -> ColumnSpec {
    ColumnSpec { keyspace: "system".into(), table: "describe".into(), name: name.into(), column_type }
}

fn cluster(call: &Call<'_>, current: Option<&str>) -> Rows {
    let mut specs = Vec::from(["cluster", "partitioner", "snitch"].map(|name| spec(name, ColumnType::Text)));
    let mut values = Vec::from([system::CLUSTER_NAME, "Murmur3Partitioner", "SimpleSnitch"].map(Value::from));
    if current.is_some_and(|keyspace| !system::is_system(keyspace)) {
        let endpoints = ColumnType::List { element: ColumnType::Text.into(), frozen: true };
        specs.push(spec(
            "range_ownership",
            ColumnType::Map { key: ColumnType::Text.into(), value: endpoints.into(), frozen: true },
        ));
        values.push(Record::new().with(system::TOKEN, vec![format!("/{}", call.options.address).into()]).into());
    }
    let mut rows = Rows::new(Columns::new(specs));
    rows.push(values.iter().map(Value::view));
    rows
}

struct Describer<'a> {
    schemas: &'a Schemas,
    current: Option<&'a str>,
    with_internals: bool,
}

impl Describer<'_> {
    fn elements(&self, subject: &Described) -> Result<Vec<Element>> {
        let all = || self.schemas.keyspace_names().into_iter().filter_map(|name| self.schemas.keyspace(name).ok());
        Ok(match subject {
            Described::Cluster => Vec::new(),
            Described::Keyspaces => all().map(|keyspace| keyspace_element(&keyspace)).collect(),
            Described::Schema { full } => all()
                .filter(|keyspace| *full || !system::is_system(&keyspace.name))
                .flat_map(|keyspace| self.whole(&keyspace))
                .collect(),
            Described::All(kind) => {
                let keyspaces = self
                    .current
                    .map_or_else(|| Ok(all().collect()), |name| self.keyspace(name).map(|one| vec![one]))?;
                let mut elements: Vec<_> = keyspaces.iter().flat_map(|keyspace| self.whole(keyspace)).collect();
                elements.retain(|element| kind.to_string().eq_ignore_ascii_case(&element[1]));
                elements.sort();
                elements
            }
            Described::Keyspace { name, only } => {
                let name = name
                    .as_deref()
                    .or(self.current)
                    .ok_or_else(|| invalid!("No keyspace specified and no current keyspace"))?;
                let keyspace = self.keyspace(name)?;
                if *only { vec![keyspace_element(&keyspace)] } else { self.whole(&keyspace) }
            }
            Described::One(kind, name) => self.one(*kind, name)?,
            Described::Any(QualifiedName { keyspace: None, name }) if let Ok(keyspace) = self.keyspace(name) => {
                self.whole(&keyspace)
            }
            Described::Any(QualifiedName { keyspace: None, name }) if self.current.is_none() => {
                refuse!("'{name}' not found in keyspaces")
            }
            Described::Any(name) => {
                let keyspace = self.keyspace(name.keyspace_or(self.current)?)?;
                let found = [ObjectKind::Table, ObjectKind::View, ObjectKind::Index]
                    .into_iter()
                    .find_map(|kind| self.one(kind, name).ok());
                found.ok_or_else(|| invalid!("'{}' not found in keyspace '{}'", name.name, keyspace.name))?
            }
        })
    }

    fn keyspace(&self, name: &str) -> Result<Arc<Keyspace>> {
        self.schemas.keyspace(name).map_err(|_| invalid!("Keyspace '{name}' not found"))
    }

    fn one(&self, kind: ObjectKind, name: &QualifiedName) -> Result<Vec<Element>> {
        let (keyspace, name) = (self.keyspace(name.keyspace_or(self.current)?)?, &name.name);
        let table = keyspace.tables.get(name);
        let found = match kind {
            ObjectKind::Table => {
                table.filter(|table| !table.is_view()).map(|table| self.table_with_dependents(&keyspace, table))
            }
            ObjectKind::View => table.filter(|table| table.is_view()).map(|view| vec![self.table(view)]),
            ObjectKind::Type => {
                keyspace.settings.types.iter().find(|shape| shape.name == *name).map(|shape| vec![type_element(shape)])
            }
            ObjectKind::Index => keyspace.indexed_table(name).map(|table| {
                table
                    .settings
                    .indexes
                    .iter()
                    .filter(|index| index.name == *name)
                    .map(|index| index_element(table, index))
                    .collect()
            }),
            _ => None,
        };
        found.ok_or_else(|| invalid!("{kind} '{name}' not found in keyspace '{}'", keyspace.name))
    }

    fn whole(&self, keyspace: &Keyspace) -> Vec<Element> {
        let types = keyspace.settings.types.iter().map(|shape| type_element(shape));
        let tables = keyspace
            .tables
            .values()
            .filter(|table| !table.is_view())
            .flat_map(|table| self.table_with_dependents(keyspace, table));
        [keyspace_element(keyspace)].into_iter().chain(types).chain(tables).collect()
    }

    fn table_with_dependents(&self, keyspace: &Keyspace, table: &Table) -> Vec<Element> {
        let mut indexes: Vec<_> = table.settings.indexes.iter().map(|index| index_element(table, index)).collect();
        indexes.sort();
        let views = keyspace
            .tables
            .values()
            .filter(|view| matches!(&view.storage, Storage::View { base, .. } if base.name == table.name));
        [self.table(table)].into_iter().chain(indexes).chain(views.map(|view| self.table(view))).collect()
    }

    fn table(&self, table: &Table) -> Element {
        let names = |columns: &[Column]| Joined(columns.iter().map(|column| Name(&column.name))).to_string();
        let partition = if table.partition().len() > 1 {
            format!("({})", names(table.partition()))
        } else {
            names(table.partition())
        };
        let key = if table.clustering().is_empty() {
            partition
        } else {
            format!("{partition}, {}", names(table.clustering()))
        };
        let options = self.clauses(table).join("\n    AND ");
        if let Storage::View { base, definition } = &table.storage {
            let selected = if definition.selected.is_some() { names(&table.columns) } else { "*".into() };
            let query = format!("SELECT {selected}\n    FROM {base}\n    WHERE {}", definition.where_clause);
            let statement =
                format!("CREATE MATERIALIZED VIEW {table} AS\n    {query}\n    PRIMARY KEY ({key})\n WITH {options};");
            return element(&table.keyspace, "materialized_view", &table.name, statement);
        }

        let line =
            |name: &str, column_type: &ColumnType, suffix: &str| format!("{} {}{suffix}", Name(name), Cql(column_type));
        let mut columns: Vec<_> = table.columns.iter().collect();
        columns.sort_by_key(|column| {
            (!column.is_key(), column.role == Role::Regular, column.column_type().is_multi_cell())
        });
        let suffix = |column: &Column| match column.role {
            Role::Static => " static",
            Role::Partition if table.key().len() == 1 => " PRIMARY KEY",
            _ => "",
        };
        let mut lines: Vec<_> =
            columns.iter().map(|column| line(&column.name, column.column_type(), suffix(column))).collect();
        let mut drops = String::new();
        for (name, dropped) in table.settings.dropped.iter().filter(|_| self.with_internals) {
            drops += &format!("\nALTER TABLE {table} DROP {} USING TIMESTAMP {};", Name(name), dropped.dropped_micros);
            match table.column(name) {
                Ok(again) => {
                    drops += &format!("\nALTER TABLE {table} ADD {};", line(name, again.column_type(), suffix(again)))
                }
                Err(_) => lines.push(line(name, &dropped.column_type, if dropped.is_static { " static" } else { "" })),
            }
        }
        lines.extend((table.key().len() > 1).then(|| format!("PRIMARY KEY ({key})")));
        let statement = format!("CREATE TABLE {table} (\n    {}\n) WITH {options};{drops}", lines.join(",\n    "));
        let statement = match table.storage {
            Storage::Documents => {
                format!("/* Another API made this container. It has no CQL schema, only this key:\n{statement}\n*/")
            }
            _ => statement,
        };
        element(&table.keyspace, "table", &table.name, statement)
    }

    /// What follows the `WITH` of a table or view.
    fn clauses(&self, table: &Table) -> Vec<String> {
        let order = |column: &Column| {
            format!("{} {}", Name(&column.name), if column.stored.descending { "DESC" } else { "ASC" })
        };
        let layout = [
            table.settings.compact.then(|| "COMPACT STORAGE".to_owned()),
            self.with_internals.then(|| format!("ID = {}", uuid::Uuid::from_bytes(table.settings.id))),
            (!table.clustering().is_empty())
                .then(|| format!("CLUSTERING ORDER BY ({})", Joined(table.clustering().iter().map(order)))),
        ];
        let names = TABLE_OPTIONS
            .iter()
            .map(|option| option.0)
            .filter(|name| !table.is_view() || *name != "default_time_to_live");
        let options = names.map(|name| options::clause(name, &table.settings.options.get(name)));
        let cosmos = table.container.throughput.map(options::throughput_clause).into_iter();
        layout
            .into_iter()
            .flatten()
            .chain(options)
            .chain(cosmos)
            .chain(table.settings.options.cosmos_clauses())
            .collect()
    }
}

fn element(keyspace: &str, kind: &str, name: &str, statement: String) -> Element {
    [Name(keyspace).to_string(), kind.into(), Name(name).to_string(), statement]
}

fn keyspace_element(Keyspace { name, settings, throughput, .. }: &Keyspace) -> Element {
    let replication = options::clause("replication", &options::text_map(&settings.replication))
        .replace("org.apache.cassandra.locator.", "");
    let cosmos = throughput.map(|shared| format!(" AND {}", options::throughput_clause(shared))).unwrap_or_default();
    let statement = format!(
        "CREATE KEYSPACE {} WITH {replication}  AND durable_writes = {}{cosmos};",
        Name(name),
        settings.durable_writes
    );
    element(name, "keyspace", name, statement)
}

fn type_element(RecordType { database, name, fields }: &RecordType) -> Element {
    let fields: Vec<_> = fields.iter().map(|(name, field)| format!("{} {}", Name(name), Cql(field))).collect();
    element(
        database,
        "type",
        name,
        format!("CREATE TYPE {}.{} (\n    {}\n);", Name(database), Name(name), fields.join(",\n    ")),
    )
}

fn index_element(table: &Table, index: &IndexSettings) -> Element {
    let custom = if index.class.is_some() { "CUSTOM " } else { "" };
    let mut statement =
        format!("CREATE {custom}INDEX {} ON {table} ({})", Name(&index.name), system::index_target(table, index));
    statement.extend(index.class.as_ref().map(|class| format!(" USING {}", Quoted(class))));
    statement.extend(
        (!index.options.is_empty())
            .then(|| format!(" WITH {}", options::clause("OPTIONS", &options::text_map(&index.options)))),
    );
    element(&table.keyspace, "index", &index.name, statement + ";")
}
