//! Evaluates expressions. A result borrows from the stored item wherever it can, and is always plain.

use std::cell::Cell;

use orrery_core::query::Comparison;
use orrery_core::value::{Record, Text, Value, ValueCow, ValueRef};
use smallvec::SmallVec;

use super::ast::{Binary, Connective};
use super::functions::Arguments;
use super::program::Expr;
use super::{compare, operators};
use crate::error::{Error, Result};
use crate::mapping::Document;

/// The most memory that one expression may build. It bounds a query such as `[c, c, c, ...]`.
pub const MAX_VALUE_BYTES: usize = 32 << 20;

pub type Evaluated<'a> = Option<ValueCow<'a>>;

/// What a query needs from outside the language.
pub trait Host {
    /// Fails once the query has run out of time.
    fn tick(&self) -> Result<()>;

    fn call_user_function(&self, name: &str, arguments: &[Evaluated<'_>]) -> Result<Option<Value>>;
}

/// The host of an expression that belongs to no request, such as a constant or a rule. It allows a fixed amount of work.
#[derive(Default)]
pub struct Steps(Cell<u32>);

impl Host for Steps {
    fn tick(&self) -> Result<()> {
        const MAX_STEPS: u32 = 1_000_000;
        self.0.set(self.0.get() + 1);
        if self.0.get() > MAX_STEPS { Err(Error::bad_request("The expression takes too many steps.")) } else { Ok(()) }
    }

    fn call_user_function(&self, name: &str, _: &[Evaluated<'_>]) -> Result<Option<Value>> {
        Err(Error::bad_request(format!("The function udf.{name} cannot be called here.")))
    }
}

/// The document and variables of one row. Variables are linked on the stack, the innermost first.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub host: &'a dyn Host,
    pub document: Option<Document<'a>>,
    variables: usize,
    innermost: Option<(Binding<'a>, &'a Scope<'a>)>,
}

#[derive(Clone, Copy)]
pub enum Binding<'a> {
    Value(ValueRef<'a>),
    Group(&'a [Option<Value>]),
}

impl<'a> Scope<'a> {
    pub fn new(host: &'a dyn Host, document: Option<Document<'a>>) -> Self {
        Self { host, document, variables: 0, innermost: None }
    }

    pub fn with(&'a self, binding: Binding<'a>) -> Self {
        Self { variables: self.variables + 1, innermost: Some((binding, self)), ..*self }
    }

    /// Copies the variables of a row, the outermost first.
    pub fn save(&self) -> Vec<Value> {
        let value = |number| match self.variable(number) {
            Some(Binding::Value(value)) => value.to_value(),
            _ => Value::Null,
        };
        (0..self.variables).map(value).collect()
    }

    /// Runs `work` with saved variables bound again.
    #[inline]
    pub fn restore<T>(&self, variables: &[Value], work: impl FnOnce(&Scope<'_>) -> T) -> T {
        match variables {
            [] => work(self),
            [first, rest @ ..] => self.with(Binding::Value(first.view())).restore(rest, work),
        }
    }

    fn variable(&self, number: usize) -> Option<Binding<'a>> {
        let (binding, outer) = self.innermost?;
        if outer.variables == number { Some(binding) } else { outer.variable(number) }
    }
}

/// Counts the memory that an expression builds.
#[derive(Default)]
pub struct Allowance {
    used_bytes: usize,
}

impl Allowance {
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.used_bytes += bytes;
        if self.used_bytes > MAX_VALUE_BYTES {
            return Err(Error::bad_request(format!("The query builds a value of more than {MAX_VALUE_BYTES} bytes.")));
        }
        Ok(())
    }

    pub fn keep(&mut self, value: ValueCow<'_>) -> Result<Value> {
        self.spend(value.view().size_bytes())?;
        Ok(value.into_value())
    }
}

impl Expr {
    /// Whether the value is `true`. Nothing else passes a filter.
    #[inline]
    pub fn holds(&self, scope: &Scope<'_>) -> Result<bool> {
        Ok(self.truth(scope)? == Some(true))
    }

    /// The value if it is a boolean.
    fn truth(&self, scope: &Scope<'_>) -> Result<Option<bool>> {
        Ok(match self {
            Expr::Binary(Binary::Compare(operator), left, right) => {
                let Some(left) = left.evaluate(scope)? else { return Ok(None) };
                right.evaluate(scope)?.and_then(|right| operators::comparison(*operator, left.view(), right.view()))
            }
            Expr::Logical(connective, operands) => combine(*connective, operands, |operand| operand.truth(scope))?,
            Expr::Between(operands) => {
                let [subject, low, high] = &**operands;
                let Some(subject) = subject.evaluate(scope)? else { return Ok(None) };
                combine(
                    Connective::And,
                    [(Comparison::GreaterOrEqual, low), (Comparison::LessOrEqual, high)],
                    |(test, bound)| {
                        Ok(bound
                            .evaluate(scope)?
                            .and_then(|bound| operators::comparison(test, subject.view(), bound.view())))
                    },
                )?
            }
            Expr::In(needle, list) => {
                let Some(needle) = needle.evaluate(scope)? else { return Ok(None) };
                combine(Connective::Or, list, |member| {
                    Ok(member.evaluate(scope)?.and_then(|member| compare::equals(needle.view(), member.view())))
                })?
            }
            Expr::InConstants(needle, set) => needle.evaluate(scope)?.and_then(|needle| set.contains(needle.view())),
            _ => self.evaluate(scope)?.and_then(|value| value.view().as_bool()),
        })
    }

    #[inline]
    pub fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Evaluated<'a>> {
        // The two commonest cases stay out of the large function.
        match self {
            Expr::Constant(value) => Ok(value.as_deref().map(|value| value.view().into())),
            Expr::Field(path) => Ok(scope.document.and_then(|document| path.get(document.body())).map(ValueRef::plain)),
            _ => self.compute(scope),
        }
    }

    fn compute<'a>(&'a self, scope: &Scope<'a>) -> Result<Evaluated<'a>> {
        let owned = |value: Option<Value>| value.map(ValueCow::Owned);
        Ok(match self {
            Expr::Constant(_) | Expr::Field(_) => return self.evaluate(scope),
            Expr::Document => owned(scope.document.map(Document::to_value)),
            Expr::Computed(_, definition) => return definition.evaluate(scope),
            Expr::Id => scope.document.and_then(Document::id),
            Expr::System(field) => owned(scope.document.and_then(|document| document.system_field(*field))),
            Expr::DocumentNumber => owned(scope.document.and_then(Document::number).map(|n| Value::I64(n as i64))),
            Expr::Variable(number) => match scope.variable(*number) {
                Some(Binding::Value(value)) => Some(value.plain()),
                _ => None,
            },
            Expr::Grouped { variable, part } => match scope.variable(*variable) {
                Some(Binding::Group(parts)) => parts[*part].as_ref().map(|value| value.view().into()),
                _ => None,
            },
            Expr::Index(base, index) => base.evaluate(scope)?.zip(index.evaluate(scope)?).and_then(look_up),
            Expr::Array(elements) => Some(array(elements, scope)?.into()),
            Expr::Object(fields) => Some(object(fields, scope)?.into()),
            Expr::Unary(operator, operand) => {
                owned(operand.evaluate(scope)?.and_then(|operand| operators::unary(*operator, operand.view())))
            }
            Expr::Binary(Binary::Coalesce, left, right) => match left.evaluate(scope)? {
                None => right.evaluate(scope)?,
                defined => defined,
            },
            Expr::Binary(operator, left, right) => owned(binary(*operator, left, right, scope)?),
            Expr::Logical(..) | Expr::Between(_) | Expr::In(..) | Expr::InConstants(..) => {
                owned(self.truth(scope)?.map(Value::Bool))
            }
            Expr::Conditional(parts) => return parts[if parts[0].holds(scope)? { 1 } else { 2 }].evaluate(scope),
            Expr::Call { routine, arguments, .. } => {
                owned(with_values(arguments, scope, |values| Ok(routine(Arguments(values))))?)
            }
            Expr::UserCall(name, arguments) => {
                owned(with_values(arguments, scope, |values| scope.host.call_user_function(name, values))?)
            }
            Expr::Subquery(quantifier, block) => owned(block.quantify(*quantifier, scope)?),
        })
    }
}

/// Three-valued `AND` or `OR`, which stops at the first operand that decides it.
#[inline]
fn combine<T>(
    connective: Connective,
    operands: impl IntoIterator<Item = T>,
    mut truth: impl FnMut(T) -> Result<Option<bool>>,
) -> Result<Option<bool>> {
    let decisive = connective == Connective::Or;
    let mut result = Some(!decisive);
    for operand in operands {
        match truth(operand)? {
            Some(value) if value == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => result = None,
        }
    }
    Ok(result)
}

fn binary(operator: Binary, left: &Expr, right: &Expr, scope: &Scope<'_>) -> Result<Option<Value>> {
    let operands = left.evaluate(scope)?.zip(right.evaluate(scope)?);
    let result = operands.and_then(|(left, right)| operators::binary(operator, left.view(), right.view()));
    if let Some(Value::String(text)) = &result {
        scope.host.tick()?;
        Allowance::default().spend(text.len())?;
    }
    Ok(result)
}

fn look_up<'a>((base, index): (ValueCow<'a>, ValueCow<'_>)) -> Evaluated<'a> {
    fn member<'a>(base: ValueRef<'a>, index: ValueRef<'_>) -> Evaluated<'a> {
        let found = match base {
            ValueRef::Sequence(elements) => elements.get(index.as_i64()?.try_into().ok()?),
            _ => base.get(index.as_str()?),
        };
        found.map(ValueRef::plain)
    }
    match base {
        ValueCow::Borrowed(base) => member(base, index.view()),
        ValueCow::Owned(base) => member(base.view(), index.view()).map(|found| found.into_value().into()),
    }
}

fn array(elements: &[Expr], scope: &Scope<'_>) -> Result<Value> {
    let mut allowance = Allowance::default();
    let mut values = Vec::with_capacity(elements.len());
    for element in elements {
        if let Some(value) = element.evaluate(scope)? {
            values.push(allowance.keep(value)?);
        }
    }
    Ok(values.into())
}

fn object(fields: &[(Text, Expr)], scope: &Scope<'_>) -> Result<Value> {
    let mut allowance = Allowance::default();
    let mut record = Record::with_capacity(fields.len());
    for (name, field) in fields {
        if let Some(value) = field.evaluate(scope)? {
            record.push(name.clone(), allowance.keep(value)?);
        }
    }
    Ok(record.into())
}

fn with_values(
    arguments: &[Expr],
    scope: &Scope<'_>,
    call: impl FnOnce(&[Evaluated<'_>]) -> Result<Option<Value>>,
) -> Result<Option<Value>> {
    scope.host.tick()?;
    let mut allowance = Allowance::default();
    let mut values = SmallVec::<[Evaluated<'_>; 3]>::new();
    for argument in arguments {
        let value = argument.evaluate(scope)?;
        // Only the functions of many arguments join them, and measuring a constant on every row would be wasteful.
        if arguments.len() > values.inline_size() || !argument.is_constant() {
            allowance.spend(value.as_ref().map_or(0, |value| value.view().size_bytes()))?;
        }
        values.push(value);
    }
    call(&values)
}
