//! From a filter document to a [`Filter`].

use orrery_core::value::{Record, Value};

use super::schema::Schema;
use super::{Comparison, Filter, Matcher, Test};
use crate::error::{Result, bail, error};
use crate::language::context::Context;
use crate::language::expression::Expression;
use crate::language::geo::{Near, Region};
use crate::language::path::{FieldPath, is_reference_field};
use crate::language::regex::Regex;
use crate::language::text::TextSearch;
use crate::language::types::{AsBson, Bson, Type};

const TOP_LEVEL_OPERATORS: [&str; 11] = [
    "$and",
    "$or",
    "$nor",
    "$expr",
    "$jsonSchema",
    "$text",
    "$where",
    "$comment",
    "$sampleRate",
    "$alwaysTrue",
    "$alwaysFalse",
];

/// Whether a value is a set of operators, such as `{$gt: 1}`, and not an object to compare with.
pub fn is_operator_object(value: &Value) -> bool {
    matches!(value, Value::Record(Record(fields))
        if fields.first().is_some_and(|(name, _)| name.starts_with('$') && !is_reference_field(name)))
}

pub enum ElementTest {
    Equals(Value),
    /// The element stands where a field's value would, so an array in it is searched too.
    AsField(Filter),
    AsObject(Filter),
}

/// Where in the filter a clause stands. Some operators are allowed only near the top.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Conjunct,
    Alternative,
    Element,
}

pub struct Parser<'a> {
    context: &'a Context,
    text: Option<TextSearch>,
    near: Option<Near>,
}

