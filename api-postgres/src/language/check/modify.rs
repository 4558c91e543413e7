//! Checks INSERT, UPDATE and DELETE.

use std::sync::Arc;

use sqlparser::ast::{self, Expr as Sql, SetExpr, TableFactor};

use super::coerce::or_text;
use super::from::{Source, relation_of};
use super::joins::Joiner;
use super::query::{Tail, values_rows};
use super::scope::{Input, Level, Meaning};
use super::{Checker, Command, Typed};
use crate::catalog::sequence::SequenceKind;
use crate::catalog::{Column, Table, TableIndex};
use crate::error::{Result, bail, error, refuse_clauses, require, unsupported};
use crate::language::expression::Expr;
use crate::language::functions::NEXT_IN_SEQUENCE;
use crate::language::parse;
use crate::language::plan::{Action, Node, OnConflict, OutputColumn, RowExpressions, Write};
use crate::types::Type;

type Planned = (Command, Option<Vec<OutputColumn>>);
type Returning = Option<(Vec<OutputColumn>, Vec<Expr>)>;

fn is_default(sql: &Sql) -> bool {
    matches!(sql, Sql::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
}

/// For each slot, its place in the level's relations laid side by side. All have as many columns as the first.
fn places(level: &Level) -> Vec<usize> {
    let width = level.relations[0].columns.len();
    level.slots.iter().flatten().map(|(relation, column)| relation * width + column).collect()
}

fn planned(table: Arc<Table>, source: Node, action: Action, returning: Returning, places: Vec<usize>) -> Planned {
    let (columns, values) = returning.unzip();
    let returning = values.map(|values| RowExpressions { places, values });
    (Command::Write(Write { table, source, action, returning }), columns)
}

impl Checker<'_> {
    pub(super) fn default_of(&mut self, column: &Column) -> Result<Expr> {
        if let Some(sequence) = column.sequence {
            self.uses_sequences = true;
            let next = self.call(NEXT_IN_SEQUENCE, vec![Typed::new(Expr::Constant(sequence.id.into()), Type::Int8)])?;
            return self.assign(next, column);
        }
        let Some(sql) = &column.default else { return Ok(Expr::NULL) };
        let mut own = Checker::new(self.environment);
        let value = own.default_value(&parse::expression(sql)?, column)?;
        self.volatile_calls += own.volatile_calls;
        Ok(value)
    }

    pub(super) fn default_value(&mut self, sql: &Sql, column: &Column) -> Result<Expr> {
        let (value, _) = self.in_level(|this| this.in_clause("DEFAULT expressions", |this| this.expression(sql)))?;
        refuse_clauses(&[(self.heaviest_subquery > 0, "a subquery in a DEFAULT expression")])?;
        self.assign(value, column)
    }

    fn value_for(&mut self, clause: &'static str, sql: &Sql, column: &Column) -> Result<Expr> {
        if is_default(sql) {
            return self.default_of(column);
        }
        let value = self.in_clause(clause, |this| this.expression(sql))?;
        self.given_value(value, column)
    }

    fn given_value(&mut self, value: Typed, column: &Column) -> Result<Expr> {
        let is_generated = column.sequence_kind() == Some(SequenceKind::IdentityAlways);
        require!(!is_generated, GENERATED_ALWAYS, "column \"{}\" can only be given DEFAULT", column.name);
        self.assign(value, column)
    }

    fn returning(&mut self, items: &Option<Vec<ast::SelectItem>>) -> Result<Returning> {
        let Some(items) = items else { return Ok(None) };
        let (mut columns, values) = self.in_clause("RETURNING", |this| this.select_list(items))?;
        columns.iter_mut().for_each(|column| column.of = or_text(column.of));
        Ok(Some((columns, values.into_iter().map(|value| Ok(self.resolved(value)?.expr)).collect::<Result<_>>()?)))
    }

    pub(super) fn insert(&mut self, insert: &ast::Insert) -> Result<Planned> {
        let ast::Insert {
            insert_token: _,
            optimizer_hints: _,
            or,
            ignore,
            into,
            table,
            table_alias,
            columns,
            by_name,
            overwrite,
            source,
            assignments,
            partitioned,
            after_columns,
            overriding,
            has_table_keyword,
            on,
            returning,
            output,
            replace_into,
            priority,
            insert_alias,
            settings,
            format_clause,
            multi_table_insert_type,
            multi_table_into_clauses,
            multi_table_when_clauses,
            multi_table_else_clause,
        } = insert;
        refuse_clauses(&[
            (or.is_some() || *ignore || *replace_into || *overwrite, "INSERT OR, IGNORE, REPLACE or OVERWRITE"),
            (overriding.is_some(), "OVERRIDING"),
            (output.is_some(), "OUTPUT"),
            (*by_name || !assignments.is_empty(), "INSERT with BY NAME or SET"),
            (partitioned.is_some() || !after_columns.is_empty(), "PARTITION"),
            (!*into || *has_table_keyword || priority.is_some() || insert_alias.is_some(), "this form of INSERT"),
            (settings.is_some() || format_clause.is_some(), "SETTINGS or FORMAT"),
            (multi_table_insert_type.is_some() || multi_table_else_clause.is_some(), "INSERT into several tables"),
            (
                !multi_table_into_clauses.is_empty() || !multi_table_when_clauses.is_empty(),
                "INSERT into several tables",
            ),
        ])?;
        let ast::TableObject::TableName(name) = table else { unsupported!("INSERT INTO {table}") };
        let table = self.table(name)?;
        let alias = table_alias.as_ref().map_or(table.name().into(), |alias| parse::name(&alias.alias));
        let names = columns.iter().map(parse::unqualified).collect::<Result<Vec<_>>>()?;
        let source = self.inserted_rows(&table, &names, source.as_deref())?;
        let on_conflict = match on {
            None => None,
            Some(ast::OnInsert::OnConflict(clause)) => Some(self.on_conflict(clause, &table, &alias)?),
            Some(_) => unsupported!("ON DUPLICATE KEY UPDATE"),
        };
        let (returning, level) = self.in_level(|this| {
            this.level().add_relation(relation_of(&table, &alias))?;
            this.returning(returning)
        })?;
        Ok(planned(table, source, Action::Insert(on_conflict), returning, places(&level)))
    }

    /// Whole rows of the table, with defaults where no value is given.
    fn inserted_rows(&mut self, table: &Table, names: &[String], source: Option<&ast::Query>) -> Result<Node> {
        let targets = table.columns_named(names)?;
        let blank_row = |this: &mut Self, given: usize| {
            require!(given <= targets.len(), SYNTAX_ERROR, "INSERT has more expressions than target columns");
            require!(given >= names.len(), SYNTAX_ERROR, "INSERT has more target columns than expressions");
            let value =
                |(at, column)| if targets[..given].contains(&at) { Ok(Expr::NULL) } else { this.default_of(column) };
            table.columns.iter().enumerate().map(value).collect::<Result<Vec<Expr>>>()
        };
        let Some(query) = source else { return Ok(Node::Values(vec![blank_row(self, 0)?])) };
        if let (SetExpr::Values(values), None, true) = (&*query.body, &query.with, Tail::of(query)?.is_empty()) {
            let rows = values_rows(values)?;
            let blank = blank_row(self, rows[0].len())?;
            let fill = |this: &mut Self, values: &[Sql]| {
                let mut row = blank.clone();
                for (sql, column) in values.iter().zip(&targets) {
                    row[*column] = this.value_for("VALUES", sql, &table.columns[*column])?;
                }
                Ok(row)
            };
            return Ok(Node::Values(self.in_level(|this| rows.iter().map(|values| fill(this, values)).collect())?.0));
        }
        let query = self.query(query)?;
        self.reproject(query, |this, values| {
            let mut row = blank_row(this, values.len())?;
            for (value, column) in values.into_iter().zip(&targets) {
                row[*column] = this.given_value(value, &table.columns[*column])?;
            }
            Ok(row)
        })
    }

    fn on_conflict(
        &mut self,
        ast::OnConflict { conflict_target, action }: &ast::OnConflict,
        table: &Arc<Table>,
        alias: &str,
    ) -> Result<OnConflict> {
        let unique = |test: &dyn Fn(&TableIndex) -> bool| -> Vec<usize> {
            (0..table.indexes.len()).filter(|at| table.indexes[*at].is_unique && test(&table.indexes[*at])).collect()
        };
        let arbiters = match conflict_target {
            None => unique(&|_| true),
            Some(ast::ConflictTarget::Columns { columns, predicate: None }) => {
                let named = columns
                    .iter()
                    .map(|name| table.column(&parse::name(name)))
                    .collect::<Result<std::collections::BTreeSet<_>>>()?;
                let found = unique(&|index| named == index.columns.iter().map(|(column, _)| *column).collect());
                let message = "there is no unique or exclusion constraint matching the ON CONFLICT specification";
                Some(found)
                    .filter(|found| !found.is_empty())
                    .ok_or_else(|| error!(INVALID_COLUMN_REFERENCE, "{message}"))?
            }
            Some(ast::ConflictTarget::OnConstraint(name)) => {
                let name = parse::unqualified(name)?;
                let found = unique(&|index| index.is_constraint && index.name == name);
                require!(
                    !found.is_empty(),
                    UNDEFINED_OBJECT,
                    "constraint \"{name}\" for table \"{}\" does not exist",
                    table.name()
                );
                found
            }
            Some(_) => unsupported!("WHERE in the target of ON CONFLICT"),
        };
        let ast::OnConflictAction::DoUpdate(ast::DoUpdate { assignments, selection }) = action else {
            return Ok(OnConflict { arbiters, update: None });
        };
        require!(
            conflict_target.is_some(),
            SYNTAX_ERROR,
            "ON CONFLICT DO UPDATE requires inference specification or constraint name"
        );
        let (values, level) = self.in_level(|this| {
            this.level().add_relation(relation_of(table, alias))?;
            this.level().add_relation(relation_of(table, "excluded"))?;
            let row = this.updated_row(table, assignments)?;
            let condition =
                Expr::Apply(crate::language::expression::Operation::And, this.where_clause(selection.as_ref())?);
            Ok([vec![condition], row].concat())
        })?;
        Ok(OnConflict { arbiters, update: Some(RowExpressions { places: places(&level), values }) })
    }

    /// The whole new row of the level's first relation.
    fn updated_row(&mut self, table: &Table, assignments: &[ast::Assignment]) -> Result<Vec<Expr>> {
        let mut row = vec![None; table.columns.len()];
        for ast::Assignment { target, value } in assignments {
            let (names, values) = match (target, value) {
                (ast::AssignmentTarget::ColumnName(name), _) => {
                    (std::slice::from_ref(name), std::slice::from_ref(value))
                }
                (ast::AssignmentTarget::Tuple(names), Sql::Tuple(values)) => (&names[..], &values[..]),
                _ => unsupported!("setting several columns to anything but a list"),
            };
            require!(names.len() == values.len(), SYNTAX_ERROR, "number of columns does not match number of values");
            for (name, sql) in names.iter().zip(values) {
                let (qualifier, name) = parse::qualified(name)?;
                let column = table.column(qualifier.as_ref().unwrap_or(&name))?;
                refuse_clauses(&[(qualifier.is_some(), "setting a field of a column")])?;
                let is_first = row[column].replace(self.value_for("UPDATE", sql, &table.columns[column])?).is_none();
                require!(is_first, SYNTAX_ERROR, "multiple assignments to same column \"{name}\"");
            }
        }
        let level = self.level();
        let or_kept = |(column, new): (usize, Option<Expr>)| {
            new.unwrap_or_else(|| level.value(Meaning::Column { relation: 0, column }).expr)
        };
        Ok(row.into_iter().enumerate().map(or_kept).collect())
    }

    pub(super) fn update(&mut self, update: &ast::Update) -> Result<Planned> {
        let ast::Update {
            update_token: _,
            optimizer_hints: _,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        refuse_clauses(&[
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT on UPDATE"),
            (output.is_some(), "OUTPUT"),
            (on_cluster.is_some() || or.is_some() || settings.is_some(), "this form of UPDATE"),
        ])?;
        let others = match from {
            None => &[][..],
            Some(ast::UpdateTableFromKind::AfterSet(others)) => others,
            Some(_) => unsupported!("FROM before SET"),
        };
        self.change(table, others, Some(assignments), selection.as_ref(), returning)
    }

    pub(super) fn delete(&mut self, delete: &ast::Delete) -> Result<Planned> {
        let ast::Delete {
            delete_token: _,
            optimizer_hints: _,
            tables,
            from,
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        refuse_clauses(&[
            (!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT on DELETE"),
            (output.is_some(), "OUTPUT"),
            (!tables.is_empty() || on_cluster.is_some() || settings.is_some(), "this form of DELETE"),
        ])?;
        match from {
            ast::FromTable::WithFromKeyword(from) if from.len() == 1 => {
                self.change(&from[0], using.as_deref().unwrap_or_default(), None, selection.as_ref(), returning)
            }
            _ => bail!(SYNTAX_ERROR, "syntax error: DELETE takes FROM and one table"),
        }
    }

    /// An UPDATE, or without assignments a DELETE.
    fn change(
        &mut self,
        target: &ast::TableWithJoins,
        others: &[ast::TableWithJoins],
        assignments: Option<&[ast::Assignment]>,
        selection: Option<&Sql>,
        returning: &Option<Vec<ast::SelectItem>>,
    ) -> Result<Planned> {
        let (TableFactor::Table { name, args: None, .. }, []) = (&target.relation, &target.joins[..]) else {
            bail!(SYNTAX_ERROR, "syntax error: only one table can be changed");
        };
        let table = self.table(name)?;
        let ((sources, conditions, mut outputs, returning), level) = self.in_level(|this| {
            let common = std::mem::take(&mut this.common);
            this.factor(&target.relation)?;
            this.common = common;
            let level = this.level();
            // The item counts as one more column, so that joins carry it along.
            let slot = level.add_slot(Some((0, table.columns.len())));
            let (Input::Table(_, item_slot), own_names) = (&mut level.relations[0].input, level.names.len()) else {
                unsupported!("changing the catalog");
            };
            *item_slot = Some(slot);
            let mut sources = this.seeing_from(own_names, |this| this.sources(others))?;
            sources.insert(0, Source::Relation(0));
            let conditions = this.where_clause(selection)?;
            let row = assignments.map_or(Ok(Vec::new()), |assignments| this.updated_row(&table, assignments))?;
            Ok((sources, conditions, [vec![Expr::Slot(slot)], row].concat(), this.returning(returning)?))
        })?;
        let mut place = |(slot, owner): (usize, &Option<(usize, usize)>)| match *owner {
            Some((0, column)) if assignments.is_some() && column < table.columns.len() => 1 + column,
            _ => {
                outputs.push(Expr::Slot(slot));
                outputs.len() - 1
            }
        };
        let places = level.slots.iter().enumerate().filter(|_| returning.is_some()).map(&mut place).collect();
        let rows = Joiner { level: &level, environment: self.environment }.plan(sources, conditions)?;
        let action = if assignments.is_some() { Action::Update } else { Action::Delete };
        Ok(planned(table, Node::Project(Box::new(rows), outputs), action, returning, places))
    }
}
