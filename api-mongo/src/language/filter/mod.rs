//! Query filters, such as `{age: {$gte: 21}, "tags": "red"}`.

mod matching;
mod parse;
mod schema;

pub use orrery_core::query::Comparison;
use orrery_core::value::{Record, Value};
pub use parse::is_operator_object;

pub use self::schema::Schema;
use super::collation::Collation;
use super::context::Context;
use super::expression::Expression;
use super::geo::{Near, Region};
use super::path::FieldPath;
use super::regex::Regex;
use super::text::TextSearch;
use super::types::Type;
use crate::error::{Result, bail};

/// A parsed filter, with all that is needed to run it.
#[derive(Default)]
pub struct Matcher {
    pub filter: Filter,
    context: Context,
    /// A `$text` clause. It needs the collection's text index, so the scan applies it and [`Matcher::matches`] does
    /// not.
    pub text: Option<TextSearch>,
    /// A `$near` clause, which the scan likewise applies, because it also sorts.
    pub near: Option<Near>,
}

impl Matcher {
    /// A filter that stands first in a query, and so may search text or sort by distance.
    pub fn for_scan(spec: &Record, context: &Context) -> Result<Matcher> {
        parse::Parser::new(context).matcher(spec)
    }

    /// The filter that a field equals one of the values.
    pub fn one_of(path: FieldPath, values: Vec<Value>, context: &Context) -> Matcher {
        let filter = Filter::Field(path, Test::one_of(values, Vec::new(), &context.collation));
        Matcher { filter, context: context.clone(), ..Matcher::default() }
    }

    pub fn collation(&self) -> &Collation {
        &self.context.collation
    }

    /// A filter that sees one document at a time.
    pub fn parse(spec: &Record, context: &Context) -> Result<Matcher> {
        match Matcher::for_scan(spec, context)? {
            Matcher { text: Some(_), .. } => bail!(17313, "$text is only allowed in the first filter of a query"),
            Matcher { near: Some(_), .. } => bail!(5626500, "$geoNear, $near, and $nearSphere are not allowed here"),
            matcher => Ok(matcher),
        }
    }
}

pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    /// Some value that the path leads to passes the test.
    Field(FieldPath, Test),
    Expression(Expression),
    Schema(Box<Schema>),
    /// The share of documents to keep.
    Sample(f64),
}

impl Default for Filter {
    fn default() -> Filter {
        Filter::And(Vec::new())
    }
}

impl Filter {
    /// The filters that must all hold.
    pub fn conjuncts(&self) -> &[Filter] {
        if let Filter::And(filters) = self { filters } else { std::slice::from_ref(self) }
    }

    /// The fields that must each equal one value, and those values.
    pub fn equalities(&self) -> impl Iterator<Item = (&FieldPath, &Value)> {
        self.conjuncts().iter().filter_map(|filter| match filter {
            Filter::Field(path, Test::Compare(Comparison::Equal, value)) => Some((path, value)),
            _ => None,
        })
    }
}

/// A question about one value.
pub enum Test {
    Compare(Comparison, Value),
    /// The values are sorted.
    In(Vec<Value>, Vec<Regex>),
    Regex(Regex),
    Exists,
    Type(Vec<Type>),
    Modulo {
        divisor: i64,
        remainder: i64,
    },
    Bits {
        positions: Vec<u32>,
        all: bool,
        set: bool,
    },
    Geo(Box<Region>),
    Size(usize),
    /// An element passes the test.
    Element(Box<Test>),
    /// An element is an object that passes the filter.
    ElementObject(Box<Filter>),
    All(Vec<Test>),
    Not(Box<Test>),
    Never,
}

impl Test {
    fn one_of(mut values: Vec<Value>, regexes: Vec<Regex>, collation: &Collation) -> Test {
        values.sort_by(|left, right| collation.compare(left, right));
        values.dedup_by(|left, right| collation.equal(&*left, &*right));
        match values.len() {
            1 if regexes.is_empty() => Test::Compare(Comparison::Equal, values.remove(0)),
            _ => Test::In(values, regexes),
        }
    }
}

/// The condition of `$pull`, which applies to each element of an array.
pub struct ElementMatcher {
    test: parse::ElementTest,
    context: Context,
}

impl ElementMatcher {
    pub fn parse(spec: &Value, context: &Context) -> Result<ElementMatcher> {
        Ok(ElementMatcher { test: parse::Parser::new(context).element_test(spec)?, context: context.clone() })
    }
}
