//! A checked query: names are resolved, parameters are filled in and constants are folded.

use std::sync::Arc;

use foldhash::HashSet;
use orrery_core::value::{ClassSet, Path, Text, Value, ValueRef};

use super::aggregate::Aggregate;
use super::ast::{Binary, Connective, Quantifier, Unary};
use super::compare;
use super::functions::Routine;
use crate::mapping::SystemField;

/// One `SELECT`. Its clauses apply in the order of the fields.
pub struct Block {
    pub input: Input,
    /// Each binds one variable, for every row of those before it.
    pub joins: Vec<Join>,
    pub filter: Option<Expr>,
    pub grouping: Option<Grouping>,
    pub order: Vec<SortKey>,
    /// With `ORDER BY RANK RRF(...)`, the weight of each sort key's ranking.
    pub fusion: Option<Vec<f64>>,
    pub resume: Option<ResumePoint>,
    pub projection: Expr,
    pub distinct: bool,
    pub offset: u64,
    pub limit: Option<u64>,
}

pub enum Input {
    /// One row: the query has no `FROM`, or it is a subquery, which runs for a row of its parent.
    Once,
    /// A row for each item, which is the [`Expr::Document`].
    Container,
    /// A row for each result of a query that looks across items. The result is bound as a variable.
    Results(Arc<Block>),
}

pub struct Join {
    pub source: JoinSource,
    /// Binds each element of the source's value, rather than the value.
    pub iterates: bool,
}

pub enum JoinSource {
    Value(Expr),
    Results(Box<Block>),
}

/// After grouping, one variable replaces all the block's others. Its parts are the keys and then the aggregates.
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<(Aggregate, Expr)>,
}

pub struct SortKey {
    pub value: Expr,
    pub descending: bool,
}

/// Where in the order the rows start. With this the .NET SDK resumes an order that it merges.
pub struct ResumePoint {
    /// As [`Block::write_sort_key`] gives it.
    pub key: Vec<u8>,
    /// The first item of those with that key.
    pub item_number: Option<u64>,
    /// Whether the point itself is left out.
    pub exclusive: bool,
}

pub enum Expr {
    Constant(Option<Arc<Value>>),
    Document,
    /// A path of stored names in the document's body.
    Field(Path),
    Id,
    System(SystemField),
    /// A computed property, by name, and its definition.
    Computed(String, Box<Expr>),
    /// The number within the document's `_rid`.
    DocumentNumber,
    /// Variables are numbered from the outermost.
    Variable(usize),
    Grouped {
        variable: usize,
        part: usize,
    },
    Index(Box<Expr>, Box<Expr>),
    Array(Vec<Expr>),
    Object(Vec<(Text, Expr)>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    Logical(Connective, Vec<Expr>),
    Conditional(Box<[Expr; 3]>),
    Between(Box<[Expr; 3]>),
    In(Box<Expr>, Vec<Expr>),
    InConstants(Box<Expr>, Box<ConstantSet>),
    Call {
        name: &'static str,
        routine: Routine,
        arguments: Vec<Expr>,
    },
    UserCall(String, Vec<Expr>),
    Subquery(Quantifier, Box<Block>),
}

/// The list of an `IN`, made quick to search.
pub struct ConstantSet {
    pub values: Vec<Arc<Value>>,
    keys: HashSet<Vec<u8>>,
    classes: ClassSet,
}

impl ConstantSet {
    pub fn new(values: Vec<Arc<Value>>) -> Self {
        let keys = values.iter().map(|value| compare::key(value.view())).collect();
        let classes = values.iter().fold(ClassSet::NONE, |classes, value| classes.with(value.view().class()));
        Self { values, keys, classes }
    }

    /// The same as `=` against each member, joined by `OR`: a member of another type makes a miss undefined.
    pub fn contains(&self, value: ValueRef<'_>) -> Option<bool> {
        let found = self.keys.contains(&compare::key(value));
        (found || self.classes == ClassSet::of(&[value.class()])).then_some(found)
    }
}

impl Expr {
    pub fn of(value: impl Into<Value>) -> Expr {
        Expr::Constant(Some(Arc::new(value.into())))
    }

    /// The value of a constant that is defined.
    pub fn constant(&self) -> Option<ValueRef<'_>> {
        match self {
            Expr::Constant(value) => value.as_deref().map(Value::view),
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Expr::Constant(_))
    }

    /// The stored path that this expression reads, if it is only that.
    pub fn path(&self) -> Option<Path> {
        match self {
            Expr::Field(path) => Some(path.clone()),
            Expr::Id => Some(Path::id()),
            _ => None,
        }
    }
}

impl Block {
    /// Whether the number of items is all that the query needs to know.
    pub fn only_counts_items(&self) -> bool {
        let counts_rows = |(aggregate, argument): &(Aggregate, Expr)| {
            *aggregate == Aggregate::Count && matches!(argument, Expr::Constant(Some(_)) | Expr::Document | Expr::Id)
        };
        let counts = |grouping: &Grouping| grouping.keys.is_empty() && grouping.aggregates.iter().all(counts_rows);
        self.takes_every_item() && self.grouping.as_ref().is_some_and(counts)
    }

    /// Whether its rows are just the items, with no join and no filter.
    pub fn takes_every_item(&self) -> bool {
        let is_true = |filter: &Expr| filter.constant() == Some(ValueRef::Bool(true));
        self.reads_items_itself()
            && self.joins.is_empty()
            && self.resume.is_none()
            && self.filter.as_ref().is_none_or(is_true)
    }

    pub fn reads_items_itself(&self) -> bool {
        matches!(self.input, Input::Container)
    }

    /// Whether it sorts by a vector or text score.
    pub fn is_search(&self) -> bool {
        self.order.first().is_some_and(|key| matches!(key.value, Expr::Call { .. }))
    }

    /// The block that reads the container, if any does.
    pub fn reader(&self) -> Option<&Block> {
        match &self.input {
            Input::Once => None,
            Input::Container => Some(self),
            Input::Results(inner) => inner.reader(),
        }
    }
}
