//! Property values. What Gremlin stores comes back as it was; what it has no type for shows in its plain form.

use std::sync::Arc;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use orrery_core::value::{Decimal128, Instant, Record, Tag, TaggedRef, Value, ValueRef};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::object::{DateTime, Map, Object, Set, number};

const NANOS_PER_TICK: i128 = 100;

pub fn to_stored(object: &Object) -> Result<Value> {
    let sequence = |members: &[Object]| members.iter().map(to_stored).collect::<Result<_>>().map(Value::Sequence);
    Ok(match object {
        Object::Null => Value::Null,
        Object::Bool(flag) => Value::Bool(*flag),
        Object::Byte(byte) => Value::I8(*byte),
        Object::Short(short) => Value::I16(*short),
        Object::Int(int) => Value::I32(*int),
        Object::Long(long) => Value::I64(*long),
        Object::Float(float) => Value::F32(*float),
        Object::Double(double) => Value::F64(*double),
        Object::BigInt(big) => Value::BigInt(Arc::unwrap_or_clone(big.clone())),
        Object::Decimal(decimal) => Value::Decimal(Arc::unwrap_or_clone(decimal.clone())),
        Object::Char(character) => Value::tagged(Tag::Char, character.to_string()),
        Object::String(text) => Value::String(text.clone()),
        Object::Binary(bytes) => Value::Bytes(bytes.to_vec()),
        Object::Uuid(uuid) => Value::Uuid(uuid.into_bytes()),
        Object::DateTime(DateTime { instant, offset }) => match instant.as_nanosecond() {
            nanos if offset.is_zero() && nanos % NANOS_PER_TICK == 0 => {
                Instant::from_ticks((nanos / NANOS_PER_TICK) as i64).into()
            }
            _ => Value::tagged(
                Tag::OffsetInstant,
                vec![instant.as_second().into(), instant.subsec_nanosecond().into(), Value::I32(offset.seconds())],
            ),
        },
        Object::Duration(duration) if let Ok(nanos) = i64::try_from(duration.as_nanos()) => {
            Value::tagged(Tag::Duration, vec![Value::I32(0), Value::I32(0), Value::I64(nanos)])
        }
        Object::List(_) | Object::Bag(_) => sequence(&object.unfolded())?,
        Object::Set(_) => Value::tagged(Tag::Set, sequence(&object.unfolded())?),
        Object::Map(map) if map.keys().all(|key| key.as_str().is_some()) => {
            map.iter().map(|(key, value)| Ok((key.to_string(), to_stored(value)?))).collect::<Result<Record>>()?.into()
        }
        Object::Map(map) => {
            let pairs = map.iter().map(|(key, value)| sequence(&[key.clone(), value.clone()]));
            Value::tagged(Tag::Map, pairs.collect::<Result<Vec<_>>>()?)
        }
        _ => return Err(Error::runtime(format!("Property values of type {} are not supported", object.type_name()))),
    })
}

pub fn from_stored(value: ValueRef<'_>) -> Object {
    let own_type = match value {
        ValueRef::String(text) => return text.into(),
        ValueRef::I32(int) => return int.into(),
        ValueRef::I64(long) => return long.into(),
        ValueRef::F64(double) => return double.into(),
        ValueRef::Null => return Object::Null,
        ValueRef::Bool(flag) => return flag.into(),
        ValueRef::I8(byte) => return Object::Byte(byte),
        ValueRef::I16(short) => return Object::Short(short),
        ValueRef::F32(float) => return Object::Float(float),
        ValueRef::Bytes(bytes) => return Object::Binary(bytes.into()),
        ValueRef::Uuid(bytes) => return Object::Uuid(Uuid::from_bytes(bytes)),
        ValueRef::Sequence(elements) => return elements.iter().map(from_stored).collect(),
        ValueRef::Record(record) => {
            return Object::record(record.iter().map(|(name, field)| (name, from_stored(field))));
        }
        ValueRef::BigInt(big) => number::big_integer(big.get()).ok(),
        ValueRef::Decimal(decimal) => number::decimal(decimal.get()).ok(),
        ValueRef::Decimal128(bytes) => match Decimal128::from_bytes(bytes) {
            Decimal128::Finite(decimal) => number::decimal(decimal).ok(),
            _ => None,
        },
        ValueRef::Instant(instant) => Timestamp::from_nanosecond(instant.ticks() * NANOS_PER_TICK)
            .ok()
            .map(|at| Object::DateTime(DateTime::utc(at))),
        ValueRef::Tagged(tagged) => from_tagged(tagged),
        ValueRef::ObjectId(_) => None,
    };
    own_type.or_else(|| value.as_f64().map(Object::Double)).unwrap_or_else(|| from_stored(value.plain().view()))
}

fn from_tagged(tagged: TaggedRef<'_>) -> Option<Object> {
    let parts = tagged.value().as_sequence();
    let whole = |at| parts?.get(at)?.as_i64();
    Some(match tagged.tag() {
        Tag::Char => Object::Char(tagged.value().as_str()?.parse().ok()?),
        Tag::Set => parts?.iter().map(from_stored).collect::<Set>().into(),
        Tag::Map => {
            let entry = |pair: ValueRef<'_>| {
                Some((from_stored(pair.as_sequence()?.get(0)?), from_stored(pair.as_sequence()?.get(1)?)))
            };
            parts?.iter().map(entry).collect::<Option<Map>>()?.into()
        }
        Tag::OffsetInstant => Object::DateTime(DateTime {
            instant: Timestamp::new(whole(0)?, whole(1)?.try_into().ok()?).ok()?,
            offset: Offset::from_seconds(whole(2)?.try_into().ok()?).ok()?,
        }),
        // Months and days have no fixed length.
        Tag::Duration if (whole(0)?, whole(1)?) == (0, 0) => Object::Duration(SignedDuration::from_nanos(whole(2)?)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn object() -> impl Strategy<Value = Object> {
        let date =
            (-1e10..1e10, 0..1_000_000_000, -50_000..50_000).prop_map(|(seconds, nanos, offset): (f64, i32, i32)| {
                let instant = Timestamp::new(seconds as i64, nanos).unwrap();
                Object::DateTime(DateTime { instant, offset: Offset::from_seconds(offset).unwrap() })
            });
        let atom = prop_oneof![
            any::<i8>().prop_map(Object::Byte),
            any::<i64>().prop_map(Object::Long),
            any::<f32>().prop_map(Object::Float),
            any::<char>().prop_map(Object::Char),
            any::<String>().prop_map(Object::from),
            any::<i64>().prop_map(|nanos| Object::Duration(SignedDuration::from_nanos(nanos))),
            date,
        ];
        atom.prop_recursive(3, 20, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Object::from),
                prop::collection::vec(inner.clone(), 0..4).prop_map(|members| Set::from_iter(members).into()),
                prop::collection::vec((inner.clone(), inner), 0..4).prop_map(|entries| Map::from_iter(entries).into()),
            ]
        })
    }

    proptest! {
        #[test]
        fn a_value_comes_back_as_it_was(object in object()) {
            prop_assert_eq!(from_stored(to_stored(&object).unwrap().encode().view()), object);
        }
    }
}
