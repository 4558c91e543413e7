//! Numbers of every width as one class, ordered by exact value. NaN equals itself and is the least.
//!
//! The ordered form of a number is the nearest `f64`, then whether the number is below, at or above that, and only if
//! it is not at it, its exact digits. So the common numbers take nine bytes and no arithmetic.

use std::cmp::Ordering;

use bigdecimal::num_bigint::Sign;

use super::{BigDecimal, Decimal128, ValueRef};

enum Number {
    Integer(i64),
    Float(f64),
    Exact(BigDecimal),
}

impl Number {
    #[inline]
    fn of(value: ValueRef<'_>) -> Option<Number> {
        Some(match value {
            ValueRef::I8(value) => Number::Integer(value.into()),
            ValueRef::I16(value) => Number::Integer(value.into()),
            ValueRef::I32(value) => Number::Integer(value.into()),
            ValueRef::I64(value) => Number::Integer(value),
            ValueRef::F32(value) => Number::Float(value.into()),
            ValueRef::F64(value) => Number::Float(value),
            ValueRef::BigInt(value) => Number::Exact(value.get().into()),
            ValueRef::Decimal(value) => Number::Exact(value.get()),
            ValueRef::Decimal128(bytes) => match Decimal128::from_bytes(bytes) {
                Decimal128::NaN => Number::Float(f64::NAN),
                Decimal128::Infinite { negative } => {
                    Number::Float(if negative { -f64::INFINITY } else { f64::INFINITY })
                }
                Decimal128::Finite(value) => Number::Exact(value),
            },
            _ => return None,
        })
    }

    #[inline]
    fn nearest_float(&self) -> f64 {
        match self {
            Number::Integer(value) => *value as f64,
            Number::Float(value) => *value,
            Number::Exact(value) => {
                // The standard library's parser rounds correctly, which keeps the order the same for every width.
                let (unscaled, scale) = value.as_bigint_and_scale();
                format!("{unscaled}e{}", -i128::from(scale)).parse().expect("digits and an exponent are a float")
            }
        }
    }

    #[inline]
    fn write_ordered(&self, out: &mut Vec<u8>) {
        let nearest = self.nearest_float();
        // Adding zero turns -0.0 into 0.0.
        let bits = (nearest + 0.0).to_bits();
        let ordered = match bits >> 63 {
            _ if nearest.is_nan() => 0,
            0 => bits | 1 << 63,
            _ => !bits,
        };
        out.extend_from_slice(&ordered.to_be_bytes());
        match self {
            Number::Float(_) => out.push(side_byte(Ordering::Equal)),
            Number::Integer(value) if value.unsigned_abs() <= 1 << 53 => out.push(side_byte(Ordering::Equal)),
            Number::Integer(value) => write_remainder(&BigDecimal::from(*value), nearest, out),
            Number::Exact(value) => write_remainder(value, nearest, out),
        }
    }
}

fn side_byte(side: Ordering) -> u8 {
    (side as i8 + 1) as u8
}

fn write_remainder(exact: &BigDecimal, nearest: f64, out: &mut Vec<u8>) {
    let digits = ordered_digits(exact);
    let side = match BigDecimal::try_from(nearest) {
        Ok(nearest) => digits.cmp(&ordered_digits(&nearest)),
        Err(_) if nearest > 0.0 => Ordering::Less,
        Err(_) => Ordering::Greater,
    };
    out.push(side_byte(side));
    if side != Ordering::Equal {
        out.extend_from_slice(&digits);
    }
}

/// The sign, the position of the first digit, and the digits without trailing zeros.
fn ordered_digits(value: &BigDecimal) -> Vec<u8> {
    let (unscaled, scale) = value.as_bigint_and_scale();
    if unscaled.sign() == Sign::NoSign {
        return vec![1];
    }
    let digits = unscaled.magnitude().to_string();
    let exponent = (digits.len() as i64).saturating_sub(scale);
    let mut bytes = vec![2];
    bytes.extend_from_slice(&(exponent as u64 ^ 1 << 63).to_be_bytes());
    bytes.extend_from_slice(digits.trim_end_matches('0').as_bytes());
    bytes.push(0);
    if unscaled.sign() == Sign::Minus {
        bytes.iter_mut().for_each(|byte| *byte = !*byte);
        bytes[0] = 0;
    }
    bytes
}

#[inline]
pub(super) fn write_ordered(number: ValueRef<'_>, out: &mut Vec<u8>) {
    Number::of(number).expect("the caller matched a number").write_ordered(out);
}

/// Compares by exact value; nothing unless both are numbers.
#[inline]
pub fn compare_numbers(left: ValueRef<'_>, right: ValueRef<'_>) -> Option<Ordering> {
    let (left, right) = (Number::of(left)?, Number::of(right)?);
    if let (Number::Integer(left), Number::Integer(right)) = (&left, &right) {
        return Some(left.cmp(right));
    }
    let nearest = left.nearest_float();
    let both_are_floats = [&left, &right].iter().all(|number| match number {
        Number::Integer(value) => value.unsigned_abs() <= 1 << 53,
        Number::Float(_) => true,
        Number::Exact(_) => false,
    });
    match nearest.partial_cmp(&right.nearest_float()) {
        Some(order) if order != Ordering::Equal || both_are_floats => Some(order),
        _ => {
            let (mut left_bytes, mut right_bytes) = (Vec::new(), Vec::new());
            left.write_ordered(&mut left_bytes);
            right.write_ordered(&mut right_bytes);
            Some(left_bytes.cmp(&right_bytes))
        }
    }
}

impl ValueRef<'_> {
    /// The nearest `f64` to a number of any width.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        Number::of(self).map(|number| number.nearest_float())
    }

    /// A number of any width, if it is whole and fits.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match Number::of(self)? {
            Number::Integer(value) => Some(value),
            Number::Float(value) => (value as i64 as f64 == value && value < i64::MAX as f64).then_some(value as i64),
            Number::Exact(value) => {
                // Checking the size first spares an extreme exponent from being multiplied out.
                let magnitude = self.as_f64()?.abs();
                let whole = match magnitude {
                    0.0..0.5 => 0,
                    ..1e19 => bigdecimal::ToPrimitive::to_i64(&value)?,
                    _ => return None,
                };
                (compare_numbers(self, ValueRef::I64(whole))? == Ordering::Equal).then_some(whole)
            }
        }
    }
}
