//! Functions of arrays, and of the arrays that stand for sets.

use foldhash::HashSet;
use orrery_core::value::{Record, Value, ValueRef};

use super::{Arguments, Function, MANY, simple};
use crate::language::aggregate::Aggregate;
use crate::language::compare::{key, same};

pub const FUNCTIONS: &[Function] = &[
    simple("ARRAY_CONCAT", 2..=MANY, |a| Some(collect(a.rest(0, Arguments::array)?.into_iter().flatten()))),
    simple("ARRAY_CONTAINS", 2..=3, contains),
    simple("_TRY_ARRAY_CONTAINS", 2..=2, |a| contains(a).or(Some(false.into()))),
    simple("ARRAY_CONTAINS_ALL", 2..=MANY, |a| Some(memberships(a)?.all(|found| found).into())),
    simple("ARRAY_CONTAINS_ANY", 2..=MANY, |a| Some(memberships(a)?.any(|found| found).into())),
    simple("ARRAY_LENGTH", 1..=1, |a| Some((a.array(0)?.len() as i64).into())),
    simple("ARRAY_SLICE", 2..=3, slice),
    simple("ARRAY_AVG", 1..=1, |a| aggregated(a, Aggregate::Average)),
    simple("ARRAY_MAX", 1..=1, |a| aggregated(a, Aggregate::Max)),
    simple("ARRAY_MIN", 1..=1, |a| aggregated(a, Aggregate::Min)),
    simple("ARRAY_SUM", 1..=1, |a| aggregated(a, Aggregate::Sum)),
    simple("ARRAY_MEDIAN", 1..=1, median),
    simple("SetDifference", 2..=2, difference),
    simple("SetEqual", 2..=2, |a| Some((members(a, 0)? == members(a, 1)?).into())),
    simple("ObjectToArray", 1..=3, object_to_array),
    simple("SetIntersect", 2..=2, intersect),
    simple("SetUnion", 2..=2, union),
];

fn collect<'a>(elements: impl Iterator<Item = ValueRef<'a>>) -> Value {
    Value::Sequence(elements.map(Value::from).collect())
}

fn contains(arguments: Arguments<'_>) -> Option<Value> {
    let (array, wanted) = (arguments.array(0)?, arguments.value(1));
    let matches = if arguments.or(2, Arguments::boolean, false)? { has_part } else { same };
    Some(wanted.is_some_and(|wanted| array.iter().any(|element| matches(element, wanted))).into())
}

/// Whether `whole` has every property of `part`, at any depth.
fn has_part(whole: ValueRef<'_>, part: ValueRef<'_>) -> bool {
    match (whole, part) {
        (ValueRef::Record(whole), ValueRef::Record(part)) => {
            part.iter().all(|(name, wanted)| whole.get(name).is_some_and(|field| has_part(field, wanted)))
        }
        _ => same(whole, part),
    }
}

/// For each argument after the array, whether the array holds it.
fn memberships(arguments: Arguments<'_>) -> Option<impl Iterator<Item = bool>> {
    let members = members(arguments, 0)?;
    Some((1..arguments.0.len()).map(move |at| arguments.value(at).is_some_and(|value| members.contains(&key(value)))))
}

fn slice(arguments: Arguments<'_>) -> Option<Value> {
    let (array, start) = (arguments.array(0)?, arguments.truncated(1)?);
    let start = if start < 0 { start + array.len() as i64 } else { start };
    let length = arguments.or(2, Arguments::truncated, i64::MAX)?;
    Some(collect(array.iter().skip(start.max(0) as usize).take(length.max(0) as usize)))
}

fn object_to_array(arguments: Arguments<'_>) -> Option<Value> {
    let (key, value) = (arguments.or(1, Arguments::string, "k")?, arguments.or(2, Arguments::string, "v")?);
    let fields = arguments.value(0)?.as_record().filter(|_| key != value)?.iter();
    Some(Value::Sequence(fields.map(|(name, field)| Record::new().with(key, name).with(value, field).into()).collect()))
}

/// In the order of the second array.
fn intersect(arguments: Arguments<'_>) -> Option<Value> {
    let mut unmatched = members(arguments, 0)?;
    Some(collect(arguments.array(1)?.iter().filter(|element| unmatched.remove(&key(*element)))))
}

fn union(arguments: Arguments<'_>) -> Option<Value> {
    let mut seen = HashSet::default();
    Some(collect(arguments.array(0)?.iter().chain(arguments.array(1)?).filter(|element| seen.insert(key(*element)))))
}

fn difference(arguments: Arguments<'_>) -> Option<Value> {
    let mut seen = members(arguments, 1)?;
    Some(collect(arguments.array(0)?.iter().filter(|element| seen.insert(key(*element)))))
}

fn members(arguments: Arguments<'_>, position: usize) -> Option<HashSet<Vec<u8>>> {
    Some(arguments.array(position)?.iter().map(key).collect())
}

fn aggregated(arguments: Arguments<'_>, aggregate: Aggregate) -> Option<Value> {
    let mut accumulator = aggregate.start();
    arguments.array(0)?.iter().for_each(|element| _ = accumulator.add(element.plain().view()));
    accumulator.finish()
}

fn median(arguments: Arguments<'_>) -> Option<Value> {
    let mut numbers: Vec<_> = arguments.array(0)?.iter().map(ValueRef::as_f64).collect::<Option<_>>()?;
    numbers.sort_unstable_by(f64::total_cmp);
    Some(numbers.get(numbers.len() / 2)?.midpoint(numbers[(numbers.len() - 1) / 2]).into())
}
