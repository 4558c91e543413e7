//! The segments of protocol version 5: a little-endian header, its CRC-24, a payload, and the payload's CRC-32.
//!
//! The header holds the payload's length in 17 bits; with compression, the length after it in 17 more (0 if the
//! payload is left as it is); then a bit that says whether the payload is whole envelopes.

use std::io;

use bytes::BytesMut;

use super::envelope::{WORTH_COMPRESSING_BYTES, envelope_bytes};

const LENGTH_BITS: usize = 17;
const MAX_PAYLOAD_BYTES: usize = (1 << LENGTH_BITS) - 1;
const HEADER_CRC_BYTES: usize = 3;
const PAYLOAD_CRC_BYTES: usize = 4;

fn header_bytes(compressed: bool) -> usize {
    if compressed { 5 } else { 3 }
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn corrupt(part: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a segment's {part} is corrupt"))
}

/// The length of the segment that `bytes` start with, or of its header until that is whole.
pub fn length(bytes: &[u8], compressed: bool) -> io::Result<usize> {
    let start = header_bytes(compressed) + HEADER_CRC_BYTES;
    let Some((header, crc)) = bytes.get(..start).map(|bytes| bytes.split_at(header_bytes(compressed))) else {
        return Ok(start);
    };
    if crc24(header) as usize != little_endian(crc) {
        return Err(corrupt("header"));
    }
    Ok(start + (little_endian(header) & MAX_PAYLOAD_BYTES) + PAYLOAD_CRC_BYTES)
}

/// Appends the payload of a whole segment.
pub fn read(segment: &[u8], compressed: bool, out: &mut BytesMut) -> io::Result<()> {
    let (header, rest) = segment.split_at(header_bytes(compressed));
    let (payload, crc) = rest[HEADER_CRC_BYTES..].split_at(rest.len() - HEADER_CRC_BYTES - PAYLOAD_CRC_BYTES);
    if crc32(payload) as usize != little_endian(crc) {
        return Err(corrupt("payload"));
    }
    match little_endian(header) >> LENGTH_BITS & MAX_PAYLOAD_BYTES {
        length if compressed && length > 0 => {
            out.extend_from_slice(&lz4_flex::block::decompress(payload, length).map_err(|_| corrupt("payload"))?);
        }
        _ => out.extend_from_slice(payload),
    }
    Ok(())
}

/// Packs whole envelopes into as few segments as they fit, and spreads one that fits none over several.
pub fn write(mut envelopes: &[u8], compressed: bool, out: &mut Vec<u8>) {
    while !envelopes.is_empty() {
        let mut end = envelope_bytes(envelopes);
        while end < envelopes.len() && end + envelope_bytes(&envelopes[end..]) <= MAX_PAYLOAD_BYTES {
            end += envelope_bytes(&envelopes[end..]);
        }
        let (run, rest) = envelopes.split_at(end);
        run.chunks(MAX_PAYLOAD_BYTES).for_each(|payload| write_one(payload, end <= MAX_PAYLOAD_BYTES, compressed, out));
        envelopes = rest;
    }
}

fn write_one(plain: &[u8], self_contained: bool, compressed: bool, out: &mut Vec<u8>) {
    let packed = (compressed && plain.len() >= WORTH_COMPRESSING_BYTES).then(|| lz4_flex::block::compress(plain));
    let (payload, plain_length) = match &packed {
        Some(packed) if packed.len() < plain.len() => (packed.as_slice(), plain.len() as u64),
        _ => (plain, 0),
    };
    let flag_bit = if compressed { 2 * LENGTH_BITS } else { LENGTH_BITS };
    let header =
        (payload.len() as u64 | plain_length << LENGTH_BITS | u64::from(self_contained) << flag_bit).to_le_bytes();
    let header = &header[..header_bytes(compressed)];
    out.extend_from_slice(header);
    out.extend_from_slice(&crc24(header).to_le_bytes()[..HEADER_CRC_BYTES]);
    out.extend_from_slice(payload);
    out.extend_from_slice(&crc32(payload).to_le_bytes());
}

fn crc24(bytes: &[u8]) -> u32 {
    const INITIAL: u32 = 0x87_5060;
    const POLYNOMIAL: u32 = 0x197_4f0b;
    bytes.iter().fold(INITIAL, |crc, &byte| {
        (0..8).fold(
            crc ^ u32::from(byte) << 16,
            |crc, _| if crc & 1 << 23 == 0 { crc << 1 } else { crc << 1 ^ POLYNOMIAL },
        )
    })
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&[0xfa, 0x2d, 0x55, 0xca]);
    hasher.update(bytes);
    hasher.finalize()
}
