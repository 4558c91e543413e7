//! The operators, on defined, plain values. An operand of the wrong type makes the result undefined.

use orrery_core::query::Comparison;
use orrery_core::value::{Text, Value, ValueRef};

use super::ast::{Binary, Unary};
use super::compare::{equals, order};

pub fn unary(operator: Unary, operand: ValueRef<'_>) -> Option<Value> {
    Some(match (operator, operand) {
        (Unary::Not, _) => (!operand.as_bool()?).into(),
        (Unary::Minus, ValueRef::I64(whole)) if whole != i64::MIN => (-whole).into(),
        (Unary::Minus, _) => (-operand.as_f64()?).into(),
        (Unary::Plus, _) => operand.is_number().then(|| operand.to_value())?,
        (Unary::Complement, _) => (!bits(operand)?).into(),
    })
}

#[inline]
pub fn comparison(operator: Comparison, left: ValueRef<'_>, right: ValueRef<'_>) -> Option<bool> {
    match operator {
        Comparison::Equal => equals(left, right),
        Comparison::NotEqual => equals(left, right).map(|equal| !equal),
        _ => order(left, right).map(|order| operator.accepts(order)),
    }
}

pub fn binary(operator: Binary, left: ValueRef<'_>, right: ValueRef<'_>) -> Option<Value> {
    Some(match operator {
        Binary::Add => (left.as_f64()? + right.as_f64()?).into(),
        Binary::Subtract => (left.as_f64()? - right.as_f64()?).into(),
        Binary::Multiply => (left.as_f64()? * right.as_f64()?).into(),
        Binary::Divide => (left.as_f64()? / right.as_f64()?).into(),
        Binary::Remainder => (left.as_f64()? % right.as_f64()?).into(),
        Binary::BitAnd => (bits(left)? & bits(right)?).into(),
        Binary::BitOr => (bits(left)? | bits(right)?).into(),
        Binary::BitXor => (bits(left)? ^ bits(right)?).into(),
        Binary::ShiftLeft => bits(left)?.wrapping_shl(bits(right)? as u32).into(),
        Binary::ShiftRight => bits(left)?.wrapping_shr(bits(right)? as u32).into(),
        Binary::ShiftRightUnsigned => i64::from((bits(left)? as u32).wrapping_shr(bits(right)? as u32)).into(),
        Binary::Concatenate => Text::from_iter([left.as_str()?, right.as_str()?]).into(),
        Binary::Coalesce => left.to_value(),
        Binary::Compare(operator) => comparison(operator, left, right)?.into(),
    })
}

/// Bitwise operators see the low 32 bits of a number's whole part, as JavaScript's do.
fn bits(number: ValueRef<'_>) -> Option<i32> {
    Some((number.as_f64()? % 2f64.powi(32)) as i64 as i32)
}
