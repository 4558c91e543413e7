//! Checks one SELECT, and stacks its operators.

use std::sync::Arc;

use sqlparser::ast::{self, Expr as Sql, SelectItem};

use super::expression::{copy, output_name};
use super::joins::{self, Joiner, filtered};
use super::query::{Tail, limited, output_named, slots, sort_key, sorted};
use super::scope::{Input, Level};
use super::{Checked, Checker, SORTING_WEIGHT, Typed};
use crate::error::{Result, bail, refuse_clauses, require, unsupported};
use crate::language::expression::Expr;
use crate::language::parse;
use crate::language::plan::{Join, JoinKind, Node, OutputColumn, SortKey, Target};

const MAX_OUTPUTS: usize = 1664;

/// A SELECT's expressions, over its level's slots.
#[derive(Default)]
struct Clauses {
    conditions: Vec<Expr>,
    columns: Vec<OutputColumn>,
    /// The columns' values, then any others that are sorted by.
    outputs: Vec<Typed>,
    group: Vec<Expr>,
    having: Option<Expr>,
    /// These two are over the outputs.
    order: Vec<SortKey>,
    distinct_on: Vec<Expr>,
}

pub(super) fn refuse_foreign_clauses(select: &ast::Select) -> Result<()> {
    let ast::Select {
        select_token: _,
        optimizer_hints: _,
        distinct: _,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection: _,
        exclude,
        into,
        from: _,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    refuse_clauses(&[
        (into.is_some(), "SELECT INTO"),
        (!named_window.is_empty(), "WINDOW"),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty() || !distribute_by.is_empty() || !sort_by.is_empty(), "CLUSTER, DISTRIBUTE or SORT BY"),
        (qualify.is_some(), "QUALIFY"),
        (
            select_modifiers.is_some() || value_table_mode.is_some() || *flavor != ast::SelectFlavor::Standard,
            "this form of SELECT",
        ),
    ])
}

