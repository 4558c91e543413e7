//! The item of every document workload: an id, nine short fields and some text, all a function of the item's number.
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
const TEXT_BYTES: usize = 256 << 10;

static TEXT: LazyLock<String> = LazyLock::new(|| {
    (0..(TEXT_BYTES + Size::LARGE.detail_bytes) as u64)
        .map(|place| char::from(b'a' + scatter(place, 26) as u8))
        .collect()
});

#[derive(Clone, Copy)]
pub struct Size {
    details: usize,
    detail_bytes: usize,
    /// How many items go in one request.
    pub batch_items: u64,
}

impl Size {
    /// About 200 bytes of JSON.
    pub const SMALL: Size = Size { details: 1, detail_bytes: 32, batch_items: BATCH_ITEMS };
    /// About 1 KB.
    pub const MEDIUM: Size = Size { details: 10, detail_bytes: 72, batch_items: BATCH_ITEMS };
    /// About 100 KB.
    pub const LARGE: Size = Size { details: 10, detail_bytes: 10_000, batch_items: 10 };
}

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

    /// Ten items share one, however many there are, and none of them is in another's batch.
    pub fn bucket(self) -> u64 {
        self.0 / 1_000 * 100 + self.0 % 100
    }

    /// The numbers of the items in this one's bucket.
    pub fn bucket_mates(self) -> impl Iterator<Item = u64> {
        (self.0 / 1_000 * 1_000 + self.0 % 100..).step_by(100).take(10)
    }

    pub fn category(self) -> &'static str {
        CATEGORIES[self.draw(2, CATEGORIES.len() as u64) as usize]
    }

    /// Sums of these are exact, in any order.
    pub fn cost(self) -> f64 {
        self.draw(3, 1_000_000) as f64 + 0.5
    }

    pub fn detail(self, index: usize, size: Size) -> &'static str {
        let start = self.draw(10 + index as u64, TEXT_BYTES as u64) as usize;
        &TEXT[start..start + size.detail_bytes]
    }

    /// Every field but the id. `counter` is the item's number.
    pub fn fields(self, size: Size) -> impl Iterator<Item = (&'static str, Field)> {
        let int = |value: u64| Field::Int(value as i32);
        [
            ("active", Field::Bool(self.draw(0, 2) == 0)),
            ("age", int(self.age())),
            ("batch", int(self.batch())),
            ("bucket", int(self.bucket())),
            ("category", Field::Text(self.category())),
            ("cost", Field::Float(self.cost())),
            ("counter", int(self.0)),
            ("depth1", int(self.draw(5, 100_000))),
            ("depth2", int(self.draw(6, 10_000_000))),
        ]
        .into_iter()
        .chain((0..size.details).map(move |index| (DETAILS[index], Field::Text(self.detail(index, size)))))
    }

    /// The fields as JSON members, without braces.
    pub fn write_json_fields(self, size: Size, out: &mut Vec<u8>) {
        for (name, field) in self.fields(size) {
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
