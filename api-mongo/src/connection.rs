//! One client's connection: read a message, run its command, send the reply.

use std::io;

use bytes::Bytes;
use orrery_net::{Connection, FrameReader};

use crate::commands;
use crate::error::Error;
use crate::state::{Client, Server};
use crate::wire::encode::BsonWriter;
use crate::wire::frame::{self, HEADER_BYTES, MAX_MESSAGE_BYTES, Message};

/// A handshake fits in far less.
const MAX_ANONYMOUS_MESSAGE_BYTES: usize = 16 << 10;
/// A connection gives back a buffer that one large reply has grown past this.
const KEPT_REPLY_BYTES: usize = 256 << 10;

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
