//! The request headers that have a meaning. They are sorted out in one pass, and parsed where they are used.

use std::str::FromStr;

use crate::error::{Error, Result};

/// Parts of user agents.
pub const PYTHON_SDK: &str = "python-cosmos";
pub const JAVA_SDK: &str = "azsdk-java-cosmos";
pub const JAVASCRIPT_SDK: &str = "azure-cosmos-js";

/// One header, with its name for error messages.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    name: &'static str,
    pub text: Option<&'a str>,
}

impl Header<'_> {
    pub fn is_true(self) -> bool {
        self.is("true")
    }

    pub fn is(self, value: &str) -> bool {
        self.text.is_some_and(|text| text.eq_ignore_ascii_case(value))
    }

    pub fn parse<T: FromStr>(self) -> Result<Option<T>> {
        self.text.map(|text| text.parse().map_err(|_| self.invalid())).transpose()
    }

    pub fn invalid(self) -> Error {
        let value: String = self.text.unwrap_or_default().chars().take(200).collect();
        Error::bad_request(format!("The value '{value}' specified for the header '{}' is invalid.", self.name))
    }
}

macro_rules! options {
    ($($field:ident = $name:literal,)*) => {
        #[derive(Default)]
        pub struct Options<'a> { $($field: Option<&'a str>,)* }

        impl<'a> Options<'a> {
            /// `name` is in lower case. An empty value counts as none.
            #[inline]
            pub fn set(&mut self, name: &str, value: &'a str) {
                match name {
                    _ if value.is_empty() => {}
                    $($name => self.$field = Some(value),)*
                    _ => {}
                }
            }

            $(pub fn $field(&self) -> Header<'a> {
                Header { name: $name, text: self.$field }
            })*
        }
    };
}

options! {
    authorization = "authorization",
    ms_date = "x-ms-date",
    date = "date",
    host = "host",
    user_agent = "user-agent",
    content_type = "content-type",
    prefer = "prefer",
    if_match = "if-match",
    if_none_match = "if-none-match",
    if_modified_since = "if-modified-since",
    consistency = "x-ms-consistency-level",
    session_token = "x-ms-session-token",
    throughput_bucket = "x-ms-cosmos-throughput-bucket",
    intended_container = "x-ms-cosmos-intended-collection-rid",
    resolved_container = "x-ms-documentdb-collection-rid",

    partition_key = "x-ms-documentdb-partitionkey",
    range_id = "x-ms-documentdb-partitionkeyrangeid",
    start_hash = "x-ms-start-epk",
    end_hash = "x-ms-end-epk",

    is_upsert = "x-ms-documentdb-is-upsert",
    pre_triggers = "x-ms-documentdb-pre-trigger-include",
    post_triggers = "x-ms-documentdb-post-trigger-include",
    script_logging = "x-ms-documentdb-script-enable-logging",
    is_batch = "x-ms-cosmos-is-batch-request",
    batch_atomic = "x-ms-cosmos-batch-atomic",
    batch_continues = "x-ms-cosmos-batch-continue-on-error",

    is_query = "x-ms-documentdb-isquery",
    is_plan = "x-ms-cosmos-is-query-plan-request",
    query_features = "x-ms-cosmos-supported-query-features",
    cross_partition = "x-ms-documentdb-query-enablecrosspartition",
    sdk_capabilities = "x-ms-cosmos-sdk-supportedcapabilities",
    page_size = "x-ms-max-item-count",
    continuation = "x-ms-continuation",
    query_metrics = "x-ms-documentdb-populatequerymetrics",
    index_metrics = "x-ms-cosmos-populateindexmetrics",
    index_metrics_v2 = "x-ms-cosmos-populateindexmetrics-v2",
    feed_mode = "a-im",
    feed_format = "x-ms-cosmos-changefeed-wire-format-version",

    throughput = "x-ms-offer-throughput",
    autoscale = "x-ms-cosmos-offer-autopilot-settings",
    to_autoscale = "x-ms-cosmos-migrate-offer-to-autopilot",
    to_manual = "x-ms-cosmos-migrate-offer-to-manual-throughput",
    quota_info = "x-ms-documentdb-populatequotainfo",
    range_statistics = "x-ms-documentdb-populatepartitionstatistics",
    token_seconds = "x-ms-documentdb-expiry-seconds",
}

impl Options<'_> {
    pub fn wants_query(&self) -> bool {
        self.is_query().is_true() || self.content_type.is_some_and(|kind| kind.starts_with("application/query+json"))
    }

    pub fn is_from(&self, sdk: &str) -> bool {
        self.user_agent().text.is_some_and(|agent| agent.contains(sdk))
    }

    pub fn wants_no_body(&self) -> bool {
        self.prefer().text.is_some_and(|preference| preference.contains("return=minimal"))
    }

    /// Fails unless `If-Match`, if it was sent, names this version.
    pub fn check_etag(&self, etag: &str) -> Result<()> {
        if self.if_match.is_none_or(|wanted| etag_matches(wanted, etag)) {
            Ok(())
        } else {
            Err(Error::precondition_failed())
        }
    }
}

/// Some clients drop the quotes.
pub fn etag_matches(wanted: &str, etag: &str) -> bool {
    wanted == "*" || wanted.trim_matches('"') == etag.trim_matches('"')
}
