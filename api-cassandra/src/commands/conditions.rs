//! Lightweight transactions: whether the conditions of a write hold, and what the client is told.

use std::collections::BTreeMap;
use std::mem::discriminant;

use orrery_core::row::{is_head, is_marked};
use orrery_core::schema::ColumnType;
use orrery_core::value::{Value, ValueRef};
use orrery_core::{Item, Key, Reader};

use super::mutation::Mutation;
use super::source::row_values;
use crate::catalog::{Role, Table};
use crate::error::{Result, refuse, require};
use crate::language::ast::Operator;
use crate::language::expression::Scope;
use crate::language::plan::modify::{Condition, tested_columns};
use crate::language::plan::test::{BoundTest, Operand, Target, Test};
use crate::language::types::Cql;
use crate::wire::response::{Columns, Rows};

const APPLIED: &str = "[applied]";

pub fn bind<'a>(table: &Table, test: &'a Test, scope: &Scope<'a>) -> Result<BoundTest<'a>> {
    let is_unset_key = matches!(&test.target, Target::Element(key) if key.is_unset(scope.bound));
    let skips_unset = test.operator == Operator::In && matches!(test.operand, Operand::Each(_));
    let is_unset = test.expressions().iter().any(|value| value.is_unset(scope.bound));
    require!(!is_unset_key && (!is_unset || skips_unset), "Invalid 'unset' value in condition");
    let bound = test.bind(scope)?;
    match (&test.target, table.columns[test.columns.start].column_type(), bound.key.view()) {
        (Target::Element(_), _, ValueRef::Null) => refuse!("Invalid null value for element access"),
        (Target::Element(_), ColumnType::List { .. }, ValueRef::I32(position @ ..0)) => {
            refuse!("Invalid negative list index {position}")
        }
        _ => {}
    }
    let takes_null = matches!(test.operator, Operator::EQUAL | Operator::NOT_EQUAL | Operator::In);
    require!(
        takes_null || bound.values[0].view() != ValueRef::Null,
        "Invalid comparison with null for operator \"{}\"",
        test.operator.symbol()
    );
    let is_empty = |value: ValueRef<'_>| {
        test.value_type.is_collection() && test.value_type.is_multi_cell() && value.parts().next().is_none()
    };
    require!(
        !test.operator.is_slice() || !is_empty(bound.values[0].view()),
        "Invalid comparison with an empty {} for operator \"{}\"",
        Cql(&test.value_type).family(),
        test.operator.symbol()
    );
    Ok(bound)
}

/// The key of the row that a statement's condition is about; nothing if it is about static cells alone.
fn row_key(mutation: &Mutation<'_>) -> Result<Option<Key>> {
    let Some(clustering) = mutation.rows.first().filter(|_| tests_row(mutation)) else { return Ok(None) };
    let clustering: Vec<_> = clustering.iter().map(Value::view).collect();
    Ok(Some(mutation.plan.table.container.row_key(mutation.partitions[0].partition(), &clustering)?))
}

