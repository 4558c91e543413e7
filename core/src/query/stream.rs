//! Streams of rows, and the operators that pass rows on as they come.

use std::borrow::Cow;

use super::Position;
use crate::bytes::{put_varint, take_varint};
use crate::{Budget, Error};

pub(super) trait Operator<T, E>: Send {
    fn next(&mut self) -> Result<Option<T>, E>;

    /// The next few rows, if it has them side by side. With none, [`Operator::next`] goes on.
    fn lend(&mut self) -> Result<&[T], E> {
        Ok(&[])
    }

    /// Records how to go on after the last row, or with `again` from that row. Called only once there has been one.
    fn save(&self, again: bool, position: &mut Position);
}

/// Rows that are computed as they are pulled. It ends after its first error.
///
/// To resume a stream, build it again, with the same operators, from its [`Stream::continuation`].
pub struct Stream<'a, T, E = Error> {
    operator: Box<dyn Operator<T, E> + 'a>,
    context: Context,
    /// A row that [`Stream::continuation`] looked at.
    peeked: Option<T>,
    ended: bool,
}

#[derive(Clone)]
pub(super) struct Context {
    pub budget: Budget,
    start: Position,
    /// The source's frame when an operator above it starts it over.
    restart: Vec<u8>,
    /// How many operators with frames are below.
    pub depth: usize,
}

impl Context {
    pub fn frame(&self) -> Option<&[u8]> {
        self.start.frame(self.depth)
    }

    /// For a frame that is one count. A damaged one gives other rows of the same query, and no harm.
    pub fn counted(&self) -> Option<u64> {
        self.frame().and_then(|mut frame| take_varint(&mut frame))
    }
}

pub(super) fn count_frame(count: u64) -> Vec<u8> {
    let mut frame = Vec::new();
    put_varint(&mut frame, count);
    frame
}

impl<T, E> Stream<'_, T, E> {
    fn position_of_last_row(&self) -> Position {
        let mut position = Position::default();
        position.set_frame(0, self.context.restart.clone());
        self.operator.save(true, &mut position);
        position
    }
}

impl<T, E> Iterator for Stream<'_, T, E> {
    type Item = Result<T, E>;

    #[inline]
    fn next(&mut self) -> Option<Result<T, E>> {
        if self.ended || self.peeked.is_some() {
            return self.peeked.take().map(Ok);
        }
        let next = self.operator.next().transpose();
        self.ended = !matches!(next, Some(Ok(_)));
        next
    }
}

