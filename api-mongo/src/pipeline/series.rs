//! The window functions that treat a partition as a series of measurements.

use orrery_core::value::Value;

use crate::error::{Result, bail};
use crate::language::decimal::Decimal;
use crate::language::number::{Number, Sum};
use crate::language::types::{AsBson, Bson};

/// A position on the sort field, and the value there.
pub type Point = (Number, Number);

pub fn carry_forward(mut values: Vec<Value>) -> Vec<Value> {
    for row in 1..values.len() {
        if values[row].bson().is_nullish() {
            values[row] = values[row - 1].clone();
        }
    }
    values
}

fn coordinate(value: &Value) -> Option<Number> {
    if let Bson::Date(millis) = value.bson() { Some(Number::Long(millis)) } else { value.bson().number() }
}

/// Fills each gap along the straight line between the values on either side of it.
pub fn interpolate(axis: &[Value], mut values: Vec<Value>) -> Result<Vec<Value>> {
    let Some(axis) = axis.iter().map(coordinate).collect::<Option<Vec<_>>>() else {
        bail!(TypeMismatch, "Value of the sortBy field must be numeric or a date");
    };
    if axis.array_windows().any(|[left, right]| left.minus(*right).is_zero()) {
        bail!(6050106, "There can be no repeated values in the sort field");
    }
    let mut previous: Option<(usize, Number)> = None;
    for row in 0..values.len() {
        let value = match values[row].bson() {
            value if value.is_nullish() => continue,
            value if let Some(number) = value.number() => number,
            value => bail!(TypeMismatch, "Value to be filled must be numeric or null, but found {}", value.kind()),
        };
        if let Some((start, from)) = previous.replace((row, value)) {
            let slope = value.minus(from).divided_by(axis[row].minus(axis[start]));
            (start + 1..row).for_each(|gap| values[gap] = slope.times(axis[gap].minus(axis[start])).plus(from).into());
        }
    }
    Ok(values)
}

/// It is computed in decimals, and shown as one only if an input was.
pub fn moving_average(values: &[Value], alpha: Number) -> Vec<Value> {
    let (alpha, mut average, mut is_decimal) = (alpha.to_decimal(), None::<Decimal>, false);
    let mut next = |value: &Value| {
        if let Some(number) = value.bson().number() {
            is_decimal |= number.is_decimal();
            let blend = |old: Decimal| number.to_decimal().times(alpha).plus(old.times(Decimal::from(1).minus(alpha)));
            average = Some(average.map_or(number.to_decimal(), blend));
        }
        average.map_or(Value::Null, |average| if is_decimal { average.into() } else { average.to_f64().into() })
    };
    values.iter().map(&mut next).collect()
}

pub fn points(axis: &[Value], values: &[Value], unit_millis: Option<i64>) -> Result<Vec<Point>> {
    let point = |(at, value): (&Value, &Value)| match (coordinate(at), coordinate(value)) {
        _ if matches!(at, Value::Instant(_)) != unit_millis.is_some() => {
            bail!(5624900, "The sortBy field must be a Date if there is a 'unit', and a number if there is none")
        }
        (Some(at), Some(value)) => Ok((at, value)),
        _ => bail!(5624903, "The input and the sortBy field must be numbers or dates"),
    };
    axis.iter().zip(values).map(point).collect()
}

fn in_units(length: Number, unit_millis: Option<i64>) -> Number {
    unit_millis.map_or(length, |millis| length.divided_by(Number::Long(millis)))
}

pub fn derivative(points: &[Point], unit_millis: Option<i64>) -> Value {
    match points {
        [first, .., last] if !last.0.minus(first.0).is_zero() => {
            last.1.minus(first.1).divided_by(in_units(last.0.minus(first.0), unit_millis)).into()
        }
        _ => Value::Null,
    }
}

/// By the trapezoidal rule.
pub fn integral(points: &[Point], unit_millis: Option<i64>) -> Value {
    let mut area = Sum::default();
    for [left, right] in points.array_windows() {
        area.add(left.1.plus(right.1).times(right.0.minus(left.0)).divided_by(Number::Int(2)));
    }
    if points.is_empty() { Value::Null } else { in_units(area.total(), unit_millis).into() }
}

/// Pairs that are not two numbers are left out.
pub fn covariance(pairs: &[Value], sample: bool) -> Value {
    let numbers = |pair: &Value| {
        let pair = pair.view().as_sequence()?;
        pair.get(0)?.as_f64().zip(pair.get(1)?.as_f64())
    };
    let (mut count, mut mean_x, mut mean_y, mut products) = (0.0, 0.0, 0.0, 0.0);
    for (x, y) in pairs.iter().filter_map(numbers) {
        count += 1.0;
        let distance = x - mean_x;
        mean_x += distance / count;
        mean_y += (y - mean_y) / count;
        products += distance * (y - mean_y);
    }
    let freedom = count - f64::from(sample);
    if freedom > 0.0 { (products / freedom).into() } else { Value::Null }
}
