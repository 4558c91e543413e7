//! The settings of `orrery serve`. The comments on the fields are the text of `--help`.

use std::{net::IpAddr, num::NonZeroUsize, path::PathBuf};

use bytesize::ByteSize;
use clap::{Args, ValueEnum, builder::BoolishValueParser};
use orrery_net::{Address, Api, Key, Network};
use tracing_subscriber::filter::LevelFilter;

use crate::{Result, emulator, logs};

const LEAST_MEMORY: ByteSize = ByteSize::mb(32);

#[derive(Args)]
pub struct Settings {
    /// A TOML file with any of these settings; flags and variables outrank it
    #[arg(long, env = "ORRERY_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Write the connection settings here as JSON, once every port accepts requests
    #[arg(long, env = "ORRERY_READY_FILE", value_name = "PATH")]
    pub ready_file: Option<PathBuf>,
    /// Do not print the connection strings, which hold the key
    #[arg(long, env = "ORRERY_QUIET", value_parser = BoolishValueParser::new())]
    pub quiet: bool,
    /// What to log: off, error, warn, info or debug
    #[arg(long, env = "ORRERY_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: LevelFilter,
    /// How to write the log
    #[arg(long, env = "ORRERY_LOG_FORMAT", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: logs::Format,
    /// Log each request that takes this long, such as 250ms or 5s
    #[arg(long, env = "ORRERY_SLOW_REQUEST", value_name = "TIME", default_value = "1s", value_parser = logs::threshold)]
    pub slow_request: std::time::Duration,

    #[command(flatten)]
    pub storage: Storage,
    #[command(flatten)]
    pub ports: Ports,
    #[command(flatten)]
    pub access: Access,
    #[command(flatten)]
    pub regions: crate::regions::Regions,
    #[command(flatten)]
    pub throughput: crate::throughput::Throughput,
    #[command(flatten)]
    pub seeds: crate::seed::Seeds,
}

#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub struct Storage {
    /// Where the data, key and certificate live [default: ./orrery-data]
    #[arg(long, env = "ORRERY_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// A throw-away store for tests: no fsync, gone at exit
    #[arg(long, env = "ORRERY_EPHEMERAL", value_parser = BoolishValueParser::new())]
    pub ephemeral: bool,
    /// Keep the account in PostgreSQL, which several gateways can share: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "ORRERY_ENGINE", value_name = "URL", hide_env_values = true)]
    pub engine: Option<String>,
    /// With --engine: the streaming standby that serves a read region; repeatable
    #[arg(long, env = "ORRERY_STANDBY", value_name = "REGION=URL", value_delimiter = ';', hide_env_values = true)]
    pub standby: Vec<String>,
    /// The memory budget of the process, such as 512MB [default: a quarter of the machine or container]
    #[arg(long, env = "ORRERY_MEMORY", value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// When a write is acknowledged [default: sync]
    #[arg(long, env = "ORRERY_DURABILITY", value_name = "MODE", ignore_case = true)]
    pub durability: Option<Durability>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Durability {
    /// After its fsync
    Sync,
    /// Once the operating system has it; a power cut may lose the latest writes
    Buffered,
}

