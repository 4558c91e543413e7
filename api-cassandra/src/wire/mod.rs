//! The CQL native protocol, versions 3 to 5.
//!
//! A message travels in an *envelope*: a nine-byte header and a body. From version 5 on, once a connection has
//! started, envelopes are packed into checksummed *segments*.

mod envelope;
mod notation;
pub mod request;
pub mod response;
mod segment;

pub use envelope::{Codec, Compression, Envelope, EnvelopeReader, Header, ReadError};
pub use notation::{Decoder, Encode};

pub const OLDEST_VERSION: u8 = 3;
pub const NEWEST_VERSION: u8 = 5;
