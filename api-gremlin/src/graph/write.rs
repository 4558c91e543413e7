//! Adding, changing and removing elements. A change touches one field, and leaves the others as they were stored.

use std::sync::Arc;

use orrery_core::graph::{IS_EDGE, LABEL, SINK_ID, SINK_PARTITION, SOURCE_ID};
use orrery_core::identity::{ID, id_to_text};
use orrery_core::index::{Index, IndexKind};
use orrery_core::value::{Path, Record, Value, ValueRef};
use orrery_core::{Container, Item, Transaction};
use uuid::Uuid;

use super::{Access, Graph, Kind};
use crate::error::{Error, Fault, Result};
use crate::language::Dialect;
use crate::mapping::{self, DEFAULT_LABEL, PROPERTY_ID, PROPERTY_META, PROPERTY_VALUE, SINK_LABEL, SOURCE_LABEL, TTL};
use crate::object::{Direction, EdgeHandle, Object, Property, Text, Token};

/// One value for one property key. Null removes the property.
#[derive(Clone, Debug)]
pub struct Change {
    pub cardinality: Token,
    pub key: Text,
    pub value: Object,
    /// For a vertex property, its id and its own properties.
    pub id: Option<Text>,
    pub meta: Vec<(Text, Object)>,
}

impl Change {
    pub fn new(cardinality: Token, value: Object) -> Change {
        Change { cardinality, key: Text::default(), value, id: None, meta: Vec::new() }
    }
}

/// An element that is about to be added or changed.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub id: Option<Text>,
    pub label: Option<Text>,
    pub changes: Vec<Change>,
}

/// These rise with time, so elements and properties that are ordered by id are in the order of their making.
fn new_id() -> Text {
    Uuid::now_v7().hyphenated().encode_lower(&mut Uuid::encode_buffer())[..].into()
}

