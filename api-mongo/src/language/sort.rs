//! Sort specifications, such as `{age: -1, name: 1}`.

use orrery_core::value::ordered::invert;
use orrery_core::value::{Record, Text, Value, ValueRef};
use smallvec::SmallVec;

use super::collation::Collation;
use super::document::{Document, Documents};
use super::path::{FieldPath, position};
use super::types::{AsBson, Bson};
use crate::error::{Result, bail};

const MAX_KEYS: usize = 32;

/// An order of documents.
#[derive(Clone)]
pub struct Sort {
    pub keys: Vec<SortKey>,
    pub collation: Collation,
}

#[derive(Clone)]
pub struct SortKey {
    /// Without a path, the key is the text score.
    pub path: Option<FieldPath>,
    pub descending: bool,
}

/// How far the path of one key has been followed.
#[derive(Clone, Copy)]
struct Walk<'a> {
    value: Bson<'a>,
    taken: &'a [Text],
    left: &'a [Text],
    /// The value is an element of the array at the end of the path, and counts whole even if it is an array itself.
    is_element: bool,
    /// The path to an array in which the last advance picked a position.
    picked_in: Option<&'a [Text]>,
}

impl Sort {
    pub fn parse(spec: &Record, collation: &Collation) -> Result<Sort> {
        if spec.len() > MAX_KEYS {
            bail!(13103, "too many compound keys");
        }
        let key = |(name, direction): (&str, &Value)| match direction.bson() {
            Bson::Object(meta) => match meta.get("$meta").bson() {
                Bson::String("textScore") if meta.len() == 1 => Ok(SortKey { path: None, descending: true }),
                Bson::Missing => bail!(17312, "$meta is the only expression supported by $sort right now"),
                other => bail!(31138, "Illegal $meta sort: {other}"),
            },
            direction => match direction.number().map(|number| number.truncated()) {
                Some(Some(sign @ (-1 | 1))) => {
                    Ok(SortKey { path: Some(FieldPath::checked(name)?), descending: sign < 0 })
                }
                Some(_) => bail!(15975, "$sort key ordering must be 1 (for ascending) or -1 (for descending)"),
                None => bail!(15974, "Illegal key in $sort specification: {name}: {direction}"),
            },
        };
        Ok(Sort { keys: spec.iter().map(key).collect::<Result<_>>()?, collation: collation.clone() })
    }

    /// Each path comes with whether it descends.
    pub fn by(paths: &[(FieldPath, bool)], collation: &Collation) -> Sort {
        let keys = paths.iter().map(|(path, descending)| SortKey { path: Some(path.clone()), descending: *descending });
        Sort { keys: keys.collect(), collation: collation.clone() }
    }

    /// With `wanted`, only that many of the first documents are kept.
    pub fn apply(self, documents: Documents, wanted: Option<usize>) -> Documents {
        documents.sort(wanted, move |document, key| self.write_key(document, key))
    }

