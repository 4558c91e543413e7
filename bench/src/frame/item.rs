//! The item of every document workload: an id and 19 fields, about 1 KB, all a function of the item's number.
//!
//! So an answer can be checked without keeping the data. The names are in alphabetical order, so that a server which
//! sorts fields returns the same text as one which keeps their order.

use std::{io::Write, sync::LazyLock};

use super::scatter;

pub const AGES: u64 = 100;
pub const BATCH_ITEMS: u64 = 100;
pub const CATEGORIES: [&str; 10] =
    ["art", "books", "cars", "food", "games", "garden", "music", "sport", "tools", "toys"];

const DETAILS: [&str; 10] =
    ["detail0", "detail1", "detail2", "detail3", "detail4", "detail5", "detail6", "detail7", "detail8", "detail9"];
const DETAIL_BYTES: usize = 72;
const TEXT_BYTES: usize = 256 << 10;

static TEXT: LazyLock<String> = LazyLock::new(|| {
    (0..(TEXT_BYTES + DETAIL_BYTES) as u64).map(|place| char::from(b'a' + scatter(place, 26) as u8)).collect()
});

#[derive(Clone, Copy)]
pub enum Field {
    Bool(bool),
    Int(i32),
    Float(f64),
    Text(&'static str),
}

#[derive(Clone, Copy)]
pub struct Item(pub u64);

impl Item {
    /// Ids do not rise with the item's number, as generated ids seldom do.
    pub fn id(self) -> String {
        format!("{:016x}", scatter(self.0, u64::MAX))
    }

    pub fn age(self) -> u64 {
        self.draw(1, AGES)
    }

    pub fn batch(self) -> u64 {
        self.0 / BATCH_ITEMS
    }

    pub fn category(self) -> &'static str {
        CATEGORIES[self.draw(2, CATEGORIES.len() as u64) as usize]
    }

    /// Sums of these are exact, in any order.
    pub fn cost(self) -> f64 {
        self.draw(3, 1_000_000) as f64 + 0.5
    }

    pub fn detail(self, index: usize) -> &'static str {
        let start = self.draw(10 + index as u64, TEXT_BYTES as u64) as usize;
        &TEXT[start..start + DETAIL_BYTES]
    }

    /// Every field but the id. `counter` is the item's number.
    pub fn fields(self) -> impl Iterator<Item = (&'static str, Field)> {
        let int = |value: u64| Field::Int(value as i32);
        [
            ("active", Field::Bool(self.draw(0, 2) == 0)),
            ("age", int(self.age())),
            ("batch", int(self.batch())),
            ("category", Field::Text(self.category())),
            ("cost", Field::Float(self.cost())),
            ("counter", int(self.0)),
            ("depth0", int(self.draw(4, 1_000))),
            ("depth1", int(self.draw(5, 100_000))),
            ("depth2", int(self.draw(6, 10_000_000))),
        ]
        .into_iter()
        .chain(DETAILS.iter().enumerate().map(move |(index, name)| (*name, Field::Text(self.detail(index)))))
    }

    /// The fields as JSON members, without braces.
    pub fn write_json_fields(self, out: &mut Vec<u8>) {
        for (name, field) in self.fields() {
            append(out, &["\"", name, "\":"]);
            match field {
                Field::Bool(value) => append(out, &[if value { "true" } else { "false" }]),
                Field::Int(value) => append(out, &[itoa::Buffer::new().format(value)]),
                Field::Float(value) => write!(out, "{value}").expect("memory takes every write"),
                Field::Text(value) => append(out, &["\"", value, "\""]),
            }
            out.push(b',');
        }
        out.pop();
    }

    fn draw(self, field: u64, bound: u64) -> u64 {
        scatter(self.0 * 32 + field, bound)
    }
}

pub fn append(out: &mut Vec<u8>, pieces: &[&str]) {
    pieces.iter().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
}
