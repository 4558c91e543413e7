//! The properties and statistics of the service. The CORS rules take effect; the settings for Azure's own logs and
//! metrics are only kept.

use std::time::SystemTime;

use orrery_core::{Catalog, CatalogEdit};
use orrery_net::http::StatusCode;

use super::Call;
use crate::auth::Action;
use crate::cors;
use crate::error::{Code, Error, Result};
use crate::mapping::annotation;
use crate::wire::reply::Reply;
use crate::wire::request::Request;
use crate::wire::xml::{self, Cors, GeoReplication, StorageServiceProperties, StorageServiceStats};

const ANNOTATION: &str = "table.service";
const MAX_CORS_RULES: usize = 5;
const MAX_RETENTION_DAYS: u32 = 365;
const CORS_METHODS: [&str; 8] = ["DELETE", "GET", "HEAD", "MERGE", "OPTIONS", "PATCH", "POST", "PUT"];

fn stored(catalog: &Catalog) -> StorageServiceProperties {
    annotation::read(&catalog.account().annotations, ANNOTATION)
}

pub fn cors_rules(catalog: &Catalog) -> Cors {
    stored(catalog).cors.unwrap_or_default()
}

pub fn get_properties(call: &Call<'_>) -> Result<Reply> {
    call.grant.allow(Action::ReadService)?;
    Ok(xml::reply(&stored(&call.store.catalog()).or(StorageServiceProperties::all_off())))
}

pub async fn set_properties(call: &Call<'_>, request: &Request<'_>) -> Result<Reply> {
    call.grant.allow(Action::WriteService)?;
    let sent = xml::parse(request.body)?;
    check(&sent)?;
    let store = |catalog: &mut CatalogEdit<'_>| {
        let properties = StorageServiceProperties::clone(&sent).or(stored(catalog));
        annotation::write(catalog.annotate_account(), ANNOTATION, &properties);
        Ok::<_, Error>(())
    };
    call.store.alter(call.budget, store).await?;
    Ok(Reply::new(StatusCode::ACCEPTED))
}

fn check(properties: &StorageServiceProperties) -> Result<()> {
    let invalid = |reason: String| Err(Error::new(Code::InvalidXmlNodeValue, reason));
    let metrics = [&properties.hour_metrics, &properties.minute_metrics].into_iter().flatten();
    let logging = properties.logging.iter().map(|logging| &logging.retention_policy);
    for retention in metrics.map(|metrics| &metrics.retention_policy).chain(logging) {
        if retention.enabled && !retention.days.is_some_and(|days| (1..=MAX_RETENTION_DAYS).contains(&days)) {
            return invalid(format!("A retention policy lasts 1 to {MAX_RETENTION_DAYS} days."));
        }
    }
    let rules = properties.cors.as_ref().map_or(&[][..], |cors| &cors.rules);
    if rules.len() > MAX_CORS_RULES {
        return Err(xml::invalid(format!("the service has {MAX_CORS_RULES} CORS rules at most")));
    }
    let mut methods = rules.iter().flat_map(|rule| cors::list(&rule.allowed_methods));
    match methods.find(|method| !CORS_METHODS.contains(method)) {
        Some(method) => invalid(format!("A CORS rule cannot allow the method '{method}'.")),
        None => Ok(()),
    }
}

/// The secondary endpoint serves the same store, so it never lags.
pub fn statistics(call: &Call<'_>) -> Result<Reply> {
    call.grant.allow(Action::ReadService)?;
    let geo_replication = GeoReplication { status: "live", last_sync_time: httpdate::fmt_http_date(SystemTime::now()) };
    Ok(xml::reply(&StorageServiceStats { geo_replication }))
}
