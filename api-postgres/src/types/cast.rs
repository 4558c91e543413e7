//! Which casts exist, where they happen unasked, and what they do.

use orrery_core::value::{Value, ValueRef};

use super::numeric::Numeric;
use super::temporal::{self, DAY};
use super::{Datum, Modifier, Type, json, text};
use crate::error::{Error, Result, bail, error, require};
use crate::language::expression::Environment;

/// Where a cast may happen. Each allows those before it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

/// In the order in which they widen.
const NUMBERS: [Type; 6] = [Type::Int2, Type::Int4, Type::Int8, Type::Numeric, Type::Float4, Type::Float8];
const TIMES: [Type; 3] = [Type::Date, Type::Timestamp, Type::TimestampTz];

/// The least that it takes to cast one type to another, if that can be done.
pub fn coercion(from: Type, to: Type) -> Option<Coercion> {
    let widening = |order: &[Type]| {
        let place = |of: Type| order.iter().position(|candidate| *candidate == of);
        Some(if place(from)? < place(to)? { Coercion::Implicit } else { Coercion::Assignment })
    };
    match (from, to) {
        _ if from == to || from == Type::Unknown => Some(Coercion::Implicit),
        (Type::Array(from), Type::Array(to)) => coercion(*from, *to),
        (Type::Int2Vector, Type::Array(to)) => coercion(Type::Int2, *to),
        (Type::Json, Type::Jsonb) => Some(Coercion::Assignment),
        (Type::Text | Type::Varchar | Type::Bpchar, Type::Char)
        | (Type::Name | Type::Char, Type::Varchar | Type::Bpchar) => Some(Coercion::Assignment),
        (Type::Text | Type::Varchar, Type::Regclass) => Some(Coercion::Implicit),
        _ if from.is_string() && to.is_string() => Some(Coercion::Implicit),
        _ if (from.is_integer() || from.is_oid()) && to.is_oid() => Some(Coercion::Implicit),
        _ if to.is_string() || from.is_oid() && to.is_integer() => Some(Coercion::Assignment),
        _ if from.is_string() => Some(Coercion::Explicit),
        (Type::Int4, Type::Bool) | (Type::Bool, Type::Int4) | (Type::Jsonb, Type::Bool) => Some(Coercion::Explicit),
        (Type::Jsonb, _) if NUMBERS.contains(&to) => Some(Coercion::Explicit),
        _ => widening(&NUMBERS).or_else(|| widening(&TIMES)),
    }
}

pub fn is_implicit(from: Type, to: Type) -> bool {
    coercion(from, to) == Some(Coercion::Implicit)
}

/// Whether every value of one type is, as it stands, a value of the other.
pub fn keeps_values(from: Type, to: Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => keeps_values(*from, *to),
        (Type::Int2 | Type::Int4, Type::Int4 | Type::Int8) | (Type::Float4, Type::Float8) => true,
        (_, Type::Text | Type::Varchar) => from.is_string() && from != Type::Bpchar,
        _ => from == to || from.is_oid() && to.is_oid(),
    }
}

#[inline]
pub fn fits(value: i64, of: Type) -> bool {
    match of {
        Type::Int8 => true,
        Type::Int4 => i32::try_from(value).is_ok(),
        Type::Int2 => i16::try_from(value).is_ok(),
        _ => u32::try_from(value).is_ok(),
    }
}

/// An integer of this type, from a result that may have overflowed.
#[inline]
pub fn integer(value: Option<i64>, of: Type) -> Result<Datum> {
    value
        .filter(|value| fits(*value, of))
        .map(Datum::Int)
        .ok_or_else(|| error!(NUMERIC_OUT_OF_RANGE, "{of} out of range"))
}

pub fn float_out_of_range(how: &str) -> Error {
    error!(NUMERIC_OUT_OF_RANGE, "value out of range: {how}")
}

/// Rounds to the width of a float type.
pub fn float(value: f64, of: Type) -> Result<Datum> {
    let rounded = if of == Type::Float4 { f64::from(value as f32) } else { value };
    match () {
        _ if rounded.is_infinite() && value.is_finite() => Err(float_out_of_range("overflow")),
        _ if rounded == 0.0 && value != 0.0 => Err(float_out_of_range("underflow")),
        _ => Ok(rounded.into()),
    }
}

