//! The stages that work on one document at a time.

use orrery_core::value::{Record, Value, ValueRef};

use super::arguments::Arguments;
use super::context::Context;
use super::document::{Document, Root};
use super::expression::Expression;
use super::filter::Matcher;
use super::projection::Projection;
use super::types::{AsBson, Bson};
use crate::error::{Result, bail};

/// A stage's name and specification.
pub fn split_stage(stage: &Value) -> Result<(&str, &Value)> {
    match stage {
        Value::Record(Record(fields)) if let [(name, spec)] = fields.as_slice() => Ok((name, spec)),
        Value::Record(_) => bail!(40323, "A pipeline stage specification object must contain exactly one field."),
        _ => bail!(TypeMismatch, "Each element of the 'pipeline' array must be an object"),
    }
}

pub fn match_filter(spec: &Value) -> Result<&Record> {
    if let Value::Record(filter) = spec {
        Ok(filter)
    } else {
        bail!(15959, "the match filter must be an expression in an object")
    }
}

/// A stage that turns one document into one other or none, and so may follow `$changeStream`.
pub enum Step {
    Match(Box<Matcher>),
    Redact(Expression),
    Reshape(Reshape),
}

impl Step {
    /// Nothing for any other stage.
    pub fn parse(name: &str, spec: &Value, context: &Context) -> Result<Option<Step>> {
        Ok(match name {
            "$match" => Some(Step::Match(Box::new(Matcher::parse(match_filter(spec)?, context)?))),
            "$redact" => {
                let define = |context: Context, name: &str| context.with_variable(name, name.to_lowercase().into());
                let context = ["KEEP", "PRUNE", "DESCEND"].into_iter().fold(context.clone(), define);
                Some(Step::Redact(Expression::parse_with_current(spec, &context)?))
            }
            _ => Reshape::parse(name, spec, context)?.map(Step::Reshape),
        })
    }

    pub fn apply(&self, document: Document) -> Result<Option<Document>> {
        Ok(match self {
            Step::Match(matcher) => matcher.matches(document.root())?.then_some(document),
            Step::Redact(verdict) => {
                match redact_value(ValueRef::Record(document.root().whole()), verdict, document.root())? {
                    Some(Value::Record(record)) => Some(document.replaced(record)),
                    _ => None,
                }
            }
            Step::Reshape(reshape) => Some(reshape.apply(document)?),
        })
    }
}

/// A stage that turns one document into one other, and so may be part of an update.
pub enum Reshape {
    Project(Projection),
    ReplaceRoot(Expression),
}

impl Reshape {
    /// Nothing for any other stage.
    pub fn parse(name: &str, spec: &Value, context: &Context) -> Result<Option<Reshape>> {
        Ok(Some(match (name, spec) {
            ("$project", Value::Record(fields)) if fields.is_empty() => {
                bail!(51272, "projection specification must have at least one field")
            }
            ("$project", Value::Record(fields)) => Reshape::Project(Projection::for_stage(fields, context)?),
            ("$project", _) => bail!(15969, "$project specification must be an object"),
            ("$addFields" | "$set", Value::Record(fields)) => Reshape::Project(Projection::adding(fields, context)?),
            ("$addFields" | "$set", _) => bail!(40272, "{name} specification stage must be an object"),
            ("$unset", _) => Reshape::Project(Projection::for_stage(&exclusions(spec)?, context)?),
            ("$replaceWith", _) => Reshape::ReplaceRoot(Expression::parse(spec, context)?),
            ("$replaceRoot", _) => {
                let mut options = Arguments::of("$replaceRoot", spec, 40229)?;
                let root = Expression::parse(&options.required("newRoot")?, context)?;
                options.finish().map(|()| Reshape::ReplaceRoot(root))?
            }
            _ => return Ok(None),
        }))
    }

    /// The stages of an update.
    pub fn parse_all(stages: &[Value], context: &Context) -> Result<Vec<Reshape>> {
        let parse = |stage| {
            let (name, spec) = split_stage(stage)?;
            let Some(reshape) = Reshape::parse(name, spec, context)? else {
                bail!(InvalidOptions, "{name} is not allowed to be used within an update");
            };
            Ok(reshape)
        };
        stages.iter().map(parse).collect()
    }

    pub fn apply(&self, document: Document) -> Result<Document> {
        match self {
            Reshape::Project(projection) => projection.apply(document),
            Reshape::ReplaceRoot(root) => match root.evaluate(&document)?.into_value() {
                Some(Value::Record(record)) => Ok(document.replaced(record)),
                other => {
                    bail!(40228, "'newRoot' expression must evaluate to an object, but was {}", other.as_ref().bson())
                }
            },
        }
    }
}

fn exclusions(spec: &Value) -> Result<Record> {
    let names = match spec {
        Value::String(_) => std::slice::from_ref(spec),
        Value::Sequence(names) if names.is_empty() => bail!(31119, "$unset specification must have at least one field"),
        Value::Sequence(names) => names,
        _ => bail!(31002, "$unset specification must be a string or an array"),
    };
    let exclusion = |name: &Value| match name {
        Value::String(name) => Ok((name.clone(), Value::Bool(false))),
        _ => bail!(31120, "$unset specification must be a string or an array containing only string values"),
    };
    names.iter().map(exclusion).collect()
}

fn redact_value(value: ValueRef<'_>, verdict: &Expression, root: Root<'_>) -> Result<Option<Value>> {
    let redact = |value| redact_value(value, verdict, root);
    Ok(Some(match value {
        ValueRef::Record(object) => match verdict.evaluate_with_current(root, value)?.bson() {
            Bson::String("keep") => value.into(),
            Bson::String("prune") => return Ok(None),
            Bson::String("descend") => {
                let fields = object.iter().map(|(name, field)| Ok(redact(field)?.map(|field| (name, field))));
                Value::Record(fields.filter_map(Result::transpose).collect::<Result<_>>()?)
            }
            other => {
                bail!(17053, "$redact's expression should return $$KEEP, $$DESCEND or $$PRUNE, but returned {other}")
            }
        },
        ValueRef::Sequence(elements) => {
            Value::Sequence(elements.iter().filter_map(|element| redact(element).transpose()).collect::<Result<_>>()?)
        }
        atom => atom.into(),
    }))
}
