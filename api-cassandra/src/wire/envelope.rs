//! Envelopes: version, flags, stream, opcode, body length, body.

use std::io;

use bytes::{Bytes, BytesMut};
use orrery_net::FrameReader;
use tokio::io::AsyncRead;

use super::{Encode, NEWEST_VERSION, OLDEST_VERSION, segment};
use crate::error::Error;

pub(super) const HEADER_BYTES: usize = 9;
/// Versions 1 and 2 have a one-byte stream, so their whole header may be shorter.
const OLD_HEADER_BYTES: usize = 8;
const RESPONSE_BIT: u8 = 0x80;
const COMPRESSED: u8 = 0x01;
/// Shorter bodies gain nothing from compression.
pub(super) const WORTH_COMPRESSING_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub version: u8,
    pub flags: u8,
    pub stream: i16,
    pub opcode: u8,
}

pub struct Envelope {
    pub header: Header,
    pub body: Bytes,
}

pub enum ReadError {
    Io(io::Error),
    /// The connection cannot be read further. The header says how to address the refusal.
    Refused(Header, Error),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Lz4,
    Snappy,
}

/// What a connection has agreed on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Codec {
    pub compression: Option<Compression>,
    pub segmented: bool,
}

impl Header {
    /// Starts a response to this request at the end of `out`. [`Header::end`] takes the result.
    pub(super) fn begin(self, flags: u8, opcode: u8, out: &mut Vec<u8>) -> usize {
        out.extend_from_slice(&[self.version | RESPONSE_BIT, flags]);
        out.short(self.stream as u16);
        out.extend_from_slice(&[opcode, 0, 0, 0, 0]);
        out.len()
    }

    pub(super) fn end(body_start: usize, out: &mut [u8]) {
        let length = (out.len() - body_start) as u32;
        out[body_start - 4..body_start].copy_from_slice(&length.to_be_bytes());
    }
}

/// The length of the envelope that `bytes` start with, whose header must be whole.
pub(super) fn envelope_bytes(bytes: &[u8]) -> usize {
    HEADER_BYTES + u32::from_be_bytes([bytes[5], bytes[6], bytes[7], bytes[8]]) as usize
}

impl Codec {
    /// The bytes to send for a run of whole envelopes. `scratch` holds them if they differ.
    pub fn encode<'a>(self, mut envelopes: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        match self.compression {
            _ if self.segmented => segment::write(envelopes, self.compression.is_some(), scratch),
            None => return envelopes,
            Some(compression) => {
                while !envelopes.is_empty() {
                    let (envelope, rest) = envelopes.split_at(envelope_bytes(envelopes));
                    compression.compress(envelope, scratch);
                    envelopes = rest;
                }
            }
        }
        scratch
    }
}

impl Compression {
    fn compress(self, envelope: &[u8], out: &mut Vec<u8>) {
        let (header, body) = envelope.split_at(HEADER_BYTES);
        if body.len() < WORTH_COMPRESSING_BYTES {
            return out.extend_from_slice(envelope);
        }
        out.extend_from_slice(header);
        let body_start = out.len();
        out[body_start - HEADER_BYTES + 1] |= COMPRESSED;
        match self {
            Compression::Lz4 => {
                out.int(body.len() as i32);
                out.extend(lz4_flex::block::compress(body));
            }
            Compression::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(body).expect("a body is small")),
        }
        Header::end(body_start, out);
    }

    /// Nothing if the body is corrupt, or claims more than `limit` or more than it could hold.
    fn decompress(self, body: &[u8], limit: usize) -> Option<Vec<u8>> {
        const GREATEST_RATIO: usize = 256;
        let limit = limit.min(body.len() * GREATEST_RATIO);
        match self {
            Compression::Lz4 => {
                let (length, block) = body.split_first_chunk()?;
                let length = Some(u32::from_be_bytes(*length) as usize).filter(|length| *length <= limit)?;
                lz4_flex::block::decompress(block, length).ok().filter(|plain| plain.len() == length)
            }
            Compression::Snappy => {
                snap::raw::decompress_len(body).ok().filter(|length| *length <= limit)?;
                snap::raw::Decoder::new().decompress_vec(body).ok()
            }
        }
    }
}

pub struct EnvelopeReader {
    pub codec: Codec,
    pub limit_bytes: usize,
    socket: FrameReader,
    /// What segments have delivered and no envelope has taken.
    unpacked: BytesMut,
    /// How many bytes `socket` must hold before the next step.
    wanted_bytes: usize,
}

impl EnvelopeReader {
    pub fn new(limit_bytes: usize) -> EnvelopeReader {
        let (socket, unpacked) = (FrameReader::new(), BytesMut::new());
        EnvelopeReader { codec: Codec::default(), limit_bytes, socket, unpacked, wanted_bytes: 1 }
    }

