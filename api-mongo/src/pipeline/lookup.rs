//! The stages that read another collection: `$lookup`, `$graphLookup` and `$unionWith`.

use std::sync::Arc;

use foldhash::HashSet;
use orrery_core::query::{Access, JoinTable};
use orrery_core::value::{Record, Value, ValueRef};

use super::{Held, Pipeline, output_path, stage};
use crate::collection::Collection;
use crate::collection::scan::Scan;
use crate::error::{Code, Error, Result, bail};
use crate::language::arguments::Arguments;
use crate::language::context::Definitions;
use crate::language::document::{Document, Documents, stream_of};
use crate::language::expression::{Expression, Operand};
use crate::language::filter::Matcher;
use crate::language::path::FieldPath;
use crate::language::stage::split_stage;
use crate::language::types::{Bson, array, record};

/// Finds the documents of another collection whose field equals one of some values.
struct Join {
    pipeline: Pipeline,
    field: FieldPath,
    /// Absent for a view, or a collection that does not exist.
    collection: Option<Arc<Collection>>,
    strategy: Strategy,
}

/// Without an index, the second search would read the whole collection again, so it is put in a hash table instead.
enum Strategy {
    Query { has_scanned: bool },
    Table(JoinTable<Document>),
    TooLargeForTable,
}

impl Join {
    fn new(pipeline: Pipeline, field: FieldPath) -> Join {
        let collection = Collection::find(pipeline.reader.catalog(), &pipeline.namespace).ok().flatten();
        Join { pipeline, field, collection, strategy: Strategy::Query { has_scanned: false } }
    }

    fn match_stage(&self, values: &[Value]) -> Value {
        let equals = |value: &Value| Record::new().with(self.field.to_string(), record! { "$eq": value.clone() });
        stage("$match", record! { "$or": array(values.iter().map(equals)) })
    }

    fn find(&mut self, values: Vec<Value>, held: &mut Held) -> Result<Vec<Document>> {
        let Some(collection) = self.collection.clone() else {
            return held.collect(self.pipeline.open(&[self.match_stage(&values)], None)?.0);
        };
        if let Strategy::Query { has_scanned: true } = self.strategy {
            self.strategy = match self.build_table(&collection) {
                Err(error) if error.code() == Code::ExceededMemoryLimit => Strategy::TooLargeForTable,
                table => Strategy::Table(table?),
            };
        }
        let collation = &self.pipeline.context.collation;
        if let Strategy::Table(table) = &self.strategy
            && values.iter().all(|value| value.view().as_sequence().is_none())
        {
            let mut found: Vec<_> = values.iter().flat_map(|value| table.matches(&collation.key(value))).collect();
            found.sort_by_key(|document| document.item().map(orrery_core::Item::order_key));
            found.dedup_by_key(|document| document.item().map(orrery_core::Item::order_key));
            return held.collect(found.into_iter().cloned().map(Ok));
        }
        let scan = Scan::of(Matcher::one_of(self.field.clone(), values, &self.pipeline.context));
        if let Some(found) = scan.point(&self.pipeline.reader, &collection)? {
            return held.collect(found.into_iter().map(Ok));
        }
        let (documents, plan) = scan.run(&self.pipeline.reader, &collection)?;
        if let Strategy::Query { has_scanned } = &mut self.strategy {
            *has_scanned = plan.access == Access::Scan;
        }
        held.collect(documents)
    }

    fn build_table(&self, collection: &Arc<Collection>) -> Result<JoinTable<Document>> {
        let collation = &self.pipeline.context.collation;
        let is_null = Matcher::one_of(self.field.clone(), vec![Value::Null], &self.pipeline.context);
        let mut table = JoinTable::new(self.pipeline.budget());
        for document in Scan::default().run(&self.pipeline.reader, collection)?.0 {
            let (document, mut keys) = (document?, Vec::new());
            self.field.for_each(document.root(), &mut |value| keys.push(collation.key(value)));
            keys.extend(is_null.matches(document.root())?.then(|| collation.key(Bson::Null)));
            keys.iter().try_for_each(|key| table.insert(key, document.clone()))?;
        }
        Ok(table)
    }
}

/// The pipeline on the collection that a stage names. Without a name, its stages must make their own documents.
fn foreign(outer: &Pipeline, name: Option<String>, stages: &[Value]) -> Result<Pipeline> {
    if name.is_none() && !matches!(stages.first().map(split_stage), Some(Ok(("$documents", _)))) {
        bail!(FailedToParse, "must specify a collection, or a pipeline that starts with $documents");
    }
    outer.nested(outer.namespace.sibling(&name.unwrap_or_default()))
}

fn malformed(error: Error) -> Error {
    error.renumbered(14, 9).renumbered(40414, 9)
}

struct Lookup {
    pipeline: Pipeline,
    join: Option<(FieldPath, Join)>,
    variables: Definitions,
    stages: Vec<Value>,
    /// The result of a pipeline that depends on nothing in the outer document.
    shared_result: Option<Vec<Value>>,
}

pub fn lookup(input: Documents, spec: &Value, outer: &Pipeline) -> Result<Documents> {
    let mut options = Arguments::of("$lookup", spec, 9)?;
    let stages: Option<Vec<Value>> = options.optional("pipeline")?;
    let pipeline = foreign(outer, options.optional("from").map_err(malformed)?, stages.as_deref().unwrap_or_default())?;
    let mut path = |name| output_path(&mut options, name).map_err(malformed);
    let Some(target) = path("as")? else { bail!(FailedToParse, "must specify 'as' field for a $lookup") };
    let join = match (path("localField")?, path("foreignField")?) {
        (Some(local), Some(foreign)) => Some((local, Join::new(pipeline.clone(), foreign))),
        (None, None) if stages.is_some() => None,
        _ => bail!(FailedToParse, "$lookup requires either 'pipeline' or both 'localField' and 'foreignField'"),
    };
    let variables = Definitions::parse(&options.or_default("let")?, &outer.context)?;
    options.finish_with(9)?;
    let mut lookup = Lookup { pipeline, join, variables, stages: stages.unwrap_or_default(), shared_result: None };
    lookup.check()?;
    Ok(input.project(move |document| {
        let found = Operand::bounded(lookup.find(&document)?.into())?.or_null();
        Ok(Some(document.edit(|record| target.set(record, found))))
    }))
}

