//! The six comparisons that every language has. How two values stand to each other is the language's own affair.

use std::cmp::Ordering;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::Interval;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub const ALL: [Comparison; 6] = {
        use Comparison::*;
        [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]
    };

    /// As the languages of SQL's family write it.
    pub fn symbol(self) -> &'static str {
        match self {
            Comparison::Equal => "=",
            Comparison::NotEqual => "!=",
            Comparison::Less => "<",
            Comparison::LessOrEqual => "<=",
            Comparison::Greater => ">",
            Comparison::GreaterOrEqual => ">=",
        }
    }

    /// Whether it holds between values that stand in this order.
    #[inline]
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }

    /// With its sides exchanged.
    pub fn mirrored(self) -> Comparison {
        match self {
            Comparison::Less => Comparison::Greater,
            Comparison::LessOrEqual => Comparison::GreaterOrEqual,
            Comparison::Greater => Comparison::Less,
            Comparison::GreaterOrEqual => Comparison::LessOrEqual,
            symmetric => symmetric,
        }
    }

    /// The values of the operand's class for which it holds.
    pub fn intervals(self, operand: Value) -> Vec<Interval> {
        let below = |value| Interval::Range(Unbounded, Excluded(value));
        let above = |value| Interval::Range(Excluded(value), Unbounded);
        match self {
            Comparison::Equal => vec![Interval::Equal(operand)],
            Comparison::NotEqual => vec![below(operand.clone()), above(operand)],
            Comparison::Less => vec![below(operand)],
            Comparison::LessOrEqual => vec![Interval::Range(Unbounded, Included(operand))],
            Comparison::Greater => vec![above(operand)],
            Comparison::GreaterOrEqual => vec![Interval::Range(Included(operand), Unbounded)],
        }
    }
}
