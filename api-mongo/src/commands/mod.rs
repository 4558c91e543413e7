//! Commands: the table of all of them, and what is done around each.

mod access;
mod aggregate;
mod batch;
mod call;
mod collections;
mod cosmos;
mod cursor;
mod explain;
mod find;
mod handshake;
mod indexes;
mod listing;
mod members;
mod output;
mod server;
mod sessions;
mod write;

use std::pin::Pin;
use std::time::Instant;

use bytes::Bytes;
use orrery_core::Stamp;
use orrery_core::value::{Record, ValueRef};

use self::access::Access;
use self::call::{Call, Request};
use crate::changes::to_timestamp;
use crate::error::{Result, bail};
use crate::state::{Client, RequestStatistics, Server};
use crate::wire::encode::BsonWriter;
use crate::wire::frame::Message;

/// Where a command may be used.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    /// Even before sign-in.
    Open,
    Alone,
    /// Only on the `admin` database.
    Admin,
    /// Inside a transaction too.
    Transactional,
    /// It ends a transaction.
    Concluding,
}

macro_rules! commands {
    ($($variant:ident $name:literal $(| $alias:literal)* $usage:ident => $handler:path,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Command { $($variant,)* }

        impl Command {
            const NAMES: &[&str] = &[$($name,)*];

            fn named(name: &str) -> Option<Command> {
                match name { $($name $(| $alias)* => Some(Command::$variant),)* _ => None }
            }

            fn name(self) -> &'static str {
                match self { $(Command::$variant => $name,)* }
            }

            fn usage(self) -> Usage {
                match self { $(Command::$variant => Usage::$usage,)* }
            }

            /// A handler returns the fields of its reply, other than those that it wrote itself.
            /// Boxed, or every request would move a future as large as the largest handler's.
            fn run<'a>(self, call: &'a mut Call<'_>) -> Pin<Box<dyn Future<Output = Result<Record>> + Send + 'a>> {
                match self { $(Command::$variant => Box::pin($handler(call)),)* }
            }
        }
    };
}

commands! {
    Find "find" Transactional => find::find,
    Insert "insert" Transactional => write::insert,
    Update "update" Transactional => write::update,
    Delete "delete" Transactional => write::delete,
    FindAndModify "findAndModify" | "findandmodify" Transactional => write::find_and_modify,
    Aggregate "aggregate" Transactional => aggregate::aggregate,
    Count "count" Alone => aggregate::count,
    Distinct "distinct" Transactional => aggregate::distinct,
    GetMore "getMore" Transactional => cursor::get_more,
    KillCursors "killCursors" Transactional => cursor::kill_cursors,
    Explain "explain" Alone => explain::explain,

    Hello "hello" Open => handshake::hello,
    IsMaster "isMaster" | "ismaster" Open => handshake::hello,
    Ping "ping" Open => handshake::ping,
    BuildInfo "buildInfo" | "buildinfo" Open => handshake::build_info,
    SaslStart "saslStart" Open => handshake::sasl_start,
    SaslContinue "saslContinue" Open => handshake::sasl_continue,
    ConnectionStatus "connectionStatus" Open => handshake::connection_status,
    Logout "logout" Open => handshake::logout,

    CommitTransaction "commitTransaction" Concluding => sessions::commit,
    AbortTransaction "abortTransaction" Concluding => sessions::abort,
    StartSession "startSession" Alone => sessions::start,
    RefreshSessions "refreshSessions" Alone => handshake::ping,
    EndSessions "endSessions" Alone => sessions::end,
    KillSessions "killSessions" Alone => sessions::end,
    KillAllSessions "killAllSessions" Alone => sessions::kill_all,

    Create "create" Transactional => collections::create,
    CollMod "collMod" Alone => collections::modify,
    Drop "drop" Alone => collections::drop_collection,
    DropDatabase "dropDatabase" Alone => collections::drop_database,
    RenameCollection "renameCollection" Admin => collections::rename,
    CreateIndexes "createIndexes" Transactional => indexes::create,
    DropIndexes "dropIndexes" | "deleteIndexes" Alone => indexes::drop_indexes,
    ListIndexes "listIndexes" Alone => listing::list_indexes,
    ListCollections "listCollections" Alone => listing::list_collections,
    ListDatabases "listDatabases" Admin => listing::list_databases,
    CollStats "collStats" | "collstats" Alone => listing::collection_statistics,
    DbStats "dbStats" | "dbstats" Alone => listing::database_statistics,
    Validate "validate" Alone => listing::validate,

    CurrentOp "currentOp" Admin => server::current_operations,
    KillOp "killOp" Admin => server::kill_operation,
    GetParameter "getParameter" Admin => server::get_parameter,
    GetLog "getLog" Admin => server::get_log,
    GetCmdLineOpts "getCmdLineOpts" Admin => server::command_line,
    GetDefaultRWConcern "getDefaultRWConcern" Admin => server::default_concerns,
    HostInfo "hostInfo" Alone => server::host_info,
    ServerStatus "serverStatus" Alone => server::status,
    ReplSetGetStatus "replSetGetStatus" Admin => server::replica_set_status,
    ListCommands "listCommands" Alone => server::list_commands,
    WhatsMyUri "whatsmyuri" Open => server::client_address,
    UsersInfo "usersInfo" Alone => server::users,
    Profile "profile" Alone => server::profile,
    Fsync "fsync" Admin => server::fsync,

    CustomAction "customAction" Alone => cosmos::custom_action,
    GetLastRequestStatistics "getLastRequestStatistics" Alone => cosmos::last_request_statistics,
    EnableSharding "enableSharding" Alone => cosmos::enable_sharding,
    ShardCollection "shardCollection" | "shardcollection" Alone => cosmos::shard_collection,
}

