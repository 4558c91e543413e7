//! The body that a write stores.
//!
//! The API's limits apply to what the client adds or changes. An item from another API may be past them already, and
//! must survive being read and written back.

use std::borrow::Cow;

use foldhash::HashMap;
use orrery_core::catalog::Container;
use orrery_core::identity::ID;
use orrery_core::value::{Encoded, Record, RecordRef, Value, ValueRef, keep_unchanged};
use orrery_net::json;

use super::keys::{Identity, is_key_field, misfit};
use super::{VERTEX_VALUE, show, shown_name, stored_name, vertex_property};
use crate::error::{Code, Error, Result};

/// Besides the three system properties.
pub const MAX_PROPERTIES: usize = 252;
const MAX_NAME_CHARACTERS: usize = 255;
const MAX_ENTITY_BYTES: usize = 1 << 20;
/// The year 1601, in seconds since 1970.
const EARLIEST_TIME: i64 = -11_644_473_600;

pub struct Change<'a> {
    pub table: &'a Container,
    pub identity: &'a Identity,
    /// EDM values under their shown names.
    pub properties: &'a Record,
}

impl Change<'_> {
    pub fn insert(&self) -> Result<Encoded> {
        let mut body = Record::with_capacity(self.properties.len() + 2).with(ID, self.identity.id.clone());
        for (name, value) in self.properties.iter() {
            body.push(new_field_name(self.table, name)?, checked(name, value)?.clone());
        }
        self.finish(body, RecordRef::EMPTY)
    }

    /// What the client could not see stays: it cannot have meant to remove it.
    pub fn replace(&self, stored: RecordRef<'_>) -> Result<Encoded> {
        self.update(stored, |name, value| shown_name(self.table, name).is_none() || show(self.table, value).is_none())
    }

    pub fn merge(&self, stored: RecordRef<'_>) -> Result<Encoded> {
        self.update(stored, |_, _| true)
    }

    /// Stored fields keep their places, and `stays` decides on those that the client did not send.
    fn update(&self, stored: RecordRef<'_>, stays: impl Fn(&str, ValueRef<'_>) -> bool) -> Result<Encoded> {
        let mut unplaced: HashMap<&str, &Value> = self.properties.iter().collect();
        let mut body = Record::with_capacity(self.properties.len() + 2);
        for (name, old) in stored {
            match shown_name(self.table, name).and_then(|shown| unplaced.remove(shown.as_ref())) {
                Some(sent) => body.push(name, updated(self.table, name, old, sent)?),
                None if stays(name, old) || self.holds_partition_key(name) => body.push(name, old),
                None => {}
            }
        }
        for (name, value) in self.properties.iter().filter(|(name, _)| unplaced.contains_key(name)) {
            body.push(new_field_name(self.table, name)?, checked(name, value)?.clone());
        }
        self.finish(body, stored)
    }

    fn holds_partition_key(&self, name: &str) -> bool {
        self.table.partition_key.iter().any(|path| path.0[0] == name)
    }

    fn finish(&self, mut body: Record, stored: RecordRef<'_>) -> Result<Encoded> {
        self.place_partition_key(&mut body)?;
        let count = |body: RecordRef<'_>| body.iter().filter(|(name, _)| !is_key_field(self.table, name)).count();
        if body.len() > MAX_PROPERTIES && count(body.view()) > MAX_PROPERTIES.max(count(stored)) {
            let message = format!("The entity has more than {MAX_PROPERTIES} properties besides the system ones.");
            return Err(Error::new(Code::TooManyProperties, message));
        }
        let body = body.encode();
        // An item that another API made larger may be changed freely, within the limit of a request.
        if body.as_bytes().len() > MAX_ENTITY_BYTES && ValueRef::Record(stored).size_bytes() <= MAX_ENTITY_BYTES {
            return Err(Error::new(Code::EntityTooLarge, "The entity is larger than the maximum allowed size (1MB)."));
        }
        Ok(body)
    }

    /// Writes the PartitionKey's values to their paths. Where a property is there already, the two must agree.
    fn place_partition_key(&self, body: &mut Record) -> Result<()> {
        for (path, wanted) in self.table.partition_key.iter().zip(self.identity.partition.views()) {
            let agrees = match (path.get(body.view()), wanted) {
                (None, None) => true,
                (None, Some(wanted)) => insert_at(body, &path.0, wanted),
                (Some(present), None) => present.as_record().is_some(),
                (Some(present), Some(wanted)) => json::shows_as(present, wanted.plain().view()),
            };
            if !agrees {
                return Err(misfit(format!("The PartitionKey must equal {path}, by which the table is partitioned.")));
            }
        }
        Ok(())
    }
}

/// Adds a value where there is none. False if the path leads through something other than a record.
fn insert_at(record: &mut Record, path: &[String], value: ValueRef<'_>) -> bool {
    let [step, rest @ ..] = path else { return false };
    if rest.is_empty() {
        record.push(step.as_str(), value);
        return true;
    }
    if record.get(step).is_none() {
        record.push(step.as_str(), Record::new());
    }
    let Some(Value::Record(inner)) = record.get_mut(step) else { return false };
    insert_at(inner, rest, value)
}

/// What a field becomes when the client sends a value for it. It keeps as much of its stored form as still applies.
fn updated(table: &Container, name: &str, stored: ValueRef<'_>, sent: &Value) -> Result<Value> {
    if show(table, stored).is_some_and(|shown| shown.view() == sent.view()) {
        return Ok(stored.to_value());
    }
    if let Some((property, old_value)) = vertex_property(table, stored) {
        let mut property = property.to_record();
        property.set(VERTEX_VALUE, updated(table, name, old_value, sent)?);
        return Ok(Value::Sequence(vec![property.into()]));
    }
    let is_nested = |value: ValueRef<'_>| matches!(value.plain().view(), ValueRef::Record(_) | ValueRef::Sequence(_));
    if is_nested(stored)
        && let Some(Ok(mut edited)) = sent.as_str().map(|text| json::read_value(text.as_bytes()))
        && is_nested(edited.view())
    {
        keep_unchanged(stored, &mut edited, &json::shows_as);
        return Ok(edited);
    }
    checked(name, sent).cloned()
}

fn checked<'a>(name: &str, value: &'a Value) -> Result<&'a Value> {
    match value {
        Value::Instant(time) if time.seconds() < EARLIEST_TIME => {
            Err(Error::new(Code::OutOfRangeInput, format!("The value of {name} is before the year 1601.")))
        }
        _ => Ok(value),
    }
}

/// The stored name of a new property, which must be a C# identifier or the escaped form of one.
fn new_field_name<'a>(table: &Container, name: &'a str) -> Result<Cow<'a, str>> {
    if name.len() > MAX_NAME_CHARACTERS && name.chars().count() > MAX_NAME_CHARACTERS {
        let message = format!("A property name is longer than {MAX_NAME_CHARACTERS} characters.");
        return Err(Error::new(Code::PropertyNameTooLong, message));
    }
    let identifier = name.trim_start_matches('~');
    let is_part =
        |c: char| c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace() || c.is_control());
    let is_valid = identifier.starts_with(|c: char| c.is_alphabetic() || c == '_') && identifier.chars().all(is_part);
    let stored = stored_name(table, name).filter(|_| is_valid);
    stored.ok_or_else(|| Error::new(Code::PropertyNameInvalid, format!("The property name '{name}' is invalid.")))
}
