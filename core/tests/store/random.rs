//! Random bodies, indexes and queries, from few enough values that they often meet.

use std::ops::Bound;
use std::sync::Arc;

use orrery_core::graph::{IS_EDGE, LABEL, SINK_ID, SINK_PARTITION, SOURCE_ID};
use orrery_core::identity::ID;
use orrery_core::index::{Index, IndexKind, PathRule, SortField, Uniqueness};
use orrery_core::query::{Condition, Hint, Interval, Query};
use orrery_core::value::{Class, Path, Record, RecordRef, Value};
use orrery_core::{CompiledRule, Rule, RuleCompiler};
use rand::prelude::*;

use crate::model::{ModelKey, PARTITION, TTL};

/// The clock jumps by this much, and lives end halfway between jumps.
pub const JUMP_SECONDS: i64 = 1000;

/// A language with one program: an item's term is its number of fields, and a filter accepts even numbers.
pub struct FieldCount;

impl RuleCompiler for FieldCount {
    fn language(&self) -> &'static str {
        "field-count"
    }

    fn compile(&self, _source: &str) -> Result<Arc<dyn CompiledRule>, String> {
        Ok(Arc::new(FieldCount))
    }
}

impl CompiledRule for FieldCount {
    fn check(&self, body: RecordRef<'_>, _previous: Option<RecordRef<'_>>) -> Result<(), String> {
        if self.matches(body) { Ok(()) } else { Err("an odd number of fields".into()) }
    }

    fn matches(&self, body: RecordRef<'_>) -> bool {
        body.len().is_multiple_of(2)
    }

    fn terms(&self, body: RecordRef<'_>) -> Result<Vec<Value>, String> {
        Ok(vec![Value::from(body.len() as i64)])
    }
}

pub struct Random {
    pub rng: StdRng,
    pub ids: i64,
}

impl Random {
    pub fn below(&mut self, limit: i64) -> i64 {
        self.rng.random_range(0..limit)
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.rng.random_ratio(1, odds)
    }

    pub fn key(&mut self) -> ModelKey {
        (self.below(3), self.below(self.ids))
    }

    fn atom(&mut self) -> Value {
        let small = self.below(8);
        match self.below(10) {
            0 => Value::Null,
            1 | 2 => Value::I32(small as i32),
            3 => Value::I64(small - 3),
            4 | 5 => Value::F64(small as f64 / 2.0),
            6 | 7 => format!("s\0{small}").into(),
            // Around the length at which terms are cut.
            _ => {
                format!("{}{small}", "s".repeat(*[507, 508, 509, 510, 511, 600].choose(&mut self.rng).unwrap())).into()
            }
        }
    }

    /// `r` is in every body and never a sequence; `a`, `b` and `n.c` may be anything.
    pub fn body(&mut self, is_graph: bool) -> Record {
        let (partition, id) = self.key();
        let mut body = Record::new().with(ID, id).with(PARTITION, partition).with("r", self.atom());
        for name in ["a", "b", "n"] {
            let value = match self.below(8) {
                0 => continue,
                1 if name != "b" => Value::Sequence((0..self.below(4)).map(|_| self.atom()).collect()),
                _ => self.atom(),
            };
            body.push(name, if name == "n" { Record::new().with("c", value).into() } else { value });
        }
        body.push("u", self.below(self.ids * 40));
        // Around the size from which an item is kept apart.
        if self.one_in(30) {
            body.push("pad", "p".repeat(15_500 + self.below(1000) as usize));
        }
        if self.one_in(6) {
            body.push(TTL, JUMP_SECONDS / 2 + self.below(2) * JUMP_SECONDS);
        }
        if is_graph && self.one_in(2) {
            let (sink_partition, sink) = self.key();
            let ends =
                Record::new().with(SOURCE_ID, self.key().1).with(SINK_ID, sink).with(SINK_PARTITION, sink_partition);
            body.0.extend(ends.with(IS_EDGE, true).with(LABEL, format!("l{}", self.below(2))));
        }
        body
    }

