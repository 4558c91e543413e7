//! What each update operator does to one value.

use std::cmp::Ordering;

use orrery_core::value::{Record, Value};

use crate::error::{Result, bail, error};
use crate::language::arguments::Arguments;
use crate::language::collation::Collation;
use crate::language::context::Context;
use crate::language::filter::ElementMatcher;
use crate::language::number::Number;
use crate::language::path::FieldPath;
use crate::language::sort::ElementOrder;
use crate::language::types::{AsBson, Bson, date, next_timestamp, now_millis};

type BitOperation = fn(i64, i64) -> i64;

pub enum Modifier {
    Set(Value),
    SetOnInsert(Value),
    Unset,
    /// The half of a `$rename` that writes the new field, and the half that removes the old one.
    RenameFrom(FieldPath),
    RenameAway,
    Increment(Number),
    Multiply(Number),
    /// `$min` or `$max`: sets the value if it compares so with the present one.
    Extreme(Ordering, Value),
    CurrentTime {
        as_timestamp: bool,
    },
    Bits(Vec<(BitOperation, Number)>),
    Push(Push),
    AddToSet(Vec<Value>),
    Pop {
        first: bool,
    },
    Pull(Box<ElementMatcher>),
    PullAll(Vec<Value>),
}

#[derive(Default)]
pub struct Push {
    values: Vec<Value>,
    position: Option<i64>,
    order: Option<ElementOrder>,
    slice: Option<i64>,
}

impl Modifier {
    pub fn parser(operator: &str) -> Result<fn(Value, &Context) -> Result<Modifier>> {
        Ok(match operator {
            "$set" => |value, _| Ok(Modifier::Set(value)),
            "$setOnInsert" => |value, _| Ok(Modifier::SetOnInsert(value)),
            "$unset" => |_, _| Ok(Modifier::Unset),
            "$rename" => |_, _| Ok(Modifier::RenameAway),
            "$inc" => |value, _| number(&value, "increment").map(Modifier::Increment),
            "$mul" => |value, _| number(&value, "multiply").map(Modifier::Multiply),
            "$min" => |value, _| Ok(Modifier::Extreme(Ordering::Less, value)),
            "$max" => |value, _| Ok(Modifier::Extreme(Ordering::Greater, value)),
            "$currentDate" => |spec, _| current_time(&spec),
            "$bit" => |spec, _| bits(&spec),
            "$push" => |spec, context| push(spec, context).map(Modifier::Push),
            "$addToSet" => |spec, _| add_to_set(spec),
            "$pop" => |end, _| match end.bson().whole() {
                Some(end @ (-1 | 1)) => Ok(Modifier::Pop { first: end == -1 }),
                _ => bail!(FailedToParse, "$pop expects 1 or -1, found: {}", end.bson()),
            },
            "$pull" => |spec, context| Ok(Modifier::Pull(Box::new(ElementMatcher::parse(&spec, context)?))),
            "$pullAll" => |values, _| match values {
                Value::Sequence(values) => Ok(Modifier::PullAll(values)),
                _ => bail!(BadValue, "$pullAll requires an array argument but was given a {}", values.bson().kind()),
            },
            _ => bail!(FailedToParse, "Unknown modifier: {operator}. Expected a valid update modifier or a pipeline"),
        })
    }

    /// What a field that does not exist yet starts as, before [`Modifier::change`]. Without one it is left alone.
    pub fn initial_value(&self) -> Option<Value> {
        match self {
            Modifier::Set(_) | Modifier::SetOnInsert(_) | Modifier::CurrentTime { .. } => Some(Value::Null),
            Modifier::Extreme(_, value) => Some(value.clone()),
            Modifier::Increment(_) | Modifier::Multiply(_) | Modifier::Bits(_) => Some(Value::I32(0)),
            Modifier::Push(_) | Modifier::AddToSet(_) => Some(Value::Sequence(Vec::new())),
            _ => None,
        }
    }

    pub fn pushes(&self) -> bool {
        matches!(self, Modifier::Push(push) if !push.values.is_empty())
    }

