//! Runs a block in memory: the joins and filter of every query, and the whole of a subquery.

use std::cmp::Ordering;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::ControlFlow;

use foldhash::HashSet;
use orrery_core::value::{Value, ValueCow, ValueRef, ordered};

use super::aggregate::Accumulator;
use super::ast::Quantifier;
use super::compare;
use super::evaluate::{Allowance, Binding, Scope};
use super::program::{Block, Expr, Grouping, Join, JoinSource, ResumePoint};
use crate::error::{Error, Result};
use crate::mapping::Document;

/// Whether a consumer wants more.
pub type Flow = Result<ControlFlow<()>>;

pub const MORE: Flow = Ok(ControlFlow::Continue(()));
pub const ENOUGH: Flow = Ok(ControlFlow::Break(()));

type RowVisitor<'v> = dyn FnMut(&Scope<'_>) -> Flow + 'v;
type ResultVisitor<'v> = dyn FnMut(ValueCow<'_>) -> Flow + 'v;

impl Block {
    /// Visits each row of the joins that passes the filter.
    #[inline]
    pub fn for_each_row(&self, scope: &Scope<'_>, mut visit: impl FnMut(&Scope<'_>) -> Flow) -> Flow {
        let mut filtered = |row: &Scope<'_>| if self.admits(row)? { visit(row) } else { MORE };
        if self.joins.is_empty() { filtered(scope) } else { join(&self.joins, scope, &mut filtered) }
    }

    /// Without joins the filter needs only the input, and so can spare the making of a row.
    #[inline]
    pub fn admits_input(&self, input: &Scope<'_>) -> Result<bool> {
        if self.joins.is_empty() { self.admits(input) } else { Ok(true) }
    }

    /// Like [`Block::for_each_row`], for what [`Block::admits_input`] has passed.
    #[inline]
    pub fn for_each_row_of_admitted(&self, input: &Scope<'_>, mut visit: impl FnMut(&Scope<'_>) -> Flow) -> Flow {
        if self.joins.is_empty() { visit(input) } else { self.for_each_row(input, visit) }
    }

    #[inline]
    fn admits(&self, row: &Scope<'_>) -> Result<bool> {
        let passes = self.filter.as_ref().map_or(Ok(true), |filter| filter.holds(row))?;
        match &self.resume {
            Some(point) if passes => self.has_reached(point, row),
            _ => Ok(passes),
        }
    }

    fn has_reached(&self, point: &ResumePoint, row: &Scope<'_>) -> Result<bool> {
        let mut key = Vec::new();
        self.write_sort_key(row, &mut key)?;
        let numbers = row.document.and_then(Document::number).zip(point.item_number);
        let tie =
            numbers.map_or(
                Ordering::Equal,
                |(own, first)| if self.order[0].descending { first.cmp(&own) } else { own.cmp(&first) },
            );
        let place = key.cmp(&point.key).then(tie);
        Ok(if point.exclusive { place.is_gt() } else { place.is_ge() })
    }

    /// Appends bytes that put rows in the order of `ORDER BY`.
    pub fn write_sort_key(&self, row: &Scope<'_>, out: &mut Vec<u8>) -> Result<()> {
        for key in &self.order {
            let start = out.len();
            let value = key.value.evaluate(row)?;
            compare::write_key(value.as_ref().map(ValueCow::view), out);
            // An item that has no score comes last, whichever way the scores run.
            let lacks_score = value.is_none() && matches!(key.value, Expr::Call { .. });
            if key.descending || lacks_score {
                ordered::invert(&mut out[start..]);
            }
        }
        Ok(())
    }

    /// The result for one group, within the scope that encloses the block.
    pub fn project_group(&self, group: Group, outer: &Scope<'_>) -> Result<Option<Value>> {
        let mut parts = group.keys;
        parts.extend(group.accumulators.into_iter().map(Accumulator::finish));
        let scope = outer.with(Binding::Group(&parts));
        Ok(self.projection.evaluate(&scope)?.map(ValueCow::into_value))
    }

    /// The value of a subquery.
    pub fn quantify(&self, quantifier: Quantifier, scope: &Scope<'_>) -> Result<Option<Value>> {
        if quantifier == Quantifier::All {
            let outcome = join(&self.joins, scope, &mut |row| if self.admits(row)? { MORE } else { ENOUGH })?;
            return Ok(Some(outcome.is_continue().into()));
        }
        let mut allowance = Allowance::default();
        let mut results = Vec::new();
        let outcome = self.for_each_result(scope, &mut |result| {
            match quantifier {
                Quantifier::Exists => return ENOUGH,
                Quantifier::Scalar if !results.is_empty() => {
                    return Err(Error::bad_request(
                        "A scalar subquery returned more than one row; use ARRAY or EXISTS.",
                    ));
                }
                Quantifier::Array => results.push(allowance.keep(result)?),
                _ => results = vec![result.into_value()],
            }
            if quantifier == Quantifier::First { ENOUGH } else { MORE }
        })?;
        Ok(match quantifier {
            Quantifier::Exists => Some(outcome.is_break().into()),
            Quantifier::Array => Some(results.into()),
            _ => results.pop(),
        })
    }

    /// Breaks only if `visit` did.
    fn for_each_result(&self, scope: &Scope<'_>, visit: &mut ResultVisitor<'_>) -> Flow {
        let mut allowance = Allowance::default();
        let mut seen = HashSet::default();
        let (mut skipped, mut left) = (0, self.limit.unwrap_or(u64::MAX));
        let mut outcome = ControlFlow::Continue(());
        let _ = self.for_each_projected(scope, &mut |result| {
            if left == 0 {
                return ENOUGH;
            }
            if self.distinct {
                if !seen.insert(compare::key(result.view())) {
                    return MORE;
                }
                allowance.spend(result.view().size_bytes())?;
            }
            if skipped < self.offset {
                skipped += 1;
                return MORE;
            }
            left -= 1;
            outcome = visit(result)?;
            Ok(outcome)
        })?;
        Ok(outcome)
    }

    fn for_each_projected(&self, scope: &Scope<'_>, visit: &mut ResultVisitor<'_>) -> Flow {
        let results = match &self.grouping {
            Some(grouping) => self.grouped(grouping, scope)?,
            None if !self.order.is_empty() => self.sorted(scope)?,
            None => return self.for_each_row(scope, |row| self.projection.evaluate(row)?.map_or(MORE, &mut *visit)),
        };
        each(results, |result| visit(result.into()))
    }

    fn grouped(&self, grouping: &Grouping, scope: &Scope<'_>) -> Result<Vec<Value>> {
        let mut allowance = Allowance::default();
        // With no keys there is one group, even of no rows.
        let mut groups = BTreeMap::from_iter(grouping.keys.is_empty().then(|| (Vec::new(), grouping.whole())));
        let _ = self.for_each_row(scope, |row| {
            let mut key = Vec::new();
            grouping.write_key(row, &mut key)?;
            let group = match groups.entry(key) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    allowance.spend(2 * new.key().len() + size_of::<Group>())?;
                    new.insert(grouping.start(row)?)
                }
            };
            allowance.spend(grouping.add(group, row)?).and(MORE)
        })?;
        groups.into_values().filter_map(|group| self.project_group(group, scope).transpose()).collect()
    }

    fn sorted(&self, scope: &Scope<'_>) -> Result<Vec<Value>> {
        let mut allowance = Allowance::default();
        let mut rows = Vec::new();
        let _ = self.for_each_row(scope, |row| {
            let Some(result) = self.projection.evaluate(row)? else { return MORE };
            let mut key = Vec::new();
            self.write_sort_key(row, &mut key)?;
            allowance.spend(key.len())?;
            rows.push((key, allowance.keep(result)?));
            MORE
        })?;
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(rows.into_iter().map(|(_, result)| result).collect())
    }
}

