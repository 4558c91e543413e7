//! The built-in functions. An argument of the wrong type makes the result undefined, which `?` says throughout.

mod arrays;
mod date_format;
mod dates;
pub mod full_text;
mod math;
pub mod patterns;
pub mod spatial;
mod strings;
mod types;
pub mod vector;

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use orrery_core::value::{SequenceRef, Value, ValueRef};

use super::compile::Dialect;
use super::evaluate::Evaluated;
use super::program::Expr;

/// A function that is ready to be called at one place in a query.
pub type Routine = Box<dyn Fn(Arguments<'_>) -> Option<Value> + Send + Sync>;

pub struct Function {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    body: Body,
}

enum Body {
    Simple(fn(Arguments<'_>) -> Option<Value>),
    /// Does its costly work, such as compiling a pattern, once for the call site. The error names a bad constant.
    Prepared(fn(Site<'_>) -> Result<Routine, String>),
}

/// The arity of a function that takes any number of arguments.
const MANY: usize = usize::MAX;

const fn simple(
    name: &'static str,
    arity: RangeInclusive<usize>,
    body: fn(Arguments<'_>) -> Option<Value>,
) -> Function {
    Function { name, arity, body: Body::Simple(body) }
}

const fn prepared(
    name: &'static str,
    arity: RangeInclusive<usize>,
    prepare: fn(Site<'_>) -> Result<Routine, String>,
) -> Function {
    Function { name, arity, body: Body::Prepared(prepare) }
}

impl Function {
    /// Names ignore case and inner underscores, which covers most aliases, such as `IsDefined` and `STARTS_WITH`.
    pub fn named(name: &str) -> Option<&'static Function> {
        fn normalized(name: &str) -> String {
            let kept = name.char_indices().filter(|&(at, letter)| at == 0 || letter != '_');
            kept.map(|(_, letter)| letter.to_ascii_uppercase()).collect()
        }
        static ALL: LazyLock<HashMap<String, &Function>> = LazyLock::new(|| {
            let families = [
                arrays::FUNCTIONS,
                dates::FUNCTIONS,
                full_text::FUNCTIONS,
                math::FUNCTIONS,
                patterns::FUNCTIONS,
                spatial::FUNCTIONS,
                strings::FUNCTIONS,
                types::FUNCTIONS,
                vector::FUNCTIONS,
            ];
            families.into_iter().flatten().map(|function| (normalized(function.name), function)).collect()
        });
        let name = normalized(name).replace("INTBITWISE", "INTBIT").replace("ISBOOLEAN", "ISBOOL");
        ALL.get(&name).copied()
    }

    /// Whether more than its arguments may decide its result, such as a policy of the container.
    pub fn depends_on_site(&self) -> bool {
        matches!(self.body, Body::Prepared(_))
    }

    pub fn prepare(&self, site: Site<'_>) -> Result<Routine, String> {
        match self.body {
            Body::Simple(body) => Ok(Box::new(body)),
            Body::Prepared(prepare) => prepare(site),
        }
    }
}

/// A place where a function is called.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub arguments: &'a [Expr],
    pub dialect: &'a Dialect,
}

impl Site<'_> {
    fn constant(&self, position: usize) -> Option<ValueRef<'_>> {
        self.arguments.get(position)?.constant()
    }

    /// Reads an argument through `parse`: now if it is constant, and else on every call.
    fn parsed<T, P>(&self, position: usize, parse: P) -> impl Fn(Arguments<'_>) -> Option<Arc<T>> + use<T, P>
    where
        P: Fn(ValueRef<'_>) -> Option<T>,
    {
        let constant = self.constant(position).map(|value| parse(value).map(Arc::new));
        move |arguments| constant.clone().unwrap_or_else(|| parse(arguments.value(position)?).map(Arc::new))
    }
}

#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a [Evaluated<'a>]);

impl<'a> Arguments<'a> {
    fn value(self, position: usize) -> Option<ValueRef<'a>> {
        self.0.get(position)?.as_ref().map(|value| value.view())
    }

    fn number(self, position: usize) -> Option<f64> {
        self.value(position)?.as_f64()
    }

    /// A number that is whole.
    fn integer(self, position: usize) -> Option<i64> {
        self.value(position)?.as_i64()
    }

    /// The whole part of any number, for positions and lengths.
    fn truncated(self, position: usize) -> Option<i64> {
        self.number(position).map(|number| number as i64)
    }

    fn boolean(self, position: usize) -> Option<bool> {
        self.value(position)?.as_bool()
    }

    fn string(self, position: usize) -> Option<&'a str> {
        self.value(position)?.as_str()
    }

    fn array(self, position: usize) -> Option<SequenceRef<'a>> {
        self.value(position)?.as_sequence()
    }

    /// An argument that may be left out, but must have the right type if it is given.
    fn or<T>(self, position: usize, read: fn(Self, usize) -> Option<T>, default: T) -> Option<T> {
        if position < self.0.len() { read(self, position) } else { Some(default) }
    }

    /// Every argument from `first` on.
    fn rest<T>(self, first: usize, read: fn(Self, usize) -> Option<T>) -> Option<Vec<T>> {
        (first..self.0.len()).map(|position| read(self, position)).collect()
    }
}
