//! Equality and order. Values of different types do not compare, so a comparison may be undefined.

use std::cmp::Ordering;

use orrery_core::value::{Class, ClassOrder, RecordRef, ValueRef, compare_numbers, ordered};

/// For `=` and `!=`. Both values are plain.
#[inline]
pub fn equals(left: ValueRef<'_>, right: ValueRef<'_>) -> Option<bool> {
    match (left, right) {
        (ValueRef::String(a), ValueRef::String(b)) => Some(a == b),
        (ValueRef::Record(a), ValueRef::Record(b)) => Some(same_fields(a, b)),
        (ValueRef::Sequence(a), ValueRef::Sequence(b)) => {
            Some(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)))
        }
        _ => (left.class() == right.class()).then(|| order(left, right) == Some(Ordering::Equal)),
    }
}

/// Whether two values, in any stored form, are equal.
pub fn same(left: ValueRef<'_>, right: ValueRef<'_>) -> bool {
    equals(left.plain().view(), right.plain().view()) == Some(true)
}

fn same_fields(left: RecordRef<'_>, right: RecordRef<'_>) -> bool {
    let (left, right) = (sorted_fields(left), sorted_fields(right));
    left.len() == right.len() && left.into_iter().zip(right).all(|(a, b)| a.0 == b.0 && same(a.1, b.1))
}

fn sorted_fields(record: RecordRef<'_>) -> Vec<(&str, ValueRef<'_>)> {
    let mut fields: Vec<_> = record.iter().collect();
    fields.sort_unstable_by_key(|(name, _)| *name);
    fields
}

/// For `<` and its kin, which leave arrays, objects and NaN unordered. Both values are plain.
#[inline]
pub fn order(left: ValueRef<'_>, right: ValueRef<'_>) -> Option<Ordering> {
    match (left, right) {
        (ValueRef::I32(a), ValueRef::I32(b)) => Some(a.cmp(&b)),
        (ValueRef::String(a), ValueRef::String(b)) => Some(a.cmp(b)),
        (ValueRef::Bool(a), ValueRef::Bool(b)) => Some(a.cmp(&b)),
        (ValueRef::Null, ValueRef::Null) => Some(Ordering::Equal),
        _ if left.as_f64()?.is_nan() || right.as_f64()?.is_nan() => None,
        _ => compare_numbers(left, right),
    }
}

/// Appends bytes that sort as `ORDER BY` does, and that are equal exactly when `DISTINCT` finds the values equal.
pub fn write_key(value: Option<ValueRef<'_>>, out: &mut Vec<u8>) {
    const ORDER: ClassOrder = ClassOrder::DEFAULT;
    const END: u8 = 0;
    let Some(value) = value.map(ValueRef::plain) else { return out.push(ORDER.rank(Class::Missing)) };
    match value.view() {
        ValueRef::Record(record) => {
            out.push(ORDER.rank(Class::Record));
            for (name, field) in sorted_fields(record) {
                ordered::write(ValueRef::String(name), &ORDER, out);
                write_key(Some(field), out);
            }
            out.push(END);
        }
        ValueRef::Sequence(sequence) => {
            out.push(ORDER.rank(Class::Sequence));
            sequence.iter().for_each(|element| write_key(Some(element), out));
            out.push(END);
        }
        atom => ordered::write(atom, &ORDER, out),
    }
}

pub fn key(value: ValueRef<'_>) -> Vec<u8> {
    let mut key = Vec::new();
    write_key(Some(value), &mut key);
    key
}
