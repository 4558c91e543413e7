//! Lightweight transactions: whether the conditions of a write hold, and what the client is told.

use std::collections::BTreeMap;
use std::mem::discriminant;

use orrery_core::row::is_head;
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
    let takes_null = matches!(test.operator, Operator::Equal | Operator::NotEqual | Operator::In);
    require!(
        takes_null || bound.values[0].view() != ValueRef::Null,
        "Invalid comparison with null for operator \"{}\"",
        test.operator.symbol()
    );
    Ok(bound)
}

/// The key of the row that a statement's condition is about; nothing if it is about static cells alone.
fn row_key(mutation: &Mutation<'_>) -> Result<Option<Key>> {
    let Some(clustering) = mutation.rows.first() else { return Ok(None) };
    let clustering: Vec<_> = clustering.iter().map(Value::view).collect();
    Ok(Some(mutation.plan.table.container.row_key(mutation.partitions[0].partition(), &clustering)?))
}

/// The conditions on one row, or on the static cells, must all be of one kind.
pub fn check_compatible(mutations: &[Mutation<'_>]) -> Result<()> {
    let mut kinds = foldhash::HashMap::default();
    for mutation in mutations.iter().filter(|_| mutations.len() > 1) {
        let Some(condition) = &mutation.plan.condition else { continue };
        let is_on_row = !matches!(condition, Condition::Holds(_)) || tests(mutation, Role::Regular);
        let subjects =
            [is_on_row.then(|| row_key(mutation)).transpose()?, tests(mutation, Role::Static).then_some(None)];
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
    let tests_statics = |mutation: &Mutation<'_>| mutation.plan.only_statics || tests(mutation, Role::Static);
    let reads_statics =
        conditional().any(tests_statics) || mutations.iter().any(|mutation| mutation.plan.writes(Role::Static));
    let head = if reads_statics { reader.statics(&table.container, partition)? } else { None };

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

    let mut rows: Vec<_> = rows.into_values().map(Some).collect();
    if conditional().all(|mutation| mutation.rows.is_empty()) {
        // The first row shows that the partition exists, even if it has no static cell.
        let mut live = reader.rows(&table.container, None, &partition.keys(), false)?;
        rows.extend(live.find(|item| !item.as_ref().is_ok_and(is_head)).transpose()?.map(Some));
    }
    match (rows.is_empty(), &head) {
        (true, None) => return Ok(Some(applied(table, false))),
        (true, Some(_)) => rows.push(None),
        _ => {}
    }
    let shown = shown_columns(table, mutations, is_batch);
    let specs = shown.iter().map(|at| table.spec(&table.columns[*at].name, table.columns[*at].column_type().clone()));
    let mut result =
        Rows::new(Columns::new([table.spec(APPLIED, ColumnType::Bool)].into_iter().chain(specs).collect()));
    let head = if table.has_statics() { reader.statics(&table.container, partition)? } else { None };
    for row in &rows {
        let mut values = row_values(table, head.as_ref(), row.as_ref().map(Item::body));
        if mutations.iter().all(|mutation| mutation.plan.only_statics) {
            values[table.positions(Role::Regular)].fill(ValueRef::Null);
        }
        result.push([ValueRef::Bool(false)].into_iter().chain(shown.iter().map(|at| values[*at])));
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
