//! The PostgreSQL API: a subset of PostgreSQL 15, with Citus's distributed tables, that is exact as far as it goes.
//!
//! A message goes from `wire` to a `connection`. There `language` checks a statement against the `catalog` and plans it,
//! and a session's `commands` `execute` the plan on the core's operators. `types` and `mapping` hold the values.

mod auth;
mod catalog;
mod commands;
mod connection;
mod console;
mod error;
mod execute;
mod language;
mod mapping;
mod settings;
mod types;
mod wire;

use std::io;
use std::sync::Arc;

use orrery_core::RuleCompiler;
use orrery_net::{Adapter, Api, Connection, Context, Invitation, scram};
use parking_lot::Mutex;

use crate::catalog::sequence::Sequences;
use crate::commands::Running;

/// Azure's name for the user and for the database. The database comes to exist with its first table.
const CITUS: &str = "citus";

pub struct PostgresAdapter {
    context: Arc<Context>,
    sequences: Arc<Sequences>,
    verifiers: scram::Verifiers,
    /// By process id, each session's secret and what it is running.
    sessions: Mutex<foldhash::HashMap<i32, (i32, Running)>>,
}

impl Adapter for PostgresAdapter {
    const API: Api = Api::Postgres;
    /// A request for TLS is granted, and one for GSSAPI refused.
    const GREETINGS: &[(&[u8], &[u8])] =
        &[(b"\0\0\0\x08\x04\xd2\x16\x2f", b"S"), (b"\0\0\0\x08\x04\xd2\x16\x30", b"N")];

    fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
        catalog::definition::compilers()
    }

    fn new(context: Arc<Context>) -> PostgresAdapter {
        let sequences = Arc::new(Sequences::new(context.store.clone()));
        PostgresAdapter { context, sequences, verifiers: scram::Verifiers::default(), sessions: Mutex::default() }
    }

    fn invitation(&self) -> io::Result<Invitation> {
        let (account, address) = (&self.context.account, self.context.address(Api::Postgres));
        let key = account.key();
        let password = percent_encoding::utf8_percent_encode(key.text(), percent_encoding::NON_ALPHANUMERIC);
        let options = if self.context.prefers_tls { "?sslmode=require" } else { "" };
        let ready = format!("postgresql://{}:{password}@{address}/{CITUS}{options}", account.name());
        Ok(Invitation { hint: format!("psql '{ready}'"), ready })
    }

    async fn serve(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        connection::serve(&self, connection, true).await
    }

    /// libpq cancels without TLS.
    async fn refuse_plain_text(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        connection::serve(&self, connection, false).await
    }
}
