//! The pages and the management API that share the NoSQL port.

use futures_util::future::BoxFuture;

use crate::http::{Request, Response};

pub trait Console: Send + Sync {
    /// Answers a request whose path [`is_console_path`].
    fn handle<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Response>;
}

pub fn is_console_path(path: &str) -> bool {
    path.starts_with("/_explorer") || path == "/metrics"
}