impl Checker<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, tail: &Tail<'_>) -> Result<Checked> {
        refuse_foreign_clauses(select)?;
        let ((sources, clauses), mut level) =
            self.in_level(|this| Ok((this.sources(&select.from)?, this.clauses(select, tail)?)))?;
        let (Clauses { conditions, columns, outputs, group, having, order, distinct_on }, window) =
            (clauses, self.limits(tail)?);
        let is_grouped = !group.is_empty() || having.is_some() || !level.aggregates.is_empty();
        self.add_weight(SORTING_WEIGHT * (usize::from(is_grouped) + usize::from(select.distinct.is_some())))?;
        let outputs: Vec<Expr> = outputs.into_iter().map(|output| output.expr).collect();
        let (width, has_extras) = (level.slots.len(), outputs.len() > columns.len());
        let mut node = Joiner { level: &level, environment: self.environment }.plan(sources, conditions)?;
        if is_grouped {
            check_grouping(&level, &group, outputs.iter().chain(&having))?;
            let aggregates = std::mem::take(&mut level.aggregates);
            node = filtered(
                Node::Aggregate { input: Box::new(node), keys: group, aggregates, width },
                having.into_iter().collect(),
            );
        }
        for window in level.windows {
            let partition = window.partition.iter().map(|value| SortKey {
                value: value.clone(),
                descends: false,
                has_nulls_first: false,
            });
            node = Node::Rank {
                input: Box::new(sorted(node, partition.chain(window.order.clone()).collect(), None)),
                window,
            };
        }
        if !level.expansions.is_empty() {
            let (mut functions, right_slots): (Vec<_>, Vec<_>) = level.expansions.into_iter().unzip();
            let input = Arc::new(if functions.len() == 1 { functions.remove(0) } else { Node::Zip(functions) });
            let right =
                Node::Place { input, slots: right_slots.iter().copied().enumerate().collect(), width, arguments: None };
            let (kind, (keys, conditions)) = (JoinKind::Inner, Default::default());
            node =
                Node::Join(Box::new(Join { kind, left: node, right, right_slots, keys, conditions, is_lateral: true }));
        }
        let is_distinct = select.distinct == Some(ast::Distinct::Distinct);
        if let (Node::Scan(scan), false) = (&mut node, is_distinct) {
            let column = |key: &SortKey| match joins::target(scan, &outputs[output_slot(key)])? {
                Target::Column(at) => (key.descends == key.has_nulls_first || scan.table.columns[at].is_required)
                    .then_some((at, key.descends)),
                Target::Field(_) => None,
            };
            scan.order = order.iter().map(column).collect::<Option<_>>().unwrap_or_default();
        }
        node = Node::Project(Box::new(node), outputs);
        if is_distinct {
            require!(
                !has_extras,
                INVALID_COLUMN_REFERENCE,
                "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
            );
            node = Node::Distinct {
                input: Box::new(node),
                keys: slots(columns.len()),
                keeps_order: order.is_empty() && window.is_some(),
            };
        }
        let leading = order.iter().take_while(|key| distinct_on.contains(&key.value)).count();
        let is_covered = |value: &Expr| order[..leading].iter().any(|key| key.value == *value);
        require!(
            leading == order.len() || distinct_on.iter().all(is_covered),
            INVALID_COLUMN_REFERENCE,
            "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
        );
        node = sorted(node, order, window.clone().filter(|_| distinct_on.is_empty()));
        if !distinct_on.is_empty() {
            node = Node::Distinct { input: Box::new(node), keys: distinct_on, keeps_order: true };
        }
        node = limited(node, window);
        Ok(Checked {
            node: if has_extras { Node::Project(Box::new(node), slots(columns.len())) } else { node },
            columns,
        })
    }

    pub(super) fn where_clause(&mut self, sql: Option<&Sql>) -> Result<Vec<Expr>> {
        sql.map_or(Ok(Vec::new()), |sql| {
            self.in_clause("WHERE", |this| this.condition("WHERE", sql)).map(Expr::conjuncts)
        })
    }

    fn clauses(&mut self, select: &ast::Select, tail: &Tail<'_>) -> Result<Clauses> {
        let mut clauses = Clauses::default();
        self.level().is_in_output = true;
        (clauses.columns, clauses.outputs) = self.select_list(&select.projection)?;
        clauses.conditions = self.where_clause(select.selection.as_ref())?;
        for item in tail.order {
            let value = self.output("ORDER BY", &item.expr, &mut clauses)?;
            clauses.order.push(sort_key(item, value)?);
        }
        if let Some(ast::Distinct::On(values)) = &select.distinct {
            clauses.distinct_on =
                values.iter().map(|sql| self.output("DISTINCT ON", sql, &mut clauses)).collect::<Result<_>>()?;
        }
        self.level().is_in_output = false;
        clauses.having = select.having.as_ref().map(|sql| self.condition("HAVING", sql)).transpose()?;
        match &select.group_by {
            ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => {
                clauses.group = keys.iter().map(|sql| self.group_key(sql, &clauses)).collect::<Result<_>>()?;
            }
            other => unsupported!("{other}"),
        }
        // Only in a projection that comes last can a parameter still take the type of the place that it goes to.
        let is_plain = tail.is_empty() && select.distinct.is_none();
        for (column, output) in clauses.columns.iter_mut().zip(&mut clauses.outputs) {
            if !is_plain && matches!(output.expr, Expr::Parameter(_)) {
                *output = self.resolved(output.clone())?;
                column.of = output.of;
            }
        }
        Ok(clauses)
    }

    pub(super) fn select_list(&mut self, items: &[SelectItem]) -> Result<(Vec<OutputColumn>, Vec<Typed>)> {
        let mut outputs = Vec::new();
        for item in items {
            let is_plain = |options: &ast::WildcardAdditionalOptions| *options == Default::default();
            match item {
                SelectItem::UnnamedExpr(sql) => {
                    outputs.push(self.expression(sql).map(|value| (output_name(sql), value))?)
                }
                SelectItem::ExprWithAlias { expr, alias } => outputs.push((parse::name(alias), self.expression(expr)?)),
                SelectItem::Wildcard(options) if is_plain(options) => outputs.extend(self.all_columns(None)?),
                SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(table), options)
                    if is_plain(options) =>
                {
                    outputs.extend(self.all_columns(Some(&parse::relation(table)?))?);
                }
                other => unsupported!("{other} in a select list"),
            }
            require!(
                outputs.len() <= MAX_OUTPUTS,
                TOO_MANY_COLUMNS,
                "target lists can have at most {MAX_OUTPUTS} entries"
            );
        }
        Ok(outputs
            .into_iter()
            .map(|(name, value)| (OutputColumn { name, of: value.of, modifier: value.modifier }, value))
            .unzip())
    }

    fn all_columns(&mut self, table: Option<&str>) -> Result<Vec<(String, Typed)>> {
        let level = self.level();
        let names: Vec<_> = level.reachable(table).map(|name| (name.name.clone(), name.meaning.clone())).collect();
        match table {
            Some(table) if names.is_empty() => {
                bail!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{table}\"")
            }
            None if level.relations.is_empty() => bail!(SYNTAX_ERROR, "SELECT * with no tables specified is not valid"),
            _ => Ok(names.into_iter().map(|(name, meaning)| (name, level.value(meaning))).collect()),
        }
    }

    /// The place among the outputs of something that is sorted by. It is added if it is not there.
    fn output(&mut self, clause: &str, sql: &Sql, Clauses { columns, outputs, .. }: &mut Clauses) -> Result<Expr> {
        if let Some(at) = output_named(clause, sql, columns, |a, b| outputs[a].expr == outputs[b].expr)? {
            return Ok(Expr::Slot(at));
        }
        let value = self.expression(sql).and_then(|value| self.resolved(value))?;
        let at = outputs.iter().position(|output| output.expr == value.expr).unwrap_or(outputs.len());
        require!(at < MAX_OUTPUTS, TOO_MANY_COLUMNS, "target lists can have at most {MAX_OUTPUTS} entries");
        outputs.extend((at == outputs.len()).then_some(value));
        Ok(Expr::Slot(at))
    }

    /// Here a name means a column before it means an output.
    fn group_key(&mut self, sql: &Sql, Clauses { columns, outputs, .. }: &Clauses) -> Result<Expr> {
        let is_column =
            matches!(sql, Sql::Identifier(name) if self.level().reachable(None).any(|it| it.name == parse::name(name)));
        let named = if is_column {
            None
        } else {
            output_named("GROUP BY", sql, columns, |a, b| outputs[a].expr == outputs[b].expr)?
        };
        let key =
            named.map_or_else(|| self.in_clause("GROUP BY", |this| this.expression(sql)), |at| copy(&outputs[at]))?;
        let key = self.resolved(key)?.expr;
        let level = self.level();
        let uses = |slot: usize| key.any(&mut |part| *part == Expr::Slot(slot));
        require!(
            !level.aggregates.iter().any(|it| uses(it.slot)),
            GROUPING_ERROR,
            "aggregate functions are not allowed in GROUP BY"
        );
        require!(
            !level.windows.iter().any(|it| uses(it.slot)),
            WINDOWING_ERROR,
            "window functions are not allowed in GROUP BY"
        );
        refuse_clauses(&[
            (level.expansions.iter().any(|(_, slot)| uses(*slot)), "GROUP BY a set-returning function"),
            (key.is_volatile(), "GROUP BY a value that changes with each call"),
        ])?;
        Ok(key)
    }
}

