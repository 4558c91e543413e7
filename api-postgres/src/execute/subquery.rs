//! Subqueries in expressions. One that takes nothing from the rows round it runs once.

use std::sync::Arc;

use orrery_core::query::JoinTable;
use orrery_core::{Item, Memory};
use regex::Regex;

use super::open;
use crate::error::{Result, require};
use crate::language::expression::{Comparison, Expr, Frame, compare, is_among, three_valued};
use crate::language::plan::{Subquery, SubqueryKind};
use crate::types::Datum;

/// What one run of a statement keeps. Parts of the plan are named by their addresses.
#[derive(Default)]
pub struct Memo {
    results: foldhash::HashMap<usize, Arc<(Datum, Memory)>>,
    /// How often each correlated scan has run, and its items once they are hashed.
    pub(super) scans: foldhash::HashMap<usize, (usize, Option<JoinTable<Item>>)>,
    /// Each with its pattern, and whether it ignores case.
    pub regexes: Vec<(String, bool, Arc<Regex>)>,
}

pub fn evaluate(subquery: &Subquery, operands: &[Expr], row: &[Datum], frame: &Frame<'_>) -> Result<Datum> {
    let (tested, arguments) = operands.split_at(usize::from(matches!(subquery.kind, SubqueryKind::Quantified { .. })));
    let (memo, name) = (&frame.environment.memo, std::ptr::from_ref(subquery).addr());
    let kept = memo.lock().results.get(&name).cloned();
    let result = match kept {
        Some(result) => result,
        None => {
            let result = Arc::new(run(subquery, &frame.enter(arguments, row)?)?);
            memo.lock().results.extend(arguments.is_empty().then(|| (name, result.clone())));
            result
        }
    };
    let SubqueryKind::Quantified { comparison, is_any } = subquery.kind else { return Ok(result.0.clone()) };
    let (value, sorted) = (tested[0].view(row, frame)?, result.0.array());
    Ok(match (comparison, is_any) {
        (Comparison::Equal, true) => is_among(&value, sorted),
        (Comparison::NotEqual, false) => is_among(&value, sorted).non_null().map(|found| !found.bool()).into(),
        // The least, the greatest and a null decide every other comparison.
        _ => {
            let (known, nulls) = sorted.split_at(sorted.partition_point(|element| !element.is_null()));
            let ends = [known.first(), known.last(), nulls.first()].into_iter().flatten();
            three_valued(is_any, ends.map(|element| Ok(compare(comparison, &value, element))))?
        }
    })
}

/// For a quantified comparison it gives the distinct values, in order.
fn run<'a>(subquery: &'a Subquery, frame: &Frame<'a>) -> Result<(Datum, Memory)> {
    let mut memory = frame.environment.reader()?.budget().memory();
    let mut values = open(&subquery.node, frame)?.project(|row| Ok(Some(row.0.into_iter().next().unwrap_or_default())));
    let result = match subquery.kind {
        SubqueryKind::Exists => values.next().transpose()?.is_some().into(),
        SubqueryKind::Scalar => {
            let value = values.next().transpose()?;
            let is_alone = values.next().transpose()?.is_none();
            require!(is_alone, CARDINALITY_VIOLATION, "more than one row returned by a subquery used as an expression");
            value.into()
        }
        kind => {
            let is_set = kind != SubqueryKind::Array;
            if is_set {
                values = values.distinct(|value, out| {
                    value.write_key(out);
                    Ok(())
                });
            }
            let kept =
                values.map(|value| value.and_then(|value| Ok(memory.grow(value.size_bytes()).map(|()| value)?)));
            let mut elements = kept.collect::<Result<Vec<_>>>()?;
            if is_set {
                elements.sort_unstable_by(Datum::compare);
            }
            elements.into()
        }
    };
    Ok((result, memory))
}
