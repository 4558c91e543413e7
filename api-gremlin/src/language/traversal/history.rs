//! Where a traverser has been, as a list that its descendants share.
//!
//! There are two kinds of entry. `as('a')` adds a *mark*: the label and the current object. Leaving an object adds a
//! *visit*, but only in a traversal that reads whole paths. The current object has no visit yet, so a hop to a
//! thousand neighbours allocates one entry, not a thousand. `V(1).as('a').out().as('b')` leaves, oldest first:
//!
//! ```text
//! mark(a, v[1])   visit(v[1])   mark(b, v[2])
//! ```

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::Held;
use crate::object::{Object, Path, Text, Token};

#[derive(Clone, Debug, Default)]
pub struct History(Option<Rc<Entry>>);

#[derive(Debug)]
struct Entry {
    /// Absent for a visit.
    label: Option<Rc<str>>,
    object: Object,
    earlier: History,
    _held: Held,
}

impl History {
    pub fn push(&mut self, label: Option<Rc<str>>, object: Object) {
        // A collection is counted where it is made; a path of many steps may share it many times.
        let _held = Held::new(size_of::<Entry>() as u64 + object.as_str().map_or(0, |text| text.len() as u64));
        self.0 = Some(Rc::new(Entry { label, object, earlier: std::mem::take(self), _held }));
    }

    fn newest_first(&self) -> impl Iterator<Item = &Entry> {
        std::iter::successors(self.0.as_deref(), |entry| entry.earlier.0.as_deref())
    }

    /// The objects that have been left, newest first.
    pub fn visits(&self) -> impl Iterator<Item = &Object> {
        self.newest_first().filter(|entry| entry.label.is_none()).map(|entry| &entry.object)
    }

    /// The objects marked with `label`, newest first.
    pub fn marked(&self, label: &str) -> impl Iterator<Item = &Object> {
        self.newest_first().filter(move |entry| entry.label.as_deref() == Some(label)).map(|entry| &entry.object)
    }

    /// What `select(pop, label)` finds here.
    pub fn select(&self, pop: Token, label: &str) -> Option<Object> {
        let mut marked = self.marked(label);
        match pop {
            Token::Last => marked.next().cloned(),
            Token::First => marked.last().cloned(),
            _ => {
                let mut all: Vec<Object> = marked.cloned().collect();
                all.reverse();
                if all.is_empty() || (all.len() == 1 && pop == Token::Mixed) { all.pop() } else { Some(all.into()) }
            }
        }
    }

    /// The path that ends at `current`.
    pub fn path(&self, current: &Object) -> Path {
        let mut path = Path { objects: vec![current.clone()], labels: vec![Vec::new()] };
        for entry in self.newest_first() {
            match (&entry.label, path.labels.last_mut()) {
                (Some(label), Some(labels)) => {
                    labels.retain(|known| **known != **label);
                    labels.insert(0, Text::new(label));
                }
                _ => {
                    path.objects.push(entry.object.clone());
                    path.labels.push(Vec::new());
                }
            }
        }
        path.objects.reverse();
        path.labels.reverse();
        path
    }

    fn address(&self) -> *const Entry {
        self.0.as_ref().map_or(std::ptr::null(), Rc::as_ptr)
    }
}

/// Histories count as equal only when they are one list. That is enough to merge traversers, and it costs nothing.
impl PartialEq for History {
    fn eq(&self, other: &History) -> bool {
        self.address() == other.address()
    }
}

impl Hash for History {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

/// Unlinks in a loop, because a long path would overflow the stack if each entry dropped the next.
impl Drop for Entry {
    fn drop(&mut self) {
        while let Some(mut earlier) = self.earlier.0.take().and_then(Rc::into_inner) {
            self.earlier.0 = earlier.earlier.0.take();
        }
    }
}
