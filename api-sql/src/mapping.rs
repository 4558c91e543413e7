//! Items as JSON documents: names and ids through the core's identity mapping, and the system properties.

use compact_str::CompactString;
use orrery_core::identity::{self, ID, Naming};
use orrery_core::value::{Encoded, Record, RecordRef, Value, ValueCow, ValueRef, keep_unchanged};
use orrery_core::{Item, Stamp};
use orrery_net::json;

use crate::error::{Error, Result};
use crate::wire::{Kind, Rid};

pub const NAMING: Naming = Naming { id: "id", reserved: &["_rid", "_self", "_etag", "_attachments", "_ts", "_lsn"] };

pub const MAX_ITEM_BYTES: usize = 2 << 20;
const MAX_ID_BYTES: usize = 1023;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemField {
    Rid,
    SelfLink,
    Etag,
    Attachments,
    Timestamp,
}

impl SystemField {
    const ALL: [SystemField; 5] = [Self::Rid, Self::SelfLink, Self::Etag, Self::Attachments, Self::Timestamp];

    fn name(self) -> &'static str {
        NAMING.reserved[self as usize]
    }

    pub fn named(name: &str) -> Option<SystemField> {
        Self::ALL.into_iter().find(|field| field.name() == name)
    }
}

/// Where a container's items live, in the terms of their system properties.
pub struct Home {
    pub rid: Rid,
    /// The container's `_self`.
    pub link: String,
}

/// What a query reads: an item, or another resource, whose properties are all in its body.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    body: RecordRef<'a>,
    stored: Option<(&'a Item, &'a Home)>,
}

impl<'a> Document<'a> {
    #[inline]
    pub fn of(item: &'a Item, home: &'a Home) -> Self {
        Self { body: item.body(), stored: Some((item, home)) }
    }

    pub fn bare(body: RecordRef<'a>) -> Self {
        Self { body, stored: None }
    }

