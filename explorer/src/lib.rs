//! The web console and the management API, under `/_explorer/` on the NoSQL port.

mod error;
mod management;

use std::{pin::Pin, sync::Arc};

use orrery_net::{
    Context,
    console::Console,
    http::{Request, Response},
};

use crate::error::{Error, Result};

pub struct Explorer {
    context: Arc<Context>,
}

impl Explorer {
    pub fn new(context: Arc<Context>) -> Explorer {
        Explorer { context }
    }

    async fn answer(&self, request: &mut Request) -> Result<Response> {
        match request.head.uri.path().strip_prefix("/_explorer/api/").map(str::to_owned) {
            Some(path) => management::answer(&self.context, request, &path).await,
            None if request.head.uri.path() == "/metrics" => management::metrics::answer(&self.context, request).await,
            None => Err(Error::no_such_route()),
        }
    }
}

impl Console for Explorer {
    fn handle<'a>(&'a self, request: &'a mut Request) -> Pin<Box<dyn Future<Output = Response> + Send + 'a>> {
        Box::pin(async move { self.answer(request).await.unwrap_or_else(Response::from) })
    }
}
