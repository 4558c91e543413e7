//! Operators on arrays, and on arrays as sets.

use std::collections::BTreeMap;

use orrery_core::value::{SequenceRef, Value, ValueRef};

use super::evaluate::check_size;
use super::function::{
    ANY, Call, Function, OPTIONAL, Operands, Signature, between, eager, exactly, lazy, named, strict,
};
use super::{Operand, Scope};
use crate::error::{Result, bail};
use crate::language::accumulator::{self, Kind, State};
use crate::language::types::{AsBson, Bson, array, count};

const TAKE_N: Signature = named(5787801, 5787901, &[("input", 5787907), ("n", 5787906)]);
const PERCENTILE: Signature = named(7436200, 40415, &[("input", 40414), ("method", 40414), ("p", 40414)]);
const MEDIAN: Signature = named(7436201, 40415, &[("input", 40414), ("method", 40414)]);

pub const FUNCTIONS: &[Function] = &[
    eager("$isArray", exactly(1), |operands| Ok(matches!(operands.at(0), Bson::Array(_)).into())),
    eager("$size", exactly(1), |operands| Ok(count(operands.array(0, 17124)?.len()))),
    lazy("$arrayElemAt", exactly(2), |call, scope| element(call, scope, None)),
    lazy("$first", exactly(1), |call, scope| element(call, scope, Some(0))),
    lazy("$last", exactly(1), |call, scope| element(call, scope, Some(-1))),
    eager("$concatArrays", ANY, concatenate),
    strict("$reverseArray", exactly(1), |operands| Ok(array(operands.array(0, 34435)?.to_vec().into_iter().rev()))),
    eager("$slice", between(2, 3), slice),
    eager("$range", between(2, 3), range),
    eager("$in", exactly(2), contains),
    eager("$indexOfArray", between(2, 4), index_of),
    eager(
        "$zip",
        named(34460, 34464, &[("inputs", 34465), ("useLongestLength", OPTIONAL), ("defaults", OPTIONAL)]),
        zip,
    ),
    eager("$allElementsTrue", exactly(1), |operands| Ok(truths(operands.array(0, 17040)?).all(|truth| truth).into())),
    eager("$anyElementTrue", exactly(1), |operands| Ok(truths(operands.array(0, 17041)?).any(|truth| truth).into())),
    eager("$setUnion", ANY, union),
    eager("$setIntersection", ANY, intersection),
    strict("$setDifference", exactly(2), difference),
    eager("$setEquals", between(2, usize::MAX), sets_equal),
    eager("$setIsSubset", exactly(2), is_subset),
    eager("$sum", ANY, |operands| accumulate(operands, Kind::Sum)),
    eager("$avg", ANY, |operands| accumulate(operands, Kind::Average)),
    eager("$min", ANY, |operands| accumulate(operands, Kind::Min)),
    eager("$max", ANY, |operands| accumulate(operands, Kind::Max)),
    eager("$stdDevPop", ANY, |operands| accumulate(operands, Kind::Deviation { sample: false })),
    eager("$stdDevSamp", ANY, |operands| accumulate(operands, Kind::Deviation { sample: true })),
    eager("$firstN", TAKE_N, |operands| take(operands, Kind::FirstN)),
    eager("$lastN", TAKE_N, |operands| take(operands, Kind::LastN)),
    eager("$minN", TAKE_N, |operands| take(operands, Kind::MinN)),
    eager("$maxN", TAKE_N, |operands| take(operands, Kind::MaxN)),
    eager("$percentile", PERCENTILE, percentiles),
    eager("$median", MEDIAN, percentiles),
];

fn truths(elements: SequenceRef<'_>) -> impl Iterator<Item = bool> {
    elements.iter().map(|element| element.bson().is_truthy())
}

