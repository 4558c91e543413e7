//! Messages: a header of four little-endian `i32` (length, request id, the id answered, opcode) and a body.
//!
//! `OP_MSG` carries every command. `OP_QUERY` survives only because drivers open a connection with it.

use bson::RawDocument;
use smallvec::SmallVec;

use super::compression::Compressor;
use crate::error::{Result, bail, error};

pub const HEADER_BYTES: usize = 16;
pub const MAX_MESSAGE_BYTES: usize = 48_000_000;

const OP_REPLY: i32 = 1;
const OP_QUERY: i32 = 2004;
const OP_COMPRESSED: i32 = 2012;
const OP_MSG: i32 = 2013;

const CHECKSUM_PRESENT: u32 = 1;
const MORE_TO_COME: u32 = 1 << 1;
const EXHAUST_ALLOWED: u32 = 1 << 16;
/// A receiver must refuse a message that sets one of the low 16 flags that it does not know.
const REQUIRED_FLAGS: u32 = 0xffff;

/// The length that a message announces, once its first four bytes have arrived.
pub fn announced_length(received: &[u8]) -> Option<usize> {
    received.first_chunk().map(|length| u32::from_le_bytes(*length) as usize)
}

/// Replaces an `OP_COMPRESSED` message by the one inside it. Other messages give `None`.
pub fn decompress(message: &[u8], limit_bytes: usize) -> Result<Option<(Compressor, Vec<u8>)>> {
    let mut input = Input(message);
    let (ids, opcode) = (&input.take(12)?[4..], input.i32()?);
    if opcode != OP_COMPRESSED {
        return Ok(None);
    }
    let (opcode, size) = (input.i32()?, input.length()?);
    if HEADER_BYTES + size > limit_bytes {
        bail!(ProtocolError, "the decompressed message would exceed {limit_bytes} bytes");
    }
    let compressor = Compressor::from_id(input.take(1)?[0])?;
    let length = (HEADER_BYTES + size) as u32;
    let body = compressor.decompress(input.0, size)?;
    Ok(Some((compressor, [&length.to_le_bytes(), ids, &opcode.to_le_bytes(), &body].concat())))
}

/// Rewrites a message as `OP_COMPRESSED`, all but its length.
fn compress(output: &mut Vec<u8>, compressor: Compressor) {
    let body = output.split_off(HEADER_BYTES);
    let opcode = output.split_off(HEADER_BYTES - 4);
    output.extend_from_slice(&OP_COMPRESSED.to_le_bytes());
    output.extend_from_slice(&opcode);
    output.extend_from_slice(&(body.len() as u32).to_le_bytes());
    output.push(compressor.id());
    output.extend_from_slice(&compressor.compress(&body));
}

