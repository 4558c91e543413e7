//! A client for any Cosmos DB NoSQL endpoint: Orrery, Azure or an emulator.

mod container;
mod load;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use base64::prelude::*;
pub use container::{Container, Documents, Name, SCRIPT_FEEDS, Throughput};
pub use load::{Existing, Loader, Tally};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value as Json;
use ureq::AsSendBody;
pub use ureq::http::Method;
use ureq::http::{HeaderMap, Request, request::Builder};

use crate::Result;
use crate::item::excerpt;
use crate::remote::{Remote, RemoteOptions};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const REQUEST_TIME: Duration = Duration::from_secs(120);
/// How long one request may be throttled.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// The waits before a request that failed for a passing reason is sent again.
const RETRY_MILLISECONDS: [u64; 6] = [10, 50, 200, 500, 1_000, 3_000];
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// A resource or a feed of them.
#[derive(Clone, Default)]
pub struct Link {
    path: String,
    kind: &'static str,
    /// The resource, or the feed's owner, as a signature names it.
    signed: String,
}

impl Link {
    pub fn feed(&self, kind: &'static str) -> Link {
        Link { path: format!("{}/{kind}", self.path), kind, signed: self.signed.clone() }
    }

    pub fn child(&self, kind: &'static str, name: &str) -> Link {
        let path = format!("{}/{kind}/{}", self.path, utf8_percent_encode(name, ESCAPED));
        Link { path, kind, signed: format!("{}/{kind}/{name}", self.signed).trim_start_matches('/').into() }
    }
}

pub type Headers<'a> = &'a [(&'static str, &'a str)];

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub fn is_range_gone(&self) -> bool {
        self.status == 410 && matches!(self.header("x-ms-substatus"), Some("1002" | "1007"))
    }

    pub fn accepted(self) -> Result<Reply> {
        if self.status < 300 { Ok(self) } else { Err(self.refusal()) }
    }

    pub fn refusal(&self) -> String {
        let body: Json = serde_json::from_slice(&self.body).unwrap_or_default();
        match (self.status, body["message"].as_str().and_then(|message| message.lines().next())) {
            (401, _) => "the server refused the key (401); check the key, and this machine's clock".into(),
            (status, Some(message)) => format!("the server answered {status}: {}", message.trim_end_matches('.')),
            (status, None) => format!("the server answered {status} {}", excerpt(&String::from_utf8_lossy(&self.body))),
        }
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| format!("the answer is not that of Cosmos DB: {error}"))
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    remote: Remote,
    has_answered: Arc<AtomicBool>,
}

impl Client {
    pub fn connect(options: &RemoteOptions) -> Result<Client> {
        Ok(Client { remote: options.connect()?, has_answered: Arc::default() })
    }

    pub fn url(&self) -> &str {
        &self.remote.url
    }

    /// The way to the management API, if the server is Orrery.
    pub fn orrery(&self) -> Option<&Remote> {
        let answer = self.attempt(&Method::GET, &Link::default().feed("ready"), &[], &[]);
        answer.is_ok_and(|reply| reply.status == 200 && reply.body == b"ready\n").then_some(&self.remote)
    }

    /// Waits while the server throttles, and tries again after a passing failure. So a request must be safe to repeat.
    pub fn send(&self, method: Method, link: &Link, headers: Headers<'_>, body: &[u8]) -> Result<Reply> {
        let (started, mut retries) = (Instant::now(), RETRY_MILLISECONDS.into_iter());
        loop {
            let outcome = self.attempt(&method, link, headers, body);
            let wait = match &outcome {
                Ok(reply) if reply.status == 429 && started.elapsed() < PATIENCE => {
                    let asked = reply.header("x-ms-retry-after-ms").and_then(|text| text.parse::<f64>().ok());
                    Some(asked.unwrap_or(1_000.0).clamp(1.0, 60_000.0).ceil() as u64)
                }
                Ok(reply) if matches!(reply.status, 408 | 410 | 449 | 503) && !reply.is_range_gone() => retries.next(),
                Err(_) if self.has_answered.load(Relaxed) => retries.next(),
                _ => None,
            };
            match wait {
                Some(milliseconds) => std::thread::sleep(Duration::from_millis(milliseconds)),
                None => return outcome.map_err(|error| format!("cannot reach {}: {error}", self.url())),
            }
        }
    }

