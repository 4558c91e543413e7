//! mongosh's syntax, and documents, for the web console.
//!
//! What people type in mongosh is JavaScript, so it runs in a JavaScript engine. `shell.js` gives it `db`, whose
//! methods build commands in Extended JSON. Those are run as if a driver had sent them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bson::{Bson, Document, RawDocument, RawDocumentBuf};
use bytes::Bytes;
use orrery_core::{Container, Item, Reader};
use orrery_net::Peer;
use orrery_net::language::{BoxFuture, Language, Page, Statement};
use parking_lot::Mutex;
use rquickjs::{CatchResultExt, CaughtError, Context, Function, Runtime};
use serde_json::{Value as Json, json};
use tokio::runtime::Handle;

use crate::state::{Client, Server};
use crate::wire::encode::BsonWriter;
use crate::wire::frame::Message;
use crate::{MongoAdapter, commands, mapping};

const SHELL: &str = include_str!("shell.js");
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_MEMORY_BYTES: usize = 256 << 20;
const MAX_STACK_BYTES: usize = 1 << 20;

impl Language for MongoAdapter {
    fn run<'a>(&'a self, statement: &'a Statement, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Page, String>> {
        let mut client = Client::new(&self.0, peer.clone());
        client.user = Some((self.0.context.account.name().into(), "admin".into()));
        let session = Session { server: self.0.clone(), runtime: Handle::current(), client, charge: 0.0 };
        let statement = statement.clone();
        Box::pin(async move {
            tokio::task::spawn_blocking(move || evaluate(session, statement))
                .await
                .map_err(|error| error.to_string())?
        })
    }

    fn show(&self, _: &Reader, _: &Arc<Container>, item: &Item) -> Result<String, String> {
        let mut writer = BsonWriter::default();
        let open = writer.begin();
        mapping::write_body(item.body(), &mut writer);
        writer.end(open);
        extended_json(&writer.bytes).map(|document| document.to_string()).map_err(|error| error.to_string())
    }
}

struct Session {
    server: Arc<Server>,
    runtime: Handle,
    client: Client,
    charge: f64,
}

impl Session {
    /// Both the command and its reply are Extended JSON.
    fn command(&mut self, text: &str) -> bson::error::Result<Json> {
        let command = Document::try_from(serde_json::from_str::<serde_json::Map<String, Json>>(text)?)?;
        let bytes = Bytes::from(RawDocumentBuf::try_from(command)?.into_bytes());
        let (message, mut reply) = (Message::of(RawDocument::from_bytes(&bytes)?), BsonWriter::default());
        self.client.last_request = None;
        self.runtime.block_on(commands::run(&self.server, &mut self.client, &message, &bytes, &mut reply));
        self.charge += self.client.last_request.as_ref().map_or(0.0, |request| request.charge);
        extended_json(&reply.bytes)
    }
}

fn extended_json(document: &[u8]) -> bson::error::Result<Json> {
    Ok(Bson::Document(RawDocument::from_bytes(document)?.try_into()?).into_canonical_extjson())
}

fn evaluate(session: Session, statement: Statement) -> Result<Page, String> {
    let unavailable = |error: rquickjs::Error| format!("no script engine: {error}");
    let (engine, deadline) = (Runtime::new().map_err(unavailable)?, Instant::now() + TIME_LIMIT);
    engine.set_memory_limit(MAX_MEMORY_BYTES);
    engine.set_max_stack_size(MAX_STACK_BYTES);
    engine.set_interrupt_handler(Some(Box::new(move || Instant::now() > deadline)));
    let session = Arc::new(Mutex::new(session));
    let sender = session.clone();
    let send = move |command: String| {
        let reply = match Instant::now() > deadline {
            true => Err("the script is out of time".to_owned()),
            false => sender.lock().command(&command).map_err(|error| error.to_string()),
        };
        reply.unwrap_or_else(|message| json!({ "ok": 0, "errmsg": message })).to_string()
    };
    let Statement { database, text, page_size, continuation, .. } = statement;
    let request = json!({ "database": database, "text": text, "pageSize": page_size, "continuation": continuation });
    let outcome = Context::full(&engine).map_err(unavailable)?.with(|context| {
        let run = || -> rquickjs::Result<Vec<Vec<String>>> {
            let shell: Function<'_> = context.eval(SHELL)?;
            shell.call((Function::new(context.clone(), send)?, request.to_string()))
        };
        run().catch(&context).map_err(describe)
    });
    let lists = match outcome {
        Err(_) if Instant::now() > deadline => Err(format!("The script ran for more than {TIME_LIMIT:?}.")),
        outcome => outcome,
    };
    let [results, notes, mut continuation] = <[Vec<String>; 3]>::try_from(lists?).unwrap_or_default();
    let charge = session.lock().charge;
    Ok(Page { results, charge, continuation: continuation.pop(), notes })
}

fn describe(thrown: CaughtError<'_>) -> String {
    match thrown {
        CaughtError::Exception(error) => {
            format!("{}: {}", error.get::<_, String>("name").unwrap_or_default(), error.message().unwrap_or_default())
        }
        // This is what is left when there is no memory even for an error.
        CaughtError::Value(value) if value.is_null() => "The script ran out of memory.".into(),
        other => other.to_string(),
    }
}
