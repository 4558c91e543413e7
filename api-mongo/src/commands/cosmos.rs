//! Cosmos DB's additions: `customAction`, the shard key as partition key, and request charges.

use orrery_core::catalog::Annotations;
use orrery_core::throughput::{Mode, Policy, Throughput};
use orrery_core::value::{Path, Record, Value};
use orrery_core::{CatalogEdit, Container, Reader};

use super::call::Call;
use super::indexes;
use crate::changes::{Follower, Token, from_timestamp};
use crate::collection::index::IndexSpec;
use crate::collection::{Collection, Namespace, check_database_name, define};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::path::FieldPath;
use crate::language::types::{AsBson, Bson, array, count, record};
use crate::mapping::{shown_path, stored_path};

fn requested_throughput(arguments: &mut Arguments) -> Result<Option<Throughput>> {
    let maximum = |settings| Arguments::new("autoScaleSettings", settings).required("maxThroughput");
    match (arguments.optional("offerThroughput")?, arguments.optional("autoScaleSettings")?) {
        (units, None) => Ok(units.map(Throughput::manual)),
        (None, Some(settings)) => Ok(Some(Throughput::autoscale(maximum(settings)?))),
        (Some(_), Some(_)) => bail!(BadValue, "Give either offerThroughput or autoScaleSettings, not both"),
    }
}

fn shown_throughput(throughput: Option<Throughput>) -> Record {
    match throughput {
        None => Record::new(),
        Some(Throughput { mode: Mode::Manual, units, .. }) => record! { "provisionedThroughput": count(units) },
        Some(Throughput { units, .. }) => record! { "autoScaleSettings": record! { "maxThroughput": count(units) } },
    }
}

/// As in Azure, though a collection without a shard key could be spread by `_id`.
fn check_shard_key(container: &Container, throughput: Option<Throughput>) -> Result<()> {
    let most = Policy::DEFAULT.range_units;
    if container.partition_key.is_empty() && throughput.is_some_and(|throughput| throughput.units > most) {
        bail!(BadValue, "A collection with more than {most} RU/s needs a shard key");
    }
    Ok(())
}

pub async fn custom_action(call: &mut Call<'_>) -> Result<Record> {
    let database = call.request.database;
    let action = call.request.subject.as_str().unwrap_or_default().to_owned();
    if let "CreateDatabase" | "UpdateDatabase" | "GetDatabase" = action.as_str() {
        let throughput = requested_throughput(&mut call.arguments)?;
        call.arguments.finish()?;
        return call.access.alter(|catalog| database_action(catalog, &action, database, throughput)).await;
    }
    if !matches!(action.as_str(), "CreateCollection" | "UpdateCollection" | "GetCollection" | "GetChangeStreamTokens") {
        bail!(CommandNotSupported, "customAction {} is not supported", call.request.subject.bson());
    }
    let namespace = Namespace::new(database, &call.arguments.required::<String>("collection")?);
    match action.as_str() {
        "CreateCollection" => create_collection(call, &namespace).await,
        "UpdateCollection" => update_collection(call, &namespace).await,
        "GetCollection" => {
            let is_serverless = call.access.store().governor().policy().serverless;
            call.access.read(|reader| describe_collection(reader, &namespace, is_serverless)).await
        }
        _ => {
            let start = call.arguments.take("startAtOperationTime");
            call.access.read(|reader| range_tokens(reader, &namespace, start.as_ref().bson())).await
        }
    }
}

fn database_action(
    catalog: &mut CatalogEdit<'_>,
    action: &str,
    name: &str,
    throughput: Option<Throughput>,
) -> Result<Record> {
    match (action, throughput) {
        ("GetDatabase", _) => {
            let shown = shown_throughput(catalog.database(name)?.throughput);
            return Ok(record! { "database": name }.into_iter().chain(shown).collect());
        }
        ("CreateDatabase", _) => {
            check_database_name(name)?;
            catalog.create_shared_database(name, Annotations::new(), throughput)?;
        }
        (_, None) => bail!(BadValue, "UpdateDatabase needs offerThroughput or autoScaleSettings"),
        (_, Some(throughput)) => catalog.set_database_throughput(name, throughput)?,
    }
    Ok(Record::new())
}

fn shard_key(name: &str) -> Result<Path> {
    FieldPath::checked(name).map(|path| stored_path(&path))
}

/// The list replaces a collection's indexes, so it must name the one on `_id`.
fn index_list(arguments: &mut Arguments) -> Result<Option<Vec<Record>>> {
    let indexes: Option<Vec<Record>> = arguments.optional("indexes")?;
    let is_on_id = |index: &Record| index.get("key").is_some_and(|key| key.view().get("_id").is_some());
    if indexes.as_ref().is_some_and(|indexes| !indexes.iter().any(is_on_id)) {
        bail!(BadValue, "'indexes' must include the index on _id");
    }
    Ok(indexes)
}