fn output_slot(key: &SortKey) -> usize {
    let Expr::Slot(slot) = key.value else { unreachable!("a SELECT is sorted by its outputs") };
    slot
}

/// After grouping, a column may be used only within a key, or if its table's primary key is among the keys.
fn check_grouping<'e>(level: &'e Level, keys: &[Expr], values: impl Iterator<Item = &'e Expr>) -> Result<()> {
    fn check(level: &Level, keys: &[Expr], expr: &Expr) -> Result<()> {
        if keys.contains(expr) {
            return Ok(());
        }
        if let Expr::Slot(slot) = expr
            && let Some((number, column)) = level.slots[*slot]
        {
            let (relation, slots) = (&level.relations[number], level.slots_of(number));
            let is_key =
                |column: usize| slots.iter().any(|(own, slot)| *own == column && keys.contains(&Expr::Slot(*slot)));
            let primary_key = if let Input::Table(table, _) = &relation.input { table.primary_key() } else { None };
            require!(
                primary_key.is_some_and(|key| key.columns.iter().all(|(column, _)| is_key(*column))),
                GROUPING_ERROR,
                "column \"{}.{}\" must appear in the GROUP BY clause or be used in an aggregate function",
                relation.alias,
                relation.columns[column].name
            );
        }
        expr.operands().iter().try_for_each(|operand| check(level, keys, operand))
    }
    let in_windows = level
        .windows
        .iter()
        .flat_map(|window| window.partition.iter().chain(window.order.iter().map(|key| &key.value)));
    let in_set = level.expansions.iter().flat_map(|(node, _)| match node {
        Node::Function { arguments, .. } => &arguments[..],
        _ => &[],
    });
    values.chain(in_windows).chain(in_set).try_for_each(|value| check(level, keys, value))
}