impl Graph<'_> {
    fn writer(&mut self) -> Result<(&mut Transaction, Arc<Container>)> {
        match (&mut self.access, self.container.clone()) {
            (Access::Write(transaction), Some(container)) => Ok((transaction, container)),
            (Access::Write(_), None) => Err(Error::new(Fault::NeedsGraph, "The graph does not exist")),
            (Access::Read(_), _) => Err(Error::runtime("The request cannot write")),
        }
    }

    pub fn add_vertex(&mut self, draft: Draft) -> Result<Object> {
        let (_, container) = self.writer()?;
        let mut body = Record::with_capacity(2 + draft.changes.len());
        // The id of a row comes from its key columns.
        if container.schema.is_none() || draft.id.is_some() {
            body.push(ID, Value::Null);
        }
        if let Some(label) =
            draft.label.filter(|label| label != DEFAULT_LABEL).or((!self.is_tabular()).then(|| DEFAULT_LABEL.into()))
        {
            body.push(LABEL, label);
        }
        draft.changes.into_iter().try_for_each(|change| self.change_vertex(&mut body, change))?;
        if let Some(path) = container.partition_key.iter().find(|path| !path.is_id() && path.get(body.view()).is_none())
        {
            return Err(Error::runtime(format!(
                "Cannot add a vertex where the partition key property has value 'null'. Give it the property '{}'.",
                path.0.join(".")
            )));
        }
        self.insert(Kind::Vertex, draft.id, body)
    }

    pub fn add_edge(&mut self, draft: Draft, [from, to]: [u64; 2]) -> Result<Object> {
        let (_, container) = self.writer()?;
        if self.is_tabular() {
            return Err(Error::runtime(format!("'{}' is a table, which holds vertices but no edges", container.name)));
        }
        let (source, sink) = (self.item(&Object::Vertex(from))?.clone(), self.item(&Object::Vertex(to))?.clone());
        let mut body = Record::with_capacity(8 + draft.changes.len())
            .with(ID, Value::Null)
            .with(LABEL, draft.label.unwrap_or_default());
        for path in container.partition_key.iter().filter(|path| !path.is_id()) {
            source.body().get(&path.0[0]).inspect(|value| body.set(&path.0[0], *value));
        }
        draft.changes.into_iter().try_for_each(|change| self.change_edge(&mut body, change))?;
        body.push(IS_EDGE, true);
        for (vertex, id_field, label_field) in [(&source, SOURCE_ID, SOURCE_LABEL), (&sink, SINK_ID, SINK_LABEL)] {
            body.push(id_field, &*id_to_text(vertex.id()));
            body.push(label_field, mapping::label_of(vertex));
        }
        let mut partition: Vec<Value> =
            container.partition_key.iter().map_while(|path| path.get(sink.body())).map(Value::from).collect();
        match partition.len() {
            0 => {}
            1 => body.push(SINK_PARTITION, partition.remove(0)),
            _ => body.push(SINK_PARTITION, partition),
        }
        let Object::Edge(edge) = self.insert(Kind::Edge, draft.id, body)? else {
            unreachable!("the body is an edge's")
        };
        Ok(Object::Edge(EdgeHandle { walked: Direction::Out, ..edge }))
    }

    fn insert(&mut self, kind: Kind, id: Option<Text>, mut body: Record) -> Result<Object> {
        let stored_id = match &id {
            Some(id) => self.free_id(kind, id, &mut body)?,
            None => new_id().into(),
        };
        body.get_mut(ID).into_iter().for_each(|field| *field = stored_id.clone());
        let (transaction, container) = self.writer()?;
        let item = transaction.insert(&container, body.view())?;
        Ok(self.remember(item))
    }

    /// The id to store a new element under. Fails if an element of its kind has that id.
    fn free_id(&mut self, kind: Kind, id: &str, body: &mut Record) -> Result<Value> {
        if id.is_empty() || id.starts_with(kind.twin_prefix()) {
            return Err(Error::runtime(format!("An id can not be empty, nor begin with {}", kind.twin_prefix())));
        }
        let choices = if self.is_tabular() || self.dialect == Dialect::Cosmos { 1 } else { 2 };
        let (is_tabular, (transaction, container)) = (self.is_tabular(), self.writer()?);
        let mut free = None;
        for (choice, stored_id) in kind.stored_ids(id).enumerate() {
            if is_tabular {
                return Ok(stored_id);
            }
            body.set(ID, stored_id.clone());
            match transaction.get(&container, &container.key_of(body.view())?)? {
                Some(holder) if Kind::of(&holder) == kind => return Err(exists(kind, id)),
                None if choice < choices => free = free.or(Some(stored_id)),
                _ => {}
            }
        }
        free.ok_or_else(|| exists(kind, id))
    }

    /// Returns the element as it is afterwards.
    pub fn set_properties(&mut self, element: &Object, changes: Vec<Change>) -> Result<Object> {
        if let Object::Property(property) = element {
            let meta = changes.into_iter().map(|change| (change.key, change.value));
            return self.change_meta(property, meta.collect());
        }
        if !changes.is_empty() {
            self.edit(element, |graph, body| match element {
                Object::Edge(_) => changes.into_iter().try_for_each(|change| graph.change_edge(body, change)),
                _ => changes.into_iter().try_for_each(|change| graph.change_vertex(body, change)),
            })?;
        }
        Ok(element.clone())
    }

    fn edit(&mut self, element: &Object, change: impl FnOnce(&Self, &mut Record) -> Result<()>) -> Result<()> {
        let item = self.item(element)?.clone();
        let mut body = item.body().to_record();
        change(self, &mut body)?;
        let (transaction, container) = self.writer()?;
        if let Some(path) = container.partition_key.iter().find(|path| path.get(body.view()) != path.get(item.body())) {
            return Err(Error::runtime(format!(
                "Update on the partition key property '{}' is not allowed",
                path.0.join(".")
            )));
        }
        let written = transaction.put_if(&container, body.view(), |key, current| match current.map(Item::number) {
            _ if key.bytes() != item.key_bytes() => Err(Error::runtime("The key of an element cannot be changed")),
            current if current != Some(item.number()) => {
                Err(Error::runtime("The traversal changes an element that it has removed"))
            }
            _ => Ok(()),
        })?;
        self.remember(written);
        Ok(())
    }

    /// In Cosmos DB, `ttl` sets the life of an element. A graph that was made here gets its expiry at the first use.
    fn check_ttl(&self, change: &Change) -> Result<()> {
        let awaits_expiry = |container: &Arc<Container>| {
            container.expiry.after_write.is_none() && container.annotations.contains_key(super::setup::MADE_BY_GREMLIN)
        };
        match (change.key == TTL && self.dialect == Dialect::Cosmos, change.value.as_i64()) {
            (false, _) => Ok(()),
            (true, Some(-1 | 1..=0x7fff_ffff)) if self.container.as_ref().is_some_and(awaits_expiry) => {
                Err(Error::new(Fault::NeedsExpiry, "The graph cannot get its first ttl inside a transaction"))
            }
            (true, Some(-1 | 1..=0x7fff_ffff)) => Ok(()),
            (true, _) => Err(Error::runtime("The ttl must be -1 or a positive whole number of seconds")),
        }
    }

    /// Whether a rule, an index or the expiry of the container reads this field, which it can only do if it is flat.
    fn is_watched(&self, field: &str) -> bool {
        let Some(container) = &self.container else { return false };
        let is_field = |path: &Path| path.0 == [field];
        let is_indexed = |index: &Index| matches!(&index.kind, IndexKind::Fields(fields) if fields.iter().any(|own| is_field(&own.path)));
        field == TTL
            || !container.checks.is_empty()
            || container.indexes.iter().any(is_indexed)
            || container.expiry.after_fields.iter().any(|policy| is_field(&policy.path))
    }

    fn change_edge(&self, body: &mut Record, change: Change) -> Result<()> {
        self.access.reader().budget().tick()?;
        self.check_ttl(&change)?;
        let field = mapping::field_of(&change.key);
        if change.cardinality != Token::Single || !change.meta.is_empty() {
            return Err(Error::runtime(
                "Only a vertex can have several values for one key, or properties on a property",
            ));
        }
        if self.is_partition_field(&field)
            && !body.get(&field).is_some_and(|own| mapping::from_stored(own.view()).equals(&change.value))
        {
            return Err(Error::runtime(format!(
                "An edge has the partition key property '{field}' of the vertex that it leaves"
            )));
        }
        set_flat(body, &field, &change.value)
    }

    fn change_vertex(&self, body: &mut Record, change: Change) -> Result<()> {
        self.access.reader().budget().tick()?;
        self.check_ttl(&change)?;
        let field = mapping::field_of(&change.key);
        let current = body.get(&field).filter(|current| **current != Value::Null);
        let is_flat = current.is_some_and(|current| mapping::entries(current.view()).is_none());
        let is_repeat =
            |value: ValueRef<'_>| change.cardinality == Token::Set && mapping::from_stored(value).equals(&change.value);
        let replaces =
            change.cardinality == Token::Single || current.is_none_or(|current| is_flat && is_repeat(current.view()));
        let is_plain = replaces && change.meta.is_empty() && change.id.is_none();
        if change.value.is_null() {
            return if replaces { set_flat(body, &field, &Object::Null) } else { Ok(()) };
        }
        if is_plain && (is_flat || self.is_always_flat(&field) || self.is_watched(&field)) {
            return set_flat(body, &field, &change.value);
        }
        if self.is_always_flat(&field) {
            return Err(Error::runtime(format!(
                "The property '{field}' can have only one value, and no properties of its own"
            )));
        }
        if replaces {
            body.set(&field, Vec::new());
        }
        let entries = entries_mut(body, &field, new_id);
        let at = entries
            .iter()
            .position(|entry| entry.view().get(PROPERTY_VALUE).is_some_and(is_repeat))
            .unwrap_or(entries.len());
        if at == entries.len() {
            entries.push(mapping::entry(change.id.unwrap_or_else(new_id), mapping::to_stored(&change.value)?).into());
        }
        set_meta(&mut entries[at], &change.meta)
    }

    fn change_meta(&mut self, property: &Property, meta: Vec<(Text, Object)>) -> Result<Object> {
        let Some(id) = property.id.as_ref().filter(|_| matches!(property.owner, Object::Vertex(_))) else {
            return Err(Error::runtime("Only a vertex, an edge or a vertex property of the graph can have properties"));
        };
        let field = mapping::field_of(&property.key);
        self.edit(&property.owner, |graph, body| {
            if graph.is_always_flat(&field) {
                return Err(Error::runtime(format!("The property '{field}' can have no properties of its own")));
            }
            let is_there = body.get(&field).is_some();
            let entries = if is_there { entries_mut(body, &field, || id.clone()).as_mut_slice() } else { &mut [] };
            entries.iter_mut().filter(|entry| is_entry_of(entry, property)).try_for_each(|entry| set_meta(entry, &meta))
        })?;
        let changed = self
            .properties(&property.owner, std::slice::from_ref(&property.key))?
            .into_iter()
            .find(|now| now.id == property.id);
        Ok(changed.unwrap_or_else(|| property.clone()).into())
    }

    /// Removes an element or a property. What is already gone is left alone.
    pub fn remove(&mut self, object: &Object) -> Result<()> {
        let Object::Property(property) = object else {
            let Some(item) = self.fetch(super::number_of(object)?)?.cloned() else { return Ok(()) };
            let (transaction, container) = self.writer()?;
            if transaction.get(&container, &item.key())?.is_some_and(|current| current.number() == item.number()) {
                transaction.delete(&container, &item.key())?;
            }
            self.pin(item);
            return Ok(());
        };
        if let Object::Property(owner) = &property.owner {
            return self.change_meta(owner, vec![(property.key.clone(), Object::Null)]).map(drop);
        }
        let field = mapping::field_of(&property.key);
        self.edit(&property.owner, |_, body| {
            let is_listed =
                property.id.is_some() && body.get(&field).is_some_and(|field| mapping::entries(field.view()).is_some());
            if is_listed {
                entries_mut(body, &field, new_id).retain(|entry| !is_entry_of(entry, property));
            }
            if !is_listed || body.get(&field) == Some(&Value::Sequence(Vec::new())) {
                body.remove(&field);
            }
            Ok(())
        })
    }
}

