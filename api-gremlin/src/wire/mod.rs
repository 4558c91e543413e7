//! Messages: a request in, and a stream of responses out, in GraphBinary or GraphSON.

mod driver;
mod graphbinary;
mod graphson;
mod request;
mod response;
mod socket;

pub use driver::Driver;
pub use request::Envelope;
pub use response::{Batch, Cost, Responder, Results};
pub use socket::{Inbox, MAX_MESSAGE_BYTES, Message, Outbox, accept};

/// How the bodies of a request and of its responses are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Binary,
    /// GraphBinary in which each result is its `toString()`, as the console asks for.
    BinaryStrings,
    Json(Json),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Json {
    pub version: u8,
    /// Whether values carry `@type`.
    pub is_typed: bool,
}

impl Format {
    /// What a text message is read as.
    const TEXT: Format = Format::Json(Json { version: 3, is_typed: true });

    fn of_mime_type(mime_type: &[u8]) -> Option<Format> {
        let mime_type = str::from_utf8(mime_type).ok()?;
        let (name, is_typed) = mime_type.strip_suffix(";types=false").map_or((mime_type, true), |name| (name, false));
        Some(match name {
            "application/vnd.graphbinary-v1.0" => Format::Binary,
            "application/vnd.graphbinary-v1.0-stringd" => Format::BinaryStrings,
            "application/vnd.gremlin-v1.0+json" => Format::Json(Json { version: 1, is_typed: false }),
            "application/vnd.gremlin-v2.0+json" => Format::Json(Json { version: 2, is_typed }),
            "application/vnd.gremlin-v3.0+json" | "application/json" => Format::Json(Json { version: 3, is_typed }),
            _ => return None,
        })
    }
}

/// A detached result in GraphSON without types, which is what Cosmos DB sends.
pub fn untyped_json(result: &crate::object::Object) -> Vec<u8> {
    let mut out = Vec::new();
    graphson::Writer::new(&mut out, Json { version: 2, is_typed: false }, true).result(result, None);
    out
}
