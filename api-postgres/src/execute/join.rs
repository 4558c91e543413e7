//! Joins. With no statistics, a join that could look rows up starts so, and hashes the right side once the lookups have
//! cost as much as that would. If the right side does not fit in memory, it goes on looking up.

use orrery_core::Memory;
use orrery_core::query::JoinTable;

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
    table: Option<JoinTable<Row>>,
    key: Vec<u8>,
    unmatched: Vec<Option<Row>>,
    memory: Memory,
}

/// The row on the left, while its matches are given.
struct Current<'a> {
    row: Row,
    has_matched: bool,
    /// Without these, the matches are in the table, from `next_match` on.
    looked_up: Option<Rows<'a>>,
    next_match: usize,
}

impl<'a> Joining<'a> {
    fn next(&mut self) -> Result<Option<Row>> {
        loop {
            if let Some(row) = self.next_match()? {
                return Ok(Some(row));
            }
            if let Some(Current { mut row, has_matched: false, .. }) = self.current.take()
                && self.join.kind != JoinKind::Inner
            {
                self.join.right_slots.iter().for_each(|slot| row.0[*slot] = Datum::Null);
                return Ok(Some(row));
            }
            let row = self.left.next().transpose()?;
            if self.table.is_none() && self.lookups_left == 0 && (row.is_some() || self.join.kind == JoinKind::Full) {
                self.hash_right()?;
            }
            let Some(row) = row else { return Ok(std::iter::from_fn(|| self.unmatched.pop()).flatten().next()) };
            self.current = Some(self.start(row)?);
        }
    }

    fn start(&mut self, row: Row) -> Result<Current<'a>> {
        let mut looked_up = None;
        if self.table.is_some() {
            self.key.clear();
            for (left, _) in &self.join.keys {
                left.view(&row, &self.frame)?.write_key(&mut self.key);
            }
        } else {
            self.lookups_left -= 1;
            looked_up = Some(open_beside(&self.join.right, &self.frame, &row)?);
        }
        Ok(Current { row, has_matched: false, looked_up, next_match: 0 })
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
        let matches = self.table.as_ref().map_or(&[][..], |table| table.matches(&self.key));
        while let Some(right) = matches.get(current.next_match) {
            frame.environment.tick()?;
            current.next_match += 1;
            join.right_slots.iter().zip(right.iter()).for_each(|(slot, value)| current.row.0[*slot].clone_from(value));
            if Expr::all_hold(&join.conditions, &current.row, frame)? {
                current.has_matched = true;
                right.get(join.right_slots.len()).iter().for_each(|place| self.unmatched[place.int() as usize] = None);
                let is_last = current.next_match == matches.len();
                return Ok(if is_last {
                    self.current.take().map(|current| current.row)
                } else {
                    Some(current.row.clone())
                });
            }
        }
        Ok(None)
    }

    fn hash_right(&mut self) -> Result<()> {
        let can_look_up = matches!(&self.join.right, Node::Scan(scan) if !scan.lookups.is_empty());
        match self.hashed() {
            Err(error) if can_look_up && error.code() == code::OUT_OF_MEMORY => self.lookups_left = u64::MAX,
            table => self.table = Some(table?),
        }
        Ok(())
    }

    fn hashed(&mut self) -> Result<JoinTable<Row>> {
        let (join, mut table) = (self.join, JoinTable::new(self.frame.environment.reader()?.budget()));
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
                table.insert(&self.key, Row(values.chain(place.map(Datum::from)).collect()))?;
            }
        }
        Ok(table)
    }
}
