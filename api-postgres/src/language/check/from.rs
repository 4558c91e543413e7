//! Checks FROM: its relations, and how they are joined.

use std::sync::Arc;

use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::call::positional;
use super::coerce::common_type;
use super::scope::{Input, Meaning, Name, Relation};
use super::{Checker, Typed};
use crate::catalog::{PUBLIC, Table, repeated, system};
use crate::error::{Result, bail, error, refuse_clauses, require, unsupported};
use crate::language::expression::{Comparison, Expr, Operation};
use crate::language::functions::{self, Body};
use crate::language::parse;
use crate::language::plan::{JoinKind, Node, OutputColumn};
use crate::types::Type;

/// A FROM clause as it was written, but with each right join turned round.
pub enum Source {
    Relation(usize),
    Join(JoinKind, Box<[Source; 2]>, Vec<Expr>),
}

/// Gives the first columns the alias's names, and returns its own.
pub(super) fn rename(alias: &ast::TableAlias, columns: &mut [OutputColumn]) -> Result<String> {
    let ast::TableAlias { explicit: _, name, columns: names, at } = alias;
    refuse_clauses(&[
        (at.is_some(), "AT"),
        (names.iter().any(|name| name.data_type.is_some()), "a column definition list"),
    ])?;
    let (name, available, given) = (parse::name(name), columns.len(), names.len());
    require!(
        given <= available,
        INVALID_COLUMN_REFERENCE,
        "table \"{name}\" has {available} columns available but {given} columns specified"
    );
    columns.iter_mut().zip(names).for_each(|(column, new)| column.name = parse::name(&new.name));
    Ok(name)
}

pub(super) fn relation_of(table: &Arc<Table>, alias: &str) -> Relation {
    let columns =
        table.columns.iter().map(|it| OutputColumn { name: it.name.clone(), of: it.of, modifier: it.modifier });
    Relation { alias: alias.into(), columns: columns.collect(), input: Input::Table(table.clone(), None) }
}

