//! Commands that create, change and drop indexes.

use orrery_core::value::{Record, Value};
use orrery_core::{CatalogEdit, Container, Reader};

use super::access::Access;
use super::call::Call;
use crate::changes::journal::{self, Entry};
use crate::collection::index::{self, ID_INDEX, IndexSpec, Kind};
use crate::collection::scan::Scan;
use crate::collection::write::check_indexable;
use crate::collection::{Collection, Namespace, define};
use crate::error::{Code, Error, Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::types::{Bson, array, count, record};

const MAX_INDEXES: usize = 64;

pub async fn create(call: &mut Call<'_>) -> Result<Record> {
    let (namespace, requests) = (call.namespace()?, call.arguments.required::<Vec<Record>>("indexes")?);
    // The one member is always a quorum.
    call.arguments.ignore(&["commitQuorum", "ignoreUnknownIndexOptions"]);
    call.arguments.finish()?;
    if requests.is_empty() {
        bail!(BadValue, "Must specify at least one index to create");
    }
    build(&mut call.access, &namespace, &requests).await
}

/// Adds the indexes that the collection lacks: all of them, or if one cannot be built, none.
pub async fn build(access: &mut Access<'_>, namespace: &Namespace, requests: &[Record]) -> Result<Record> {
    let is_in_transaction = access.is_in_transaction();
    access.read(|reader| check_existing_documents(reader, namespace, requests, is_in_transaction)).await?;
    let mut added = Vec::new();
    let built = access.alter(|catalog| {
        let is_new = define::ensure(catalog, namespace)?;
        let collection = Collection::get(catalog, namespace)?;
        added = missing(&collection, requests)?;
        let (before, after) = (collection.indexes.len(), collection.indexes.len() + added.len());
        let reply = record! { "numIndexesBefore": count(before), "numIndexesAfter": count(after) };
        if added.is_empty() {
            return Ok(reply.with("note", "all indexes already exist"));
        }
        change(catalog, &collection, "createIndexes", &added.iter().collect::<Vec<_>>(), IndexSpec::add_to)?;
        Ok(reply.with("createdCollectionAutomatically", is_new))
    });
    let result = built.await;
    if result.is_err() && !added.is_empty() {
        let undo = |catalog: &mut CatalogEdit<'_>| {
            let collection = Collection::get(catalog, namespace)?;
            change(catalog, &collection, "dropIndexes", &added.iter().collect::<Vec<_>>(), IndexSpec::remove_from)
        };
        access.alter(undo).await?;
    }
    result.map_err(|error| {
        match (error.code(), added.iter().map(|index| &index.kind).find(|kind| matches!(kind, Kind::Sphere(_)))) {
            (Code::DocumentValidationFailure, Some(_)) => error!(16755, "Index build failed: {error}"),
            _ => error,
        }
    })
}

fn check_existing_documents(
    reader: &Reader,
    namespace: &Namespace,
    requests: &[Record],
    is_in_transaction: bool,
) -> Result<()> {
    let Some(collection) = Collection::find(reader.catalog(), namespace)? else { return Ok(()) };
    let added = missing(&collection, requests)?;
    if is_in_transaction && !added.is_empty() && reader.stats(&collection.container)?.items > 0 {
        bail!(
            OperationNotSupportedInTransaction,
            "Cannot create new indexes on the existing collection {namespace} in a transaction"
        );
    }
    if added.iter().any(|index| index.fields.len() > 1 || matches!(index.kind, Kind::Hashed(_))) {
        for document in Scan::default().run(reader, &collection)?.0 {
            document?.item().map_or(Ok(()), |item| check_indexable(&added, item.body()))?;
        }
    }
    Ok(())
}

fn change(
    catalog: &mut CatalogEdit<'_>,
    collection: &Collection,
    event: &str,
    indexes: &[&IndexSpec],
    edit: fn(&IndexSpec, &mut Container),
) -> Result<()> {
    catalog.alter_container(&collection.container, |container| {
        indexes.iter().for_each(|index| edit(index, container));
        Ok::<_, Error>(())
    })?;
    let description = record! { "indexes": array(indexes.iter().map(|index| index.spec.clone())) };
    journal::append(catalog, Entry::about(event, &collection.container).describing(description));
    Ok(())
}

