//! The management API: JSON under `/_explorer/api/`, behind `Authorization: Bearer KEY`.

mod access;
mod faults;
mod languages;
pub mod metrics;
mod planning;
mod regions;
mod stats;
mod throughput;
mod upkeep;

use std::sync::Arc;

use orrery_net::{
    Context,
    console::Service,
    http::{HeaderValue, Request, Response, StatusCode, header},
};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Explorer, Result, drawing};

const MAX_JSON_BYTES: usize = 4 << 20;

/// A request that has shown the key.
pub struct Call<'a> {
    pub context: &'a Arc<Context>,
    pub services: &'a RwLock<Vec<Service>>,
    pub request: &'a mut Request,
}

pub async fn answer(Explorer { context, services }: &Explorer, request: &mut Request, path: &str) -> Result<Response> {
    authorize(context, request).await?;
    let decoded: Vec<_> = path.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let method = request.head.method.clone();
    if !only_reads(method.as_str(), &segments) {
        context.budget(&request.peer).caller().check_may_write()?;
    }
    route(&mut Call { context, services, request }, method.as_str(), &segments).await
}

/// What a read-only key may ask for.
fn only_reads(method: &str, path: &[&str]) -> bool {
    matches!(
        (method, path),
        ("GET", _) | ("POST", ["backups" | "views" | "estimate"] | ["query" | "drawing" | "advice" | "samples", ..])
    )
}

async fn route(call: &mut Call<'_>, method: &str, path: &[&str]) -> Result<Response> {
    match (method, path) {
        ("GET", ["catalog"]) => languages::catalog(call).await,
        ("GET", ["connections"]) => languages::connections(call),
        ("POST", ["query", api]) => languages::query(call, api).await,
        ("POST", ["views"]) => languages::views(call).await,
        ("POST", ["drawing", subject]) => drawing::answer(call, subject).await,
        ("POST", ["advice", "containers", database, name]) => planning::advise_on_container(call, database, name).await,
        ("POST", ["advice", "files", name]) => planning::advise_on_file(call, name).await,
        ("POST", ["samples", name]) => planning::samples(call, name).await,
        ("POST", ["estimate"]) => planning::estimate(call).await,
        ("GET", ["version"]) => Ok(json(&serde_json::json!({ "version": env!("CARGO_PKG_VERSION") }))),
        (_, ["throughput" | "split"]) => throughput::answer(call, method, path).await,
        (_, ["stats"]) => stats::answer(call, method).await,
        (_, ["faults" | "clock", ..]) => faults::answer(call, method, path).await,
        (_, ["keys" | "allowed-addresses", ..]) => access::route(call, method, path).await,
        (_, ["backups" | "compact" | "slow-requests", ..]) => upkeep::route(call, method, path).await,
        (_, ["regions", rest @ ..]) => regions::route(call, method, rest).await,
        _ => Err(Error::no_such_route()),
    }
}

async fn authorize(context: &Context, request: &Request) -> Result<()> {
    let key =
        request.head.headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if let Some(credential) = key.and_then(|key| context.account.check_password(key)) {
        request.peer.signed_in(credential);
        return Ok(());
    }
    request.peer.sign_in_failed().await;
    let cause = key.map_or("send the account key as `Authorization: Bearer KEY`", |_| "the server refused the key");
    Err(Error::new(StatusCode::UNAUTHORIZED, cause))
}

impl Call<'_> {
    pub async fn body<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_slice(&self.request.body.read(MAX_JSON_BYTES).await?).map_err(Error::bad_request)
    }
}

pub fn json(body: &impl Serialize) -> Response {
    let mut response = Response::new(serde_json::to_vec(body).expect("replies have string keys").into());
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
