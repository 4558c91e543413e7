//! Tells the core what a filter needs, so that it can choose an index. A condition may select too much, never too
//! little.

use std::collections::BTreeSet;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use orrery_core::query::{Condition, Interval};
use orrery_core::value::{Class, Path, Value, ValueRef};

use super::Collection;
use super::index::{IndexSpec, Kind};
use crate::language::collation::Collation;
use crate::language::expression::Expression;
use crate::language::filter::{Comparison, Filter, Matcher, Test};
use crate::language::path::{FieldPath, position};
use crate::language::types::{AsBson, Bson, Type, date};
use crate::mapping::stored_path;

pub struct Planner<'a> {
    pub collection: &'a Collection,
    pub matcher: &'a Matcher,
}

impl Planner<'_> {
    pub fn condition(&self) -> Condition {
        let collated = self.collection.indexes.iter().filter_map(|index| self.collated_terms(index));
        Condition::all([self.filter(&self.matcher.filter, None)].into_iter().chain(collated))
    }

    /// The core's names of the partial indexes that hold every match.
    pub fn usable_partial_indexes(&self) -> Vec<String> {
        let covers = |index: &&IndexSpec| {
            let is_comparable = index.collation == *self.matcher.collation();
            let implied = |required: &Matcher| {
                implies(&self.matcher.filter, &required.filter, is_comparable.then_some(&index.collation))
            };
            index.coverage.as_ref().is_some_and(|(_, required)| implied(required))
        };
        let usable = self.collection.indexes.iter().filter(covers);
        usable.flat_map(|index| [index.name.clone()].into_iter().chain(index.collated_name())).collect()
    }

    /// `parent` is the array whose elements the filter is about.
    fn filter(&self, filter: &Filter, parent: Option<&FieldPath>) -> Condition {
        match (filter, parent) {
            (Filter::And(filters), _) => Condition::all(filters.iter().map(|filter| self.filter(filter, parent))),
            (Filter::Or(filters), _) if !filters.is_empty() => {
                Condition::any(filters.iter().map(|it| self.filter(it, parent)))
            }
            (Filter::Field(path, test), None) => self.test(path, test, false),
            // In an element that is itself an array, a number names one of its elements.
            (Filter::Field(path, test), Some(parent)) if position(path.head()).is_none() => {
                self.test(&FieldPath(parent.0.iter().chain(&path.0).cloned().collect()), test, true)
            }
            (Filter::Expression(expression), None) => self.expression(expression),
            _ => Condition::Always,
        }
    }

    fn test(&self, path: &FieldPath, test: &Test, in_element: bool) -> Condition {
        // The core and MongoDB differ on when a path through nested arrays counts as missing.
        let trusts_missing = !in_element && path.tail().iter().all(|step| position(step).is_none());
        let equal = |value| self.equal(path, value, trusts_missing);
        let intervals = match test {
            Test::Compare(Comparison::Equal, value) => equal(value),
            Test::Compare(comparison, value) => self.range(*comparison, value).map(|interval| vec![interval]),
            Test::In(values, regexes) if regexes.is_empty() => {
                values.iter().map(equal).collect::<Option<Vec<_>>>().map(|it| it.concat())
            }
            // A field that holds the same regular expression matches too, but tagged values are always selected.
            Test::Regex(regex) => regex.literal_prefix().map(|prefix| vec![Interval::Prefix(prefix.into())]),
            Test::All(tests) => return Condition::all(tests.iter().map(|test| self.test(path, test, in_element))),
            Test::Element(test) if !matches!(**test, Test::Element(_) | Test::ElementObject(_) | Test::All(_)) => {
                return self.test(path, test, true);
            }
            Test::Element(test) if let Test::All(tests) = &**test => {
                let plain = tests.iter().filter(|test| matches!(test, Test::Compare(..) | Test::In(..)));
                return Condition::all(plain.map(|test| self.test(path, test, true)));
            }
            Test::ElementObject(filter) => return self.filter(filter, Some(path)),
            Test::Geo(region) => return region.cells().map_or(Condition::Always, |cells| self.cells(path, cells)),
            _ => None,
        };
        intervals.map_or(Condition::Always, |intervals| Condition::Within(stored_path(path), intervals))
    }

    fn depends_on_collation(&self, value: &Value) -> bool {
        !self.matcher.collation().is_simple()
            && matches!(value, Value::String(_) | Value::Record(_) | Value::Sequence(_))
    }

    fn equal(&self, path: &FieldPath, value: &Value, trusts_missing: bool) -> Option<Vec<Interval>> {
        Some(match value {
            _ if self.depends_on_collation(value) || value.bson().kind() == Type::Symbol => return None,
            Value::Null => trusts_missing.then(|| vec![Interval::Equal(Value::Null), Interval::Missing])?,
            // An index holds an array's elements, so the whole is found by its first.
            Value::Sequence(elements) => {
                vec![
                    Interval::Equal(value.clone()),
                    elements.first().cloned().map_or(Interval::Missing, Interval::Equal),
                ]
            }
            // Other APIs store instants finer than the millisecond that they show as.
            Value::Instant(time) if !path.is_id() => {
                vec![Interval::Range(Included(value.clone()), before(time.millis()))]
            }
            _ => vec![Interval::Equal(value.clone())],
        })
    }

    fn range(&self, comparison: Comparison, value: &Value) -> Option<Interval> {
        let is_ordered_alike = matches!(
            value.view().class(),
            Class::Number | Class::String | Class::Bool | Class::Instant | Class::ObjectId
        );
        (is_ordered_alike && !self.depends_on_collation(value)).then(|| match (comparison, value.bson()) {
            (Comparison::LessOrEqual, Bson::Date(millis)) if millis < i64::MAX => {
                Interval::Range(Unbounded, before(millis))
            }
            (Comparison::Less, _) => Interval::Range(Unbounded, Excluded(value.clone())),
            (Comparison::LessOrEqual, _) => Interval::Range(Unbounded, Included(value.clone())),
            (Comparison::Greater, _) => Interval::Range(Excluded(value.clone()), Unbounded),
            _ => Interval::Range(Included(value.clone()), Unbounded),
        })
    }

    /// `$expr` helps where it equates a field with an atom, as the pipelines of `$lookup` do.
    fn expression(&self, expression: &Expression) -> Condition {
        let Some((operator, operands)) = expression.as_call() else { return Condition::Always };
        match (operator, operands.as_slice()) {
            ("$and", _) => Condition::all(operands.iter().map(|operand| self.expression(operand))),
            ("$eq", [Expression::Field(path), constant] | [constant, Expression::Field(path)])
                if let Some(value) = constant.as_constant().filter(|value| value.view().as_sequence().is_none()) =>
            {
                self.equal(path, value, false).map_or(Condition::Always, |it| Condition::Within(stored_path(path), it))
            }
            _ => Condition::Always,
        }
    }

    /// What lies in one of the cells, or in a larger cell around one.
    pub fn cells(&self, path: &FieldPath, cells: BTreeSet<String>) -> Condition {
        let is_on_path = |index: &&IndexSpec| matches!(&index.kind, Kind::Sphere(indexed) if indexed == path);
        let Some(index) = self.collection.indexes.iter().find(is_on_path) else { return Condition::Always };
        let around: BTreeSet<&str> =
            cells.iter().flat_map(|cell| (0..cell.len()).map(|level| &cell[..level])).collect();
        let around = around.into_iter().map(|cell| Interval::Equal(cell.into()));
        Condition::Terms(index.name.clone(), around.chain(cells.iter().cloned().map(Interval::Prefix)).collect())
    }

    /// Equalities on the first fields of an index that has the query's collation.
    fn collated_terms(&self, index: &IndexSpec) -> Option<Condition> {
        let name = index.collated_name().filter(|_| index.collation == *self.matcher.collation())?;
        let key_of = |(field, _): &(FieldPath, bool)| {
            let (_, value) = self.matcher.filter.equalities().find(|(path, _)| *path == field)?;
            (!matches!(value, Value::Null | Value::Sequence(_))).then(|| index.collation.key(value))
        };
        let prefix: Vec<u8> = index.fields.iter().map_while(key_of).flatten().collect();
        // The next key starts with a rank, which is below 255.
        let end = Excluded(Value::Bytes([&prefix[..], &[u8::MAX]].concat()));
        (!prefix.is_empty()).then(|| Condition::Terms(name, vec![Interval::Range(Included(Value::Bytes(prefix)), end)]))
    }

    /// The key of the only item that can match, if the filter gives its id and its partition key.
    pub fn point(&self) -> Option<orrery_core::Key> {
        let container = &self.collection.container;
        let value_at = |wanted: &dyn Fn(&FieldPath) -> bool| {
            let (_, value) = self.matcher.filter.equalities().find(|(path, _)| wanted(path))?;
            let is_exact = !matches!(value, Value::Null | Value::Sequence(_) | Value::Tagged(..));
            (is_exact && !self.depends_on_collation(value)).then(|| value.view())
        };
        let id = value_at(&FieldPath::is_id)?;
        let names_one = |key: &Path, value: &ValueRef<'_>| !container.parts_zeros(key) || value.as_f64() != Some(0.0);
        let part =
            |key: &Path| value_at(&|path| stored_path(path) == *key).filter(|value| names_one(key, value)).map(Some);
        container.key(&container.partition_key.iter().map(part).collect::<Option<Vec<_>>>()?, id).ok()
    }
}

