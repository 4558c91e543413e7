//! Where the next page starts. A client sends each header back as the query parameter of the same name.
//!
//! A value is `1!` and base64, so that it is ASCII and never empty: the JavaScript SDK stops at an empty one.

use base64::prelude::*;
use orrery_core::query::Position;

use super::reply::Reply;
use super::request::Parameters;
use crate::error::{Code, Error, Result};

const PREFIX: &str = "1!";

/// The position is shared between the two headers, because with the longest keys some clients would refuse it in one.
pub fn with_next_entity(reply: Reply, position: &Position) -> Reply {
    let bytes = position.to_bytes();
    let (first, second) = bytes.split_at(bytes.len() / 2);
    reply
        .with_header("x-ms-continuation-NextPartitionKey", encode(first))
        .with_header("x-ms-continuation-NextRowKey", encode(second))
}

pub fn next_entity(parameters: &Parameters<'_>) -> Result<Position> {
    let bytes = [decode(parameters, "NextPartitionKey")?, decode(parameters, "NextRowKey")?].concat();
    Ok(Position::from_bytes(&bytes)?)
}

pub fn with_next_table(reply: Reply, name: &str) -> Reply {
    reply.with_header("x-ms-continuation-NextTableName", encode(name.as_bytes()))
}

/// The bytes of the first name in the page; none for the first page.
pub fn next_table(parameters: &Parameters<'_>) -> Result<Vec<u8>> {
    decode(parameters, "NextTableName")
}

fn encode(bytes: &[u8]) -> String {
    format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

fn decode(parameters: &Parameters<'_>, name: &str) -> Result<Vec<u8>> {
    let Some(text) = parameters.get(name).filter(|text| !text.is_empty()) else { return Ok(Vec::new()) };
    let bytes = text.strip_prefix(PREFIX).and_then(|encoded| BASE64_URL_SAFE_NO_PAD.decode(encoded).ok());
    bytes.ok_or_else(|| Error::new(Code::InvalidInput, format!("{name} is not a continuation that this server gave.")))
}
