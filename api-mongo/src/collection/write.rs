//! Writes single documents inside a core transaction, with MongoDB's rules and its words for what goes wrong.

use std::sync::Arc;

use orrery_core::query::{Hint, Position, Query};
use orrery_core::value::{Record, RecordRef, Text, Value, ValueRef};
use orrery_core::{Container, Item, Key, Stamp, Transaction};

use super::define::VALIDATOR;
use super::index::{ID_INDEX, IndexSpec, Kind};
use super::{Cap, Collection};
use crate::error::{Error, Result, bail, error};
use crate::language::collation::Collation;
use crate::language::document::Document;
use crate::language::filter::{Matcher, Schema};
use crate::language::path::FieldPath;
use crate::language::types::{Bson, record};
use crate::language::update::{Circumstances, Update};
use crate::{changes, mapping};

/// An item that was written, and the version that it had before.
pub struct Touched {
    pub container: Arc<Container>,
    pub key: Key,
    pub before: Option<Stamp>,
}

pub struct Writer<'a> {
    pub transaction: &'a mut Transaction,
    /// A multi-statement transaction keeps track of what it writes.
    touched: Option<&'a mut Vec<Touched>>,
    /// By how much the writes so far have grown the collection, for its cap.
    grown_bytes: i64,
}

impl<'a> Writer<'a> {
    pub fn new(transaction: &'a mut Transaction, touched: Option<&'a mut Vec<Touched>>) -> Writer<'a> {
        Writer { transaction, touched, grown_bytes: 0 }
    }

    pub fn insert(&mut self, collection: &Collection, body: RecordRef<'_>) -> Result<Item> {
        if collection
            .cap
            .is_some_and(|cap| ValueRef::Record(body).size_bytes() as u64 > cap.bytes + size_of::<Value>() as u64)
        {
            bail!(BadValue, "object to insert exceeds cappedMaxSize");
        }
        check_indexable(&collection.indexes, body)?;
        check_shard_key(collection, body)?;
        let item =
            self.transaction.insert(&collection.container, body).map_err(|cause| explain(cause, collection, body))?;
        self.track(collection, None, Some(&item));
        if let Some(cap) = collection.cap {
            self.trim(collection, cap)?;
        }
        Ok(item)
    }

    /// Applies an update to a document that a scan found. Returns the new version, unless nothing changed.
    pub fn update(
        &mut self,
        collection: &Collection,
        document: &Document,
        update: &Update,
        matcher: &Matcher,
    ) -> Result<Option<Item>> {
        let position = if update.is_positional() { matcher.matched_position(document.root())? } else { None };
        let updated = update.apply(document.clone(), Circumstances { is_insert: false, position })?;
        let item = self.replace(collection, document, updated)?;
        if let Some(note) = item.as_ref().and_then(|_| changes::note(update)) {
            self.transaction.note(note.as_bytes());
        }
        Ok(item)
    }

    pub fn replace(
        &mut self,
        collection: &Collection,
        document: &Document,
        mut updated: Record,
    ) -> Result<Option<Item>> {
        let previous = stored(document);
        keep_id(document.root().get("_id"), &mut updated)?;
        let body = mapping::store(updated, Some(previous.body()))?;
        let body = body.record();
        if body == previous.body() {
            return Ok(None);
        }
        check_indexable(&collection.indexes, body)?;
        let item =
            self.transaction.put_if(&collection.container, body, |key, _| match key.bytes() == previous.key_bytes() {
                true => Ok(()),
                false => Err(Refusal::KeyChanged),
            });
        let item = item.map_err(|refusal| match refusal {
            Refusal::KeyChanged => error!(ImmutableField, "Performing an update would modify the immutable shard key"),
            Refusal::Core(cause) => explain(cause, collection, body),
        })?;
        self.track(collection, Some(previous), Some(&item));
        Ok(Some(item))
    }

    /// Inserts what an update makes of its own filter.
    pub fn upsert(&mut self, collection: &Collection, update: &Update, matcher: &Matcher) -> Result<Item> {
        let seed = update.seed(&matcher.filter)?;
        let id = seed.get("_id").cloned();
        let mut document = update.apply(seed.into(), Circumstances { is_insert: true, position: None })?;
        keep_id(id.as_ref().map(Value::view), &mut document)?;
        self.insert_record(collection, document)
    }

    pub fn insert_record(&mut self, collection: &Collection, mut document: Record) -> Result<Item> {
        if document.get("_id").is_none() && collection.container.schema.is_none() {
            document.push("_id", mapping::new_id());
        }
        self.insert(collection, mapping::store(document, None)?.record())
    }

    pub fn delete(&mut self, collection: &Collection, document: &Document) -> Result<()> {
        let deleted = self.transaction.delete(&collection.container, &stored(document).key())?;
        self.track(collection, deleted.as_ref(), None);
        Ok(())
    }

    fn track(&mut self, collection: &Collection, before: Option<&Item>, after: Option<&Item>) {
        let size = |item: Option<&Item>| item.map_or(0, |item| item.size_bytes() as i64);
        self.grown_bytes += size(after) - size(before);
        if let Some((touched, item)) = self.touched.as_mut().zip(before.or(after)) {
            touched.push(Touched {
                container: collection.container.clone(),
                key: item.key(),
                before: before.map(Item::version),
            });
        }
    }

    /// Deletes the oldest documents of a capped collection until it fits.
    fn trim(&mut self, collection: &Collection, cap: Cap) -> Result<()> {
        if self.touched.is_some() {
            bail!(OperationNotSupportedInTransaction, "Writes in transactions are not allowed on capped collections.");
        }
        let container = &collection.container;
        // Two inserts that each saw room for one more must not both commit, so each rewrites the same receipt.
        let token = format!("mongo.cap.{}", container.id);
        self.transaction.receipt(token.as_bytes())?;
        self.transaction.keep_receipt(token.as_bytes(), &rand::random::<u64>().to_le_bytes());
        let stored_bytes = self.transaction.stats(container)?.bytes;
        let oldest_first = Query { hint: Some(Hint::Scan), ..Query::default() };
        let mut oldest = self.transaction.query(container, &oldest_first, &Position::default())?.items;
        for documents in (2..=self.transaction.count(container, None)?).rev() {
            if documents <= cap.documents && stored_bytes.saturating_add_signed(self.grown_bytes) <= cap.bytes {
                break;
            }
            let Some(item) = oldest.next().transpose()? else { break };
            self.delete(collection, &item.into())?;
        }
        Ok(())
    }
}

