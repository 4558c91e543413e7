//! The conflicts feed: the writes that lost in a container whose application resolves conflicts itself.

use orrery_core::region::{Conflict, Endpoint, Operation};
use orrery_core::{Caller, Reader, Transaction};
use orrery_net::http::{Method, StatusCode};

use super::documents::Target;
use super::{Call, queries};
use crate::collection::{Collection, Extent};
use crate::error::{Error, Result};
use crate::mapping::Document;
use crate::resources::{Properties, text, with_system_properties};
use crate::wire::{Kind, Reply, Rid};

/// The feed shows the oldest conflicts that fit. Later ones appear as those are deleted.
const MAX_FEED_BYTES: usize = 32 << 20;
const PROPERTY_BYTES: usize = 2048;

pub async fn handle(call: &Call<'_>) -> Result<Reply> {
    let (collection, options) = (call.collection()?, &call.options);
    let key = options.partition_key().text.map(|text| collection.read_key(text)).transpose()?;
    let target = Target { collection, key };
    let (collection, extent) = (&*target.collection, target.extent(call)?);
    // Every region shows the same feed, so that none offers a conflict that has been dealt with.
    call.budget.caller().reading.ask_for_latest();
    match (&call.method, call.link.feed) {
        _ if call.lists() => {
            let is_scoped = options.partition_key().text.or(options.range_id().text).is_some();
            if options.wants_query() && !is_scoped && !options.cross_partition().is_true() {
                return Err(queries::crossing_disabled());
            }
            let listed = call.store.read(&call.budget, |reader| list(reader, collection, &extent)).await?;
            call.list(Kind::Conflicts, &collection.rid_header, listed).await
        }
        (&Method::GET, None) => {
            let conflict = call.store.read(&call.budget, |reader| find(call, reader, collection, &extent)).await?;
            call.show(StatusCode::OK, &properties(collection, &conflict))
        }
        (&Method::DELETE, None) => {
            call.store.regions().check_writable(call.budget.caller().endpoint)?;
            let budget = call.store.budget_for(Caller { endpoint: Endpoint::None, ..call.budget.caller().clone() });
            let remove = |transaction: &mut Transaction| {
                let conflict = find(call, transaction, collection, &extent)?;
                options.check_etag(text(&properties(collection, &conflict), "_etag"))?;
                Ok::<_, Error>(transaction.remove_conflict(&collection.container, &conflict)?)
            };
            call.store.transact(&budget, remove).await?;
            Ok(Reply::empty(StatusCode::NO_CONTENT))
        }
        _ => Err(Error::not_allowed()),
    }
}

/// A conflict that a merge procedure has yet to see is not the application's.
fn is_shown(collection: &Collection, extent: &Extent, conflict: &Conflict) -> bool {
    extent.contains(&conflict.item) && (conflict.is_set_aside || collection.definition.merge_procedure().is_none())
}

fn list(reader: &Reader, collection: &Collection, extent: &Extent) -> Result<Vec<Properties>> {
    let (mut listed, mut memory) = (Vec::new(), reader.budget().memory());
    for conflict in reader.conflicts(&collection.container)? {
        let conflict = conflict?;
        if !is_shown(collection, extent, &conflict) {
            continue;
        }
        let is_full = memory.used_bytes() > MAX_FEED_BYTES;
        if is_full || memory.grow(conflict.item.size_bytes() * 2 + PROPERTY_BYTES).is_err() && !listed.is_empty() {
            break;
        }
        listed.push(properties(collection, &conflict));
    }
    Ok(listed)
}

fn find(call: &Call<'_>, reader: &Reader, collection: &Collection, extent: &Extent) -> Result<Conflict> {
    let rid = Rid::parse(call.link.name(2)).filter(|rid| rid.at_level(2) == Some(collection.home.rid));
    let number = rid.and_then(Rid::child_number).ok_or_else(Error::not_found)?;
    let conflict = reader.conflict(&collection.container, number)?;
    conflict.filter(|conflict| is_shown(collection, extent, conflict)).ok_or_else(Error::not_found)
}

fn properties(Collection { home, .. }: &Collection, conflict: &Conflict) -> Properties {
    // The top bits of a conflict's number are the ones that mark its kind in a rid.
    let rid = home.rid.child(Kind::Conflicts, conflict.number());
    let operation = match conflict.operation {
        Operation::Create => "create",
        Operation::Replace => "replace",
        Operation::Delete => "delete",
    };
    let own = [
        ("id", rid.to_string()),
        ("resourceType", "document".into()),
        ("operationType", operation.into()),
        ("resourceId", home.rid.child(Kind::Documents, conflict.item.number()).to_string()),
        ("content", String::from_utf8_lossy(&Document::of(&conflict.item, home).to_json()).into()),
    ];
    let own = own.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    with_system_properties(own, rid, format!("{}conflicts/{rid}/", home.link), conflict.version(), &[])
}
