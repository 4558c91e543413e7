//! How a row is stored: its live values as the body, and all else as the sidecar.
//!
//! ```text
//! sidecar = key field count | usual time | marker: state | row tombstone: state
//!         | a slot for each field of the body after the key
//!         | count | (name, slot) for each column with only tombstones
//!         | count | (start, end, time) for each deleted range
//! slot    = state, or ELEMENTS | the tombstone of them all: state | count | (id, state) for each element
//! state   = ABSENT | USUAL (alive, at the usual time) | ALIVE time | DEAD time
//! time    = i64 microseconds | varint expiry in seconds, 0 for none
//! ```
//!
//! Live elements take their values from the body, in order. A live element of a set or map has an empty id, since its
//! value gives it. So a row that one statement wrote costs a byte for each column.

use super::cells::{Cell, CellTime, Element, ElementId, Row, Slot};
use crate::bytes::{put_sized, put_varint, take_array, take_sized, take_varint};
use crate::item::Draft;
use crate::schema::{Column, ColumnType, Schema, map_entries};
use crate::value::{Encoded, Instant, ValueRef, Writer};
use crate::{ByteRange, Item};

const ABSENT: u8 = 0;
const USUAL: u8 = 1;
const ALIVE: u8 = 2;
const DEAD: u8 = 3;
const ELEMENTS: u8 = 4;

const MALFORMED: &str = "a sidecar is well formed";

pub(super) struct EncodedRow {
    body: Encoded,
    sidecar: Vec<u8>,
    decays_at: Option<Instant>,
    hidden: bool,
    /// Whether there is nothing to store.
    pub is_empty: bool,
}

impl EncodedRow {
    pub fn draft(&self) -> Draft<'_> {
        Draft {
            sidecar: &self.sidecar,
            decays_at: self.decays_at,
            hidden: self.hidden,
            ..Draft::of(self.body.record())
        }
    }

    pub fn is_stored_as(&self, item: &Item) -> bool {
        self.sidecar == item.sidecar() && self.body.record() == item.body()
    }
}

/// The fields at the start of a body that make up its id and key.
pub(super) fn key_fields(item: &Item) -> impl Iterator<Item = (&str, ValueRef<'_>)> {
    item.body().iter().take(take_varint(&mut item.sidecar()).expect(MALFORMED) as usize)
}

/// The times of a column's live cells, in the order of their values.
pub fn cell_times(item: &Item, column: &str) -> Vec<CellTime> {
    if item.sidecar().is_empty() {
        return Vec::new();
    }
    let (mut input, key_fields) = Input::new(item);
    let _marker_and_tombstone = (input.state(), input.state());
    let mut times = Vec::new();
    for (name, _) in item.body().iter().skip(key_fields) {
        input.slot(|_, time, alive| times.extend((alive && name == column).then_some(time)));
    }
    times
}

/// Whether a live row would live on without its cells.
pub fn is_marked(item: &Item) -> bool {
    Input::new(item).0.state().is_some_and(|(_, alive)| alive)
}

