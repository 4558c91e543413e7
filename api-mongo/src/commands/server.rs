//! Commands about the server itself, mostly for shells and tools.

use orrery_core::value::{Record, Value};

use super::call::Call;
use super::handshake::{REPLICA_SET, VERSION, root_role};
use super::{Command, Usage};
use crate::auth::MECHANISMS;
use crate::error::{Result, bail};
use crate::language::context::Context;
use crate::language::filter::Matcher;
use crate::language::types::{AsBson, array, count, date, now_millis, record};
use crate::state::{Server, SessionId};

pub async fn current_operations(call: &mut Call<'_>) -> Result<Record> {
    call.arguments.ignore(&["$all", "$ownOps"]);
    let matcher = Matcher::parse(&call.arguments.rest(), &Context::default())?;
    let mut running = call.server.operations.list();
    running.retain(|operation| matcher.matches(operation.into()).unwrap_or(false));
    Ok(record! { "inprog": array(running) })
}

pub async fn kill_operation(call: &mut Call<'_>) -> Result<Record> {
    call.access.budget.caller().check_may_write()?;
    call.server.operations.kill(call.arguments.required("op")?);
    Ok(record! { "info": "attempting to kill op" })
}

/// The sessions that have had a transaction, and the caller's own. The server keeps no others.
pub fn local_sessions(server: &Server, own: Option<SessionId>) -> Vec<Record> {
    let mut ids = server.sessions.ids();
    ids.extend(own.filter(|own| !ids.contains(own)));
    ids.into_iter()
        .map(|id| record! { "_id": record! { "id": Value::Uuid(id) }, "lastUse": date(now_millis()) })
        .collect()
}

pub async fn get_parameter(call: &mut Call<'_>) -> Result<Record> {
    let mut parameters = record! {
        "featureCompatibilityVersion": record! { "version": "7.0" },
        "authenticationMechanisms": array(MECHANISMS),
        "transactionLifetimeLimitSeconds": 60,
        "enableTestCommands": false,
    };
    let wants_all = call.request.subject.as_str() == Some("*")
        || call.request.subject.view().get("allParameters").bson().is_truthy();
    parameters.0.retain(|(name, _)| wants_all || call.arguments.peek(name).is_some());
    if parameters.is_empty() {
        bail!(InvalidOptions, "no option found to get");
    }
    Ok(parameters)
}

/// The server logs to its standard error, and keeps no lines.
pub async fn get_log(call: &mut Call<'_>) -> Result<Record> {
    match call.request.subject.as_str() {
        Some("*") => Ok(record! { "names": array(["global", "startupWarnings"]) }),
        Some("global" | "startupWarnings") => Ok(record! { "totalLinesWritten": 0, "log": Vec::new() }),
        _ => bail!(96, "No log named {}", call.request.subject.bson()),
    }
}

/// The real command line is not shown, because it may hold the key.
pub async fn command_line(_: &mut Call<'_>) -> Result<Record> {
    let parsed = record! {
        "replication": record! { "replSet": REPLICA_SET },
        "security": record! { "authorization": "enabled" },
    };
    Ok(record! { "argv": array(["orrery"]), "parsed": parsed })
}

pub async fn default_concerns(_: &mut Call<'_>) -> Result<Record> {
    Ok(record! {
        "defaultReadConcern": record! { "level": "local" },
        "defaultWriteConcern": record! { "w": "majority", "wtimeout": 0 },
    })
}

pub async fn host_info(call: &mut Call<'_>) -> Result<Record> {
    let system = record! {
        "currentTime": date(now_millis()),
        "hostname": call.client.peer.address().to_string(),
        "cpuAddrSize": count(usize::BITS),
        "numCores": count(std::thread::available_parallelism().map_or(1, usize::from)),
        "cpuArch": std::env::consts::ARCH,
    };
    Ok(record! {
        "system": system,
        "os": record! { "type": std::env::consts::OS, "name": std::env::consts::OS },
        "extra": Record::new(),
    })
}

pub async fn status(call: &mut Call<'_>) -> Result<Record> {
    let (server, me) = (call.server, call.client.peer.address().to_string());
    let cursors = record! { "open": record! { "total": server.cursors.count() as i64 } };
    Ok(record! {
        "host": me.as_str(),
        "version": VERSION,
        "process": "orrery",
        "pid": i64::from(std::process::id()),
        "uptime": server.started.elapsed().as_secs_f64().floor(),
        "uptimeMillis": server.started.elapsed().as_millis() as i64,
        "localTime": date(now_millis()),
        "connections": record! { "current": count(server.operations.connections()) },
        "repl": record! { "setName": REPLICA_SET, "isWritablePrimary": true, "hosts": array([me.as_str()]) },
        "storageEngine": record! { "name": "orrery", "supportsCommittedReads": true },
        "metrics": record! { "cursor": cursors },
    })
}

pub async fn replica_set_status(call: &mut Call<'_>) -> Result<Record> {
    let member = record! {
        "_id": 0,
        "name": call.client.peer.address().to_string(),
        "health": 1.0,
        "state": 1,
        "stateStr": "PRIMARY",
        "uptime": count(call.server.started.elapsed().as_secs()),
        "self": true,
    };
    Ok(record! { "set": REPLICA_SET, "date": date(now_millis()), "myState": 1, "members": array([member]) })
}

pub async fn list_commands(_: &mut Call<'_>) -> Result<Record> {
    let describe = |name: &&'static str| {
        let usage = Command::named(name).map(Command::usage);
        let rules = record! { "adminOnly": usage == Some(Usage::Admin), "requiresAuth": usage != Some(Usage::Open) };
        (*name, rules.into())
    };
    Ok(record! { "commands": Command::NAMES.iter().map(describe).collect::<Record>() })
}

pub async fn client_address(call: &mut Call<'_>) -> Result<Record> {
    Ok(record! { "you": call.client.peer.remote.to_string() })
}

pub async fn users(call: &mut Call<'_>) -> Result<Record> {
    let subject = call.request.subject.view();
    let wanted = subject.as_str().or_else(|| subject.get("user")?.as_str());
    let names = call
        .server
        .context
        .account
        .names()
        .iter()
        .filter(|name| call.request.database == "admin" && wanted.is_none_or(|it| it == *name));
    let describe = |name: &String| {
        record! {
            "_id": format!("admin.{name}"),
            "user": name.as_str(),
            "db": "admin",
            "roles": array([root_role()]),
        }
    };
    Ok(record! { "users": array(names.map(describe)) })
}

pub async fn profile(call: &mut Call<'_>) -> Result<Record> {
    match call.request.subject.bson().whole() {
        Some(-1 | 0) => Ok(record! { "was": 0, "slowms": 100, "sampleRate": 1.0 }),
        _ => bail!(CommandNotSupported, "the profiler is not supported; use explain or getLastRequestStatistics"),
    }
}

/// Under the default durability, every acknowledged write is on disk already.
pub async fn fsync(call: &mut Call<'_>) -> Result<Record> {
    if call.arguments.flag("lock")? {
        bail!(CommandNotSupported, "fsync with lock is not supported");
    }
    Ok(record! { "numFiles": 1 })
}
