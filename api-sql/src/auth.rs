//! Signatures made with the account's key, and the resource tokens that the server signs for a user's permission.

use std::time::{Duration, SystemTime};

use base64::prelude::*;
use orrery_core::Catalog;
use orrery_net::http::{Method, StatusCode};
use orrery_net::{Account, Credential};
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use crate::SqlAdapter;
use crate::collection::PartitionKey;
use crate::error::{Error, Result};
use crate::resources::children::{Family, Permission};
use crate::resources::lookup::find_container;
use crate::wire::{Kind, Link, Options, Request, Rid};

const MAX_CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);
const DEFAULT_TOKEN_SECONDS: i64 = 60 * 60;
const MAX_TOKEN_SECONDS: i64 = 24 * 60 * 60;

impl SqlAdapter {
    pub(crate) async fn authorize(&self, request: &Request<'_>) -> Result<Credential> {
        let verdict = self.check_credentials(request);
        match &verdict {
            Err(error) if error.status() == StatusCode::UNAUTHORIZED => request.peer.sign_in_failed().await,
            Err(_) => {}
            Ok(credential) => request.peer.signed_in(*credential),
        }
        verdict
    }

    /// Whether an authorized request may reach only the one item that its token names.
    pub(crate) fn is_confined_to_one_item(&self, request: &Request<'_>) -> bool {
        let decoded = decode_header(request.options.authorization().text.unwrap_or_default());
        let token = field(&decoded, b"sig=").filter(|_| field(&decoded, b"type=") == Some(b"resource"));
        token.is_some_and(|token| {
            let permission = read_token(&self.context.account, &self.context.store.catalog(), token);
            !permission.is_ok_and(|(granted, _)| Link::parse(&granted.resource).is_ok_and(|link| link.steps.len() <= 2))
        })
    }

    fn check_credentials(&self, request: &Request<'_>) -> Result<Credential> {
        let header = request.options.authorization().text;
        let header = header.ok_or_else(|| Error::unauthorized("Required Header authorization is missing."))?;
        let decoded = decode_header(header);
        match (field(&decoded, b"type="), field(&decoded, b"sig=")) {
            (Some(b"master"), Some(signature)) => check_signature(&self.context.account, request, signature),
            (Some(b"resource"), Some(token)) => {
                let catalog = self.context.store.catalog();
                let (permission, credential) = read_token(&self.context.account, &catalog, token)?;
                check_permission(&permission, &catalog, request).map(|()| credential)
            }
            _ => Err(Error::unauthorized(
                "The authorization header must hold a master key signature or a resource token.",
            )),
        }
    }
}

fn decode_header(header: &str) -> SmallVec<[u8; 128]> {
    percent_decode_str(header).collect()
}

fn field<'a>(header: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    header.split(|byte| *byte == b'&').find_map(|field| field.strip_prefix(name))
}

fn check_signature(account: &Account, request: &Request<'_>, signature: &[u8]) -> Result<Credential> {
    let kinds: &[&str] = match request.link.kind() {
        // SDKs disagree on the type of a deletion by partition key.
        Some(Kind::Operations) => &[Kind::Containers.segment(), "partitionkey"],
        Some(Kind::Addresses) => &[Kind::Documents.segment()],
        kind => &[kind.map_or("", Kind::segment)],
    };
    let signer =
        |as_rid| kinds.iter().find_map(|kind| account.check_signature(&signed_text(request, kind, as_rid), signature));
    let has_rids = request.link.has_rids();
    let Some(credential) = signer(has_rids).or_else(|| if has_rids { signer(false) } else { None }) else {
        let expected = String::from_utf8_lossy(&signed_text(request, kinds[0], has_rids)).into_owned();
        return Err(Error::unauthorized(format!(
            "The input authorization token can't serve the request. The wrong key is being used or the expected \
             payload is not built as per the protocol. Server used the following payload to sign: '{expected}'"
        )));
    };
    let date = request.options.ms_date().text.or(request.options.date().text).and_then(parse_date);
    let date =
        date.ok_or_else(|| Error::unauthorized("The request needs an x-ms-date header in the form of RFC 1123."))?;
    if SystemTime::now().duration_since(date).unwrap_or_else(|ahead| ahead.duration()) > MAX_CLOCK_SKEW {
        return Err(Error::forbidden(
            "The authorization token is not valid at the current time. Check the client's clock.",
        ));
    }
    Ok(credential)
}

/// Hand-made clients often send the date as they signed it, in lower case, which only the slower parser takes.
pub fn parse_date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text)
        .ok()
        .or_else(|| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?.try_into().ok())
}

