//! The names that a script has without declaring them: `g`, `__`, `P.gt`, `desc`, `datetime(..)` and so on.

use jiff::Timestamp;
use uuid::Uuid;

use super::interpreter::Receiver;
use crate::error::{Error, Result};
use crate::language::plan;
use crate::language::steps::{INDEXER_OPTION, TOKENS_OPTION};
use crate::object::{Bytecode, DateTime, Family, Instruction, Map, Object, Predicate, Strategy, Token};

pub const GRAPH: &str = "graph";
pub const TRANSACTION: &str = "Transaction";

const NAMESPACES: &[&str] = &[
    GRAPH,
    "__",
    "P",
    "TextP",
    "VertexProperty",
    "SackFunctions",
    "TraversalOptionParent",
    "WithOptions",
    "UUID",
    "Double",
    "Float",
    "Integer",
    "Long",
    "AnonymousTraversalSource",
];

pub fn source() -> Receiver {
    Receiver::Traversal(Bytecode { is_bound: true, ..Bytecode::default() })
}

fn is_class(name: &str) -> bool {
    NAMESPACES.contains(&name) || Family::named(name).is_some() || name.ends_with("Strategy")
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!("No such property: {name}. It is not a variable, a binding, or one of Gremlin's own names"))
}

fn value(value: impl Into<Object>) -> Result<Receiver> {
    Ok(Receiver::Value(value.into()))
}

pub fn name(name: &str) -> Result<Receiver> {
    match name {
        "g" => Ok(source()),
        "NaN" => value(f64::NAN),
        "Infinity" => value(f64::INFINITY),
        _ if is_class(name) || matches!(name, "org" | "java") => Ok(Receiver::Namespace(name.into())),
        _ => value(Token::bare(name).ok_or_else(|| unknown(name))?),
    }
}

/// `namespace.name`
pub fn member(namespace: &str, name: &str) -> Result<Receiver> {
    let is_package = |name: &str| !is_class(name) && name.starts_with(char::is_lowercase);
    match (namespace, name) {
        _ if let Some(token) = Family::named(namespace).and_then(|family| family.token(name)) => value(token),
        ("WithOptions", "tokens") => value(TOKENS_OPTION),
        ("WithOptions", "indexer") => value(INDEXER_OPTION),
        ("WithOptions", "none" | "list") => value(0),
        ("WithOptions", "ids" | "map") => value(1),
        ("WithOptions", "labels") => value(2),
        ("WithOptions", "keys") => value(4),
        ("WithOptions", "values") => value(8),
        ("WithOptions", "all") => value(15),
        ("Double" | "Float", "NaN") => value(f64::NAN),
        ("Double" | "Float", "POSITIVE_INFINITY") => value(f64::INFINITY),
        ("Double" | "Float", "NEGATIVE_INFINITY") => value(f64::NEG_INFINITY),
        ("Integer", "MAX_VALUE") => value(i32::MAX),
        ("Integer", "MIN_VALUE") => value(i32::MIN),
        ("Long", "MAX_VALUE") => value(i64::MAX),
        ("Long", "MIN_VALUE") => value(i64::MIN),
        (_, "class") => Ok(Receiver::Namespace(namespace.into())),
        _ if is_class(name) || (is_package(namespace) && is_package(name)) => Ok(Receiver::Namespace(name.into())),
        _ => Err(unknown(&format!("{namespace}.{name}"))),
    }
}

/// A namespace that is used as a value, as in `withStrategies(ReadOnlyStrategy)`.
pub fn namespace_value(name: &str) -> Result<Object> {
    match name {
        GRAPH => Ok("graph[orrery]".into()),
        TRANSACTION => Ok("transaction[orrery]".into()),
        _ if name.ends_with("Strategy") => Ok(Strategy::new(name, Map::default()).into()),
        _ => Err(unknown(name)),
    }
}

/// `name(args)`, with or without `new`.
pub fn function(name: &str, args: Vec<Object>) -> Result<Receiver> {
    let unfit = || Error::invalid(format!("{name}() cannot take the arguments {}", Object::from(args.clone())));
    match (name, args.as_slice()) {
        ("not", [Object::Predicate(_)]) => value(Predicate::named(name, &args)?),
        _ if plan::is_step(name) => Ok(Receiver::Traversal(Bytecode::anonymous([Instruction::new(name, args)]))),
        _ if Predicate::is_name(name) => value(Predicate::named(name, &args)?),
        (_, [only]) if let Some(cardinality) = Family::Cardinality.token(name) => {
            value(only.clone().with_cardinality(cardinality))
        }
        ("traversal", []) => Ok(Receiver::Namespace("AnonymousTraversalSource".into())),
        ("datetime" | "DateTime" | "Date", _) => {
            let date = match args.as_slice() {
                [] => DateTime::from_millis(Timestamp::now().as_millisecond()),
                [Object::String(text)] => DateTime::parse(text),
                [millis] => millis.as_i64().and_then(DateTime::from_millis),
                _ => None,
            };
            value(Object::DateTime(date.ok_or_else(unfit)?))
        }
        ("UUID", []) => value(Object::Uuid(Uuid::new_v4())),
        ("UUID", [Object::String(text)]) => value(Object::Uuid(text.parse().map_err(|_| unfit())?)),
        (_, []) if name.ends_with("Strategy") => value(namespace_value(name)?),
        (_, [Object::Map(settings)]) if name.ends_with("Strategy") => {
            value(Strategy::new(name, settings.contents.clone()))
        }
        _ => Err(Error::invalid(format!("Unknown step or function {name}()"))),
    }
}

/// `namespace.name(args)`
pub fn method(namespace: &str, Instruction { name, args }: Instruction) -> Result<Receiver> {
    match (namespace, name.as_str()) {
        ("__", "start") => Ok(Receiver::Traversal(Bytecode::default())),
        ("__", "__") => function("inject", args),
        ("__", _) => Ok(Receiver::Traversal(Bytecode::anonymous([Instruction { name, args }]))),
        ("P" | "TextP", _) => value(Predicate::named(&name, &args)?),
        ("Cardinality", "single" | "list" | "set") | ("AnonymousTraversalSource", "traversal") => function(&name, args),
        ("UUID", "randomUUID" | "fromString") => function("UUID", args),
        (GRAPH, "traversal") | ("AnonymousTraversalSource", "with" | "withEmbedded") => Ok(source()),
        (GRAPH, "tx") => Ok(Receiver::Namespace(TRANSACTION.into())),
        (_, "instance" | "build") => value(namespace_value(namespace)?),
        _ => Err(Error::invalid(format!("Unknown method {namespace}.{name}()"))),
    }
}
