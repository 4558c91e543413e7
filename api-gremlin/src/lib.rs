//! The Gremlin API: TinkerPop 3.8, and the dialect of Azure Cosmos DB.
//!
//! A request passes through [`wire`] (WebSocket, GraphBinary, GraphSON) and a [`connection`] to [`commands`], which runs
//! it in one read or one transaction of the store. [`language`] evaluates scripts and bytecode over [`object`]s, and
//! reaches the store only through [`graph`]. [`mapping`] says how an element is an item.

mod auth;
mod commands;
mod connection;
mod console;
mod error;
mod graph;
mod language;
mod mapping;
mod object;
mod wire;

use std::io;
use std::sync::Arc;

use orrery_net::{Adapter, Api, Connection, Context, Invitation};

pub struct GremlinAdapter {
    context: Arc<Context>,
}

impl Adapter for GremlinAdapter {
    const API: Api = Api::Gremlin;

    fn new(context: Arc<Context>) -> Self {
        GremlinAdapter { context }
    }

    fn invitation(&self) -> io::Result<Invitation> {
        let scheme = if self.context.prefers_tls { "wss" } else { "ws" };
        let url = format!("{scheme}://{}/gremlin", self.context.address(Api::Gremlin));
        let settings = self.context.write_client_file("remote.yaml", &console_settings(&self.context))?;
        let hint = format!(
            "{url}   (user {}, or /dbs/<database>/colls/<graph>; the password is the key)\n:remote connect tinkerpop.server {} session",
            self.context.account.name(),
            settings.display()
        );
        Ok(Invitation { ready: url, hint })
    }

    async fn serve(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        connection::serve(connection, self.context.clone()).await
    }
}

/// The `remote.yaml` for the Gremlin console.
fn console_settings(context: &Context) -> String {
    let address = context.address(Api::Gremlin);
    // The console reads no PEM file, so over TLS its Java has to trust the certificate.
    let tls = match context.prefers_tls {
        true => format!(
            "# Trust the server first: keytool -importcert -cacerts -alias orrery -file {}\n",
            context.certificate.display()
        ),
        false => String::new(),
    };
    format!(
        "{tls}hosts: [\"{host}\"]
port: {port}
username: {user}
password: \"{key}\"
connectionPool: {{ enableSsl: {has_tls} }}
serializer:
  className: org.apache.tinkerpop.gremlin.util.ser.GraphBinaryMessageSerializerV1
  config: {{ serializeResultToString: true }}
",
        host = address.host,
        port = address.port,
        user = context.account.name(),
        key = context.account.key().text(),
        has_tls = context.prefers_tls,
    )
}
