//! HTTP/1.1 for the APIs that speak it.
//!
//! A handler sees the head of a request first, so it can check the signature before it reads any of the body.

use std::{
    convert::Infallible,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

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

use crate::{Api, Connection, Peer, Stream};

/// The request line and headers together. Continuation tokens and session tokens travel there.
const HEAD_BYTES: usize = 256 << 10;
/// How long a body may stall.
const BODY_PATIENCE: Duration = Duration::from_secs(30);
/// How much of an unwanted body is thrown away. A client that is still sending would not see the refusal otherwise.
const DISCARDED_BYTES: usize = 64 << 20;
/// After this long without a request, or twice as long at most, a connection gives back its buffers.
const IDLE_TIME: Duration = Duration::from_millis(50);

pub type Response = hyper::Response<Bytes>;

pub trait Handler: Send + Sync {
    /// Answers one request. It is never dropped midway; if the client goes away, its budget is cancelled.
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

pub struct Body {
    incoming: Incoming,
    /// So that a body which has stalled is not waited for again.
    has_failed: bool,
}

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
        if self.incoming.size_hint().lower() > limit as u64 {
            return Err(BodyError::TooLarge { limit });
        }
        let mut whole = Vec::new();
        while let Some(piece) = self.next_piece().await? {
            if whole.len() + piece.len() > limit {
                return Err(BodyError::TooLarge { limit });
            }
            if whole.is_empty() && self.incoming.is_end_stream() {
                return Ok(piece);
            }
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }

    async fn next_piece(&mut self) -> Result<Option<Bytes>, BodyError> {
        if self.incoming.is_end_stream() {
            return Ok(None);
        }
        if self.has_failed {
            return Err(BodyError::Incomplete);
        }
        match tokio::time::timeout(BODY_PATIENCE, self.incoming.frame()).await {
            Ok(None) => Ok(None),
            Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(Some(Err(_))) | Err(_) => {
                self.has_failed = true;
                Err(BodyError::Incomplete)
            }
        }
    }

    /// Says whether it got to the end.
    async fn discard(&mut self) -> bool {
        let mut bytes = 0;
        while self.incoming.size_hint().lower().saturating_add(bytes) <= DISCARDED_BYTES as u64 {
            match self.next_piece().await {
                Ok(Some(piece)) => bytes += piece.len() as u64,
                end => return end.is_ok(),
            }
        }
        false
    }
}

/// Serves the requests of one connection. On the NoSQL port it answers `GET /ready` itself.
pub async fn serve(connection: Connection, handler: &impl Handler) -> io::Result<()> {
    let Connection { mut stream, peer } = connection;
    // Boxed, so that an idle connection keeps neither hyper's buffers nor room for a request.
    while let Some(idle) = Box::pin(serve_until_idle(stream, &peer, handler)).await? {
        stream = idle;
        if !stream.await_input().await? {
            break;
        }
    }
    Ok(())
}

/// Gives the stream back once it has been idle for a while, and nothing if the connection has ended.
async fn serve_until_idle(stream: Stream, peer: &Arc<Peer>, handler: &impl Handler) -> io::Result<Option<Stream>> {
    // Counts the starts and the ends of requests, so it is odd during one.
    let events = &AtomicU64::new(0);
    let service = service_fn(|request: hyper::Request<Incoming>| {
        events.fetch_or(1, Relaxed);
        let (head, body) = request.into_parts();
        let mut request = Request { head, body: Body { incoming: body, has_failed: false }, peer: peer.clone() };
        async move {
            let response = if asks_if_ready(&request) {
                Response::new(Bytes::from_static(b"ready\n"))
            } else {
                handler.handle(&mut request).await
            };
            // What is left of a body must never be taken for the next request.
            if request.body.discard().await {
                events.fetch_add(1, Relaxed);
            }
            Ok::<_, Infallible>(response.map(Full::new))
        }
    });
    let mut exchange = http1::Builder::new()
        .half_close(true)
        .header_read_timeout(None)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    loop {
        let before = events.load(Relaxed);
        tokio::select! {
            biased;
            ended = &mut exchange => return ended.map(|()| None).map_err(io::Error::other),
            () = tokio::time::sleep(IDLE_TIME) => {}
        }
        if events.load(Relaxed) == before && before.is_multiple_of(2) && !peer.is_sending.load(Relaxed) {
            let parts = exchange.into_parts();
            let mut stream = parts.io.into_inner();
            stream.put_back(&parts.read_buf);
            return Ok(Some(stream));
        }
    }
}

fn asks_if_ready(request: &Request) -> bool {
    request.peer.api == Api::Sql
        && request.head.uri.path() == "/ready"
        && matches!(request.head.method, Method::GET | Method::HEAD)
}
