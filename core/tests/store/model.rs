//! What a container should hold, as a plain map with no index, log or snapshot.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;

use orrery_core::graph::{IS_EDGE, SINK_ID, SINK_PARTITION, SOURCE_ID};
use orrery_core::identity::ID;
use orrery_core::index::{Index, IndexKind, Uniqueness};
use orrery_core::query::{Condition, Interval};
use orrery_core::value::{Path, Record, Value};

pub const PARTITION: &str = "p";
pub const TTL: &str = "ttl";

/// The partition value, which is zero without a partition key, and the id.
pub type ModelKey = (i64, i64);

#[derive(Clone, Debug, PartialEq)]
pub struct ModelItem {
    pub body: Record,
    pub number: u64,
    pub expires_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Exists,
    NotUnique,
    MissingEnd,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub items: BTreeMap<ModelKey, ModelItem>,
    pub indexes: Vec<Index>,
    pub is_partitioned: bool,
    pub is_graph: bool,
    pub is_ordered_by_key: bool,
    pub now: i64,
}

fn integer(body: &Record, field: &str) -> i64 {
    body.get(field).and_then(|value| value.view().as_i64()).unwrap_or(0)
}

impl Model {
    pub fn key_of(&self, body: &Record) -> ModelKey {
        (if self.is_partitioned { integer(body, PARTITION) } else { 0 }, integer(body, ID))
    }

    pub fn ends(&self, body: &Record) -> Option<[ModelKey; 2]> {
        let ends = [(PARTITION, SOURCE_ID), (SINK_PARTITION, SINK_ID)]
            .map(|(partition, id)| (integer(body, partition), integer(body, id)));
        (self.is_graph && body.get(IS_EDGE).is_some()).then_some(ends)
    }

    pub fn refusal(&self, body: &Record, may_replace: bool) -> Option<Refusal> {
        let key = self.key_of(body);
        let is_vertex =
            |end: &ModelKey| *end != key && self.items.get(end).is_some_and(|item| self.ends(&item.body).is_none());
        if !may_replace && self.items.contains_key(&key) {
            Some(Refusal::Exists)
        } else if self.ends(body).is_some_and(|ends| !ends.iter().all(is_vertex)) {
            Some(Refusal::MissingEnd)
        } else {
            self.indexes.iter().any(|index| self.clashes(index, body)).then_some(Refusal::NotUnique)
        }
    }

    pub fn clashes(&self, index: &Index, body: &Record) -> bool {
        let IndexKind::Fields(fields) = &index.kind else { return false };
        let key = self.key_of(body);
        let in_scope = |other: &ModelKey| match index.uniqueness {
            Uniqueness::None => false,
            Uniqueness::Partition => other.0 == key.0,
            Uniqueness::Container => true,
        };
        let share = |other: &Record, path: &Path| {
            reached(body, path).iter().any(|a| reached(other, path).iter().any(|b| compare(*a, *b).is_eq()))
        };
        self.items.iter().any(|(other, item)| {
            *other != key && in_scope(other) && fields.iter().all(|field| share(&item.body, &field.path))
        })
    }

    pub fn put(&mut self, body: &Record, number: u64) {
        let expires_at = body.get(TTL).map(|_| self.now + integer(body, TTL));
        self.items.insert(self.key_of(body), ModelItem { body: body.clone(), number, expires_at });
        self.drop_loose_edges();
    }

    pub fn delete(&mut self, key: ModelKey) {
        self.items.remove(&key);
        self.drop_loose_edges();
    }

    pub fn advance(&mut self, seconds: i64) {
        self.now += seconds;
        self.items.retain(|_, item| item.expires_at.is_none_or(|time| time > self.now));
        self.drop_loose_edges();
    }

    fn drop_loose_edges(&mut self) {
        let is_vertex = |end: &ModelKey| self.items.get(end).is_some_and(|item| self.ends(&item.body).is_none());
        let is_loose = |item: &ModelItem| self.ends(&item.body).is_some_and(|ends| !ends.iter().all(is_vertex));
        let loose: Vec<_> = self.items.iter().filter(|(_, item)| is_loose(item)).map(|(key, _)| *key).collect();
        self.items.retain(|key, _| !loose.contains(key));
    }

    pub fn in_order(&self) -> Vec<&ModelItem> {
        let mut items: Vec<_> = self.items.values().collect();
        if !self.is_ordered_by_key {
            items.sort_by_key(|item| item.number);
        }
        items
    }
}

/// The test's bodies have sequences only at the end of a path.
fn reached<'a>(body: &'a Record, path: &Path) -> Vec<Option<&'a Value>> {
    match at(body, path) {
        Some(Value::Sequence(elements)) if elements.is_empty() => vec![None],
        Some(Value::Sequence(elements)) => elements.iter().map(Some).collect(),
        value => vec![value],
    }
}

pub fn at<'a>(body: &'a Record, path: &Path) -> Option<&'a Value> {
    path.0[1..].iter().try_fold(body.get(&path.0[0])?, |value, step| {
        if let Value::Record(record) = value { record.get(step) } else { None }
    })
}

fn class(value: Option<&Value>) -> u8 {
    match value {
        None => 0,
        Some(Value::Null) => 1,
        Some(Value::String(_)) => 3,
        Some(Value::Sequence(_)) => 4,
        Some(_) => 2,
    }
}

/// All sequences count as equal.
pub fn compare(a: Option<&Value>, b: Option<&Value>) -> Ordering {
    let parts = |value: Option<&Value>| {
        (class(value), value.and_then(|value| value.view().as_f64()), value.and_then(Value::as_str).map(String::from))
    };
    parts(a).partial_cmp(&parts(b)).unwrap()
}

pub fn holds(condition: &Condition, body: &Record, single_valued: bool) -> bool {
    match condition {
        Condition::Always => true,
        Condition::All(parts) => parts.iter().all(|part| holds(part, body, single_valued)),
        Condition::Any(parts) => parts.iter().any(|part| holds(part, body, single_valued)),
        Condition::Within(path, _) if single_valued && class(at(body, path)) == 4 => false,
        Condition::Within(path, intervals) => {
            reached(body, path).iter().any(|value| intervals.iter().any(|interval| lies_in(*value, interval)))
        }
        Condition::Terms(_, intervals) => {
            intervals.iter().any(|interval| lies_in(Some(&Value::from(body.len() as i64)), interval))
        }
    }
}

fn lies_in(value: Option<&Value>, interval: &Interval) -> bool {
    let is_beyond = |bound: &Bound<Value>, side: Ordering| match bound {
        Bound::Unbounded => true,
        Bound::Included(limit) | Bound::Excluded(limit) if class(Some(limit)) != class(value) => false,
        Bound::Included(limit) => compare(value, Some(limit)) != side.reverse(),
        Bound::Excluded(limit) => compare(value, Some(limit)) == side,
    };
    match interval {
        Interval::Equal(other) => compare(value, Some(other)).is_eq(),
        Interval::Missing => value.is_none(),
        Interval::Range(low, high) => is_beyond(low, Ordering::Greater) && is_beyond(high, Ordering::Less),
        Interval::Prefix(prefix) => value.and_then(Value::as_str).is_some_and(|text| text.starts_with(prefix)),
        Interval::Class(class) => value.is_some_and(|value| value.view().class() == *class),
    }
}
