//! `Authorization: SharedKey <account>:<signature>`, and its shorter form `SharedKeyLite`.

use std::time::UNIX_EPOCH;

use orrery_core::value::Instant;
use orrery_net::{Account, Credential};

use super::refused;
use crate::error::Result;
use crate::wire::request::Request;

/// How far a request's date may be from the server's, which bounds how long a captured request can be replayed.
const MAX_SKEW_SECONDS: u64 = 15 * 60;

pub fn verify(request: &Request<'_>, authorization: &str, account: &Account, now: Instant) -> Result<Credential> {
    let unknown_form =
        || refused("The Authorization header must be 'SharedKey' or 'SharedKeyLite' <account>:<signature>.");
    let (scheme, credential) = authorization.split_once(' ').ok_or_else(unknown_form)?;
    let (name, signature) = credential.split_once(':').ok_or_else(unknown_form)?;
    let headers = &request.headers;
    let date = headers.ms_date.or(headers.date).ok_or_else(|| refused("The request has no x-ms-date header."))?;

    let mut text = String::with_capacity(256);
    match scheme {
        "SharedKey" => {
            let (md5, content_type) = (headers.content_md5.unwrap_or(""), headers.content_type.unwrap_or(""));
            text.extend([request.method, "\n", md5, "\n", content_type, "\n"]);
        }
        "SharedKeyLite" => {}
        _ => return Err(unknown_form()),
    }
    text.extend([date, "\n/", name, request.path]);
    if let Some(component) = request.parameters.get("comp") {
        text.extend(["?comp=", component]);
    }
    let signer = account.check_signature(text.as_bytes(), signature.as_bytes()).filter(|_| account.has_name(name));
    let signer = signer.ok_or_else(|| refused("The signature was not made with this account's name and key."))?;

    let signed_at = httpdate::parse_http_date(date).ok().and_then(|date| date.duration_since(UNIX_EPOCH).ok());
    match signed_at {
        Some(signed_at) if signed_at.as_secs().abs_diff(now.seconds().unsigned_abs()) <= MAX_SKEW_SECONDS => Ok(signer),
        _ => Err(refused("The date of the request is not within 15 minutes of the server's time.")),
    }
}