/// Reading without a copy of each row, where the source allows it. A stream that is read so has no continuation.
impl<T: Clone, E> Stream<'_, T, E> {
    /// Visits the next row, or the next few. False if there was none.
    #[inline(always)]
    pub fn visit_next<F: From<E>>(&mut self, mut visit: impl FnMut(Cow<'_, T>) -> Result<(), F>) -> Result<bool, F> {
        if !self.ended && self.peeked.is_none() {
            let lent = self.operator.lend().inspect_err(|_| self.ended = true)?;
            for row in lent {
                visit(Cow::Borrowed(row))?;
            }
            if !lent.is_empty() {
                return Ok(true);
            }
        }
        self.next().transpose()?.map_or(Ok(false), |row| visit(Cow::Owned(row)).map(|()| true))
    }

    #[inline]
    pub fn visit_all<F: From<E>>(mut self, mut visit: impl FnMut(Cow<'_, T>) -> Result<(), F>) -> Result<(), F> {
        while self.visit_next(&mut visit)? {}
        Ok(())
    }
}

impl<'a, T: Send + 'a, E: From<Error> + 'a> Stream<'a, T, E> {
    pub(super) fn source(
        budget: &Budget,
        start: &Position,
        restart: Vec<u8>,
        operator: impl Operator<T, E> + 'a,
    ) -> Stream<'a, T, E> {
        let context = Context { budget: budget.clone(), start: start.clone(), restart, depth: 1 };
        Stream { operator: Box::new(operator), context, peeked: None, ended: false }
    }

    /// A stream over the caller's own rows. It resumes by skipping as many as it had given.
    pub fn from_rows(
        budget: &Budget,
        start: &Position,
        rows: impl Iterator<Item = Result<T, E>> + Send + 'a,
    ) -> Stream<'a, T, E> {
        let skip = start.frame(0).and_then(|mut frame| take_varint(&mut frame)).unwrap_or(0);
        Stream::source(budget, start, Vec::new(), Counted { rows, budget: budget.clone(), depth: 0, skip, pulled: 0 })
    }

    pub fn budget(&self) -> &Budget {
        &self.context.budget
    }

    /// The position of the next row; nothing if there is none. The stream can still be read afterwards.
    pub fn continuation(&mut self) -> Result<Option<Position>, E> {
        self.peeked = self.next().transpose()?;
        Ok(self.peeked.as_ref().map(|_| self.position_of_last_row()))
    }

    /// The same rows, with the adapter's error type.
    pub fn errors<F: From<E> + From<Error> + 'a>(self) -> Stream<'a, T, F> {
        self.stack(0, |input, _| Errors(input))
    }

    pub fn filter(self, mut keep: impl FnMut(&T) -> Result<bool, E> + Send + 'a) -> Stream<'a, T, E> {
        self.project(move |row| Ok(keep(&row)?.then_some(row)))
    }

    /// Turns each row into another, or drops it.
    pub fn project<U: Send + 'a>(self, project: impl FnMut(T) -> Result<Option<U>, E> + Send + 'a) -> Stream<'a, U, E> {
        self.stack(0, |input, _| Project { input, project })
    }

    /// Like [`Stream::project`], into rows that are used again if the reader only visits them. `fill` gets a default
    /// row or one that it has had before, and tells whether to give it.
    pub fn refill<U: Default + Send + 'a, F: From<E> + From<Error> + 'a>(
        self,
        fill: impl FnMut(Cow<'_, T>, &mut U) -> Result<bool, F> + Send + 'a,
    ) -> Stream<'a, U, F>
    where
        T: Clone,
    {
        self.stack(0, |input, _| Refill { input, fill, spare: U::default(), lent: Vec::new() })
    }

    /// Turns each row into any number of rows.
    pub fn unnest<U: Send + 'a, I>(self, expand: impl FnMut(T) -> Result<I, E> + Send + 'a) -> Stream<'a, U, E>
    where
        I: Iterator<Item = Result<U, E>> + Send + 'a,
    {
        self.stack(1, |input, context| {
            let resume = context.counted().map(|given| (context.start.below(context.depth), given));
            Unnest {
                input,
                expand,
                children: None,
                given: 0,
                resume,
                budget: context.budget.clone(),
                depth: context.depth,
            }
        })
    }

    pub fn skip(self, rows: u64) -> Stream<'a, T, E> {
        self.window(rows, u64::MAX)
    }

    pub fn limit(self, rows: u64) -> Stream<'a, T, E> {
        self.window(0, rows)
    }

    fn window(self, skip: u64, limit: u64) -> Stream<'a, T, E> {
        self.stack(1, |input, context| {
            let given = context.counted();
            Window {
                input,
                skip: if given.is_some() { 0 } else { skip },
                limit,
                given: given.unwrap_or(0),
                depth: context.depth,
            }
        })
    }

    /// Keeps the first row of each key, in order. Its keys must fit in memory, and it resumes by starting over.
    pub fn distinct(self, mut key_of: impl FnMut(&T, &mut Vec<u8>) -> Result<(), E> + Send + 'a) -> Stream<'a, T, E> {
        let (mut seen, mut key, mut memory) =
            (foldhash::HashSet::<Box<[u8]>>::default(), Vec::new(), self.budget().memory());
        let firsts = self.filter(move |row| {
            key.clear();
            key_of(row, &mut key)?;
            if seen.contains(key.as_slice()) {
                return Ok(false);
            }
            memory.grow(key.len() + 2 * size_of::<Box<[u8]>>())?;
            Ok(seen.insert(key.as_slice().into()))
        });
        firsts.stack(1, |rows, context| Counted {
            rows,
            budget: context.budget.clone(),
            depth: context.depth,
            skip: context.counted().unwrap_or(0),
            pulled: 0,
        })
    }

    pub(super) fn stack<U, F, O: Operator<U, F> + 'a>(
        self,
        frames: usize,
        make: impl FnOnce(Self, &Context) -> O,
    ) -> Stream<'a, U, F> {
        let mut context = self.context.clone();
        let operator = Box::new(make(self, &context));
        context.depth += frames;
        Stream { operator, context, peeked: None, ended: false }
    }
}

struct Counted<I> {
    rows: I,
    budget: Budget,
    depth: usize,
    skip: u64,
    pulled: u64,
}

