use std::fmt;

use base64::prelude::*;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::object::{
    Bytecode, DateTime, Element, End, Family, Instruction, Map, Object, Path, Predicate, Property, Set, Strategy, Text,
    Token, number,
};
use crate::wire::request::Header;

/// A request id is a bare string or a `g:UUID`; anything longer than this is neither.
const MAX_ID_BYTES: usize = 200;

fn malformed(error: serde_json::Error) -> Error {
    Error::malformed(format!("The GraphSON request cannot be read: {error}"))
}

/// Fills in as much of `header` as can be read, and returns the unread arguments.
pub fn read_header<'a>(body: &'a [u8], header: &mut Header) -> Result<&'a [u8]> {
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(rename = "requestId", borrow)]
        id: &'a RawValue,
        op: Option<String>,
        processor: Option<String>,
        #[serde(borrow)]
        args: Option<&'a RawValue>,
    }
    let request: Request = serde_json::from_slice(body).map_err(malformed)?;
    let id = Some(request.id.get()).filter(|id| id.len() <= MAX_ID_BYTES).and_then(|id| read(id.as_bytes()).ok());
    header.id = Some(
        id.and_then(|id| id.to_string().parse().ok()).ok_or_else(|| Error::malformed("The requestId is not a UUID"))?,
    );
    header.op = request.op.unwrap_or_default().into();
    header.processor = request.processor.unwrap_or_default().into();
    Ok(request.args.map_or(&[], |args| args.get().as_bytes()))
}

pub fn read_args(args: &[u8]) -> Result<Map> {
    if args.is_empty() {
        return Ok(Map::default());
    }
    let args = read(args)?;
    args.extent().check_depth()?;
    args.as_map().cloned().ok_or_else(|| Error::malformed("The args of the request are not a map"))
}

fn read(json: &[u8]) -> Result<Object> {
    serde_json::from_slice(json).map(|Decoded(object)| object).map_err(malformed)
}

struct Decoded(Object);

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Decoded, D::Error> {
        deserializer.deserialize_any(Decoder).map(Decoded)
    }
}

struct Decoder;

impl<'de> Visitor<'de> for Decoder {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a GraphSON value")
    }

    fn visit_unit<E>(self) -> std::result::Result<Object, E> {
        Ok(Object::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> std::result::Result<Object, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, whole: i64) -> std::result::Result<Object, E> {
        Ok(number::integer(whole, 32))
    }

    fn visit_u64<E: de::Error>(self, whole: u64) -> std::result::Result<Object, E> {
        whole
            .try_into()
            .map_or_else(|_| number::big_integer(whole.into()).map_err(E::custom), |whole| self.visit_i64(whole))
    }

    fn visit_f64<E>(self, double: f64) -> std::result::Result<Object, E> {
        Ok(double.into())
    }

    fn visit_str<E>(self, text: &str) -> std::result::Result<Object, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Object, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Decoded(item)| item)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<Object, A::Error> {
        let (mut map, mut type_name, mut content) = (Map::default(), None, None);
        while let Some(Decoded(key)) = fields.next_key()? {
            match (key.as_str(), type_name.as_ref().and_then(Object::as_str)) {
                (Some("@type"), _) => type_name = Some(fields.next_value::<Decoded>()?.0),
                // Kept as text, since a double would lose digits.
                (Some("@value"), Some("gx:BigDecimal" | "gx:BigInteger")) => {
                    content = Some(fields.next_value::<&RawValue>()?.get().trim_matches('"').into());
                }
                (Some("@value"), _) => content = Some(fields.next_value::<Decoded>()?.0),
                _ => _ = map.insert(key, fields.next_value::<Decoded>()?.0),
            }
        }
        if let (Some(Object::String(type_name)), Some(content), true) = (&type_name, &content, map.is_empty()) {
            return typed(type_name, content).map_err(de::Error::custom);
        }
        map.extend(
            [("@type", type_name), ("@value", content)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?))),
        );
        Ok(map.into())
    }
}

fn field<'a>(record: &'a Object, name: &str) -> Option<&'a Object> {
    record.as_map()?.get(&Object::from(name))
}

fn typed(type_name: &str, content: &Object) -> Result<Object> {
    let name = type_name.split_once(':').map_or(type_name, |(_, name)| name);
    let value = match name {
        "Lambda" => return Err(Error::no_closures()),
        "P" | "TextP" => predicate(content)?,
        _ => composite(name, content).or_else(|| atom(name, content)),
    };
    value.ok_or_else(|| Error::malformed(format!("the type {type_name} is not supported, or its @value is faulty")))
}

