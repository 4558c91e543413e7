//! From restrictions and bound values to the keys that a statement reads or writes.

use orrery_core::ByteRange;
use orrery_core::partition::hash_of_token;
use orrery_core::query::Comparison;
use orrery_core::value::{Value, ValueCow, ValueRef};
use smallvec::SmallVec;

use super::restrictions::Restrictions;
use super::test::{BoundTest, Target, Test};
use crate::catalog::Table;
use crate::error::{Result, refuse, require};
use crate::language::ast::Operator;
use crate::language::expression::Scope;

/// The most keys that the `IN`s of one statement may combine to.
const MAX_COMBINATIONS: usize = 100_000;

/// The values of some key columns.
pub type KeyValues = SmallVec<[Value; 2]>;
type Combinations = SmallVec<[KeyValues; 1]>;

pub struct Keys<'a> {
    pub table: &'a Table,
    pub restrictions: &'a Restrictions,
    pub scope: Scope<'a>,
}

impl<'a> Keys<'a> {
    /// Each partition key that is named, in the order of their values. If none is, one without values.
    pub fn partitions(&self) -> Result<Combinations> {
        let partitions = self.combine(&self.restrictions.partition)?;
        if let ([column], [_]) = (self.table.partition(), &self.restrictions.partition[..]) {
            let is_empty = |key: &KeyValues| match key[0].view() {
                ValueRef::String(text) => text.is_empty(),
                value @ (ValueRef::Bytes(_) | ValueRef::Tagged(_) | ValueRef::Sequence(_) | ValueRef::Record(_)) => {
                    column.column_type().packed(value).is_empty()
                }
                _ => false,
            };
            require!(!partitions.iter().any(is_empty), "Key may not be empty");
        }
        Ok(partitions)
    }

    /// Each combination of the clustering values that are named, which may stop short of the last column.
    pub fn clusterings(&self) -> Result<Combinations> {
        let tests = &self.restrictions.clustering;
        self.combine(&tests[..tests.partition_point(|test| !test.operator.is_slice())])
    }

    /// The selected clustering keys, as disjoint ranges in order.
    pub fn clustering_ranges(&self) -> Result<Vec<ByteRange>> {
        let bounds = self.restrictions.clustering.iter().filter(|test| test.operator.is_slice());
        let bounds = bounds.map(|test| self.bind(test, true)).collect::<Result<SmallVec<[_; 2]>>>()?;
        let mut ranges = Vec::new();
        for prefix in self.clusterings()? {
            let prefix: SmallVec<[_; 4]> = prefix.iter().map(Value::view).collect();
            let mut inside = vec![ByteRange::prefix(&self.clustering_key(&prefix))];
            for bound in &bounds {
                let allowed = self.beyond(&prefix, bound);
                inside = inside
                    .iter()
                    .flat_map(|range| allowed.iter().map(|other| range.clone().intersect(other)))
                    .collect();
            }
            ranges.extend(inside.into_iter().filter(|range| !range.is_empty()));
        }
        ranges.sort_by(|left, right| left.start.cmp(&right.start));
        ranges.dedup_by(|next, joined| {
            let touches = joined.end.as_ref() == Some(&next.start);
            if touches {
                joined.end = next.end.take();
            }
            touches
        });
        Ok(ranges)
    }

    /// The keys whose tokens are allowed.
    pub fn token_range(&self) -> Result<ByteRange> {
        let mut range = ByteRange::ALL;
        for test in &self.restrictions.tokens {
            let bound = self.bind(test, true)?;
            let Some(token) = bound.values[0].view().as_i64() else { refuse!("Invalid empty value for a token") };
            // As an upper bound, the ring's least token is also its end.
            if token > i64::MIN || !test.operator.is_upper_bound() {
                range = range.intersect(&side(&hash_of_token(token), test.operator, false));
            }
        }
        Ok(range)
    }

