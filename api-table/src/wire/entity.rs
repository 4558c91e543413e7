//! Reads an entity from OData JSON.
//!
//! JSON shows a string, a boolean, an Int32 and a finite Double by itself. Any other value is a string that comes with
//! an annotation: `"Big@odata.type":"Edm.Int64","Big":"12"`.

use std::fmt;

use foldhash::{HashMap, HashMapExt};
use orrery_core::value::{Record, Text, Value};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use crate::edm::{self, EdmType};
use crate::error::{Code, Error, Result};
use crate::mapping::{PARTITION_KEY, ROW_KEY, TIMESTAMP};

pub const TYPE_ANNOTATION: &str = "@odata.type";

/// Whether OData claims a member's name, so that it cannot be a property.
pub fn is_annotation(name: &str) -> bool {
    name.starts_with("odata.") || name.contains("@odata.")
}

/// An entity as a client sent it.
pub struct SentEntity {
    /// The keys, of whatever type they were sent as.
    pub partition_key: Option<Value>,
    pub row_key: Option<Value>,
    /// Typed values under their shown names, without the system properties and without nulls.
    pub properties: Record,
}

impl SentEntity {
    pub fn parse(body: &[u8]) -> Result<Self> {
        let Members(members) = serde_json::from_slice(body)
            .map_err(|error| Error::new(Code::InvalidInput, format!("The entity is not valid: {error}.")))?;
        let mut by_name = HashMap::with_capacity(members.len());
        let mut has_types = false;
        for (name, value) in &members {
            has_types |= name.ends_with(TYPE_ANNOTATION);
            if by_name.insert(name.as_str(), value).is_some() {
                return Err(Error::new(
                    Code::DuplicatePropertiesSpecified,
                    format!("{name} is specified more than once."),
                ));
            }
        }
        let type_of = |name: &str| by_name.get(format!("{name}{TYPE_ANNOTATION}").as_str());

        let mut entity = Self { partition_key: None, row_key: None, properties: Record::with_capacity(members.len()) };
        for (name, value) in &members {
            if matches!(value, Value::Null) || name == TIMESTAMP || is_annotation(name) {
                continue;
            }
            let annotation = has_types.then(|| type_of(name)).flatten().filter(|name| !matches!(name, Value::Null));
            let typed = match annotation {
                Some(annotation) => annotation.as_str().and_then(EdmType::named).and_then(|edm| edm.coerce(value)),
                None => Some(edm::infer(value)),
            };
            match name.as_str() {
                PARTITION_KEY => entity.partition_key = Some(typed.unwrap_or_default()),
                ROW_KEY => entity.row_key = Some(typed.unwrap_or_default()),
                _ => entity.properties.push(name.clone(), typed.ok_or_else(|| not_of_its_type(name))?),
            }
        }
        Ok(entity)
    }
}

fn not_of_its_type(name: &str) -> Error {
    Error::new(Code::InvalidInput, format!("The value of {name} is not of the EDM type that its annotation names."))
}

/// The members of a flat JSON object, in order.
struct Members(Vec<(Text, Value)>);

/// A JSON value that is neither an object nor an array. `5` and `5.0` stay apart.
struct Scalar(Value);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(32)))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Scalar(Value::String(name)), Scalar(value))) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ScalarVisitor).map(Scalar)
    }
}

struct ScalarVisitor;

impl Visitor<'_> for ScalarVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string, a number or a boolean")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        Ok(i64::try_from(value).map_or(Value::F64(value as f64), Value::I64))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }
}

#[cfg(test)]
mod tests {
    use orrery_core::value::Instant;

    use super::*;

    fn property(members: &str) -> Result<Option<Value>> {
        Ok(SentEntity::parse(format!("{{{members}}}").as_bytes())?.properties.get("a").cloned())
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
