//! `aggregate`, and `count` and `distinct`, which are short pipelines.

use std::collections::BTreeMap;

use orrery_core::Reader;
use orrery_core::value::{Record, Value};

use super::call::{self, Call, ReadConcern};
use super::cursor::{self, FIRST_BATCH_DOCUMENTS, Opening};
use super::output::Output;
use super::{explain, server};
use crate::changes::ChangeStream;
use crate::collection::scan::{Hint, Plan};
use crate::collection::view::View;
use crate::collection::{Collection, Namespace};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::Documents;
use crate::language::path::FieldPath;
use crate::language::stage::split_stage;
use crate::language::types::{AsBson, array, record, timestamp};
use crate::pipeline::Pipeline;
use crate::state::Source;
use crate::wire::encode::MAX_DOCUMENT_BYTES;

/// The name that a cursor has when its pipeline is on no collection.
const NO_COLLECTION: &str = "$cmd.aggregate";

/// Sets up a pipeline with the collation that is asked for, or else that of its view or collection.
pub fn open_pipeline(
    reader: &Reader,
    namespace: &Namespace,
    asked: Option<&Collation>,
    variables: &Record,
) -> Result<Pipeline> {
    let collation = match View::resolve(reader.catalog(), namespace)? {
        Some(view) if asked.is_some_and(|asked| *asked != view.collation) => {
            bail!(OptionNotSupportedOnView, "Cannot override a view's default collation")
        }
        Some(view) => view.collation,
        None => Collection::collation_for(Collection::find(reader.catalog(), namespace)?.as_deref(), asked),
    };
    Ok(Pipeline::new(reader, namespace.clone(), Context::new(collation, reader.budget().clone()).with_let(variables)?))
}

pub struct Aggregation {
    pub namespace: Namespace,
    pub stages: Vec<Value>,
    hint: Option<Hint>,
    collation: Option<Collation>,
    variables: Record,
}

impl Aggregation {
    /// Reads the options that all three commands have.
    fn new(namespace: Namespace, stages: Vec<Value>, arguments: &mut Arguments) -> Result<Aggregation> {
        let (hint, collation) = (Hint::parse(arguments.take("hint"))?, call::collation(arguments)?);
        Ok(Aggregation { namespace, stages, hint, collation, variables: arguments.or_default("let")? })
    }

    pub fn parse(database: &str, subject: &Value, arguments: &mut Arguments) -> Result<Aggregation> {
        let stages: Vec<Value> = arguments.required("pipeline")?;
        let first = stages.first().map(split_stage).transpose()?.map_or("", |(name, _)| name);
        let needs_no_collection = matches!(first, "$documents" | "$currentOp" | "$listLocalSessions");
        let name = match subject.as_str() {
            Some(_) if needs_no_collection => bail!(InvalidNamespace, "{first} must be run with {{aggregate: 1}}"),
            Some(name) if !name.is_empty() => name,
            None if subject.bson().whole() == Some(1) && (needs_no_collection || first == "$changeStream") => {
                NO_COLLECTION
            }
            _ => bail!(
                InvalidNamespace,
                "aggregate: {} is not valid for this pipeline; a collection is required",
                subject.bson()
            ),
        };
        // A stage that runs short of memory always spills.
        arguments.ignore(&["allowDiskUse"]);
        Aggregation::new(Namespace::new(database, name), stages, arguments)
    }

    pub fn for_count(namespace: Namespace, arguments: &mut Arguments) -> Result<Aggregation> {
        let mut stages = vec![record! { "$match": arguments.or_default::<Record>("query")? }];
        stages.extend(arguments.count("skip")?.filter(|skip| *skip > 0).map(|skip| record! { "$skip": skip as i64 }));
        let limit = arguments.optional::<i64>("limit")?.filter(|limit| *limit != 0);
        stages.extend(limit.map(|limit| record! { "$limit": limit.saturating_abs() }));
        stages.push(record! { "$count": "n" });
        arguments.ignore(&["fields"]);
        Aggregation::new(namespace, stages.into_iter().map(Value::from).collect(), arguments)
    }

    pub fn for_distinct(namespace: Namespace, arguments: &mut Arguments) -> Result<Aggregation> {
        Aggregation::new(
            namespace,
            vec![record! { "$match": arguments.or_default::<Record>("query")? }.into()],
            arguments,
        )
    }

    pub fn pipeline(&self, reader: &Reader) -> Result<Pipeline> {
        open_pipeline(reader, &self.namespace, self.collation.as_ref(), &self.variables)
    }

    pub fn open(&self, reader: &Reader) -> Result<(Documents, Option<Plan>)> {
        self.pipeline(reader)?.open(&self.stages, self.hint.clone())
    }

