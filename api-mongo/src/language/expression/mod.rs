//! Aggregation expressions, such as `{$add: ["$price", 1]}`: parsed once, then evaluated for each document.
//!
//! Operators that bind variables are variants of [`Expression`]. All the others are rows in the function tables of
//! the sibling modules.

mod arithmetic;
mod arrays;
mod calendar;
mod convert;
mod date_text;
mod dates;
mod evaluate;
mod function;
mod logic;
mod objects;
mod parse;
mod strings;

pub use calendar::{Unit, add_units};
pub use evaluate::{Operand, Scope, check_bounds, check_size};
use orrery_core::value::{Text, Value};
pub use parse::check_variable_name;

use self::function::Call;
use super::context::Context;
use super::path::FieldPath;
use super::sort::ElementOrder;

pub enum Expression {
    /// `None` is the missing value.
    Constant(Option<Value>),
    Root,
    Field(FieldPath),
    /// A variable bound by an enclosing operator, numbered from the outermost, and a path inside it.
    Variable(usize, Vec<Text>),
    Now,
    Random,
    TextScore,
    Object(Vec<(Text, Expression)>),
    Array(Vec<Expression>),
    Call(Box<Call>),
    /// Binds a variable to the first expression while it evaluates the second.
    Let(usize, Box<[Expression; 2]>),
    Loop(Box<Loop>),
    SortArray(Box<Expression>, Box<ElementOrder>),
}

/// An operator that evaluates `body` for each element of `input`, with the element in the variable `slot`.
pub struct Loop {
    kind: LoopKind,
    slot: usize,
    input: Expression,
    body: Expression,
    context: Context,
}

enum LoopKind {
    Map,
    Filter {
        limit: Expression,
    },
    /// The value so far is in the variable after `slot`.
    Reduce {
        initial: Expression,
    },
}

impl Expression {
    fn children(&self) -> Vec<&Expression> {
        match self {
            Expression::Object(fields) => fields.iter().map(|(_, field)| field).collect(),
            Expression::Array(elements) => elements.iter().collect(),
            Expression::Call(call) => call.arguments.iter().flatten().collect(),
            Expression::Let(_, parts) => parts.iter().collect(),
            Expression::Loop(each) => match &each.kind {
                LoopKind::Map => vec![&each.input, &each.body],
                LoopKind::Filter { limit: third } | LoopKind::Reduce { initial: third } => {
                    vec![&each.input, &each.body, third]
                }
            },
            Expression::SortArray(input, _) => vec![input],
            _ => Vec::new(),
        }
    }

    pub fn reads_document(&self) -> bool {
        matches!(self, Expression::Root | Expression::Field(_))
            || self.children().into_iter().any(Expression::reads_document)
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Expression::Constant(value) = self { value.as_ref() } else { None }
    }

    /// The operator's name and its arguments, if this is a plain operator.
    pub fn as_call(&self) -> Option<(&'static str, Vec<&Expression>)> {
        if let Expression::Call(call) = self { Some((call.function.name, self.children())) } else { None }
    }
}
