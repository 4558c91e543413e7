//! The OData `$filter` language: text is parsed into a [`Filter`], which the planner turns into a core query that may
//! select too much, and the evaluator then applies exactly.

mod evaluate;
mod parse;
mod plan;

pub use orrery_core::query::Comparison;
use orrery_core::value::Value;

pub use evaluate::Properties;
pub use parse::take_quoted;
pub use plan::plan;

#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    /// With no terms, true.
    All(Vec<Filter>),
    /// With no terms, false.
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Compare {
        property: String,
        comparison: Comparison,
        literal: Value,
    },
}

impl Filter {
    pub fn constant(truth: bool) -> Self {
        if truth { Self::All(Vec::new()) } else { Self::Any(Vec::new()) }
    }

    pub fn compare(property: &str, comparison: Comparison, literal: Value) -> Self {
        Self::Compare { property: property.to_owned(), comparison, literal }
    }

    /// A flat conjunction, so that the planner finds the keys however the client bracketed them.
    pub fn all(terms: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for term in terms {
            match term {
                Self::All(inner) => flat.extend(inner),
                term => flat.push(term),
            }
        }
        if flat.len() == 1 { flat.remove(0) } else { Self::All(flat) }
    }
}
