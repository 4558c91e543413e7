//! Reads the documents of a collection that match a filter, in a wanted order.

use std::cell::OnceCell;
use std::sync::Arc;

use orrery_core::Reader;
use orrery_core::index::SortField;
use orrery_core::query::{self, Access, Condition, Interval, Position, Query, Selection};
use orrery_core::value::{Class, ClassOrder, ClassSet, Record, Value, ordered};

use super::Collection;
use super::index::{CLASS_ORDER, IndexSpec, Kind};
use super::plan::Planner;
use crate::error::{Error, Result, bail, error};
use crate::language::collation::Collation;
use crate::language::document::{Document, Documents, Root, stream_of};
use crate::language::filter::{Filter, Matcher};
use crate::language::geo::Near;
use crate::language::path::FieldPath;
use crate::language::sort::{Sort, SortKey};
use crate::language::text::TextIndex;
use crate::language::types::{AsBson, Bson};
use crate::mapping::stored_path;

#[derive(Clone, Default)]
pub struct Scan {
    pub matcher: Arc<Matcher>,
    pub sort: Option<Sort>,
    pub hint: Option<Hint>,
    /// How many documents will be read at most.
    pub wanted: Option<usize>,
    /// The stored names of the only fields that will be read.
    pub fields: Option<Vec<String>>,
}

#[derive(Clone)]
pub enum Hint {
    Natural { reverse: bool },
    Name(String),
    Key(Record),
}

/// How a scan reaches its documents.
pub struct Plan {
    pub access: Access,
    pub sorts_in_memory: bool,
}

impl Hint {
    pub fn parse(spec: Option<Value>) -> Result<Option<Hint>> {
        Ok(Some(match spec {
            None => return Ok(None),
            Some(Value::String(name)) => Hint::Name(name.into()),
            Some(Value::Record(key)) => match key.get("$natural").map(|direction| direction.bson().whole()) {
                None if key.is_empty() => return Ok(None),
                None => Hint::Key(key),
                Some(Some(direction @ (-1 | 1))) if key.len() == 1 => Hint::Natural { reverse: direction < 0 },
                Some(_) => bail!(BadValue, "$natural must stand alone, with the value 1 or -1"),
            },
            Some(_) => bail!(FailedToParse, "hint must be either a string or nested object"),
        }))
    }

    /// Nothing for the natural order.
    pub fn index<'a>(&self, collection: &'a Collection) -> Result<Option<&'a IndexSpec>> {
        let index = match self {
            Hint::Natural { .. } => return Ok(None),
            Hint::Name(name) => collection.index(name),
            Hint::Key(key) => collection
                .indexes
                .iter()
                .find(|index| Collation::SIMPLE.equal(Bson::Object(index.key.view()), Bson::Object(key.view()))),
        };
        let index = index.filter(|index| !index.has("hidden"));
        index.map(Some).ok_or_else(|| error!(BadValue, "hint provided does not correspond to an existing index"))
    }
}

impl Scan {
    pub fn of(matcher: Matcher) -> Scan {
        Scan { matcher: Arc::new(matcher), ..Scan::default() }
    }

    /// Answers a filter that names one item by its key, without setting up a query. Nothing for any other scan.
    #[inline]
    pub fn point(&self, reader: &Reader, collection: &Collection) -> Result<Option<Option<Document>>> {
        let Matcher { text: None, near: None, .. } = *self.matcher else { return Ok(None) };
        let planner = Planner { collection, matcher: &self.matcher };
        let Some(key) = self.hint.is_none().then(|| planner.point()).flatten() else { return Ok(None) };
        Ok(Some(match reader.get(&collection.container, &key)?.map(Document::from) {
            Some(document) if self.matcher.matches(document.root())? => Some(document),
            _ => None,
        }))
    }

    pub fn first(&self, reader: &Reader, collection: &Arc<Collection>) -> Result<Option<Document>> {
        match self.point(reader, collection)? {
            Some(found) => Ok(found),
            None => Scan { wanted: Some(1), ..self.clone() }.run(reader, collection)?.0.next().transpose(),
        }
    }

    pub fn run(&self, reader: &Reader, collection: &Arc<Collection>) -> Result<(Documents, Plan)> {
        if let Some(found) = self.point(reader, collection)? {
            let plan = Plan { access: Access::Point, sorts_in_memory: false };
            return Ok((stream_of(reader.budget(), found.into_iter().map(Ok)), plan));
        }
        let hinted = self.hint.as_ref().map(|hint| hint.index(collection)).transpose()?.flatten();
        let selection = self.select(reader, collection, self.query(collection, hinted)?)?;
        let matcher = self.matcher.clone();
        let mut documents = selection.items.refill(move |item, document: &mut Document| {
            let is_match = matcher.matches(Root::Stored(item.body(), &OnceCell::new()))?;
            if is_match {
                *document = item.into_owned().into();
            }
            Ok::<_, Error>(is_match)
        });
        if let Some(name) = hinted.filter(|index| index.coverage.is_some()).map(|index| index.name.clone()) {
            documents = covered_by(documents, collection.clone(), name);
        }
        if self.matcher.text.is_some() {
            documents = scored(documents, self.matcher.clone(), collection.clone());
        }
        if let Some(near) = &self.matcher.near {
            documents = by_distance(documents, self.matcher.clone(), near_path(near, collection)?);
        }
        let sort = self.sort.clone().filter(|_| !selection.sorted || self.matcher.near.is_some());
        let plan = Plan { access: selection.access, sorts_in_memory: sort.is_some() };
        Ok((sort.into_iter().fold(documents, |documents, sort| sort.apply(documents, self.wanted)), plan))
    }