    pub fn sets_whole(&self) -> bool {
        match self {
            Modifier::Set(value) | Modifier::Extreme(_, value) => {
                matches!(value, Value::Record(_) | Value::Sequence(_))
            }
            Modifier::Push(Push { position, order, slice, .. }) => {
                position.is_some() || order.is_some() || slice.is_some()
            }
            Modifier::RenameFrom(_)
            | Modifier::AddToSet(_)
            | Modifier::Pop { .. }
            | Modifier::Pull(_)
            | Modifier::PullAll(_) => true,
            _ => false,
        }
    }

    pub fn change(&self, field: &str, value: &mut Value, collation: &Collation) -> Result<()> {
        match (self, &mut *value) {
            (Modifier::Set(new) | Modifier::SetOnInsert(new), _) => *value = new.clone(),
            (Modifier::Increment(by), _) => *value = arithmetic("$inc", field, value, *by, Number::plus)?,
            (Modifier::Multiply(by), _) => *value = arithmetic("$mul", field, value, *by, Number::times)?,
            (Modifier::Extreme(order, new), old) if collation.compare(new, &*old) == *order => *old = new.clone(),
            (Modifier::CurrentTime { as_timestamp: true }, _) => *value = next_timestamp(),
            (Modifier::CurrentTime { as_timestamp: false }, _) => *value = date(now_millis()),
            (Modifier::Bits(operations), _) => {
                for (operation, operand) in operations {
                    *value = match (&*value, *operand) {
                        (Value::I32(bits), Number::Int(operand)) => {
                            (operation((*bits).into(), operand.into()) as i32).into()
                        }
                        _ if let Some((bits, operand)) =
                            value.bson().number().and_then(Number::integer).zip(operand.integer()) =>
                        {
                            operation(bits, operand).into()
                        }
                        _ => {
                            bail!(BadValue, "Cannot apply $bit to the field '{field}' of type {}", value.bson().kind())
                        }
                    };
                }
            }
            (Modifier::Push(push), Value::Sequence(elements)) => push.apply(elements),
            (Modifier::AddToSet(values), Value::Sequence(elements)) => {
                let mut present: foldhash::HashSet<_> = elements.iter().map(|element| collation.key(element)).collect();
                elements.extend(values.iter().filter(|value| present.insert(collation.key(*value))).cloned());
            }
            (Modifier::Pop { first: true }, Value::Sequence(elements)) => drop(elements.drain(..elements.len().min(1))),
            (Modifier::Pop { first: false }, Value::Sequence(elements)) => drop(elements.pop()),
            (Modifier::Pull(matcher), Value::Sequence(elements)) => {
                for element in std::mem::take(elements) {
                    elements.extend((!matcher.matches(element.view())?).then_some(element));
                }
            }
            (Modifier::PullAll(values), Value::Sequence(elements)) => {
                let unwanted: foldhash::HashSet<_> = values.iter().map(|value| collation.key(value)).collect();
                elements.retain(|element| !unwanted.contains(&collation.key(element)));
            }
            (Modifier::Pop { .. }, _) => {
                bail!(TypeMismatch, "Path '{field}' contains an element of non-array type '{}'", value.bson().kind())
            }
            (Modifier::Push(_) | Modifier::AddToSet(_) | Modifier::Pull(_) | Modifier::PullAll(_), _) => {
                bail!(BadValue, "The field '{field}' must be an array but is of type {}", value.bson().kind())
            }
            (Modifier::Extreme(..) | Modifier::Unset | Modifier::RenameAway | Modifier::RenameFrom(_), _) => {}
        }
        Ok(())
    }
}

fn number(argument: &Value, verb: &str) -> Result<Number> {
    let number = argument.bson().number();
    number.ok_or_else(|| error!(TypeMismatch, "Cannot {verb} with non-numeric argument: {}", argument.bson()))
}

