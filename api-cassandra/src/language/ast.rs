//! Statements as they were written. Names are resolved to their case, and nothing else is checked.

use std::fmt;

use orrery_core::query::Comparison;

use crate::wire::request::BatchKind;

#[derive(Clone, Debug)]
pub enum Statement {
    Select(Box<Select>),
    Modify(Box<Modify>),
    Batch(Batch),
    Use(String),
    Truncate(QualifiedName),
    Describe(Describe),
    Define(Definition),
}

impl Statement {
    /// Whether it reads or writes rows, and names the keyspace of every table.
    pub fn is_qualified(&self) -> bool {
        match self {
            Statement::Select(select) => select.table.keyspace.is_some(),
            Statement::Modify(modify) => modify.table.keyspace.is_some(),
            Statement::Batch(batch) => batch.statements.iter().all(|modify| modify.table.keyspace.is_some()),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct QualifiedName {
    pub keyspace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Null,
    Constant(Constant),
    /// Counted from 0 through the whole statement.
    Marker {
        index: usize,
        name: Option<String>,
    },
    Column(String),
    List(Vec<Term>),
    /// `{}` is also the empty map.
    Set(Vec<Term>),
    Map(Vec<(Term, Term)>),
    Tuple(Vec<Term>),
    Record(Vec<(String, Term)>),
    Call(QualifiedName, Vec<Term>),
    CountRows,
    Cast(Box<Term>, TypeName),
    Hint(TypeName, Box<Term>),
    Negate(Box<Term>),
    Arithmetic(char, Box<[Term; 2]>),
    Field(Box<Term>, String),
    Element(Box<Term>, Box<Term>),
    Slice(Box<Term>, Box<[Option<Term>; 2]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    pub kind: ConstantKind,
    /// A string's contents; anything else as it was written.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstantKind {
    String,
    Integer,
    Float,
    Boolean,
    Hex,
    Uuid,
    Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeName {
    /// A native type or a user's.
    Named(QualifiedName),
    /// A Java class.
    Custom(String),
    List(Box<TypeName>),
    Set(Box<TypeName>),
    Map(Box<TypeName>, Box<TypeName>),
    Tuple(Vec<TypeName>),
    Vector(Box<TypeName>, usize),
    Frozen(Box<TypeName>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Compare(Comparison),
    In,
    Contains,
    ContainsKey,
    Like,
    IsNot,
}

impl Operator {
    pub const EQUAL: Operator = Operator::Compare(Comparison::Equal);
    pub const NOT_EQUAL: Operator = Operator::Compare(Comparison::NotEqual);

    /// Whether it holds between a value and one choice that stand in this order.
    pub fn accepts(self, order: std::cmp::Ordering) -> bool {
        if let Operator::Compare(comparison) = self { comparison.accepts(order) } else { order.is_eq() }
    }

    pub fn is_lower_bound(self) -> bool {
        matches!(self, Operator::Compare(Comparison::Greater | Comparison::GreaterOrEqual))
    }

    pub fn is_upper_bound(self) -> bool {
        matches!(self, Operator::Compare(Comparison::Less | Comparison::LessOrEqual))
    }

    pub fn is_slice(self) -> bool {
        self.is_lower_bound() || self.is_upper_bound()
    }
}

/// One test in a WHERE or IF clause. The right of `IN` is a tuple of choices, or a marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub subject: Subject,
    pub operator: Operator,
    pub value: Term,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Cell(Cell),
    Columns(Vec<String>),
    Token(Vec<String>),
    ChangeFeedStart,
}

/// A column or a part of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub column: String,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Whole,
    Element(Term),
    Field(String),
}

#[derive(Clone, Debug)]
pub struct Select {
    pub json: bool,
    pub distinct: bool,
    /// Each with its alias; empty for `*`.
    pub selectors: Vec<(Term, Option<String>)>,
    pub table: QualifiedName,
    pub relations: Vec<Relation>,
    pub group_by: Vec<Term>,
    pub order_by: Vec<(String, Direction)>,
    pub per_partition_limit: Option<Term>,
    pub limit: Option<Term>,
    pub allow_filtering: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Direction {
    Ascending,
    Descending,
    NearestTo(Term),
}

#[derive(Clone, Debug)]
pub struct Modify {
    pub table: QualifiedName,
    pub action: Action,
    pub using: Using,
    pub relations: Vec<Relation>,
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Insert(Vec<String>, Vec<Term>),
    InsertJson {
        json: Term,
        default_unset: bool,
    },
    Update(Vec<Assignment>),
    /// Empty for whole rows.
    Delete(Vec<Cell>),
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub cell: Cell,
    pub verb: Verb,
    pub value: Term,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Set,
    Add,
    Subtract,
    Prepend,
}

#[derive(Clone, Debug, Default)]
pub struct Using {
    pub ttl: Option<Term>,
    pub timestamp: Option<Term>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Exists,
    NotExists,
    Holds(Vec<Relation>),
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub kind: BatchKind,
    pub using: Using,
    pub statements: Vec<Modify>,
}

#[derive(Clone, Debug)]
pub struct Describe {
    pub subject: Described,
    pub with_internals: bool,
}

#[derive(Clone, Debug)]
pub enum Described {
    Cluster,
    Schema { full: bool },
    Keyspaces,
    Keyspace { name: Option<String>, only: bool },
    All(ObjectKind),
    One(ObjectKind, QualifiedName),
    Any(QualifiedName),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectKind {
    Keyspace,
    Table,
    View,
    Index,
    Type,
    Function,
    Aggregate,
}

/// A change to the schema.
#[derive(Clone, Debug)]
pub struct Definition {
    pub kind: ObjectKind,
    /// For a new index, its table.
    pub name: QualifiedName,
    /// `IF EXISTS` or `IF NOT EXISTS`.
    pub lenient: bool,
    pub edit: Edit,
}

#[derive(Clone, Debug)]
pub enum Edit {
    CreateKeyspace(Properties),
    CreateTable(TableDefinition),
    CreateView(ViewDefinition),
    CreateIndex(IndexDefinition),
    CreateType(Vec<(String, TypeName)>),
    SetProperties(Properties),
    /// Columns or fields.
    Add {
        columns: Vec<ColumnDefinition>,
        lenient: bool,
    },
    Rename {
        names: Vec<(String, String)>,
        lenient: bool,
    },
    DropColumns {
        names: Vec<String>,
        lenient: bool,
        timestamp: Option<i64>,
    },
    Drop,
}

pub type Properties = Vec<(String, Property)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Property {
    Text(String),
    Map(Vec<(String, String)>),
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: String,
    pub type_name: TypeName,
    pub is_static: bool,
}

#[derive(Clone, Debug, Default)]
pub struct PrimaryKey {
    pub partition: Vec<String>,
    pub clustering: Vec<String>,
}

/// What follows `WITH` in the definition of a table or view.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub properties: Properties,
    /// Each column with whether it descends.
    pub clustering_order: Vec<(String, bool)>,
    pub compact: bool,
}

#[derive(Clone, Debug)]
pub struct TableDefinition {
    pub columns: Vec<ColumnDefinition>,
    pub primary_keys: Vec<PrimaryKey>,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
pub struct ViewDefinition {
    pub selectors: Vec<(Term, Option<String>)>,
    pub base: QualifiedName,
    pub relations: Vec<Relation>,
    pub primary_key: PrimaryKey,
    pub layout: Layout,
}

#[derive(Clone, Debug)]
pub struct IndexDefinition {
    pub name: Option<String>,
    pub custom: bool,
    pub targets: Vec<(String, Option<IndexedPart>)>,
    pub class: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum IndexedPart {
    Full,
    Keys,
    Values,
    Entries,
}

/// Elements joined by commas, as in CQL.
pub struct Joined<I>(pub I);

impl<I: IntoIterator<Item: fmt::Display> + Clone> fmt::Display for Joined<I> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, element) in self.0.clone().into_iter().enumerate() {
            write!(out, "{}{element}", if at > 0 { ", " } else { "" })?;
        }
        Ok(())
    }
}
