//! Joins. With no statistics, a join that could look rows up starts so, and hashes the right side once the lookups have
//! cost as much as that would. If the right side does not fit in memory, it goes on looking up.

use orrery_core::Memory;

use super::hashed::Hashed;
use super::{Rows, open_beside, stream};
use crate::error::{Result, code};
use crate::language::check::LOOKUP_COST;
use crate::language::expression::{Comparison, Expr, Frame, compare};
use crate::language::plan::{Join, JoinKind, Node};
use crate::types::{Datum, Row};

pub fn open<'a>(join: &'a Join, frame: &Frame<'a>) -> Result<Rows<'a>> {
    let reader = frame.environment.reader()?;
    let lookups_left = match &join.right {
        _ if join.is_lateral => u64::MAX,
        Node::Scan(scan) if !scan.lookups.is_empty() => {
            reader.stats(&scan.table.container)?.items / LOOKUP_COST as u64 + 1
        }
        _ => 0,
    };
    let (left, memory, (table, key, unmatched)) =
        (super::open(&join.left, frame)?, reader.budget().memory(), Default::default());
    let mut joining =
        Joining { join, frame: frame.clone(), left, current: None, lookups_left, table, key, unmatched, memory };
    stream(frame, std::iter::from_fn(move || joining.next().transpose()))
}

struct Joining<'a> {
    join: &'a Join,
    frame: Frame<'a>,
    left: Rows<'a>,
    current: Option<Current<'a>>,
    lookups_left: u64,
    /// The right side's slots, and for a full join the row's place in `unmatched`.
    table: Option<Hashed>,
    key: Vec<u8>,
    unmatched: Vec<Option<Row>>,
    memory: Memory,
}

/// The row on the left, while its matches are given.
struct Current<'a> {
    row: Row,
    has_matched: bool,
    /// Without these, the matches are in the table, from `next_match` on.
    looked_up: Option<Box<Rows<'a>>>,
    next_match: Option<usize>,
}

impl<'a> Joining<'a> {
    fn next(&mut self) -> Result<Option<Row>> {
        loop {
            if self.current.is_some()
                && let Some(row) = self.next_of_current()?
            {
                return Ok(Some(row));
            }
            let row = self.left.next().transpose()?;
            if self.table.is_none() && self.lookups_left == 0 && (row.is_some() || self.join.kind == JoinKind::Full) {
                self.hash_right()?;
            }
            let Some(mut row) = row else { return Ok(std::iter::from_fn(|| self.unmatched.pop()).flatten().next()) };
            let (join, mut looked_up, mut next_match) = (self.join, None, None);
            if let Some(table) = &self.table {
                self.key.clear();
                for (left, _) in &join.keys {
                    left.view(&row, &self.frame)?.write_key(&mut self.key);
                }
                next_match = table.first(&self.key);
                // The usual case: a key that one row has.
                if let Some((right, None)) = next_match.map(|at| table.row(at))
                    && join.conditions.is_empty()
                    && join.kind != JoinKind::Full
                {
                    join.right_slots.iter().zip(right).for_each(|(slot, value)| row.0[*slot].set(value.clone()));
                    return Ok(Some(row));
                }
            } else {
                self.lookups_left -= 1;
                looked_up = Some(Box::new(open_beside(&join.right, &self.frame, &row)?));
            }
            self.current = Some(Current { row, has_matched: false, looked_up, next_match });
        }
    }

    #[inline(never)]
    fn next_of_current(&mut self) -> Result<Option<Row>> {
        if let Some(row) = self.next_match()? {
            return Ok(Some(row));
        }
        let unmatched = self.current.take().filter(|it| !it.has_matched && self.join.kind != JoinKind::Inner);
        Ok(unmatched.map(|Current { mut row, .. }| {
            self.join.right_slots.iter().for_each(|slot| row.0[*slot] = Datum::Null);
            row
        }))
    }

    fn next_match(&mut self) -> Result<Option<Row>> {
        let (Some(current), join, frame) = (&mut self.current, self.join, &self.frame) else { return Ok(None) };
        if let Some(rows) = &mut current.looked_up {
            'rows: for right in rows {
                let mut right = right?;
                join.right_slots.iter().for_each(|slot| current.row.0[*slot] = std::mem::take(&mut right.0[*slot]));
                for (left, right) in &join.keys {
                    if !compare(
                        Comparison::Equal,
                        &*left.view(&current.row, frame)?,
                        &*right.view(&current.row, frame)?,
                    )
                    .is_true()
                    {
                        continue 'rows;
                    }
                }
                if Expr::all_hold(&join.conditions, &current.row, frame)? {
                    current.has_matched = true;
                    return Ok(Some(current.row.clone()));
                }
            }
            return Ok(None);
        }
        while let Some((right, next)) = self.table.as_ref().zip(current.next_match).map(|(table, at)| table.row(at)) {
            frame.environment.tick()?;
            current.next_match = next;
            join.right_slots.iter().zip(right.iter()).for_each(|(slot, value)| current.row.0[*slot].clone_from(value));
            if Expr::all_hold(&join.conditions, &current.row, frame)? {
                current.has_matched = true;
                right.get(join.right_slots.len()).iter().for_each(|place| self.unmatched[place.int() as usize] = None);
                return Ok(if next.is_none() {
                    self.current.take().map(|current| current.row)
                } else {
                    Some(current.row.clone())
                });
            }
        }
        Ok(None)
    }

    #[inline(never)]
    fn hash_right(&mut self) -> Result<()> {
        let can_look_up = matches!(&self.join.right, Node::Scan(scan) if !scan.lookups.is_empty());
        match self.hashed() {
            Err(error) if can_look_up && error.code() == code::OUT_OF_MEMORY => self.lookups_left = u64::MAX,
            table => self.table = Some(table?),
        }
        Ok(())
    }

    fn hashed(&mut self) -> Result<Hashed> {
        let (join, budget) = (self.join, self.frame.environment.reader()?.budget());
        let mut table = Hashed::new(join.right_slots.len() + usize::from(join.kind == JoinKind::Full), budget);
        for row in super::open(&join.right, &self.frame)? {
            let (mut row, mut has_null) = (row?, false);
            self.key.clear();
            for (_, right) in &join.keys {
                let value = right.view(&row, &self.frame)?;
                has_null |= value.is_null();
                value.write_key(&mut self.key);
            }
            let place = (join.kind == JoinKind::Full).then_some(self.unmatched.len());
            if place.is_some() {
                self.memory.grow(orrery_core::query::Row::size_bytes(&row))?;
                self.unmatched.push(Some(row.clone()));
            }
            if !has_null {
                let values = join.right_slots.iter().map(|slot| std::mem::take(&mut row.0[*slot]));
                table.push(&self.key, values.chain(place.map(Datum::from)))?;
            }
        }
        Ok(table.indexed())
    }
}
