//! The web console and the management API, under `/_explorer/` on the NoSQL port.
//!
//! The page itself is the plain JavaScript in `web/`. It calls the NoSQL API as an SDK would, and `management` for all
//! that the NoSQL API lacks.

mod assets;
mod drawing;
mod error;
mod guard;
mod management;

use std::sync::Arc;

use orrery_net::{
    Api, Context,
    console::{Console, Service},
    http::{Method, Request, Response},
    language::BoxFuture,
};
use parking_lot::RwLock;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::{Error, Result};

pub struct Explorer {
    context: Arc<Context>,
    services: RwLock<Vec<Service>>,
}

/// The key is in the fragment, which a browser sends to no server.
pub fn sign_in_url(context: &Context) -> String {
    let key = utf8_percent_encode(context.account.key().text(), NON_ALPHANUMERIC).to_string();
    format!("{}/_explorer/#key={key}", context.url(Api::Sql))
}

impl Explorer {
    pub fn new(context: Arc<Context>) -> Explorer {
        Explorer { context, services: RwLock::default() }
    }

    async fn answer(&self, request: &mut Request) -> Result<Response> {
        let uri = request.head.uri.clone();
        if let Some(path) = uri.path().strip_prefix("/_explorer/api/") {
            guard::check_host(&self.context, request)?;
            guard::check_origin(request)?;
            return management::answer(self, request, path).await;
        }
        match uri.path() {
            "/metrics" => management::metrics::answer(&self.context, request).await,
            _ if !matches!(request.head.method, Method::GET | Method::HEAD) => Err(Error::no_such_route()),
            // Scripts and Testcontainers wait on these two for Microsoft's emulator, under any host name.
            "/_explorer/index.html" => assets::file("index.html"),
            "/_explorer/emulator.pem" => assets::certificate(&self.context),
            "/_explorer" => Ok(assets::redirect("/_explorer/")),
            path => {
                guard::check_host(&self.context, request)?;
                let name = path.strip_prefix("/_explorer/").ok_or_else(Error::no_such_route)?;
                assets::file(if name.is_empty() { "index.html" } else { name })
            }
        }
    }
}

impl Console for Explorer {
    fn handle<'a>(&'a self, request: &'a mut Request) -> BoxFuture<'a, Response> {
        Box::pin(async move { self.answer(request).await.unwrap_or_else(Response::from) })
    }

    fn add(&self, service: Service) {
        self.services.write().push(service);
    }
}
