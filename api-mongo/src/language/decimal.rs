//! IEEE 754 decimal128 arithmetic: 34 digits, with trailing zeros kept.
//!
//! BSON stores the binary-integer form and the `dec` crate computes in its own, so values cross as text.

use std::fmt;

use dec::{Context, Rounding};

type Digits = dec::Decimal<12>;

const PRECISION: usize = 34;
/// MongoDB turns a double into a decimal at the 15 digits that every double holds.
const DOUBLE_PRECISION: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Decimal(Digits);

fn context() -> Context<Digits> {
    let mut context = Context::<Digits>::default();
    context.set_precision(PRECISION).expect("the precision fits twelve units");
    context.set_max_exponent(6144).expect("the exponent is in range");
    context.set_min_exponent(-6143).expect("the exponent is in range");
    context.set_clamp(true);
    context.set_rounding(Rounding::HalfEven);
    context
}

macro_rules! operations {
    (unary: $($unary:ident),*; binary: $($binary:ident => $operation:ident),*) => {
        $(pub fn $unary(mut self) -> Self {
            context().$unary(&mut self.0);
            self
        })*
        $(pub fn $binary(mut self, other: Self) -> Self {
            context().$operation(&mut self.0, &other.0);
            self
        })*
    };
}

impl Decimal {
    operations! {
        unary: abs, exp, ln, log10, sqrt;
        binary: plus => add, minus => sub, times => mul, divided_by => div, remainder => rem, pow => pow
    }

    /// Reads decimal notation, rounding to 34 digits.
    pub fn parse(text: &str) -> Option<Self> {
        context().parse(text).ok().map(Self)
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self::parse(&bson::Decimal128::from_bytes(bytes).to_string()).unwrap_or(Self(Digits::nan()))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        const NAN: u128 = 0x7c << 120;
        self.to_string().parse::<bson::Decimal128>().map_or(NAN.to_le_bytes(), |decimal| decimal.bytes())
    }

    pub fn from_f64(value: f64) -> Self {
        let text = if value == 0.0 { value.to_string() } else { format!("{value:.*e}", DOUBLE_PRECISION - 1) };
        Self::parse(&text).unwrap_or(Self(Digits::nan()))
    }

    /// A double at all 34 digits.
    pub fn from_f64_exactly(value: f64) -> Self {
        let mut exact = Self::parse(&format!("{value:.*e}", PRECISION - 1)).unwrap_or(Self(Digits::nan()));
        exact.0.trim();
        exact
    }

    pub fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// The value, if it is a whole number that fits.
    pub fn to_i64(self) -> Option<i64> {
        let whole = self.round_to(0, Rounding::Down);
        (self.is_finite() && whole == self).then(|| whole.0.to_standard_notation_string().parse().ok())?
    }

    /// Rounds to `places` digits after the point, and pads with zeros to as many.
    pub fn round_to(self, places: i32, rounding: Rounding) -> Self {
        let mut context = context();
        context.set_rounding(rounding);
        let (mut rounded, mut quantum) = (self.0, Digits::from(1));
        quantum.set_exponent(-places);
        context.quantize(&mut rounded, &quantum);
        if rounded.is_nan() { self } else { Self(rounded) }
    }

    /// With zeros added to make all 34 digits.
    pub fn padded(self) -> Self {
        self.plus(Self::parse("0E-6176").expect("it is the finest zero"))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub fn is_nan(self) -> bool {
        self.0.is_nan()
    }

    pub fn is_zero(self) -> bool {
        self.0.is_zero()
    }
}

impl From<i64> for Decimal {
    fn from(value: i64) -> Self {
        Self(Digits::from(value))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_nan() { formatter.write_str("NaN") } else { self.0.fmt(formatter) }
    }
}