/// The bound that takes in all of a millisecond.
fn before(millis: i64) -> Bound<Value> {
    millis.checked_add(1).map_or(Unbounded, |next| Excluded(date(next)))
}

/// Whether every document that passes `known` passes `required`. Values compare only if there is a shared collation.
fn implies(known: &Filter, required: &Filter, collation: Option<&Collation>) -> bool {
    match (known, required) {
        (_, Filter::And(all)) => all.iter().all(|required| implies(known, required, collation)),
        (Filter::Or(any), _) => any.iter().all(|known| implies(known, required, collation)),
        (_, Filter::Or(any)) if any.iter().any(|required| implies(known, required, collation)) => true,
        (Filter::And(all), _) => all.iter().any(|known| implies(known, required, collation)),
        (Filter::Field(path, known), Filter::Field(same, required)) if path == same => {
            test_implies(known, required, collation)
        }
        _ => false,
    }
}

fn test_implies(known: &Test, required: &Test, collation: Option<&Collation>) -> bool {
    let from_bound = |comparison: Comparison, value: &Value| {
        let order = |other: &Value| {
            let is_nan = |value: &Value| value.bson().number().is_some_and(|number| number.is_nan());
            let is_comparable =
                value.bson().kind().rank() == other.bson().kind().rank() && !is_nan(value) && !is_nan(other);
            Some(collation.filter(|_| is_comparable)?.compare(value, other))
        };
        let is_lower = |comparison| matches!(comparison, Comparison::Greater | Comparison::GreaterOrEqual);
        match required {
            _ if matches!(value.bson(), Bson::Null | Bson::MinKey | Bson::MaxKey) => false,
            Test::Exists => true,
            Test::Type(types) if value.view().is_number() => Type::NUMBERS.iter().all(|kind| types.contains(kind)),
            Test::Type(types) => types.contains(&value.bson().kind()),
            Test::In(listed, _) => {
                comparison == Comparison::Equal && listed.iter().any(|it| order(it).is_some_and(|it| it.is_eq()))
            }
            Test::Compare(wanted, bound) => order(bound).is_some_and(|order| match comparison {
                Comparison::Equal => wanted.accepts(order),
                _ if *wanted == Comparison::Equal || is_lower(*wanted) != is_lower(comparison) => false,
                _ => wanted.accepts(order) || order.is_eq() && *wanted == comparison,
            }),
            _ => false,
        }
    };
    match known {
        Test::Compare(comparison, value) => from_bound(*comparison, value),
        Test::In(values, regexes) => {
            regexes.is_empty() && values.iter().all(|value| from_bound(Comparison::Equal, value))
        }
        Test::Exists | Test::Type(_) | Test::Regex(_) => matches!(required, Test::Exists),
        _ => false,
    }
}
