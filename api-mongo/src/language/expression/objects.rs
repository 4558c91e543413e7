//! Operators on objects, types and sizes.

use foldhash::HashMap;
use md5::{Digest, Md5};
use orrery_core::value::{Record, Value, ValueRef};

use super::function::{ANY, Call, Function, OPTIONAL, Operands, eager, exactly, lazy, named, strict};
use super::{Operand, Scope};
use crate::error::{Result, bail};
use crate::language::accumulator::merge_into;
use crate::language::types::{AsBson, Bson, array, count, record};
use crate::wire::encode::{BsonWriter, size_bytes};

pub const FUNCTIONS: &[Function] = &[
    eager("$type", exactly(1), |operands| Ok(operands.at(0).kind().name().into())),
    eager("$isNumber", exactly(1), |operands| Ok(operands.at(0).number().is_some().into())),
    eager("$mergeObjects", ANY, merge),
    strict("$objectToArray", exactly(1), to_array),
    strict("$arrayToObject", exactly(1), from_array),
    lazy("$getField", named(3041700, 3041701, &[("field", 3041702), ("input", OPTIONAL)]), get_field),
    eager(
        "$setField",
        named(4161100, 4161101, &[("field", 4161102), ("input", 4161109), ("value", 4161103)]),
        set_field,
    ),
    eager("$unsetField", named(4161100, 4161101, &[("field", 4161102), ("input", 4161109)]), set_field),
    strict("$bsonSize", exactly(1), |operands| match operands.at(0) {
        Bson::Object(record) => Ok(count(size_bytes(record))),
        _ => Err(operands.mismatch(31393, 0, "a document")),
    }),
    strict("$binarySize", exactly(1), |operands| match operands.at(0) {
        Bson::String(text) => Ok(count(text.len())),
        Bson::Binary(binary) => Ok(count(binary.bytes().len())),
        _ => Err(operands.mismatch(51276, 0, "a string or BinData")),
    }),
    strict("$tsSecond", exactly(1), |operands| timestamp_part(operands, 5687301, 32)),
    strict("$tsIncrement", exactly(1), |operands| timestamp_part(operands, 5687302, 0)),
    eager("$toHashedIndexKey", exactly(1), hashed_key),
];

fn merge(operands: &Operands<'_>) -> Result<Value> {
    let mut merged = Record::new();
    match operands.at(0) {
        Bson::Array(objects) if operands.len() == 1 => {
            objects.iter().try_for_each(|object| merge_into(&mut merged, object.bson()))?
        }
        _ => operands.iter().try_for_each(|object| merge_into(&mut merged, object))?,
    }
    Ok(merged.into())
}

fn to_array(operands: &Operands<'_>) -> Result<Value> {
    let Bson::Object(fields) = operands.at(0) else { return Err(operands.mismatch(40390, 0, "a document")) };
    Ok(array(fields.iter().map(|(name, value)| record! { "k": name, "v": value })))
}

fn from_array(operands: &Operands<'_>) -> Result<Value> {
    let entries = operands.array(0, 40386)?;
    let (mut object, mut places) = (Record::new(), HashMap::default());
    for entry in entries {
        let (name, value, [not_text, has_nul]) = match (entries.get(0), entry) {
            (Some(ValueRef::Sequence(_)), ValueRef::Sequence(pair)) => match (pair.get(0), pair.get(1), pair.len()) {
                (Some(name), Some(value), 2) => (name, value, [40395, 4940400]),
                _ => bail!(40397, "$arrayToObject requires an array of size 2 arrays"),
            },
            (Some(ValueRef::Record(_)), ValueRef::Record(pair)) => match (pair.get("k"), pair.get("v"), pair.len()) {
                (Some(name), Some(value), 2) => (name, value, [40394, 4940401]),
                (.., 2) => bail!(40393, "$arrayToObject requires an object with keys 'k' and 'v'"),
                _ => bail!(40392, "$arrayToObject requires an object with exactly the keys 'k' and 'v'"),
            },
            (Some(ValueRef::Sequence(_)), _) => bail!(40396, "$arrayToObject requires a consistent input format"),
            (Some(ValueRef::Record(_)), _) => bail!(40391, "$arrayToObject requires a consistent input format"),
            _ => bail!(40398, "Unrecognised input type format for $arrayToObject: {}", entry.bson().kind()),
        };
        let Some(name) = name.as_str() else { bail!((not_text), "$arrayToObject requires keys of type string") };
        if name.contains('\0') {
            bail!((has_nul), "Key field cannot contain an embedded null byte");
        }
        match *places.entry(name).or_insert(object.len()) {
            place if place == object.len() => object.push(name, value),
            place => object.0[place].1 = value.into(),
        }
    }
    Ok(object.into())
}

fn get_field<'a>(call: &'a Call, scope: &Scope<'a>) -> Result<Operand<'a>> {
    let (field, input) = (call.operands(1, scope)?, call.argument(1, scope)?);
    let name = field.text(0, 5654602)?;
    Ok(match input.bson() {
        Bson::Null | Bson::Undefined => Value::Null.into(),
        _ => input.part(|input| input.get(name)),
    })
}

fn set_field(operands: &Operands<'_>) -> Result<Value> {
    let name = operands.text(0, 4161107)?;
    if name.contains('\0') {
        bail!(9534700, "{}: 'field' cannot contain an embedded null byte", operands.name());
    }
    let mut object = match operands.at(1) {
        Bson::Object(object) => object.to_record(),
        other if other.is_nullish() => return Ok(Value::Null),
        _ => return Err(operands.mismatch(4161105, 1, "an object")),
    };
    match operands.view(2) {
        Some(value) => object.set(name, value),
        None => drop(object.remove(name)),
    }
    Ok(object.into())
}

fn timestamp_part(operands: &Operands<'_>, code: i32, shift: u32) -> Result<Value> {
    let Bson::Timestamp(time) = operands.at(0) else { return Err(operands.mismatch(code, 0, "a timestamp")) };
    Ok(i64::from((time >> shift) as u32).into())
}

/// The first half of the MD5 of a zero seed and the value, as MongoDB's hashed indexes compute it.
fn hashed_key(operands: &Operands<'_>) -> Result<Value> {
    let mut hasher = Md5::new_with_prefix([0; 4]);
    hash(None, operands.view(0).unwrap_or(ValueRef::Null), &mut hasher);
    Ok(i64::from_le_bytes(*hasher.finalize().first_chunk().expect("a digest has 16 bytes")).into())
}

fn hash(name: Option<&str>, value: ValueRef<'_>, hasher: &mut Md5) {
    /// MongoDB's own number for each rank of types.
    const CANONICAL_TYPES: [i32; 18] = [0, -1, 0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 47, 50, 55, 60, 65, 127];
    hasher.update(CANONICAL_TYPES[usize::from(value.bson().kind().rank())].to_le_bytes());
    name.into_iter().for_each(|name| hasher.update([name.as_bytes(), &[0]].concat()));
    match value.bson() {
        Bson::Object(fields) => fields.iter().for_each(|(name, field)| hash(Some(name), field, hasher)),
        Bson::Array(elements) => {
            elements.iter().enumerate().for_each(|(index, element)| hash(Some(&index.to_string()), element, hasher))
        }
        atom if let Some(number) = atom.number() => {
            return hasher.update(number.truncated().unwrap_or(number.to_f64() as i64).to_le_bytes());
        }
        _ => {
            let mut writer = BsonWriter::default();
            writer.field("", value);
            return hasher.update(&writer.bytes[2..]);
        }
    }
    // The byte that ends a document counts as an element of type 0.
    hasher.update([0; 4]);
}
