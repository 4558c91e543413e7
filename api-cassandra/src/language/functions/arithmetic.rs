//! Operators and mathematical functions. Fixed-width integers wrap round, as in Java.

use std::num::NonZeroU64;

use bigdecimal::{RoundingMode, Signed, Zero};
use orrery_core::schema::ColumnType;
use orrery_core::value::{BigDecimal, BigInt, Value, ValueRef};

use super::cast::{self, Computed};
use super::{Body, Function, time};
use crate::error::Result;
use crate::language::types::Cql;

pub const NUMERIC_TYPES: [ColumnType; 9] = {
    use ColumnType::*;
    [I8, I16, I32, I64, F32, F64, BigInt, Decimal, Counter]
};

const MAX_DECIMAL_DIGITS: NonZeroU64 = NonZeroU64::new(10_000).unwrap();
const QUOTIENT_DIGITS: i64 = 32;
const MAX_QUOTIENT_SCALE: i64 = 1000;

pub fn is_numeric(column_type: &ColumnType) -> bool {
    NUMERIC_TYPES.contains(column_type)
}

/// The type in which two numbers are combined: the greater width, and fractional if either is.
pub fn wider_number(left: &ColumnType, right: &ColumnType) -> Option<ColumnType> {
    use ColumnType::*;
    let traits = |number: &ColumnType| match number {
        I8 => Some((1, false)),
        I16 => Some((2, false)),
        I32 | F32 => Some((4, *number == F32)),
        I64 | Counter | F64 => Some((8, *number == F64)),
        BigInt | Decimal => Some((usize::MAX, *number == Decimal)),
        _ => None,
    };
    let (left, right) = (traits(left)?, traits(right)?);
    let wanted = (left.0.max(right.0), left.1 || right.1);
    NUMERIC_TYPES.into_iter().find(|number| traits(number) == Some(wanted))
}

pub fn operations(operator: char) -> Vec<Function> {
    let name = operator.to_string();
    let mut overloads = Vec::new();
    for left in &NUMERIC_TYPES {
        for right in &NUMERIC_TYPES {
            let returns = wider_number(left, right).expect("both are numeric");
            overloads.push(Function::new(&name, [left.clone(), right.clone()], returns, operate));
        }
    }
    if matches!(operator, '+' | '-') {
        let moved = [ColumnType::Instant, ColumnType::Date];
        overloads.extend(moved.map(|time| Function::new(&name, [time.clone(), ColumnType::Duration], time, operate)));
    }
    if operator == '+' {
        let strings = [ColumnType::Ascii, ColumnType::Text];
        overloads.extend(strings.map(|text| Function::new(&name, [text.clone(), text.clone()], text, operate)));
    }
    overloads
}

