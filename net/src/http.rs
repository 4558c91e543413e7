//! HTTP/1.1 for the APIs that speak it.
//!
//! A handler sees the head of a request first, so it can check the signature before it reads any of the body.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

pub use bytes::Bytes;
use http_body_util::{BodyExt, Full};
pub use hyper::{
    HeaderMap, Method, StatusCode, Uri,
    header::{self, HeaderName, HeaderValue},
    http::request::Parts,
};
use hyper::{
    body::{Body as _, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;

use crate::{Api, Connection, Peer};

/// The request line and headers together. Continuation tokens and session tokens travel there.
const HEAD_BYTES: usize = 256 << 10;
/// How long a body may stall.
const BODY_PATIENCE: Duration = Duration::from_secs(30);
/// How much of an unwanted body is thrown away. A client that is still sending would not see the refusal otherwise.
const DISCARDED_BYTES: usize = 64 << 20;

pub type Response = hyper::Response<Bytes>;

pub trait Handler: Send + Sync {
    /// Answers one request. It runs to its end even if the client goes away.
    fn handle(&self, request: &mut Request) -> impl Future<Output = Response> + Send;
}

pub struct Request {
    pub head: Parts,
    pub body: Body,
    pub peer: Arc<Peer>,
}

impl Request {
    /// The scheme and host by which the client reached the server, such as `https://localhost:8081`.
    pub fn origin(&self) -> String {
        let scheme = if self.peer.is_tls() { "https" } else { "http" };
        let host = self.head.headers.get(header::HOST).map(HeaderValue::as_bytes).unwrap_or_default();
        match hyper::http::uri::Authority::try_from(host) {
            Ok(host) => format!("{scheme}://{host}"),
            Err(_) => format!("{scheme}://{}", self.peer.address()),
        }
    }
}

pub struct Body(Incoming);

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("The request body is larger than {limit} bytes.")]
    TooLarge { limit: usize },
    #[error("The request body is incomplete.")]
    Incomplete,
}

impl Body {
    /// The whole body. Memory grows only as bytes arrive, and a body that arrives in one piece is not copied.
    pub async fn read(&mut self, limit: usize) -> Result<Bytes, BodyError> {
        if self.0.size_hint().lower() > limit as u64 {
            return Err(BodyError::TooLarge { limit });
        }
        let mut whole = Vec::new();
        while let Some(piece) = self.next_piece().await? {
            if whole.len() + piece.len() > limit {
                return Err(BodyError::TooLarge { limit });
            }
            if whole.is_empty() && self.0.is_end_stream() {
                return Ok(piece);
            }
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }

    async fn next_piece(&mut self) -> Result<Option<Bytes>, BodyError> {
        if self.0.is_end_stream() {
            return Ok(None);
        }
        match tokio::time::timeout(BODY_PATIENCE, self.0.frame()).await {
            Ok(None) => Ok(None),
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(Some(Err(_))) | Err(_) => Err(BodyError::Incomplete),
        }
    }

    async fn discard(&mut self) {
        let mut bytes = 0;
        while self.0.size_hint().lower().saturating_add(bytes) <= DISCARDED_BYTES as u64
            && let Ok(Some(piece)) = self.next_piece().await
        {
            bytes += piece.len() as u64;
        }
    }
}

/// Serves the requests of one connection. On the NoSQL port it answers `GET /ready` itself.
pub async fn serve(connection: Connection, handler: &impl Handler) -> io::Result<()> {
    let Connection { stream, peer } = connection;
    let service = service_fn(|request: hyper::Request<Incoming>| {
        let (head, body) = request.into_parts();
        let mut request = Request { head, body: Body(body), peer: peer.clone() };
        async move {
            let response = if asks_if_ready(&request) {
                Response::new(Bytes::from_static(b"ready\n"))
            } else {
                handler.handle(&mut request).await
            };
            request.body.discard().await;
            Ok::<_, Infallible>(response.map(Full::new))
        }
    });
    http1::Builder::new()
        .half_close(true)
        .header_read_timeout(None)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

fn asks_if_ready(request: &Request) -> bool {
    request.peer.api == Api::Sql
        && request.head.uri.path() == "/ready"
        && matches!(request.head.method, Method::GET | Method::HEAD)
}
