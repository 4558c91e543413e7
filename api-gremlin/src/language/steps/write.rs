//! Steps that change the graph.

use super::Built;
use crate::error::{Error, Result};
use crate::graph::{Change, Draft, Kind};
use crate::language::Dialect;
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{BoxedOperator, Context, Operand, Operator, Traverser, Upstream, operators};
use crate::object::{Family, Object, Text, Token};

/// One key and value of a `property()`.
struct Assignment {
    cardinality: Option<Token>,
    key: Operand,
    value: Operand,
    meta: Vec<[Operand; 2]>,
}

fn assignments(builder: &mut Builder, step: &Step) -> Result<Vec<Assignment>> {
    let mut all = Vec::new();
    let own: Vec<&[Object]> = match step.args.len() {
        _ if step.is("property") => vec![&step.args],
        // Early Cosmos DB applications write `addV(key, value, key, value)`.
        2.. => step.args.chunks(2).collect(),
        _ => Vec::new(),
    };
    for args in own.into_iter().chain(step.modulators("property")) {
        let (cardinality, rest) = match args {
            [Object::Token(token), rest @ ..] if token.family() == Family::Cardinality => (Some(*token), rest),
            _ => (None, args),
        };
        let mut assign = |key: &Object, value: &Object, meta: &[Object]| {
            if builder.settings.strategies.reserved_keys.contains(key) {
                let message = format!(
                    "The provided traversal contains a step that is setting a property key to a reserved word: {key}"
                );
                return Err(Error::invalid(message));
            }
            let (own_cardinality, value) = value.split_cardinality();
            let meta = meta.chunks(2).map(|pair| Ok([builder.operand(&pair[0])?, builder.operand(&pair[1])?]));
            let meta = meta.collect::<Result<_>>()?;
            let (key, value) = (builder.operand(key)?, builder.operand(value)?);
            all.push(Assignment { cardinality: own_cardinality.or(cardinality), key, value, meta });
            Ok(())
        };
        match rest {
            [Object::Null] => {}
            [Object::Map(map)] => map.iter().try_for_each(|(key, value)| assign(key, value, &[]))?,
            [key, value, meta @ ..] if meta.len() % 2 == 0 => assign(key, value, meta)?,
            _ => return Err(step.unfit_call("property", args)),
        }
    }
    Ok(all)
}

/// Checks a property key that is to be written.
pub fn property_key(key: &Object) -> Result<Text> {
    match key.as_str() {
        Some("") => Err(Error::runtime("Property key can not be empty")),
        Some(key) if key.starts_with('~') => {
            Err(Error::runtime(format!("Property key can not be a hidden key: {key}")))
        }
        Some(key) => Ok(key.into()),
        None => {
            Err(Error::runtime(format!("A property key must be a string, but one is the {} {key}", key.type_name())))
        }
    }
}

pub fn label(label: &Object) -> Result<Text> {
    match label.as_str() {
        Some("") => Err(Error::runtime("Label can not be empty")),
        Some(label) if label.starts_with('~') => Err(Error::runtime(format!("Label can not be a hidden key: {label}"))),
        Some(label) => Ok(label.into()),
        None => Err(Error::runtime(format!("Label can not be {}: it must be a string", label.type_name()))),
    }
}

/// Puts one key and value into a draft: as its id, as its label, or as a property.
pub fn put(draft: &mut Draft, key: &Object, mut change: Change, cx: &mut Context) -> Result<()> {
    match key.as_token().or_else(|| cx.dialect.token_for_key(key.as_str()?)) {
        Some(Token::Id) => draft.id = Some(cx.graph.id(&change.value)?),
        Some(Token::Label) => draft.label = Some(label(&change.value)?),
        _ => {
            change.key = property_key(key)?;
            draft.changes.push(change);
        }
    }
    Ok(())
}

/// A draft that already has what a `PartitionStrategy` gives every new element.
pub fn blank_draft(builder: &Builder) -> Draft {
    let partition = builder.settings.strategies.write_partition.clone();
    let changes = partition.map(|(key, value)| Change { key, ..Change::new(Token::Single, value) });
    Draft { changes: Vec::from_iter(changes), ..Draft::default() }
}

fn fill(
    draft: &mut Draft,
    assignments: &mut [Assignment],
    usual: Token,
    traverser: &Traverser,
    cx: &mut Context,
) -> Result<()> {
    for assignment in assignments {
        let key = assignment.key.of(traverser, cx)?;
        let mut change = Change::new(assignment.cardinality.unwrap_or(usual), assignment.value.of(traverser, cx)?);
        for [meta_key, meta_value] in &mut assignment.meta {
            match (meta_key.of(traverser, cx)?, meta_value.of(traverser, cx)?) {
                (Object::Token(Token::Id), id) => change.id = Some(cx.graph.id(&id)?),
                (meta_key, meta_value) => change.meta.push((property_key(&meta_key)?, meta_value)),
            }
        }
        put(draft, &key, change, cx)?;
    }
    Ok(())
}

