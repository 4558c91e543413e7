//! From a filter to the core's query, whose condition holds for every entity that the filter accepts.

use std::collections::BTreeMap;

use orrery_core::Container;
use orrery_core::identity::text_to_id;
use orrery_core::query::{Condition, Query};
use orrery_core::value::{Class, ClassSet, Path};

use super::{Comparison, Filter};
use crate::mapping::keys::{PartitionValues, may_be_escaped};
use crate::mapping::{self, PARTITION_KEY, ROW_KEY, VERTEX_VALUE};

pub fn plan(table: &Container, filter: &Filter, page_size: usize) -> Query {
    Query {
        condition: condition(table, filter),
        single_valued: true,
        foreign: ClassSet::of(&[Class::ObjectId, Class::Tagged]),
        limit: Some((page_size as u64).saturating_add(1)),
        ..Query::default()
    }
}

fn condition(table: &Container, filter: &Filter) -> Condition {
    match filter {
        Filter::All(terms) => conjunction(table, terms),
        Filter::Any(terms) => Condition::any(terms.iter().map(|term| condition(table, term))),
        // It holds where the property is absent, and an index has nothing there.
        Filter::Not(_) => Condition::Always,
        Filter::Compare { .. } => conjunction(table, std::slice::from_ref(filter)),
    }
}

/// The comparisons on one property stay together, so that the core can intersect them.
fn conjunction(table: &Container, terms: &[Filter]) -> Condition {
    let mut conditions = Vec::new();
    let mut by_field = BTreeMap::<_, Vec<_>>::new();
    for term in terms {
        let Filter::Compare { property, comparison, literal } = term else {
            conditions.push(condition(table, term));
            continue;
        };
        match (property.as_str(), literal.as_str()) {
            (PARTITION_KEY, Some(text)) => conditions.push(on_partition_key(table, *comparison, text)),
            (ROW_KEY, Some(text)) => conditions.push(on_key(Path::id(), *comparison, text)),
            _ => {
                if let Some(field) = mapping::stored_name(table, property) {
                    by_field.entry(field).or_default().push(comparison.intervals(literal.clone()));
                }
            }
        }
    }
    conditions.extend(by_field.iter().map(|(field, lists)| {
        let at = |path: Path| Condition::all(lists.iter().map(|list| Condition::Within(path.clone(), list.clone())));
        let in_vertex = mapping::may_hold_vertices(table).then(|| at(Path::new([field.as_ref(), VERTEX_VALUE])));
        Condition::any([at(Path::field(field))].into_iter().chain(in_vertex))
    }));
    Condition::all(conditions)
}

fn on_partition_key(table: &Container, comparison: Comparison, text: &str) -> Condition {
    match (comparison, &table.partition_key[..], PartitionValues::parse(table, text)) {
        (Comparison::Equal, paths, Ok(values)) => {
            let present = paths.iter().zip(values.views()).filter_map(|(path, value)| Some((path, value?)));
            Condition::all(present.map(|(path, value)| Condition::equal(path.clone(), value)))
        }
        (_, [path], _) => on_key(path.clone(), comparison, text),
        _ => Condition::Always,
    }
}

fn on_key(path: Path, comparison: Comparison, text: &str) -> Condition {
    match comparison {
        Comparison::Equal => Condition::equal(path, text_to_id(text)),
        Comparison::NotEqual => Condition::Always,
        // Among the strings that start with the escape character, the shown order is not the stored one.
        _ if may_be_escaped(text) => Condition::Always,
        _ => Condition::Within(path, comparison.intervals(text.into())),
    }
}