fn exists(kind: Kind, id: &str) -> Error {
    Error::new(
        Fault::Exists,
        format!("{kind:?} with id already exists: {id}. Resource with specified id or name already exists."),
    )
}

/// Keeps the stored type of a value that is written back as it was read.
fn set_flat(record: &mut Record, field: &str, value: &Object) -> Result<()> {
    match record.get(field) {
        _ if value.is_null() => _ = record.remove(field),
        Some(stored) if mapping::from_stored(stored.view()) == *value => {}
        _ => record.set(field, mapping::to_stored(value)?),
    }
    Ok(())
}

/// The entries of a field that exists. A flat field is first put into Azure's form.
fn entries_mut<'a>(body: &'a mut Record, field: &str, flat_id: impl FnOnce() -> Text) -> &'a mut Vec<Value> {
    let value = body.get_mut(field).expect("the field exists");
    if mapping::entries(value.view()).is_none() && *value != Value::Sequence(Vec::new()) {
        *value = vec![mapping::entry(flat_id(), std::mem::take(value)).into()].into();
    }
    let Value::Sequence(entries) = value else { unreachable!("the field was just made a sequence") };
    entries
}

/// An entry that another API wrote may have no id.
fn is_entry_of(entry: &Value, property: &Property) -> bool {
    match entry.view().get(PROPERTY_ID).and_then(ValueRef::as_str) {
        Some(id) => Some(id) == property.id.as_deref(),
        None => entry.view().get(PROPERTY_VALUE).is_some_and(|value| mapping::from_stored(value) == property.value),
    }
}

fn set_meta(entry: &mut Value, changes: &[(Text, Object)]) -> Result<()> {
    let Value::Record(entry) = entry else { return Ok(()) };
    let mut meta = if let Some(Value::Record(meta)) = entry.remove(PROPERTY_META) { meta } else { Record::new() };
    changes.iter().try_for_each(|(key, value)| set_flat(&mut meta, key, value))?;
    if !meta.is_empty() {
        entry.push(PROPERTY_META, meta);
    }
    Ok(())
}
