//! A row of operators, each pulling from the one before it.

use super::{Context, Queue, Traverser};
use crate::error::Result;
use crate::object::Object;

pub trait Operator {
    /// The next traverser, or `None` when nothing can be made of the input so far.
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>>;

    /// Forgets everything, so that a child traversal can run again for another parent.
    fn reset(&mut self) {}
}

pub type BoxedOperator = Box<dyn Operator>;

/// The part of a pipeline that feeds one operator.
pub struct Upstream<'a> {
    operators: &'a mut [BoxedOperator],
    starts: &'a mut Queue,
}

/// Pulling nests one call for each operator, and a script that loads data may chain thousands of them.
const OPERATORS_PER_STACK_CHECK: usize = 16;
const STACK_RESERVE_BYTES: usize = 256 << 10;
const STACK_SEGMENT_BYTES: usize = 2 << 20;

impl Upstream<'_> {
    #[inline]
    pub fn next(&mut self, cx: &mut Context) -> Result<Option<Traverser>> {
        cx.tick(1)?;
        let Some((last, operators)) = self.operators.split_last_mut() else {
            return Ok(self.starts.pop());
        };
        let checks_stack = operators.len() % OPERATORS_PER_STACK_CHECK == OPERATORS_PER_STACK_CHECK - 1;
        let mut input = Upstream { operators, starts: self.starts };
        if checks_stack { with_stack(|| last.next(&mut input, cx)) } else { last.next(&mut input, cx) }
    }

    /// Whether the operator that reads this is the first of its pipeline.
    pub fn is_start(&self) -> bool {
        self.operators.is_empty()
    }
}

/// Runs `work`, on a new stack if this one is nearly used up.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_RESERVE_BYTES, STACK_SEGMENT_BYTES, work)
}

#[derive(Default)]
pub struct Pipeline {
    operators: Vec<BoxedOperator>,
    starts: Queue,
}

impl Pipeline {
    pub fn new(operators: Vec<BoxedOperator>) -> Pipeline {
        Pipeline { operators, starts: Queue::default() }
    }

    pub fn feed(&mut self, traverser: Traverser) {
        self.starts.push(traverser);
    }

    /// Feeds a pipeline that has used up its earlier input.
    pub fn feed_all(&mut self, mut traversers: Queue) {
        if self.starts.is_empty() {
            self.starts = traversers;
        } else {
            std::iter::from_fn(|| traversers.pop()).for_each(|traverser| self.feed(traverser));
        }
    }

    pub fn next(&mut self, cx: &mut Context) -> Result<Option<Traverser>> {
        with_stack(|| Upstream { operators: &mut self.operators, starts: &mut self.starts }.next(cx))
    }

    pub fn reset(&mut self) {
        self.starts.clear();
        self.operators.iter_mut().for_each(|operator| operator.reset());
    }

    /// Starts afresh from one copy of `parent`.
    pub fn restart(&mut self, parent: &Traverser) {
        self.reset();
        self.feed(parent.single());
    }

    /// The first object that the pipeline makes of `parent`.
    pub fn first(&mut self, parent: &Traverser, cx: &mut Context) -> Result<Option<Object>> {
        self.restart(parent);
        Ok(self.next(cx)?.map(|traverser| traverser.object))
    }

    /// Whether the pipeline makes anything of `parent`.
    pub fn passes(&mut self, parent: &Traverser, cx: &mut Context) -> Result<bool> {
        Ok(self.first(parent, cx)?.is_some())
    }
}
