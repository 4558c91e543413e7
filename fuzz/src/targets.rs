//! What each target makes of its input. `seeds.py` writes inputs of the same forms.

use base64::prelude::*;
use bson::Document;
use orrery_core::query::Position;
use orrery_core::value::{ClassOrder, Encoded, ordered};
use orrery_net::json;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::json;

use crate::clients::{self, CQL, GREMLIN, MONGO, NOSQL, POSTGRES, Protocol, Reply, Request, TABLE, Wire, sized, split};

#[derive(Clone, Copy)]
pub enum Target {
    Decoder(fn(&[u8])),
    Client(&'static Protocol, Request),
}

pub const TARGETS: &[(&str, Target)] = &[
    ("nosql_query", Target::Client(&NOSQL, nosql_query)),
    ("mongo_command", Target::Client(&MONGO, mongo_command)),
    ("cql_statement", Target::Client(&CQL, cql_statement)),
    ("gremlin_script", Target::Client(&GREMLIN, gremlin_script)),
    ("postgres_statement", Target::Client(&POSTGRES, postgres_statement)),
    ("table_filter", Target::Client(&TABLE, table_filter)),
    ("nosql_request", Target::Client(&NOSQL, clients::nosql)),
    ("console_request", Target::Client(&NOSQL, clients::nosql)),
    ("mongo_message", Target::Client(&MONGO, clients::mongo)),
    ("cql_frame", Target::Client(&CQL, clients::cql)),
    ("gremlin_message", Target::Client(&GREMLIN, clients::gremlin)),
    ("postgres_message", Target::Client(&POSTGRES, clients::postgres)),
    ("table_request", Target::Client(&TABLE, clients::table)),
    ("nosql_token", Target::Client(&NOSQL, nosql_token)),
    ("cql_token", Target::Client(&CQL, cql_token)),
    ("json", Target::Decoder(json_text)),
    ("value", Target::Decoder(value)),
];

fn nosql_page(wire: &mut Wire, text: &[u8], header: &str) -> Reply {
    let head = "POST /dbs/d/colls/c/docs\r\ncontent-type: application/query+json\r\nx-ms-documentdb-isquery: true";
    let options = "x-ms-documentdb-query-enablecrosspartition: true\r\nx-ms-max-item-count: 3";
    let body = json!({ "query": String::from_utf8_lossy(text) });
    clients::nosql(wire, format!("{head}\r\n{options}\r\n{header}\r\n\r\n{body}").as_bytes())
}

fn continuation(reply: &[u8]) -> Option<&str> {
    clients::header(str::from_utf8(split(reply, clients::BREAK).0).ok()?, "x-ms-continuation")
}

/// Asks for the plan, and for two pages.
fn nosql_query(wire: &mut Wire, text: &[u8]) -> Reply {
    let plan = nosql_page(wire, text, "x-ms-cosmos-is-query-plan-request: true")?;
    if !plan.starts_with(b"HTTP/1.1 200") {
        return Ok(plan);
    }
    let first = nosql_page(wire, text, "x-ms-documentdb-populatequerymetrics: true")?;
    match continuation(&first) {
        Some(token) => nosql_page(wire, text, &format!("x-ms-continuation: {token}")),
        None => Ok(first),
    }
}

/// A token fits only its own store. So an input is a query, a line break, and edits to the token that the query gets.
fn edited(mut token: Vec<u8>, edits: &[u8]) -> Vec<u8> {
    for edit in edits.chunks_exact(3) {
        let at = usize::from(edit[0]) % (token.len() + 1);
        let end = token.len().min(at + usize::from(edit[1] & 3));
        token.splice(at..end, std::iter::repeat_n(edit[2], usize::from(edit[1] >> 2 & 15)));
    }
    token
}

fn nosql_token(wire: &mut Wire, input: &[u8]) -> Reply {
    let (text, edits) = split(input, b"\n");
    let first = nosql_page(wire, text, "x-ms-continuation: ")?;
    let Some(Ok(token)) = continuation(&first).map(|token| BASE64_URL_SAFE_NO_PAD.decode(token)) else {
        return Ok(first);
    };
    nosql_page(wire, text, &format!("x-ms-continuation: {}", BASE64_URL_SAFE_NO_PAD.encode(edited(token, edits))))
}

fn cql_token(wire: &mut Wire, input: &[u8]) -> Reply {
    let (text, edits) = split(input, b"\n");
    let query = |flags: u8, state: &[u8]| [&[7][..], &sized(text), &[0, 1, flags, 0, 0, 0, 2], state].concat();
    let first = clients::cql(wire, &query(4, &[]))?;
    // After the charge come the result's kind, its flags, its number of columns, and the paging state.
    let state = split(&first, b"RequestCharge").1.get(24..).and_then(|rest| rest.split_at_checked(4));
    let Some(state) = state.and_then(|(length, rest)| rest.get(..clients::big_endian(length))) else {
        return Ok(first);
    };
    clients::cql(wire, &query(12, &sized(&edited(state.to_vec(), edits))))
}

fn cql_statement(wire: &mut Wire, text: &[u8]) -> Reply {
    clients::cql(wire, &[&[7][..], &sized(text), &[0, 1, 0]].concat())
}

/// An input is Extended JSON.
fn mongo_command(wire: &mut Wire, text: &[u8]) -> Reply {
    let fields = serde_json::from_slice::<serde_json::Map<String, serde_json::Value>>(text).ok();
    let Some(mut command) = fields.and_then(|fields| Document::try_from(fields).ok()) else { return Ok(vec![]) };
    command.extend(bson::doc! { "maxTimeMS": 50, "$db": "d" });
    clients::mongo_command(wire, &command)
}

fn gremlin_script(wire: &mut Wire, text: &[u8]) -> Reply {
    let args = json!({ "gremlin": String::from_utf8_lossy(text), "evaluationTimeout": 50 });
    let request = json!({ "requestId": clients::REQUEST_ID, "op": "eval", "processor": "", "args": args });
    clients::gremlin(wire, &[clients::GRAPHSON, request.to_string().as_bytes()].concat())
}

fn postgres_statement(wire: &mut Wire, text: &[u8]) -> Reply {
    clients::postgres(wire, &[b"Q", text, b"\0"].concat())
}

fn table_filter(wire: &mut Wire, text: &[u8]) -> Reply {
    clients::table(wire, format!("GET /things()?$filter={}", percent_encode(text, NON_ALPHANUMERIC)).as_bytes())
}

fn json_text(text: &[u8]) {
    let Ok(read) = json::read(text) else { return };
    assert!(Encoded::from_untrusted(read.as_bytes().to_vec()).is_some(), "the reader made an unsound value");
    let again = json::read(json::to_string(read.view()).as_bytes()).expect("the writer made unsound JSON");
    assert!(json::shows_as(read.view(), again.view()), "the value changed on its way through JSON");
}

fn value(bytes: &[u8]) {
    if let Ok(position) = Position::from_bytes(bytes) {
        assert_eq!(Position::from_bytes(&position.to_bytes()).ok(), Some(position));
    }
    let Some(encoded) = Encoded::from_untrusted(bytes.to_vec()) else { return };
    let again = encoded.view().to_value().encode();
    assert!(Encoded::from_untrusted(again.into_bytes()).is_some(), "the encoder made an unsound value");
    ordered::write(encoded.view(), &ClassOrder::DEFAULT, &mut Vec::new());
    json::write(encoded.view(), &mut Vec::new());
}
