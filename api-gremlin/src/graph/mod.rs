//! One container seen as a graph, for the length of one request. This is the only way from a traversal to the store.

mod detach;
mod search;
mod setup;
mod write;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use orrery_core::graph::{Adjacency, LABEL};
use orrery_core::{Container, Item, Memory, Reader, Transaction};

pub use crate::mapping::Kind;
pub use search::{Cursor, Search, Subject, Test};
pub use setup::GraphName;
pub use write::{Change, Draft};

use crate::error::{Error, Result};
use crate::language::Dialect;
use crate::mapping;
use crate::object::{Direction, EdgeHandle, Object, Property, Text};

/// How much work passes between two looks at the clock.
const WORK_PER_CHECK: u64 = 256;

pub enum Access<'a> {
    Read(&'a Reader),
    Write(&'a mut Transaction),
}

/// What has been read from the store.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fetches {
    pub items: u64,
    pub bytes: u64,
}

pub struct Graph<'a> {
    access: Access<'a>,
    /// `None` for a graph that no one has written to yet, which reads as empty.
    container: Option<Arc<Container>>,
    dialect: Dialect,
    /// Whether the run holds up an async worker, and would be started again if it took long.
    pub is_inline: bool,
    /// The two items that were used last, the later first. Steps that follow each other mostly look at the same
    /// element, or at the two ends of an edge.
    recent: [Option<Item>; 2],
    /// The item that a search found last, if it may have no fields but these.
    partial: Option<(Item, Rc<[String]>)>,
    /// Items that cannot be fetched by number: those that were removed, and those of a container in key order.
    pinned: HashMap<u64, Item>,
    pinned_bytes: u64,
    memory: Memory,
    unchecked_work: u64,
    system_properties: Vec<&'static str>,
    omits_properties: bool,
}

impl<'a> Graph<'a> {
    pub fn new(access: Access<'a>, container: Option<Arc<Container>>, dialect: Dialect) -> Self {
        Graph {
            memory: access.reader().budget().memory(),
            access,
            container,
            dialect,
            is_inline: false,
            recent: [None, None],
            partial: None,
            pinned: HashMap::default(),
            pinned_bytes: 0,
            unchecked_work: 0,
            system_properties: Vec::new(),
            omits_properties: false,
        }
    }

    /// Counts `work`, and fails if the request is out of time, or may not hold `held_bytes`.
    pub fn check_limits(&mut self, work: u64, held_bytes: u64) -> Result<()> {
        let wanted = usize::try_from(held_bytes.saturating_add(self.pinned_bytes)).unwrap_or(usize::MAX);
        match wanted.checked_sub(self.memory.used_bytes()) {
            Some(more) => self.memory.grow(more)?,
            None => self.memory.shrink(self.memory.used_bytes() - wanted),
        }
        self.unchecked_work = self.unchecked_work.saturating_add(work);
        if self.unchecked_work < WORK_PER_CHECK {
            return Ok(());
        }
        self.unchecked_work = 0;
        Ok(self.access.reader().budget().check()?)
    }

