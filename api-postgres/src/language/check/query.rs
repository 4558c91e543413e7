//! Checks whole queries: WITH, set operations, VALUES, ORDER BY and LIMIT.

use std::sync::Arc;

use sqlparser::ast::{self, Expr as Sql, SetExpr, SetOperator, SetQuantifier};

use super::coerce::common_type;
use super::expression::without_brackets;
use super::from::rename;
use super::{Checked, Checker, Command, CommonQuery, SORTING_WEIGHT, Typed};
use crate::error::{Result, bail, refuse_clauses, require, unsupported};
use crate::language::expression::Expr;
use crate::language::parse;
use crate::language::plan::{Node, OutputColumn, Recursion, SortKey};
use crate::types::Type;

/// What follows the body of a query.
#[derive(Default)]
pub struct Tail<'s> {
    pub order: &'s [ast::OrderByExpr],
    limit: Option<&'s Sql>,
    offset: Option<&'s Sql>,
    /// FETCH FIRST without a number.
    takes_one: bool,
}

impl<'s> Tail<'s> {
    pub fn of(query: &'s ast::Query) -> Result<Tail<'s>> {
        let ast::Query {
            with: _,
            body: _,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_clauses(&[
            (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (for_clause.is_some() || settings.is_some() || format_clause.is_some(), "FOR, SETTINGS or FORMAT"),
            (!pipe_operators.is_empty(), "a pipe operator"),
        ])?;
        let mut tail = Tail::default();
        match order_by {
            None => {}
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(order), interpolate: None }) => tail.order = order,
            Some(other) => unsupported!("{other}"),
        }
        match limit_clause {
            None => {}
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (tail.limit, tail.offset) = (limit.as_ref(), offset.as_ref().map(|offset| &offset.value));
            }
            Some(other) => unsupported!("{}", other.to_string().trim()),
        }
        match fetch {
            None => {}
            Some(ast::Fetch { with_ties: false, percent: false, quantity }) if tail.limit.is_none() => {
                (tail.limit, tail.takes_one) = (quantity.as_ref(), quantity.is_none());
            }
            Some(other) => unsupported!("{other}"),
        }
        Ok(tail)
    }

    pub fn has_window(&self) -> bool {
        self.limit.is_some() || self.offset.is_some() || self.takes_one
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty() && !self.has_window()
    }
}

pub(super) fn sort_key(
    ast::OrderByExpr { expr: _, options, with_fill }: &ast::OrderByExpr,
    value: Expr,
) -> Result<SortKey> {
    let ast::OrderByOptions { sort, nulls_first } = options;
    refuse_clauses(&[
        (with_fill.is_some(), "WITH FILL"),
        (matches!(sort, Some(ast::OrderBySort::Using(_))), "ORDER BY with USING"),
    ])?;
    let descends = *sort == Some(ast::OrderBySort::Desc);
    Ok(SortKey { value, descends, has_nulls_first: nulls_first.unwrap_or(descends) })
}

/// The output that a number or a bare name stands for. `is_same` tells whether two of one name are the same.
pub(super) fn output_named(
    clause: &str,
    sql: &Sql,
    columns: &[OutputColumn],
    is_same: impl Fn(usize, usize) -> bool,
) -> Result<Option<usize>> {
    match without_brackets(sql) {
        Sql::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(_), .. }) => Ok(None),
        Sql::Value(value) => {
            let Ok(number) = value.to_string().parse::<usize>() else {
                bail!(SYNTAX_ERROR, "non-integer constant in {clause}")
            };
            require!(
                (1..=columns.len()).contains(&number),
                INVALID_COLUMN_REFERENCE,
                "{clause} position {number} is not in select list"
            );
            Ok(Some(number - 1))
        }
        Sql::Identifier(name) => {
            let name = parse::name(name);
            let found: Vec<usize> = (0..columns.len()).filter(|at| columns[*at].name == name).collect();
            require!(
                found.iter().all(|at| is_same(found[0], *at)),
                AMBIGUOUS_COLUMN,
                "{clause} \"{name}\" is ambiguous"
            );
            Ok(found.first().copied())
        }
        _ => Ok(None),
    }
}

