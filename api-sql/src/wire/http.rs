//! Gateway mode: requests over HTTP.

use orrery_net::console::is_console_path;
use orrery_net::http::{self, Bytes, HeaderMap, HeaderValue, Response};

use super::{Kind, Link, MAX_BODY_BYTES, Options, Reply, Request, header};
use crate::SqlAdapter;
use crate::error::Result;

impl http::Handler for SqlAdapter {
    async fn handle(&self, request: &mut http::Request) -> Response {
        if is_console_path(request.head.uri.path())
            && let Some(console) = self.context.console.get()
        {
            return console.handle(request).await;
        }
        let mut reply = self.answer_http(request).await.unwrap_or_else(|error| {
            let mut refusal = Reply::from(error);
            refusal.set_charge(0.0);
            refusal
        });
        match request.head.headers.get(&header::ACTIVITY_ID) {
            Some(own) => reply.write_header(&header::ACTIVITY_ID, |out| out.extend_from_slice(own.as_bytes())),
            None => reply.set_text(&header::ACTIVITY_ID, uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36])),
        }
        response(reply)
    }
}

impl SqlAdapter {
    async fn answer_http(&self, http::Request { head, body, peer }: &mut http::Request) -> Result<Reply> {
        let mut options = Options::default();
        for (name, value) in &head.headers {
            options.set(name.as_str(), str::from_utf8(value.as_bytes()).unwrap_or("\u{fffd}"));
        }
        let request = Request { method: head.method.clone(), link: Link::decode(head.uri.path())?, options, peer };
        if request.link.feed == Some(Kind::Addresses) {
            return Box::pin(self.addresses(request, head.uri.query().unwrap_or_default())).await;
        }
        let credential = self.authorize(&request).await?;
        Ok(self.execute(&request, credential, &body.read(MAX_BODY_BYTES).await?).await)
    }
}

fn response(Reply { status, body, values, headers }: Reply) -> Response {
    let values = Bytes::from(values);
    let mut map = HeaderMap::with_capacity(headers.len() + 2);
    for (name, range) in headers {
        map.extend(HeaderValue::from_maybe_shared(values.slice(range)).map(|value| (name.clone(), value)));
    }
    map.insert(http::header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    let mut response = Response::new(body.into());
    (*response.status_mut(), *response.headers_mut()) = (status, map);
    response
}