/// Moves a traverser to a new element, once for each traverser that its bulk stands for.
fn adding(add: impl FnMut(&Traverser, &mut Context) -> Result<Object> + 'static) -> BoxedOperator {
    struct Adding<F>(F, Option<Traverser>);

    impl<F: FnMut(&Traverser, &mut Context) -> Result<Object>> Operator for Adding<F> {
        fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
            let Some(parent) = (if self.1.is_some() { self.1.take() } else { input.next(cx)? }) else {
                return Ok(None);
            };
            self.1 = (parent.bulk > 1).then(|| Traverser { bulk: parent.bulk - 1, ..parent.clone() });
            let added = self.0(&parent, cx)?;
            Ok(Some(Traverser { bulk: 1, ..parent }.moved_to(added, cx)))
        }

        fn reset(&mut self) {
            self.1 = None;
        }
    }

    Box::new(Adding(add, None))
}

/// Works out the label and the properties of an `addV` or `addE`.
fn drafter(
    builder: &mut Builder,
    step: &Step,
    usual: Token,
) -> Result<impl FnMut(&Traverser, &mut Context) -> Result<Draft> + use<>> {
    let mut given_label = match step.args.as_slice() {
        [] | [_, _, ..] if step.is("addV") => None,
        [given @ (Object::String(_) | Object::Traversal(_))] => Some(builder.operand(given)?),
        _ => return Err(step.unfit()),
    };
    let (blank, mut assignments) = (blank_draft(builder), assignments(builder, step)?);
    Ok(move |traverser: &Traverser, cx: &mut Context| {
        let mut draft = blank.clone();
        if let Some(given) = &mut given_label {
            draft.label = Some(label(&given.of(traverser, cx)?)?);
        }
        fill(&mut draft, &mut assignments, usual, traverser, cx)?;
        Ok(draft)
    })
}

pub fn add_vertex(builder: &mut Builder, step: &Step) -> Built {
    // TinkerPop keeps every value that a new vertex is given for one key.
    let usual = if builder.cx.dialect == Dialect::Cosmos { Token::Single } else { Token::List };
    let mut draft = drafter(builder, step, usual)?;
    Ok(adding(move |traverser, cx| {
        let draft = draft(traverser, cx)?;
        cx.graph.add_vertex(draft)
    }))
}

/// The vertex that is, or has as its id, the given value.
pub fn resolve_vertex(value: &Object, cx: &mut Context) -> Result<Option<u64>> {
    if let Object::Vertex(vertex) = value {
        return Ok(Some(*vertex));
    }
    let id = if matches!(value, Object::Edge(_) | Object::Property(_)) { None } else { cx.graph.id(value).ok() };
    let found = id.map(|id| cx.graph.find(Kind::Vertex, &id, None)).transpose()?.unwrap_or_default();
    Ok(if let Some(Object::Vertex(vertex)) = found.first() { Some(*vertex) } else { None })
}

pub fn add_edge(builder: &mut Builder, step: &Step) -> Built {
    let mut end = |modulator| match step.modulators(modulator).last() {
        None => Ok((modulator, None)),
        Some([given]) => Ok((modulator, Some(builder.operand(given)?))),
        Some(args) => Err(step.unfit_call(modulator, args)),
    };
    let mut ends = [end("from")?, end("to")?];
    let mut draft = drafter(builder, step, Token::Single)?;
    Ok(adding(move |traverser, cx| {
        let mut vertices = [0; 2];
        for (vertex, (modulator, given)) in vertices.iter_mut().zip(&mut ends) {
            let value = match given {
                None => traverser.object.clone(),
                Some(Operand::Constant(name @ Object::String(_))) => {
                    cx.scoped(traverser, Token::Last, name)?.unwrap_or(name.clone())
                }
                Some(Operand::Constant(value)) => value.clone(),
                Some(Operand::Traversal(pipeline)) => pipeline.first(traverser, cx)?.into(),
            };
            *vertex = resolve_vertex(&value, cx)?.ok_or_else(|| {
                let found = if value.is_null() { "nothing".to_owned() } else { format!("{:.100}", value.to_string()) };
                Error::runtime(format!(
                    "The value given to addE().{modulator}() must resolve to a Vertex or the ID of a Vertex present in the graph, but it is {found}"
                ))
            })?;
        }
        let draft = draft(traverser, cx)?;
        cx.graph.add_edge(draft, vertices)
    }))
}

/// Applies a draft to an element that exists, and returns the element as it then is.
pub fn update(element: &Object, draft: Draft, cx: &mut Context) -> Result<Object> {
    // Cosmos applications set the id again on the way out of an upsert.
    let changes_id = draft.id.is_some() && draft.id != Some(cx.graph.id(element)?);
    if changes_id || (draft.label.is_some() && draft.label != Some(cx.graph.label(element)?)) {
        return Err(Error::runtime("The id and the label of an element are immutable"));
    }
    cx.graph.set_properties(element, draft.changes)
}

pub fn property(builder: &mut Builder, step: &Step) -> Built {
    let mut assignments = assignments(builder, step)?;
    operators::filter(move |traverser, cx| {
        let mut draft = Draft::default();
        fill(&mut draft, &mut assignments, Token::Single, traverser, cx)?;
        traverser.object = update(&traverser.object, draft, cx)?;
        Ok(true)
    })
}

pub fn drop(_: &mut Builder, step: &Step) -> Built {
    step.expect_no_args()?;
    // Everything is found before anything goes, so that what is found does not depend on the order of removal.
    operators::barrier(|input, cx| {
        let mut doomed = crate::language::traversal::Queue::default();
        while let Some(traverser) = input.next(cx)? {
            doomed.push(traverser);
        }
        while let Some(traverser) = doomed.pop() {
            cx.graph.remove(&traverser.object)?;
            cx.tick(1)?;
        }
        Ok(doomed)
    })
}
