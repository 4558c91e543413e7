//! One relation of a WHERE or IF clause: checked, then bound to its values, then applied to rows.

use std::ops::Range;

use orrery_core::schema::{ColumnType, map_entries};
use orrery_core::value::{Value, ValueCow, ValueRef};
use smallvec::SmallVec;

use crate::catalog::index::Folding;
use crate::catalog::{Role, Table};
use crate::error::{Result, invalid, refuse, require};
use crate::language::ast::{Cell, Joined, Operator, Part, Relation, Subject, Term};
use crate::language::check::Checker;
use crate::language::expression::{self, Expr, Scope};
use crate::language::types::{self, Cql};

pub struct Test {
    /// The positions of the tested columns. For a token, those of the partition key.
    pub columns: Range<usize>,
    pub target: Target,
    pub operator: Operator,
    pub operand: Operand,
    /// The type of each value that the target is compared with.
    pub value_type: ColumnType,
    pub folding: Folding,
}

pub enum Target {
    Column,
    /// Clustering columns in parentheses.
    Tuple,
    Token,
    /// Of a map by key, or of a list by position.
    Element(Expr),
    Field(usize),
}

pub enum Operand {
    /// One, unless the operator is `IN`.
    Each(Vec<Expr>),
    /// A marker for all the choices of an `IN`.
    Choices(Expr),
}

/// A test with its values.
pub struct BoundTest<'a> {
    pub test: &'a Test,
    /// An element's key.
    pub key: ValueCow<'a>,
    pub values: SmallVec<[ValueCow<'a>; 1]>,
}

impl Test {
    pub fn equal(position: usize, table: &Table, value: Expr) -> Test {
        let (operand, value_type) = (Operand::Each(vec![value]), table.columns[position].column_type().clone());
        Test {
            columns: position..position + 1,
            target: Target::Column,
            operator: Operator::EQUAL,
            operand,
            value_type,
            folding: Folding::default(),
        }
    }

    pub fn check(checker: &mut Checker<'_>, relation: &Relation) -> Result<Test> {
        let Relation { subject, operator, value } = relation;
        let table = checker.table;
        let (columns, target, receiver, value_type) = match subject {
            Subject::Cell(cell) => {
                let position = table.position(&cell.column)?;
                let (target, receiver, value_type) =
                    check_cell(checker, cell, table.columns[position].column_type(), *operator)?;
                (position..position + 1, target, receiver, value_type)
            }
            Subject::Token(names) => {
                check_token(table, names)?;
                (table.positions(Role::Partition), Target::Token, "partition key token".into(), ColumnType::I64)
            }
            Subject::Columns(names) => {
                let columns = tuple_columns(table, names, relation)?;
                let types = table.columns[columns.clone()].iter().map(|column| column.column_type().clone()).collect();
                (columns, Target::Tuple, format!("({})", names.join(",")), ColumnType::Tuple(types))
            }
            Subject::ChangeFeedStart => refuse!("Only a SELECT can read the change feed"),
        };
        let mut one = |term: &Term| {
            if let (Target::Tuple, Term::Tuple(parts)) = (&target, term) {
                let (expected, found) = (columns.len(), parts.len());
                require!(expected == found, "Expected {expected} elements in value tuple, but got {found}: {term}");
                let parts = parts.iter().zip(&table.columns[columns.clone()]);
                let parts = parts.map(|(part, column)| checker.term(part, &column.name, column.column_type()));
                return Ok(Expr::Compound(value_type.clone(), parts.collect::<Result<_>>()?));
            }
            checker.term(term, &receiver, &value_type)
        };
        let operand = match (operator, value) {
            (Operator::In, Term::Tuple(choices)) => Operand::Each(choices.iter().map(one).collect::<Result<_>>()?),
            (Operator::In, marker) => {
                let name =
                    if matches!(target, Target::Tuple) { format!("in{receiver}") } else { format!("in({receiver})") };
                Operand::Choices(checker.marker(marker, &name, &types::list_of(value_type.clone()), true))
            }
            _ => Operand::Each(vec![one(value)?]),
        };
        // A choice of one is an equality, which matters to the rules for indexes and conditions.
        let operator = if *operator == Operator::In && matches!(&operand, Operand::Each(one) if one.len() == 1) {
            Operator::EQUAL
        } else {
            *operator
        };
        Ok(Test { columns, target, operator, operand, value_type, folding: Folding::default() })
    }