async fn create_collection(call: &mut Call<'_>, namespace: &Namespace) -> Result<Record> {
    let key = call.arguments.optional::<String>("shardKey")?.as_deref().map(shard_key).transpose()?;
    let (throughput, requests) = (requested_throughput(&mut call.arguments)?, index_list(&mut call.arguments)?);
    call.arguments.finish()?;
    let mut container = define::container(&namespace.name, Record::new(), key.into_iter().collect())?;
    check_shard_key(&container, throughput)?;
    container.throughput = throughput;
    let added = indexes::missing(&*Collection::of(&container.clone().into())?, &requests.unwrap_or_default())?;
    added.iter().for_each(|index| index.add_to(&mut container));
    call.access
        .alter(|catalog| define::create(catalog, &namespace.database, container.clone()))
        .await
        .map(|()| Record::new())
}

async fn update_collection(call: &mut Call<'_>, namespace: &Namespace) -> Result<Record> {
    let (throughput, requests) = (requested_throughput(&mut call.arguments)?, index_list(&mut call.arguments)?);
    call.arguments.finish()?;
    let update = call.access.alter(|catalog| {
        let collection = Collection::get(catalog, namespace)?;
        let wanted =
            requests.iter().flatten().map(|request| IndexSpec::from_request(request.clone(), &collection.collation));
        let wanted = wanted.collect::<Result<Vec<_>>>()?;
        let is_wanted = |old: &IndexSpec| {
            wanted.iter().any(|new| new.name == old.name && new.has_signature_of(old) && new.has_options_of(old))
        };
        let container = catalog.alter_container(&collection.container, |container| {
            collection.indexes[1..]
                .iter()
                .filter(|old| requests.is_some() && !is_wanted(old))
                .for_each(|old| old.remove_from(container));
            check_shard_key(container, throughput)
        })?;
        if let Some(throughput) = throughput {
            catalog.set_throughput(&container, throughput)?;
        }
        Ok(())
    });
    update.await?;
    if let Some(requests) = requests {
        indexes::build(&mut call.access, namespace, &requests).await?;
    }
    Ok(Record::new())
}

fn describe_collection(reader: &Reader, namespace: &Namespace, is_serverless: bool) -> Result<Record> {
    let container = &Collection::get(reader.catalog(), namespace)?.container;
    let mut reply = record! { "database": namespace.database.clone(), "collection": namespace.name.clone() };
    reply.0.extend(shown_throughput(container.own_throughput().filter(|_| !is_serverless)));
    let key: Record =
        container.partition_key.iter().map(|path| (shown_path(path).to_string(), "hashed".into())).collect();
    Ok(if key.is_empty() { reply } else { reply.with("shardKeyDefinition", key) })
}

/// One resume token for each range, so that several readers can share a collection's changes.
fn range_tokens(reader: &Reader, namespace: &Namespace, start: Bson<'_>) -> Result<Record> {
    let position = match start {
        Bson::Missing => Follower::present(reader),
        Bson::Timestamp(time) => Follower::position_at(from_timestamp(time), reader.catalog()),
        _ => bail!(TypeMismatch, "startAtOperationTime must be a timestamp"),
    };
    let collection = Collection::get(reader.catalog(), namespace)?;
    let tokens = collection.container.ranges.iter().map(|range| Token { range: Some(range.id), ..position }.to_value());
    Ok(record! { "resumeAfterTokens": array(tokens) })
}

pub async fn last_request_statistics(call: &mut Call<'_>) -> Result<Record> {
    let Some(last) = &call.client.last_request else {
        bail!(IllegalOperation, "This connection has made no request yet")
    };
    Ok(record! {
        "CommandName": last.command,
        "RequestCharge": last.charge,
        "RequestDurationInMilliSeconds": last.duration.as_millis() as i64,
    })
}

/// Any database can hold sharded collections.
pub async fn enable_sharding(call: &mut Call<'_>) -> Result<Record> {
    check_database_name(call.request.subject.as_str().unwrap_or_default()).map(|()| Record::new())
}

/// A partition key is fixed when its container is made, so this creates the collection.
pub async fn shard_collection(call: &mut Call<'_>) -> Result<Record> {
    let namespace = Namespace::parse(call.request.subject.as_str().unwrap_or_default())?;
    let key = match call.arguments.required::<Record>("key")?.0.as_slice() {
        [(name, Value::String(kind))] if kind == "hashed" => vec![shard_key(name)?],
        _ => bail!(BadValue, "The shard key must be one field, as {{field: \"hashed\"}}"),
    };
    call.arguments.ignore(&["numInitialChunks"]);
    call.arguments.finish()?;
    let shard = |catalog: &mut CatalogEdit<'_>| match Collection::find(catalog, &namespace)? {
        Some(existing) if existing.container.partition_key == key => Ok(()),
        Some(_) => bail!(NamespaceExists, "{namespace} exists with another shard key or none, which cannot be changed"),
        None => define::create(
            catalog,
            &namespace.database,
            define::container(&namespace.name, Record::new(), key.clone())?,
        ),
    };
    call.access.alter(shard).await.map(|()| record! { "collectionsharded": namespace.to_string() })
}
