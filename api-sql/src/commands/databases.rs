//! Databases.

use orrery_core::Database;
use orrery_core::catalog::Annotations;
use orrery_net::http::{Method, StatusCode};

use super::Call;
use crate::error::{Error, Result};
use crate::resources::lookup::find_database;
use crate::resources::{Properties, offers, read_properties, with_system_properties};
use crate::wire::{Kind, Reply, Rid};

pub async fn handle(call: &Call<'_>) -> Result<Reply> {
    let catalog = call.store.catalog();
    match (&call.method, call.link.feed) {
        _ if call.lists() => {
            call.list(Kind::Databases, "", catalog.databases().map(|one| properties(one)).collect()).await
        }
        (&Method::POST, Some(_)) => create(call).await,
        (&Method::GET, None) => call.show(StatusCode::OK, &properties(find_database(&catalog, &call.link)?)),
        (&Method::DELETE, None) => delete(call).await,
        _ => Err(Error::not_allowed()),
    }
}

pub fn link(database: &Database) -> String {
    format!("dbs/{}/", Rid::database(database.id))
}

fn properties(database: &Database) -> Properties {
    let own = Properties::from_iter([("id".into(), database.name.as_str().into())]);
    with_system_properties(own, Rid::database(database.id), link(database), database.version, &["colls", "users"])
}

async fn create(call: &Call<'_>) -> Result<Reply> {
    let (name, _) = read_properties(call.body)?;
    let shared = offers::requested(&call.options)?;
    let database = call
        .store
        .alter(&call.budget, |catalog| catalog.create_shared_database(&name, Annotations::new(), shared))
        .await?;
    call.show(StatusCode::CREATED, &properties(&database))
}

async fn delete(call: &Call<'_>) -> Result<Reply> {
    let deletion = call.store.alter(&call.budget, |catalog| {
        let database = find_database(catalog, &call.link)?.clone();
        call.options.check_etag(&database.version.etag())?;
        catalog.drop_database(&database.name)?;
        Ok(Reply::empty(StatusCode::NO_CONTENT))
    });
    deletion.await
}
