//! The choice of access path.
//!
//! No statistics are kept on values. Instead the candidates race: each reads a few entries, then more, until the shortest
//! comes to its end. The entries that the winner has read are its result, so a selective query pays only for the losers.

use std::sync::Arc;

use super::access::{self, Cursor, Entries, Found, Frame};
use super::candidates::{Candidate, Leg, Planner, Source};
use super::condition::Span;
use super::{Access, Hint, Position, Query, Selection, Stream, columns};
use crate::catalog::{Container, Order};
use crate::charge::Work;
use crate::index::{BY_PARTITION, Entry};
use crate::transaction::View;
use crate::{ByteRange, Error, Partition, Reader, Result};

const FIRST_LAP_ENTRIES: usize = 16;
const MIN_RACE_ENTRIES: u64 = 256;
const MAX_RACE_ENTRIES: u64 = 200_000;
const MAX_RUNNERS: usize = 8;
/// Fetching an item through an index costs about as much as scanning this many.
const FETCH_COST: u64 = 6;
const FETCH_COST_IN_COLUMNS: u64 = 20;

pub(super) fn select(
    reader: &Reader,
    container: &Arc<Container>,
    query: &Query,
    position: &Position,
) -> Result<Selection> {
    let planner = Planner::new(container, query, &query.condition);
    let frame = position.frame(0).map(Frame::read).transpose()?;
    let (resumed, place) = frame.map_or((None, None), |frame| (Some(frame.candidate), frame.place));
    let reverse = query.reverse && !query.wants_order();
    let remaining = match &place {
        Some(place) if resumed == Some(0) => ByteRange::remaining(&place.order_key, place.again, reverse),
        _ => ByteRange::ALL,
    };
    let finish = |view: View, found: Found, candidate, sorted, access| {
        let items = Stream::source(
            reader.budget(),
            position,
            Frame::restarting(candidate),
            Cursor::new(view, query, found, candidate),
        );
        Ok(Selection { items, sorted, access })
    };

    if let Some(keys) = planner.keys().filter(|_| query.hint.is_none()) {
        let items = keys.iter().filter_map(|key| reader.stored(container, key).transpose()).collect::<Result<_>>()?;
        reader.budget().pay(Work::Query { ranges: None });
        return finish(
            reader.view(container, false),
            Found::InOrder(access::listed(items, &remaining, reverse)),
            0,
            false,
            Access::Point,
        );
    }

    let tokens = query.keys.iter().filter(|_| container.order == Order::Token);
    let hashes = query.hashes.iter().chain(tokens).fold(ByteRange::ALL, ByteRange::intersect);
    reader.visit_query(container, planner.partitions().as_deref(), &hashes)?;
    let key_ranges = planner.key_ranges();
    let is_narrowed = key_ranges != [ByteRange::ALL];
    let key_ranges: Vec<_> = key_ranges.into_iter().map(|range| range.intersect(&remaining)).collect();
    let wants_indexes =
        !planner.conjuncts.is_empty() || query.wants_order() || query.partition.is_some() || query.hint.is_some();
    let mut candidates = if wants_indexes { planner.candidates(&*reader.shapes(container)?) } else { Vec::new() };
    let view = reader.view(container, !candidates.is_empty() || query.vertices_only);
    let stats = reader.snapshot.stats(container)?;
    let items_in_scope = if query.vertices_only { stats.items - stats.edges } else { stats.items };

    let choice = match resumed {
        Some(id @ 1..) => {
            let candidate =
                candidates.into_iter().find(|candidate| candidate.id() == id).ok_or(Error::InvalidPosition)?;
            let entries = access::entries(&view, &candidate, place.as_ref());
            Choice::Walk(candidate, entries)
        }
        _ if candidates.is_empty() => Choice::Scan,
        _ => {
            // A resumed stream keeps the order that it had, and the sort that it had.
            let keeps_order = resumed.is_some() || reverse || container.order != Order::Insertion;
            if resumed.is_some() {
                candidates.iter_mut().for_each(|candidate| candidate.sorts = None);
            }
            choose(&view, query, candidates, items_in_scope, keeps_order, is_narrowed)?
        }
    };
    match choice {
        Choice::Scan => {
            let is_whole = key_ranges == [ByteRange::ALL] && !reverse && !view.has_own_writes();
            let scan = |key_ranges| match Candidate::vertices(container).filter(|_| stats.items > 2 * items_in_scope) {
                Some(vertices) => access::one_term(&view, &vertices, key_ranges, reverse),
                None => access::scan(&view, key_ranges, reverse),
            };
            let found = match query.fields.as_ref().filter(|_| is_whole && columns::can_serve(container)) {
                Some(fields) => reader
                    .budget()
                    .columns()
                    .scan(&view, &stats, fields, query.vertices_only, |keys| scan(vec![keys]))?,
                None => Found::InOrder(scan(key_ranges)),
            };
            finish(view, found, 0, false, if is_narrowed { Access::Range } else { Access::Scan })
        }
        Choice::Collected(candidate, entries) => {
            let found = Found::InOrder(access::collected(&view, entries, &remaining, reverse));
            finish(view, found, 0, false, describe(container, &candidate))
        }
        Choice::Point(candidate) => {
            let found = Found::InOrder(access::one_term(&view, &candidate, key_ranges, reverse));
            finish(view, found, 0, false, describe(container, &candidate))
        }
        Choice::Walk(candidate, entries) => {
            let (id, sorted, description) =
                (candidate.id(), candidate.sorts.is_some(), describe(container, &candidate));
            let found = access::walk(&view, candidate, entries, place);
            finish(view, found, id, sorted, description)
        }
    }
}

