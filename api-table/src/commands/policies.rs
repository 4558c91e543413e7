//! A table's stored access policies. A shared access signature that names one can be changed or revoked through it.

use orrery_core::{Catalog, CatalogEdit, Container};

use super::Call;
use crate::auth::Action;
use crate::edm;
use crate::error::{Error, Result};
use crate::mapping::{annotation, find_table};
use crate::wire::reply::Reply;
use crate::wire::request::Request;
use crate::wire::xml::{self, AccessPolicy, SignedIdentifiers};

const ANNOTATION: &str = "table.policies";
const MAX_POLICIES: usize = 5;
const MAX_ID_CHARACTERS: usize = 64;

pub fn find(catalog: &Catalog, table: &str, id: &str) -> Option<AccessPolicy> {
    let identifiers = stored(find_table(catalog, table).ok()?).identifiers;
    Some(identifiers.into_iter().find(|identifier| identifier.id == id)?.access_policy.unwrap_or_default())
}

fn stored(table: &Container) -> SignedIdentifiers {
    annotation::read(&table.annotations, ANNOTATION)
}

pub fn get(call: &Call<'_>, table: &str) -> Result<Reply> {
    call.grant.allow(Action::ManagePolicies)?;
    Ok(xml::reply(&stored(find_table(&call.store.catalog(), table)?)))
}

pub async fn set(call: &Call<'_>, request: &Request<'_>, table: &str) -> Result<Reply> {
    call.grant.allow(Action::ManagePolicies)?;
    let mut policies: SignedIdentifiers = xml::parse(request.body)?;
    if policies.identifiers.len() > MAX_POLICIES {
        return Err(xml::invalid(format!("a table has {MAX_POLICIES} access policies at most")));
    }
    for identifier in &mut policies.identifiers {
        if !(1..=MAX_ID_CHARACTERS).contains(&identifier.id.chars().count()) {
            return Err(xml::invalid(format!("an Id takes 1 to {MAX_ID_CHARACTERS} characters")));
        }
        let policy = identifier.access_policy.take().map(normalized).transpose()?;
        identifier.access_policy = policy.filter(|policy| *policy != AccessPolicy::default());
    }
    let store = |catalog: &mut CatalogEdit<'_>| {
        let table = find_table(catalog, table)?.clone();
        catalog.alter_container(&table, |table| {
            annotation::write(&mut table.annotations, ANNOTATION, &policies);
            Ok::<_, Error>(())
        })
    };
    call.store.alter(call.budget, store).await?;
    Ok(Reply::no_content())
}

/// Without empty fields, and with times in the form that Azure gives back.
fn normalized(policy: AccessPolicy) -> Result<AccessPolicy> {
    let present = |field: Option<String>| field.filter(|text| !text.is_empty());
    let time = |text: String| match edm::parse_time(&text) {
        Some(time) => Ok(time.to_string()),
        None => Err(xml::invalid(format!("'{text}' is not a time"))),
    };
    let permission = present(policy.permission);
    if permission.as_ref().is_some_and(|letters| letters.contains(|letter| !"raud".contains(letter))) {
        return Err(xml::invalid("a table's permissions are r, a, u and d"));
    }
    let (start, expiry) = (present(policy.start).map(time).transpose()?, present(policy.expiry).map(time).transpose()?);
    Ok(AccessPolicy { start, expiry, permission })
}
