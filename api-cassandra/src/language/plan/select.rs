//! The plan of a SELECT.

use std::sync::Arc;

use orrery_core::schema::ColumnType;

use super::restrictions::{self, Purpose, Restrictions};
use super::test::Test;
use crate::catalog::{Role, Storage, Table};
use crate::error::{Result, invalid, refuse, require};
use crate::language::ast::{Direction, Operator, Select, Subject, Term};
use crate::language::check::Checker;
use crate::language::expression::Expr;
use crate::language::functions::{Aggregate, Similarity};
use crate::language::{parser, types};
use crate::wire::response::{ColumnSpec, Columns};

pub struct SelectPlan {
    pub table: Arc<Table>,
    pub restrictions: Restrictions,
    /// A view's own WHERE clause, which every row must also pass.
    pub view_filters: Vec<Test>,
    pub uses_index: bool,
    pub selectors: Vec<Expr>,
    /// The name and type of each selector.
    pub selected: Vec<ColumnSpec>,
    /// Of the result: the selectors, or the one column of JSON.
    pub columns: Arc<Columns>,
    pub json: bool,
    pub distinct: bool,
    pub aggregates: Vec<(Aggregate, Expr)>,
    pub grouping: Grouping,
    pub reversed: bool,
    pub sorting: Sorting,
    pub limit: Option<Expr>,
    pub per_partition_limit: Option<Expr>,
    /// When the change feed starts, if that is what is read.
    pub feed_start: Option<Expr>,
    /// Whether a partition with static cells and no rows reads as one row.
    pub shows_lone_statics: bool,
    /// The only stored fields that an aggregate over all partitions reads. The core can cache those.
    pub fields: Option<Vec<String>>,
}

pub enum Grouping {
    None,
    /// All rows make one group.
    Whole,
    /// By partition, and then by these values.
    Within(Vec<(Expr, ColumnType)>),
}

/// An order that the keys do not give.
pub enum Sorting {
    None,
    /// Across the partitions of an `IN`: each column's position, and whether it descends.
    Columns(Vec<(usize, bool)>),
    Nearest {
        column: usize,
        to: Expr,
        similarity: Similarity,
    },
}

pub fn plan(checker: &mut Checker<'_>, table: &Arc<Table>, select: &Select) -> Result<SelectPlan> {
    checker.aggregates = Some(Vec::new());
    let (selectors, selected): (Vec<_>, Vec<_>) = selection(checker, select)?.into_iter().unzip();
    let aggregates = checker.aggregates.take().unwrap_or_default();
    let is_nested = |(_, argument): &(Aggregate, Expr)| argument.mentions(&|part| matches!(part, Expr::Aggregate(_)));
    require!(!aggregates.iter().any(is_nested), "An aggregate cannot be the argument of another");

    let (feed, relations): (Vec<_>, Vec<_>) =
        select.relations.iter().partition(|relation| relation.subject == Subject::ChangeFeedStart);
    let purpose = Purpose::Select { allow_filtering: select.allow_filtering };
    let restrictions = Restrictions::new(table, restrictions::check_relations(checker, relations, purpose)?);
    let nearest = nearest(checker, select)?;
    let uses_index = restrictions.check_select(table, select.allow_filtering, nearest.is_some())?;
    let (reversed, sorting) = match nearest {
        Some(nearest) => (false, nearest),
        None => ordering(table, select, &restrictions, uses_index)?,
    };
    let grouping = match group_by(checker, select, &restrictions)? {
        Some(values) => Grouping::Within(values),
        None if aggregates.is_empty() => Grouping::None,
        None => Grouping::Whole,
    };
    let mut number =
        |term: &Option<Term>, name| term.as_ref().map(|term| checker.term(term, name, &ColumnType::I32)).transpose();
    let (limit, per_partition_limit) =
        (number(&select.limit, "[limit]")?, number(&select.per_partition_limit, "[per_partition_limit]")?);
    let feed_start = match feed[..] {
        [] => None,
        [start] if start.operator == Operator::EQUAL => {
            Some(checker.term(&start.value, "[start_time]", &ColumnType::Instant)?)
        }
        _ => refuse!("COSMOS_CHANGEFEED_START_TIME() takes one equality"),
    };
    let plan = SelectPlan {
        table: table.clone(),
        fields: None,
        view_filters: view_filters(checker)?,
        shows_lone_statics: !restrictions.restricts(table, Role::Clustering)
            && !restrictions.restricts(table, Role::Regular),
        columns: Columns::new(if select.json {
            vec![table.spec("[json]", ColumnType::Text)]
        } else {
            selected.clone()
        }),
        json: select.json,
        distinct: select.distinct,
        restrictions,
        uses_index,
        selectors,
        selected,
        aggregates,
        grouping,
        reversed,
        sorting,
        limit,
        per_partition_limit,
        feed_start,
    };
    plan.check().map(|()| SelectPlan { fields: plan.aggregated_fields(), ..plan })
}

