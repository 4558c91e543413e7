//! Arithmetic, trigonometry and bitwise operators.

use std::f64::consts::PI;
use std::ops::RangeInclusive;

use dec::Rounding;
use orrery_core::value::Value;

use super::function::{ANY, Function, Operands, between, eager, exactly, strict};
use crate::error::{Code, Result, bail, error};
use crate::language::decimal::Decimal;
use crate::language::number::{Number, Pair};
use crate::language::types::{Bson, date};

pub const FUNCTIONS: &[Function] = &[
    eager("$add", ANY, add),
    strict("$subtract", exactly(2), subtract),
    eager("$multiply", ANY, multiply),
    strict("$divide", exactly(2), divide),
    strict("$mod", exactly(2), modulo),
    strict("$pow", exactly(2), power),
    strict("$abs", exactly(1), absolute),
    strict("$ceil", exactly(1), |operands| to_whole(operands, f64::ceil, Rounding::Ceiling)),
    strict("$floor", exactly(1), |operands| to_whole(operands, f64::floor, Rounding::Floor)),
    eager("$round", between(1, 2), |operands| round(operands, Rounding::HalfEven)),
    eager("$trunc", between(1, 2), |operands| round(operands, Rounding::Down)),
    strict("$exp", exactly(1), |operands| Ok(real(single(operands)?, f64::exp, Decimal::exp))),
    strict("$sqrt", exactly(1), square_root),
    strict("$ln", exactly(1), |operands| Ok(real(positive(operands, 28766)?, f64::ln, Decimal::ln))),
    strict("$log10", exactly(1), |operands| Ok(real(positive(operands, 28761)?, f64::log10, Decimal::log10))),
    strict("$log", exactly(2), logarithm),
    strict("$sin", exactly(1), |operands| angular(operands, FINITE, f64::sin)),
    strict("$cos", exactly(1), |operands| angular(operands, FINITE, f64::cos)),
    strict("$tan", exactly(1), |operands| angular(operands, FINITE, f64::tan)),
    strict("$asin", exactly(1), |operands| angular(operands, -1.0..=1.0, f64::asin)),
    strict("$acos", exactly(1), |operands| angular(operands, -1.0..=1.0, f64::acos)),
    strict("$atan", exactly(1), |operands| angular(operands, ALL, f64::atan)),
    strict("$sinh", exactly(1), |operands| angular(operands, ALL, f64::sinh)),
    strict("$cosh", exactly(1), |operands| angular(operands, ALL, f64::cosh)),
    strict("$tanh", exactly(1), |operands| angular(operands, ALL, f64::tanh)),
    strict("$asinh", exactly(1), |operands| angular(operands, ALL, f64::asinh)),
    strict("$acosh", exactly(1), |operands| angular(operands, 1.0..=f64::INFINITY, f64::acosh)),
    strict("$atanh", exactly(1), |operands| angular(operands, -1.0..=1.0, f64::atanh)),
    strict("$atan2", exactly(2), arctangent),
    strict("$degreesToRadians", exactly(1), |operands| scale(operands, PI / 180.0, RADIANS_PER_DEGREE)),
    strict("$radiansToDegrees", exactly(1), |operands| scale(operands, 180.0 / PI, DEGREES_PER_RADIAN)),
    eager("$bitAnd", ANY, |operands| bitwise(operands, -1, |left, right| left & right)),
    eager("$bitOr", ANY, |operands| bitwise(operands, 0, |left, right| left | right)),
    eager("$bitXor", ANY, |operands| bitwise(operands, 0, |left, right| left ^ right)),
    strict("$bitNot", exactly(1), |operands| single(operands).and_then(|_| bitwise(operands, 0, |_, bits| !bits))),
];

const FINITE: RangeInclusive<f64> = f64::MIN..=f64::MAX;
const ALL: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;
const RADIANS_PER_DEGREE: &str = "0.01745329251994329576923690768488613";
const DEGREES_PER_RADIAN: &str = "57.29577951308232087679815481410517";
const TYPE_MISMATCH: i32 = Code::TypeMismatch.0;

fn number(operands: &Operands<'_>, index: usize, code: i32) -> Result<Number> {
    operands.at(index).number().ok_or_else(|| operands.mismatch(code, index, "numeric"))
}

fn single(operands: &Operands<'_>) -> Result<Number> {
    number(operands, 0, 28765)
}