    fn attempt(&self, method: &Method, link: &Link, headers: Headers<'_>, body: &[u8]) -> Result<Reply> {
        let date = httpdate::fmt_http_date(SystemTime::now());
        let (verb, signed_date) = (method.as_str().to_lowercase(), date.to_lowercase());
        let signed = format!("{verb}\n{}\n{}\n{signed_date}\n\n", link.kind, link.signed);
        let token =
            format!("type=master&ver=1.0&sig={}", BASE64_STANDARD.encode(self.remote.key.sign(signed.as_bytes())));
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{}", self.url(), link.path))
            .header("authorization", utf8_percent_encode(&token, ESCAPED).to_string())
            .header("x-ms-date", date)
            .header("x-ms-version", "2020-07-15");
        if !headers.iter().any(|(name, _)| *name == "content-type") {
            request = request.header("content-type", "application/json");
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let reply = if body.is_empty() { self.exchange(request, ()) } else { self.exchange(request, body) };
        let reply = reply.map_err(|error| error.to_string())?;
        self.has_answered.store(true, Relaxed);
        Ok(reply)
    }

    fn exchange(&self, request: Builder, body: impl AsSendBody) -> std::result::Result<Reply, ureq::Error> {
        let agent = &self.remote.agent;
        let request = agent.configure_request(request.body(body)?).timeout_global(Some(REQUEST_TIME)).build();
        let (head, body) = agent.run(request)?.into_parts();
        let body = body.into_with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub fn get(&self, link: &Link) -> Result<Reply> {
        self.send(Method::GET, link, &[], &[])
    }

    /// Every resource in a feed, whose array is named `member`. Nothing if the server has no such feed.
    pub fn list(&self, feed: &Link, member: &str) -> Result<Option<Vec<Json>>> {
        let (mut resources, mut continuation) = (Vec::new(), None::<String>);
        loop {
            let headers: Vec<_> = continuation.iter().map(|token| ("x-ms-continuation", token.as_str())).collect();
            let reply = self.send(Method::GET, feed, &headers, &[])?;
            if matches!(reply.status, 400 | 404 | 405 | 501) && continuation.is_none() {
                return Ok(None);
            }
            let reply = reply.accepted()?;
            resources.extend(reply.json::<Json>()?[member].as_array().into_iter().flatten().cloned());
            continuation = reply.header("x-ms-continuation").map(String::from);
            if continuation.is_none() {
                return Ok(Some(resources));
            }
        }
    }

    /// Makes a resource unless one of its id exists, and says whether it did.
    pub fn create(&self, owner: &Link, kind: &'static str, resource: &Json, headers: Headers<'_>) -> Result<bool> {
        let id = resource["id"].as_str().unwrap_or_default();
        let creation = || {
            if self.get(&owner.child(kind, id))?.status == 200 {
                return Ok(false);
            }
            let reply = self.send(Method::POST, &owner.feed(kind), headers, resource.to_string().as_bytes())?;
            if reply.status == 409 { Ok(false) } else { reply.accepted().map(|_| true) }
        };
        creation().map_err(|cause: String| format!("cannot create '{}': {cause}", excerpt(id)))
    }

    /// Gives a resource these properties, whether or not it exists.
    pub fn put(&self, owner: &Link, kind: &'static str, resource: &Json) -> Result<()> {
        if self.create(owner, kind, resource, &[])? { Ok(()) } else { self.replace(owner, kind, resource) }
    }

    pub fn replace(&self, owner: &Link, kind: &'static str, resource: &Json) -> Result<()> {
        let id = resource["id"].as_str().unwrap_or_default();
        let reply = self.send(Method::PUT, &owner.child(kind, id), &[], resource.to_string().as_bytes());
        reply.and_then(Reply::accepted).map(drop).map_err(|cause| format!("cannot change '{}': {cause}", excerpt(id)))
    }
}

/// A resource without the properties that its server set. An emulator shows a policy that was never given as `{}`.
pub fn without_system_properties(resource: &Json) -> Json {
    let is_own = |(name, value): &(&String, &Json)| {
        !name.starts_with('_') && value.as_object().is_none_or(|policy| !policy.is_empty())
    };
    let own = resource.as_object().into_iter().flatten().filter(is_own);
    Json::Object(own.map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// `AccountEndpoint=...;AccountKey=...;`
pub struct ConnectionString {
    pub endpoint: String,
    pub key: String,
}

impl ConnectionString {
    pub fn is_meant(text: &str) -> bool {
        let text = text.to_ascii_lowercase();
        text.contains("accountendpoint") || text.contains("accountkey") || text.starts_with("http")
    }
}

impl FromStr for ConnectionString {
    type Err = MalformedConnection;

    fn from_str(text: &str) -> std::result::Result<Self, MalformedConnection> {
        let part = |wanted: &str| {
            let mut parts = text.split(';').filter_map(|part| part.split_once('='));
            let found = parts.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.trim().to_owned()).ok_or(MalformedConnection)
        };
        Ok(ConnectionString { endpoint: part("AccountEndpoint")?, key: part("AccountKey")? })
    }
}

/// It does not repeat the text, which may hold a key.
pub struct MalformedConnection;

impl fmt::Display for MalformedConnection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a connection string is 'AccountEndpoint=URL;AccountKey=KEY;', in quotes for the shell")
    }
}
