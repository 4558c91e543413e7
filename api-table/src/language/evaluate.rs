//! What a filter means. A comparison with an absent property, or with a value of another kind, is false, even `ne`.

use std::cmp::Ordering;

use orrery_core::value::{Value, ValueCow, ValueRef, compare_numbers};

use super::{Comparison, Filter};

/// Whatever a filter is applied to: an entity, or an entry in the list of tables.
pub trait Properties {
    fn get(&self, name: &str) -> Option<ValueCow<'_>>;

    /// Whether the property can be less or greater than the literal.
    fn has_order(&self, _name: &str, _literal: &Value) -> bool {
        true
    }
}

impl Filter {
    pub fn matches(&self, properties: &impl Properties) -> bool {
        match self {
            Self::All(terms) => terms.iter().all(|term| term.matches(properties)),
            Self::Any(terms) => terms.iter().any(|term| term.matches(properties)),
            Self::Not(filter) => !filter.matches(properties),
            Self::Compare { property, comparison, literal } => {
                properties.get(property).is_some_and(|value| holds(*comparison, value.view(), literal.view()))
                    && (matches!(comparison, Comparison::Equal | Comparison::NotEqual)
                        || properties.has_order(property, literal))
            }
        }
    }
}

pub(super) fn holds(comparison: Comparison, left: ValueRef<'_>, right: ValueRef<'_>) -> bool {
    let order = match (left, right) {
        (ValueRef::String(left), ValueRef::String(right)) => left.cmp(right),
        (ValueRef::Bool(left), ValueRef::Bool(right)) => left.cmp(&right),
        (ValueRef::Instant(left), ValueRef::Instant(right)) => left.cmp(&right),
        (ValueRef::Uuid(left), ValueRef::Uuid(right)) => left.cmp(&right),
        (ValueRef::Bytes(left), ValueRef::Bytes(right)) => left.cmp(right),
        _ => match compare_numbers(left, right) {
            // The core orders NaN below every number. No literal is NaN, so here it only differs from them.
            Some(Ordering::Less) if left.as_f64().is_some_and(f64::is_nan) => {
                return comparison == Comparison::NotEqual;
            }
            Some(order) => order,
            None => return false,
        },
    };
    comparison.accepts(order)
}

#[cfg(test)]
mod tests {
    use orrery_core::value::Record;

    use super::*;

    impl Properties for Record {
        fn get(&self, name: &str) -> Option<ValueCow<'_>> {
            self.view().get(name).map(Into::into)
        }
    }

    #[test]
    fn compares_by_typed_value() {
        let entity = Record::new().with("big", (1_i64 << 53) + 1).with("n", 5).with("s", "5").with("nan", f64::NAN);
        let entity = entity.with("bytes", Value::Bytes(vec![1, 2]));
        let cases = [
            ("big eq 9007199254740993L", true),
            ("big eq 9007199254740992L", false),
            ("big gt 9007199254740992.0", true),
            ("n eq 5.0 and n lt 5.5 and n eq 5L", true),
            ("n eq '5' or n ne '5' or s eq 5", false),
            ("absent ne 1", false),
            ("not (absent eq 1)", true),
            ("nan lt 0 or nan ge 0 or nan eq 0", false),
            ("nan ne 0", true),
            ("bytes gt X'01' and bytes lt X'02'", true),
        ];
        for (text, expected) in cases {
            assert_eq!(Filter::parse(text).unwrap().matches(&entity), expected, "{text}");
        }
    }
}
