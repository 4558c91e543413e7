//! Containers, and the feed of their ranges.

use std::sync::Arc;

use orrery_core::Container;
use orrery_core::partition::HashRange;
use orrery_core::throughput::{Size, Sizes};
use orrery_core::value::Value;
use orrery_net::http::{Method, StatusCode};
use orrery_net::json;
use serde_json::json;

use super::Call;
use super::feeds::feed;
use crate::collection::Collection;
use crate::error::{Error, Result};
use crate::query::Page;
use crate::resources::definition::Definition;
use crate::resources::lookup::{find_container, find_database};
use crate::resources::{Json, Properties, offers, read_properties, with_system_properties};
use crate::wire::{Kind, Reply, Rid, header};

/// How many of a range's largest keys its statistics name.
const LARGEST_KEYS: usize = 3;

pub async fn handle(call: &Call<'_>) -> Result<Reply> {
    let catalog = call.store.catalog();
    match (&call.method, call.link.feed) {
        _ if call.lists() => {
            let database = find_database(&catalog, &call.link)?;
            let containers = database.containers().map(|one| Ok(properties(&*call.adapter.collection(one)?)));
            call.list(Kind::Containers, &Rid::database(database.id).text(), containers.collect::<Result<_>>()?).await
        }
        (&Method::POST, Some(_)) => create(call).await,
        (&Method::GET, None) => read(call, find_container(&catalog, &call.link)?).await,
        // In Direct mode, this is how a client asks how far a range has come.
        (&Method::HEAD, None) => {
            let collection = call.collection()?;
            let extent = collection.extent(None, &call.options)?;
            call.with_session(Reply::empty(StatusCode::OK), &collection, &extent).await
        }
        (&Method::PUT, None) => replace(call).await,
        (&Method::DELETE, None) => delete(call).await,
        _ => Err(Error::not_allowed()),
    }
}

fn properties(Collection { definition, home, container, .. }: &Collection) -> Properties {
    let feeds = ["docs", "sprocs", "triggers", "udfs", "conflicts"];
    with_system_properties(definition.properties.clone(), home.rid, home.link.clone(), container.version, &feeds)
}

fn show(call: &Call<'_>, status: StatusCode, container: &Arc<Container>) -> Result<Reply> {
    let collection = call.adapter.collection(container)?;
    let (database_name, _) = collection.name_header.split_once("/colls/").unwrap_or_default();
    let reply = call.show(status, &properties(&collection))?;
    Ok(reply.with(&header::OWNER_NAME, database_name).with(&header::OWNER_ID, Rid::database(container.database_id)))
}

async fn create(call: &Call<'_>) -> Result<Reply> {
    let (name, properties) = read_properties(call.body)?;
    let mut container = Definition::new(properties)?.create(&name)?;
    container.throughput = offers::requested(&call.options)?;
    let creation = call.store.alter(&call.budget, |catalog| {
        let database = find_database(catalog, &call.link)?.clone();
        Ok::<_, Error>(catalog.create_container(&database.name, container.clone())?)
    });
    show(call, StatusCode::CREATED, &creation.await?)
}

async fn read(call: &Call<'_>, container: &Arc<Container>) -> Result<Reply> {
    let mut reply = show(call, StatusCode::OK, container)?;
    if call.options.range_statistics().is_true() {
        let mut properties = properties(&*call.adapter.collection(container)?);
        properties.insert("statistics".into(), range_statistics(call, container).await?);
        reply = call.show(StatusCode::OK, &properties)?;
    }
    if !call.options.quota_info().is_true() {
        return Ok(reply);
    }
    let stats = call.store.read(&call.budget, |reader| reader.stats(container)).await?;
    let (items, kilobytes) = (stats.items, stats.bytes.div_ceil(1024));
    let ready = container.indexes.iter().filter(|index| index.is_ready()).count();
    Ok(reply
        .with(
            &header::USAGE,
            format_args!("documentsSize={kilobytes};documentsCount={items};collectionSize={kilobytes};"),
        )
        .with(
            &header::QUOTA,
            "functions=50;storedProcedures=100;triggers=100;documentsSize=-1;documentsCount=-1;collectionSize=-1;",
        )
        .with(&header::INDEX_PROGRESS, (100 * ready).checked_div(container.indexes.len()).unwrap_or(100)))
}

