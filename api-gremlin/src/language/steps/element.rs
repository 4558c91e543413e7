//! Reading an element: its id, label and properties.

use super::{Built, option};
use crate::error::{Error, Result};
use crate::language::Dialect;
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{By, Context, operators};
use crate::object::{Family, Map, Object, Property, Text, Token};

/// The key of `WithOptions.tokens`. Its value is true, or a mask of the bits below.
pub const TOKENS_OPTION: &str = "~tinkerpop.valueMap.tokens";
const TOKEN_BITS: [(Token, i64); 4] = [(Token::Id, 1), (Token::Label, 2), (Token::Key, 4), (Token::Value, 8)];
const ALL_TOKENS: i64 = 15;

pub fn token(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    let mut by = By::Token(Family::T.token(&step.name).ok_or_else(|| step.unfit())?);
    operators::map(move |traverser, cx| by.of(traverser, cx))
}

pub fn owner(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    operators::convert(|object| match object {
        Object::Property(property) if !property.owner.is_null() => Ok(property.owner.clone()),
        _ => Err(Error::wrong_input("element", "a property of the graph", object)),
    })
}

/// The property keys among the arguments, each once.
fn keys(step: &Step, args: &[Object]) -> Result<Vec<Text>> {
    let names = step.names(args)?.into_iter().collect::<indexmap::IndexSet<Text>>();
    Ok(names.into_iter().collect())
}

pub fn values(builder: &mut Builder, step: &Step) -> Built {
    let keys = keys(step, &step.args)?;
    let dialect = builder.cx.dialect;
    let mut tokens: Vec<By> = keys.iter().filter_map(|key| dialect.token_for_key(key)).map(By::Token).collect();
    operators::flat_map(move |traverser, cx, values| {
        for token in &mut tokens {
            values.extend(token.of(traverser, cx)?);
        }
        cx.values(&traverser.object, &keys, values)
    })
}

pub fn properties(_: &mut Builder, step: &Step) -> Built {
    let keys = keys(step, &step.args)?;
    operators::flat_map(move |traverser, cx, found| {
        found.extend(cx.properties(&traverser.object, &keys)?.into_iter().map(Object::from));
        Ok(())
    })
}

/// The key under which a map holds an id or a label.
fn token_key(token: Token, dialect: Dialect) -> Object {
    if dialect == Dialect::Cosmos { token.name().into() } else { token.into() }
}

/// A map of those of the element's tokens that are in `mask`.
fn token_map(element: &Object, mask: i64, cx: &mut Context) -> Result<Map> {
    let is_property = matches!(element, Object::Property(_));
    let mut map = Map::default();
    for (token, bit) in TOKEN_BITS {
        if mask & bit != 0 && (token == Token::Id || is_property != (token == Token::Label)) {
            map.insert(token_key(token, cx.dialect), By::Token(token).of_object(element, cx)?.into());
        }
    }
    Ok(map)
}

pub fn value_map(builder: &mut Builder, step: &Step) -> Built {
    let (with_tokens, keys) = match step.args.as_slice() {
        [with_tokens @ Object::Bool(_), rest @ ..] => (Some(with_tokens.clone()), keys(step, rest)?),
        all => (None, keys(step, all)?),
    };
    let mask = match option(step, TOKENS_OPTION).or(with_tokens) {
        Some(Object::Bool(true)) => ALL_TOKENS,
        other => other.and_then(|mask| mask.as_i64()).unwrap_or(0),
    };
    let (mut by, keeps_properties) = (builder.only_by(step)?, step.is("propertyMap"));
    operators::map(move |traverser, cx| {
        let element = &traverser.object;
        let properties =
            if keeps_properties { cx.properties(element, &keys)? } else { cx.bare_properties(element, &keys)? };
        let mut map = token_map(element, mask, cx)?;
        map.reserve(properties.len());
        let shown = |property: Property| if keeps_properties { property.into() } else { property.value };
        let mut properties = properties.into_iter().peekable();
        while let Some(first) = properties.next() {
            let key = first.key.clone();
            let mut value = shown(first);
            // The values of one key follow each other.
            if matches!(element, Object::Vertex(_)) {
                let mut values = vec![value];
                values.extend(std::iter::from_fn(|| properties.next_if(|next| next.key == key)).map(shown));
                value = values.into();
            }
            map.extend(by.of_object(&value, cx)?.map(|value| (key.into(), value)));
        }
        Ok(Some(map.into()))
    })
}

pub fn element_map(_: &mut Builder, step: &Step) -> Built {
    let keys = keys(step, &step.args)?;
    operators::map(move |traverser, cx| {
        let mut map = token_map(&traverser.object, ALL_TOKENS, cx)?;
        if let Object::Edge(edge) = traverser.object {
            for (direction, vertex) in [(Token::In, edge.in_vertex), (Token::Out, edge.out_vertex)] {
                map.insert(
                    token_key(direction, cx.dialect),
                    token_map(&Object::Vertex(vertex), ALL_TOKENS, cx)?.into(),
                );
            }
        }
        let properties = cx.bare_properties(&traverser.object, &keys)?;
        map.extend(properties.into_iter().map(|property| (property.key.into(), property.value)));
        Ok(Some(map.into()))
    })
}
