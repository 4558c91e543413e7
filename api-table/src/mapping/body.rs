//! The body that a write stores.
//!
//! The API's limits apply to what the client adds or changes. An item from another API may be past them already, and
//! must survive being read and written back.

use std::borrow::Cow;

use foldhash::HashMap;
use orrery_core::catalog::Container;
use orrery_core::identity::ID;
use orrery_core::value::{Encoded, RecordRef, Value, ValueCow, ValueRef, Writer, keep_unchanged};
use orrery_net::json;

use super::keys::{Identity, is_key_field, misfit};
use super::{VERTEX_VALUE, show, shown_name, stored_name, vertex_property};
use crate::error::{Code, Error, Result};
use crate::wire::entity::Property;

/// Besides the three system properties.
pub const MAX_PROPERTIES: usize = 252;
const MAX_NAME_CHARACTERS: usize = 255;
const MAX_ENTITY_BYTES: usize = 1 << 20;
/// The year 1601, in seconds since 1970.
const EARLIEST_TIME: i64 = -11_644_473_600;

/// The fields of a body, under their stored names.
type Fields<'a> = Vec<(Cow<'a, str>, ValueCow<'a>)>;

pub struct Change<'a> {
    pub table: &'a Container,
    pub identity: &'a Identity,
    pub properties: &'a [Property<'a>],
}

impl<'a> Change<'a> {
    pub fn insert(&self) -> Result<Encoded> {
        let mut fields = Vec::with_capacity(self.properties.len() + 2);
        fields.push((ID.into(), self.identity.id.view().into()));
        self.add_new(&mut fields, |_| true)?;
        self.finish(fields, RecordRef::EMPTY)
    }

    /// What the client could not see stays: it cannot have meant to remove it.
    pub fn replace(&self, stored: RecordRef<'a>) -> Result<Encoded> {
        self.update(stored, |name, value| shown_name(self.table, name).is_none() || show(self.table, value).is_none())
    }

    pub fn merge(&self, stored: RecordRef<'a>) -> Result<Encoded> {
        self.update(stored, |_, _| true)
    }

    /// Stored fields keep their places, and `stays` decides on those that the client did not send.
    fn update(&self, stored: RecordRef<'a>, stays: impl Fn(&str, ValueRef<'_>) -> bool) -> Result<Encoded> {
        let mut unplaced: HashMap<_, _> =
            self.properties.iter().map(|(name, value)| (name.as_ref(), value.view())).collect();
        let holds_partition_key = |name| self.table.partition_key.iter().any(|path| path.0[0] == name);
        let mut fields = Vec::with_capacity(self.properties.len() + 2);
        for (name, old) in stored {
            match shown_name(self.table, name).and_then(|shown| unplaced.remove(shown.as_ref())) {
                Some(sent) => fields.push((name.into(), updated(self.table, name, old, sent)?)),
                None if stays(name, old) || holds_partition_key(name) => fields.push((name.into(), old.into())),
                None => {}
            }
        }
        self.add_new(&mut fields, |name| unplaced.contains_key(name))?;
        self.finish(fields, stored)
    }

    fn add_new(&self, fields: &mut Fields<'a>, is_new: impl Fn(&str) -> bool) -> Result<()> {
        for (name, value) in self.properties.iter().filter(|(name, _)| is_new(name)) {
            fields.push((new_field_name(self.table, name)?, checked(name, value.view())?.into()));
        }
        Ok(())
    }

    fn finish(&self, mut fields: Fields<'a>, stored: RecordRef<'_>) -> Result<Encoded> {
        self.place_partition_key(&mut fields)?;
        let mut writer = Writer::with_capacity(2048);
        let record = writer.begin_record();
        fields.iter().for_each(|(name, value)| writer.field(name, value.view()));
        writer.end(record);
        let body = writer.finish();

        let count = |body: RecordRef<'_>| body.iter().filter(|(name, _)| !is_key_field(self.table, name)).count();
        if fields.len() > MAX_PROPERTIES && count(body.record()) > MAX_PROPERTIES.max(count(stored)) {
            let message = format!("The entity has more than {MAX_PROPERTIES} properties besides the system ones.");
            return Err(Error::new(Code::TooManyProperties, message));
        }
        let is_too_large = |body| ValueRef::Record(body).size_bytes() > MAX_ENTITY_BYTES;
        if is_too_large(body.record()) && !is_too_large(stored) {
            return Err(Error::new(Code::EntityTooLarge, "The entity is larger than the maximum allowed size (1MB)."));
        }
        Ok(body)
    }

    /// Writes the PartitionKey's values to their paths. Where a property is there already, the two must agree.
    fn place_partition_key(&self, fields: &mut Fields<'a>) -> Result<()> {
        for (path, wanted) in self.table.partition_key.iter().zip(self.identity.partition.views()) {
            let disagreement = || misfit(format!("The PartitionKey must equal {path}, the table's partition key."));
            let (name, below) = path.0.split_first().expect("a partition key's path names a field");
            let at = fields.iter().position(|(field, _)| field == name);
            let field = at.map(|at| fields[at].1.view());
            let present = field.and_then(|field| below.iter().try_fold(field, |value, step| value.get(step)));
            let placed = match (present, wanted) {
                (None, Some(wanted)) => with_value_at(field, below, wanted).ok_or_else(disagreement)?,
                (None | Some(ValueRef::Record(_)), None) => continue,
                (Some(present), Some(wanted)) if json::shows_as(present, wanted.plain().view()) => continue,
                (Some(_), _) => return Err(disagreement()),
            };
            match at {
                Some(at) => fields[at].1 = placed,
                // Right after the id, where it is found fastest.
                None => fields.insert(1, (name.into(), placed)),
            }
        }
        Ok(())
    }
}

/// `outer` with a value added at a path within it. Nothing if the path leads through something other than a record.
fn with_value_at<'a>(outer: Option<ValueRef<'_>>, path: &[String], value: ValueRef<'a>) -> Option<ValueCow<'a>> {
    let [step, rest @ ..] = path else { return Some(value.into()) };
    let outer = outer.map_or(Some(RecordRef::EMPTY), ValueRef::as_record)?;
    let mut record = outer.to_record();
    record.set(step, with_value_at(outer.get(step), rest, value)?.into_value());
    Some(Value::Record(record).into())
}

/// What a field becomes when the client sends a value for it. It keeps as much of its stored form as still applies.
fn updated<'a>(table: &Container, name: &str, stored: ValueRef<'a>, sent: ValueRef<'a>) -> Result<ValueCow<'a>> {
    if show(table, stored).is_some_and(|shown| shown.view() == sent) {
        return Ok(stored.into());
    }
    if let Some((property, old_value)) = vertex_property(table, stored) {
        let mut property = property.to_record();
        property.set(VERTEX_VALUE, updated(table, name, old_value, sent)?.into_value());
        return Ok(Value::Sequence(vec![property.into()]).into());
    }
    let is_nested = |value: ValueRef<'_>| matches!(value.plain().view(), ValueRef::Record(_) | ValueRef::Sequence(_));
    if is_nested(stored)
        && let Some(Ok(mut edited)) = sent.as_str().map(|text| json::read_value(text.as_bytes()))
        && is_nested(edited.view())
    {
        keep_unchanged(stored, &mut edited, &json::shows_as);
        return Ok(edited.into());
    }
    checked(name, sent).map(Into::into)
}

fn checked<'a>(name: &str, value: ValueRef<'a>) -> Result<ValueRef<'a>> {
    match value {
        ValueRef::Instant(time) if time.seconds() < EARLIEST_TIME => {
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
