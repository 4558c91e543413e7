//! Arithmetic over Gremlin's eight kinds of number.
//!
//! Two operands meet in the wider kind, which is floating if either is. A result that does not fit widens: byte to
//! short to int to long, and float to double. Only a long overflows.

use std::cmp::Ordering;
use std::sync::Arc;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, FromPrimitive, RoundingMode, ToPrimitive, Zero};

use super::{Object, Token};
use crate::error::{Error, Result};

/// Bounds the time of one operation on big numbers, during which no deadline can be checked.
const MAX_DIGITS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy)]
struct Kind {
    bits: u32,
    is_floating: bool,
}

const BIG: u32 = 128;

fn kind(number: &Object) -> Option<Kind> {
    let (bits, is_floating) = match number {
        Object::Byte(_) => (8, false),
        Object::Short(_) => (16, false),
        Object::Int(_) => (32, false),
        Object::Long(_) => (64, false),
        Object::BigInt(_) => (BIG, false),
        Object::Float(_) => (32, true),
        Object::Double(_) => (64, true),
        Object::Decimal(_) => (BIG, true),
        _ => return None,
    };
    Some(Kind { bits, is_floating })
}

fn common_kind(a: &Object, b: &Object) -> Option<Kind> {
    let (a, b) = (kind(a)?, kind(b)?);
    Some(Kind { bits: a.bits.max(b.bits), is_floating: a.is_floating || b.is_floating })
}

/// The narrowest integer of at least `bits` that holds `value`.
pub fn integer(value: i64, bits: u32) -> Object {
    match (i8::try_from(value), i16::try_from(value), i32::try_from(value)) {
        (Ok(byte), ..) if bits <= 8 => Object::Byte(byte),
        (_, Ok(short), _) if bits <= 16 => Object::Short(short),
        (.., Ok(int)) if bits <= 32 => Object::Int(int),
        _ => Object::Long(value),
    }
}

fn too_many_digits() -> Error {
    Error::runtime(format!("A number may have at most {MAX_DIGITS} digits"))
}

pub fn big_integer(value: BigInt) -> Result<Object> {
    if value.bits() > MAX_DIGITS * 10 / 3 { Err(too_many_digits()) } else { Ok(Object::BigInt(Arc::new(value))) }
}

pub fn decimal(value: BigDecimal) -> Result<Object> {
    let (digits, scale) = value.as_bigint_and_scale();
    if digits.bits() > MAX_DIGITS * 10 / 3 || scale.unsigned_abs() > MAX_DIGITS {
        return Err(too_many_digits());
    }
    Ok(Object::Decimal(Arc::new(value)))
}

/// Reads a literal such as `5`, `0x1f`, `5L`, `1.5`, `2e3f` or `10n`.
pub fn parse(literal: &str) -> Option<Object> {
    if literal.len() as u64 > MAX_DIGITS {
        return None;
    }
    let unsigned = literal.trim_start_matches(['-', '+']);
    let hex = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"));
    let suffixes = if hex.is_some() { "silng" } else { "bsilnfdmg" };
    let suffix = literal.chars().last().map(|last| last.to_ascii_lowercase()).filter(|last| suffixes.contains(*last));
    let text = &literal[..literal.len() - usize::from(suffix.is_some())];
    let whole = match hex {
        Some(hex) => BigInt::parse_bytes(&hex.as_bytes()[..hex.len() - usize::from(suffix.is_some())], 16)
            .map(|magnitude| if literal.starts_with('-') { -magnitude } else { magnitude }),
        None if suffix.is_none()
            && let Ok(small) = text.parse() =>
        {
            return Some(integer(small, 32));
        }
        None => text.parse().ok(),
    };
    if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return None;
    }
    match (suffix, whole) {
        (Some('b'), whole) => whole?.to_i8().map(Object::Byte),
        (Some('s'), whole) => whole?.to_i16().map(Object::Short),
        (Some('i'), whole) => whole?.to_i32().map(Object::Int),
        (Some('l'), whole) => whole?.to_i64().map(Object::Long),
        (Some('n' | 'g'), Some(whole)) => big_integer(whole).ok(),
        (Some('m' | 'g'), _) => decimal(text.parse().ok()?).ok(),
        (Some('f'), _) => text.parse().ok().map(Object::Float),
        (None, Some(whole)) => whole.to_i64().map(|small| integer(small, 32)).or_else(|| big_integer(whole).ok()),
        (Some('d') | None, _) => text.parse().ok().map(Object::Double),
        _ => None,
    }
}

