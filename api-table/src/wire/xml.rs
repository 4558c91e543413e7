//! The two XML documents of the API: a table's stored access policies, and the service's properties.

use orrery_net::http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::reply::Reply;
use crate::error::{Code, Error, Result};

/// Both documents are small and shallow, and the parser passes over unknown elements at any depth.
const MAX_DOCUMENT_BYTES: usize = 64 << 10;

/// Reads a document. An empty body is an empty document.
pub fn parse<T: DeserializeOwned + Default>(body: &[u8]) -> Result<T> {
    match body.trim_ascii() {
        [] => Ok(T::default()),
        text if text.len() > MAX_DOCUMENT_BYTES => Err(invalid("it is larger than 64 KiB")),
        text => quick_xml::de::from_reader(text).map_err(invalid),
    }
}

pub fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidXmlDocument, format!("XML specified is not syntactically valid: {reason}."))
}

pub fn reply(document: &impl Serialize) -> Reply {
    let mut text = String::from(r#"<?xml version="1.0" encoding="utf-8"?>"#);
    quick_xml::se::to_writer(&mut text, document).expect("these documents have XML names and text values");
    Reply::new(StatusCode::OK).with_body("application/xml", text.into_bytes())
}

#[derive(Default, Serialize, Deserialize)]
pub struct SignedIdentifiers {
    #[serde(rename = "SignedIdentifier", default)]
    pub identifiers: Vec<SignedIdentifier>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct SignedIdentifier {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_policy: Option<AccessPolicy>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AccessPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission: Option<String>,
}

/// A section that is absent was never set, or in a request is to stay as it is.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct StorageServiceProperties {
    pub logging: Option<Logging>,
    pub hour_metrics: Option<Metrics>,
    pub minute_metrics: Option<Metrics>,
    pub cors: Option<Cors>,
}

impl StorageServiceProperties {
    pub fn all_off() -> Self {
        let metrics = Some(Metrics::default());
        Self {
            logging: Some(Logging::default()),
            hour_metrics: metrics.clone(),
            minute_metrics: metrics,
            cors: Some(Cors::default()),
        }
    }

    /// Each section from `self` if it has it, and otherwise from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            logging: self.logging.or(other.logging),
            hour_metrics: self.hour_metrics.or(other.hour_metrics),
            minute_metrics: self.minute_metrics.or(other.minute_metrics),
            cors: self.cors.or(other.cors),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Logging {
    pub version: Version,
    pub delete: bool,
    pub read: bool,
    pub write: bool,
    pub retention_policy: RetentionPolicy,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Metrics {
    pub version: Version,
    pub enabled: bool,
    #[serde(rename = "IncludeAPIs", skip_serializing_if = "Option::is_none")]
    pub include_apis: Option<bool>,
    pub retention_policy: RetentionPolicy,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Version(String);

impl Default for Version {
    fn default() -> Self {
        Self("1.0".into())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct RetentionPolicy {
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub days: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cors {
    #[serde(rename = "CorsRule", default)]
    pub rules: Vec<CorsRule>,
}

/// Each list is separated by commas.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct CorsRule {
    pub allowed_origins: String,
    pub allowed_methods: String,
    pub allowed_headers: String,
    pub exposed_headers: String,
    pub max_age_in_seconds: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct StorageServiceStats {
    pub geo_replication: GeoReplication,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct GeoReplication {
    pub status: &'static str,
    pub last_sync_time: String,
}
