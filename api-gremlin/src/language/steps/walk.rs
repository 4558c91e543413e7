//! Walking the graph. A hop reads only adjacency lists: no edge or vertex is fetched until a step looks inside it.

use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use orrery_core::graph::{Adjacency, Link};

use super::Built;
use crate::error::{Error, Result};
use crate::language::plan::{Builder, Hint, HopMode, Step};
use crate::language::traversal::{Context, Held, Operator, Traverser, Upstream, operators};
use crate::object::{Direction, EdgeHandle, Object, Text};

/// How many edges the first window of a merging hop takes in. Each later one takes four times as many, so a traversal
/// that ends early has gathered little, and a long one merges nearly everything.
const FIRST_WINDOW_LINKS: usize = 256;

/// Which edges of a vertex a step follows.
struct Route {
    direction: Direction,
    /// Any label will do if there are none.
    labels: Vec<Text>,
    /// The label that was tested last, and whether it passed. Neighbouring links mostly share theirs.
    tested: Option<(Arc<str>, bool)>,
}

impl Route {
    fn adjacency(object: &Object, cx: &mut Context) -> Result<(u64, Arc<Adjacency>)> {
        match object {
            Object::Vertex(vertex) => Ok((*vertex, cx.graph.adjacency(*vertex)?)),
            _ => Err(Error::wrong_input("A step such as out", "a vertex of the graph", object)),
        }
    }

    /// The outgoing and the incoming links that lie in this direction.
    fn sides<'a>(&self, adjacency: &'a Adjacency) -> [&'a [Link]; 2] {
        let side = |links: &'a [Link], opposite| if self.direction == opposite { &[] } else { links };
        [side(&adjacency.outgoing, Direction::In), side(&adjacency.incoming, Direction::Out)]
    }

    #[inline]
    fn follows(&mut self, link: &Link) -> bool {
        match &self.tested {
            _ if self.labels.is_empty() => true,
            Some((label, passes)) if Arc::ptr_eq(label, &link.label) => *passes,
            _ => self.tested.insert((link.label.clone(), self.labels.iter().any(|wanted| **wanted == *link.label))).1,
        }
    }

    /// Calls `arrive` with the far end of each edge, and returns how many links were looked at.
    #[inline]
    fn walk(&mut self, from: &Object, cx: &mut Context, mut arrive: impl FnMut(u64)) -> Result<usize> {
        let (_, adjacency) = Route::adjacency(from, cx)?;
        let sides = self.sides(&adjacency);
        for links in sides {
            links.iter().filter(|link| self.follows(link)).for_each(|link| arrive(link.vertex));
        }
        let links = sides[0].len() + sides[1].len();
        cx.tick(links as u64 / 8).map(|()| links)
    }
}

pub fn hop(_: &mut Builder, step: &Step) -> Built {
    let (direction, labels) = match (step.name.trim_end_matches('E'), step.args.as_slice()) {
        ("out", labels) => (Direction::Out, labels),
        ("in", labels) => (Direction::In, labels),
        ("both", labels) => (Direction::Both, labels),
        (_, [Object::Token(token), labels @ ..]) if let Some(direction) = Direction::of(*token) => (direction, labels),
        _ => return Err(step.unfit()),
    };
    let mut route = Route { direction, labels: step.names(labels)?, tested: None };
    let mode = if let Hint::Hop(mode) = step.hint { mode } else { HopMode::Each };
    match mode {
        HopMode::Count => operators::filter(move |traverser, cx| {
            let mut degree = 0;
            route.walk(&traverser.object, cx, |_| degree += 1)?;
            traverser.multiply_bulk(degree);
            Ok(degree > 0)
        }),
        HopMode::Merge => Ok(Box::new(MergingHop::new(route))),
        HopMode::Each | HopMode::Distinct => {
            let seen = (mode == HopMode::Distinct).then(HashSet::default);
            Ok(Box::new(Hop { route, gives_edges: step.name.ends_with('E'), seen, held: Held::default(), walk: None }))
        }
    }
}

/// Gives one traverser for each edge, as it is asked for.
struct Hop {
    route: Route,
    gives_edges: bool,
    /// Before a `dedup()`: the vertices already reached, for which no traverser need be made.
    seen: Option<HashSet<u64>>,
    held: Held,
    walk: Option<Walk>,
}

struct Walk {
    parent: Traverser,
    vertex: u64,
    adjacency: Arc<Adjacency>,
    /// For each side, how many links are done.
    done: [usize; 2],
}

impl Hop {
    #[inline]
    fn next_of_walk(&mut self) -> Option<Traverser> {
        let Walk { parent, vertex, adjacency, done } = self.walk.as_mut()?;
        for (side, (links, done)) in
            [Direction::Out, Direction::In].into_iter().zip(self.route.sides(adjacency).into_iter().zip(done))
        {
            for link in &links[*done..] {
                *done += 1;
                if !self.route.follows(link) || self.seen.as_mut().is_some_and(|seen| !seen.insert(link.vertex)) {
                    continue;
                }
                if self.seen.is_some() {
                    self.held.add(2 * size_of::<u64>() as u64);
                }
                return Some(parent.child(match self.gives_edges {
                    true => Object::Edge(EdgeHandle::walked(link.edge, side, *vertex, link.vertex)),
                    false => Object::Vertex(link.vertex),
                }));
            }
        }
        None
    }
}