impl Object {
    pub fn is_number(&self) -> bool {
        kind(self).is_some()
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Object::Float(float) if float.is_nan()) || matches!(self, Object::Double(d) if d.is_nan())
    }

    /// The value of an integer that fits 64 bits.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Object::Byte(byte) => Some(i64::from(*byte)),
            Object::Short(short) => Some(i64::from(*short)),
            Object::Int(int) => Some(i64::from(*int)),
            Object::Long(long) => Some(*long),
            Object::BigInt(big) => big.to_i64(),
            _ => None,
        }
    }

    /// The nearest double to any number.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Object::Float(float) => Some(f64::from(*float)),
            Object::Double(double) => Some(*double),
            Object::BigInt(big) => big.to_f64(),
            Object::Decimal(decimal) => decimal.to_f64(),
            _ => self.as_i64().map(|long| long as f64),
        }
    }

    /// Any finite number as a decimal. A float counts as the digits that it prints as.
    fn as_decimal(&self) -> Option<BigDecimal> {
        match self {
            Object::Float(float) => format!("{float:?}").parse().ok(),
            Object::Double(double) => format!("{double:?}").parse().ok(),
            Object::BigInt(big) => Some(BigDecimal::from(BigInt::clone(big))),
            Object::Decimal(decimal) => Some(BigDecimal::clone(decimal)),
            _ => BigDecimal::from_i64(self.as_i64()?),
        }
    }

    /// The whole part of any finite number.
    fn truncated(&self) -> Option<BigInt> {
        Some(self.as_decimal()?.with_scale_round(0, RoundingMode::Down).into_bigint_and_scale().0)
    }
}

/// Compares by value. `None` if either is NaN or no number.
pub fn compare(a: &Object, b: &Object) -> Option<Ordering> {
    let kind = common_kind(a, b)?;
    if kind.bits < BIG && !kind.is_floating {
        return Some(a.as_i64()?.cmp(&b.as_i64()?));
    }
    let rounded = a.as_f64()?.partial_cmp(&b.as_f64()?)?;
    // Doubles hold these exactly, so a tie is a true tie.
    let is_exact = |number| matches!(number, &Object::Double(_) | &Object::Float(_) | &Object::Int(_));
    if rounded.is_ne() || (is_exact(a) && is_exact(b)) {
        return Some(rounded);
    }
    Some(a.as_decimal().zip(b.as_decimal()).map_or(rounded, |(a, b)| a.cmp(&b)))
}

/// The one of two numbers that is `wanted` (`Less` for the minimum), in their common kind. NaN loses to any number.
pub fn extreme(a: &Object, b: &Object, wanted: Ordering) -> Option<Object> {
    let kind = common_kind(a, b)?;
    let winner = if a.is_nan() || compare(b, a) == Some(wanted) { b } else { a };
    Some(convert(winner, kind).unwrap_or_else(|| winner.clone()))
}

fn convert(number: &Object, kind: Kind) -> Option<Object> {
    match (kind.is_floating, kind.bits) {
        (true, BIG) => decimal(number.as_decimal()?).ok(),
        (true, 64) => number.as_f64().map(Object::Double),
        (true, _) => {
            let double = number.as_f64()?;
            ((double as f32).is_finite() == double.is_finite()).then_some(Object::Float(double as f32))
        }
        (false, BIG) => big_integer(number.truncated()?).ok(),
        (false, bits) => {
            let whole = integer(number.as_i64().or_else(|| number.truncated()?.to_i64())?, bits);
            (self::kind(&whole)?.bits == bits).then_some(whole)
        }
    }
}