fn selection(checker: &mut Checker<'_>, select: &Select) -> Result<Vec<(Expr, ColumnSpec)>> {
    let table = checker.table;
    if select.selectors.is_empty() {
        let columns = table.columns.iter().enumerate();
        return Ok(columns
            .map(|(at, column)| (Expr::Column(at), table.spec(&column.name, column.column_type().clone())))
            .collect());
    }

    let selectors = select.selectors.iter().map(|(term, alias)| {
        let (expr, column_type) = checker.typed(term, None)?;
        let name = match (alias, &expr) {
            (Some(alias), _) => alias.clone(),
            // A cast to the column's own type is no cast.
            (None, Expr::Column(position)) if matches!(term, Term::Cast(..)) => table.columns[*position].name.clone(),
            _ => label(term).to_string(),
        };
        Ok((expr, table.spec(&name, column_type)))
    });
    selectors.collect()
}

/// The term as its result column names it, where functions show their keyspace.
fn label(term: &Term) -> Term {
    let all = |terms: &[Term]| terms.iter().map(label).collect();
    match term {
        Term::Call(name, arguments) => {
            let is_function = !["writetime", "maxwritetime", "ttl"].contains(&name.name.as_str());
            Term::Call(
                crate::language::ast::QualifiedName { keyspace: is_function.then(|| "system".into()), ..name.clone() },
                all(arguments),
            )
        }
        Term::Tuple(parts) if parts.len() == 1 && matches!(parts[0], Term::Column(_)) => label(&parts[0]),
        Term::Tuple(parts) => Term::Tuple(all(parts)),
        Term::List(elements) => Term::List(all(elements)),
        Term::Cast(value, type_name) => Term::Cast(label(value).into(), type_name.clone()),
        Term::Arithmetic(operator, operands) => Term::Arithmetic(*operator, operands.each_ref().map(label).into()),
        _ => term.clone(),
    }
}

fn nearest(checker: &mut Checker<'_>, select: &Select) -> Result<Option<Sorting>> {
    let Some((name, Direction::NearestTo(vector))) =
        select.order_by.iter().find(|(_, direction)| matches!(direction, Direction::NearestTo(_)))
    else {
        return Ok(None);
    };
    let table = checker.table;
    let (column, position) = (table.column(name)?, table.position(name)?);
    require!(select.order_by.len() == 1, "ANN ordering does not support any other ordering");
    require!(types::is_float_vector(column.column_type()), "ANN ordering is only supported on float vector indexes");
    let index = table.settings.indexes.iter().find(|index| index.field == column.stored.name && index.class.is_some());
    let index = index.ok_or_else(|| invalid!("ANN ordering by vector requires the column to be indexed"))?;
    require!(select.limit.is_some(), "Top-K queries must have a limit specified");
    Ok(Some(Sorting::Nearest {
        column: position,
        to: checker.term(vector, name, column.column_type())?,
        similarity: index.similarity(),
    }))
}

