//! The operators and functions of `jsonb`.

use orrery_core::value::{Value, ValueRef};

use super::{Body, Call, Functions, Set, listed};
use crate::error::{Result, bail, error, require};
use crate::types::Type::{Any, Bool, Int4, Jsonb, Text};
use crate::types::json::{self, finish};
use crate::types::{Datum, Type, cast};

const TEXTS: Type = Type::Array(&Text);

pub(super) fn define(all: &mut Functions) {
    for step in [Text, Int4] {
        all.add("->", &[Jsonb, step], Jsonb, |call| Ok(shown(member(call), call.result)));
        all.add("->>", &[Jsonb, step], Text, |call| Ok(shown(member(call), call.result)));
        all.add("[]", &[Jsonb, step], Jsonb, |call| Ok(shown(follow(call[0].json(), &[call.shown(1)?.into()]), Jsonb)));
    }
    for (operator, function, result) in [("#>", "jsonb_extract_path", Jsonb), ("#>>", "jsonb_extract_path_text", Text)]
    {
        all.add(operator, &[Jsonb, TEXTS], result, |call| {
            Ok(shown(follow(call[0].json(), call[1].array()), call.result))
        });
        all.add(function, &[Jsonb, Text], result, |call| Ok(shown(follow(call[0].json(), &call[1..]), call.result)))
            .variadic();
    }
    all.add("@>", &[Jsonb, Jsonb], Bool, |call| {
        Ok(json::contains(call[0].json(), call[1].json(), call.environment)?.into())
    });
    all.add("<@", &[Jsonb, Jsonb], Bool, |call| {
        Ok(json::contains(call[1].json(), call[0].json(), call.environment)?.into())
    });
    for name in ["?", "jsonb_exists"] {
        all.add(name, &[Jsonb, Text], Bool, |call| Ok(has(call[0].json(), call[1].text()).into()));
    }
    all.add("?|", &[Jsonb, TEXTS], Bool, |call| Ok(names(&call[1]).any(|name| has(call[0].json(), name)).into()));
    all.add("?&", &[Jsonb, TEXTS], Bool, |call| Ok(names(&call[1]).all(|name| has(call[0].json(), name)).into()));
    all.add("jsonb_typeof", &[Jsonb], Text, |call| Ok(json::kind(call[0].json()).into()));
    all.add("jsonb_pretty", &[Jsonb], Text, |call| Ok(Datum::Text(json::to_text(call[0].json(), Some(0)))));
    all.add("jsonb_array_length", &[Jsonb], Int4, |call| {
        let elements = call[0].json().as_sequence();
        Ok(elements.ok_or_else(|| error!(INVALID_PARAMETER, "cannot get array length of a non-array"))?.len().into())
    });
    building(all);
    for (elements_name, each_name, of, element, pair) in [
        ("jsonb_array_elements", "jsonb_each", Jsonb, &[("value", Jsonb)], &[("key", Text), ("value", Jsonb)]),
        ("jsonb_array_elements_text", "jsonb_each_text", Text, &[("value", Text)], &[("key", Text), ("value", Text)]),
    ] {
        all.define(elements_name, &[Jsonb], of, Body::Set(elements)).columns = element;
        let pairs =
            Body::Set(|call| fields(call, |name, value| vec![name.into(), shown(Some(value), call.result)].into()));
        all.define(each_name, &[Jsonb], of, pairs).columns = pair;
    }
    all.define("jsonb_object_keys", &[Jsonb], Text, Body::Set(|call| fields(call, |name, _| name.into())));
}

