//! A reply as the commands make it, before it is sent on its own or as a part of a batch.

use std::borrow::Cow;

use orrery_net::http::StatusCode;

use super::request::Preference;

pub struct Reply {
    pub status: StatusCode,
    /// Names keep Azure's letter case, by which SDKs find them in the parts of a batch.
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: StatusCode) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn no_content() -> Self {
        Self::new(StatusCode::NO_CONTENT)
    }

    /// The reply to a creation. `content` makes the body, unless the client prefers to go without.
    pub fn created(preference: Option<Preference>, content: impl FnOnce(Self) -> Self) -> Self {
        let created = Self::new(StatusCode::CREATED);
        match preference {
            // The Python SDK changes its result when it sees `Preference-Applied`, so it is never sent unasked.
            None => content(created),
            Some(Preference::Content) => content(created).with_header("Preference-Applied", "return-content"),
            Some(Preference::NoContent) => Self::no_content().with_header("Preference-Applied", "return-no-content"),
        }
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn with_body(self, content_type: impl Into<Cow<'static, str>>, body: Vec<u8>) -> Self {
        Self { body, ..self.with_header("Content-Type", content_type) }
    }
}
