//! Resolves a statement's names and types, and plans it.
//!
//! sqlparser's structs are taken apart without `..` wherever they hold clauses, so that one which a later version adds
//! cannot be passed over.

mod call;
mod coerce;
mod copy;
mod define;
mod expression;
mod from;
mod joins;
mod modify;
mod query;
mod scope;
mod select;
mod session;

use std::sync::Arc;

pub use copy::{CopyFormat, CopyIn};
pub use define::{Alteration, Define, IndexDeclaration, IndexRole};
pub use joins::{LOOKUP_COST, leads_a_path};
use scope::{Boundary, Level};
pub use session::{Control, Modes};
use sqlparser::ast::{self, Statement};

use super::copy_options::Argument;
use super::expression::{Environment, Expr};
use super::parse::{Parsed, too_complex};
use super::plan::{Node, OutputColumn, Write};
use crate::error::{Result, refuse_clauses, unsupported};
use crate::types::{Modifier, Type};

/// Levels of operators, calls and subqueries. A list joined by AND or OR is one level.
const MAX_DEPTH: usize = 200;
/// A bound on the height of a plan: its relations and the operators on them, with a WITH query counted each time that it
/// is used, and of the subqueries only the heaviest.
const MAX_WEIGHT: usize = 400;
/// Of an operator that sorts or groups, where a relation has 1.
const SORTING_WEIGHT: usize = 4;

pub struct Plan {
    pub command: Command,
    /// Of the rows that it returns, if it returns any.
    pub columns: Option<Vec<OutputColumn>>,
    pub parameters: Vec<Type>,
    pub is_volatile: bool,
    pub uses_sequences: bool,
    /// The containers that it reads or writes.
    pub containers: Vec<u32>,
}

pub enum Command {
    Empty,
    Query(Node),
    Write(Write),
    Explain(Box<Command>),
    CopyIn(CopyIn),
    CopyOut(Node, Vec<OutputColumn>, CopyFormat),
    Define(Define),
    Control(Control),
}

#[derive(Clone)]
struct Typed {
    expr: Expr,
    of: Type,
    modifier: Modifier,
}

impl Typed {
    fn new(expr: Expr, of: Type) -> Typed {
        Typed { expr, of, modifier: Modifier::None }
    }
}

/// A query whose literals may still be without a type.
struct Checked {
    node: Node,
    columns: Vec<OutputColumn>,
}

struct CommonQuery {
    name: String,
    node: Arc<Node>,
    columns: Vec<OutputColumn>,
    weight: usize,
    is_volatile: bool,
    is_used: bool,
    /// If it reads columns of the queries round it, how many subqueries deep it was defined.
    bound_to: Option<usize>,
}

struct Checker<'a> {
    environment: &'a Environment<'a>,
    /// None where a statement can have no parameters.
    parameters: Option<Vec<Type>>,
    copy_options: &'a [(String, Argument)],
    levels: Vec<Level>,
    boundaries: Vec<Boundary>,
    common: Vec<CommonQuery>,
    recursions: usize,
    /// The outermost level in which a name has been found lately.
    outermost_used: usize,
    depth: usize,
    weight: usize,
    heaviest_subquery: usize,
    volatile_calls: usize,
    uses_sequences: bool,
    containers: Vec<u32>,
}

/// `parameters` are the types that the client declared, if the statement may have any.
pub fn plan(statement: Option<&Parsed>, parameters: Option<&[Type]>, environment: &Environment<'_>) -> Result<Plan> {
    let mut checker = Checker::new(environment);
    checker.parameters = parameters.map(<[Type]>::to_vec);
    checker.copy_options = statement.map_or(&[], |parsed| &parsed.copy_options);
    let (command, columns) = statement
        .map_or(Ok((Command::Empty, None)), |parsed| parsed.visit(|statement| checker.statement(statement)))?;
    let parameters = checker.parameters.into_iter().flatten().map(coerce::or_text).collect();
    Ok(Plan {
        command,
        columns,
        parameters,
        is_volatile: checker.volatile_calls > 0,
        uses_sequences: checker.uses_sequences,
        containers: checker.containers,
    })
}

/// The value that a column takes when none is given.
pub fn default_of(column: &crate::catalog::Column, environment: &Environment<'_>) -> Result<Expr> {
    Checker::new(environment).default_of(column)
}

impl<'a> Checker<'a> {
    fn new(environment: &'a Environment<'a>) -> Checker<'a> {
        let (levels, boundaries, common, containers) = Default::default();
        let (parameters, outermost_used, depth, weight, volatile_calls) = Default::default();
        Checker {
            environment,
            parameters,
            copy_options: &[],
            recursions: 0,
            levels,
            boundaries,
            common,
            outermost_used,
            depth,
            weight,
            heaviest_subquery: 0,
            uses_sequences: false,
            volatile_calls,
            containers,
        }
    }

    fn statement(&mut self, statement: &Statement) -> Result<(Command, Option<Vec<OutputColumn>>)> {
        match statement {
            Statement::Query(query) => self.top_query(query),
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            // The parser has seen no options after STDIN or STDOUT, and every other target is refused.
            Statement::Copy { source, to, target, options: _, legacy_options: _, payload } => {
                let has_rest = payload.as_ref().is_some_and(|payload| !payload.data.trim().is_empty());
                refuse_clauses(&[(has_rest, "text after COPY FROM STDIN in the same query")])?;
                Ok((self.copy(source, *to, target)?, None))
            }
            Statement::Explain {
                describe_alias,
                analyze,
                verbose,
                query_plan,
                estimate,
                statement,
                format,
                options,
            } => {
                let is_harmless = |option: &ast::UtilityOption| {
                    matches!(&*option.to_string().to_ascii_lowercase(), "costs off" | "costs false" | "format text")
                };
                refuse_clauses(&[
                    (*describe_alias != ast::DescribeAlias::Explain, "DESCRIBE"),
                    (*analyze, "EXPLAIN ANALYZE"),
                    (*verbose, "EXPLAIN VERBOSE"),
                    (*query_plan || *estimate || format.is_some(), "this form of EXPLAIN"),
                    (!options.iter().flatten().all(is_harmless), "an option of EXPLAIN other than COSTS OFF"),
                ])?;
                let (command @ (Command::Query(_) | Command::Write(_)), _) = self.statement(statement)? else {
                    unsupported!("EXPLAIN of this statement");
                };
                Ok((Command::Explain(Box::new(command)), Some(vec![OutputColumn::new("QUERY PLAN", Type::Text)])))
            }
            _ => {
                if let Some(define) = self.definition(statement)? {
                    return Ok((Command::Define(define), None));
                }
                let control = session::control(statement)?;
                let shown = |name: &str| vec![OutputColumn::new(crate::settings::shown_name(name), Type::Text)];
                let columns = if let Control::Show(name) = &control { Some(shown(name)) } else { None };
                Ok((Command::Control(control), columns))
            }
        }
    }

    /// Runs `check` one level deeper.
    fn nested<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(too_complex());
        }
        self.depth += 1;
        let checked = check(self);
        self.depth -= 1;
        checked
    }

    fn add_weight(&mut self, weight: usize) -> Result<()> {
        self.weight += weight;
        if self.weight + self.heaviest_subquery > MAX_WEIGHT { Err(too_complex()) } else { Ok(()) }
    }
}
