//! From a value to an [`Expression`], with constants folded.

use orrery_core::value::{Record, Text, Value};

use super::function::{self, Call, Function, OPTIONAL, Signature};
use super::{Expression, Loop, LoopKind, Operand};
use crate::error::{Result, bail, error};
use crate::language::context::Context;
use crate::language::path::{FieldPath, check_name};
use crate::language::sort::ElementOrder;
use crate::language::types::{AsBson, array, next_timestamp, record};

impl Expression {
    pub fn parse(spec: &Value, context: &Context) -> Result<Expression> {
        Parser { context, variables: Vec::new() }.expression(spec)
    }

    /// For [`Expression::evaluate_with_current`].
    pub fn parse_with_current(spec: &Value, context: &Context) -> Result<Expression> {
        Parser { context, variables: vec!["CURRENT".into()] }.expression(spec)
    }
}

struct Parser<'a> {
    context: &'a Context,
    /// The variables in scope, each at its slot. One that is still being defined has an empty name.
    variables: Vec<Text>,
}

impl Parser<'_> {
    fn expression(&mut self, spec: &Value) -> Result<Expression> {
        match spec {
            Value::String(text) if let Some(path) = text.strip_prefix('$') => self.path(path),
            Value::Sequence(elements) => {
                self.list(elements).and_then(|elements| self.fold(Expression::Array(elements)))
            }
            Value::Record(record) => match record.0.as_slice() {
                [(name, argument)] if name.starts_with('$') => self.operator(name, argument),
                [(name, _), ..] if name.starts_with('$') => {
                    bail!(15983, "An object representing an expression must have exactly one field: {}", spec.bson())
                }
                _ => self.object(record),
            },
            _ => Ok(Expression::Constant(Some(spec.clone()))),
        }
    }

    /// Replaces an operator whose arguments are all constants by its result.
    fn fold(&self, operator: Expression) -> Result<Expression> {
        if !operator.children().iter().all(|child| matches!(child, Expression::Constant(_))) {
            return Ok(operator);
        }
        match operator.evaluate(&Record::new().into()).map(Operand::into_value) {
            Ok(value) => Ok(Expression::Constant(value)),
            // A variable's value may well be wrong for a branch that a condition on it keeps from running.
            Err(_) if self.context.has_variables() => Ok(operator),
            Err(error) => Err(error),
        }
    }

    fn list(&mut self, specs: &[Value]) -> Result<Vec<Expression>> {
        specs.iter().map(|spec| self.expression(spec)).collect()
    }

    fn optional(&mut self, spec: Option<&Value>) -> Result<Expression> {
        spec.map_or(Ok(Expression::Constant(None)), |spec| self.expression(spec))
    }

    fn object(&mut self, record: &Record) -> Result<Expression> {
        let (mut fields, mut seen) = (Vec::new(), foldhash::HashSet::default());
        for (name, field) in record.iter() {
            check_name(name)?;
            if !seen.insert(name) {
                bail!(16406, "duplicate field name specified in object literal: {name}");
            }
            fields.push((name.into(), self.expression(field)?));
        }
        self.fold(Expression::Object(fields))
    }

    fn path(&mut self, text: &str) -> Result<Expression> {
        if text.is_empty() {
            bail!(16872, "'$' by itself is not a valid FieldPath");
        }
        let (name, path) = match text.strip_prefix('$').map(|variable| (variable, variable.split_once('.'))) {
            None => ("CURRENT", Some(FieldPath::checked(text)?)),
            Some((_, Some((name, rest)))) => (name, Some(FieldPath::checked(rest)?)),
            Some((name, None)) => (name, None),
        };
        if name.is_empty() {
            bail!(FailedToParse, "empty variable names are not allowed");
        }
        let steps = || path.iter().flat_map(|path| path.0.iter().cloned()).collect();
        if let Some(slot) = self.variables.iter().rposition(|known| known == name) {
            return Ok(Expression::Variable(slot, steps()));
        }
        let value = match name {
            "ROOT" | "CURRENT" => return Ok(path.map_or(Expression::Root, Expression::Field)),
            _ if let Some(value) = self.context.variable(name) => value,
            "NOW" if path.is_none() => return Ok(Expression::Now),
            "CLUSTER_TIME" => Some(next_timestamp()),
            "USER_ROLES" => Some(array([record! { "_id": "admin.root", "role": "root", "db": "admin" }])),
            "REMOVE" | "NOW" => None,
            _ => bail!(17276, "Use of undefined variable: {name}"),
        };
        let lookup = Expression::Let(0, Box::new([Expression::Constant(value), Expression::Variable(0, steps())]));
        Ok(Expression::Constant(lookup.evaluate(&Record::new().into())?.into_value()))
    }

    fn operator(&mut self, name: &str, spec: &Value) -> Result<Expression> {
        match name {
            "$literal" | "$const" => Ok(Expression::Constant(Some(spec.clone()))),
            "$let" => self.bindings(spec),
            "$map" | "$filter" | "$reduce" => self.each(name, spec),
            "$switch" => self.switch(spec),
            "$sortArray" => {
                let [input, order] = fields(name, spec, [2942500, 2942501], [("input", 2942502), ("sortBy", 2942503)])?;
                let order = ElementOrder::parse(order.unwrap_or(&Value::Null), &self.context.collation)?;
                self.optional(input)
                    .and_then(|input| self.fold(Expression::SortArray(Box::new(input), Box::new(order))))
            }
            "$rand" => match spec {
                Value::Record(record) if record.is_empty() => Ok(Expression::Random),
                Value::Sequence(elements) if elements.is_empty() => Ok(Expression::Random),
                _ => bail!(3040501, "$rand does not currently accept arguments"),
            },
            "$meta" if spec.as_str() == Some("textScore") => Ok(Expression::TextScore),
            "$meta" => bail!(17308, "Unsupported argument to $meta: {}", spec.bson()),
            "$function" | "$accumulator" => {
                bail!(CommandNotSupported, "{name} runs JavaScript, which is not supported")
            }
            _ => match function::find(name) {
                Some(function) => self.call(function, spec),
                None => bail!(InvalidPipelineOperator, "Unrecognized expression '{name}'"),
            },
        }
    }

    fn call(&mut self, function: &'static Function, spec: &Value) -> Result<Expression> {
        let name = function.name;
        let specs: Vec<Option<&Value>> = match (function.signature, spec) {
            (Signature::Named { parameters, .. }, _) if let Some(specs) = shorthand(name, parameters, spec)? => specs,
            (Signature::Named { parameters, not_object, unknown }, _) => {
                named_fields(name, spec, [not_object, unknown], parameters)?
            }
            (Signature::Positional(least, most), _) => {
                let specs = if let Value::Sequence(specs) = spec { specs } else { std::slice::from_ref(spec) };
                check_count(name, specs.len(), least, most)?;
                specs.iter().map(Some).collect()
            }
        };
        let mut arguments: Vec<_> =
            specs.into_iter().map(|spec| spec.map(|spec| self.expression(spec)).transpose()).collect::<Result<_>>()?;
        if name == "$getField" && arguments[1].is_none() {
            arguments[1] = Some(self.path("$CURRENT")?);
        }
        self.apply(function, arguments)
    }

    fn apply(&self, function: &'static Function, arguments: Vec<Option<Expression>>) -> Result<Expression> {
        self.fold(Expression::Call(Box::new(Call { function, arguments, context: self.context.clone() })))
    }

    fn bindings(&mut self, spec: &Value) -> Result<Expression> {
        let [variables, body] = fields("$let", spec, [16874, 16875], [("vars", 16876), ("in", 16877)])?;
        let Some(Value::Record(variables)) = variables else { bail!(10065, "$let requires 'vars' to be an object") };
        if variables.len() > MAX_LET_VARIABLES {
            bail!(Overflow, "$let takes at most {MAX_LET_VARIABLES} variables");
        }
        let first_slot = self.variables.len();
        let mut values = Vec::new();
        for (name, value) in variables.iter() {
            check_variable_name(name)?;
            values.push(self.expression(value)?);
            self.variables.push(Text::default());
        }
        self.variables.truncate(first_slot);
        let body = self.with_variables(variables.iter().map(|(name, _)| name), body)?;
        let bind = |body, (index, value)| Expression::Let(first_slot + index, Box::new([value, body]));
        Ok(values.into_iter().enumerate().rfold(body, bind))
    }

    fn with_variables<'n>(&mut self, names: impl Iterator<Item = &'n str>, body: Option<&Value>) -> Result<Expression> {
        let outer = self.variables.len();
        self.variables.extend(names.map(Text::from));
        if self.variables.len() > MAX_LET_VARIABLES {
            bail!(Overflow, "an expression can have at most {MAX_LET_VARIABLES} variables in scope");
        }
        let body = self.optional(body);
        self.variables.truncate(outer);
        body
    }

    fn each(&mut self, name: &str, spec: &Value) -> Result<Expression> {
        let (input, variable, body, kind) = match name {
            "$map" => {
                let [input, variable, body] =
                    fields(name, spec, [16878, 16879], [("input", 16880), ("as", OPTIONAL), ("in", 16882)])?;
                (input, variable, body, LoopKind::Map)
            }
            "$filter" => {
                let parameters = [("input", 28648), ("as", OPTIONAL), ("cond", 28650), ("limit", OPTIONAL)];
                let [input, variable, body, limit] = fields(name, spec, [28646, 28647], parameters)?;
                (input, variable, body, LoopKind::Filter { limit: self.optional(limit)? })
            }
            _ => {
                let parameters = [("input", 40077), ("initialValue", 40078), ("in", 40079)];
                let [input, initial, body] = fields(name, spec, [40075, 40076], parameters)?;
                (input, None, body, LoopKind::Reduce { initial: self.optional(initial)? })
            }
        };
        let variable = variable.map_or("this", |variable| variable.as_str().unwrap_or_default());
        check_variable_name(variable)?;
        let so_far = matches!(kind, LoopKind::Reduce { .. }).then_some("value");
        let (slot, input) = (self.variables.len(), self.optional(input)?);
        let body = self.with_variables([variable].into_iter().chain(so_far), body)?;
        Ok(Expression::Loop(Box::new(Loop { kind, slot, input, body, context: self.context.clone() })))
    }

    /// Lays out the cases and their results in turn, and then the default.
    fn switch(&mut self, spec: &Value) -> Result<Expression> {
        let [branches, default] =
            fields("$switch", spec, [40060, 40067], [("branches", 40068), ("default", OPTIONAL)])?;
        let Some(Value::Sequence(branches)) = branches else { bail!(40061, "$switch expected an array of branches") };
        if branches.is_empty() {
            bail!(40068, "$switch requires at least one branch");
        }
        let mut specs = Vec::new();
        for branch in branches {
            specs.extend(fields("$switch", branch, [40062, 40063], [("case", 40064), ("then", 40065)])?);
        }
        let specs = specs.into_iter().chain([default]).flatten();
        let arguments: Vec<_> = specs.map(|spec| self.expression(spec).map(Some)).collect::<Result<_>>()?;
        let is_false = |case: &Option<Expression>| {
            case.as_ref().and_then(Expression::as_constant).is_some_and(|it| !it.bson().is_truthy())
        };
        if default.is_none() && !self.context.has_variables() && arguments.iter().step_by(2).all(is_false) {
            bail!(40069, "Cannot execute a $switch in which every case is false, and there is no default");
        }
        self.apply(function::find("$switch").expect("it is in the table"), arguments)
    }
}

