//! Queries over items, and plain reads of their feed.

use std::time::Instant;

use orrery_core::ByteRange;
use orrery_core::catalog::Order;
use orrery_core::charge::Work;
use orrery_core::partition::HashRange;
use orrery_net::http::Method;

use super::documents::Target;
use super::feeds::feed;
use super::plans::{Plan, hash_spans};
use super::session::heads;
use super::{Call, TIME_LIMIT, metrics};
use crate::collection::{Collection, Extent};
use crate::error::{Error, Result};
use crate::language::ast::{Direction, Expr, Kind as Syntax, Selection};
use crate::query::cursors::CursorKey;
use crate::query::{Prepared, Run};
use crate::resources::definition::Definition;
use crate::wire::{JAVA_SDK, JAVASCRIPT_SDK, Kind, Options, Reply, header};

pub async fn answer(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let started = Instant::now();
    let collection = &target.collection;
    let (extent, mut paging) = (target.extent(call)?, call.paging()?);
    let query = call.prepare(&collection.dialect).await?;
    check_order(&query, collection)?;
    check_fan_out(call, target, &query, &extent)?;
    let compiling = started.elapsed();
    let token = call.options.continuation().text;
    let page = |run: &mut Run| {
        let reply = feed(Kind::Documents, &collection.rid_header, |out| {
            let (start, page) = (out.len(), run.write_page(out)?);
            // The first page paid for the input. Later ones pay for their results, whether or not the run was kept.
            if token.is_some() && run.restarts {
                let results = Work::ItemsExamined { count: page.count, bytes: out.len() - start };
                run.budget().charge_instead(&[Work::Query { ranges: None }, results]);
            } else if let Some(work) = &run.fixed_price {
                run.budget().charge_instead(work);
            }
            Ok(page)
        })?;
        Ok::<_, Error>(metrics::describe(call, reply, &query, collection, run, compiling, started.elapsed()))
    };
    let (reply, run) = match token.and_then(|token| call.adapter.cursors.take(&cursor_key(call, collection, token))) {
        Some(mut run) => {
            if let Err(refusal) = run.budget().resume().await {
                let mut reply = Reply::from(Error::from(refusal));
                reply.set_charge(run.budget().settle());
                call.adapter.cursors.keep(cursor_key(call, collection, token.unwrap_or_default()), run);
                return Ok(reply);
            }
            run.budget().set_timeout(Some(TIME_LIMIT));
            let mut reply = call.store.blocking(|| page(&mut run)).await?;
            reply.set_charge(run.budget().settle());
            (reply, run)
        }
        None => {
            let reading = call.store.read(&call.budget, |reader| {
                call.check_session(reader, target)?;
                let (usage, is_paged_by_hash) =
                    (call.budget.usage(), is_paged_by_hash(call, &query, collection, &extent));
                let mut start = |by_hash| {
                    paging.by_hash = by_hash;
                    let mut run = query.run(reader, collection, &extent, &paging, token.is_some())?;
                    page(&mut run).map(|reply| (reply, run))
                };
                let (mut reply, mut run) = start(is_paged_by_hash && token.is_some())?;
                // What fits in one page keeps the order that it has in Azure.
                if is_paged_by_hash && token.is_none() && reply.header(&header::CONTINUATION).is_some() {
                    call.budget.reset_usage(usage);
                    (reply, run) = start(true)?;
                }
                call.set_session(&mut reply, collection, &heads(reader, &collection.container, &extent)?);
                Ok::<_, Error>((reply, run))
            });
            reading.await?
        }
    };
    // Most clients stop after the first page. One that has asked for the second is likely to want them all.
    if let Some(next) = reply.header(&header::CONTINUATION).filter(|_| token.is_some() && run.is_worth_keeping()) {
        call.adapter.cursors.keep(cursor_key(call, collection, next), run);
    }
    Ok(reply)
}

/// The Java SDK's token for an unsorted query holds the place in one range, and starts all later ranges afresh. After a
/// split that repeats nothing only if the items came in the order of their hashes. A query with `OFFSET` is left alone,
/// because its pages would otherwise disagree with those of a smaller offset.
fn is_paged_by_hash(call: &Call<'_>, query: &Prepared, collection: &Collection, extent: &Extent) -> bool {
    let Prepared { statement, block, ranking } = query;
    let is_plain = block.order.is_empty() && block.grouping.is_none() && !block.distinct && ranking.is_none();
    call.options.is_from(JAVA_SDK)
        && is_plain
        && block.reads_items_itself()
        && statement.select.offset_limit.is_none()
        && extent.partition.as_ref().is_none_or(|partition| !partition.is_complete())
        && collection.container.order != Order::Token
}

