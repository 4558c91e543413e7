//! Runs a filter against a document.

use orrery_core::value::{Record, SequenceRef, Text, ValueRef};

use super::parse::ElementTest;
use super::{Comparison, ElementMatcher, Filter, Matcher, Test};
use crate::error::Result;
use crate::language::context::Context;
use crate::language::document::Root;
use crate::language::path::position;
use crate::language::regex::Regex;
use crate::language::types::{AsBson, Bson};

impl Matcher {
    #[inline]
    pub fn matches(&self, root: Root<'_>) -> Result<bool> {
        Run { context: &self.context, position: None }.filter(&self.filter, root)
    }

    /// The index of the array element that made a matching document match, which `$` in a path stands for.
    pub fn matched_position(&self, root: Root<'_>) -> Result<Option<usize>> {
        let mut run = Run { context: &self.context, position: None };
        Ok(run.filter(&self.filter, root)?.then_some(run.position).flatten())
    }
}

impl ElementMatcher {
    pub fn matches(&self, element: ValueRef<'_>) -> Result<bool> {
        let mut run = Run { context: &self.context, position: None };
        match (&self.test, element) {
            (ElementTest::Equals(value), _) => Ok(self.context.collation.equal(value, element)),
            (ElementTest::AsField(filter), _) => run.filter(filter, (&Record::new().with("", element)).into()),
            (ElementTest::AsObject(filter), ValueRef::Record(object)) => run.filter(filter, Root::Shown(object)),
            (ElementTest::AsObject(_), _) => Ok(false),
        }
    }
}

struct Run<'a> {
    context: &'a Context,
    /// Where in the outermost array the last test that passed found its value.
    position: Option<usize>,
}

