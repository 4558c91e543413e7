//! Query plans, for the SDKs that send a query to each range themselves.

use orrery_core::partition::Partitioner;
use serde_json::{Value as Json, json};

use super::Call;
use super::documents::Target;
use crate::collection::{Collection, Extent, PartitionKey};
use crate::error::{Error, Result};
use crate::language::plan::{HybridSearchInfo, QueryInfo, Refusal};
use crate::language::program::Block;
use crate::language::routing::{known_prefix, possible_keys};
use crate::query::Prepared;
use crate::wire::{PYTHON_SDK, Reply};

pub async fn answer(call: &Call<'_>, target: &Target) -> Result<Reply> {
    let plan = Plan::new(&call.prepare(&target.collection.dialect).await?, target)?;
    let supported = call.options.query_features().text;
    let is_missing = |feature: &&str| supported.is_some_and(|all| !all.split(',').any(|one| one.trim() == *feature));
    let missing: Vec<_> = plan.features.iter().copied().filter(is_missing).collect();
    if !missing.is_empty() {
        return Err(Error::bad_request(format!(
            "Query contains the following features, which the calling client does not support across partitions: {}.",
            missing.join(" ")
        )));
    }
    let (reply, collection) = (Reply::ok(plan.text), &*target.collection);
    // A token of a range that it does not know makes the Python SDK reload its ranges, just before it needs them.
    match collection.ranges.iter().max_by_key(|range| range.id).filter(|_| call.options.is_from(PYTHON_SDK)) {
        Some(newest) => {
            call.with_session(reply, collection, &Extent { partition: None, hashes: Some(newest.hashes()) }).await
        }
        None => Ok(reply),
    }
}

pub struct Plan {
    pub text: String,
    features: Vec<&'static str>,
}

impl Plan {
    pub fn new(Prepared { statement, block, ranking }: &Prepared, target: &Target) -> Result<Plan> {
        let refused = |refusal: Refusal| Error::bad_request(json!({"Errors": [refusal]}).to_string());
        let (select, collection) = (&statement.select, &*target.collection);
        let spans = hash_spans(block, collection);
        let one_key = matches!(&spans[..], [only] if only.is_point);
        let mut plan = json!({"partitionedQueryExecutionInfoVersion": 2, "queryRanges": ranges(&spans)});
        let features = match ranking {
            Some(ranking) => {
                let info = HybridSearchInfo::of(select, ranking, block).map_err(refused)?;
                plan["queryInfo"] = json!(QueryInfo::unchanged(select));
                plan["hybridSearchQueryInfo"] = json!(info);
                info.features()
            }
            None => {
                // Where one range gives the whole answer, a query that cannot be merged need not be.
                let stays_in_one_range = target.whole_key().is_ok()
                    || one_key
                    || !block.reads_items_itself() && collection.container.ranges.len() == 1;
                let info = match QueryInfo::of(select, block, one_key) {
                    Err(_) if stays_in_one_range => QueryInfo::unchanged(select),
                    info => info.map_err(refused)?,
                };
                plan["queryInfo"] = json!(info);
                info.features()
            }
        };
        Ok(Plan { text: plan.to_string(), features })
    }
}

/// The hashes that start with a prefix, or just one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct HashSpan {
    pub prefix: Vec<u8>,
    is_point: bool,
}

/// Where the items that a query can match lie. The spans are sorted, and do not overlap.
pub fn hash_spans(block: &Block, collection: &Collection) -> Vec<HashSpan> {
    let span = |pattern| {
        let key = PartitionKey(known_prefix(&pattern).into_iter().map(|value| value.map(Into::into)).collect());
        // SDKs cannot compute the hashes of a container in token order, so they are never given one.
        let extent = collection.extent_of(&key).ok().filter(|_| collection.container.partitioner != Partitioner::Token);
        let prefix = extent.and_then(|extent| {
            extent.partition.map(|partition| partition.hash().into()).or(extent.hashes.map(|hashes| hashes.start))
        });
        let prefix: Vec<u8> = prefix.unwrap_or_default();
        HashSpan { is_point: key.0.len() == collection.key_paths.len() && !prefix.is_empty(), prefix }
    };
    let mut spans: Vec<_> = possible_keys(block, &collection.key_paths).into_iter().map(span).collect();
    spans.sort();
    spans.dedup_by(|next, kept| next.prefix.starts_with(&kept.prefix));
    spans
}

fn ranges(spans: &[HashSpan]) -> Vec<Json> {
    let range = |HashSpan { prefix, is_point }: &HashSpan| {
        let min = hex::encode_upper(prefix);
        let max = if *is_point { min.clone() } else { format!("{min}FF") };
        json!({"min": min, "max": max, "isMinInclusive": true, "isMaxInclusive": is_point})
    };
    // A query that matches nothing still goes to one range, which answers its aggregates.
    let first_hash = [HashSpan { prefix: Vec::new(), is_point: true }];
    if spans.is_empty() { &first_hash } else { spans }.iter().map(range).collect()
}
