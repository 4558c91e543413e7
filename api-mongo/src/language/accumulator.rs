//! Accumulators, such as `$sum` and `$push`, for `$group`, for windows and over arrays.

use std::collections::{BTreeMap, VecDeque};

use orrery_core::value::{Record, Value, ValueRef};

use super::arguments::Arguments;
use super::collation::Collation;
use super::context::Context;
use super::document::Document;
use super::expression::{Expression, Operand, check_size};
use super::number::{Number, Sum};
use super::sort::Sort;
use super::types::{AsBson, Bson, array};
use crate::error::{Result, bail, error};

pub struct Accumulator {
    pub kind: Kind,
    argument: Expression,
    /// The order of `$top` and `$bottom`.
    sort: Option<Sort>,
}

#[derive(Clone)]
pub enum Kind {
    Sum,
    Average,
    Deviation {
        sample: bool,
    },
    Min,
    Max,
    First,
    Last,
    Push,
    AddToSet,
    MergeObjects,
    FirstN(usize),
    LastN(usize),
    MinN(usize),
    MaxN(usize),
    /// Takes pairs of a sort key and a value. Without a count, the result is one value and not an array.
    Ranked {
        count: Option<usize>,
        bottom: bool,
    },
    /// Without a list of ranks, the result is the median.
    Percentiles(Option<Vec<f64>>),
}

impl Accumulator {
    /// Nothing if there is no accumulator of that name.
    pub fn parse(name: &str, spec: &Value, context: &Context) -> Result<Option<Accumulator>> {
        let kind = match name {
            "$sum" => Kind::Sum,
            "$avg" => Kind::Average,
            "$stdDevPop" => Kind::Deviation { sample: false },
            "$stdDevSamp" => Kind::Deviation { sample: true },
            "$min" => Kind::Min,
            "$max" => Kind::Max,
            "$first" => Kind::First,
            "$last" => Kind::Last,
            "$push" => Kind::Push,
            "$addToSet" => Kind::AddToSet,
            "$mergeObjects" => Kind::MergeObjects,
            "$count" if *spec == Record::new().into() => return Ok(Some(Accumulator::counting())),
            "$count" => bail!(TypeMismatch, "$count takes no arguments, i.e. $count:{{}}"),
            "$firstN" | "$lastN" | "$minN" | "$maxN" | "$top" | "$topN" | "$bottom" | "$bottomN" | "$median"
            | "$percentile" => return Accumulator::with_options(name, spec, context).map(Some),
            "$accumulator" => bail!(CommandNotSupported, "$accumulator runs JavaScript, which is not supported"),
            _ => return Ok(None),
        };
        if let Value::Sequence(_) = spec {
            bail!(40237, "The {name} accumulator is a unary operator");
        }
        Ok(Some(Accumulator { kind, argument: Expression::parse(spec, context)?, sort: None }))
    }

    pub fn counting() -> Accumulator {
        Accumulator { kind: Kind::Sum, argument: Expression::Constant(Some(Value::I32(1))), sort: None }
    }

    fn with_options(name: &str, spec: &Value, context: &Context) -> Result<Accumulator> {
        let mut options = Arguments::of("accumulator", spec, 5787801)?;
        let mut expression = |field, code| match options.take(field) {
            Some(spec) => Expression::parse(&spec, context),
            None => bail!((code), "Missing value for '{field}' in {name}"),
        };
        let is_ranked = name.starts_with("$top") || name.starts_with("$bottom");
        let argument = if is_ranked { expression("output", 5788004)? } else { expression("input", 5787907)? };
        let count = name.ends_with('N').then(|| match expression("n", if is_ranked { 5788003 } else { 5787906 })? {
            Expression::Constant(n) => parse_n(n.as_ref().bson()),
            _ => bail!(NotImplemented, "'n' in {name} must be the same for every group"),
        });
        let kind = match (name, count.transpose()?) {
            ("$firstN", Some(count)) => Kind::FirstN(count),
            ("$lastN", Some(count)) => Kind::LastN(count),
            ("$minN", Some(count)) => Kind::MinN(count),
            ("$maxN", Some(count)) => Kind::MaxN(count),
            (_, count) if is_ranked => Kind::Ranked { count, bottom: name.starts_with("$bottom") },
            _ => {
                let method = expression("method", 40414)?;
                let ranks = (name == "$percentile").then(|| expression("p", 40414)).transpose()?;
                parse_percentiles(method.as_constant().bson(), ranks.as_ref().map(|ranks| ranks.as_constant().bson()))?
            }
        };
        let sort = is_ranked.then(|| match options.optional("sortBy")? {
            Some(spec) => Sort::parse(&spec, &context.collation),
            None => bail!(5788005, "Missing value for 'sortBy' in {name}"),
        });
        let sort = sort.transpose()?;
        options.finish_with(if is_ranked { 5788002 } else { 5787901 })?;
        Ok(Accumulator { kind, argument, sort })
    }