impl<'a> Parser<'a> {
    pub fn new(context: &'a Context) -> Parser<'a> {
        Parser { context, text: None, near: None }
    }

    pub fn matcher(mut self, spec: &Record) -> Result<Matcher> {
        let filter = self.filter(spec, Level::Conjunct)?;
        if self.text.is_some() && self.near.is_some() {
            bail!(BadValue, "text and geoNear not allowed in same query");
        }
        Ok(Matcher { filter, context: self.context.clone(), text: self.text, near: self.near })
    }

    pub fn element_test(mut self, spec: &Value) -> Result<ElementTest> {
        Ok(match spec {
            Value::Record(record) if !tests_a_value(spec) || record.0[0].0 == "$not" => {
                ElementTest::AsObject(self.filter(record, Level::Element)?)
            }
            _ if matches!(spec.bson(), Bson::Object(_) | Bson::Regex { .. }) => {
                ElementTest::AsField(self.field("", spec, Level::Element)?)
            }
            _ => ElementTest::Equals(spec.clone()),
        })
    }

    fn filter(&mut self, spec: &Record, level: Level) -> Result<Filter> {
        let clause = |(name, value): (&str, &Value)| match name.starts_with('$') && !is_reference_field(name) {
            true => self.top_level_operator(name, value, level),
            false => self.field(name, value, level),
        };
        conjunction(spec.iter().map(clause))
    }

    fn top_level_operator(&mut self, name: &str, value: &Value, level: Level) -> Result<Filter> {
        Ok(match (name, value.bson()) {
            ("$and", _) => conjunction(self.branches(name, value, level)?.into_iter().map(Ok))?,
            ("$or" | "$nor", _) => {
                let inner = if level == Level::Element { level } else { Level::Alternative };
                let mut branches = self.branches(name, value, inner)?;
                let any = if branches.len() == 1 { branches.remove(0) } else { Filter::Or(branches) };
                if name == "$or" { any } else { Filter::Not(Box::new(any)) }
            }
            ("$expr" | "$jsonSchema" | "$text", _) if level == Level::Element => {
                bail!(BadValue, "{name} can only be applied to the top-level document")
            }
            ("$expr", _) => Filter::Expression(Expression::parse(value, self.context)?),
            ("$jsonSchema", _) => Filter::Schema(Box::new(Schema::parse(value)?)),
            ("$text", _) if level == Level::Alternative => {
                bail!(NoQueryExecutionPlans, "$text is not supported under $or or $nor")
            }
            ("$text", _) => match self.text.replace(TextSearch::parse(value)?) {
                Some(_) => bail!(BadValue, "Too many text expressions"),
                None => Filter::default(),
            },
            ("$where", _) => bail!(CommandNotSupported, "$where runs JavaScript, which is not supported; use $expr"),
            ("$comment", _) => Filter::default(),
            ("$sampleRate", _) => match value.view().as_f64() {
                Some(share @ 0.0..=1.0) => Filter::Sample(share),
                _ => bail!(BadValue, "the argument to $sampleRate must be a number in [0, 1]"),
            },
            ("$alwaysTrue", one) if one.whole() == Some(1) => Filter::default(),
            ("$alwaysFalse", one) if one.whole() == Some(1) => Filter::Or(Vec::new()),
            ("$alwaysTrue" | "$alwaysFalse", _) => bail!(FailedToParse, "{name} must be an integer value of 1"),
            _ => bail!(BadValue, "unknown top level operator: {name}"),
        })
    }

    fn branches(&mut self, name: &str, value: &Value, level: Level) -> Result<Vec<Filter>> {
        let branches = match value {
            Value::Sequence(branches) if !branches.is_empty() => branches,
            _ => bail!(BadValue, "{name} must be a nonempty array"),
        };
        let branch = |branch: &Value| match branch {
            Value::Record(branch) => self.filter(branch, level),
            _ => bail!(BadValue, "{name} entries need to be full objects"),
        };
        branches.iter().map(branch).collect()
    }

    fn field(&mut self, name: &str, value: &Value, level: Level) -> Result<Filter> {
        let path = FieldPath::new(name)?;
        let test = match value {
            Value::Record(operators) if is_operator_object(value) => {
                if let Some(near) = Near::from_operators(&path, operators)? {
                    if level != Level::Conjunct || self.near.replace(near).is_some() {
                        bail!(BadValue, "a filter can have one $near or $nearSphere, and only at its top level");
                    }
                    return Ok(Filter::default());
                }
                self.operators(operators)?
            }
            _ => equals_or_matches(value)?,
        };
        Ok(on_field(path, test))
    }

    fn operators(&mut self, operators: &Record) -> Result<Test> {
        let mut tests = Vec::with_capacity(operators.len());
        for (name, value) in operators.iter() {
            match name {
                "$options" if operators.get("$regex").is_some() => {}
                "$regex" => tests.push(regex(value, operators.get("$options"))?),
                _ => tests.push(self.operator(name, value)?),
            }
        }
        Ok(if tests.len() == 1 { tests.remove(0) } else { Test::All(tests) })
    }

    fn operator(&mut self, name: &str, value: &Value) -> Result<Test> {
        let not = |test| Test::Not(Box::new(test));
        Ok(match (name, value) {
            ("$eq", _) => compare(Comparison::Equal, value)?,
            ("$ne" | "$lt" | "$lte" | "$gt" | "$gte", _) if value.bson().kind() == Type::Regex => {
                bail!(BadValue, "Can't have a regex as the argument to {name}")
            }
            ("$ne", _) => not(compare(Comparison::Equal, value)?),
            ("$lt", _) => compare(Comparison::Less, value)?,
            ("$lte", _) => compare(Comparison::LessOrEqual, value)?,
            ("$gt", _) => compare(Comparison::Greater, value)?,
            ("$gte", _) => compare(Comparison::GreaterOrEqual, value)?,
            ("$in", Value::Sequence(values)) => self.one_of(values)?,
            ("$nin", Value::Sequence(values)) => not(self.one_of(values)?),
            ("$all", Value::Sequence(values)) => self.all_of(values)?,
            ("$in" | "$nin" | "$all", _) => bail!(BadValue, "{name} needs an array"),
            ("$exists", _) if value.bson().is_truthy() => Test::Exists,
            ("$exists", _) => not(Test::Exists),
            ("$type", _) => Test::Type(types(value)?),
            ("$size", _) => match value.bson().whole_i32() {
                Some(size @ 0..) => Test::Size(size as usize),
                _ => bail!(BadValue, "Failed to parse $size. Expected a non-negative integer, got {}", value.bson()),
            },
            ("$mod", _) => modulo(value)?,
            ("$not", Value::Record(operators)) if operators.is_empty() => bail!(BadValue, "$not cannot be empty"),
            ("$not", Value::Record(operators)) => not(self.operators(operators)?),
            ("$not", _) if value.bson().kind() == Type::Regex => not(regex(value, None)?),
            ("$not", _) => bail!(BadValue, "$not needs a regex or a document"),
            ("$elemMatch", Value::Record(spec)) if tests_a_value(value) => {
                Test::Element(Box::new(self.operators(spec)?))
            }
            ("$elemMatch", Value::Record(spec)) => Test::ElementObject(Box::new(self.filter(spec, Level::Element)?)),
            ("$elemMatch", _) => bail!(BadValue, "$elemMatch needs an Object"),
            ("$bitsAllSet" | "$bitsAllClear" | "$bitsAnySet" | "$bitsAnyClear", _) => Test::Bits {
                positions: bit_positions(name, value)?,
                all: name.contains("All"),
                set: name.ends_with("Set"),
            },
            ("$geoWithin" | "$within" | "$geoIntersects", _) => {
                Test::Geo(Box::new(Region::parse(value, name == "$geoIntersects")?))
            }
            ("$options", _) => bail!(BadValue, "$options needs a $regex"),
            _ => bail!(BadValue, "unknown operator: {name}"),
        })
    }

    fn one_of(&self, listed: &[Value]) -> Result<Test> {
        let (mut values, mut regexes) = (Vec::with_capacity(listed.len()), Vec::new());
        for value in listed {
            match value.bson() {
                _ if is_operator_object(value) => bail!(BadValue, "cannot nest $ under $in"),
                Bson::Undefined => bail!(BadValue, "InMatchExpression equality cannot be undefined"),
                Bson::Regex { pattern, options } => regexes.push(Regex::new(pattern, options)?),
                _ => values.push(value.clone()),
            }
        }
        Ok(Test::one_of(values, regexes, &self.context.collation))
    }

    fn all_of(&mut self, values: &[Value]) -> Result<Test> {
        let Some(first) = values.first() else { return Ok(Test::Never) };
        let by_elements = first.view().get("$elemMatch").is_some();
        let test = |value: &Value| match value {
            Value::Record(spec) if by_elements && spec.get("$elemMatch").is_some() => self.operators(spec),
            _ if by_elements => bail!(BadValue, "$all/$elemMatch has to be consistent"),
            _ if is_operator_object(value) => bail!(BadValue, "no $ expressions in $all"),
            _ => equals_or_matches(value),
        };
        values.iter().map(test).collect::<Result<_>>().map(Test::All)
    }
}

/// Whether the operators in `$elemMatch` or `$pull` apply to an element itself, rather than to its fields.
fn tests_a_value(spec: &Value) -> bool {
    let first = spec.view().as_record().and_then(|record| record.iter().next());
    is_operator_object(spec) && first.is_some_and(|(name, _)| !TOP_LEVEL_OPERATORS.contains(&name))
}

/// Joins filters, with nested conjunctions flattened so that the planner sees every clause.
fn conjunction(mut filters: impl ExactSizeIterator<Item = Result<Filter>>) -> Result<Filter> {
    if filters.len() == 1 {
        return filters.next().expect("there is one");
    }
    let mut conjuncts = Vec::with_capacity(filters.len());
    for filter in filters {
        match filter? {
            Filter::And(nested) => conjuncts.extend(nested),
            filter => conjuncts.push(filter),
        }
    }
    Ok(Filter::And(conjuncts))
}

/// Each operator on a field may be met by another element of an array, and a negation covers them all.
fn on_field(path: FieldPath, test: Test) -> Filter {
    match test {
        Test::Not(test) => Filter::Not(Box::new(on_field(path, *test))),
        Test::All(tests) => {
            let filters = tests.into_iter().map(|test| Ok(on_field(path.clone(), test)));
            conjunction(filters).expect("no part is an error")
        }
        test => Filter::Field(path, test),
    }
}

fn compare(comparison: Comparison, value: &Value) -> Result<Test> {
    match value.bson() {
        Bson::Undefined => bail!(BadValue, "cannot compare to undefined"),
        _ => Ok(Test::Compare(comparison, value.clone())),
    }
}

fn equals_or_matches(value: &Value) -> Result<Test> {
    if value.bson().kind() == Type::Regex { regex(value, None) } else { compare(Comparison::Equal, value) }
}

fn regex(pattern: &Value, options: Option<&Value>) -> Result<Test> {
    let options =
        options.map(|options| options.as_str().ok_or_else(|| error!(BadValue, "$options has to be a string")));
    let regex = match (pattern.bson(), options.transpose()?.filter(|options| !options.is_empty())) {
        (Bson::Regex { options: "", pattern } | Bson::String(pattern), options) => {
            Regex::new(pattern, options.unwrap_or_default())
        }
        (Bson::Regex { pattern, options }, None) => Regex::new(pattern, options),
        (Bson::Regex { .. }, Some(_)) => bail!(51075, "options set in both $regex and $options"),
        _ => bail!(BadValue, "$regex has to be a string"),
    };
    regex.map(Test::Regex)
}

pub(super) fn types(spec: &Value) -> Result<Vec<Type>> {
    let listed = if let Value::Sequence(listed) = spec { listed } else { std::slice::from_ref(spec) };
    let mut types = Vec::new();
    for kind in listed.iter().map(AsBson::bson) {
        match kind {
            Bson::String("number") => types.extend(Type::NUMBERS),
            Bson::String(name) if let Some(kind) = Type::from_name(name) => types.push(kind),
            Bson::String(name) => bail!(BadValue, "Unknown type name alias: {name}"),
            _ if let Some(kind) = kind.whole().and_then(Type::from_code) => types.push(kind),
            _ if kind.number().is_some() => bail!(BadValue, "Invalid numerical type code: {kind}"),
            _ => bail!(TypeMismatch, "type must be represented as a number or a string"),
        }
    }
    if types.is_empty() {
        bail!(FailedToParse, "$type must match at least one type");
    }
    Ok(types)
}

fn modulo(spec: &Value) -> Result<Test> {
    let whole = |value: &Value| value.bson().number()?.truncated();
    match spec {
        Value::Sequence(parts) if let [divisor, remainder] = parts.as_slice() => {
            match (whole(divisor), whole(remainder)) {
                (Some(0), _) => bail!(BadValue, "divisor cannot be 0"),
                (Some(divisor), Some(remainder)) => Ok(Test::Modulo { divisor, remainder }),
                _ => bail!(BadValue, "malformed mod, the divisor and the remainder must be finite numbers"),
            }
        }
        _ => bail!(BadValue, "malformed mod, needs to be an array of a divisor and a remainder"),
    }
}

fn bit_positions(name: &str, mask: &Value) -> Result<Vec<u32>> {
    let set_in = |bytes: &[u8]| {
        (0..bytes.len() as u32 * 8).filter(|bit| bytes[*bit as usize / 8] >> (bit % 8) & 1 == 1).collect()
    };
    match mask.bson() {
        Bson::Array(positions) => {
            let positions = positions.iter().map(|position| u32::try_from(position.bson().whole_i32()?).ok());
            positions.collect::<Option<_>>().ok_or_else(|| error!(BadValue, "bit positions must be integers >= 0"))
        }
        Bson::Binary(binary) => Ok(set_in(binary.bytes())),
        mask if let Some(bits @ 0..) = mask.whole() => Ok(set_in(&bits.to_le_bytes())),
        mask if mask.number().is_some() => bail!(FailedToParse, "{name} expected a non-negative integer: {mask}"),
        mask => bail!(BadValue, "{name} takes an Array, a number, or a BinData but received: {mask}"),
    }
}