    /// Appends bytes that sort as the document does. Of an array, the element that comes first in the order counts.
    pub fn write_key(&self, document: &Document, key: &mut Vec<u8>) -> Result<()> {
        // Only a group's `_id` can be an array, and when it is the whole order it compares whole.
        let is_by_id = matches!(&self.keys[..], [SortKey { path: Some(path), .. }] if path.is_id());
        let mut walks = SmallVec::<[Walk<'_>; 4]>::new();
        for SortKey { path, .. } in &self.keys {
            let (value, taken, left) = match (path, document.score) {
                (Some(path), _) => (document.root().get(path.head()).bson(), &path.0[..], path.tail()),
                (None, Some(score)) => (Bson::Double(score), &[][..], &[][..]),
                (None, None) => bail!(40218, "query requires text score metadata, but it is not available"),
            };
            walks.push(Walk { value, taken, left, is_element: is_by_id, picked_in: None });
        }
        self.write_least(&mut walks, key)
    }

    fn write_least(&self, walks: &mut [Walk<'_>], key: &mut Vec<u8>) -> Result<()> {
        walks.iter_mut().for_each(Walk::advance);
        let mut arrays = walks.iter().filter_map(|walk| walk.picked_in.or(walk.is_at_array().then(|| walk.place())));
        if arrays.next().is_some_and(|first| arrays.any(|other| other != first)) {
            bail!(BadValue, "cannot sort with keys that are parallel arrays");
        }
        let first = walks.iter().find(|walk| walk.is_at_array()).map(|walk| (walk.place(), walk.value));
        let Some((place, Bson::Array(elements))) = first else {
            for (walk, SortKey { descending, .. }) in walks.iter().zip(&self.keys) {
                let start = key.len();
                self.collation.write_key(if walk.value.is_missing() { Bson::Null } else { walk.value }, key);
                if *descending {
                    invert(&mut key[start..]);
                }
            }
            return Ok(());
        };

        let mut least: Option<Vec<u8>> = None;
        for element in elements.iter().map(AsBson::bson).chain(elements.is_empty().then_some(Bson::Undefined)) {
            let mut entered: SmallVec<[_; 4]> = walks.iter().map(|walk| walk.entering(place, element)).collect();
            let mut candidate = Vec::new();
            self.write_least(&mut entered, &mut candidate)?;
            least = least.into_iter().chain([candidate]).min();
        }
        key.extend(least.unwrap_or_default());
        Ok(())
    }
}

impl<'a> Walk<'a> {
    /// Follows the path to its end, or to an array whose elements must be tried in turn.
    fn advance(&mut self) {
        self.picked_in = None;
        while let [step, left @ ..] = self.left {
            self.value = match self.value {
                Bson::Object(object) => object.get(step).bson(),
                Bson::Array(elements) => match position(step).and_then(|index| elements.get(index)) {
                    Some(element) => {
                        (self.is_element, self.picked_in) = (
                            left.is_empty() && element.as_sequence().is_none_or(|inner| !inner.is_empty()),
                            self.picked_in.or(Some(self.place())),
                        );
                        element.bson()
                    }
                    None => return,
                },
                _ => Bson::Missing,
            };
            self.left = left;
        }
    }

    fn is_at_array(&self) -> bool {
        matches!(self.value, Bson::Array(_)) && !self.is_element
    }

    fn place(&self) -> &'a [Text] {
        &self.taken[..self.taken.len() - self.left.len()]
    }

    fn entering(self, array: &[Text], element: Bson<'a>) -> Walk<'a> {
        match element {
            _ if !self.is_at_array() || self.place() != array => self,
            _ if self.left.is_empty() => Walk { value: element, is_element: true, ..self },
            Bson::Object(_) => Walk { value: element, ..self },
            _ => Walk { value: Bson::Missing, ..self },
        }
    }
}

/// An order of the elements of an array, for `$push` and `$sortArray`. Arrays in them compare whole.
pub struct ElementOrder {
    /// An empty path is the element itself.
    keys: Vec<(SmallVec<[Text; 1]>, bool)>,
    collation: Collation,
}

impl ElementOrder {
    pub fn parse(spec: &Value, collation: &Collation) -> Result<ElementOrder> {
        let descending = |direction: &Value| match direction.bson().whole() {
            Some(sign @ (-1 | 1)) => Ok(sign < 0),
            _ => bail!(2942507, "The sort must be 1 or -1, or an object of fields that each have 1 or -1"),
        };
        let keys = match spec {
            Value::Record(fields) if !fields.is_empty() => {
                let key = |(name, direction)| Ok((FieldPath::new(name)?.0, descending(direction)?));
                fields.iter().map(key).collect::<Result<_>>()?
            }
            direction => vec![(SmallVec::new(), descending(direction)?)],
        };
        Ok(ElementOrder { keys, collation: collation.clone() })
    }

    pub fn sort(&self, elements: &mut [Value]) {
        elements.sort_by_cached_key(|element| {
            let mut key = Vec::new();
            for (steps, descending) in &self.keys {
                let value = steps.iter().try_fold(element.view(), |value, step| match value {
                    ValueRef::Sequence(elements) => elements.get(position(step)?),
                    _ => value.get(step),
                });
                let start = key.len();
                self.collation.write_key(value.unwrap_or(ValueRef::Null).bson(), &mut key);
                if *descending {
                    invert(&mut key[start..]);
                }
            }
            key
        });
    }
}