    pub fn filters(&self) -> Result<Vec<BoundTest<'a>>> {
        self.restrictions.filters.iter().map(|test| self.bind(test, false)).collect()
    }

    fn clustering_key(&self, values: &[ValueRef<'_>]) -> Vec<u8> {
        let mut key = Vec::with_capacity(16 * values.len());
        self.table.schema().write_clustering_key(values, &mut key);
        key
    }

    /// `(a, b) > (1, 2)` is `a > 1`, or `a = 1` and `b > 2`. Each is one range, whichever way its column runs.
    fn beyond(&self, prefix: &[ValueRef<'_>], bound: &BoundTest<'_>) -> Vec<ByteRange> {
        let mut values = prefix.to_vec();
        values.extend(parts(bound.test, &bound.values[0]));
        let range = |at: usize| {
            let operator = match bound.test.operator {
                Operator::Compare(Comparison::GreaterOrEqual) if at + 1 < values.len() => {
                    Operator::Compare(Comparison::Greater)
                }
                Operator::Compare(Comparison::LessOrEqual) if at + 1 < values.len() => {
                    Operator::Compare(Comparison::Less)
                }
                operator => operator,
            };
            let descending = self.table.clustering()[at].stored.descending;
            side(&self.clustering_key(&values[..=at]), operator, descending)
                .intersect(&ByteRange::prefix(&self.clustering_key(&values[..at])))
        };
        (prefix.len()..values.len()).map(range).collect()
    }

    fn combine(&self, tests: &'a [Test]) -> Result<Combinations> {
        let mut combinations = Combinations::from([KeyValues::new()]);
        for test in tests {
            let mut choices = self.bind(test, true)?.values;
            if let [only] = &choices[..] {
                combinations.iter_mut().for_each(|values| values.extend(parts(test, only).map(Value::from)));
                continue;
            }
            choices.sort_by(|left, right| test.value_type.compare(left.view(), right.view()));
            choices.dedup_by(|left, right| test.value_type.compare(left.view(), right.view()).is_eq());
            require!(
                combinations.len() * choices.len() <= MAX_COMBINATIONS,
                "The IN relations combine to more than {MAX_COMBINATIONS} keys"
            );
            let extend = |values: &KeyValues, choice| {
                values.iter().cloned().chain(parts(test, choice).map(Value::from)).collect()
            };
            combinations = combinations
                .iter()
                .flat_map(|values| choices.iter().map(move |choice| extend(values, choice)))
                .collect();
        }
        Ok(combinations)
    }

    /// Binds a test, none of whose values may be null or unset.
    fn bind(&self, test: &'a Test, is_key: bool) -> Result<BoundTest<'a>> {
        let name = &self.table.columns[test.columns.start].name;
        let (verdict, place) = if is_key { ("Invalid", " in condition") } else { ("Unsupported", "") };
        let what = if matches!(test.target, Target::Element(_)) { "map value" } else { "value" };
        require!(
            !matches!(&test.target, Target::Element(key) if key.is_unset(self.scope.bound)),
            "Unsupported unset map key for column {name}"
        );
        require!(
            !test.expressions().iter().any(|value| value.is_unset(self.scope.bound)),
            "{verdict} unset {what} for column {name}"
        );
        let bound = test.bind(&self.scope)?;
        require!(
            !matches!((&test.target, bound.key.view()), (Target::Element(_), ValueRef::Null)),
            "Unsupported null map key for column {name}"
        );
        for value in &bound.values {
            let present = parts(test, value).take_while(|part| !matches!(part, ValueRef::Null)).count();
            if present < if matches!(test.target, Target::Tuple) { test.columns.len() } else { 1 } {
                let name = &self.table.columns[test.columns.start + present].name;
                refuse!("{verdict} null {what}{place} for column {name}");
            }
        }
        Ok(bound)
    }
}

/// The value for each column of a test.
fn parts<'v>(test: &Test, value: &'v ValueCow<'_>) -> impl Iterator<Item = ValueRef<'v>> + use<'v> {
    let (whole, tuple) =
        if matches!(test.target, Target::Tuple) { (None, value.view()) } else { (Some(value.view()), ValueRef::Null) };
    whole.into_iter().chain(tuple.parts())
}

/// The keys that stand to those with this prefix as the operator says.
fn side(prefix: &[u8], operator: Operator, descending: bool) -> ByteRange {
    let inclusive = matches!(operator, Operator::Compare(Comparison::GreaterOrEqual | Comparison::LessOrEqual));
    match operator {
        Operator::EQUAL => ByteRange::prefix(prefix),
        _ if operator.is_lower_bound() != descending => ByteRange::from_prefix(prefix, inclusive),
        _ => ByteRange::to_prefix(prefix, inclusive),
    }
}
