//! Steps that send traversers through child traversals.

use super::Built;
use crate::error::{Error, Result};
use crate::language::Dialect;
use crate::language::plan::{Builder, Step};
use crate::language::traversal::{By, Context, Operator, Pipeline, Traverser, Upstream, operators};
use crate::object::{Bytecode, Family, Instruction, Object, Predicate, Token};

fn only_child(builder: &mut Builder, step: &Step) -> Result<Pipeline> {
    let [traversal] = step.args.as_slice() else { return Err(step.unfit()) };
    builder.child(traversal)
}

pub fn map(builder: &mut Builder, step: &Step) -> Built {
    let mut child = only_child(builder, step)?;
    operators::map(move |traverser, cx| child.first(traverser, cx))
}

pub fn side_effect(builder: &mut Builder, step: &Step) -> Built {
    let mut child = only_child(builder, step)?;
    operators::filter(move |traverser, cx| {
        child.reset();
        child.feed(traverser.clone());
        while child.next(cx)?.is_some() {}
        Ok(true)
    })
}

/// `flatMap`, `coalesce`, `local` and `optional`: each runs a child for one traverser at a time.
pub fn per_traverser(builder: &mut Builder, step: &Step) -> Built {
    let mut children =
        if step.is("coalesce") { builder.children(&step.args)? } else { vec![only_child(builder, step)?] };
    if step.is("optional") {
        children.push(Pipeline::default());
    }
    let keeps_inner_path = step.is("local") || step.is("optional");
    Ok(Box::new(PerTraverser {
        children,
        keeps_inner_path,
        splits_bulk: step.is("local"),
        running: None,
        waiting: None,
    }))
}

struct PerTraverser {
    /// The first that gives anything is the one that counts.
    children: Vec<Pipeline>,
    /// Whether the child's traversers go on as they are, rather than as one step from the parent.
    keeps_inner_path: bool,
    /// Whether the child runs once for each traverser that a bulk stands for.
    splits_bulk: bool,
    running: Option<(usize, Traverser)>,
    waiting: Option<Traverser>,
}

impl PerTraverser {
    fn next_parent(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        let parent = if self.waiting.is_some() { self.waiting.take() } else { input.next(cx)? };
        Ok(parent.map(|parent| match parent.bulk {
            2.. if self.splits_bulk => self.waiting.insert(Traverser { bulk: parent.bulk - 1, ..parent }).single(),
            _ => parent,
        }))
    }

    fn handed_on(&self, result: Traverser, parent: &Traverser) -> Traverser {
        let bulk = result.bulk;
        let mut result = match self.keeps_inner_path {
            // A reduction in the child forgets the loop that the parent is in.
            true => Traverser { bulk: parent.bulk, loops: parent.loops, frames: parent.frames.clone(), ..result },
            false => parent.child(result.object),
        };
        result.multiply_bulk(bulk);
        result
    }
}

impl Operator for PerTraverser {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        if let Some((child, parent)) = &self.running
            && let Some(result) = self.children[*child].next(cx)?
        {
            return Ok(Some(self.handed_on(result, parent)));
        }
        self.running = None;
        while let Some(mut parent) = self.next_parent(input, cx)? {
            for child in 0..self.children.len() {
                self.children[child].restart(&parent);
                if let Some(result) = self.children[child].next(cx)? {
                    if !self.keeps_inner_path {
                        parent.depart(cx);
                    }
                    let result = self.handed_on(result, &parent);
                    self.running = Some((child, parent));
                    return Ok(Some(result));
                }
            }
        }
        Ok(None)
    }

    fn reset(&mut self) {
        (self.running, self.waiting) = (None, None);
    }
}

/// Sends each traverser down the branches that `route` picks.
struct Fork<F> {
    route: F,
    /// Each with whether it may still have output.
    branches: Vec<(Pipeline, bool)>,
    /// A branch with a barrier has to get all its input first.
    feeds_all: bool,
    picked: Vec<usize>,
}

fn fork(
    builder: &mut Builder,
    branches: &[Object],
    route: impl FnMut(&Traverser, &mut Context, &mut Vec<usize>) -> Result<()> + 'static,
) -> Built {
    let feeds_all = branches.iter().any(Builder::has_barrier);
    let branches = branches.iter().map(|branch| Ok((builder.branch(branch)?, false))).collect::<Result<_>>()?;
    Ok(Box::new(Fork { route, branches, feeds_all, picked: Vec::new() }))
}

