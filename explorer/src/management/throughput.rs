//! Reading and changing throughput, and splitting a range on demand.

use std::{str::FromStr, sync::Arc};

use orrery_core::{
    Catalog, Container, Database, Reader,
    throughput::{Mode, Policy, Throughput},
};
use orrery_net::http::Response;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Call, json};
use crate::{Error, Result};

/// What `?database=` and `&container=` name.
pub struct Subject {
    database: String,
    container: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    /// By default it stays as it is.
    mode: Option<Mode>,
    units: i64,
}

pub async fn answer(call: &mut Call<'_>, method: &str, path: &[&str]) -> Result<Response> {
    let (store, subject) = (&call.context.store, Subject::of(call)?);
    let budget = call.context.budget(&call.request.peer);
    match (method, path) {
        ("GET", ["throughput"]) => {}
        ("PUT", ["throughput"]) => {
            let Wanted { mode, units } = call.body().await?;
            let change = store.alter(&budget, |catalog| {
                let (database, container) = subject.find(catalog)?;
                let present = container.as_ref().map_or(database.throughput, |container| container.throughput);
                let wanted = Throughput::new(mode.unwrap_or(present.unwrap_or(Throughput::DEFAULT).mode), units);
                match container {
                    Some(container) => catalog.set_throughput(&container, wanted).map(drop),
                    None => catalog.set_database_throughput(&database.name, wanted),
                }
            });
            change.await?;
        }
        ("POST", ["split"]) => {
            let range = parameter(call, "range")?;
            let split = store.alter(&budget, |catalog| {
                let container = subject.find_container(catalog)?;
                let split = match range {
                    Some(range) => catalog.split_range(&container, range),
                    None => catalog.split_widest(&container),
                };
                split.map_err(Error::from)
            });
            let ranges: Vec<_> = split.await?.ranges.iter().map(|range| range.id).collect();
            return Ok(json(&json!({ "ranges": ranges })));
        }
        _ => return Err(Error::no_such_route()),
    }
    let describe = |reader: &Reader| {
        let (database, container) = subject.find(reader.catalog())?;
        offer(reader, store.governor().policy(), &database, container.as_deref())
    };
    Ok(json(&store.read(&store.budget(), describe).await?))
}

pub fn offer(reader: &Reader, policy: &Policy, database: &Database, container: Option<&Container>) -> Result<Json> {
    let owner = container.filter(|container| !container.shares_throughput);
    let provisioned = owner.map_or(database.throughput, |owner| owner.throughput).filter(|_| !policy.serverless);
    let (mode, shown) = match (provisioned, container) {
        _ if policy.serverless => (json!("serverless"), None),
        (None, None) => (json!("none"), None),
        (None, Some(_)) => (json!("default"), Some(Throughput::DEFAULT)),
        (Some(_), Some(container)) if container.shares_throughput => (json!("shared"), provisioned),
        (Some(own), _) => (json!(own.mode), provisioned),
    };
    let stored_bytes = reader.stored_bytes(database, owner)?;
    let partitions = container.map(|it| it.ranges.len()).or(shown.map(|shared| shared.needed_ranges(policy)));
    Ok(json!({
        "mode": mode,
        "units": shown.map(|shown| shown.units),
        "minimum": shown.map(|shown| shown.minimum(shown.mode, stored_bytes)),
        "step": shown.map(|shown| shown.mode.step()),
        "enforced": provisioned.is_some() && policy.throttles,
        "partitions": partitions.unwrap_or(0),
    }))
}

impl Subject {
    pub fn of(call: &Call<'_>) -> Result<Subject> {
        let database = parameter(call, "database")?.ok_or_else(|| Error::bad_request("add ?database=NAME"))?;
        Ok(Subject { database, container: parameter(call, "container")? })
    }

    fn find(&self, catalog: &Catalog) -> orrery_core::Result<(Arc<Database>, Option<Arc<Container>>)> {
        let database = catalog.database(&self.database)?;
        Ok((database.clone(), self.container.as_ref().map(|name| database.container(name).cloned()).transpose()?))
    }

    pub fn find_container(&self, catalog: &Catalog) -> Result<Arc<Container>> {
        self.find(catalog)?.1.ok_or_else(|| Error::bad_request("add &container=NAME"))
    }
}

pub fn parameter<T: FromStr>(call: &Call<'_>, name: &str) -> Result<Option<T>> {
    let query = call.request.head.uri.query().unwrap_or_default();
    let text = form_urlencoded::parse(query.as_bytes()).find(|(given, _)| given == name);
    text.map(|(_, text)| text.parse().map_err(|_| Error::bad_request(format!("{name} must be a whole number"))))
        .transpose()
}
