use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use super::{Annotations, Catalog, Container, ContainerId, Database, DatabaseId, GraphState, Order};
use crate::engine::Snapshot;
use crate::index::{Index, IndexState};
use crate::partition::{HashRange, Partitioner, RangeId};
use crate::region::Topology;
use crate::throughput::Policy;
use crate::{Error, Result, RuleCompiler, Stamp};

const MAX_NAME_BYTES: usize = 1024;

/// A new catalog, and which of its parts differ from the one before it or are gone.
#[derive(Clone, Debug)]
pub struct CatalogChange {
    /// Its epoch is one above that of the catalog that it replaces.
    pub catalog: Arc<Catalog>,
    pub databases: BTreeSet<DatabaseId>,
    pub containers: BTreeSet<ContainerId>,
}

/// Changes to the catalog, applied all or nothing. It reads as the catalog with the changes so far.
pub struct CatalogEdit<'a> {
    catalog: Catalog,
    databases: BTreeSet<DatabaseId>,
    containers: BTreeSet<ContainerId>,
    changed_account: bool,
    pub(crate) version: Stamp,
    compilers: &'a [Arc<dyn RuleCompiler>],
    /// What the edit started from.
    pub(crate) snapshot: Arc<dyn Snapshot>,
    pub(crate) policy: Policy,
}

impl Deref for CatalogEdit<'_> {
    type Target = Catalog;

    fn deref(&self) -> &Catalog {
        &self.catalog
    }
}

