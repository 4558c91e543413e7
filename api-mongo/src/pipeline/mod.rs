//! Aggregation pipelines. Each stage is parsed and stacked on the stream before it, and nothing runs until that is
//! pulled.
//!
//! A leading `$match`, `$sort` and `$limit` go to the scan, where an index can serve them.

mod bucket;
mod densify;
mod dependencies;
mod group;
mod lookup;
mod series;
mod source;
mod unwind;
mod window;

use std::sync::Arc;

use orrery_core::query::Row;
use orrery_core::value::{Record, Value};
use orrery_core::{Budget, Reader};

use crate::collection::Namespace;
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::context::Context;
use crate::language::document::{Document, Documents, stream_of};
use crate::language::path::{FieldPath, check_name};
use crate::language::sort::Sort;
use crate::language::stage::{Step, split_stage};
use crate::language::types::{AsBson, record};

const MAX_STAGES: usize = 1000;
const MAX_NESTING: usize = 20;

/// What the stages of one pipeline share.
#[derive(Clone)]
pub struct Pipeline {
    reader: Arc<Reader>,
    /// The collection that the pipeline is on. Others are named within its database.
    namespace: Namespace,
    context: Context,
    /// How many pipelines this one is inside.
    nesting: usize,
    stages_around: usize,
}

