//! Checks a set of update operators, and puts their paths in order.

use std::cmp::Ordering;

use orrery_core::value::{Record, Text, Value};

use super::modifier::Modifier;
use super::{Change, Operators};
use crate::error::{Result, bail};
use crate::language::context::Context;
use crate::language::filter::{Filter, Matcher};
use crate::language::path::{FieldPath, is_reference_field, position};
use crate::language::types::AsBson;

pub fn operators(spec: Record, array_filters: &[Record], context: &Context) -> Result<Operators> {
    let array_filters = parse_array_filters(array_filters, context)?;
    let mut changes = Vec::new();
    for (operator, fields) in spec {
        let parse = Modifier::parser(&operator)?;
        let Value::Record(fields) = fields else {
            bail!(FailedToParse, "Modifiers operate on fields but we found type {} instead", fields.bson().kind());
        };
        for (name, argument) in fields {
            let path = parse_path(&name)?;
            if path.head().starts_with('$')
                && !is_reference_field(path.head())
                && operator != "$unset"
                && operator != "$rename"
            {
                bail!(
                    DollarPrefixedFieldName,
                    "The dollar ($) prefixed field '{name}' is not allowed in an update; use $setField in a pipeline"
                );
            }
            if operator == "$rename" {
                changes.push(rename(&path, &argument)?);
            }
            changes.push(Change { path, modifier: parse(argument, context)? });
        }
    }
    check_filter_names(&changes, &array_filters)?;
    if let Some((path, at)) = sort_and_find_conflict(&mut changes) {
        bail!(ConflictingUpdateOperators, "Updating the path '{path}' would create a conflict at '{at}'");
    }
    Ok(Operators { changes, array_filters, context: context.clone() })
}

/// The name in a step such as `$[name]`; empty for `$[]`.
pub fn filter_name(step: &str) -> Option<&str> {
    step.strip_prefix("$[")?.strip_suffix(']')
}

pub fn is_dynamic(step: &str) -> bool {
    step == "$" || filter_name(step).is_some()
}

fn parse_path(text: &str) -> Result<FieldPath> {
    let path = FieldPath::new(text)?;
    if path.0.iter().any(|step| step.is_empty()) {
        bail!(EmptyFieldName, "The update path '{text}' contains an empty field name, which is not allowed.");
    }
    if is_dynamic(path.head()) {
        bail!(BadValue, "Cannot have a positional element in the first position in path '{text}'");
    }
    if path.0.iter().filter(|step| *step == "$").count() > 1 {
        bail!(BadValue, "Too many positional (i.e. '$') elements found in path '{text}'");
    }
    Ok(path)
}

/// The half of a `$rename` that writes the new field.
fn rename(source: &FieldPath, target: &Value) -> Result<Change> {
    let Some(target) = target.as_str() else { bail!(BadValue, "The 'to' field for $rename must be a string") };
    let target = parse_path(target)?;
    if source.overlaps(&target) {
        bail!(BadValue, "The source and target field for $rename must not be on the same path: {source}, {target}");
    }
    if source.0.iter().chain(&target.0).any(|step| is_dynamic(step)) {
        bail!(BadValue, "The fields for $rename may not be dynamic: {source}, {target}");
    }
    Ok(Change { path: target, modifier: Modifier::RenameFrom(source.clone()) })
}

/// Numbers sort by value among themselves, and all other names as text.
pub fn compare_paths(left: &[Text], right: &[Text]) -> Ordering {
    fn key(step: &Text) -> (&str, usize) {
        position(step).map_or((step, 0), |number| ("0", number))
    }
    left.iter().map(key).cmp(right.iter().map(key))
}

/// Returns a path that leads into another, or to the same place, and that other path.
pub fn sort_and_find_conflict(changes: &mut [Change]) -> Option<(&FieldPath, &FieldPath)> {
    changes.sort_by(|left, right| compare_paths(&left.path.0, &right.path.0));
    let conflicts = |[first, second]: &&[Change; 2]| {
        let fork = first.path.0.iter().zip(&second.path.0).find(|(left, right)| left != right);
        // One place cannot be both an array, for `$[]`, and something with named parts.
        fork.is_none_or(|(left, right)| filter_name(left).is_some() != filter_name(right).is_some())
    };
    changes.array_windows().find(conflicts).map(|[first, second]| (&second.path, &first.path))
}

fn parse_array_filters(specs: &[Record], context: &Context) -> Result<Vec<(Text, Matcher)>> {
    let mut filters: Vec<(Text, Matcher)> = Vec::new();
    for spec in specs {
        let matcher = Matcher::parse(spec, context)?;
        let mut names = Vec::new();
        collect_names(&matcher.filter, &mut names)?;
        let name = match names.first() {
            None => bail!(FailedToParse, "Cannot use an expression without a top-level field name in arrayFilters"),
            Some(first) if names.iter().any(|name| name != first) => {
                bail!(FailedToParse, "Error parsing array filter: Expected a single top-level field name")
            }
            Some(name) => Text::from(*name),
        };
        if !name.starts_with(|first: char| first.is_ascii_lowercase())
            || !name.chars().all(|it| it.is_ascii_alphanumeric())
        {
            bail!(BadValue, "The array filter name '{name}' must be alphanumeric and begin with a lowercase letter");
        }
        if filters.iter().any(|(known, _)| *known == name) {
            bail!(FailedToParse, "Found multiple array filters with the same top-level field name {name}");
        }
        filters.push((name, matcher));
    }
    Ok(filters)
}

fn collect_names<'a>(filter: &'a Filter, names: &mut Vec<&'a str>) -> Result<()> {
    match filter {
        Filter::And(filters) | Filter::Or(filters) => filters.iter().try_for_each(|it| collect_names(it, names))?,
        Filter::Not(filter) => collect_names(filter, names)?,
        Filter::Field(path, _) => names.push(path.head()),
        _ => bail!(QueryFeatureNotAllowed, "$expr and $jsonSchema are not allowed in an array filter"),
    }
    Ok(())
}

fn check_filter_names(changes: &[Change], filters: &[(Text, Matcher)]) -> Result<()> {
    let used = || changes.iter().flat_map(|change| &change.path.0).filter_map(|step| filter_name(step));
    if let Some(name) = used().find(|name| !name.is_empty() && filters.iter().all(|(known, _)| known != name)) {
        bail!(BadValue, "No array filter found for identifier '{name}'");
    }
    if let Some((name, _)) = filters.iter().find(|(name, _)| used().all(|used| used != name)) {
        bail!(FailedToParse, "The array filter for identifier '{name}' was not used in the update");
    }
    Ok(())
}
