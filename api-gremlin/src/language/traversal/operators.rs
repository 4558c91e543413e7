//! The few shapes that most steps have. A step supplies a closure, which may own child pipelines.

use super::{Batch, BoxedOperator, Context, Held, Operator, Queue, Traverser, Upstream};
use crate::error::Result;
use crate::object::Object;

/// Keeps the traversers that pass. The test may also change them, or act on the graph.
pub fn filter(test: impl FnMut(&mut Traverser, &mut Context) -> Result<bool> + 'static) -> Result<BoxedOperator> {
    struct Filter<F>(F);

    impl<F: FnMut(&mut Traverser, &mut Context) -> Result<bool>> Operator for Filter<F> {
        fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
            while let Some(mut traverser) = input.next(cx)? {
                if self.0(&mut traverser, cx)? {
                    return Ok(Some(traverser));
                }
            }
            Ok(None)
        }
    }

    Ok(Box::new(Filter(test)))
}

/// Moves each traverser to one object, or drops it.
pub fn map(
    mut apply: impl FnMut(&Traverser, &mut Context) -> Result<Option<Object>> + 'static,
) -> Result<BoxedOperator> {
    filter(move |traverser, cx| {
        let Some(object) = apply(traverser, cx)? else { return Ok(false) };
        cx.admit(&object)?;
        traverser.depart(cx);
        traverser.object = object;
        Ok(true)
    })
}

/// A [`map`] that needs nothing but the object, and drops nothing.
pub fn convert(mut apply: impl FnMut(&Object) -> Result<Object> + 'static) -> Result<BoxedOperator> {
    map(move |traverser, _| apply(&traverser.object).map(Some))
}

/// Moves each traverser to all the objects that `expand` pushes.
pub fn flat_map(
    expand: impl FnMut(&Traverser, &mut Context, &mut Vec<Object>) -> Result<()> + 'static,
) -> Result<BoxedOperator> {
    struct FlatMap<F> {
        expand: F,
        parent: Option<Traverser>,
        /// In reverse, so that the next one is popped.
        pending: Vec<Object>,
        held: Held,
    }

    impl<F: FnMut(&Traverser, &mut Context, &mut Vec<Object>) -> Result<()>> Operator for FlatMap<F> {
        fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
            loop {
                if let Some((object, parent)) = self.pending.pop().zip(self.parent.as_ref()) {
                    return Ok(Some(parent.child(object)));
                }
                self.held.clear();
                let Some(mut parent) = input.next(cx)? else { return Ok(None) };
                (self.expand)(&parent, cx, &mut self.pending)?;
                self.pending.reverse();
                self.held.add((self.pending.len() * size_of::<Object>()) as u64);
                parent.depart(cx);
                self.parent = Some(parent);
            }
        }

        fn reset(&mut self) {
            self.pending.clear();
        }
    }

    Ok(Box::new(FlatMap { expand, parent: None, pending: Vec::new(), held: Held::default() }))
}

/// Passes on the traversers that `gather` returns, and calls it again when they are used up.
pub fn barrier(gather: impl FnMut(&mut Upstream, &mut Context) -> Result<Queue> + 'static) -> Result<BoxedOperator> {
    struct Barrier<F>(F, Queue);

    impl<F: FnMut(&mut Upstream, &mut Context) -> Result<Queue>> Operator for Barrier<F> {
        fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
            if self.1.is_empty() {
                self.1 = self.0(input, cx)?;
            }
            Ok(self.1.pop())
        }

        fn reset(&mut self) {
            self.1.clear();
        }
    }

    Ok(Box::new(Barrier(gather, Queue::default())))
}

/// Shows every traverser to `observe` before any goes on, and merges the equal ones.
pub fn observing_barrier(
    mut observe: impl FnMut(&Traverser, &mut Context) -> Result<()> + 'static,
) -> Result<BoxedOperator> {
    barrier(move |input, cx| {
        let mut batch = Batch::default();
        while let Some(traverser) = input.next(cx)? {
            observe(&traverser, cx)?;
            batch.add(traverser, cx)?;
        }
        Ok(batch.take())
    })
}

/// The traversers that a reducing step takes in.
pub struct Intake<'a, 'b> {
    first: Option<Traverser>,
    input: &'a mut Upstream<'b>,
}

impl Intake<'_, '_> {
    #[inline]
    pub fn next(&mut self, cx: &mut Context) -> Result<Option<Traverser>> {
        if self.first.is_some() { Ok(self.first.take()) } else { self.input.next(cx) }
    }
}

/// Makes at most one object of all the traversers. The first time, it does so even if there are none.
pub fn reduce(
    apply: impl FnMut(&mut Intake, &mut Context) -> Result<Option<Object>> + 'static,
) -> Result<BoxedOperator> {
    struct Reduce<F> {
        apply: F,
        has_run: bool,
    }

    impl<F: FnMut(&mut Intake, &mut Context) -> Result<Option<Object>>> Operator for Reduce<F> {
        fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
            let first = input.next(cx)?;
            if std::mem::replace(&mut self.has_run, true) && first.is_none() {
                return Ok(None);
            }
            // The result has no path, but inside `repeat` it must still count rounds.
            let (loops, frames) = first.as_ref().map_or((0, None), |first| (first.loops, first.frames.clone()));
            let Some(object) = (self.apply)(&mut Intake { first, input }, cx)? else { return Ok(None) };
            cx.admit(&object)?;
            Ok(Some(Traverser { loops, frames, ..cx.traverser(object) }))
        }

        fn reset(&mut self) {
            self.has_run = false;
        }
    }

    Ok(Box::new(Reduce { apply, has_run: false }))
}
