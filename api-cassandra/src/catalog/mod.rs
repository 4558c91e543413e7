//! The core's catalog as CQL sees it: databases are keyspaces, and containers are tables.

pub mod index;
pub mod options;
pub mod settings;
pub mod system;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use orrery_core::throughput::Throughput;
use orrery_core::{Catalog, Database};
use parking_lot::Mutex;
use settings::{KeyspaceSettings, Settings, TableSettings};
pub use table::{Column, Role, Storage, Table};

use crate::error::{Result, invalid};
use crate::language::ast::QualifiedName;
use crate::language::types::TypeScope;

/// One version of the catalog. A keyspace is worked out when it is first used.
pub struct Schemas {
    pub catalog: Arc<Catalog>,
    keyspaces: Mutex<foldhash::HashMap<String, Arc<Keyspace>>>,
}

pub struct Keyspace {
    pub name: Arc<str>,
    pub settings: KeyspaceSettings,
    pub throughput: Option<Throughput>,
    /// Materialized views too.
    pub tables: BTreeMap<String, Arc<Table>>,
}

impl Schemas {
    pub fn new(catalog: Arc<Catalog>) -> Schemas {
        Schemas { catalog, keyspaces: Mutex::default() }
    }

    pub fn epoch(&self) -> u64 {
        self.catalog.account().epoch
    }

    /// Sorted, with the system's.
    pub fn keyspace_names(&self) -> Vec<&str> {
        let stored = self.catalog.databases().map(|database| database.name.as_str());
        let mut names: Vec<_> =
            stored.filter(|name| !system::is_system(name)).chain(system::keyspace_names()).collect();
        names.sort_unstable();
        names
    }

    pub fn keyspace(&self, name: &str) -> Result<Arc<Keyspace>> {
        if let Some(known) = system::keyspace(name).or_else(|| self.keyspaces.lock().get(name).cloned()) {
            return Ok(known);
        }
        let database = self.catalog.database(name).map_err(|_| invalid!("keyspace {name} does not exist"))?;
        let keyspace = Arc::new(Keyspace::of(database));
        self.keyspaces.lock().insert(name.into(), keyspace.clone());
        Ok(keyspace)
    }
}

impl Keyspace {
    pub fn of(database: &Database) -> Keyspace {
        let name: Arc<str> = database.name.as_str().into();
        let mut tables = BTreeMap::new();
        for container in database.containers() {
            let table = Arc::new(Table::of(name.clone(), container, TableSettings::read(&container.annotations)));
            for view in &table.settings.views {
                tables.entry(view.name.clone()).or_insert_with(|| Arc::new(Table::of_view(&table, view)));
            }
            tables.insert(container.name.clone(), table);
        }
        Keyspace {
            name,
            settings: KeyspaceSettings::read(&database.annotations),
            throughput: database.throughput,
            tables,
        }
    }

    pub fn table(&self, name: &str) -> Result<&Arc<Table>> {
        self.tables.get(name).ok_or_else(|| invalid!("table {name} does not exist"))
    }

    /// The table that has the index of this name.
    pub fn indexed_table(&self, index: &str) -> Option<&Arc<Table>> {
        self.tables.values().find(|table| table.settings.indexes.iter().any(|known| known.name == index))
    }

    pub fn types(&self) -> TypeScope<'_> {
        TypeScope { keyspace: &self.name, user_types: &self.settings.types }
    }
}

impl QualifiedName {
    /// The keyspace that the name is in, given the connection's.
    pub fn keyspace_or<'a>(&'a self, current: Option<&'a str>) -> Result<&'a str> {
        let missing =
            || invalid!("No keyspace has been specified. USE a keyspace, or explicitly specify keyspace.tablename");
        self.keyspace.as_deref().or(current).ok_or_else(missing)
    }
}
