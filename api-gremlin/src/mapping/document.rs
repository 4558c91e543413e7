//! An element as an item, in the form that Azure gives it:
//!
//! ```text
//! {"id": "a", "label": "person", "pk": "x", "name": [{"id": "<guid>", "_value": "Ann", "_meta": {"since": 2001}}]}
//! {"id": "e", "label": "knows", "pk": "x", "weight": 0.5, "_isEdge": true, "_vertexId": "a", "_vertexLabel": "person",
//!  "_sink": "b", "_sinkLabel": "person", "_sinkPartition": "y"}
//! ```
//!
//! Any other field of a vertex is *flat*: one property whose value is the field's. So every item is a vertex.

use std::borrow::Cow;

use compact_str::format_compact;
use orrery_core::Item;
use orrery_core::graph::{IS_EDGE, LABEL, SINK_ID, SINK_PARTITION, SOURCE_ID};
use orrery_core::identity::{ID, id_to_text, text_to_id};
use orrery_core::value::{Record, RecordRef, SequenceRef, Value, ValueRef};

use super::from_stored;
use crate::object::{Object, Property, Text};

pub const SOURCE_LABEL: &str = "_vertexLabel";
pub const SINK_LABEL: &str = "_sinkLabel";
pub const PROPERTY_ID: &str = "id";
pub const PROPERTY_VALUE: &str = "_value";
pub const PROPERTY_META: &str = "_meta";
pub const DEFAULT_LABEL: &str = "vertex";
/// Holds the seconds that an element lives after its last write.
pub const TTL: &str = "ttl";
pub const SYSTEM_PROPERTIES: [&str; 2] = ["_etag", "_ts"];

/// The fields that are not properties. A property of such a name is stored with `~` in front.
const STRUCTURAL: [&str; 7] = [LABEL, IS_EDGE, SOURCE_ID, SOURCE_LABEL, SINK_ID, SINK_LABEL, SINK_PARTITION];
const ESCAPE: char = '~';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vertex,
    Edge,
}

impl Kind {
    pub fn of(item: &Item) -> Kind {
        if item.ends().is_some() { Kind::Edge } else { Kind::Vertex }
    }

    /// TinkerPop lets a vertex and an edge have the same id, but items cannot. The later one has this before its id.
    pub fn twin_prefix(self) -> &'static str {
        match self {
            Kind::Vertex => "~vertex:",
            Kind::Edge => "~edge:",
        }
    }

    /// The ids under which an element may be stored, the usual one first.
    pub fn stored_ids(self, id: &str) -> impl Iterator<Item = Value> {
        [false, true].into_iter().map(move |is_twin| match is_twin {
            false => text_to_id(id),
            true => format_compact!("{}{id}", self.twin_prefix()).into(),
        })
    }

    pub fn shown_id(self, stored: ValueRef<'_>) -> Text {
        let text = id_to_text(stored);
        text.strip_prefix(self.twin_prefix()).unwrap_or(&text).into()
    }
}

pub fn id_of(item: &Item) -> Text {
    Kind::of(item).shown_id(item.id())
}

pub fn label_of(item: &Item) -> &str {
    item.body().get(LABEL).and_then(ValueRef::as_str).unwrap_or(DEFAULT_LABEL)
}

/// The value of one of the [`SYSTEM_PROPERTIES`], as the NoSQL API shows it.
pub fn system_property(item: &Item, key: &str) -> Value {
    match key {
        "_ts" => item.version().time().seconds().into(),
        _ => item.version().etag().into(),
    }
}

fn is_taken(name: &str) -> bool {
    name == ID || STRUCTURAL.contains(&name.trim_start_matches(ESCAPE))
}

/// The field that holds a property.
pub fn field_of(key: &str) -> Cow<'_, str> {
    if is_taken(key) { format!("{ESCAPE}{key}").into() } else { key.into() }
}

/// The key of the property that a field holds, if it holds one.
pub fn key_of(field: &str) -> Option<&str> {
    if is_taken(field) { field.strip_prefix(ESCAPE).filter(|key| !key.is_empty()) } else { Some(field) }
}

/// The entries of a field in Azure's form; `None` for a flat field.
pub fn entries(field: ValueRef<'_>) -> Option<SequenceRef<'_>> {
    field.as_sequence().filter(|entries| entries.get(0).is_some_and(|first| first.get(PROPERTY_VALUE).is_some()))
}

/// The first value in one field that `accept`s. Null is no value.
#[inline]
pub fn find_value(kind: Kind, field: ValueRef<'_>, mut accept: impl FnMut(&Object) -> bool) -> Option<Object> {
    let mut accepted = |value| Some(from_stored(value)).filter(|value| !value.is_null() && accept(value));
    let Some(mut entries) = field.as_sequence().filter(|_| kind == Kind::Vertex).map(SequenceRef::iter) else {
        return accepted(field);
    };
    match entries.next().and_then(|first| first.get(PROPERTY_VALUE)) {
        None => accepted(field),
        Some(first) => accepted(first).or_else(|| entries.find_map(|entry| accepted(entry.get(PROPERTY_VALUE)?))),
    }
}

/// The id of a vertex property that has none stored.
fn flat_property_id(vertex_id: &str, key: &str) -> Text {
    format_compact!("{vertex_id}|{key}")
}

/// Appends the properties in one field of `item`. Without an owner they have only their keys and values.
pub fn push_properties(
    item: &Item,
    owner: Option<&Object>,
    key: &str,
    field: ValueRef<'_>,
    properties: &mut Vec<Property>,
) {
    let is_vertex = Kind::of(item) == Kind::Vertex;
    let mut push = |value: ValueRef<'_>, entry: RecordRef<'_>| {
        if matches!(value, ValueRef::Null) {
            return;
        }
        let Some(owner) = owner else { return properties.push(Property::new(key, from_stored(value))) };
        let stored_id = entry.get(PROPERTY_ID).and_then(ValueRef::as_str).map(Text::new);
        let id = is_vertex.then(|| stored_id.unwrap_or_else(|| flat_property_id(&id_of(item), key)));
        let meta = entry.get(PROPERTY_META).and_then(ValueRef::as_record).into_iter().flat_map(RecordRef::iter);
        let meta = meta.map(|(key, value)| (key.into(), from_stored(value))).collect();
        properties.push(Property { owner: owner.clone(), id, key: key.into(), value: from_stored(value), meta });
    };
    match entries(field).filter(|_| is_vertex) {
        None => push(field, RecordRef::EMPTY),
        Some(entries) => {
            for entry in entries.iter().filter_map(ValueRef::as_record) {
                push(entry.get(PROPERTY_VALUE).unwrap_or(ValueRef::Null), entry);
            }
        }
    }
}

/// One entry of a field in Azure's form.
pub fn entry(id: Text, value: Value) -> Record {
    Record(vec![(PROPERTY_ID.into(), id.into()), (PROPERTY_VALUE.into(), value)])
}
