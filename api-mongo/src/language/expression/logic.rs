//! Comparisons, Boolean operators and conditions.

use std::cmp::Ordering;

use orrery_core::value::Value;

use super::function::{ANY, Call, Function, Operands, between, eager, exactly, lazy, named};
use super::{Operand, Scope};
use crate::error::{Result, bail};

pub const FUNCTIONS: &[Function] = &[
    eager("$cmp", exactly(2), |operands| Ok((compare(operands) as i32).into())),
    eager("$eq", exactly(2), |operands| Ok(compare(operands).is_eq().into())),
    eager("$ne", exactly(2), |operands| Ok(compare(operands).is_ne().into())),
    eager("$gt", exactly(2), |operands| Ok(compare(operands).is_gt().into())),
    eager("$gte", exactly(2), |operands| Ok(compare(operands).is_ge().into())),
    eager("$lt", exactly(2), |operands| Ok(compare(operands).is_lt().into())),
    eager("$lte", exactly(2), |operands| Ok(compare(operands).is_le().into())),
    eager("$not", exactly(1), |operands| Ok((!operands.at(0).is_truthy()).into())),
    lazy("$and", ANY, |call, scope| Ok(Value::from(!any_is(false, call, scope)?).into())),
    lazy("$or", ANY, |call, scope| Ok(Value::from(any_is(true, call, scope)?).into())),
    lazy("$cond", named(16020, 17083, &[("if", 17080), ("then", 17081), ("else", 17082)]), choose),
    lazy("$switch", ANY, choose),
    lazy("$ifNull", between(2, usize::MAX), first_not_null),
];

fn compare(operands: &Operands<'_>) -> Ordering {
    operands.collation().compare(operands.at(0), operands.at(1))
}

fn any_is<'a>(truth: bool, call: &'a Call, scope: &Scope<'a>) -> Result<bool> {
    for index in 0..call.arguments.len() {
        if call.argument(index, scope)?.bson().is_truthy() == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The arguments are conditions and their results in turn, and then the default if there is one.
fn choose<'a>(call: &'a Call, scope: &Scope<'a>) -> Result<Operand<'a>> {
    let count = call.arguments.len();
    for case in 0..count / 2 {
        if call.argument(2 * case, scope)?.bson().is_truthy() {
            return call.argument(2 * case + 1, scope);
        }
    }
    if count.is_multiple_of(2) {
        bail!(40066, "$switch could not find a matching branch for an input, and no default was specified.");
    }
    call.argument(count - 1, scope)
}

fn first_not_null<'a>(call: &'a Call, scope: &Scope<'a>) -> Result<Operand<'a>> {
    let last = call.arguments.len() - 1;
    for index in 0..last {
        let value = call.argument(index, scope)?;
        if !value.bson().is_nullish() {
            return Ok(value);
        }
    }
    call.argument(last, scope)
}
