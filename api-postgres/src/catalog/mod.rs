//! A database's containers, as the tables of its one schema, `public`.

pub mod definition;
mod information;
pub mod sequence;
pub mod system;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use orrery_core::catalog::ContainerId;
use orrery_core::{Catalog, Container};
use parking_lot::Mutex;
pub use table::{Column, Form, Layout, Table, TableIndex, repeated};

use crate::error::{Result, error};

pub const PUBLIC: &str = "public";

/// By name, the staged container that an open transaction has put in a table's place, or none if it dropped the table.
pub type Replacements = BTreeMap<String, Option<ContainerId>>;

/// The tables as one session sees them. A plan is good for as long as its session has the same `Schema`.
pub struct Schema {
    pub catalog: Arc<Catalog>,
    pub database: String,
    pub replacements: Replacements,
    tables: Mutex<foldhash::HashMap<ContainerId, Arc<Table>>>,
}

impl Schema {
    pub fn new(catalog: Arc<Catalog>, database: &str, replacements: Replacements) -> Schema {
        Schema { catalog, database: database.into(), replacements, tables: Mutex::default() }
    }

    pub fn find(&self, name: &str) -> Option<Arc<Table>> {
        let container = match self.replacements.get(name) {
            Some(staged) => self.catalog.container_by_id((*staged)?)?,
            None => self.catalog.container(&self.database, name).ok()?,
        };
        Some(self.view(container))
    }

    pub fn table(&self, name: &str) -> Result<Arc<Table>> {
        self.find(name).ok_or_else(|| error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist"))
    }

    pub fn tables(&self) -> Vec<Arc<Table>> {
        let listed = self.catalog.database(&self.database).into_iter().flat_map(|database| database.containers());
        let kept = listed.map(|container| &container.name).filter(|name| !self.replacements.contains_key(*name));
        kept.chain(self.replacements.keys()).filter_map(|name| self.find(name)).collect()
    }

    /// The table that has an index of this name.
    pub fn owner_of_index(&self, name: &str) -> Option<Arc<Table>> {
        self.tables().into_iter().find(|table| table.indexes.iter().any(|index| index.name == name))
    }

    /// Tables and indexes share their names.
    pub fn has_relation(&self, name: &str) -> bool {
        self.find(name).is_some() || self.owner_of_index(name).is_some()
    }

    fn view(&self, container: &Arc<Container>) -> Arc<Table> {
        self.tables.lock().entry(container.id).or_insert_with(|| Arc::new(Table::of(container))).clone()
    }
}
