//! Requests on a container's items: routing, and the operations on one item.

use std::sync::Arc;

use orrery_core::query::{Position, Query};
use orrery_core::{Committed, Transaction};
use orrery_net::http::{Method, StatusCode};

use super::{Call, batch, change_feed, lines, plans, queries, scripting};
use crate::collection::{Collection, Extent, PartitionKey, key_mismatch};
use crate::error::{Error, Result};
use crate::items::{Action, ItemName, Operation, Outcome, Patch};
use crate::mapping::{Document, read_body, write_etag};
use crate::wire::{Kind, Reply, header};

/// How many items each commit of a deletion by partition key removes.
const DELETED_AT_ONCE: usize = 1_000;

/// A request's container, and the partition key that it names.
pub struct Target {
    pub collection: Arc<Collection>,
    pub key: Option<PartitionKey>,
}

impl Target {
    pub fn extent(&self, call: &Call<'_>) -> Result<Extent> {
        self.collection.extent(self.key.as_ref(), &call.options)
    }

    /// The key of a request that works within one logical partition.
    pub fn whole_key(&self) -> Result<&PartitionKey> {
        let key = self
            .key
            .as_ref()
            .ok_or_else(|| Error::bad_request("PartitionKey value must be supplied for this operation."))?;
        if key.0.len() == self.collection.key_paths.len() { Ok(key) } else { Err(key_mismatch()) }
    }
}

pub async fn handle(call: &Call<'_>) -> Result<Reply> {
    let collection = call.collection()?;
    collection.named_hashes(&call.options)?;
    let key = call.options.partition_key().text.map(|text| collection.read_key(text)).transpose()?;
    let target = Target { collection, key };
    let reply = route(call, &target).await.unwrap_or_else(Reply::from);
    if reply.header(&header::OWNER_ID).is_some() {
        return Ok(reply);
    }
    // A refusal has a session token too, since it also tells the client something of the data.
    call.with_session(reply, &target.collection, &target.extent(call).unwrap_or_default()).await
}

/// The order of these tests is the protocol's, as some clients set several of the headers at once.
async fn route(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let options = &call.options;
    call.join_session(target)?;
    match (&call.method, call.link.feed, call.link.kind()) {
        (&Method::GET, None, Some(Kind::Documents)) => read(call, target).await,
        (&Method::POST, None, Some(Kind::Procedures)) => Box::pin(scripting::run_procedure(call, target)).await,
        (&Method::POST, None, Some(Kind::Operations)) if call.link.name(2) == "partitionkeydelete" => {
            Box::pin(delete_partition(call, target)).await
        }
        (_, _, Some(Kind::Operations)) => Err(Error::not_allowed()),
        (&Method::GET, ..) if options.feed_mode().text.is_some() => Box::pin(change_feed::read(call, target)).await,
        (&Method::POST, Some(_), _) if options.is_plan().is_true() => Box::pin(plans::answer(call, target)).await,
        (&Method::POST, Some(_), _) if options.is_batch().is_true() => Box::pin(batch::run(call, target)).await,
        _ if call.lists() => Box::pin(queries::answer(call, target)).await,
        _ if names_triggers(call) => Box::pin(scripting::write_with_triggers(call, target)).await,
        (&Method::POST, Some(_), _) if options.content_type().is(lines::CONTENT_TYPE) => {
            Box::pin(lines::write(call, target)).await
        }
        _ => {
            let operation = operation(call, target, action(call, target, call.body)?);
            let apply = |transaction: &mut Transaction| operation.apply(transaction, &target.collection);
            let (outcome, committed) = call.store.transact_logged(&call.budget, apply).await?;
            Ok(written(call, &target.collection, &outcome, &committed))
        }
    }
}

fn names_triggers(call: &Call<'_>) -> bool {
    call.options.pre_triggers().text.or(call.options.post_triggers().text).is_some()
}

/// For a write that would otherwise pass them over.
pub fn check_no_triggers(call: &Call<'_>, write: &str) -> Result<()> {
    if names_triggers(call) { Err(Error::bad_request(format!("{write} cannot run triggers."))) } else { Ok(()) }
}