/// What `asNumber(type)` does to a number.
pub fn cast(number: &Object, target: Token) -> Result<Object> {
    let (bits, is_floating, name) = match target {
        Token::ByteType => (8, false, "Byte"),
        Token::ShortType => (16, false, "Short"),
        Token::IntType => (32, false, "Integer"),
        Token::LongType => (64, false, "Long"),
        Token::BigIntType => (BIG, false, "BigInteger"),
        Token::FloatType => (32, true, "Float"),
        Token::DoubleType => (64, true, "Double"),
        Token::BigDecimalType => (BIG, true, "BigDecimal"),
        Token::NumberType => return Ok(number.clone()),
        _ => return Err(Error::runtime(format!("asNumber() requires a numeric type token, got {}", target.name()))),
    };
    convert(number, Kind { bits, is_floating }).ok_or_else(|| {
        Error::runtime(format!("Can't convert number of type {} to {name} due to overflow.", number.type_name()))
    })
}

impl Arithmetic {
    pub fn apply(self, a: &Object, b: &Object) -> Result<Object> {
        let Some((kind, (x, y))) = common_kind(a, b).zip(a.as_f64().zip(b.as_f64())) else {
            let culprit = if a.is_number() { b } else { a };
            return Err(Error::runtime(format!("Arithmetic needs numbers, but got {}", culprit.type_name())));
        };
        let divides = matches!(self, Arithmetic::Divide | Arithmetic::Remainder);
        if kind.bits == BIG
            && let Some((a, b)) = a.as_decimal().zip(b.as_decimal())
        {
            return match (divides && b.is_zero(), kind.is_floating) {
                (true, _) => Err(Error::runtime("Division by zero")),
                // Thirty-four digits are Java's DECIMAL128, which TinkerPop falls back on.
                (false, true) if self == Arithmetic::Divide => decimal((a / b).with_prec(34).normalized()),
                (false, true) => decimal(self.on(a, b)),
                (false, false) => big_integer(self.on(a.into_bigint_and_scale().0, b.into_bigint_and_scale().0)),
            };
        }
        match a.as_i64().zip(b.as_i64()) {
            Some((_, 0)) if divides => Err(Error::runtime("Division by zero")),
            Some((a, b)) => match i64::try_from(self.on(i128::from(a), i128::from(b))) {
                Ok(result) => Ok(integer(result, kind.bits)),
                Err(_) => Err(Error::runtime("long overflow")),
            },
            None => {
                let result = Object::Double(self.on(x, y));
                Ok(if kind.bits <= 32 { convert(&result, kind).unwrap_or(result) } else { result })
            }
        }
    }

    fn on<N: bigdecimal::num_traits::NumOps>(self, a: N, b: N) -> N {
        match self {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::Remainder => a % b,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(literal: &str) -> Object {
        parse(literal).unwrap()
    }

    #[test]
    fn results_widen_until_they_fit() {
        for (a, operation, b, expected) in [
            ("127b", Arithmetic::Add, "1b", "128s"),
            ("2147483647", Arithmetic::Multiply, "2", "4294967294L"),
            ("1", Arithmetic::Add, "0.5f", "1.5f"),
            ("1L", Arithmetic::Add, "0.5f", "1.5d"),
            ("1n", Arithmetic::Divide, "4.0", "0.25m"),
            ("7", Arithmetic::Divide, "2", "3"),
        ] {
            assert_eq!(operation.apply(&number(a), &number(b)).unwrap(), number(expected), "{a} {operation:?} {b}");
        }
        assert!(Arithmetic::Add.apply(&Object::Long(i64::MAX), &Object::Int(1)).is_err());
    }

    #[test]
    fn longs_beyond_a_double_compare_exactly() {
        assert_eq!(compare(&number("9007199254740993"), &number("9007199254740992d")), Some(Ordering::Greater));
    }
}
