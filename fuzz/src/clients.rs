//! The least that a client of each protocol needs: it signs in, frames an input, and reads to the end of the reply.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, SystemTime};

use base64::prelude::*;
use bson::spec::BinarySubtype;
use bson::{Binary, Document, doc};
use orrery_net::{Api, Key};
use parking_lot::Mutex;
use ring::{digest, hmac, pbkdf2};
use serde_json::json;

use crate::server::{Running, start};

const PATIENCE: Duration = Duration::from_secs(1);
/// Parts an input into messages.
pub const BREAK: &[u8] = b"\r\n\r\n";
pub const GRAPHSON: &[u8] = b"\x10application/json";
pub const REQUEST_ID: &str = "00000000-0000-0000-0000-000000000001";

pub type Reply = io::Result<Vec<u8>>;
pub type Request = fn(&mut Wire, &[u8]) -> Reply;

pub struct Protocol {
    pub api: Api,
    pub start: fn() -> io::Result<Running>,
    pub sign_in: fn(&mut Wire) -> Reply,
    pub send: Request,
}

pub const NOSQL: Protocol =
    Protocol { api: Api::Sql, start: start::<orrery_api_sql::SqlAdapter>, sign_in: |_| Ok(vec![]), send: nosql };
pub const TABLE: Protocol =
    Protocol { api: Api::Table, start: start::<orrery_api_table::TableAdapter>, sign_in: |_| Ok(vec![]), send: table };
pub const MONGO: Protocol =
    Protocol { api: Api::Mongo, start: start::<orrery_api_mongo::MongoAdapter>, sign_in: mongo_sign_in, send: mongo };
pub const CQL: Protocol = Protocol {
    api: Api::Cassandra,
    start: start::<orrery_api_cassandra::CassandraAdapter>,
    sign_in: cql_sign_in,
    send: cql,
};
pub const GREMLIN: Protocol = Protocol {
    api: Api::Gremlin,
    start: start::<orrery_api_gremlin::GremlinAdapter>,
    sign_in: gremlin_sign_in,
    send: gremlin,
};
pub const POSTGRES: Protocol = Protocol {
    api: Api::Postgres,
    start: start::<orrery_api_postgres::PostgresAdapter>,
    sign_in: postgres_sign_in,
    send: postgres,
};

pub struct Wire {
    socket: BufReader<TcpStream>,
    key: Key,
}

impl Wire {
    pub fn open(address: SocketAddr, key: Key, sign_in: fn(&mut Wire) -> Reply) -> io::Result<Wire> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut wire = Wire { socket: BufReader::new(socket), key };
        sign_in(&mut wire).map(|_| wire)
    }

    fn write(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.socket.get_mut().write_all(&parts.concat())
    }

    fn read(&mut self, length: usize) -> Reply {
        let mut bytes = vec![0; length];
        self.socket.read_exact(&mut bytes).map(|()| bytes)
    }

    fn read_http(&mut self) -> Reply {
        let mut head = String::new();
        while !head.as_bytes().ends_with(BREAK) {
            if self.socket.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = header(&head, "content-length").and_then(|length| length.parse().ok());
        Ok([head.into_bytes(), self.read(length.unwrap_or(0))?].concat())
    }

    fn http(&mut self, input: &[u8], sign: fn(&Key, &str, &str, &str) -> Option<String>) -> Reply {
        let (head, body) = split(input, BREAK);
        let (line, fields) = split(head, b"\r\n");
        let date = httpdate::fmt_http_date(SystemTime::now());
        let line = String::from_utf8_lossy(line);
        let signed = line.split_once(' ').and_then(|(method, path)| sign(&self.key, method, path, &date));
        let Some(signed) = signed else { return Ok(vec![]) };
        let length = body.len();
        let own = format!(
            "{line} HTTP/1.1\r\nauthorization: {signed}\r\nx-ms-date: {date}\r\ncontent-length: {length}\r\nhost: localhost\r\n"
        );
        self.write(&[own.as_bytes(), fields, if fields.is_empty() { b"\r\n" } else { BREAK }, body])?;
        self.read_http()
    }

    /// The last message of SCRAM-SHA-256, after the first one of `n=localhost,r=a`.
    fn prove(&self, challenge: &[u8]) -> Vec<u8> {
        static SALTED: Mutex<BTreeMap<String, [u8; 32]>> = Mutex::new(BTreeMap::new());
        let challenge = String::from_utf8_lossy(challenge);
        let part = |number: usize| &challenge.split(',').nth(number).expect("a challenge has three parts")[2..];
        let salted = *SALTED.lock().entry([part(1), self.key.text()].concat()).or_insert_with(|| {
            let (salt, mut salted) = (BASE64_STANDARD.decode(part(1)).expect("a salt is base64"), [0; 32]);
            let rounds = part(2).parse().expect("the rounds are a number");
            pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, &salt, self.key.text().as_bytes(), &mut salted);
            salted
        });
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
        let (key, last) = (sign(&salted, "Client Key"), format!("c=biws,r={}", part(0)));
        let stored = digest::digest(&digest::SHA256, key.as_ref());
        let signature = sign(stored.as_ref(), &format!("n=localhost,r=a,{challenge},{last}"));
        let proof: Vec<u8> = key.as_ref().iter().zip(signature.as_ref()).map(|(left, right)| left ^ right).collect();
        format!("{last},p={}", BASE64_STANDARD.encode(proof)).into()
    }
}

