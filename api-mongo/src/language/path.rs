//! Dotted field paths, such as `address.city` or `tags.0`.

use std::fmt;

use orrery_core::value::{Record, Text, Value, ValueRef};
use smallvec::SmallVec;

use super::document::Root;
use crate::error::{Result, bail};
use crate::wire::decode::MAX_DEPTH;

/// Has at least one step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(pub SmallVec<[Text; 1]>);

impl FieldPath {
    /// A path in a filter or an update, where a step may be any text.
    pub fn new(dotted: &str) -> Result<FieldPath> {
        let steps: SmallVec<_> = dotted.split('.').take(MAX_DEPTH + 1).map(Text::from).collect();
        if steps.len() > MAX_DEPTH {
            bail!(Overflow, "FieldPath is too long");
        }
        Ok(FieldPath(steps))
    }

    /// A path in a projection, a sort or a pipeline, where steps are plain names.
    pub fn checked(dotted: &str) -> Result<FieldPath> {
        if dotted.is_empty() {
            bail!(40352, "FieldPath cannot be constructed with empty string");
        }
        if dotted.ends_with('.') {
            bail!(40353, "FieldPath must not end with a '.'.");
        }
        let path = FieldPath::new(dotted)?;
        path.0.iter().try_for_each(|step| check_name(step))?;
        Ok(path)
    }

    pub fn head(&self) -> &str {
        &self.0[0]
    }

    pub fn tail(&self) -> &[Text] {
        &self.0[1..]
    }

    pub fn is_id(&self) -> bool {
        self.0.as_slice() == ["_id"]
    }

    /// Whether one of the paths leads into the other, or they are the same.
    pub fn overlaps(&self, other: &FieldPath) -> bool {
        self.0.iter().zip(&other.0).all(|(left, right)| left == right)
    }

    /// The value at the path, through objects only.
    pub fn get<'a>(&self, root: Root<'a>) -> Option<ValueRef<'a>> {
        self.tail().iter().try_fold(root.get(self.head())?, |value, step| value.get(step))
    }

    /// Visits the values at the path, through arrays. An array at the end stands for its elements.
    pub fn for_each<'a>(&self, root: Root<'a>, visit: &mut impl FnMut(ValueRef<'a>)) {
        fn walk<'a>(value: Option<ValueRef<'a>>, steps: &[Text], visit: &mut impl FnMut(ValueRef<'a>)) {
            match (value, steps) {
                (None, _) => {}
                (Some(ValueRef::Sequence(elements)), []) => elements.iter().for_each(visit),
                (Some(value), []) => visit(value),
                (Some(ValueRef::Sequence(elements)), [step, rest @ ..]) => match position(step) {
                    Some(index) => walk(elements.get(index), rest, visit),
                    None => elements.iter().for_each(|element| walk(element.get(step), rest, visit)),
                },
                (Some(value), [step, rest @ ..]) => walk(value.get(step), rest, visit),
            }
        }
        walk(root.get(self.head()), self.tail(), visit);
    }

    /// Sets the value, and turns whatever is in the way into objects.
    pub fn set(&self, mut record: &mut Record, value: Value) {
        let (last, parents) = self.0.split_last().expect("a path has a step");
        for step in parents {
            if !matches!(record.get(step), Some(Value::Record(_))) {
                record.set(step, Record::new());
            }
            let Some(Value::Record(child)) = record.get_mut(step) else { unreachable!("it was just made an object") };
            record = child;
        }
        record.set(last, value);
    }

    /// The place of the value at the path, through objects only.
    pub fn get_mut<'a>(&self, record: &'a mut Record) -> Option<&'a mut Value> {
        self.parent_mut(record)?.get_mut(self.0.last()?)
    }

    /// Removes the value at the path, through objects only.
    pub fn remove(&self, record: &mut Record) -> Option<Value> {
        self.parent_mut(record)?.remove(self.0.last()?)
    }

    fn parent_mut<'a>(&self, record: &'a mut Record) -> Option<&'a mut Record> {
        self.0[..self.0.len() - 1].iter().try_fold(record, |record, step| match record.get_mut(step)? {
            Value::Record(child) => Some(child),
            _ => None,
        })
    }
}

/// The array position that a step spells.
pub fn position(step: &str) -> Option<usize> {
    let canonical = step.bytes().all(|byte| byte.is_ascii_digit()) && (step == "0" || !step.starts_with('0'));
    canonical.then(|| step.parse().ok())?
}

pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() {
        bail!(15998, "FieldPath field names may not be empty strings.");
    }
    if name.starts_with('$') && !is_reference_field(name) {
        bail!(16410, "FieldPath field names may not start with '$'. Consider using $getField or $setField.");
    }
    if name.contains('\0') {
        bail!(16411, "FieldPath field names may not contain '\\0'.");
    }
    if name.contains('.') {
        bail!(16412, "FieldPath field names may not contain '.'. Consider using $getField or $setField.");
    }
    Ok(())
}

/// The fields of a DBRef, which look like operators and are not.
pub fn is_reference_field(name: &str) -> bool {
    matches!(name, "$ref" | "$id" | "$db")
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.join("."))
    }
}
