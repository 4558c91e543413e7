//! Arithmetic.

use super::{Body, Call, Functions, Scalar};
use crate::error::{Result, require, unsupported};
use crate::types::Type::{Float4, Float8, Int2, Int4, Int8};
use crate::types::cast::{float, float_out_of_range, integer};
use crate::types::numeric::{self, division_by_zero};
use crate::types::{Datum, Type};

const NUMERIC: Type = Type::Numeric;

pub(super) fn define(all: &mut Functions) {
    integers(all);
    floats(all);
    numerics(all);
    for of in [Int2, Int4, Int8, Float4, Float8, NUMERIC] {
        all.add("+", &[of], of, |call| Ok(call[0].clone()));
    }
}

fn divisor(call: &Call<'_>) -> Result<i64> {
    Some(call[1].int()).filter(|divisor| *divisor != 0).ok_or_else(division_by_zero)
}

/// The low bits of a value, as its type holds them.
fn wrapped(value: i64, of: Type) -> Result<Datum> {
    let spare = 64 - 8 * of.size();
    Ok((value << spare >> spare).into())
}

fn shift(call: &Call<'_>) -> i64 {
    call[1].int() & if call.result == Int8 { 63 } else { 31 }
}

fn integers(all: &mut Functions) {
    for of in [Int2, Int4, Int8] {
        let mut binary = |name, body: Scalar| _ = all.add(name, &[of, of], of, body);
        binary("+", |call| integer(call[0].int().checked_add(call[1].int()), call.result));
        binary("-", |call| integer(call[0].int().checked_sub(call[1].int()), call.result));
        binary("*", |call| integer(call[0].int().checked_mul(call[1].int()), call.result));
        binary("/", |call| integer(call[0].int().checked_div(divisor(call)?), call.result));
        for name in ["%", "mod"] {
            binary(name, |call| Ok(call[0].int().wrapping_rem(divisor(call)?).into()));
        }
        binary("&", |call| Ok((call[0].int() & call[1].int()).into()));
        binary("|", |call| Ok((call[0].int() | call[1].int()).into()));
        binary("#", |call| Ok((call[0].int() ^ call[1].int()).into()));
        all.add("<<", &[of, Int4], of, |call| wrapped(call[0].int() << shift(call), call.result));
        all.add(">>", &[of, Int4], of, |call| wrapped(call[0].int() >> shift(call), call.result));
        all.add("~", &[of], of, |call| Ok((!call[0].int()).into()));
        all.add("-", &[of], of, |call| integer(call[0].int().checked_neg(), call.result));
        all.add("abs", &[of], of, |call| integer(call[0].int().checked_abs(), call.result));
    }
    for parameters in [&[Int4, Int4][..], &[Int4, Int4, Int4], &[Int8, Int8], &[Int8, Int8, Int8]] {
        let series = Body::Set(|call| {
            let (last, step) = (call[1].int(), call.get(2).map_or(1, Datum::int));
            require!(step != 0, INVALID_PARAMETER, "step size cannot equal zero");
            let values = std::iter::successors(Some(call[0].int()), move |value| value.checked_add(step));
            let values = values.take_while(move |value| if step > 0 { *value <= last } else { *value >= last });
            Ok(Box::new(values.map(|value| Ok(value.into()))))
        });
        all.define("generate_series", parameters, parameters[0], series);
    }
}

/// A result that is infinite, or with `may_vanish` zero, although its arguments are not, is an error.
fn checked(call: &Call<'_>, value: f64, may_vanish: bool) -> Result<Datum> {
    let is_ordinary = |argument: &Datum| argument.float().is_finite();
    match () {
        _ if value.is_infinite() && call.iter().all(is_ordinary) => Err(float_out_of_range("overflow")),
        _ if value == 0.0 && may_vanish && call.iter().all(|it| is_ordinary(it) && it.float() != 0.0) => {
            Err(float_out_of_range("underflow"))
        }
        _ => float(value, call.result),
    }
}

fn logarithm(call: &Call<'_>, logarithm: fn(f64) -> f64) -> Result<Datum> {
    let value = call[0].float();
    require!(value != 0.0, INVALID_LOGARITHM, "cannot take logarithm of zero");
    require!(value > 0.0 || value.is_nan(), INVALID_LOGARITHM, "cannot take logarithm of a negative number");
    Ok(logarithm(value).into())
}

fn angle(call: &Call<'_>, function: fn(f64) -> f64) -> Result<Datum> {
    let value = function(call[0].float());
    require!(!value.is_nan() || call[0].float().is_nan(), NUMERIC_OUT_OF_RANGE, "input is out of range");
    Ok(value.into())
}

