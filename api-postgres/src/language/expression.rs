//! Checked expressions, and their values.

use std::borrow::Cow;
use std::sync::Arc;

use orrery_core::Reader;
pub use orrery_core::query::Comparison;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::functions::Invocation;
use super::plan::Subquery;
use crate::catalog::Schema;
use crate::catalog::sequence::{Drawn, Sequences};
use crate::error::{Result, not_supported};
use crate::execute::subquery::{self, Memo};
use crate::settings::Settings;
use crate::types::cast::{self, Coercion};
use crate::types::{Datum, Modifier, Row, Type};

pub type Assignments = Mutex<std::collections::BTreeMap<(bool, String), String>>;

/// What one run of a statement can see.
pub struct Environment<'a> {
    pub settings: &'a Settings,
    pub schema: &'a Schema,
    /// When the transaction began.
    pub now: i64,
    pub parameters: &'a [Datum],
    pub reader: Option<&'a Reader>,
    pub sequences: Option<&'a Sequences>,
    pub drawn: Option<&'a Drawn>,
    /// What `set_config` has asked for, and whether only for the transaction. It holds from the next statement on.
    pub assignments: Option<&'a Assignments>,
    /// Whether all that is scanned must be unchanged at the commit.
    pub is_serializable: bool,
    pub memo: Mutex<Memo>,
}

impl<'a> Environment<'a> {
    /// The same run, on another reader.
    pub fn reading<'b>(&'b self, reader: Option<&'b Reader>) -> Environment<'b> {
        Environment { reader, memo: Mutex::default(), ..*self }
    }

    pub fn reader(&self) -> Result<&'a Reader> {
        self.reader.ok_or_else(|| not_supported("reading a table in this place"))
    }

    /// For each step of a loop that may be long.
    #[inline]
    pub fn tick(&self) -> Result<()> {
        Ok(self.reader.map_or(Ok(()), |reader| reader.budget().tick())?)
    }
}

/// The environment, and the values that a subquery takes from the queries round it.
#[derive(Clone)]
pub struct Frame<'a> {
    pub environment: &'a Environment<'a>,
    arguments: Option<Arc<[Datum]>>,
    round: Option<Arc<Round>>,
}

/// The rows that a recursion has just found.
struct Round {
    recursion: usize,
    rows: Arc<[Row]>,
    outer: Option<Arc<Round>>,
}

