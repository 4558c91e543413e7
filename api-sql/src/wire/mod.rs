//! The two codecs, [`http`] for Gateway mode and [`direct`] for Direct mode, and the request and reply that they share.

pub mod direct;
pub mod http;
pub mod hybrid_row;
mod link;
mod options;
mod reply;
mod rid;

pub use link::{Kind, Link};
pub use options::{JAVA_SDK, JAVASCRIPT_SDK, Options, PYTHON_SDK, etag_matches};
use orrery_net::Peer;
use orrery_net::http::Method;
pub use reply::{Reply, header};
pub use rid::Rid;

/// The largest body of a request. A batch holds up to 2 MB of items, and may spend more on escapes and framing.
pub const MAX_BODY_BYTES: usize = 4 << 20;

/// A request without its body, which is read only once the request is authorised.
pub struct Request<'a> {
    pub method: Method,
    pub link: Link<'a>,
    pub options: Options<'a>,
    pub peer: &'a Peer,
}
