//! How stored items show as documents, and how documents are stored.
//!
//! `_id` is the core's id field. Every BSON type is a core type, so documents come back bit for bit. Values that other
//! APIs wrote show as the nearest BSON type, and keep their own type if they are written back unchanged:
//!
//! | Stored | Shown |
//! |---|---|
//! | 8- and 16-bit integers, 32-bit floats | int, double |
//! | big integers, decimals | long or Decimal128 if that is exact, else a string |
//! | instants finer than a millisecond | a date, rounded down |
//! | other tagged values | their plain form |

use std::borrow::Cow;

use bson::{RawBsonRef, RawDocument};
use orrery_core::identity::{ID, Naming};
use orrery_core::value::{
    Encoded, Path, Record, RecordRef, Value, ValueCow, ValueRef, Writer, compare_numbers, keep_unchanged,
};

use crate::error::{Result, bail};
use crate::language::decimal::Decimal;
use crate::language::path::{FieldPath, is_reference_field};
use crate::language::types::{AsBson, Bson, date, next_timestamp};
use crate::wire::decode;
use crate::wire::encode::{BsonWriter, MAX_DOCUMENT_BYTES, size_bytes};

const NAMING: Naming = Naming { id: "_id", reserved: &[] };
/// The nesting allowed in a stored document.
const MAX_DOCUMENT_DEPTH: usize = 180;
/// BSON takes at most this many bytes for each byte of the stored encoding: it numbers the elements of arrays.
const MAX_EXPANSION: usize = 10;
/// BSON ends a name with a NUL, so one inside a name shows as its picture.
const NUL_PICTURE: &str = "\u{2400}";

#[inline]
pub fn shown_name(stored: &str) -> Cow<'_, str> {
    if NAMING.keeps(stored.as_bytes()) { stored.into() } else { NAMING.show(stored) }
}

#[inline]
pub fn stored_name(shown: &str) -> Cow<'_, str> {
    if NAMING.keeps(shown.as_bytes()) { shown.into() } else { NAMING.store(shown).expect("no name is reserved") }
}

pub fn stored_path(path: &FieldPath) -> Path {
    Path::new([stored_name(path.head()).into_owned()].into_iter().chain(path.tail().iter().map(ToString::to_string)))
}

pub fn shown_path(path: &Path) -> FieldPath {
    let steps = path.0.iter().enumerate();
    FieldPath(steps.map(|(index, step)| if index == 0 { shown_name(step).into() } else { step.into() }).collect())
}

#[cold]
pub fn without_nul(name: &str) -> String {
    name.replace('\0', NUL_PICTURE)
}

/// Whether BSON has a type for the value, and for everything in it.
#[inline]
pub fn is_native(value: ValueRef<'_>) -> bool {
    matches!(value, ValueRef::String(_) | ValueRef::I32(_) | ValueRef::I64(_) | ValueRef::F64(_))
        || is_wholly_native(value)
}

fn is_wholly_native(value: ValueRef<'_>) -> bool {
    match value {
        ValueRef::Record(record) => record.iter().all(|(_, field)| is_native(field)),
        ValueRef::Sequence(elements) => elements.iter().all(is_native),
        atom => Bson::try_from_native(atom).is_some(),
    }
}

/// The value, and everything in it, in BSON's types.
#[inline]
pub fn show(value: ValueRef<'_>) -> ValueCow<'_> {
    if is_native(value) { value.into() } else { to_native(value).into() }
}

fn to_native(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Record(record) => {
            Value::Record(record.iter().map(|(name, field)| (name, to_native(field))).collect())
        }
        ValueRef::Sequence(elements) => Value::Sequence(elements.iter().map(to_native).collect()),
        _ if Bson::try_from_native(value).is_some() => value.into(),
        ValueRef::I8(number) => i32::from(number).into(),
        ValueRef::I16(number) => i32::from(number).into(),
        ValueRef::F32(number) => f64::from(number).into(),
        ValueRef::Instant(instant) => date(instant.millis()),
        ValueRef::BigInt(number) => value.as_i64().map_or_else(|| exact(value, number.get().to_string()), Value::I64),
        ValueRef::Decimal(number) => exact(value, number.get().to_string()),
        _ => to_native(value.plain().view()),
    }
}

fn exact(number: ValueRef<'_>, digits: String) -> Value {
    let decimal = Decimal::parse(&digits).map(Value::from);
    decimal
        .filter(|decimal| compare_numbers(decimal.view(), number).is_some_and(|order| order.is_eq()))
        .unwrap_or(digits.into())
}

pub fn show_body(body: RecordRef<'_>) -> Record {
    body.iter().map(|(name, value)| (shown_name(name), to_native(value))).collect()
}

/// Writes an item's fields into an open BSON document.
#[inline]
pub fn write_body(body: RecordRef<'_>, writer: &mut BsonWriter) {
    for (name, value) in body.raw_fields() {
        match NAMING.keeps(name.as_bytes()) {
            true => writer.raw_field(name, value),
            false => writer.raw_field(NAMING.show(name.as_str()).as_ref().into(), value),
        }
    }
}

