//! The Cassandra API: Cassandra 5.0's CQL over its native protocol, with Cosmos DB's additions.
//!
//! A request goes from `connection` through `wire` to its `session`. There `language` checks it against the `catalog`
//! and gives it a plan that one of the `commands` runs. Rows are merged by write time in the core, so that every API's
//! writes obey it.

mod auth;
mod catalog;
mod commands;
mod connection;
mod console;
mod error;
mod language;
mod mapping;
mod prepared;
mod session;
mod wire;

use std::io;
use std::sync::Arc;

use arc_swap::ArcSwap;
use orrery_core::{RuleCompiler, Store};
use orrery_net::{Adapter, Api, Connection, Context, Invitation};
use tokio::sync::broadcast;

use crate::catalog::Schemas;
use crate::prepared::PreparedStatements;
use crate::wire::response::SchemaChange;

/// A connection that falls further behind than this misses events.
const QUEUED_EVENTS: usize = 256;

pub struct CassandraAdapter {
    context: Arc<Context>,
    schemas: ArcSwap<Schemas>,
    prepared: PreparedStatements,
    events: broadcast::Sender<SchemaChange>,
}

impl CassandraAdapter {
    fn store(&self) -> &Store {
        &self.context.store
    }

    fn epoch(&self) -> u64 {
        self.store().catalog().account().epoch
    }

    /// The latest catalog, whichever API changed it last.
    fn schemas(&self) -> Arc<Schemas> {
        let (known, catalog) = (self.schemas.load_full(), self.store().catalog());
        if known.epoch() == catalog.account().epoch {
            return known;
        }
        let latest = Arc::new(Schemas::new(catalog));
        self.schemas.store(latest.clone());
        latest
    }
}

impl Adapter for CassandraAdapter {
    const API: Api = Api::Cassandra;

    fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
        vec![Arc::new(catalog::index::TermCompiler)]
    }

    fn new(context: Arc<Context>) -> CassandraAdapter {
        CassandraAdapter {
            schemas: ArcSwap::from_pointee(Schemas::new(context.store.catalog())),
            prepared: PreparedStatements::new(),
            events: broadcast::Sender::new(QUEUED_EVENTS),
            context,
        }
    }

    fn invitation(&self) -> io::Result<Invitation> {
        let Context { account, certificate, prefers_tls, .. } = &*self.context;
        let address = self.context.address(Api::Cassandra);
        let command =
            format!("cqlsh {} {} -u {} -p {}", address.host, address.port, account.name(), account.key().text());
        let hint =
            if *prefers_tls { format!("SSL_CERTFILE='{}' {command} --ssl", certificate.display()) } else { command };
        Ok(Invitation { ready: address.to_string(), hint })
    }

    async fn serve(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        connection::serve(&self, connection).await
    }
}
