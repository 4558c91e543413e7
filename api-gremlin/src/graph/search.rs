//! Finding elements by id and by property, through the core's indexes.

use std::ops::Bound::{Included, Unbounded};
use std::rc::Rc;

use orrery_core::graph::{IS_EDGE, LABEL};
use orrery_core::query::{Comparison, Condition, Interval, Position, Query, Stream};
use orrery_core::value::{Class, ClassSet, Path, Value};
use orrery_core::{Container, Item};
use xxhash_rust::xxh3::xxh3_128;

use super::{Access, Graph, Kind, handle_of};
use crate::error::{Error, Fault, Result};
use crate::mapping::{self, DEFAULT_LABEL, PROPERTY_VALUE};
use crate::object::{Object, Predicate, Text, TextTest};

/// The classes that may show in Gremlin as another.
const FOREIGN: ClassSet = ClassSet::of(&[Class::ObjectId, Class::Tagged]);
const MOST_ITEMS_INLINE: u64 = 2_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Id,
    Label,
    /// The key of a property.
    Key,
    /// The value of a property.
    Value,
    /// Any value of the element's property with this key.
    Property(Text),
}

#[derive(Clone, Debug)]
pub struct Test {
    pub subject: Subject,
    pub predicate: Predicate,
}

pub struct Search {
    pub kind: Kind,
    /// They guide the choice of index. The search may also find elements that fail them.
    pub tests: Vec<Test>,
    /// The property keys that are likely to be all that is read of most elements, besides the label.
    pub keys: Option<Vec<Text>>,
    /// About how many elements are wanted, if not all.
    pub limit: Option<u64>,
}

impl Search {
    pub fn new(kind: Kind, tests: Vec<Test>) -> Search {
        Search { kind, tests, keys: None, limit: None }
    }
}

/// A search under way.
pub struct Cursor {
    kind: Kind,
    items: Option<Stream<'static, Item>>,
    /// Set if the items may have no fields but these.
    fields: Option<Rc<[String]>>,
}