    fn watch(&self, reader: &Reader, spec: &Value) -> Result<ChangeStream> {
        let name = if self.namespace.name == NO_COLLECTION { "" } else { &self.namespace.name };
        // A change stream compares bytes unless it is told otherwise, whatever its collection does.
        let context = Context::new(self.collation.clone().unwrap_or_default(), reader.budget().clone());
        ChangeStream::open(
            reader,
            &self.namespace.sibling(name),
            spec,
            &self.stages[1..],
            &context.with_let(&self.variables)?,
        )
    }

    /// Replaces a first stage that reports on the server by the documents of its report.
    fn ask_server(&mut self, call: &Call<'_>) -> Result<()> {
        let report = match self.stages.first().map(split_stage).transpose()? {
            Some(("$currentOp", _)) if self.namespace.database != "admin" || call.access.is_in_transaction() => {
                bail!(InvalidNamespace, "$currentOp must be run against the 'admin' database, outside any transaction")
            }
            Some(("$currentOp", _)) => call.server.operations.list(),
            Some(("$listLocalSessions" | "$listSessions", _)) => {
                server::local_sessions(call.server, call.request.session)
            }
            _ => return Ok(()),
        };
        self.stages[0] = record! { "$documents": record! { "$literal": array(report) } }.into();
        Ok(())
    }
}

pub async fn aggregate(call: &mut Call<'_>) -> Result<Record> {
    let mut aggregation = Aggregation::parse(call.request.database, &call.request.subject, &mut call.arguments)?;
    let output = Output::take_from(&mut aggregation, call.arguments.flag("bypassDocumentValidation")?)?;
    let explains = call.arguments.flag("explain")?;
    if !explains && call.arguments.peek("cursor").is_none() {
        bail!(FailedToParse, "The 'cursor' option is required, except for aggregate with the explain argument");
    }
    let opening = Opening::from_option(aggregation.namespace.clone(), &mut call.arguments, FIRST_BATCH_DOCUMENTS)?;
    call.arguments.finish()?;
    aggregation.ask_server(call)?;
    if explains {
        return Box::pin(explain::aggregation(call, &aggregation, false)).await;
    }
    let first = aggregation.stages.first().map(split_stage).transpose()?;
    if call.access.is_in_transaction()
        && (output.is_some() || matches!(first, Some(("$changeStream" | "$collStats" | "$indexStats", _))))
    {
        bail!(OperationNotSupportedInTransaction, "This pipeline cannot be used in a multi-document transaction");
    }
    if matches!(first, Some(("$changeStream", _)))
        && call.request.read_concern.is_some_and(|it| it != ReadConcern::Majority)
    {
        bail!(InvalidOptions, "$changeStream can only run with a read concern level of 'majority', or with none");
    }
    if let Some(output) = output {
        if call.request.read_concern == Some(ReadConcern::Linearizable) {
            bail!(InvalidOptions, "$out and $merge cannot be used with a 'linearizable' read concern level");
        }
        Box::pin(output.run(call, &aggregation)).await?;
        return cursor::open(call, &opening, |_, _| Ok(None)).await;
    }
    cursor::open(call, &opening, |reader, _| match first {
        Some(("$changeStream", spec)) => Ok(Some(Source::Changes(Box::new(aggregation.watch(reader, spec)?)))),
        _ => Ok(Some(Source::of(aggregation.open(reader)?.0))),
    })
    .await
}

pub async fn count(call: &mut Call<'_>) -> Result<Record> {
    let aggregation = Aggregation::for_count(call.namespace()?, &mut call.arguments)?;
    call.arguments.finish()?;
    let counted = call.access.read(|reader| aggregation.open(reader)?.0.next().transpose()).await?;
    Ok(counted.map_or_else(|| record! { "n": 0 }, |counted| counted.into_record()))
}

pub async fn distinct(call: &mut Call<'_>) -> Result<Record> {
    let path = FieldPath::new(&call.arguments.required::<String>("key")?)?;
    let aggregation = Aggregation::for_distinct(call.namespace()?, &mut call.arguments)?;
    call.arguments.finish()?;
    let values = call.access.read(|reader| {
        let pipeline = aggregation.pipeline(reader)?;
        let (mut values, mut key, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        for document in pipeline.open(&aggregation.stages, aggregation.hint.clone())?.0 {
            path.for_each(document?.root(), &mut |value| {
                key.clear();
                pipeline.context().collation.write_key(value.bson(), &mut key);
                if !values.contains_key(&key) {
                    bytes += key.len();
                    values.insert(key.clone(), value.to_value());
                }
            });
            if bytes > MAX_DOCUMENT_BYTES {
                bail!(17217, "distinct too big, 16mb cap");
            }
        }
        Ok(values)
    });
    let mut reply = record! { "values": array(values.await?.into_values()) };
    reply.0.extend(call.access.snapshot.as_ref().map(|(_, time)| ("atClusterTime".into(), timestamp(*time))));
    Ok(reply)
}
