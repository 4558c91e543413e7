//! Requests, decoded as views of their envelope's body.

use super::{Decoder, Envelope};
use crate::error::{Error, Result};

const CUSTOM_PAYLOAD: u8 = 0x04;

const VALUES: u32 = 0x01;
const SKIP_METADATA: u32 = 0x02;
const PAGE_SIZE: u32 = 0x04;
const PAGING_STATE: u32 = 0x08;
const SERIAL_CONSISTENCY: u32 = 0x10;
const TIMESTAMP: u32 = 0x20;
const NAMED_VALUES: u32 = 0x40;
const KEYSPACE: u32 = 0x80;
const NOW_IN_SECONDS: u32 = 0x100;

pub enum Request<'a> {
    Startup(Vec<(&'a str, &'a str)>),
    Options,
    AuthResponse(&'a [u8]),
    Register(Vec<&'a str>),
    Prepare { text: &'a str, keyspace: Option<&'a str> },
    Run(Invocation<'a>, Parameters<'a>),
    Batch(BatchKind, Vec<Invocation<'a>>, Parameters<'a>),
}

/// A statement and the values for its markers.
pub struct Invocation<'a> {
    pub source: Source<'a>,
    pub values: Vec<RawValue<'a>>,
    /// One for each value, or none if they go by position.
    pub names: Vec<&'a str>,
}

pub enum Source<'a> {
    Text(&'a str),
    Prepared { id: &'a [u8], result_metadata_id: Option<&'a [u8]> },
}

#[derive(Clone, Copy)]
pub enum RawValue<'a> {
    Null,
    Unset,
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchKind {
    Logged,
    Unlogged,
    Counter,
}

/// The levels, as far as they differ here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Consistency {
    Any,
    One,
    /// One that involves the other regions.
    Global,
    Serial,
    Other,
}

pub struct Parameters<'a> {
    pub consistency: Consistency,
    pub skip_metadata: bool,
    pub page_size: Option<usize>,
    pub paging_state: Option<&'a [u8]>,
    pub timestamp_micros: Option<i64>,
    pub keyspace: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn decode(envelope: &'a Envelope) -> Result<Request<'a>> {
        let version = envelope.header.version;
        let input = &mut Decoder::new(&envelope.body);
        if envelope.header.flags & CUSTOM_PAYLOAD != 0 {
            input.list(|input| input.string().and_then(|_| input.bytes()).map(drop))?;
        }
        Ok(match envelope.header.opcode {
            0x01 => Request::Startup(input.list(|input| Ok((input.string()?, input.string()?)))?),
            0x05 => Request::Options,
            0x07 => run(Source::Text(input.long_string()?), input, version)?,
            0x09 => {
                let text = input.long_string()?;
                let names_keyspace = version >= 5 && input.int()? & 1 != 0;
                Request::Prepare { text, keyspace: names_keyspace.then(|| input.string()).transpose()? }
            }
            0x0a => {
                let id = input.short_bytes()?;
                let result_metadata_id = (version >= 5).then(|| input.short_bytes()).transpose()?;
                run(Source::Prepared { id, result_metadata_id }, input, version)?
            }
            0x0b => Request::Register(input.list(Decoder::string)?),
            0x0d => batch(input, version)?,
            0x0f => Request::AuthResponse(input.bytes()?.unwrap_or_default()),
            opcode => return Err(Error::protocol(format!("Unknown opcode {opcode}"))),
        })
    }
}

fn run<'a>(source: Source<'a>, input: &mut Decoder<'a>, version: u8) -> Result<Request<'a>> {
    let (consistency, flags) = (consistency(input)?, flags(input, version)?);
    let mut invocation = Invocation { source, values: Vec::new(), names: Vec::new() };
    if flags & VALUES != 0 {
        invocation.values = input.list(|input| {
            if flags & NAMED_VALUES != 0 {
                invocation.names.push(input.string()?);
            }
            value(input, version)
        })?;
    }
    Ok(Request::Run(invocation, parameters(input, consistency, flags)?))
}

