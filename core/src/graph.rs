//! Edges. In a container that is a graph, an item with the fields below is an edge, and every other item a vertex.
//!
//! An edge lives in the partition of the vertex that it leaves. When it is written its ends are looked up, and their
//! numbers stored with it. From those it has two entries, `index id | vertex | direction | edge`, whose value is the
//! other vertex and the label. So a walk reads numbers only, and fetches neither edges nor vertices.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::bytes::take_u64;
use crate::catalog::{Container, GraphState};
use crate::engine::Scan;
use crate::identity::text_to_id;
use crate::index::{BY_VERTEX, Entries, Entry, IndexId};
use crate::query::{Position, Query};
use crate::value::{RecordRef, ValueRef};
use crate::{Budget, ByteRange, Error, Item, Key, Result, Store};

/// `true` in an edge.
pub const IS_EDGE: &str = "_isEdge";
/// The id of the vertex that the edge leaves: the id itself, or its text.
pub const SOURCE_ID: &str = "_vertexId";
/// The id of the vertex that the edge enters.
pub const SINK_ID: &str = "_sink";
/// The partition key of that vertex: its value, or a sequence of them if the key has several paths.
pub const SINK_PARTITION: &str = "_sinkPartition";
pub const LABEL: &str = "label";

const OUTGOING: u8 = 0;
const INCOMING: u8 = 1;
const LINKING_BATCH_ITEMS: usize = 500;

/// The edges of one vertex, each list in insertion order. A loop is in both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Adjacency {
    pub outgoing: Vec<Link>,
    pub incoming: Vec<Link>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub edge: u64,
    /// The other end.
    pub vertex: u64,
    /// Neighbouring links with one label share it, so comparing pointers first pays.
    pub label: Arc<str>,
}

impl Adjacency {
    pub(crate) fn keys(vertex: u64) -> ByteRange {
        ByteRange::prefix(&[&BY_VERTEX.to_be_bytes()[..], &vertex.to_be_bytes()].concat())
    }

    pub(crate) fn read(entries: Scan<Entry>) -> Result<Adjacency> {
        let mut adjacency = Adjacency::default();
        let mut labels = SmallVec::<[Arc<str>; 4]>::new();
        for entry in entries {
            let entry = entry?;
            let damaged = || Error::Corrupt("an adjacency entry is malformed".into());
            let mut key = entry.key.get(size_of::<IndexId>() + size_of::<u64>()..).ok_or_else(damaged)?;
            let direction = *key.split_off_first().ok_or_else(damaged)?;
            let mut value = &*entry.value;
            let (edge, vertex) = take_u64(&mut key).zip(take_u64(&mut value)).ok_or_else(damaged)?;
            let label = match labels.iter().rev().take(8).find(|label| label.as_bytes() == value) {
                Some(label) => label.clone(),
                None => {
                    labels.push(str::from_utf8(value).map_err(|_| damaged())?.into());
                    labels[labels.len() - 1].clone()
                }
            };
            let links = if direction == OUTGOING { &mut adjacency.outgoing } else { &mut adjacency.incoming };
            links.push(Link { edge, vertex, label });
        }
        Ok(adjacency)
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.outgoing.iter().chain(&self.incoming)
    }

    pub fn size_bytes(&self) -> usize {
        (self.outgoing.capacity() + self.incoming.capacity()) * size_of::<Link>()
    }
}

pub(crate) fn push_entries(item: &Item, entries: &mut Entries) {
    let Some((from, to)) = item.ends() else { return };
    let label = item.body().get(LABEL).and_then(ValueRef::as_str).unwrap_or_default();
    for (vertex, direction, other) in [(from, OUTGOING, to), (to, INCOMING, from)] {
        let key = [&BY_VERTEX.to_be_bytes()[..], &vertex.to_be_bytes(), &[direction], item.order_key()].concat();
        entries.push(&key, Some(&[&other.to_be_bytes(), label.as_bytes()].concat()));
    }
}

fn has_edge_form(body: RecordRef<'_>) -> bool {
    body.get(IS_EDGE) == Some(ValueRef::Bool(true))
}

/// The keys of the vertices that a body leaves and enters, if it is an edge.
pub(crate) fn end_keys(container: &Container, body: RecordRef<'_>) -> Result<Option<[Key; 2]>> {
    if container.graph == GraphState::Off || !has_edge_form(body) {
        return Ok(None);
    }
    let key = |field: &str, partition: &dyn Fn(usize) -> Option<_>| {
        let id = body.get(field).ok_or_else(|| missing_end(format!("the edge has no '{field}'")))?;
        let id = id.as_str().map_or_else(|| id.to_value(), text_to_id);
        let paths = container.partition_key.iter().enumerate();
        let values: SmallVec<[_; 3]> =
            paths.map(|(at, path)| if path.is_id() { Some(id.view()) } else { partition(at) }).collect();
        container.key(&values, id.view())
    };
    let source = key(SOURCE_ID, &|at| container.partition_key[at].get(body))?;
    let sink = key(SINK_ID, &|at| match body.get(SINK_PARTITION)? {
        ValueRef::Sequence(values) => values.get(at),
        value => Some(value),
    })?;
    Ok(Some([source, sink]))
}

pub(crate) fn missing_end(reason: String) -> Error {
    Error::RuleViolation { rule: "an edge needs its ends".into(), reason }
}

impl Store {
    /// Makes the container a graph, and links the items that already have the form of an edge. One whose ends do not
    /// exist stays a plain item.
    pub async fn make_graph(&self, budget: &Budget, container: &Container) -> Result<Arc<Container>> {
        let container = self.raise_graph_state(budget, container, GraphState::Linking).await?;
        let mut position = (container.graph != GraphState::On).then(Position::default);
        while let Some(from) = position {
            let batch = self.transact(budget, |transaction| {
                let mut items = transaction.query(&container, &Query::default(), &from)?.items;
                for item in items.by_ref().take(LINKING_BATCH_ITEMS) {
                    let item = item?;
                    if item.ends().is_none() && has_edge_form(item.body()) {
                        match transaction.put(&container, item.body()) {
                            Ok(_) | Err(Error::RuleViolation { .. } | Error::Invalid(_)) => {}
                            Err(error) => return Err(error),
                        }
                    }
                }
                items.continuation()
            });
            position = batch.await?;
        }
        self.raise_graph_state(budget, &container, GraphState::On).await
    }

    async fn raise_graph_state(
        &self,
        budget: &Budget,
        container: &Container,
        state: GraphState,
    ) -> Result<Arc<Container>> {
        self.alter(budget, |catalog| match catalog.current(container)?.clone() {
            current if current.graph == state || current.graph == GraphState::On => Ok(current),
            _ => catalog.alter_container(container, |container| {
                container.graph = state;
                Ok(())
            }),
        })
        .await
    }
}
