//! Cross-origin requests from browsers, as the rules in the service's properties allow them. The first rule that
//! covers a request decides.

use orrery_net::http::StatusCode;

use crate::error::{Code, Error, Result};
use crate::wire::reply::Reply;
use crate::wire::request::{Headers, Request};
use crate::wire::xml::{Cors, CorsRule};

/// Answers an `OPTIONS` request, which carries no signature.
pub fn preflight(cors: &Cors, headers: &Headers<'_>) -> Result<Reply> {
    let (Some(origin), Some(method)) = (headers.origin, headers.cors_method) else {
        let message = "A preflight request needs the headers Origin and Access-Control-Request-Method.";
        return Err(Error::new(Code::MissingRequiredHeader, message));
    };
    let asked = headers.cors_headers.unwrap_or("");
    let allows = |rule: &&CorsRule| {
        covers(rule, origin, method) && list(asked).all(|header| any_matches(&rule.allowed_headers, header))
    };
    let refusal =
        || Error::new(Code::CorsPreflightFailure, "CORS not enabled or no matching rule found for this request.");
    let rule = cors.rules.iter().find(allows).ok_or_else(refusal)?;
    Ok(Reply::new(StatusCode::OK)
        .with_header("Access-Control-Allow-Origin", origin.to_owned())
        .with_header("Access-Control-Allow-Methods", method.to_owned())
        .with_header("Access-Control-Allow-Headers", asked.to_owned())
        .with_header("Access-Control-Allow-Credentials", "true")
        .with_header("Access-Control-Max-Age", rule.max_age_in_seconds.to_string()))
}

/// Lets the page at `origin` read a reply, if a rule allows it.
pub fn expose(cors: &Cors, origin: &str, request: &Request<'_>, reply: Reply) -> Reply {
    let reply = reply.with_header("Vary", "Origin");
    let Some(rule) = cors.rules.iter().find(|rule| covers(rule, origin, request.method)) else { return reply };
    let names = reply.headers.iter().map(|(name, _)| *name);
    let exposed = names.filter(|name| any_matches(&rule.exposed_headers, name)).collect::<Vec<_>>().join(",");
    let reply = reply.with_header("Access-Control-Expose-Headers", exposed);
    if list(&rule.allowed_origins).any(|allowed| allowed == "*") {
        return reply.with_header("Access-Control-Allow-Origin", "*");
    }
    reply
        .with_header("Access-Control-Allow-Origin", origin.to_owned())
        .with_header("Access-Control-Allow-Credentials", "true")
}

fn covers(rule: &CorsRule, origin: &str, method: &str) -> bool {
    any_matches(&rule.allowed_origins, origin) && list(&rule.allowed_methods).any(|allowed| allowed == method)
}

pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// A pattern may hold one `*`, and letter case does not count.
fn any_matches(patterns: &str, text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    list(&patterns.to_ascii_lowercase()).any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == text,
    })
}