    #[inline]
    pub fn body(self) -> RecordRef<'a> {
        self.body
    }

    pub fn id(self) -> Option<ValueCow<'a>> {
        self.body.get(ID).map(shown_id)
    }

    pub fn number(self) -> Option<u64> {
        self.stored.map(|(item, _)| item.number())
    }

    pub fn system_field(self, field: SystemField) -> Option<Value> {
        let (item, home) = self.stored?;
        let rid = || home.rid.child(Kind::Documents, item.number());
        Some(match field {
            SystemField::Rid => rid().text().into(),
            SystemField::SelfLink => format!("{}docs/{}/", home.link, rid()).into(),
            SystemField::Etag => item.version().etag().into(),
            SystemField::Attachments => "attachments/".into(),
            SystemField::Timestamp => item.version().time().seconds().into(),
        })
    }

    pub fn to_value(self) -> Value {
        if self.stored.is_none() {
            return self.body.to_record().into();
        }
        let mut shown = show(self.body);
        shown.0.extend(
            SystemField::ALL.iter().filter_map(|field| Some((field.name().into(), self.system_field(*field)?))),
        );
        shown.into()
    }

    pub fn to_json(self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.stored.map_or(0, |(item, _)| item.size_bytes() * 5 / 4) + 256);
        self.write(&mut out);
        out
    }

    /// Writes the JSON straight from the stored bytes.
    pub fn write(self, out: &mut Vec<u8>) {
        let Some((item, home)) = self.stored else { return json::write(ValueRef::Record(self.body), out) };
        out.push(b'{');
        for (name, value) in self.body.raw_fields() {
            if NAMING.keeps(name.as_bytes()) {
                json::write_field(name, value, out);
            } else {
                let shown = if name.as_str() == ID { shown_id(value.view()) } else { value.view().into() };
                json::write_field(NAMING.show(name.as_str()).as_ref().into(), shown.view().into(), out);
            }
        }
        let rid = home.rid.child(Kind::Documents, item.number()).text();
        let etag = item.version().etag_digits();
        let parts = [r#""_rid":""#, &rid, r#"","_self":""#, &home.link, "docs/", &rid, r#"/","_etag":"\""#];
        parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        out.extend_from_slice(&etag);
        out.extend_from_slice(br#"\"","_attachments":"attachments/","_ts":"#);
        json::write_integer(item.version().time().seconds(), out);
        out.push(b'}');
    }
}

#[inline]
pub fn shown_id(id: ValueRef<'_>) -> ValueCow<'_> {
    match identity::id_to_text(id) {
        std::borrow::Cow::Borrowed(text) => ValueRef::String(text).into(),
        std::borrow::Cow::Owned(text) => Value::from(text).into(),
    }
}

/// A stored body under the names and the id that clients see. Its other values keep their stored types.
pub fn show(body: RecordRef<'_>) -> Record {
    let shown =
        |(name, value)| (NAMING.show(name), if name == ID { shown_id(value).into_value() } else { Value::from(value) });
    body.iter().map(shown).collect()
}

/// The inverse of [`show`].
pub fn store(shown: RecordRef<'_>) -> Encoded {
    let stored = |(name, value): (&str, ValueRef<'_>)| {
        let id = value.as_str().filter(|_| name == NAMING.id).map(identity::text_to_id);
        Some((CompactString::from(NAMING.store(name)?), id.unwrap_or_else(|| value.to_value())))
    };
    shown.iter().filter_map(stored).collect::<Record>().encode()
}

/// A client's document as a body to store. System properties in it are dropped.
pub fn read_body(text: &[u8]) -> Result<Encoded> {
    if text.len() > MAX_ITEM_BYTES {
        return Err(item_too_large());
    }
    with_stored_id(json::read_renaming(text, |name| NAMING.store(name))?)
}

pub fn item_too_large() -> Error {
    Error::too_large(format!("An item may take {MAX_ITEM_BYTES} bytes."))
}

fn with_stored_id(body: Encoded) -> Result<Encoded> {
    let id = body.record().get(ID).and_then(ValueRef::as_str);
    let id = id.ok_or_else(|| Error::invalid("the item must be an object with an 'id' that is a string."))?;
    if !id.starts_with('~') {
        return Ok(body);
    }
    let mut record = body.record().to_record();
    record.set(ID, identity::text_to_id(id));
    Ok(record.encode())
}

/// Checks the id of a new item.
pub fn check_id(body: RecordRef<'_>) -> Result<()> {
    let id = body.get(ID).map(identity::id_to_text).unwrap_or_default();
    check_name(&id, MAX_ID_BYTES + 1, id.len() <= MAX_ID_BYTES, &['/', '\\'])
}

/// Checks the id of a resource other than an item.
pub fn check_resource_name(name: &str) -> Result<()> {
    const MAX_CHARACTERS: usize = 255;
    check_name(
        name,
        MAX_CHARACTERS,
        name.chars().count() <= MAX_CHARACTERS && !name.ends_with(' '),
        &['/', '\\', '?', '#'],
    )
}

fn check_name(name: &str, stated_limit: usize, fits: bool, forbidden: &[char]) -> Result<()> {
    if fits && !name.is_empty() && !name.contains(forbidden) {
        return Ok(());
    }
    let shown: String = name.chars().take(100).collect();
    Err(Error::bad_request(format!(
        "The input name '{shown}' is invalid. Ensure to provide a unique non-empty string less than '{stated_limit}' \
         characters. It cannot hold any of {forbidden:?}."
    )))
}

/// `written`, with the stored type of every value that the client was shown and sent back unchanged.
pub fn keeping_types(stored: RecordRef<'_>, written: &Encoded) -> Option<Encoded> {
    if stored.iter().all(|(_, value)| survives_json(value)) {
        return None;
    }
    let mut written = written.view().to_value();
    keep_unchanged(ValueRef::Record(stored), &mut written, &json::shows_as);
    Some(written.encode())
}

/// Whether writing the value as JSON and reading it back gives the same type.
fn survives_json(value: ValueRef<'_>) -> bool {
    match value {
        ValueRef::Null | ValueRef::Bool(_) | ValueRef::I32(_) | ValueRef::String(_) => true,
        ValueRef::I64(whole) => i32::try_from(whole).is_err(),
        ValueRef::F64(number) => number.is_finite() && number.fract() != 0.0,
        ValueRef::Record(record) => record.iter().all(|(_, field)| survives_json(field)),
        ValueRef::Sequence(elements) => elements.iter().all(survives_json),
        _ => false,
    }
}

#[inline]
pub fn write_etag(version: Stamp, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(&version.etag_digits());
    out.push(b'"');
}