fn add(operands: &Operands<'_>) -> Result<Value> {
    let (mut total, mut moment) = (Number::Int(0), None);
    for (index, operand) in operands.iter().enumerate() {
        match (operand, moment) {
            _ if operand.is_nullish() => return Ok(Value::Null),
            (Bson::Date(_), Some(_)) => bail!(16612, "only one date allowed in an $add expression"),
            (Bson::Date(millis), None) => moment = Some(shift(millis, total)?),
            (_, Some(millis)) => moment = Some(shift(millis, number(operands, index, TYPE_MISMATCH)?)?),
            (_, None) => total = total.plus(number(operands, index, TYPE_MISMATCH)?),
        }
    }
    Ok(moment.map_or_else(|| total.into(), date))
}

/// Moves a date by a number of milliseconds, rounded.
fn shift(millis: i64, by: Number) -> Result<i64> {
    let whole = match by {
        Number::Double(by) => Number::Double(by.round()).truncated(),
        Number::Decimal(_) => by.to_decimal().round_to(0, Rounding::HalfEven).to_i64(),
        _ => by.integer(),
    };
    whole.and_then(|by| millis.checked_add(by)).ok_or_else(|| error!(Overflow, "date overflow"))
}

fn subtract(operands: &Operands<'_>) -> Result<Value> {
    Ok(match (operands.at(0), operands.at(1)) {
        (Bson::Date(left), Bson::Date(right)) => left.wrapping_sub(right).into(),
        (Bson::Date(millis), _) => date(shift(millis, Number::Int(0).minus(number(operands, 1, TYPE_MISMATCH)?))?),
        _ => number(operands, 0, TYPE_MISMATCH)?.minus(number(operands, 1, TYPE_MISMATCH)?).into(),
    })
}

fn multiply(operands: &Operands<'_>) -> Result<Value> {
    let mut product = Number::Int(1);
    for (index, operand) in operands.iter().enumerate() {
        if operand.is_nullish() {
            return Ok(Value::Null);
        }
        product = product.times(number(operands, index, TYPE_MISMATCH)?);
    }
    Ok(product.into())
}

fn divide(operands: &Operands<'_>) -> Result<Value> {
    let (dividend, divisor) = (number(operands, 0, TYPE_MISMATCH)?, number(operands, 1, TYPE_MISMATCH)?);
    if divisor.is_zero() {
        bail!(BadValue, "can't $divide by zero");
    }
    Ok(dividend.divided_by(divisor).into())
}

fn modulo(operands: &Operands<'_>) -> Result<Value> {
    let (dividend, divisor) = (number(operands, 0, 16611)?, number(operands, 1, 16611)?);
    if divisor.is_zero() {
        bail!((if dividend.is_decimal() || divisor.is_decimal() { 5733415 } else { 16610 }), "can't $mod by zero");
    }
    Ok(dividend.remainder(divisor).into())
}

fn power(operands: &Operands<'_>) -> Result<Value> {
    let (base, exponent) = (number(operands, 0, 28762)?, number(operands, 1, 28763)?);
    if base.is_zero() && exponent.to_f64() < 0.0 {
        bail!(28764, "$pow cannot take a base of 0 and a negative exponent");
    }
    let whole = |base: i64, exponent: i64| match base {
        -1..=1 if exponent != 0 => Some(if exponent % 2 == 0 { base * base } else { base }),
        _ => base.checked_pow(exponent.try_into().ok()?),
    };
    Ok(match base.pair(exponent) {
        Pair::Ints(base, exponent) if let Some(result) = whole(base, exponent) => Number::narrowest(result).into(),
        Pair::Longs(base, exponent) if let Some(result) = whole(base, exponent) => result.into(),
        Pair::Decimals(_, exponent) if exponent.is_zero() => Decimal::from(1).padded().into(),
        Pair::Decimals(base, exponent) => base.pow(exponent).padded().into(),
        _ => base.to_f64().powf(exponent.to_f64()).into(),
    })
}

fn absolute(operands: &Operands<'_>) -> Result<Value> {
    Ok(match single(operands)? {
        Number::Int(number) => Number::narrowest(i64::from(number).abs()).into(),
        Number::Long(i64::MIN) => bail!(28680, "can't take $abs of long long min"),
        Number::Long(number) => number.abs().into(),
        other => real(other, f64::abs, Decimal::abs),
    })
}

fn real(number: Number, double: fn(f64) -> f64, decimal: impl Fn(Decimal) -> Decimal) -> Value {
    if number.is_decimal() { decimal(number.to_decimal()).into() } else { double(number.to_f64()).into() }
}

