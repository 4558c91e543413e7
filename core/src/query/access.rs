//! The access paths: from a chosen plan to live items, and to the position after each.
//!
//! An item may have several entries within a walk. It is given at the first of them only, which the item itself tells,
//! so a walk remembers nothing and can resume anywhere.

use std::collections::VecDeque;

use super::candidates::{Candidate, Leg, Source};
use super::columns::Cached;
use super::condition::Span;
use super::stream::Operator;
use super::{Position, Query};
use crate::bytes::{put_sized, put_varint, take_array, take_sized, take_varint};
use crate::catalog::Container;
use crate::charge::Work;
use crate::engine::Scan;
use crate::index::Entry;
use crate::index::terms::each_term;
use crate::key::{MAX_ORDERED_KEY_BYTES, MAX_TERM_BYTES};
use crate::transaction::View;
use crate::value::ordered;
use crate::{ByteRange, Error, Item, Partition, Result};

const FIRST_FETCH_ITEMS: usize = 4;
const MAX_FETCH_ITEMS: usize = 128;
const ENOUGH_FETCH_BYTES: usize = 1 << 20;

/// Entries, each with the number of its leg.
pub(super) type Entries = Scan<(usize, Entry)>;

/// Stored items. In a walk each comes with its leg and its uncut term.
pub(super) enum Found {
    InOrder(Scan<Item>),
    Cached(Cached),
    Walked(Scan<(Item, usize, Vec<u8>)>),
}

/// The source's frame in a position: the access path, and unless that is to start over, the place in it.
pub(super) struct Frame {
    /// Zero for the container's own order.
    pub candidate: u32,
    pub place: Option<Place>,
}

pub(super) struct Place {
    pub again: bool,
    leg: usize,
    term: Vec<u8>,
    pub order_key: Vec<u8>,
}

impl Frame {
    pub fn restarting(candidate: u32) -> Vec<u8> {
        let mut frame = Vec::new();
        put_varint(&mut frame, candidate.into());
        frame
    }

    pub fn read(mut frame: &[u8]) -> Result<Frame> {
        let mut read = || {
            let candidate = take_varint(&mut frame)? as u32;
            let Some([again]) = take_array(&mut frame) else { return Some(Frame { candidate, place: None }) };
            let (leg, term) = (take_varint(&mut frame)? as usize, take_sized(&mut frame)?.to_vec());
            let place = Place { again: again == 1, leg, term, order_key: frame.to_vec() };
            (frame.len() <= MAX_ORDERED_KEY_BYTES).then_some(Frame { candidate, place: Some(place) })
        };
        read().ok_or(Error::InvalidPosition)
    }
}

pub(super) struct Cursor {
    view: View,
    found: Found,
    partition: Option<Partition>,
    hashes: Option<ByteRange>,
    keys: Option<ByteRange>,
    vertices_only: bool,
    candidate: u32,
    /// The leg and term of the item that was given last.
    last: Option<(usize, Vec<u8>)>,
    /// A copy: holding the item would write to a count that concurrent scans share.
    last_order_key: Vec<u8>,
}

impl Cursor {
    pub fn new(view: View, query: &Query, found: Found, candidate: u32) -> Cursor {
        let (partition, hashes, keys) = (query.partition.clone(), query.hashes.clone(), query.keys.clone());
        Cursor {
            view,
            found,
            partition,
            hashes,
            keys,
            vertices_only: query.vertices_only,
            candidate,
            last: None,
            last_order_key: Vec::new(),
        }
    }

    #[inline]
    fn is_in_scope(&self, item: &Item) -> bool {
        self.partition.as_ref().is_none_or(|partition| item.partition_bytes().starts_with(partition.bytes()))
            && self.hashes.as_ref().is_none_or(|hashes| hashes.contains(item.hash()))
            && self.keys.as_ref().is_none_or(|keys| keys.contains(item.order_key()))
            && !(self.vertices_only && item.ends().is_some())
    }
}

impl Operator<Item, Error> for Cursor {
    fn next(&mut self) -> Result<Option<Item>> {
        loop {
            let next = match &mut self.found {
                Found::InOrder(items) => items.next().transpose()?.map(|item| (item, 0, Vec::new())),
                Found::Cached(items) => items.next().transpose()?.map(|item| (item, 0, Vec::new())),
                Found::Walked(items) => items.next().transpose()?,
            };
            let Some((item, leg, term)) = next else { return Ok(None) };
            self.view.budget.tick()?;
            if !self.is_in_scope(&item) {
                continue;
            }
            if let Some(item) = self.view.visible(item)? {
                self.view.budget.pay(Work::ItemExamined { bytes: item.size_bytes() });
                self.last = Some((leg, term));
                item.order_key().clone_into(&mut self.last_order_key);
                return Ok(Some(item));
            }
        }
    }

    fn lend(&mut self) -> Result<&[Item]> {
        let Cursor { found: Found::Cached(cached), partition: None, hashes: None, keys: None, view, .. } = self else {
            return Ok(&[]);
        };
        if !view.container.expiry.is_off() {
            return Ok(&[]);
        }
        let items = cached.take_plain();
        if !items.is_empty() {
            view.budget.check()?;
            view.budget.pay_for_examining(items);
        }
        Ok(items)
    }

