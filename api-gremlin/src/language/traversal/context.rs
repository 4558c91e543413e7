//! What all the operators of one traversal share.

use std::rc::Rc;

use foldhash::HashMap;

use super::{Held, Pipeline, SideEffect, Traverser};
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::language::Dialect;
use crate::object::{Object, Property, Text, Token};

/// How much work passes between two looks at the clock and the memory.
const WORK_PER_CHECK: u64 = 256;

pub struct Context<'a, 'g> {
    pub graph: &'a mut Graph<'g>,
    pub dialect: Dialect,
    /// Whether some step reads whole paths. If none does, only labelled objects are remembered.
    pub tracks_paths: bool,
    /// Whether some step changes the graph.
    pub writes: bool,
    /// False after `withBulk(false)`: merged traversers then count as one.
    pub keeps_bulk: bool,
    pub initial_sack: Option<Rc<Object>>,
    pub merge_sacks: Option<Token>,
    pub side_effects: HashMap<Text, SideEffect>,
    /// The vertex properties that a `SubgraphStrategy` lets through.
    pub property_filter: Option<Pipeline>,
    unchecked_work: u64,
}

impl<'a, 'g> Context<'a, 'g> {
    pub fn new(graph: &'a mut Graph<'g>, dialect: Dialect) -> Self {
        Context {
            graph,
            dialect,
            tracks_paths: false,
            writes: false,
            keeps_bulk: true,
            initial_sack: None,
            merge_sacks: None,
            side_effects: HashMap::default(),
            property_filter: None,
            unchecked_work: 0,
        }
    }

    /// Counts work done, and fails once the request is out of time or memory.
    #[inline]
    pub fn tick(&mut self, work: u64) -> Result<()> {
        self.unchecked_work += work;
        if self.unchecked_work < WORK_PER_CHECK { Ok(()) } else { self.make_room(0) }
    }

    /// Fails unless there is time left, and memory for `bytes` more.
    pub fn make_room(&mut self, bytes: u64) -> Result<()> {
        self.graph.check_limits(std::mem::take(&mut self.unchecked_work), Held::total_bytes().saturating_add(bytes))
    }

    /// Checks a value that a step has just made.
    #[inline]
    pub fn admit(&mut self, object: &Object) -> Result<()> {
        let extent = object.extent();
        extent.check_depth()?;
        self.unchecked_work = self.unchecked_work.saturating_add(extent.bytes / 256);
        if self.unchecked_work < WORK_PER_CHECK { Ok(()) } else { self.make_room(extent.bytes) }
    }

    /// A traverser with no past.
    pub fn traverser(&self, object: Object) -> Traverser {
        Traverser::new(object, self.initial_sack.clone())
    }

    /// What a name means to `select`, `where` and `math`: a key of the current map, a side effect, or a label.
    pub fn scoped(&mut self, traverser: &Traverser, pop: Token, name: &Object) -> Result<Option<Object>> {
        if let Some(value) = traverser.object.as_map().and_then(|map| map.get(name)) {
            return Ok(Some(value.clone()));
        }
        let Some(name) = name.as_str() else { return Ok(None) };
        Ok(self.side_effect(name)?.or_else(|| traverser.history.select(pop, name)))
    }

    /// As [`Context::scoped`], where the name has to mean something.
    pub fn required(&mut self, traverser: &Traverser, name: &Object) -> Result<Object> {
        self.scoped(traverser, Token::Last, name)?
            .ok_or_else(|| Error::runtime(format!("Neither the map, sideEffects, nor path has a {name}-key")))
    }

    /// The visible properties of an element that have one of `keys`; all of them if there are no keys.
    pub fn properties(&mut self, element: &Object, keys: &[Text]) -> Result<Vec<Property>> {
        let properties = self.graph.properties(element, keys)?;
        let Some(mut filter) = self.property_filter.take_if(|_| matches!(element, Object::Vertex(_))) else {
            return Ok(properties);
        };
        let mut visible = Vec::new();
        for property in properties {
            if filter.passes(&self.traverser(property.clone().into()), self)? {
                visible.push(property);
            }
        }
        self.property_filter = Some(filter);
        Ok(visible)
    }

    /// The same, for a caller that reads only their keys and values.
    pub fn bare_properties(&mut self, element: &Object, keys: &[Text]) -> Result<Vec<Property>> {
        if self.property_filter.is_some() {
            self.properties(element, keys)
        } else {
            self.graph.bare_properties(element, keys)
        }
    }

    /// The values of [`Context::properties`].
    pub fn values(&mut self, element: &Object, keys: &[Text], values: &mut Vec<Object>) -> Result<()> {
        if keys.is_empty() || self.property_filter.is_some() {
            values.extend(self.bare_properties(element, keys)?.into_iter().map(|property| property.value));
            return Ok(());
        }
        for key in keys {
            self.graph.find_value(element, key, |value| {
                values.push(value.clone());
                false
            })?;
        }
        Ok(())
    }

    /// Java's `toString()`.
    pub fn text_of(&mut self, object: &Object) -> Result<Text> {
        Ok(compact_str::format_compact!("{}", self.graph.detach(object, false)?))
    }
}
