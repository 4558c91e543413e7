//! The shape of an operator, and the table of all of them.

use std::sync::LazyLock;

use foldhash::HashMap;
use orrery_core::value::{SequenceRef, Value, ValueRef};
use smallvec::SmallVec;

use super::{Expression, Operand, Scope, arithmetic, arrays, convert, dates, logic, objects, strings};
use crate::error::{Error, Result, error};
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::types::{AsBson, Bson};

pub struct Function {
    pub name: &'static str,
    pub signature: Signature,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Signature {
    /// The least and the greatest number of arguments.
    Positional(usize, usize),
    /// An object. Each parameter comes with the code for leaving it out, or [`OPTIONAL`].
    Named { parameters: &'static [(&'static str, i32)], not_object: i32, unknown: i32 },
}

pub const OPTIONAL: i32 = 0;
pub const ANY: Signature = Signature::Positional(0, usize::MAX);

pub const fn exactly(count: usize) -> Signature {
    Signature::Positional(count, count)
}

pub const fn between(least: usize, most: usize) -> Signature {
    Signature::Positional(least, most)
}

/// The codes are those for an argument that is no object, and for an unknown parameter.
pub const fn named(not_object: i32, unknown: i32, parameters: &'static [(&'static str, i32)]) -> Signature {
    Signature::Named { parameters, not_object, unknown }
}

type Eager = fn(&Operands<'_>) -> Result<Value>;
type Lazy = for<'a> fn(&'a Call, &Scope<'a>) -> Result<Operand<'a>>;

pub enum Body {
    /// Is given the values of all its arguments.
    Eager(Eager),
    /// Like `Eager`, but gives null without being called if an argument is null or missing.
    Strict(Eager),
    /// Evaluates what it needs, and may return part of an argument, or nothing.
    Lazy(Lazy),
}

pub const fn eager(name: &'static str, signature: Signature, body: Eager) -> Function {
    Function { name, signature, body: Body::Eager(body) }
}

pub const fn strict(name: &'static str, signature: Signature, body: Eager) -> Function {
    Function { name, signature, body: Body::Strict(body) }
}

pub const fn lazy(name: &'static str, signature: Signature, body: Lazy) -> Function {
    Function { name, signature, body: Body::Lazy(body) }
}

pub fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
        let tables = [
            arithmetic::FUNCTIONS,
            arrays::FUNCTIONS,
            convert::FUNCTIONS,
            dates::FUNCTIONS,
            logic::FUNCTIONS,
            objects::FUNCTIONS,
            strings::FUNCTIONS,
        ];
        tables.into_iter().flatten().map(|function| (function.name, function)).collect()
    });
    BY_NAME.get(name).copied()
}

pub struct Call {
    pub function: &'static Function,
    /// In the order of the signature. `None` is a named argument that was left out.
    pub arguments: Vec<Option<Expression>>,
    pub context: Context,
}

impl Call {
    pub fn is_given(&self, index: usize) -> bool {
        self.arguments.get(index).is_some_and(Option::is_some)
    }

    pub fn argument<'a>(&'a self, index: usize, scope: &Scope<'a>) -> Result<Operand<'a>> {
        match self.arguments.get(index) {
            Some(Some(argument)) => argument.evaluate_in(scope),
            _ => Ok(Operand::MISSING),
        }
    }

    /// Evaluates the first `count` arguments.
    pub fn operands<'a>(&'a self, count: usize, scope: &Scope<'a>) -> Result<Operands<'a>> {
        let mut values = SmallVec::new();
        for index in 0..count {
            values.push(self.argument(index, scope)?);
        }
        if values.iter().any(Operand::may_be_large) {
            self.context.check()?;
        }
        Ok(Operands { call: self, values })
    }

    pub fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Operand<'a>> {
        match self.function.body {
            Body::Lazy(body) => body(self, scope),
            Body::Eager(body) => Operand::bounded(body(&self.operands(self.arguments.len(), scope)?)?),
            Body::Strict(body) => {
                let operands = self.operands(self.arguments.len(), scope)?;
                Operand::bounded(if operands.any_nullish() { Value::Null } else { body(&operands)? })
            }
        }
    }
}

/// The values of a call's arguments.
pub struct Operands<'a> {
    call: &'a Call,
    values: SmallVec<[Operand<'a>; 3]>,
}

impl Operands<'_> {
    pub fn name(&self) -> &'static str {
        self.call.function.name
    }

    pub fn collation(&self) -> &Collation {
        &self.call.context.collation
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn view(&self, index: usize) -> Option<ValueRef<'_>> {
        self.values.get(index)?.view()
    }

    pub fn at(&self, index: usize) -> Bson<'_> {
        self.view(index).bson()
    }

    /// Nothing if the argument was left out, as opposed to having a missing value.
    pub fn given(&self, index: usize) -> Option<Bson<'_>> {
        self.call.is_given(index).then(|| self.at(index))
    }

    pub fn iter(&self) -> impl Iterator<Item = Bson<'_>> {
        self.values.iter().map(Operand::bson)
    }

    pub fn any_nullish(&self) -> bool {
        (0..self.len()).any(|index| self.given(index).is_some_and(Bson::is_nullish))
    }

    /// The error for an argument that is not what the operator takes.
    pub fn mismatch(&self, code: i32, index: usize, expected: &str) -> Error {
        let argument = match self.call.function.signature {
            Signature::Named { parameters, .. } => format!("'{}'", parameters[index].0),
            Signature::Positional(..) => format!("argument {}", index + 1),
        };
        let found = self.at(index);
        let shown = found.number().map_or(String::new(), |number| format!(" {number}"));
        error!((code), "{} requires {argument} to be {expected}, found: {}{shown}", self.name(), found.kind())
    }

    pub fn text(&self, index: usize, code: i32) -> Result<&str> {
        self.at(index).as_str().ok_or_else(|| self.mismatch(code, index, "a string"))
    }

    pub fn array(&self, index: usize, code: i32) -> Result<SequenceRef<'_>> {
        self.view(index).and_then(ValueRef::as_sequence).ok_or_else(|| self.mismatch(code, index, "an array"))
    }

    /// A 32-bit whole number. The codes are those for no number, and for another number.
    pub fn whole(&self, index: usize, not_number: i32, not_whole: i32) -> Result<i32> {
        let code = if self.at(index).number().is_some() { not_whole } else { not_number };
        self.at(index).whole_i32().ok_or_else(|| self.mismatch(code, index, "a 32-bit integer"))
    }

    /// The optional start and end of a search, in arguments 3 and 4.
    pub fn search_range(&self) -> Result<(usize, usize)> {
        let bound = |index, default| match self.given(index) {
            None => Ok(default),
            Some(_) => usize::try_from(self.whole(index, 40096, 40096)?)
                .map_err(|_| self.mismatch(40097, index, "a nonnegative index")),
        };
        Ok((bound(2, 0)?, bound(3, usize::MAX)?))
    }
}
