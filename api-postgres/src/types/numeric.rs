//! `numeric`: exact decimals that keep their scale, with PostgreSQL's rules for the scale of each result.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::num_bigint::Sign;
use bigdecimal::{Signed, ToPrimitive, Zero};
use orrery_core::value::{BigDecimal, BigInt, Decimal128, Value, ValueRef};

use crate::error::{Error, Field, Result, bail, error, require, unsupported};

const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
/// A quotient or root has this many significant digits at least, and this many decimals at most.
const MIN_SIGNIFICANT_DIGITS: i64 = 16;
const MAX_RESULT_SCALE: i64 = 1000;
/// PostgreSQL counts in groups of four digits, which shows in the scale of quotients.
const GROUP_DIGITS: i64 = 4;

/// `unscaled / 10^scale`, where the scale is never negative.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Numeric {
    unscaled: BigInt,
    scale: i64,
}

fn ten_to(exponent: i64) -> BigInt {
    10u64.checked_pow(exponent as u32).map_or_else(|| BigInt::from(10).pow(exponent as u32), BigInt::from)
}

/// Rounds half away from zero.
fn divide_rounding(dividend: &BigInt, divisor: &BigInt) -> BigInt {
    let quotient = (dividend.magnitude() * 2u32 + divisor.magnitude()) / (divisor.magnitude() * 2u32);
    BigInt::from_biguint(dividend.sign() * divisor.sign(), quotient)
}

fn overflow() -> Error {
    error!(NUMERIC_OUT_OF_RANGE, "value overflows numeric format")
}

pub fn division_by_zero() -> Error {
    error!(DIVISION_BY_ZERO, "division by zero")
}

impl Numeric {
    pub fn whole(value: impl Into<BigInt>) -> Numeric {
        Numeric { unscaled: value.into(), scale: 0 }
    }

    pub fn new(unscaled: BigInt, scale: i64) -> Result<Numeric> {
        let least_digits = (unscaled.bits().saturating_sub(1) as f64 * std::f64::consts::LOG10_2) as i64 + 1;
        if scale > MAX_SCALE || least_digits.saturating_sub(scale) > MAX_WHOLE_DIGITS {
            return Err(overflow());
        }
        Ok(if scale < 0 { Numeric::whole(unscaled * ten_to(-scale)) } else { Numeric { unscaled, scale } })
    }

