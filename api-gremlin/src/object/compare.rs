//! Gremlin's three relations between values.
//!
//! | Relation | Used by | `1` and `1.0` | NaN and NaN | `1` and `'a'` |
//! |---|---|---|---|---|
//! | `==` (sameness) | `dedup`, map keys | differ | the same | differ |
//! | [`Object::compare`] | predicates | equal | no answer | no answer |
//! | [`Object::order`] | `order` | tie | tie | by type |

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;
use indexmap::Equivalent;

use super::{Object, number};

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        use Object::*;
        match (self, other) {
            (Vertex(a), Vertex(b)) => a == b,
            (String(a), String(b)) => a == b,
            (Edge(a), Edge(b)) => a.number == b.number,
            (Null, Null) => true,
            (Bool(a), Bool(b)) => a == b,
            (Byte(a), Byte(b)) => a == b,
            (Short(a), Short(b)) => a == b,
            (Int(a), Int(b)) => a == b,
            (Long(a), Long(b)) => a == b,
            (Float(a), Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Double(a), Double(b)) => a == b || (a.is_nan() && b.is_nan()),
            (BigInt(a), BigInt(b)) => a == b,
            (Decimal(a), Decimal(b)) => a == b,
            (Char(a), Char(b)) => a == b,
            (Binary(a), Binary(b)) => a == b,
            (Uuid(a), Uuid(b)) => a == b,
            (DateTime(a), DateTime(b)) => a == b,
            (Duration(a), Duration(b)) => a == b,
            (List(a), List(b)) => a.contents == b.contents,
            (Set(a), Set(b)) => a.contents == b.contents,
            (Bag(a), Bag(b)) => a.contents == b.contents,
            (Map(a), Map(b)) | (Tree(a), Tree(b)) => a.contents == b.contents,
            (Entry(a), Entry(b)) => a.contents == b.contents,
            (Path(a), Path(b)) => a.contents == b.contents,
            (Element(a), Element(b)) => a.id == b.id && a.ends.is_some() == b.ends.is_some(),
            (Property(a), Property(b)) => a.id == b.id && a.key == b.key && a.value == b.value,
            (Token(a), Token(b)) => a == b,
            (Traversal(a), Traversal(b)) => a.contents == b.contents,
            (Strategy(a), Strategy(b)) => a.contents == b.contents,
            (Subgraph(a), Subgraph(b)) => Arc::ptr_eq(a, b),
            (Predicate(a), Predicate(b)) => Arc::ptr_eq(a, b),
            (Metrics(a), Metrics(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Eq for Object {}

/// Values that [`Object::equals`] hash alike, so one table serves both relations: see [`ByValue`].
impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        fn unordered<T: Hash>(members: impl Iterator<Item = T>) -> u64 {
            members.fold(0, |sum, member| sum.wrapping_add(FixedState::default().hash_one(member)))
        }
        match self {
            Object::Vertex(number) => number.hash(state),
            Object::Edge(edge) => edge.number.hash(state),
            Object::String(text) => text.hash(state),
            Object::Bool(flag) => flag.hash(state),
            Object::Char(character) => character.hash(state),
            Object::Binary(bytes) => bytes.hash(state),
            Object::Uuid(uuid) => uuid.hash(state),
            Object::DateTime(date) => date.instant.hash(state),
            Object::Duration(duration) => duration.hash(state),
            Object::List(list) => list.contents.hash(state),
            Object::Entry(entry) => entry.contents.hash(state),
            Object::Path(path) => path.objects.hash(state),
            Object::Set(set) => unordered(set.iter()).hash(state),
            Object::Bag(bag) => unordered(bag.keys()).hash(state),
            Object::Map(map) | Object::Tree(map) => unordered(map.iter()).hash(state),
            Object::Element(element) => element.id.hash(state),
            Object::Property(property) => (&property.id, &property.key, &property.value).hash(state),
            Object::Token(token) => token.hash(state),
            // Adding zero turns -0.0 into 0.0.
            other => other.as_f64().filter(|double| !double.is_nan()).map(|d| (d + 0.0).to_bits()).hash(state),
        }
    }
}

/// Looks a value up in a set by [`Object::equals`], so that `1L` finds `1`.
#[derive(Hash)]
pub(super) struct ByValue<'a>(pub &'a Object);

