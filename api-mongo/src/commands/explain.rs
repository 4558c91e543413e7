//! `explain`: the core's access path, in the names of MongoDB's plan stages.

use std::time::Instant;

use orrery_core::query::Access;
use orrery_core::value::Record;
use orrery_core::{Reader, Usage};

use super::aggregate::Aggregation;
use super::call::Call;
use super::find::Find;
use super::handshake::VERSION;
use super::output::Output;
use super::write::Selector;
use crate::collection::scan::Plan;
use crate::collection::{Collection, Namespace};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::document::{Documents, stream_of_records};
use crate::language::types::{array, count, record};

pub async fn explain(call: &mut Call<'_>) -> Result<Record> {
    let executes = match call.arguments.optional::<String>("verbosity")?.as_deref() {
        Some("queryPlanner") => false,
        None | Some("executionStats" | "allPlansExecution") => true,
        Some(other) => {
            bail!(BadValue, "Enumeration value '{other}' for field 'explain.verbosity' is not a valid value.")
        }
    };
    let command = Arguments::of("explain", &call.request.subject, 14)?.rest();
    let Some(((name, subject), rest)) = command.0.split_first() else { bail!(BadValue, "explain needs a command") };
    let mut arguments = Arguments::new("explain", Record(rest.to_vec()));
    arguments.ignore(&["$db", "lsid", "comment", "maxTimeMS", "readConcern", "writeConcern", "$readPreference"]);
    let namespace = Namespace::new(call.request.database, subject.as_str().unwrap_or_default());
    let reply = match name.as_str() {
        "find" => {
            let (find, _) = Find::parse(namespace.clone(), &mut arguments)?;
            report(call, &namespace, executes, |reader| find.open(reader, &namespace)).await?
        }
        "aggregate" => {
            let mut explained = Aggregation::parse(call.request.database, subject, &mut arguments)?;
            Output::take_from(&mut explained, false)?;
            aggregation(call, &explained, executes).await?
        }
        "count" => aggregation(call, &Aggregation::for_count(namespace, &mut arguments)?, executes).await?,
        "distinct" => aggregation(call, &Aggregation::for_distinct(namespace, &mut arguments)?, executes).await?,
        "findAndModify" | "findandmodify" => selection(call, &namespace, arguments, "query", executes).await?,
        "update" | "delete" => match arguments.required::<Vec<Record>>(&format!("{name}s"))?.as_slice() {
            [statement] => {
                selection(call, &namespace, Arguments::new("explain", statement.clone()), "q", executes).await?
            }
            _ => bail!(InvalidLength, "explained write batches must be of size 1"),
        },
        _ => bail!(CommandNotFound, "Explain failed due to unknown command: {name}"),
    };
    Ok(reply.with("command", command.clone()))
}

pub async fn aggregation(call: &mut Call<'_>, aggregation: &Aggregation, executes: bool) -> Result<Record> {
    report(call, &aggregation.namespace, executes, |reader| aggregation.open(reader)).await
}

/// Explains how a write would find its documents. Nothing is written.
async fn selection(
    call: &mut Call<'_>,
    namespace: &Namespace,
    mut statement: Arguments,
    filter: &str,
    executes: bool,
) -> Result<Record> {
    let (selector, variables) =
        (Selector::new(statement.or_default(filter)?, &mut statement)?, statement.or_default("let")?);
    let open = |reader: &Reader| {
        let collection = Collection::find(reader.catalog(), namespace)?;
        let (scan, _) = selector.compile(reader, collection.as_ref(), &variables)?;
        match collection {
            Some(collection) => scan.run(reader, &collection).map(|(documents, plan)| (documents, Some(plan))),
            None => Ok((stream_of_records(reader.budget(), Vec::new()), None)),
        }
    };
    report(call, namespace, executes, open).await
}

async fn report(
    call: &mut Call<'_>,
    namespace: &Namespace,
    executes: bool,
    open: impl Fn(&Reader) -> Result<(Documents, Option<Plan>)>,
) -> Result<Record> {
    let address = call.client.peer.address();
    let explained = call.access.read(|reader| {
        let (started, (mut documents, plan)) = (Instant::now(), open(reader)?);
        let collection = Collection::find(reader.catalog(), namespace).ok().flatten();
        let winner = describe(plan, collection.as_deref());
        let planner = record! {
            "namespace": namespace.to_string(),
            "indexFilterSet": false,
            "winningPlan": winner.clone(),
            "rejectedPlans": Vec::new(),
        };
        let reply = record! { "explainVersion": "1", "queryPlanner": planner };
        if !executes {
            return Ok(reply);
        }
        let returned = documents.try_fold(0u64, |returned, document| document.map(|_| returned + 1))?;
        let Usage { items_examined, index_entries_read, .. } = reader.budget().usage();
        let statistics = record! {
            "executionSuccess": true,
            "nReturned": count(returned),
            "executionTimeMillis": count(started.elapsed().as_millis()),
            "totalKeysExamined": count(index_entries_read),
            "totalDocsExamined": count(items_examined),
            "executionStages": winner.with("nReturned", count(returned)),
            "allPlansExecution": Vec::new(),
        };
        Ok(reply.with("executionStats", statistics))
    });
    Ok(explained
        .await?
        .with("serverInfo", record! { "host": address.host, "port": i32::from(address.port), "version": VERSION }))
}

fn describe(plan: Option<Plan>, collection: Option<&Collection>) -> Record {
    let stage = |name: &str| record! { "stage": name };
    let Some(Plan { access, sorts_in_memory }) = plan else {
        return stage(if collection.is_some() { "RECORD_STORE_FAST_COUNT" } else { "EOF" });
    };
    let index_scan = |(name, _): &(String, _)| match collection.and_then(|collection| collection.index_behind(name)) {
        Some(index) => record! {
            "stage": "IXSCAN",
            "keyPattern": index.key.clone(),
            "indexName": index.name.as_str(),
            "isUnique": index.has("unique"),
            "isSparse": index.has("sparse"),
            "isPartial": index.has("partialFilterExpression"),
        },
        None => stage("IXSCAN").with("indexName", name.as_str()),
    };
    let found = match &access {
        Access::Point => stage("IDHACK"),
        Access::Range => stage("CLUSTERED_IXSCAN"),
        Access::Scan => stage("COLLSCAN"),
        Access::Index(used) => match used.as_slice() {
            [only] => stage("FETCH").with("inputStage", index_scan(only)),
            _ => stage("FETCH").with("inputStage", stage("OR").with("inputStages", array(used.iter().map(index_scan)))),
        },
    };
    if sorts_in_memory { stage("SORT").with("inputStage", found) } else { found }
}
