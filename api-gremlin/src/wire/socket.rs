//! WebSocket messages (RFC 6455).
//!
//! The handshake and the frame headers are tungstenite's. Its stream is not used, because it sets aside as much memory
//! as a header claims, and a client that has not signed in can claim anything.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use orrery_net::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

/// As in Gremlin Server and the drivers.
pub const MAX_MESSAGE_BYTES: usize = 10 << 20;
const MAX_CONTROL_BYTES: u64 = 125;
const READ_BYTES: usize = 4 << 10;
/// A client that takes nothing for this long is cut off, so that it holds no thread or snapshot.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Message {
    pub is_text: bool,
    pub payload: Bytes,
}

/// Upgrades the connection, whatever its path. Also returns the client's `User-Agent`.
pub async fn accept(mut stream: Stream) -> io::Result<(Inbox, Arc<Outbox>, String)> {
    let mut user_agent = String::new();
    let note_agent = |request: &Request, response: Response| {
        user_agent.extend(request.headers().get("user-agent").and_then(|agent| agent.to_str().ok()));
        Ok(response)
    };
    let unbuffered = WebSocketConfig::default().read_buffer_size(0);
    if let Err(error) =
        tokio_tungstenite::accept_hdr_async_with_config(&mut stream, note_agent, Some(unbuffered)).await.map(drop)
    {
        let reason = format!("This is the Gremlin API, which speaks WebSocket: {error}\n");
        let reply = format!(
            "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{reason}",
            reason.len()
        );
        stream.refuse(reply.as_bytes()).await?;
        return Err(io::Error::new(io::ErrorKind::InvalidData, error));
    }
    let (reader, writer) = tokio::io::split(stream);
    let outbox = Arc::new(Outbox(Mutex::new(Some(writer))));
    Ok((Inbox { reader, buffer: BytesMut::new(), outbox: outbox.clone() }, outbox, user_agent))
}

pub struct Inbox {
    reader: ReadHalf<Stream>,
    buffer: BytesMut,
    outbox: Arc<Outbox>,
}

impl Inbox {
    /// The next message, or `None` once the connection is closed. Calls `on_ping` for each ping that it answers.
    pub async fn next(&mut self, on_ping: impl Fn()) -> io::Result<Option<Message>> {
        let mut partial: Option<(bool, BytesMut)> = None;
        loop {
            let room = MAX_MESSAGE_BYTES - partial.as_ref().map_or(0, |(_, payload)| payload.len());
            let Some((header, payload)) = self.frame(room).await? else { return Ok(None) };
            match (header.opcode, &mut partial) {
                (OpCode::Data(kind @ (Data::Text | Data::Binary)), None) => {
                    partial = Some((kind == Data::Text, payload))
                }
                (OpCode::Data(Data::Continue), Some((_, so_far))) => so_far.extend_from_slice(&payload),
                (OpCode::Control(Control::Ping), _) => {
                    on_ping();
                    self.outbox.write(&framed(OpCode::Control(Control::Pong), &payload)).await?;
                    continue;
                }
                (OpCode::Control(Control::Pong), _) => continue,
                (OpCode::Control(Control::Close), _) => {
                    return self.outbox.close(CloseCode::Normal, "").await.map(|()| None);
                }
                _ => return self.refuse(CloseCode::Protocol, "the frame is out of place").await,
            }
            if let Some((is_text, payload)) = partial.take_if(|_| header.is_final) {
                return Ok(Some(Message { is_text, payload: payload.freeze() }));
            }
        }
    }

    async fn frame(&mut self, room: usize) -> io::Result<Option<(FrameHeader, BytesMut)>> {
        loop {
            let mut unread = Cursor::new(&self.buffer[..]);
            match FrameHeader::parse(&mut unread) {
                Ok(None) => {}
                Ok(Some((FrameHeader { opcode: OpCode::Data(_), .. }, length))) if length > room as u64 => {
                    return self.refuse(CloseCode::Size, "a message may take at most 10 MiB").await;
                }
                Ok(Some((
                    header @ FrameHeader { mask: Some(mask), rsv1: false, rsv2: false, rsv3: false, .. },
                    length,
                ))) if matches!(header.opcode, OpCode::Data(_)) || length <= MAX_CONTROL_BYTES => {
                    if unread.remaining() as u64 >= length {
                        self.buffer.advance(unread.position() as usize);
                        let mut payload = self.buffer.split_to(length as usize);
                        unmask(&mut payload, mask);
                        return Ok(Some((header, payload)));
                    }
                }
                _ => return self.refuse(CloseCode::Protocol, "the frame is malformed").await,
            }
            if self.buffer.capacity() - self.buffer.len() < READ_BYTES / 4 {
                self.buffer.reserve(self.buffer.len().max(READ_BYTES));
            }
            if self.reader.read_buf(&mut self.buffer).await? == 0 {
                return Ok(None);
            }
        }
    }

    /// Closes with a reason. Input is discarded for a moment, since closing on unread bytes would lose that reason.
    async fn refuse<T>(&mut self, code: CloseCode, reason: &str) -> io::Result<Option<T>> {
        self.outbox.close(code, reason).await?;
        _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut self.reader, &mut tokio::io::sink())).await;
        Ok(None)
    }
}

fn unmask(payload: &mut [u8], mask: [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut();
    words.iter_mut().for_each(|word| *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(mask)).to_ne_bytes());
    rest.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

fn push_frame(opcode: OpCode, payload: &[u8], out: &mut Vec<u8>) {
    FrameHeader { opcode, ..FrameHeader::default() }
        .format(payload.len() as u64, out)
        .expect("writing to memory succeeds");
    out.extend_from_slice(payload);
}

fn framed(opcode: OpCode, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    push_frame(opcode, payload, &mut frame);
    frame
}

/// The sending half, which all the requests of a connection share. It is empty once closed or broken.
pub struct Outbox(Mutex<Option<WriteHalf<Stream>>>);

impl Outbox {
    /// Sends the messages in one write.
    pub async fn send(&self, messages: &[Message]) -> io::Result<()> {
        let mut frames = Vec::with_capacity(messages.iter().map(|message| message.payload.len() + 10).sum());
        for Message { is_text, payload } in messages {
            push_frame(OpCode::Data(if *is_text { Data::Text } else { Data::Binary }), payload, &mut frames);
        }
        self.write(&frames).await
    }

    async fn write(&self, frames: &[u8]) -> io::Result<()> {
        let mut slot = self.0.lock().await;
        // Taken for the time of the write, so that nothing follows a frame that was cut short.
        let mut writer = slot.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let written = async {
            writer.write_all(frames).await?;
            writer.flush().await
        };
        tokio::time::timeout(WRITE_TIMEOUT, written).await??;
        *slot = Some(writer);
        Ok(())
    }

    /// Closes the connection because of a fault in the server.
    pub async fn abort(&self) -> io::Result<()> {
        self.close(CloseCode::Error, "internal error").await
    }

    async fn close(&self, code: CloseCode, reason: &str) -> io::Result<()> {
        self.write(&framed(
            OpCode::Control(Control::Close),
            &[&u16::from(code).to_be_bytes(), reason.as_bytes()].concat(),
        ))
        .await?;
        let writer = self.0.lock().await.take();
        if let Some(mut writer) = writer { writer.shutdown().await } else { Ok(()) }
    }
}
