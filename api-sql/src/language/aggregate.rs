//! The aggregate functions. Each skips undefined values.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use orrery_core::value::{Class, Value, ValueRef};

use super::compare;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    CountIf,
    Sum,
    Average,
    Min,
    Max,
    MakeList,
    MakeSet,
}

impl Aggregate {
    pub fn named(name: &str) -> Option<Aggregate> {
        let all = [
            ("COUNT", Self::Count),
            ("COUNTIF", Self::CountIf),
            ("SUM", Self::Sum),
            ("AVG", Self::Average),
            ("MIN", Self::Min),
            ("MAX", Self::Max),
            ("MAKELIST", Self::MakeList),
            ("MAKESET", Self::MakeSet),
        ];
        all.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, aggregate)| aggregate)
    }

    pub fn start(self) -> Accumulator {
        match self {
            Self::Count => Accumulator::Count { only_true: false, count: 0 },
            Self::CountIf => Accumulator::Count { only_true: true, count: 0 },
            Self::Sum | Self::Average => Accumulator::Total { averaged: self == Self::Average, sum: 0.0, count: 0 },
            Self::Min => Accumulator::Extreme { wanted: Ordering::Less, best: None },
            Self::Max => Accumulator::Extreme { wanted: Ordering::Greater, best: None },
            Self::MakeList => Accumulator::List(Vec::new()),
            Self::MakeSet => Accumulator::Set(BTreeMap::new()),
        }
    }
}

pub enum Accumulator {
    Count {
        only_true: bool,
        count: i64,
    },
    Total {
        averaged: bool,
        sum: f64,
        count: u64,
    },
    Extreme {
        wanted: Ordering,
        best: Option<Value>,
    },
    List(Vec<Value>),
    Set(BTreeMap<Vec<u8>, Value>),
    /// It met a value of a type that it cannot take, so the result is undefined.
    Spoiled,
}

impl Accumulator {
    /// Takes a plain value, and returns by how many bytes the accumulator grew.
    #[inline]
    pub fn add(&mut self, value: ValueRef<'_>) -> usize {
        match self {
            Self::Count { only_true, count } => *count += i64::from(!*only_true || value.as_bool() == Some(true)),
            Self::Total { sum, count, .. } => match value.as_f64() {
                Some(number) => (*sum, *count) = (*sum + number, *count + 1),
                None => *self = Self::Spoiled,
            },
            Self::Extreme { .. } if matches!(value.class(), Class::Sequence | Class::Record) => *self = Self::Spoiled,
            Self::Extreme { wanted, best } => {
                let order =
                    |best: ValueRef<'_>| compare::order(value, best).unwrap_or(value.class().cmp(&best.class()));
                if best.as_ref().is_none_or(|best| order(best.view()) == *wanted) {
                    *best = Some(value.to_value());
                }
            }
            Self::List(values) => {
                values.push(value.to_value());
                return value.size_bytes();
            }
            Self::Set(values) => {
                if values.insert(compare::key(value), value.to_value()).is_none() {
                    return 2 * value.size_bytes();
                }
            }
            Self::Spoiled => {}
        }
        0
    }

    pub fn finish(self) -> Option<Value> {
        match self {
            Self::Count { count, .. } => Some(count.into()),
            Self::Total { averaged: false, sum, .. } => Some(sum.into()),
            Self::Total { sum, count, .. } => (count > 0).then(|| (sum / count as f64).into()),
            Self::Extreme { best, .. } => best,
            Self::List(values) => Some(values.into()),
            Self::Set(values) => Some(Value::Sequence(values.into_values().collect())),
            Self::Spoiled => None,
        }
    }
}
