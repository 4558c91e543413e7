//! Checks a query and resolves its names. Clauses are here, expressions in [`expression`].

mod expression;

use std::sync::Arc;

use foldhash::HashMap;
use orrery_core::value::{Path, Value};

use super::aggregate::Aggregate;
use super::ast::{self, Direction, Kind, Literal, Select, Selection, Source};
use super::diagnostic::{Checked, Diagnostic, Span};
use super::functions::Site;
use super::functions::full_text::{self, Language};
use super::functions::spatial::Space;
use super::functions::vector::{self, Metric};
use super::program::{Block, Expr, Grouping, Input, Join, JoinSource, SortKey};

const MAX_JOINS: usize = 10;
/// Parameters, computed properties, patterns and folding can each make a short text into a large program.
const MAX_PROGRAM_BYTES: usize = 64 << 20;
pub const MAX_COUNT: u64 = i32::MAX as u64;
/// Gives the `_rid` of the current item to a rewritten query in which no name stands for that item.
pub const RID_FUNCTION: &str = "_RID";

/// A query's parameters by name. One that is not given is undefined.
pub type Parameters = HashMap<String, Arc<Value>>;

/// What a container's settings change in the meaning of a query.
#[derive(Default)]
pub struct Dialect {
    /// Whether documents are stored items, rather than resources whose fields are all in their bodies.
    pub reads_items: bool,
    /// For each computed property, the name of its source and its expression.
    pub computed: HashMap<String, (String, ast::Expr)>,
    pub vector_metrics: HashMap<Path, Metric>,
    pub text_languages: HashMap<Path, Language>,
    pub default_language: Language,
    pub space: Space,
}

pub fn compile(select: &Select, parameters: &Parameters, dialect: &Dialect) -> Checked<Block> {
    Compiler::new(parameters, dialect).block(select, Level::Top)
}

/// Compiles an expression in which `source` names the document.
pub fn compile_expression(
    value: &ast::Expr,
    source: &str,
    parameters: &Parameters,
    dialect: &Dialect,
) -> Checked<Expr> {
    let mut compiler = Compiler::new(parameters, dialect);
    compiler.names.push(Named::Source { name: source, meaning: Meaning::Document });
    compiler.expression(value)
}

/// The number in a `TOP`, `OFFSET` or `LIMIT` clause.
pub fn count(clause: &str, value: &ast::Expr, parameters: &Parameters) -> Checked<u64> {
    let number = match &value.kind {
        Kind::Literal(Literal::Integer(number)) => Some(*number),
        Kind::Parameter(name) => parameters.get(name).and_then(|value| value.view().as_i64()),
        _ => None,
    };
    let code = match clause {
        "TOP" => "SC2060",
        "LIMIT" => "SC2061",
        _ => "SC2062",
    };
    let message = || format!("The {clause} count value must be an integer from 0 to {MAX_COUNT}.");
    let valid = number.and_then(|number| u64::try_from(number).ok()).filter(|number| *number <= MAX_COUNT);
    valid.ok_or_else(|| Diagnostic::new(code, value.span, message()))
}

/// The aggregate that this expression calls at its outermost, and the arguments.
pub fn aggregate_call(value: &ast::Expr) -> Option<(Aggregate, &[ast::Expr])> {
    match &value.kind {
        Kind::Call(name, arguments) => Some((Aggregate::named(name)?, arguments)),
        _ => None,
    }
}

pub fn has_aggregate(value: &ast::Expr) -> bool {
    value.any(&|part| aggregate_call(part).is_some())
}

/// Whether the query's results are groups.
pub fn is_grouped(select: &Select) -> bool {
    !select.group_by.is_empty() || select.selection.expressions().into_iter().any(has_aggregate)
}

/// The subquery that a query reads in place of the container, if its results depend on several items at once.
pub fn inner_query(select: &Select) -> Option<&Select> {
    let Kind::Subquery(_, inner) = &select.from.first()?.collection.kind else { return None };
    let slices = inner.top.is_some() || inner.offset_limit.is_some();
    let per_item =
        !(inner.from.is_empty() || inner.distinct || slices || !inner.order_by.is_empty() || is_grouped(inner));
    (!per_item || inner_query(inner).is_some()).then_some(inner)
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// Its first source names the container, and it runs once.
    Top,
    /// Its first source names the container, and it runs for each item.
    PerItem,
    /// All its sources come from enclosing queries.
    Correlated,
}

#[derive(Clone, Copy)]
enum Meaning {
    Document,
    Variable(usize),
}

