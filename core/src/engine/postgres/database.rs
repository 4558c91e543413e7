//! One PostgreSQL server: its URL, a pool of connections, and errors that never show the password.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError, QueueMode};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{Error, Result};

const DEFAULT_CONNECTIONS: usize = 16;
const MAX_SHARDS: usize = 256;
const CONNECT_TIME: Duration = Duration::from_secs(5);
/// For a connection from the pool, and again for a statement.
const PATIENCE: Duration = Duration::from_secs(30);

/// Every statement is written for one index, whatever the statistics say. Citus plans each execution by itself.
const SESSION: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = '20s'; SET statement_timeout = 0;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config('plan_cache_mode', 'force_generic_plan', false)
    WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub fn is_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

/// A parsed URL.
#[derive(Clone)]
pub(super) struct Address {
    config: Config,
    tls: MakeRustlsConnect,
    connections: usize,
    pub shards: Option<usize>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Address, String> {
        if !is_url(url) {
            return Err("a PostgreSQL URL has the form postgres://USER:PASSWORD@HOST:PORT/DATABASE".into());
        }
        // Otherwise a part of the password would be taken for the host, and shown.
        if url.matches('@').count() > 1 {
            return Err("a PostgreSQL URL has one @ at most; write the others as %40".into());
        }
        let host_at = url.find('@').unwrap_or(0);
        let (base, query) = url[host_at..].find('?').map_or((url, ""), |at| url.split_at(host_at + at));
        let (mut mode, mut roots, mut connections, mut shards, mut others) = (None, None, None, None, Vec::new());
        for pair in query.split(['?', '&']).filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => roots = Some(percent_decode_str(value).decode_utf8_lossy()),
                Some(("connections", value)) => connections = Some(count("connections", value, 2, 1024)?),
                Some(("shards", value)) => shards = Some(count("shards", value, 1, MAX_SHARDS)?),
                _ => others.push(pair),
            }
        }
        let parsed = format!("{base}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| format!("the PostgreSQL URL is not valid: {}", describe(&error)))?;
        if config.get_hosts().is_empty() {
            return Err("the PostgreSQL URL names no host".into());
        }
        let is_plain = match mode {
            Some("disable") => true,
            Some("require" | "verify-ca" | "verify-full") => false,
            None | Some("allow" | "prefer") => roots.is_none() && is_local(&config),
            Some(_) => return Err("sslmode in a PostgreSQL URL is disable or verify-full".into()),
        };
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIME);
        }
        if config.get_application_name().is_none() {
            config.application_name("orrery");
        }
        let tls = match roots.filter(|roots| roots != "system") {
            _ if is_plain => trusting(Vec::new()),
            Some(path) => {
                let read = CertificateDer::pem_file_iter(&*path).and_then(Iterator::collect);
                trusting(read.map_err(|error| format!("cannot read sslrootcert {path}: {error}"))?)
            }
            None => {
                let found = MakeRustlsConnect::with_native_certs();
                found.map_err(|_| "this system trusts no certificates; name PostgreSQL's with sslrootcert=FILE")?.0
            }
        };
        Ok(Address { config, tls, connections: connections.unwrap_or(DEFAULT_CONNECTIONS), shards })
    }

    /// Of several hosts, the one that takes writes is used. So a gateway follows a failover.
    pub fn writable(mut self) -> Address {
        self.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        self
    }

    /// The hosts, ports and database.
    pub fn name(&self) -> String {
        let ports = self.config.get_ports();
        let hosts = self.config.get_hosts().iter().enumerate().map(|(at, host)| {
            let port = ports.get(at).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                #[cfg(unix)]
                Host::Unix(path) => format!("{}:{port}", path.display()),
            }
        });
        let database = self.config.get_dbname().or(self.config.get_user()).unwrap_or_default();
        format!("{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }

    /// A connection of its own, outside any pool.
    pub async fn connect(&self) -> Result<tokio_postgres::Client, String> {
        let connecting = timeout(self.connect_time(), self.config.connect(self.tls.clone()));
        let (client, connection) = connecting.await.map_err(|_| "it does not answer")?.map_err(|e| describe(&e))?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Each host may take the time-out before the next is tried.
    fn connect_time(&self) -> Duration {
        *self.config.get_connect_timeout().unwrap_or(&CONNECT_TIME) * (self.config.get_hosts().len() as u32 + 1)
    }
}

fn count(name: &str, text: &str, least: usize, most: usize) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("{name} in a PostgreSQL URL is a number from {least} to {most}"))
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn trusting(certificates: Vec<CertificateDer<'static>>) -> MakeRustlsConnect {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    #[allow(deprecated, reason = "it takes the one provider that is compiled in, as `with_native_certs` does")]
    let builder = rustls::ClientConfig::builder();
    MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth())
}

/// One line, without the detail in which PostgreSQL may quote a row.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().replace('\n', " "),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

fn unavailable(reason: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("PostgreSQL: {reason}"))
}

pub(super) struct Database(Pool);

impl Database {
    /// Connects on first use. Each connection starts with the statement `greeting`.
    pub fn new(address: &Address, greeting: &'static str) -> Database {
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let pool = Pool::builder(manager)
            .max_size(address.connections)
            // The connection that was used last has its plans, and its process is in the processor's caches.
            .queue_mode(QueueMode::Lifo)
            .runtime(deadpool_postgres::Runtime::Tokio1)
            .create_timeout(Some(address.connect_time()))
            .post_create(Hook::async_fn(move |client: &mut deadpool_postgres::ClientWrapper, _| {
                Box::pin(async move {
                    client.batch_execute(SESSION).await.map_err(HookError::Backend)?;
                    client.batch_execute(greeting).await.map_err(HookError::Backend)
                })
            }));
        Database(pool.build().expect("the pool has a runtime"))
    }

    pub async fn connection(&self) -> Result<Connection> {
        match timeout(PATIENCE, self.0.get()).await {
            Ok(Ok(client)) => Ok(Connection(client)),
            Ok(Err(PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)))) => {
                Err(unavailable(describe(&error)))
            }
            Ok(Err(PoolError::Closed)) => Err(Error::Unavailable("the store is closed".into())),
            Ok(Err(_)) | Err(_) => Err(unavailable("no connection could be had in time")),
        }
    }

    /// One round trip, once this connection has prepared the statement.
    pub async fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.connection().await?.query(statement, parameters).await
    }

    pub async fn query_one(&self, statement: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.query(statement, parameters).await?.pop().ok_or_else(|| unavailable("a row of the schema is missing"))
    }

    pub fn close(&self) {
        self.0.close();
    }
}

pub(super) struct Connection(Object);

impl Connection {
    /// A statement is never cancelled: a commit that was cancelled could be kept without having reached a standby.
    pub async fn query(self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let running = async { self.0.query(&self.0.prepare_cached(statement).await?, parameters).await };
        let Ok(outcome) = timeout(PATIENCE, running).await else {
            drop(Object::take(self.0));
            return Err(unavailable("it does not answer"));
        };
        outcome.map_err(|error| unavailable(describe(&error)))
    }
}
