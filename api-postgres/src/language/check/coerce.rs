//! Brings values to the types that their places want.

use super::{Checked, Checker, Typed};
use crate::catalog::Column;
use crate::error::{Field, Result, bail, error, require};
use crate::language::expression::{Comparison, Expr, Frame, Operation};
use crate::language::functions;
use crate::language::plan::{Node, OutputColumn};
use crate::types::cast::{self, Coercion, is_implicit};
use crate::types::{Datum, Modifier, Type, text};

pub fn or_text(of: Type) -> Type {
    if of == Type::Unknown { Type::Text } else { of }
}

/// The type in which two values are compared.
pub fn comparison_type(comparison: Comparison, left: Type, right: Type) -> Result<Type> {
    Ok(match (left, right) {
        (Type::Bpchar, Type::Bpchar | Type::Varchar | Type::Unknown)
        | (Type::Varchar | Type::Unknown, Type::Bpchar) => Type::Bpchar,
        (Type::Unknown, other) | (other, Type::Unknown) => {
            if other.is_string() {
                Type::Text
            } else {
                or_text(other)
            }
        }
        _ if left.is_string() && right.is_string() => Type::Text,
        _ if left == right => left,
        _ if (left.is_float() || right.is_float())
            && is_implicit(left, Type::Float8)
            && is_implicit(right, Type::Float8) =>
        {
            Type::Float8
        }
        _ if is_implicit(left, right) => right,
        _ if is_implicit(right, left) => left,
        _ => return Err(functions::no_such(["=", "<>", "<", "<=", ">", ">="][comparison as usize], &[left, right])),
    })
}

/// The type of a CASE, a UNION or the like, from those of its branches.
pub fn common_type(construct: &str, types: impl Iterator<Item = Type>) -> Result<Type> {
    let mut known = types.filter(|of| *of != Type::Unknown);
    let mut common = known.next().unwrap_or(Type::Text);
    for next in known {
        let is_alike = next.category() == common.category();
        require!(is_alike, DATATYPE_MISMATCH, "{construct} types {common} and {next} cannot be matched");
        if !common.is_preferred() && is_implicit(common, next) && !is_implicit(next, common) {
            common = next;
        }
    }
    Ok(common)
}