#[derive(Args)]
#[command(next_help_heading = "Network")]
pub struct Ports {
    /// The address to listen on; 0.0.0.0 for every interface
    #[arg(long, env = "ORRERY_BIND", value_name = "ADDR", default_value = "127.0.0.1", value_parser = bind_address)]
    pub bind: IpAddr,
    /// The port of the NoSQL API [default: 8081]
    #[arg(long, env = "ORRERY_SQL_PORT", value_name = "PORT")]
    sql_port: Option<u16>,
    /// The port of the MongoDB API [default: 10255]
    #[arg(long, env = "ORRERY_MONGO_PORT", value_name = "PORT")]
    mongo_port: Option<u16>,
    /// The port of the Cassandra API [default: 10350]
    #[arg(long, env = "ORRERY_CASSANDRA_PORT", value_name = "PORT")]
    cassandra_port: Option<u16>,
    /// The port of the Gremlin API [default: 8901]
    #[arg(long, env = "ORRERY_GREMLIN_PORT", value_name = "PORT")]
    gremlin_port: Option<u16>,
    /// The port of the Table API [default: 8902]
    #[arg(long, env = "ORRERY_TABLE_PORT", value_name = "PORT")]
    table_port: Option<u16>,
    /// The PostgreSQL port [default: 5433]
    #[arg(long, env = "ORRERY_POSTGRES_PORT", value_name = "PORT")]
    postgres_port: Option<u16>,
    /// Let the system choose every port that is not given
    #[arg(long, env = "ORRERY_FREE_PORTS", value_parser = BoolishValueParser::new())]
    free_ports: bool,
    /// The address to give clients where the request itself does not show it; repeatable
    #[arg(long, env = "ORRERY_ADVERTISE", value_name = "API=HOST:PORT", value_delimiter = ',', value_parser = advertised)]
    pub advertise: Vec<(Api, Address)>,
    /// The most connections at once, over all ports
    #[arg(long, env = "ORRERY_MAX_CONNECTIONS", value_name = "COUNT", default_value = "20000")]
    pub max_connections: NonZeroUsize,
}

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct Access {
    /// The account key [default: generated at the first start, and kept]
    #[arg(long, env = "ORRERY_KEY", value_name = "BASE64", hide_env_values = true)]
    key: Option<String>,
    /// An account name that every API accepts beside localhost
    #[arg(long, env = "ORRERY_ACCOUNT", value_name = "NAME")]
    pub account: Option<String>,
    /// Also accept the keys that Microsoft publishes for its emulator and for Azurite
    #[arg(long, env = "ORRERY_EMULATOR", value_parser = BoolishValueParser::new())]
    pub emulator: bool,
    #[arg(skip)]
    has_own_emulator_key: bool,
    /// Accept published keys even beyond loopback
    #[arg(long, env = "ORRERY_ALLOW_PUBLISHED_KEYS", value_parser = BoolishValueParser::new())]
    allow_published_keys: bool,
    /// Your own certificate chain, as PEM
    #[arg(long, env = "ORRERY_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, as PEM
    #[arg(long, env = "ORRERY_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Another name or address for the generated certificate; repeatable
    #[arg(long, env = "ORRERY_TLS_NAME", value_name = "NAME", value_delimiter = ',')]
    pub tls_name: Vec<String>,
    /// Also write the certificate here, for clients that look for it in a fixed place
    #[arg(long, env = "ORRERY_CERTIFICATE_COPY", value_name = "PATH")]
    pub certificate_copy: Option<PathBuf>,
    /// Accept connections without TLS beyond loopback
    #[arg(long, env = "ORRERY_ALLOW_PLAINTEXT", value_parser = BoolishValueParser::new())]
    pub allow_plaintext: bool,
    /// Accept only loopback and this address or block, such as 10.0.0.0/8; repeatable
    #[arg(long, env = "ORRERY_ALLOW_FROM", value_name = "NETWORK", value_delimiter = ',')]
    pub allow_from: Vec<Network>,
}

impl Settings {
    /// With `--emulator`, the variables of Microsoft's emulator fill in what is not given.
    pub fn take_emulator_variables(&mut self) {
        let Settings { ports, access, .. } = self;
        if access.emulator {
            access.has_own_emulator_key =
                emulator::key().is_some_and(|key| !key.parse().is_ok_and(|key: Key| key.is_published()));
            access.key = access.key.take().or_else(emulator::key);
            access.tls_name.extend(emulator::address().filter(|_| access.tls_cert.is_none()));
            ports.sql_port = ports.sql_port.or_else(emulator::port);
        }
    }

