//! The relations of `information_schema`.

use std::sync::Arc;

use super::sequence::SequenceKind;
use super::system::{INFORMATION, NAMESPACES, SystemTable, each_column, each_index, row};
use super::{Column, PUBLIC, Table, TableIndex};
use crate::error::Result;
use crate::language::expression::Environment;
use crate::types::{Datum, Modifier, Row, Type};

const fn table(
    name: &'static str,
    columns: &'static str,
    rows: fn(&Environment<'_>) -> Result<Vec<Row>>,
) -> SystemTable {
    SystemTable { schema: INFORMATION, name, columns, rows }
}

pub const SCHEMATA: SystemTable = table("schemata", "catalog_name:name schema_name:name schema_owner:name", |it| {
    Ok(NAMESPACES.map(|(_, name)| row![&*it.schema.database, name, &*it.settings.user]).into())
});

pub const TABLES: SystemTable =
    table("tables", "table_catalog:name table_schema:name table_name:name table_type:varchar", |environment| {
        let row = |table: &Arc<Table>| row![&*environment.schema.database, PUBLIC, table.name(), "BASE TABLE"];
        Ok(environment.schema.tables().iter().map(row).collect())
    });

pub const COLUMNS: SystemTable = table(
    "columns",
    "table_catalog:name table_schema:name table_name:name column_name:name ordinal_position:int4 \
     column_default:varchar is_nullable:varchar data_type:varchar udt_name:name character_maximum_length:int4 \
     numeric_precision:int4 numeric_precision_radix:int4 numeric_scale:int4 datetime_precision:int4 \
     is_identity:varchar identity_generation:varchar",
    |environment| Ok(each_column(environment, |table, at, own| column(&environment.schema.database, table, at, own))),
);

/// Without the checks that PostgreSQL lists for NOT NULL.
pub const TABLE_CONSTRAINTS: SystemTable = table(
    "table_constraints",
    "constraint_catalog:name constraint_schema:name constraint_name:name table_catalog:name table_schema:name \
     table_name:name constraint_type:varchar is_deferrable:varchar initially_deferred:varchar",
    |environment| {
        Ok(each_index(environment, |table, _, index| {
            let kind = if index.is_primary { "PRIMARY KEY" } else { "UNIQUE" };
            constraint(environment, table, index, row![kind, "NO", "NO"])
        }))
    },
);

pub const KEY_COLUMN_USAGE: SystemTable = table(
    "key_column_usage",
    "constraint_catalog:name constraint_schema:name constraint_name:name table_catalog:name table_schema:name \
     table_name:name column_name:name ordinal_position:int4",
    |environment| {
        let mut rows = Vec::new();
        for table in environment.schema.tables() {
            for index in &table.indexes {
                rows.extend(index.columns.iter().zip(1..).filter_map(|((column, _), place): (_, i32)| {
                    constraint(environment, &table, index, row![&*table.columns[*column].name, place])
                }));
            }
        }
        Ok(rows)
    },
);

fn constraint(environment: &Environment<'_>, table: &Table, index: &TableIndex, rest: Row) -> Option<Row> {
    let database = &*environment.schema.database;
    let names = row![database, PUBLIC, &*index.name, database, PUBLIC, table.name()];
    index.is_constraint.then(|| Row([names.0, rest.0].concat()))
}

fn column(database: &str, table: &Table, at: usize, column: &Column) -> Row {
    let Column { name, of, modifier, is_required, .. } = column;
    let yes = |holds: bool| if holds { "YES" } else { "NO" };
    let length = (matches!(of, Type::Varchar | Type::Bpchar) && modifier.packed() > 0).then(|| modifier.packed() - 4);
    let (precision, radix, scale) = match (*of, *modifier) {
        // PostgreSQL shows a negative scale as it is packed.
        (_, Modifier::Digits { precision, scale }) => {
            (Some(precision.into()), Some(10), Some(i32::from(scale) & 0x7ff))
        }
        (Type::Numeric, _) => (None, Some(10), None),
        (Type::Float4, _) => (Some(24), Some(2), None),
        (Type::Float8, _) => (Some(53), Some(2), None),
        _ if of.is_integer() => (Some(i32::from(of.size()) * 8), Some(2), Some(0)),
        _ => (None, None, None),
    };
    let decimals = match (*of, *modifier) {
        (_, Modifier::SecondDecimals(decimals)) => Some(i32::from(decimals)),
        (Type::Date, _) => Some(0),
        _ => (of.category() == 'D').then_some(6),
    };
    let identity = match column.sequence_kind() {
        Some(SequenceKind::IdentityAlways) => Some("ALWAYS"),
        Some(SequenceKind::IdentityByDefault) => Some("BY DEFAULT"),
        _ => None,
    };
    let default = column.shown_default(table);
    let mut row = row![database, PUBLIC, table.name(), &**name, at + 1, default, yes(!is_required), of.to_string()];
    row.0.extend(row![of.name(), length, precision, radix, scale, decimals, yes(identity.is_some()), identity].0);
    row
}