fn element<'a>(call: &'a Call, scope: &Scope<'a>, fixed: Option<i32>) -> Result<Operand<'a>> {
    let (name, input, given) = (call.function.name, call.argument(0, scope)?, call.argument(1, scope)?);
    let position = fixed.map_or(given.bson(), Bson::Int);
    let index = match (input.bson(), position.whole_i32()) {
        (input, _) if input.is_nullish() || position.is_nullish() => return Ok(Value::Null.into()),
        (Bson::Array(elements), Some(index @ ..0)) => elements.len().checked_sub(index.unsigned_abs() as usize),
        (Bson::Array(_), Some(index)) => Some(index as usize),
        (Bson::Array(_), None) => {
            let code = if position.number().is_some() { 28691 } else { 28690 };
            bail!((code), "{name}'s second argument must be a 32-bit integer, but is {position}")
        }
        (other, _) => bail!(28689, "{name}'s first argument must be an array, but is {}", other.kind()),
    };
    Ok(input.part(|input| input.as_sequence()?.get(index?)))
}

/// The arguments as arrays, up to the first that is null.
fn arrays<'a>(operands: &'a Operands<'_>, code: i32) -> Result<Option<Vec<SequenceRef<'a>>>> {
    let array = |index| (!operands.at(index).is_nullish()).then(|| operands.array(index, code)).transpose();
    (0..operands.len()).map(array).collect()
}

fn concatenate(operands: &Operands<'_>) -> Result<Value> {
    let Some(arrays) = arrays(operands, 28664)? else { return Ok(Value::Null) };
    check_size(arrays.iter().map(|&elements| ValueRef::Sequence(elements).size_bytes()).sum())?;
    Ok(array(arrays.into_iter().flatten()))
}

fn slice(operands: &Operands<'_>) -> Result<Value> {
    if operands.at(0).is_nullish() || operands.at(1).is_nullish() {
        return Ok(Value::Null);
    }
    let (elements, second) = (operands.array(0, 28724)?, operands.whole(1, 28725, 28726)?);
    let from_end = elements.len().saturating_sub(second.unsigned_abs() as usize);
    let (start, length) = match operands.given(2) {
        None if second < 0 => (from_end, usize::MAX),
        None => (0, second as usize),
        Some(length) if length.is_nullish() => return Ok(Value::Null),
        Some(_) => match operands.whole(2, 28727, 28728)? {
            ..=0 => return Err(operands.mismatch(28729, 2, "positive")),
            length => (if second < 0 { from_end } else { second as usize }, length as usize),
        },
    };
    Ok(array(elements.iter().skip(start).take(length)))
}

fn range(operands: &Operands<'_>) -> Result<Value> {
    let (start, end) = (i64::from(operands.whole(0, 34443, 34444)?), i64::from(operands.whole(1, 34445, 34446)?));
    let step = i64::from(operands.given(2).map_or(Ok(1), |_| operands.whole(2, 34447, 34448))?);
    if step == 0 {
        bail!(34449, "$range requires a non-zero step value");
    }
    let length = ((end - start + step - step.signum()) / step).max(0);
    check_size(length as usize * size_of::<Value>())?;
    Ok(array((0..length).map(|index| (start + index * step) as i32)))
}

fn contains(operands: &Operands<'_>) -> Result<Value> {
    Ok(operands.array(1, 40081)?.iter().any(|element| operands.collation().equal(element, operands.at(0))).into())
}

fn index_of(operands: &Operands<'_>) -> Result<Value> {
    if operands.at(0).is_nullish() {
        return Ok(Value::Null);
    }
    let (elements, (start, end)) = (operands.array(0, 40090)?, operands.search_range()?);
    let mut candidates = elements.iter().enumerate().take(end).skip(start);
    let found = candidates.find(|(_, element)| operands.collation().equal(*element, operands.at(1)));
    Ok(found.map_or(-1, |(index, _)| index as i32).into())
}