/// The conditions on one row, or on the static cells, must all be of one kind.
pub fn check_compatible(mutations: &[Mutation<'_>]) -> Result<()> {
    let mut kinds = foldhash::HashMap::default();
    for mutation in mutations.iter().filter(|_| mutations.len() > 1) {
        let Some(condition) = &mutation.plan.condition else { continue };
        let row = row_key(mutation)?;
        let is_static = row.is_none() || tests(mutation, Role::Static);
        let subjects = [row.map(Some), is_static.then_some(None)];
        for earlier in subjects.into_iter().flatten().filter_map(|subject| kinds.insert(subject, condition)) {
            match (earlier, condition) {
                _ if discriminant(earlier) == discriminant(condition) => {}
                (Condition::Holds(_), _) | (_, Condition::Holds(_)) => {
                    refuse!("Cannot mix IF conditions and IF [NOT] EXISTS for the same row")
                }
                _ => refuse!("Cannot mix IF EXISTS and IF NOT EXISTS conditions for the same row"),
            }
        }
    }
    Ok(())
}

/// Whether the condition tests a column of this role.
fn tests(mutation: &Mutation<'_>, role: Role) -> bool {
    tested_columns(&mutation.plan.condition).any(|at| mutation.plan.table.columns[at].role == role)
}

/// Whether the condition is about the statement's row, and not only about static cells.
fn tests_row(mutation: &Mutation<'_>) -> bool {
    !mutation.rows.is_empty() && (tests(mutation, Role::Regular) || !tests(mutation, Role::Static))
}

/// A result of the one column `[applied]`.
pub fn applied(table: &Table, is_applied: bool) -> Rows {
    let mut rows = Rows::new(Columns::new(vec![table.spec(APPLIED, ColumnType::Bool)]));
    rows.push([ValueRef::Bool(is_applied)]);
    rows
}

/// Nothing if all conditions hold. Otherwise the result, which shows what they were tested against.
pub fn refusal(reader: &Reader, mutations: &[Mutation<'_>], is_batch: bool) -> Result<Option<Rows>> {
    let conditional = || mutations.iter().filter(|mutation| mutation.plan.condition.is_some());
    let Some(first) = conditional().next() else { return Ok(None) };
    let (table, partition) = (&*first.plan.table, first.partitions[0].partition());
    // Not reading the head spares a test of one row from conflicting with writes to static cells.
    let needs_head = |mutation: &Mutation<'_>| mutation.plan.writes(Role::Static) || tests(mutation, Role::Static);
    let head = if conditional().any(needs_head) { reader.statics(&table.container, partition)? } else { None };

    let (mut rows, mut all_hold) = (BTreeMap::new(), true);
    for mutation in conditional() {
        let key = row_key(mutation)?;
        let row = key.as_ref().map(|key| reader.get(&table.container, key)).transpose()?.flatten();
        let exists = if key.is_some() { row.is_some() } else { head.is_some() };
        all_hold &= match mutation.plan.condition {
            Some(Condition::Exists) => exists,
            Some(Condition::NotExists) => !exists,
            _ => {
                let values = row_values(table, head.as_ref(), row.as_ref().map(Item::body));
                mutation.tests.iter().all(|test| test.passes(table, &values))
            }
        };
        rows.extend(row.map(|row| (row.key_bytes().to_vec(), row)));
    }
    if all_hold {
        return Ok(None);
    }

    // Cassandra shows only what it read: the tested columns, the regular ones if any statement names a row, and the
    // static ones if a conditional statement writes one.
    let is_read = |position: usize| {
        let is_written = |mutation: &Mutation<'_>| match table.columns[position].role {
            Role::Static => mutation.plan.writes(Role::Static),
            Role::Regular => mutations.iter().any(|any| !any.rows.is_empty()),
            _ => true,
        };
        conditional()
            .any(|mutation| is_written(mutation) || tested_columns(&mutation.plan.condition).any(|at| at == position))
    };
    let shows = |item: &Item, role| {
        let values = row_values(table, None, Some(item.body()));
        is_marked(item) || table.positions(role).any(|at| values[at] != ValueRef::Null && is_read(at))
    };
    let mut rows: Vec<_> = rows.into_values().filter(|row| shows(row, Role::Regular)).map(Some).collect();
    if !conditional().any(tests_row) {
        // The first row shows that the partition exists, even if it has no static cell.
        let mut live = reader.rows(&table.container, None, &partition.keys(), false)?;
        let first = live.find(|item| item.as_ref().map_or(true, |item| !is_head(item) && shows(item, Role::Regular)));
        rows.extend(first.transpose()?.map(Some));
    }
    if rows.is_empty() && head.as_ref().is_some_and(|head| shows(head, Role::Static)) {
        rows.push(None);
    }
    let shown = if rows.is_empty() { Vec::new() } else { shown_columns(table, mutations, is_batch) };
    let specs = shown.iter().map(|at| table.spec(&table.columns[*at].name, table.columns[*at].column_type().clone()));
    let mut result =
        Rows::new(Columns::new([table.spec(APPLIED, ColumnType::Bool)].into_iter().chain(specs).collect()));
    for row in rows.iter().chain(rows.is_empty().then_some(&None)) {
        let values = row_values(table, head.as_ref(), row.as_ref().map(Item::body));
        let cells = shown.iter().map(|at| if is_read(*at) { values[*at] } else { ValueRef::Null });
        result.push([ValueRef::Bool(false)].into_iter().chain(cells));
    }
    Ok(Some(result))
}

/// All columns if existence is tested. Otherwise those that are tested, static ones last, in a batch after the key.
fn shown_columns(table: &Table, mutations: &[Mutation<'_>], is_batch: bool) -> Vec<usize> {
    let mut shown: Vec<_> = (0..if is_batch { table.key().len() } else { 0 }).collect();
    for condition in mutations.iter().map(|mutation| &mutation.plan.condition).filter(|condition| condition.is_some()) {
        if !matches!(condition, Some(Condition::Holds(_))) {
            return (0..table.columns.len()).collect();
        }
        let mut tested: Vec<_> = tested_columns(condition).collect();
        tested.sort_by_key(|at| table.columns[*at].role == Role::Static);
        for position in tested {
            if !shown.contains(&position) {
                shown.push(position);
            }
        }
    }
    shown
}
