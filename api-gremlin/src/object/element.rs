//! Vertices, edges and their properties.

use super::{Object, Set, Text, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Out,
    In,
    Both,
}

impl Direction {
    pub fn of(token: Token) -> Option<Direction> {
        match token {
            Token::Out => Some(Direction::Out),
            Token::In => Some(Direction::In),
            Token::Both => Some(Direction::Both),
            _ => None,
        }
    }
}

/// An edge inside a traversal.
#[derive(Clone, Copy, Debug)]
pub struct EdgeHandle {
    pub number: u64,
    /// The way the edge was walked, which is what `otherV()` needs. `Both` when a search found it.
    pub walked: Direction,
    pub out_vertex: u64,
    pub in_vertex: u64,
}

impl EdgeHandle {
    /// The edge that was walked `Out` or `In` from one vertex to another.
    pub fn walked(number: u64, walked: Direction, from: u64, to: u64) -> EdgeHandle {
        let (out_vertex, in_vertex) = if walked == Direction::Out { (from, to) } else { (to, from) };
        EdgeHandle { number, walked, out_vertex, in_vertex }
    }
}

/// A vertex or an edge that stands without its graph.
#[derive(Clone, Debug, Default)]
pub struct Element {
    pub id: Text,
    pub label: Text,
    /// For an edge, its out and its in vertex.
    pub ends: Option<[End; 2]>,
    pub properties: Vec<Property>,
}

#[derive(Clone, Debug, Default)]
pub struct End {
    pub id: Text,
    pub label: Text,
}

/// A property of a vertex, of an edge, or of a vertex property.
#[derive(Clone, Debug, Default)]
pub struct Property {
    /// The element that holds it; null once it is detached.
    pub owner: Object,
    /// Only a vertex property has an id.
    pub id: Option<Text>,
    pub key: Text,
    pub value: Object,
    pub meta: Vec<(Text, Object)>,
}

impl Property {
    pub fn new(key: impl Into<Text>, value: Object) -> Property {
        Property { key: key.into(), value, ..Property::default() }
    }

    /// The properties of this vertex property.
    pub fn meta_properties(&self) -> impl Iterator<Item = Property> {
        self.meta.iter().map(|(key, value)| Property::new(key.clone(), value.clone()))
    }
}

/// What `subgraph()` gathers.
#[derive(Clone, Debug, Default)]
pub struct Subgraph {
    pub vertices: Set,
    pub edges: Set,
}