impl<'a> CatalogEdit<'a> {
    pub(crate) fn new(
        snapshot: Arc<dyn Snapshot>,
        version: Stamp,
        compilers: &'a [Arc<dyn RuleCompiler>],
        policy: Policy,
    ) -> CatalogEdit<'a> {
        let (catalog, (databases, containers)) = (Catalog::clone(snapshot.catalog()), Default::default());
        CatalogEdit { catalog, databases, containers, changed_account: false, version, compilers, snapshot, policy }
    }

    pub(crate) fn finish(mut self) -> Option<CatalogChange> {
        if !self.changed_account && self.databases.is_empty() && self.containers.is_empty() {
            return None;
        }
        let account = Arc::make_mut(&mut self.catalog.account);
        account.epoch += 1;
        if account.born == Stamp::default() {
            account.born = self.version;
        }
        Some(CatalogChange { catalog: Arc::new(self.catalog), databases: self.databases, containers: self.containers })
    }

    pub fn annotate_account(&mut self) -> &mut Annotations {
        self.changed_account = true;
        &mut Arc::make_mut(&mut self.catalog.account).annotations
    }

    pub(crate) fn set_topology(&mut self, topology: Topology) {
        self.changed_account = true;
        Arc::make_mut(&mut self.catalog.account).topology = Arc::new(topology);
    }

    pub fn create_database(&mut self, name: &str, annotations: Annotations) -> Result<Arc<Database>> {
        check_name(name)?;
        if self.database(name).is_ok() {
            return Err(Error::DatabaseExists(name.into()));
        }
        let (id, version) = (self.next_id(), self.version);
        let database = Arc::new(Database {
            id,
            name: name.into(),
            version,
            annotations,
            throughput: None,
            containers: Default::default(),
        });
        self.databases.insert(id);
        self.catalog.databases.insert(name.into(), database.clone());
        Ok(database)
    }

    /// Creates the database unless it exists.
    pub fn ensure_database(&mut self, name: &str) -> Result<Arc<Database>> {
        self.database(name).cloned().or_else(|_| self.create_database(name, Annotations::new()))
    }

    pub fn annotate_database(&mut self, name: &str) -> Result<&mut Annotations> {
        Ok(&mut self.database_mut(name)?.annotations)
    }

    pub(crate) fn database_mut(&mut self, name: &str) -> Result<&mut Database> {
        let database = self.catalog.database_mut(name)?;
        database.version = self.version;
        self.databases.insert(database.id);
        Ok(database)
    }

    /// Its containers go with it.
    pub fn drop_database(&mut self, name: &str) -> Result<Arc<Database>> {
        let database = self.database(name)?.clone();
        database.containers().try_for_each(|container| self.drop_container(container))?;
        self.drop_staged(|container| container.database_id == database.id)?;
        self.databases.insert(database.id);
        self.catalog.databases.remove(name);
        Ok(database)
    }

    pub fn create_container(&mut self, database: &str, mut container: Container) -> Result<Arc<Container>> {
        let has_schema = container.schema.is_some();
        if (container.order == Order::Token) != has_schema
            || (container.partitioner == Partitioner::Token) != has_schema
        {
            return Err(Error::Invalid("token order and a schema go together".into()));
        }
        if container.partition_key.iter().any(|path| path.0.is_empty()) {
            return Err(Error::Invalid("a partition key path names a field".into()));
        }
        let ranges = self.provision(database, &mut container)?;
        container.ranges = HashRange::even(container.partitioner, ranges as u32);
        container.id = self.next_id();
        (container.created, container.history_since) = (self.version, Stamp::default());
        container.vertex_index = (container.graph != GraphState::Off).then(|| Index::internal("vertices"));
        let mut last_id = container.last_index_id;
        for index in container.built_indexes_mut() {
            last_id += 1;
            (index.id, index.state) = (last_id, IndexState::Ready);
        }
        container.last_index_id = last_id;
        self.place(database, container)
    }

    /// Changes what is not fixed at creation.
    pub fn alter_container<E: From<Error>>(
        &mut self,
        container: &Container,
        change: impl FnOnce(&mut Container) -> Result<(), E>,
    ) -> Result<Arc<Container>, E> {
        let old = self.current(container)?.clone();
        let mut new = Container::clone(&old);
        change(&mut new)?;
        let fixed =
            |c: &Container| (c.id, c.name.clone(), c.partition_key.clone(), c.partitioner, c.order, c.schema.is_some());
        if fixed(&old) != fixed(&new) || old.ranges != new.ranges || old.throughput != new.throughput {
            return Err(Error::Invalid(
                "a container's name, key, order, ranges and throughput cannot be changed this way".into(),
            )
            .into());
        }
        new.created = old.created;
        if new.log_retention_seconds > old.log_retention_seconds {
            new.history_since = new.history_since.max(old.history_start(self.version.time()));
        }
        let mut unclaimed: Vec<_> = old.indexes.iter().collect();
        for index in &mut new.indexes {
            let same =
                unclaimed.iter().position(|old| old.holds_the_same_as(index)).map(|at| unclaimed.swap_remove(at));
            (index.id, index.state) = same.map_or_else(
                || {
                    new.last_index_id += 1;
                    (new.last_index_id, IndexState::Building)
                },
                |old| (old.id, old.state),
            );
        }
        if old.expiry != new.expiry {
            new.last_index_id += 1;
            (new.expiry_index.id, new.expiry_index.state) = (new.last_index_id, IndexState::Building);
        }
        if new.graph != GraphState::Off && new.vertex_index.is_none() {
            new.last_index_id += 1;
            new.vertex_index = Some(Index { id: new.last_index_id, ..Index::internal("vertices") });
        }
        Ok(self.replace(new)?)
    }

    pub fn rename_container(&mut self, container: &Container, database: &str, name: &str) -> Result<Arc<Container>> {
        let renamed = Container { name: name.into(), ..Container::clone(self.current(container)?) };
        self.drop_container(container)?;
        self.place(database, renamed)
    }

    /// Lists a staged container in its database.
    pub fn publish_container(&mut self, id: ContainerId) -> Result<()> {
        let container =
            Container { staged: false, ..Container::clone(self.container_by_id(id).ok_or(Error::Conflict)?) };
        Arc::make_mut(&mut self.catalog.account).published += 1;
        self.place(&container.database.clone(), container).map(drop)
    }

    pub(crate) fn drop_staged(&mut self, goes: impl Fn(&Container) -> bool) -> Result<()> {
        let going: Vec<_> =
            self.containers().filter(|container| container.staged && goes(container)).cloned().collect();
        going.iter().try_for_each(|container| self.drop_container(container))
    }

    /// Replaces the container by an empty one with the same definition and a new id.
    pub fn truncate_container(&mut self, container: &Container) -> Result<Arc<Container>> {
        let definition = Container::clone(self.current(container)?);
        self.drop_container(container)?;
        self.create_container(&definition.database.clone(), definition)
    }

    pub fn drop_container(&mut self, container: &Container) -> Result<()> {
        let container = self.current(container)?.clone();
        if !container.staged {
            self.catalog.database_mut(&container.database)?.containers.remove(&container.name);
        }
        self.catalog.containers.remove(&container.id);
        self.containers.insert(container.id);
        Ok(())
    }

    /// Retires a range for two halves, which both carry on its log numbers.
    pub fn split_range(&mut self, container: &Container, range: RangeId) -> Result<Arc<Container>> {
        let mut container = Container::clone(self.current(container)?);
        Self::check_may_split(&container)?;
        let refusal = || Error::Invalid(format!("the range {range} does not exist or cannot be split"));
        let at = container.ranges.iter().position(|candidate| candidate.id == range).ok_or_else(refusal)?;
        let first_id = container.ranges.iter().map(|range| range.id + 1).max().unwrap_or(0);
        let halves = container.ranges[at].split(container.partitioner, first_id).ok_or_else(refusal)?;
        container.ranges.splice(at..=at, halves);
        self.replace(container)
    }

    fn place(&mut self, database: &str, mut container: Container) -> Result<Arc<Container>> {
        check_name(&container.name)?;
        let database = self.database(database)?;
        if !container.staged && database.container(&container.name).is_ok() {
            return Err(Error::ContainerExists(container.name));
        }
        container.shares_throughput = Self::check_sharing(database, &container)?;
        (container.database_id, container.database) = (database.id, database.name.clone());
        self.replace(container)
    }

    pub(crate) fn replace(&mut self, mut container: Container) -> Result<Arc<Container>> {
        if container.graph != GraphState::Off && container.order != Order::Insertion {
            return Err(Error::Invalid(format!("'{}' is ordered by key, so it cannot hold edges", container.name)));
        }
        container.compile(self.compilers)?;
        container.version = self.version;
        self.containers.insert(container.id);
        self.catalog.insert(container)
    }

    fn next_id(&mut self) -> u32 {
        let account = Arc::make_mut(&mut self.catalog.account);
        account.last_id += 1;
        account.last_id
    }
}

fn check_name(name: &str) -> Result<()> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(()),
        _ => Err(Error::Invalid(format!("a name takes 1 to {MAX_NAME_BYTES} bytes"))),
    }
}
