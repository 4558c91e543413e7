//! Changes to the schema. Each is one edit of the catalog, checked against the catalog that it edits.

mod index;
mod table;
mod user_type;
mod view;

use std::sync::Arc;

use orrery_core::catalog::Annotations;
use orrery_core::schema::Schema;
use orrery_core::{ByteRange, CatalogEdit, Container, row};

use super::Call;
use crate::catalog::settings::{KeyspaceSettings, Settings, TableSettings};
use crate::catalog::{self, Keyspace, Storage, Table, options, system};
use crate::error::{Error, Kind, Result, invalid, refuse, require, throughput_refused};
use crate::language::ast::{Definition, Edit, ObjectKind, Properties, QualifiedName};
use crate::language::plan::modify::not_modifiable;
use crate::wire::response::{Body, Change, SchemaChange, Target};

const MAX_KEYSPACE_NAME: usize = 48;
const MAX_TABLE_NAME: usize = 222;
/// Cassandra keeps a tombstone until a compaction, however short the grace period.
const MIN_TOMBSTONE_SECONDS: u32 = 3600;

/// What changed, the statement's own object first.
type Changes = Vec<(Change, Target)>;

/// A keyspace that is being changed.
struct Editor<'a, 'c> {
    catalog: &'a mut CatalogEdit<'c>,
    keyspace: &'a Keyspace,
    now_micros: i64,
}

pub async fn run(call: &Call<'_>, definition: &Definition, current: Option<&str>) -> Result<Body> {
    let keyspace = match &definition.edit {
        Edit::CreateView(view) => definition.name.keyspace_or(view.base.keyspace.as_deref().or(current))?,
        _ => definition.name.keyspace_or(current)?,
    };
    if system::is_system(keyspace) {
        return Err(not_modifiable(keyspace));
    }
    let stored_table = || {
        call.store
            .catalog()
            .container(keyspace, &definition.name.name)
            .ok()
            .filter(|table| table.schema.is_some())
            .cloned()
    };
    // A crash may have cut short the removal of a dropped column's cells, and they must not come back with it.
    if let (Edit::Add { columns, .. }, ObjectKind::Table, Some(table)) =
        (&definition.edit, definition.kind, stored_table())
        && columns.iter().any(|column| TableSettings::read(&table.annotations).dropped.contains_key(&column.name))
    {
        rewrite(call, &table).await?;
    }
    if let (Edit::DropColumns { timestamp: Some(_), .. }, Some(table)) = (&definition.edit, stored_table()) {
        let rows = call.store.read(call.budget, |reader| reader.count(&table, None)).await?;
        require!(
            rows == 0,
            "DROP removes all cells of a column, so USING TIMESTAMP is supported only on an empty table"
        );
    }
    let now_micros = call.store.clock().next().micros();
    let changes = call.store.alter(call.budget, |catalog| edit(catalog, definition, keyspace, now_micros)).await?;
    if let (Edit::DropColumns { .. }, Some(table), false) = (&definition.edit, stored_table(), changes.is_empty()) {
        rewrite(call, &table).await?;
    }

    let changes: Vec<_> = changes
        .into_iter()
        .map(|(change, target)| SchemaChange { change, keyspace: keyspace.into(), target })
        .collect();
    for change in &changes {
        // Sending fails only when no connection has registered for events.
        let _ = call.adapter.events.send(change.clone());
    }
    Ok(changes.into_iter().next().map_or(Body::Void, Body::SchemaChange))
}

pub async fn truncate(call: &Call<'_>, name: &QualifiedName, current: Option<&str>) -> Result<()> {
    let keyspace = call.adapter.schemas().keyspace(name.keyspace_or(current)?)?;
    let table = keyspace.table(&name.name)?;
    match table.storage {
        Storage::View { .. } => refuse!("Cannot TRUNCATE materialized view directly; must truncate base table instead"),
        Storage::System(_) => Err(not_modifiable(&keyspace.name)),
        _ => call.store.alter(call.budget, |catalog| Ok(catalog.truncate_container(&table.container).map(drop)?)).await,
    }
}

/// Removes the cells of dropped columns, so that no API sees them.
async fn rewrite(call: &Call<'_>, table: &Container) -> Result<()> {
    // The work may outlast any request, so it has a budget of its own.
    call.budget.caller().check_may_write()?;
    let mut remaining = Some(ByteRange::ALL);
    while let Some(keys) = remaining {
        remaining =
            call.store.transact(&call.store.budget(), |transaction| row::rewrite(transaction, table, &keys)).await?;
    }
    Ok(())
}