/// Whether partitions are read backwards, and how their rows are then merged.
fn ordering(table: &Table, select: &Select, restrictions: &Restrictions, uses_index: bool) -> Result<(bool, Sorting)> {
    if select.order_by.is_empty() {
        return Ok((false, Sorting::None));
    }
    require!(!uses_index, "ORDER BY with 2ndary indexes is not supported, except for ANN queries.");
    require!(
        !restrictions.partition.is_empty(),
        "ORDER BY is only supported when the partition key is restricted by an EQ or an IN."
    );
    let (mut columns, mut next) = (Vec::new(), table.partition().len());
    for (name, direction) in &select.order_by {
        let position = table.position(name)?;
        let is_clustering = table.columns[position].role == Role::Clustering;
        require!(
            is_clustering,
            "Order by is currently only supported on the clustered columns of the PRIMARY KEY, got {name}"
        );
        require!(
            position >= next && (next..position).all(|skipped| restrictions.has_equality_on(skipped)),
            "Order by currently only supports the ordering of columns following their declared order in the PRIMARY KEY"
        );
        columns.push((position, *direction == Direction::Descending));
        next = position + 1;
    }
    let reverses = |(position, descending): &(usize, bool)| table.columns[*position].stored.descending != *descending;
    let reversed = reverses(&columns[0]);
    require!(columns.iter().all(|column| reverses(column) == reversed), "Unsupported order by relation");
    let spans_partitions = restrictions.partition.iter().any(|test| test.operator == Operator::In);
    Ok((reversed, if spans_partitions { Sorting::Columns(columns) } else { Sorting::None }))
}

/// The values beyond the partition key that the rows of a group share.
fn group_by(
    checker: &mut Checker<'_>,
    select: &Select,
    restrictions: &Restrictions,
) -> Result<Option<Vec<(Expr, ColumnType)>>> {
    let table = checker.table;
    let (mut values, mut next) = (Vec::new(), 0);
    for (at, term) in select.group_by.iter().enumerate() {
        let name = match term {
            Term::Column(name) => name,
            Term::Call(function, arguments)
                if function.name == "floor"
                    && let [Term::Column(name), ..] = &arguments[..] =>
            {
                require!(
                    at + 1 == select.group_by.len(),
                    "Functions are only supported on the last element of the GROUP BY clause"
                );
                name
            }
            _ => refuse!(
                "Only columns and monotonic functions of a column are supported in the GROUP BY clause, got {term}"
            ),
        };
        let position = table.position(name)?;
        require!(
            table.columns[position].is_key(),
            "Group by is currently only supported on the columns of the PRIMARY KEY, got {name}"
        );
        require!(
            position >= next && (next..position).all(|skipped| restrictions.has_equality_on(skipped)),
            "Group by currently only support groups of columns following their declared order in the PRIMARY KEY"
        );
        if table.columns[position].role == Role::Clustering {
            values.push(checker.typed(term, None)?);
        } else {
            require!(
                matches!(term, Term::Column(_)),
                "Functions are not supported on the partition key in the GROUP BY clause"
            );
        }
        next = position + 1;
    }
    require!(
        next == 0 || next >= table.partition().len(),
        "Group by is not supported on only a part of the partition key"
    );
    require!(
        values.is_empty() || !select.distinct,
        "Grouping on clustering columns is not allowed for SELECT DISTINCT queries"
    );
    Ok((next > 0).then_some(values))
}

fn view_filters(checker: &mut Checker<'_>) -> Result<Vec<Test>> {
    let Storage::View { definition, .. } = &checker.table.storage else { return Ok(Vec::new()) };
    let relations = parser::parse_relations(&definition.where_clause)?;
    relations
        .iter()
        .filter(|relation| relation.operator != Operator::IsNot)
        .map(|relation| Test::check(checker, relation))
        .collect()
}