pub fn new_id() -> Value {
    Value::ObjectId(bson::oid::ObjectId::new().bytes())
}

fn check_id(id: Bson<'_>) -> Result<()> {
    match id {
        Bson::Array(_) | Bson::Regex { .. } | Bson::Undefined => {
            bail!(InvalidIdField, "The '_id' value cannot be of type {}", id.kind())
        }
        Bson::Object(fields) => {
            match fields.iter().find(|(name, _)| name.starts_with('$') && !is_reference_field(name)) {
                Some((name, _)) => {
                    bail!(DollarPrefixedFieldName, "_id fields may not contain '$'-prefixed fields: {name}")
                }
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// The body of a document to insert, made straight from its bytes, with `_id` first.
///
/// `derives_id` says that the container makes the id from other fields, so that none is to be generated.
pub fn store_raw(document: &RawDocument, derives_id: bool) -> Result<Encoded> {
    let size_bytes = document.as_bytes().len();
    if size_bytes > MAX_DOCUMENT_BYTES {
        bail!(BadValue, "object to insert too large. size in bytes: {size_bytes}, max size: {MAX_DOCUMENT_BYTES}");
    }
    let mut writer = Writer::with_capacity(size_bytes + 16);
    let open = writer.begin_record();
    let id = document.get("_id")?.map(|id| decode::value(id, MAX_DOCUMENT_DEPTH - 1)).transpose()?;
    if let Some(id) = id.or_else(|| (!derives_id).then(new_id)) {
        check_id(id.bson())?;
        writer.field(ID, id.view());
    }
    let mut has_seen_id = false;
    for field in document {
        let (name, value) = field?;
        match (stored_name(name.as_str()), value) {
            (name, _) if name == ID && has_seen_id => bail!(BadValue, "can't have multiple _id fields in one document"),
            (name, _) if name == ID => has_seen_id = true,
            (name, RawBsonRef::Timestamp(bson::Timestamp { time: 0, increment: 0 })) => {
                writer.field(&name, next_timestamp().view())
            }
            (name, _) => {
                writer.name(&name);
                decode::transcode(value, MAX_DOCUMENT_DEPTH - 1, &mut writer)?;
            }
        }
    }
    writer.end(open);
    Ok(writer.finish())
}

/// The body of a document that an update or a pipeline made, to be stored over `previous`.
pub fn store(mut document: Record, previous: Option<RecordRef<'_>>) -> Result<Encoded> {
    if let Some(at) = document.position("_id") {
        // An update keeps the id, and that of a row with several key columns is an array.
        if previous.is_none() {
            check_id(document.0[at].1.bson())?;
        }
        // An item that another API wrote may have its id anywhere, and an update is no reason to move it.
        if previous.is_none_or(|previous| previous.iter().next().is_some_and(|(name, _)| name == ID)) {
            document.0[..=at].rotate_right(1);
        }
    }
    for (name, _) in &mut document.0 {
        let stored = stored_name(name);
        if stored != name.as_str() {
            *name = stored.into_owned().into();
        }
    }
    let mut body = Value::Record(document);
    if nests_deeper_than(&body, MAX_DOCUMENT_DEPTH) {
        bail!(Overflow, "Document exceeds maximum nesting depth of {MAX_DOCUMENT_DEPTH}");
    }
    if let Some(previous) = previous.map(ValueRef::Record) {
        restore_names(previous, &mut body);
        if !is_native(previous) {
            keep_unchanged(previous, &mut body, &|stored, written| show(stored).view() == written);
        }
    }
    let body = body.encode();
    if body.as_bytes().len() * MAX_EXPANSION > MAX_DOCUMENT_BYTES && size_bytes(body.record()) > MAX_DOCUMENT_BYTES {
        bail!(17419, "Resulting document after update is larger than {MAX_DOCUMENT_BYTES}");
    }
    Ok(body)
}

fn nests_deeper_than(value: &Value, depth: usize) -> bool {
    match value {
        Value::Record(record) => depth == 0 || record.iter().any(|(_, field)| nests_deeper_than(field, depth - 1)),
        Value::Sequence(elements) => depth == 0 || elements.iter().any(|element| nests_deeper_than(element, depth - 1)),
        _ => false,
    }
}

/// Gives back their NULs to the names that were shown with [`NUL_PICTURE`].
fn restore_names(stored: ValueRef<'_>, written: &mut Value) {
    match (stored, written) {
        (ValueRef::Record(stored), Value::Record(written)) => {
            for (name, field) in &mut written.0 {
                if name.contains(NUL_PICTURE)
                    && let Some((original, _)) =
                        stored.iter().find(|(original, _)| without_nul(original) == name.as_str())
                {
                    *name = original.into();
                }
                if matches!(field, Value::Record(_) | Value::Sequence(_))
                    && let Some(stored) = stored.get(name)
                {
                    restore_names(stored, field);
                }
            }
        }
        (ValueRef::Sequence(stored), Value::Sequence(written)) => {
            stored.iter().zip(written).for_each(|(stored, element)| restore_names(stored, element));
        }
        _ => {}
    }
}
