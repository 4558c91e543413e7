//! Arithmetic on `f64`, and the exact `Int` functions, which are undefined on overflow.

use std::f64::consts::PI;

use orrery_core::value::Value;

use super::{Arguments, Function, simple};

pub const FUNCTIONS: &[Function] = &[
    simple("ABS", 1..=1, |a| float(a, f64::abs)),
    simple("ACOS", 1..=1, |a| float(a, f64::acos)),
    simple("ASIN", 1..=1, |a| float(a, f64::asin)),
    simple("ATAN", 1..=1, |a| float(a, f64::atan)),
    simple("ATN2", 2..=2, |a| Some(a.number(0)?.atan2(a.number(1)?).into())),
    simple("CEILING", 1..=1, |a| float(a, f64::ceil)),
    simple("COS", 1..=1, |a| float(a, f64::cos)),
    simple("COT", 1..=1, |a| float(a, |x| x.tan().recip())),
    simple("DEGREES", 1..=1, |a| float(a, f64::to_degrees)),
    simple("EXP", 1..=1, |a| float(a, f64::exp)),
    simple("FLOOR", 1..=1, |a| float(a, f64::floor)),
    simple("LOG", 1..=2, |a| Some((a.number(0)?.ln() / a.or(1, |a, at| a.number(at).map(f64::ln), 1.0)?).into())),
    simple("LOG10", 1..=1, |a| float(a, f64::log10)),
    simple("NumberBin", 1..=2, number_bin),
    simple("PI", 0..=0, |_| Some(PI.into())),
    simple("POWER", 2..=2, |a| Some(a.number(0)?.powf(a.number(1)?).into())),
    simple("RADIANS", 1..=1, |a| float(a, f64::to_radians)),
    simple("RAND", 0..=0, |_| Some(rand::random::<f64>().into())),
    simple("ROUND", 1..=2, round),
    simple("SIGN", 1..=1, |a| float(a, |x| if x == 0.0 { 0.0 } else { x.signum() })),
    simple("SIN", 1..=1, |a| float(a, f64::sin)),
    simple("SQRT", 1..=1, |a| float(a, f64::sqrt)),
    simple("SQUARE", 1..=1, |a| float(a, |x| x * x)),
    simple("TAN", 1..=1, |a| float(a, f64::tan)),
    simple("TRUNC", 1..=1, |a| float(a, f64::trunc)),
    simple("IntAdd", 2..=2, |a| whole(a, i64::checked_add)),
    simple("IntSub", 2..=2, |a| whole(a, i64::checked_sub)),
    simple("IntMul", 2..=2, |a| whole(a, i64::checked_mul)),
    simple("IntDiv", 2..=2, |a| whole(a, i64::checked_div)),
    simple("IntMod", 2..=2, |a| whole(a, i64::checked_rem)),
    simple("IntBitAnd", 2..=2, |a| whole(a, |x, y| Some(x & y))),
    simple("IntBitOr", 2..=2, |a| whole(a, |x, y| Some(x | y))),
    simple("IntBitXor", 2..=2, |a| whole(a, |x, y| Some(x ^ y))),
    simple("IntBitNot", 1..=1, |a| Some((!a.integer(0)?).into())),
    simple("IntBitLeftShift", 2..=2, |a| whole(a, |x, by| x.checked_shl(by.try_into().ok()?))),
    simple("IntBitRightShift", 2..=2, |a| whole(a, |x, by| x.checked_shr(by.try_into().ok()?))),
];

fn float(arguments: Arguments<'_>, function: fn(f64) -> f64) -> Option<Value> {
    Some(function(arguments.number(0)?).into())
}

fn whole(arguments: Arguments<'_>, function: fn(i64, i64) -> Option<i64>) -> Option<Value> {
    function(arguments.integer(0)?, arguments.integer(1)?).map(Value::I64)
}

fn round(arguments: Arguments<'_>) -> Option<Value> {
    let scale = 10f64.powi(arguments.or(1, Arguments::integer, 0)?.clamp(-300, 300) as i32);
    let number = arguments.number(0)?;
    Some(Some((number * scale).round() / scale).filter(|rounded| rounded.is_finite()).unwrap_or(number).into())
}

fn number_bin(arguments: Arguments<'_>) -> Option<Value> {
    let size = arguments.or(1, Arguments::number, 1.0).filter(|size| *size != 0.0)?;
    let bins = (arguments.number(0)? / size).floor();
    // Dividing by 10 is exact where multiplying by 0.1 is not.
    let per_unit = size.recip();
    Some(if per_unit.fract() == 0.0 { bins / per_unit } else { bins * size }.into())
}
