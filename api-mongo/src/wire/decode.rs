//! BSON to core values: as a tree for a command's arguments, and straight into the stored encoding for documents.

use bson::spec::BinarySubtype;
use bson::{RawBsonRef, RawDocument};
use orrery_core::value::{Instant, Record, Tag, Value, ValueRef, Writer};

use crate::error::{Result, bail};

/// The nesting allowed in a command, and in a value that a query computes.
pub const MAX_DEPTH: usize = 200;

fn descend(depth_left: usize) -> Result<usize> {
    match depth_left.checked_sub(1) {
        Some(depth_left) => Ok(depth_left),
        None => bail!(Overflow, "BSONObj exceeds maximum nested object depth"),
    }
}

pub fn record(document: &RawDocument, depth_left: usize) -> Result<Record> {
    let depth_left = descend(depth_left)?;
    let mut fields = Record::new();
    for field in document {
        let (name, raw) = field?;
        fields.push(name.as_str(), value(raw, depth_left)?);
    }
    Ok(fields)
}

pub fn value(raw: RawBsonRef<'_>, depth_left: usize) -> Result<Value> {
    let pair = |tag, first: Value, second: Value| Value::tagged(tag, vec![first, second]);
    Ok(match raw {
        RawBsonRef::Document(document) => record(document, depth_left)?.into(),
        RawBsonRef::Array(array) => {
            let depth_left = descend(depth_left)?;
            array.into_iter().map(|element| value(element?, depth_left)).collect::<Result<Vec<_>>>()?.into()
        }
        _ if let Some(atom) = untagged_atom(raw) => atom.to_value(),
        RawBsonRef::Binary(binary) => {
            pair(Tag::Binary, i32::from(u8::from(binary.subtype)).into(), Value::Bytes(binary.bytes.to_vec()))
        }
        RawBsonRef::RegularExpression(regex) => {
            pair(Tag::Regex, regex.pattern.as_str().into(), regex.options.as_str().into())
        }
        RawBsonRef::Timestamp(time) => {
            Value::tagged(Tag::LogicalTime, (u64::from(time.time) << 32 | u64::from(time.increment)) as i64)
        }
        RawBsonRef::JavaScriptCode(code) => Value::tagged(Tag::Code, code),
        RawBsonRef::JavaScriptCodeWithScope(code) => {
            // The tag and the pair are levels of the stored value too.
            pair(Tag::Code, code.code.into(), record(code.scope, descend(descend(depth_left)?)?)?.into())
        }
        RawBsonRef::Symbol(symbol) => Value::tagged(Tag::Symbol, symbol),
        RawBsonRef::DbPointer(_) => pointer(raw)?,
        RawBsonRef::MinKey => Value::tagged(Tag::Least, Value::Null),
        RawBsonRef::MaxKey => Value::tagged(Tag::Greatest, Value::Null),
        _ => Value::tagged(Tag::Undefined, Value::Null),
    })
}

/// The `bson` crate keeps a DBPointer's parts private, so they are read from its bytes.
fn pointer(raw: RawBsonRef<'_>) -> Result<Value> {
    let mut document = bson::RawDocumentBuf::new();
    document.append(bson::cstr!(""), raw);
    // The document's length, the type, the empty name and the namespace's length come first.
    let parts = &document.as_bytes()[10..];
    let Some((namespace, &[0, id @ .., 0])) = parts.split_last_chunk::<14>() else {
        bail!(InvalidBSON, "invalid DBPointer");
    };
    Ok(Value::tagged(Tag::Pointer, vec![String::from_utf8_lossy(namespace).as_ref().into(), Value::ObjectId(id)]))
}

#[inline]
fn untagged_atom(raw: RawBsonRef<'_>) -> Option<ValueRef<'_>> {
    Some(match raw {
        RawBsonRef::Double(number) => ValueRef::F64(number),
        RawBsonRef::String(text) => ValueRef::String(text),
        RawBsonRef::Boolean(flag) => ValueRef::Bool(flag),
        RawBsonRef::Null => ValueRef::Null,
        RawBsonRef::Int32(number) => ValueRef::I32(number),
        RawBsonRef::Int64(number) => ValueRef::I64(number),
        RawBsonRef::ObjectId(id) => ValueRef::ObjectId(id.bytes()),
        RawBsonRef::DateTime(time) => ValueRef::Instant(Instant::from_millis(time.timestamp_millis())),
        RawBsonRef::Decimal128(number) => ValueRef::Decimal128(number.bytes()),
        RawBsonRef::Binary(binary) => match binary.subtype {
            BinarySubtype::Generic => ValueRef::Bytes(binary.bytes),
            BinarySubtype::Uuid => ValueRef::Uuid(binary.bytes.try_into().ok()?),
            _ => return None,
        },
        _ => return None,
    })
}

/// Writes one BSON value in the stored encoding.
pub fn transcode(raw: RawBsonRef<'_>, depth_left: usize, writer: &mut Writer) -> Result<()> {
    match raw {
        _ if let Some(atom) = untagged_atom(raw) => writer.value(atom),
        RawBsonRef::Document(document) => {
            let (depth_left, open) = (descend(depth_left)?, writer.begin_record());
            for field in document {
                let (name, field) = field?;
                writer.name(name.as_str());
                transcode(field, depth_left, writer)?;
            }
            writer.end(open);
        }
        RawBsonRef::Array(array) => {
            let (depth_left, open) = (descend(depth_left)?, writer.begin_sequence());
            for element in array {
                transcode(element?, depth_left, writer)?;
            }
            writer.end(open);
        }
        _ => writer.value(value(raw, depth_left)?.view()),
    }
    Ok(())
}