pub(super) fn slots(count: usize) -> Vec<Expr> {
    (0..count).map(Expr::Slot).collect()
}

pub(super) fn values_rows(ast::Values { explicit_row, value_keyword, rows }: &ast::Values) -> Result<Vec<&[Sql]>> {
    refuse_clauses(&[(*explicit_row || *value_keyword, "this form of VALUES")])?;
    require!(
        rows.iter().all(|row| row.len() == rows[0].len()),
        SYNTAX_ERROR,
        "VALUES lists must all be the same length"
    );
    Ok(rows.iter().map(|row| &row[..]).collect())
}

impl Checker<'_> {
    /// The parser gives a write that follows WITH as a query.
    pub(super) fn top_query(&mut self, sql: &ast::Query) -> Result<(Command, Option<Vec<OutputColumn>>)> {
        if let SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) = &*sql.body {
            refuse_clauses(&[(!Tail::of(sql)?.is_empty(), "ORDER BY or LIMIT on a write")])?;
            return self.with(sql.with.as_ref(), |this| this.statement(write));
        }
        if let Some((define, column)) = self.distribution(sql)? {
            return Ok((Command::Define(define), Some(vec![column])));
        }
        let Checked { node, columns } = self.query(sql).and_then(|query| self.finish(query))?;
        Ok((Command::Query(node), Some(columns)))
    }

    pub(super) fn query(&mut self, sql: &ast::Query) -> Result<Checked> {
        let tail = Tail::of(sql)?;
        self.nested(|this| this.with(sql.with.as_ref(), |this| this.body(&sql.body, &tail)))
    }

    fn with<T>(&mut self, with: Option<&ast::With>, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Some(ast::With { with_token: _, recursive, cte_tables }) = with else { return check(self) };
        let first = self.common.len();
        for ast::Cte { alias, query, from, materialized: _, closing_paren_token: _ } in cte_tables {
            refuse_clauses(&[(from.is_some(), "FROM after a WITH query")])?;
            let (weight, volatile_calls) = (self.weight, self.volatile_calls);
            let heaviest = std::mem::take(&mut self.heaviest_subquery);
            let outermost_before = std::mem::replace(&mut self.outermost_used, usize::MAX);
            let rounds_read = self.rounds_read();
            let checked = if *recursive { self.recursion(alias, query) } else { self.query(query) };
            let Checked { node, mut columns } = checked.and_then(|query| self.finish(query))?;
            let is_bound = self.outermost_used < self.levels.len() || self.rounds_read() > rounds_read;
            let name = rename(alias, &mut columns)?;
            let is_new = self.common[first..].iter().all(|other| other.name != name);
            require!(is_new, DUPLICATE_ALIAS, "WITH query name \"{name}\" specified more than once");
            self.common.push(CommonQuery {
                name,
                node: Arc::new(node),
                columns,
                weight: self.weight - weight + self.heaviest_subquery,
                is_volatile: self.volatile_calls > volatile_calls,
                is_used: false,
                bound_to: is_bound.then_some(self.boundaries.len()),
            });
            (self.weight, self.heaviest_subquery) = (weight, heaviest);
            self.outermost_used = self.outermost_used.min(outermost_before);
        }
        let checked = check(self);
        self.common.truncate(first);
        checked
    }

    fn rounds_read(&self) -> usize {
        self.common.iter().filter(|common| common.is_used && matches!(*common.node, Node::LastRound(_))).count()
    }

    /// A query of WITH RECURSIVE, which need not refer to itself.
    fn recursion(&mut self, alias: &ast::TableAlias, sql: &ast::Query) -> Result<Checked> {
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*sql.body else {
            return self.query(sql);
        };
        refuse_clauses(&[
            (!Tail::of(sql)?.is_empty(), "ORDER BY or LIMIT in a recursive query"),
            (sql.with.is_some(), "WITH in a recursive query"),
            (!matches!(set_quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None), "BY NAME"),
        ])?;
        let start = self.nested(|this| this.body(left, &Tail::default())).and_then(|start| self.finish(start))?;
        let (mut columns, id) = (start.columns.clone(), self.recursions);
        self.recursions += 1;
        self.common.push(CommonQuery {
            name: rename(alias, &mut columns)?,
            node: Arc::new(Node::LastRound(id)),
            columns,
            weight: 1,
            is_volatile: false,
            is_used: false,
            bound_to: Some(self.boundaries.len()),
        });
        let step = self.nested(|this| this.body(right, &Tail::default()));
        let (is_recursive, step) = (self.common.pop().is_some_and(|own| own.is_used), step?);
        if !is_recursive {
            return self.combine([start, step], SetOperator::Union, *set_quantifier == SetQuantifier::All);
        }
        let types = shared_types("UNION", &start, &step)?;
        if let Some(((column, shared), number)) =
            start.columns.iter().zip(&types).zip(1..).find(|((it, of), _)| it.of != **of)
        {
            let (name, own) = (parse::name(&alias.name), column.of);
            bail!(
                DATATYPE_MISMATCH,
                "recursive query \"{name}\" column {number} has type {own} in non-recursive term but type {shared} overall"
            );
        }
        let (step, keeps_repeats) = (self.convert(step, &types)?, *set_quantifier == SetQuantifier::All);
        let node = Node::Recursion(Box::new(Recursion { id, start: start.node, step, keeps_repeats }));
        Ok(Checked { node, columns: start.columns.iter().map(|it| OutputColumn::new(&it.name, it.of)).collect() })
    }

    fn body(&mut self, body: &SetExpr, tail: &Tail<'_>) -> Result<Checked> {
        self.add_weight(if tail.is_empty() { 1 } else { 1 + SORTING_WEIGHT })?;
        let query = match body {
            SetExpr::Select(select) => return self.select(select, tail),
            SetExpr::Query(inner) => self.query(inner)?,
            SetExpr::Values(values) => self.values(&values_rows(values)?)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.nested(|this| this.set_operation([left, right], *op, *set_quantifier))?
            }
            SetExpr::Table(_) => unsupported!("TABLE"),
            _ => unsupported!("a write within a query"),
        };
        if tail.is_empty() {
            return Ok(query);
        }
        let Checked { node, columns } = self.finish(query)?;
        let key = |item: &ast::OrderByExpr| match output_named("ORDER BY", &item.expr, &columns, |a, b| a == b)? {
            Some(at) => sort_key(item, Expr::Slot(at)),
            None if matches!(item.expr, Sql::Identifier(_)) => {
                bail!(UNDEFINED_COLUMN, "column \"{}\" does not exist", item.expr)
            }
            None => unsupported!("ORDER BY an expression after UNION, INTERSECT, EXCEPT, VALUES or brackets"),
        };
        let (keys, window) = (tail.order.iter().map(key).collect::<Result<_>>()?, self.limits(tail)?);
        Ok(Checked { node: limited(sorted(node, keys, window.clone()), window), columns })
    }

    /// The limit and the offset.
    pub(super) fn limits(&mut self, tail: &Tail<'_>) -> Result<Option<[Expr; 2]>> {
        let mut count = |clause, sql: Option<&Sql>| {
            let Some(sql) = sql else { return Ok(Expr::NULL) };
            let (value, _) = self.in_level(|this| this.in_clause(clause, |this| this.expression(sql)))?;
            self.argument_of(clause, value, Type::Int8)
        };
        let limit = if tail.takes_one { Expr::Constant(1.into()) } else { count("LIMIT", tail.limit)? };
        let offset = count("OFFSET", tail.offset)?;
        Ok(tail.has_window().then_some([limit, offset]))
    }

    pub(super) fn sort_keys(&mut self, order: &[ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        let key = |item: &ast::OrderByExpr| {
            sort_key(item, self.expression(&item.expr).and_then(|value| self.resolved(value))?.expr)
        };
        order.iter().map(key).collect()
    }

    fn values(&mut self, rows: &[&[Sql]]) -> Result<Checked> {
        let check =
            |this: &mut Self| rows.iter().map(|row| this.expressions(*row)).collect::<Result<Vec<Vec<Typed>>>>();
        let (rows, _) = self.in_level(|this| this.in_clause("VALUES", check))?;
        let types = (0..rows[0].len())
            .map(|at| common_type("VALUES", rows.iter().map(|row| row[at].of)))
            .collect::<Result<Vec<_>>>()?;
        let rows = rows
            .into_iter()
            .map(|row| row.into_iter().zip(&types).map(|(value, of)| self.implicit(value, *of)).collect());
        let columns =
            types.iter().zip(1..).map(|(of, number)| OutputColumn::new(&format!("column{number}"), *of)).collect();
        Ok(Checked { node: Node::Values(rows.collect::<Result<_>>()?), columns })
    }

    fn set_operation(
        &mut self,
        [left, right]: [&SetExpr; 2],
        operator: SetOperator,
        quantifier: SetQuantifier,
    ) -> Result<Checked> {
        let keeps_repeats = match quantifier {
            SetQuantifier::All => true,
            SetQuantifier::Distinct | SetQuantifier::None => false,
            _ => unsupported!("BY NAME"),
        };
        self.add_weight(if keeps_repeats && operator == SetOperator::Union { 0 } else { SORTING_WEIGHT })?;
        let sides = [self.body(left, &Tail::default())?, self.body(right, &Tail::default())?];
        self.combine(sides, operator, keeps_repeats)
    }

    fn combine(&mut self, [left, right]: [Checked; 2], operator: SetOperator, keeps_repeats: bool) -> Result<Checked> {
        let (types, width) = (shared_types(&operator.to_string(), &left, &right)?, left.columns.len());
        let columns =
            left.columns.iter().zip(&types).map(|(column, of)| OutputColumn::new(&column.name, *of)).collect();
        let sides = [self.convert(left, &types)?, self.convert(right, &types)?];
        let node = match operator {
            SetOperator::Union if keeps_repeats => Node::Append(sides.into()),
            SetOperator::Union => {
                Node::Distinct { input: Box::new(Node::Append(sides.into())), keys: slots(width), keeps_order: false }
            }
            SetOperator::Minus => unsupported!("MINUS"),
            _ => Node::Compare {
                sides: Box::new(sides),
                keeps_shared: operator == SetOperator::Intersect,
                keeps_repeats,
            },
        };
        Ok(Checked { node, columns })
    }
}

fn shared_types(operator: &str, left: &Checked, right: &Checked) -> Result<Vec<Type>> {
    let are_as_wide = left.columns.len() == right.columns.len();
    require!(are_as_wide, SYNTAX_ERROR, "each {operator} query must have the same number of columns");
    let pairs = left.columns.iter().zip(&right.columns);
    pairs.map(|(left, right)| common_type(operator, [left.of, right.of].into_iter())).collect()
}

pub(super) fn sorted(node: Node, keys: Vec<SortKey>, window: Option<[Expr; 2]>) -> Node {
    let wanted = window.map(Vec::from).filter(|counts| !counts.iter().any(Expr::is_volatile));
    if keys.is_empty() { node } else { Node::Sort { input: Box::new(node), keys, wanted } }
}

pub(super) fn limited(node: Node, window: Option<[Expr; 2]>) -> Node {
    let Some([limit, offset]) = window else { return node };
    Node::Limit { input: Box::new(node), limit, offset }
}
