//! Cosmos DB's change feed: the latest version of each row written since a time, in the order of writing.
//!
//! Every page has a paging state, which holds the log number that each range has been read up to.

use orrery_core::partition::{HashRange, RangeId};
use orrery_core::value::ValueRef;
use orrery_core::{Container, Reader, Stamp};

use super::page::Page;
use super::read::Selected;
use super::source::Found;
use super::{Options, invalid_paging_state};
use crate::error::{Result, refuse};
use crate::language::expression::{Bound, Scope};
use crate::language::plan::select::SelectPlan;
use crate::wire::response::Rows;
use crate::wire::{Decoder, Encode};

const DEFAULT_PAGE_SIZE: usize = 5000;

pub fn page(
    reader: &Reader,
    plan: &SelectPlan,
    selected: &Selected<'_>,
    bound: &Bound,
    options: &Options,
) -> Result<Rows> {
    let container = reader.catalog().current(&plan.table.container)?;
    let start = plan.feed_start.as_ref().map(|start| start.evaluate(&Scope::of(bound))).transpose()?;
    let Some(ValueRef::Instant(start)) = start.as_ref().map(|start| start.view()) else {
        refuse!("Invalid null value for the start of the change feed")
    };
    let (start, page_size) = (Stamp::at(start), options.page_size.unwrap_or(DEFAULT_PAGE_SIZE));
    let positions =
        options.paging_state.as_deref().map(|state| decode(container, state)).transpose()?.unwrap_or_default();

    let mut page = Page::new(reader, plan, bound, None, None)?;
    let mut state = Vec::new();
    state.int(container.id as i32);
    state.short(container.ranges.len() as u16);
    for range in &container.ranges {
        let known = range
            .parents
            .iter()
            .chain([&range.id])
            .rev()
            .find_map(|id| positions.iter().find(|position| position.0 == *id));
        let mut lsn = match known {
            Some((_, position)) => reader.lsn_at(container, range, *position)?,
            None => first_lsn(reader, container, range, start)?,
        };
        // As in Azure, a throttled range adds nothing to the page.
        let items = match reader.latest_versions(container, range, lsn) {
            Err(orrery_core::Error::Throttled { .. }) => None,
            items => Some(items?),
        };
        for item in items.into_iter().flatten() {
            let item = item?;
            // The rows of one commit share a number, so they stay on one page.
            if page.len() >= page_size && item.lsn() != lsn {
                break;
            }
            lsn = item.lsn();
            let is_named = selected
                .partitions
                .as_ref()
                .is_none_or(|named| named.iter().any(|partition| partition.bytes() == item.partition_bytes()));
            let (is_recent, row) = (item.version() >= start, Found::Stored(item));
            if is_recent && is_named && selected.tokens.contains(row.key()) && selected.has_clustering_of(&row) {
                let head = plan
                    .table
                    .has_statics()
                    .then(|| reader.statics(container, &container.partition_of(row.body())?))
                    .transpose()?;
                selected.offer(&mut page, plan, &row, head.flatten().as_ref())?;
            }
        }
        state.int(range.id as i32);
        state.long(reader.position_of(lsn) as i64);
    }
    Ok(Rows { paging_state: Some(state), ..page.finish()? })
}

/// The log can say where a time is only while it reaches back that far.
fn first_lsn(reader: &Reader, container: &Container, range: &HashRange, start: Stamp) -> Result<u64> {
    let is_in_log = start > container.history_start(reader.now());
    Ok(if is_in_log { reader.lsn_before(container, range, start)? } else { 0 })
}

/// A truncated table has a new log, which is read from its start.
fn decode(container: &Container, state: &[u8]) -> Result<Vec<(RangeId, u64)>> {
    let input = &mut Decoder::new(state);
    let is_same_log = input.int().map_err(|_| invalid_paging_state())? as u32 == container.id;
    let positions =
        input.list(|input| Ok((input.int()? as RangeId, input.long()? as u64))).map_err(|_| invalid_paging_state())?;
    Ok(if is_same_log { positions } else { Vec::new() })
}
