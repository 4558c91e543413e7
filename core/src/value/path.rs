use std::fmt;

use serde::{Deserialize, Serialize};

use super::{RecordRef, ValueRef};

/// Stored field names, leading from a body to a value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Path(pub Vec<String>);

impl Path {
    pub fn new<S: Into<String>>(steps: impl IntoIterator<Item = S>) -> Path {
        Path(steps.into_iter().map(Into::into).collect())
    }

    /// A top-level field.
    pub fn field(name: &str) -> Path {
        Path::new([name])
    }

    /// The path of an item's id.
    pub fn id() -> Path {
        Path::field(crate::identity::ID)
    }

    pub fn is_id(&self) -> bool {
        self.0 == [crate::identity::ID]
    }

    /// The value at the path, through records only.
    pub fn get<'a>(&self, body: RecordRef<'a>) -> Option<ValueRef<'a>> {
        self.0.iter().try_fold(ValueRef::Record(body), |value, step| value.get(step))
    }

    /// Visits what the path *reaches*, which is what indexes hold and conditions test.
    ///
    /// A step into a sequence is taken in each record in it, and a step of digits also picks that position. A
    /// sequence at the end stands for its elements. A branch that ends early, or in an empty sequence, reaches `None`.
    /// Returns whether any sequence was met.
    pub fn reach<'a>(&self, body: RecordRef<'a>, visit: &mut impl FnMut(Option<ValueRef<'a>>)) -> bool {
        reach(Some(ValueRef::Record(body)), &self.0, visit)
    }
}

fn reach<'a>(value: Option<ValueRef<'a>>, steps: &[String], visit: &mut impl FnMut(Option<ValueRef<'a>>)) -> bool {
    match (value, steps) {
        (Some(ValueRef::Sequence(sequence)), []) if !sequence.is_empty() => {
            sequence.iter().for_each(|element| visit(Some(element)));
        }
        (Some(ValueRef::Sequence(_)), []) => visit(None),
        (Some(ValueRef::Sequence(sequence)), [step, rest @ ..]) => {
            let position = step.parse::<usize>().ok();
            let mut reached = false;
            for (at, element) in sequence.iter().enumerate() {
                if position == Some(at) {
                    reach(Some(element), rest, visit);
                    reached = true;
                }
                if let ValueRef::Record(record) = element {
                    reach(record.get(step), rest, visit);
                    reached = true;
                }
            }
            if !reached {
                visit(None);
            }
        }
        (Some(value), [step, rest @ ..]) => return reach(value.get(step), rest, visit),
        (value, _) => {
            visit(value);
            return false;
        }
    }
    true
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_id() {
            return formatter.write_str("/id");
        }
        self.0.iter().try_for_each(|step| write!(formatter, "/{step}"))
    }
}
