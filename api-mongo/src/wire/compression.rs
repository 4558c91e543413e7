//! The compressors of `OP_COMPRESSED`.

use std::io::Read;

use crate::error::{Result, bail, error};

#[derive(Clone, Copy)]
pub enum Compressor {
    Noop = 0,
    Snappy = 1,
    Zlib = 2,
    Zstd = 3,
}

impl Compressor {
    /// The names by which the handshake offers them.
    pub const NAMES: [&str; 3] = ["snappy", "zlib", "zstd"];

    pub fn from_id(id: u8) -> Result<Self> {
        match [Self::Noop, Self::Snappy, Self::Zlib, Self::Zstd].get(usize::from(id)) {
            Some(&compressor) => Ok(compressor),
            None => bail!(ProtocolError, "unknown compressor {id}"),
        }
    }

    pub fn id(self) -> u8 {
        self as u8
    }

    pub fn compress(self, input: &[u8]) -> Vec<u8> {
        match self {
            Self::Noop => input.to_vec(),
            Self::Snappy => snap::raw::Encoder::new().compress_vec(input).expect("a message is far below 4 GiB"),
            Self::Zlib => miniz_oxide::deflate::compress_to_vec_zlib(input, 1),
            Self::Zstd => ruzstd::encoding::compress_to_vec(input, ruzstd::encoding::CompressionLevel::Fastest),
        }
    }

    /// Decompresses to exactly `size` bytes, and never produces more on the way.
    pub fn decompress(self, input: &[u8], size: usize) -> Result<Vec<u8>> {
        let output = match self {
            Self::Noop => Some(input.to_vec()),
            Self::Snappy if snap::raw::decompress_len(input) != Ok(size) => None,
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(input).ok(),
            Self::Zlib => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(input, size + 1).ok(),
            Self::Zstd => ruzstd::decoding::StreamingDecoder::new(input).ok().and_then(|decoder| {
                let mut output = Vec::new();
                decoder.take(size as u64 + 1).read_to_end(&mut output).ok().map(|_| output)
            }),
        };
        output
            .filter(|output| output.len() == size)
            .ok_or_else(|| error!(ProtocolError, "the message does not decompress to its announced size"))
    }
}