enum Refusal {
    KeyChanged,
    Core(orrery_core::Error),
}

impl From<orrery_core::Error> for Refusal {
    fn from(cause: orrery_core::Error) -> Refusal {
        Refusal::Core(cause)
    }
}

fn stored(document: &Document) -> &Item {
    document.item().expect("a scan gives stored items")
}

fn keep_id(id: Option<ValueRef<'_>>, updated: &mut Record) -> Result<()> {
    match (id, updated.get_mut("_id")) {
        (None, _) => {}
        (Some(id), Some(new)) if Collation::SIMPLE.equal(id, &*new) => *new = id.into(),
        _ => bail!(ImmutableField, "Performing an update on the path '_id' would modify the immutable field '_id'"),
    }
    Ok(())
}

/// Cosmos DB wants the shard key in every document of a collection that was sharded through this API.
fn check_shard_key(collection: &Collection, body: RecordRef<'_>) -> Result<()> {
    let container = &collection.container;
    match container.partition_key.iter().find(|path| path.get(body).is_none()) {
        Some(path) if container.annotations.contains_key(super::OPTIONS) => {
            bail!(ShardKeyNotFound, "document does not contain shard key at '{}'", mapping::shown_path(path))
        }
        _ => Ok(()),
    }
}

/// MongoDB's limits on arrays in indexes. The core itself could index such documents.
pub fn check_indexable(indexes: &[IndexSpec], body: RecordRef<'_>) -> Result<()> {
    fn first_array<'p>(path: &'p FieldPath, body: RecordRef<'_>) -> Option<&'p [Text]> {
        let head = body.get(&mapping::stored_name(path.head()));
        let values = [head].into_iter().chain(path.tail().iter().scan(head, |value, step| {
            *value = value.and_then(|value| value.get(step));
            Some(*value)
        }));
        values.into_iter().position(|value| value.is_some_and(|it| it.as_sequence().is_some())).map(|at| &path.0[..=at])
    }
    for index in indexes {
        match &index.kind {
            Kind::Hashed(path) if first_array(path, body).is_some() => {
                bail!(16766, "Error: hashed indexes do not currently support array values")
            }
            Kind::Ordered if index.fields.len() > 1 => {
                let mut arrays = index.fields.iter().filter_map(|(path, _)| first_array(path, body));
                if let Some((first, other)) =
                    arrays.next().and_then(|first| Some((first, arrays.find(|it| *it != first)?)))
                {
                    bail!(
                        CannotIndexParallelArrays,
                        "cannot index parallel arrays [{}] [{}]",
                        other.join("."),
                        first.join(".")
                    );
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Adds to the core's error what MongoDB's clients expect to be told of the document.
fn explain(cause: orrery_core::Error, collection: &Collection, body: RecordRef<'_>) -> Error {
    let document = mapping::show_body(body);
    let named = |name: &str| collection.index_behind(name);
    let at = |(path, _): &(FieldPath, bool)| path.get((&document).into()).map(Value::from).unwrap_or_default();
    match &cause {
        orrery_core::Error::ItemExists if let Some(index) = named(ID_INDEX) => {
            duplicate(collection, index, index.fields.iter().map(at))
        }
        orrery_core::Error::UniqueViolation { index, values } if let Some(index) = named(index) => match index
            .collated_name()
        {
            Some(_) => duplicate(collection, index, index.fields.iter().map(at)),
            None => duplicate(collection, index, values.iter().map(|value| mapping::show(value.view()).into_value())),
        },
        orrery_core::Error::RuleViolation { rule, reason } => match named(rule).map(|index| &index.kind) {
            Some(Kind::Sphere(_)) => error!(16755, "{reason}"),
            Some(Kind::Text(_)) => error!(17262, "language override unsupported: {reason}"),
            _ => {
                let id = document.get("_id").cloned().unwrap_or_default();
                let details = validator_details(collection, &document).filter(|_| rule == VALIDATOR);
                let details = details.unwrap_or_else(|| record! { "rule": rule.as_str(), "reason": reason.as_str() });
                Error::from(cause).with("errInfo", record! { "failingDocumentId": id, "details": details })
            }
        },
        _ => cause.into(),
    }
}

/// Which rules of the collection's `$jsonSchema` the document breaks.
fn validator_details(collection: &Collection, document: &Record) -> Option<Record> {
    let schema = Schema::parse(&collection.options.get(VALIDATOR)?.view().get("$jsonSchema")?.to_value()).ok()?;
    let objections =
        schema.objections(ValueRef::Record(document.view())).ok().filter(|objections| !objections.is_empty())?;
    Some(record! { "operatorName": "$jsonSchema", "schemaRulesNotSatisfied": objections })
}

fn duplicate(collection: &Collection, index: &IndexSpec, values: impl Iterator<Item = Value>) -> Error {
    let key: Record = index.key.iter().map(|(name, _)| name).zip(values).collect();
    let (namespace, name, shown) = (collection.namespace(), &index.name, Bson::Object(key.view()));
    let error =
        error!(DuplicateKey, "E11000 duplicate key error collection: {namespace} index: {name} dup key: {shown}");
    error.with("keyPattern", index.key.clone()).with("keyValue", key)
}
