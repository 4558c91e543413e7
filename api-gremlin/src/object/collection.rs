//! Values that hold other values.
//!
//! Collections are shared, so a short loop can build one that is absurdly deep, or exponentially large once written
//! out. Each therefore records its [`Extent`] when it is made, and the engine checks limits without walking it.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::{MAX_DEPTH, Object, Text};
use crate::error::{Error, Result};

pub type Map = IndexMap<Object, Object, RandomState>;
pub type Set = IndexSet<Object, RandomState>;
pub type Bag = IndexMap<Object, u64, RandomState>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    pub objects: Vec<Object>,
    /// The labels of each object.
    pub labels: Vec<Vec<Text>>,
}

impl Path {
    /// From the two lists that a path is sent as.
    pub fn of(labels: &Object, objects: &Object) -> Option<Path> {
        let names = |set: &Object| set.members()?.iter().map(|label| label.as_str().map(Text::new)).collect();
        let labels: Vec<Vec<Text>> = labels.members()?.iter().map(names).collect::<Option<_>>()?;
        Some(Path { objects: objects.members()?.into_owned(), labels })
            .filter(|path| path.objects.len() == path.labels.len())
    }

    /// The labels as a list of sets.
    pub fn label_sets(&self) -> Object {
        self.labels.iter().map(|labels| labels.iter().cloned().map(Object::from).collect::<Set>().into()).collect()
    }
}

/// The nesting of a value, and about the memory that it would take if it shared nothing.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub depth: u32,
    pub bytes: u64,
    /// Whether a vertex or an edge, as a handle or detached, is somewhere inside.
    pub has_elements: bool,
}

impl Extent {
    const ATOM: Extent = Extent { depth: 0, bytes: size_of::<Object>() as u64, has_elements: false };

    fn atom(heap_bytes: u64) -> Extent {
        Extent { bytes: Extent::ATOM.bytes + heap_bytes, ..Extent::ATOM }
    }

    pub fn of<'a>(members: impl IntoIterator<Item = &'a Object>) -> Extent {
        let mut extent = Extent { depth: 1, ..Extent::ATOM };
        members.into_iter().for_each(|member| extent.include(member, 1));
        extent
    }

    pub fn include(&mut self, member: &Object, count: u64) {
        let member = member.extent();
        self.depth = self.depth.max(member.depth + 1);
        self.bytes = self.bytes.saturating_add(member.bytes.saturating_mul(count));
        self.has_elements |= member.has_elements;
    }

    pub fn check_depth(self) -> Result<()> {
        if self.depth <= MAX_DEPTH { Ok(()) } else { Err(Error::too_deep()) }
    }
}

/// Contents together with their extent.
#[derive(Clone, Debug)]
pub struct Nested<T> {
    pub contents: T,
    pub extent: Extent,
}

impl<T> Deref for Nested<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.contents
    }
}

impl<T> Nested<T> {
    pub(super) fn shared(extent: Extent, contents: T) -> Arc<Self> {
        Arc::new(Nested { contents, extent })
    }
}

fn nested_map(map: Map) -> Arc<Nested<Map>> {
    Nested::shared(Extent::of(map.keys().chain(map.values())), map)
}

impl From<Vec<Object>> for Object {
    fn from(items: Vec<Object>) -> Self {
        Object::List(Nested::shared(Extent::of(&items), items))
    }
}

impl From<Set> for Object {
    fn from(set: Set) -> Self {
        Object::Set(Nested::shared(Extent::of(&set), set))
    }
}

impl From<Map> for Object {
    fn from(map: Map) -> Self {
        Object::Map(nested_map(map))
    }
}

impl From<Bag> for Object {
    fn from(bag: Bag) -> Self {
        let mut extent = Extent::of([]);
        bag.iter().for_each(|(member, count)| extent.include(member, *count));
        Object::Bag(Nested::shared(extent, bag))
    }
}

impl From<Path> for Object {
    fn from(path: Path) -> Self {
        Object::Path(Nested::shared(Extent::of(&path.objects), path))
    }
}

