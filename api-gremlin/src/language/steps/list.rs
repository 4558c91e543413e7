//! Steps on whole collections.

use std::borrow::Cow;

use super::{Built, option};
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Context, combine, operators};
use crate::object::{Extent, Map, Object, Set, Token};

/// The key of `WithOptions.indexer`. Its value is 0 for a list and 1 for a map.
pub const INDEXER_OPTION: &str = "~tinkerpop.index.indexer";

pub fn unfold(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    operators::flat_map(|traverser, cx, members| {
        cx.admit(&traverser.object)?;
        members.extend_from_slice(&traverser.object.unfolded());
        Ok(())
    })
}

pub fn index(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    let makes_map = option(step, INDEXER_OPTION).and_then(|indexer| indexer.as_i64()) == Some(1);
    operators::convert(move |object| {
        let indexed = (0..).map(Object::Int).zip(object.unfolded().into_owned());
        Ok(match makes_map {
            true => indexed.collect::<Map>().into(),
            false => indexed.map(|(index, member)| vec![member, index].into()).collect(),
        })
    })
}

pub fn reverse(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    operators::convert(|object| {
        Ok(match (object, object.members()) {
            (Object::String(text), _) => Object::String(text.chars().rev().collect()),
            (_, Some(members)) => members.iter().rev().cloned().collect(),
            _ => object.clone(),
        })
    })
}

fn incoming<'a>(name: &str, object: &'a Object) -> Result<Cow<'a, [Object]>> {
    object.members().ok_or_else(|| {
        Error::runtime(match object {
            Object::Null => format!("Incoming traverser for {name} step can't be null"),
            _ => format!(
                "{name} step can only take an array or an Iterable type for incoming traversers, encountered {}",
                object.type_name()
            ),
        })
    })
}

fn argument<'a>(name: &str, object: &'a Object, is_given: bool) -> Result<Cow<'a, [Object]>> {
    let found = object.type_name();
    object.members().ok_or_else(|| {
        Error::runtime(match (object, is_given) {
            (Object::Null, true) => format!("Argument provided for {name} step can't be null"),
            (Object::Map(_), true) => {
                format!("{name} step type mismatch: expected argument to be Iterable but got Map")
            }
            (_, true) => {
                format!("{name} step can only take an array or an Iterable as an argument, encountered {found}")
            }
            (Object::Null, false) => {
                format!("traversal argument for {name} step must yield an iterable type, not null")
            }
            (_, false) => {
                format!("traversal argument for {name} step must yield an iterable type, encountered {found}")
            }
        })
    })
}

pub fn conjoin(_: &mut Builder, step: &Step) -> Built {
    let [Object::String(separator)] = step.args.as_slice() else { return Err(step.unfit()) };
    let separator = separator.clone();
    operators::map(move |traverser, cx| {
        let members = incoming("conjoin", &traverser.object)?;
        cx.make_room((members.len() * separator.len()) as u64)?;
        let parts = members.iter().filter(|member| !member.is_null()).map(|member| cx.text_of(member));
        Ok(Some(parts.collect::<Result<Vec<_>>>()?.join(&separator).into()))
    })
}

/// The steps that make one collection of two.
pub fn binary(builder: &mut Builder, step: &Step) -> Built {
    let [other] = step.args.as_slice() else { return Err(step.unfit()) };
    let (name, mut other) = (step.name.clone(), builder.operand(other)?);
    let is_given = other.as_constant().is_some();
    operators::map(move |traverser, cx| {
        if name == "merge" && matches!(traverser.object, Object::Map(_)) {
            return merge_maps(&traverser.object, &other.of(traverser, cx)?).map(Some);
        }
        let left = incoming(&name, &traverser.object)?;
        let right = other.of(traverser, cx)?;
        apply(&name, &left, &argument(&name, &right, is_given)?, cx).map(Some)
    })
}

fn merge_maps(left: &Object, right: &Object) -> Result<Object> {
    match right {
        Object::Map(_) => combine(Token::AddAll, left.clone(), right),
        _ => Err(Error::runtime(format!(
            "merge step expected provided argument to evaluate to a Map, encountered {}",
            right.type_name()
        ))),
    }
}

fn apply(name: &str, left: &[Object], right: &[Object], cx: &mut Context) -> Result<Object> {
    let set = |members: &[Object]| members.iter().cloned().collect::<Set>();
    Ok(match name {
        "combine" => [left, right].concat().into(),
        "product" => {
            let copies = |members: &[Object], times: usize| Extent::of(members).bytes.saturating_mul(times as u64);
            cx.make_room(copies(left, right.len()).saturating_add(copies(right, left.len())).saturating_mul(2))?;
            left.iter().flat_map(|a| right.iter().map(|b| vec![a.clone(), b.clone()].into())).collect()
        }
        "merge" => (&set(left) | &set(right)).into(),
        "intersect" => (&set(left) & &set(right)).into(),
        "difference" => (&set(left) - &set(right)).into(),
        _ => (&set(left) ^ &set(right)).into(),
    })
}
