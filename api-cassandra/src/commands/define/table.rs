//! CREATE, ALTER and DROP TABLE.

use std::sync::Arc;

use orrery_core::Container;
use orrery_core::identity::ID;
use orrery_core::schema::{Column, ColumnType, Schema};

use super::{Changes, Editor, check_table_name, define};
use crate::catalog::options::{self, Options};
use crate::catalog::settings::{DroppedColumn, TableSettings};
use crate::catalog::{Role, Table};
use crate::error::{Error, Result, invalid, refuse, require, throughput_refused};
use crate::language::ast::{ColumnDefinition, Edit, Joined, Properties, Property, TableDefinition};
use crate::language::types::{self, Cql};
use crate::wire::response::{Change, Target};

const MAX_COLUMNS: usize = 4096;
const MAX_NAME_BYTES: usize = 1024;

impl Editor<'_, '_> {
    pub(super) fn create_table(&mut self, name: &str, definition: &TableDefinition) -> Result<Changes> {
        let TableDefinition { columns, primary_keys, layout } = definition;
        check_table_name(name)?;
        require!(columns.len() <= MAX_COLUMNS, "A table may have at most {MAX_COLUMNS} columns");
        let (id, options) = new_options(&layout.properties)?;
        let mut settings = TableSettings { id, options, compact: layout.compact, ..TableSettings::default() };
        let mut declared: Vec<(&ColumnDefinition, Column)> = Vec::new();
        for column in columns {
            require!(
                declared.iter().all(|(earlier, _)| earlier.name != column.name),
                "Duplicate column '{}' declaration for table '{name}'",
                column.name
            );
            let field = stored_name(
                &column.name,
                |field| field != column.name && columns.iter().any(|other| other.name == field),
                &mut settings,
            );
            declared.push((column, Column::new(field, self.column_type(column)?)));
        }
        let [key] = &primary_keys[..] else {
            refuse!(
                "{} PRIMARY KEY specified for table '{name}' (exactly one required)",
                if primary_keys.is_empty() { "No" } else { "Multiple" }
            )
        };
        let mut take_key = |name: &String| {
            let position = declared.iter().position(|(column, _)| column.name == *name);
            let (column, stored) = declared
                .remove(position.ok_or_else(|| invalid!("Unknown or repeated column '{name}' in the PRIMARY KEY"))?);
            require!(!column.is_static, "Static column '{name}' cannot be part of the PRIMARY KEY");
            check_key_type(name, &stored.column_type).map(|()| stored)
        };
        let mut schema =
            Schema { partition: key.partition.iter().map(&mut take_key).collect::<Result<_>>()?, ..Schema::default() };
        schema.clustering = key.clustering.iter().map(take_key).collect::<Result<_>>()?;
        check_clustering_order(&key.clustering, &layout.clustering_order)?;
        schema
            .clustering
            .iter_mut()
            .zip(&layout.clustering_order)
            .for_each(|(column, (_, descending))| column.descending = *descending);
        for (column, stored) in declared {
            if column.is_static { &mut schema.statics } else { &mut schema.regular }.push(stored);
        }
        check_table(&schema, &settings)?;

        let mut container = Container::with_schema(name, schema.clone());
        define(&mut container, schema, &settings);
        container.throughput = options::throughput(&layout.properties)?;
        self.catalog.create_container(&self.keyspace.name, container).map_err(throughput_refused)?;
        Ok(vec![(Change::Created, Target::Table(name.into()))])
    }

    fn column_type(&self, column: &ColumnDefinition) -> Result<ColumnType> {
        require!(column.name.len() <= MAX_NAME_BYTES, "A column's name may have at most {MAX_NAME_BYTES} bytes");
        let column_type = self.keyspace.types().resolve(&column.type_name)?;
        let nests_cells = types::parts(&column_type).into_iter().any(ColumnType::is_multi_cell);
        require!(!nests_cells, "Non-frozen UDTs with nested non-frozen collections are not supported");
        Ok(column_type)
    }