impl Lookup {
    /// Finds what is wrong with the inner pipeline even if no document comes to run it.
    fn check(&self) -> Result<()> {
        let declared = Pipeline { context: self.pipeline.context.declare(&self.variables), ..self.pipeline.clone() };
        if self.stages.is_empty() { Ok(()) } else { declared.open(&self.stages, None).map(drop) }
    }

    fn find(&mut self, document: &Document) -> Result<Vec<Value>> {
        let mut held = Held::new(self.pipeline.budget());
        let mut stages = match &mut self.join {
            Some((local, join)) => {
                let mut values = Vec::new();
                local.for_each(document.root(), &mut |value| values.push(value.to_value()));
                values.extend(values.is_empty().then_some(Value::Null));
                if self.stages.is_empty() {
                    return Ok(join
                        .find(values, &mut held)?
                        .into_iter()
                        .map(|found| found.into_record().into())
                        .collect());
                }
                vec![join.match_stage(&values)]
            }
            None if let Some(result) = &self.shared_result => return Ok(result.clone()),
            None => Vec::new(),
        };
        // The join filters the source, which may itself be the first stage.
        let own_source =
            usize::from(matches!(self.stages.first().map(split_stage), Some(Ok(("$documents" | "$geoNear", _)))));
        stages = [&self.stages[..own_source], &stages, &self.stages[own_source..]].concat();
        let bound =
            Pipeline { context: self.pipeline.context.bind(&self.variables, document)?, ..self.pipeline.clone() };
        let result = held.array(bound.open(&stages, None)?.0)?;
        if self.join.is_none() && self.variables.is_empty() && !self.stages.iter().any(|stage| is_random(stage.view()))
        {
            self.shared_result = Some(result.clone());
        }
        Ok(result)
    }
}

fn is_random(spec: ValueRef<'_>) -> bool {
    match spec {
        ValueRef::Record(fields) => {
            fields.iter().any(|(name, field)| matches!(name, "$sample" | "$sampleRate" | "$rand") || is_random(field))
        }
        ValueRef::Sequence(elements) => elements.iter().any(is_random),
        _ => false,
    }
}

pub fn graph_lookup(input: Documents, spec: &Value, outer: &Pipeline) -> Result<Documents> {
    let mut options = Arguments::of("$graphLookup", spec, 9)?;
    let pipeline = foreign(outer, options.optional("from").map_err(malformed)?, &[])?;
    let start = options.take("startWith").map(|start| Expression::parse(&start, &outer.context)).transpose()?;
    let mut path = |name| output_path(&mut options, name).map_err(|error| error.renumbered(14, 40103));
    let (Some(start), Some(target), Some(from), Some(to)) =
        (start, path("as")?, path("connectFromField")?, path("connectToField")?)
    else {
        bail!(40105, "$graphLookup requires 'from', 'as', 'startWith', 'connectFromField', and 'connectToField'");
    };
    let depth_field = path("depthField")?;
    let max_depth = options.count("maxDepth").map_err(|error| error.renumbered(14, 40100).renumbered(51024, 40101))?;
    let restriction = Matcher::parse(&options.or_default("restrictSearchWithMatch")?, &outer.context)?;
    options.finish_with(40104)?;

    let mut join = Join::new(pipeline.clone(), to);
    Ok(input.project(move |document| {
        let mut frontier = match start.evaluate(&document)?.into_value() {
            Some(Value::Sequence(values)) => values,
            value => value.into_iter().collect(),
        };
        let collation = &pipeline.context.collation;
        let (mut searched, mut visited, mut reached) = (HashSet::default(), HashSet::default(), Vec::new());
        let mut held = Held::new(pipeline.budget());
        for depth in 0..=max_depth.unwrap_or(usize::MAX) {
            frontier.retain(|value| searched.insert(collation.key(value)));
            if frontier.is_empty() {
                break;
            }
            for found in join.find(std::mem::take(&mut frontier), &mut held)? {
                let identity = found
                    .item()
                    .map_or_else(|| collation.key(Bson::Object(found.root().whole())), |it| it.key_bytes().into());
                if restriction.matches(found.root())? && visited.insert(identity) {
                    from.for_each(found.root(), &mut |value| frontier.push(value.to_value()));
                    let mut found = found.into_record();
                    depth_field.iter().for_each(|field| field.set(&mut found, Value::I64(depth as i64)));
                    reached.push(Value::Record(found));
                }
            }
        }
        Ok(Some(document.edit(|record| target.set(record, reached.into()))))
    }))
}

pub fn union_with(input: Documents, spec: &Value, outer: &Pipeline) -> Result<Documents> {
    let mut options = match spec {
        Value::String(_) => Arguments::new("$unionWith", record! { "coll": spec.clone() }),
        _ => Arguments::of("$unionWith", spec, 9)?,
    };
    let stages: Vec<Value> = options.or_default("pipeline")?;
    let pipeline = foreign(outer, options.optional("coll")?, &stages)?;
    options.finish()?;
    Ok(stream_of(outer.budget(), input.chain(pipeline.open(&stages, None)?.0)))
}
