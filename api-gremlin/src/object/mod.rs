//! The values that Gremlin computes with.
//!
//! Inside a traversal, a vertex or an edge is a *handle*: its item number, which costs nothing to copy, hash or
//! compare. Before a result leaves, handles are *detached* into [`Element`]s, which carry their own id, label and
//! properties. Codecs only ever see detached values.

mod bytecode;
mod collection;
mod compare;
mod display;
mod element;
mod metrics;
pub mod number;
mod predicate;
mod time;
mod token;

use std::sync::Arc;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use jiff::SignedDuration;
use uuid::Uuid;

pub use bytecode::{Bytecode, Instruction, Strategy};
pub use collection::{Bag, Extent, Map, Nested, Path, Set};
pub use element::{Direction, EdgeHandle, Element, End, Property, Subgraph};
pub use metrics::{Metrics, StepMetrics};
pub use predicate::{Predicate, TextTest};
pub use time::DateTime;
pub use token::{Family, Token};

pub type Text = compact_str::CompactString;

/// How deep values, scripts and traversals may nest. Everything that recurses over them relies on this bound.
pub const MAX_DEPTH: u32 = 100;

#[derive(Clone, Debug, Default)]
pub enum Object {
    #[default]
    Null,
    Bool(bool),
    Byte(i8),
    Short(i16),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    BigInt(Arc<BigInt>),
    Decimal(Arc<BigDecimal>),
    Char(char),
    String(Text),
    Binary(Arc<[u8]>),
    Uuid(Uuid),
    DateTime(DateTime),
    Duration(SignedDuration),
    List(Arc<Nested<Vec<Object>>>),
    Set(Arc<Nested<Set>>),
    /// TinkerPop's `BulkSet`: distinct members, each with a count.
    Bag(Arc<Nested<Bag>>),
    Map(Arc<Nested<Map>>),
    Entry(Arc<Nested<[Object; 2]>>),
    Path(Arc<Nested<Path>>),
    /// A map whose values are trees.
    Tree(Arc<Nested<Map>>),
    Vertex(u64),
    Edge(EdgeHandle),
    Element(Arc<Element>),
    Property(Arc<Property>),
    Subgraph(Arc<Subgraph>),
    Token(Token),
    Predicate(Arc<Nested<Predicate>>),
    Traversal(Arc<Nested<Bytecode>>),
    Strategy(Arc<Nested<Strategy>>),
    Metrics(Arc<Metrics>),
}

impl Object {
    pub fn is_null(&self) -> bool {
        matches!(self, Object::Null)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Object::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Object::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    pub fn as_token(&self) -> Option<Token> {
        match self {
            Object::Token(token) => Some(*token),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&Map> {
        match self {
            Object::Map(map) | Object::Tree(map) => Some(map),
            _ => None,
        }
    }

    pub fn as_traversal(&self) -> Option<&Bytecode> {
        match self {
            Object::Traversal(bytecode) => Some(bytecode),
            _ => None,
        }
    }

    /// The name of the matching Java class, which is what Gremlin's messages and `typeOf` go by.
    pub fn type_name(&self) -> &'static str {
        match self {
            Object::Null => "null",
            Object::Bool(_) => "Boolean",
            Object::Byte(_) => "Byte",
            Object::Short(_) => "Short",
            Object::Int(_) => "Integer",
            Object::Long(_) => "Long",
            Object::Float(_) => "Float",
            Object::Double(_) => "Double",
            Object::BigInt(_) => "BigInteger",
            Object::Decimal(_) => "BigDecimal",
            Object::Char(_) => "Character",
            Object::String(_) => "String",
            Object::Binary(_) => "ByteBuffer",
            Object::Uuid(_) => "UUID",
            Object::DateTime(_) => "OffsetDateTime",
            Object::Duration(_) => "Duration",
            Object::List(_) => "ArrayList",
            Object::Set(_) | Object::Bag(_) => "Set",
            Object::Map(_) => "Map",
            Object::Entry(_) => "Entry",
            Object::Path(_) => "Path",
            Object::Tree(_) => "Tree",
            Object::Element(element) if element.ends.is_some() => "Edge",
            Object::Vertex(_) | Object::Element(_) => "Vertex",
            Object::Edge(_) => "Edge",
            Object::Property(property) if property.id.is_some() => "VertexProperty",
            Object::Property(_) => "Property",
            Object::Subgraph(_) => "Graph",
            Object::Token(token) => token.family().name(),
            Object::Predicate(_) => "P",
            Object::Traversal(_) => "Traversal",
            Object::Strategy(_) => "TraversalStrategy",
            Object::Metrics(_) => "TraversalMetrics",
        }
    }
}

macro_rules! object_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Object {
            fn from(value: $source) -> Self {
                Object::$variant(value.into())
            }
        }
    )*};
}

object_from! {
    bool => Bool, i32 => Int, i64 => Long, f64 => Double, &str => String, String => String, Text => String,
    Token => Token, Element => Element, Property => Property,
}

impl<T: Into<Object>> From<Option<T>> for Object {
    fn from(value: Option<T>) -> Self {
        value.map_or(Object::Null, Into::into)
    }
}