/// The write that the request asks for, with this body.
pub fn action<'a>(call: &'a Call<'_>, target: &Target, body: &[u8]) -> Result<Action<'a>> {
    Ok(match (&call.method, call.link.feed) {
        (&Method::POST, Some(_)) if call.options.is_upsert().is_true() => Action::Upsert(read_body(body)?),
        (&Method::POST, Some(_)) => Action::Create(read_body(body)?),
        (&Method::PUT, None) if call.adapter.is_confined_to_one_item(call) => {
            Action::ReplaceKeepingId(ItemName::in_link(&call.link), read_body(body)?)
        }
        (&Method::PUT, None) => Action::Replace(ItemName::in_link(&call.link), read_body(body)?),
        (&Method::PATCH, None) => {
            Action::Patch(ItemName::in_link(&call.link), Patch::read(body, None, &target.collection)?)
        }
        (&Method::DELETE, None) => Action::Delete(ItemName::in_link(&call.link)),
        _ => return Err(Error::not_allowed()),
    })
}

pub fn operation<'a>(call: &'a Call<'_>, target: &'a Target, action: Action<'a>) -> Operation<'a> {
    let (if_match, if_none_match) = (call.options.if_match().text, call.options.if_none_match().text);
    Operation { action, key: target.key.as_ref(), if_match, if_none_match }
}

async fn read(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let (collection, name) = (&*target.collection, ItemName::in_link(&call.link));
    let operation = operation(call, target, Action::Read(name));
    let reading = call.store.read(&call.budget, |reader| {
        call.check_session(reader, target)?;
        let outcome = operation.read(reader, collection, name)?;
        let range = collection.container.range_of(outcome.item.hash());
        let mut reply = show(collection, &outcome, outcome.shows_item());
        call.set_session(
            &mut reply,
            collection,
            &[(range.id, reader.head_with(&collection.container, range, &outcome.item)?)],
        );
        Ok(reply)
    });
    reading.await
}

fn show(collection: &Collection, outcome: &Outcome, with_body: bool) -> Reply {
    let body = if with_body { Document::of(&outcome.item, &collection.home).to_json() } else { Vec::new() };
    let mut reply = Reply::new(outcome.status, body);
    if outcome.status != StatusCode::NO_CONTENT {
        reply.write_header(&header::ETAG, |out| write_etag(outcome.item.version(), out));
    }
    reply
}

pub fn written(call: &Call<'_>, collection: &Collection, outcome: &Outcome, committed: &Committed) -> Reply {
    let mut reply = show(collection, outcome, outcome.shows_item() && !call.options.wants_no_body());
    let range = collection.container.range_of(outcome.item.hash()).id;
    if let Some((_, range, lsn)) = committed.positions.iter().find(|(_, written, _)| *written == range) {
        call.set_session(&mut reply, collection, &[(*range, *lsn)]);
    }
    reply
}

/// It takes several commits, as in Azure, so that its memory is bounded. It ends before the reply.
async fn delete_partition(call: &Call<'_>, target: &Target) -> Result<Reply> {
    check_no_triggers(call, "A deletion by partition key")?;
    let container = &target.collection.container;
    let extent = target.collection.extent_of(target.whole_key()?)?;
    if extent.is_whole() {
        return Err(key_mismatch());
    }
    let query = extent.restrict(Query::default(), Some(DELETED_AT_ONCE as u64));
    let delete_some = |transaction: &mut Transaction| {
        transaction.ignore_read_conflicts();
        let items = transaction.query(container, &query, &Position::default())?.items.take(DELETED_AT_ONCE);
        let keys = items.map(|item| Ok(item?.key())).collect::<Result<Vec<_>>>()?;
        keys.iter().try_for_each(|key| transaction.delete(container, key).map(drop))?;
        Ok::<_, Error>(keys.len())
    };
    call.budget.set_timeout(None);
    while call.store.transact(&call.budget, delete_some).await? == DELETED_AT_ONCE {}
    Ok(Reply::empty(StatusCode::OK))
}