impl FromIterator<Object> for Object {
    fn from_iter<I: IntoIterator<Item = Object>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl Object {
    pub fn entry(key: Object, value: Object) -> Object {
        let pair = [key, value];
        Object::Entry(Nested::shared(Extent::of(&pair), pair))
    }

    pub fn tree(branches: Map) -> Object {
        Object::Tree(nested_map(branches))
    }

    /// A map with text keys.
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Object)>) -> Object {
        fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Map>().into()
    }

    pub fn extent(&self) -> Extent {
        match self {
            Object::String(text) => Extent::atom(text.len() as u64),
            Object::Binary(bytes) => Extent::atom(bytes.len() as u64),
            Object::BigInt(number) => Extent::atom(number.bits() / 8),
            Object::List(list) => list.extent,
            Object::Set(set) => set.extent,
            Object::Bag(bag) => bag.extent,
            Object::Map(map) | Object::Tree(map) => map.extent,
            Object::Entry(entry) => entry.extent,
            Object::Path(path) => path.extent,
            Object::Predicate(predicate) => predicate.extent,
            Object::Traversal(bytecode) => bytecode.extent,
            Object::Strategy(strategy) => strategy.extent,
            Object::Property(property) => Extent::of(property.meta.iter().map(|meta| &meta.1).chain([&property.value])),
            Object::Vertex(_) | Object::Edge(_) | Object::Element(_) => Extent { has_elements: true, ..Extent::ATOM },
            Object::Subgraph(_) => Extent { has_elements: true, ..Extent::ATOM },
            _ => Extent::ATOM,
        }
    }

    /// The members of a list, set, bag or path.
    pub fn members(&self) -> Option<Cow<'_, [Object]>> {
        Some(match self {
            Object::List(list) => Cow::Borrowed(list.as_slice()),
            Object::Path(path) => Cow::Borrowed(path.objects.as_slice()),
            Object::Set(set) => set.iter().cloned().collect(),
            Object::Bag(bag) => {
                bag.iter().flat_map(|(member, count)| std::iter::repeat_n(member.clone(), *count as usize)).collect()
            }
            _ => return None,
        })
    }

    /// What `unfold()` gives: the members of a collection, the entries of a map, or the value itself.
    pub fn unfolded(&self) -> Cow<'_, [Object]> {
        match self.as_map() {
            Some(map) => map.iter().map(|(key, value)| Object::entry(key.clone(), value.clone())).collect(),
            None => self.members().unwrap_or(Cow::Borrowed(std::slice::from_ref(self))),
        }
    }

    /// What `count(local)` gives.
    pub fn size(&self) -> u64 {
        match self {
            Object::List(list) => list.len() as u64,
            Object::Set(set) => set.len() as u64,
            Object::Bag(bag) => bag.values().sum(),
            Object::Map(map) | Object::Tree(map) => map.len() as u64,
            Object::Path(path) => path.objects.len() as u64,
            _ => 1,
        }
    }

    /// A copy in which `replace` has been applied to every vertex, edge and subgraph, however deep.
    pub fn map_elements(&self, replace: &mut dyn FnMut(&Object) -> Result<Object>) -> Result<Object> {
        if !self.extent().has_elements {
            return Ok(self.clone());
        }
        let mut inner = |member: &Object| member.map_elements(replace);
        Ok(match self {
            Object::List(list) => list.iter().map(inner).collect::<Result<Object>>()?,
            Object::Set(set) => set.iter().map(inner).collect::<Result<Set>>()?.into(),
            Object::Bag(bag) => {
                bag.iter().map(|(member, count)| Ok((inner(member)?, *count))).collect::<Result<Bag>>()?.into()
            }
            Object::Map(map) | Object::Tree(map) => {
                let map = map.iter().map(|(key, value)| Ok((inner(key)?, inner(value)?))).collect::<Result<Map>>()?;
                if matches!(self, Object::Tree(_)) { Object::tree(map) } else { map.into() }
            }
            Object::Entry(entry) => Object::entry(inner(&entry[0])?, inner(&entry[1])?),
            Object::Path(path) => {
                let objects = path.objects.iter().map(inner).collect::<Result<_>>()?;
                Path { objects, labels: path.labels.clone() }.into()
            }
            Object::Vertex(_) | Object::Edge(_) | Object::Element(_) | Object::Subgraph(_) => replace(self)?,
            _ => self.clone(),
        })
    }
}