fn to_whole(operands: &Operands<'_>, double: fn(f64) -> f64, rounding: Rounding) -> Result<Value> {
    let number = single(operands)?;
    Ok(if number.integer().is_some() { number.into() } else { real(number, double, |it| it.round_to(0, rounding)) })
}

fn round(operands: &Operands<'_>, rounding: Rounding) -> Result<Value> {
    if operands.at(0).is_nullish() {
        return Ok(Value::Null);
    }
    let value = number(operands, 0, 51081)?;
    let places = match operands.given(1) {
        None => 0,
        Some(places) if places.is_nullish() => return Ok(Value::Null),
        Some(places) => match (number(operands, 1, 16004)?.truncated(), places.whole()) {
            (None, _) => return Err(operands.mismatch(31109, 1, "in the range of a long")),
            (_, Some(places @ -20..=100)) => places as i32,
            (_, Some(_)) => return Err(operands.mismatch(51083, 1, "between -20 and 100")),
            (_, None) => return Err(operands.mismatch(51082, 1, "an integral value")),
        },
    };
    Ok(match value {
        Number::Decimal(_) => value.to_decimal().round_to(places, rounding).into(),
        Number::Double(double) => Decimal::from_f64_exactly(double).round_to(places, rounding).to_f64().into(),
        _ if places >= 0 => value.into(),
        _ => match (value, value.to_decimal().round_to(places, rounding).to_i64()) {
            (Number::Int(_), Some(whole)) => Number::narrowest(whole).into(),
            (_, Some(whole)) => whole.into(),
            (_, None) => bail!(51080, "invalid conversion from Decimal128 result in {}", operands.name()),
        },
    })
}

fn square_root(operands: &Operands<'_>) -> Result<Value> {
    let number = single(operands)?;
    if number.to_f64() < 0.0 {
        return Err(operands.mismatch(28714, 0, "greater than or equal to 0"));
    }
    Ok(real(number, f64::sqrt, Decimal::sqrt))
}

fn positive(operands: &Operands<'_>, code: i32) -> Result<Number> {
    let number = single(operands)?;
    if number.is_zero() || number.to_f64() < 0.0 { Err(operands.mismatch(code, 0, "positive")) } else { Ok(number) }
}

fn logarithm(operands: &Operands<'_>) -> Result<Value> {
    let (value, base) = (number(operands, 0, 28756)?, number(operands, 1, 28757)?);
    positive(operands, 28758)?;
    if base.to_f64() <= 0.0 || base.to_f64() == 1.0 {
        return Err(operands.mismatch(28759, 1, "a positive number not equal to 1"));
    }
    Ok(match value.pair(base) {
        Pair::Decimals(value, base) => value.ln().divided_by(base.ln()).into(),
        _ => (value.to_f64().ln() / base.to_f64().ln()).into(),
    })
}

/// Trigonometry is computed in doubles, for decimals too.
fn angular(operands: &Operands<'_>, domain: RangeInclusive<f64>, function: fn(f64) -> f64) -> Result<Value> {
    let number = single(operands)?;
    if !number.is_nan() && !domain.contains(&number.to_f64()) {
        bail!(50989, "cannot apply {} to {number}, which is outside its domain", operands.name());
    }
    Ok(real(number, function, |decimal| Decimal::from_f64(function(decimal.to_f64()))))
}

fn arctangent(operands: &Operands<'_>) -> Result<Value> {
    let (y, x) = (number(operands, 0, 51044)?, number(operands, 1, 51045)?);
    let angle = y.to_f64().atan2(x.to_f64());
    Ok(if y.is_decimal() || x.is_decimal() { Decimal::from_f64(angle).into() } else { angle.into() })
}

fn scale(operands: &Operands<'_>, double: f64, decimal: &str) -> Result<Value> {
    Ok(match single(operands)? {
        number if number.is_decimal() => number.to_decimal().times(Decimal::parse(decimal).expect("a constant")).into(),
        number => (number.to_f64() * double).into(),
    })
}

fn bitwise(operands: &Operands<'_>, identity: i64, operation: fn(i64, i64) -> i64) -> Result<Value> {
    let (mut bits, mut is_long) = (identity, false);
    for (index, operand) in operands.iter().enumerate() {
        match operand {
            Bson::Int(number) => bits = operation(bits, number.into()),
            Bson::Long(number) => (bits, is_long) = (operation(bits, number), true),
            _ if operand.is_nullish() => return Ok(Value::Null),
            _ => return Err(operands.mismatch(TYPE_MISMATCH, index, "an int or a long")),
        }
    }
    Ok(if is_long { bits.into() } else { (bits as i32).into() })
}
