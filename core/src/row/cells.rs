//! A row in memory, and the rule by which writes to it merge.
//!
//! The later write time wins, whichever write arrives first. On a tie a tombstone wins, then the cell that expires,
//! the later expiry, and the greater packed value. So the same writes give the same row in any order.

use std::collections::BTreeMap;

use crate::ByteRange;
use crate::schema::{Column, ColumnType, map_entries};
use crate::value::{Value, ValueCow, ValueRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellTime {
    pub written_micros: i64,
    /// Seconds since 1970: when a value turns into a tombstone, or when a tombstone is forgotten.
    pub expires_seconds: Option<i64>,
}

/// Orders the elements of a column: a set's element or a map's key as ordered bytes, or a position.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ElementId(pub(super) Vec<u8>);

impl ElementId {
    /// For a map or set by its key, and for a record by the position of its field.
    pub fn of(column_type: &ColumnType, key: ValueRef<'_>) -> ElementId {
        match column_type {
            ColumnType::Set { element: key_type, .. } | ColumnType::Map { key: key_type, .. } => {
                ElementId(key_type.ordered(key))
            }
            _ => ElementId::at(key.as_i64().unwrap_or(0)),
        }
    }

    pub fn at(position: i64) -> ElementId {
        ElementId((position ^ i64::MIN).to_be_bytes().into())
    }

    pub(super) fn position(&self) -> i64 {
        self.0.first_chunk().map_or(0, |bytes| i64::from_be_bytes(*bytes) ^ i64::MIN)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Cell<'a> {
    pub time: CellTime,
    /// Nothing for a tombstone.
    pub value: Option<ValueCow<'a>>,
}

#[derive(Clone, Debug)]
pub(super) struct Element<'a> {
    /// A live map entry's key; otherwise null.
    pub key: ValueRef<'a>,
    pub cell: Cell<'a>,
}

/// The cells of one column. In a column with elements, `whole` can only be the tombstone of them all.
#[derive(Clone, Debug, Default)]
pub(super) struct Slot<'a> {
    pub whole: Option<Cell<'a>>,
    pub elements: BTreeMap<ElementId, Element<'a>>,
}

/// A row or a partition's head. Columns are named by their position among the regular or the static ones.
#[derive(Debug)]
pub struct Row<'a> {
    pub(super) columns: &'a [Column],
    pub(super) is_head: bool,
    pub(super) slots: Vec<Slot<'a>>,
    pub(super) marker: Option<Cell<'a>>,
    pub(super) deleted: Option<CellTime>,
    /// In a head, the deleted ranges of clustering keys.
    pub(super) ranges: Vec<(ByteRange, CellTime)>,
    /// Writes at or before this time are deleted, by this row's tombstone or by one in the head.
    pub(super) floor_micros: i64,
    pub(super) now_seconds: i64,
    pub(super) tombstone_seconds: i64,
}

impl Cell<'_> {
    fn beats(&self, other: &Cell<'_>, value_type: &ColumnType) -> bool {
        let rank = |cell: &Cell<'_>| (cell.time.written_micros, cell.value.is_none(), cell.time.expires_seconds);
        let packed = |cell: &Cell<'_>| cell.value.as_ref().map(|value| value_type.packed(value.view()));
        rank(self).cmp(&rank(other)).then_with(|| packed(self).cmp(&packed(other))).is_gt()
    }
}

impl<'a> Slot<'a> {
    pub fn live(&self) -> impl Iterator<Item = (&ElementId, ValueRef<'a>, ValueRef<'_>)> {
        self.elements.iter().filter_map(|(id, element)| Some((id, element.key, element.cell.value.as_ref()?.view())))
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.whole.iter().chain(self.elements.values().map(|element| &element.cell))
    }

    fn drop_up_to(&mut self, micros: i64) {
        self.whole.take_if(|cell| cell.time.written_micros <= micros);
        self.elements.retain(|_, element| element.cell.time.written_micros > micros);
    }
}

impl<'a> Row<'a> {
    /// Keeps the row alive by itself, for as long as `time` says.
    pub fn mark(&mut self, time: CellTime) {
        let marker = Cell { time, value: Some(ValueRef::Null.into()) };
        if time.written_micros > self.floor_micros
            && self.marker.as_ref().is_none_or(|old| marker.beats(old, &ColumnType::Bytes))
        {
            self.marker = Some(marker);
        }
    }

    /// Replaces the column. Null deletes it. Elements replace all that were written before them.
    pub fn set(&mut self, column: usize, value: ValueRef<'a>, time: CellTime) {
        if !self.columns[column].column_type.is_multi_cell() {
            return self.put_whole(column, self.cell(value.into(), time));
        }
        self.clear(column, time.written_micros.saturating_sub(1));
        self.add(column, value, time);
    }

    /// Deletes the column, with all its elements.
    pub fn clear(&mut self, column: usize, micros: i64) {
        self.put_whole(column, Cell { time: self.tombstone(micros), value: None });
        self.slots[column].elements.retain(|_, element| element.cell.time.written_micros > micros);
    }

    /// Adds the elements of a collection, at the end if it is a list, or sets the fields that a record has.
    pub fn add(&mut self, column: usize, elements: ValueRef<'a>, time: CellTime) {
        let column_type = &self.columns[column].column_type;
        match column_type {
            ColumnType::Map { .. } => map_entries(elements).for_each(|(key, value)| {
                self.put_element(column, ElementId::of(column_type, key), key, value, time);
            }),
            ColumnType::Set { .. } => elements.parts().for_each(|element| {
                self.put_element(column, ElementId::of(column_type, element), ValueRef::Null, element, time);
            }),
            ColumnType::List { .. } => {
                let last = self.slots[column].elements.keys().next_back().map_or(-1, ElementId::position);
                self.put_run(column, last + 1, elements, time);
            }
            _ => self.put_run(column, 0, elements, time),
        }
    }