/// What is in scope, the innermost last.
enum Named<'q> {
    Source {
        name: &'q str,
        meaning: Meaning,
    },
    /// Hides the sources of a grouped query from its select list, which may use only its keys.
    Group {
        sources: Vec<&'q str>,
        keys: &'q [ast::Expr],
        aggregates: Vec<&'q ast::Expr>,
        variable: usize,
    },
}

struct Compiler<'q> {
    parameters: &'q Parameters,
    dialect: &'q Dialect,
    names: Vec<Named<'q>>,
    variables: usize,
    joins: usize,
    /// Roughly the memory of the program so far.
    size_bytes: usize,
    /// Computed properties cannot refer to one another.
    expands_computed: bool,
}

impl<'q> Compiler<'q> {
    fn new(parameters: &'q Parameters, dialect: &'q Dialect) -> Self {
        Self { parameters, dialect, names: Vec::new(), variables: 0, joins: 0, size_bytes: 0, expands_computed: true }
    }

    fn grow(&mut self, bytes: usize, at: Span) -> Checked<()> {
        self.size_bytes += bytes;
        if self.size_bytes > MAX_PROGRAM_BYTES {
            return Err(Diagnostic::new(
                "SC3021",
                at,
                "The SQL query is too complex: its constants and patterns take too much memory.",
            ));
        }
        Ok(())
    }

    fn block(&mut self, select: &'q Select, level: Level) -> Checked<Block> {
        let (outer_names, outer_variables) = (self.names.len(), self.variables);
        let (input, joins) = self.sources(select, level)?;
        let filter = select.filter.as_ref().map(|filter| self.expression(filter)).transpose()?;
        let mut order = self.order(select, level)?;
        let grouping = is_grouped(select).then(|| self.group(select, outer_names, outer_variables)).transpose()?;
        if grouping.is_some() {
            order.clear();
        }
        let projection = self.selection(select)?;
        self.names.truncate(outer_names);
        self.variables = outer_variables;
        let (offset, limit) = self.slice(select)?;
        Ok(Block {
            input,
            joins,
            filter,
            grouping,
            order,
            fusion: None,
            resume: None,
            projection,
            distinct: select.distinct,
            offset,
            limit,
        })
    }

    fn sources(&mut self, select: &'q Select, level: Level) -> Checked<(Input, Vec<Join>)> {
        let mut input = if level == Level::Top && !select.from.is_empty() { Input::Container } else { Input::Once };
        let mut joins = Vec::new();
        for (position, source) in select.from.iter().enumerate() {
            self.check_source(select, position)?;
            let opens = position == 0 && level != Level::Correlated;
            let value = match (&source.collection.kind, inner_query(select).filter(|_| opens)) {
                (_, Some(inner)) => {
                    input = Input::Results(Arc::new(self.block(inner, Level::Top)?));
                    self.variables += 1;
                    JoinSource::Value(Expr::Variable(self.variables - 1))
                }
                (Kind::Subquery(_, inner), None) => {
                    let level = if opens { Level::PerItem } else { Level::Correlated };
                    JoinSource::Results(Box::new(self.block(inner, level)?))
                }
                _ if opens => JoinSource::Value(self.container_path(source)?),
                _ => JoinSource::Value(self.expression(&source.collection)?),
            };
            let meaning = if matches!(value, JoinSource::Value(Expr::Document)) && !source.iterates {
                Meaning::Document
            } else {
                joins.push(Join { source: value, iterates: source.iterates });
                self.variables += 1;
                Meaning::Variable(self.variables - 1)
            };
            self.names.push(Named::Source { name: source.name().unwrap_or_default(), meaning });
        }
        Ok((input, joins))
    }

    fn check_source(&mut self, select: &Select, position: usize) -> Checked<()> {
        let source = &select.from[position];
        self.joins += usize::from(position > 0);
        if self.joins > MAX_JOINS {
            let message =
                format!("The SQL query exceeded the maximum number of joins. The allowed limit is {MAX_JOINS}.");
            return Err(Diagnostic::new("SC3001", source.collection.span, message));
        }
        match source.name().filter(|name| select.from[..position].iter().any(|earlier| earlier.name() == Some(name))) {
            Some(name) => {
                Err(Diagnostic::new("SC2000", source.collection.span, format!("The alias '{name}' is used twice.")))
            }
            None => Ok(()),
        }
    }

    /// In the first source, any name stands for the container.
    fn container_path(&mut self, source: &'q Source) -> Checked<Expr> {
        let name = source.collection.path_root().unwrap_or_default();
        self.names.push(Named::Source { name, meaning: Meaning::Document });
        let path = self.expression(&source.collection);
        self.names.pop();
        path
    }

