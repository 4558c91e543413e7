//! Between Direct mode's tokens and the request and reply that the handlers know.

use std::borrow::Cow;

use orrery_net::Peer;
use orrery_net::http::{HeaderName, Method};

use super::tokens::{self, Token, Tokens, Type};
use crate::error::{Error, Result};
use crate::wire::{Kind, Link, Options, Reply, Request, Rid, header};

const RESOURCE_ID: u16 = 0x00;
const MATCH: u16 = 0x08;
const CONSISTENCY: u16 = 0x10;
const REPLICA_PATH: u16 = 0x13;
const REQUEST_NUMBER: u16 = 0x4d;
const NO_BODY: u16 = 0x82;

/// Each resource type's code, and the token that holds the name of such a resource.
const RESOURCES: [(Kind, u16, u16); 9] = [
    (Kind::Databases, 0x01, 0x15),
    (Kind::Containers, 0x02, 0x16),
    (Kind::Documents, 0x03, 0x17),
    (Kind::Users, 0x05, 0x19),
    (Kind::Permissions, 0x06, 0x1a),
    (Kind::Procedures, 0x07, 0x1b),
    (Kind::Conflicts, 0x08, 0x20),
    (Kind::Triggers, 0x09, 0x1d),
    (Kind::Functions, 0x0a, 0x1c),
];

/// Tokens that hold a header's value as it is.
const VALUES: [(u16, &str); 17] = [
    (0x01, "authorization"),
    (0x03, "x-ms-date"),
    (0x04, "x-ms-max-item-count"),
    (0x05, "x-ms-session-token"),
    (0x06, "x-ms-continuation"),
    (0x09, "x-ms-documentdb-pre-trigger-include"),
    (0x0a, "x-ms-documentdb-post-trigger-include"),
    (0x14, "x-ms-documentdb-expiry-seconds"),
    (0x2b, "x-ms-documentdb-partitionkey"),
    (0x2c, "x-ms-documentdb-partitionkeyrangeid"),
    (0x35, "x-ms-documentdb-collection-rid"),
    (0x3f, "a-im"),
    (0x47, "if-modified-since"),
    (0x62, "x-ms-start-epk"),
    (0x63, "x-ms-end-epk"),
    (0x9d, "x-ms-cosmos-intended-collection-rid"),
    (0xb2, "x-ms-cosmos-changefeed-wire-format-version"),
];

const FLAGS: [(u16, &str); 6] = [
    (0x3e, "x-ms-documentdb-script-enable-logging"),
    (0x40, "x-ms-documentdb-populatequotainfo"),
    (0x42, "x-ms-documentdb-populatequerymetrics"),
    (0x73, "x-ms-cosmos-batch-atomic"),
    (0x74, "x-ms-cosmos-batch-continue-on-error"),
    (0xa9, "x-ms-cosmos-populateindexmetrics"),
];

static REPLY_TOKENS: [(u16, Type, &HeaderName); 17] = [
    (0x03, Type::Text, &header::CONTINUATION),
    (0x04, Type::Text, &header::ETAG),
    (0x0c, Type::U32, &header::RETRY_AFTER),
    (0x14, Type::U32, &header::ITEM_COUNT),
    (0x15, Type::F64, &header::CHARGE),
    (0x17, Type::Text, &header::OWNER_NAME),
    (0x18, Type::Text, &header::OWNER_ID),
    (0x1c, Type::U32, &header::SUBSTATUS),
    (0x21, Type::Text, &header::RANGE_ID),
    (0x25, Type::Text, &header::SCRIPT_LOG),
    (0x28, Type::Text, &header::QUERY_METRICS),
    (0x44, Type::Text, &header::INDEX_METRICS),
    // There is one replica, so what it has written is also acknowledged by a quorum, and committed everywhere.
    (0x13, Type::I64, &header::LSN),
    (0x1a, Type::I64, &header::LSN),
    (0x29, Type::I64, &header::LSN),
    (0x3a, Type::I64, &header::LSN),
    (0x3b, Type::I64, &header::LSN),
];

/// The address of a range's one replica. A request brings its path back, which tells the range that it is for.
pub fn replica_address(host: &str, container: Rid, range: &str) -> String {
    format!("rntbd://{host}/apps/orrery/services/{container}/partitions/{range}/replicas/1p/")
}

/// The range and address at which the Java SDK reads databases, users and permissions.
pub const CATALOG_RANGE: &str = "M";

pub fn catalog_address(host: &str) -> String {
    format!("rntbd://{host}/apps/orrery/catalog/replicas/1p/")
}

/// A request in the terms of HTTP. It owns the text that a [`Request`] borrows.
pub struct Translated<'a> {
    method: Method,
    link: Link<'a>,
    headers: Vec<(&'static str, Cow<'a, str>)>,
}

