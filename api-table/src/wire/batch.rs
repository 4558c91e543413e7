//! The multipart bodies of an entity group transaction.
//!
//! ```text
//! --batch
//! Content-Type: multipart/mixed; boundary=changeset
//!
//! --changeset
//! Content-Type: application/http
//!
//! PUT http://host/T(PartitionKey='p',RowKey='r') HTTP/1.1
//! If-Match: *
//!
//! {"Age":39}
//! --changeset--
//! --batch--
//! ```
//!
//! The reply has the same shape. SDKs differ on blank lines and `Content-Length`, send parts with no headers at all
//! and leave spaces in URLs, so only the delimiters decide where a part ends.

use std::io::Write;

use memchr::memmem;
use orrery_net::http::StatusCode;
use uuid::Uuid;

use super::reply::Reply;
use super::request::{Headers, Parameters, Request};
use crate::error::{Code, Error, Result};

pub const MAX_OPERATIONS: usize = 100;
const MAX_PART_HEADERS: usize = 64;

pub enum Batch<'a> {
    /// Writes that succeed or fail together. Parsing stops at one more than [`MAX_OPERATIONS`].
    Changeset(Vec<Operation<'a>>),
    /// A lone request outside any changeset.
    Query(Box<Operation<'a>>),
}

pub struct Operation<'a> {
    pub content_id: Option<&'a str>,
    pub request: Request<'a>,
}

impl<'a> Batch<'a> {
    pub fn parse(content_type: Option<&str>, body: &'a [u8]) -> Result<Self> {
        let boundary = content_type.and_then(boundary_of).ok_or_else(|| malformed("it is not multipart/mixed"))?;
        let part = match split(body, boundary, 2)?[..] {
            [] => return Ok(Self::Changeset(Vec::new())),
            [part] => part,
            _ => return Err(malformed("it may hold one changeset or one query, and nothing else")),
        };
        let (part_headers, content) = MimeHeaders::parse(part)?;
        match part_headers.content_type.and_then(boundary_of) {
            Some(boundary) => {
                let parts = split(content, boundary, MAX_OPERATIONS + 1)?;
                parts.into_iter().map(Operation::parse).collect::<Result<_>>().map(Self::Changeset)
            }
            None => Ok(Self::Query(Box::new(Operation::parse(part)?))),
        }
    }
}

impl<'a> Operation<'a> {
    fn parse(part: &'a [u8]) -> Result<Self> {
        let (part_headers, message) = MimeHeaders::parse(part)?;
        let message = message.trim_ascii_start();
        let line_end = memchr::memchr(b'\n', message).map_or(message.len(), |newline| newline + 1);
        let (line, rest) = message.split_at(line_end);
        let (method, url) = parse_request_line(line).ok_or_else(|| malformed("a part holds no HTTP request"))?;
        let (path, query) = url.split_once('?').unwrap_or((url, ""));

        let mut content_id = part_headers.content_id;
        let mut headers = Headers::default();
        let body = read_headers(rest, |name, value| match name {
            "content-id" => content_id = str::from_utf8(value).ok(),
            _ => headers.note(name, value),
        })?;
        let request = Request { method, path, parameters: Parameters::parse(query), headers, body: body.trim_ascii() };
        Ok(Self { content_id, request })
    }
}

/// The method, and the URL without its scheme and host.
fn parse_request_line(line: &[u8]) -> Option<(&str, &str)> {
    let (method, rest) = str::from_utf8(line).ok()?.split_once(' ')?;
    let (url, _version) = rest.rsplit_once(" HTTP/")?;
    match url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")) {
        Some(after_scheme) => Some((method, &after_scheme[after_scheme.find('/')?..])),
        None => Some((method, url)),
    }
}

#[derive(Default)]
struct MimeHeaders<'a> {
    content_type: Option<&'a str>,
    content_id: Option<&'a str>,
}

impl<'a> MimeHeaders<'a> {
    fn parse(part: &'a [u8]) -> Result<(Self, &'a [u8])> {
        let mut headers = Self::default();
        let content = read_headers(part, |name, value| match name {
            "content-type" => headers.content_type = str::from_utf8(value).ok(),
            "content-id" => headers.content_id = str::from_utf8(value).ok(),
            _ => {}
        })?;
        Ok((headers, content))
    }
}

/// Hands each header, its name in lower case, to `note`, and returns what follows the blank line.
fn read_headers<'a>(text: &'a [u8], mut note: impl FnMut(&str, &'a [u8])) -> Result<&'a [u8]> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_PART_HEADERS];
    let rest = match httparse::parse_headers(text, &mut headers) {
        Ok(httparse::Status::Complete((length, _))) => &text[length..],
        // Some SDKs end a request that has no body right after its last header.
        Ok(httparse::Status::Partial) if text.is_empty() || text.ends_with(b"\n") => &[],
        _ => return Err(malformed("a part has malformed headers")),
    };
    let mut name = String::new();
    for header in headers.iter().take_while(|header| !header.name.is_empty()) {
        header.name.clone_into(&mut name);
        name.make_ascii_lowercase();
        note(&name, header.value);
    }
    Ok(rest)
}

