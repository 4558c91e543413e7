//! Direct mode: the binary protocol (RNTBD) that the Java and .NET SDKs use for items unless told otherwise.
//!
//! It shares the port of Gateway mode, so a client that reaches one reaches both. Numbers are little-endian.
//!
//! ```text
//! request = length u32, resource type u16, operation u16, activity id (16), tokens, [payload length u32, payload]
//! reply   = length u32, status u32,                       activity id (16), tokens, [payload length u32, payload]
//! ```
//!
//! The first length counts itself and stops before the payload. A connection opens with a request of type and
//! operation 0, and then carries many requests at once; a reply repeats its request's number.

mod tokens;
mod translate;

use std::io;
use std::sync::Arc;

use orrery_net::http::{Bytes, StatusCode};
use orrery_net::{Connection, FrameReader, Peer, Stream};
use tokens::{Tokens, Type};
use tokio::task::JoinSet;
pub use translate::{CATALOG_RANGE, catalog_address, replica_address};
use translate::{Translated, write_reply_tokens};

use super::{MAX_BODY_BYTES, Reply, header};
use crate::SqlAdapter;
use crate::collection::range_gone;
use crate::error::{Error, Result, substatus};

/// How many bytes [`opens_session`] needs.
pub const OPENING_BYTES: usize = 8;
const FIXED_BYTES: usize = 24;
const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_REQUESTS_IN_FLIGHT: usize = 64;
const REQUEST_HAS_PAYLOAD: u16 = 0x02;
const OPENING_USER_AGENT: u16 = 0x02;
const REPLY_HAS_PAYLOAD: u16 = 0x00;

/// No HTTP request has zeros there.
pub fn opens_session(first_bytes: &[u8]) -> bool {
    first_bytes.get(4..OPENING_BYTES) == Some(&[0; 4])
}

struct Frame {
    head: Bytes,
    payload: Bytes,
}

impl Frame {
    fn tokens(&self) -> Tokens<'_> {
        Tokens::read(&self.head[FIXED_BYTES..]).expect("the tokens were read when the frame arrived")
    }
}

struct Session {
    adapter: Arc<SqlAdapter>,
    peer: Arc<Peer>,
    user_agent: String,
}

pub async fn serve(adapter: Arc<SqlAdapter>, Connection { mut stream, peer }: Connection) -> io::Result<()> {
    let mut frames = FrameReader::new();
    let Some(opening) = next_frame(&mut frames, &mut stream).await? else { return Ok(()) };
    stream.send(&greeting(&opening)).await?;
    let user_agent = opening.tokens().get(OPENING_USER_AGENT).map(|agent| agent.text().into()).unwrap_or_default();
    let session = Arc::new(Session { adapter, peer: peer.clone(), user_agent });
    let mut running = JoinSet::<Vec<u8>>::new();
    let mut is_open = true;
    loop {
        // Until a request has shown a key, the client may keep only one in memory.
        let room = if peer.is_signed_in() { MAX_REQUESTS_IN_FLIGHT } else { 1 };
        tokio::select! {
            Some(reply) = running.join_next() => {
                // One write, and so one TLS record, for each: the Java SDK overwrites a reply with what follows it there.
                stream.send(&reply?).await?;
            }
            frame = next_frame(&mut frames, &mut stream), if is_open && running.len() < room => match frame? {
                Some(frame) => _ = running.spawn(peer.attendance.attend(answer(session.clone(), frame))),
                None => is_open = false,
            },
            else => return Ok(()),
        }
    }
}

