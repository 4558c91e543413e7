//! `math()`: a small calculator over doubles. A formula is compiled to postfix form, and evaluated on a stack.

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::operators;
use crate::object::{MAX_DEPTH, Object};

/// The variable that stands for the current object.
const CURRENT: &str = "_";

enum Operation {
    Number(f64),
    /// A position in the formula's variables.
    Variable(usize),
    Unary(fn(f64) -> f64),
    Binary(char),
}

struct Formula<'a> {
    unread: &'a str,
    operations: Vec<Operation>,
    /// In order of first use, which is the order of the `by()`s.
    variables: Vec<Object>,
}

fn function(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "abs" => f64::abs,
        "acos" => f64::acos,
        "asin" => f64::asin,
        "atan" => f64::atan,
        "cbrt" => f64::cbrt,
        "ceil" => f64::ceil,
        "cos" => f64::cos,
        "cosh" => f64::cosh,
        "exp" => f64::exp,
        "floor" => f64::floor,
        "log" => f64::ln,
        "log10" => f64::log10,
        "log2" => f64::log2,
        "signum" => |x| if x == 0.0 { 0.0 } else { x.signum() },
        "sin" => f64::sin,
        "sinh" => f64::sinh,
        "sqrt" => f64::sqrt,
        "tan" => f64::tan,
        "tanh" => f64::tanh,
        _ => return None,
    })
}

const SIGN_PRECEDENCE: u8 = 3;
const POWER_PRECEDENCE: u8 = 4;

impl<'a> Formula<'a> {
    fn peek(&mut self) -> Option<char> {
        self.unread = self.unread.trim_start();
        self.unread.chars().next()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.unread) = self.unread.split_at(bytes);
        taken
    }

    /// Compiles operands joined by operators that bind at least as tightly as `lowest`.
    fn expression(&mut self, lowest: u8, depth: u32) -> Option<()> {
        self.operand(Some(depth + 1).filter(|depth| *depth <= MAX_DEPTH)?)?;
        loop {
            let (operator, precedence) = match self.peek() {
                Some(operator @ ('+' | '-')) => (operator, 1),
                Some(operator @ ('*' | '/' | '%')) => (operator, 2),
                Some('^') => ('^', POWER_PRECEDENCE),
                _ => return Some(()),
            };
            if precedence < lowest {
                return Some(());
            }
            self.take(1);
            self.expression(precedence + u8::from(operator != '^'), depth + 1)?;
            self.operations.push(Operation::Binary(operator));
        }
    }

    fn operand(&mut self, depth: u32) -> Option<()> {
        let operation = match self.peek()? {
            '(' => {
                self.take(1);
                self.expression(0, depth)?;
                return (self.peek()? == ')').then(|| _ = self.take(1));
            }
            sign @ ('-' | '+') => {
                self.take(1);
                self.expression(SIGN_PRECEDENCE, depth)?;
                Operation::Unary(if sign == '-' { |x| -x } else { |x| x })
            }
            '0'..='9' | '.' => {
                let mut previous = ' ';
                let end = self.unread.find(|next: char| {
                    let in_exponent =
                        matches!(std::mem::replace(&mut previous, next), 'e' | 'E') && matches!(next, '-' | '+');
                    !(in_exponent || next.is_ascii_digit() || matches!(next, '.' | 'e' | 'E'))
                });
                Operation::Number(self.take(end.unwrap_or(self.unread.len())).parse().ok()?)
            }
            _ => {
                let end = self.unread.find(|next: char| !next.is_alphanumeric() && next != '_');
                match self.take(end.unwrap_or(self.unread.len())) {
                    "" => return None,
                    name if let Some(function) = function(name) => {
                        self.expression(POWER_PRECEDENCE + 1, depth)?;
                        Operation::Unary(function)
                    }
                    name => {
                        let known = self.variables.iter().position(|known| known.as_str() == Some(name));
                        Operation::Variable(known.unwrap_or_else(|| {
                            self.variables.push(name.into());
                            self.variables.len() - 1
                        }))
                    }
                }
            }
        };
        self.operations.push(operation);
        Some(())
    }
}

fn evaluate(operations: &[Operation], variables: &[f64]) -> Result<f64> {
    let mut stack: Vec<f64> = Vec::new();
    let pop = |stack: &mut Vec<f64>| stack.pop().expect("the formula was compiled with all its operands");
    for operation in operations {
        let value = match operation {
            Operation::Number(number) => *number,
            Operation::Variable(at) => variables[*at],
            Operation::Unary(function) => function(pop(&mut stack)),
            Operation::Binary(operator) => match (pop(&mut stack), operator, pop(&mut stack)) {
                (0.0, '/' | '%', _) => return Err(Error::runtime("Division by zero!")),
                (right, '+', left) => left + right,
                (right, '-', left) => left - right,
                (right, '*', left) => left * right,
                (right, '/', left) => left / right,
                (right, '%', left) => left % right,
                (right, _, left) => left.powf(right),
            },
        };
        stack.push(value);
    }
    Ok(pop(&mut stack))
}

pub fn math(builder: &mut Builder, step: &Step) -> Built {
    let [Object::String(text)] = step.args.as_slice() else { return Err(step.unfit()) };
    let mut formula = Formula { unread: text, operations: Vec::new(), variables: Vec::new() };
    if formula.expression(0, 0).is_none() || formula.peek().is_some() {
        let position = text.len() - formula.unread.len() + 1;
        return Err(Error::invalid(format!("math() cannot read '{text:.100}' at position {position}")));
    }
    let (Formula { operations, variables, .. }, mut ring) = (formula, builder.ring(step)?);
    operators::map(move |traverser, cx| {
        let mut values = Vec::with_capacity(variables.len());
        for (turn, name) in variables.iter().enumerate() {
            let value = match name.as_str() {
                Some(CURRENT) => ring.at(turn).of(traverser, cx)?,
                _ => ring.at(turn).of_object(&cx.required(traverser, name)?, cx)?,
            };
            let Some(value) = value else { return Ok(None) };
            values.push(
                value.as_f64().ok_or_else(|| Error::wrong_input("math", &format!("a number for {name}"), &value))?,
            );
        }
        Ok(Some(Object::Double(evaluate(&operations, &values)?)))
    })
}
