//! Arithmetic across BSON's four number types. A result takes the widest type of its operands, and an integer that
//! overflows widens: from int to long, and from long to double.

use std::fmt;

use orrery_core::value::{Value, ValueRef};

use super::decimal::Decimal;

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal([u8; 16]),
}

/// Two numbers, converted to the wider of their types.
pub enum Pair {
    Ints(i64, i64),
    Longs(i64, i64),
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Number {
    pub fn narrowest(whole: i64) -> Number {
        i32::try_from(whole).map_or(Number::Long(whole), Number::Int)
    }

    pub fn view(self) -> ValueRef<'static> {
        match self {
            Number::Int(number) => ValueRef::I32(number),
            Number::Long(number) => ValueRef::I64(number),
            Number::Double(number) => ValueRef::F64(number),
            Number::Decimal(bytes) => ValueRef::Decimal128(bytes),
        }
    }

    /// The value of an int or a long.
    pub fn integer(self) -> Option<i64> {
        match self {
            Number::Int(number) => Some(number.into()),
            Number::Long(number) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Int(number) => number.into(),
            Number::Long(number) => number as f64,
            Number::Double(number) => number,
            Number::Decimal(bytes) => Decimal::from_bytes(bytes).to_f64(),
        }
    }

    pub fn to_decimal(self) -> Decimal {
        match self {
            Number::Int(number) => i64::from(number).into(),
            Number::Long(number) => number.into(),
            Number::Double(number) => Decimal::from_f64(number),
            Number::Decimal(bytes) => Decimal::from_bytes(bytes),
        }
    }

    /// Drops the fraction; nothing if the rest does not fit.
    pub fn truncated(self) -> Option<i64> {
        match self {
            Number::Double(number) => ValueRef::F64(number.trunc()).as_i64(),
            Number::Decimal(_) => self.to_decimal().round_to(0, dec::Rounding::Down).to_i64(),
            _ => self.integer(),
        }
    }

    pub fn is_decimal(self) -> bool {
        matches!(self, Number::Decimal(_))
    }

    pub fn is_zero(self) -> bool {
        if self.is_decimal() { self.to_decimal().is_zero() } else { self.to_f64() == 0.0 }
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        self.to_f64().is_nan()
    }

    #[inline]
    pub fn pair(self, other: Number) -> Pair {
        match (self, other) {
            (Number::Int(left), Number::Int(right)) => Pair::Ints(left.into(), right.into()),
            _ if let (Some(left), Some(right)) = (self.integer(), other.integer()) => Pair::Longs(left, right),
            _ if self.is_decimal() || other.is_decimal() => Pair::Decimals(self.to_decimal(), other.to_decimal()),
            _ => Pair::Doubles(self.to_f64(), other.to_f64()),
        }
    }

    #[inline]
    fn combine(
        self,
        other: Number,
        whole: fn(i64, i64) -> Option<i64>,
        double: fn(f64, f64) -> f64,
        decimal: fn(Decimal, Decimal) -> Decimal,
    ) -> Number {
        match self.pair(other) {
            Pair::Ints(left, right) if let Some(result) = whole(left, right) => Number::narrowest(result),
            Pair::Longs(left, right) if let Some(result) = whole(left, right) => Number::Long(result),
            Pair::Decimals(left, right) => decimal(left, right).into(),
            _ => Number::Double(double(self.to_f64(), other.to_f64())),
        }
    }

    pub fn plus(self, other: Number) -> Number {
        self.combine(other, i64::checked_add, |left, right| left + right, Decimal::plus)
    }

    pub fn minus(self, other: Number) -> Number {
        self.combine(other, i64::checked_sub, |left, right| left - right, Decimal::minus)
    }

    pub fn times(self, other: Number) -> Number {
        self.combine(other, i64::checked_mul, |left, right| left * right, Decimal::times)
    }

    pub fn remainder(self, other: Number) -> Number {
        let whole = |left: i64, right| (right != 0).then(|| left.wrapping_rem(right));
        self.combine(other, whole, |left, right| left % right, Decimal::remainder)
    }

    pub fn divided_by(self, other: Number) -> Number {
        self.combine(other, |_, _| None, |left, right| left / right, Decimal::divided_by)
    }
}

impl From<Decimal> for Number {
    fn from(decimal: Decimal) -> Number {
        Number::Decimal(decimal.to_bytes())
    }
}

impl From<Decimal> for Value {
    fn from(decimal: Decimal) -> Value {
        Value::Decimal128(decimal.to_bytes())
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Value {
        number.view().to_value()
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Number::Int(number) => number.fmt(formatter),
            Number::Long(number) => number.fmt(formatter),
            Number::Double(number) => number.fmt(formatter),
            Number::Decimal(_) => self.to_decimal().fmt(formatter),
        }
    }
}

/// A total that loses nothing on the way: integers are exact, and doubles carry their rounding error along.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    whole: i128,
    has_long: bool,
    /// The rounded sum of the doubles, and what the rounding lost.
    double: Option<(f64, f64)>,
    decimal: Option<Box<Decimal>>,
}

fn add_compensated((sum, lost): (f64, f64), addend: f64) -> (f64, f64) {
    let rounded = sum + addend;
    if !rounded.is_finite() {
        return (rounded, 0.0);
    }
    let absorbed = rounded - sum;
    (rounded, lost + ((sum - (rounded - absorbed)) + (addend - absorbed)))
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        match number {
            Number::Int(number) => self.whole += i128::from(number),
            Number::Long(number) => (self.whole, self.has_long) = (self.whole + i128::from(number), true),
            Number::Double(number) => self.double = Some(add_compensated(self.double.unwrap_or_default(), number)),
            Number::Decimal(_) => {
                let total = self.decimal.get_or_insert_with(|| Box::new(0.into()));
                **total = total.plus(number.to_decimal());
            }
        }
    }

    pub fn total(&self) -> Number {
        let nearest = self.whole as f64;
        let parts = [nearest, (self.whole - nearest as i128) as f64];
        let (sum, lost) = parts.into_iter().fold(self.double.unwrap_or_default(), add_compensated);
        match (&self.decimal, self.double, i64::try_from(self.whole)) {
            (Some(decimal), None, Ok(whole)) => decimal.plus(whole.into()).into(),
            (Some(decimal), ..) => {
                decimal.plus(Decimal::from_f64_exactly(sum).plus(Decimal::from_f64_exactly(lost))).into()
            }
            (None, None, Ok(whole)) if self.has_long => Number::Long(whole),
            (None, None, Ok(whole)) => Number::narrowest(whole),
            (None, ..) => Number::Double(sum + lost),
        }
    }
}