    /// Counts from now. `None` is no limit.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.access.reader().budget().set_timeout(timeout);
    }

    pub fn fetches(&self) -> Fetches {
        let usage = self.access.reader().budget().usage();
        Fetches { items: usage.items_examined + usage.index_entries_read, bytes: usage.bytes_examined }
    }

    pub fn is_partitioned(&self) -> bool {
        self.container.as_ref().is_some_and(|container| !container.partition_key.is_empty())
    }

    pub fn partition_count(&self) -> u64 {
        self.container.as_ref().map_or(1, |container| container.ranges.len() as u64)
    }

    /// Makes `_etag` and `_ts` read as properties, if they are among `names`.
    pub fn show_system_properties(&mut self, names: &[Object]) {
        self.system_properties =
            mapping::SYSTEM_PROPERTIES.into_iter().filter(|known| names.contains(&(*known).into())).collect();
    }

    /// Whether every field is one property, as in a table, and there are no edges.
    fn is_tabular(&self) -> bool {
        self.container.as_ref().is_some_and(|container| container.order != orrery_core::catalog::Order::Insertion)
    }

    /// Notes an item that has just been read or written, and returns its handle.
    pub fn remember(&mut self, item: Item) -> Object {
        let handle = handle_of(&item);
        if self.is_tabular() {
            self.pin(item.detached());
        }
        let slot = self.slot_for(item.number());
        *slot = Some(item);
        handle
    }

    /// Brings to the front the slot that holds this item, or else the one that is to give way to it.
    fn slot_for(&mut self, number: u64) -> &mut Option<Item> {
        if self.recent[0].as_ref().is_some_and(|item| item.number() != number) {
            self.recent.swap(0, 1);
        }
        &mut self.recent[0]
    }

    fn pin(&mut self, item: Item) {
        let bytes = item.as_bytes().len() as u64;
        if self.pinned.insert(item.number(), item).is_none() {
            self.pinned_bytes += bytes;
        }
    }

    fn fetch(&mut self, number: u64) -> Result<Option<&Item>> {
        if self.slot_for(number).as_ref().is_none_or(|item| item.number() != number) {
            self.recent[0] = match (self.pinned.get(&number), &self.container) {
                (None, Some(container)) => self.access.reader().get_by_number(container, number)?,
                (pinned, _) => pinned.cloned(),
            };
        }
        Ok(self.recent[0].as_ref())
    }

    fn item(&mut self, element: &Object) -> Result<&Item> {
        let number = number_of(element)?;
        self.fetch(number)?.ok_or_else(|| Error::runtime("The traversal uses an element that it has removed"))
    }

    /// The element's item, or as much of it as includes `field`.
    fn item_with(&mut self, element: &Object, field: &str) -> Result<&Item> {
        let number = number_of(element)?;
        let has_field =
            |(item, fields): &(Item, Rc<[String]>)| item.number() == number && fields.iter().any(|kept| kept == field);
        match self.partial.as_ref().is_some_and(has_field) {
            true => Ok(&self.partial.as_ref().expect("it was just seen").0),
            false => self.item(element),
        }
    }

    /// The id of an element; or, since ids are text, the text of a value that is given as an id.
    pub fn id(&mut self, object: &Object) -> Result<Text> {
        match object {
            Object::String(id) => Ok(id.clone()),
            Object::Vertex(_) | Object::Edge(_) => self.item(object).map(mapping::id_of),
            Object::Element(element) => Ok(element.id.clone()),
            Object::Property(property) if let Some(id) = &property.id => Ok(id.clone()),
            _ if object.is_number() || matches!(object, Object::Uuid(_)) => {
                Ok(compact_str::format_compact!("{object}"))
            }
            _ => Err(Error::runtime(format!(
                "An id must be a string, a number or a UUID, not of type {}",
                object.type_name()
            ))),
        }
    }

    pub fn label(&mut self, element: &Object) -> Result<Text> {
        match element {
            Object::Element(element) => Ok(element.label.clone()),
            _ => Ok(mapping::label_of(self.item_with(element, LABEL)?).into()),
        }
    }

    /// The first value of the property that `accept`s.
    pub fn find_value(
        &mut self,
        element: &Object,
        key: &str,
        accept: impl FnMut(&Object) -> bool,
    ) -> Result<Option<Object>> {
        if matches!(element, Object::Property(_) | Object::Element(_)) || self.system_properties.contains(&key) {
            return Ok(self
                .properties(element, &[key.into()])?
                .into_iter()
                .map(|property| property.value)
                .find(accept));
        }
        let field = mapping::field_of(key);
        let item = self.item_with(element, &field)?;
        let Some(field) = item.body().get(&field) else { return Ok(None) };
        Ok(mapping::find_value(Kind::of(item), field, accept))
    }

    /// The properties that have one of `keys`; all of them if there are no keys.
    pub fn properties(&mut self, element: &Object, keys: &[Text]) -> Result<Vec<Property>> {
        let is_wanted = |key: &str| keys.is_empty() || keys.iter().any(|wanted| wanted == key);
        let mut properties: Vec<Property> = match element {
            Object::Property(property) => {
                property.meta_properties().map(|meta| Property { owner: element.clone(), ..meta }).collect()
            }
            Object::Element(detached) => detached.properties.clone(),
            _ => return self.stored_properties(element, keys, Some(element)),
        };
        properties.retain(|property| is_wanted(&property.key));
        Ok(properties)
    }

    /// As [`Graph::properties`], for a caller that reads only their keys and values.
    pub fn bare_properties(&mut self, element: &Object, keys: &[Text]) -> Result<Vec<Property>> {
        match element {
            Object::Vertex(_) | Object::Edge(_) => self.stored_properties(element, keys, None),
            _ => self.properties(element, keys),
        }
    }

    fn stored_properties(&mut self, element: &Object, keys: &[Text], owner: Option<&Object>) -> Result<Vec<Property>> {
        let (item, mut properties) = (self.item(element)?.clone(), Vec::new());
        if keys.is_empty() {
            // An edge has a partition key only because its vertex does.
            let is_hidden = |field| item.ends().is_some() && self.is_partition_field(field);
            for (field, value) in item.body().iter().filter(|(field, _)| !is_hidden(field)) {
                mapping::key_of(field)
                    .inspect(|key| mapping::push_properties(&item, owner, key, value, &mut properties));
            }
        }
        for key in keys {
            item.body()
                .get(&mapping::field_of(key))
                .inspect(|value| mapping::push_properties(&item, owner, key, *value, &mut properties));
        }
        for key in self.system_properties.iter().filter(|key| keys.is_empty() || keys.contains(&Text::new(key))) {
            let value = mapping::system_property(&item, key);
            mapping::push_properties(&item, owner, key, value.view(), &mut properties);
        }
        Ok(properties)
    }

    fn is_partition_field(&self, field: &str) -> bool {
        self.container.iter().flat_map(|container| &container.partition_key).any(|path| path.0[0] == field)
    }

    pub fn adjacency(&self, vertex: u64) -> Result<Arc<Adjacency>> {
        match self.container.as_ref().filter(|_| !self.is_tabular()) {
            Some(container) => Ok(self.access.reader().adjacency(container, vertex)?),
            None => Ok(Arc::default()),
        }
    }

    pub fn edges(&self, vertex: u64, direction: Direction) -> Result<Vec<EdgeHandle>> {
        let adjacency = self.adjacency(vertex)?;
        let sides = [(Direction::Out, &adjacency.outgoing), (Direction::In, &adjacency.incoming)];
        let sides = sides.into_iter().filter(|(side, _)| direction == *side || direction == Direction::Both);
        Ok(sides
            .flat_map(|(side, links)| {
                links.iter().map(move |link| EdgeHandle::walked(link.edge, side, vertex, link.vertex))
            })
            .collect())
    }
}

impl Access<'_> {
    fn reader(&self) -> &Reader {
        match self {
            Access::Read(reader) => reader,
            Access::Write(transaction) => transaction,
        }
    }
}

fn handle_of(item: &Item) -> Object {
    match item.ends() {
        None => Object::Vertex(item.number()),
        Some((out_vertex, in_vertex)) => {
            Object::Edge(EdgeHandle { number: item.number(), walked: Direction::Both, out_vertex, in_vertex })
        }
    }
}

fn number_of(element: &Object) -> Result<u64> {
    match element {
        Object::Vertex(number) | Object::Edge(EdgeHandle { number, .. }) => Ok(*number),
        Object::Element(_) => Err(Error::runtime(format!("The element {element} is not in the graph"))),
        _ => Err(Error::runtime(format!(
            "The step needs a vertex or an edge, but got a value of type {}",
            element.type_name()
        ))),
    }
}
