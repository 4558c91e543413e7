//! What a page of a query cost, and which indexes it used or could have.

use std::time::Duration;

use base64::prelude::*;
use orrery_core::query::{Access, Condition};
use percent_encoding::utf8_percent_encode;
use serde_json::{Value as Json, json};

use super::Call;
use crate::collection::{Collection, ESCAPED_IN_HEADER};
use crate::language::condition;
use crate::query::{Prepared, Run};
use crate::resources::indexing::COMPOSITE;
use crate::resources::paths;
use crate::wire::{Reply, header};

/// Adds the metrics that the request asked for.
pub fn describe(
    call: &Call<'_>,
    mut reply: Reply,
    query: &Prepared,
    collection: &Collection,
    run: &Run,
    compiling: Duration,
    total: Duration,
) -> Reply {
    let options = &call.options;
    if options.query_metrics().is_true() {
        let metrics = query_metrics(&reply, run, compiling, total);
        reply = reply.with(&header::QUERY_METRICS, metrics);
    }
    let indexes = || IndexUse::of(query, collection, run, options.partition_key().text.is_some());
    if options.index_metrics_v2().is_true() {
        reply.with(&header::INDEX_METRICS, utf8_percent_encode(&indexes().second_form().to_string(), ESCAPED_IN_HEADER))
    } else if options.index_metrics().is_true() {
        reply.with(&header::INDEX_METRICS, BASE64_STANDARD.encode(indexes().first_form().to_string()))
    } else {
        reply
    }
}

/// The phases of a streaming query overlap, so only compiling and running are timed. SDKs need the other keys too.
fn query_metrics(reply: &Reply, run: &Run, compiling: Duration, total: Duration) -> String {
    const UNTIMED: [&str; 8] = [
        "queryLogicalPlanBuild",
        "queryPhysicalPlanBuild",
        "queryOptimization",
        "indexLookup",
        "documentLoad",
        "systemFunctionExecute",
        "userFunctionExecute",
        "writeOutput",
    ];
    let usage = run.budget().usage();
    let output: u64 = reply.header(&header::ITEM_COUNT).and_then(|count| count.parse().ok()).unwrap_or(0);
    let timed = [("totalExecution", total), ("queryCompile", compiling), ("VMExecution", total - compiling)];
    let times = timed.into_iter().chain(UNTIMED.map(|name| (name, Duration::ZERO)));
    let times: String = times.map(|(name, time)| format!("{name}TimeInMs={:.2};", time.as_secs_f64() * 1e3)).collect();
    let hit_ratio =
        if usage.items_examined == 0 { 1.0 } else { (output as f64 / usage.items_examined as f64).min(1.0) };
    format!(
        "{times}retrievedDocumentCount={};retrievedDocumentSize={};outputDocumentCount={output};outputDocumentSize={};\
         indexUtilizationRatio={hit_ratio:.2}",
        usage.items_examined,
        usage.bytes_examined,
        reply.body.len(),
    )
}

#[derive(Default)]
struct IndexUse {
    single: Vec<String>,
    composite: Vec<Vec<String>>,
    /// Paths in the filter that no index serves.
    potential: Vec<String>,
}

impl IndexUse {
    fn of(query: &Prepared, collection: &Collection, run: &Run, has_key: bool) -> IndexUse {
        let spec = |path: &_| format!("{}/?", paths::show(path));
        let mut found = IndexUse::default();
        if has_key || matches!(run.access, Some(Access::Point | Access::Range)) {
            found.single.extend(collection.key_paths.iter().map(spec));
        }
        if let Some(Access::Index(indexes)) = &run.access {
            for (name, path) in indexes {
                match name.strip_prefix(COMPOSITE) {
                    Some(fields) => found.composite.push(fields.split(", ").map(str::to_owned).collect()),
                    None => found.single.push(path.as_ref().map_or_else(|| name.clone(), spec)),
                }
            }
        }
        let mut pending =
            Vec::from_iter(query.block.reader().map(|block| condition::hints(block, &collection.dialect).condition));
        while let Some(condition) = pending.pop() {
            match condition {
                Condition::All(parts) | Condition::Any(parts) => pending.extend(parts),
                Condition::Within(path, _) if !collection.container.indexes.iter().any(|index| index.covers(&path)) => {
                    found.potential.push(spec(&path))
                }
                _ => {}
            }
        }
        for specs in [&mut found.single, &mut found.potential] {
            specs.sort();
            specs.dedup();
        }
        found
    }

    fn first_form(&self) -> Json {
        let single = |spec| json!({"FilterExpression": "", "IndexSpec": spec, "FilterPreciseSet": true, "IndexPreciseSet": true, "IndexImpactScore": "High"});
        let composite = |specs| json!({"IndexSpecs": specs, "IndexPreciseSet": true, "IndexImpactScore": "High"});
        json!({
            "UtilizedSingleIndexes": self.single.iter().map(single).collect::<Json>(),
            "PotentialSingleIndexes": self.potential.iter().map(single).collect::<Json>(),
            "UtilizedCompositeIndexes": self.composite.iter().map(composite).collect::<Json>(),
            "PotentialCompositeIndexes": [],
        })
    }

    fn second_form(&self) -> Json {
        let single = |spec| json!({"IndexSpec": spec, "IndexImpactScore": "High"});
        let composite: Json = self.composite.iter().map(|specs| json!({"IndexSpecs": specs})).collect();
        json!({
            "UtilizedIndexes": {"SingleIndexes": self.single.iter().map(single).collect::<Json>(), "CompositeIndexes": composite},
            "PotentialIndexes": {"SingleIndexes": self.potential.iter().map(single).collect::<Json>(), "CompositeIndexes": []},
        })
    }
}
