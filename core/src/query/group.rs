//! The operators that match rows by key: group and join.

use std::borrow::Cow;
use std::collections::HashMap;

use super::Stream;
use super::sort::{InKeyOrder, Resume, Row, SortKey, Sorter};
use crate::budget::Memory;
use crate::{Budget, Error, Result};

impl<'a, T: Row + 'a, E: From<Error> + 'a> Stream<'a, T, E> {
    /// One accumulator for each key, in key order.
    ///
    /// `start` makes an empty accumulator from a group's first row. `add` takes in each row, the first too, in their
    /// order, and returns by how many bytes the accumulator grew. Once memory is short, the rows of further groups are
    /// sorted on disk and added group by group.
    pub fn group<A: Send + 'a>(
        self,
        mut key_of: impl FnMut(&T, &mut Vec<u8>) -> Result<(), E> + Send + 'a,
        mut start: impl FnMut(&T) -> Result<A, E> + Send + 'a,
        mut add: impl FnMut(&mut A, Cow<'_, T>) -> Result<usize, E> + Send + 'a,
    ) -> Stream<'a, A, E> {
        self.stack(1, |input, context| {
            let prepare = move |resume: &Resume| {
                let budget = input.budget().clone();
                let mut groups = foldhash::HashMap::<SortKey, A>::default();
                let (mut overflow, mut memory, mut key) =
                    (Sorter::new(&budget, usize::MAX), budget.memory(), Vec::new());
                input.visit_all(|row| {
                    key.clear();
                    key_of(&row, &mut key)?;
                    if let Some(group) = groups.get_mut(key.as_slice()) {
                        memory.grow(add(group, row)?)?;
                    } else if *key < *resume.key {
                        return Ok(());
                    } else if memory.used_bytes() > budget.memory_limit_bytes() / 4 {
                        overflow.push(&key, row)?;
                    } else {
                        let mut group = start(&row)?;
                        memory.grow(add(&mut group, row)? + 2 * size_of::<(SortKey, A)>() + key.len())?;
                        groups.insert(SortKey::from_slice(&key), group);
                    }
                    Ok::<_, E>(())
                })?;
                let mut groups: Vec<_> = groups.into_iter().collect();
                groups.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                let (mut groups, mut overflow) = (groups.into_iter().peekable(), overflow.finish().peekable());
                let mut next_group = move || {
                    let held_is_next = |(key, _): &(SortKey, A)| {
                        overflow.peek().is_none_or(|row| row.as_ref().is_ok_and(|row| *key < row.0))
                    };
                    if let Some(group) = groups.next_if(held_is_next) {
                        return Ok(Some(group));
                    }
                    let Some((key, row)) = overflow.next().transpose()? else { return Ok(None) };
                    let (mut group, held_bytes) = (start(&row)?, memory.used_bytes());
                    memory.grow(add(&mut group, Cow::Owned(row))?)?;
                    while let Some(row) = overflow.next_if(|row| row.as_ref().ok().is_none_or(|row| row.0 == key)) {
                        budget.tick()?;
                        memory.grow(add(&mut group, Cow::Owned(row?.1))?)?;
                    }
                    memory.shrink(memory.used_bytes() - held_bytes);
                    Ok(Some((key, group)))
                };
                Ok(Box::new(std::iter::from_fn(move || next_group().transpose()))
                    as Box<dyn Iterator<Item = _> + Send + 'a>)
            };
            InKeyOrder::new(context, Box::new(prepare))
        })
    }
}

/// The inner side of a hash join, held within a request's memory.
pub struct JoinTable<R> {
    rows: HashMap<SortKey, Vec<R>, foldhash::fast::RandomState>,
    memory: Memory,
}

impl<R: Row> JoinTable<R> {
    pub fn new(budget: &Budget) -> JoinTable<R> {
        JoinTable { rows: HashMap::default(), memory: budget.memory() }
    }

    pub fn insert(&mut self, key: &[u8], row: R) -> Result<()> {
        self.memory.grow(size_of::<(SortKey, Vec<R>, R)>() + key.len() + row.size_bytes())?;
        self.rows.entry(SortKey::from_slice(key)).or_default().push(row);
        Ok(())
    }

    /// In the order of their insertion.
    pub fn matches(&self, key: &[u8]) -> &[R] {
        self.rows.get(key).map_or(&[], Vec::as_slice)
    }
}

impl<'a, T: Send + 'a, E: From<Error> + 'a> Stream<'a, T, E> {
    /// Pairs each row with the rows of `table` under its key. `combine` may keep, drop or multiply it.
    pub fn join<R: Row + 'a, U: Send + 'a>(
        self,
        table: JoinTable<R>,
        mut key_of: impl FnMut(&T, &mut Vec<u8>) -> Result<(), E> + Send + 'a,
        mut combine: impl FnMut(T, &[R]) -> Result<Vec<U>, E> + Send + 'a,
    ) -> Stream<'a, U, E> {
        let mut key = Vec::new();
        self.unnest(move |row| {
            key.clear();
            key_of(&row, &mut key)?;
            Ok(combine(row, table.matches(&key))?.into_iter().map(Ok))
        })
    }
}
