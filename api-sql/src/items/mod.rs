//! The operations on one item. Single requests, batches and scripts all come through here.

mod patch;

use orrery_core::catalog::Order;
use orrery_core::identity::ID;
use orrery_core::query::{Position, Query};
use orrery_core::value::Encoded;
use orrery_core::{Item, Key, Reader, Transaction};
use orrery_net::http::StatusCode;
use orrery_net::json;
pub use patch::Patch;

use crate::collection::{Collection, Extent, PartitionKey, key_mismatch};
use crate::error::{Error, Result};
use crate::mapping;
use crate::resources::definition::invalid_ttl;
use crate::wire::{Link, Rid, etag_matches};

#[derive(Clone, Copy)]
pub enum ItemName<'a> {
    Id(&'a str),
    /// From the item's rid.
    Number(u64),
}

impl<'a> ItemName<'a> {
    pub fn in_link(link: &'a Link<'_>) -> ItemName<'a> {
        let number = link.has_rids().then(|| Rid::parse(link.name(2))?.child_number()).flatten();
        number.map_or(ItemName::Id(link.name(2)), ItemName::Number)
    }
}

pub enum Action<'a> {
    Create(Encoded),
    Upsert(Encoded),
    Read(ItemName<'a>),
    Replace(ItemName<'a>, Encoded),
    /// For a caller that may not write under any other id.
    ReplaceKeepingId(ItemName<'a>, Encoded),
    Patch(ItemName<'a>, Patch),
    Delete(ItemName<'a>),
}

pub struct Operation<'a> {
    pub action: Action<'a>,
    pub key: Option<&'a PartitionKey>,
    pub if_match: Option<&'a str>,
    pub if_none_match: Option<&'a str>,
}

pub struct Outcome {
    pub status: StatusCode,
    /// What was read, written or deleted.
    pub item: Item,
}

impl Outcome {
    pub fn shows_item(&self) -> bool {
        !matches!(self.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
    }
}

impl Operation<'_> {
    pub fn apply(&self, transaction: &mut Transaction, collection: &Collection) -> Result<Outcome> {
        let (status, item) = match &self.action {
            Action::Read(name) => return self.read(transaction, collection, *name),
            Action::Create(body) => {
                let refuse = |current: Option<&Item>| current.map_or(Ok(()), |_| Err(Error::exists()));
                (StatusCode::CREATED, self.put(transaction, collection, body, refuse)?)
            }
            Action::Upsert(body) => return self.upsert(transaction, collection, body),
            Action::Replace(name, body) | Action::ReplaceKeepingId(name, body) => {
                let current = self.current(transaction, collection, *name)?;
                if matches!(self.action, Action::ReplaceKeepingId(..)) && body.record().get(ID) != Some(current.id()) {
                    return Err(Error::forbidden("A resource token for one item cannot change that item's id."));
                }
                let kept = mapping::keeping_types(current.body(), body);
                (StatusCode::OK, self.overwrite(transaction, collection, &current, kept.as_ref().unwrap_or(body))?)
            }
            Action::Patch(name, patch) => {
                let current = self.current(transaction, collection, *name)?;
                let body = patch.apply(&current, collection)?;
                check_ttl(collection, &body)?;
                (StatusCode::OK, transaction.replace(&collection.container, &current, body.record())?)
            }
            Action::Delete(name) => {
                let current = self.current(transaction, collection, *name)?;
                transaction.delete(&collection.container, &current.key())?;
                (StatusCode::NO_CONTENT, current)
            }
        };
        Ok(Outcome { status, item })
    }

    pub fn read(&self, reader: &Reader, collection: &Collection, name: ItemName<'_>) -> Result<Outcome> {
        let item = self.find(reader, collection, name)?;
        let is_known = self.if_none_match.is_some_and(|known| etag_matches(known, &item.version().etag()));
        Ok(Outcome { status: if is_known { StatusCode::NOT_MODIFIED } else { StatusCode::OK }, item })
    }

    fn find(&self, reader: &Reader, collection: &Collection, name: ItemName<'_>) -> Result<Item> {
        let key =
            self.key.ok_or_else(|| Error::bad_request("PartitionKey value must be supplied for this operation."))?;
        let item = match name {
            ItemName::Id(id) => match collection.item_key(key, id)? {
                Some(key) if matches!(self.action, Action::Read(_)) => reader.get(&collection.container, &key)?,
                Some(key) => reader.get_to_change(&collection.container, &key)?,
                None => None,
            },
            ItemName::Number(_) if key.0.len() != collection.key_paths.len() => return Err(key_mismatch()),
            ItemName::Number(number) => find_by_number(reader, collection, &collection.extent_of(key)?, number)?,
        };
        item.ok_or_else(Error::not_found)
    }

    /// The item that a write is to change, if it meets the request's conditions.
    fn current(&self, reader: &Reader, collection: &Collection, name: ItemName<'_>) -> Result<Item> {
        let item = self.find(reader, collection, name)?;
        self.check_version(&item)?;
        Ok(item)
    }

    fn check_version(&self, item: &Item) -> Result<()> {
        let matches = |wanted| etag_matches(wanted, &item.version().etag());
        let holds = self.if_match.is_none_or(matches) && !self.if_none_match.is_some_and(matches);
        if holds { Ok(()) } else { Err(Error::precondition_failed()) }
    }

    fn put(
        &self,
        transaction: &mut Transaction,
        collection: &Collection,
        body: &Encoded,
        allow: impl FnOnce(Option<&Item>) -> Result<()>,
    ) -> Result<Item> {
        check_ttl(collection, body)?;
        let mut named = None;
        match self.key {
            Some(key) => {
                collection.check_key(key, body.record())?;
                named = collection.container.schema.is_some().then(|| collection.extent_of(key)).transpose()?;
            }
            None => collection.key_of(body.record()).check_size()?,
        }
        let check = |key: &Key, current: Option<&Item>| match named.and_then(|extent| extent.partition) {
            Some(partition) if partition.bytes() != key.partition_bytes() => Err(key_mismatch()),
            // Another API may have made an item under an id that this one would not give.
            _ if current.is_none() => mapping::check_id(body.record()).and_then(|()| allow(None)),
            _ => allow(current),
        };
        transaction.put_if(&collection.container, body.record(), check)
    }

    fn upsert(&self, transaction: &mut Transaction, collection: &Collection, body: &Encoded) -> Result<Outcome> {
        let (mut status, mut kept) = (StatusCode::CREATED, None);
        let written = self.put(transaction, collection, body, |current| {
            let Some(current) = current else { return Ok(()) };
            self.check_version(current)?;
            (status, kept) = (StatusCode::OK, mapping::keeping_types(current.body(), body));
            // The write is called off, to be made again with the stored types.
            if kept.is_some() { Err(Error::exists()) } else { Ok(()) }
        });
        let item = match kept {
            Some(body) => transaction.put(&collection.container, body.record())?,
            None => written?,
        };
        Ok(Outcome { status, item })
    }

    /// A replacement may have another id, and then takes the item's place under that.
    fn overwrite(
        &self,
        transaction: &mut Transaction,
        collection: &Collection,
        current: &Item,
        body: &Encoded,
    ) -> Result<Item> {
        let is_other = |found: &Item| found.number() != current.number();
        let item = self.put(transaction, collection, body, |found| match found {
            Some(found) if is_other(found) => Err(Error::exists()),
            _ => Ok(()),
        })?;
        if item.key_bytes() != current.key_bytes() {
            transaction.delete(&collection.container, &current.key())?;
        }
        Ok(item)
    }
}

/// Where items do not expire, `ttl` is a property like any other.
fn check_ttl(collection: &Collection, body: &Encoded) -> Result<()> {
    let own_life = collection.container.expiry.after_write.as_ref().and_then(|life| body.record().get(&life.field));
    match own_life
        .filter(|ttl| !ttl.as_i64().is_some_and(|seconds| seconds == -1 || (1..=i32::MAX.into()).contains(&seconds)))
    {
        Some(invalid) => Err(invalid_ttl(json::to_string(invalid))),
        None => Ok(()),
    }
}

/// Only a container in insertion order keeps its items by number. In another, the partition is searched.
fn find_by_number(reader: &Reader, collection: &Collection, extent: &Extent, number: u64) -> Result<Option<Item>> {
    let container = &collection.container;
    if container.order == Order::Insertion {
        return Ok(reader.get_by_number(container, number)?.filter(|item| extent.contains(item)));
    }
    let mut items = reader.query(container, &extent.restrict(Query::default(), None), &Position::default())?.items;
    Ok(items.find(|item| item.as_ref().ok().is_none_or(|item| item.number() == number)).transpose()?)
}
