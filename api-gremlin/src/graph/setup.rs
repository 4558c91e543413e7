//! Which container a request works on, and making it ready.

use std::sync::Arc;

use orrery_core::catalog::{GraphState, Order};
use orrery_core::graph::{SINK_ID, SOURCE_ID};
use orrery_core::index::{Index, IndexKind, PathRule};
use orrery_core::value::Path;
use orrery_core::{AfterWrite, Budget, Container, Store};

use crate::error::{Error, Result};
use crate::mapping::{PROPERTY_ID, SINK_LABEL, SOURCE_LABEL, TTL};
use crate::object::Text;

/// Marks a container that the first write through this API created.
pub(super) const MADE_BY_GREMLIN: &str = "gremlin.implicit";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GraphName {
    database: Text,
    graph: Text,
}

impl Default for GraphName {
    fn default() -> GraphName {
        GraphName { database: "gremlin".into(), graph: "g".into() }
    }
}

impl GraphName {
    pub fn new(database: &str, graph: &str) -> GraphName {
        GraphName { database: database.into(), graph: graph.into() }
    }

    /// Reads `/dbs/<database>/colls/<graph>`.
    pub fn from_path(path: &str) -> Option<GraphName> {
        let (database, graph) = path.trim_matches('/').strip_prefix("dbs/")?.split_once("/colls/")?;
        let is_name = |name: &str| !name.is_empty() && !name.contains('/');
        (is_name(database) && is_name(graph)).then(|| GraphName::new(database, graph))
    }

    /// The graph that a traversal source stands for: this one for `g`, else a path, or a name in this database.
    pub fn source(&self, name: &str) -> GraphName {
        match name {
            "g" => self.clone(),
            _ => GraphName::from_path(name)
                .unwrap_or_else(|| GraphName { database: self.database.clone(), graph: name.into() }),
        }
    }

    /// The container, if it exists. One that another API made has its edges linked first.
    pub async fn open(&self, store: &Store, budget: &Budget) -> Result<Option<Arc<Container>>> {
        match store.catalog().container(&self.database, &self.graph).ok().cloned() {
            Some(container) if container.order == Order::Insertion && container.graph != GraphState::On => {
                // Linking writes, but its cost and time are not the request's.
                budget.caller().check_may_write()?;
                Ok(Some(store.make_graph(&store.budget(), &container).await?))
            }
            container => Ok(container),
        }
    }

    /// Creates the graph and its database, unless they exist.
    pub async fn create(&self, store: &Store, budget: &Budget) -> Result<()> {
        let mut container = Container::new(&self.graph, Vec::new());
        container.graph = GraphState::On;
        container.indexes = vec![index()];
        container.annotations.insert(MADE_BY_GREMLIN.into(), true.into());
        store
            .alter(budget, |catalog| {
                if catalog.ensure_database(&self.database)?.container(&self.graph).is_err() {
                    catalog.create_container(&self.database, container.clone())?;
                }
                Ok(())
            })
            .await
    }

    /// Lets elements expire by their `ttl`.
    pub async fn enable_expiry(&self, store: &Store, budget: &Budget) -> Result<()> {
        let enable = |container: &mut Container| {
            container.expiry.after_write.get_or_insert(AfterWrite { default_seconds: None, field: TTL.into() });
            Ok::<_, Error>(())
        };
        let altered = store.alter(budget, |catalog| {
            let container = catalog.container(&self.database, &self.graph)?.clone();
            catalog.alter_container(&container, enable)
        });
        altered.await.map(drop)
    }
}

/// Every path but the ends of an edge, which the adjacency lists already hold, and the ids of vertex properties, which
/// no search names and which would be half of a vertex's terms.
fn index() -> Index {
    let excluded = |field| PathRule::new(Path::field(field), true, false);
    let mut rules = Vec::from([SOURCE_ID, SOURCE_LABEL, SINK_ID, SINK_LABEL].map(excluded));
    rules.push(PathRule { in_each_field: true, ..excluded(PROPERTY_ID) });
    let mut index = Index::automatic();
    index.kind = IndexKind::AllPaths(rules);
    index
}