impl Equivalent<Object> for ByValue<'_> {
    fn equivalent(&self, key: &Object) -> bool {
        self.0.equals(key)
    }
}

impl Object {
    /// Equality as `eq` means it.
    pub fn equals(&self, other: &Object) -> bool {
        match (self, other) {
            (Object::String(a), Object::String(b)) => a == b,
            _ => self.size() == other.size() && self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// Comparison as predicates mean it: only within one type, and never with NaN.
    pub fn compare(&self, other: &Object) -> Option<Ordering> {
        if self.rank() != other.rank() {
            return None;
        }
        self.compare_within_rank(other, Object::compare)
    }

    /// A total order over all values.
    pub fn order(&self, other: &Object) -> Ordering {
        self.rank().cmp(&other.rank()).then_with(|| {
            self.compare_within_rank(other, |a, b| Some(a.order(b))).unwrap_or_else(|| match self.is_number() {
                true => self.is_nan().cmp(&other.is_nan()),
                false => (self.type_name(), self.to_string()).cmp(&(other.type_name(), other.to_string())),
            })
        })
    }

    fn rank(&self) -> u8 {
        match self {
            Object::Null => 0,
            Object::Bool(_) => 1,
            Object::DateTime(_) => 3,
            Object::String(_) => 4,
            Object::Uuid(_) => 5,
            Object::Element(element) => 6 + u8::from(element.ends.is_some()),
            Object::Vertex(_) => 6,
            Object::Edge(_) => 7,
            Object::Property(property) => 8 + u8::from(property.id.is_none()),
            Object::Path(_) => 10,
            Object::Set(_) | Object::Bag(_) => 11,
            Object::List(_) => 12,
            Object::Map(_) | Object::Tree(_) => 13,
            Object::Entry(_) => 14,
            other if other.is_number() => 2,
            _ => 15,
        }
    }

    fn compare_within_rank(
        &self,
        other: &Object,
        members: fn(&Object, &Object) -> Option<Ordering>,
    ) -> Option<Ordering> {
        use Object::*;
        let in_turn = |a: &[Object], b: &[Object]| {
            let first_difference = a.iter().zip(b).map(|(a, b)| members(a, b)).find(|o| *o != Some(Ordering::Equal));
            first_difference.unwrap_or(Some(a.len().cmp(&b.len())))
        };
        let sorted = |collection: &Object| {
            let mut members = collection.unfolded().into_owned();
            members.sort_by(Object::order);
            members
        };
        match (self, other) {
            (Null, Null) => Some(Ordering::Equal),
            (Int(a), Int(b)) => Some(a.cmp(b)),
            (Bool(a), Bool(b)) => Some(a.cmp(b)),
            (String(a), String(b)) => Some(a.cmp(b)),
            (Char(a), Char(b)) => Some(a.cmp(b)),
            (Binary(a), Binary(b)) => Some(a.cmp(b)),
            // Java compares a UUID as two signed halves.
            (Uuid(a), Uuid(b)) => {
                let signed = |(high, low): (u64, u64)| (high as i64, low as i64);
                Some(signed(a.as_u64_pair()).cmp(&signed(b.as_u64_pair())))
            }
            (DateTime(a), DateTime(b)) => Some(a.instant.cmp(&b.instant)),
            (Duration(a), Duration(b)) => Some(a.cmp(b)),
            (Vertex(a), Vertex(b)) => Some(a.cmp(b)),
            (Edge(a), Edge(b)) => Some(a.number.cmp(&b.number)),
            (Element(a), Element(b)) => Some(a.id.cmp(&b.id)),
            (Property(a), Property(b)) => match (&a.id, &a.key).cmp(&(&b.id, &b.key)) {
                Ordering::Equal => members(&a.value, &b.value),
                decided => Some(decided),
            },
            (List(a), List(b)) => in_turn(a, b),
            (Path(a), Path(b)) => in_turn(&a.objects, &b.objects),
            (Entry(a), Entry(b)) => in_turn(&a.contents, &b.contents),
            (Set(_) | Bag(_) | Map(_) | Tree(_), _) => in_turn(&sorted(self), &sorted(other)),
            _ if self.is_number() => number::compare(self, other),
            _ => (self == other).then_some(Ordering::Equal),
        }
    }
}
