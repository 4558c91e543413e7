//! Creating, listing and deleting tables.

use orrery_core::throughput::Throughput;
use orrery_core::value::{ValueCow, ValueRef};
use orrery_net::http::StatusCode;
use serde::Deserialize;

use super::Call;
use crate::auth::Action;
use crate::error::{Code, Error, Result};
use crate::language::{Filter, Properties};
use crate::mapping::{self, DATABASE, find_table};
use crate::wire::continuation;
use crate::wire::format::Format;
use crate::wire::reply::Reply;
use crate::wire::request::Request;
use crate::wire::resource::{Resource, escaped, table_path};

const MAX_NAME_CHARACTERS: usize = 254;

/// Cosmos DB's rules, which allow every name that Table Storage does. The Python SDK matches on these phrases.
pub fn check_name(name: &str) -> Result<()> {
    if name.contains(|c: char| matches!(c, '/' | '\\' | '#' | '?') || c.is_control()) {
        return Err(Error::new(Code::InvalidInput, "The table name contains an invalid character."));
    }
    if name.ends_with(' ') {
        return Err(Error::new(Code::InvalidInput, "Table name cannot end with a space."));
    }
    Ok(())
}

fn check_new_name(name: &str) -> Result<()> {
    check_name(name)?;
    if !(1..=MAX_NAME_CHARACTERS).contains(&name.chars().count()) {
        let message = format!("The input name is invalid. It takes 1 to {MAX_NAME_CHARACTERS} characters.");
        return Err(Error::new(Code::BadRequest, message));
    }
    match Resource::parse(&escaped(name).to_string()) {
        Ok(Resource::Entities(parsed)) if parsed == name && !matches!(name, "." | "..") => Ok(()),
        _ => Err(Error::new(Code::InvalidResourceName, format!("In a URL, '{name}' would not name a table."))),
    }
}

pub async fn create(call: &Call<'_>, request: &Request<'_>) -> Result<Reply> {
    #[derive(Deserialize)]
    struct NewTable {
        #[serde(rename = "TableName")]
        name: String,
    }

    call.grant.allow(Action::CreateTable)?;
    let format = Format::of(request, &call.endpoint)?;
    let NewTable { name } = serde_json::from_slice(request.json_body()?)
        .map_err(|error| Error::new(Code::InvalidInput, format!("The table is not valid: {error}.")))?;
    check_new_name(&name)?;
    let units = request.headers.throughput.map(str::parse).transpose();
    let units = units.map_err(|_| Error::new(Code::InvalidInput, "x-ms-offer-throughput must be a whole number."))?;
    let mut table = mapping::new_table(&name);
    table.throughput = units.map(Throughput::manual);
    let create = |catalog: &mut orrery_core::CatalogEdit<'_>| {
        if find_table(catalog, &name).is_ok() {
            return Err(Error::table_exists());
        }
        catalog.ensure_database(DATABASE)?;
        Ok(catalog.create_container(DATABASE, table.clone())?)
    };
    call.store.alter(call.budget, create).await?;
    let reply = Reply::created(request.preference(), |reply| format.table(reply, &name));
    Ok(reply.with_header("Location", call.endpoint.url_of(&table_path(&name))))
}

pub fn get(call: &Call<'_>, request: &Request<'_>, name: &str) -> Result<Reply> {
    call.grant.allow(Action::ListTables)?;
    let catalog = call.store.catalog();
    let table = find_table(&catalog, name).map_err(Error::about_resource)?;
    Ok(Format::of(request, &call.endpoint)?.table(Reply::new(StatusCode::OK), &table.name))
}

pub async fn delete(call: &Call<'_>, name: &str) -> Result<Reply> {
    call.grant.allow(Action::DeleteTable)?;
    let drop = |catalog: &mut orrery_core::CatalogEdit<'_>| -> Result<()> {
        let table = find_table(catalog, name)?.clone();
        Ok(catalog.drop_container(&table)?)
    };
    call.store.alter(call.budget, drop).await.map_err(Error::about_resource)?;
    Ok(Reply::no_content())
}

pub fn list(call: &Call<'_>, request: &Request<'_>) -> Result<Reply> {
    call.grant.allow(Action::ListTables)?;
    let filter = Filter::parse(request.parameters.get("$filter").unwrap_or(""))?;
    let (first, page_size) = (continuation::next_table(&request.parameters)?, request.page_size()?);
    let (catalog, format) = (call.store.catalog(), Format::of(request, &call.endpoint)?);
    let mut names = mapping::tables(&catalog)
        .map(|table| table.name.as_str())
        .filter(|name| name.as_bytes() >= first.as_slice() && filter.matches(&ListEntry(name)));

    let mut page = format.page("Tables");
    names.by_ref().take(page_size).for_each(|name| page.push_table(name));
    Ok(match names.next() {
        Some(next) => continuation::with_next_table(page.finish(), next),
        None => page.finish(),
    })
}

struct ListEntry<'a>(&'a str);

impl Properties for ListEntry<'_> {
    fn get(&self, name: &str) -> Option<ValueCow<'_>> {
        (name == "TableName").then(|| ValueRef::String(self.0).into())
    }
}