    fn order(&mut self, select: &'q Select, level: Level) -> Checked<Vec<SortKey>> {
        let sort_key = |item: &'q ast::OrderItem| {
            let refuse = |code, message| Err(Diagnostic::new(code, item.key.span, message));
            if !select.group_by.is_empty() {
                return refuse("SC2103", "'ORDER BY' is not supported in presence of GROUP BY.");
            }
            if select.ranked {
                return refuse("SC2240", "ORDER BY RANK is not allowed in a subquery.");
            }
            let value = self.expression(&item.key)?;
            let descending = match &value {
                Expr::Call { name: vector::NAME, .. } if item.direction.is_some() => {
                    return refuse(
                        "SC2210",
                        "Specifying a sorting order (ASC or DESC) with VectorDistance function is not supported.",
                    );
                }
                Expr::Call { name: vector::NAME, arguments, .. } => {
                    Metric::at(Site { arguments, dialect: self.dialect }).is_ok_and(Metric::is_similarity)
                }
                Expr::Call { name: full_text::SCORE | vector::SCORE, .. } => {
                    item.direction == Some(Direction::Descending)
                }
                _ if level == Level::Top && item.key.path_root().is_none() => {
                    return refuse(
                        "2206",
                        "Unsupported ORDER BY clause. ORDER BY item expression could not be mapped to a document path.",
                    );
                }
                _ => item.direction == Some(Direction::Descending),
            };
            Ok(SortKey { value, descending })
        };
        select.order_by.iter().map(sort_key).collect()
    }

    /// Compiles the keys and aggregates, and then puts the group in scope in place of the query's sources.
    fn group(&mut self, select: &'q Select, outer_names: usize, variable: usize) -> Checked<Grouping> {
        fn collect<'q>(value: &'q ast::Expr, calls: &mut Vec<&'q ast::Expr>) {
            match aggregate_call(value) {
                Some(_) if calls.contains(&value) => {}
                Some(_) => calls.push(value),
                None => value.operands().into_iter().for_each(|operand| collect(operand, calls)),
            }
        }
        let mut calls = Vec::new();
        select.selection.expressions().into_iter().for_each(|value| collect(value, &mut calls));
        let keys = self.expressions(&select.group_by)?;
        let aggregates = calls.iter().map(|call| self.aggregate(call)).collect::<Checked<_>>()?;
        let sources = select.from.iter().filter_map(Source::name).collect();
        self.names.truncate(outer_names);
        self.names.push(Named::Group { sources, keys: &select.group_by, aggregates: calls, variable });
        self.variables = variable + 1;
        Ok(Grouping { keys, aggregates })
    }

    fn aggregate(&mut self, call: &'q ast::Expr) -> Checked<(Aggregate, Expr)> {
        match aggregate_call(call) {
            Some((_, [argument])) if has_aggregate(argument) => {
                let message =
                    "Cannot perform an aggregate function on an expression containing an aggregate or a subquery.";
                Err(Diagnostic::new("SC2101", call.span, message))
            }
            Some((aggregate, [argument])) => Ok((aggregate, self.expression(argument)?)),
            _ => Err(Diagnostic::new("SC2050", call.span, "An aggregate function requires 1 argument(s).")),
        }
    }

    fn selection(&mut self, select: &'q Select) -> Checked<Expr> {
        match &select.selection {
            Selection::Value(value) => self.expression(value),
            Selection::List(columns) => self.object(ast::named_columns(columns)),
            Selection::Star(span) => self.star(select, *span),
        }
    }

    fn star(&self, select: &Select, span: Span) -> Checked<Expr> {
        match (self.names.last(), select.from.len()) {
            _ if !select.group_by.is_empty() => {
                Err(Diagnostic::new("SC2041", span, "'SELECT *' is not allowed with GROUP BY."))
            }
            (Some(Named::Source { meaning, .. }), 1) => Ok(meaning.expression()),
            _ => Err(Diagnostic::new("SC2040", span, "'SELECT *' is only valid with a single input set.")),
        }
    }

    fn slice(&self, select: &Select) -> Checked<(u64, Option<u64>)> {
        let count = |clause, value| count(clause, value, self.parameters);
        match (&select.top, &select.offset_limit) {
            (Some(top), Some(_)) => {
                Err(Diagnostic::new("SC2203", top.span, "'TOP' cannot be used in the same query as 'OFFSET'."))
            }
            (Some(top), None) => Ok((0, Some(count("TOP", top)?))),
            (None, Some((offset, limit))) => Ok((count("OFFSET", offset)?, Some(count("LIMIT", limit)?))),
            (None, None) => Ok((0, None)),
        }
    }
}

impl Meaning {
    fn expression(self) -> Expr {
        match self {
            Meaning::Document => Expr::Document,
            Meaning::Variable(number) => Expr::Variable(number),
        }
    }
}