pub fn apply(value: Datum, from: Type, to: Type, environment: &Environment<'_>) -> Result<Datum> {
    let zone = &environment.settings.time_zone;
    Ok(match (value, from, to) {
        (value, _, _) if value.is_null() || keeps_values(from, to) => value,
        (Datum::Array(elements), Type::Array(from), Type::Array(to)) => {
            let elements = elements.into_iter().map(|element| apply(element, *from, *to, environment));
            Datum::Array(elements.collect::<Result<_>>()?)
        }
        (value, Type::Int2Vector, Type::Array(_)) => apply(value, Type::Array(&Type::Int2), to, environment)?,
        (Datum::Text(text) | Datum::Padded(text, _), _, _) => text::parse(&text, to, environment)?,
        (Datum::Bool(value), _, _) if to.is_string() => {
            text::parse(if value { "true" } else { "false" }, to, environment)?
        }
        (value, _, _) if to.is_string() => text::parse(&text::to_string(&value, from, environment)?, to, environment)?,
        (Datum::Bool(value), _, _) => Datum::Int(value.into()),
        (Datum::Int(time), Type::Date | Type::Timestamp | Type::TimestampTz, _) => {
            let local = match from {
                Type::Date => temporal::checked_days(time)? * DAY,
                Type::Timestamp => time,
                _ => temporal::to_local(time, zone)?,
            };
            Datum::Int(match to {
                Type::Date => local.div_euclid(DAY),
                Type::Timestamp => local,
                _ => temporal::to_instant(local, zone)?,
            })
        }
        (Datum::Int(value), _, Type::Bool) => (value != 0).into(),
        (Datum::Int(value), _, Type::Numeric) => Numeric::whole(value).into(),
        (Datum::Int(value), _, Type::Float4) => Datum::Float((value as f32).into()),
        (Datum::Int(value), _, Type::Float8) => Datum::Float(value as f64),
        (Datum::Int(value), _, _) => integer(Some(value), to)?,
        (Datum::Float(value), _, Type::Float4) => float(value, to)?,
        (Datum::Float(value), _, Type::Numeric) if !value.is_finite() => Numeric::parse(&value.to_string())?.into(),
        (Datum::Float(value), _, Type::Numeric) => {
            Numeric::from_float(value, if from == Type::Float4 { 6 } else { 15 })?.into()
        }
        (Datum::Float(value), _, _) => integer(ValueRef::F64(value.round_ties_even()).as_i64(), to)?,
        (Datum::Numeric(value), _, Type::Float4 | Type::Float8) => text::parse_float(&value.to_string(), to)?.into(),
        (Datum::Numeric(value), _, _) => integer(value.to_i64(), to)?,
        (Datum::Json(value), _, _) => match (value.view(), Numeric::from_stored(value.view())) {
            (ValueRef::Bool(value), _) if to == Type::Bool => value.into(),
            (_, Some(number)) if to != Type::Bool => apply(number.into(), Type::Numeric, to, environment)?,
            (other, number) => {
                let kind = if number.is_some() { "numeric" } else { json::kind(other) };
                bail!(INVALID_PARAMETER, "cannot cast jsonb {kind} to type {to}")
            }
        },
        _ => bail!(CANNOT_COERCE, "cannot cast type {from} to {to}"),
    })
}

/// Makes a value obey a modifier. Only an explicit cast cuts more than spaces off a string.
pub fn modify(value: Datum, modifier: Modifier, coercion: Coercion) -> Result<Datum> {
    Ok(match (value, modifier) {
        (Datum::Text(mut text), Modifier::Characters(length)) => {
            if let Some((end, _)) = text.char_indices().nth(length as usize) {
                let may_cut = coercion == Coercion::Explicit || text[end..].bytes().all(|byte| byte == b' ');
                require!(may_cut, STRING_TOO_LONG, "value too long for type character varying({length})");
                text.truncate(end);
            }
            Datum::Text(text)
        }
        (Datum::Padded(text, _), Modifier::Characters(length)) => match text.char_indices().nth(length as usize) {
            None => {
                let spaces = length - text.chars().count() as u32;
                Datum::Padded(text, spaces)
            }
            Some((end, _)) if coercion == Coercion::Explicit => Datum::padded(&text[..end]),
            Some(_) => bail!(STRING_TOO_LONG, "value too long for type character({length})"),
        },
        (Datum::Numeric(value), Modifier::Digits { precision, scale }) => {
            value.fit(precision.into(), scale.into())?.into()
        }
        (Datum::Int(micros), Modifier::SecondDecimals(decimals)) => {
            // Halves go away from PostgreSQL's epoch, the year 2000.
            let (unit, is_before) = (10i64.pow(6 - u32::from(decimals)), micros < 10_957 * DAY);
            Datum::Int(temporal::checked((micros + (unit - i64::from(is_before)) / 2).div_euclid(unit) * unit)?)
        }
        (value, _) => value,
    })
}

/// What `to_jsonb` makes of a value.
pub fn to_json(value: &Datum, of: Type, environment: &Environment<'_>) -> Result<Value> {
    Ok(match value {
        Datum::Null => Value::Null,
        Datum::Bool(value) => Value::Bool(*value),
        Datum::Json(value) => value.view().to_value(),
        Datum::Text(text) if of == Type::Json => json::parse(text)?.view().to_value(),
        Datum::Array(_) if of == Type::Int2Vector => to_json(value, Type::Array(&Type::Int2), environment)?,
        Datum::Int(value) if of.is_integer() => orrery_net::json::integer(*value).to_value(),
        Datum::Numeric(value) => value.to_narrowest(),
        Datum::Float(float) if float.is_finite() => {
            Numeric::parse(&text::to_string(value, of, environment)?)?.to_narrowest()
        }
        Datum::Int(micros) if matches!(of, Type::Timestamp | Type::TimestampTz) => {
            let (zone, mut out) = ((of == Type::TimestampTz).then_some(&environment.settings.time_zone), Vec::new());
            temporal::write_timestamp(*micros, zone, true, &mut out)?;
            String::from_utf8_lossy(&out).as_ref().into()
        }
        Datum::Array(elements) => {
            let elements = elements.iter().map(|element| to_json(element, of.element().unwrap_or(of), environment));
            Value::Sequence(elements.collect::<Result<_>>()?)
        }
        _ => text::to_string(value, of, environment)?.into(),
    })
}