impl SelectPlan {
    /// Whether the selection reads the column at this position.
    fn selects(&self, position: usize) -> bool {
        let column = &self.table.columns[position];
        let is_it = |part: &Expr| match part {
            Expr::Column(selected) => *selected == position,
            Expr::CellTime(of) => of.column.name == column.stored.name,
            _ => false,
        };
        self.selectors
            .iter()
            .chain(self.aggregates.iter().map(|(_, argument)| argument))
            .any(|selector| selector.mentions(&is_it))
    }

    fn aggregated_fields(&self) -> Option<Vec<String>> {
        let mut terms = self.selectors.iter().chain(self.aggregates.iter().map(|(_, argument)| argument));
        let needs_whole_rows =
            self.table.has_statics() || terms.any(|term| term.mentions(&|part| matches!(part, Expr::CellTime(_))));
        if needs_whole_rows
            || self.aggregates.is_empty()
            || !self.restrictions.partition.is_empty()
            || self.table.is_view()
        {
            return None;
        }
        let is_read = |position: usize| {
            let groups_by =
                matches!(self.grouping, Grouping::Within(_)) && self.table.columns[position].role == Role::Clustering;
            groups_by
                || self.selects(position)
                || self.restrictions.filters.iter().any(|test| test.columns.contains(&position))
        };
        let read = self.table.columns.iter().enumerate().filter(|(position, _)| is_read(*position));
        Some(read.map(|(_, column)| column.stored.name.clone()).collect())
    }

    /// Whether the time that it takes is not bounded by the size of a page.
    pub fn may_run_long(&self) -> bool {
        self.restrictions.partition.is_empty()
            || !self.restrictions.filters.is_empty()
            || !matches!(self.grouping, Grouping::None)
    }

    /// The rules that span clauses.
    fn check(&self) -> Result<()> {
        let (table, is_grouped) = (&*self.table, !matches!(self.grouping, Grouping::None));
        let selected_beyond_partition =
            || (table.positions(Role::Clustering).chain(table.positions(Role::Regular))).find(|at| self.selects(*at));
        if self.distinct {
            require!(
                !matches!(self.sorting, Sorting::Columns(_)),
                "SELECT DISTINCT queries cannot order rows across partitions"
            );
            require!(
                self.per_partition_limit.is_none(),
                "PER PARTITION LIMIT is not allowed with SELECT DISTINCT queries"
            );
            require!(
                self.shows_lone_statics,
                "SELECT DISTINCT with WHERE clause only supports restriction by partition key and/or static columns."
            );
            if let Some(name) = selected_beyond_partition().map(|at| &table.columns[at].name) {
                refuse!(
                    "SELECT DISTINCT queries must only request partition key columns and/or static columns (not {name})"
                );
            }
            if let Some(missing) =
                table.positions(Role::Partition).find(|at| self.restrictions.partition.is_empty() && !self.selects(*at))
            {
                refuse!(
                    "SELECT DISTINCT queries must request all the partition key columns (missing {})",
                    table.columns[missing].name
                );
            }
        }
        if self.restrictions.restricts(table, Role::Clustering)
            && table.positions(Role::Static).any(|at| self.selects(at))
        {
            require!(
                selected_beyond_partition().is_some(),
                "Cannot restrict clustering columns when selecting only static columns"
            );
        }
        require!(
            self.per_partition_limit.is_none() || !matches!(self.grouping, Grouping::Whole),
            "PER PARTITION LIMIT is not allowed with aggregate queries."
        );
        let is_plain = !is_grouped && !self.distinct && self.per_partition_limit.is_none();
        require!(
            is_plain || !matches!(self.sorting, Sorting::Nearest { .. }),
            "Top-K queries do not support aggregation or per-partition limits"
        );
        if self.feed_start.is_some() {
            let is_unordered = !self.reversed && matches!(self.sorting, Sorting::None) && self.limit.is_none();
            require!(matches!(table.storage, Storage::Rows), "Only a table has a change feed");
            require!(
                is_plain && is_unordered,
                "The change feed cannot be grouped, ordered or limited; set the page size instead"
            );
        }
        Ok(())
    }
}