fn arithmetic(
    operator: &str,
    field: &str,
    value: &Value,
    operand: Number,
    operation: fn(Number, Number) -> Number,
) -> Result<Value> {
    let Some(current) = value.bson().number() else {
        let kind = value.bson().kind();
        bail!(
            TypeMismatch,
            "Cannot apply {operator} to a value of non-numeric type. The field '{field}' has type {kind}"
        );
    };
    match operation(current, operand) {
        Number::Double(_) if current.integer().and(operand.integer()).is_some() => {
            bail!(BadValue, "Failed to apply {operator} operations to current value ({current}) of '{field}': overflow")
        }
        result => Ok(result.into()),
    }
}

fn current_time(spec: &Value) -> Result<Modifier> {
    let as_timestamp = match (spec.bson(), spec.view().get("$type").bson()) {
        (Bson::Bool(_), _) => false,
        (Bson::Object(spec), Bson::String(kind @ ("date" | "timestamp"))) if spec.len() == 1 => kind == "timestamp",
        _ => bail!(BadValue, "$currentDate takes true, {{$type: 'date'}} or {{$type: 'timestamp'}}"),
    };
    Ok(Modifier::CurrentTime { as_timestamp })
}

fn bits(spec: &Value) -> Result<Modifier> {
    let invalid = || error!(BadValue, "$bit takes an object of 'and', 'or' and 'xor', each with an int or a long");
    let spec = spec.view().as_record().filter(|spec| !spec.is_empty()).ok_or_else(invalid)?;
    let operations = spec.iter().map(|(name, operand)| {
        let operation: BitOperation = match name {
            "and" => |left, right| left & right,
            "or" => |left, right| left | right,
            "xor" => |left, right| left ^ right,
            _ => return None,
        };
        Some((operation, operand.bson().number().filter(|operand| operand.integer().is_some())?))
    });
    operations.collect::<Option<_>>().map(Modifier::Bits).ok_or_else(invalid)
}

fn add_to_set(spec: Value) -> Result<Modifier> {
    Ok(Modifier::AddToSet(match &spec {
        Value::Record(Record(fields)) if fields.first().is_some_and(|(name, _)| name == "$each") => match &fields[..] {
            [(_, Value::Sequence(values))] => values.clone(),
            [_] => bail!(TypeMismatch, "The argument to $each in $addToSet must be an array"),
            _ => bail!(BadValue, "Found unexpected fields after $each in $addToSet"),
        },
        _ => vec![spec],
    }))
}

fn push(spec: Value, context: &Context) -> Result<Push> {
    let mut clauses = match spec {
        Value::Record(clauses) if clauses.get("$each").is_some() => Arguments::new("$push", clauses),
        value => return Ok(Push { values: vec![value], ..Push::default() }),
    };
    let Some(Value::Sequence(values)) = clauses.take("$each") else {
        bail!(BadValue, "The argument to $each in $push must be an array");
    };
    let mut whole = |name| {
        let whole = |value: Value| value.bson().whole().ok_or_else(|| error!(BadValue, "{name} must be an integer"));
        clauses.take(name).map(whole).transpose()
    };
    let (position, slice) = (whole("$position")?, whole("$slice")?);
    let order = clauses.take("$sort").map(|spec| ElementOrder::parse(&spec, &context.collation)).transpose();
    clauses.finish_with(2)?;
    Ok(Push { values, position, slice, order: order.map_err(|cause| error!(BadValue, "{cause}"))? })
}

impl Push {
    fn apply(&self, elements: &mut Vec<Value>) {
        let counted = |index: i64, length: usize| match index {
            ..0 => length.saturating_sub(index.unsigned_abs() as usize),
            _ => length.min(index as usize),
        };
        let at = self.position.map_or(elements.len(), |position| counted(position, elements.len()));
        elements.splice(at..at, self.values.iter().cloned());
        self.order.iter().for_each(|order| order.sort(elements));
        match self.slice {
            Some(last @ ..0) => drop(elements.drain(..counted(last, elements.len()))),
            Some(first) => elements.truncate(first as usize),
            None => {}
        }
    }
}