impl Checker<'_> {
    /// An operation on constants is done now. If it fails it is left for the rows that reach it.
    pub(super) fn apply(&self, operation: Operation, operands: Vec<Expr>) -> Expr {
        let is_fixed = match &operation {
            Operation::Call(invocation) => {
                !invocation.function.is_contextual && !invocation.types.contains(&Type::TimestampTz)
            }
            Operation::Cast(from, to) => {
                ![from, to].iter().any(|of| of.category() == 'D' || of.is_oid() || of.element().is_some())
            }
            Operation::Subquery(_) => false,
            _ => true,
        };
        let is_constant = is_fixed && operands.iter().all(|operand| matches!(operand, Expr::Constant(_)));
        let expr = Expr::Apply(operation, operands);
        let value = is_constant.then(|| expr.evaluate(&[], &Frame::new(self.environment)).ok()).flatten();
        // A plan is kept, and its memory is not counted.
        value.filter(|value| value.size_bytes() < 1 << 20).map_or(expr, Expr::Constant)
    }

    /// A literal or a parameter without a type takes this one.
    pub(super) fn coerce(&mut self, value: Typed, to: Type, coercion: Coercion) -> Result<Expr> {
        let mut from = value.of;
        match (&value.expr, &mut self.parameters) {
            // This one is read when the statement runs, so that it agrees with `now()`.
            (Expr::Constant(Datum::Text(literal)), _)
                if to.category() == 'D' && literal.eq_ignore_ascii_case("now") => {}
            (Expr::Constant(Datum::Text(literal)), _) if from == Type::Unknown => {
                return text::parse(literal, to, self.environment).map(Expr::Constant);
            }
            (Expr::Parameter(at), Some(types)) if from == Type::Unknown => {
                from = if types[*at] == Type::Unknown { to } else { types[*at] };
                types[*at] = from;
            }
            _ => {}
        }
        let is_allowed = cast::coercion(from, to).is_some_and(|needed| needed <= coercion);
        require!(is_allowed, CANNOT_COERCE, "cannot cast type {from} to {to}");
        Ok(if cast::keeps_values(from, to) {
            value.expr
        } else {
            self.apply(Operation::Cast(from, to), vec![value.expr])
        })
    }

    pub(super) fn implicit(&mut self, value: Typed, to: Type) -> Result<Expr> {
        self.coerce(value, to, Coercion::Implicit)
    }

    pub(super) fn cast(&mut self, value: Typed, (of, modifier): (Type, Modifier), coercion: Coercion) -> Result<Typed> {
        let obeys = modifier == Modifier::None || (value.of, value.modifier) == (of, modifier);
        let expr = self.coerce(value, of, coercion)?;
        let expr = if obeys { expr } else { self.apply(Operation::Modify(modifier, coercion), vec![expr]) };
        Ok(Typed { expr, of, modifier })
    }

    pub(super) fn assign(&mut self, value: Typed, column: &Column) -> Result<Expr> {
        if cast::coercion(value.of, column.of).is_none_or(|needed| needed > Coercion::Assignment) {
            let (name, wanted, given) = (&column.name, column.of, value.of);
            let error =
                error!(DATATYPE_MISMATCH, "column \"{name}\" is of type {wanted} but expression is of type {given}");
            return Err(error.with(Field::Hint, "You will need to rewrite or cast the expression."));
        }
        Ok(self.cast(value, (column.of, column.modifier), Coercion::Assignment)?.expr)
    }

    /// For a place that takes only one type.
    pub(super) fn argument_of(&mut self, construct: &str, value: Typed, to: Type) -> Result<Expr> {
        if cast::coercion(value.of, to).is_none_or(|needed| needed > Coercion::Assignment) {
            bail!(DATATYPE_MISMATCH, "argument of {construct} must be type {to}, not type {}", value.of);
        }
        self.coerce(value, to, Coercion::Assignment)
    }

    pub(super) fn resolved(&mut self, value: Typed) -> Result<Typed> {
        let (of, modifier) = (or_text(value.of), value.modifier);
        Ok(Typed { expr: self.implicit(value, of)?, of, modifier })
    }

    pub(super) fn unify(&mut self, construct: &str, values: Vec<Typed>) -> Result<(Vec<Expr>, Type)> {
        let of = common_type(construct, values.iter().map(|value| value.of))?;
        Ok((values.into_iter().map(|value| self.implicit(value, of)).collect::<Result<_>>()?, of))
    }

    pub(super) fn compare(&mut self, comparison: Comparison, left: Typed, right: Typed) -> Result<Expr> {
        let operands = self.comparable(comparison, left, right)?;
        Ok(self.apply(Operation::Compare(comparison), operands))
    }

    pub(super) fn comparable(&mut self, comparison: Comparison, left: Typed, right: Typed) -> Result<Vec<Expr>> {
        let of = comparison_type(comparison, left.of, right.of)?;
        Ok(vec![self.implicit(left, of)?, self.implicit(right, of)?])
    }

    /// Rewrites a query's outputs, within its own projection if that comes last.
    pub(super) fn reproject(
        &mut self,
        Checked { node, columns }: Checked,
        rewrite: impl FnOnce(&mut Self, Vec<Typed>) -> Result<Vec<Expr>>,
    ) -> Result<Node> {
        let (input, outputs) = match node {
            Node::Project(input, outputs) => (input, outputs),
            other => (Box::new(other), (0..columns.len()).map(Expr::Slot).collect()),
        };
        let typed = |(expr, column): (Expr, &OutputColumn)| Typed { expr, of: column.of, modifier: column.modifier };
        Ok(Node::Project(input, rewrite(self, outputs.into_iter().zip(&columns).map(typed).collect())?))
    }

    pub(super) fn convert(&mut self, query: Checked, types: &[Type]) -> Result<Node> {
        if query.columns.iter().map(|column| &column.of).eq(types) {
            return Ok(query.node);
        }
        self.reproject(query, |this, outputs| {
            outputs.into_iter().zip(types).map(|(value, of)| this.implicit(value, *of)).collect()
        })
    }

    /// Makes text of the outputs that have no type.
    pub(super) fn finish(&mut self, query: Checked) -> Result<Checked> {
        let columns: Vec<_> =
            query.columns.iter().map(|column| OutputColumn { of: or_text(column.of), ..column.clone() }).collect();
        Ok(Checked { node: self.convert(query, &columns.iter().map(|column| column.of).collect::<Vec<_>>())?, columns })
    }
}
