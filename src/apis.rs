//! The adapters that this build contains.

use std::{io, sync::Arc};

use orrery_core::RuleCompiler;
use orrery_net::{Adapter, Api, Context, Invitation, Server, console::Service, language::Language};
use tokio::net::TcpListener;

/// An adapter with its type erased, so that all of them fit one list.
pub struct Entry {
    pub api: Api,
    pub compilers: fn() -> Vec<Arc<dyn RuleCompiler>>,
    pub start: fn(&mut Server, TcpListener, Arc<Context>) -> io::Result<Invitation>,
}

pub const ALL: &[Entry] = &[
    #[cfg(feature = "sql")]
    entry::<orrery_api_sql::SqlAdapter>(),
    #[cfg(feature = "mongo")]
    entry::<orrery_api_mongo::MongoAdapter>(),
    #[cfg(feature = "cassandra")]
    entry::<orrery_api_cassandra::CassandraAdapter>(),
    #[cfg(feature = "gremlin")]
    entry::<orrery_api_gremlin::GremlinAdapter>(),
    #[cfg(feature = "table")]
    entry::<orrery_api_table::TableAdapter>(),
    #[cfg(feature = "postgres")]
    entry::<orrery_api_postgres::PostgresAdapter>(),
];

pub fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
    ALL.iter().flat_map(|entry| (entry.compilers)()).collect()
}

const fn entry<A: Adapter + Language>() -> Entry {
    Entry { api: A::API, compilers: A::compilers, start: start::<A> }
}

fn start<A: Adapter + Language>(
    server: &mut Server,
    listener: TcpListener,
    context: Arc<Context>,
) -> io::Result<Invitation> {
    let advertised = context.advertised.get(&A::API).cloned();
    let adapter = Arc::new(A::new(context.clone()));
    context.console.get().iter().for_each(|console| console.add(Service::of(adapter.clone())));
    let invitation = adapter.invitation()?;
    server.serve(listener, advertised, adapter);
    Ok(invitation)
}
