//! Steps on strings. Lengths and positions count UTF-16 units, as Java does.

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Context, Operand, operators};
use crate::object::{Object, Text, Token, number};

type Function = Box<dyn Fn(&str, &mut Context) -> Result<Object>>;

fn function_of(step: &Step, args: &[Object]) -> Result<Function> {
    fn pure<T: Into<Object>>(function: impl Fn(&str) -> T + 'static) -> Function {
        Box::new(move |text, _| Ok(function(text).into()))
    }
    let position = |arg: &Object| arg.as_i64().ok_or_else(|| step.unfit());
    Ok(match (step.name.as_str(), args.to_vec().as_slice()) {
        ("length", []) => pure(|text| number::integer(text.encode_utf16().count() as i64, 32)),
        ("toLower", []) => pure(str::to_lowercase),
        ("toUpper", []) => pure(str::to_uppercase),
        ("trim", []) => pure(|text| Text::new(text.trim())),
        ("lTrim", []) => pure(|text| Text::new(text.trim_start())),
        ("rTrim", []) => pure(|text| Text::new(text.trim_end())),
        ("replace", [Object::String(old), Object::String(new)]) if !old.is_empty() => {
            let (old, new) = (old.clone(), new.clone());
            Box::new(move |text, cx| {
                cx.make_room((text.matches(old.as_str()).count() * new.len()) as u64)?;
                Ok(text.replace(old.as_str(), &new).into())
            })
        }
        ("replace", [Object::Null | Object::String(_), Object::Null | Object::String(_)]) => {
            pure(|text| Text::new(text))
        }
        ("split", [Object::Null]) => pure(|text| text.split_whitespace().map(Object::from).collect::<Object>()),
        ("split", [Object::String(separator)]) => {
            let separator = separator.clone();
            pure(move |text| split(text, &separator))
        }
        ("substring", [start, end @ ..]) if end.len() < 2 => {
            let (start, end) = (position(start)?, end.first().map_or(Ok(i64::MAX), position)?);
            pure(move |text| substring(text, start, end))
        }
        _ => return Err(step.unfit()),
    })
}

/// Adjacent separators count as one, and only a separator at the very end leaves an empty part.
fn split(text: &str, separator: &str) -> Object {
    let ends_empty = !separator.is_empty() && text.ends_with(separator);
    text.split(separator).filter(|part| !part.is_empty()).chain(ends_empty.then_some("")).map(Object::from).collect()
}

/// A negative position counts from the end.
fn substring(text: &str, start: i64, end: i64) -> String {
    let units: Vec<u16> = text.encode_utf16().collect();
    let length = units.len() as i64;
    let [start, end] = [start, end].map(|at| if at < 0 { at + length } else { at }.clamp(0, length) as usize);
    String::from_utf16_lossy(&units[start..end.max(start)])
}

pub fn string_function(_: &mut Builder, step: &Step) -> Built {
    let (is_local, args) = step.scoped_args();
    let (name, function) = (step.name.clone(), function_of(step, args)?);
    let apply = move |object: &Object, cx: &mut Context| match (object, object.type_name()) {
        (Object::Null, _) => Ok(Object::Null),
        (Object::String(text), _) => function(text, cx),
        (_, found) if is_local => Err(Error::runtime(format!(
            "The {name}(local) step can only take string or list of strings, encountered {found}"
        ))),
        (_, found) => {
            Err(Error::runtime(format!("The {name}() step can only take string as argument, encountered {found}")))
        }
    };
    operators::map(move |traverser, cx| match traverser.object.members().filter(|_| is_local) {
        Some(members) => members.iter().map(|member| apply(member, cx)).collect::<Result<_>>().map(Some),
        None => apply(&traverser.object, cx).map(Some),
    })
}

pub fn concat(builder: &mut Builder, step: &Step) -> Built {
    let mut operands: Vec<Operand> = step.args.iter().map(|arg| builder.operand(arg)).collect::<Result<_>>()?;
    operators::map(move |traverser, cx| {
        let mut joined: Option<Text> = None;
        let parts = operands.iter_mut().map(|operand| operand.of(traverser, cx));
        for part in [Ok(traverser.object.clone())].into_iter().chain(parts) {
            match part? {
                Object::Null => {}
                Object::String(part) => joined.get_or_insert_default().push_str(&part),
                other => {
                    let found = other.type_name();
                    return Err(Error::runtime(format!(
                        "String concat() can only take string as argument, encountered {found}"
                    )));
                }
            }
        }
        Ok(Some(joined.into()))
    })
}

enum Piece {
    Literal(Text),
    /// `%{name}`: a property, a key of the map, a side effect or a label.
    Named(Text),
    /// `%{_}`: the next `by()`.
    Modulated,
}

fn pieces(mut template: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some((before, (name, after))) = template.split_once("%{").and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        pieces.push(Piece::Literal(before.into()));
        pieces.push(match name {
            _ if before.ends_with('%') => Piece::Literal(compact_str::format_compact!("%{{{name}}}")),
            "_" => Piece::Modulated,
            _ => Piece::Named(name.into()),
        });
        template = after;
    }
    pieces.push(Piece::Literal(template.into()));
    pieces
}

pub fn format(builder: &mut Builder, step: &Step) -> Built {
    let [Object::String(template)] = step.args.as_slice() else { return Err(step.unfit()) };
    let (pieces, mut ring) = (pieces(template), builder.ring(step)?);
    operators::map(move |traverser, cx| {
        let (mut text, mut turns) = (Text::default(), 0..);
        let is_element = matches!(traverser.object, Object::Vertex(_) | Object::Edge(_) | Object::Property(_));
        for piece in &pieces {
            let value = match piece {
                Piece::Literal(literal) => Some(literal.clone().into()),
                Piece::Modulated => ring.at(turns.next().unwrap_or_default()).of(traverser, cx)?,
                Piece::Named(name)
                    if is_element && let Some(value) = cx.graph.find_value(&traverser.object, name, |_| true)? =>
                {
                    Some(value)
                }
                Piece::Named(name) => cx.scoped(traverser, Token::Last, &name.clone().into())?,
            };
            let Some(value) = value.filter(|value| !value.is_null()) else { return Ok(None) };
            text.push_str(&cx.text_of(&value)?);
            cx.make_room(text.len() as u64)?;
        }
        Ok(Some(text.into()))
    })
}
