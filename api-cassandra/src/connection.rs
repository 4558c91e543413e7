//! One client's connection: the handshake, and then many requests in flight at once.
//!
//! A request is decoded and planned in the order that it arrived. It then runs as a future of this task, or as a task
//! of its own if it may take long. Replies go out as they become ready, many in one write.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::Either;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use orrery_core::{Attendance, Budget};
use orrery_net::{Connection, Peer};
use tokio::sync::broadcast;

use crate::commands::Job;
use crate::error::{Error, Kind, Result, invalid};
use crate::language::ast::Statement;
use crate::wire::request::Request;
use crate::wire::response::{Body, Response, SchemaChange};
use crate::wire::{Compression, Envelope, EnvelopeReader, Header, ReadError};
use crate::{CassandraAdapter, auth};

const MAX_HANDSHAKE_BYTES: usize = 64 << 10;
const MAX_REQUEST_BYTES: usize = 16 << 20;
/// Past either limit the connection is not read until some requests end.
const MAX_IN_FLIGHT: usize = 1024;
const MAX_IN_FLIGHT_BYTES: usize = 32 << 20;
/// Replies are sent, and their buffer given back, once they take this much.
const FLUSH_BYTES: usize = 256 << 10;
const EVENT_STREAM: i16 = -1;

#[derive(PartialEq)]
enum Phase {
    New,
    Started,
    SignedIn,
}

struct Session<'a> {
    adapter: &'a Arc<CassandraAdapter>,
    peer: Arc<Peer>,
    /// Where this client reaches the server.
    address: SocketAddr,
    phase: Phase,
    version: u8,
    compression: Option<Compression>,
    keyspace: Option<Arc<str>>,
    events: Option<broadcast::Receiver<SchemaChange>>,
}

enum Admitted {
    Answered(Body),
    Running(Job),
}

pub async fn serve(adapter: &Arc<CassandraAdapter>, Connection { mut stream, peer }: Connection) -> io::Result<()> {
    let mut session = Session::new(adapter, peer);
    let mut reader = EnvelopeReader::new(MAX_HANDSHAKE_BYTES);
    let (mut replies, mut scratch) = (Vec::new(), Vec::new());
    let (mut running, mut running_bytes, mut is_open) = (FuturesUnordered::new(), 0, true);
    let mut finished = Vec::new();
    while is_open || !running.is_empty() || !finished.is_empty() {
        // Whether every request that has arrived has been taken.
        let mut wants_input = false;
        while running.len() < MAX_IN_FLIGHT
            && running_bytes < MAX_IN_FLIGHT_BYTES
            && replies.len() < FLUSH_BYTES
            && !wants_input
        {
            match reader.next() {
                Ok(None) => wants_input = true,
                Ok(Some(envelope)) => match session.admit(&envelope).await {
                    Ok(Admitted::Running(job)) => {
                        running_bytes += envelope.body.len();
                        let budget = adapter.context.budget(&session.peer);
                        running.push(run(adapter, job, budget, envelope.header, envelope.body.len()));
                    }
                    Ok(Admitted::Answered(body)) => {
                        let starts = matches!(body, Body::Authenticate);
                        Response::from(body).encode(envelope.header, &mut replies);
                        if starts {
                            // What was agreed applies from the next message on.
                            stream.send(&std::mem::take(&mut replies)).await?;
                            reader.codec = session.codec();
                        }
                        reader.limit_bytes =
                            if session.phase == Phase::SignedIn { MAX_REQUEST_BYTES } else { MAX_HANDSHAKE_BYTES };
                    }
                    Err(error) => Response::from(error).encode(envelope.header, &mut replies),
                },
                Err(ReadError::Io(error)) => return Err(error),
                Err(ReadError::Refused(header, error)) => {
                    Response::from(error).encode(header, &mut replies);
                    return stream.refuse(reader.codec.encode(&replies, &mut scratch)).await;
                }
            }
        }

        while replies.len() < FLUSH_BYTES
            && let Some((header, bytes, response)) = finished.pop().or_else(|| running.next().now_or_never().flatten())
        {
            running_bytes -= bytes;
            response.encode(header, &mut replies);
        }

        if replies.is_empty() {
            tokio::select! {
                biased;
                Some(done) = running.next() => finished.push(done),
                more = reader.fill(&mut stream), if is_open && wants_input => is_open = more?,
                change = next_event(&mut session.events) => {
                    let header = Header { version: session.version, flags: 0, stream: EVENT_STREAM, opcode: 0 };
                    Response::from(Body::Event(change)).encode(header, &mut replies);
                }
            }
            continue;
        }

        // Requests go on while a slow client is written to, since others may be waiting for what they hold.
        {
            let mut sending = std::pin::pin!(stream.send(reader.codec.encode(&replies, &mut scratch)));
            loop {
                tokio::select! {
                    biased;
                    sent = &mut sending => break sent?,
                    Some(done) = running.next() => finished.push(done),
                }
            }
        }
        for buffer in [&mut replies, &mut scratch] {
            buffer.clear();
            buffer.shrink_to(2 * FLUSH_BYTES);
        }
    }
    stream.send(reader.codec.encode(&replies, &mut scratch)).await
}

