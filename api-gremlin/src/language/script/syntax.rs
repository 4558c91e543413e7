//! The tree of a script. Chains of calls and of operators are flat lists, so only brackets add depth.

use crate::object::{Object, Text};

#[derive(Debug)]
pub struct Script {
    pub(super) statements: Vec<Statement>,
    /// Whether it names a step or a method that changes the graph.
    pub may_write: bool,
    /// Whether it calls `tx()`.
    pub uses_transaction: bool,
}

#[derive(Debug)]
pub enum Statement {
    Expression(Expression),
    Assign(Text, Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
    For(Text, Expression, Vec<Statement>),
    /// The second block is the update of a `for (;;)`.
    While(Expression, Vec<Statement>, Vec<Statement>),
}

#[derive(Debug)]
pub enum Expression {
    Literal(Object),
    Name(Text),
    /// A string with `$name` or `${..}` in it.
    Template(Vec<Expression>),
    /// A `$name`. It stays as it is unless there is such a variable, since to the Gremlin grammar it is plain text.
    Placeholder(Text),
    List(Vec<Expression>),
    Set(Vec<Expression>),
    Map(Entries),
    Call(Text, Vec<Expression>),
    Chain(Box<Expression>, Vec<Link>),
    Not(Box<Expression>),
    /// Operators that apply from left to right.
    Operations(Box<Expression>, Vec<(&'static str, Expression)>),
    Conditional(Box<[Expression; 3]>),
}

pub type Entries = Vec<(Expression, Expression)>;

#[derive(Debug)]
pub enum Link {
    Member(Text),
    Method(Text, Vec<Expression>),
    Index(Expression),
}