/// All but a walk give items in the container's order.
enum Choice {
    Scan,
    /// All the candidate's entries.
    Collected(Candidate, Vec<(usize, Entry)>),
    Point(Candidate),
    /// The candidate's entries in the index's order.
    Walk(Candidate, Entries),
}

struct Runner {
    candidate: Candidate,
    read: Vec<(usize, Entry)>,
    rest: Entries,
}

impl Runner {
    fn walk(self) -> Choice {
        Choice::Walk(self.candidate, Box::new(self.read.into_iter().map(Ok).chain(self.rest)))
    }
}

fn choose(
    view: &View,
    query: &Query,
    mut candidates: Vec<Candidate>,
    items: u64,
    keeps_order: bool,
    is_narrowed: bool,
) -> Result<Choice> {
    candidates
        .retain(|candidate| candidate.selects || candidate.sorts.is_some() || query.hint.is_some() && !keeps_order);
    // Of those that sort, one that also selects is the better.
    let sorter = candidates
        .iter()
        .enumerate()
        .filter(|(_, candidate)| candidate.sorts.is_some())
        .min_by_key(|(_, candidate)| !candidate.selects)
        .map(|(at, _)| at);
    candidates[..sorter.map_or(0, |at| at + 1)].rotate_right(usize::from(sorter.is_some()));
    candidates.truncate(MAX_RUNNERS);

    let is_hinted = matches!(query.hint, Some(Hint::Index(_))) && !keeps_order;
    if candidates.len() == 1
        && sorter.is_none()
        && candidates[0].only_point().is_some()
        && (query.limit.is_some() && !query.wants_order()
            || is_narrowed
            || matches!(candidates[0].legs[0].source, Source::Partitions))
    {
        return Ok(Choice::Point(candidates.remove(0)));
    }
    let start =
        |candidate: Candidate| Runner { rest: access::entries(view, &candidate, None), read: Vec::new(), candidate };
    let mut runners: Vec<_> = candidates.into_iter().map(start).collect();
    if runners.is_empty() {
        return Ok(Choice::Scan);
    }
    if is_hinted || sorter.is_some() && runners[1..].iter().all(|runner| !runner.candidate.selects) {
        return Ok(runners.swap_remove(0).walk());
    }

    // Reading in the wanted order finds `limit` of n matches in `limit * items / n` steps, and sorting them takes n.
    let streams = !query.wants_order() && !keeps_order;
    let furthest = match query.limit {
        _ if is_narrowed => 0,
        Some(limit) if streams => limit.saturating_mul(2),
        Some(limit) if sorter.is_some() || !query.wants_order() => limit.saturating_mul(items).isqrt(),
        _ if query.fields.is_some() => items / FETCH_COST_IN_COLUMNS,
        _ => items / FETCH_COST,
    };
    if let Some(winner) = race(&mut runners, furthest.clamp(MIN_RACE_ENTRIES, MAX_RACE_ENTRIES) as usize)? {
        let winner = runners.swap_remove(winner);
        return Ok(if winner.candidate.sorts.is_some() {
            winner.walk()
        } else {
            Choice::Collected(winner.candidate, winner.read)
        });
    }
    let beats_a_scan = query.limit.is_some() && !query.wants_order() || furthest > MAX_RACE_ENTRIES;
    Ok(match runners.iter().position(|runner| runner.candidate.only_point().is_some()) {
        _ if sorter.is_some() => runners.swap_remove(0).walk(),
        Some(point) if beats_a_scan => Choice::Point(runners.swap_remove(point).candidate),
        None if beats_a_scan && !keeps_order => runners.swap_remove(0).walk(),
        _ => Choice::Scan,
    })
}

/// The runner with the fewest entries, if any has `furthest` at most. So a further condition never raises the price.
fn race(runners: &mut [Runner], furthest: usize) -> Result<Option<usize>> {
    let mut lap = FIRST_LAP_ENTRIES;
    loop {
        let (mut winner, mut most) = (None, lap);
        for (at, runner) in runners.iter_mut().enumerate().filter(|(_, runner)| runner.candidate.selects) {
            while runner.read.len() <= most {
                match runner.rest.next().transpose()? {
                    Some(entry) => runner.read.push(entry),
                    None if runner.read.len() <= 1 => return Ok(Some(at)),
                    None => (winner, most) = (Some(at), runner.read.len() - 1),
                }
            }
        }
        if winner.is_some() || lap >= furthest {
            return Ok(winner);
        }
        lap = (lap * 4).min(furthest);
    }
}

fn describe(container: &Container, candidate: &Candidate) -> Access {
    let index = |leg: &Leg| match &leg.source {
        Source::Index(at, path) => Some((container.indexes[*at].name.clone(), path.clone())),
        Source::Partitions | Source::Vertices => None,
    };
    candidate.legs.iter().map(index).collect::<Option<_>>().map_or(Access::Range, Access::Index)
}

/// Counts a partition's entries, if they can stand for its live items.
pub(super) fn count_by_index(
    reader: &Reader,
    container: &Arc<Container>,
    partition: &Partition,
) -> Result<Option<u64>> {
    if container.order != Order::Insertion || reader.has_due_items(container)? {
        return Ok(None);
    }
    let leg = Leg {
        source: Source::Partitions,
        prefix: BY_PARTITION.to_be_bytes().into(),
        spans: vec![Span::point(partition.hash())],
    };
    let candidate = Candidate { legs: vec![leg], sorts: None, selects: true };
    let mut count = 0;
    for entry in access::entries(&reader.view(container, true), &candidate, None) {
        // Partitions may share a hash, as two integers do that round to one float.
        count += u64::from(entry?.1.value.starts_with(partition.bytes()));
    }
    Ok(Some(count))
}