fn boundary_of(content_type: &str) -> Option<&str> {
    let mut pieces = content_type.split(';').map(str::trim);
    pieces.next().filter(|media_type| media_type.eq_ignore_ascii_case("multipart/mixed"))?;
    let (_, boundary) =
        pieces.filter_map(|piece| piece.split_once('=')).find(|(name, _)| name.eq_ignore_ascii_case("boundary"))?;
    Some(boundary.trim_matches('"')).filter(|boundary| !boundary.is_empty())
}

/// The first `limit` parts that are not blank. A body that lacks its closing delimiter was cut short, and is refused.
fn split<'a>(body: &'a [u8], boundary: &str, limit: usize) -> Result<Vec<&'a [u8]>> {
    let delimiter = format!("--{boundary}");
    let mut parts = Vec::new();
    let mut part_start = None;
    for start in memmem::find_iter(body, &delimiter).filter(|&start| start == 0 || body[start - 1] == b'\n') {
        let part = part_start.map(|part_start| body[part_start..start].trim_ascii_start());
        parts.extend(part.filter(|part| !part.is_empty()));
        let end = start + delimiter.len();
        if body[end..].starts_with(b"--") || parts.len() == limit {
            return Ok(parts);
        }
        part_start = Some(end);
    }
    Err(malformed("its closing boundary is missing"))
}

fn malformed(reason: &str) -> Error {
    Error::new(Code::InvalidInput, format!("The batch request is not valid: {reason}."))
}

/// The reply to a changeset: one part for each operation, or only that of the one that failed.
pub fn changeset_reply<'a>(replies: impl IntoIterator<Item = (Option<&'a str>, Reply)>) -> Reply {
    // The JavaScript SDK splits on this prefix.
    let boundary = format!("changesetresponse_{}", Uuid::new_v4());
    let mut part = format!("Content-Type: multipart/mixed; boundary={boundary}\r\n\r\n").into_bytes();
    for (content_id, reply) in replies {
        _ = write!(part, "--{boundary}\r\n");
        write_http_part(&mut part, content_id, &reply);
    }
    _ = write!(part, "--{boundary}--\r\n");
    batch_reply(&part)
}

/// The reply to a batch that held a lone query.
pub fn query_reply(content_id: Option<&str>, reply: &Reply) -> Reply {
    let mut part = Vec::new();
    write_http_part(&mut part, content_id, reply);
    batch_reply(&part)
}

fn batch_reply(part: &[u8]) -> Reply {
    let boundary = format!("batchresponse_{}", Uuid::new_v4());
    let body = [format!("--{boundary}\r\n").as_bytes(), part, format!("--{boundary}--\r\n").as_bytes()].concat();
    Reply::new(StatusCode::ACCEPTED).with_body(format!("multipart/mixed; boundary={boundary}"), body)
}

fn write_http_part(out: &mut Vec<u8>, content_id: Option<&str>, reply: &Reply) {
    out.extend_from_slice(b"Content-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n");
    _ = write!(out, "HTTP/1.1 {}\r\nDataServiceVersion: 3.0;\r\n", reply.status);
    let headers = reply.headers.iter().map(|(name, value)| (*name, value.as_ref()));
    for (name, value) in content_id.map(|id| ("Content-ID", id)).into_iter().chain(headers) {
        _ = write!(out, "{name}: {value}\r\n");
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(&reply.body);
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(parts: &[&str]) -> String {
        let parts: String =
            parts.iter().map(|part| format!("--c\r\nContent-Type: application/http\r\n\r\n{part}\r\n")).collect();
        format!("--b\r\nContent-Type: multipart/mixed; boundary=\"c\"\r\n\r\n{parts}--c--\r\n--b--\r\n")
    }

    fn operations(body: &str) -> Result<Vec<Operation<'_>>> {
        match Batch::parse(Some("multipart/mixed; boundary=b"), body.as_bytes())? {
            Batch::Changeset(operations) => Ok(operations),
            Batch::Query(operation) => Ok(vec![*operation]),
        }
    }

    #[test]
    fn reads_requests_with_either_line_ending() {
        let crlf = body(&[
            "POST http://h:1/T?$format=json HTTP/1.1\r\nContent-ID: 7\r\nPrefer: x\r\n\r\n\r\n{\"a\":\"--c\"}\r\n",
            "DELETE https://h/T(PartitionKey='a b',RowKey='') HTTP/1.1\r\nIF-MATCH: *",
        ]);
        for body in [crlf.replace('\r', ""), crlf] {
            let [insert, delete] = &operations(&body).unwrap()[..] else { panic!("expected two operations") };
            assert_eq!((insert.content_id, insert.request.path), (Some("7"), "/T"));
            assert_eq!(insert.request.parameters.get("$format"), Some("json"));
            assert_eq!(insert.request.body, b"{\"a\":\"--c\"}");
            assert_eq!(delete.request.path, "/T(PartitionKey='a b',RowKey='')");
            assert_eq!(delete.request.headers.if_match, Some("*"));
        }
    }

    #[test]
    fn stops_reading_past_the_most_operations() {
        let body = body(&["POST /T HTTP/1.1\r\n\r\n{}"; 500]);
        assert_eq!(operations(&body).unwrap().len(), MAX_OPERATIONS + 1);
    }

    #[test]
    fn refuses_a_body_that_was_cut_short() {
        let body = body(&["POST /T HTTP/1.1\r\n\r\n{}"]);
        for length in 0..body.trim_end().len() {
            assert!(operations(&body[..length]).is_err(), "{length}");
        }
    }
}