impl<T, E: From<Error>, I: Iterator<Item = Result<T, E>> + Send> Operator<T, E> for Counted<I> {
    fn next(&mut self) -> Result<Option<T>, E> {
        while let Some(row) = self.rows.next().transpose()? {
            self.budget.tick()?;
            self.pulled += 1;
            if self.pulled > self.skip {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn save(&self, again: bool, position: &mut Position) {
        position.set_frame(self.depth, count_frame(self.pulled - u64::from(again)));
    }
}

struct Project<'a, T, E, P> {
    input: Stream<'a, T, E>,
    project: P,
}

impl<T: Send, U, E, F: From<E>, P: FnMut(T) -> Result<Option<U>, F> + Send> Operator<U, F> for Project<'_, T, E, P> {
    #[inline]
    fn next(&mut self) -> Result<Option<U>, F> {
        while let Some(row) = self.input.next().transpose()? {
            if let Some(projected) = (self.project)(row)? {
                return Ok(Some(projected));
            }
        }
        Ok(None)
    }

    fn save(&self, again: bool, position: &mut Position) {
        self.input.operator.save(again, position);
    }
}

struct Errors<'a, T, E>(Stream<'a, T, E>);

impl<T: Send, E, F: From<E>> Operator<T, F> for Errors<'_, T, E> {
    #[inline]
    fn next(&mut self) -> Result<Option<T>, F> {
        Ok(self.0.next().transpose()?)
    }

    fn lend(&mut self) -> Result<&[T], F> {
        Ok(if self.0.ended || self.0.peeked.is_some() { &[] } else { self.0.operator.lend()? })
    }

    fn save(&self, again: bool, position: &mut Position) {
        self.0.operator.save(again, position);
    }
}

struct Refill<'a, T, E, U, P> {
    input: Stream<'a, T, E>,
    fill: P,
    spare: U,
    lent: Vec<U>,
}

impl<T: Clone + Send, U: Default + Send, E, F: From<E>, P> Operator<U, F> for Refill<'_, T, E, U, P>
where
    P: FnMut(Cow<'_, T>, &mut U) -> Result<bool, F> + Send,
{
    fn next(&mut self) -> Result<Option<U>, F> {
        while let Some(row) = self.input.next().transpose()? {
            if (self.fill)(Cow::Owned(row), &mut self.spare)? {
                return Ok(Some(std::mem::take(&mut self.spare)));
            }
        }
        Ok(None)
    }

    fn lend(&mut self) -> Result<&[U], F> {
        let (Refill { input, fill, lent, .. }, mut filled) = (self, 0);
        while filled == 0
            && input.visit_next(|row| {
                if filled == lent.len() {
                    lent.push(U::default());
                }
                fill(row, &mut lent[filled]).map(|is_given| filled += usize::from(is_given))
            })?
        {}
        Ok(&lent[..filled])
    }

    fn save(&self, again: bool, position: &mut Position) {
        self.input.operator.save(again, position);
    }
}

struct Unnest<'a, T, E, X, I> {
    input: Stream<'a, T, E>,
    expand: X,
    children: Option<I>,
    given: u64,
    /// The parent that was being expanded, and how many of its rows had been given.
    resume: Option<(Position, u64)>,
    budget: Budget,
    depth: usize,
}

impl<T: Send, U, E: From<Error>, X, I> Operator<U, E> for Unnest<'_, T, E, X, I>
where
    X: FnMut(T) -> Result<I, E> + Send,
    I: Iterator<Item = Result<U, E>> + Send,
{
    fn next(&mut self) -> Result<Option<U>, E> {
        let mut skip = 0;
        loop {
            self.budget.tick()?;
            if let Some(child) = self.children.as_mut().and_then(Iterator::next).transpose()? {
                self.given += 1;
                if self.given > skip {
                    return Ok(Some(child));
                }
                continue;
            }
            let Some(parent) = self.input.next().transpose()? else { return Ok(None) };
            (self.children, self.given) = (Some((self.expand)(parent)?), 0);
            // The parent may have been deleted since, and then the next one is given whole.
            let resumed = self.resume.take().filter(|(parent, _)| *parent == self.input.position_of_last_row());
            skip = resumed.map_or(0, |(_, given)| given);
        }
    }

    fn save(&self, again: bool, position: &mut Position) {
        self.input.operator.save(true, position);
        position.set_frame(self.depth, count_frame(self.given - u64::from(again)));
    }
}

struct Window<'a, T, E> {
    input: Stream<'a, T, E>,
    skip: u64,
    limit: u64,
    given: u64,
    depth: usize,
}

impl<T: Send, E> Operator<T, E> for Window<'_, T, E> {
    fn next(&mut self) -> Result<Option<T>, E> {
        while self.given < self.limit {
            let Some(row) = self.input.next().transpose()? else { break };
            if self.skip == 0 {
                self.given += 1;
                return Ok(Some(row));
            }
            self.skip -= 1;
        }
        Ok(None)
    }

    fn save(&self, again: bool, position: &mut Position) {
        self.input.operator.save(again, position);
        position.set_frame(self.depth, count_frame(self.given - u64::from(again)));
    }
}
