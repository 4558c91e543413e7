//! One client's connection: read a message, run its command, send the reply.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use orrery_net::scram::Conversation;
use orrery_net::{Connection, FrameReader, Peer};

use crate::commands;
use crate::error::Error;
use crate::state::{Activity, Server};
use crate::wire::encode::BsonWriter;
use crate::wire::frame::{self, HEADER_BYTES, MAX_MESSAGE_BYTES, Message};

/// A handshake fits in far less.
const MAX_ANONYMOUS_MESSAGE_BYTES: usize = 16 << 10;
/// A connection gives back a buffer that one large reply has grown past this.
const KEPT_REPLY_BYTES: usize = 256 << 10;

/// What a connection remembers.
pub struct Client {
    pub peer: Arc<Peer>,
    pub activity: Activity,
    pub sign_in: SignIn,
    /// The user and the database that were signed in with.
    pub user: Option<(String, String)>,
    pub last_request: Option<RequestStatistics>,
}

impl Client {
    pub fn new(server: &Server, peer: Arc<Peer>) -> Client {
        let activity = server.operations.register(peer.clone());
        Client { peer, activity, sign_in: SignIn::Idle, user: None, last_request: None }
    }
}

#[derive(Default)]
pub enum SignIn {
    #[default]
    Idle,
    Challenged {
        conversation: Conversation,
        database: String,
        skips_empty_exchange: bool,
    },
    /// The proof was good, and the client will send one more, empty, message.
    Proven,
}

pub struct RequestStatistics {
    pub command: &'static str,
    pub charge: f64,
    pub duration: Duration,
}

pub async fn serve(server: &Server, Connection { mut stream, peer }: Connection) -> io::Result<()> {
    let mut client = Client::new(server, peer);
    let (mut frames, mut reply, mut reply_id) = (FrameReader::new(), BsonWriter::default(), 0i32);
    loop {
        let limit = if client.user.is_some() { MAX_MESSAGE_BYTES } else { MAX_ANONYMOUS_MESSAGE_BYTES };
        let length = |header: &[u8]| frame::announced_length(header).unwrap_or(0);
        let Some(bytes) = frames.next(&mut stream, HEADER_BYTES, limit, length).await? else { return Ok(()) };
        let (compressor, bytes) = match frame::decompress(&bytes, limit).map_err(unreadable)? {
            Some((compressor, inner)) => (Some(compressor), Bytes::from(inner)),
            None => (None, bytes),
        };
        let message = Message::parse(&bytes).map_err(unreadable)?;
        client.peer.attendance.set_wants_answer(message.expects_reply());
        let mut answers = message.request_id;
        // An exhaust cursor is sent batch after batch, as if the client had asked again after each.
        loop {
            reply_id = reply_id.wrapping_add(1);
            reply.bytes.clear();
            message.begin_reply(&mut reply.bytes, reply_id, answers);
            let has_more =
                commands::run(server, &mut client, &message, &bytes, &mut reply).await && message.allows_exhaust();
            if !message.expects_reply() {
                break;
            }
            frame::finish_reply(&mut reply.bytes, has_more, compressor);
            stream.send(&reply.bytes).await?;
            if !has_more {
                break;
            }
            answers = reply_id;
        }
        if reply.bytes.capacity() > KEPT_REPLY_BYTES {
            reply = BsonWriter::default();
        }
    }
}

/// There is no telling how to answer a message whose frame is broken, so the connection is closed, as mongod does.
fn unreadable(cause: Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