fn run(
    adapter: &Arc<CassandraAdapter>,
    job: Job,
    budget: Budget,
    header: Header,
    bytes: usize,
) -> impl Future<Output = (Header, usize, Response)> {
    let response =
        if job.may_run_long() {
            let adapter = adapter.clone();
            let task = Attendance::spawn(async move { job.run(&adapter, budget).await });
            Either::Left(task.map(|ended| {
                ended.unwrap_or_else(|_| Error::new(Kind::Server, "The request failed unexpectedly").into())
            }))
        } else {
            Either::Right(job.run(adapter, budget))
        };
    response.map(move |response| (header, bytes, response))
}

async fn next_event(events: &mut Option<broadcast::Receiver<SchemaChange>>) -> SchemaChange {
    while let Some(receiver) = events {
        match receiver.recv().await {
            Ok(change) => return change,
            Err(broadcast::error::RecvError::Lagged(_)) => {}
            Err(broadcast::error::RecvError::Closed) => break,
        }
    }
    std::future::pending().await
}

impl<'a> Session<'a> {
    fn new(adapter: &'a Arc<CassandraAdapter>, peer: Arc<Peer>) -> Session<'a> {
        let advertised = peer.address();
        let address = SocketAddr::new(advertised.host.parse().unwrap_or(peer.local.ip()), advertised.port);
        Session {
            adapter,
            peer,
            address,
            phase: Phase::New,
            version: 0,
            compression: None,
            keyspace: None,
            events: None,
        }
    }

    fn codec(&self) -> crate::wire::Codec {
        crate::wire::Codec { compression: self.compression, segmented: self.version >= 5 }
    }

    async fn admit(&mut self, envelope: &Envelope) -> Result<Admitted> {
        let version = envelope.header.version;
        if self.phase != Phase::New && version != self.version {
            return Err(Error::protocol(format!(
                "Invalid message version. Got {version}, but the connection started with {}",
                self.version
            )));
        }
        let body = match (Request::decode(envelope)?, &self.phase) {
            (Request::Options, _) => Body::Supported,
            (Request::Startup(options), Phase::New) => self.start(version, &options).map(|()| Body::Authenticate)?,
            (_, Phase::New) => return Err(Error::protocol("Unexpected message, expecting STARTUP or OPTIONS")),
            (Request::AuthResponse(token), Phase::Started) => {
                auth::sign_in(&self.adapter.context.account, &self.peer, token).await?;
                self.phase = Phase::SignedIn;
                Body::AuthSuccess
            }
            (_, Phase::Started) => return Err(Error::protocol("Unexpected message, expecting AUTH_RESPONSE")),
            (Request::Startup(_) | Request::AuthResponse(_), _) => {
                return Err(Error::protocol("The connection is already initialized"));
            }
            (Request::Register(kinds), _) => self.register(&kinds).map(|()| Body::Ready)?,
            (Request::Prepare { text, keyspace }, _) => {
                let (id, plan) = self.adapter.prepared.prepare(self.adapter, text, self.keyspace_or(keyspace))?;
                Body::Prepared {
                    id,
                    markers: plan.markers.clone(),
                    partition_markers: plan.partition_markers.clone(),
                    result: plan.result.clone(),
                }
            }
            (Request::Run(call, parameters), _) => {
                let job = Job::new(
                    self.adapter,
                    None,
                    &[call],
                    &parameters,
                    self.keyspace_or(parameters.keyspace),
                    self.address,
                )?;
                let Some(Statement::Use(keyspace)) = job.statement() else { return Ok(Admitted::Running(job)) };
                let found = self
                    .adapter
                    .schemas()
                    .keyspace(keyspace)
                    .map_err(|_| invalid!("Keyspace '{keyspace}' does not exist"))?;
                self.keyspace = Some(found.name.clone());
                Body::SetKeyspace(keyspace.clone())
            }
            (Request::Batch(kind, calls, parameters), _) => {
                let keyspace = self.keyspace_or(parameters.keyspace);
                return Job::new(self.adapter, Some(kind), &calls, &parameters, keyspace, self.address)
                    .map(Admitted::Running);
            }
        };
        Ok(Admitted::Answered(body))
    }

    fn keyspace_or(&self, requested: Option<&str>) -> Option<Arc<str>> {
        requested.map(Arc::from).or_else(|| self.keyspace.clone())
    }

    fn start(&mut self, version: u8, options: &[(&str, &str)]) -> Result<()> {
        let option = |name: &str| {
            options
                .iter()
                .find(|option| option.0.eq_ignore_ascii_case(name))
                .map(|option| option.1.to_ascii_lowercase())
        };
        option("CQL_VERSION").ok_or_else(|| Error::protocol("Missing value CQL_VERSION in STARTUP message"))?;
        self.compression = match option("COMPRESSION").as_deref() {
            None => None,
            Some("lz4") => Some(Compression::Lz4),
            Some("snappy") if version < 5 => Some(Compression::Snappy),
            Some(other) => {
                return Err(Error::protocol(format!("Unknown compression algorithm for version {version}: {other}")));
            }
        };
        (self.phase, self.version) = (Phase::Started, version);
        Ok(())
    }

    /// The one node never moves or fails while it can tell of it, so only the schema has events.
    fn register(&mut self, kinds: &[&str]) -> Result<()> {
        if let Some(unknown) =
            kinds.iter().find(|kind| !["SCHEMA_CHANGE", "STATUS_CHANGE", "TOPOLOGY_CHANGE"].contains(kind))
        {
            return Err(Error::protocol(format!("Invalid value '{unknown}' for an event type")));
        }
        if kinds.contains(&"SCHEMA_CHANGE") {
            self.events.get_or_insert_with(|| self.adapter.events.subscribe());
        }
        Ok(())
    }
}