fn building(all: &mut Functions) {
    all.add("to_jsonb", &[Any], Jsonb, |call| Ok(finish(&argument(call, 0)?)?.into()));
    for parameters in [&[][..], &[Any]] {
        let is_variadic = !parameters.is_empty();
        all.add("jsonb_build_object", parameters, Jsonb, build_object).takes_nulls().is_variadic = is_variadic;
        all.add("json_build_object", parameters, Type::Json, build_text).takes_nulls().is_variadic = is_variadic;
        let array = all.add("jsonb_build_array", parameters, Jsonb, |call| {
            Ok(finish(&Value::Sequence((0..call.len()).map(|at| argument(call, at)).collect::<Result<_>>()?))?.into())
        });
        array.takes_nulls().is_variadic = is_variadic;
    }
    all.add("||", &[Jsonb, Jsonb], Jsonb, |call| {
        let spread = |value: Value| if let Value::Sequence(elements) = value { elements } else { vec![value] };
        let joined = match (call[0].json().to_value(), call[1].json().to_value()) {
            (Value::Record(left), Value::Record(right)) => json::object([left.0, right.0].concat()),
            (left, right) => Value::Sequence([spread(left), spread(right)].concat()),
        };
        Ok(finish(&joined)?.into())
    });
    all.add("-", &[Jsonb, Text], Jsonb, |call| without(call, |name| name == call[1].text()));
    all.add("-", &[Jsonb, TEXTS], Jsonb, |call| without(call, |name| names(&call[1]).any(|it| it == name)));
    all.add("-", &[Jsonb, Int4], Jsonb, |call| {
        require!(
            call[0].json().as_record().is_none(),
            INVALID_PARAMETER,
            "cannot delete from object using integer index"
        );
        edited(call, &[call.shown(1)?.into()], None, false)
    });
    all.add("#-", &[Jsonb, TEXTS], Jsonb, |call| edited(call, call[1].array(), None, false));
    for parameters in [&[Jsonb, TEXTS, Jsonb][..], &[Jsonb, TEXTS, Jsonb, Bool]] {
        all.add("jsonb_set", parameters, Jsonb, |call| {
            edited(call, call[1].array(), Some(call[2].json().to_value()), call.get(3).is_none_or(Datum::bool))
        });
    }
    all.add("jsonb_strip_nulls", &[Jsonb], Jsonb, |call| Ok(strip_nulls(call[0].json()).encode().into()));
}

fn argument(call: &Call<'_>, at: usize) -> Result<Value> {
    cast::to_json(&call[at], call.types[at], call.environment)
}

/// As `jsonb`, or as text.
fn shown(value: Option<ValueRef<'_>>, of: Type) -> Datum {
    if of == Jsonb {
        value.map(ValueRef::encode).into()
    } else {
        value.and_then(json::unquoted).map_or(Datum::Null, Datum::Text)
    }
}

/// A negative index counts from the end.
fn place(index: i64, length: usize) -> Option<usize> {
    usize::try_from(if index < 0 { length as i64 + index } else { index }).ok().filter(|at| *at < length)
}

fn member<'a>(call: &'a Call<'_>) -> Option<ValueRef<'a>> {
    match (call[0].json(), &call[1]) {
        (value, Datum::Text(name)) => value.get(name),
        (ValueRef::Sequence(elements), index) => elements.get(place(index.int(), elements.len())?),
        (ValueRef::Record(_), _) => None,
        // PostgreSQL keeps a scalar as an array of one, and this shows it.
        (scalar, index) => place(index.int(), 1).map(|_| scalar),
    }
}

fn follow<'a>(value: ValueRef<'a>, path: &[Datum]) -> Option<ValueRef<'a>> {
    path.iter().try_fold(value, |value, step| match value {
        ValueRef::Sequence(elements) => {
            elements.get(place(step.non_null()?.text().parse::<i32>().ok()?.into(), elements.len())?)
        }
        _ => value.get(step.non_null()?.text()),
    })
}

fn names(array: &Datum) -> impl Iterator<Item = &str> {
    array.array().iter().filter_map(Datum::non_null).map(Datum::text)
}

fn has(value: ValueRef<'_>, name: &str) -> bool {
    match value {
        ValueRef::Sequence(elements) => elements.iter().any(|element| element.as_str() == Some(name)),
        _ => value.get(name).is_some() || value.as_str() == Some(name),
    }
}

fn elements(call: &Call<'_>) -> Result<Set> {
    let elements = call[0].json().as_sequence();
    let elements = elements.ok_or_else(|| error!(INVALID_PARAMETER, "cannot extract elements from a non-array"))?;
    listed(elements.iter().map(|element| shown(Some(element), call.result)).collect())
}

fn fields(call: &Call<'_>, row: impl Fn(&str, ValueRef<'_>) -> Datum) -> Result<Set> {
    let record =
        call[0].json().as_record().ok_or_else(|| error!(INVALID_PARAMETER, "cannot list the keys of a non-object"))?;
    listed(record.iter().map(|(name, value)| row(name, value)).collect())
}

/// A name from a value of any scalar type.
pub(super) fn name_of(call: &Call<'_>, at: usize) -> Result<orrery_core::value::Text> {
    require!(!matches!(call[at], Datum::Json(_) | Datum::Array(_)), INVALID_PARAMETER, "key value must be scalar");
    json::unquoted(argument(call, at)?.view()).ok_or_else(|| error!(INVALID_PARAMETER, "key must not be null"))
}

