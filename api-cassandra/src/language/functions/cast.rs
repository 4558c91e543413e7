//! `CAST`, and the conversions between numbers that arithmetic shares with it.

use bigdecimal::ToPrimitive;
use bigdecimal::num_bigint::ToBigInt;
use orrery_core::schema::ColumnType;
use orrery_core::value::{BigDecimal, BigInt, Value, ValueRef};

use super::arithmetic::NUMERIC_TYPES;
use super::{Body, Function, time};
use crate::language::text;
use crate::language::types::Cql;
use crate::mapping::MAX_NUMBER_BYTES;

/// A result, or the reason that the calling function puts in its failure.
pub type Computed<T> = Result<T, String>;

/// Arithmetic multiplies an exponent out, so it must be modest.
const MAX_SCALE: u64 = 100_000;

pub fn casts_to(target: &ColumnType) -> Vec<Function> {
    use ColumnType::*;
    let (sources, body): (Vec<ColumnType>, Body) = match target {
        Ascii | Text => {
            let others =
                [Inet, Bool, TimeUuid, Instant, Date, Time, Uuid].into_iter().chain((*target == Text).then_some(Ascii));
            (NUMERIC_TYPES.into_iter().chain(others).collect(), |_, value| Ok(text::format(value[0]).into()))
        }
        Date => (vec![TimeUuid, Instant], time::convert),
        Instant => (vec![TimeUuid, Date], time::convert),
        I8 | I16 | I32 | I64 | F32 | F64 | BigInt | Decimal => (NUMERIC_TYPES.into(), |function, value| {
            number(&function.returns, value[0]).map_err(|reason| function.failure(reason))
        }),
        _ => return Vec::new(),
    };
    let name = format!("cast_as_{}", Cql(target));
    sources.into_iter().map(|source| Function::new(&name, [source], target.clone(), body)).collect()
}

/// Converts as Java does: a float saturates at `int` or `bigint`, and an integer keeps its low bits.
pub fn number(target: &ColumnType, value: ValueRef<'_>) -> Computed<Value> {
    Ok(match (target, value) {
        (ColumnType::F32, _) => Value::F32(float(value) as f32),
        (ColumnType::F64, _) => Value::F64(float(value)),
        (ColumnType::Decimal, _) => Value::Decimal(decimal(value)?),
        (ColumnType::BigInt, _) => Value::BigInt(integer(value)?),
        (ColumnType::I64, ValueRef::F32(_) | ValueRef::F64(_)) => Value::I64(float(value) as i64),
        (_, ValueRef::F32(_) | ValueRef::F64(_)) => wrapped(target, (float(value) as i32).into()),
        _ => wrapped(target, (integer(value)? & BigInt::from(u64::MAX)).to_u64().unwrap_or(0) as i64),
    })
}

/// The low bits of a number, in a fixed-width integer type.
pub fn wrapped(target: &ColumnType, number: i64) -> Value {
    match target {
        ColumnType::I8 => Value::I8(number as i8),
        ColumnType::I16 => Value::I16(number as i16),
        ColumnType::I32 => Value::I32(number as i32),
        _ => Value::I64(number),
    }
}

pub fn float(number: ValueRef<'_>) -> f64 {
    number.as_f64().unwrap_or(0.0)
}

pub fn decimal(number: ValueRef<'_>) -> Computed<BigDecimal> {
    let exact: BigDecimal = match number {
        ValueRef::Decimal(exact) => exact.get(),
        ValueRef::BigInt(whole) => whole.get().into(),
        _ if float(number).is_nan() => return Err("A NaN cannot be converted into a decimal".into()),
        _ => text::format(number).parse().map_err(|_| "An infinite number cannot be converted into a decimal")?,
    };
    let (unscaled, scale) = exact.as_bigint_and_scale();
    if scale.unsigned_abs() > MAX_SCALE || unscaled.bits() / 8 > MAX_NUMBER_BYTES as u64 {
        return Err(format!("Arithmetic takes at most {MAX_NUMBER_BYTES} bytes and an exponent of {MAX_SCALE}"));
    }
    Ok(exact)
}

/// Drops any fraction.
pub fn integer(number: ValueRef<'_>) -> Computed<BigInt> {
    Ok(decimal(number)?.to_bigint().unwrap_or_default())
}
