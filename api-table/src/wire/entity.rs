//! Reads an entity from OData JSON.
//!
//! JSON shows a string, a boolean, an Int32 and a finite Double by itself. Any other value is a string that comes with
//! an annotation: `"Big@odata.type":"Edm.Int64","Big":"12"`.

use std::borrow::Cow;
use std::fmt;

use foldhash::{HashMap, HashSet, HashSetExt};
use orrery_core::value::{Value, ValueCow, ValueRef};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::edm::{self, EdmType};
use crate::error::{Code, Error, Result};
use crate::mapping::{PARTITION_KEY, ROW_KEY, TIMESTAMP};

pub const TYPE_ANNOTATION: &str = "@odata.type";

/// A name and a value, both of which stay in the request's text if they can.
pub type Property<'a> = (Cow<'a, str>, ValueCow<'a>);

/// Whether OData claims a member's name, so that it cannot be a property.
pub fn is_annotation(name: &str) -> bool {
    name.bytes().any(|byte| byte == b'.') && (name.starts_with("odata.") || name.contains("@odata."))
}

/// An entity as a client sent it.
#[derive(Default)]
pub struct SentEntity<'a> {
    /// The keys, of whatever type they were sent as.
    pub partition_key: Option<Value>,
    pub row_key: Option<Value>,
    /// EDM values, without the system properties and without nulls.
    pub properties: Vec<Property<'a>>,
}

impl<'a> SentEntity<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let text = str::from_utf8(body).map_err(invalid)?;
        let Members(mut members) = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)?;
        check_names_differ(&members)?;
        members.retain(|(_, value)| !matches!(value.view(), ValueRef::Null));
        let annotations: Vec<_> = members.extract_if(.., |(name, _)| is_annotation(name)).collect();
        let types: HashMap<_, _> = annotations
            .iter()
            .filter_map(|(name, value)| Some((name.strip_suffix(TYPE_ANNOTATION)?, value.view())))
            .collect();

        let mut entity = Self { properties: Vec::with_capacity(members.len()), ..Self::default() };
        for (name, json) in members {
            let typed = match types.get(name.as_ref()) {
                Some(annotation) => annotation.as_str().and_then(EdmType::named).and_then(|edm| edm.coerce(json)),
                None => Some(edm::infer(json)),
            };
            match (name.as_ref(), typed) {
                (TIMESTAMP, _) => {}
                (PARTITION_KEY, key) => entity.partition_key = Some(key.map_or(Value::Null, ValueCow::into_value)),
                (ROW_KEY, key) => entity.row_key = Some(key.map_or(Value::Null, ValueCow::into_value)),
                (_, Some(value)) => entity.properties.push((name, value)),
                (_, None) => return Err(invalid(format!("{name} is not of the EDM type that its annotation names"))),
            }
        }
        Ok(entity)
    }
}

fn check_names_differ(members: &[Property<'_>]) -> Result<()> {
    let mut names = HashSet::with_capacity(members.len());
    match members.iter().find(|(name, _)| !names.insert(name.as_ref())) {
        Some((name, _)) => Err(Error::new(Code::DuplicatePropertiesSpecified, format!("{name} is specified twice."))),
        None => Ok(()),
    }
}

fn invalid(reason: impl fmt::Display) -> Error {
    Error::new(Code::InvalidInput, format!("The entity is not valid: {reason}."))
}

/// The members of a flat JSON object, in order.
struct Members<'a>(Vec<Property<'a>>);

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// A JSON value that is neither an object nor an array. `5` and `5.0` stay apart.
struct Scalar<'a>(ValueCow<'a>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(32)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Name(name), Scalar(value))) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

impl<'a> Deserialize<'a> for Scalar<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor).map(Scalar)
    }
}

struct ScalarVisitor;

impl<'a> Visitor<'a> for ScalarVisitor {
    type Value = ValueCow<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string, a number or a boolean")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(ValueRef::Null.into())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        Ok(ValueRef::Bool(value).into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        Ok(ValueRef::I64(value).into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        Ok(i64::try_from(value).map_or(ValueRef::F64(value as f64), ValueRef::I64).into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        Ok(ValueRef::F64(value).into())
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'a str) -> Result<Self::Value, E> {
        Ok(ValueRef::String(value).into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Value::from(value).into())
    }
}

#[cfg(test)]
mod tests {
    use orrery_core::value::Instant;

    use super::*;

    fn property(members: &str) -> Result<Option<Value>> {
        let body = format!("{{{members}}}");
        Ok(SentEntity::parse(body.as_bytes())?.properties.pop().map(|(_, value)| value.into_value()))
    }

    #[test]
    fn types_come_from_the_spelling_or_the_annotation() {
        let cases = [
            (r#""a":5"#, Value::I32(5)),
            (r#""a":5.0"#, Value::F64(5.0)),
            (r#""a":3000000000"#, Value::F64(3e9)),
            (r#""a":9007199254740993"#, Value::I64((1 << 53) + 1)),
            (r#""a":"5","a@odata.type":"Edm.Int64""#, Value::I64(5)),
            (r#""a@odata.type":"Edm.Int32","a":"5""#, Value::I32(5)),
            (r#""a@odata.type":"Edm.Double","a":5"#, Value::F64(5.0)),
            (r#""a@odata.type":"Edm.Double","a":"-Infinity""#, Value::F64(f64::NEG_INFINITY)),
            (r#""a@odata.type":"Edm.Boolean","a":"False""#, false.into()),
            (r#""a@odata.type":"Edm.DateTime","a":"1970-01-01T00:00:00.0000007""#, Instant::from_ticks(7).into()),
        ];
        for (members, value) in cases {
            assert_eq!(property(members).unwrap(), Some(value), "{members}");
        }
        assert_eq!(property(r#""a":null,"a@odata.type":"Edm.Guid""#).unwrap(), None);
    }

    #[test]
    fn refuses_what_no_entity_holds() {
        let cases = [
            r#""a":[1]"#,
            r#""a":{}"#,
            r#""a":1,"a":2"#,
            r#""a@odata.type":"Edm.Int32","a":3000000000"#,
            r#""a@odata.type":"Edm.Boolean","a":"yes""#,
            r#""a@odata.type":"Edm.Decimal","a":"1""#,
        ];
        for members in cases {
            assert!(property(members).is_err(), "{members}");
        }
    }
}