    pub fn parse(text: &str) -> Result<Numeric> {
        let invalid = || error!(INVALID_TEXT, "invalid input syntax for type numeric: \"{text}\"");
        let trimmed = text.trim_ascii();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        if ["nan", "inf", "infinity"].iter().any(|name| unsigned.eq_ignore_ascii_case(name)) {
            unsupported!("the numeric value {trimmed}");
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        let exponent: i128 = exponent.parse().map_err(|_| invalid())?;
        let count = whole.len() + fraction.len();
        if count == 0 || !digits().all(|digit| digit.is_ascii_digit()) {
            return Err(invalid());
        }
        if count as i64 > MAX_WHOLE_DIGITS + MAX_SCALE || exponent.unsigned_abs() > i32::MAX as u128 {
            return Err(overflow());
        }
        let magnitude = match count {
            ..=18 => digits().fold(0u64, |sum, digit| sum * 10 + u64::from(digit - b'0')).into(),
            _ => BigInt::parse_bytes(&digits().collect::<Vec<u8>>(), 10).ok_or_else(invalid)?,
        };
        let unscaled = if trimmed.starts_with('-') { -magnitude } else { magnitude };
        Numeric::new(unscaled, fraction.len() as i64 - exponent as i64)
    }

    /// Rounded to so many significant digits, as PostgreSQL's cast does.
    pub fn from_float(value: f64, digits: usize) -> Result<Numeric> {
        Ok(Numeric::parse(&format!("{value:.*e}", digits - 1))?.trimmed())
    }

    /// A stored number of any width. A float gives its shortest digits.
    pub fn from_stored(value: ValueRef<'_>) -> Option<Numeric> {
        let (unscaled, scale) = match value {
            ValueRef::Decimal(exact) => exact.get().into_bigint_and_scale(),
            ValueRef::BigInt(whole) => (whole.get(), 0),
            ValueRef::Decimal128(bytes) => match Decimal128::from_bytes(bytes) {
                Decimal128::Finite(exact) => exact.into_bigint_and_scale(),
                _ => return None,
            },
            ValueRef::F32(float) => return Numeric::parse(&format!("{float:e}")).ok(),
            ValueRef::F64(float) => return Numeric::parse(&format!("{float:e}")).ok(),
            _ => (value.as_i64()?.into(), 0),
        };
        Numeric::new(unscaled, scale).ok()
    }

    pub fn to_stored(&self) -> Value {
        Value::Decimal(BigDecimal::new(self.unscaled.clone(), self.scale))
    }

    /// A plain integer if it is written as one, since those are quicker and every API has them.
    pub fn to_narrowest(&self) -> Value {
        let whole = self.unscaled.to_i64().filter(|_| self.scale == 0);
        whole.map_or_else(|| self.to_stored(), |whole| orrery_net::json::integer(whole).to_value())
    }

    pub fn size_bytes(&self) -> usize {
        size_of::<Numeric>() + self.unscaled.bits() as usize / 8
    }

    pub fn scale(&self) -> i64 {
        self.scale
    }

    pub fn sign(&self) -> i64 {
        i64::from(self.unscaled.is_positive()) - i64::from(self.unscaled.is_negative())
    }

    pub fn to_i64(&self) -> Option<i64> {
        self.round(0).unscaled.to_i64()
    }

    pub fn is_whole(&self) -> bool {
        (&self.unscaled % ten_to(self.scale)).is_zero()
    }

    /// Without zeros at the end of its fraction.
    pub fn trimmed(&self) -> Numeric {
        let zeros = self.to_string().bytes().rev().take_while(|digit| *digit == b'0').count() as i64;
        self.truncate((self.scale - zeros).max(0))
    }

    fn at_scale(&self, scale: i64) -> BigInt {
        if scale == self.scale { self.unscaled.clone() } else { &self.unscaled * ten_to(scale - self.scale) }
    }

    pub fn compare(&self, other: &Numeric) -> Ordering {
        match self.scale.cmp(&other.scale) {
            Ordering::Equal => self.unscaled.cmp(&other.unscaled),
            Ordering::Less => self.at_scale(other.scale).cmp(&other.unscaled),
            Ordering::Greater => self.unscaled.cmp(&other.at_scale(self.scale)),
        }
    }

    pub fn negate(&self) -> Numeric {
        Numeric { unscaled: -&self.unscaled, scale: self.scale }
    }

    pub fn abs(&self) -> Numeric {
        Numeric { unscaled: self.unscaled.abs(), scale: self.scale }
    }

    pub fn add(&self, other: &Numeric) -> Result<Numeric> {
        let scale = self.scale.max(other.scale);
        Numeric::new(self.at_scale(scale) + other.at_scale(scale), scale)
    }

    pub fn multiply(&self, other: &Numeric) -> Result<Numeric> {
        let exact = Numeric { unscaled: &self.unscaled * &other.unscaled, scale: self.scale + other.scale };
        let Numeric { unscaled, scale } = if exact.scale > MAX_SCALE { exact.round(MAX_SCALE) } else { exact };
        Numeric::new(unscaled, scale)
    }

    pub fn divide(&self, other: &Numeric) -> Result<Numeric> {
        let ((weight, leading), (other_weight, other_leading)) = (self.leading_group(), other.leading_group());
        let quotient_weight = weight - other_weight - i64::from(leading <= other_leading);
        let scale = (MIN_SIGNIFICANT_DIGITS - quotient_weight * GROUP_DIGITS).max(self.scale).max(other.scale);
        self.divide_to(other, scale.min(MAX_RESULT_SCALE))
    }

    fn divide_to(&self, other: &Numeric, scale: i64) -> Result<Numeric> {
        if other.unscaled.is_zero() {
            return Err(division_by_zero());
        }
        let dividend = &self.unscaled * ten_to(scale + other.scale);
        Numeric::new(divide_rounding(&dividend, &(&other.unscaled * ten_to(self.scale))), scale)
    }

    /// The whole quotient, and the remainder.
    pub fn divide_whole(&self, other: &Numeric) -> Result<(Numeric, Numeric)> {
        if other.unscaled.is_zero() {
            return Err(division_by_zero());
        }
        let scale = self.scale.max(other.scale);
        let (dividend, divisor) = (self.at_scale(scale), other.at_scale(scale));
        Ok((Numeric::new(&dividend / &divisor, 0)?, Numeric { unscaled: dividend % divisor, scale }))
    }

    pub fn square_root(&self) -> Result<Numeric> {
        require!(self.sign() >= 0, INVALID_POWER, "cannot take square root of a negative number");
        let whole_digits = (self.leading_group().0 + 1) * GROUP_DIGITS / 2 - 1;
        Ok(self.square_root_to((MIN_SIGNIFICANT_DIGITS - whole_digits).max(self.scale).min(MAX_RESULT_SCALE)))
    }

    pub fn square_root_to(&self, scale: i64) -> Numeric {
        let finer = scale.max(self.scale) + 1;
        Numeric { unscaled: self.at_scale(2 * finer).sqrt(), scale: finer }.round(scale)
    }

    pub fn power(&self, exponent: &Numeric) -> Result<Numeric> {
        require!(
            self.sign() != 0 || exponent.sign() >= 0,
            INVALID_POWER,
            "zero raised to a negative power is undefined"
        );
        if !exponent.is_whole() {
            require!(
                self.sign() >= 0,
                INVALID_POWER,
                "a negative number raised to a non-integer power yields a complex result"
            );
            unsupported!("a fractional power of a numeric (cast it to double precision)");
        }
        let times = exponent.to_i64().map_or(u64::MAX, i64::unsigned_abs);
        if times.saturating_mul(self.unscaled.bits().max(self.scale as u64).max(1)) > MAX_WHOLE_DIGITS as u64 * 4 {
            unsupported!("so high a power of a numeric");
        }
        let exact = Numeric { unscaled: self.unscaled.pow(times as u32), scale: self.scale * times as i64 };
        let scale = self.scale.clamp(MIN_SIGNIFICANT_DIGITS, MAX_RESULT_SCALE);
        let one = Numeric::whole(1);
        if exponent.sign() < 0 { one.divide_to(&exact, scale) } else { exact.divide_to(&one, scale) }
    }

    /// To so many decimals, which may be fewer than none.
    pub fn round(&self, scale: i64) -> Numeric {
        self.rescale(scale, divide_rounding)
    }

    pub fn truncate(&self, scale: i64) -> Numeric {
        self.rescale(scale, |unscaled, unit| unscaled / unit)
    }

    pub fn floor(&self) -> Numeric {
        self.rescale(0, |unscaled, unit| unscaled / unit - i32::from((unscaled % unit).is_negative()))
    }

    fn rescale(&self, scale: i64, divide: impl Fn(&BigInt, &BigInt) -> BigInt) -> Numeric {
        let scale = scale.clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE);
        if scale >= self.scale {
            return Numeric { unscaled: self.at_scale(scale), scale };
        }
        let unscaled = divide(&self.unscaled, &ten_to(self.scale - scale));
        if scale < 0 { Numeric::whole(unscaled * ten_to(-scale)) } else { Numeric { unscaled, scale } }
    }

