//! `group`, `groupCount` and `tree`. Each gives its result, or with a name keeps it as a side effect.

use super::Built;
use super::reduce::{accumulator_of, recorder, reduce_into};
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Hint, Step};
use crate::language::traversal::{Accumulator, By, Context, Grouping, Pipeline, SideEffect, Traverser, operators};
use crate::object::{Object, Text};

fn side_effect_name(step: &Step) -> Result<Option<Text>> {
    match step.args.as_slice() {
        [] => Ok(None),
        [Object::String(name)] => Ok(Some(name.clone())),
        _ => Err(step.unfit()),
    }
}

/// Declares a side effect, unless an earlier step has. Returns the entries of the map that the user began it with.
fn declare(name: &Text, side_effect: SideEffect, cx: &mut Context) -> Result<Vec<(Object, Object)>> {
    let initial = match cx.side_effects.get(name) {
        None => Vec::new(),
        Some(SideEffect::Value { value: Object::Map(map), .. }) => map.contents.clone().into_iter().collect(),
        Some(SideEffect::Value { .. }) => return Err(Error::invalid(format!("The side effect '{name}' is not a map"))),
        Some(_) => return Ok(Vec::new()),
    };
    cx.side_effects.insert(name.clone(), side_effect);
    Ok(initial)
}

fn accumulate(
    builder: &mut Builder,
    step: &Step,
    empty: Accumulator,
    mut extract: impl FnMut(&Traverser, &mut Context) -> Result<Option<Object>> + 'static,
) -> Built {
    let Some(name) = side_effect_name(step)? else {
        return reduce_into(empty, move |traverser, cx| extract(&traverser, cx));
    };
    for (key, count) in declare(&name, SideEffect::Accumulated(empty, None), builder.cx)? {
        let count = count.as_i64().and_then(|count| count.try_into().ok()).filter(|_| step.is("groupCount"));
        let count = count.ok_or_else(|| cannot_resume(step, &name))?;
        builder.cx.with_side_effect(&name, |side_effect, cx| side_effect.add(key, count, cx))?;
    }
    operators::observing_barrier(recorder(name, extract))
}

fn cannot_resume(step: &Step, name: &str) -> Error {
    Error::invalid(format!("{}() cannot carry on from the initial value of the side effect '{name}'", step.name))
}

pub fn group_count(builder: &mut Builder, step: &Step) -> Built {
    let mut by = builder.only_by(step)?;
    accumulate(builder, step, Accumulator::counts(), move |traverser, cx| by.of(traverser, cx))
}

pub fn tree(builder: &mut Builder, step: &Step) -> Built {
    let mut ring = builder.ring(step)?;
    accumulate(builder, step, Accumulator::tree(), move |traverser, cx| {
        let objects = traverser.history.path(&traverser.object).objects;
        let steps = objects.iter().enumerate().map(|(turn, object)| ring.at(turn).of_object(object, cx).transpose());
        steps.flatten().collect::<Result<Object>>().map(Some)
    })
}

/// The part of a `group()` that runs for each traverser.
struct Sorter {
    key: By,
    value: Value,
}

enum Value {
    /// The group is the list of these.
    Listed(By),
    /// The value traversal up to its first barrier.
    Stream(Pipeline),
    /// A value traversal with no barrier: the group's latest traverser decides.
    Latest(Pipeline),
}

impl Sorter {
    /// Finds the key and the members first, so that the grouping is not in use while traversals run.
    fn sort(
        &mut self,
        traverser: &Traverser,
        members: &mut Vec<Traverser>,
        cx: &mut Context,
    ) -> Result<Option<Object>> {
        let Some(key) = self.key.of(traverser, cx)? else { return Ok(None) };
        match &mut self.value {
            Value::Listed(by) => members.extend(by.of(traverser, cx)?.map(|object| traverser.child(object))),
            Value::Latest(pipeline) => {
                members.extend(pipeline.first(traverser, cx)?.map(|object| cx.traverser(object)))
            }
            Value::Stream(pipeline) => {
                pipeline.reset();
                pipeline.feed(traverser.clone());
                let mut held = crate::language::traversal::Held::default();
                while let Some(member) = pipeline.next(cx)? {
                    held.add(member.size_bytes());
                    members.push(member);
                }
            }
        }
        Ok(Some(key))
    }
}

fn file(grouping: &mut Grouping, key: Object, members: &mut Vec<Traverser>, cx: &mut Context) -> Result<()> {
    let position = grouping.group(key);
    members.drain(..).try_for_each(|member| grouping.add(position, member, cx))
}

fn plan_value(builder: &mut Builder, step: &Step, by: &[Object]) -> Result<(Value, Grouping)> {
    let [traversal @ Object::Traversal(_)] = by else {
        return Ok((
            Value::Listed(builder.by(step, by)?),
            Grouping::new(Some(Accumulator::fold()), Pipeline::default()),
        ));
    };
    let mut steps = builder.steps(traversal)?;
    // These gather traversers too, but only to hand them on unchanged.
    let passes_all = |step: &Step| match step.name.as_str() {
        "barrier" | "aggregate" | "subgraph" => true,
        "group" | "groupCount" | "tree" => !step.args.is_empty(),
        _ => false,
    };
    let Some(cut) = steps.iter().position(|step| step.is_barrier() && !passes_all(step)) else {
        let grouping = Grouping::new(Some(Accumulator::Latest(None)), Pipeline::default());
        return Ok((Value::Latest(builder.child_of_steps(&steps)?), grouping));
    };
    // The hop before the cut sees one traverser at a time, and so cannot tell what is distinct in a group.
    if matches!(steps[cut].hint, Hint::AlreadyDistinct) {
        steps[cut].hint = Hint::None;
    }
    let accumulator = if steps[cut].labels.is_empty() { accumulator_of(builder, &steps[cut])? } else { None };
    let finisher = builder.child_of_steps(&steps[cut + usize::from(accumulator.is_some())..])?;
    Ok((Value::Stream(builder.child_of_steps(&steps[..cut])?), Grouping::new(accumulator, finisher)))
}

pub fn group(builder: &mut Builder, step: &Step) -> Built {
    let mut modulators = step.modulators("by");
    let key = builder.by(step, modulators.next().unwrap_or_default())?;
    let (value, mut grouping) = plan_value(builder, step, modulators.next().unwrap_or_default())?;
    if modulators.next().is_some() {
        return Err(Error::invalid("The key and value traversals for group()-step have already been set"));
    }
    let (mut sorter, mut members) = (Sorter { key, value }, Vec::new());
    let Some(name) = side_effect_name(step)? else {
        return operators::reduce(move |intake, cx| {
            while let Some(traverser) = intake.next(cx)? {
                if let Some(key) = sorter.sort(&traverser, &mut members, cx)? {
                    file(&mut grouping, key, &mut members, cx)?;
                }
            }
            grouping.result(cx).inspect(|_| grouping.clear()).map(Some)
        });
    };
    if !declare(&name, SideEffect::Grouped(Box::new(grouping), None), builder.cx)?.is_empty() {
        return Err(cannot_resume(step, &name));
    }
    operators::observing_barrier(move |traverser, cx| match sorter.sort(traverser, &mut members, cx)? {
        Some(key) => cx.with_side_effect(&name, |side_effect, cx| file(side_effect.grouping()?, key, &mut members, cx)),
        None => Ok(()),
    })
}
