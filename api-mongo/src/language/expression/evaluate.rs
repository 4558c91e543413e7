//! Evaluation. A result borrows from the document wherever it can.

use orrery_core::value::{Record, SequenceRef, Text, Value, ValueCow, ValueRef};

use super::{Expression, Loop, LoopKind};
use crate::error::{Result, bail};
use crate::language::document::{Document, Root};
use crate::language::types::{AsBson, Bson, date, now_millis};
use crate::wire::decode::MAX_DEPTH;

/// The most memory that one computed value may take.
const MAX_VALUE_BYTES: usize = 100 << 20;

/// The value of an expression, which may be missing.
pub struct Operand<'a>(Option<ValueCow<'a>>);

impl<'a> Operand<'a> {
    pub const MISSING: Operand<'static> = Operand(None);

    /// A new value, unless it is too large or too deep: an expression can double its input at every step.
    #[inline]
    pub fn bounded(value: Value) -> Result<Operand<'a>> {
        if let Value::Record(_) | Value::Sequence(_) | Value::String(_) = value {
            check_size(measure(&value, MAX_DEPTH)?)?;
        }
        Ok(value.into())
    }

    #[inline]
    pub fn view(&self) -> Option<ValueRef<'_>> {
        self.0.as_ref().map(ValueCow::view)
    }

    #[inline]
    pub fn bson(&self) -> Bson<'_> {
        self.view().bson()
    }

    /// Whether an operator may take long over it.
    pub fn may_be_large(&self) -> bool {
        matches!(self.view(), Some(ValueRef::Sequence(_)))
            || self.view().and_then(ValueRef::as_str).is_some_and(|text| text.len() > 64)
    }

    pub fn into_value(self) -> Option<Value> {
        self.0.map(ValueCow::into_value)
    }

    /// The value, to be put into a document. A long pipeline could otherwise nest a document in itself without end.
    pub fn into_bounded(self) -> Result<Option<Value>> {
        self.into_value().map_or(Ok(None), |value| Ok(Operand::bounded(value)?.into_value()))
    }

    pub fn or_null(self) -> Value {
        self.into_value().unwrap_or_default()
    }

    /// A part of the value, which stays borrowed if the value is.
    pub fn part(self, pick: impl for<'v> FnOnce(ValueRef<'v>) -> Option<ValueRef<'v>>) -> Operand<'a> {
        match self.0 {
            Some(ValueCow::Borrowed(value)) => pick(value).into(),
            Some(ValueCow::Owned(value)) => Operand(pick(value.view()).map(|part| part.to_value().into())),
            None => Operand::MISSING,
        }
    }

    fn detached(self) -> Operand<'static> {
        Operand(self.into_value().map(ValueCow::Owned))
    }
}

impl From<Value> for Operand<'_> {
    #[inline]
    fn from(value: Value) -> Self {
        Operand(Some(value.into()))
    }
}

impl<'a> From<Option<ValueRef<'a>>> for Operand<'a> {
    #[inline]
    fn from(value: Option<ValueRef<'a>>) -> Self {
        Operand(value.map(ValueCow::Borrowed))
    }
}

fn measure(value: &Value, depth_left: usize) -> Result<usize> {
    let Some(depth_left) = depth_left.checked_sub(1) else {
        bail!(Overflow, "a computed value is nested more than {MAX_DEPTH} levels deep");
    };
    match value {
        Value::Record(record) => record.iter().map(|(name, field)| Ok(name.len() + measure(field, depth_left)?)).sum(),
        Value::Sequence(elements) => elements.iter().map(|element| measure(element, depth_left)).sum(),
        atom => Ok(atom.view().size_bytes()),
    }
    .map(|bytes: usize| bytes.max(size_of::<Value>()))
}

pub fn check_bounds(record: &Record) -> Result<()> {
    check_size(record.iter().map(|(_, field)| measure(field, MAX_DEPTH)).sum::<Result<_>>()?)
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        bail!(ExceededMemoryLimit, "an expression would use more than {MAX_VALUE_BYTES} bytes for one value");
    }
    Ok(())
}

/// The document and the variables that an expression sees.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    root: Root<'a>,
    score: Option<f64>,
    innermost: Option<&'a Binding<'a>>,
}

struct Binding<'a> {
    slot: usize,
    value: Option<ValueRef<'a>>,
    outer: Option<&'a Binding<'a>>,
}

impl<'a> From<Root<'a>> for Scope<'a> {
    fn from(root: Root<'a>) -> Scope<'a> {
        Scope { root, score: None, innermost: None }
    }
}

impl Expression {
    #[inline]
    pub fn evaluate<'a>(&'a self, document: &'a Document) -> Result<Operand<'a>> {
        match self {
            Expression::Constant(value) => Ok(value.as_ref().map(Value::view).into()),
            Expression::Field(path) => Ok(follow(document.root().get(path.head()), path.tail())),
            _ => self.evaluate_in(&Scope { score: document.score, ..document.root().into() }),
        }
    }

