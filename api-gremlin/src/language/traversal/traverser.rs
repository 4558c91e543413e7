//! Traversers, and the two ways in which they wait.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;

use super::history::History;
use super::{Context, Held, combine};
use crate::error::{Error, Result};
use crate::object::{Object, Text};

/// An object on its way through a traversal.
#[derive(Clone, Debug)]
pub struct Traverser {
    pub object: Object,
    /// How many equal traversers this one stands for. It saturates, which matters only once it is [`counted`].
    pub bulk: u64,
    pub history: History,
    pub sack: Option<Rc<Object>>,
    /// Completed rounds of the innermost `repeat`.
    pub loops: u32,
    /// Only for loops that are named or nested.
    pub frames: Option<Rc<LoopFrame>>,
    /// True for the traverser that sets a traversal going. It has no object, and leaves no trace in a path.
    pub is_origin: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct LoopFrame {
    name: Option<Text>,
    outer_loops: u32,
    outer: Option<Rc<LoopFrame>>,
}

impl Traverser {
    pub fn new(object: Object, sack: Option<Rc<Object>>) -> Traverser {
        Traverser { object, bulk: 1, history: History::default(), sack, loops: 0, frames: None, is_origin: false }
    }

    /// Leaves the current object, to be the parent of [`Traverser::child`]ren.
    #[inline]
    pub fn depart(&mut self, cx: &Context) {
        let left = std::mem::take(&mut self.object);
        if !std::mem::take(&mut self.is_origin) && cx.tracks_paths {
            self.history.push(None, left);
        }
    }

    #[inline]
    pub fn child(&self, object: Object) -> Traverser {
        Traverser {
            object,
            history: self.history.clone(),
            sack: self.sack.clone(),
            frames: self.frames.clone(),
            ..*self
        }
    }

    #[inline]
    pub fn moved_to(mut self, object: Object, cx: &Context) -> Traverser {
        self.depart(cx);
        self.object = object;
        self
    }

    /// A copy that stands for one traverser, as a child traversal starts with.
    pub fn single(&self) -> Traverser {
        Traverser { bulk: 1, ..self.clone() }
    }

    pub fn multiply_bulk(&mut self, factor: u64) {
        self.bulk = self.bulk.saturating_mul(factor);
    }

    pub fn enter_framed_loop(&mut self, name: Option<Text>) {
        let outer_loops = std::mem::take(&mut self.loops);
        self.frames = Some(Rc::new(LoopFrame { name, outer_loops, outer: self.frames.take() }));
    }

    pub fn leave_loop(&mut self) {
        (self.loops, self.frames) =
            self.frames.take().map_or((0, None), |frame| (frame.outer_loops, frame.outer.clone()));
    }

    /// Completed rounds of the enclosing loop that has this name.
    pub fn loops_of(&self, name: &str) -> Option<u32> {
        let (mut loops, mut frame) = (self.loops, self.frames.as_deref()?);
        while frame.name.as_deref() != Some(name) {
            (loops, frame) = (frame.outer_loops, frame.outer.as_deref()?);
        }
        Some(loops)
    }

    /// Whether the two differ in nothing but their object, bulk and sack.
    pub fn has_same_past(&self, other: &Traverser) -> bool {
        self.history == other.history && self.loops == other.loops && self.frames == other.frames
    }

    #[inline]
    pub fn size_bytes(&self) -> u64 {
        (size_of::<Traverser>() as u64).saturating_add(self.object.extent().bytes)
    }
}

/// Checks a bulk that becomes part of a result, where it has to fit a Java long.
pub fn counted(bulk: u64) -> Result<u64> {
    i64::try_from(bulk)
        .map(|_| bulk)
        .map_err(|_| Error::runtime("The traversal has more traversers than a long can count"))
}

/// Traversers that wait in line.
#[derive(Debug, Default)]
pub struct Queue {
    waiting: VecDeque<Traverser>,
    held: Held,
}

impl Queue {
    #[inline]
    pub fn push(&mut self, traverser: Traverser) {
        self.held.add(traverser.size_bytes());
        self.waiting.push_back(traverser);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Traverser> {
        self.waiting.pop_front().inspect(|traverser| self.held.remove(traverser.size_bytes()))
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn clear(&mut self) {
        self.waiting.clear();
        self.held.clear();
    }

    pub fn as_mut_slice(&mut self) -> &mut [Traverser] {
        self.waiting.make_contiguous()
    }
}

impl FromIterator<Traverser> for Queue {
    fn from_iter<I: IntoIterator<Item = Traverser>>(traversers: I) -> Queue {
        let mut queue = Queue::default();
        traversers.into_iter().for_each(|traverser| queue.push(traverser));
        queue
    }
}

/// Gathers traversers, merging those that are equal into one of greater bulk.
#[derive(Debug, Default)]
pub struct Batch {
    queue: Queue,
    /// The position of the first traverser with each hash. Two that merely collide stay apart, which is harmless.
    positions: HashMap<u64, usize>,
}

impl Batch {
    pub fn add(&mut self, traverser: Traverser, cx: &Context) -> Result<()> {
        // A write has to happen once for each traverser.
        let may_merge =
            !cx.tracks_paths && if traverser.sack.is_some() { cx.merge_sacks.is_some() } else { !cx.writes };
        // An edge's handle remembers how it was walked, which its equality leaves out.
        if may_merge && !matches!(traverser.object, Object::Edge(_)) {
            let hash = self.positions.hasher().hash_one((&traverser.object, &traverser.history, traverser.loops));
            match self.positions.entry(hash) {
                Entry::Vacant(vacant) => drop(vacant.insert(self.queue.len())),
                Entry::Occupied(position) => {
                    let twin = &mut self.queue.waiting[*position.get()];
                    if twin.object == traverser.object && twin.has_same_past(&traverser) {
                        return merge(twin, &traverser, cx);
                    }
                }
            }
        }
        self.queue.push(traverser);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Empties the batch.
    pub fn take(&mut self) -> Queue {
        self.positions.clear();
        std::mem::take(&mut self.queue)
    }
}

fn merge(kept: &mut Traverser, twin: &Traverser, cx: &Context) -> Result<()> {
    if cx.keeps_bulk {
        kept.bulk = kept.bulk.saturating_add(twin.bulk);
    }
    if let (Some(operator), Some(sack), Some(other)) = (cx.merge_sacks, &kept.sack, &twin.sack) {
        kept.sack = Some(Rc::new(combine(operator, Object::clone(sack), other)?));
    }
    Ok(())
}
