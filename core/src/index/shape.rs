use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::IndexId;
use crate::value::ClassSet;

/// What has held for every item that a container's indexes ever saw. It only narrows, so a planner may rely on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shapes(BTreeMap<IndexId, Shape>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub classes: ClassSet,
    /// Sorted: the lanes in which each item has exactly one entry, outside any sequence.
    pub regular_lanes: Vec<u64>,
}

impl Shape {
    /// The lane of an index that has only one.
    pub const ONLY_LANE: u64 = 0;

    fn allows(&self, item: &Shape) -> bool {
        let mut lanes = item.regular_lanes.iter();
        self.classes.union(item.classes) == self.classes
            && self.regular_lanes.iter().all(|lane| lanes.any(|other| other == lane))
    }
}

impl Shapes {
    /// Takes in what a commit has seen.
    pub fn narrow(&mut self, seen: &Shapes) {
        seen.0.iter().for_each(|(index, shape)| self.narrow_one(*index, shape));
    }

    pub(crate) fn narrow_one(&mut self, index: IndexId, seen: &Shape) {
        let shape = self.0.entry(index).or_insert_with(|| seen.clone());
        shape.classes = shape.classes.union(seen.classes);
        shape.regular_lanes.retain(|lane| seen.regular_lanes.binary_search(lane).is_ok());
    }

    pub(crate) fn allows(&self, index: IndexId, item: &Shape) -> bool {
        self.0.get(&index).is_some_and(|shape| shape.allows(item))
    }

    pub(crate) fn has_seen(&self, index: IndexId) -> bool {
        self.0.contains_key(&index)
    }

    pub(crate) fn classes(&self, index: IndexId) -> ClassSet {
        self.0.get(&index).map_or(ClassSet::NONE, |shape| shape.classes)
    }

    pub(crate) fn is_regular(&self, index: IndexId, lane: u64) -> bool {
        self.0.get(&index).is_none_or(|shape| shape.regular_lanes.binary_search(&lane).is_ok())
    }
}
