//! Writes a stream of items to a container, in chunks on several connections.
//!
//! Orrery takes a chunk as one request of JSON Lines. Any other server gets a request for each item. A chunk waits for
//! an earlier one that holds any of the same items, so that the last version in the stream is the one that stays.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use serde::Deserialize;

use super::{Container, Link, Method};
use crate::item::Item;

/// What becomes of an item that is already in the container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Existing {
    /// Put the new item in its place
    Replace,
    /// Leave it as it is
    Keep,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Tally {
    pub created: u64,
    pub replaced: u64,
    pub kept: u64,
}

impl Tally {
    pub fn total(self) -> u64 {
        self.created + self.replaced + self.kept
    }

    fn add(&mut self, other: Tally) {
        self.created += other.created;
        self.replaced += other.replaced;
        self.kept += other.kept;
    }
}

/// The first item that could not be written.
#[derive(Clone)]
pub struct Refusal {
    /// What the caller gave along with the item, such as its line.
    pub place: u64,
    pub id: String,
    pub cause: String,
}

struct Pace {
    chunk_items: usize,
    chunk_bytes: usize,
    connections: usize,
}

const BY_LINES: Pace = Pace { chunk_items: 2_000, chunk_bytes: 1 << 20, connections: 4 };
const BY_ITEMS: Pace = Pace { chunk_items: 25, chunk_bytes: 1 << 20, connections: 16 };

struct Destination {
    container: Container,
    docs: Link,
    existing: Existing,
    takes_lines: bool,
}

#[derive(Default)]
struct Chunk {
    /// JSON Lines.
    text: String,
    /// Where each line starts, and the place of its item.
    lines: Vec<(usize, u64)>,
}

type Identities = foldhash::HashSet<u64>;
/// What was written of a chunk, and why not the rest.
type Outcome = (Tally, Option<Refusal>);

pub struct Loader {
    destination: Arc<Destination>,
    chunk: Chunk,
    identities: Identities,
    running: VecDeque<(Identities, JoinHandle<Outcome>)>,
    refusal: Option<Refusal>,
    pub tally: Tally,
    /// How many items from the start of the stream are all known to be written.
    pub unbroken: u64,
}

impl Loader {
    pub fn new(container: &Container, existing: Existing) -> Loader {
        let (docs, takes_lines) = (container.link.feed("docs"), container.client.orrery().is_some());
        Loader {
            destination: Arc::new(Destination { container: container.clone(), docs, existing, takes_lines }),
            chunk: Chunk::default(),
            identities: Identities::default(),
            running: VecDeque::new(),
            refusal: None,
            tally: Tally::default(),
            unbroken: 0,
        }
    }

    fn pace(&self) -> &'static Pace {
        if self.destination.takes_lines { &BY_LINES } else { &BY_ITEMS }
    }

    /// Says whether to go on. If not, [`Loader::flush`] tells why.
    pub fn push(&mut self, place: u64, item: &Item<'_>) -> bool {
        if self.chunk.text.len() + item.text.len() > self.pace().chunk_bytes
            || self.chunk.lines.len() >= self.pace().chunk_items
        {
            self.dispatch();
        }
        self.identities.insert(self.destination.container.identity(item));
        self.chunk.lines.push((self.chunk.text.len(), place));
        // In JSON, a line end and the indentation after it are never part of a value.
        item.text.split('\n').for_each(|line| self.chunk.text.push_str(line.trim_ascii()));
        self.chunk.text.push('\n');
        self.refusal.is_none()
    }

    /// Waits until all that was pushed is written.
    pub fn flush(&mut self) -> Result<(), Refusal> {
        self.dispatch();
        while !self.running.is_empty() {
            self.await_oldest();
        }
        self.refusal.clone().map_or(Ok(()), Err)
    }

    fn dispatch(&mut self) {
        let (chunk, identities) = (std::mem::take(&mut self.chunk), std::mem::take(&mut self.identities));
        while self.running.len() >= self.pace().connections
            || self.running.iter().any(|(earlier, _)| !earlier.is_disjoint(&identities))
        {
            self.await_oldest();
        }
        if self.refusal.is_none() && !chunk.lines.is_empty() {
            self.chunk.text.reserve(chunk.text.len());
            self.identities.reserve(identities.len());
            let destination = self.destination.clone();
            self.running.push_back((identities, std::thread::spawn(move || destination.write(&chunk))));
        }
    }

    fn await_oldest(&mut self) {
        let Some((_, writing)) = self.running.pop_front() else { return };
        let (tally, refusal) = writing.join().expect("writing a chunk does not panic");
        self.tally.add(tally);
        if self.refusal.is_none() {
            self.unbroken += tally.total();
            self.refusal = refusal;
        }
    }
}

impl Chunk {
    fn slice(&self, first: usize, count: usize) -> &str {
        &self.text[self.lines[first].0..self.lines.get(first + count).map_or(self.text.len(), |(start, _)| *start)]
    }
}

impl Destination {
    /// Writes the items in their order, up to the first that fails.
    fn write(&self, chunk: &Chunk) -> Outcome {
        let (mut tally, mut at_once) = (Tally::default(), chunk.lines.len());
        while let Some((_, place)) = chunk.lines.get(tally.total() as usize) {
            let next = tally.total() as usize;
            let outcome = match self.takes_lines {
                true => self.write_lines(chunk.slice(next, at_once)),
                false => self.write_item(chunk.slice(next, 1)),
            };
            match outcome {
                Ok(done) => {
                    tally.add(done);
                    // A server that throttles takes only a few at a time.
                    at_once = 2 * done.total() as usize;
                }
                Err(cause) => {
                    let id = Item::parse(chunk.slice(next, 1)).ok().and_then(|item| item.get("id"));
                    return (tally, Some(Refusal { place: *place, id: id.unwrap_or_default().into(), cause }));
                }
            }
        }
        (tally, None)
    }

    /// The server writes as many of the first lines as it can. It refuses the request only for the very first.
    fn write_lines(&self, lines: &str) -> crate::Result<Tally> {
        let done: Tally = self.post(("content-type", "application/x-ndjson"), lines)?.accepted()?.json()?;
        if done.total() > 0 { Ok(done) } else { Err("the server wrote nothing, and gave no reason".into()) }
    }

    fn write_item(&self, text: &str) -> crate::Result<Tally> {
        let key = self.container.key_header(&Item::parse(text)?);
        let reply = self.post(("x-ms-documentdb-partitionkey", &key), text.trim_end())?;
        match reply.status {
            201 => Ok(Tally { created: 1, ..Tally::default() }),
            // A clash of unique keys has the same status, but is a refusal.
            409 if self.existing == Existing::Keep && !reply.refusal().contains("Unique index") => {
                Ok(Tally { kept: 1, ..Tally::default() })
            }
            _ => reply.accepted().map(|_| Tally { replaced: 1, ..Tally::default() }),
        }
    }

    fn post(&self, header: (&'static str, &str), body: &str) -> crate::Result<super::Reply> {
        let mut headers = vec![header, ("prefer", "return=minimal")];
        headers.extend((self.existing == Existing::Replace).then_some(("x-ms-documentdb-is-upsert", "true")));
        self.container.client.send(Method::POST, &self.docs, &headers, body.as_bytes())
    }
}