fn edit(catalog: &mut CatalogEdit<'_>, definition: &Definition, keyspace: &str, now_micros: i64) -> Result<Changes> {
    let Definition { kind, name: QualifiedName { name, .. }, lenient, edit } = definition;
    let found = catalog.database(keyspace).ok().map(|database| Keyspace::of(database));
    let is_creation =
        matches!(edit, Edit::CreateTable(_) | Edit::CreateView(_) | Edit::CreateIndex(_) | Edit::CreateType(_));
    let missing = || match (*lenient, kind) {
        (true, _) => Ok(Vec::new()),
        (_, ObjectKind::Keyspace) => Err(invalid!("Keyspace '{keyspace}' doesn't exist")),
        _ => Err(invalid!("{kind} '{keyspace}.{name}' doesn't exist")),
    };
    let keyspace = &match (edit, found) {
        (Edit::CreateKeyspace(_), Some(_)) if *lenient => return Ok(Vec::new()),
        (Edit::CreateKeyspace(properties), _) => return create_keyspace(catalog, keyspace, properties),
        (_, None) if is_creation => refuse!("Keyspace '{keyspace}' doesn't exist"),
        (_, None) => return missing(),
        (_, Some(found)) => found,
    };
    let mut editor = Editor { catalog, keyspace, now_micros };
    let table = keyspace.tables.get(name);
    match (kind, edit) {
        (_, Edit::CreateTable(_) | Edit::CreateView(_)) if table.is_some() => {
            let (keyspace, table) = (keyspace.name.to_string(), name.clone());
            let message = format!("Cannot add already existing table \"{table}\" to keyspace \"{keyspace}\"");
            if *lenient { Ok(Vec::new()) } else { Err(Error::new(Kind::AlreadyExists { keyspace, table }, message)) }
        }
        (_, Edit::CreateTable(table)) => editor.create_table(name, table),
        (_, Edit::CreateView(view)) => editor.create_view(name, view),
        (_, Edit::CreateType(fields)) => editor.create_type(name, fields, *lenient),
        (_, Edit::CreateIndex(index)) => {
            editor.create_index(table.ok_or_else(|| invalid!("Table '{name}' doesn't exist"))?, index, *lenient)
        }
        (ObjectKind::Keyspace, Edit::SetProperties(properties)) => editor.alter_keyspace(properties),
        (ObjectKind::Keyspace, _) => editor.drop_keyspace(),
        (ObjectKind::Index, _) => {
            keyspace.indexed_table(name).map_or_else(missing, |table| editor.drop_index(table, name))
        }
        (ObjectKind::Type, _) => keyspace
            .settings
            .types
            .iter()
            .find(|shape| shape.name == *name)
            .map_or_else(missing, |shape| editor.change_type(shape, edit)),
        (ObjectKind::View, _) => {
            table.filter(|table| table.is_view()).map_or_else(missing, |view| editor.change_view(view, edit))
        }
        _ => table.map_or_else(missing, |table| editor.change_table(table, edit)),
    }
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn check_table_name(name: &str) -> Result<()> {
    if is_plain_name(name) && name.len() <= MAX_TABLE_NAME {
        return Ok(());
    }
    Err(Error::configuration(format!(
        "Table name must be 1 to {MAX_TABLE_NAME} letters, digits or underscores (got \"{name}\")"
    )))
}

fn create_keyspace(catalog: &mut CatalogEdit<'_>, name: &str, properties: &Properties) -> Result<Changes> {
    require!(
        is_plain_name(name) && name.len() <= MAX_KEYSPACE_NAME,
        "Keyspace name must be 1 to {MAX_KEYSPACE_NAME} letters, digits or underscores (got \"{name}\")"
    );
    let (mut settings, mut annotations) = (KeyspaceSettings::default(), Annotations::new());
    properties.iter().try_for_each(|(name, property)| settings.set(name, property))?;
    settings.write(&mut annotations);
    catalog.create_shared_database(name, annotations, options::throughput(properties)?).map_err(throughput_refused)?;
    Ok(vec![(Change::Created, Target::Keyspace)])
}

impl Editor<'_, '_> {
    fn alter_keyspace(&mut self, properties: &Properties) -> Result<Changes> {
        let mut settings = self.keyspace.settings.clone();
        properties.iter().try_for_each(|(name, property)| settings.set(name, property))?;
        self.save_keyspace(&settings)?;
        if let Some(throughput) = options::throughput(properties)? {
            self.catalog.set_database_throughput(&self.keyspace.name, throughput).map_err(throughput_refused)?;
        }
        Ok(vec![(Change::Updated, Target::Keyspace)])
    }

    fn drop_keyspace(&mut self) -> Result<Changes> {
        self.catalog.drop_database(&self.keyspace.name)?;
        Ok(vec![(Change::Dropped, Target::Keyspace)])
    }

    fn save_keyspace(&mut self, settings: &KeyspaceSettings) -> Result<()> {
        settings.write(self.catalog.annotate_database(&self.keyspace.name)?);
        Ok(())
    }

    fn alter_settings(&mut self, table: &Arc<Table>, change: impl FnOnce(&mut TableSettings)) -> Result<Changes> {
        self.alter(table, |_, settings| {
            change(settings);
            Ok(())
        })
    }

    /// Changes a table's definition. Its views change with it.
    fn alter(
        &mut self,
        table: &Arc<Table>,
        change: impl FnOnce(&mut Schema, &mut TableSettings) -> Result<()>,
    ) -> Result<Changes> {
        require!(
            matches!(table.storage, Storage::Rows),
            "{table} has no CQL schema to change; use the API that made it"
        );
        let (mut schema, mut settings) = (table.schema().clone(), table.settings.clone());
        change(&mut schema, &mut settings)?;
        self.catalog.alter_container(&table.container, |container| {
            define(container, schema, &settings);
            Ok::<_, Error>(())
        })?;
        let names = std::iter::once(table.name.to_string()).chain(settings.views.into_iter().map(|view| view.name));
        Ok(names.map(|name| (Change::Updated, Target::Table(name))).collect())
    }
}

/// Gives the container all that follows from the schema and the settings.
fn define(container: &mut Container, mut schema: Schema, settings: &TableSettings) {
    for columns in [&mut schema.statics, &mut schema.regular] {
        columns.sort_by_cached_key(|column| settings.renamed.get(&column.name).unwrap_or(&column.name).clone());
    }
    schema.default_ttl_seconds = settings.options.seconds("default_time_to_live");
    schema.tombstone_seconds = settings.options.seconds("gc_grace_seconds").max(MIN_TOMBSTONE_SECONDS);
    container.schema = Some(schema);
    catalog::index::define(container, settings);
    settings.write(&mut container.annotations);
}
