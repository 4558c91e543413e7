use std::ops::Bound;

use crate::ByteRange;
use crate::value::{Class, ClassOrder, Path, Value, ordered};

/// What an adapter tells the core of its filter, so that it can choose an index. It must hold for every item that the
/// filter accepts, and may hold for more: the adapter still filters.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Condition {
    #[default]
    Always,
    /// Something that the path reaches (see [`Path::reach`]) lies in one of the intervals.
    /// For the id's path, give real ids rather than their text.
    Within(Path, Vec<Interval>),
    /// One of the item's terms in the computed index of this name lies in one of the intervals.
    Terms(String, Vec<Interval>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// Values of one class.
#[derive(Clone, Debug, PartialEq)]
pub enum Interval {
    Equal(Value),
    Missing,
    /// Within the class of its bounds.
    Range(Bound<Value>, Bound<Value>),
    /// The strings that start so.
    Prefix(String),
    Class(Class),
}

impl Condition {
    pub fn equal(path: Path, value: impl Into<Value>) -> Condition {
        Condition::Within(path, vec![Interval::Equal(value.into())])
    }

    pub fn range(path: Path, low: Bound<Value>, high: Bound<Value>) -> Condition {
        Condition::Within(path, vec![Interval::Range(low, high)])
    }

    pub fn all(conditions: impl IntoIterator<Item = Condition>) -> Condition {
        let mut parts: Vec<_> = conditions.into_iter().filter(|part| *part != Condition::Always).collect();
        if parts.len() > 1 { Condition::All(parts) } else { parts.pop().unwrap_or_default() }
    }

    /// Joins the alternatives on one path, so that they can serve as a key or as one field of a compound index.
    pub fn any(conditions: impl IntoIterator<Item = Condition>) -> Condition {
        let mut parts = Vec::new();
        for condition in conditions {
            match (condition, parts.last_mut()) {
                (Condition::Always, _) => return Condition::Always,
                (Condition::Within(path, more), Some(Condition::Within(last, intervals))) if path == *last => {
                    intervals.extend(more)
                }
                (Condition::Any(more), _) => parts.extend(more),
                (condition, _) => parts.push(condition),
            }
        }
        if parts.len() == 1 { parts.remove(0) } else { Condition::Any(parts) }
    }

    /// The conditions that must all hold, none of them an `All`.
    pub(super) fn conjuncts<'a>(&'a self, found: &mut Vec<&'a Condition>) {
        match self {
            Condition::Always => {}
            Condition::All(parts) => parts.iter().for_each(|part| part.conjuncts(found)),
            other => found.push(other),
        }
    }
}

impl Interval {
    /// Nothing for a range without bounds.
    pub(super) fn class(&self) -> Option<Class> {
        use Bound::{Excluded, Included};
        match self {
            Interval::Equal(value)
            | Interval::Range(Included(value) | Excluded(value), _)
            | Interval::Range(_, Included(value) | Excluded(value)) => Some(value.view().class()),
            Interval::Missing => Some(Class::Missing),
            Interval::Prefix(_) => Some(Class::String),
            Interval::Class(class) => Some(*class),
            Interval::Range(..) => None,
        }
    }

    pub(super) fn span(&self, classes: &ClassOrder, descending: bool) -> Span {
        let whole_class = || self.class().map(|class| classes.rank(class)).into_iter().collect::<Vec<u8>>();
        let term = |value: &Value| {
            let mut term = Vec::new();
            ordered::write(value.view(), classes, &mut term);
            term
        };
        let end = |bound: &Bound<Value>| match bound {
            Bound::Included(value) => (term(value), true),
            Bound::Excluded(value) => (term(value), false),
            Bound::Unbounded => (whole_class(), true),
        };
        let both = |prefix: Vec<u8>| [(prefix.clone(), true), (prefix, true)];
        let mut ends = match self {
            Interval::Equal(value) => both(term(value)),
            Interval::Missing | Interval::Class(_) => both(whole_class()),
            Interval::Range(low, high) => [end(low), end(high)],
            Interval::Prefix(text) => {
                let mut prefix = whole_class();
                ordered::write_unterminated(text.as_bytes(), &mut prefix);
                both(prefix)
            }
        };
        if descending {
            ends.reverse();
            ends.iter_mut().for_each(|(prefix, _)| ordered::invert(prefix));
        }
        let [(low, with_low), (high, with_high)] = ends;
        let terms = ByteRange::from_prefix(&low, with_low).intersect(&ByteRange::to_prefix(&high, with_high));
        Span { terms, is_point: matches!(self, Interval::Equal(_) | Interval::Missing) }
    }
}

/// A range of terms. A point's range starts with its one term.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub terms: ByteRange,
    pub is_point: bool,
}

impl Span {
    pub const ALL: Span = Span { terms: ByteRange::ALL, is_point: false };

    pub fn point(term: &[u8]) -> Span {
        Span { terms: ByteRange::prefix(term), is_point: true }
    }

    /// Sorted, without empty or overlapping spans.
    pub fn tidy(mut spans: Vec<Span>) -> Vec<Span> {
        spans.retain(|span| !span.terms.is_empty());
        spans.sort_by(|a, b| a.terms.start.cmp(&b.terms.start));
        spans.dedup_by(|next, kept| {
            let overlaps = kept.terms.contains(&next.terms.start);
            if overlaps {
                kept.is_point &= next.is_point;
                kept.terms.end = kept.terms.end.take().zip(next.terms.end.take()).map(|(a, b)| a.max(b));
            }
            overlaps
        });
        spans
    }

    /// Of two tidy lists.
    pub fn intersect(left: &[Span], right: &[Span]) -> Vec<Span> {
        let mut shared = Vec::new();
        let (mut left, mut right) = (left.iter().peekable(), right.iter().peekable());
        while let Some((a, b)) = left.peek().zip(right.peek()) {
            shared.push(Span { terms: a.terms.clone().intersect(&b.terms), is_point: a.is_point || b.is_point });
            let left_ends_first = a.terms.end.is_some() && (b.terms.end.is_none() || a.terms.end <= b.terms.end);
            if left_ends_first {
                left.next()
            } else {
                right.next()
            };
        }
        Span::tidy(shared)
    }

    /// Whether a tidy list holds the term.
    pub fn hold(spans: &[Span], term: &[u8]) -> bool {
        let after = spans.partition_point(|span| span.terms.start.as_slice() <= term);
        after > 0 && spans[after - 1].terms.contains(term)
    }
}