    pub(super) fn change_table(&mut self, table: &Arc<Table>, edit: &Edit) -> Result<Changes> {
        let verb = if let Edit::Drop = edit { "DROP" } else { "ALTER" };
        require!(
            !table.is_view(),
            "Cannot use {verb} TABLE on a materialized view; use {verb} MATERIALIZED VIEW instead"
        );
        match edit {
            Edit::Add { columns, lenient } => {
                let columns = columns.iter().filter(|column| !lenient || table.position(&column.name).is_err());
                let typed =
                    columns.map(|column| Ok((column, self.column_type(column)?))).collect::<Result<Vec<_>>>()?;
                self.alter(table, |schema, settings| {
                    typed.into_iter().try_for_each(|(column, column_type)| add(schema, settings, column, column_type))
                })
            }
            Edit::DropColumns { names, lenient, timestamp } => {
                let micros = timestamp.unwrap_or(self.now_micros);
                let mut names = names.iter().filter(|name| !lenient || table.position(name).is_ok());
                self.alter(table, |schema, settings| {
                    names.try_for_each(|name| drop_column(table, schema, settings, name, micros))
                })
            }
            Edit::Rename { names, lenient } => {
                let mut names = names.iter().filter(|(from, _)| !lenient || table.position(from).is_ok());
                self.alter(table, |schema, settings| {
                    names.try_for_each(|(from, to)| rename(table, schema, settings, from, to))
                })
            }
            Edit::SetProperties(properties) => {
                let changes = self.alter(table, |schema, settings| {
                    alter_options(&mut settings.options, properties)?;
                    check_table(schema, settings)
                })?;
                if let Some(throughput) = options::throughput(properties)? {
                    self.catalog.set_throughput(&table.container, throughput).map_err(throughput_refused)?;
                }
                Ok(changes)
            }
            _ => {
                let views = Joined(table.settings.views.iter().map(|view| &view.name));
                require!(
                    table.settings.views.is_empty(),
                    "Cannot drop a table when materialized views still depend on it ({views})"
                );
                self.catalog.drop_container(&table.container)?;
                Ok(vec![(Change::Dropped, Target::Table(table.name.to_string()))])
            }
        }
    }
}

/// The id and the options of a new table or view.
pub fn new_options(properties: &Properties) -> Result<([u8; 16], Options)> {
    let (mut id, mut options) = (uuid::Uuid::new_v4(), Options::default());
    for (name, property) in properties {
        match property {
            Property::Text(text) if name == "id" => {
                id = text.parse().map_err(|_| Error::configuration("Invalid table id"))?
            }
            _ => options.set(name, property)?,
        }
    }
    Ok((id.into_bytes(), options))
}

pub fn alter_options(options: &mut Options, properties: &Properties) -> Result<()> {
    if properties.iter().any(|(name, _)| name == "id") {
        return Err(Error::configuration("Cannot alter table id."));
    }
    properties.iter().try_for_each(|(name, property)| options.set(name, property))
}

/// The field that a new column is stored in: its own name, unless that is taken.
fn stored_name(name: &str, is_taken: impl Fn(&str) -> bool, settings: &mut TableSettings) -> String {
    let mut field = name.to_owned();
    while field == ID || is_taken(&field) {
        field.push('_');
    }
    if field != name {
        settings.renamed.insert(field.clone(), name.into());
    }
    field
}

pub fn check_key_type(name: &str, column_type: &ColumnType) -> Result<()> {
    let kind = if column_type.is_collection() { "collection type" } else { "user-defined type" };
    require!(
        !column_type.is_multi_cell(),
        "Invalid non-frozen {kind} {} for PRIMARY KEY column '{name}'",
        Cql(column_type)
    );
    require!(*column_type != ColumnType::Counter, "counter type is not supported for PRIMARY KEY column '{name}'");
    require!(!types::mentions_duration(column_type), "duration type is not supported for PRIMARY KEY column '{name}'");
    Ok(())
}

/// The order may stop before the last clustering column.
fn check_clustering_order(clustering: &[String], order: &[(String, bool)]) -> Result<()> {
    if let Some((name, _)) = order.iter().find(|(name, _)| !clustering.contains(name)) {
        refuse!(
            "Only clustering key columns can be defined in CLUSTERING ORDER directive: [{name}] are not \
             clustering columns"
        );
    }
    require!(order.len() <= clustering.len(), "A column is repeated in the CLUSTERING ORDER directive");
    match clustering.iter().zip(order).find(|(column, (ordered, _))| *column != ordered) {
        Some((column, (ordered, _))) if order.iter().any(|(name, _)| name == column) => refuse!(
            "The order of columns in the CLUSTERING ORDER directive must match that of the clustering columns \
             ({column} must appear before {ordered})"
        ),
        Some((column, _)) => refuse!("Missing CLUSTERING ORDER for column {column}"),
        None => Ok(()),
    }
}

fn check_table(schema: &Schema, settings: &TableSettings) -> Result<()> {
    let values = || schema.statics.iter().chain(&schema.regular).map(|column| &column.column_type);
    if settings.compact {
        require!(
            !values().any(ColumnType::is_multi_cell),
            "Non-frozen collections and UDTs are not supported with COMPACT STORAGE"
        );
        require!(schema.statics.is_empty(), "Static columns are not supported in COMPACT STORAGE tables");
        require!(
            schema.clustering.is_empty() || schema.regular.len() <= 1,
            "COMPACT STORAGE with composite PRIMARY KEY allows no more than one column not part of the PRIMARY KEY"
        );
        require!(
            !schema.clustering.is_empty() || !schema.regular.is_empty(),
            "No definition found that is not part of the PRIMARY KEY"
        );
    }
    require!(
        schema.statics.is_empty() || !schema.clustering.is_empty(),
        "Static columns are only useful (and thus allowed) if the table has at least one clustering column"
    );
    if values().any(|value| *value == ColumnType::Counter) {
        require!(
            values().all(|value| *value == ColumnType::Counter),
            "Cannot mix counter and non counter columns in the same table"
        );
        require!(
            settings.options.seconds("default_time_to_live") == 0,
            "Cannot set default_time_to_live on a table with counters"
        );
    }
    Ok(())
}

