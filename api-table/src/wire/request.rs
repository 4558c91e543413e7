//! A request as the commands see it, whether it came on its own or as a part of a batch.

use std::borrow::Cow;

use orrery_net::http::Parts;

use crate::error::{Code, Error, Result};

#[derive(Clone)]
pub struct Request<'a> {
    /// The method on the wire, which is the one that is signed.
    pub method: &'a str,
    /// The path exactly as sent, still percent-encoded.
    pub path: &'a str,
    pub parameters: Parameters<'a>,
    pub headers: Headers<'a>,
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Post,
    Put,
    Merge,
    Delete,
}

impl<'a> Request<'a> {
    /// The request as far as its head, with no body yet.
    pub fn from_head(head: &'a Parts) -> Self {
        let mut headers = Headers::default();
        head.headers.iter().for_each(|(name, value)| headers.note(name.as_str(), value.as_bytes()));
        let parameters = Parameters::parse(head.uri.query().unwrap_or(""));
        Self { method: head.method.as_str(), path: head.uri.path(), parameters, headers, body: &[] }
    }

    /// What the request asks for. SDKs that believe they talk to Cosmos DB tunnel a merge through `POST`.
    pub fn verb(&self) -> Result<Verb> {
        let tunnelled = self.headers.tunnelled_method.filter(|_| self.method == "POST");
        match tunnelled.unwrap_or(self.method) {
            "GET" => Ok(Verb::Get),
            "POST" => Ok(Verb::Post),
            "PUT" => Ok(Verb::Put),
            "PATCH" | "MERGE" => Ok(Verb::Merge),
            "DELETE" => Ok(Verb::Delete),
            _ => Err(Error::unsupported_verb()),
        }
    }

    /// Whether the reply to a creation leaves out what was created; `None` if the client has no preference.
    pub fn preference(&self) -> Option<Preference> {
        self.headers.prefer?.split(',').find_map(|preference| match preference.trim() {
            "return-no-content" => Some(Preference::NoContent),
            "return-content" => Some(Preference::Content),
            _ => None,
        })
    }

    /// The body of a request that must be JSON.
    pub fn json_body(&self) -> Result<&[u8]> {
        match self.headers.content_type {
            Some(media_type) if media_type.contains("xml") => Err(Error::atom_format()),
            _ => Ok(self.body),
        }
    }

    /// The most entities or tables that one page may hold.
    pub fn page_size(&self) -> Result<usize> {
        const DEFAULT_PAGE_SIZE: usize = 1000;
        let Some(top) = self.parameters.get("$top") else { return Ok(DEFAULT_PAGE_SIZE) };
        let invalid = || Error::new(Code::InvalidInput, format!("$top must be a positive whole number, not '{top}'."));
        top.parse().ok().filter(|&size| size > 0).ok_or_else(invalid)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preference {
    Content,
    NoContent,
}

/// The decoded parameters of a query string.
#[derive(Clone)]
pub struct Parameters<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Parameters<'a> {
    pub fn parse(query: &'a str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_ref())
    }

    /// Refuses the OData options that the Table API lacks: ignoring one would give another result than was asked for.
    pub fn check_options(&self) -> Result<()> {
        const SUPPORTED: [&str; 4] = ["$filter", "$format", "$select", "$top"];
        let is_supported = |name: &str| SUPPORTED.iter().any(|option| option.eq_ignore_ascii_case(name));
        match self.0.iter().find(|(name, _)| name.starts_with('$') && !is_supported(name)) {
            Some((name, _)) => Err(Error::new(Code::NotImplemented, format!("The Table API has no {name} option."))),
            None => Ok(()),
        }
    }
}

/// The headers that the Table API reads.
#[derive(Clone, Default)]
pub struct Headers<'a> {
    pub accept: Option<&'a str>,
    pub authorization: Option<&'a str>,
    pub client_request_id: Option<&'a str>,
    pub content_md5: Option<&'a str>,
    pub content_type: Option<&'a str>,
    pub cors_headers: Option<&'a str>,
    pub cors_method: Option<&'a str>,
    pub date: Option<&'a str>,
    pub if_match: Option<&'a str>,
    pub ms_date: Option<&'a str>,
    pub origin: Option<&'a str>,
    pub prefer: Option<&'a str>,
    pub throughput: Option<&'a str>,
    pub tunnelled_method: Option<&'a str>,
    pub version: Option<&'a str>,
}

impl<'a> Headers<'a> {
    /// Takes note of one header, whose name is in lower case.
    pub fn note(&mut self, name: &str, value: &'a [u8]) {
        let slot = match name {
            "accept" => &mut self.accept,
            "access-control-request-headers" => &mut self.cors_headers,
            "access-control-request-method" => &mut self.cors_method,
            "authorization" => &mut self.authorization,
            "content-md5" => &mut self.content_md5,
            "content-type" => &mut self.content_type,
            "date" => &mut self.date,
            "if-match" => &mut self.if_match,
            "origin" => &mut self.origin,
            "prefer" => &mut self.prefer,
            "x-http-method" => &mut self.tunnelled_method,
            "x-ms-client-request-id" => &mut self.client_request_id,
            "x-ms-date" => &mut self.ms_date,
            "x-ms-offer-throughput" => &mut self.throughput,
            "x-ms-version" => &mut self.version,
            _ => return,
        };
        // A value that is not text stays present, so that a garbled `If-Match` fails rather than vanishes.
        *slot = Some(str::from_utf8(value).unwrap_or("?"));
    }
}