fn operate(function: &Function, operands: &[ValueRef<'_>]) -> Result<Value> {
    let operator = function.name.as_bytes()[0];
    let result = match (&function.returns, operands[0], operands[1]) {
        (_, ValueRef::String(left), ValueRef::String(right)) => Ok([left, right].concat().into()),
        (ColumnType::Instant | ColumnType::Date, time, by) => {
            time::moved(&function.returns, time, by, operator == b'-')
        }
        (returns, left, right) => combine(returns, operator, left, right),
    };
    result.map_err(|reason| {
        let [left, right] = [0, 1].map(|at| Cql(&function.parameters[at]));
        function.failure(format!("the operation '{left} {} {right}' failed: {reason}", function.name))
    })
}

macro_rules! apply {
    ($operator:expr, $left:expr, $right:expr) => {
        match $operator {
            b'+' => $left + $right,
            b'-' => $left - $right,
            b'*' => $left * $right,
            b'/' => $left / $right,
            _ => $left % $right,
        }
    };
}

fn combine(returns: &ColumnType, operator: u8, left: ValueRef<'_>, right: ValueRef<'_>) -> Computed<Value> {
    let divides = matches!(operator, b'/' | b'%');
    Ok(match returns {
        ColumnType::F32 => Value::F32(apply!(operator, cast::float(left) as f32, cast::float(right) as f32)),
        ColumnType::F64 => Value::F64(apply!(operator, cast::float(left), cast::float(right))),
        ColumnType::BigInt | ColumnType::Decimal if divides && cast::decimal(right)?.is_zero() => {
            return Err("BigInteger divide by zero".into());
        }
        ColumnType::BigInt => Value::BigInt(apply!(operator, cast::integer(left)?, cast::integer(right)?)),
        ColumnType::Decimal => {
            let (left, right) = (cast::decimal(left)?, cast::decimal(right)?);
            let scales = [&left, &right].map(BigDecimal::fractional_digit_count);
            let exact = match operator {
                b'/' => quotient(&left, &right),
                b'*' => (left * right).with_scale(scales[0] + scales[1]),
                _ => apply!(operator, left, right).with_scale(scales[0].max(scales[1])),
            };
            let is_long = exact.digits() > MAX_DECIMAL_DIGITS.get();
            Value::Decimal(if is_long {
                exact.with_precision_round(MAX_DECIMAL_DIGITS, RoundingMode::HalfEven)
            } else {
                exact
            })
        }
        _ => {
            let [left, right] = [left, right].map(|operand| i128::from(operand.as_i64().unwrap_or(0)));
            if divides && right == 0 {
                return Err("/ by zero".into());
            }
            cast::wrapped(returns, apply!(operator, left, right) as i64)
        }
    })
}

/// At least 32 significant digits and 32 decimals, without zeros at the end.
fn quotient(left: &BigDecimal, right: &BigDecimal) -> BigDecimal {
    let [left_scale, right_scale] = [left, right].map(BigDecimal::fractional_digit_count);
    let first_digit = (left.digits() as i64 - left_scale) - (right.digits() as i64 - right_scale);
    let scale =
        (QUOTIENT_DIGITS - first_digit).max(left_scale).max(right_scale).clamp(QUOTIENT_DIGITS, MAX_QUOTIENT_SCALE);
    divide(left, right, scale, RoundingMode::HalfUp).normalized()
}

/// The quotient with `scale` decimals, rounded correctly.
pub fn divide(left: &BigDecimal, right: &BigDecimal, scale: i64, rounding: RoundingMode) -> BigDecimal {
    let ((dividend, left_scale), (divisor, right_scale)) =
        (left.as_bigint_and_exponent(), right.as_bigint_and_exponent());
    let shift = scale + 1 + right_scale - left_scale;
    let power = |exponent: i64| BigInt::from(10).pow(exponent.max(0) as u32);
    let (dividend, divisor) = (dividend * power(shift), divisor * power(-shift));
    // One more digit records whether anything was left over, which tells a tie from just above it.
    let leftover = (&dividend % &divisor).signum() * divisor.signum();
    BigDecimal::new(dividend / divisor * 10 + leftover, scale + 2).with_scale_round(scale, rounding)
}

fn for_each_number(name: &str, body: Body) -> Vec<Function> {
    let overload = |number: ColumnType| {
        let returns = if number == ColumnType::Counter { ColumnType::I64 } else { number.clone() };
        Function::new(name, [number], returns, body)
    };
    NUMERIC_TYPES.map(overload).into()
}

pub fn negations() -> Vec<Function> {
    for_each_number("_negate", |function, operand| Ok(negated(&function.returns, operand[0])))
}

fn negated(returns: &ColumnType, number: ValueRef<'_>) -> Value {
    match number {
        ValueRef::F32(number) => Value::F32(-number),
        ValueRef::F64(number) => Value::F64(-number),
        ValueRef::BigInt(number) => Value::BigInt(-number.get()),
        ValueRef::Decimal(number) => Value::Decimal(-number.get()),
        whole => cast::wrapped(returns, whole.as_i64().unwrap_or(0).wrapping_neg()),
    }
}

pub fn named(name: &str) -> Option<Vec<Function>> {
    let body: Body = match name {
        "abs" => |function, number| {
            Ok(if cast::float(number[0]).is_sign_negative() {
                negated(&function.returns, number[0])
            } else {
                number[0].into()
            })
        },
        "exp" => |function, number| through_double(function, cast::float(number[0]).exp()),
        "log" => |function, number| through_double(function, cast::float(number[0]).ln()),
        "log10" => |function, number| through_double(function, cast::float(number[0]).log10()),
        "round" => |function, number| match number[0] {
            ValueRef::F32(_) | ValueRef::F64(_) => through_double(function, (cast::float(number[0]) + 0.5).floor()),
            ValueRef::Decimal(_) => {
                let exact = cast::decimal(number[0]).map_err(|reason| function.failure(reason))?;
                Ok(Value::Decimal(exact.with_scale_round(0, RoundingMode::HalfUp)))
            }
            whole => Ok(whole.into()),
        },
        _ => return None,
    };
    Some(for_each_number(name, body))
}

fn through_double(function: &Function, result: f64) -> Result<Value> {
    cast::number(&function.returns, ValueRef::F64(result)).map_err(|reason| function.failure(reason))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::language::text;

    #[test]
    fn decimals_keep_their_scale_and_quotients_get_32_digits() {
        for (left, operator, right, result) in [
            ("1.50", b'+', "1", "2.50"),
            ("1.0", b'*', "2.50", "2.500"),
            ("2", b'/', "3", "0.66666666666666666666666666666667"),
            ("-1", b'/', "8", "-0.125"),
            ("5.5", b'%', "2", "1.5"),
        ] {
            let [left, right] = [left, right].map(|number| text::parse(&ColumnType::Decimal, number).unwrap());
            let combined = combine(&ColumnType::Decimal, operator, left.view(), right.view()).unwrap();
            assert_eq!(text::format(combined.view()), result);
        }
    }

    #[test]
    fn narrow_integers_wrap_round() {
        assert_eq!(combine(&ColumnType::I8, b'+', ValueRef::I8(127), ValueRef::I8(1)), Ok(Value::I8(-128)));
        assert_eq!(
            combine(&ColumnType::I64, b'/', ValueRef::I64(i64::MIN), ValueRef::I8(-1)),
            Ok(Value::I64(i64::MIN))
        );
    }
}
