//! What a checked statement will do.
//!
//! Within one SELECT all rows have the same slots: one for each column that is used, of whichever relation, and one for
//! each aggregate. A scan fills its relation's slots, a join copies those of one side into the other's row, and a group
//! is its first row with the aggregates filled in. So joins can be put in any order without rewriting an expression.

use std::sync::Arc;

use orrery_core::value::Path;

use super::expression::{Comparison, Expr};
use super::functions::Invocation;
use crate::catalog::Table;
use crate::catalog::system::SystemTable;
use crate::types::{Modifier, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct OutputColumn {
    pub name: String,
    pub of: Type,
    pub modifier: Modifier,
}

impl OutputColumn {
    pub fn new(name: &str, of: Type) -> OutputColumn {
        OutputColumn { name: name.into(), of, modifier: Modifier::None }
    }
}

pub enum Node {
    Values(Vec<Vec<Expr>>),
    System(&'static SystemTable),
    /// A function in FROM. Its arguments are read from the outer row.
    Function {
        invocation: Arc<Invocation>,
        arguments: Vec<Expr>,
        with_ordinality: bool,
    },
    Scan(Scan),
    /// Puts the columns of a finished query in their slots. A lateral one takes arguments from the outer row.
    Place {
        input: Arc<Node>,
        slots: Vec<(usize, usize)>,
        width: usize,
        arguments: Option<Vec<Expr>>,
    },
    Filter(Box<Node>, Vec<Expr>),
    Join(Box<Join>),
    Aggregate {
        input: Box<Node>,
        keys: Vec<Expr>,
        aggregates: Vec<Aggregate>,
        width: usize,
    },
    /// Its input is sorted by the partition and then the order.
    Rank {
        input: Box<Node>,
        window: Window,
    },
    Project(Box<Node>, Vec<Expr>),
    /// With `wanted`, only that sum of a limit and an offset is read.
    Sort {
        input: Box<Node>,
        keys: Vec<SortKey>,
        wanted: Option<Vec<Expr>>,
    },
    /// Keeps the first row of each key. It can spill to disk unless it must keep their order.
    Distinct {
        input: Box<Node>,
        keys: Vec<Expr>,
        keeps_order: bool,
    },
    Limit {
        input: Box<Node>,
        limit: Expr,
        offset: Expr,
    },
    Append(Vec<Node>),
    /// The one column of each, side by side, until the longest ends. Their arguments are read from the outer row.
    Zip(Vec<Node>),
    Recursion(Box<Recursion>),
    /// What the recursion with this id has just found.
    LastRound(usize),
    /// INTERSECT or EXCEPT.
    Compare {
        sides: Box<[Node; 2]>,
        keeps_shared: bool,
        keeps_repeats: bool,
    },
}

pub struct Recursion {
    pub id: usize,
    pub start: Node,
    pub step: Node,
    pub keeps_repeats: bool,
}

pub struct Scan {
    pub table: Arc<Table>,
    pub alias: String,
    /// Each column that is used, and its slot.
    pub slots: Vec<(usize, usize)>,
    /// How many of those, at the start, the filter reads. Both parts are in the order of the columns.
    pub filtered_slots: usize,
    /// For the stored item, if it is to be changed.
    pub item_slot: Option<usize>,
    pub width: usize,
    pub filter: Vec<Expr>,
    /// What the filter implies that can narrow the access path.
    pub bounds: Vec<Bound>,
    /// Further bounds, from the outer row of a join that looks rows up.
    pub lookups: Vec<Bound>,
    /// An order that spares a sort if the access path has it.
    pub order: Vec<(usize, bool)>,
}

#[derive(Clone)]
pub struct Bound {
    pub target: Target,
    /// Without one, the value is an array and the target equals one of its elements.
    pub comparison: Option<Comparison>,
    pub value: Expr,
}

#[derive(Clone, PartialEq)]
pub enum Target {
    Column(usize),
    /// The text at a path in a document.
    Field(Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
}

pub struct Join {
    pub kind: JoinKind,
    pub left: Node,
    pub right: Node,
    pub right_slots: Vec<usize>,
    /// Pairs that must be equal, the left side's first.
    pub keys: Vec<(Expr, Expr)>,
    pub conditions: Vec<Expr>,
    /// Whether the right side is read again for each row on the left.
    pub is_lateral: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub value: Expr,
    pub descends: bool,
    pub has_nulls_first: bool,
}

#[derive(Clone, PartialEq)]
pub struct Aggregate {
    pub invocation: Arc<Invocation>,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub filter: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub slot: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

#[derive(Clone, PartialEq)]
pub struct Window {
    pub ranking: Ranking,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub slot: usize,
}

pub struct Subquery {
    pub node: Node,
    pub kind: SubqueryKind,
    pub is_volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubqueryKind {
    Scalar,
    Exists,
    Array,
    Quantified { comparison: Comparison, is_any: bool },
}

impl PartialEq for Subquery {
    fn eq(&self, other: &Subquery) -> bool {
        std::ptr::eq(self, other)
    }
}

impl std::fmt::Debug for Subquery {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind.fmt(formatter)
    }
}

/// INSERT, UPDATE or DELETE.
pub struct Write {
    pub table: Arc<Table>,
    /// For an insert, whole rows. Otherwise the stored item, then for an update the whole new row, and then what
    /// RETURNING takes from other relations.
    pub source: Node,
    pub action: Action,
    pub returning: Option<RowExpressions>,
}

pub enum Action {
    Insert(Option<OnConflict>),
    Update,
    Delete,
}

/// Expressions over rows that are at hand whole.
pub struct RowExpressions {
    /// For each slot, its place among the columns of those rows.
    pub places: Vec<usize>,
    pub values: Vec<Expr>,
}

pub struct OnConflict {
    /// The unique indexes whose conflicts it takes.
    pub arbiters: Vec<usize>,
    /// Over the stored row and then the refused one: the condition, and then the whole new row.
    pub update: Option<RowExpressions>,
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Action::Insert(_) => "INSERT",
            Action::Update => "UPDATE",
            Action::Delete => "DELETE",
        }
    }
}
