//! Responses, and their encoding into envelopes.

use std::sync::Arc;

use orrery_core::schema::ColumnType;
use orrery_core::value::ValueRef;

use super::{Encode, Header};
use crate::error::{Error, Kind};
use crate::mapping;

const CUSTOM_PAYLOAD: u8 = 0x04;
const WARNINGS: u8 = 0x08;

const GLOBAL_TABLE: i32 = 0x01;
const HAS_MORE_PAGES: i32 = 0x02;
const NO_METADATA: i32 = 0x04;
const METADATA_CHANGED: i32 = 0x08;

pub const CQL_VERSION: &str = "3.4.7";

pub struct Response {
    pub body: Body,
    pub warnings: Vec<String>,
    pub request_charge: Option<f64>,
}

pub enum Body {
    Error(Error),
    Ready,
    Authenticate,
    AuthSuccess,
    Supported,
    Event(SchemaChange),
    Void,
    Rows(Rows, Metadata),
    SetKeyspace(String),
    Prepared { id: Id, markers: Arc<Columns>, partition_markers: Vec<u16>, result: Option<Arc<Columns>> },
    SchemaChange(SchemaChange),
}

pub type Id = [u8; 16];

pub fn digest(parts: &[&[u8]]) -> Id {
    let mut hash = ring::digest::Context::new(&ring::digest::SHA256);
    parts.iter().for_each(|part| hash.update(part));
    *hash.finish().as_ref().first_chunk().expect("SHA-256 is longer than an id")
}

/// What a page says of its columns.
#[derive(Clone, Copy, PartialEq)]
pub enum Metadata {
    Full,
    /// The client knows them from PREPARE.
    Skipped,
    /// They are no longer those that the client knows.
    Changed,
}

#[derive(Clone, Debug)]
pub struct ColumnSpec {
    pub keyspace: Arc<str>,
    pub table: Arc<str>,
    pub name: String,
    pub column_type: ColumnType,
}

/// The columns of a result or the markers of a statement, encoded once.
pub struct Columns {
    pub specs: Vec<ColumnSpec>,
    pub id: Id,
    flags: i32,
    /// For versions before 5, and for version 5.
    encoded: [Vec<u8>; 2],
}

impl Columns {
    pub fn new(specs: Vec<ColumnSpec>) -> Arc<Columns> {
        let global = specs
            .first()
            .filter(|first| specs.iter().all(|spec| (&spec.keyspace, &spec.table) == (&first.keyspace, &first.table)));
        let encoded = [4, 5].map(|version| {
            let mut out = Vec::new();
            for (at, spec) in specs.iter().enumerate() {
                if at == 0 || global.is_none() {
                    out.string(&spec.keyspace);
                    out.string(&spec.table);
                }
                out.string(&spec.name);
                mapping::write_type(&spec.column_type, version, &mut out);
            }
            out
        });
        let flags = if global.is_some() { GLOBAL_TABLE } else { 0 };
        Arc::new(Columns { id: digest(&[&encoded[1]]), flags, encoded, specs })
    }

    fn encoded(&self, version: u8) -> &[u8] {
        &self.encoded[usize::from(version >= 5)]
    }
}

/// One page of a result.
pub struct Rows {
    pub columns: Arc<Columns>,
    pub count: usize,
    /// Each cell of each row, behind its length.
    pub cells: Vec<u8>,
    pub paging_state: Option<Vec<u8>>,
}

impl Rows {
    pub fn new(columns: Arc<Columns>) -> Rows {
        Rows { columns, count: 0, cells: Vec::new(), paging_state: None }
    }