impl Run<'_> {
    fn filter(&mut self, filter: &Filter, root: Root<'_>) -> Result<bool> {
        Ok(match filter {
            Filter::Field(path, test) => self.path(root.get(path.head()), path.tail(), test)?,
            Filter::And(filters) => !any(filters, |filter| Ok(!self.filter(filter, root)?))?,
            Filter::Or(filters) => any(filters, |filter| self.aside().filter(filter, root))?,
            Filter::Not(filter) => !self.aside().filter(filter, root)?,
            Filter::Expression(expression) => expression.evaluate_in(&root.into())?.bson().is_truthy(),
            Filter::Schema(schema) => schema.accepts(ValueRef::Record(root.whole()))?,
            Filter::Sample(share) => rand::random::<f64>() < *share,
        })
    }

    /// A run whose position does not count.
    fn aside(&self) -> Run<'_> {
        Run { context: self.context, position: None }
    }

    #[inline]
    fn path(&mut self, value: Option<ValueRef<'_>>, steps: &[Text], test: &Test) -> Result<bool> {
        match (value, steps) {
            (Some(ValueRef::Sequence(elements)), []) => {
                let is_about_arrays = matches!(test, Test::Size(_) | Test::Element(_) | Test::ElementObject(_));
                Ok(!is_about_arrays && self.any_element(elements, |run, _, element| run.test(test, Some(element)))?
                    || self.test(test, value)?)
            }
            (_, []) if let Test::Compare(comparison, operand) = test => {
                Ok(self.compare(*comparison, value.bson(), operand.bson()))
            }
            (_, []) => self.test(test, value),
            (Some(ValueRef::Sequence(elements)), _) => self.through_array(elements, steps, test),
            (_, [step, rest @ ..]) => self.path(value.and_then(|value| value.get(step)), rest, test),
        }
    }

    /// A step into an array is taken in each object in it. A number also picks the element at that position.
    fn through_array(&mut self, elements: SequenceRef<'_>, steps: &[Text], test: &Test) -> Result<bool> {
        let (picked, rest) = (position(&steps[0]), &steps[1..]);
        self.any_element(elements, |run, index, element| {
            if element.as_record().is_some() && run.path(Some(element), steps, test)? {
                return Ok(true);
            }
            match element {
                _ if picked != Some(index) => Ok(false),
                _ if rest.is_empty() => run.test(test, Some(element)),
                ValueRef::Record(_) | ValueRef::Sequence(_) => run.path(Some(element), rest, test),
                _ => Ok(false),
            }
        })
    }

    fn any_element<'v>(
        &mut self,
        elements: SequenceRef<'v>,
        mut passes: impl FnMut(&mut Self, usize, ValueRef<'v>) -> Result<bool>,
    ) -> Result<bool> {
        for (index, element) in elements.iter().enumerate() {
            if passes(self, index, element)? {
                self.position = Some(index);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn test(&mut self, test: &Test, value: Option<ValueRef<'_>>) -> Result<bool> {
        let found = value.bson();
        Ok(match (test, found) {
            (Test::Compare(comparison, operand), _) => self.compare(*comparison, found, operand.bson()),
            (Test::In(values, regexes), _) => {
                let sought = if found.is_nullish() { Bson::Null } else { found };
                values.binary_search_by(|value| self.context.collation.compare(value, sought)).is_ok()
                    || any(regexes, |regex| self.matches_regex(regex, found))?
            }
            (Test::Regex(regex), _) => self.matches_regex(regex, found)?,
            (Test::Exists, _) => value.is_some(),
            (Test::Type(types), _) => types.contains(&found.kind()),
            (Test::Modulo { divisor, remainder }, _) => {
                let whole = found.number().and_then(|number| number.truncated());
                whole.is_some_and(|whole| whole.wrapping_rem(*divisor) == *remainder)
            }
            (Test::Bits { positions, all, set }, _) => has_bits(found, positions, *all, *set),
            (Test::Geo(region), _) => value.is_some_and(|value| region.matches(value)),
            (Test::Size(size), Bson::Array(elements)) => elements.len() == *size,
            (Test::Element(test), Bson::Array(elements)) => {
                self.any_element(elements, |run, _, element| run.aside().test(test, Some(element)))?
            }
            (Test::ElementObject(filter), Bson::Array(elements)) => {
                self.any_element(elements, |run, _, element| run.aside().object(filter, element))?
            }
            (Test::All(tests), _) => !any(tests, |test| Ok(!self.test(test, value)?))?,
            (Test::Not(test), _) => !self.aside().test(test, value)?,
            (Test::Size(_) | Test::Element(_) | Test::ElementObject(_) | Test::Never, _) => false,
        })
    }

    fn matches_regex(&self, regex: &Regex, value: Bson<'_>) -> Result<bool> {
        match value {
            Bson::String(text) | Bson::Symbol(text) => self.context.check().and_then(|()| regex.is_match(text)),
            Bson::Regex { pattern, options } => Ok(*regex.pattern == *pattern && *regex.options == *options),
            _ => Ok(false),
        }
    }

    /// An array counts as an object whose names are its positions.
    fn object(&mut self, filter: &Filter, value: ValueRef<'_>) -> Result<bool> {
        match value {
            ValueRef::Record(object) => self.filter(filter, Root::Shown(object)),
            ValueRef::Sequence(elements) => {
                let fields = elements.iter().enumerate().map(|(index, element)| (index.to_string(), element.into()));
                self.filter(filter, (&fields.collect::<Record>()).into())
            }
            _ => Ok(false),
        }
    }

    /// Only values of one rank compare, but null stands for a missing value too, and the extreme keys bound them all.
    #[inline]
    fn compare(&self, comparison: Comparison, found: Bson<'_>, operand: Bson<'_>) -> bool {
        let is_nan = |value: Bson<'_>| value.number().is_some_and(|number| number.is_nan());
        match operand {
            Bson::Int(operand) if let Bson::Int(found) = found => comparison.accepts(found.cmp(&operand)),
            Bson::Null => found.is_nullish() && comparison.accepts(std::cmp::Ordering::Equal),
            Bson::MinKey | Bson::MaxKey => comparison.accepts(self.context.collation.compare(found, operand)),
            _ => {
                found.kind().rank() == operand.kind().rank()
                    && comparison.accepts(self.context.collation.compare(found, operand))
                    && is_nan(found) == is_nan(operand)
            }
        }
    }
}

#[inline]
pub(super) fn any<T>(items: impl IntoIterator<Item = T>, mut passes: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    for item in items {
        if passes(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_bits(value: Bson<'_>, positions: &[u32], all: bool, set: bool) -> bool {
    let holds = |bit: &dyn Fn(u32) -> bool| {
        let mut verdicts = positions.iter().map(|position| bit(*position) == set);
        if all { verdicts.all(|verdict| verdict) } else { verdicts.any(|verdict| verdict) }
    };
    match value {
        Bson::Binary(binary) => {
            holds(&|bit| binary.bytes().get(bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1))
        }
        // Bits past the 64th repeat the sign.
        _ => value.whole().is_some_and(|whole| holds(&|bit| whole >> bit.min(63) & 1 == 1)),
    }
}