    /// Refuses settings that contradict each other or expose the data.
    pub fn check(&self) -> Result<()> {
        let Settings { storage, access, .. } = self;
        let takes_published_key = access.adds_published_keys() || access.key()?.is_some_and(|key| key.is_published());
        let problem = if storage.ephemeral && storage.data.is_some() {
            "--ephemeral keeps nothing, so it cannot go with --data; drop one of them"
        } else if storage.ephemeral && storage.durability == Some(Durability::Sync) {
            "--ephemeral never syncs, so it cannot go with --durability sync; drop one of them"
        } else if storage.ephemeral && storage.engine.is_some() {
            "--ephemeral keeps nothing, so it cannot go with --engine; drop one of them"
        } else if storage.engine.is_some() && storage.durability == Some(Durability::Buffered) {
            "PostgreSQL syncs every commit, so --engine cannot go with --durability buffered; drop one of them"
        } else if storage.engine.is_none() && !storage.standby.is_empty() {
            "a standby is a copy of the database that --engine names; give that too, or drop --standby"
        } else if storage.memory.is_some_and(|memory| memory < LEAST_MEMORY) {
            "--memory must be at least 32MB; give it a unit, as in 512MB or 4GiB"
        } else if access.tls_cert.is_some() != access.tls_key.is_some() {
            "--tls-cert and --tls-key go together; give both or neither"
        } else if access.tls_cert.is_some() && !access.tls_name.is_empty() {
            "--tls-name adds to the generated certificate, so it cannot go with --tls-cert; drop one of them"
        } else if takes_published_key && !self.ports.is_loopback() && !access.allow_published_keys {
            "anyone who reaches this address could sign in with Microsoft's published keys; \
             bind to 127.0.0.1, or add --allow-published-keys"
        } else {
            return Ok(());
        };
        Err(problem.to_owned())
    }
}

impl Storage {
    pub fn memory_bytes(&self) -> Result<u64> {
        self.memory.map_or_else(default_memory_bytes, |memory| Ok(memory.0))
    }
}

pub fn default_memory_bytes() -> Result<u64> {
    Ok((machine_memory_bytes()? / 4).max(LEAST_MEMORY.0))
}

fn machine_memory_bytes() -> Result<u64> {
    let mut system =
        sysinfo::System::new().map_err(|error| format!("cannot read the size of memory: {error}; pass --memory"))?;
    system.refresh_memory();
    Ok(system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory))
}

impl Ports {
    pub fn is_loopback(&self) -> bool {
        self.bind.is_loopback()
    }

    /// Zero lets the system choose.
    pub fn port(&self, api: Api) -> u16 {
        let given = match api {
            Api::Sql => self.sql_port,
            Api::Mongo => self.mongo_port,
            Api::Cassandra => self.cassandra_port,
            Api::Gremlin => self.gremlin_port,
            Api::Table => self.table_port,
            Api::Postgres => self.postgres_port,
        };
        given.unwrap_or(if self.free_ports { 0 } else { api.default_port() })
    }
}

impl Access {
    pub fn adds_published_keys(&self) -> bool {
        self.emulator && !self.has_own_emulator_key
    }

    /// Parsed here, because clap would repeat a mistyped key in its message.
    pub fn key(&self) -> Result<Option<Key>> {
        self.key.as_deref().map(str::parse).transpose().map_err(|error| format!("--key: {error}"))
    }
}

fn bind_address(text: &str) -> Result<IpAddr> {
    let text = if text == "localhost" { "127.0.0.1" } else { text };
    text.parse().map_err(|_| "give an IP address without a port, such as 127.0.0.1 or 0.0.0.0".to_owned())
}

fn advertised(text: &str) -> Result<(Api, Address)> {
    let (api, address) = text.split_once('=').ok_or("write API=HOST:PORT, as in mongo=db.example:10255")?;
    Ok((api.trim().parse()?, address.trim().parse()?))
}
