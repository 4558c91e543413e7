//! `find`.

use std::sync::Arc;

use orrery_core::Reader;
use orrery_core::query::Access;
use orrery_core::value::{Record, Value};

use super::aggregate::open_pipeline;
use super::call::{self, Call};
use super::cursor::{self, FIRST_BATCH_DOCUMENTS, Opening};
use crate::changes::{Follower, Scope};
use crate::collection::index::IndexSpec;
use crate::collection::scan::{Hint, Plan, Scan};
use crate::collection::view::View;
use crate::collection::{Collection, Namespace};
use crate::error::{Code, Result, bail};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::document::{Document, Documents, stream_of_records};
use crate::language::filter::Matcher;
use crate::language::projection::Projection;
use crate::language::sort::Sort;
use crate::language::types::{Bson, record};
use crate::state::{Source, Tail};

#[derive(Default)]
pub struct Find {
    pub filter: Record,
    sort: Record,
    projection: Record,
    hint: Option<Hint>,
    skip: usize,
    limit: Option<usize>,
    collation: Option<Collation>,
    variables: Record,
    /// `min` and `max`: bounds on the keys of the hinted index.
    key_bounds: [Record; 2],
    returns_keys: bool,
    shows_record_ids: bool,
    is_tailable: bool,
    awaits_data: bool,
}

pub async fn find(call: &mut Call<'_>) -> Result<Record> {
    let (find, opening) = Find::parse(call.namespace()?, &mut call.arguments)?;
    if find.projection.is_empty() && find.hint.is_none() && find.collation.is_none() && find.variables.is_empty() {
        call.access.expect_one(&opening.namespace, &find.filter);
    }
    cursor::open(call, &opening, |reader, batch| {
        let namespace = &opening.namespace;
        let collection = match Collection::find(reader.catalog(), namespace) {
            Err(error) if error.code() == Code::CommandNotSupportedOnView => {
                return Ok(Some(Source::of(find.on_view(reader, namespace)?.0)));
            }
            found => found?,
        };
        let (scan, projection) = find.compile(reader, collection.as_deref())?;
        let Some(collection) = collection else { return Ok(None) };
        if find.is_plain()
            && opening.batch_size > 0
            && let Some(found) = scan.point(reader, &collection)?
        {
            found.map_or(Ok(true), |document| batch.push(&project(projection.as_deref(), document)?))?;
            return Ok(None);
        }
        let then = find.is_tailable.then(|| find.tail(reader, &collection, &scan, projection.clone())).transpose()?;
        let (documents, _) = find.run(reader, &collection, scan, projection)?;
        Ok(Some(Source::Query {
            documents: Box::new(documents),
            held_over: None,
            left: find.limit.unwrap_or(usize::MAX),
            then,
        }))
    })
    .await
}

fn project(projection: Option<&Projection>, document: Document) -> Result<Document> {
    projection.into_iter().try_fold(document, |document, projection| projection.apply(document))
}

impl Find {
    pub fn parse(namespace: Namespace, arguments: &mut Arguments) -> Result<(Find, Opening)> {
        let mut find = Find { filter: arguments.or_default("filter")?, ..Find::default() };
        find.limit = arguments.count("limit")?.filter(|limit| *limit > 0);
        let single_batch = arguments.flag("singleBatch")?;
        let batch_size = arguments.count("batchSize")?.unwrap_or(FIRST_BATCH_DOCUMENTS);
        let mut opening = Opening { namespace, batch_size, single_batch, is_patient: false };
        if !arguments.is_empty() {
            opening.is_patient = arguments.flag("noCursorTimeout")?;
            find.read_other_options(arguments)?;
        }
        if find.is_tailable && single_batch {
            bail!(BadValue, "cannot use tailable option with the 'singleBatch' option");
        }
        Ok((find, opening))
    }