impl Graph<'_> {
    /// The cursor sees the graph as it is now, so a traversal never finds what it adds meanwhile.
    pub fn search(&mut self, search: &Search) -> Result<Cursor> {
        if self.is_inline && self.is_long(search)? {
            return Err(Error::new(Fault::NeedsThread, "The search is too long to run inline"));
        }
        let names_a_value = search.tests.iter().any(|test| {
            test.subject != Subject::Label && matches!(test.predicate, Predicate::Compare(Comparison::Equal, _))
        });
        let conditions = search.tests.iter().map(|test| match self.condition(search.kind, test) {
            // The core tries ranges after points, and a value that one element has makes trying the label needless.
            Condition::Within(ref path, ref intervals)
                if names_a_value
                    && test.subject == Subject::Label
                    && let [Interval::Equal(label)] = &intervals[..] =>
            {
                Condition::range(path.clone(), Included(label.clone()), Included(label.clone()))
            }
            condition => condition,
        });
        let keys = search.keys.as_ref().filter(|_| matches!(self.access, Access::Read(_)) && !self.is_tabular());
        let fields =
            keys.map(|keys| keys.iter().map(|key| mapping::field_of(key).into_owned()).chain([LABEL.into()]).collect());
        self.select(
            search.kind,
            Query { condition: Condition::all(conditions), fields, limit: search.limit, ..Query::default() },
        )
    }

    /// Whether it reads much of a large graph. Knowing that at once saves the inline attempt.
    fn is_long(&self, search: &Search) -> Result<bool> {
        let is_broad = search.limit.is_none() && search.tests.iter().all(|test| test.subject == Subject::Label);
        let Some(container) = self.container.as_ref().filter(|_| is_broad) else { return Ok(false) };
        Ok(self.access.reader().stats(container)?.items > MOST_ITEMS_INLINE)
    }

    fn select(&self, kind: Kind, mut query: Query) -> Result<Cursor> {
        let Some(container) = self.container.as_ref().filter(|_| kind == Kind::Vertex || !self.is_tabular()) else {
            return Ok(Cursor { kind, items: None, fields: None });
        };
        if kind == Kind::Edge && query.condition == Condition::Always {
            query.condition = Condition::equal(Path::field(IS_EDGE), true);
        }
        (query.vertices_only, query.foreign) = (kind == Kind::Vertex, FOREIGN);
        let items = self.access.reader().query(container, &query, &Position::default())?.items;
        Ok(Cursor { kind, items: Some(items), fields: query.fields.map(Rc::from) })
    }

    pub fn next_found(&mut self, cursor: &mut Cursor) -> Result<Option<Object>> {
        for item in cursor.items.iter_mut().flatten() {
            let item = item?;
            if Kind::of(&item) != cursor.kind {
                continue;
            }
            let handle = handle_of(&item);
            match (&cursor.fields, &self.access) {
                (Some(fields), _) => self.partial = Some((item, fields.clone())),
                // The item is fetched again when it is read, which gives its latest version and guards the commit.
                (None, Access::Write(_)) if !self.is_tabular() => {}
                (None, _) => _ = self.remember(item),
            }
            return Ok(Some(handle));
        }
        Ok(None)
    }

    /// Notes that a request which writes has found nothing by this search. If another does the same meanwhile, the
    /// later one runs again, so two concurrent upserts do not both create their element.
    pub fn guard_absence(&mut self, search: &Search) -> Result<()> {
        let (Access::Write(transaction), Some(container)) = (&mut self.access, &self.container) else { return Ok(()) };
        let tests =
            search.tests.iter().map(|test| xxh3_128(format!("{:?} {}", test.subject, test.predicate).as_bytes()));
        let token = format!("gremlin {} {:?} {:x}", container.id, search.kind, tests.fold(0, u128::wrapping_add));
        transaction.receipt(token.as_bytes())?;
        transaction.keep_receipt(token.as_bytes(), &[]);
        Ok(())
    }

    /// The elements with this id: one at most, unless the graph is partitioned and no partition is given.
    pub fn find(&mut self, kind: Kind, id: &str, partition: Option<&Object>) -> Result<Vec<Object>> {
        let Some(container) = self.container.clone() else { return Ok(Vec::new()) };
        let partition =
            partition.map(|partition| partition.unfolded().iter().map(mapping::to_stored).collect()).transpose()?;
        let mut found = Vec::new();
        for stored_id in kind.stored_ids(id) {
            match partition.as_ref().or(container.partition_key.is_empty().then_some(&Vec::new())) {
                Some(partition) => found.extend(
                    self.get(&container, partition, &stored_id)?
                        .filter(|item| Kind::of(item) == kind)
                        .map(|item| self.remember(item)),
                ),
                None => {
                    let mut cursor = self.select(
                        kind,
                        Query { condition: Condition::equal(Path::id(), stored_id), ..Query::default() },
                    )?;
                    while let Some(element) = self.next_found(&mut cursor)? {
                        found.extend((self.id(&element)? == id).then_some(element));
                    }
                }
            }
            if !found.is_empty() {
                break;
            }
        }
        Ok(found)
    }

    /// A key that cannot be formed names nothing.
    fn get(&self, container: &Container, partition: &[Value], id: &Value) -> Result<Option<Item>> {
        let partition: Vec<_> = partition.iter().map(|value| Some(value.view())).collect();
        container.key(&partition, id.view()).map_or(Ok(None), |key| Ok(self.access.reader().get(container, &key)?))
    }

    pub fn passes(&mut self, object: &Object, tests: &[Test]) -> Result<bool> {
        for Test { subject, predicate } in tests {
            let passes = match (subject, object) {
                (Subject::Property(key), Object::Map(map)) => {
                    map.get(&Object::from(key.clone())).is_some_and(|value| predicate.test(value))
                }
                (Subject::Property(key), _) => self.find_value(object, key, |value| predicate.test(value))?.is_some(),
                (Subject::Key | Subject::Label, Object::Property(property)) => {
                    predicate.test(&property.key.clone().into())
                }
                (Subject::Value, Object::Property(property)) => predicate.test(&property.value),
                (Subject::Key, _) => {
                    self.bare_properties(object, &[])?.into_iter().any(|property| predicate.test(&property.key.into()))
                }
                (Subject::Value, _) => {
                    self.bare_properties(object, &[])?.iter().any(|property| predicate.test(&property.value))
                }
                (Subject::Label, _) => predicate.test(&self.label(object)?.into()),
                (Subject::Id, _) => predicate.test(&self.id(object)?.into()),
            };
            if !passes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn condition(&self, kind: Kind, Test { subject, predicate }: &Test) -> Condition {
        let within =
            |path: Path| intervals(predicate).map_or(Condition::Always, |intervals| Condition::Within(path, intervals));
        match subject {
            Subject::Id => {
                let ids = intervals(predicate).and_then(|intervals| id_intervals(kind, &intervals));
                ids.map_or(Condition::Always, |ids| Condition::Within(Path::id(), ids))
            }
            // An item need not have a label.
            Subject::Label if !predicate.test(&DEFAULT_LABEL.into()) => within(Path::field(LABEL)),
            Subject::Property(key) if !self.system_properties.contains(&key.as_str()) => {
                let field = mapping::field_of(key);
                match kind == Kind::Edge || self.is_always_flat(&field) {
                    true => within(Path::field(&field)),
                    false => Condition::any([within(Path::new([&field, PROPERTY_VALUE])), within(Path::field(&field))]),
                }
            }
            _ => Condition::Always,
        }
    }

    pub(super) fn is_always_flat(&self, field: &str) -> bool {
        self.is_tabular() || self.is_partition_field(field)
    }
}

/// The stored ids behind some shown ones. Their order differs, so only equality carries over.
fn id_intervals(kind: Kind, shown: &[Interval]) -> Option<Vec<Interval>> {
    let mut stored = Vec::new();
    for interval in shown {
        let Interval::Equal(Value::String(id)) = interval else { return None };
        stored.extend(kind.stored_ids(id).map(Interval::Equal));
    }
    Some(stored)
}

/// Intervals that hold every value that passes, if the predicate has such.
fn intervals(predicate: &Predicate) -> Option<Vec<Interval>> {
    match predicate {
        Predicate::Compare(comparison, value) => Some(vec![interval(*comparison, value)?]),
        Predicate::Within(members) => {
            members.unfolded().iter().map(|member| interval(Comparison::Equal, member)).collect()
        }
        Predicate::Text(TextTest::StartingWith, prefix, true) => Some(vec![Interval::Prefix(prefix.to_string())]),
        Predicate::Or(parts) => Some(parts.iter().map(intervals).collect::<Option<Vec<_>>>()?.concat()),
        Predicate::And(parts) => {
            parts.iter().filter_map(intervals).reduce(|first, second| match (&first[..], &second[..]) {
                (
                    [Interval::Range(low @ Included(from), Unbounded)],
                    [Interval::Range(Unbounded, high @ Included(to))],
                ) if from.view().class() == to.view().class() => {
                    vec![Interval::Range(low.clone(), high.clone())]
                }
                _ => first,
            })
        }
        _ => None,
    }
}

fn interval(comparison: Comparison, value: &Object) -> Option<Interval> {
    const EXACT_IN_A_DOUBLE: f64 = (1u64 << 53) as f64;
    let (low, high) = match (value, value.as_f64()) {
        // Gremlin finds the decimal 0.1 equal to the double 0.1, and the index does not.
        (_, Some(number)) if !number.is_finite() => return None,
        (_, Some(number))
            if number.fract() != 0.0 || number.abs() >= EXACT_IN_A_DOUBLE || matches!(value, Object::Decimal(_)) =>
        {
            (Value::F64(number.next_down()), Value::F64(number.next_up()))
        }
        (Object::Uuid(_), _) if comparison != Comparison::Equal => return None,
        (Object::DateTime(date), _) => {
            let instant = |millis| Value::Instant(orrery_core::value::Instant::from_millis(millis));
            (instant(date.millis()), instant(date.millis() + 1))
        }
        (Object::String(_) | Object::Bool(_) | Object::Uuid(_), _) | (_, Some(_)) => {
            let exact = mapping::to_stored(value).ok()?;
            (exact.clone(), exact)
        }
        _ => return None,
    };
    Some(match comparison {
        Comparison::NotEqual => return None,
        Comparison::Equal if low == high => Interval::Equal(low),
        Comparison::Equal => Interval::Range(Included(low), Included(high)),
        Comparison::Less | Comparison::LessOrEqual => Interval::Range(Unbounded, Included(high)),
        Comparison::Greater | Comparison::GreaterOrEqual => Interval::Range(Included(low), Unbounded),
    })
}
