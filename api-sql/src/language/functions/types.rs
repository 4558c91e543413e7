//! Tests of a value's type, and conversions to and from JSON text.

use orrery_core::value::{Class, Value, ValueRef};
use orrery_net::json;

use super::{Arguments, Function, MANY, simple};

pub const FUNCTIONS: &[Function] = &[
    simple("IS_ARRAY", 1..=1, |a| is(a, |value| value.class() == Class::Sequence)),
    simple("IS_BOOL", 1..=1, |a| is(a, |value| value.class() == Class::Bool)),
    simple("IS_DEFINED", 1..=1, |a| is(a, |_| true)),
    simple("IS_FINITE_NUMBER", 1..=1, |a| is(a, |value| value.as_f64().is_some_and(f64::is_finite))),
    simple("IS_INTEGER", 1..=1, |a| is(a, |value| value.as_i64().is_some())),
    simple("IS_NULL", 1..=1, |a| is(a, |value| value.class() == Class::Null)),
    simple("IS_NUMBER", 1..=1, |a| is(a, |value| value.is_number())),
    simple("IS_OBJECT", 1..=1, |a| is(a, |value| value.class() == Class::Record)),
    simple("IS_PRIMITIVE", 1..=1, |a| is(a, |value| !matches!(value.class(), Class::Sequence | Class::Record))),
    simple("IS_STRING", 1..=1, |a| is(a, |value| value.class() == Class::String)),
    simple("StringToArray", 1..=1, |a| parse(a, Class::Sequence)),
    simple("StringToBoolean", 1..=1, |a| parse(a, Class::Bool)),
    simple("StringToNull", 1..=1, |a| parse(a, Class::Null)),
    simple("StringToNumber", 1..=1, |a| parse(a, Class::Number)),
    simple("StringToObject", 1..=1, |a| parse(a, Class::Record)),
    simple("ToString", 1..=1, |a| a.value(0).map(to_string)),
    simple("CHOOSE", 2..=MANY, |a| a.value(a.integer(0)?.try_into().ok().filter(|at| *at > 0)?).map(Value::from)),
];

fn is(arguments: Arguments<'_>, test: fn(ValueRef<'_>) -> bool) -> Option<Value> {
    Some(arguments.value(0).is_some_and(test).into())
}

fn parse(arguments: Arguments<'_>, class: Class) -> Option<Value> {
    json::read_value(arguments.string(0)?.as_bytes()).ok().filter(|value| value.view().class() == class)
}

fn to_string(value: ValueRef<'_>) -> Value {
    match value.as_str().or_else(|| json::non_finite_name(value.as_f64()?)) {
        Some(text) => text.into(),
        None => json::to_string(value).into(),
    }
}
