//! The catalog, queries and items, through the adapters themselves.

use std::sync::Arc;
use std::time::Instant;

use orrery_core::catalog::Order;
use orrery_core::{Container, Reader};
use orrery_net::Api;
use orrery_net::http::{Response, StatusCode};
use orrery_net::language::{Language, Statement};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::{Call, json as reply};
use crate::{Error, Result};

const MAX_PAGE_SIZE: usize = 1_000;

/// Everything that the tree shows.
pub async fn catalog(call: &Call<'_>) -> Result<Response> {
    let store = &call.context.store;
    let read = |reader: &Reader| {
        let databases = reader.catalog().databases().map(|database| {
            let containers = database.containers().map(|container| describe(reader, container));
            Ok(json!({ "name": database.name, "containers": containers.collect::<Result<Vec<_>>>()? }))
        });
        databases.collect::<Result<Vec<_>>>()
    };
    let databases = store.read(&store.budget(), read).await?;
    let languages: Vec<_> = call.languages().iter().map(|(api, _)| api.name()).collect();
    Ok(reply(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "readOnly": call.is_read_only(),
        "languages": languages,
        "databases": databases,
    })))
}

fn describe(reader: &Reader, container: &Container) -> Result<Json> {
    let stats = reader.stats(container)?;
    let holds = match container.order {
        Order::Token => "rows",
        Order::Key => "entities",
        Order::Insertion if stats.edges == 0 => "documents",
        Order::Insertion => "graph",
    };
    Ok(json!({
        "name": container.name,
        "holds": holds,
        "partitionKey": container.partition_key.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "items": stats.items,
        "bytes": stats.bytes,
    }))
}

#[derive(Serialize)]
struct Answer {
    results: Vec<Box<RawValue>>,
    charge: f64,
    milliseconds: f64,
    continuation: Option<String>,
    notes: Vec<String>,
}

pub async fn query(call: &mut Call<'_>, api: &str) -> Result<Response> {
    let language = call.language(api.parse().map_err(Error::bad_request)?)?;
    let statement: Statement = call.body().await?;
    if !(1..=MAX_PAGE_SIZE).contains(&statement.page_size) {
        return Err(Error::bad_request(format!("pageSize must be from 1 to {MAX_PAGE_SIZE}")));
    }
    let started = Instant::now();
    let page = language.run(&statement, &call.request.peer).await.map_err(Error::bad_request)?;
    let milliseconds = started.elapsed().as_secs_f64() * 1e3;
    let results = page.results.into_iter().map(raw).collect::<Result<_>>()?;
    Ok(reply(&Answer {
        results,
        charge: page.charge,
        milliseconds,
        continuation: page.continuation,
        notes: page.notes,
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ItemName {
    database: String,
    container: String,
    partition_key: Box<RawValue>,
    id: String,
}

#[derive(Serialize)]
struct View {
    api: &'static str,
    item: Option<Box<RawValue>>,
    /// Why the API cannot show it.
    message: Option<String>,
}

/// One item as each API shows it, from one snapshot.
pub async fn views(call: &mut Call<'_>) -> Result<Response> {
    let name: ItemName = call.body().await?;
    let (finder, languages) = (call.language(Api::Sql)?, call.languages());
    let read = |reader: &Reader| {
        let container = reader.catalog().container(&name.database, &name.container)?;
        let item = finder.find(reader, container, name.partition_key.get(), &name.id).map_err(Error::bad_request)?;
        let item = item.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "no item has this id and partition key"))?;
        let views = languages.iter().map(|(api, language)| match language.show(reader, container, &item) {
            Ok(shown) => Ok(View { api: api.name(), item: Some(raw(shown)?), message: None }),
            Err(message) => Ok(View { api: api.name(), item: None, message: Some(message) }),
        });
        views.collect::<Result<Vec<_>>>()
    };
    let budget = call.context.store.budget();
    // An adapter turns the core's errors into text, so a read that had to move to a thread could not be run again.
    budget.expect_long();
    Ok(reply(&call.context.store.read(&budget, read).await?))
}

/// What start-up prints for each API, with the present primary key.
pub fn connections(call: &Call<'_>) -> Result<Response> {
    if call.is_read_only() {
        return Err(Error::new(StatusCode::FORBIDDEN, "a read-only key cannot read connection strings"));
    }
    let services = call.services.read();
    let connections = services.iter().map(|service| {
        let invitation =
            (service.invitation)().map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        Ok(json!({ "api": service.api.name(), "lines": invitation.hint.lines().collect::<Vec<_>>() }))
    });
    Ok(reply(&connections.collect::<Result<Vec<_>>>()?))
}

fn raw(text: String) -> Result<Box<RawValue>> {
    RawValue::from_string(text).map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

impl Call<'_> {
    fn languages(&self) -> Vec<(Api, Arc<dyn Language>)> {
        self.services.read().iter().map(|service| (service.api, service.language.clone())).collect()
    }

    fn language(&self, wanted: Api) -> Result<Arc<dyn Language>> {
        let found = self.languages().into_iter().find(|(api, _)| *api == wanted);
        let absent = || Error::new(StatusCode::NOT_FOUND, format!("the console has no {wanted} queries"));
        found.map(|(_, language)| language).ok_or_else(absent)
    }

    fn is_read_only(&self) -> bool {
        self.request.peer.credential().is_none_or(orrery_net::Credential::is_read_only)
    }
}
