//! The pages and the management API that share the NoSQL port.

use std::{io, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{
    Adapter, Api, Invitation,
    http::{Request, Response},
    language::Language,
};

pub trait Console: Send + Sync {
    /// Answers a request whose path [`is_console_path`].
    fn handle<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Response>;

    /// Called at start-up for each API.
    fn add(&self, service: Service);
}

/// An adapter, as the console sees it.
pub struct Service {
    pub api: Api,
    pub invitation: Box<dyn Fn() -> io::Result<Invitation> + Send + Sync>,
    pub language: Arc<dyn Language>,
}

impl Service {
    pub fn of<A: Adapter + Language>(adapter: Arc<A>) -> Service {
        Service { api: A::API, language: adapter.clone(), invitation: Box::new(move || adapter.invitation()) }
    }
}

pub fn is_console_path(path: &str) -> bool {
    path.starts_with("/_explorer") || path == "/metrics"
}