    pub fn evaluate_in<'a>(&'a self, scope: &Scope<'a>) -> Result<Operand<'a>> {
        Ok(match self {
            Expression::Constant(value) => value.as_ref().map(Value::view).into(),
            Expression::Root => Some(ValueRef::Record(scope.root.whole())).into(),
            Expression::Field(path) => follow(scope.root.get(path.head()), path.tail()),
            Expression::Variable(slot, steps) => {
                let mut bindings = std::iter::successors(scope.innermost, |binding| binding.outer);
                follow(bindings.find(|binding| binding.slot == *slot).and_then(|binding| binding.value), steps)
            }
            Expression::Now => date(now_millis()).into(),
            Expression::Random => Value::F64(rand::random()).into(),
            Expression::TextScore => match scope.score {
                Some(score) => Value::F64(score).into(),
                None => bail!(40218, "query requires text score metadata, but it is not available"),
            },
            Expression::Object(fields) => {
                let mut record = Record::with_capacity(fields.len());
                for (name, field) in fields {
                    record.0.extend(field.evaluate_in(scope)?.into_value().map(|value| (name.clone(), value)));
                }
                Operand::bounded(record.into())?
            }
            Expression::Array(elements) => collect(elements.iter().map(|element| element.evaluate_in(scope)))?,
            Expression::Call(call) => call.evaluate(scope)?,
            Expression::Let(slot, parts) => parts[1].with(scope, *slot, parts[0].evaluate_in(scope)?.view())?,
            Expression::Loop(each) => each.evaluate(scope)?,
            Expression::SortArray(input, order) => match input.evaluate_in(scope)?.into_value() {
                Some(Value::Sequence(mut elements)) => {
                    order.sort(&mut elements);
                    Value::from(elements).into()
                }
                other if other.as_ref().bson().is_nullish() => Value::Null.into(),
                _ => bail!(2942504, "The input argument to $sortArray must be an array"),
            },
        })
    }

    /// Field paths start from `current`, and `$$ROOT` is still the whole document.
    pub fn evaluate_with_current(&self, root: Root<'_>, current: ValueRef<'_>) -> Result<Operand<'static>> {
        self.with(&root.into(), 0, Some(current))
    }

    fn with(&self, scope: &Scope<'_>, slot: usize, value: Option<ValueRef<'_>>) -> Result<Operand<'static>> {
        let binding = Binding { slot, value, outer: scope.innermost };
        self.evaluate_in(&Scope { innermost: Some(&binding), ..*scope }).map(Operand::detached)
    }
}

/// Follows a path. An array on the way gives the array of what its objects hold.
#[inline]
fn follow<'a>(mut value: Option<ValueRef<'a>>, steps: &[Text]) -> Operand<'a> {
    for (index, step) in steps.iter().enumerate() {
        value = match value {
            Some(ValueRef::Sequence(elements)) => return follow_each(elements, &steps[index..]).into(),
            other => other.and_then(|value| value.get(step)),
        };
    }
    value.into()
}

fn follow_each(elements: SequenceRef<'_>, steps: &[Text]) -> Value {
    let objects = elements.iter().filter(|element| element.as_record().is_some());
    Value::Sequence(objects.filter_map(|object| follow(Some(object), steps).into_value()).collect())
}

/// An array of results, where a missing one is null.
fn collect<'a>(results: impl Iterator<Item = Result<Operand<'a>>>) -> Result<Operand<'static>> {
    let (mut elements, mut bytes) = (Vec::new(), 0);
    for result in results {
        let element = result?.or_null();
        bytes += measure(&element, MAX_DEPTH - 1)?;
        check_size(bytes)?;
        elements.push(element);
    }
    Ok(Value::from(elements).into())
}

impl Loop {
    fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Operand<'a>> {
        let input = self.input.evaluate_in(scope)?;
        let elements = match (input.bson(), &self.kind) {
            (Bson::Array(elements), _) => elements.iter(),
            (other, _) if other.is_nullish() => return Ok(Value::Null.into()),
            (other, LoopKind::Map) => bail!(16883, "input to $map must be an array not {}", other.kind()),
            (other, LoopKind::Filter { .. }) => bail!(28651, "input to $filter must be an array not {}", other.kind()),
            (other, LoopKind::Reduce { .. }) => bail!(40080, "input to $reduce must be an array not {}", other.kind()),
        };
        let run = |scope: &Scope<'_>, element: ValueRef<'_>| {
            self.context.check()?;
            self.body.with(scope, self.slot, Some(element))
        };
        match &self.kind {
            LoopKind::Map => collect(elements.map(|element| run(scope, element))),
            LoopKind::Filter { limit } => {
                let limit = match limit.evaluate_in(scope)?.bson() {
                    limit if limit.is_nullish() => usize::MAX,
                    limit => match limit.whole_i32() {
                        Some(limit @ 1..) => limit as usize,
                        Some(_) => bail!(327392, "$filter: limit must be greater than 0: {limit}"),
                        None => bail!(327391, "$filter: limit must be represented as a 32-bit integral value: {limit}"),
                    },
                };
                let kept = elements.filter_map(|element| match run(scope, element) {
                    Ok(verdict) => verdict.bson().is_truthy().then(|| Ok(Some(element).into())),
                    Err(error) => Some(Err(error)),
                });
                collect(kept.take(limit))
            }
            LoopKind::Reduce { initial } => {
                elements.into_iter().try_fold(initial.evaluate_in(scope)?, |so_far, element| {
                    let binding = Binding { slot: self.slot + 1, value: so_far.view(), outer: scope.innermost };
                    run(&Scope { innermost: Some(&binding), ..*scope }, element)
                })
            }
        }
    }
}