    fn save(&self, again: bool, position: &mut Position) {
        let Some((leg, term)) = &self.last else { return };
        let mut frame = Frame::restarting(self.candidate);
        frame.push(again.into());
        put_varint(&mut frame, *leg as u64);
        put_sized(&mut frame, term);
        frame.extend_from_slice(&self.last_order_key);
        position.set_frame(0, frame);
    }
}

pub(super) fn listed(mut items: Vec<Item>, remaining: &ByteRange, reverse: bool) -> Scan<Item> {
    put_in_order(&mut items, Item::order_key, remaining, reverse);
    Box::new(items.into_iter().map(Ok))
}

pub(super) fn scan(view: &View, mut order_keys: Vec<ByteRange>, reverse: bool) -> Scan<Item> {
    if let [only] = order_keys.as_slice() {
        return view.scan(only, reverse);
    }
    if reverse {
        order_keys.reverse();
    }
    let view = view.clone();
    Box::new(order_keys.into_iter().flat_map(move |keys| ticking(&view, view.scan(&keys, reverse))))
}

pub(super) fn collected(
    view: &View,
    mut entries: Vec<(usize, Entry)>,
    remaining: &ByteRange,
    reverse: bool,
) -> Scan<Item> {
    put_in_order(&mut entries, |(_, entry)| entry.split(&view.container).1, remaining, reverse);
    in_order(view, Box::new(entries.into_iter().map(Ok)))
}

pub(super) fn one_term(view: &View, candidate: &Candidate, order_keys: Vec<ByteRange>, reverse: bool) -> Scan<Item> {
    let (leg, term) = candidate.only_point().expect("the planner chose a point");
    let prefix = [&leg.prefix, cut(term)].concat();
    let ranges = order_keys.iter().map(|keys| (0, keys.under(&prefix))).collect();
    in_order(view, read_ranges(view, ranges, reverse))
}

/// The candidate's entries, leg after leg, from a place on.
pub(super) fn entries(view: &View, candidate: &Candidate, place: Option<&Place>) -> Entries {
    let reverse = candidate.sorts == Some(true);
    let mut ranges = Vec::new();
    for (at, leg) in candidate.legs.iter().enumerate().skip(place.map_or(0, |place| place.leg)) {
        let remaining = match place.filter(|place| place.leg == at) {
            None => ByteRange::ALL,
            Some(place) if place.term.len() >= MAX_TERM_BYTES => ByteRange::remaining(cut(&place.term), true, reverse),
            Some(place) => {
                ByteRange::remaining(&[place.term.as_slice(), &place.order_key].concat(), place.again, reverse)
            }
        };
        let spans = Span::tidy(leg.spans.iter().map(cut_span).collect());
        ranges.extend(spans.into_iter().map(|span| (at, span.terms.intersect(&remaining).under(&leg.prefix))));
    }
    read_ranges(view, ranges, reverse)
}