pub fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> (&'a [u8], &'a [u8]) {
    let at = bytes.windows(separator.len()).position(|window| window == separator);
    at.map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + separator.len()..]))
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

pub fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// An input is `METHOD path`, header lines, an empty line and a body.
pub fn nosql(wire: &mut Wire, input: &[u8]) -> Reply {
    wire.http(input, |key, method, path, date| {
        if path.starts_with("/_explorer/") {
            return Some(format!("Bearer {}", key.text()));
        }
        // Other paths would get a wrong signature, and each refusal waits longer.
        let steps: Vec<_> = path.strip_prefix('/')?.split('/').collect();
        steps.iter().all(|step| !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_lowercase())).then_some(())?;
        let (kind, link) = (steps[(steps.len() - 1) & !1], steps[..steps.len() & !1].join("/"));
        let text = format!("{}\n{kind}\n{link}\n{}\n\n", method.to_lowercase(), date.to_lowercase());
        Some(format!("type=master&ver=1.0&sig={}", BASE64_STANDARD.encode(key.sign(text.as_bytes()))))
    })
}

pub fn table(wire: &mut Wire, input: &[u8]) -> Reply {
    wire.http(input, |key, _, path, date| {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let component = query.split('&').find(|part| part.starts_with("comp=")).map(|part| format!("?{part}"));
        let text = format!("{date}\n/localhost{path}{}", component.unwrap_or_default());
        Some(format!("SharedKeyLite localhost:{}", BASE64_STANDARD.encode(key.sign(text.as_bytes()))))
    })
}

/// An input is the sections of an `OP_MSG`.
pub fn mongo(wire: &mut Wire, sections: &[u8]) -> Reply {
    wire.write(&[[20 + sections.len() as u32, 1, 0, 2013, 0].map(u32::to_le_bytes).as_flattened(), sections])?;
    let head = wire.read(21)?;
    wire.read(big_endian(&[head[3], head[2], head[1], head[0]]) - head.len())
}

pub fn mongo_command(wire: &mut Wire, command: &Document) -> Reply {
    command.to_vec().map_or(Ok(vec![]), |body| mongo(wire, &[&[0], &body[..]].concat()))
}

fn mongo_sign_in(wire: &mut Wire) -> Reply {
    let binary = |bytes| Binary { subtype: BinarySubtype::Generic, bytes };
    let first = binary(b"n,,n=localhost,r=a".to_vec());
    let start = doc! { "saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": first, "$db": "admin" };
    let reply = Document::from_reader(&mongo_command(wire, &start)?[..]).map_err(io::Error::other)?;
    let last = binary(wire.prove(reply.get_binary_generic("payload").map_err(io::Error::other)?));
    mongo_command(wire, &doc! { "saslContinue": 1, "conversationId": 1, "payload": last, "$db": "admin" })
}

/// An input is an opcode and a body.
pub fn cql(wire: &mut Wire, input: &[u8]) -> Reply {
    let Some((opcode, body)) = input.split_first() else { return Ok(vec![]) };
    wire.write(&[&[4, 0, 0, 1, *opcode], &sized(body)])?;
    loop {
        let head = wire.read(9)?;
        let body = wire.read(big_endian(&head[5..]))?;
        if head[2..4] == [0, 1] {
            return Ok(body);
        }
    }
}

