//! A reply, before a codec frames it.

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

use orrery_net::http::{HeaderName, StatusCode};
use orrery_net::json;

use crate::error::Error;

/// The names of reply headers.
pub mod header {
    use orrery_net::http::HeaderName;

    macro_rules! names {
        ($($constant:ident = $name:literal,)*) => {$(pub static $constant: HeaderName = HeaderName::from_static($name);)*};
    }

    names! {
        ACTIVITY_ID = "x-ms-activity-id",
        CHARGE = "x-ms-request-charge",
        CONTINUATION = "x-ms-continuation",
        ETAG = "etag",
        INDEX_METRICS = "x-ms-cosmos-index-utilization",
        INDEX_PROGRESS = "x-ms-documentdb-collection-index-transformation-progress",
        ITEM_COUNT = "x-ms-item-count",
        LSN = "lsn",
        MINIMUM_THROUGHPUT = "x-ms-cosmos-min-throughput",
        OWNER_ID = "x-ms-content-path",
        OWNER_NAME = "x-ms-alt-content-path",
        QUERY_METRICS = "x-ms-documentdb-query-metrics",
        QUOTA = "x-ms-resource-quota",
        RANGE_ID = "x-ms-documentdb-partitionkeyrangeid",
        RETRY_AFTER = "x-ms-retry-after-ms",
        SCRIPT_LOG = "x-ms-documentdb-script-log-results",
        SESSION_TOKEN = "x-ms-session-token",
        SUBSTATUS = "x-ms-substatus",
        USAGE = "x-ms-resource-usage",
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
    /// All header values share one buffer, which saves an allocation for each.
    pub(super) values: Vec<u8>,
    pub(super) headers: Vec<(&'static HeaderName, Range<usize>)>,
}

impl Reply {
    pub fn new(status: StatusCode, body: impl Into<Vec<u8>>) -> Reply {
        Reply { status, body: body.into(), values: Vec::with_capacity(256), headers: Vec::with_capacity(10) }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Reply {
        Reply::new(StatusCode::OK, body)
    }

    pub fn empty(status: StatusCode) -> Reply {
        Reply::new(status, Vec::new())
    }

    /// `write` appends the value, which must be printable ASCII.
    #[inline]
    pub fn write_header(&mut self, name: &'static HeaderName, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.values.len();
        write(&mut self.values);
        self.headers.push((name, start..self.values.len()));
    }

    #[inline]
    pub fn set_text(&mut self, name: &'static HeaderName, value: &str) {
        self.write_header(name, |out| out.extend_from_slice(value.as_bytes()));
    }

    pub fn with(mut self, name: &'static HeaderName, value: impl Display) -> Reply {
        self.write_header(name, |out| write!(out, "{value}").expect("writing to memory succeeds"));
        self
    }

    pub fn with_optional(self, name: &'static HeaderName, value: Option<impl Display>) -> Reply {
        value.into_iter().fold(self, |reply, value| reply.with(name, value))
    }

    pub fn set_charge(&mut self, units: f64) {
        self.write_header(&header::CHARGE, |out| json::write(orrery_core::value::ValueRef::F64(units), out));
    }

    pub fn header(&self, name: &HeaderName) -> Option<&str> {
        let (_, range) = self.headers.iter().find(|(set, _)| *set == name)?;
        str::from_utf8(&self.values[range.clone()]).ok()
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Reply {
        let substatus = Some(error.substatus()).filter(|substatus| *substatus != 0);
        Reply::new(error.status(), error.body())
            .with_optional(&header::SUBSTATUS, substatus)
            .with_optional(&header::RETRY_AFTER, error.retry_after_ms())
    }
}