    pub fn prepend(&mut self, column: usize, elements: ValueRef<'a>, time: CellTime) {
        let first = self.slots[column].elements.keys().next().map_or(0, ElementId::position);
        self.put_run(column, first - elements.parts().count() as i64, elements, time);
    }

    /// Writes one element, or deletes it if `value` is null. `key` matters only in a map.
    pub fn put_element(
        &mut self,
        column: usize,
        id: ElementId,
        key: ValueRef<'a>,
        value: ValueRef<'a>,
        time: CellTime,
    ) {
        let value_type = match &self.columns[column].column_type {
            ColumnType::List { element: value, .. }
            | ColumnType::Set { element: value, .. }
            | ColumnType::Map { value, .. } => value,
            ColumnType::Record { shape, .. } => &shape.fields[id.position() as usize].1,
            whole => whole,
        };
        let cell = self.cell(value.into(), time);
        let slot = &mut self.slots[column];
        let floor = slot.whole.as_ref().map_or(self.floor_micros, |cleared| cleared.time.written_micros);
        if time.written_micros > floor && slot.elements.get(&id).is_none_or(|old| cell.beats(&old.cell, value_type)) {
            slot.elements.insert(id, Element { key, cell });
        }
    }

    /// Adds to a counter. No write time can make an addition lose.
    pub fn increment(&mut self, column: usize, by: i64, micros: i64) {
        let old = self.slots[column].whole.as_ref();
        let sum = old.and_then(|cell| cell.value.as_ref()?.view().as_i64()).unwrap_or(0).wrapping_add(by);
        let written_micros =
            micros.max(old.map_or(self.floor_micros, |cell| cell.time.written_micros).saturating_add(1));
        let time = CellTime { written_micros, expires_seconds: None };
        self.slots[column].whole = Some(Cell { time, value: Some(Value::I64(sum).into()) });
    }

    /// Deletes all that was written at or before `micros`, and blocks such writes from now on.
    pub fn delete(&mut self, micros: i64) {
        if micros > self.floor_micros {
            self.shadow(micros);
            self.deleted = Some(self.tombstone(micros));
        }
    }

    /// The live elements of a column, in order.
    pub fn elements(&self, column: usize) -> impl Iterator<Item = (&ElementId, ValueRef<'_>)> {
        self.slots[column].live().map(|(id, _, value)| (id, value))
    }

    /// Applies a tombstone that is kept elsewhere.
    pub(super) fn shadow(&mut self, micros: i64) {
        self.floor_micros = self.floor_micros.max(micros);
        self.marker.take_if(|marker| marker.time.written_micros <= micros);
        self.deleted.take_if(|deleted| deleted.written_micros <= micros);
        self.ranges.retain(|(_, deleted)| deleted.written_micros > micros);
        self.slots.iter_mut().for_each(|slot| slot.drop_up_to(micros));
    }

    /// Keeps a range's tombstone in a head, in place of those that it makes needless.
    pub(super) fn delete_range(&mut self, range: &ByteRange, micros: i64) {
        let covers = |outer: &ByteRange, inner: &ByteRange| inner.clone().intersect(outer) == *inner;
        let is_known = self.ranges.iter().any(|(known, time)| time.written_micros >= micros && covers(known, range));
        if micros > self.floor_micros && !is_known {
            self.ranges.retain(|(known, time)| time.written_micros > micros || !covers(range, known));
            self.ranges.push((range.clone(), self.tombstone(micros)));
        }
    }

    /// In a head, the time of the latest tombstone over a clustering key.
    pub(super) fn floor_at(&self, clustering: &[u8]) -> i64 {
        let covering = self.ranges.iter().filter(|(range, _)| range.contains(clustering));
        covering.map(|(_, time)| time.written_micros).fold(self.floor_micros, i64::max)
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &Cell<'a>> {
        self.marker.iter().chain(self.slots.iter().flat_map(Slot::cells))
    }

    /// A write time that beats everything in the row.
    pub(super) fn time_above_all(&self, now_micros: i64) -> i64 {
        let latest = self.cells().map(|cell| cell.time.written_micros).fold(self.floor_micros, i64::max);
        // Two, because replacing a collection deletes it one microsecond earlier.
        now_micros.max(latest.saturating_add(2))
    }

    fn put_whole(&mut self, column: usize, cell: Cell<'a>) {
        let (slot, column_type) = (&mut self.slots[column], &self.columns[column].column_type);
        if cell.time.written_micros > self.floor_micros
            && slot.whole.as_ref().is_none_or(|old| cell.beats(old, column_type))
        {
            slot.whole = Some(cell);
        }
    }

    fn put_run(&mut self, column: usize, first_position: i64, elements: ValueRef<'a>, time: CellTime) {
        for (position, element) in
            (first_position..).zip(elements.parts()).filter(|(_, element)| *element != ValueRef::Null)
        {
            self.put_element(column, ElementId::at(position), ValueRef::Null, element, time);
        }
    }

    fn cell(&self, value: ValueCow<'a>, time: CellTime) -> Cell<'a> {
        match value.view() {
            ValueRef::Null => Cell { time: self.tombstone(time.written_micros), value: None },
            _ => Cell { time, value: Some(value) },
        }
    }

    fn tombstone(&self, written_micros: i64) -> CellTime {
        CellTime { written_micros, expires_seconds: Some(self.now_seconds + self.tombstone_seconds) }
    }
}
