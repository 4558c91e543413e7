//! `match()`: binds labels so that every pattern holds.
//!
//! The search backtracks. At each point it takes a pattern whose start is bound, preferring one that binds nothing
//! new, since that can only narrow the search.

use std::rc::Rc;

use super::Built;
use super::filter::resolve_labels;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Step, prefix_form};
use crate::language::traversal::{Context, Pipeline, Queue, Traverser, operators, with_stack};
use crate::object::{Bytecode, Instruction, Map, Object, Text};

/// Choosing the start takes time cubic in this.
const MAX_PATTERNS: usize = 100;

struct Pattern {
    /// Labels that must be bound before it can run.
    needs: Vec<Text>,
    /// Labels that are bound after it has run.
    binds: Vec<Text>,
    kind: Kind,
}

enum Kind {
    /// `as('a').out().as('b')`
    Walk { pipeline: Pipeline, end: Option<Rc<str>> },
    /// `where(..)` or `not(..)`
    Test(Pipeline),
    /// `or(..)`: each alternative is a set of patterns.
    Alternatives(Vec<Vec<Pattern>>),
}

fn label_of(instruction: Option<&Instruction>) -> Option<Text> {
    match instruction.filter(|instruction| instruction.name == "as")?.args.as_slice() {
        [Object::String(label)] => Some(label.clone()),
        _ => None,
    }
}

/// The labels that the arguments of a `where` or `not` refer to.
fn referenced_labels(arg: &Object, labels: &mut Vec<Text>) {
    match arg {
        Object::String(label) => labels.push(label.clone()),
        Object::Predicate(predicate) => {
            _ = predicate.map_operands(&mut |names, _| {
                names.unfolded().iter().for_each(|name| referenced_labels(name, labels));
                Ok(Object::Null)
            });
        }
        Object::Traversal(bytecode) => {
            let scoping = bytecode
                .steps
                .iter()
                .filter(|step| matches!(step.name.as_str(), "as" | "and" | "or" | "not" | "where"));
            scoping.flat_map(|step| &step.args).for_each(|arg| referenced_labels(arg, labels));
        }
        _ => {}
    }
}

fn add_patterns(builder: &mut Builder, traversal: &Object, patterns: &mut Vec<Pattern>) -> Result<()> {
    let unfit = || Error::invalid(format!("Each pattern of match() must begin with as(), but one is {traversal}"));
    let bytecode = traversal.as_traversal().ok_or_else(unfit)?;
    let steps = prefix_form(&bytecode.steps).map_or_else(|| bytecode.steps.clone(), |connective| vec![connective]);
    let first = steps.first().ok_or_else(unfit)?;
    let pattern = match first.name.as_str() {
        "and" if steps.len() == 1 => {
            return first.args.iter().try_for_each(|part| add_patterns(builder, part, patterns));
        }
        "or" if steps.len() == 1 => {
            let alternatives = first.args.iter().map(|part| patterns_of(builder, std::slice::from_ref(part)));
            let alternatives: Vec<Vec<Pattern>> = alternatives.collect::<Result<_>>()?;
            let binds: Vec<Text> = alternatives.iter().flatten().flat_map(|inner| inner.binds.clone()).collect();
            let needs = alternatives.iter().filter_map(|inner| inner.first()).flat_map(|inner| inner.needs.clone());
            Pattern { needs: needs.collect(), binds, kind: Kind::Alternatives(alternatives) }
        }
        "where" | "not" => {
            let mut needs = Vec::new();
            first.args.iter().for_each(|arg| referenced_labels(arg, &mut needs));
            needs.retain(|name| !builder.cx.side_effects.contains_key(name));
            Pattern { needs, binds: Vec::new(), kind: Kind::Test(builder.child(&resolve_labels(bytecode))?) }
        }
        _ => {
            let start = label_of(Some(first)).ok_or_else(unfit)?;
            let end = label_of(steps[1..].last());
            let pipeline =
                builder.child(&Bytecode::anonymous(&steps[1..steps.len() - usize::from(end.is_some())]).into())?;
            let kind = Kind::Walk { pipeline, end: end.as_deref().map(Rc::from) };
            Pattern { needs: vec![start], binds: Vec::from_iter(end), kind }
        }
    };
    patterns.push(pattern);
    Ok(())
}

fn patterns_of(builder: &mut Builder, traversals: &[Object]) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    traversals.iter().try_for_each(|traversal| add_patterns(builder, traversal, &mut patterns))?;
    if patterns.len() > MAX_PATTERNS {
        return Err(Error::invalid(format!("match() takes at most {MAX_PATTERNS} patterns")));
    }
    Ok(patterns)
}

