//! Inserting, replacing, merging and deleting an entity, alone or as one operation of a batch.

use std::sync::Arc;

use orrery_core::value::{Instant, Value};
use orrery_core::{Container, Item, Transaction};

use super::Call;
use crate::auth::EntityAction;
use crate::error::{Code, Error, Result};
use crate::mapping::keys::Identity;
use crate::mapping::{Change, Entity, find_table};
use crate::wire::entity::{Property, SentEntity};
use crate::wire::format::{Format, etag, parse_etag};
use crate::wire::reply::Reply;
use crate::wire::request::{Preference, Request, Verb};
use crate::wire::resource::{Keys, Resource, entity_path};

const MAX_KEY_CHARACTERS: usize = 1024;

pub async fn run(call: &Call<'_>, request: &Request<'_>, resource: Resource) -> Result<Reply> {
    let write = Write::parse(call, request, resource)?;
    let apply = |transaction: &mut Transaction| -> Result<_> {
        let table = write.find_table(transaction)?;
        let written = write.apply(transaction, &table)?;
        Ok((table, written))
    };
    let (table, written) = call.store.transact(call.budget, apply).await?;
    Ok(write.reply(call, &table, written.as_ref()))
}

/// A write that is well formed and permitted.
pub struct Write<'a> {
    pub table: String,
    pub keys: Keys,
    kind: Kind<'a>,
    properties: Vec<Property<'a>>,
}

enum Kind<'a> {
    Insert {
        preference: Option<Preference>,
        format: Format<'a>,
    },
    /// Without a precondition, a replace or a merge is an upsert.
    Replace(Option<IfMatch>),
    Merge(Option<IfMatch>),
    Delete(IfMatch),
}

#[derive(Clone, Copy)]
enum IfMatch {
    Any,
    Timestamp(Instant),
}

impl<'a> Write<'a> {
    pub fn parse(call: &'a Call<'_>, request: &'a Request<'_>, resource: Resource) -> Result<Self> {
        let if_match = request.headers.if_match.map(IfMatch::parse).transpose()?;
        let sent = || SentEntity::parse(request.json_body()?);
        let (table, keys, kind, properties) = match (resource, request.verb()?) {
            (Resource::Entities(table), Verb::Post) => {
                let SentEntity { partition_key, row_key, properties } = sent()?;
                let keys = Keys { partition: key_text(partition_key)?, row: key_text(row_key)? };
                let format = Format::of(request, &call.endpoint)?;
                (table, keys, Kind::Insert { preference: request.preference(), format }, properties)
            }
            (Resource::Entity(table, keys), Verb::Put) => (table, keys, Kind::Replace(if_match), sent()?.properties),
            (Resource::Entity(table, keys), Verb::Merge) => (table, keys, Kind::Merge(if_match), sent()?.properties),
            (Resource::Entity(table, keys), Verb::Delete) => {
                let missing = || Error::new(Code::MissingRequiredHeader, "A delete needs If-Match: an ETag, or *.");
                (table, keys, Kind::Delete(if_match.ok_or_else(missing)?), Vec::new())
            }
            _ => return Err(Error::unsupported_verb()),
        };
        let action = match kind {
            Kind::Insert { .. } => EntityAction::Insert,
            Kind::Replace(None) | Kind::Merge(None) => EntityAction::Upsert,
            Kind::Replace(Some(_)) | Kind::Merge(Some(_)) => EntityAction::Update,
            Kind::Delete(_) => EntityAction::Delete,
        };
        call.grant.allow_entity(action, &table, Some(&keys))?;
        Ok(Self { table, keys, kind, properties })
    }

    pub fn find_table(&self, transaction: &Transaction) -> Result<Arc<Container>> {
        find_table(transaction.catalog(), &self.table).cloned()
    }

    /// Returns the item that was stored; nothing for a delete.
    pub fn apply(&self, transaction: &mut Transaction, table: &Container) -> Result<Option<Item>> {
        let if_match = match self.kind {
            Kind::Insert { .. } => None,
            Kind::Replace(if_match) | Kind::Merge(if_match) => if_match,
            Kind::Delete(if_match) => Some(if_match),
        };
        let identity = Identity::of(table, &self.keys)
            .map_err(|misfit| if if_match.is_some() { Error::resource_not_found() } else { misfit })?;
        let stored = match self.kind {
            Kind::Insert { .. } => None,
            _ => transaction.get(table, &identity.key)?,
        };
        if let Some(if_match) = if_match {
            if_match.check(stored.as_ref())?;
        }

        let change = Change { table, identity: &identity, properties: &self.properties };
        let body = match (&self.kind, &stored) {
            (Kind::Delete(_), _) => return Ok(transaction.delete(table, &identity.key).map(|_| None)?),
            (Kind::Replace(_), Some(stored)) => change.replace(stored.body())?,
            (Kind::Merge(_), Some(stored)) => change.merge(stored.body())?,
            _ => {
                // Only new keys are checked: an item that another API gave a freer key stays within reach.
                check_new_key(&self.keys.partition)?;
                check_new_key(&self.keys.row)?;
                change.insert()?
            }
        };
        Ok(Some(match &stored {
            Some(stored) => transaction.replace(table, stored, body.record())?,
            None => transaction.insert(table, body.record())?,
        }))
    }

    pub fn reply(&self, call: &Call<'_>, table: &Container, written: Option<&Item>) -> Reply {
        let Some(entity) = written.map(|item| Entity::new(table, item)) else { return Reply::no_content() };
        let reply = match &self.kind {
            Kind::Insert { preference, format } => {
                let path = entity_path(&table.name, &self.keys.partition, &self.keys.row);
                Reply::created(*preference, |reply| format.entity(reply, &table.name, &entity))
                    .with_header("Location", call.endpoint.url_of(&path))
            }
            _ => Reply::no_content(),
        };
        reply.with_header("ETag", etag(entity.timestamp()))
    }
}

impl IfMatch {
    fn parse(header: &str) -> Result<Self> {
        if header.trim_matches('"') == "*" {
            return Ok(Self::Any);
        }
        let invalid = || Error::new(Code::InvalidInput, format!("The etag value '{header}' is not valid."));
        parse_etag(header).map(Self::Timestamp).ok_or_else(invalid)
    }

    fn check(self, stored: Option<&Item>) -> Result<()> {
        match (self, stored.ok_or_else(Error::resource_not_found)?) {
            (Self::Timestamp(expected), item) if item.version().time() != expected => {
                let message = "The update condition specified in the request was not satisfied.";
                Err(Error::new(Code::UpdateConditionNotSatisfied, message))
            }
            _ => Ok(()),
        }
    }
}

fn key_text(key: Option<Value>) -> Result<String> {
    match key {
        Some(Value::String(text)) => Ok(text.into()),
        Some(_) => Err(Error::new(Code::InvalidInput, "The PartitionKey and the RowKey must be strings.")),
        None => {
            Err(Error::new(Code::PropertiesNeedValue, "The values are not specified for all properties in the entity."))
        }
    }
}

fn check_new_key(key: &str) -> Result<()> {
    let problem = if key.contains(|c: char| matches!(c, '/' | '\\' | '#' | '?') || c.is_control()) {
        "hold /, \\, #, ? or a control character"
    } else if key.chars().count() > MAX_KEY_CHARACTERS {
        "be longer than 1024 characters"
    } else {
        return Ok(());
    };
    Err(Error::new(Code::OutOfRangeInput, format!("A PartitionKey or RowKey cannot {problem}.")))
}
