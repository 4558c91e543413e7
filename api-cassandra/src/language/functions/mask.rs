//! Functions that hide a value or a part of it.

use orrery_core::schema::ColumnType;
use orrery_core::value::{Value, ValueRef};
use ring::digest;

use super::{Context, Function};
use crate::error::{Result, refuse, require};
use crate::language::text;
use crate::language::types::{self, Cql};

pub fn named(name: &str, bare_name: &str, context: &Context<'_>) -> Result<Option<Function>> {
    let Some(kind) = bare_name.strip_prefix("mask") else { return Ok(None) };
    let masked = context.first_argument(name)?;
    // The last parameter is optional.
    let up_to = |all: &[ColumnType]| all[..context.arguments.len().clamp(all.len() - 1, all.len())].to_vec();
    let function = match kind {
        "null" => Function::new(name, [masked.clone()], masked, |_, _| Ok(Value::Null)),
        "default" => Function::new(name, [masked.clone()], masked, |function, _| placeholder(&function.returns)),
        "replace" => Function::new(name, [masked.clone(), masked.clone()], masked, |_, values| Ok(values[1].into())),
        "hash" => Function::new(name, up_to(&[masked, ColumnType::Text]), ColumnType::Bytes, hash),
        "inner" | "outer" => {
            require!(masked.is_string(), "Function system.{name} requires a string argument, not {}", Cql(&masked));
            Function::new(
                name,
                up_to(&[masked.clone(), ColumnType::I32, ColumnType::I32, ColumnType::Text]),
                masked,
                pad,
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(function.seeing_null()))
}

fn placeholder(column_type: &ColumnType) -> Result<Value> {
    use ColumnType::*;
    let parts = || types::parts(column_type).into_iter().map(placeholder).collect::<Result<Vec<_>>>();
    let text = match column_type {
        List { .. } | Set { .. } => return Ok(Value::Sequence(Vec::new())),
        Map { key, .. } => return Ok(key.map_of(Vec::new())),
        Tuple(_) => return parts().map(Value::Sequence),
        Record { shape, .. } => return Ok(shape.assemble(parts()?)),
        Vector { element, dimensions } if types::parts(element).is_empty() => {
            return Ok(vec![placeholder(element)?; *dimensions].into());
        }
        Ascii | Text => "****",
        Bytes => "0x",
        Bool => "false",
        Date => "1970-01-01",
        Duration => "0s",
        Inet => "0.0.0.0",
        Uuid => "00000000-0000-0000-0000-000000000000",
        TimeUuid => "13814000-1dd2-11b2-8080-808080808080",
        _ => "0",
    };
    text::parse(column_type, text)
}

fn hash(function: &Function, arguments: &[ValueRef<'_>]) -> Result<Value> {
    let algorithm = match arguments.get(1).and_then(|name| name.as_str()).unwrap_or("SHA-256") {
        "SHA-1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "SHA-256" => &digest::SHA256,
        "SHA-384" => &digest::SHA384,
        "SHA-512" => &digest::SHA512,
        other => refuse!("Hash algorithm not found: {other}"),
    };
    Ok(match arguments[0] {
        ValueRef::Null => Value::Null,
        value => Value::Bytes(digest::digest(algorithm, &function.parameters[0].packed(value)).as_ref().into()),
    })
}

fn pad(function: &Function, arguments: &[ValueRef<'_>]) -> Result<Value> {
    let padding = arguments.get(3).and_then(|padding| padding.as_str()).unwrap_or("*");
    let fits = padding.chars().count() == 1 && (padding.is_ascii() || function.returns == ColumnType::Text);
    require!(fits, "The padding argument for function system.{} should be single-character", function.name);
    let Some(text) = arguments[0].as_str() else { return Ok(Value::Null) };
    let [first, last] = [1, 2].map(|at| arguments[at].as_i64().unwrap_or(0));
    let (inner, hides_inner) = (first..text.chars().count() as i64 - last, function.name.ends_with("inner"));
    let letters = (0..).zip(text.split_inclusive(|_| true));
    let shown = letters.map(|(at, letter)| if inner.contains(&at) == hides_inner { padding } else { letter });
    Ok(shown.collect::<String>().into())
}
