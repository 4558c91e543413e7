//! What a protocol adapter gives the server.

use std::{fmt, io, str::FromStr, sync::Arc};

use orrery_core::RuleCompiler;

use crate::{Connection, Context};

const TLS_REQUIRED: &str = "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    Connect with TLS, or start the server with --allow-plaintext.\n";

/// One wire protocol, served on one port.
pub trait Adapter: Send + Sync + Sized + 'static {
    const API: Api;
    /// Messages that a client may send first, each with its answer. TLS may begin after any of them.
    const GREETINGS: &[(&[u8], &[u8])] = &[];

    /// Compilers for the rules written in this API's language. The store needs them before it opens.
    fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
        Vec::new()
    }

    /// Called once inside the runtime, after the store has opened and before any connection.
    fn new(context: Arc<Context>) -> Self;

    /// How users connect. Called at start-up, and when the web console shows it.
    fn invitation(&self) -> io::Result<Invitation>;

    /// Serves one connection to its end. When the server stops, the stream reads as closed by the client.
    fn serve(self: Arc<Self>, connection: Connection) -> impl Future<Output = io::Result<()>> + Send;

    /// Takes the place of `serve` for a connection that should have had TLS.
    fn refuse_plain_text(self: Arc<Self>, mut connection: Connection) -> impl Future<Output = io::Result<()>> + Send {
        async move { connection.stream.refuse(if Self::API.speaks_http() { TLS_REQUIRED.as_bytes() } else { &[] }).await }
    }
}

/// How to connect to one API.
pub struct Invitation {
    /// The API's entry in the ready file.
    pub ready: String,
    /// The lines printed at start-up: a connection string, or a whole command to paste.
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    Sql,
    Mongo,
    Cassandra,
    Gremlin,
    Table,
    Postgres,
}

impl Api {
    pub const ALL: [Api; 6] = [Api::Sql, Api::Mongo, Api::Cassandra, Api::Gremlin, Api::Table, Api::Postgres];

    /// The name in flags and in the ready file.
    pub fn name(self) -> &'static str {
        match self {
            Api::Sql => "sql",
            Api::Mongo => "mongo",
            Api::Cassandra => "cassandra",
            Api::Gremlin => "gremlin",
            Api::Table => "table",
            Api::Postgres => "postgres",
        }
    }

    /// The port of Microsoft's emulator, if that has the API.
    pub fn default_port(self) -> u16 {
        match self {
            Api::Sql => 8081,
            Api::Mongo => 10255,
            Api::Cassandra => 10350,
            Api::Gremlin => 8901,
            Api::Table => 8902,
            Api::Postgres => 5433,
        }
    }

    pub(crate) fn speaks_http(self) -> bool {
        matches!(self, Api::Sql | Api::Gremlin | Api::Table)
    }
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Api::Sql => "NoSQL",
            Api::Mongo => "MongoDB",
            Api::Cassandra => "Cassandra",
            Api::Gremlin => "Gremlin",
            Api::Table => "Table",
            Api::Postgres => "PostgreSQL",
        })
    }
}

impl FromStr for Api {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Api::ALL
            .into_iter()
            .find(|api| api.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("'{name}' is not an API; use one of {}", Api::ALL.map(Api::name).join(", ")))
    }
}
