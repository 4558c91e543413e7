//! Functions and operators, in one table, and PostgreSQL's rules for choosing among those of one name.

pub mod aggregate;
mod json;
mod lacking;
mod math;
mod pattern;
mod strings;
mod system;
mod time;

use std::ops::Deref;
use std::sync::LazyLock;

use super::expression::Environment;
use crate::error::{Field, Result, error, not_supported, require};
use crate::types::cast::is_implicit;
use crate::types::{Datum, Type};

/// No statement can spell this name. Its argument is a sequence's id.
pub const NEXT_IN_SEQUENCE: &str = "next\0";
const MAX_VALUE_BYTES: usize = 64 << 20;
const ANY_ARRAY: Type = Type::Array(&Type::Any);

type Scalar = fn(&Call<'_>) -> Result<Datum>;
pub type Set = Box<dyn Iterator<Item = Result<Datum>> + Send>;

pub struct Function {
    pub name: &'static str,
    /// `Any` takes every type. As a result it stands for the first argument's, or that of its elements.
    parameters: Vec<Type>,
    /// Whether the last parameter may be repeated.
    is_variadic: bool,
    result: Type,
    /// Whether a null argument gives null, no rows, or leaves the row out of an aggregate.
    is_strict: bool,
    /// PostgreSQL has it, and the subset does not.
    is_lacking: bool,
    pub is_volatile: bool,
    /// Whether its value depends on the session, the time or the data, so that it cannot be computed in advance.
    pub is_contextual: bool,
    /// For a set of several columns, each row of which is an array.
    pub columns: &'static [(&'static str, Type)],
    pub body: Body,
}

pub enum Body {
    Scalar(Scalar),
    Set(fn(&Call<'_>) -> Result<Set>),
    Aggregate(aggregate::Step, aggregate::Finish),
}

impl Function {
    fn variadic(&mut self) -> &mut Function {
        self.is_variadic = true;
        self
    }

    fn takes_nulls(&mut self) -> &mut Function {
        self.is_strict = false;
        self
    }

    fn contextual(&mut self) -> &mut Function {
        self.is_contextual = true;
        self
    }

    fn volatile(&mut self) -> &mut Function {
        self.is_volatile = true;
        self.contextual()
    }

    fn parameter(&self, at: usize) -> Type {
        self.parameters[at.min(self.parameters.len() - 1)]
    }
}

#[derive(Default)]
struct Functions(foldhash::HashMap<&'static str, Vec<Function>>);

impl Functions {
    fn define(&mut self, name: &'static str, parameters: &[Type], result: Type, body: Body) -> &mut Function {
        let named = self.0.entry(name).or_default();
        named.push(Function {
            name,
            parameters: parameters.to_vec(),
            is_variadic: false,
            result,
            is_strict: true,
            is_lacking: false,
            is_volatile: false,
            is_contextual: false,
            columns: &[],
            body,
        });
        named.last_mut().expect("one was pushed")
    }

    fn add(&mut self, name: &'static str, parameters: &[Type], result: Type, body: Scalar) -> &mut Function {
        self.define(name, parameters, result, Body::Scalar(body))
    }
}

static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| {
    let mut all = Functions::default();
    for define in
        [aggregate::define, json::define, math::define, pattern::define, strings::define, system::define, time::define]
    {
        define(&mut all);
    }
    lacking::define(&mut all);
    all
});

/// A function, with the types that it is called with.
pub struct Invocation {
    pub function: &'static Function,
    pub types: Vec<Type>,
    pub result: Type,
}

/// It reads as its arguments.
pub struct Call<'a> {
    arguments: &'a [Datum],
    types: &'a [Type],
    result: Type,
    environment: &'a Environment<'a>,
}

impl Deref for Call<'_> {
    type Target = [Datum];

    fn deref(&self) -> &[Datum] {
        self.arguments
    }
}

impl Call<'_> {
    /// The argument as its type shows it.
    fn shown(&self, at: usize) -> Result<String> {
        crate::types::text::to_string(&self[at], self.types[at], self.environment)
    }
}

impl Invocation {
    fn with<'a>(&'a self, arguments: &'a [Datum], environment: &'a Environment<'a>) -> Call<'a> {
        Call { arguments, types: &self.types, result: self.result, environment }
    }

    #[inline]
    fn skips(&self, arguments: &[Datum]) -> bool {
        self.function.is_strict && arguments.iter().any(Datum::is_null)
    }

    #[inline]
    pub fn call(&self, arguments: &[Datum], environment: &Environment<'_>) -> Result<Datum> {
        let Body::Scalar(body) = self.function.body else { unreachable!("only a scalar function is in an expression") };
        if self.skips(arguments) {
            return Ok(Datum::Null);
        }
        let value = body(&self.with(arguments, environment))?;
        check_size(value.size_bytes())?;
        Ok(value)
    }

    /// In FROM, a scalar function gives one row.
    pub fn rows(&self, arguments: &[Datum], environment: &Environment<'_>) -> Result<Set> {
        match self.function.body {
            Body::Set(_) if self.skips(arguments) => Ok(Box::new(std::iter::empty())),
            Body::Set(body) => body(&self.with(arguments, environment)),
            _ => Ok(Box::new(std::iter::once(self.call(arguments, environment)))),
        }
    }
}

impl PartialEq for Invocation {
    fn eq(&self, other: &Invocation) -> bool {
        std::ptr::eq(self.function, other.function) && self.types == other.types
    }
}