fn cql_sign_in(wire: &mut Wire) -> Reply {
    cql(wire, b"\x01\0\x01\0\x0bCQL_VERSION\0\x053.0.0")?;
    let token = sized(format!("\0localhost\0{}", wire.key.text()).as_bytes());
    cql(wire, &[&[15], &token[..]].concat())?;
    cql(wire, b"\x07\0\0\0\x05USE d\0\x01\0")
}

/// An input is a WebSocket message.
pub fn gremlin(wire: &mut Wire, message: &[u8]) -> Reply {
    wire.write(&[&[0x82, 0xff], &(message.len() as u64).to_be_bytes(), &[0; 4], message])?;
    loop {
        let length = match wire.read(2)?[1] {
            126 => big_endian(&wire.read(2)?),
            127 => big_endian(&wire.read(8)?),
            length => length.into(),
        };
        let reply = wire.read(length)?;
        if reply.get(18..22) != Some(&[0, 0, 0, 206]) && split(&reply, b"\"code\":206").1.is_empty() {
            return Ok(reply);
        }
    }
}

fn gremlin_sign_in(wire: &mut Wire) -> Reply {
    let upgrade = b"GET /gremlin HTTP/1.1\r\nhost: localhost\r\nconnection: Upgrade\r\nupgrade: websocket\r\n";
    wire.write(&[upgrade, b"sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==", BREAK])?;
    wire.read_http()?;
    let sasl = BASE64_STANDARD.encode(format!("\0localhost\0{}", wire.key.text()));
    let mut send = |op: &str, args: serde_json::Value| {
        let request = json!({ "requestId": REQUEST_ID, "op": op, "processor": "", "args": args });
        gremlin(wire, &[GRAPHSON, request.to_string().as_bytes()].concat())
    };
    send("eval", json!({ "gremlin": "1" }))?;
    send("authentication", json!({ "sasl": sasl }))
}

/// An input is messages, each a letter and a body. The session is afterwards much as it was.
pub fn postgres(wire: &mut Wire, mut input: &[u8]) -> Reply {
    let mut messages = Vec::new();
    while !input.is_empty() {
        let (message, rest) = split(input, BREAK);
        messages.push(message);
        input = rest;
    }
    messages.extend([&b"f\0"[..], b"S", b"QROLLBACK\0", b"QDISCARD ALL\0", b"DPthe end\0", b"S"]);
    postgres_until(wire, &messages, |letter, body| letter == b'E' && !split(body, b"\"the end\"").1.is_empty())
        .and_then(|reply| postgres_until(wire, &[], |letter, _| letter == b'Z').map(|_| reply))
}

/// Gives the bodies of all replies.
fn postgres_until(wire: &mut Wire, messages: &[&[u8]], is_last: fn(u8, &[u8]) -> bool) -> Reply {
    let frame = |(letter, body): (&u8, &[u8])| [&[*letter][..], &(4 + body.len() as u32).to_be_bytes(), body].concat();
    wire.write(&[&messages
        .iter()
        .filter_map(|message| message.split_first())
        .map(frame)
        .collect::<Vec<_>>()
        .concat()])?;
    let mut replies = Vec::new();
    loop {
        let (head, start) = (wire.read(5)?, replies.len());
        replies.extend(wire.read(big_endian(&head[1..]) - 4)?);
        if is_last(head[0], &replies[start..]) {
            return Ok(replies);
        }
    }
}

fn postgres_sign_in(wire: &mut Wire) -> Reply {
    let opening = b"\0\x03\0\0user\0localhost\0statement_timeout\x0050\0\0";
    wire.write(&[&(4 + opening.len() as u32).to_be_bytes(), opening])?;
    postgres_until(wire, &[], |_, _| true)?;
    let first = [&b"pSCRAM-SHA-256\0"[..], &sized(b"n,,n=localhost,r=a")].concat();
    let challenge = postgres_until(wire, &[&first], |_, _| true)?;
    let last = [&b"p"[..], &wire.prove(&challenge[4..])].concat();
    postgres_until(wire, &[&last], |letter, _| letter == b'Z')
}
