//! Reads a request in two stages, so that its arguments cost nothing before the client has signed in.

use bytes::Bytes;
use uuid::Uuid;

use super::{Format, Message, graphbinary, graphson};
use crate::error::{Error, Fault, Result};
use crate::object::{Map, Text};

/// What can be known of a request without reading its arguments.
#[derive(Debug, Default)]
pub(super) struct Header {
    pub id: Option<Uuid>,
    pub op: Text,
    pub processor: Text,
}

#[derive(Debug)]
pub struct Envelope {
    pub format: Format,
    /// Whether it came in a text message, and so is answered in text messages.
    pub is_text: bool,
    pub id: Option<Uuid>,
    pub op: Text,
    pub processor: Text,
    /// The unread arguments, or why the message cannot be read.
    args: Result<Bytes>,
}

impl Envelope {
    pub fn open(Message { is_text, payload: message }: Message) -> Envelope {
        let mut header = Header::default();
        let (format, body) = if is_text { (Some(Format::TEXT), &message[..]) } else { split_mime_type(&message) };
        let args = match format {
            Some(Format::Binary | Format::BinaryStrings) => graphbinary::read_header(body, &mut header),
            Some(Format::Json(_)) => graphson::read_header(body, &mut header),
            None => {
                _ = graphson::read_header(body, &mut header);
                Err(Error::malformed("The mime type is not supported; use GraphBinary 1, or GraphSON 1, 2 or 3"))
            }
        };
        let Header { id, op, processor } = header;
        let args = args.map(|args| message.slice_ref(args));
        Envelope { format: format.unwrap_or(Format::TEXT), is_text, id, op, processor, args }
    }

    /// The size of the arguments, or the reason why the message is unreadable.
    pub fn args_bytes(&self) -> Result<usize> {
        self.args.as_ref().map(Bytes::len).map_err(Error::clone)
    }

    pub fn args(&self) -> Result<Map> {
        let args = self.args.as_ref().map_err(Error::clone)?;
        let read = match self.format {
            Format::Binary | Format::BinaryStrings => graphbinary::read_args(args),
            Format::Json(_) => graphson::read_args(args),
        };
        read.map_err(|error| {
            Error::new(
                if error.fault() == Fault::Malformed { Fault::Malformed } else { Fault::BadRequest },
                error.to_string(),
            )
        })
    }
}

/// A binary message begins with one byte of length and a mime type.
fn split_mime_type(message: &[u8]) -> (Option<Format>, &[u8]) {
    let parts = message.split_first().and_then(|(length, rest)| rest.split_at_checked(usize::from(*length)));
    parts.map_or((None, &[]), |(mime_type, body)| (Format::of_mime_type(mime_type), body))
}