fn batch<'a>(input: &mut Decoder<'a>, version: u8) -> Result<Request<'a>> {
    let kind = match input.byte()? {
        0 => BatchKind::Logged,
        1 => BatchKind::Unlogged,
        2 => BatchKind::Counter,
        other => return Err(Error::protocol(format!("Invalid BATCH message type {other}"))),
    };
    let invocations = input.list(|input| {
        let source = match input.byte()? {
            0 => Source::Text(input.long_string()?),
            1 => Source::Prepared { id: input.short_bytes()?, result_metadata_id: None },
            other => return Err(Error::protocol(format!("Invalid query kind {other} in a BATCH message"))),
        };
        Ok(Invocation { source, values: input.list(|input| value(input, version))?, names: Vec::new() })
    })?;
    let (consistency, flags) = (consistency(input)?, flags(input, version)?);
    Ok(Request::Batch(kind, invocations, parameters(input, consistency, flags)?))
}

fn flags(input: &mut Decoder<'_>, version: u8) -> Result<u32> {
    if version >= 5 { input.int().map(|flags| flags as u32) } else { input.byte().map(u32::from) }
}

fn consistency(input: &mut Decoder<'_>) -> Result<Consistency> {
    match input.short()? {
        0 => Ok(Consistency::Any),
        8 | 9 => Ok(Consistency::Serial),
        1 | 10 => Ok(Consistency::One),
        4 | 5 | 7 => Ok(Consistency::Global),
        2 | 3 | 6 => Ok(Consistency::Other),
        code => Err(Error::protocol(format!("Unknown code {code} for a consistency level"))),
    }
}

fn value<'a>(input: &mut Decoder<'a>, version: u8) -> Result<RawValue<'a>> {
    match input.int()? {
        length @ 0.. => input.take(length as usize).map(RawValue::Bytes),
        -2 if version >= 4 => Ok(RawValue::Unset),
        length if length == -1 || version < 4 => Ok(RawValue::Null),
        length => Err(Error::protocol(format!("Invalid length {length} for a value"))),
    }
}

fn parameters<'a>(input: &mut Decoder<'a>, level: Consistency, flags: u32) -> Result<Parameters<'a>> {
    let has = |flag: u32| flags & flag != 0;
    let page_size = has(PAGE_SIZE).then(|| input.int()).transpose()?.filter(|size| *size > 0).map(|size| size as usize);
    let paging_state =
        has(PAGING_STATE).then(|| input.bytes()).transpose()?.flatten().filter(|state| !state.is_empty());
    if has(SERIAL_CONSISTENCY) {
        consistency(input)?;
    }
    let timestamp_micros = has(TIMESTAMP).then(|| input.long()).transpose()?;
    if timestamp_micros == Some(i64::MIN) {
        return Err(Error::protocol(format!("Out of bound timestamp, must be in [{}, {}]", i64::MIN + 1, i64::MAX)));
    }
    let keyspace = has(KEYSPACE).then(|| input.string()).transpose()?;
    if has(NOW_IN_SECONDS) {
        return Err(Error::invalid("A request cannot set the server's clock (now_in_seconds)"));
    }
    let skip_metadata = has(SKIP_METADATA);
    Ok(Parameters { consistency: level, skip_metadata, page_size, paging_state, timestamp_micros, keyspace })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::Header;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_query_that_is_cut_short_is_a_protocol_error(text in ".{0,20}", cut in any::<prop::sample::Index>()) {
            use crate::wire::Encode;
            let mut body = Vec::new();
            body.sized(text.as_bytes());
            body.extend([0, 1, VALUES as u8, 0, 1]);
            body.sized(b"value");
            let header = Header { version: 4, flags: 0, stream: 0, opcode: 0x07 };
            let envelope = |body: &[u8]| Envelope { header, body: body.to_vec().into() };
            prop_assert!(Request::decode(&envelope(&body)).is_ok());
            let error = Request::decode(&envelope(&body[..cut.index(body.len())])).err().unwrap();
            prop_assert_eq!(error.code(), 0x000a);
        }
    }
}