/// Each variable is a level of recursion when the expression is evaluated.
const MAX_LET_VARIABLES: usize = 200;

/// The arguments of an operator that takes named ones, when they are written without their names.
fn shorthand<'s>(name: &str, parameters: &[(&str, i32)], spec: &'s Value) -> Result<Option<Vec<Option<&'s Value>>>> {
    if matches!(spec, Value::Record(record) if !record.0.first().is_some_and(|(name, _)| name.starts_with('$'))) {
        return Ok(None);
    }
    let listed = if let Value::Sequence(specs) = spec { specs } else { std::slice::from_ref(spec) };
    Ok(match (name, parameters) {
        ("$cond", _) => check_count(name, listed.len(), 3, 3).map(|()| Some(listed.iter().map(Some).collect()))?,
        ("$getField", _) => Some(vec![Some(spec), None]),
        (_, [("date", _), ("timezone", _)]) => match listed {
            [date] => Some(vec![Some(date), None]),
            _ => bail!(40536, "{name} accepts exactly one argument if given an array, but was given {}", listed.len()),
        },
        _ => None,
    })
}

fn check_count(name: &str, count: usize, least: usize, most: usize) -> Result<()> {
    match name {
        _ if (least..=most).contains(&count) => Ok(()),
        "$ifNull" => bail!(1257300, "$ifNull needs at least two arguments, had: {count}"),
        "$setEquals" => bail!(17045, "$setEquals needs at least two arguments had: {count}"),
        _ if least == most => {
            bail!(16020, "Expression {name} takes exactly {least} arguments. {count} were passed in.")
        }
        _ => bail!(28667, "Expression {name} takes {least} to {most} arguments, but {count} were passed in."),
    }
}