/// Writes the length of `output[start..]` into its first four bytes, as messages and documents both begin.
pub fn patch_length(output: &mut [u8], start: usize) {
    let length = (output.len() - start) as u32;
    output[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// A client's message, cut into its parts. The documents are not yet checked.
pub struct Message<'a> {
    pub request_id: i32,
    pub body: &'a RawDocument,
    /// Arrays of the command that travel beside it, as documents laid end to end.
    pub sequences: SmallVec<[(&'a str, &'a [u8]); 1]>,
    /// The database of an `OP_QUERY`, which names it outside the command.
    pub legacy_database: Option<&'a str>,
    flags: u32,
}

impl<'a> Message<'a> {
    /// A command that came by no socket.
    pub fn of(body: &'a RawDocument) -> Self {
        Self { request_id: 0, body, sequences: SmallVec::new(), legacy_database: None, flags: 0 }
    }

    pub fn parse(message: &'a [u8]) -> Result<Self> {
        let mut input = Input(message);
        let (_length, request_id, _answers, opcode) = (input.i32()?, input.i32()?, input.i32()?, input.i32()?);
        match opcode {
            OP_MSG => Self::parse_sections(request_id, message, input),
            OP_QUERY => Self::parse_query(request_id, input),
            _ => bail!(ProtocolError, "opcode {opcode} is not supported"),
        }
    }

    fn parse_sections(request_id: i32, message: &[u8], mut input: Input<'a>) -> Result<Self> {
        let flags = input.i32()? as u32;
        if flags & REQUIRED_FLAGS & !(CHECKSUM_PRESENT | MORE_TO_COME) != 0 {
            bail!(ProtocolError, "the message sets an unknown required flag: {flags:#x}");
        }
        if flags & CHECKSUM_PRESENT != 0 {
            let (sections, checksum) = input.0.split_last_chunk().ok_or_else(truncated)?;
            if crc32c::crc32c(&message[..message.len() - 4]) != u32::from_le_bytes(*checksum) {
                bail!(ProtocolError, "the message's checksum does not match its contents");
            }
            input.0 = sections;
        }
        let (mut body, mut sequences) = (None, SmallVec::new());
        while !input.0.is_empty() {
            match input.take(1)?[0] {
                0 if body.is_none() => body = Some(input.document()?),
                0 => bail!(ProtocolError, "the message has more than one body"),
                1 => {
                    let size = input.length()?.checked_sub(4).ok_or_else(truncated)?;
                    let mut section = Input(input.take(size)?);
                    sequences.push((section.name()?, section.0));
                }
                kind => bail!(ProtocolError, "unknown section kind {kind}"),
            }
        }
        let body = body.ok_or_else(|| error!(ProtocolError, "the message has no body"))?;
        Ok(Self { request_id, body, sequences, legacy_database: None, flags })
    }

    fn parse_query(request_id: i32, mut input: Input<'a>) -> Result<Self> {
        let (_flags, namespace, _skip_and_count) = (input.i32()?, input.name()?, input.take(8)?);
        let Some(database) = namespace.strip_suffix(".$cmd") else {
            bail!(ProtocolError, "OP_QUERY is only supported for the handshake");
        };
        let query = input.document()?;
        let body = query.get_document("$query").unwrap_or(query);
        Ok(Self { request_id, body, sequences: SmallVec::new(), legacy_database: Some(database), flags: 0 })
    }

    pub fn expects_reply(&self) -> bool {
        self.flags & MORE_TO_COME == 0
    }

    /// Whether the client takes a stream of replies without asking for each.
    pub fn allows_exhaust(&self) -> bool {
        self.flags & EXHAUST_ALLOWED != 0
    }

    /// Writes everything of a reply that comes before its document.
    pub fn begin_reply(&self, output: &mut Vec<u8>, reply_id: i32, answers: i32) {
        let opcode = if self.legacy_database.is_some() { OP_REPLY } else { OP_MSG };
        output.extend_from_slice([0, reply_id, answers, opcode].map(i32::to_le_bytes).as_flattened());
        if opcode == OP_REPLY {
            // Flags, cursor id and starting position, then the number of documents.
            output.extend_from_slice(&[0; 16]);
            output.extend_from_slice(&1i32.to_le_bytes());
        } else {
            // Flags, and the kind of the only section.
            output.extend_from_slice(&[0; 5]);
        }
    }
}

/// Completes a reply. `has_more` tells the client that another follows unasked.
pub fn finish_reply(reply: &mut Vec<u8>, has_more: bool, compressor: Option<Compressor>) {
    if has_more {
        reply[HEADER_BYTES] |= MORE_TO_COME as u8;
    }
    compressor.into_iter().for_each(|compressor| compress(reply, compressor));
    patch_length(reply, 0);
}

/// The documents of a section.
pub fn split_documents(section: &[u8]) -> Result<Vec<&RawDocument>> {
    let (mut input, mut documents) = (Input(section), Vec::new());
    while !input.0.is_empty() {
        documents.push(input.document()?);
    }
    Ok(documents)
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(truncated)
    }

    fn i32(&mut self) -> Result<i32> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(i32::from_le_bytes(*bytes))
    }

    fn length(&mut self) -> Result<usize> {
        usize::try_from(self.i32()?).map_err(|_| truncated())
    }

    fn name(&mut self) -> Result<&'a str> {
        let length = self.0.iter().position(|&byte| byte == 0).ok_or_else(truncated)?;
        str::from_utf8(&self.take(length + 1)?[..length]).map_err(|_| error!(ProtocolError, "a name is not UTF-8"))
    }

    fn document(&mut self) -> Result<&'a RawDocument> {
        let length = announced_length(self.0).ok_or_else(truncated)?;
        Ok(RawDocument::from_bytes(self.take(length)?)?)
    }
}

fn truncated() -> crate::error::Error {
    error!(ProtocolError, "a part of the message is longer than the message")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn message(opcode: i32, body: &[u8]) -> Vec<u8> {
        let header = [(HEADER_BYTES + body.len()) as i32, 7, 0, opcode].map(i32::to_le_bytes);
        [header.as_flattened(), body].concat()
    }

    #[test]
    fn sections_come_in_any_order() {
        let sequence = [&[1, 16, 0, 0, 0][..], b"d\0", &[5, 0, 0, 0, 0], &[5, 0, 0, 0, 0]].concat();
        let bytes = message(OP_MSG, &[&[0; 4][..], &sequence, &[0, 5, 0, 0, 0, 0]].concat());
        let parsed = Message::parse(&bytes).unwrap();
        assert_eq!(parsed.sequences[0].0, "d");
        assert_eq!(split_documents(parsed.sequences[0].1).unwrap().len(), 2);
    }

    #[test]
    fn a_checksum_is_verified() {
        let mut bytes = message(OP_MSG, &[1, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 0]);
        assert!(Message::parse(&bytes).is_err());
        let end = bytes.len() - 4;
        let checksum = crc32c::crc32c(&bytes[..end]);
        bytes[end..].copy_from_slice(&checksum.to_le_bytes());
        assert!(Message::parse(&bytes).is_ok());
    }

    proptest! {
        #[test]
        fn compression_round_trips(body: Vec<u8>, id in 0..4u8) {
            let original = message(OP_MSG, &body);
            let mut compressed = original.clone();
            finish_reply(&mut compressed, false, Compressor::from_id(id).ok());
            prop_assert_eq!(decompress(&compressed, MAX_MESSAGE_BYTES).unwrap().unwrap().1, original);
        }
    }
}