impl std::fmt::Debug for Invocation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.function.name)
    }
}

fn check_size(bytes: usize) -> Result<()> {
    require!(bytes <= MAX_VALUE_BYTES, PROGRAM_LIMIT, "a value may take {MAX_VALUE_BYTES} bytes at most");
    Ok(())
}

fn listed(values: Vec<Datum>) -> Result<Set> {
    Ok(Box::new(values.into_iter().map(Ok)))
}

pub fn is_operator(name: &str) -> bool {
    !name.starts_with(|char: char| char.is_alphabetic() || char == '_')
}

/// Whether the functions of this name are of the kind.
pub fn is_kind(name: &str, test: impl Fn(&Body) -> bool) -> bool {
    FUNCTIONS.0.get(name).is_some_and(|named| test(&named[0].body))
}

/// How a call is named in an error.
pub fn signature(name: &str, types: &[Type]) -> String {
    match types {
        [left, right] if is_operator(name) => format!("{left} {name} {right}"),
        [only] if is_operator(name) => format!("{name} {only}"),
        _ => format!("{name}({})", types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")),
    }
}

pub fn no_such(name: &str, types: &[Type]) -> crate::error::Error {
    let (call, hint) = (signature(name, types), "You might need to add explicit type casts.");
    match is_operator(name) {
        true => error!(UNDEFINED_FUNCTION, "operator does not exist: {call}").with(Field::Hint, hint),
        false => error!(UNDEFINED_FUNCTION, "function {call} does not exist").with(Field::Hint, hint),
    }
}

/// The function to call, with the types that its arguments must be cast to.
pub fn resolve(name: &str, given: &[Type]) -> Result<Invocation> {
    let kind = if is_operator(name) { "operator" } else { "function" };
    let named =
        FUNCTIONS.0.get(name).ok_or_else(|| not_supported(&format!("the {kind} {}", signature(name, given))))?;
    let takes = |parameter: Type, given: Type| match parameter {
        // Joining a value to text is not for arrays.
        Type::Any => !is_operator(name) || given.element().is_none(),
        ANY_ARRAY => given.element().is_some(),
        _ => is_implicit(given, parameter),
    };
    let fits = |function: &Function, types: &[Type]| {
        (function.parameters.len() == types.len() || function.is_variadic && function.parameters.len() < types.len())
            && types.iter().enumerate().all(|(at, given)| takes(function.parameter(at), *given))
    };
    let mut candidates: Vec<&'static Function> = named.iter().filter(|function| fits(function, given)).collect();
    let known = given.iter().copied().find(|of| *of != Type::Unknown);
    if let Some(known) = known.filter(|_| is_operator(name) && given.contains(&Type::Unknown)) {
        keep_best(&mut candidates, |function| function.parameters == [known, known]);
    }
    let count = |function: &Function, test: &dyn Fn(Type, Type) -> bool| {
        given.iter().enumerate().filter(|(at, given)| test(function.parameter(*at), **given)).count()
    };
    keep_best(&mut candidates, |function| count(function, &|parameter, given| parameter == given));
    keep_best(&mut candidates, |function| {
        count(function, &|wanted, given| {
            wanted == given || wanted.is_preferred() && wanted.category() == given.category()
        })
    });
    // A literal is taken for a string if that is possible, and otherwise for its category's preferred type.
    for at in (0..given.len()).filter(|at| given[*at] == Type::Unknown) {
        keep_best(&mut candidates, |function| function.parameter(at).is_string());
        if candidates.windows(2).all(|pair| pair[0].parameter(at).category() == pair[1].parameter(at).category()) {
            keep_best(&mut candidates, |function| function.parameter(at).is_preferred());
        }
    }
    if let Some(known) = known.filter(|_| given.contains(&Type::Unknown)) {
        keep_best(&mut candidates, |function| fits(function, &vec![known; given.len()]));
    }
    keep_best(&mut candidates, |function| !function.parameters.contains(&Type::Any));
    let lacking = || not_supported(&format!("the {kind} {}", signature(name, given)));
    let function = match candidates[..] {
        [] if given.iter().any(|of| of.category() == 'A' || *of == Type::Json) => return Err(lacking()),
        [only] if only.is_lacking => return Err(lacking()),
        [] => return Err(no_such(name, given)),
        [only] => only,
        _ => return Err(error!(AMBIGUOUS_FUNCTION, "{kind} {} is not unique", signature(name, given))),
    };
    let concrete = |(at, given): (usize, &Type)| match function.parameter(at) {
        Type::Any if *given == Type::Unknown => Type::Text,
        Type::Any | ANY_ARRAY => *given,
        parameter => parameter,
    };
    let types: Vec<Type> = given.iter().enumerate().map(concrete).collect();
    let result = match function.result {
        Type::Any => types[0].element().unwrap_or(types[0]),
        ANY_ARRAY if is_operator(name) => types[0],
        ANY_ARRAY => types[0].array().ok_or_else(|| not_supported(&format!("an array of {}", types[0])))?,
        result => result,
    };
    Ok(Invocation { function, types, result })
}

fn keep_best<S: Ord>(candidates: &mut Vec<&'static Function>, score: impl Fn(&Function) -> S) {
    if let Some(best) = candidates.iter().map(|function| score(function)).max() {
        candidates.retain(|function| score(function) == best);
    }
}