    pub fn is_count(&self) -> bool {
        matches!(self.kind, Kind::Sum) && self.argument.as_constant() == Some(&Value::I32(1))
    }

    /// What one document gives to [`State::add`].
    #[inline]
    pub fn input<'a>(&'a self, document: &'a Document) -> Result<Operand<'a>> {
        let value = self.argument.evaluate(document)?;
        let Some(sort) = &self.sort else { return Ok(value) };
        let mut key = Vec::new();
        sort.write_key(document, &mut key)?;
        Ok(array([Value::Bytes(key), value.or_null()]).into())
    }
}

pub fn parse_n(n: Bson<'_>) -> Result<usize> {
    match n.whole() {
        Some(n @ 1..) => Ok(n as usize),
        Some(_) => bail!(5787908, "'n' must be greater than 0, found {n}"),
        None => bail!((if n.number().is_some() { 5787903 } else { 5787902 }), "'n' must be an integer, found {n}"),
    }
}

pub fn parse_percentiles(method: Bson<'_>, ranks: Option<Bson<'_>>) -> Result<Kind> {
    if method.as_str() != Some("approximate") {
        bail!(BadValue, "Currently only 'approximate' can be used as percentile 'method'.");
    }
    let parse = |ranks| {
        let Bson::Array(ranks) = ranks else { return None };
        ranks.iter().map(|rank| rank.as_f64().filter(|rank| (0.0..=1.0).contains(rank))).collect()
    };
    let invalid = || error!(7750301, "The $percentile 'p' field must be a constant array of numbers from [0.0, 1.0]");
    ranks.map(|ranks| parse(ranks).ok_or_else(invalid)).transpose().map(Kind::Percentiles)
}

pub fn merge_into(merged: &mut Record, object: Bson<'_>) -> Result<()> {
    match object {
        Bson::Object(fields) if merged.is_empty() => *merged = fields.to_record(),
        Bson::Object(fields) => fields.iter().for_each(|(name, value)| merged.set(name, value)),
        _ if object.is_nullish() => {}
        _ => bail!(40400, "$mergeObjects requires object inputs, but input {object} is of type {}", object.kind()),
    }
    Ok(())
}

/// What an accumulator has gathered so far.
#[derive(Clone)]
pub enum State {
    Total {
        sum: Sum,
        count: i64,
    },
    /// Welford's running mean and sum of squared distances from it.
    Moments {
        count: f64,
        mean: f64,
        squares: f64,
    },
    One(Option<Value>),
    Object(Record),
    List {
        values: VecDeque<Value>,
        bytes: usize,
    },
    Sorted {
        values: BTreeMap<Vec<u8>, Value>,
        bytes: usize,
        added: u64,
    },
    Samples(Vec<f64>),
}

impl State {
    pub fn new(kind: &Kind) -> State {
        match kind {
            Kind::Sum | Kind::Average => State::Total { sum: Sum::default(), count: 0 },
            Kind::Deviation { .. } => State::Moments { count: 0.0, mean: 0.0, squares: 0.0 },
            Kind::Min | Kind::Max | Kind::First | Kind::Last => State::One(None),
            Kind::MergeObjects => State::Object(Record::new()),
            Kind::Push | Kind::FirstN(_) | Kind::LastN(_) => State::List { values: VecDeque::new(), bytes: 0 },
            Kind::AddToSet | Kind::MinN(_) | Kind::MaxN(_) | Kind::Ranked { .. } => {
                State::Sorted { values: BTreeMap::new(), bytes: 0, added: 0 }
            }
            Kind::Percentiles(_) => State::Samples(Vec::new()),
        }
    }

    #[inline]
    pub fn add(&mut self, kind: &Kind, value: Option<ValueRef<'_>>, collation: &Collation) -> Result<()> {
        match (&mut *self, value.bson().number()) {
            (State::Total { sum, count }, Some(number)) => {
                sum.add(number);
                *count += 1;
            }
            (State::Moments { count, mean, squares }, Some(number)) => {
                let distance = number.to_f64() - *mean;
                *count += 1.0;
                *mean += distance / *count;
                *squares += distance * (number.to_f64() - *mean);
            }
            (State::Samples(samples), Some(number)) if !number.is_nan() => samples.push(number.to_f64()),
            (State::Total { .. } | State::Moments { .. } | State::Samples(_), _) => {}
            _ => self.keep(kind, value, collation)?,
        }
        Ok(())
    }

