//! A query as it was written. Nothing here is resolved or checked.

use orrery_core::query::Comparison;
use orrery_core::value::ValueRef;

use super::diagnostic::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub distinct: bool,
    pub top: Option<Expr>,
    pub selection: Selection,
    /// The first source and then each joined one.
    pub from: Vec<Source>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    /// `ORDER BY RANK`.
    pub ranked: bool,
    pub offset_limit: Option<(Expr, Expr)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Star(Span),
    Value(Expr),
    List(Vec<Column>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub value: Expr,
    pub alias: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// A path from a name, or a subquery.
    pub collection: Expr,
    pub alias: Option<String>,
    /// `alias IN collection`: one row for each element.
    pub iterates: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderItem {
    pub key: Expr,
    pub direction: Option<Direction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
}

/// Expressions are the same wherever they stand, which is how a selected one is matched to a `GROUP BY` key.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::Call(a, a_arguments), Kind::Call(b, b_arguments)) => {
                a.eq_ignore_ascii_case(b) && a_arguments == b_arguments
            }
            (a, b) => a == b || self.as_member().is_some_and(|member| Some(member) == other.as_member()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Literal(Literal),
    Parameter(String),
    Name(String),
    /// Text that an SDK replaces before it sends a rewritten query. It is printed, and never parsed.
    Placeholder(String),
    Member(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>),
    Array(Vec<Expr>),
    Object(Vec<(String, Expr)>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    /// A whole chain of one connective. It is flat because SDKs generate chains of thousands.
    Logical(Connective, Vec<Expr>),
    Conditional(Box<[Expr; 3]>),
    Between {
        negated: bool,
        operands: Box<[Expr; 3]>,
    },
    In {
        negated: bool,
        needle: Box<Expr>,
        list: Vec<Expr>,
    },
    Like {
        negated: bool,
        text: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<String>,
    },
    Call(String, Vec<Expr>),
    UserCall(String, Vec<Expr>),
    Subquery(Quantifier, Box<Select>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Undefined,
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Not,
    Minus,
    Plus,
    Complement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connective {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Compare(Comparison),
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Concatenate,
    Coalesce,
}

/// What a subquery's rows are turned into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Scalar,
    Exists,
    Array,
    All,
    First,
    Last,
}

impl Quantifier {
    pub const KEYWORDS: [(&str, Quantifier); 5] = [
        ("EXISTS", Self::Exists),
        ("ARRAY", Self::Array),
        ("ALL", Self::All),
        ("FIRST", Self::First),
        ("LAST", Self::Last),
    ];
}

impl Expr {
    /// An expression that stands nowhere in the text.
    pub fn made(kind: Kind) -> Self {
        Self { kind, span: Span::default() }
    }

    pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self::made(Kind::Call(name.into(), arguments.into_iter().collect()))
    }

    pub fn array(elements: impl IntoIterator<Item = Expr>) -> Self {
        Self::made(Kind::Array(elements.into_iter().collect()))
    }

    pub fn object<N: Into<String>>(fields: impl IntoIterator<Item = (N, Expr)>) -> Self {
        Self::made(Kind::Object(fields.into_iter().map(|(name, value)| (name.into(), value)).collect()))
    }

    pub fn integer(value: i64) -> Self {
        Self::made(Kind::Literal(Literal::Integer(value)))
    }

    /// The literal for a plain value.
    pub fn of(value: ValueRef<'_>) -> Self {
        let literal = match value {
            ValueRef::Record(record) => {
                return Self::object(record.iter().map(|(name, field)| (name, Self::of(field))));
            }
            ValueRef::Sequence(elements) => return Self::array(elements.iter().map(Self::of)),
            ValueRef::String(text) => Literal::String(text.into()),
            ValueRef::Bool(value) => Literal::Bool(value),
            other => other.as_f64().map_or(Literal::Null, Literal::Float),
        };
        Self::made(Kind::Literal(literal))
    }

    pub fn named(self, alias: &str) -> Column {
        Column { value: self, alias: Some(alias.into()) }
    }

    /// Reads both `base.name` and `base["name"]`.
    pub fn as_member(&self) -> Option<(&Expr, &str)> {
        match &self.kind {
            Kind::Member(base, name) => Some((base, name)),
            Kind::Index(base, index) => match &index.kind {
                Kind::Literal(Literal::String(name)) => Some((base, name)),
                _ => None,
            },
            _ => None,
        }
    }

    /// The name that a column or source gets when it has no alias.
    pub fn implied_name(&self) -> Option<&str> {
        match &self.kind {
            Kind::Name(name) => Some(name),
            _ => self.as_member().map(|(_, name)| name),
        }
    }

    /// The name that a path such as `c.a[0]` starts from.
    pub fn path_root(&self) -> Option<&str> {
        match &self.kind {
            Kind::Name(name) => Some(name),
            Kind::Member(base, _) => base.path_root(),
            Kind::Index(base, index) if matches!(index.kind, Kind::Literal(_) | Kind::Parameter(_)) => base.path_root(),
            _ => None,
        }
    }

    /// The arguments, if this is a call of the built-in function `name`.
    pub fn call_of(&self, name: &str) -> Option<&[Expr]> {
        match &self.kind {
            Kind::Call(called, arguments) if called.eq_ignore_ascii_case(name) => Some(arguments),
            _ => None,
        }
    }

    /// The direct operands. A subquery has none.
    pub fn operands(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Literal(_) | Kind::Parameter(_) | Kind::Name(_) | Kind::Placeholder(_) | Kind::Subquery(..) => vec![],
            Kind::Member(operand, _) | Kind::Unary(_, operand) => vec![operand],
            Kind::Index(a, b) | Kind::Binary(_, a, b) | Kind::Like { text: a, pattern: b, .. } => vec![a, b],
            Kind::Array(list) | Kind::Logical(_, list) | Kind::Call(_, list) | Kind::UserCall(_, list) => {
                list.iter().collect()
            }
            Kind::Object(fields) => fields.iter().map(|(_, value)| value).collect(),
            Kind::Conditional(operands) | Kind::Between { operands, .. } => operands.iter().collect(),
            Kind::In { needle, list, .. } => std::iter::once(&**needle).chain(list).collect(),
        }
    }

    /// Whether this expression or one within it, outside subqueries, passes `test`.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands().into_iter().any(|operand| operand.any(test))
    }
}

impl Source {
    pub fn name(&self) -> Option<&str> {
        self.alias.as_deref().or_else(|| self.collection.implied_name())
    }
}

impl Selection {
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Star(_) => vec![],
            Self::Value(value) => vec![value],
            Self::List(columns) => columns.iter().map(|column| &column.value).collect(),
        }
    }
}

/// Pairs each column with its name. Those that have none are `$1`, `$2` and so on.
pub fn named_columns(columns: &[Column]) -> impl Iterator<Item = (String, &Expr)> {
    let mut unnamed = 0;
    columns.iter().map(move |column| {
        let name = column.alias.as_deref().or_else(|| column.value.implied_name()).map(str::to_owned);
        let name = name.unwrap_or_else(|| {
            unnamed += 1;
            format!("${unnamed}")
        });
        (name, &column.value)
    })
}
