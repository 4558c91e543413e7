//! Stored procedures, triggers, functions, users and permissions as resources. One set of handlers serves them all.

use orrery_core::catalog::Annotations;
use orrery_core::{Catalog, CatalogEdit};
use orrery_net::http::{Method, StatusCode};

use super::{Call, databases};
use crate::auth;
use crate::error::{Error, Result, substatus};
use crate::resources::children::{Child, Family, Permission, Script};
use crate::resources::lookup::{find_container, find_database};
use crate::resources::{Properties, read_properties, text};
use crate::wire::{Kind, Link, Reply, Rid};

pub async fn handle(call: &Call<'_>, kind: Kind) -> Result<Reply> {
    let catalog = call.store.catalog();
    let (family, annotations) = family(call, &catalog, kind)?;
    match (&call.method, call.link.feed) {
        _ if call.lists() => {
            let children = family.all(annotations)?.into_iter().map(|child| shown(call, kind, child.properties));
            call.list(kind, &family.owner.text(), children.collect::<Result<_>>()?).await
        }
        (&Method::GET, None) => {
            call.show(StatusCode::OK, &shown(call, kind, named(call, &family, annotations)?.properties)?)
        }
        (&Method::POST, Some(_)) | (&Method::PUT, None) => write(call, kind).await,
        (&Method::DELETE, None) => {
            call.store
                .alter(&call.budget, |catalog| edit(call, catalog, kind, |family, all| delete(call, family, all)))
                .await
        }
        _ => Err(Error::not_allowed()),
    }
}

/// The family that the link names, and the annotations that hold it.
fn family<'c>(call: &Call<'_>, catalog: &'c Catalog, kind: Kind) -> Result<(Family, &'c Annotations)> {
    if kind.owner() == Some(Kind::Containers) {
        let container = find_container(catalog, &call.link)?;
        let home = &call.collection()?.home;
        return Ok((Family { kind, owner: home.rid, owner_link: home.link.clone() }, &container.annotations));
    }
    let database = find_database(catalog, &call.link)?;
    let users = Family { kind: Kind::Users, owner: Rid::database(database.id), owner_link: databases::link(database) };
    if kind == Kind::Users {
        return Ok((users, &database.annotations));
    }
    let user = users.find(&database.annotations, call.link.name(1))?;
    Ok((
        user.ok_or_else(|| Error::not_found().with_substatus(substatus::OWNER_MISSING))?.permissions()?,
        &database.annotations,
    ))
}

fn edit<T>(
    call: &Call<'_>,
    catalog: &mut CatalogEdit<'_>,
    kind: Kind,
    change: impl FnOnce(&Family, &mut Annotations) -> Result<T>,
) -> Result<T> {
    let (family, annotations) = family(call, catalog, kind)?;
    let mut changed = annotations.clone();
    let result = change(&family, &mut changed)?;
    if kind.owner() == Some(Kind::Containers) {
        let container = find_container(catalog, &call.link)?.clone();
        catalog.alter_container(&container, |container| {
            container.annotations = changed;
            Ok::<_, Error>(())
        })?;
    } else {
        let database = find_database(catalog, &call.link)?.clone();
        *catalog.annotate_database(&database.name)? = changed;
    }
    Ok(result)
}

fn named(call: &Call<'_>, family: &Family, annotations: &Annotations) -> Result<Child> {
    let child = family.find(annotations, call.link.name(call.link.steps.len() - 1))?.ok_or_else(Error::not_found)?;
    call.options.check_etag(text(&child.properties, "_etag"))?;
    Ok(child)
}

/// Each reading of a permission gives a new token.
fn shown(call: &Call<'_>, kind: Kind, mut properties: Properties) -> Result<Properties> {
    if kind == Kind::Permissions {
        let token = auth::issue_token(
            &call.adapter.context.account,
            call.credential,
            text(&properties, "_rid"),
            &call.options,
        )?;
        properties.insert("_token".into(), token.into());
    }
    Ok(properties)
}

async fn write(call: &Call<'_>, kind: Kind) -> Result<Reply> {
    let (id, properties) = read_properties(call.body)?;
    match kind {
        Kind::Users => {}
        Kind::Permissions => _ = Link::parse(&Permission::read(&properties)?.resource)?,
        // As in Azure, a script is compiled only when it is run.
        _ => _ = Script::read(kind, &properties)?,
    }
    let change = |family: &Family, annotations: &mut Annotations| {
        let replaced = match call.link.feed {
            None => Some(named(call, family, annotations)?),
            Some(_) if call.options.is_upsert().is_true() => family.find(annotations, &id)?,
            Some(_) => None,
        };
        let written = family.write(annotations, replaced.as_ref(), properties.clone(), call.store.clock().next())?;
        call.show(if replaced.is_some() { StatusCode::OK } else { StatusCode::CREATED }, &shown(call, kind, written)?)
    };
    call.store.alter(&call.budget, |catalog| edit(call, catalog, kind, change)).await
}

fn delete(call: &Call<'_>, family: &Family, annotations: &mut Annotations) -> Result<Reply> {
    let child = named(call, family, annotations)?;
    if family.kind == Kind::Users {
        child.permissions()?.all(annotations)?.iter().for_each(|permission| permission.remove(annotations));
    }
    child.remove(annotations);
    Ok(Reply::empty(StatusCode::NO_CONTENT))
}