    fn read_other_options(&mut self, arguments: &mut Arguments) -> Result<()> {
        (self.sort, self.projection) = (arguments.or_default("sort")?, arguments.or_default("projection")?);
        (self.hint, self.skip) = (Hint::parse(arguments.take("hint"))?, arguments.count("skip")?.unwrap_or(0));
        (self.collation, self.variables) = (call::collation(arguments)?, arguments.or_default("let")?);
        self.key_bounds = [arguments.or_default("min")?, arguments.or_default("max")?];
        (self.returns_keys, self.shows_record_ids) = (arguments.flag("returnKey")?, arguments.flag("showRecordId")?);
        (self.is_tailable, self.awaits_data) = (arguments.flag("tailable")?, arguments.flag("awaitData")?);
        if self.sort.get("$natural").is_some() {
            self.hint = Hint::parse(Some(std::mem::take(&mut self.sort).into()))?;
        }
        if self.awaits_data && !self.is_tailable {
            bail!(FailedToParse, "Cannot set 'awaitData' without also setting 'tailable'");
        }
        // A sort always spills when it must, and there are no shards to be missing.
        arguments.ignore(&["allowDiskUse", "allowPartialResults", "oplogReplay"]);
        arguments.finish()
    }

    fn is_plain(&self) -> bool {
        self.skip == 0 && !(self.returns_keys || self.shows_record_ids || self.is_tailable || self.has_key_bounds())
    }

    fn has_key_bounds(&self) -> bool {
        self.key_bounds.iter().any(|bound| !bound.is_empty())
    }

    fn compile(&self, reader: &Reader, collection: Option<&Collection>) -> Result<(Scan, Option<Arc<Projection>>)> {
        let collation = Collection::collation_for(collection, self.collation.as_ref());
        let context = Context::new(collation, reader.budget().clone()).with_let(&self.variables)?;
        let matcher = Arc::new(Matcher::for_scan(&self.filter, &context)?);
        let sort = (!self.sort.is_empty()).then(|| Sort::parse(&self.sort, &context.collation)).transpose()?;
        let projection = (!self.projection.is_empty())
            .then(|| Projection::for_find(&self.projection, &matcher, &context))
            .transpose()?;
        let wanted = self.limit.filter(|_| !self.has_key_bounds()).map(|limit| limit.saturating_add(self.skip));
        Ok((Scan { matcher, sort, hint: self.hint.clone(), wanted, fields: None }, projection.map(Arc::new)))
    }

    /// The documents, and how they are reached.
    pub fn open(&self, reader: &Reader, namespace: &Namespace) -> Result<(Documents, Option<Plan>)> {
        if View::resolve(reader.catalog(), namespace)?.is_some() {
            return self.on_view(reader, namespace);
        }
        let collection = Collection::find(reader.catalog(), namespace)?;
        let (scan, projection) = self.compile(reader, collection.as_deref())?;
        let Some(collection) = collection else { return Ok((stream_of_records(reader.budget(), Vec::new()), None)) };
        let (documents, plan) = self.run(reader, &collection, scan, projection)?;
        Ok((documents.limit(self.limit.map_or(u64::MAX, |limit| limit as u64)), Some(plan)))
    }

    fn run(
        &self,
        reader: &Reader,
        collection: &Arc<Collection>,
        scan: Scan,
        projection: Option<Arc<Projection>>,
    ) -> Result<(Documents, Plan)> {
        let (mut documents, plan) = scan.run(reader, collection)?;
        if self.has_key_bounds() {
            let Some(index) = self.hint.as_ref().map(|hint| hint.index(collection)).transpose()?.flatten() else {
                bail!(51173, "When using min()/max() a hint of which index to use must be provided");
            };
            documents = within_bounds(documents, index, &self.key_bounds)?;
        }
        if self.skip > 0 {
            documents = documents.skip(self.skip as u64);
        }
        if self.returns_keys {
            let paths: Vec<_> = used_index(&plan, collection).iter().flat_map(|index| index.fields.clone()).collect();
            let key = move |document: &Document| {
                paths
                    .iter()
                    .map(|(path, _)| (path.to_string(), path.get(document.root()).map(Value::from).unwrap_or_default()))
                    .collect::<Record>()
            };
            documents = documents.project(move |document| Ok(Some(key(&document).into())));
        } else if projection.is_some() || self.shows_record_ids {
            let shows_record_ids = self.shows_record_ids;
            documents = documents.project(move |document| {
                let number = document.item().map(|item| item.number() as i64).filter(|_| shows_record_ids);
                let projected = project(projection.as_deref(), document)?;
                Ok(Some(
                    number.into_iter().fold(projected, |it, number| it.edit(|record| record.push("$recordId", number))),
                ))
            });
        }
        Ok((documents, plan))
    }