fn predicate(content: &Object) -> Result<Option<Object>> {
    let (Some(name), Some(value)) = (field(content, "predicate").and_then(Object::as_str), field(content, "value"))
    else {
        return Ok(None);
    };
    let takes_several = matches!(name, "and" | "or" | "between" | "inside" | "outside" | "within" | "without");
    let args = value.members().filter(|_| takes_several).unwrap_or(std::slice::from_ref(value).into());
    Ok(Some(Predicate::named(name, &args)?.into()))
}

fn composite(name: &str, content: &Object) -> Option<Object> {
    let text = |name| field(content, name).map_or_else(Text::default, |value| value.to_string().into());
    Some(match name {
        "List" => content.members()?.into_owned().into(),
        "Set" => Set::from_iter(content.members()?.into_owned()).into(),
        "Map" => content
            .members()?
            .chunks(2)
            .map(|pair| Some((pair[0].clone(), pair.get(1)?.clone())))
            .collect::<Option<Map>>()?
            .into(),
        "Bytecode" => Bytecode {
            sources: instructions(content, "source")?,
            steps: instructions(content, "step")?,
            is_bound: false,
        }
        .into(),
        "Binding" => field(content, "value")?.clone(),
        "Vertex" | "Edge" => {
            let ends =
                [End { id: text("outV"), label: text("outVLabel") }, End { id: text("inV"), label: text("inVLabel") }];
            Element {
                id: text("id"),
                label: text("label"),
                ends: (name == "Edge").then_some(ends),
                properties: Vec::new(),
            }
            .into()
        }
        "VertexProperty" => {
            Property { id: Some(text("id")), ..Property::new(text("label"), field(content, "value")?.clone()) }.into()
        }
        "Property" => Property::new(text("key"), field(content, "value")?.clone()).into(),
        "Path" => Path::of(field(content, "labels")?, field(content, "objects")?)?.into(),
        "Class" => Strategy::new(content.as_str()?, Map::default()).into(),
        // Since 3.8 the settings are one level down, beside the class name.
        _ if name.ends_with("Strategy") => {
            let class = field(content, "fqcn").and_then(Object::as_str).unwrap_or(name);
            Strategy::new(class, field(content, "conf").unwrap_or(content).as_map()?.clone()).into()
        }
        _ => Family::named(name)?.token(content.as_str()?)?.into(),
    })
}

fn instructions(bytecode: &Object, kind: &str) -> Option<Vec<Instruction>> {
    let instruction = |call: &Object| {
        let call = call.members()?;
        Some(Instruction::new(call.first()?.as_str()?, &call[1..]))
    };
    field(bytecode, kind).map_or(Some(Vec::new()), |calls| calls.members()?.iter().map(instruction).collect())
}

fn atom(name: &str, content: &Object) -> Option<Object> {
    let cast = |target| number::cast(content, target).ok();
    // "NaN", "Infinity" and "-Infinity" come as strings.
    let double = || content.as_f64().or_else(|| content.as_str()?.parse().ok());
    match name {
        "Int32" => cast(Token::IntType),
        "Int64" => cast(Token::LongType),
        "Int16" => cast(Token::ShortType),
        "Byte" => cast(Token::ByteType),
        "Double" => double().map(Object::Double),
        "Float" => double().map(|double| Object::Float(double as f32)),
        "BigInteger" => number::parse(&format!("{content}n")),
        "BigDecimal" => number::parse(&format!("{content}m")),
        "UUID" => content.as_str()?.parse().ok().map(Object::Uuid),
        "Char" => content.as_str()?.parse().ok().map(Object::Char),
        "ByteBuffer" => BASE64_STANDARD.decode(content.as_str()?).ok().map(|bytes| Object::Binary(bytes.into())),
        "Date" | "Timestamp" => DateTime::from_millis(content.as_f64()? as i64).map(Object::DateTime),
        "OffsetDateTime" | "Instant" | "ZonedDateTime" => DateTime::parse(content.as_str()?).map(Object::DateTime),
        "Duration" => {
            let span: jiff::Span = content.as_str()?.parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok().map(Object::Duration)
        }
        _ => None,
    }
}
