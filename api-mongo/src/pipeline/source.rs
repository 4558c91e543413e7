//! Where a pipeline's documents come from: a collection, a view, or a first stage that makes its own.

use std::sync::Arc;

use orrery_core::value::{Record, Value};

use super::dependencies::fields_read;
use super::group::{Group, count_stages};
use super::{Pipeline, is_sorted_again, output_path, wanted};
use crate::collection::scan::{Hint, Plan, Scan, near_path};
use crate::collection::view::View;
use crate::collection::{Collection, statistics};
use crate::error::{Result, bail};
use crate::language::arguments::Arguments;
use crate::language::document::{Document, Documents, stream_of, stream_of_records};
use crate::language::expression::Expression;
use crate::language::filter::Matcher;
use crate::language::geo::Near;
use crate::language::stage::{match_filter, split_stage};
use crate::language::types::{array, count, date, now_millis, record};

impl Pipeline {
    /// The pipeline's results, and the plan of its scan if it has one.
    pub fn open(&self, stages: &[Value], hint: Option<Hint>) -> Result<(Documents, Option<Plan>)> {
        if let Some(view) = View::resolve(self.reader.catalog(), &self.namespace)? {
            return self.nested(view.source)?.open(&[&view.stages, stages].concat(), hint);
        }
        let collection = Collection::find(self.reader.catalog(), &self.namespace)?;
        let records = match stages.first().map(split_stage).transpose()? {
            Some(("$documents", spec)) => self.literal_documents(spec)?,
            Some(("$collStats", spec)) => vec![self.collection_statistics(spec)?],
            Some(("$indexStats", _)) => collection.iter().flat_map(|collection| index_statistics(collection)).collect(),
            // No plans are cached.
            Some(("$planCacheStats", _)) => Vec::new(),
            Some(("$geoNear", spec)) => {
                let (documents, plan) = self.geo_near(spec, collection.as_ref(), hint)?;
                return Ok((self.stack(documents, &stages[1..])?, plan));
            }
            _ => return self.scan(stages, collection.as_ref(), hint),
        };
        Ok((self.stack(stream_of_records(self.budget(), records), &stages[1..])?, None))
    }

    fn scan(
        &self,
        mut stages: &[Value],
        collection: Option<&Arc<Collection>>,
        hint: Option<Hint>,
    ) -> Result<(Documents, Option<Plan>)> {
        let fields = fields_read(stages).filter(|_| hint.is_none());
        let (mut filters, mut sort) = (Vec::new(), None);
        while let [first, rest @ ..] = stages {
            match split_stage(first)? {
                ("$match", spec) => filters.push(match_filter(spec)?),
                ("$sort", spec) => sort = Some(self.sort(spec)?).filter(|_| !is_sorted_again(rest)),
                _ => break,
            }
            stages = rest;
        }
        let matcher = match filters.as_slice() {
            [] => Matcher::for_scan(&Record::new(), &self.context)?,
            [filter] => Matcher::for_scan(filter, &self.context)?,
            _ => Matcher::for_scan(&record! { "$and": array(filters.iter().copied().cloned()) }, &self.context)?,
        };
        if matcher.near.is_some() {
            bail!(5626500, "$geoNear, $near, and $nearSphere are not allowed in this context; use the $geoNear stage");
        }
        let is_whole = filters.iter().all(|filter| filter.is_empty()) && sort.is_none() && hint.is_none();
        if let Some(collection) = collection.filter(|_| is_whole)
            && let Some(counted) = self.count_without_reading(stages, collection)?
        {
            return Ok((counted, None));
        }
        let (documents, plan) =
            self.run(Scan { sort, hint, wanted: wanted(stages), fields, ..Scan::of(matcher) }, collection)?;
        Ok((self.stack(documents, stages)?, plan))
    }

    fn run(&self, scan: Scan, collection: Option<&Arc<Collection>>) -> Result<(Documents, Option<Plan>)> {
        match collection {
            Some(collection) => scan.run(&self.reader, collection).map(|(documents, plan)| (documents, Some(plan))),
            None => Ok((stream_of(self.budget(), std::iter::empty()), None)),
        }
    }

