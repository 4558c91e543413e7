//! What an account holds: databases, and their containers. A catalog is immutable, and part of every snapshot.

mod container;
mod edit;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use container::{Container, GraphState, Order};
pub use edit::{CatalogChange, CatalogEdit};
use serde::{Deserialize, Serialize};

use crate::index::IndexState;
use crate::region::Topology;
use crate::throughput::Throughput;
use crate::value::Value;
use crate::{Error, Result, RuleCompiler, Stamp};

/// Databases and containers share one sequence of ids, from 1. None is used twice.
pub type DatabaseId = u32;
pub type ContainerId = u32;

/// What adapters keep beside a definition, each under names that start with its own. The core never reads them.
pub type Annotations = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    account: Arc<Account>,
    databases: imbl::OrdMap<String, Arc<Database>>,
    containers: imbl::OrdMap<ContainerId, Arc<Container>>,
}

/// The part of the catalog that belongs to no database.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    /// Rises with every change to the catalog.
    pub epoch: u64,
    last_id: u32,
    /// How many staged containers have been published.
    #[serde(default)]
    published: u64,
    /// When the catalog was first changed. It tells one account from another.
    #[serde(default)]
    pub born: Stamp,
    #[serde(default)]
    pub topology: Arc<Topology>,
    pub annotations: Annotations,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub id: DatabaseId,
    pub name: String,
    /// Differs after every change to the database itself.
    pub version: Stamp,
    pub annotations: Annotations,
    /// Shared by the containers that have none of their own. Whether there is any is fixed at creation.
    pub throughput: Option<Throughput>,
    #[serde(skip)]
    containers: imbl::OrdMap<String, Arc<Container>>,
}

impl Database {
    pub fn container(&self, name: &str) -> Result<&Arc<Container>> {
        self.containers.get(name).ok_or_else(|| Error::ContainerNotFound(name.into()))
    }

    /// In the order of their names.
    pub fn containers(&self) -> impl Iterator<Item = &Arc<Container>> {
        self.containers.values()
    }
}

impl Catalog {
    /// Puts together what an engine stored.
    pub fn assemble(
        account: Account,
        databases: Vec<Database>,
        containers: Vec<Container>,
        compilers: &[Arc<dyn RuleCompiler>],
    ) -> Result<Catalog> {
        let databases = databases.into_iter().map(|database| (database.name.clone(), Arc::new(database))).collect();
        let mut catalog = Catalog { account: Arc::new(account), databases, containers: imbl::OrdMap::new() };
        for mut container in containers {
            container.compile(compilers)?;
            catalog.insert(container)?;
        }
        Ok(catalog)
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The highest id that a database or container has had.
    pub(crate) fn last_id(&self) -> u32 {
        self.account.last_id
    }

    pub(crate) fn with_account(&self, account: Account) -> Catalog {
        Catalog { account: Arc::new(account), ..self.clone() }
    }

    pub fn database(&self, name: &str) -> Result<&Arc<Database>> {
        self.databases.get(name).ok_or_else(|| Error::DatabaseNotFound(name.into()))
    }

    pub fn database_by_id(&self, id: DatabaseId) -> Option<&Arc<Database>> {
        self.databases().find(|database| database.id == id)
    }

    /// In the order of their names.
    pub fn databases(&self) -> impl Iterator<Item = &Arc<Database>> {
        self.databases.values()
    }

    pub fn container(&self, database: &str, name: &str) -> Result<&Arc<Container>> {
        self.database(database)?.container(name)
    }

    pub fn container_by_id(&self, id: ContainerId) -> Option<&Arc<Container>> {
        self.containers.get(&id)
    }

    /// In the order of their creation, staged ones too.
    pub fn containers(&self) -> impl Iterator<Item = &Arc<Container>> {
        self.containers.values()
    }

    /// This catalog's version of a container that may have come from another.
    pub fn current(&self, container: &Container) -> Result<&Arc<Container>> {
        self.container_by_id(container.id).ok_or_else(|| Error::ContainerNotFound(container.name.clone()))
    }

    /// Whether the data that an older catalog describes can be read under this one. It cannot once a staged container
    /// has been published, which would show empty or half filled, as it never was.
    pub(crate) fn fits_data_of(&self, older: &Catalog) -> bool {
        older.account.published >= self.account.published
    }

    /// This catalog for reading the data that an older one describes: indexes which that data lacks are not ready.
    pub(crate) fn over_data_of(&self, older: &Catalog) -> Catalog {
        let mut catalog = self.clone();
        for (latest, older) in self.containers().filter_map(|it| Some((it, older.container_by_id(it.id)?))) {
            let was_built = |id| older.built_indexes().any(|index| index.id == id && index.is_ready());
            if latest.built_indexes().any(|index| !was_built(index.id)) {
                let mut container = Container::clone(latest);
                let missing = container.built_indexes_mut().filter(|index| !was_built(index.id));
                missing.for_each(|index| index.state = IndexState::Building);
                catalog.insert(container).expect("its database is in the catalog");
            }
        }
        catalog
    }

    fn database_mut(&mut self, name: &str) -> Result<&mut Database> {
        self.databases.get_mut(name).map(Arc::make_mut).ok_or_else(|| Error::DatabaseNotFound(name.into()))
    }

    fn insert(&mut self, container: Container) -> Result<Arc<Container>> {
        let container = Arc::new(container);
        if !container.staged {
            self.database_mut(&container.database)?.containers.insert(container.name.clone(), container.clone());
        }
        self.containers.insert(container.id, container.clone());
        Ok(container)
    }
}
