//! The database or container that a link names, by name or by rid.

use std::sync::Arc;

use orrery_core::{Catalog, Container, Database};

use crate::error::{Error, Result, substatus};
use crate::wire::{Kind, Link, Rid};

/// A resource that is absent has no substatus; one whose owner is absent has.
fn absent(link: &Link<'_>, steps: usize, cause: orrery_core::Error) -> Error {
    let is_target = link.steps.len() == steps && link.feed.is_none();
    Error::from(cause).with_substatus(if is_target { 0 } else { substatus::OWNER_MISSING })
}

pub fn find_database<'c>(catalog: &'c Catalog, link: &Link<'_>) -> Result<&'c Arc<Database>> {
    let by_rid = || catalog.database_by_id(Rid::parse(link.name(0)).filter(|_| link.has_rids())?.database_id()?);
    catalog.database(link.name(0)).or_else(|cause| by_rid().ok_or_else(|| absent(link, 1, cause)))
}

pub fn find_container<'c>(catalog: &'c Catalog, link: &Link<'_>) -> Result<&'c Arc<Container>> {
    let Some((Kind::Containers, name)) = link.steps.get(1) else { return Err(Error::not_found()) };
    let database = find_database(catalog, link)?;
    let by_rid =
        || catalog.container_by_id(Rid::parse(name)?.container_id()?).filter(|found| found.database_id == database.id);
    database.container(name).or_else(|cause| by_rid().ok_or_else(|| absent(link, 2, cause)))
}
