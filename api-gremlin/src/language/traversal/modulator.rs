//! The arguments that are worked out anew for each traverser.

use super::{Context, Pipeline, Traverser};
use crate::error::{Error, Result};
use crate::language::Dialect;
use crate::object::{Object, Set, Text, Token};

/// What a `by()` says.
pub enum By {
    Identity,
    Key(Text),
    /// A `T` or a `Column`.
    Token(Token),
    Traversal(Pipeline),
    /// Under `ProductiveByStrategy`: null where the inner one gives nothing.
    OrNull(Box<By>),
}

impl By {
    pub fn of(&mut self, traverser: &Traverser, cx: &mut Context) -> Result<Option<Object>> {
        match self {
            By::Traversal(pipeline) => pipeline.first(traverser, cx),
            By::OrNull(inner) => Ok(inner.of(traverser, cx)?.or(Some(Object::Null))),
            _ => self.of_object(&traverser.object, cx),
        }
    }

    pub fn of_object(&mut self, object: &Object, cx: &mut Context) -> Result<Option<Object>> {
        match self {
            By::Identity => Ok(Some(object.clone())),
            By::Key(key) => value_of(object, key, cx),
            By::Token(token) => token_of(object, *token, cx).map(Some),
            By::Traversal(_) | By::OrNull(_) => self.of(&cx.traverser(object.clone()), cx),
        }
    }
}

fn value_of(object: &Object, key: &Text, cx: &mut Context) -> Result<Option<Object>> {
    if let Some(map) = object.as_map() {
        return Ok(Some(map.get(&Object::String(key.clone())).cloned().unwrap_or_default()));
    }
    let token = cx.dialect.token_for_key(key);
    match cx.graph.find_value(object, key, |_| true)? {
        None if let Some(token) = token => token_of(object, token, cx).map(Some),
        None if cx.dialect == Dialect::Cosmos => {
            Err(Error::runtime(format!("The provided traverser of key \"{key}\" maps to nothing.")))
        }
        value => Ok(value),
    }
}

fn token_of(object: &Object, token: Token, cx: &mut Context) -> Result<Object> {
    Ok(match (token, object) {
        (Token::Id, Object::Vertex(_) | Object::Edge(_) | Object::Element(_)) => cx.graph.id(object)?.into(),
        (Token::Label, Object::Vertex(_) | Object::Edge(_) | Object::Element(_)) => cx.graph.label(object)?.into(),
        (Token::Id, Object::Property(property)) if property.id.is_some() => property.id.clone().into(),
        (Token::Key | Token::Label, Object::Property(property)) => property.key.clone().into(),
        (Token::Value, Object::Property(property)) => property.value.clone(),
        (Token::Keys | Token::Key, Object::Entry(entry)) => entry[0].clone(),
        (Token::Values | Token::Value, Object::Entry(entry)) => entry[1].clone(),
        (Token::Keys, Object::Map(map) | Object::Tree(map)) => map.keys().cloned().collect::<Set>().into(),
        (Token::Values, Object::Map(map) | Object::Tree(map)) => map.values().cloned().collect(),
        (Token::Keys, Object::Path(path)) => path.label_sets(),
        (Token::Values, Object::Path(path)) => path.objects.clone().into(),
        (_, Object::Map(map)) if let Some(value) = map.get(&Object::Token(token)) => value.clone(),
        _ => return Err(Error::runtime(format!("A value of type {} has no {}", object.type_name(), token.name()))),
    })
}

/// Several `by()`s, used in turn and from the start again when they run out.
pub struct Ring(Vec<By>);

impl Ring {
    pub fn new(mut modulators: Vec<By>) -> Ring {
        if modulators.is_empty() {
            modulators.push(By::Identity);
        }
        Ring(modulators)
    }

    pub fn at(&mut self, turn: usize) -> &mut By {
        let length = self.0.len();
        &mut self.0[turn % length]
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.0.as_slice(), [By::Identity])
    }

    /// Replaces each object by what its turn makes of it. False if one of them gives nothing.
    pub fn apply(&mut self, objects: &mut [Object], cx: &mut Context) -> Result<bool> {
        if self.is_identity() {
            return Ok(true);
        }
        for (turn, object) in objects.iter_mut().enumerate() {
            let Some(replacement) = self.at(turn).of_object(object, cx)? else { return Ok(false) };
            *object = replacement;
        }
        Ok(true)
    }
}

/// An argument that is either given, or the first result of a traversal.
pub enum Operand {
    Constant(Object),
    Traversal(Pipeline),
}

impl Operand {
    pub fn of(&mut self, traverser: &Traverser, cx: &mut Context) -> Result<Object> {
        match self {
            Operand::Constant(object) => Ok(object.clone()),
            Operand::Traversal(pipeline) => pipeline.first(traverser, cx)?.ok_or_else(|| {
                Error::runtime("The provided traverser does not map to a value: an argument found nothing")
            }),
        }
    }

    pub fn as_constant(&self) -> Option<&Object> {
        match self {
            Operand::Constant(object) => Some(object),
            Operand::Traversal(_) => None,
        }
    }
}
