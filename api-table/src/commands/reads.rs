//! Reading one entity, and querying a table page by page.

use orrery_core::Reader;
use orrery_net::http::StatusCode;

use super::Call;
use crate::auth::EntityAction;
use crate::error::{Error, Result};
use crate::language::{Filter, plan};
use crate::mapping::keys::Identity;
use crate::mapping::{Entity, find_table};
use crate::wire::continuation;
use crate::wire::format::{Format, etag};
use crate::wire::reply::Reply;
use crate::wire::request::Request;
use crate::wire::resource::Keys;

/// A page ends with the entity that takes it past this size, whatever `$top` says.
const PAGE_BYTES: usize = 4 << 20;

fn filter_of(request: &Request<'_>) -> Result<Filter> {
    Filter::parse(request.parameters.get("$filter").unwrap_or(""))
}

pub async fn get(call: &Call<'_>, request: &Request<'_>, table: &str, keys: &Keys) -> Result<Reply> {
    call.grant.allow_entity(EntityAction::Read, table, Some(keys))?;
    let (format, filter) = (Format::of(request, &call.endpoint)?, filter_of(request)?);
    let read = |reader: &Reader| {
        let table = find_table(reader.catalog(), table)?;
        let identity = Identity::of(table, keys).map_err(|_| Error::resource_not_found())?;
        let item = reader.get(table, &identity.key)?;
        let entity = item.as_ref().map(|item| Entity::new(table, item)).filter(|entity| filter.matches(entity));
        let entity = entity.ok_or_else(Error::resource_not_found)?;
        let reply = Reply::new(StatusCode::OK).with_header("ETag", etag(entity.timestamp()));
        Ok(format.entity(reply, &table.name, &entity))
    };
    call.store.read(call.budget, read).await
}

pub async fn query(call: &Call<'_>, request: &Request<'_>, table: &str) -> Result<Reply> {
    call.grant.allow_entity(EntityAction::Read, table, None)?;
    let (format, filter) = (Format::of(request, &call.endpoint)?, call.grant.restrict(filter_of(request)?));
    let (start, page_size) = (continuation::next_entity(&request.parameters)?, request.page_size()?);
    let read = |reader: &Reader| {
        let table = find_table(reader.catalog(), table)?;
        let selection = reader.query(table, &plan(table, &filter, page_size), &start)?;
        let mut items = selection.items.filter(|item| Ok(filter.matches(&Entity::new(table, item))));

        let mut page = format.page(&table.name);
        for item in items.by_ref().take(page_size) {
            page.push_entity(&Entity::new(table, &item?));
            if page.len_bytes() >= PAGE_BYTES {
                break;
            }
        }
        Ok(match items.continuation()? {
            Some(next) => continuation::with_next_entity(page.finish(), &next),
            None => page.finish(),
        })
    };
    call.store.read(call.budget, read).await
}