impl Pipeline {
    pub fn new(reader: &Reader, namespace: Namespace, context: Context) -> Pipeline {
        Pipeline { reader: Arc::new(reader.fork(reader.budget())), namespace, context, nesting: 0, stages_around: 0 }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    fn budget(&self) -> &Budget {
        self.reader.budget()
    }

    /// A pipeline inside one of this one's stages.
    fn nested(&self, namespace: Namespace) -> Result<Pipeline> {
        if self.nesting == MAX_NESTING {
            bail!(232, "Maximum number of nested sub-pipelines exceeded. Limit is {MAX_NESTING}");
        }
        Ok(Pipeline { namespace, nesting: self.nesting + 1, ..self.clone() })
    }

    pub fn stack(&self, mut documents: Documents, stages: &[Value]) -> Result<Documents> {
        // Each stage is a level of recursion when a document is pulled, and so is each stage of the pipelines around
        // it.
        let inner = Pipeline { stages_around: self.stages_around + stages.len(), ..self.clone() };
        if inner.stages_around > MAX_STAGES {
            bail!(7749501, "Pipeline length must be no longer than {MAX_STAGES} stages");
        }
        for (index, stage) in stages.iter().enumerate() {
            documents = match split_stage(stage)? {
                ("$sort", spec) if is_sorted_again(&stages[index + 1..]) => self.sort(spec).map(|_| documents)?,
                ("$sort", spec) => self.sort(spec)?.apply(documents, wanted(&stages[index + 1..])),
                (name, spec) if let Some(step) = Step::parse(name, spec, &self.context)? => {
                    documents.project(move |document| step.apply(document))
                }
                (name, spec) => builder(name)?(documents, spec, &inner)?,
            };
        }
        Ok(documents)
    }

    fn sort(&self, spec: &Value) -> Result<Sort> {
        match spec {
            Value::Record(keys) if keys.is_empty() => bail!(15976, "$sort stage must have at least one sort key"),
            Value::Record(keys) => Sort::parse(keys, &self.context.collation),
            _ => bail!(15973, "the $sort key specification must be an object"),
        }
    }

    fn facet(&self, input: Documents, spec: &Value) -> Result<Documents> {
        let (inner, mut facets) = (self.nested(self.namespace.clone())?, Vec::new());
        for (name, stages) in Arguments::of("$facet", spec, 40169)?.rest() {
            check_name(&name)?;
            let Value::Sequence(stages) = stages else { bail!(40170, "arguments to $facet must be arrays") };
            if stages.iter().any(|stage| matches!(split_stage(stage), Ok(("$facet" | "$out" | "$merge", _)))) {
                bail!(40600, "$facet, $out and $merge are not allowed to be used within a $facet stage");
            }
            inner.stack(stream_of(inner.budget(), std::iter::empty()), &stages).map(drop)?;
            facets.push((name, stages));
        }
        if facets.is_empty() {
            bail!(40169, "the $facet specification must be a non-empty object");
        }
        let result = std::iter::once_with(move || {
            let mut held = Held::new(inner.budget());
            let documents: Arc<Vec<_>> =
                Arc::new(held.collect(input)?.into_iter().map(parking_lot::Mutex::new).collect());
            let mut result = Record::new();
            for (name, stages) in facets {
                let documents = documents.clone();
                let copies = (0..documents.len()).map(move |index| Ok(documents[index].lock().clone()));
                result.push(name, held.array(inner.stack(stream_of(inner.budget(), copies), &stages)?)?);
            }
            Ok(result.into())
        });
        Ok(stream_of(self.budget(), result))
    }
}

type Builder = fn(Documents, &Value, &Pipeline) -> Result<Documents>;

/// What stacks a stage that is neither `$sort` nor a [`Step`].
fn builder(name: &str) -> Result<Builder> {
    Ok(match name {
        "$skip" => |input, spec, _| Ok(input.skip(skip(spec)?)),
        "$limit" => |input, spec, _| Ok(input.limit(limit(spec)?)),
        "$sample" => |input, spec, _| sample(input, spec),
        "$unwind" => |input, spec, _| unwind::unwind(input, spec),
        "$group" => |input, spec, pipeline| Ok(group::Group::parse(spec, &pipeline.context)?.apply(input)),
        "$count" => |input, spec, pipeline| pipeline.stack(input, &group::count_stages(spec)?),
        "$sortByCount" => |input, spec, pipeline| pipeline.stack(input, &group::sort_by_count_stages(spec)?),
        "$bucket" => |input, spec, pipeline| pipeline.stack(input, &bucket::bucket_stages(spec, &pipeline.context)?),
        "$bucketAuto" => |input, spec, pipeline| bucket::automatic(input, spec, &pipeline.context),
        "$facet" => |input, spec, pipeline| pipeline.facet(input, spec),
        "$lookup" => lookup::lookup,
        "$graphLookup" => lookup::graph_lookup,
        "$unionWith" => lookup::union_with,
        "$setWindowFields" => |input, spec, pipeline| window::set_window_fields(input, spec, &pipeline.context),
        "$fill" => |input, spec, pipeline| pipeline.stack(input, &window::fill_stages(spec)?),
        "$densify" => |input, spec, pipeline| densify::densify(input, spec, &pipeline.context),
        "$out" | "$merge" => bail!(40601, "{name} can only be the final stage in the outermost pipeline"),
        "$changeStreamSplitLargeEvent" => bail!(7182802, "{name} must be the last stage of a change stream"),
        "$geoNear" => bail!(40603, "$geoNear is only valid as the first stage in a pipeline"),
        "$changeStream" | "$collStats" | "$indexStats" | "$currentOp" | "$documents" | "$listLocalSessions"
        | "$listSessions" => {
            bail!(40602, "{name} is only valid as the first stage in a pipeline")
        }
        _ => bail!(40324, "Unrecognized pipeline stage name: '{name}'"),
    })
}

/// Whether there is such a stage, other than a [`Step`].
pub fn is_stage(name: &str) -> bool {
    name == "$sort" || builder(name).err().is_none_or(|error| error.code().0 != 40324)
}

fn skip(spec: &Value) -> Result<u64> {
    match spec.bson().whole() {
        Some(count @ 0..) => Ok(count as u64),
        _ => bail!(5107200, "invalid argument to $skip stage: Expected a non-negative integer, got {}", spec.bson()),
    }
}

fn limit(spec: &Value) -> Result<u64> {
    match spec.bson().whole() {
        Some(0) => bail!(15958, "the limit must be positive"),
        Some(count @ 1..) => Ok(count as u64),
        _ => bail!(5107201, "invalid argument to $limit stage: Expected a non-negative integer, got {}", spec.bson()),
    }
}

/// Whether the stages start by sorting, which makes a sort before them pointless.
fn is_sorted_again(stages: &[Value]) -> bool {
    match stages.first().map(split_stage) {
        Some(Ok(("$sort", _))) => true,
        Some(Ok(("$setWindowFields", spec))) => spec.view().get("sortBy").is_some(),
        _ => false,
    }
}

/// How many documents the stages read at most, if they start with a limit.
fn wanted(stages: &[Value]) -> Option<usize> {
    let mut skipped = 0u64;
    for stage in stages {
        match split_stage(stage).ok()? {
            ("$skip", spec) => skipped = skipped.checked_add(skip(spec).ok()?)?,
            ("$limit", spec) => return skipped.checked_add(limit(spec).ok()?)?.try_into().ok(),
            ("$project" | "$addFields" | "$set" | "$unset" | "$lookup", _) => {}
            _ => break,
        }
    }
    None
}

fn sample(input: Documents, spec: &Value) -> Result<Documents> {
    let mut options = Arguments::of("$sample", spec, 28745)?;
    let size = options.count("size").map_err(|error| error.renumbered(14, 28746).renumbered(51024, 28747))?;
    options.finish_with(28748)?;
    let Some(size) = size else { bail!(28749, "$sample stage must specify a size") };
    Ok(input.sort(Some(size), |_, key| {
        key.extend_from_slice(&rand::random::<[u8; 8]>());
        Ok(())
    }))
}

fn stage(name: &str, spec: impl Into<Value>) -> Value {
    Record::new().with(name, spec).into()
}

fn literal(value: impl Into<Value>) -> Value {
    record! { "$literal": value.into() }.into()
}

/// Reads an option that names a field to write.
fn output_path(options: &mut Arguments, name: &str) -> Result<Option<FieldPath>> {
    options.optional::<String>(name)?.as_deref().map(FieldPath::checked).transpose()
}

/// Documents that a stage keeps in memory, counted against the request's budget until this is dropped.
struct Held(orrery_core::Memory);

impl Held {
    fn new(budget: &Budget) -> Held {
        Held(budget.memory())
    }

    fn add(&mut self, document: Document) -> Result<Document> {
        self.0.grow(size_of::<Document>() + document.size_bytes())?;
        Ok(document)
    }

    fn collect(&mut self, documents: impl Iterator<Item = Result<Document>>) -> Result<Vec<Document>> {
        documents.map(|document| self.add(document?)).collect()
    }

    fn array(&mut self, documents: impl Iterator<Item = Result<Document>>) -> Result<Vec<Value>> {
        documents.map(|document| Ok(self.add(document?)?.into_record().into())).collect()
    }
}

/// The documents of a batch one by one, or its error.
fn spread(batch: Result<Vec<Document>>) -> impl Iterator<Item = Result<Document>> {
    let (documents, error) = batch.map_or_else(|error| (Vec::new(), Some(error)), |documents| (documents, None));
    documents.into_iter().map(Ok).chain(error.map(Err))
}
