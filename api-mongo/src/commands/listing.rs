//! Commands that list and measure databases, collections and indexes.

use orrery_core::value::{Record, Value};
use orrery_core::{Database, Reader};

use super::call::Call;
use super::cursor::{self, Opening};
use crate::collection::scan::Scan;
use crate::collection::view::View;
use crate::collection::{self, Collection, Namespace, statistics};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::context::Context;
use crate::language::filter::Matcher;
use crate::language::types::{array, count, record};

/// Keeps the entries that pass the command's filter, and cuts them down to `short` fields under `nameOnly`.
fn selector(
    arguments: &mut Arguments,
    short: &'static [&str],
) -> Result<impl Fn(Vec<Record>) -> Result<Vec<Record>> + use<>> {
    let (matcher, names_only) =
        (Matcher::parse(&arguments.or_default("filter")?, &Context::default())?, arguments.flag("nameOnly")?);
    arguments.ignore(&["authorizedCollections", "authorizedDatabases"]);
    arguments.finish()?;
    Ok(move |entries: Vec<Record>| {
        let mut kept = Vec::new();
        for mut entry in entries {
            if matcher.matches((&entry).into())? {
                entry.0.retain(|(name, _)| !names_only || short.contains(&name.as_str()));
                kept.push(entry);
            }
        }
        Ok(kept)
    })
}

pub async fn list_collections(call: &mut Call<'_>) -> Result<Record> {
    let name = call.request.database;
    let opening = Opening::from_option(Namespace::new(name, "$cmd.listCollections"), &mut call.arguments, usize::MAX)?;
    let select = selector(&mut call.arguments, &["name", "type"])?;
    cursor::open_listing(call, &opening, |reader| {
        let Ok(database) = reader.catalog().database(name) else { return Ok(Vec::new()) };
        let collections = database.containers().map(|container| Ok(describe(&*Collection::of(container)?)));
        let views = View::list(database).map(|(name, options)| {
            Ok(record! {
                "name": name,
                "type": "view",
                "options": options.clone(),
                "info": record! { "readOnly": true },
            })
        });
        select(collections.chain(views).collect::<Result<_>>()?)
    })
    .await
}

fn describe(collection: &Collection) -> Record {
    let mut entry = record! {
        "name": collection.container.name.as_str(),
        "type": if collection.options.get("timeseries").is_some() { "timeseries" } else { "collection" },
        "options": collection.options.clone(),
        "info": record! { "readOnly": false, "uuid": collection::uuid(collection.container.id) },
    };
    let id_index = collection.indexes.first().filter(|index| !index.has("clustered"));
    entry.0.extend(id_index.map(|index| ("idIndex".into(), index.spec.clone().into())));
    entry
}

pub async fn list_indexes(call: &mut Call<'_>) -> Result<Record> {
    let opening = Opening::from_option(call.namespace()?, &mut call.arguments, usize::MAX)?;
    call.arguments.ignore(&["includeBuildUUIDs"]);
    call.arguments.finish()?;
    let list = |reader: &Reader| {
        Ok(Collection::get(reader.catalog(), &opening.namespace)?
            .indexes
            .iter()
            .map(|index| index.spec.clone())
            .collect())
    };
    cursor::open_listing(call, &opening, list).await
}

/// The numbers of documents and of their bytes.
fn measure(reader: &Reader, database: &Database) -> Result<(u64, u64)> {
    database.containers().try_fold((0, 0), |(documents, bytes), container| {
        let stats = reader.stats(container)?;
        Ok((documents + stats.items, bytes + stats.bytes))
    })
}

pub async fn list_databases(call: &mut Call<'_>) -> Result<Record> {
    let select = selector(&mut call.arguments, &["name"])?;
    let databases = call.access.read(|reader| {
        let describe = |database: &std::sync::Arc<Database>| {
            let (documents, bytes) = measure(reader, database)?;
            Ok(record! { "name": database.name.as_str(), "sizeOnDisk": bytes as i64, "empty": documents == 0 })
        };
        select(reader.catalog().databases().map(describe).collect::<Result<_>>()?)
    });
    let databases = databases.await?;
    let total = databases.iter().map(|entry| entry.get("sizeOnDisk")?.view().as_i64()).sum::<Option<i64>>();
    let mut reply = record! { "databases": array(databases) };
    reply.0.extend(total.into_iter().flat_map(|bytes| record! { "totalSize": bytes, "totalSizeMb": bytes >> 20 }));
    Ok(reply)
}

fn scale(arguments: &mut Arguments) -> Result<u64> {
    match arguments.optional::<i64>("scale")? {
        Some(..=0) => bail!(BadValue, "scale has to be >= 1"),
        scale => Ok(scale.unwrap_or(1) as u64),
    }
}

pub async fn collection_statistics(call: &mut Call<'_>) -> Result<Record> {
    let (namespace, scale) = (call.namespace()?, scale(&mut call.arguments)?);
    let sizes = call.access.read(|reader| match Collection::find(reader.catalog(), &namespace)? {
        Some(collection) => statistics::storage(reader, &collection, scale),
        None => {
            Ok(record! { "size": 0, "count": 0, "storageSize": 0, "nindexes": 0, "totalIndexSize": 0, "totalSize": 0 })
        }
    });
    Ok(record! { "ns": namespace.to_string() }.into_iter().chain(sizes.await?).collect())
}

pub async fn database_statistics(call: &mut Call<'_>) -> Result<Record> {
    let (name, scale) = (call.request.database, scale(&mut call.arguments)?);
    let statistics = call.access.read(|reader| {
        let database = reader.catalog().database(name).ok();
        let (documents, bytes) = database.map_or(Ok((0, 0)), |database| measure(reader, database))?;
        let collections = database
            .iter()
            .flat_map(|database| database.containers())
            .map(Collection::of)
            .collect::<Result<Vec<_>>>()?;
        let size = Value::F64(bytes as f64 / scale as f64);
        Ok(record! {
            "db": name,
            "collections": count(collections.len()),
            "views": count(database.map_or(0, |database| View::list(database).count())),
            "objects": count(documents),
            "avgObjSize": bytes as f64 / documents.max(1) as f64,
            "dataSize": size.clone(),
            "storageSize": size.clone(),
            "indexes": count(collections.iter().map(|collection| collection.indexes.len()).sum::<usize>()),
            "indexSize": 0.0,
            "totalSize": size,
            "scaleFactor": count(scale),
        })
    });
    statistics.await
}

/// Reads every document, which checks the store's checksums, and compares their number with the one that is kept.
pub async fn validate(call: &mut Call<'_>) -> Result<Record> {
    let namespace = call.namespace()?;
    if call.arguments.flag("full")? && call.arguments.flag("background")? {
        bail!(InvalidOptions, "Running the validate command with both background and full is not supported.");
    }
    let report = call.access.read(|reader| {
        let collection = Collection::get(reader.catalog(), &namespace)?;
        let read =
            Scan::default().run(reader, &collection)?.0.try_fold(0, |read, document| document.map(|_| read + 1))?;
        let kept = reader.count(&collection.container, None)?;
        Ok(record! {
            "ns": namespace.to_string(),
            "nrecords": count(read),
            "nIndexes": count(collection.indexes.len()),
            "valid": read == kept,
            "warnings": Vec::new(),
            "errors": array((read != kept).then(|| format!("{read} documents were read, but {kept} are counted"))),
        })
    });
    report.await
}
