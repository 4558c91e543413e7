//! Version 3.0 of the protocol. A message is a letter, its length, and its fields.
//!
//! pgwire writes the server's messages, but for rows, which go straight into the buffer. A client's are read here, in
//! place, because pgwire copies each field and replaces bytes that are not UTF-8, which must be an error.

pub mod copy;
pub mod response;

use std::io;

use bytes::Bytes;
use orrery_net::{FrameError, FrameReader, Stream};

use crate::error::{Error, Result, bail, code, error};
use crate::types::{Datum, text};

pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Output is sent, and a long result paused, once this much is waiting.
pub const FLUSH_BYTES: usize = 128 << 10;
const HEADER_BYTES: usize = 5;

/// The client's end of a session.
#[derive(Default)]
pub struct Link {
    /// Without one, the output only gathers.
    stream: Option<Stream>,
    input: FrameReader,
    pub out: Vec<u8>,
    /// Set once nothing more can be read or written.
    pub is_broken: bool,
}

/// The length of the message at the start of these bytes, if its header is there.
pub fn message_bytes(bytes: &[u8]) -> Option<usize> {
    Some(1 + u32::from_be_bytes(*bytes.get(1..)?.first_chunk()?) as usize)
}

impl Link {
    pub fn new(stream: Stream) -> Link {
        Link { stream: Some(stream), ..Link::default() }
    }

    /// The letter of the next message, if it has arrived.
    pub fn peek(&self) -> Option<u8> {
        self.input.buffered().first().copied()
    }

    /// The next message's letter and fields. What is waiting is sent first, unless the message has arrived already.
    pub async fn receive(&mut self, limit: usize) -> Result<(u8, Bytes)> {
        let waiting = self.input.buffered();
        if self.out.len() >= FLUSH_BYTES || message_bytes(waiting).is_none_or(|bytes| bytes > waiting.len()) {
            self.flush().await?;
        }
        let message = self.frame(HEADER_BYTES, limit, |header| message_bytes(header).unwrap_or(0)).await?;
        Ok((message[0], message.slice(HEADER_BYTES..)))
    }

    /// The first message, which has no letter.
    pub async fn receive_first(&mut self, limit: usize) -> Result<Bytes> {
        let message = self.frame(4, limit, |header| Decoder(header).int().unwrap_or(0) as usize).await?;
        Ok(message.slice(4..))
    }

    async fn frame(&mut self, header_bytes: usize, limit: usize, length: impl FnOnce(&[u8]) -> usize) -> Result<Bytes> {
        let Some(stream) = &mut self.stream else { bail!(FEATURE_NOT_SUPPORTED, "this needs a client's connection") };
        let frame = self.input.next(stream, header_bytes, limit, length).await;
        self.is_broken = !matches!(frame, Ok(Some(_)));
        match frame {
            Ok(Some(frame)) => Ok(frame),
            Err(error @ FrameError::Length { .. }) => bail!(PROTOCOL_VIOLATION, "invalid message length: {error}"),
            _ => Err(lost()),
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        let Some(stream) = self.stream.as_mut().filter(|_| !self.out.is_empty()) else { return Ok(()) };
        self.is_broken |= stream.send(&self.out).await.is_err();
        self.out.clear();
        self.out.shrink_to(2 * FLUSH_BYTES);
        if self.is_broken { Err(lost()) } else { Ok(()) }
    }

    /// Ends the connection, telling the client why if it is still there.
    pub async fn close(mut self, reason: Error) -> io::Result<()> {
        let Some(stream) = self.stream.as_mut().filter(|_| reason.code() != code::CONNECTION_FAILURE) else {
            return Ok(());
        };
        response::report(&mut self.out, "FATAL", &reason);
        stream.refuse(&self.out).await
    }
}

fn lost() -> Error {
    error!(CONNECTION_FAILURE, "the connection to the client was lost")
}

/// The fields of a message.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        self.0.split_off(..bytes).ok_or_else(|| error!(PROTOCOL_VIOLATION, "insufficient data left in message"))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn short(&mut self) -> Result<u16> {
        Ok(u16::from_be_bytes([self.byte()?, self.byte()?]))
    }

    pub fn int(&mut self) -> Result<i32> {
        Ok(self.take(4)?.iter().fold(0, |sum, byte| sum << 8 | i32::from(*byte)))
    }

    pub fn string(&mut self) -> Result<&'a str> {
        let length = self.0.iter().position(|byte| *byte == 0).unwrap_or(self.0.len());
        text::utf8(&self.take(length + 1)?[..length])
    }

    /// Bytes after their length, or nothing for null.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.int()?).ok().map(|length| self.take(length)).transpose()
    }
}

/// Writes a value after its length, which for null is -1.
#[inline]
pub fn sized(value: &Datum, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    out.extend_from_slice(&[0xff; 4]);
    if !value.is_null() {
        let start = out.len();
        write(out)?;
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}
