//! What a client has agreed with the server, and which of its requests that allows.

use std::net::SocketAddr;
use std::sync::Arc;

use orrery_net::Peer;
use tokio::sync::broadcast;

use crate::commands::Job;
use crate::error::{Error, Result, invalid};
use crate::language::ast::Statement;
use crate::wire::request::Request;
use crate::wire::response::{Body, SchemaChange};
use crate::wire::{Codec, Compression, Envelope};
use crate::{CassandraAdapter, auth};

const MAX_HANDSHAKE_BYTES: usize = 64 << 10;
const MAX_REQUEST_BYTES: usize = 16 << 20;

#[derive(PartialEq)]
enum Phase {
    New,
    Started,
    SignedIn,
}

pub struct Session<'a> {
    adapter: &'a Arc<CassandraAdapter>,
    pub peer: Arc<Peer>,
    /// Where this client reaches the server.
    address: SocketAddr,
    phase: Phase,
    pub version: u8,
    compression: Option<Compression>,
    keyspace: Option<Arc<str>>,
    events: Option<broadcast::Receiver<SchemaChange>>,
}

pub enum Admitted {
    Answered(Body),
    Running(Job),
}

impl<'a> Session<'a> {
    pub fn new(adapter: &'a Arc<CassandraAdapter>, peer: Arc<Peer>) -> Session<'a> {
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

    /// The size that the next request may have.
    pub fn limit_bytes(&self) -> usize {
        if self.phase == Phase::SignedIn { MAX_REQUEST_BYTES } else { MAX_HANDSHAKE_BYTES }
    }

    /// Waits for ever unless the client has registered for events.
    pub async fn next_event(&mut self) -> SchemaChange {
        while let Some(receiver) = &mut self.events {
            match receiver.recv().await {
                Ok(change) => return change,
                Err(broadcast::error::RecvError::Lagged(_)) => {}
                Err(broadcast::error::RecvError::Closed) => break,
            }
        }
        std::future::pending().await
    }

    pub fn codec(&self) -> Codec {
        Codec { compression: self.compression, segmented: self.version >= 5 }
    }

    pub async fn admit(&mut self, envelope: &Envelope) -> Result<Admitted> {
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
            (Request::Run(invocation, parameters), _) => {
                let job = Job::new(
                    self.adapter,
                    None,
                    &[invocation],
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
            (Request::Batch(kind, invocations, parameters), _) => {
                let keyspace = self.keyspace_or(parameters.keyspace);
                return Job::new(self.adapter, Some(kind), &invocations, &parameters, keyspace, self.address)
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