fn zip(operands: &Operands<'_>) -> Result<Value> {
    let mut columns = Vec::new();
    for input in operands.array(0, 34461)? {
        match input.bson() {
            Bson::Array(elements) => columns.push(elements.to_vec()),
            other if other.is_nullish() => return Ok(Value::Null),
            other => bail!(34468, "$zip found a non-array expression in input: {other}"),
        }
    }
    let longest = match operands.given(1) {
        None => false,
        Some(Bson::Bool(longest)) => longest,
        Some(_) => return Err(operands.mismatch(34463, 1, "a bool")),
    };
    let defaults = match operands.given(2).map(|_| operands.array(2, 34462)).transpose()? {
        None => vec![Value::Null; columns.len()],
        Some(_) if !longest => bail!(34466, "cannot specify defaults unless useLongestLength is true"),
        Some(defaults) if defaults.len() != columns.len() => {
            bail!(34467, "defaults and inputs must have the same length")
        }
        Some(defaults) => defaults.to_vec(),
    };
    let lengths = columns.iter().map(Vec::len);
    let Some(rows) = (if longest { lengths.max() } else { lengths.min() }) else {
        bail!(34465, "$zip requires at least one input array");
    };
    check_size(rows * defaults.iter().map(|default| default.view().size_bytes()).sum::<usize>())?;
    let row = |index| {
        array(columns.iter().zip(&defaults).map(|(column, default)| column.get(index).unwrap_or(default).view()))
    };
    Ok(array((0..rows).map(row)))
}

type Set<'a> = BTreeMap<Vec<u8>, ValueRef<'a>>;

/// Of equal elements, the first is kept.
fn set<'a>(operands: &Operands<'_>, elements: impl IntoIterator<Item = ValueRef<'a>>) -> Set<'a> {
    let mut set = Set::new();
    for element in elements {
        set.entry(operands.collation().key(element)).or_insert(element);
    }
    set
}

fn union(operands: &Operands<'_>) -> Result<Value> {
    let arrays = arrays(operands, 17043)?;
    Ok(arrays.map_or(Value::Null, |arrays| array(set(operands, arrays.into_iter().flatten()).into_values())))
}

fn intersection(operands: &Operands<'_>) -> Result<Value> {
    let Some(arrays) = arrays(operands, 17047)? else { return Ok(Value::Null) };
    let common = arrays.into_iter().map(|elements| set(operands, elements)).reduce(|mut common, next| {
        common.retain(|key, _| next.contains_key(key));
        common
    });
    Ok(array(common.unwrap_or_default().into_values()))
}

fn difference(operands: &Operands<'_>) -> Result<Value> {
    let (elements, mut seen) = (operands.array(0, 17048)?, set(operands, operands.array(1, 17049)?));
    Ok(array(elements.iter().filter(|&element| seen.insert(operands.collation().key(element), element).is_none())))
}

fn sets_equal(operands: &Operands<'_>) -> Result<Value> {
    let first = set(operands, operands.array(0, 17044)?);
    for index in 1..operands.len() {
        if !set(operands, operands.array(index, 5887502)?).keys().eq(first.keys()) {
            return Ok(false.into());
        }
    }
    Ok(true.into())
}

fn is_subset(operands: &Operands<'_>) -> Result<Value> {
    let (part, whole) = (operands.array(0, 17046)?, set(operands, operands.array(1, 17042)?));
    Ok(part.iter().all(|element| whole.contains_key(&operands.collation().key(element))).into())
}

fn fold<'a>(operands: &Operands<'_>, kind: Kind, values: impl Iterator<Item = Option<ValueRef<'a>>>) -> Result<Value> {
    let mut state = State::new(&kind);
    for value in values {
        state.add(&kind, value, operands.collation())?;
    }
    Ok(state.result(&kind))
}

/// An accumulator over the arguments, or over the elements of a single array.
fn accumulate(operands: &Operands<'_>, kind: Kind) -> Result<Value> {
    match operands.at(0) {
        Bson::Array(elements) if operands.len() == 1 => fold(operands, kind, elements.iter().map(Some)),
        _ => fold(operands, kind, (0..operands.len()).map(|index| operands.view(index))),
    }
}

fn take(operands: &Operands<'_>, kind: fn(usize) -> Kind) -> Result<Value> {
    let kind = kind(accumulator::parse_n(operands.at(1))?);
    fold(operands, kind, operands.array(0, 5788200)?.iter().map(Some))
}

fn percentiles(operands: &Operands<'_>) -> Result<Value> {
    let kind = accumulator::parse_percentiles(operands.at(1), operands.given(2))?;
    match operands.at(0) {
        Bson::Array(elements) => fold(operands, kind, elements.iter().map(Some)),
        _ => fold(operands, kind, [operands.view(0)].into_iter()),
    }
}
