//! What a protocol adapter gives the server.

use std::{fmt, io, str::FromStr, sync::Arc};

use orrery_core::RuleCompiler;

use crate::{Connection, Context, language::Language};

/// One wire protocol, served on one port.
pub trait Adapter: Send + Sync + Sized + 'static {
    const API: Api;

    /// Compilers for the rules written in this API's language. The store needs them before it opens.
    fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
        Vec::new()
    }

    /// Called once inside the runtime, after the store has opened and before any connection.
    fn new(context: Arc<Context>) -> Self;

    /// How users connect. Called at start-up, and when the web console shows it.
    fn invitation(&self) -> io::Result<Invitation>;

    /// What gives this API a query tab in the web console.
    fn language(self: Arc<Self>) -> Option<Arc<dyn Language>> {
        None
    }

    /// Serves one connection to its end. When the server stops, the stream reads as closed by the client.
    fn serve(self: Arc<Self>, connection: Connection) -> impl Future<Output = io::Result<()>> + Send;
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
}

impl Api {
    pub const ALL: [Api; 5] = [Api::Sql, Api::Mongo, Api::Cassandra, Api::Gremlin, Api::Table];

    /// The name in flags and in the ready file.
    pub fn name(self) -> &'static str {
        match self {
            Api::Sql => "sql",
            Api::Mongo => "mongo",
            Api::Cassandra => "cassandra",
            Api::Gremlin => "gremlin",
            Api::Table => "table",
        }
    }

    /// The port of Microsoft's emulator.
    pub fn default_port(self) -> u16 {
        match self {
            Api::Sql => 8081,
            Api::Mongo => 10255,
            Api::Cassandra => 10350,
            Api::Gremlin => 8901,
            Api::Table => 8902,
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