/// Whether a sidecar from outside has the shape that the readers here take for granted.
pub(crate) fn has_sound_sidecar(item: &Item) -> bool {
    fn time(bytes: &mut &[u8]) -> Option<()> {
        bytes.split_off(..size_of::<i64>())?;
        (take_varint(bytes)? <= u64::from(u32::MAX) << 8).then_some(())
    }
    fn is_alive(bytes: &mut &[u8]) -> Option<bool> {
        match *bytes.split_off_first()? {
            state @ (ABSENT | USUAL) => Some(state == USUAL),
            state @ (ALIVE | DEAD) => time(bytes).map(|()| state == ALIVE),
            _ => None,
        }
    }
    fn slot(bytes: &mut &[u8], value: ValueRef<'_>) -> Option<()> {
        let Some(elements) = bytes.strip_prefix(&[ELEMENTS]) else { return is_alive(bytes).map(drop) };
        *bytes = elements;
        is_alive(bytes)?;
        let mut alive = 0;
        for _ in 0..take_varint(bytes)? {
            take_sized(bytes)?;
            alive += usize::from(is_alive(bytes)?);
        }
        (alive <= value.parts().count()).then_some(())
    }
    let walk = |bytes: &mut &[u8]| {
        let key_fields = take_varint(bytes)? as usize;
        time(bytes).and_then(|()| is_alive(bytes)).and_then(|_| is_alive(bytes))?;
        item.body().iter().skip(key_fields).try_for_each(|(_, value)| slot(bytes, value))?;
        (0..take_varint(bytes)?).try_for_each(|_| take_sized(bytes).and_then(|_| slot(bytes, ValueRef::Null)))?;
        (0..take_varint(bytes)?).try_for_each(|_| take_sized(bytes).and_then(|_| take_sized(bytes)).and(time(bytes)))
    };
    walk(&mut item.sidecar()).is_some()
}

struct Input<'a> {
    bytes: &'a [u8],
    usual: CellTime,
}

impl<'a> Input<'a> {
    fn new(item: &'a Item) -> (Input<'a>, usize) {
        let mut input = Input { bytes: item.sidecar(), usual: CellTime { written_micros: 0, expires_seconds: None } };
        let key_fields = input.count();
        input.usual = input.time();
        (input, key_fields)
    }

    fn count(&mut self) -> usize {
        take_varint(&mut self.bytes).expect(MALFORMED) as usize
    }

    fn sized(&mut self) -> &'a [u8] {
        take_sized(&mut self.bytes).expect(MALFORMED)
    }

    fn time(&mut self) -> CellTime {
        let written_micros = i64::from_le_bytes(take_array(&mut self.bytes).expect(MALFORMED));
        CellTime { written_micros, expires_seconds: Some(self.count() as i64).filter(|seconds| *seconds != 0) }
    }

    /// A cell's time, and whether it is alive.
    fn state(&mut self) -> Option<(CellTime, bool)> {
        match *self.bytes.split_off_first().expect(MALFORMED) {
            ABSENT => None,
            USUAL => Some((self.usual, true)),
            state => Some((self.time(), state == ALIVE)),
        }
    }

    /// Visits each cell of a slot, with its id if it is an element.
    fn slot(&mut self, mut visit: impl FnMut(Option<&'a [u8]>, CellTime, bool)) {
        let has_elements = self.bytes[0] == ELEMENTS;
        self.bytes = &self.bytes[usize::from(has_elements)..];
        self.state().into_iter().for_each(|(time, alive)| visit(None, time, alive));
        for _ in 0..if has_elements { self.count() } else { 0 } {
            let id = self.sized();
            self.state().into_iter().for_each(|(time, alive)| visit(Some(id), time, alive));
        }
    }
}

struct Output {
    bytes: Vec<u8>,
    usual: CellTime,
}

impl Output {
    fn count(&mut self, count: usize) {
        put_varint(&mut self.bytes, count as u64);
    }

    fn time(&mut self, time: CellTime) {
        self.bytes.extend_from_slice(&time.written_micros.to_le_bytes());
        self.count(time.expires_seconds.unwrap_or(0) as usize);
    }

    fn state(&mut self, cell: Option<&Cell<'_>>) {
        match cell {
            None => self.bytes.push(ABSENT),
            Some(Cell { time, value: Some(_) }) if *time == self.usual => self.bytes.push(USUAL),
            Some(Cell { time, value }) => {
                self.bytes.push(if value.is_some() { ALIVE } else { DEAD });
                self.time(*time);
            }
        }
    }

