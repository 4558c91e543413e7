//! What a driver sends on a new connection: `hello`, and the sign-in.

use std::time::Duration;

use orrery_core::value::{Record, Value};
use orrery_net::scram::Conversation;

use super::batch::MAX_BATCH_STATEMENTS;
use super::call::Call;
use super::{Command, members};
use crate::auth;
use crate::changes::to_timestamp;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::types::{array, count, date, now_millis, record, timestamp};
use crate::state::SignIn;
use crate::wire::compression::Compressor;
use crate::wire::encode::MAX_DOCUMENT_BYTES;
use crate::wire::frame::MAX_MESSAGE_BYTES;

pub const VERSION: &str = "7.0.0";
/// Azure's connection strings name this replica set, and a driver discards a server with another.
pub const REPLICA_SET: &str = "globaldb";
const WIRE_VERSION: i32 = 21;
/// It must never go down, and there are no elections.
const ELECTION_ID: [u8; 12] = [0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 1];
/// A driver's monitor never signs in, and says hello every ten seconds.
const MONITOR_PATIENCE: Duration = Duration::from_secs(120);

/// The reply has no `topologyVersion`, so drivers poll and never ask for a reply to be held back.
pub async fn hello(call: &mut Call<'_>) -> Result<Record> {
    let peer = &call.client.peer;
    peer.extend_sign_in(MONITOR_PATIENCE);
    let now = call.access.store().clock().now();
    let (is_primary, members) = members::describe(&call.server.context, peer)?;
    let written = record! { "ts": timestamp(to_timestamp(orrery_core::Stamp::at(now))), "t": 1i64 };
    let role = if call.request.command == Command::Hello { "isWritablePrimary" } else { "ismaster" };
    let mut reply = Record::new().with(role, is_primary);
    reply.0.extend(members);
    reply.0.extend(record! {
        "helloOk": true,
        "setName": REPLICA_SET,
        "setVersion": 1,
        "electionId": Value::ObjectId(ELECTION_ID),
        "lastWrite": record! { "opTime": written, "lastWriteDate": date(now.millis()) },
        "maxBsonObjectSize": count(MAX_DOCUMENT_BYTES),
        "maxMessageSizeBytes": count(MAX_MESSAGE_BYTES),
        "maxWriteBatchSize": count(MAX_BATCH_STATEMENTS),
        "localTime": date(now_millis()),
        "logicalSessionTimeoutMinutes": 30,
        "connectionId": count(peer.id),
        "minWireVersion": 0,
        "maxWireVersion": WIRE_VERSION,
        "readOnly": false,
    });
    let offered: Vec<String> = call.arguments.or_default("compression")?;
    if !offered.is_empty() {
        reply.push("compression", array(offered.into_iter().filter(|name| Compressor::NAMES.contains(&name.as_str()))));
    }
    if call.arguments.take("saslSupportedMechs").is_some() {
        reply.push("saslSupportedMechs", array(auth::MECHANISMS));
    }
    // If this fails, the client starts again in the ordinary way.
    if let Some(attempt) = call.arguments.optional::<Record>("speculativeAuthenticate")? {
        call.arguments = Arguments::new("speculativeAuthenticate", attempt);
        reply
            .0
            .extend(sasl_start(call).await.ok().map(|challenge| ("speculativeAuthenticate".into(), challenge.into())));
    }
    Ok(reply)
}

pub async fn ping(_: &mut Call<'_>) -> Result<Record> {
    Ok(Record::new())
}

pub async fn build_info(_: &mut Call<'_>) -> Result<Record> {
    Ok(record! {
        "version": VERSION,
        "versionArray": array([7, 0, 0, 0]),
        "gitVersion": "",
        "modules": Vec::new(),
        "bits": 64,
        "debug": false,
        "maxBsonObjectSize": count(MAX_DOCUMENT_BYTES),
        "orreryVersion": env!("CARGO_PKG_VERSION"),
    })
}

fn payload(arguments: &mut Arguments) -> Result<Vec<u8>> {
    match arguments.required("payload")? {
        Value::Bytes(bytes) => Ok(bytes),
        _ => bail!(TypeMismatch, "the SASL payload must be binary data"),
    }
}

fn step(payload: String, is_done: bool) -> Record {
    record! { "conversationId": 1, "done": is_done, "payload": Value::Bytes(payload.into_bytes()) }
}

/// The account's user belongs to no database, so the key is good on any.
pub async fn sasl_start(call: &mut Call<'_>) -> Result<Record> {
    let arguments = &mut call.arguments;
    let mechanism = auth::mechanism(&arguments.required::<String>("mechanism")?)?;
    let (conversation, challenge) =
        Conversation::start(&call.server.credentials, mechanism, &payload(arguments)?).ok_or_else(auth::refusal)?;
    let database = arguments.optional("db")?.unwrap_or_else(|| call.request.database.to_owned());
    let skips_empty_exchange = Arguments::new("options", arguments.or_default("options")?).flag("skipEmptyExchange")?;
    call.client.sign_in = SignIn::Challenged { conversation, database, skips_empty_exchange };
    Ok(step(challenge, false))
}

pub async fn sasl_continue(call: &mut Call<'_>) -> Result<Record> {
    let (client, server) = (&mut *call.client, call.server);
    let (conversation, database, skips_empty_exchange) = match std::mem::take(&mut client.sign_in) {
        SignIn::Idle => bail!(ProtocolError, "No SASL session state found"),
        SignIn::Proven => return Ok(step(String::new(), true)),
        SignIn::Challenged { conversation, database, skips_empty_exchange } => {
            (conversation, database, skips_empty_exchange)
        }
    };
    let Ok((signature, credential)) =
        auth::finish(&conversation, &server.credentials, &server.context.account, &payload(&mut call.arguments)?)
    else {
        client.peer.sign_in_failed().await;
        return Err(auth::refusal());
    };
    client.peer.signed_in(credential);
    client.user = Some((conversation.user, database));
    client.sign_in = if skips_empty_exchange { SignIn::Idle } else { SignIn::Proven };
    Ok(step(signature, skips_empty_exchange))
}

pub async fn logout(call: &mut Call<'_>) -> Result<Record> {
    call.client.user = None;
    Ok(Record::new())
}

pub fn root_role() -> Record {
    record! { "role": "root", "db": "admin" }
}

pub async fn connection_status(call: &mut Call<'_>) -> Result<Record> {
    let user = call.client.user.as_ref();
    let describe = |(name, database): &(String, String)| record! { "user": name.as_str(), "db": database.as_str() };
    let mut status = record! {
        "authenticatedUsers": array(user.map(describe)),
        "authenticatedUserRoles": array(user.map(|_| root_role())),
    };
    if call.arguments.flag("showPrivileges")? {
        let anything = record! { "resource": record! { "anyResource": true }, "actions": array(["anyAction"]) };
        status.push("authenticatedUserPrivileges", array(user.map(|_| anything)));
    }
    Ok(record! { "authInfo": status })
}