fn fields<'s, const N: usize>(
    name: &str,
    spec: &'s Value,
    codes: [i32; 2],
    parameters: [(&str, i32); N],
) -> Result<[Option<&'s Value>; N]> {
    Ok(named_fields(name, spec, codes, &parameters)?.try_into().expect("there is one for each parameter"))
}

fn named_fields<'s>(
    name: &str,
    spec: &'s Value,
    [not_object, unknown]: [i32; 2],
    parameters: &[(&str, i32)],
) -> Result<Vec<Option<&'s Value>>> {
    let Value::Record(record) = spec else {
        bail!((not_object), "{name} only supports an object as its argument, found: {}", spec.bson().kind());
    };
    if let Some((field, _)) = record.iter().find(|(field, _)| parameters.iter().all(|(known, _)| known != field)) {
        bail!((unknown), "Unrecognized parameter to {name}: {field}");
    }
    let find = |&(parameter, code): &(&str, i32)| match record.get(parameter) {
        None if code != OPTIONAL => Err(error!((code), "Missing '{parameter}' parameter to {name}")),
        spec => Ok(spec),
    };
    parameters.iter().map(find).collect()
}

pub fn check_variable_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase() || !first.is_ascii());
    let continues_well = name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_' || !next.is_ascii());
    if name != "CURRENT" && !(starts_well && continues_well) {
        bail!(FailedToParse, "'{name}' is not a valid name for a user variable");
    }
    Ok(())
}