/// Takes nothing from the buffer until a whole request has arrived, so it is safe to cancel.
async fn next_frame(frames: &mut FrameReader, stream: &mut Stream) -> io::Result<Option<Frame>> {
    let malformed = || io::Error::new(io::ErrorKind::InvalidData, "a malformed Direct mode request");
    let length_at = |frames: &FrameReader, at: usize| {
        frames.buffered()[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize)
    };
    if !frames.fill(stream, FIXED_BYTES).await? {
        return Ok(None);
    }
    let head_bytes = length_at(frames, 0);
    if !(FIXED_BYTES..=MAX_HEAD_BYTES).contains(&head_bytes) {
        return Err(malformed());
    }
    frames.fill(stream, head_bytes).await?;
    let tokens = Tokens::read(&frames.buffered()[FIXED_BYTES..head_bytes]).ok_or_else(malformed)?;
    if !tokens.is_set(REQUEST_HAS_PAYLOAD) {
        return Ok(Some(Frame { head: frames.take(head_bytes), payload: Bytes::new() }));
    }
    frames.fill(stream, head_bytes + 4).await?;
    let payload_bytes = length_at(frames, head_bytes);
    // Somewhat too much is read all the same, so that the client gets a 413 and not a broken connection.
    if payload_bytes > 4 * MAX_BODY_BYTES {
        return Err(malformed());
    }
    frames.fill(stream, head_bytes + 4 + payload_bytes).await?;
    Ok(Some(Frame { head: frames.take(head_bytes), payload: frames.take(4 + payload_bytes).slice(4..) }))
}

fn greeting(opening: &Frame) -> Vec<u8> {
    let settings = [
        (0x00, Type::U32, "1"),
        (0x02, Type::ShortText, "Orrery"),
        (0x03, Type::ShortText, env!("CARGO_PKG_VERSION")),
        // The seconds for which a connection may be idle, and may be without a signed request.
        (0x04, Type::U32, "3600"),
        (0x05, Type::U32, "25"),
    ];
    reply_head(opening, StatusCode::OK, |out| {
        settings.into_iter().for_each(|(id, kind, value)| tokens::write(id, kind, value, out))
    })
}

async fn answer(session: Arc<Session>, frame: Frame) -> Vec<u8> {
    let tokens = frame.tokens();
    let reply = run(&session, &frame, &tokens).await.unwrap_or_else(Reply::from);
    let mut out = reply_head(&frame, reply.status, |out| {
        tokens::write(REPLY_HAS_PAYLOAD, Type::Byte, if reply.body.is_empty() { "0" } else { "1" }, out);
        write_reply_tokens(&reply, &tokens, out);
    });
    if !reply.body.is_empty() {
        out.extend((reply.body.len() as u32).to_le_bytes());
        out.extend(reply.body);
    }
    out
}

async fn run(session: &Session, Frame { head, payload }: &Frame, tokens: &Tokens<'_>) -> Result<Reply> {
    let Session { adapter, peer, user_agent } = session;
    let code = |at: usize| u16::from_le_bytes([head[at], head[at + 1]]);
    let translated = Translated::new(code(4), code(6), tokens)?;
    let request = translated.request(peer, user_agent);
    let credential = adapter.authorize(&request).await?;
    if payload.len() > MAX_BODY_BYTES {
        return Err(Error::too_large(format!("A request may take {MAX_BODY_BYTES} bytes.")));
    }
    let reply = adapter.execute(&request, credential, payload).await;
    // A replica of a retired range says that it is splitting. Only that makes a client look for the range of a write again.
    let cause = reply.header(&header::SUBSTATUS).and_then(|text| text.parse().ok());
    if reply.status == StatusCode::GONE && cause == Some(substatus::RANGE_GONE) {
        return Err(range_gone().with_substatus(substatus::RANGE_SPLITTING));
    }
    Ok(reply)
}

fn reply_head(request: &Frame, status: StatusCode, write_tokens: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(512);
    out.extend([0, status.as_u16().into()].map(u32::to_le_bytes).as_flattened());
    out.extend(&request.head[OPENING_BYTES..FIXED_BYTES]);
    write_tokens(&mut out);
    let length = out.len() as u32;
    out[..4].copy_from_slice(&length.to_le_bytes());
    out
}
