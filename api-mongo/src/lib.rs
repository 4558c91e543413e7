//! The MongoDB API. It presents itself as the primary of a one-member replica set of MongoDB 7.0.
//!
//! A request goes from `connection` through `wire` to `commands`. These parse their filters and updates in `language`,
//! stack aggregations in `pipeline`, and reach the store through `collection`. `mapping` turns items into documents and
//! back, `changes` reads the change log, and `state` holds cursors and open transactions.

mod auth;
mod changes;
mod collection;
mod commands;
mod connection;
mod console;
mod error;
mod language;
mod mapping;
mod pipeline;
mod state;
mod wire;

use std::io;
use std::sync::Arc;

use orrery_core::RuleCompiler;
use orrery_net::{Adapter, Api, Connection, Context, Invitation};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::state::Server;

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub struct MongoAdapter(Arc<Server>);

impl Adapter for MongoAdapter {
    const API: Api = Api::Mongo;

    fn compilers() -> Vec<Arc<dyn RuleCompiler>> {
        vec![Arc::new(collection::rules::Compiler)]
    }

    fn new(context: Arc<Context>) -> MongoAdapter {
        MongoAdapter(Server::start(context))
    }

    fn invitation(&self) -> io::Result<Invitation> {
        let context = &self.0.context;
        let primary = context.account.key();
        let (user, key) = (context.account.name(), utf8_percent_encode(primary.text(), ESCAPED_IN_URI));
        // A direct connection stays on the address that it was given, so the URI also works through a mapped port.
        let mut uri = format!("mongodb://{user}:{key}@{}/?directConnection=true", context.address(Api::Mongo));
        if context.prefers_tls {
            let certificate = context.certificate.to_string_lossy();
            uri = format!("{uri}&tls=true&tlsCAFile={}", utf8_percent_encode(&certificate, ESCAPED_IN_URI));
        }
        Ok(Invitation { hint: format!("mongosh \"{uri}\""), ready: uri })
    }

    async fn serve(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        connection::serve(&self.0, connection).await
    }
}