    /// [`State::add`] for the accumulators that hold on to values.
    fn keep(&mut self, kind: &Kind, given: Option<ValueRef<'_>>, collation: &Collation) -> Result<()> {
        let value = given.unwrap_or(ValueRef::Null);
        match (&mut *self, kind) {
            (_, Kind::Min | Kind::Max | Kind::MinN(_) | Kind::MaxN(_)) if value.bson().is_nullish() => {}
            (_, Kind::Push | Kind::AddToSet) if given.is_none() => {}
            (State::One(Some(_)), Kind::First) => {}
            (State::One(Some(least)), Kind::Min) if collation.compare(value, &*least).is_ge() => {}
            (State::One(Some(greatest)), Kind::Max) if collation.compare(value, &*greatest).is_le() => {}
            (State::One(kept), _) => *kept = Some(value.into()),
            (State::Object(merged), _) => merge_into(merged, value.bson())?,
            (State::List { values, .. }, Kind::FirstN(count)) if values.len() == *count => {}
            (State::List { values, bytes }, _) => {
                if matches!(kind, Kind::LastN(count) if values.len() == *count) {
                    *bytes -= values.pop_front().map_or(0, |oldest| oldest.view().size_bytes());
                }
                *bytes += values.push_back_mut(value.into()).view().size_bytes();
            }
            (State::Sorted { values, bytes, added }, _) => {
                let (mut key, value) = match (kind, value.as_sequence().map(|pair| (pair.get(0), pair.get(1)))) {
                    (Kind::Ranked { .. }, Some((Some(ValueRef::Bytes(key)), Some(value)))) => (key.to_vec(), value),
                    _ => (collation.key(value), value),
                };
                let (most, from_end) = kind.kept_in_order();
                if !matches!(kind, Kind::AddToSet) {
                    // Equal values stay apart, and the earlier one is kept in preference.
                    *added += 1;
                    key.extend_from_slice(&if from_end { !*added } else { *added }.to_be_bytes());
                }
                let size = |key: &[u8], value: &Value| key.len() + value.view().size_bytes();
                values.entry(key).or_insert_with_key(|key| {
                    let value = value.to_value();
                    *bytes += size(key, &value);
                    value
                });
                if values.len() > most {
                    let dropped = if from_end { values.pop_first() } else { values.pop_last() };
                    *bytes -= dropped.map_or(0, |(key, value)| size(&key, &value));
                }
            }
            _ => unreachable!("numbers are added up by the caller"),
        }
        check_size(self.size_bytes())
    }

    pub fn size_bytes(&self) -> usize {
        match self {
            State::Total { .. } | State::Moments { .. } => 0,
            State::One(value) => value.as_ref().map_or(0, |value| value.view().size_bytes()),
            State::Object(merged) => ValueRef::Record(merged.view()).size_bytes(),
            State::List { bytes, .. } | State::Sorted { bytes, .. } => *bytes,
            State::Samples(samples) => size_of_val(samples.as_slice()),
        }
    }

    pub fn result(self, kind: &Kind) -> Value {
        match (self, kind) {
            (State::Total { sum, .. }, Kind::Sum) => sum.total().into(),
            (State::Total { count: 0, .. }, _) => Value::Null,
            (State::Total { sum, count }, _) => sum.total().divided_by(Number::Long(count)).into(),
            (State::Moments { count, squares, .. }, _) => {
                let freedom = count - f64::from(matches!(kind, Kind::Deviation { sample: true }));
                if freedom > 0.0 { (squares / freedom).sqrt().into() } else { Value::Null }
            }
            (State::One(value), _) => value.unwrap_or_default(),
            (State::Object(merged), _) => merged.into(),
            (State::List { values, .. }, _) => array(values),
            (State::Sorted { values, .. }, Kind::Ranked { count: None, .. }) => {
                values.into_values().next().unwrap_or_default()
            }
            (State::Sorted { values, .. }, Kind::MaxN(_)) => array(values.into_values().rev()),
            (State::Sorted { values, .. }, _) => array(values.into_values()),
            (State::Samples(mut samples), _) => {
                samples.sort_by(f64::total_cmp);
                let at = |rank: &f64| {
                    let index = ((samples.len() as f64 * rank).ceil() as usize).saturating_sub(1);
                    samples.get(index).map_or(Value::Null, |sample| Value::F64(*sample))
                };
                if let Kind::Percentiles(Some(ranks)) = kind { array(ranks.iter().map(at)) } else { at(&0.5) }
            }
        }
    }
}

impl Kind {
    /// How many sorted values are kept, and whether those are the last ones.
    fn kept_in_order(&self) -> (usize, bool) {
        match *self {
            Kind::MinN(count) => (count, false),
            Kind::MaxN(count) => (count, true),
            Kind::Ranked { count, bottom } => (count.unwrap_or(1), bottom),
            _ => (usize::MAX, false),
        }
    }
}
