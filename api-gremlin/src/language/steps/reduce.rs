//! Steps that gather traversers: into one value, into a batch, or into a side effect.

use std::rc::Rc;
use std::sync::Arc;

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{Accumulator, Batch, By, Context, SideEffect, Traverser, counted, operators};
use crate::object::number::Arithmetic;
use crate::object::{Bag, Family, Map, Object, Text, Token};

/// The empty accumulator of a step that reduces plainly; `None` for any other step.
pub fn accumulator_of(builder: &mut Builder, step: &Step) -> Result<Option<Accumulator>> {
    Ok(Some(match (step.name.as_str(), step.scoped_args().1) {
        ("count", []) => Accumulator::Count(0),
        ("sum", []) => Accumulator::Total(Token::Sum, None),
        ("min", []) => Accumulator::Total(Token::Min, None),
        ("max", []) => Accumulator::Total(Token::Max, None),
        ("mean", []) => Accumulator::Mean(None, 0),
        ("fold", []) => Accumulator::fold(),
        ("fold", [seed, Object::Token(operator)]) if operator.family() == Family::Operator => {
            Accumulator::Combine(*operator, builder.constant(seed)?)
        }
        _ => return Ok(None),
    }))
}

pub fn reduce(builder: &mut Builder, step: &Step) -> Built {
    let empty = accumulator_of(builder, step)?.ok_or_else(|| step.unfit())?;
    match (step.scoped_args().0, &empty) {
        (false, _) => reduce_into(empty, |traverser, _| Ok(Some(traverser.object))),
        (true, Accumulator::Count(_)) => operators::convert(|object| Ok(Object::Long(object.size() as i64))),
        (true, _) => operators::map(move |traverser, cx| {
            let mut accumulator = empty.clone();
            traverser.object.unfolded().iter().try_for_each(|member| accumulator.add(member.clone(), 1, cx))?;
            accumulator.finish()
        }),
    }
}

/// Reduces what `extract` makes of each traverser.
pub fn reduce_into(
    empty: Accumulator,
    mut extract: impl FnMut(Traverser, &mut Context) -> Result<Option<Object>> + 'static,
) -> Built {
    operators::reduce(move |intake, cx| {
        let mut accumulator = empty.clone();
        while let Some(traverser) = intake.next(cx)? {
            let bulk = traverser.bulk;
            if let Some(object) = extract(traverser, cx)? {
                accumulator.add(object, bulk, cx)?;
            }
        }
        accumulator.finish()
    })
}

pub fn barrier(_: &mut Builder, step: &Step) -> Built {
    let (size, normalizes_sacks) = match step.args.as_slice() {
        [] => (usize::MAX, false),
        [Object::Token(Token::NormSack)] => (usize::MAX, true),
        [size] if let Some(size @ 1..) = size.as_i64() => (size as usize, false),
        _ => return Err(step.unfit()),
    };
    operators::barrier(move |input, cx| {
        let mut batch = Batch::default();
        while batch.len() < size
            && let Some(traverser) = input.next(cx)?
        {
            batch.add(traverser, cx)?;
        }
        let mut queue = batch.take();
        if normalizes_sacks {
            normalize_sacks(queue.as_mut_slice())?;
        }
        Ok(queue)
    })
}

/// Scales the sacks so that they add up to one.
fn normalize_sacks(traversers: &mut [Traverser]) -> Result<()> {
    let share = |traverser: &Traverser| {
        Arithmetic::Multiply
            .apply(traverser.sack.as_deref().unwrap_or(&Object::Null), &Object::Long(counted(traverser.bulk)? as i64))
    };
    let total =
        traversers.iter().try_fold(Object::Double(0.0), |sum, next| Arithmetic::Add.apply(&sum, &share(next)?))?;
    for traverser in traversers {
        traverser.sack = Some(Rc::new(Arithmetic::Divide.apply(&share(traverser)?, &total)?));
    }
    Ok(())
}

pub fn aggregate(builder: &mut Builder, step: &Step) -> Built {
    let (is_local, [Object::String(name)]) = step.scoped_args() else { return Err(step.unfit()) };
    let empty = || Object::from(Bag::default());
    match builder.cx.side_effects.entry(name.clone()).or_insert_with(|| SideEffect::value(empty(), None)) {
        SideEffect::Value { reducer: Some(Token::Assign), .. } if is_local || step.is("store") => {}
        SideEffect::Value { reducer: Some(Token::Assign), .. } => {
            return assigning_aggregate(name.clone(), builder.only_by(step)?);
        }
        SideEffect::Value { .. } => {}
        _ => return Err(Error::invalid(format!("The side effect '{name}' already belongs to another kind of step"))),
    }
    let mut by = builder.only_by(step)?;
    let mut record = recorder(name.clone(), move |traverser, cx| by.of(traverser, cx));
    if is_local || step.is("store") {
        operators::filter(move |traverser, cx| record(traverser, cx).map(|()| true))
    } else {
        operators::observing_barrier(record)
    }
}

/// With `Operator.assign`, each batch replaces the one before it.
fn assigning_aggregate(name: Text, mut by: By) -> Built {
    operators::barrier(move |input, cx| {
        let (mut batch, mut gathered) = (Batch::default(), SideEffect::value(Bag::default().into(), None));
        while let Some(traverser) = input.next(cx)? {
            by.of(&traverser, cx)?.map_or(Ok(()), |member| gathered.add(member, traverser.bulk, cx))?;
            batch.add(traverser, cx)?;
        }
        if batch.len() > 0 {
            cx.side_effects.insert(name.clone(), gathered);
        }
        Ok(batch.take())
    })
}

/// Adds what `extract` makes of a traverser to a side effect.
pub fn recorder(
    name: Text,
    mut extract: impl FnMut(&Traverser, &mut Context) -> Result<Option<Object>>,
) -> impl FnMut(&Traverser, &mut Context) -> Result<()> {
    move |traverser, cx| match extract(traverser, cx)? {
        Some(member) => cx.with_side_effect(&name, |side_effect, cx| side_effect.add(member, traverser.bulk, cx)),
        None => Ok(()),
    }
}

pub fn subgraph(builder: &mut Builder, step: &Step) -> Built {
    let [Object::String(name)] = step.args.as_slice() else { return Err(step.unfit()) };
    let name = name.clone();
    builder
        .cx
        .side_effects
        .entry(name.clone())
        .or_insert_with(|| SideEffect::value(Object::Subgraph(Arc::default()), None));
    operators::observing_barrier(move |traverser, cx| {
        let Object::Edge(edge) = traverser.object else {
            return Err(Error::wrong_input("subgraph", "an edge", &traverser.object));
        };
        cx.with_side_effect(&name, |side_effect, _| {
            let subgraph = side_effect.subgraph()?;
            subgraph.vertices.extend([edge.out_vertex, edge.in_vertex].map(Object::Vertex));
            subgraph.edges.insert(Object::Edge(edge));
            Ok(())
        })
    })
}

pub fn cap(_: &mut Builder, step: &Step) -> Built {
    let names = Some(step.names(&step.args)?).filter(|names| !names.is_empty()).ok_or_else(|| step.unfit())?;
    operators::reduce(move |intake, cx| {
        while intake.next(cx)?.is_some() {}
        let mut read = |name: &Text| cx.side_effect(name)?.ok_or_else(|| Error::no_side_effect(name));
        Ok(Some(match names.as_slice() {
            [only] => read(only)?,
            _ => names.iter().map(|name| Ok((name.clone().into(), read(name)?))).collect::<Result<Map>>()?.into(),
        }))
    })
}