/// Visits items until the visitor has had enough.
pub fn each<T>(items: impl IntoIterator<Item = T>, visit: impl FnMut(T) -> Flow) -> Flow {
    items.into_iter().map(visit).find(|flow| !matches!(flow, Ok(ControlFlow::Continue(())))).unwrap_or(MORE)
}

fn join(joins: &[Join], scope: &Scope<'_>, visit: &mut RowVisitor<'_>) -> Flow {
    scope.host.tick()?;
    let [first, rest @ ..] = joins else { return visit(scope) };
    let mut bind = |value: ValueRef<'_>| join(rest, &scope.with(Binding::Value(value)), visit);
    let mut expand = |value: ValueCow<'_>| match value.view() {
        ValueRef::Sequence(elements) if first.iterates => each(elements, &mut bind),
        _ if first.iterates => MORE,
        value => bind(value),
    };
    match &first.source {
        JoinSource::Value(source) => source.evaluate(scope)?.map_or(MORE, expand),
        JoinSource::Results(block) => block.for_each_result(scope, &mut expand),
    }
}

pub struct Group {
    keys: Vec<Option<Value>>,
    accumulators: Vec<Accumulator>,
}

impl Grouping {
    #[inline]
    pub fn write_key(&self, row: &Scope<'_>, out: &mut Vec<u8>) -> Result<()> {
        for key in &self.keys {
            compare::write_key(key.evaluate(row)?.as_ref().map(ValueCow::view), out);
        }
        Ok(())
    }

    /// The one group of a query that has no keys, before any row.
    pub fn whole(&self) -> Group {
        Group {
            keys: Vec::new(),
            accumulators: self.aggregates.iter().map(|(aggregate, _)| aggregate.start()).collect(),
        }
    }

    /// The one group of a query that [only counts](Block::only_counts_items).
    pub fn counted(&self, rows: u64) -> Group {
        let count = |_| Accumulator::Count { only_true: false, count: rows as i64 };
        Group { keys: Vec::new(), accumulators: self.aggregates.iter().map(count).collect() }
    }

    /// The group that a row belongs to, before any row.
    pub fn start(&self, row: &Scope<'_>) -> Result<Group> {
        let keys = self.keys.iter().map(|key| Ok(key.evaluate(row)?.map(ValueCow::into_value)));
        Ok(Group { keys: keys.collect::<Result<_>>()?, ..self.whole() })
    }

    /// Returns by how many bytes the group grew.
    #[inline]
    pub fn add(&self, group: &mut Group, row: &Scope<'_>) -> Result<usize> {
        let mut grown = 0;
        for ((_, argument), accumulator) in self.aggregates.iter().zip(&mut group.accumulators) {
            grown += argument.evaluate(row)?.map_or(0, |value| accumulator.add(value.view()));
        }
        Ok(grown)
    }
}