fn has_column(schema: &Schema, settings: &TableSettings, name: &str) -> bool {
    schema.columns().any(|column| settings.renamed.get(&column.name).unwrap_or(&column.name) == name)
}

fn add(
    schema: &mut Schema,
    settings: &mut TableSettings,
    column: &ColumnDefinition,
    column_type: ColumnType,
) -> Result<()> {
    let name = &column.name;
    require!(!has_column(schema, settings, name), "Column with name '{name}' already exists");
    require!(!settings.compact, "Cannot add new column to a COMPACT STORAGE table");
    require!(schema.columns().count() < MAX_COLUMNS, "A table may have at most {MAX_COLUMNS} columns");
    if let Some(dropped) = settings.dropped.get(name) {
        let (new, old) = (Cql(&column_type), Cql(&dropped.column_type));
        let fits = types::is_assignable(&dropped.column_type, &column_type)
            && dropped.column_type.is_multi_cell() == column_type.is_multi_cell();
        require!(
            fits,
            "Cannot add a column '{name}' of type {new}, incompatible with previously dropped column '{name}' \
             of type {old}"
        );
        let [new, old] =
            [column.is_static, dropped.is_static].map(|is_static| if is_static { "STATIC" } else { "REGULAR" });
        require!(
            new == old,
            "Cannot re-add previously dropped column '{name}' of kind {new}, incompatible with previous kind {old}"
        );
        require!(column_type != ColumnType::Counter, "Cannot re-add previously dropped counter column {name}");
    }
    let is_counter_table = schema.columns().any(|column| column.column_type == ColumnType::Counter);
    if is_counter_table != (column_type == ColumnType::Counter)
        && settings.dropped.values().all(|old| old.column_type != ColumnType::Counter)
    {
        return Err(Error::configuration(format!(
            "Cannot mix counter and non counter columns in the same table ({name})"
        )));
    }
    let stored = Column::new(stored_name(name, |field| schema.column(field).is_some(), settings), column_type);
    if column.is_static { &mut schema.statics } else { &mut schema.regular }.push(stored);
    check_table(schema, settings)
}

fn drop_column(
    table: &Table,
    schema: &mut Schema,
    settings: &mut TableSettings,
    name: &str,
    dropped_micros: i64,
) -> Result<()> {
    let column = table.column(name).map_err(|_| invalid!("Column {name} was not found in table '{table}'"))?;
    let (field, column_type) = (&column.stored.name, column.column_type().clone());
    require!(!column.is_key(), "Cannot drop PRIMARY KEY column {name}");
    require!(!settings.compact, "Cannot drop columns from a COMPACT STORAGE table");
    require!(
        !matches!(column_type, ColumnType::Record { frozen: false, .. }),
        "Cannot drop non-frozen column {name} of user type {}",
        Cql(&column_type)
    );
    require!(
        settings.indexes.iter().all(|index| index.field != *field),
        "Cannot drop column {name} because it has dependent secondary indexes"
    );
    require!(
        settings.views.is_empty(),
        "Cannot drop column {name} on base table {} with materialized views",
        table.name
    );
    schema.statics.retain(|column| column.name != *field);
    schema.regular.retain(|column| column.name != *field);
    settings.renamed.remove(field);
    settings
        .dropped
        .insert(name.into(), DroppedColumn { column_type, is_static: column.role == Role::Static, dropped_micros });
    Ok(())
}

fn rename(table: &Table, schema: &Schema, settings: &mut TableSettings, from: &str, to: &str) -> Result<()> {
    let column = table.column(from)?;
    let field = &column.stored.name;
    require!(column.is_key(), "Cannot rename non PRIMARY KEY column {from}");
    require!(
        !has_column(schema, settings, to),
        "Cannot rename column {from} to {to} in table '{table}'; another column of that name already exists"
    );
    require!(
        settings.indexes.iter().all(|index| index.field != *field),
        "Can't rename column {from} because it has dependent secondary indexes"
    );
    require!(to.len() <= MAX_NAME_BYTES, "A column's name may have at most {MAX_NAME_BYTES} bytes");
    settings.renamed.insert(field.clone(), to.into());
    settings.views.iter_mut().try_for_each(|view| super::view::rename_column(view, from, to))
}