async fn range_statistics(call: &Call<'_>, container: &Container) -> Result<Json> {
    let statistics = call.store.read(&call.budget, |reader| {
        let container = reader.catalog().current(container)?;
        let Sizes { ranges, keys } = reader.sizes(container)?;
        let shown = |(range, size): (&HashRange, Size)| {
            let mut largest = Vec::new();
            for (key, size) in keys.iter().filter(|(key, _)| range.contains(key.hash())).take(LARGEST_KEYS) {
                let values = reader.key_values(container, key)?.unwrap_or_default();
                let values: Json = serde_json::from_str(&json::to_string(Value::Sequence(values).view()))?;
                largest.push(json!({"partitionKey": values, "sizeInKB": size.bytes.div_ceil(1024)}));
            }
            let (id, kilobytes) = (range.id.to_string(), size.bytes.div_ceil(1024));
            Ok(json!({"id": id, "documentCount": size.items, "sizeInKB": kilobytes, "partitionKeys": largest}))
        };
        container.ranges.iter().zip(ranges).map(shown).collect::<Result<Json>>()
    });
    statistics.await
}

/// Indexes for the new policy are built after the reply, while requests go on.
async fn replace(call: &Call<'_>) -> Result<Reply> {
    let (name, properties) = read_properties(call.body)?;
    let replacement = call.store.alter_without_waiting(&call.budget, |catalog| {
        let current = find_container(catalog, &call.link)?.clone();
        call.options.check_etag(&current.version.etag())?;
        if name != current.name {
            return Err(Error::bad_request("A container's id cannot be changed."));
        }
        let (old, new) = (Definition::of(&current)?, Definition::new(properties.clone())?);
        catalog.alter_container(&current, |container| new.replace(&old, container))
    });
    let (container, _builds) = replacement.await?;
    show(call, StatusCode::OK, &container)
}

async fn delete(call: &Call<'_>) -> Result<Reply> {
    let deletion = call.store.alter(&call.budget, |catalog| {
        let container = find_container(catalog, &call.link)?.clone();
        call.options.check_etag(&container.version.etag())?;
        catalog.drop_container(&container)?;
        Ok::<_, Error>(container)
    });
    let container = deletion.await?;
    let collection = call.adapter.collection(&container)?;
    call.adapter.collections.remove(&container.id);
    // SDKs forget a container's session by these.
    Ok(Reply::empty(StatusCode::NO_CONTENT)
        .with(&header::OWNER_NAME, &collection.name_header)
        .with(&header::OWNER_ID, &collection.rid_header))
}

/// The feed of ranges is also a change feed, whose ETag is the highest id so far. Clients read on until they get 304.
pub async fn ranges(call: &Call<'_>) -> Result<Reply> {
    let collection = call.collection()?;
    let Collection { container, home, rid_header, ranges, .. } = &*collection;
    let shown = |range: &HashRange| {
        let rid = home.rid.child(Kind::Ranges, u64::from(range.id) + 1);
        let own = [
            ("id", range.id.to_string().into()),
            ("minInclusive", hex::encode_upper(&range.start).into()),
            ("maxExclusive", hex::encode_upper(&range.end).into()),
            ("parents", range.parents.iter().map(ToString::to_string).collect()),
            ("ridPrefix", range.id.into()),
            ("throughputFraction", (1.0 / ranges.len() as f64).into()),
            ("status", "online".into()),
        ];
        let own = own.into_iter().map(|(name, value): (&str, Json)| (name.into(), value)).collect();
        with_system_properties(own, rid, format!("{}pkranges/{rid}/", home.link), container.version, &[])
    };
    if !call.lists() {
        let range = call.link.name(2).parse().ok().and_then(|id| collection.range(id)).ok_or_else(Error::not_found)?;
        return if call.method == Method::GET {
            call.show(StatusCode::OK, &shown(range))
        } else {
            Err(Error::not_allowed())
        };
    }
    let newest = ranges.iter().map(|range| range.id).max().unwrap_or(0);
    // The ETag holds the container's id, since a client may bring one from an earlier container of the same name.
    let known = call.options.if_none_match().text.and_then(|etag| etag.trim_matches('"').parse::<u64>().ok());
    let known = known.filter(|etag| etag >> 32 == u64::from(container.id)).map(|etag| etag as u32);
    let reply = if call.options.feed_mode().text.is_none() {
        call.list(Kind::Ranges, rid_header, ranges.iter().map(shown).collect()).await?
    } else if known.is_some_and(|known| known >= newest) {
        Reply::empty(StatusCode::NOT_MODIFIED)
    } else {
        let new: Vec<_> = ranges.iter().filter(|range| known.is_none_or(|known| range.id > known)).map(shown).collect();
        feed(Kind::Ranges, rid_header, |out| {
            Ok(serde_json::to_writer(out, &new).map(|()| Page { count: new.len(), continuation: None })?)
        })?
    };
    Ok(reply.with(&header::ETAG, format_args!("\"{}\"", u64::from(container.id) << 32 | u64::from(newest))))
}
