//! Azure Cosmos DB for NoSQL.
//!
//! A codec in `wire` turns bytes into a request, `auth` checks it, and `commands` answers it. Items go through `items`,
//! queries through `query` and `language`, JavaScript through `scripts`, and everything else through `resources`.

mod auth;
mod collection;
mod commands;
mod console;
mod error;
mod items;
mod language;
mod mapping;
pub mod planning;
mod query;
mod resources;
mod scripts;
mod wire;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use orrery_core::RuleCompiler;
use orrery_core::catalog::ContainerId;
use orrery_net::{Adapter, Api, Connection, Context, Invitation, http};

use crate::collection::Collection;
use crate::query::cursors::Cursors;
use crate::wire::direct;

const CACHED_COLLECTIONS: usize = 1024;

pub struct SqlAdapter {
    context: Arc<Context>,
    collections: quick_cache::sync::Cache<ContainerId, Arc<Collection>>,
    cursors: Cursors,
    /// The highest log number in a session token that a client may have taken for another container's.
    highest_stray_lsn: AtomicU64,
}

impl Adapter for SqlAdapter {
    const API: Api = Api::Sql;

    fn new(context: Arc<Context>) -> Self {
        tokio::spawn(scripts::resolve_conflicts(context.clone()));
        Self {
            context,
            collections: quick_cache::sync::Cache::new(CACHED_COLLECTIONS),
            cursors: Cursors::default(),
            highest_stray_lsn: AtomicU64::new(0),
        }
    }

    fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
        vec![Arc::new(language::terms::Compiler)]
    }

    fn invitation(&self) -> io::Result<Invitation> {
        let endpoint = self.context.url(Api::Sql) + "/";
        let hint = format!("AccountEndpoint={endpoint};AccountKey={};", self.context.account.key().text());
        Ok(Invitation { ready: endpoint, hint })
    }

    async fn serve(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        if direct::opens_session(connection.stream.peek(direct::OPENING_BYTES).await?) {
            Box::pin(direct::serve(self, connection)).await
        } else {
            http::serve(connection, &*self).await
        }
    }
}