    fn slot(&mut self, column: &Column, slot: &Slot<'_>) {
        if !column.column_type.is_multi_cell() {
            return self.state(slot.whole.as_ref());
        }
        self.bytes.push(ELEMENTS);
        self.state(slot.whole.as_ref());
        self.count(slot.elements.len());
        let is_keyed = matches!(column.column_type, ColumnType::Set { .. } | ColumnType::Map { .. });
        for (id, Element { cell, .. }) in &slot.elements {
            put_sized(&mut self.bytes, if is_keyed && cell.value.is_some() { &[] } else { &id.0 });
            self.state(Some(cell));
        }
    }
}

impl<'a> Row<'a> {
    /// The row as it is at `now`. Columns that the schema no longer has are left out.
    pub(super) fn decode(schema: &'a Schema, is_head: bool, stored: Option<&'a Item>, now: Instant) -> Row<'a> {
        let columns = if is_head { &schema.statics } else { &schema.regular };
        let mut row = Row {
            columns,
            is_head,
            slots: vec![Slot::default(); columns.len()],
            marker: None,
            deleted: None,
            ranges: Vec::new(),
            floor_micros: i64::MIN,
            now_seconds: now.seconds(),
            tombstone_seconds: schema.tombstone_seconds.into(),
        };
        let Some(stored) = stored else { return row };
        let (mut input, key_fields) = Input::new(stored);
        row.marker = input.state().and_then(|(time, alive)| row.aged(time, alive.then_some(ValueRef::Null)));
        row.deleted = input.state().and_then(|(time, _)| row.aged(time, None)).map(|tombstone| tombstone.time);
        row.floor_micros = row.deleted.map_or(i64::MIN, |deleted| deleted.written_micros);
        let mut next_column = 0;
        for (name, value) in stored.body().iter().skip(key_fields) {
            next_column = row.read_slot(&mut input, name.as_bytes(), value, next_column);
        }
        for _ in 0..input.count() {
            let name = input.sized();
            row.read_slot(&mut input, name, ValueRef::Null, 0);
        }
        for _ in 0..input.count() {
            let (start, end, time) = (input.sized().to_vec(), input.sized(), input.time());
            let range = ByteRange { start, end: (!end.is_empty()).then(|| end.to_vec()) };
            row.ranges.extend(row.aged(time, None).map(|_| (range, time)));
        }
        row
    }

    /// Fills the column of that name, looking from `guess` on, and returns the guess for the next.
    fn read_slot(&mut self, input: &mut Input<'a>, name: &[u8], value: ValueRef<'a>, guess: usize) -> usize {
        let Some(column) =
            (guess..self.columns.len()).chain(0..guess).find(|at| self.columns[*at].name.as_bytes() == name)
        else {
            input.slot(|_, _, _| {});
            return guess;
        };
        let column_type = &self.columns[column].column_type;
        let is_map = matches!(column_type, ColumnType::Map { .. });
        let mut entries = map_entries(value);
        let mut elements = value.parts().filter(|part| !matches!(part, ValueRef::Null));
        input.slot(|id, time, alive| {
            let Some(id) = id else { return self.slots[column].whole = self.aged(time, alive.then_some(value)) };
            let entry =
                alive.then(|| if is_map { entries.next() } else { elements.next().map(|element| (element, element)) });
            let (key, value) = entry.map(|entry| entry.expect(MALFORMED)).unzip();
            let key = key.unwrap_or(ValueRef::Null);
            let id = if id.is_empty() { ElementId::of(column_type, key) } else { ElementId(id.to_vec()) };
            if let Some(cell) = self.aged(time, value) {
                self.slots[column].elements.insert(id, Element { key, cell });
            }
        });
        column + 1
    }

    /// The cell now: as it was stored, a tombstone if it has expired, or nothing once that is forgotten.
    fn aged(&self, time: CellTime, value: Option<ValueRef<'a>>) -> Option<Cell<'a>> {
        match time.expires_seconds.filter(|expiry| *expiry <= self.now_seconds) {
            None => Some(Cell { time, value: value.map(Into::into) }),
            Some(expiry) => value.and_then(|_| {
                self.aged(CellTime { expires_seconds: Some(expiry + self.tombstone_seconds), ..time }, None)
            }),
        }
    }

    pub(super) fn encode<'k>(&self, key_fields: impl Iterator<Item = (&'k str, ValueRef<'k>)>) -> EncodedRow {
        let mut body = Writer::with_capacity(128 + 64 * self.slots.len());
        let record = body.begin_record();
        let usual = self.cells().next().map_or(CellTime { written_micros: 0, expires_seconds: None }, |cell| cell.time);
        let mut output = Output { bytes: Vec::with_capacity(24 + self.slots.len()), usual };
        output.count(key_fields.map(|(name, value)| body.field(name, value)).count());
        output.time(usual);
        output.state(self.marker.as_ref());
        output.state(self.deleted.map(|time| Cell { time, value: None }).as_ref());

        let mut dead = Vec::new();
        for (column, slot) in self.columns.iter().zip(&self.slots) {
            if slot.cells().any(|cell| cell.value.is_some()) {
                body.name(&column.name);
                write_value(&column.column_type, slot, &mut body);
                output.slot(column, slot);
            } else if slot.cells().next().is_some() {
                dead.push((column, slot));
            }
        }
        body.end(record);
        output.count(dead.len());
        for (column, slot) in dead {
            put_sized(&mut output.bytes, column.name.as_bytes());
            output.slot(column, slot);
        }
        output.count(self.ranges.len());
        for (range, time) in &self.ranges {
            put_sized(&mut output.bytes, &range.start);
            put_sized(&mut output.bytes, range.end.as_deref().unwrap_or_default());
            output.time(*time);
        }

        let live = || self.cells().filter(|cell| cell.value.is_some()).map(|cell| cell.time.expires_seconds);
        let is_alive = live().next().is_some();
        // A live row sheds its old tombstones when it is next written, so that no feed shows a change that is none.
        let decays_seconds =
            if is_alive { live().flatten().min() } else { self.times().filter_map(|time| time.expires_seconds).max() };
        EncodedRow {
            body: body.finish(),
            sidecar: output.bytes,
            decays_at: decays_seconds.map(|seconds| Instant::default().plus_seconds(seconds)),
            hidden: self.is_head || !is_alive,
            is_empty: !is_alive && decays_seconds.is_none_or(|seconds| seconds <= self.now_seconds),
        }
    }

    fn times(&self) -> impl Iterator<Item = CellTime> {
        self.cells().map(|cell| cell.time).chain(self.deleted).chain(self.ranges.iter().map(|(_, time)| *time))
    }
}

/// Writes the value that a slot's live cells make up.
fn write_value(column_type: &ColumnType, slot: &Slot<'_>, body: &mut Writer) {
    if let Some(Cell { value: Some(value), .. }) = &slot.whole {
        return body.value(value.view());
    }
    let open = match column_type {
        ColumnType::Record { shape, .. } => {
            let open = body.begin_record();
            for (position, (name, _)) in (0..).zip(&shape.fields) {
                let value = slot.elements.get(&ElementId::at(position)).and_then(|field| field.cell.value.as_ref());
                body.field(name, value.map_or(ValueRef::Null, |value| value.view()));
            }
            open
        }
        ColumnType::Map { key, .. } if key.is_string() => {
            let open = body.begin_record();
            slot.live().for_each(|(_, key, value)| body.field(key.as_str().unwrap_or_default(), value));
            open
        }
        ColumnType::Map { .. } => {
            let open = body.begin_sequence();
            for (_, key, value) in slot.live() {
                let pair = body.begin_sequence();
                body.value(key);
                body.value(value);
                body.end(pair);
            }
            open
        }
        _ => {
            let open = body.begin_sequence();
            slot.live().for_each(|(_, _, value)| body.value(value));
            open
        }
    };
    body.end(open);
}