impl<F: FnMut(&Traverser, &mut Context, &mut Vec<usize>) -> Result<()>> Operator for Fork<F> {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        loop {
            for (branch, is_active) in self.branches.iter_mut().filter(|(_, is_active)| *is_active) {
                match branch.next(cx)? {
                    None => *is_active = false,
                    result => return Ok(result),
                }
            }
            let mut has_fed = false;
            while (self.feeds_all || !has_fed)
                && let Some(traverser) = input.next(cx)?
            {
                (self.route)(&traverser, cx, &mut self.picked)?;
                for picked in self.picked.drain(..) {
                    self.branches[picked].0.feed(traverser.clone());
                    self.branches[picked].1 = true;
                }
                has_fed = true;
            }
            if !has_fed {
                return Ok(None);
            }
        }
    }

    fn reset(&mut self) {
        for (branch, is_active) in &mut self.branches {
            branch.reset();
            *is_active = false;
        }
    }
}

pub fn union(builder: &mut Builder, step: &Step) -> Built {
    let count = step.args.len();
    fork(builder, &step.args, move |_, _, picked| {
        picked.extend(0..count);
        Ok(())
    })
}

/// What selects an `option()`.
enum Case {
    Value(Predicate),
    Traversal(Pipeline),
    Pick(Token),
}

pub fn choose(builder: &mut Builder, step: &Step) -> Built {
    let identity = || Object::from(Bytecode::default());
    match step.args.as_slice() {
        [choice] => switch(builder, step, choice),
        [test, then, otherwise @ ..] if step.is("choose") && otherwise.len() < 2 && step.modulators.is_empty() => {
            let mut test = match test {
                Object::Predicate(_) => {
                    builder.child(&Bytecode::anonymous([Instruction::new("is", [test.clone()])]).into())?
                }
                _ => builder.child(test)?,
            };
            let branches = [then.clone(), otherwise.first().cloned().unwrap_or_else(identity)];
            fork(builder, &branches, move |traverser, cx, picked| {
                picked.push(usize::from(!test.passes(traverser, cx)?));
                Ok(())
            })
        }
        _ => Err(step.unfit()),
    }
}

/// `choose` takes the first option that matches, and `branch` all of them.
fn switch(builder: &mut Builder, step: &Step, choice: &Object) -> Built {
    let is_choose = step.is("choose");
    let mut choice: By = builder.by(step, std::slice::from_ref(choice)).map_err(|_| step.unfit())?;
    let (mut cases, mut branches) = (Vec::new(), Vec::new());
    for args in step.modulators("option") {
        let (case, branch) = match args {
            [branch] => (Case::Pick(Token::Any), branch),
            [Object::Token(pick), branch] if pick.family() == Family::Pick => (Case::Pick(*pick), branch),
            [Object::Traversal(_), _] if is_choose => {
                return Err(Error::invalid("Traversal is not allowed as a Pick token for choose().option()"));
            }
            [test @ Object::Traversal(_), branch] => (Case::Traversal(builder.child(test)?), branch),
            [value, branch] => (Case::Value(builder.predicate(value)?), branch),
            _ => return Err(step.unfit_call("option", args)),
        };
        if is_choose && matches!(case, Case::Pick(Token::Any)) {
            return Err(Error::invalid("choose() takes one option for each traverser, so it cannot have Pick.any"));
        }
        cases.push(case);
        branches.push(branch.clone());
    }
    // Since 3.8, what no option of a `choose` takes goes on unchanged.
    if is_choose && builder.cx.dialect == Dialect::TinkerPop {
        cases.extend([Token::None, Token::Unproductive].map(Case::Pick));
        branches.resize(cases.len(), Bytecode::default().into());
    }
    fork(builder, &branches, move |traverser, cx, picked| {
        let choice = choice.of(traverser, cx)?;
        for (at, case) in cases.iter_mut().enumerate() {
            let matches = match (case, &choice) {
                (Case::Value(predicate), Some(choice)) => predicate.test(choice),
                (Case::Traversal(test), Some(choice)) => test.passes(&cx.traverser(choice.clone()), cx)?,
                (Case::Pick(pick), None) => *pick == Token::Unproductive,
                _ => false,
            };
            picked.extend(matches.then_some(at));
        }
        let with_pick = |wanted| {
            (0..cases.len()).filter(|at| matches!(cases[*at], Case::Pick(pick) if pick == wanted)).collect::<Vec<_>>()
        };
        if picked.is_empty() {
            picked.extend(with_pick(Token::None));
        }
        if is_choose {
            picked.truncate(1)
        } else {
            picked.extend(with_pick(Token::Any))
        }
        Ok(())
    })
}