fn build_object(call: &Call<'_>) -> Result<Datum> {
    require!(call.len().is_multiple_of(2), INVALID_PARAMETER, "argument list must have even number of elements");
    let fields = (0..call.len()).step_by(2).map(|at| Ok((name_of(call, at)?, argument(call, at + 1)?)));
    Ok(finish(&json::object(fields.collect::<Result<_>>()?))?.into())
}

/// `json` keeps the order of its fields, and their repeats.
fn build_text(call: &Call<'_>) -> Result<Datum> {
    require!(call.len().is_multiple_of(2), INVALID_PARAMETER, "argument list must have even number of elements");
    let mut out = b"{".to_vec();
    for at in (0..call.len()).step_by(2) {
        out.extend_from_slice(if at > 0 { b", " } else { b"" });
        orrery_net::json::write_string(&name_of(call, at)?, &mut out);
        out.extend_from_slice(b" : ");
        match (&call[at + 1], call.types[at + 1]) {
            (Datum::Text(text), Type::Json) => out.extend_from_slice(text.as_bytes()),
            (Datum::Float(value), _) if value.is_finite() => out.extend(call.shown(at + 1)?.bytes()),
            (Datum::Array(_), _) => return Err(crate::error::not_supported("an array in json")),
            _ => json::write(argument(call, at + 1)?.view(), None, &mut out),
        }
    }
    out.push(b'}');
    Ok(String::from_utf8(out).expect("JSON is written as UTF-8").into())
}

fn without(call: &Call<'_>, goes: impl Fn(&str) -> bool) -> Result<Datum> {
    let mut value = call[0].json().to_value();
    match &mut value {
        Value::Record(record) => record.0.retain(|(name, _)| !goes(name)),
        Value::Sequence(elements) => elements.retain(|element| !element.as_str().is_some_and(&goes)),
        _ => bail!(INVALID_PARAMETER, "cannot delete from scalar"),
    }
    Ok(value.encode().into())
}

/// Sets what is at the end of a path, or without a new value removes it.
fn edited(call: &Call<'_>, path: &[Datum], new: Option<Value>, creates: bool) -> Result<Datum> {
    let mut value = call[0].json().to_value();
    require!(
        matches!(value, Value::Record(_) | Value::Sequence(_)),
        INVALID_PARAMETER,
        "cannot change a path in a scalar"
    );
    if creates || call[0].json().parts().next().is_some() {
        edit(&mut value, path, new, creates)?;
    }
    Ok(finish(&value)?.into())
}

fn edit(value: &mut Value, path: &[Datum], new: Option<Value>, creates: bool) -> Result<()> {
    let Some((step, rest)) = path.split_first() else { return Ok(()) };
    let step = step.non_null().ok_or_else(|| error!(NULL_NOT_ALLOWED, "a path element is null"))?.text();
    match value {
        Value::Record(record) => match (record.position(step), new) {
            (Some(at), new) if !rest.is_empty() => edit(&mut record.0[at].1, rest, new, creates)?,
            (Some(at), Some(new)) => record.0[at].1 = new,
            (Some(at), None) => _ = record.0.remove(at),
            (None, Some(new)) if creates && rest.is_empty() => {
                *value = json::object(std::mem::take(record).with(step, new).0)
            }
            (None, _) => {}
        },
        Value::Sequence(elements) => {
            let index: i32 =
                step.parse().map_err(|_| error!(INVALID_TEXT, "path element is not an integer: \"{step}\""))?;
            match (place(index.into(), elements.len()), new) {
                (Some(at), new) if !rest.is_empty() => edit(&mut elements[at], rest, new, creates)?,
                (Some(at), Some(new)) => elements[at] = new,
                (Some(at), None) => _ = elements.remove(at),
                (None, Some(new)) if creates && rest.is_empty() => {
                    elements.insert(if index < 0 { 0 } else { elements.len() }, new)
                }
                (None, _) => {}
            }
        }
        _ => {}
    }
    Ok(())
}

fn strip_nulls(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Record(record) => {
            let kept = record.iter().filter(|(_, field)| *field != ValueRef::Null);
            Value::Record(kept.map(|(name, field)| (name, strip_nulls(field))).collect())
        }
        ValueRef::Sequence(elements) => Value::Sequence(elements.iter().map(strip_nulls).collect()),
        atom => atom.to_value(),
    }
}