    /// As a `numeric(precision, scale)`.
    pub fn fit(&self, precision: i64, scale: i64) -> Result<Numeric> {
        let rounded = self.round(scale);
        if rounded.unscaled.magnitude() >= ten_to(precision - scale.min(0)).magnitude() {
            let bound = if precision == scale { "1".into() } else { format!("10^{}", precision - scale) };
            let detail = format!(
                "A field with precision {precision}, scale {scale} must round to an absolute value less than {bound}."
            );
            return Err(error!(NUMERIC_OUT_OF_RANGE, "numeric field overflow").with(Field::Detail, detail));
        }
        Ok(rounded)
    }

    /// The power of 10,000 of the first group of digits, and the groups, without zeros at either end.
    fn groups(&self) -> (i64, Vec<u16>) {
        if self.unscaled.is_zero() {
            return (0, Vec::new());
        }
        let fraction_groups = (self.scale + GROUP_DIGITS - 1) / GROUP_DIGITS;
        let digits = self.at_scale(fraction_groups * GROUP_DIGITS).magnitude().to_radix_be(10);
        let group = |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + u16::from(*digit));
        let mut groups: Vec<u16> = digits.rchunks(GROUP_DIGITS as usize).rev().map(group).collect();
        let weight = groups.len() as i64 - fraction_groups - 1;
        while groups.pop_if(|last| *last == 0).is_some() {}
        (weight, groups)
    }

    fn leading_group(&self) -> (i64, u16) {
        let (weight, groups) = self.groups();
        (weight, groups.first().copied().unwrap_or(0))
    }

    /// The wire's form: the number of groups, the weight, the sign, the scale and the groups, 16 bits each.
    pub fn write_binary(&self, out: &mut Vec<u8>) {
        let (weight, groups) = self.groups();
        let head = [groups.len() as u16, weight as u16, if self.sign() < 0 { 0x4000 } else { 0 }, self.scale as u16];
        out.extend(head.iter().chain(&groups).flat_map(|word| word.to_be_bytes()));
    }

    pub fn read_binary(bytes: &[u8]) -> Result<Numeric> {
        let words: Vec<u16> = bytes.as_chunks().0.iter().map(|word| u16::from_be_bytes(*word)).collect();
        let [count, weight, sign, scale, ref groups @ ..] = words[..] else {
            bail!(INVALID_BINARY, "invalid external \"numeric\" value");
        };
        if sign >= 0xc000 {
            unsupported!("a numeric that is NaN or infinite");
        }
        let is_valid = groups.len() == usize::from(count) && groups.iter().all(|group| *group < 10_000);
        require!(is_valid && sign & !0x4000 == 0, INVALID_BINARY, "invalid external \"numeric\" value");
        let digits: Vec<u8> = groups.iter().flat_map(|group| [(group / 100) as u8, (group % 100) as u8]).collect();
        let sign = if sign == 0 { Sign::Plus } else { Sign::Minus };
        let unscaled = BigInt::from_radix_be(sign, &digits, 100).unwrap_or_default();
        let decimals = (i64::from(count) - 1 - i64::from(weight as i16)) * GROUP_DIGITS;
        Ok(Numeric::new(unscaled, decimals)?.truncate(scale.into()))
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:0>1$}", self.unscaled.magnitude().to_string(), self.scale as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - self.scale as usize);
        let (sign, point) = (if self.sign() < 0 { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
        write!(formatter, "{sign}{whole}{point}{fraction}")
    }
}
