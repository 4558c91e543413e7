//! Steps that make a value from what a traverser carries: its labels, its path, its sack.

use std::rc::Rc;

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{By, Operand, Traverser, combine, operators};
use crate::object::{Family, Map, Object, Path, Text, Token};

pub fn select(builder: &mut Builder, step: &Step) -> Built {
    let (pop, names) = match step.args.as_slice() {
        [Object::Token(column)] if column.family() == Family::Column => {
            let mut by = By::Token(*column);
            return operators::map(move |traverser, cx| by.of(traverser, cx));
        }
        [Object::Token(pop), names @ ..] if pop.family() == Family::Pop => (*pop, names),
        names => (Token::Last, names),
    };
    if names.is_empty()
        || !names.iter().all(|name| matches!(name, Object::String(_) | Object::Traversal(_) | Object::Token(_)))
    {
        return Err(step.unfit());
    }
    let mut names: Vec<Operand> = names.iter().map(|name| builder.operand(name)).collect::<Result<_>>()?;
    let (mut ring, is_single) = (builder.ring(step)?, names.len() == 1);
    operators::map(move |traverser, cx| {
        let mut selected = Map::default();
        for (turn, name) in names.iter_mut().enumerate() {
            let name = name.of(traverser, cx)?;
            let Some(value) = cx.scoped(traverser, pop, &name)? else { return Ok(None) };
            match ring.at(turn).of_object(&value, cx)? {
                Some(value) if !is_single => selected.insert(name, value),
                only => return Ok(only),
            };
        }
        Ok(Some(selected.into()))
    })
}

pub fn project(builder: &mut Builder, step: &Step) -> Built {
    let keys: crate::object::Set = step.names(&step.args)?.into_iter().map(Object::from).collect();
    if keys.is_empty() || keys.len() < step.args.len() {
        return Err(Error::invalid("project() needs at least one key, and its keys must be unique"));
    }
    let mut ring = builder.ring(step)?;
    operators::map(move |traverser, cx| {
        let mut projected = Map::with_capacity_and_hasher(keys.len(), Default::default());
        for (turn, key) in keys.iter().enumerate() {
            projected.extend(ring.at(turn).of(traverser, cx)?.map(|value| (key.clone(), value)));
        }
        Ok(Some(projected.into()))
    })
}

/// The part of a path between `from(label)` and `to(label)`.
pub struct Span {
    from: Option<Text>,
    to: Option<Text>,
}

impl Span {
    pub fn of(step: &Step) -> Result<Span> {
        let label = |modulator| match step.modulators(modulator).last() {
            None => Ok(None),
            Some([Object::String(label)]) => Ok(Some(label.clone())),
            Some(args) => Err(step.unfit_call(modulator, args)),
        };
        Ok(Span { from: label("from")?, to: label("to")? })
    }

    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    pub fn path(&self, traverser: &Traverser) -> Result<Path> {
        let path = traverser.history.path(&traverser.object);
        if self.is_whole() {
            return Ok(path);
        }
        let position = |label: &Option<Text>, default| match label {
            None => Ok(default),
            Some(label) => (path.labels.iter().rposition(|labels| labels.contains(label)))
                .ok_or_else(|| Error::runtime(format!("Could not locate the label '{label}' in the path"))),
        };
        let (from, to) = (position(&self.from, 0)?, position(&self.to, path.objects.len() - 1)?);
        if from > to {
            return Err(Error::runtime("Could not isolate the path, because its from-label comes after its to-label"));
        }
        Ok(Path { objects: path.objects[from..=to].to_vec(), labels: path.labels[from..=to].to_vec() })
    }
}

pub fn path(builder: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    let (span, mut ring) = (Span::of(step)?, builder.ring(step)?);
    operators::map(move |traverser, cx| {
        let mut path = span.path(traverser)?;
        Ok(ring.apply(&mut path.objects, cx)?.then(|| path.into()))
    })
}

pub fn constant(builder: &mut Builder, step: &Step) -> Built {
    let [value] = step.args.as_slice() else { return Err(step.unfit()) };
    let value = builder.constant(value)?;
    operators::convert(move |_| Ok(value.clone()))
}

pub fn sack(builder: &mut Builder, step: &Step) -> Built {
    let sack_of = |traverser: &Traverser| traverser.sack.as_deref().cloned().unwrap_or_default();
    let operator = match step.args.as_slice() {
        [] if step.modulators("by").next().is_none() => {
            return operators::map(move |traverser, _| Ok(Some(sack_of(traverser))));
        }
        [Object::Token(operator)] if operator.family() == Family::Operator => *operator,
        _ => return Err(step.unfit()),
    };
    let mut by = builder.only_by(step)?;
    operators::filter(move |traverser, cx| {
        let Some(operand) = by.of(traverser, cx)? else { return Ok(false) };
        let sack = combine(operator, sack_of(traverser), &operand)?;
        cx.admit(&sack)?;
        traverser.sack = Some(Rc::new(sack));
        Ok(true)
    })
}