pub(super) fn walk(view: &View, candidate: Candidate, entries: Entries, place: Option<Place>) -> Found {
    let reverse = candidate.sorts == Some(true);
    let (container, mut memory) = (view.container.clone(), view.budget.memory());
    let firsts = fetch(view, entries).map(move |fetched| {
        let (at, entry, item) = fetched?;
        let (leg, earlier) = (&candidate.legs[at], &candidate.legs[..at]);
        let stored_term = &entry.split(&container).0[leg.prefix.len()..];
        // An index of fields gives a sort only if each item has one term in it.
        let is_only_term = candidate.sorts.is_some() && matches!(leg.source, Source::Index(_, None));
        let term = match is_only_term && stored_term.len() < MAX_TERM_BYTES {
            true => Some(stored_term.to_vec()),
            false => first_term(&container, leg, &item, reverse).filter(|term| cut(term) == stored_term),
        };
        let is_first = |_: &Vec<u8>| earlier.iter().all(|leg| first_term(&container, leg, &item, reverse).is_none());
        Ok::<_, Error>(term.filter(is_first).map(|term| (item, at, term)))
    });
    let mut firsts = firsts.filter_map(Result::transpose).peekable();

    // Entries whose terms were cut alike are in the order of their items, so they are sorted here.
    let mut ties = Vec::new();
    let mut next = move || {
        while ties.is_empty() {
            let Some(first) = firsts.next().transpose()? else { return Ok(None) };
            if first.2.len() < MAX_TERM_BYTES {
                return Ok(Some(first));
            }
            memory.shrink(memory.used_bytes());
            let (leg, shared) = (first.1, cut(&first.2).to_vec());
            ties.push(first);
            while let Some(tie) = firsts
                .next_if(|next| next.as_ref().ok().is_none_or(|next| next.1 == leg && next.2.starts_with(&shared)))
            {
                let tie = tie?;
                memory.grow(tie.0.size_bytes() + tie.2.len())?;
                ties.push(tie);
            }
            if let Some(place) = place.as_ref().filter(|place| place.leg == leg) {
                let remaining =
                    ByteRange::remaining(&[place.term.as_slice(), &place.order_key].concat(), place.again, reverse);
                ties.retain(|(item, _, term)| remaining.contains(&[term, item.order_key()].concat()));
            }
            ties.sort_by(|a, b| (&a.2, a.0.order_key()).cmp(&(&b.2, b.0.order_key())));
            if !reverse {
                ties.reverse();
            }
        }
        Ok(ties.pop())
    };
    Found::Walked(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// The first of the item's terms that the leg reads.
fn first_term(container: &Container, leg: &Leg, item: &Item, reverse: bool) -> Option<Vec<u8>> {
    let mut first: Option<Vec<u8>> = None;
    let mut consider = |term: &[u8]| {
        if Span::hold(&leg.spans, term) && first.as_deref().is_none_or(|first| (term < first) != reverse) {
            first = Some(term.to_vec());
        }
    };
    match &leg.source {
        Source::Partitions => consider(item.hash()),
        Source::Vertices => consider(&[]),
        Source::Index(at, None) => _ = each_term(&container.indexes[*at], item.body(), &mut |term, _| consider(term)),
        Source::Index(at, Some(path)) => {
            let mut term = Vec::new();
            path.reach(item.body(), &mut |value| {
                if let Some(atom) = value.filter(|value| value.as_record().is_none() && value.as_sequence().is_none()) {
                    term.clear();
                    ordered::write(atom, &container.indexes[*at].classes, &mut term);
                    consider(&term);
                }
            });
        }
    }
    first
}

fn cut(term: &[u8]) -> &[u8] {
    &term[..term.len().min(MAX_TERM_BYTES)]
}

/// The cut terms that the terms of a span may have become.
fn cut_span(span: &Span) -> Span {
    let end = match &span.terms.end {
        Some(end) if end.len() > MAX_TERM_BYTES => ByteRange::to_prefix(cut(end), true).end,
        end => end.clone(),
    };
    Span { terms: ByteRange { start: cut(&span.terms.start).to_vec(), end }, is_point: span.is_point }
}

fn put_in_order<T>(rows: &mut Vec<T>, order_key: impl Fn(&T) -> &[u8], remaining: &ByteRange, reverse: bool) {
    rows.retain(|row| remaining.contains(order_key(row)));
    rows.sort_unstable_by(|a, b| order_key(a).cmp(order_key(b)));
    rows.dedup_by(|a, b| order_key(a) == order_key(b));
    if reverse {
        rows.reverse();
    }
}

fn read_ranges(view: &View, mut ranges: Vec<(usize, ByteRange)>, reverse: bool) -> Entries {
    if reverse {
        ranges.reverse();
    }
    let view = view.clone();
    Box::new(ranges.into_iter().flat_map(move |(leg, keys)| {
        let budget = view.budget.clone();
        ticking(&view, view.entries(&keys, reverse)).map(move |entry| {
            budget.tick()?;
            budget.pay(Work::IndexEntriesRead(1));
            Ok((leg, entry?))
        })
    }))
}

/// A seek takes time even if it finds nothing.
fn ticking<T>(view: &View, rows: Scan<T>) -> impl Iterator<Item = Result<T>> + use<T> {
    view.budget.tick().err().map(Err).into_iter().chain(rows)
}

fn in_order(view: &View, entries: Entries) -> Scan<Item> {
    Box::new(fetch(view, entries).map(|fetched| fetched.map(|(_, _, item)| item)))
}

/// The item of each entry, fetched in batches that start small, since a caller may want only the first.
fn fetch(view: &View, mut entries: Entries) -> impl Iterator<Item = Result<(usize, Entry, Item)>> + use<> {
    let (view, mut fetched, mut batch_items) = (view.clone(), VecDeque::new(), FIRST_FETCH_ITEMS);
    let mut batch = Vec::new();
    let mut next = move || {
        if fetched.is_empty() {
            for entry in entries.by_ref().take(batch_items.saturating_sub(batch.len())) {
                batch.push(entry?);
            }
            let order_keys: Vec<_> = batch.iter().map(|(_, entry)| entry.split(&view.container).1).collect();
            let items = view.get_many(&order_keys, ENOUGH_FETCH_BYTES)?;
            let mut bytes = 0;
            for ((leg, entry), item) in batch.drain(..items.len()).zip(items) {
                let item = item.ok_or_else(|| match view.has_own_writes() {
                    // A refreshed transaction may have deleted an item that another has since changed.
                    true => Error::Conflict,
                    false => Error::Corrupt("an index entry has no item".into()),
                })?;
                bytes += item.size_bytes();
                fetched.push_back((leg, entry, item));
            }
            batch_items =
                if bytes < ENOUGH_FETCH_BYTES { (batch_items * 2).min(MAX_FETCH_ITEMS) } else { FIRST_FETCH_ITEMS };
        }
        Ok(fetched.pop_front())
    };
    std::iter::from_fn(move || next().transpose())
}