/// The label for the incoming object: the first from which every pattern can be reached.
fn start_label<'a>(patterns: &[Pattern], candidates: &'a [Text]) -> Option<&'a Text> {
    let reaches_all = |start: &&Text| {
        let (mut bound, mut left): (Vec<&Text>, Vec<&Pattern>) = (vec![start], patterns.iter().collect());
        while let Some(at) = left.iter().position(|pattern| pattern.needs.iter().all(|label| bound.contains(&label))) {
            bound.extend(&left.swap_remove(at).binds);
        }
        left.is_empty()
    };
    candidates.iter().find(reaches_all).or(candidates.first())
}

pub fn match_(builder: &mut Builder, step: &Step) -> Built {
    let mut patterns = patterns_of(builder, &step.args)?;
    let binding = || patterns.iter().filter(|pattern| !matches!(pattern.kind, Kind::Test(_)));
    let starts: Vec<Text> = binding().flat_map(|pattern| pattern.needs.clone()).collect();
    let labels: Vec<Text> = binding().flat_map(|pattern| [&pattern.needs, &pattern.binds]).flatten().cloned().collect();
    let start: Rc<str> = start_label(&patterns, &starts).ok_or_else(|| step.unfit())?.as_str().into();
    operators::barrier(move |input, cx| {
        let mut matches = Queue::default();
        while matches.is_empty()
            && let Some(mut traverser) = input.next(cx)?
        {
            if !starts.iter().any(|label| bound(&traverser, label).is_some()) {
                traverser.history.push(Some(start.clone()), traverser.object.clone());
            }
            solve(&mut patterns, traverser, cx, &mut |solution, cx| {
                let bindings =
                    labels.iter().filter_map(|label| Some((label.clone().into(), bound(&solution, label)?.clone())));
                let bindings = Object::from(bindings.collect::<Map>());
                cx.admit(&bindings)?;
                matches.push(solution.moved_to(bindings, cx));
                Ok(())
            })?;
        }
        Ok(matches)
    })
}

fn bound<'a>(traverser: &'a Traverser, label: &str) -> Option<&'a Object> {
    traverser.history.marked(label).next()
}

type Found<'a> = dyn FnMut(Traverser, &mut Context) -> Result<()> + 'a;

/// Calls `found` with `traverser` extended in each way that satisfies all the patterns.
fn solve(patterns: &mut [Pattern], traverser: Traverser, cx: &mut Context, found: &mut Found) -> Result<()> {
    with_stack(|| if patterns.is_empty() { found(traverser, cx) } else { solve_next(patterns, traverser, cx, found) })
}

fn solve_next(patterns: &mut [Pattern], traverser: Traverser, cx: &mut Context, found: &mut Found) -> Result<()> {
    let all_bound = |labels: &[Text]| labels.iter().all(|label| bound(&traverser, label).is_some());
    let ready = patterns.iter().enumerate().filter(|(_, pattern)| all_bound(&pattern.needs));
    let Some((next, _)) = ready.min_by_key(|(_, pattern)| !all_bound(&pattern.binds)) else {
        return Err(Error::runtime(
            "The provided match pattern is unsolvable: some pattern starts at a label that is never bound",
        ));
    };
    patterns[..=next].rotate_right(1);
    let (pattern, rest) = patterns.split_first_mut().expect("there is a pattern");
    match &mut pattern.kind {
        Kind::Test(test) => {
            // Not from the incoming object, since a map's keys would hide the labels.
            if test.passes(&traverser.child(Object::Null), cx)? {
                solve(rest, traverser, cx, found)?;
            }
        }
        Kind::Alternatives(alternatives) => {
            for alternative in alternatives {
                solve(alternative, traverser.clone(), cx, &mut |solution, cx| solve(rest, solution, cx, found))?;
            }
        }
        Kind::Walk { pipeline, end } => {
            pipeline.restart(&traverser.child(bound(&traverser, &pattern.needs[0]).cloned().unwrap_or_default()));
            while let Some(reached) = pipeline.next(cx)? {
                let mut extended = traverser.clone();
                extended.multiply_bulk(reached.bulk);
                match end.as_ref().map(|end| (end, bound(&traverser, end))) {
                    Some((_, Some(known))) if !known.equals(&reached.object) => continue,
                    Some((end, None)) => extended.history.push(Some(end.clone()), reached.object),
                    _ => {}
                }
                solve(rest, extended, cx, found)?;
            }
        }
    }
    patterns[..=next].rotate_left(1);
    Ok(())
}
