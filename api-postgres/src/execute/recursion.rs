//! WITH RECURSIVE. Its rows are given as they are found, so a limit can end a recursion that does not end by itself.

use std::sync::Arc;

use orrery_core::query::Row as _;

use super::{Rows, stream};
use crate::error::Result;
use crate::language::expression::Frame;
use crate::language::plan::Recursion;
use crate::types::Row;

pub fn open<'a>(recursion: &'a Recursion, frame: &Frame<'a>) -> Result<Rows<'a>> {
    let (own, mut rows) = (frame.clone(), super::open(&recursion.start, frame)?);
    let mut memory = frame.environment.reader()?.budget().memory();
    let (mut found, mut seen, mut last_round_bytes) = (Vec::<Row>::new(), foldhash::HashSet::default(), 0);
    let mut next = move || -> Result<Option<Row>> {
        loop {
            own.environment.tick()?;
            let Some(row) = rows.next().transpose()? else {
                if found.is_empty() {
                    return Ok(None);
                }
                memory.shrink(std::mem::replace(&mut last_round_bytes, found.iter().map(Row::size_bytes).sum()));
                rows =
                    super::open(&recursion.step, &own.in_round(recursion.id, Arc::from(std::mem::take(&mut found))))?;
                continue;
            };
            if !recursion.keeps_repeats {
                let mut key = Vec::new();
                row.iter().for_each(|value| value.write_key(&mut key));
                let bytes = key.capacity() + 2 * size_of::<Vec<u8>>();
                if !seen.insert(key) {
                    continue;
                }
                memory.grow(bytes)?;
            }
            memory.grow(row.size_bytes())?;
            found.push(row.clone());
            return Ok(Some(row));
        }
    };
    stream(frame, std::iter::from_fn(move || next().transpose()))
}