/// Five lines: the verb, the resource type, the link and two dates. Only a link of names keeps its case.
fn signed_text(Request { method, link, options, .. }: &Request<'_>, kind: &str, as_rid: bool) -> Vec<u8> {
    let mut text = Vec::with_capacity(160);
    let line =
        |text: &mut Vec<u8>, part: &str| text.extend(part.bytes().map(|byte| byte.to_ascii_lowercase()).chain([b'\n']));
    let steps = if link.kind() == Some(Kind::Operations) { &link.steps[..2] } else { &link.steps[..] };
    line(&mut text, method.as_str());
    line(&mut text, kind);
    if as_rid {
        line(&mut text, steps.last().map_or("", |(_, rid)| rid));
    } else {
        steps.iter().for_each(|(kind, name)| {
            [kind.segment(), "/", name, "/"].iter().for_each(|part| text.extend_from_slice(part.as_bytes()))
        });
        text.pop_if(|last| *last == b'/');
        text.push(b'\n');
    }
    let ms_date = options.ms_date().text;
    line(&mut text, ms_date.unwrap_or_default());
    line(&mut text, options.date().text.filter(|_| ms_date.is_none()).unwrap_or_default());
    text
}

/// A token names a permission and an expiry. The permission is looked up at each use, so deleting it revokes the token.
/// It is signed with the key that asked for it, and ends with that key. A read-only key gets none: it could grant more.
pub fn issue_token(account: &Account, issuer: Credential, permission: &str, options: &Options<'_>) -> Result<String> {
    let key = account.keys().into_iter().find(|key| key.credential() == issuer && !issuer.is_read_only());
    let key = key.ok_or_else(|| Error::forbidden("A read-only key cannot read permissions."))?;
    let seconds = options.token_seconds().parse()?.unwrap_or(DEFAULT_TOKEN_SECONDS);
    if !(1..=MAX_TOKEN_SECONDS).contains(&seconds) {
        return Err(options.token_seconds().invalid());
    }
    let claim = format!("{permission};{}", jiff::Timestamp::now().as_second() + seconds);
    Ok(format!("type=resource&ver=1&sig={};{claim};", BASE64_STANDARD.encode(key.sign(token_text(&claim).as_bytes()))))
}

/// No request signs a text that starts so.
fn token_text(claim: &str) -> String {
    format!("resource token {claim}")
}

fn read_token(account: &Account, catalog: &Catalog, token: &[u8]) -> Result<(Permission, Credential)> {
    let claim = || {
        let (signature, claim) = str::from_utf8(token).ok()?.trim_end_matches(';').split_once(';')?;
        let (permission, expiry) = claim.split_once(';')?;
        let signer = account.check_signature(token_text(claim).as_bytes(), signature.as_bytes())?;
        (!signer.is_read_only()).then_some((Rid::parse(permission)?, expiry.parse::<i64>().ok()?, signer))
    };
    let (rid, expiry, signer) =
        claim().ok_or_else(|| Error::unauthorized("The resource token is not one that this account issued."))?;
    if expiry < jiff::Timestamp::now().as_second() {
        return Err(Error::forbidden("The resource token has expired."));
    }
    let revoked = || Error::forbidden("The resource token's permission no longer exists.");
    let database = rid.database_id().and_then(|id| catalog.database_by_id(id)).ok_or_else(revoked)?;
    let family =
        Family { kind: Kind::Permissions, owner: rid.at_level(2).ok_or_else(revoked)?, owner_link: String::new() };
    Ok((Permission::read(&family.by_rid(&database.annotations, rid)?.ok_or_else(revoked)?)?, signer))
}

fn check_permission(permission: &Permission, catalog: &Catalog, request: &Request<'_>) -> Result<()> {
    if request.link.kind().is_none() || is_permitted(permission, catalog, request) == Some(true) {
        return Ok(());
    }
    Err(Error::forbidden(
        "Insufficient permissions provided in the authorization header for the corresponding request.",
    ))
}

fn is_permitted(
    permission: &Permission,
    catalog: &Catalog,
    Request { method, link, options, .. }: &Request<'_>,
) -> Option<bool> {
    let granted = Link::parse(&permission.resource).ok()?;
    if find_container(catalog, &granted).ok()?.id != find_container(catalog, link).ok()?.id {
        return None;
    }
    // These must be decided as the handlers decide them: a batch is not made a read by also claiming to be a query.
    let asks = *method == Method::POST && link.feed.is_some();
    let asks_plan = asks && link.feed == Some(Kind::Documents) && options.is_plan().is_true();
    let reads =
        matches!(*method, Method::GET | Method::HEAD) || asks && options.wants_query() && !options.is_batch().is_true();
    // An SDK reads these before it can use any item.
    if asks_plan || matches!(link.kind()?, Kind::Containers | Kind::Ranges | Kind::Addresses) {
        return Some(reads || asks_plan);
    }
    let is_within_resource = granted.steps.get(2).is_none_or(|child| link.steps.get(2) == Some(child));
    let is_within_key = match &permission.resource_partition_key {
        None => true,
        Some(key) => {
            let granted =
                PartitionKey::parse(&key.to_string()).or_else(|_| PartitionKey::parse(&format!("[{key}]"))).ok()?;
            let runs_procedure = *method == Method::POST && link.feed.is_none();
            let heeds_key = matches!(link.kind()?, Kind::Documents | Kind::Operations) || runs_procedure;
            heeds_key && PartitionKey::parse(options.partition_key().text?).ok()?.starts_with(&granted)
        }
    };
    Some(is_within_resource && is_within_key && (reads || permission.allows_writes()))
}