    /// The results of stages that start by counting the whole collection, whose size is known.
    fn count_without_reading(&self, stages: &[Value], collection: &Collection) -> Result<Option<Documents>> {
        let group = match stages.first().map(split_stage).transpose()? {
            Some(("$count", spec)) => {
                return self.count_without_reading(&[&count_stages(spec)?, &stages[1..]].concat(), collection);
            }
            Some(("$group", spec)) => Group::parse(spec, &self.context)?,
            _ => return Ok(None),
        };
        let result = |documents| stream_of_records(self.budget(), group.counted(documents).into_iter().collect());
        group
            .only_counts()
            .then(|| self.stack(result(self.reader.count(&collection.container, None)?), &stages[1..]))
            .transpose()
    }

    fn literal_documents(&self, spec: &Value) -> Result<Vec<Record>> {
        let expression = Expression::parse(spec, &self.context)?;
        let Some(Value::Sequence(documents)) = expression.evaluate(&Record::new().into())?.into_value() else {
            bail!(5858203, "error during aggregation :: $documents expects an array");
        };
        let record = |document| {
            if let Value::Record(record) = document { Ok(record) } else { bail!(40228, "$documents expects objects") }
        };
        documents.into_iter().map(record).collect()
    }

    fn collection_statistics(&self, spec: &Value) -> Result<Record> {
        let mut options = Arguments::of("$collStats", spec, 5447000)?;
        let mut result = record! { "ns": self.namespace.to_string(), "localTime": date(now_millis()) };
        let collection = || Collection::get(self.reader.catalog(), &self.namespace);
        if let Some(storage) = options.optional::<Record>("storageStats")? {
            let scale = Arguments::new("storageStats", storage).count("scale")?.unwrap_or(1).max(1);
            result.push("storageStats", statistics::storage(&self.reader, &*collection()?, scale as u64)?);
        }
        if options.optional::<Record>("count")?.is_some() {
            result.push("count", count(self.reader.count(&collection()?.container, None)?));
        }
        // These are not measured, and so are left out of the answer.
        options.ignore(&["latencyStats", "queryExecStats"]);
        options.finish().map(|()| result)
    }

    fn geo_near(
        &self,
        spec: &Value,
        collection: Option<&Arc<Collection>>,
        hint: Option<Hint>,
    ) -> Result<(Documents, Option<Plan>)> {
        let mut options = Arguments::of("$geoNear", spec, 10065)?;
        let centre = Expression::parse(&options.required("near")?, &self.context)?;
        let Some(distance_field) = output_path(&mut options, "distanceField")? else {
            bail!(16606, "$geoNear requires a 'distanceField' option as a String");
        };
        let location_field = output_path(&mut options, "includeLocs")?;
        let multiplier = options.optional("distanceMultiplier")?.unwrap_or(1.0);
        let range = [options.optional("minDistance")?, options.optional("maxDistance")?];
        let centre = centre.as_constant().unwrap_or(&Value::Null);
        let near = Near::new(output_path(&mut options, "key")?, centre, options.flag("spherical")?, range)?;
        let path = collection.map(|collection| near_path(&near, collection)).transpose()?;
        let mut matcher = Matcher::parse(&options.or_default("query")?, &self.context)?;
        matcher.near = Some(near);
        options.finish_with(2)?;

        let scan = Scan { hint, ..Scan::of(matcher) };
        let matcher = scan.matcher.clone();
        let (documents, plan) = self.run(scan, collection)?;
        let annotate = move |document: Document| {
            let nearest =
                matcher.near.as_ref().zip(path.as_ref()).and_then(|(near, path)| near.nearest(path, document.root()));
            let Some((distance, location)) = nearest.map(|(distance, location)| (distance, location.to_value())) else {
                return Ok(None);
            };
            Ok(Some(document.edit(|record| {
                distance_field.set(record, (distance * multiplier).into());
                location_field.iter().for_each(|field| field.set(record, location.clone()));
            })))
        };
        Ok((documents.project(annotate), plan))
    }
}

/// Uses are not counted, so `ops` is always zero.
fn index_statistics(collection: &Collection) -> impl Iterator<Item = Record> {
    collection.indexes.iter().map(|index| {
        let accesses = record! { "ops": 0i64, "since": date(now_millis()) };
        record! {
            "name": index.name.as_str(),
            "key": index.key.clone(),
            "accesses": accesses,
            "spec": index.spec.clone(),
        }
    })
}
