//! The eight types of the Entity Data Model, each held as the core value of the same meaning.

use base64::prelude::*;
use orrery_core::value::{Instant, Value, ValueCow, ValueRef};
use uuid::Uuid;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EdmType {
    Binary,
    Boolean,
    DateTime,
    Double,
    Guid,
    Int32,
    Int64,
    String,
}

impl EdmType {
    const ALL: [Self; 8] =
        [Self::Binary, Self::Boolean, Self::DateTime, Self::Double, Self::Guid, Self::Int32, Self::Int64, Self::String];

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "Edm.Binary",
            Self::Boolean => "Edm.Boolean",
            Self::DateTime => "Edm.DateTime",
            Self::Double => "Edm.Double",
            Self::Guid => "Edm.Guid",
            Self::Int32 => "Edm.Int32",
            Self::Int64 => "Edm.Int64",
            Self::String => "Edm.String",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|edm_type| edm_type.name() == name)
    }

    /// Reads a JSON scalar as this type. Like Azure, it takes numbers and booleans in quotes too.
    pub fn coerce(self, json: ValueCow<'_>) -> Option<ValueCow<'_>> {
        let value = match (self, json.view()) {
            (Self::String, ValueRef::String(_)) | (Self::Boolean, ValueRef::Bool(_)) => return Some(json),
            (Self::Binary, ValueRef::String(text)) => Value::Bytes(BASE64_STANDARD.decode(text).ok()?),
            (Self::Boolean, ValueRef::String(text)) => parse_boolean(text)?.into(),
            (Self::DateTime, ValueRef::String(text)) => parse_time(text)?.into(),
            (Self::Guid, ValueRef::String(text)) => parse_guid(text)?,
            (Self::Double, ValueRef::String(text)) => Value::F64(text.parse().ok()?),
            (Self::Int32, ValueRef::String(text)) => Value::I32(text.parse().ok()?),
            (Self::Int64, ValueRef::String(text)) => Value::I64(text.parse().ok()?),
            (Self::Double, number) => Value::F64(number.as_f64()?),
            (Self::Int32, number) => Value::I32(number.as_i64()?.try_into().ok()?),
            (Self::Int64, number) => Value::I64(number.as_i64()?),
            _ => return None,
        };
        Some(value.into())
    }
}

/// Types a JSON scalar that has no annotation. JavaScript sends its large whole numbers so, and expects a Double
/// back; an integer that a Double would round is an Int64 instead.
pub fn infer(json: ValueCow<'_>) -> ValueCow<'_> {
    let ValueRef::I64(number) = json.view() else { return json };
    match i32::try_from(number) {
        Ok(small) => ValueRef::I32(small).into(),
        Err(_) if number as f64 as i128 == i128::from(number) => ValueRef::F64(number as f64).into(),
        Err(_) => json,
    }
}

/// The type and text of an EDM value that JSON cannot show by itself.
pub fn annotated_text(value: ValueRef<'_>) -> Option<(EdmType, String)> {
    Some(match value {
        ValueRef::Bytes(bytes) => (EdmType::Binary, BASE64_STANDARD.encode(bytes)),
        ValueRef::Instant(instant) => (EdmType::DateTime, instant.to_string()),
        ValueRef::Uuid(bytes) => (EdmType::Guid, Uuid::from_bytes(bytes).to_string()),
        ValueRef::I64(number) => (EdmType::Int64, number.to_string()),
        ValueRef::F64(f64::INFINITY) => (EdmType::Double, "Infinity".into()),
        ValueRef::F64(f64::NEG_INFINITY) => (EdmType::Double, "-Infinity".into()),
        ValueRef::F64(number) if number.is_nan() => (EdmType::Double, "NaN".into()),
        _ => return None,
    })
}

pub fn parse_boolean(text: &str) -> Option<bool> {
    [true, false].into_iter().find(|&truth| text.eq_ignore_ascii_case(if truth { "true" } else { "false" }))
}

pub fn parse_guid(text: &str) -> Option<Value> {
    Uuid::try_parse(text).ok().map(|guid| Value::Uuid(guid.into_bytes()))
}

/// Reads ISO 8601 text. Without an offset it is in UTC, and a date alone is its midnight.
pub fn parse_time(text: &str) -> Option<Instant> {
    Instant::parse(text)
        .or_else(|| Instant::parse(&format!("{text}Z")))
        .or_else(|| Instant::parse(&format!("{text}T00:00Z")))
}