impl Operator for Hop {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        loop {
            if let Some(traverser) = self.next_of_walk() {
                return Ok(Some(traverser));
            }
            if let Some(Walk { done, .. }) = self.walk.take() {
                cx.tick((done[0] + done[1]) as u64 / 8)?;
            }
            let Some(mut parent) = input.next(cx)? else { return Ok(None) };
            let (vertex, adjacency) = Route::adjacency(&parent.object, cx)?;
            parent.depart(cx);
            self.walk = Some(Walk { parent, vertex, adjacency, done: [0; 2] });
        }
    }

    fn reset(&mut self) {
        self.walk = None;
        self.seen.iter_mut().for_each(HashSet::clear);
        self.held.clear();
    }
}

/// Walks from many traversers at once, and gives one traverser for each vertex that they reach.
struct MergingHop {
    route: Route,
    window_links: usize,
    /// What all the traversers of this window have in common.
    parent: Option<Traverser>,
    /// A traverser with another past, which begins the next window.
    waiting: Option<Traverser>,
    bulks: IndexMap<u64, u64, RandomState>,
    given: usize,
    held: Held,
}

impl MergingHop {
    fn new(route: Route) -> MergingHop {
        let (bulks, held) = Default::default();
        MergingHop { route, window_links: FIRST_WINDOW_LINKS, parent: None, waiting: None, bulks, given: 0, held }
    }

    fn gather(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<()> {
        let mut links = 0;
        while links < self.window_links
            && let Some(traverser) = if self.waiting.is_some() { self.waiting.take() } else { input.next(cx)? }
        {
            if self.parent.as_ref().is_some_and(|parent| !parent.has_same_past(&traverser)) {
                self.waiting = Some(traverser);
                return Ok(());
            }
            let known = self.bulks.len();
            links += self.route.walk(&traverser.object, cx, |vertex| {
                let bulk = self.bulks.entry(vertex).or_default();
                *bulk = bulk.saturating_add(traverser.bulk);
            })?;
            self.held.add(((self.bulks.len() - known) * 4 * size_of::<u64>()) as u64);
            self.parent.get_or_insert(traverser);
        }
        self.window_links = self.window_links.saturating_mul(4);
        Ok(())
    }

    fn clear_window(&mut self) {
        (self.parent, self.given) = (None, 0);
        self.bulks.clear();
        self.held.clear();
    }
}

impl Operator for MergingHop {
    fn next(&mut self, input: &mut Upstream, cx: &mut Context) -> Result<Option<Traverser>> {
        loop {
            if let Some(((vertex, bulk), parent)) = self.bulks.get_index(self.given).zip(self.parent.as_ref()) {
                self.given += 1;
                return Ok(Some(Traverser { bulk: *bulk, ..parent.child(Object::Vertex(*vertex)) }));
            }
            self.clear_window();
            self.gather(input, cx)?;
            if self.parent.is_none() {
                return Ok(None);
            }
        }
    }

    fn reset(&mut self) {
        self.clear_window();
        (self.waiting, self.window_links) = (None, FIRST_WINDOW_LINKS);
    }
}

pub fn edge_end(_: &mut Builder, step: &Step) -> Built {
    let end = match (step.name.as_str(), step.args.as_slice()) {
        ("outV", []) => Some(Direction::Out),
        ("inV", []) => Some(Direction::In),
        ("bothV", []) => Some(Direction::Both),
        ("otherV", []) => None,
        ("toV", [Object::Token(token)]) => Some(Direction::of(*token).ok_or_else(|| step.unfit())?),
        _ => return Err(step.unfit()),
    };
    let edge_of = |traverser: &Traverser| match traverser.object {
        Object::Edge(edge) => Ok(edge),
        _ => Err(Error::wrong_input("A step such as inV", "an edge of the graph", &traverser.object)),
    };
    if end == Some(Direction::Both) {
        return operators::flat_map(move |traverser, _, vertices| {
            edge_of(traverser).map(|edge| vertices.extend([edge.out_vertex, edge.in_vertex].map(Object::Vertex)))
        });
    }
    operators::map(move |traverser, _| {
        let edge = edge_of(traverser)?;
        Ok(Some(Object::Vertex(match (end, edge.walked) {
            (Some(Direction::Out), _) | (None, Direction::In) => edge.out_vertex,
            (Some(_), _) | (None, Direction::Out) => edge.in_vertex,
            (None, Direction::Both) => {
                return Err(Error::runtime("otherV() needs an edge that was reached from a vertex"));
            }
        })))
    })
}
