//! `$convert` and its shorthands.

use std::borrow::Cow;

use orrery_core::value::{Value, ValueRef};

use super::function::{Call, Function, OPTIONAL, Operands, exactly, lazy, named, strict};
use super::{Operand, Scope, calendar, date_text};
use crate::error::{Code, Result, bail, error};
use crate::language::decimal::Decimal;
use crate::language::number::Number;
use crate::language::types::{AsBson, Bson, Type, date};

pub const FUNCTIONS: &[Function] = &[
    lazy("$convert", named(9, 9, &[("input", 9), ("to", 9), ("onError", OPTIONAL), ("onNull", OPTIONAL)]), convert),
    strict("$toBool", exactly(1), |operands| first_to(operands, Type::Bool)),
    strict("$toInt", exactly(1), |operands| first_to(operands, Type::Int)),
    strict("$toLong", exactly(1), |operands| first_to(operands, Type::Long)),
    strict("$toDouble", exactly(1), |operands| first_to(operands, Type::Double)),
    strict("$toDecimal", exactly(1), |operands| first_to(operands, Type::Decimal)),
    strict("$toString", exactly(1), |operands| first_to(operands, Type::String)),
    strict("$toDate", exactly(1), |operands| first_to(operands, Type::Date)),
    strict("$toObjectId", exactly(1), |operands| first_to(operands, Type::ObjectId)),
];

fn first_to(operands: &Operands<'_>, target: Type) -> Result<Value> {
    cast(operands.view(0).unwrap_or(ValueRef::Null), target)
}

fn convert<'a>(call: &'a Call, scope: &Scope<'a>) -> Result<Operand<'a>> {
    const ON_ERROR: usize = 2;
    const ON_NULL: usize = 3;
    let operands = call.operands(2, scope)?;
    let target = match operands.at(1) {
        target if target.is_nullish() => None,
        Bson::String(name) => Some(Type::from_name(name).ok_or_else(|| error!(BadValue, "Unknown type name: {name}"))?),
        code => Some(code.whole().and_then(Type::from_code).ok_or_else(|| operands.mismatch(9, 1, "a type"))?),
    };
    match target {
        _ if operands.at(0).is_nullish() && call.is_given(ON_NULL) => call.argument(ON_NULL, scope),
        Some(target) if !operands.at(0).is_nullish() => match first_to(&operands, target) {
            Err(error) if error.code() == Code::ConversionFailure && call.is_given(ON_ERROR) => {
                call.argument(ON_ERROR, scope)
            }
            result => result.map(Operand::from),
        },
        _ => Ok(Value::Null.into()),
    }
}

fn cast(value: ValueRef<'_>, target: Type) -> Result<Value> {
    let input = value.bson();
    let converted = match (input, target) {
        (Bson::Object(_) | Bson::Array(_) | Bson::Binary(_), _) if target != Type::Bool => None,
        _ if input.kind() == target => Some(value.to_value()),
        (_, Type::Bool) => Some(input.is_truthy().into()),
        (Bson::String(text), _) => parse(text, target)?,
        (Bson::Bool(flag), Type::String) => Some(flag.to_string().into()),
        (Bson::Bool(flag), _) if target != Type::Date => from_number(Number::Int(flag.into()), target),
        (Bson::Date(millis), Type::String) => Some(date_text::iso(millis)?.into()),
        (Bson::Date(millis), _) if target != Type::Int => from_number(Number::Long(millis), target),
        (Bson::ObjectId(id), Type::String) => Some(hex::encode(id).into()),
        (Bson::ObjectId(_) | Bson::Timestamp(_), Type::Date) => calendar::moment(input).map(date),
        (Bson::Int(_), Type::Date) => None,
        _ => input.number().and_then(|number| from_number(number, target)),
    };
    converted.ok_or_else(|| {
        error!(
            ConversionFailure,
            "Cannot convert the {} {input} to {target} in $convert with no onError value",
            input.kind()
        )
    })
}

fn from_number(number: Number, target: Type) -> Option<Value> {
    Some(match target {
        Type::Int => i32::try_from(number.truncated()?).ok()?.into(),
        Type::Long => number.truncated()?.into(),
        Type::Date => date(number.truncated()?),
        Type::Double if number.is_decimal() && number.to_decimal().is_finite() && number.to_f64().is_infinite() => {
            return None;
        }
        Type::Double => number.to_f64().into(),
        Type::Decimal => number.to_decimal().into(),
        Type::String if let Number::Double(double) = number => double_text(double).into(),
        Type::String => number.to_string().into(),
        _ => return None,
    })
}

fn parse(text: &str, target: Type) -> Result<Option<Value>> {
    Ok(match target {
        Type::Int => text.parse().ok().map(Value::I32),
        Type::Long => text.parse().ok().map(Value::I64),
        Type::Double => {
            let is_spelled_out = !text.contains(|character: char| character.is_ascii_digit());
            text.parse().ok().filter(|double: &f64| double.is_finite() || is_spelled_out).map(Value::F64)
        }
        Type::Decimal => Decimal::parse(text).map(Value::from),
        Type::ObjectId => hex::decode(text).ok().and_then(|bytes| bytes.try_into().ok()).map(Value::ObjectId),
        Type::Date => Some(date(date_text::parse(text, None, None)?)),
        _ => None,
    })
}

/// The shortest text that reads back as the same double.
fn double_text(double: f64) -> String {
    match double {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => general_notation(&format!("{double:e}"), 16),
    }
}

/// C's `%g`: plain digits, unless the exponent is below -4 or reaches `limit`.
fn general_notation(scientific: &str, limit: i32) -> String {
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match (parts, scientific.parse::<f64>()) {
        (Some((digits, exponent)), _) if !(-4..limit).contains(&exponent) => {
            let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
            format!("{digits}e{exponent:+03}")
        }
        (Some(_), Ok(double)) => double.to_string(),
        _ => scientific.to_owned(),
    }
}

/// The looser conversion of the older string operators, for which null is the empty string.
pub fn coerce_to_text(value: Bson<'_>) -> Result<Cow<'_, str>> {
    Ok(match value {
        Bson::String(text) | Bson::Symbol(text) | Bson::Code(text) => text.into(),
        _ if value.is_nullish() => "".into(),
        Bson::Double(double) => general_notation(&format!("{double:.5e}"), 6).to_ascii_lowercase().into(),
        _ if let Some(number) = value.number() => number.to_string().into(),
        Bson::Date(millis) => date_text::iso(millis)?.into(),
        _ => bail!(16007, "can't convert from BSON type {} to String", value.kind()),
    })
}
