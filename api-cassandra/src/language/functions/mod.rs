//! The built-in functions. Each name gives a list of overloads, among which the checker chooses.

mod aggregate;
mod arithmetic;
mod cast;
mod collection;
mod mask;
mod time;

pub use aggregate::{Accumulator, Aggregate};
pub use arithmetic::{is_numeric, negations, operations, wider_number};
pub use cast::casts_to;
pub use collection::Similarity;
use orrery_core::schema::{Column, ColumnType, Schema};
use orrery_core::value::{Tag, Value, ValueRef};

use super::json;
use super::types::{self, Cql};
use crate::catalog::Table;
use crate::error::{Error, Kind, Result, invalid, refuse};
use crate::mapping;

type Body = fn(&Function, &[ValueRef<'_>]) -> Result<Value>;

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<ColumnType>,
    pub returns: ColumnType,
    body: Body,
    /// Whether the body also sees null and empty arguments, which otherwise make the result null.
    sees_null: bool,
}

/// What a function whose types follow its use can go by.
pub struct Context<'a> {
    /// The type of each argument that has one by itself.
    pub arguments: &'a [Option<ColumnType>],
    pub returns: Option<&'a ColumnType>,
    pub table: &'a Table,
}

impl Context<'_> {
    fn first_argument(&self, function: &str) -> Result<ColumnType> {
        match self.arguments.first() {
            Some(Some(known)) => Ok(known.clone()),
            Some(None) => {
                refuse!("Cannot infer type of argument in call to function system.{function}: use type casts")
            }
            None => refuse!("Invalid number of arguments in call to function system.{function}"),
        }
    }
}

impl Function {
    fn new(name: &str, parameters: impl Into<Vec<ColumnType>>, returns: ColumnType, body: Body) -> Function {
        Function { name: name.into(), parameters: parameters.into(), returns, body, sees_null: false }
    }

    fn seeing_null(self) -> Function {
        Function { sees_null: true, ..self }
    }

    /// Reads the packed form of one type as another.
    pub fn reinterpret(name: &str, from: ColumnType, to: ColumnType) -> Function {
        let body: Body = |function, arguments| {
            if arguments[0] == ValueRef::Null {
                return Ok(Value::Null);
            }
            let packed = function.parameters[0].packed(arguments[0]);
            mapping::unpack(&function.returns, &packed).map_err(|_| {
                let (name, value, target) = (&function.name, hex::encode(packed), Cql(&function.returns));
                invalid!(
                    "In call to function system.{name}, value 0x{value} is not a valid binary \
                     representation for type {target}"
                )
            })
        };
        Function::new(name, [from], to, body).seeing_null()
    }

    pub fn call(&self, arguments: &[ValueRef<'_>]) -> Result<Value> {
        if !self.sees_null && arguments.iter().any(|argument| is_absent(*argument)) {
            return Ok(Value::Null);
        }
        (self.body)(self, arguments)
    }

    fn failure(&self, message: impl Into<String>) -> Error {
        let argument_types = self.parameters.iter().map(|parameter| Cql(parameter).to_string()).collect();
        Error::new(Kind::FunctionFailure { name: self.name.clone(), argument_types }, message)
    }
}

fn is_absent(value: ValueRef<'_>) -> bool {
    matches!(value, ValueRef::Null) || matches!(value, ValueRef::Tagged(tagged) if tagged.tag() == Tag::Empty)
}

/// The overloads of a name, which may be written with or without its underscores.
pub fn named(name: &str, context: &Context<'_>) -> Result<Vec<Function>> {
    let bare = name.replace('_', "");
    let one = match bare.as_str() {
        "uuid" => Function::new(name, [], ColumnType::Uuid, |_, _| Ok(Value::Uuid(uuid::Uuid::new_v4().into_bytes()))),
        "token" => {
            let key = context.table.partition().iter().map(|column| column.column_type().clone());
            Function::new(name, key.collect::<Vec<_>>(), ColumnType::I64, token)
        }
        "tojson" => {
            let body: Body = |function, arguments| Ok(json::to_string(&function.parameters[0], arguments[0]).into());
            Function::new(name, [context.first_argument(name)?], ColumnType::Text, body).seeing_null()
        }
        "fromjson" => {
            let Some(returns) = context.returns else { refuse!("{name}() cannot be used in the selection clause") };
            Function::new(name, [ColumnType::Text], returns.clone(), |function, arguments| {
                let text = arguments[0].as_str().unwrap_or_default();
                json::read(&function.returns, text).map_err(|error| function.failure(error.message()))
            })
        }
        _ if let Some(to) = bare.strip_prefix("blobas").and_then(types::native) => {
            Function::reinterpret(name, ColumnType::Bytes, to)
        }
        _ if let Some(from) = bare.strip_suffix("asblob").and_then(types::native) => {
            Function::reinterpret(name, from, ColumnType::Bytes)
        }
        _ if let Some(function) = collection::named(name, &bare, context)? => function,
        _ if let Some(function) = mask::named(name, &bare, context)? => function,
        _ => {
            let overloads = time::named(name, &bare).or_else(|| arithmetic::named(name));
            return overloads.ok_or_else(|| invalid!("Unknown function '{name}'"));
        }
    };
    Ok(vec![one])
}

fn token(function: &Function, key: &[ValueRef<'_>]) -> Result<Value> {
    let partition = function.parameters.iter().map(|part| Column::new("", part.clone())).collect();
    let schema = Schema { partition, ..Schema::default() };
    Ok(if schema.pack_partition_key(key).is_empty() { i64::MIN } else { schema.token(key) }.into())
}