impl Command {
    /// Whether it is in version 1 of the Stable API.
    fn is_stable(self) -> bool {
        use Command::*;
        matches!(self, Find | Insert | Update | Delete | FindAndModify | Aggregate | Count | GetMore | KillCursors)
            || matches!(self, Explain | Hello | Ping | SaslStart | SaslContinue | Logout)
            || matches!(self, CommitTransaction | AbortTransaction | RefreshSessions | EndSessions)
            || matches!(self, Create | CollMod | Drop | DropDatabase | CreateIndexes | DropIndexes)
            || matches!(self, ListIndexes | ListCollections | ListDatabases)
    }
}

/// MongoDB's commands that are known, and left out on purpose.
fn explain_absence(name: &str) -> Option<&'static str> {
    Some(match name {
        "mapReduce" | "mapreduce" => "it runs JavaScript; use aggregate",
        "createUser" | "updateUser" | "dropUser" | "createRole" | "updateRole" | "dropRole" | "grantRolesToUser" => {
            "the account has one user, whose password is the key"
        }
        "compact" | "reIndex" => "the store compacts data and indexes by itself",
        "convertToCapped" | "cloneCollectionAsCapped" => {
            "create a capped collection, and copy the documents with $merge"
        }
        _ => return None,
    })
}

/// Runs the message's command, and writes the reply's document. Says whether a cursor has more to send.
pub async fn run(
    server: &Server,
    client: &mut Client,
    message: &Message<'_>,
    bytes: &Bytes,
    reply: &mut BsonWriter,
) -> bool {
    let (open, fields_at) = (reply.begin(), reply.bytes.len());
    let mut outcome = Outcome::default();
    match answer(server, client, message, bytes, reply, &mut outcome).await {
        Ok(fields) => {
            reply.fields(fields.view());
            reply.field("ok", ValueRef::F64(1.0));
        }
        Err(error) => {
            reply.bytes.truncate(fields_at);
            reply.fields(error.into_reply().view());
        }
    }
    write_times(outcome.time.unwrap_or_else(|| Stamp::at(server.context.store.clock().now())), reply);
    reply.end(open);
    outcome.has_more
}

/// What a command tells of itself, whether or not it succeeds.
#[derive(Default)]
struct Outcome {
    /// The time of its commit.
    time: Option<Stamp>,
    has_more: bool,
}

async fn answer(
    server: &Server,
    client: &mut Client,
    message: &Message<'_>,
    bytes: &Bytes,
    reply: &mut BsonWriter,
    outcome: &mut Outcome,
) -> Result<Record> {
    let started = Instant::now();
    let (request, arguments) = Request::parse(message)?;
    let command = request.command;
    check_usage(&request, client, message)?;
    let mut access = Access::new(server, server.context.budget(&client.peer));
    if command.usage() != Usage::Open {
        client.activity.begin(bytes.slice_ref(message.body.as_bytes()), &access.budget, started);
    }
    let entered = access.enter(&request, client).await;
    let mut call = Call { server, client, request, arguments, access, reply, has_more: false };
    let result = match entered {
        Ok(()) => command.run(&mut call).await,
        Err(error) => Err(error),
    };
    let Call { mut access, request, has_more, client, .. } = call;
    client.activity.end();
    if command != Command::GetLastRequestStatistics {
        let (charge, duration) = (access.budget.settle(), started.elapsed());
        client.last_request = Some(RequestStatistics { command: command.name(), charge, duration });
    }
    *outcome = Outcome { time: access.commit_time, has_more };
    let mut fields = access.leave(result)?;
    fields.0.extend(
        request.unmet_write_concern.map(|error| ("writeConcernError".into(), error.into_concern_error().into())),
    );
    Ok(fields)
}

fn check_usage(request: &Request<'_>, client: &Client, message: &Message<'_>) -> Result<()> {
    let (name, usage) = (request.command.name(), request.command.usage());
    if message.legacy_database.is_some() && !matches!(request.command, Command::Hello | Command::IsMaster) {
        bail!(
            UnsupportedOpQueryCommand,
            "Unsupported OP_QUERY command: {name}. The client driver may require an upgrade."
        );
    }
    match usage {
        Usage::Open => Ok(()),
        _ if client.user.is_none() => bail!(Unauthorized, "Command {name} requires authentication"),
        Usage::Admin | Usage::Concluding if request.database != "admin" => {
            bail!(Unauthorized, "{name} may only be run against the admin database.")
        }
        _ => Ok(()),
    }
}

/// Causally consistent sessions need these. Nothing checks the signature, since no other member is to be convinced.
fn write_times(time: Stamp, reply: &mut BsonWriter) {
    let cluster_time = reply.begin_document("$clusterTime");
    reply.timestamp("clusterTime", to_timestamp(time));
    let signature = reply.begin_document("signature");
    reply.field("hash", ValueRef::Bytes(&[0; 20]));
    reply.field("keyId", ValueRef::I64(0));
    reply.end(signature);
    reply.end(cluster_time);
    reply.timestamp("operationTime", to_timestamp(time));
}