impl<'a> Translated<'a> {
    pub fn new(resource_type: u16, operation: u16, tokens: &Tokens<'a>) -> Result<Translated<'a>> {
        let (method, flag) = match operation {
            0x01 | 0x08 => (Method::POST, None),
            0x02 => (Method::PATCH, None),
            0x03 | 0x04 => (Method::GET, None),
            0x05 => (Method::DELETE, None),
            0x06 => (Method::PUT, None),
            0x09 | 0x0f => (Method::POST, Some("x-ms-documentdb-isquery")),
            0x11 | 0x12 => (Method::HEAD, None),
            0x13 => (Method::POST, Some("x-ms-documentdb-is-upsert")),
            0x25 => (Method::POST, Some("x-ms-cosmos-is-batch-request")),
            _ => return Err(unsupported("operation", operation)),
        };
        let mut headers = Vec::with_capacity(16);
        if let Some(path) = tokens.get(REPLICA_PATH).map(Token::text)
            && let ["", "apps", _, "services", container, "partitions", range, ..] =
                path.split('/').collect::<Vec<_>>()[..]
        {
            headers.push(("x-ms-documentdb-collection-rid", container.to_owned().into()));
            headers.push(("x-ms-documentdb-partitionkeyrangeid", range.to_owned().into()));
        }
        let condition = (MATCH, if method == Method::GET { "if-none-match" } else { "if-match" });
        headers
            .extend(VALUES.iter().chain([&condition]).filter_map(|(id, name)| Some((*name, tokens.get(*id)?.text()))));
        let flags = FLAGS.iter().filter(|(id, _)| tokens.is_set(*id)).map(|(_, name)| *name);
        headers.extend(flags.chain(flag).map(|name| (name, "true".into())));
        headers.extend(tokens.is_set(NO_BODY).then(|| ("prefer", "return=minimal".into())));
        if let Some(Token::Number(level @ 0..=4)) = tokens.get(CONSISTENCY) {
            headers.push((
                "x-ms-consistency-level",
                ["Strong", "BoundedStaleness", "Session", "Eventual", "ConsistentPrefix"][level as usize].into(),
            ));
        }
        Ok(Translated { method, link: link(resource_type, tokens)?, headers })
    }

    pub fn request<'r>(&'r self, peer: &'r Peer, user_agent: &'r str) -> Request<'r> {
        let mut options = Options::default();
        options.set("user-agent", user_agent);
        self.headers.iter().for_each(|(name, value)| options.set(name, value));
        Request { method: self.method.clone(), link: self.link.clone(), options, peer }
    }
}

fn unsupported(what: &str, code: u16) -> Error {
    Error::bad_request(format!("The {what} {code} is not served in Direct mode. Use Gateway mode."))
}

/// A request has the names of its resource and the owners, or else a rid.
fn link<'a>(resource_type: u16, tokens: &Tokens<'a>) -> Result<Link<'a>> {
    let known = RESOURCES.iter().find(|(_, code, _)| *code == resource_type);
    let (kind, ..) = known.ok_or_else(|| unsupported("resource type", resource_type))?;
    let name = |kind| tokens.get(RESOURCES.iter().find(|(own, ..)| *own == kind)?.2).map(Token::text);
    let rid = match tokens.get(RESOURCE_ID) {
        Some(Token::Bytes(bytes)) if name(Kind::Databases).is_none() => Rid::from_bytes(bytes),
        _ => None,
    };
    Ok(match rid {
        Some(rid) => Link::to(*kind, |level, _| Some(rid.at_level(level)?.to_string().into())),
        None => Link::to(*kind, |_, kind| name(kind)),
    })
}

pub fn write_reply_tokens(reply: &Reply, request: &Tokens<'_>, out: &mut Vec<u8>) {
    const SESSION_TOKEN: u16 = 0x3e;
    const WRITE_QUORUM: u16 = 0x1e;
    const REPLICAS: u16 = 0x1f;
    const READ_REGIONS: u16 = 0x30;
    const ANSWERED_NUMBER: u16 = 0x35;
    for (id, kind, name) in &REPLY_TOKENS {
        // The catalog has no log, but a client takes no reply without a log number.
        let value = reply.header(name).or((**name == header::LSN).then_some("0"));
        value.into_iter().for_each(|value| tokens::write(*id, *kind, value, out));
    }
    // The client puts the range's id in front again.
    if let Some((_, token)) = reply.header(&header::SESSION_TOKEN).and_then(|token| token.split_once(':')) {
        tokens::write(SESSION_TOKEN, Type::Text, token, out);
    }
    let number = request.get(REQUEST_NUMBER).map(Token::text).unwrap_or_default();
    for (id, value) in [(WRITE_QUORUM, "1"), (REPLICAS, "1"), (READ_REGIONS, "0"), (ANSWERED_NUMBER, &number)] {
        tokens::write(id, Type::U32, value, out);
    }
}
