//! The three forms of update: a replacement, operators such as `$set`, and a pipeline.

mod apply;
mod modifier;
mod parse;

use orrery_core::value::{Record, Text, Value};

pub use parse::is_dynamic;

use self::modifier::Modifier;
use super::context::Context;
use super::document::Document;
use super::filter::{Filter, Matcher};
use super::path::{FieldPath, is_reference_field};
use super::stage::Reshape;
use crate::error::{Result, bail};

pub enum Update {
    Replace(Record),
    Operators(Operators),
    Pipeline(Vec<Reshape>),
}

pub struct Operators {
    /// In the order of their paths, which is the order in which new fields are added.
    changes: Vec<Change>,
    /// The filters that `$[name]` refers to.
    array_filters: Vec<(Text, Matcher)>,
    context: Context,
}

struct Change {
    path: FieldPath,
    modifier: Modifier,
}

/// What an update needs to know besides the document.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    pub is_insert: bool,
    /// The array element that the filter matched.
    pub position: Option<usize>,
}

impl Update {
    pub fn parse(spec: Value, array_filters: &[Record], context: &Context) -> Result<Update> {
        let is_operator = |(name, _): &(Text, Value)| name.starts_with('$') && !is_reference_field(name);
        match spec {
            Value::Record(spec) if spec.0.first().is_some_and(is_operator) => {
                parse::operators(spec, array_filters, context).map(Update::Operators)
            }
            Value::Record(replacement) => match replacement.0.iter().find(|field| is_operator(field)) {
                Some((name, _)) => bail!(
                    DollarPrefixedFieldName,
                    "The dollar ($) prefixed field '{name}' is not allowed in a replacement document"
                ),
                None => Ok(Update::Replace(replacement)),
            },
            Value::Sequence(_) if !array_filters.is_empty() => {
                bail!(FailedToParse, "arrayFilters may not be specified for pipeline-style updates")
            }
            Value::Sequence(stages) => Reshape::parse_all(&stages, context).map(Update::Pipeline),
            _ => bail!(FailedToParse, "Update argument must be either an object or an array"),
        }
    }

    /// Whether a path has `$`, so that [`Circumstances::position`] is needed.
    pub fn is_positional(&self) -> bool {
        matches!(self, Update::Operators(operators)
            if operators.changes.iter().any(|change| change.path.0.iter().any(|step| step == "$")))
    }

    /// A `$push` counts as a change even where its `$slice` takes the new elements off again.
    pub fn always_modifies(&self) -> bool {
        let pushes = |change: &Change| change.modifier.pushes() && !change.path.0.iter().any(|step| is_dynamic(step));
        matches!(self, Update::Operators(operators) if operators.changes.iter().any(pushes))
    }

    /// The paths at which an object or an array is set, rather than changed in part. Nothing for a replacement.
    pub fn paths_set_whole(&self) -> Option<impl Iterator<Item = &FieldPath>> {
        let changes = match self {
            Update::Replace(_) => return None,
            Update::Operators(operators) => operators.changes.as_slice(),
            Update::Pipeline(_) => &[],
        };
        Some(changes.iter().filter(|change| change.modifier.sets_whole()).map(|change| &change.path))
    }

    /// The document after the update. It keeps its `_id` unless the update names another.
    pub fn apply(&self, document: Document, circumstances: Circumstances) -> Result<Record> {
        let id = document.root().get("_id").map(Value::from);
        let mut updated = match self {
            Update::Operators(operators) => return operators.apply(document.into_record(), circumstances),
            Update::Replace(replacement) => replacement.clone(),
            Update::Pipeline(stages) => stages.iter().try_fold(document, |it, stage| stage.apply(it))?.into_record(),
        };
        if let Some(id) = id.filter(|_| updated.get("_id").is_none()) {
            updated.0.insert(0, ("_id".into(), id));
        }
        Ok(updated)
    }

    /// The document that an upsert starts from: what the filter says of it for certain.
    pub fn seed(&self, filter: &Filter) -> Result<Record> {
        let is_kept = |path: &FieldPath| !matches!(self, Update::Replace(_)) || path.head() == "_id";
        let known = filter.equalities().filter(|(path, _)| is_kept(path));
        let mut changes: Vec<_> =
            known.map(|(path, value)| Change { path: path.clone(), modifier: Modifier::Set(value.clone()) }).collect();
        if let Some((path, _)) = parse::sort_and_find_conflict(&mut changes) {
            bail!(NotSingleValueField, "cannot infer query fields to set, path '{path}' is matched twice");
        }
        let operators = Operators { changes, array_filters: Vec::new(), context: Context::default() };
        operators.apply(Record::new(), Circumstances::default())
    }
}