    pub fn is_contains(&self) -> bool {
        matches!(self.operator, Operator::Contains | Operator::ContainsKey) || matches!(self.target, Target::Element(_))
    }

    pub fn expressions(&self) -> &[Expr] {
        match &self.operand {
            Operand::Each(values) => values,
            Operand::Choices(list) => std::slice::from_ref(list),
        }
    }

    /// Unset choices are left out.
    pub fn bind<'a>(&'a self, scope: &Scope<'a>) -> Result<BoundTest<'a>> {
        let key = if let Target::Element(key) = &self.target { key.evaluate(scope)? } else { ValueRef::Null.into() };
        let values = match &self.operand {
            Operand::Each(values) => values
                .iter()
                .filter(|value| !value.is_unset(scope.bound))
                .map(|value| value.evaluate(scope))
                .collect::<Result<_>>()?,
            Operand::Choices(list) => match list.evaluate(scope)? {
                ValueCow::Borrowed(ValueRef::Sequence(choices)) => choices.iter().map(ValueCow::from).collect(),
                _ => SmallVec::from([ValueRef::Null.into()]),
            },
        };
        Ok(BoundTest { test: self, key, values })
    }
}

/// What is tested of a column, the name that its value goes by, and that value's type.
fn check_cell(
    checker: &mut Checker<'_>,
    cell: &Cell,
    column_type: &ColumnType,
    operator: Operator,
) -> Result<(Target, String, ColumnType)> {
    let (name, parts) = (&cell.column, types::parts(column_type));
    let value = |target| (target, format!("value({name})"), parts[parts.len() - 1].clone());
    Ok(match (&cell.part, operator, column_type) {
        (Part::Element(key), _, ColumnType::Map { .. }) => {
            value(Target::Element(checker.term(key, &format!("key({name})"), parts[0])?))
        }
        (Part::Element(at), _, ColumnType::List { .. }) => {
            value(Target::Element(checker.term(at, &format!("idx({name})"), &ColumnType::I32)?))
        }
        (Part::Element(_), ..) => {
            refuse!("Invalid element access syntax for {} column {name}", Cql(column_type).family())
        }
        (Part::Field(field), _, ColumnType::Record { shape, .. }) => {
            let position = shape.fields.iter().position(|known| known.0 == *field);
            let position = position.ok_or_else(|| invalid!("Unknown field {field} for column {name}"))?;
            (Target::Field(position), format!("{name}.{field}"), parts[position].clone())
        }
        (Part::Field(_), ..) => refuse!("Invalid field access for non-UDT column {name}"),
        (_, Operator::ContainsKey, ColumnType::Map { .. }) => {
            (Target::Column, format!("key({name})"), parts[0].clone())
        }
        (_, Operator::ContainsKey, _) => refuse!("Cannot use CONTAINS KEY on non-map column {name}"),
        (_, Operator::Contains, _) if column_type.is_collection() => value(Target::Column),
        (_, Operator::Contains, _) => refuse!("Cannot use CONTAINS on non-collection column {name}"),
        _ => (Target::Column, name.clone(), column_type.clone()),
    })
}

fn check_token(table: &Table, names: &[String]) -> Result<()> {
    let positions = names.iter().map(|name| table.position(name)).collect::<Result<Vec<_>>>()?;
    let mut key = table.positions(Role::Partition);
    if positions.iter().copied().eq(key.clone()) {
        return Ok(());
    }

    require!(
        key.all(|position| positions.contains(&position)),
        "The token() function must be applied to all partition key components or none of them"
    );
    require!(
        positions.len() == table.partition().len(),
        "The token() function contains other columns, or duplicate partition key components"
    );
    refuse!(
        "The token function arguments must be in the partition key order: {}",
        Joined(table.partition().iter().map(|column| &column.name))
    )
}