    /// Waits for more input after [`EnvelopeReader::next`] found none. False at the end. Safe to cancel.
    pub async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        self.socket.fill(stream, self.wanted_bytes).await
    }

    /// The next envelope among the bytes that have arrived.
    pub fn next(&mut self) -> Result<Option<Envelope>, ReadError> {
        if self.codec.segmented {
            return self.next_in_segments();
        }
        let (header, length) = match read_header(self.socket.buffered(), self.limit_bytes)? {
            Some((header, length)) if length <= self.socket.buffered().len() => (header, length),
            partial => {
                self.wanted_bytes = partial.map_or(self.socket.buffered().len() + 1, |(_, length)| length);
                return Ok(None);
            }
        };
        let mut body = self.socket.take(length).split_off(HEADER_BYTES);
        if header.flags & COMPRESSED != 0 {
            let plain = self.codec.compression.and_then(|compression| compression.decompress(&body, self.limit_bytes));
            let refusal = || ReadError::Refused(header, Error::protocol("The body cannot be decompressed"));
            body = plain.ok_or_else(refusal)?.into();
        }
        Ok(Some(Envelope { header, body }))
    }

    fn next_in_segments(&mut self) -> Result<Option<Envelope>, ReadError> {
        loop {
            if let Some((header, length)) = read_header(&self.unpacked, self.limit_bytes)?
                && length <= self.unpacked.len()
            {
                return Ok(Some(Envelope {
                    header,
                    body: self.unpacked.split_to(length).freeze().split_off(HEADER_BYTES),
                }));
            }
            let compressed = self.codec.compression.is_some();
            self.wanted_bytes = segment::length(self.socket.buffered(), compressed).map_err(ReadError::Io)?;
            if self.wanted_bytes > self.socket.buffered().len() {
                return Ok(None);
            }
            let whole = self.socket.take(self.wanted_bytes);
            segment::read(&whole, compressed, &mut self.unpacked).map_err(ReadError::Io)?;
        }
    }
}

/// The header and the envelope's length, once enough bytes are there.
fn read_header(bytes: &[u8], limit_bytes: usize) -> Result<Option<(Header, usize)>, ReadError> {
    if bytes.len() < OLD_HEADER_BYTES {
        return Ok(None);
    }
    let version = bytes[0] & !RESPONSE_BIT;
    let stream = if version < OLDEST_VERSION { bytes[2].into() } else { i16::from_be_bytes([bytes[2], bytes[3]]) };
    let header =
        Header { version: version.clamp(OLDEST_VERSION, NEWEST_VERSION), flags: bytes[1], stream, opcode: bytes[4] };
    let refuse = |message: String| Err(ReadError::Refused(header, Error::protocol(message)));
    if version != header.version {
        // Drivers match on this text before they try an older version.
        return refuse(format!(
            "Invalid or unsupported protocol version ({version}); supported versions are (3/v3, 4/v4, 5/v5)"
        ));
    }
    if bytes[0] & RESPONSE_BIT != 0 {
        return refuse("Expected a request, but got a response".into());
    }
    if bytes.len() < HEADER_BYTES {
        return Ok(None);
    }
    match envelope_bytes(bytes) {
        length if length <= limit_bytes => Ok(Some((header, length))),
        length => {
            let message = format!("Request is too big: length {length} exceeds maximum allowed length {limit_bytes}");
            Err(ReadError::Refused(header, Error::invalid(message)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(body: &[u8]) -> Vec<u8> {
        let mut envelope = vec![4, 0, 0, 7, 5];
        envelope.sized(body);
        envelope
    }

    #[tokio::test]
    async fn every_codec_reads_what_it_writes() {
        let bodies = [vec![], vec![1; 600], (0..400_000u32).map(|at| (at % 251) as u8).collect(), vec![9]];
        let envelopes: Vec<u8> = bodies.iter().flat_map(|body| request(body)).collect();
        let (lz4, snappy) = (Some(Compression::Lz4), Some(Compression::Snappy));
        for (compression, segmented) in [(None, false), (lz4, false), (snappy, false), (None, true), (lz4, true)] {
            let mut reader = EnvelopeReader::new(1 << 20);
            reader.codec = Codec { compression, segmented };
            let mut scratch = Vec::new();
            let mut sent = reader.codec.encode(&envelopes, &mut scratch);
            let mut received = Vec::new();
            while reader.fill(&mut sent).await.unwrap() {
                while let Ok(Some(envelope)) = reader.next() {
                    received.push(envelope.body.to_vec());
                }
            }
            assert!(received == bodies, "{:?}", reader.codec);
        }
    }

    #[test]
    fn a_claimed_size_is_not_believed() {
        assert_eq!(Compression::Lz4.decompress(&[0, 0x0f, 0xff, 0xff, 0], usize::MAX), None);
        assert_eq!(Compression::Snappy.decompress(&[0xff, 0xff, 0xff, 0x7f, 0], usize::MAX), None);
    }
}
