//! Aggregates, over the rows of a group or the elements of a collection.

use bigdecimal::RoundingMode;
use orrery_core::schema::ColumnType;
use orrery_core::value::{BigDecimal, Value, ValueRef};

use super::{arithmetic, cast};
use crate::error::{Error, Result, refuse, require};
use crate::language::types::Cql;

#[derive(Clone)]
pub enum Aggregate {
    Count,
    Min(ColumnType),
    Max(ColumnType),
    Sum(ColumnType),
    Average(ColumnType),
}

impl Aggregate {
    pub const NAMES: [&str; 5] = ["count", "min", "max", "sum", "avg"];

    /// The aggregate of that name, if there is one, with its parameter and result types.
    pub fn find(name: &str, argument: Option<&ColumnType>) -> Result<Option<(Aggregate, ColumnType, ColumnType)>> {
        if !Aggregate::NAMES.contains(&name) {
            return Ok(None);
        }
        let Some(argument) = argument.cloned() else {
            refuse!("Cannot infer type of argument in call to function system.{name}: use type casts")
        };
        let aggregate = match name {
            "count" => return Ok(Some((Aggregate::Count, argument, ColumnType::I64))),
            "min" => Aggregate::Min,
            "max" => Aggregate::Max,
            _ => {
                let is_numeric = arithmetic::is_numeric(&argument);
                require!(
                    is_numeric,
                    "Invalid call to function {name}, none of its type signatures match ({})",
                    Cql(&argument)
                );
                if name == "sum" { Aggregate::Sum } else { Aggregate::Average }
            }
        };
        Ok(Some((aggregate(argument.clone()), argument.clone(), argument)))
    }
}

/// An aggregate's state. Nulls are left out.
#[derive(Default)]
pub struct Accumulator {
    count: i64,
    whole_sum: i128,
    float_sum: f64,
    /// What rounding has added to `float_sum`, by Kahan's method.
    float_error: f64,
    /// The sum of big numbers, or the running mean of decimals.
    exact: BigDecimal,
    extreme: Value,
}

impl Accumulator {
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, value: ValueRef<'_>) -> Result<()> {
        if matches!(value, ValueRef::Null) {
            return Ok(());
        }
        self.count += 1;
        match aggregate {
            Aggregate::Count => {}
            Aggregate::Min(order) | Aggregate::Max(order) => {
                let order = order.compare(value, self.extreme.view());
                if self.count == 1 || if matches!(aggregate, Aggregate::Min(_)) { order.is_lt() } else { order.is_gt() }
                {
                    self.extreme = value.into();
                }
            }
            _ if super::is_absent(value) => self.count -= 1,
            Aggregate::Average(ColumnType::Decimal) => {
                let distance = cast::decimal(value).map_err(Error::invalid)? - &self.exact;
                let scale = distance.fractional_digit_count();
                self.exact += arithmetic::divide(&distance, &self.count.into(), scale, RoundingMode::HalfEven);
            }
            Aggregate::Sum(number) | Aggregate::Average(number) => match number {
                ColumnType::F32 | ColumnType::F64 => self.add_float(cast::float(value)),
                ColumnType::BigInt | ColumnType::Decimal => {
                    self.exact += cast::decimal(value).map_err(Error::invalid)?
                }
                _ => self.whole_sum += i128::from(value.as_i64().unwrap_or(0)),
            },
        }
        Ok(())
    }

    fn add_float(&mut self, value: f64) {
        let corrected = value - self.float_error;
        let sum = self.float_sum + corrected;
        self.float_error = if sum.is_finite() { (sum - self.float_sum) - corrected } else { 0.0 };
        self.float_sum = sum;
    }

    pub fn finish(self, aggregate: &Aggregate) -> Value {
        let (number, divisor) = match aggregate {
            Aggregate::Count => return self.count.into(),
            Aggregate::Min(_) | Aggregate::Max(_) => return self.extreme,
            Aggregate::Sum(number) => (number, 1),
            Aggregate::Average(number) => (number, self.count.max(1)),
        };
        let float = (self.float_sum - self.float_error) / divisor as f64;
        match number {
            ColumnType::F32 => Value::F32(float as f32),
            ColumnType::F64 => Value::F64(float),
            ColumnType::Decimal => Value::Decimal(self.exact),
            ColumnType::BigInt => Value::BigInt(self.exact.with_scale(0).into_bigint_and_scale().0 / divisor),
            _ => cast::wrapped(number, (self.whole_sum / i128::from(divisor)) as i64),
        }
    }
}