impl<'a> Frame<'a> {
    pub fn new(environment: &'a Environment<'a>) -> Frame<'a> {
        Frame { environment, arguments: None, round: None }
    }

    pub fn in_round(&self, recursion: usize, rows: Arc<[Row]>) -> Frame<'a> {
        Frame { round: Some(Arc::new(Round { recursion, rows, outer: self.round.clone() })), ..self.clone() }
    }

    pub fn last_round(&self, recursion: usize) -> Arc<[Row]> {
        let mut rounds = std::iter::successors(self.round.as_ref(), |round| round.outer.as_ref());
        rounds.find(|round| round.recursion == recursion).map(|round| round.rows.clone()).unwrap_or_default()
    }

    /// The frame of a subquery that takes these values.
    pub fn enter(&self, arguments: &[Expr], row: &[Datum]) -> Result<Frame<'a>> {
        let arguments = arguments.iter().map(|argument| argument.evaluate(row, self)).collect::<Result<_>>()?;
        Ok(Frame { environment: self.environment, arguments: Some(arguments), round: self.round.clone() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Constant(Datum),
    /// A place in the row.
    Slot(usize),
    /// One of the frame's.
    Argument(usize),
    Parameter(usize),
    Apply(Operation, Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Call(Arc<Invocation>),
    Cast(Type, Type),
    Modify(Modifier, Coercion),
    Compare(Comparison),
    /// A value against the elements of an array: whether the comparison holds for any, or else for all.
    Quantified {
        comparison: Comparison,
        is_any: bool,
    },
    /// A value, and a constant array in order.
    InSorted,
    And,
    Or,
    Not,
    IsNull,
    IsDistinct,
    Coalesce,
    Extreme {
        is_greatest: bool,
    },
    /// The operand if there is one, each WHEN and its THEN, and the ELSE.
    Case {
        has_operand: bool,
    },
    Array,
    /// The tested value if there is one, and then the subquery's arguments.
    Subquery(Arc<Subquery>),
}

#[inline]
pub fn compare(comparison: Comparison, left: &Datum, right: &Datum) -> Datum {
    if left.is_null() || right.is_null() { Datum::Null } else { comparison.accepts(left.compare(right)).into() }
}

/// OR of the values if `decisive` is true, and AND if it is false.
#[inline]
pub fn three_valued(decisive: bool, values: impl Iterator<Item = Result<Datum>>) -> Result<Datum> {
    let mut result = Datum::Bool(!decisive);
    for value in values {
        match value? {
            Datum::Bool(value) if value == decisive => return Ok(value.into()),
            Datum::Null => result = Datum::Null,
            _ => {}
        }
    }
    Ok(result)
}

/// Whether a value is among some that are sorted, and so end in their nulls.
pub fn is_among(value: &Datum, sorted: &[Datum]) -> Datum {
    match sorted.last() {
        None => false.into(),
        Some(_) if value.is_null() => Datum::Null,
        Some(_) if sorted.binary_search_by(|element| element.compare(value)).is_ok() => true.into(),
        Some(last) => last.non_null().map(|_| false).into(),
    }
}

impl Expr {
    pub const NULL: Expr = Expr::Constant(Datum::Null);

    pub fn evaluate(&self, row: &[Datum], frame: &Frame<'_>) -> Result<Datum> {
        self.view(row, frame).map(Cow::into_owned)
    }

    /// The value, without a copy if it stands somewhere already.
    #[inline]
    pub fn view<'v>(&'v self, row: &'v [Datum], frame: &'v Frame<'_>) -> Result<Cow<'v, Datum>> {
        match (self.standing(row, frame), self) {
            (Some(value), _) => Ok(Cow::Borrowed(value)),
            (None, Expr::Apply(operation, operands)) => operation.apply(operands, row, frame).map(Cow::Owned),
            (None, _) => unreachable!("any other value stands somewhere"),
        }
    }

    /// The value, unless it must be computed.
    #[inline(always)]
    pub fn standing<'v>(&'v self, row: &'v [Datum], frame: &'v Frame<'_>) -> Option<&'v Datum> {
        Some(match self {
            Expr::Constant(value) => value,
            Expr::Slot(slot) => &row[*slot],
            Expr::Argument(at) => &frame.arguments.as_deref().unwrap_or_default()[*at],
            Expr::Parameter(at) => &frame.environment.parameters[*at],
            Expr::Apply(..) => return None,
        })
    }

    /// Whether every condition is true.
    #[inline(always)]
    pub fn all_hold(conditions: &[Expr], row: &[Datum], frame: &Frame<'_>) -> Result<bool> {
        for condition in conditions {
            // Most conditions compare a column with a given value.
            let holds = if let Expr::Apply(Operation::Compare(comparison), operands) = condition
                && let [left, right] = &operands[..]
                && let (Some(left), Some(right)) = (left.standing(row, frame), right.standing(row, frame))
            {
                match (left, right) {
                    (Datum::Int(left), Datum::Int(right)) => comparison.accepts(left.cmp(right)),
                    _ => !left.is_null() && !right.is_null() && comparison.accepts(left.compare(right)),
                }
            } else {
                condition.is_true(row, frame)?
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(never)]
    fn is_true(&self, row: &[Datum], frame: &Frame<'_>) -> Result<bool> {
        Ok(self.view(row, frame)?.is_true())
    }

    pub fn operands(&self) -> &[Expr] {
        if let Expr::Apply(_, operands) = self { operands } else { &[] }
    }

    /// Whether the test holds for it or any of its parts.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        test(self) || self.operands().iter().any(|operand| operand.any(test))
    }

    /// Whether it may give another value each time.
    pub fn is_volatile(&self) -> bool {
        self.any(&mut |part| match part {
            Expr::Apply(Operation::Call(invocation), _) => invocation.function.is_volatile,
            Expr::Apply(Operation::Subquery(subquery), _) => subquery.is_volatile,
            _ => false,
        })
    }

    /// The parts that must all hold for it to hold.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self {
            Expr::Apply(Operation::And, parts) => parts.into_iter().flat_map(Expr::conjuncts).collect(),
            Expr::Constant(Datum::Bool(true)) => Vec::new(),
            other => vec![other],
        }
    }
}

impl Operation {
    fn apply(&self, operands: &[Expr], row: &[Datum], frame: &Frame<'_>) -> Result<Datum> {
        let operand = |at: usize| operands[at].view(row, frame);
        let mut values = operands.iter().map(|operand| operand.evaluate(row, frame));
        Ok(match self {
            Operation::Compare(comparison) => compare(*comparison, &*operand(0)?, &*operand(1)?),
            Operation::And => three_valued(false, values)?,
            Operation::Or => three_valued(true, values)?,
            Operation::Call(invocation) => {
                invocation.call(&values.collect::<Result<SmallVec<[Datum; 3]>>>()?, frame.environment)?
            }
            Operation::Cast(from, to) => cast::apply(operand(0)?.into_owned(), *from, *to, frame.environment)?,
            Operation::Modify(modifier, coercion) => cast::modify(operand(0)?.into_owned(), *modifier, *coercion)?,
            Operation::Quantified { comparison, is_any } => match (&*operand(0)?, &*operand(1)?) {
                (value, Datum::Array(elements)) => {
                    three_valued(*is_any, elements.iter().map(|element| Ok(compare(*comparison, value, element))))?
                }
                _ => Datum::Null,
            },
            Operation::InSorted => is_among(&*operand(0)?, operand(1)?.array()),
            Operation::Not => operand(0)?.non_null().map(|value| !value.bool()).into(),
            Operation::IsNull => operand(0)?.is_null().into(),
            Operation::IsDistinct => operand(0)?.compare(&*operand(1)?).is_ne().into(),
            Operation::Coalesce => values.find(|value| !matches!(value, Ok(Datum::Null))).transpose()?.into(),
            Operation::Extreme { is_greatest } => values.try_fold(Datum::Null, |best, value| {
                let beats = |value: &Datum| {
                    if *is_greatest { value.compare(&best).is_gt() } else { value.compare(&best).is_lt() }
                };
                let better = Some(value?).filter(|value| best.is_null() || !value.is_null() && beats(value));
                Ok::<_, crate::error::Error>(better.unwrap_or(best))
            })?,
            Operation::Case { has_operand } => {
                let wanted = if *has_operand { operand(0)? } else { Cow::Owned(true.into()) };
                let (branches, otherwise) = operands[usize::from(*has_operand)..].as_chunks();
                for [when, then] in branches {
                    if compare(Comparison::Equal, &wanted, &*when.view(row, frame)?).is_true() {
                        return then.evaluate(row, frame);
                    }
                }
                otherwise[0].evaluate(row, frame)?
            }
            Operation::Array => Datum::Array(values.collect::<Result<_>>()?),
            Operation::Subquery(query) => subquery::evaluate(query, operands, row, frame)?,
        })
    }
}