    fn on_view(&self, reader: &Reader, namespace: &Namespace) -> Result<(Documents, Option<Plan>)> {
        if self.returns_keys || self.shows_record_ids || self.is_tailable || self.has_key_bounds() {
            bail!(InvalidPipelineOperator, "This option of find is not supported on a view");
        }
        let stages = [
            Some(record! { "$match": self.filter.clone() }),
            (!self.sort.is_empty()).then(|| record! { "$sort": self.sort.clone() }),
            Some(record! { "$skip": self.skip as i64 }),
            self.limit.map(|limit| record! { "$limit": limit as i64 }),
            (!self.projection.is_empty()).then(|| record! { "$project": self.projection.clone() }),
        ];
        let stages: Vec<Value> = stages.into_iter().flatten().map(Value::from).collect();
        open_pipeline(reader, namespace, self.collation.as_ref(), &self.variables)?.open(&stages, self.hint.clone())
    }

    fn tail(
        &self,
        reader: &Reader,
        collection: &Arc<Collection>,
        scan: &Scan,
        projection: Option<Arc<Projection>>,
    ) -> Result<Box<Tail>> {
        if collection.cap.is_none() || scan.sort.is_some() {
            bail!(BadValue, "a tailable cursor needs a capped collection, and its natural order");
        }
        let follower =
            Follower::new(Scope::Collection(collection.namespace()), Follower::present(reader), reader.catalog());
        let backwards = Scan { hint: Some(Hint::Natural { reverse: true }), ..Scan::default() };
        let newest = backwards.first(reader, collection)?.and_then(|newest| Some(newest.item()?.key()));
        Ok(Box::new(Tail {
            follower,
            newest,
            matcher: scan.matcher.clone(),
            projection,
            awaits_data: self.awaits_data,
        }))
    }
}

fn used_index<'a>(plan: &Plan, collection: &'a Collection) -> Option<&'a IndexSpec> {
    match &plan.access {
        Access::Point => collection.indexes.first(),
        Access::Index(used) => collection.index(&used.first()?.0),
        Access::Range | Access::Scan => None,
    }
}

/// Keeps the documents whose key in the index is at least the first bound, and below the second.
fn within_bounds(documents: Documents, index: &IndexSpec, bounds: &[Record; 2]) -> Result<Documents> {
    let order = Sort::by(&index.fields, &index.collation);
    let key_of = |bound: &Record| {
        if !bound.iter().map(|(name, _)| name).eq(index.key.iter().map(|(name, _)| name)) {
            bail!(51174, "The index chosen is not compatible with min/max: {}", Bson::Object(bound.view()));
        }
        let (mut document, mut key) = (Record::new(), Vec::new());
        index
            .fields
            .iter()
            .zip(bound.iter())
            .for_each(|((path, _), (_, value))| path.set(&mut document, value.clone()));
        order.write_key(&document.into(), &mut key).map(|()| key)
    };
    let [least, end] = bounds.each_ref().map(|bound| (!bound.is_empty()).then(|| key_of(bound)).transpose());
    let (least, end) = (least?.unwrap_or_default(), end?);
    Ok(documents.filter(move |document| {
        let mut key = Vec::new();
        order.write_key(document, &mut key)?;
        Ok(key >= least && end.as_ref().is_none_or(|end| key < *end))
    }))
}