fn floats(all: &mut Functions) {
    for (left, right) in [(Float4, Float4), (Float4, Float8), (Float8, Float4), (Float8, Float8)] {
        let result = if left == right { left } else { Float8 };
        let mut binary = |name, body: Scalar| _ = all.add(name, &[left, right], result, body);
        binary("+", |call| checked(call, call[0].float() + call[1].float(), false));
        binary("-", |call| checked(call, call[0].float() - call[1].float(), false));
        binary("*", |call| checked(call, call[0].float() * call[1].float(), true));
        binary("/", |call| match call[1].float() {
            0.0 if !call[0].float().is_nan() => Err(division_by_zero()),
            divisor => checked(call, call[0].float() / divisor, true),
        });
    }
    for of in [Float4, Float8] {
        all.add("-", &[of], of, |call| Ok((-call[0].float()).into()));
        all.add("abs", &[of], of, |call| Ok(call[0].float().abs().into()));
    }
    for name in ["^", "power", "pow"] {
        all.add(name, &[Float8, Float8], Float8, |call| {
            let (base, exponent) = (call[0].float(), call[1].float());
            require!(!(base == 0.0 && exponent < 0.0), INVALID_POWER, "zero raised to a negative power is undefined");
            let is_complex = base < 0.0 && exponent.floor() != exponent && !exponent.is_nan();
            require!(
                !is_complex,
                INVALID_POWER,
                "a negative number raised to a non-integer power yields a complex result"
            );
            checked(call, base.powf(exponent), true)
        });
    }
    all.add("atan2", &[Float8, Float8], Float8, |call| Ok(call[0].float().atan2(call[1].float()).into()));
    all.add("pi", &[], Float8, |_| Ok(std::f64::consts::PI.into()));
    all.add("random", &[], Float8, |_| Ok(rand::random::<f64>().into())).volatile();
    let mut unary = |name, body: Scalar| _ = all.add(name, &[Float8], Float8, body);
    unary("ceil", |call| Ok(call[0].float().ceil().into()));
    unary("ceiling", |call| Ok(call[0].float().ceil().into()));
    unary("floor", |call| Ok(call[0].float().floor().into()));
    unary("round", |call| Ok(call[0].float().round_ties_even().into()));
    unary("trunc", |call| Ok(call[0].float().trunc().into()));
    unary("sign", |call| Ok(f64::from(i8::from(call[0].float() > 0.0) - i8::from(call[0].float() < 0.0)).into()));
    unary("exp", |call| checked(call, call[0].float().exp(), true));
    unary("ln", |call| logarithm(call, f64::ln));
    unary("log", |call| logarithm(call, f64::log10));
    unary("log10", |call| logarithm(call, f64::log10));
    unary("sin", |call| angle(call, f64::sin));
    unary("cos", |call| angle(call, f64::cos));
    unary("tan", |call| angle(call, f64::tan));
    unary("asin", |call| angle(call, f64::asin));
    unary("acos", |call| angle(call, f64::acos));
    unary("atan", |call| angle(call, f64::atan));
    unary("radians", |call| checked(call, call[0].float() * 1f64.to_radians(), true));
    unary("degrees", |call| checked(call, call[0].float() / 1f64.to_radians(), true));
    unary("sqrt", |call| {
        let value = call[0].float();
        require!(value >= 0.0 || value.is_nan(), INVALID_POWER, "cannot take square root of a negative number");
        Ok(value.sqrt().into())
    });
}

fn numerics(all: &mut Functions) {
    let mut binary = |name, body: Scalar| _ = all.add(name, &[NUMERIC, NUMERIC], NUMERIC, body);
    binary("+", |call| Ok(call[0].numeric().add(call[1].numeric())?.into()));
    binary("-", |call| Ok(call[0].numeric().add(&call[1].numeric().negate())?.into()));
    binary("*", |call| Ok(call[0].numeric().multiply(call[1].numeric())?.into()));
    binary("/", |call| Ok(call[0].numeric().divide(call[1].numeric())?.into()));
    binary("div", |call| Ok(call[0].numeric().divide_whole(call[1].numeric())?.0.into()));
    binary("log", |_| unsupported!("the logarithm of a numeric (cast it to double precision)"));
    for name in ["%", "mod"] {
        binary(name, |call| Ok(call[0].numeric().divide_whole(call[1].numeric())?.1.into()));
    }
    for name in ["^", "power", "pow"] {
        binary(name, |call| Ok(call[0].numeric().power(call[1].numeric())?.into()));
    }
    for parameters in [&[NUMERIC][..], &[NUMERIC, Int4]] {
        all.add("round", parameters, NUMERIC, |call| {
            Ok(call[0].numeric().round(call.get(1).map_or(0, Datum::int)).into())
        });
        all.add("trunc", parameters, NUMERIC, |call| {
            Ok(call[0].numeric().truncate(call.get(1).map_or(0, Datum::int)).into())
        });
    }
    all.add("scale", &[NUMERIC], Int4, |call| Ok(call[0].numeric().scale().into()));
    let mut unary = |name, body: Scalar| _ = all.add(name, &[NUMERIC], NUMERIC, body);
    unary("-", |call| Ok(call[0].numeric().negate().into()));
    unary("abs", |call| Ok(call[0].numeric().abs().into()));
    unary("floor", |call| Ok(call[0].numeric().floor().into()));
    unary("sign", |call| Ok(numeric::Numeric::whole(call[0].numeric().sign()).into()));
    unary("sqrt", |call| Ok(call[0].numeric().square_root()?.into()));
    unary("trim_scale", |call| Ok(call[0].numeric().trimmed().into()));
    for name in ["ceil", "ceiling"] {
        unary(name, |call| Ok(call[0].numeric().negate().floor().negate().into()));
    }
    for name in ["exp", "ln", "log", "log10"] {
        unary(name, |_| unsupported!("the logarithm or exponential of a numeric (cast it to double precision)"));
    }
}