    fn path(&mut self) -> Path {
        Path::new(["r", "r", "a", "a", "b", "n.c", PARTITION, ID].choose(&mut self.rng).unwrap().split('.'))
    }

    fn fields(&mut self, most: i64) -> Vec<SortField> {
        (0..=self.below(most)).map(|_| SortField { path: self.path(), descending: self.one_in(2) }).collect()
    }

    pub fn index(&mut self) -> Index {
        let rule = Rule::new("field-count", "");
        let name = format!("i{}", self.below(5));
        match self.below(10) {
            0 | 1 => Index::automatic(),
            2 => Index::new(&name, IndexKind::AllPaths(vec![PathRule::new(self.path(), self.one_in(2), false)])),
            3 => Index::new("computed", IndexKind::Computed(rule)),
            4 | 5 => {
                let mut index = Index::new(&name, IndexKind::Fields(vec![SortField::ascending(Path::field("u"))]));
                if let (IndexKind::Fields(fields), true) = (&mut index.kind, self.one_in(2)) {
                    fields.extend(self.fields(1));
                }
                index.uniqueness = if self.one_in(2) { Uniqueness::Partition } else { Uniqueness::Container };
                index
            }
            _ => {
                let mut index = Index::new(&name, IndexKind::Fields(self.fields(3)));
                index.filter = self.one_in(6).then_some(rule);
                index
            }
        }
    }

    fn interval(&mut self, path: &Path) -> Interval {
        let is_key = path.is_id() || *path == Path::field(PARTITION);
        let (value, other) = match is_key {
            true => (self.below(if path.is_id() { self.ids } else { 3 }).into(), self.below(self.ids).into()),
            false => (self.atom(), self.atom()),
        };
        let same_class = value.view().class() == other.view().class();
        let mut bound = |value: Value| if self.one_in(2) { Bound::Included(value) } else { Bound::Excluded(value) };
        let (first, second) = (bound(value.clone()), bound(other));
        match self.below(12) {
            0 => Interval::Missing,
            1 => Interval::Prefix("s".repeat(*[1, 509, 511, 550].choose(&mut self.rng).unwrap())),
            2 => Interval::Class(Class::Number),
            3 | 4 => Interval::Range(first, Bound::Unbounded),
            5 => Interval::Range(Bound::Unbounded, first),
            6 | 7 if same_class => Interval::Range(first, second),
            _ => Interval::Equal(value),
        }
    }

    fn condition(&mut self, depth_left: u32) -> Condition {
        match self.below(12) {
            0..4 if depth_left > 0 => Condition::all((0..2 + self.below(2)).map(|_| self.condition(depth_left - 1))),
            4..6 if depth_left > 0 => Condition::any((0..2).map(|_| self.condition(depth_left - 1))),
            6 if self.one_in(2) => {
                Condition::Terms("computed".into(), vec![Interval::Equal((5 + self.below(4)).into())])
            }
            7 if depth_left == 2 => Condition::Always,
            _ => {
                let path = self.path();
                let intervals = (0..=self.below(2)).map(|_| self.interval(&path)).collect();
                Condition::Within(path, intervals)
            }
        }
    }

    pub fn query(&mut self) -> Query {
        let most_fields = 1 + self.below(2);
        Query {
            condition: self.condition(2),
            single_valued: self.one_in(2),
            order: if self.one_in(2) { self.fields(most_fields) } else { Vec::new() },
            reverse: self.one_in(6),
            limit: self.one_in(2).then(|| 1 + self.below(200) as u64),
            vertices_only: self.one_in(6),
            hint: self
                .one_in(8)
                .then(|| if self.one_in(4) { Hint::Scan } else { Hint::Index(format!("i{}", self.below(5))) }),
            ..Query::default()
        }
    }
}
