//! Reads the named options of a command or a stage, so that one which nobody asked for is an error.

use orrery_core::value::{Record, Value};

use super::types::{AsBson, Bson};
use crate::error::{Result, bail, error};

pub struct Arguments {
    /// What the options belong to, for error messages.
    owner: &'static str,
    fields: Record,
}

/// A type that an option can have.
pub trait Argument: Sized {
    const EXPECTED: &str;

    /// Gives the value back if it has another type.
    fn from_value(value: Value) -> Result<Self, Value>;
}

impl Arguments {
    pub fn new(owner: &'static str, fields: Record) -> Arguments {
        Arguments { owner, fields }
    }

    /// For a stage or an operator whose specification has to be an object, with the code for when it is not.
    pub fn of(owner: &'static str, spec: &Value, code: i32) -> Result<Arguments> {
        match spec {
            Value::Record(fields) => Ok(Arguments::new(owner, fields.clone())),
            _ => bail!((code), "the {owner} specification must be an object, but found {}", spec.bson().kind()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn peek(&self, name: &str) -> Option<&Value> {
        self.fields.get(name)
    }

    /// The option as it was sent, null included.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.fields.remove(name)
    }

    /// A null counts as absent.
    pub fn optional<T: Argument>(&mut self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.take(name).filter(|value| !value.bson().is_nullish()) else { return Ok(None) };
        T::from_value(value).map(Some).map_err(|value| {
            let (owner, found, expected) = (self.owner, value.bson().kind(), T::EXPECTED);
            error!(TypeMismatch, "BSON field '{owner}.{name}' is the wrong type '{found}', expected type '{expected}'")
        })
    }

    pub fn required<T: Argument>(&mut self, name: &str) -> Result<T> {
        let value = self.optional(name)?;
        value.ok_or_else(|| error!(40414, "BSON field '{}.{name}' is missing but a required field", self.owner))
    }

    pub fn or_default<T: Argument + Default>(&mut self, name: &str) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    pub fn flag(&mut self, name: &str) -> Result<bool> {
        self.or_default(name)
    }

    pub fn count(&mut self, name: &str) -> Result<Option<usize>> {
        match self.optional::<i64>(name)? {
            Some(count @ ..0) => bail!(51024, "BSON field '{name}' value must be >= 0, actual value '{count}'"),
            count => Ok(count.map(|count| count as usize)),
        }
    }

    /// Accepts options that change nothing here.
    pub fn ignore(&mut self, names: &[&str]) {
        self.fields.0.retain(|(name, _)| !names.contains(&name.as_str()));
    }

    /// Takes all the options that are left.
    pub fn rest(&mut self) -> Record {
        std::mem::take(&mut self.fields)
    }

    pub fn finish(&self) -> Result<()> {
        self.finish_with(40415)
    }

    /// Refuses with `code` any option that was not read.
    pub fn finish_with(&self, code: i32) -> Result<()> {
        match self.fields.iter().next() {
            Some((name, _)) => bail!((code), "BSON field '{}.{name}' is an unknown field.", self.owner),
            None => Ok(()),
        }
    }
}

impl Argument for Value {
    const EXPECTED: &str = "any";

    fn from_value(value: Value) -> Result<Value, Value> {
        Ok(value)
    }
}

impl Argument for Record {
    const EXPECTED: &str = "object";

    fn from_value(value: Value) -> Result<Record, Value> {
        if let Value::Record(record) = value { Ok(record) } else { Err(value) }
    }
}

impl Argument for String {
    const EXPECTED: &str = "string";

    fn from_value(value: Value) -> Result<String, Value> {
        if let Value::String(text) = value { Ok(text.into()) } else { Err(value) }
    }
}

impl Argument for bool {
    const EXPECTED: &str = "bool";

    fn from_value(value: Value) -> Result<bool, Value> {
        match value.bson() {
            Bson::Bool(flag) => Ok(flag),
            other => other.number().map(|number| !number.is_zero()).ok_or(value),
        }
    }
}

impl Argument for i64 {
    const EXPECTED: &str = "long";

    fn from_value(value: Value) -> Result<i64, Value> {
        value.bson().number().map(|number| number.integer().unwrap_or(number.to_f64() as i64)).ok_or(value)
    }
}

impl Argument for f64 {
    const EXPECTED: &str = "double";

    fn from_value(value: Value) -> Result<f64, Value> {
        value.view().as_f64().ok_or(value)
    }
}

impl<T: Argument> Argument for Vec<T> {
    const EXPECTED: &str = "array";

    fn from_value(value: Value) -> Result<Vec<T>, Value> {
        match value {
            Value::Sequence(elements) => elements.into_iter().map(T::from_value).collect(),
            other => Err(other),
        }
    }
}
