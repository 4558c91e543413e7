//! Keeps the pages of other sites away from the console.
//!
//! The key is never a cookie, so another site's request could not sign in anyway. These checks are a second wall, and
//! keep such requests from counting as failed sign-ins.

use std::net::IpAddr;

use hyper::http::uri::Authority;
use orrery_net::Context;
use orrery_net::http::{Request, StatusCode, header};

use crate::{Error, Result};

/// Nobody can register a name under these in the public DNS.
const PRIVATE_DOMAINS: [&str; 3] = [".localhost", ".local", ".internal"];

/// Refuses a name that its owner may have pointed at this machine (DNS rebinding). Over TLS, the browser has already
/// checked the name against the certificate.
pub fn check_host(context: &Context, request: &Request) -> Result<()> {
    let authority = request.head.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = authority.as_ref().map_or("", Authority::host).to_ascii_lowercase();
    let is_known = !host.contains('.')
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || PRIVATE_DOMAINS.iter().any(|domain| host.ends_with(domain))
        || context.advertised.values().any(|address| address.host.eq_ignore_ascii_case(&host));
    if is_known || request.peer.is_tls() {
        return Ok(());
    }
    let message =
        format!("this server is not known as {host}; use https, or start it with --advertise sql={host}:PORT");
    Err(Error::new(StatusCode::FORBIDDEN, message))
}

/// Refuses a request that a page from another origin made.
pub fn check_origin(request: &Request) -> Result<()> {
    let text = |name: &str| request.head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_own = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) if !matches!(site, "same-origin" | "none") => false,
        // The scheme may differ, behind a proxy that ends TLS.
        (_, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host")),
        _ => true,
    };
    if is_own { Ok(()) } else { Err(Error::new(StatusCode::FORBIDDEN, "requests from other sites are refused")) }
}
