//! `repeat()`, with `until`, `times`, `emit` and `loops`.
//!
//! The loop goes breadth first: what leaves the body waits, merged, until the round is over. Results are handed on as
//! soon as they are found, so `repeat(..).until(..).limit(1)` gives a shortest route and then stops.

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Place, Step};
use crate::language::traversal::{Batch, Context, Operator, Pipeline, Queue, Traverser, Upstream, operators};
use crate::object::{Object, Predicate, Text};

enum Condition {
    Never,
    Always,
    Rounds(i64),
    Value(Predicate),
    Traversal(Pipeline),
}

impl Condition {
    #[inline]
    fn holds(&mut self, traverser: &Traverser, cx: &mut Context) -> Result<bool> {
        match self {
            Condition::Never => Ok(false),
            Condition::Always => Ok(true),
            Condition::Rounds(rounds) => Ok(i64::from(traverser.loops) >= *rounds),
            Condition::Value(predicate) => Ok(predicate.test(&traverser.object)),
            Condition::Traversal(test) => test.passes(traverser, cx),
        }
    }
}

/// The conditions on one side of the body.
struct Gate {
    until: Condition,
    emit: Condition,
}

struct Repeat {
    body: Pipeline,
    before: Gate,
    after: Gate,
    /// `Some` for a loop that is named or nested, and so keeps its count in a frame; it holds the name.
    frame: Option<Option<Text>>,
    /// A body with a barrier has to see all of a round. Any other takes one start at a time.
    takes_all_starts: bool,
    is_running: bool,
    next_round: Batch,
    results: Queue,
}

pub fn repeat(builder: &mut Builder, step: &Step) -> Built {
    let (name, body) = match step.modulators("repeat").next() {
        Some([body]) => (None, body),
        Some([Object::String(name), body]) => (Some(name.clone()), body),
        Some(args) => return Err(step.unfit_call("repeat", args)),
        None => {
            return Err(Error::invalid("The repeat()-traversal was not defined: until(), times() and emit() need one"));
        }
    };
    let frame = (name.is_some() || builder.place.is_inside_loop).then_some(name);
    builder.within(Place { is_inside_loop: true, runs_in_rounds: true, ..builder.place }, |builder| {
        let mut gates = [(); 2].map(|()| Gate { until: Condition::Never, emit: Condition::Never });
        let mut side = 0;
        for modulator in &step.modulators {
            let condition = match (modulator.name.as_str(), modulator.args.as_slice()) {
                ("repeat" | "with", _) => {
                    side |= usize::from(modulator.name == "repeat");
                    continue;
                }
                ("emit", []) => Condition::Always,
                ("times", [rounds]) if let Some(rounds) = rounds.as_i64() => Condition::Rounds(rounds),
                ("until" | "emit", [test @ Object::Predicate(_)]) => Condition::Value(builder.predicate(test)?),
                ("until" | "emit", [test]) => Condition::Traversal(builder.child(test)?),
                (name, args) => return Err(step.unfit_call(name, args)),
            };
            *(if modulator.name == "emit" { &mut gates[side].emit } else { &mut gates[side].until }) = condition;
        }
        let [before, after] = gates;
        Ok(Box::new(Repeat {
            body: builder.branch(body)?,
            before,
            after,
            frame,
            takes_all_starts: Builder::has_barrier(body),
            is_running: false,
            next_round: Batch::default(),
            results: Queue::default(),
        }) as _)
    })
}

impl Gate {
    /// Sends out what is done or emitted, and returns the traverser if it stays in the loop.
    #[inline]
    fn pass(&mut self, mut traverser: Traverser, results: &mut Queue, cx: &mut Context) -> Result<Option<Traverser>> {
        let is_done = self.until.holds(&traverser, cx)?;
        if !is_done && !self.emit.holds(&traverser, cx)? {
            return Ok(Some(traverser));
        }
        let staying = (!is_done).then(|| traverser.clone());
        traverser.leave_loop();
        results.push(traverser);
        Ok(staying)
    }
}

impl Repeat {
    #[inline]
    fn enter_round(&mut self, traverser: Traverser, cx: &mut Context) -> Result<()> {
        match self.before.pass(traverser, &mut self.results, cx)? {
            Some(traverser) => self.next_round.add(traverser, cx),
            None => Ok(()),
        }
    }

    /// Returns whether there was any start.
    fn take_starts(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<bool> {
        let mut has_taken = false;
        while (self.takes_all_starts || !has_taken)
            && let Some(mut start) = input.next(cx)?
        {
            if let Some(name) = &self.frame {
                start.enter_framed_loop(name.clone());
            }
            self.enter_round(start, cx)?;
            has_taken = true;
        }
        Ok(has_taken)
    }
}

impl Operator for Repeat {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        while self.results.is_empty() {
            if self.is_running
                && let Some(mut traverser) = self.body.next(cx)?
            {
                traverser.loops = traverser.loops.saturating_add(1);
                if let Some(staying) = self.after.pass(traverser, &mut self.results, cx)? {
                    self.enter_round(staying, cx)?;
                }
                continue;
            }
            self.is_running = self.next_round.len() > 0;
            if self.is_running {
                self.body.feed_all(self.next_round.take());
            } else if !self.take_starts(input, cx)? {
                break;
            }
        }
        Ok(self.results.pop())
    }

    fn reset(&mut self) {
        self.is_running = false;
        self.body.reset();
        self.next_round.take();
        self.results.clear();
    }
}

pub fn loops(_: &mut Builder, step: &Step) -> Built {
    let name = step.names(&step.args)?.pop();
    operators::map(move |traverser, _| {
        let loops = match &name {
            None => traverser.loops,
            Some(name) => {
                traverser.loops_of(name).ok_or_else(|| Error::runtime(format!("Loop name not defined: {name}")))?
            }
        };
        Ok(Some(crate::object::number::integer(loops.into(), 32)))
    })
}