/// The requested indexes that do not exist yet. One that is like an existing index, but not the same, is an error.
pub fn missing(collection: &Collection, requests: &[Record]) -> Result<Vec<IndexSpec>> {
    let mut added: Vec<IndexSpec> = Vec::new();
    for request in requests {
        let new = IndexSpec::from_request(request.clone(), &collection.collation)?;
        if has_key(&new, &record! { "_id": 1 }) {
            if new.has("unique") || new.has("sparse") || new.has("partialFilterExpression") {
                bail!(InvalidIndexSpecificationOption, "That option is not valid for an _id index specification");
            }
            continue;
        }
        let is_text = |index: &IndexSpec| matches!(index.kind, Kind::Text(_));
        let is_alike =
            |old: &&IndexSpec| old.name == new.name || old.has_signature_of(&new) || is_text(old) && is_text(&new);
        match collection.indexes.iter().chain(&added).find(is_alike) {
            None => added.push(new),
            Some(old) if old.name == new.name && !old.has_signature_of(&new) => {
                bail!(
                    IndexKeySpecsConflict,
                    "An existing index has the same name as the requested index: {}",
                    Bson::Object(old.spec.view())
                )
            }
            Some(old) if old.name == new.name && old.has_options_of(&new) => {}
            Some(old) => bail!(
                IndexOptionsConflict,
                "Index already exists with a different name or options: {}",
                Bson::Object(old.spec.view())
            ),
        }
    }
    if collection.indexes.len() + added.len() > MAX_INDEXES {
        bail!(CannotCreateIndex, "add index fails, too many indexes for {}", collection.namespace());
    }
    Ok(added)
}

fn has_key(index: &IndexSpec, key: &Record) -> bool {
    Collation::SIMPLE.equal(Bson::Object(index.key.view()), Bson::Object(key.view()))
}

fn find<'a>(collection: &'a Collection, name_or_key: &Value) -> Result<&'a IndexSpec> {
    let mut found = collection.indexes.iter().filter(|index| match name_or_key {
        Value::Record(key) => has_key(index, key),
        name => name.as_str() == Some(&index.name),
    });
    match (found.next(), found.next(), name_or_key) {
        (Some(index), None, _) if index.name == ID_INDEX => {
            bail!(InvalidOptions, "cannot drop or change the _id index")
        }
        (Some(index), None, _) => Ok(index),
        (Some(_), Some(_), _) => bail!(181, "several indexes have that key; identify one by its name"),
        (None, _, Value::Record(key)) => {
            bail!(IndexNotFound, "can't find index with key: {}", Bson::Object(key.view()))
        }
        (None, _, name) => bail!(IndexNotFound, "index not found with name [{}]", name.as_str().unwrap_or_default()),
    }
}

pub async fn drop_indexes(call: &mut Call<'_>) -> Result<Record> {
    let (namespace, which) = (call.namespace()?, call.arguments.required::<Value>("index")?);
    call.arguments.finish()?;
    let drop = |catalog: &mut CatalogEdit<'_>| {
        let Some(collection) = Collection::find(catalog, &namespace)? else {
            bail!(NamespaceNotFound, "ns not found {namespace}")
        };
        let doomed = match &which {
            Value::String(name) if name == "*" => collection.indexes[1..].iter().collect(),
            Value::Sequence(names) => names.iter().map(|name| find(&collection, name)).collect::<Result<_>>()?,
            one => vec![find(&collection, one)?],
        };
        if !doomed.is_empty() {
            change(catalog, &collection, "dropIndexes", &doomed, IndexSpec::remove_from)?;
        }
        Ok(record! { "nIndexesWas": count(collection.indexes.len()) })
    };
    call.access.alter(drop).await
}

/// The `index` option of `collMod`. Returns the old and the new values.
pub fn modify(collection: &Collection, container: &mut Container, mut change: Arguments) -> Result<Record> {
    let Some(which) = change.take("name").or_else(|| change.take("keyPattern")) else {
        bail!(InvalidOptions, "Must specify either index name or key pattern.");
    };
    let old = find(collection, &which)?;
    let (mut spec, mut reply) = (old.spec.clone(), Record::new());
    if let Some(seconds) = change.take("expireAfterSeconds") {
        let seconds = index::check_life(&old.key, &seconds)?;
        reply.0.extend(old.spec.get("expireAfterSeconds").map(|old| ("expireAfterSeconds_old".into(), old.clone())));
        reply.push("expireAfterSeconds_new", seconds);
        spec.set("expireAfterSeconds", seconds);
    }
    if let Some(hidden) = change.optional::<bool>("hidden")?.filter(|hidden| *hidden != old.has("hidden")) {
        reply.0.extend(record! { "hidden_old": !hidden, "hidden_new": hidden });
        if hidden { spec.push("hidden", true) } else { drop(spec.remove("hidden")) }
    }
    change.finish()?;
    let new = IndexSpec::from_stored(spec)?;
    new.check_options()?;
    old.remove_from(container);
    new.add_to(container);
    Ok(reply)
}