    /// The core does not know that an index is hidden, so if it chooses one it is told which other to take.
    fn select(&self, reader: &Reader, collection: &Collection, query: Query) -> Result<Selection> {
        let selection = reader.query(&collection.container, &query, &Position::default())?;
        let is_hidden =
            |(name, _): &(String, _)| collection.index_behind(name).is_some_and(|index| index.has("hidden"));
        if !matches!(&selection.access, Access::Index(used) if used.iter().any(is_hidden)) {
            return Ok(selection);
        }
        let is_restricted = |field: &FieldPath| {
            self.matcher.filter.conjuncts().iter().any(|it| matches!(it, Filter::Field(path, _) if path == field))
        };
        let is_useful =
            |index: &&IndexSpec| !index.has("hidden") && index.coverage.is_none() && is_restricted(&index.fields[0].0);
        let hint = collection
            .indexes
            .iter()
            .find(is_useful)
            .map_or(query::Hint::Scan, |index| query::Hint::Index(index.name.clone()));
        Ok(reader.query(&collection.container, &Query { hint: Some(hint), ..query }, &Position::default())?)
    }

    fn query(&self, collection: &Collection, hinted: Option<&IndexSpec>) -> Result<Query> {
        let planner = Planner { collection, matcher: &self.matcher };
        let mut conditions = vec![planner.condition()];
        if let Some(search) = &self.matcher.text {
            let (name, index) = text_index(collection)?;
            let terms = search.terms(index).into_iter().map(|stem| Interval::Equal(stem.into()));
            conditions.push(Condition::Terms(name.into(), terms.collect()));
        }
        if let Some((near, cells)) = self.matcher.near.as_ref().and_then(|near| Some((near, near.cells()?))) {
            conditions.push(planner.cells(&near_path(near, collection)?, cells));
        }
        let sort_field =
            |key: &SortKey| Some(SortField { path: stored_path(key.path.as_ref()?), descending: key.descending });
        let order: Vec<_> =
            self.sort.as_ref().and_then(|sort| sort.keys.iter().map(sort_field).collect()).unwrap_or_default();
        // Symbols compare as strings, and so do other APIs' tagged values. Binary data sorts by its length first.
        let mut foreign = ClassSet::of(&[Class::Tagged]);
        if !order.is_empty() {
            foreign = foreign.with(Class::Bytes);
            foreign = if self.matcher.collation().is_simple() { foreign } else { foreign.with(Class::String) };
        }
        let mut partial_indexes = planner.usable_partial_indexes();
        partial_indexes.extend(hinted.map(|index| index.name.clone()));
        let reads_all = self.matcher.near.is_some() || self.sort.is_some() && order.is_empty();
        Ok(Query {
            condition: Condition::all(conditions),
            foreign,
            partial_indexes,
            order,
            classes: CLASS_ORDER,
            fields: self.fields.clone(),
            reverse: matches!(self.hint, Some(Hint::Natural { reverse: true })),
            limit: self.wanted.filter(|_| !reads_all).map(|wanted| wanted as u64),
            hint: self
                .hint
                .as_ref()
                .map(|_| hinted.map_or(query::Hint::Scan, |index| query::Hint::Index(index.name.clone()))),
            ..Query::default()
        })
    }
}

/// A hint to use a partial or sparse index leaves out the documents that it does not cover.
fn covered_by(documents: Documents, collection: Arc<Collection>, name: String) -> Documents {
    documents.filter(move |document| match collection.index(&name).and_then(|index| index.coverage.as_ref()) {
        Some((_, coverage)) => coverage.matches(document.root()),
        None => Ok(true),
    })
}

fn text_index(collection: &Collection) -> Result<(&str, &TextIndex)> {
    let index = collection.indexes.iter().find_map(|index| match &index.kind {
        Kind::Text(text) => Some((index.name.as_str(), text)),
        _ => None,
    });
    index.ok_or_else(|| error!(IndexNotFound, "text index required for $text query"))
}

fn scored(documents: Documents, matcher: Arc<Matcher>, collection: Arc<Collection>) -> Documents {
    documents.project(move |mut document| {
        let Some(search) = &matcher.text else { return Ok(Some(document)) };
        document.score = search.score(text_index(&collection)?.1, document.root())?;
        Ok(document.score.is_some().then_some(document))
    })
}

/// The field that a search by distance is about, which must have a geospatial index.
pub fn near_path(near: &Near, collection: &Collection) -> Result<FieldPath> {
    let mut paths = collection.indexes.iter().filter_map(|index| match &index.kind {
        Kind::Sphere(path) | Kind::Flat(path) => {
            Some(path).filter(|path| near.path.as_ref().is_none_or(|it| it == *path))
        }
        _ => None,
    });
    match paths.next() {
        Some(path) if paths.all(|other| other == path) => Ok(path.clone()),
        Some(_) => bail!(IndexNotFound, "There is more than one geospatial index; say which with 'key'"),
        None if near.path.is_none() => {
            bail!(IndexNotFound, "$geoNear requires a 2d or 2dsphere index, but none were found")
        }
        None => bail!(NoQueryExecutionPlans, "unable to find index for $geoNear query"),
    }
}

fn by_distance(documents: Documents, matcher: Arc<Matcher>, path: FieldPath) -> Documents {
    let measured = documents.project(move |document| {
        let distance = matcher.near.as_ref().and_then(|near| near.nearest(&path, document.root()));
        Ok(distance.map(|(distance, _)| Value::F64(distance)).map(|distance| (distance, document)))
    });
    let sorted = measured.sort(None, |(distance, _), key| {
        ordered::write(distance.view(), &ClassOrder::DEFAULT, key);
        Ok(())
    });
    sorted.project(|(_, document)| Ok(Some(document)))
}