impl Checker<'_> {
    pub(super) fn table(&mut self, name: &ast::ObjectName) -> Result<Arc<Table>> {
        let table = match parse::qualified(name)? {
            (Some(schema), name) if schema != PUBLIC => {
                bail!(UNDEFINED_TABLE, "relation \"{schema}.{name}\" does not exist")
            }
            (_, name) => self.environment.schema.table(&name)?,
        };
        self.containers.push(table.container.id);
        Ok(table)
    }

    pub(super) fn sources(&mut self, from: &[ast::TableWithJoins]) -> Result<Vec<Source>> {
        from.iter().map(|joined| self.joined(joined)).collect()
    }

    fn joined(&mut self, ast::TableWithJoins { relation, joins }: &ast::TableWithJoins) -> Result<Source> {
        let first_name = self.level().names.len();
        let mut left = self.factor(relation)?;
        for ast::Join { relation, global, join_operator } in joins {
            refuse_clauses(&[(*global, "GLOBAL")])?;
            let first_right_name = self.level().names.len();
            let right = self.factor(relation)?;
            let (kind, is_right, constraint) = match join_operator {
                JoinOperator::CrossJoin(JoinConstraint::None) => (JoinKind::Inner, false, None),
                JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinKind::Inner, false, Some(on)),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, false, Some(on)),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Left, true, Some(on)),
                JoinOperator::FullOuter(on) => (JoinKind::Full, false, Some(on)),
                _ => unsupported!("this kind of join"),
            };
            let sides = [first_name..first_right_name, first_right_name..self.level().names.len()];
            let conditions = match constraint {
                None => Vec::new(),
                Some(JoinConstraint::On(sql)) => {
                    let check =
                        |this: &mut Self| this.in_clause("JOIN conditions", |this| this.condition("JOIN/ON", sql));
                    self.seeing_from(first_name, check)?.conjuncts()
                }
                Some(JoinConstraint::Using(names)) => {
                    self.merge(names.iter().map(parse::unqualified).collect::<Result<_>>()?, sides, kind, is_right)?
                }
                Some(JoinConstraint::Natural) => {
                    let names = &self.level().names;
                    let [own, others] = sides
                        .clone()
                        .map(|side| names[side].iter().filter(|it| !it.needs_qualifier).map(|it| &it.name));
                    let shared = own.filter(|name| others.clone().any(|other| other == *name)).cloned().collect();
                    self.merge(shared, sides, kind, is_right)?
                }
                Some(JoinConstraint::UsingAlias(..)) => unsupported!("an alias after USING"),
                Some(JoinConstraint::None) => bail!(SYNTAX_ERROR, "syntax error: JOIN needs ON or USING"),
            };
            left = Source::Join(kind, Box::new(if is_right { [right, left] } else { [left, right] }), conditions);
        }
        Ok(left)
    }

    /// Makes one column of each pair with these names, and gives the conditions that they are equal.
    fn merge(
        &mut self,
        names: Vec<String>,
        sides: [std::ops::Range<usize>; 2],
        kind: JoinKind,
        is_right: bool,
    ) -> Result<Vec<Expr>> {
        if let Some(name) = repeated(names.iter()) {
            bail!(DUPLICATE_COLUMN, "column name \"{name}\" appears more than once in USING clause");
        }
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in names {
            let mut take = |side: usize, word: &str| {
                let level = self.level();
                let mut found =
                    level.names[sides[side].clone()].iter_mut().filter(|it| it.name == name && !it.needs_qualifier);
                let missing = || {
                    error!(
                        UNDEFINED_COLUMN,
                        "column \"{name}\" specified in USING clause does not exist in {word} table"
                    )
                };
                let first = found.next().ok_or_else(missing)?;
                require!(
                    found.next().is_none(),
                    AMBIGUOUS_COLUMN,
                    "common column name \"{name}\" appears more than once in {word} table"
                );
                first.needs_qualifier = true;
                let meaning = first.meaning.clone();
                Ok(level.value(meaning))
            };
            let (left, right) = (take(0, "left")?, take(1, "right")?);
            let of = common_type("JOIN/USING", [left.of, right.of].into_iter())?;
            conditions.push(self.compare(Comparison::Equal, left.clone(), right.clone())?);
            let (left, right) = (self.implicit(left, of)?, self.implicit(right, of)?);
            let expr = match kind {
                JoinKind::Full => Expr::Apply(Operation::Coalesce, vec![left, right]),
                _ if is_right => right,
                _ => left,
            };
            merged.push(Name {
                qualifier: None,
                name,
                meaning: Meaning::Merged(Typed::new(expr, of)),
                needs_qualifier: false,
            });
        }
        self.level().names.splice(sides[0].start..sides[0].start, merged);
        Ok(conditions)
    }

    pub(super) fn factor(&mut self, factor: &TableFactor) -> Result<Source> {
        self.add_weight(1)?;
        let (mut relation, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance: _,
            } => {
                refuse_clauses(&[
                    (sample.is_some(), "TABLESAMPLE"),
                    (!with_hints.is_empty() || !index_directives.is_empty(), "a hint"),
                    (version.is_some() || json_path.is_some() || !partitions.is_empty(), "this form of table"),
                    (args.as_ref().map_or(*with_ordinality, |args| args.settings.is_some()), "this form of table"),
                ])?;
                match args {
                    Some(args) => (
                        self.table_function(&parse::built_in(name)?, positional(&args.args)?, *with_ordinality, alias)?,
                        alias,
                    ),
                    None => (self.named_relation(name)?, alias),
                }
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                (self.table_function(&parse::built_in(name)?, positional(args)?, *with_ordinality, alias)?, alias)
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality,
            } if array_exprs.len() == 1 => {
                (self.table_function("unnest", vec![&array_exprs[0]], *with_ordinality, alias)?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                require!(alias.is_some(), SYNTAX_ERROR, "subquery in FROM must have an alias");
                let check = |this: &mut Self| this.query(subquery).and_then(|query| this.finish(query));
                let (query, arguments) = match lateral {
                    true => self.in_subquery(check).map(|(query, arguments)| (query, Some(arguments)))?,
                    false => (self.seeing_from(usize::MAX, check)?, None),
                };
                (
                    Relation {
                        alias: String::new(),
                        columns: query.columns,
                        input: Input::Rows(Arc::new(query.node), arguments),
                    },
                    alias,
                )
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.nested(|this| this.joined(table_with_joins));
            }
            other => unsupported!("{other} in FROM"),
        };
        if let Some(alias) = alias {
            relation.alias = rename(alias, &mut relation.columns)?;
        }
        self.level().add_relation(relation).map(Source::Relation)
    }

    fn named_relation(&mut self, object: &ast::ObjectName) -> Result<Relation> {
        let (schema, name) = parse::qualified(object)?;
        let subqueries = self.boundaries.len();
        if let Some(common) = self.common.iter_mut().rev().find(|common| schema.is_none() && common.name == name) {
            refuse_clauses(&[
                (common.is_volatile && common.is_used, "using a WITH query twice that calls a volatile function"),
                (
                    common.is_used && matches!(*common.node, Node::LastRound(_)),
                    "a recursion that refers to itself twice",
                ),
                (
                    common.bound_to.is_some_and(|own| own != subqueries),
                    "a correlated or recursing WITH query in a subquery",
                ),
            ])?;
            common.is_used = true;
            self.volatile_calls += usize::from(common.is_volatile);
            let is_correlated = common.bound_to.is_some() && !matches!(*common.node, Node::LastRound(_));
            self.outermost_used = if is_correlated { 0 } else { self.outermost_used };
            let (columns, input, weight) =
                (common.columns.clone(), Input::Rows(common.node.clone(), None), common.weight);
            return self.add_weight(weight).map(|()| Relation { alias: name, columns, input });
        }
        if let Some(table) = system::find(schema.as_deref(), &name) {
            let columns = table.columns().map(|(name, of)| OutputColumn::new(name, of)).collect();
            return Ok(Relation { alias: name, columns, input: Input::Rows(Arc::new(Node::System(table)), None) });
        }
        let is_system = schema
            .as_deref()
            .map_or(name.starts_with("pg_"), |it| [system::CATALOG, system::INFORMATION].contains(&it));
        match self.table(object) {
            Err(_) if is_system => unsupported!("the catalog relation {name}"),
            table => Ok(relation_of(&table?, &name)),
        }
    }

    fn table_function(
        &mut self,
        name: &str,
        arguments: Vec<&ast::Expr>,
        with_ordinality: bool,
        alias: &Option<ast::TableAlias>,
    ) -> Result<Relation> {
        let is_aggregate = functions::is_kind(name, |body| matches!(body, Body::Aggregate(..)));
        require!(!is_aggregate, GROUPING_ERROR, "aggregate functions are not allowed in functions in FROM");
        let arguments = self.in_clause("functions in FROM", |this| this.expressions(arguments))?;
        let (invocation, arguments) = self.invoke(name, arguments)?;
        let mut columns: Vec<_> =
            invocation.function.columns.iter().map(|(name, of)| OutputColumn::new(name, *of)).collect();
        if columns.is_empty() {
            columns.push(OutputColumn::new(
                &alias.as_ref().map_or(name.into(), |alias| parse::name(&alias.name)),
                invocation.result,
            ));
        }
        columns.extend(with_ordinality.then(|| OutputColumn::new("ordinality", Type::Int8)));
        let node = Node::Function { invocation, arguments, with_ordinality };
        Ok(Relation { alias: name.into(), columns, input: Input::Rows(Arc::new(node), None) })
    }
}