fn cursor_key(call: &Call<'_>, collection: &Collection, token: &str) -> CursorKey {
    let options = &call.options;
    let headers =
        [options.partition_key(), options.range_id(), options.start_hash(), options.end_hash(), options.page_size()];
    let texts = headers.iter().map(|header| header.text.unwrap_or_default()).chain([token, &collection.rid_header]);
    CursorKey::of(&texts.map(str::as_bytes).chain([call.body]).collect::<Vec<_>>())
}

/// The server could sort by any paths, but an application that is tested here would then fail in Azure.
fn check_order(query: &Prepared, collection: &Collection) -> Result<()> {
    fn steps(key: &Expr) -> Option<Vec<String>> {
        match (&key.kind, key.as_member()) {
            (Syntax::Name(_), _) => Some(Vec::new()),
            (_, Some((base, name))) => Some([steps(base)?, vec![name.into()]].concat()),
            _ => None,
        }
    }
    let policy = collection.definition.indexing();
    if query.block.order.len() < 2
        || query.ranking.is_some()
        || !policy.is_on()
        || !Definition::is_declared(&collection.container)
    {
        return Ok(());
    }
    let keys = query
        .statement
        .select
        .order_by
        .iter()
        .map(|item| Some((steps(&item.key)?, item.direction == Some(Direction::Descending))));
    if keys.collect::<Option<Vec<_>>>().is_none_or(|order| policy.has_composite(&order)) {
        return Ok(());
    }
    Err(Error::bad_request(
        "The order by query does not have a corresponding composite index that it can be served from.",
    ))
}

/// A query that names no key or range is answered whole, if the client allows it to cross partitions.
///
/// Over several ranges, Azure hands an SDK the plan of a query whose answers must be merged, and the SDK's own limits
/// then apply. So does this server, except for `GROUP BY`, which not all SDKs can merge, and for a query that was begun
/// whole before a split.
fn check_fan_out(call: &Call<'_>, target: &Target, query: &Prepared, extent: &Extent) -> Result<()> {
    let (options, collection) = (&call.options, &*target.collection);
    let is_aimed = target.key.as_ref().is_some_and(|key| !key.0.is_empty())
        || options.range_id().text.or(options.end_hash().text).is_some();
    if is_aimed || call.method == Method::GET || !extent.is_whole() {
        return Ok(());
    }
    let is_for_client = options.sdk_capabilities().text.is_some()
        && options.continuation().text.is_none()
        && is_merged_by_sdk(query, options);
    let may_cross = options.cross_partition().is_true() || collection.definition.has_system_key();
    if may_cross && !is_for_client {
        return Ok(());
    }
    let spans = hash_spans(&query.block, collection);
    let overlaps = |range: &&HashRange| {
        spans.iter().any(|span| !ByteRange::prefix(&span.prefix).intersect(&range.hashes()).is_empty())
    };
    let names_one_key = spans.len() <= 1 && spans.iter().all(|span| !span.prefix.is_empty());
    let is_in_one_range = names_one_key || may_cross && collection.ranges.iter().filter(overlaps).count() <= 1;
    // Azure does not look at the filter before it hands back an aggregate without VALUE, which some SDKs then refuse.
    let is_named_aggregate =
        query.block.grouping.is_some() && !matches!(query.statement.select.selection, Selection::Value(_));
    if is_in_one_range && !(may_cross && is_named_aggregate && collection.ranges.len() > 1) {
        Ok(())
    } else if may_cross {
        let message = "The provided cross partition query can not be directly served by the gateway. The SDK runs it by its plan.";
        Err(Error::bad_request(message).with_plan(Plan::new(query, target)?.text))
    } else {
        Err(crossing_disabled())
    }
}

fn is_merged_by_sdk(Prepared { statement, block, .. }: &Prepared, options: &Options<'_>) -> bool {
    let select = &statement.select;
    // The JavaScript SDK can rank only objects, and its DISTINCT drops 0, false and the empty string.
    let ranks_values = select.ranked && matches!(select.selection, Selection::Value(_));
    let loses_values = block.distinct && options.is_from(JAVASCRIPT_SDK);
    let merges = block.grouping.is_some() || block.limit.is_some() || !select.order_by.is_empty() || block.distinct;
    let is_merged =
        if block.is_search() { !ranks_values } else { merges && select.group_by.is_empty() && !loses_values };
    block.reads_items_itself() && is_merged
}

pub fn crossing_disabled() -> Error {
    Error::bad_request(
        "Cross partition query is required but disabled. Please set x-ms-documentdb-query-enablecrosspartition to true, \
         specify x-ms-documentdb-partitionkey, or revise your query to avoid this exception.",
    )
}