fn tuple_columns(table: &Table, names: &[String], relation: &Relation) -> Result<Range<usize>> {
    let first = table.position(&names[0])?;
    for (at, name) in names.iter().enumerate() {
        let position = table.position(name)?;
        let is_clustering = table.columns[position].role == Role::Clustering;
        require!(
            is_clustering,
            "Multi-column relations can only be applied to clustering columns but was applied to: {name}"
        );
        require!(!names[..at].contains(name), "Column \"{name}\" appeared twice in a relation: {relation}");
        require!(
            position == first + at,
            "Clustering columns must appear in the PRIMARY KEY order in multi-column relations: {relation}"
        );
    }
    Ok(first..first + names.len())
}

impl BoundTest<'_> {
    /// Whether a row, given as the value of each column, passes. A token is tested by the range that is read.
    pub fn passes(&self, table: &Table, row: &[ValueRef<'_>]) -> bool {
        let (column_type, value) = (table.columns[self.test.columns.start].column_type(), row[self.test.columns.start]);
        match &self.test.target {
            Target::Token => true,
            Target::Column => self.accepts(column_type, value),
            Target::Element(_) => self.accepts(
                column_type,
                expression::element(column_type, value, self.key.view()).unwrap_or(ValueRef::Null),
            ),
            Target::Field(position) => {
                self.accepts(column_type, value.parts().nth(*position).unwrap_or(ValueRef::Null))
            }
            Target::Tuple => self.accepts(
                column_type,
                Value::Sequence(row[self.test.columns.clone()].iter().map(|part| part.to_value()).collect()).view(),
            ),
        }
    }

    fn accepts(&self, column_type: &ColumnType, actual: ValueRef<'_>) -> bool {
        let value_type = &self.test.value_type;
        let mut wanted = self.values.iter().map(ValueCow::view);
        let equals = |left: ValueRef<'_>, right: ValueRef<'_>| {
            let (left, right) = (self.test.folding.apply(left), self.test.folding.apply(right));
            order(value_type, left.view(), right.view()).is_some_and(|order| order.is_eq())
        };
        match (self.test.operator, column_type) {
            (Operator::EQUAL | Operator::In, _) => wanted.any(|wanted| equals(actual, wanted)),
            (Operator::NOT_EQUAL, _) => !wanted.any(|wanted| equals(actual, wanted)),
            (Operator::ContainsKey, _) => wanted.any(|wanted| map_entries(actual).any(|(key, _)| equals(key, wanted))),
            (Operator::Contains, ColumnType::Map { .. }) => {
                wanted.any(|wanted| map_entries(actual).any(|(_, value)| equals(value, wanted)))
            }
            (Operator::Contains, _) => wanted.any(|wanted| actual.parts().any(|element| equals(element, wanted))),
            (operator, _) => {
                wanted.filter_map(|wanted| order(value_type, actual, wanted)).any(|order| operator.accepts(order))
            }
        }
    }
}

/// Null equals null and compares with nothing else, except that a collection of cells that has none is also empty.
fn order(value_type: &ColumnType, left: ValueRef<'_>, right: ValueRef<'_>) -> Option<std::cmp::Ordering> {
    match (left, right) {
        (ValueRef::Null, ValueRef::Null) => Some(std::cmp::Ordering::Equal),
        (ValueRef::Null, _) | (_, ValueRef::Null) if value_type.is_multi_cell() && value_type.is_collection() => {
            left.parts().chain(right.parts()).next().is_none().then_some(std::cmp::Ordering::Equal)
        }
        (ValueRef::Null, _) | (_, ValueRef::Null) => None,
        _ => Some(value_type.compare(left, right)),
    }
}
