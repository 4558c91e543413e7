use super::{BigDecimal, BigInt};

const EXPONENT_BIAS: i64 = 6176;
const COEFFICIENT_BITS: u32 = 113;
const COEFFICIENT_LIMIT: u128 = 10u128.pow(34);

/// The meaning of the bytes in [`super::Value::Decimal128`].
#[derive(Clone, Debug, PartialEq)]
pub enum Decimal128 {
    NaN,
    Infinite { negative: bool },
    Finite(BigDecimal),
}

impl Decimal128 {
    pub fn from_bytes(bytes: [u8; 16]) -> Decimal128 {
        let bits = u128::from_le_bytes(bytes);
        let negative = bits >> 127 == 1;
        let (exponent, coefficient) = match (bits >> 122) & 0x1f {
            0x1f => return Decimal128::NaN,
            0x1e => return Decimal128::Infinite { negative },
            0x18.. => ((bits >> 111) & 0x3fff, 0),
            _ => ((bits >> COEFFICIENT_BITS) & 0x3fff, bits & ((1 << COEFFICIENT_BITS) - 1)),
        };
        // The standard reads a coefficient of more than 34 digits as zero.
        let magnitude = BigInt::from(if coefficient < COEFFICIENT_LIMIT { coefficient } else { 0 });
        let unscaled = if negative { -magnitude } else { magnitude };
        Decimal128::Finite(BigDecimal::new(unscaled, EXPONENT_BIAS - exponent as i64))
    }
}