    pub fn push<'v>(&mut self, row: impl IntoIterator<Item = ValueRef<'v>>) {
        for (spec, value) in self.columns.specs.iter().zip(row) {
            spec.column_type.pack_sized(value, &mut self.cells);
        }
        self.count += 1;
    }

    fn encode(&self, metadata: Metadata, version: u8, out: &mut Vec<u8>) {
        let paging = if self.paging_state.is_some() { HAS_MORE_PAGES } else { 0 };
        out.int(match metadata {
            Metadata::Full => paging | self.columns.flags,
            Metadata::Skipped => paging | NO_METADATA,
            Metadata::Changed => paging | self.columns.flags | METADATA_CHANGED,
        });
        out.int(self.columns.specs.len() as i32);
        self.paging_state.iter().for_each(|state| out.sized(state));
        if metadata == Metadata::Changed {
            out.short_bytes(&self.columns.id);
        }
        if metadata != Metadata::Skipped {
            out.extend_from_slice(self.columns.encoded(version));
        }
        out.int(self.count as i32);
        out.extend_from_slice(&self.cells);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SchemaChange {
    pub change: Change,
    pub keyspace: String,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Created,
    Updated,
    Dropped,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Keyspace,
    Table(String),
    Type(String),
}

impl SchemaChange {
    fn encode(&self, out: &mut Vec<u8>) {
        out.string(match self.change {
            Change::Created => "CREATED",
            Change::Updated => "UPDATED",
            Change::Dropped => "DROPPED",
        });
        let (target, name) = match &self.target {
            Target::Keyspace => ("KEYSPACE", None),
            Target::Table(name) => ("TABLE", Some(name)),
            Target::Type(name) => ("TYPE", Some(name)),
        };
        out.string(target);
        out.string(&self.keyspace);
        name.iter().for_each(|name| out.string(name));
    }
}

impl From<Body> for Response {
    fn from(body: Body) -> Response {
        Response { body, warnings: Vec::new(), request_charge: None }
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Response {
        Body::Error(error).into()
    }
}

impl Response {
    /// Appends the envelope that answers `request`.
    pub fn encode(&self, request: Header, out: &mut Vec<u8>) {
        let has_extras = request.version >= 4;
        let warns = has_extras && !self.warnings.is_empty();
        let charge = self.request_charge.filter(|_| has_extras);
        let flags = if warns { WARNINGS } else { 0 } | if charge.is_some() { CUSTOM_PAYLOAD } else { 0 };
        let body_start = request.begin(flags, self.body.opcode(), out);
        if warns {
            out.strings(&self.warnings);
        }
        if let Some(charge) = charge {
            out.short(1);
            out.string("RequestCharge");
            out.sized(&charge.to_be_bytes());
        }
        self.body.encode(request.version, out);
        Header::end(body_start, out);
    }
}

impl Body {
    fn opcode(&self) -> u8 {
        match self {
            Body::Error(_) => 0x00,
            Body::Ready => 0x02,
            Body::Authenticate => 0x03,
            Body::Supported => 0x06,
            Body::Event(_) => 0x0c,
            Body::AuthSuccess => 0x10,
            Body::Void | Body::Rows(..) | Body::SetKeyspace(_) | Body::Prepared { .. } | Body::SchemaChange(_) => 0x08,
        }
    }

    fn encode(&self, version: u8, out: &mut Vec<u8>) {
        match self {
            Body::Error(error) => encode_error(error, version, out),
            Body::Ready => {}
            Body::Authenticate => out.string("org.apache.cassandra.auth.PasswordAuthenticator"),
            Body::AuthSuccess => out.int(-1),
            Body::Supported => {
                let compressions = if version >= 5 { &["lz4"][..] } else { &["snappy", "lz4"] };
                let versions = &["3/v3", "4/v4", "5/v5"][..];
                let options = [
                    ("CQL_VERSION", &[CQL_VERSION][..]),
                    ("COMPRESSION", compressions),
                    ("PROTOCOL_VERSIONS", versions),
                ];
                out.short(options.len() as u16);
                for (name, values) in options {
                    out.string(name);
                    out.strings(values);
                }
            }
            Body::Event(change) => {
                out.string("SCHEMA_CHANGE");
                change.encode(out);
            }
            Body::Void => out.int(1),
            Body::Rows(rows, metadata) => {
                out.int(2);
                rows.encode(*metadata, version, out);
            }
            Body::SetKeyspace(keyspace) => {
                out.int(3);
                out.string(keyspace);
            }
            Body::Prepared { id, markers, partition_markers, result } => {
                out.int(4);
                out.short_bytes(id);
                if version >= 5 {
                    out.short_bytes(&result.as_ref().map_or(Id::default(), |columns| columns.id));
                }
                out.int(markers.flags);
                out.int(markers.specs.len() as i32);
                if version >= 4 {
                    out.int(partition_markers.len() as i32);
                    partition_markers.iter().for_each(|marker| out.short(*marker));
                }
                out.extend_from_slice(markers.encoded(version));
                out.int(result.as_ref().map_or(NO_METADATA, |columns| columns.flags));
                out.int(result.as_ref().map_or(0, |columns| columns.specs.len() as i32));
                result.iter().for_each(|columns| out.extend_from_slice(columns.encoded(version)));
            }
            Body::SchemaChange(change) => {
                out.int(5);
                change.encode(out);
            }
        }
    }
}

fn encode_error(error: &Error, version: u8, out: &mut Vec<u8>) {
    const LOCAL_QUORUM: u16 = 6;
    let unanswered = |out: &mut Vec<u8>| {
        out.short(LOCAL_QUORUM);
        out.int(0);
        out.int(1);
    };
    let is_unknown_to_client = version < 4 && matches!(error.kind(), Kind::FunctionFailure { .. });
    out.int(if is_unknown_to_client { Kind::Invalid.code() } else { error.code() });
    out.string(error.message());
    match error.kind() {
        Kind::AlreadyExists { keyspace, table } => {
            out.string(keyspace);
            out.string(table);
        }
        Kind::Unprepared(id) => out.short_bytes(id),
        Kind::FunctionFailure { name, argument_types } if !is_unknown_to_client => {
            out.string("system");
            out.string(name);
            out.strings(argument_types);
        }
        Kind::ReadTimeout => {
            unanswered(out);
            out.push(0);
        }
        Kind::WriteTimeout => {
            unanswered(out);
            out.string("SIMPLE");
        }
        _ => {}
    }
}
