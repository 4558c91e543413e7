//! Checks the statements that define tables. What depends on the catalog is checked when they run.

use sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use sqlparser::ast::{
    self, AlterTableOperation, ColumnOption, Expr as Sql, FunctionArg, FunctionArgExpr, ObjectType, Statement,
    TableConstraint,
};

use super::Checker;
use super::expression::string_literal;
use super::query::{Tail, sort_key};
use super::select::refuse_foreign_clauses;
use crate::catalog::Column;
use crate::catalog::sequence::{Sequence, SequenceKind};
use crate::error::{Result, bail, refuse_clauses, require, unsupported};
use crate::language::expression::{Expr, Frame};
use crate::language::parse;
use crate::language::plan::OutputColumn;
use crate::types::{Modifier, Type, text};

pub const DISTRIBUTORS: [&str; 2] = ["create_distributed_table", "create_reference_table"];

pub enum Define {
    CreateTable {
        name: String,
        if_absent: bool,
        parts: Vec<Alteration>,
    },
    AlterTable {
        name: String,
        if_present: bool,
        alterations: Vec<Alteration>,
    },
    CreateIndex {
        table: String,
        index: IndexDeclaration,
        if_absent: bool,
    },
    DropTables {
        names: Vec<String>,
        if_present: bool,
    },
    DropIndexes {
        names: Vec<String>,
        if_present: bool,
    },
    Truncate {
        names: Vec<String>,
        restarts_sequences: bool,
    },
    CreateDatabase(String),
    DropDatabase {
        name: String,
        if_present: bool,
    },
    /// Without a column it becomes a reference table.
    Distribute {
        table: Expr,
        column: Option<Expr>,
        shards: Expr,
    },
}

pub enum Alteration {
    AddColumn(Column),
    DropColumn(String),
    AddIndex(IndexDeclaration),
}

#[derive(Clone)]
pub struct IndexDeclaration {
    pub name: Option<String>,
    /// Each with whether it descends.
    pub columns: Vec<(String, bool)>,
    pub role: IndexRole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IndexRole {
    PrimaryKey,
    UniqueConstraint,
    Unique,
    Plain,
}

fn serial_type(written: &ast::DataType) -> Option<Type> {
    let ast::DataType::Custom(name, modifiers) = written else { return None };
    match &*parse::unqualified(name).ok().filter(|_| modifiers.is_empty())? {
        "smallserial" | "serial2" => Some(Type::Int2),
        "serial" | "serial4" => Some(Type::Int4),
        "bigserial" | "serial8" => Some(Type::Int8),
        _ => None,
    }
}

fn index_columns(columns: &[ast::IndexColumn]) -> Result<Vec<(String, bool)>> {
    let column = |ast::IndexColumn { column, operator_class }: &ast::IndexColumn| {
        let (Sql::Identifier(name), key) = (&column.expr, sort_key(column, Expr::NULL)?) else {
            unsupported!("an index on an expression")
        };
        refuse_clauses(&[
            (operator_class.is_some(), "an operator class"),
            (key.has_nulls_first != key.descends, "NULLS FIRST or LAST in an index"),
        ])?;
        Ok((parse::name(name), key.descends))
    };
    columns.iter().map(column).collect()
}

fn primary_key(constraint: &ast::PrimaryKeyConstraint) -> Result<IndexDeclaration> {
    let ast::PrimaryKeyConstraint { name, index_name, index_type, columns, include, index_options, characteristics } =
        constraint;
    refuse_clauses(&[
        (characteristics.is_some(), "DEFERRABLE"),
        (!include.is_empty(), "INCLUDE"),
        (index_name.is_some() || index_type.is_some() || !index_options.is_empty(), "an index option in a constraint"),
    ])?;
    Ok(IndexDeclaration {
        name: name.as_ref().map(parse::name),
        columns: index_columns(columns)?,
        role: IndexRole::PrimaryKey,
    })
}

fn unique(constraint: &ast::UniqueConstraint) -> Result<IndexDeclaration> {
    let ast::UniqueConstraint {
        name,
        index_name,
        index_type_display: _,
        index_type,
        columns,
        include,
        index_options,
        characteristics,
        nulls_distinct,
    } = constraint.clone();
    refuse_clauses(&[(nulls_distinct == ast::NullsDistinctOption::NotDistinct, "NULLS NOT DISTINCT")])?;
    let same =
        ast::PrimaryKeyConstraint { name, index_name, index_type, columns, include, index_options, characteristics };
    Ok(IndexDeclaration { role: IndexRole::UniqueConstraint, ..primary_key(&same)? })
}

fn constraint(constraint: &TableConstraint) -> Result<Alteration> {
    match constraint {
        TableConstraint::PrimaryKey(key) => primary_key(key).map(Alteration::AddIndex),
        TableConstraint::Unique(key) => unique(key).map(Alteration::AddIndex),
        other => unsupported!("the constraint {other}"),
    }
}

fn create_index(create: &ast::CreateIndex) -> Result<Define> {
    // Every index is built while writes go on, so CONCURRENTLY asks for nothing more.
    let ast::CreateIndex {
        name,
        table_name,
        using,
        columns,
        unique,
        concurrently: _,
        r#async,
        if_not_exists,
        include,
        nulls_distinct,
        with,
        predicate,
        index_options,
        alter_options,
    } = create;
    refuse_clauses(&[
        (!matches!(using, None | Some(ast::IndexType::BTree)), "an index method other than btree"),
        (predicate.is_some(), "a partial index"),
        (!include.is_empty(), "INCLUDE"),
        (*nulls_distinct == Some(false), "NULLS NOT DISTINCT"),
        (*r#async || !with.is_empty() || !index_options.is_empty() || !alter_options.is_empty(), "an index option"),
    ])?;
    let (name, role) = (
        name.as_ref().map(parse::unqualified).transpose()?,
        if *unique { IndexRole::Unique } else { IndexRole::Plain },
    );
    let index = IndexDeclaration { name, columns: index_columns(columns)?, role };
    Ok(Define::CreateIndex { table: parse::relation(table_name)?, index, if_absent: *if_not_exists })
}

impl Checker<'_> {
    pub(super) fn definition(&mut self, statement: &Statement) -> Result<Option<Define>> {
        Ok(Some(match statement {
            Statement::CreateTable(create) => self.create_table(create)?,
            Statement::CreateIndex(create) => create_index(create)?,
            Statement::AlterTable(alter) => self.alter_table(alter)?,
            // Nothing can depend on a table or an index, so CASCADE and RESTRICT agree.
            Statement::Drop {
                object_type,
                if_exists,
                names,
                cascade: _,
                restrict: _,
                purge: false,
                temporary: false,
                table: None,
            } => {
                let (relations, if_present) = (|| names.iter().map(parse::relation).collect::<Result<_>>(), *if_exists);
                match (object_type, &names[..]) {
                    (ObjectType::Table, _) => Define::DropTables { names: relations()?, if_present },
                    (ObjectType::Index, _) => Define::DropIndexes { names: relations()?, if_present },
                    (ObjectType::Database, [name]) => {
                        Define::DropDatabase { name: parse::unqualified(name)?, if_present }
                    }
                    _ => unsupported!("DROP {object_type}"),
                }
            }
            Statement::Truncate(ast::Truncate {
                table_names,
                partitions: None,
                table: _,
                if_exists: false,
                identity,
                cascade: _,
                on_cluster: None,
            }) => Define::Truncate {
                names: table_names.iter().map(|table| parse::relation(&table.name)).collect::<Result<_>>()?,
                restarts_sequences: *identity == Some(ast::TruncateIdentityOption::Restart),
            },
            Statement::CreateDatabase { db_name, .. }
                if statement.to_string() == format!("CREATE DATABASE {db_name}") =>
            {
                Define::CreateDatabase(parse::unqualified(db_name)?)
            }
            _ => return Ok(None),
        }))
    }

    fn create_table(&mut self, create: &ast::CreateTable) -> Result<Define> {
        let plain = CreateTableBuilder::new(create.name.clone()).if_not_exists(create.if_not_exists);
        let mut plain = plain.columns(create.columns.clone()).constraints(create.constraints.clone()).build();
        // This tells PostgreSQL how full to make its pages, and changes no result.
        if let ast::CreateTableOptions::With(options) = &create.table_options
            && let [ast::SqlOption::KeyValue { key, value }] = &options[..]
            && key.to_string().eq_ignore_ascii_case("fillfactor")
        {
            let is_valid = matches!(value.to_string().trim_matches('\'').parse(), Ok(10..=100u8));
            require!(is_valid, INVALID_PARAMETER, "value {value} out of bounds for option \"fillfactor\"");
            plain.table_options = create.table_options.clone();
        }
        refuse_clauses(&[
            (create.temporary, "a temporary table"),
            (create.unlogged, "an unlogged table"),
            (create.query.is_some(), "CREATE TABLE AS"),
            (create.like.is_some(), "LIKE in CREATE TABLE"),
            (create.inherits.is_some(), "INHERITS"),
            (create.partition_by.is_some() || create.partition_of.is_some(), "a partitioned table"),
            (*create != plain, "an option of CREATE TABLE"),
        ])?;
        let mut parts = Vec::new();
        create.columns.iter().try_for_each(|column| self.column_definition(column, &mut parts))?;
        create.constraints.iter().try_for_each(|declared| constraint(declared).map(|part| parts.push(part)))?;
        Ok(Define::CreateTable { name: parse::relation(&create.name)?, if_absent: create.if_not_exists, parts })
    }

    fn alter_table(&mut self, alter: &ast::AlterTable) -> Result<Define> {
        let ast::AlterTable { name, if_exists, only: _, operations, location, on_cluster, table_type, end_token: _ } =
            alter;
        refuse_clauses(&[(
            location.is_some() || on_cluster.is_some() || table_type.is_some(),
            "this form of ALTER TABLE",
        )])?;
        let mut alterations = Vec::new();
        for operation in operations {
            match operation {
                AlterTableOperation::AddColumn {
                    column_keyword: _,
                    if_not_exists: false,
                    column_def,
                    column_position: None,
                } => {
                    self.column_definition(column_def, &mut alterations)?;
                }
                AlterTableOperation::DropColumn {
                    has_column_keyword: _,
                    column_names,
                    if_exists: false,
                    drop_behavior: _,
                } => {
                    alterations.extend(column_names.iter().map(|name| Alteration::DropColumn(parse::name(name))));
                }
                AlterTableOperation::AddConstraint { constraint: declared, not_valid: false } => {
                    alterations.push(constraint(declared)?)
                }
                other => unsupported!("ALTER TABLE {other}"),
            }
        }
        Ok(Define::AlterTable { name: parse::relation(name)?, if_present: *if_exists, alterations })
    }

    fn column_definition(
        &mut self,
        ast::ColumnDef { name, data_type, options }: &ast::ColumnDef,
        parts: &mut Vec<Alteration>,
    ) -> Result<()> {
        let serial = serial_type(data_type);
        let (of, modifier) = serial.map_or_else(|| parse::data_type(data_type), |of| Ok((of, Modifier::None)))?;
        if of.element().is_some()
            || of.is_oid()
            || matches!(of, Type::Interval | Type::Name | Type::Char | Type::Regproc)
        {
            unsupported!("a column of type {of}");
        }
        refuse_clauses(&[(
            (of, modifier) == (Type::Bpchar, Modifier::None),
            "a column of type bpchar without a length",
        )])?;
        let (mut column, mut indexes, mut allows_null) =
            (Column { modifier, ..Column::new(&parse::name(name), of) }, Vec::new(), false);
        refuse_clauses(&[(column.name.trim_matches('~').is_empty(), "a column whose name has nothing but tildes")])?;
        column.sequence = serial.map(|_| Sequence::new(SequenceKind::Serial));
        for ast::ColumnOptionDef { name, option } in options {
            let on_column = |index: IndexDeclaration| IndexDeclaration {
                name: name.as_ref().map(parse::name),
                columns: vec![(column.name.clone(), false)],
                ..index
            };
            match option {
                ColumnOption::Null => allows_null = true,
                ColumnOption::NotNull => column.is_required = true,
                ColumnOption::PrimaryKey(key) => indexes.push(on_column(primary_key(key)?)),
                ColumnOption::Unique(key) => indexes.push(on_column(unique(key)?)),
                ColumnOption::Default(sql) if !column.has_default() => {
                    column.default = self.default_text(sql, &column)?
                }
                ColumnOption::Generated {
                    generated_as,
                    sequence_options,
                    generation_expr: None,
                    generation_expr_mode: None,
                    generated_keyword: true,
                } if !column.has_default() => {
                    refuse_clauses(&[(
                        sequence_options.iter().flatten().next().is_some(),
                        "an option of an identity column",
                    )])?;
                    require!(
                        of.is_integer(),
                        INVALID_PARAMETER,
                        "identity column type must be smallint, integer, or bigint"
                    );
                    let is_always = *generated_as == ast::GeneratedAs::Always;
                    column.sequence = Some(Sequence::new(if is_always {
                        SequenceKind::IdentityAlways
                    } else {
                        SequenceKind::IdentityByDefault
                    }));
                }
                ColumnOption::Default(_) => {
                    bail!(SYNTAX_ERROR, "multiple default values specified for column \"{}\"", column.name)
                }
                other => unsupported!("the column option {other}"),
            }
        }
        column.is_required |= column.sequence.is_some();
        require!(
            !(allows_null && column.is_required),
            SYNTAX_ERROR,
            "conflicting NULL/NOT NULL declarations for column \"{}\"",
            column.name
        );
        parts.extend([Alteration::AddColumn(column)].into_iter().chain(indexes.into_iter().map(Alteration::AddIndex)));
        Ok(())
    }

    /// A literal is read now, as in PostgreSQL, so that no later session's time zone or clock changes it.
    fn default_text(&self, sql: &Sql, column: &Column) -> Result<Option<String>> {
        let value = Checker::new(self.environment).default_value(sql, column)?;
        Ok(match (sql, value) {
            (Sql::Value(_), Expr::NULL) => None,
            // Without a length, `character` would mean one.
            (Sql::Value(literal), _)
                if let (Some(text), Type::Bpchar) = (string_literal(&literal.value), column.of) =>
            {
                Some(format!("'{}'::bpchar", text.replace('\'', "''")))
            }
            (Sql::Value(literal), value) if string_literal(&literal.value).is_some() => Some(format!(
                "'{}'::{}",
                text::to_string(&value.evaluate(&[], &Frame::new(self.environment))?, column.of, self.environment)?
                    .replace('\'', "''"),
                column.of
            )),
            (Sql::Function(function), _) if function.args == ast::FunctionArguments::None => {
                Some(sql.to_string().to_ascii_uppercase())
            }
            _ => Some(sql.to_string()),
        })
    }

    /// Recognises a query that is nothing but a call of one of the [`DISTRIBUTORS`].
    pub(super) fn distribution(&mut self, query: &ast::Query) -> Result<Option<(Define, OutputColumn)>> {
        let Some(select) = query.body.as_select() else { return Ok(None) };
        let (function, alias) = match &select.projection[..] {
            [ast::SelectItem::UnnamedExpr(Sql::Function(function))] => (function, None),
            [ast::SelectItem::ExprWithAlias { expr: Sql::Function(function), alias }] => {
                (function, Some(parse::name(alias)))
            }
            _ => return Ok(None),
        };
        let (name, ast::FunctionArguments::List(list)) = (parse::built_in(&function.name)?, &function.args) else {
            return Ok(None);
        };
        if !DISTRIBUTORS.contains(&&*name) {
            return Ok(None);
        }
        refuse_foreign_clauses(select)?;
        let arguments = list.args.iter().map(FunctionArg::to_string).collect::<Vec<_>>().join(", ");
        let is_bare = function.to_string() == format!("{}({arguments})", function.name)
            && select.to_string() == format!("SELECT {}", select.projection[0]);
        if !is_bare || query.with.is_some() || !Tail::of(query)?.is_empty() {
            return Ok(None);
        }
        let parameters =
            [("table_name", Type::Regclass), ("distribution_column", Type::Text), ("shard_count", Type::Int4)];
        let (mut values, required) = ([const { None }; 3], if name == DISTRIBUTORS[0] { 2 } else { 1 });
        for (at, argument) in list.args.iter().enumerate() {
            let place = |name: &ast::Ident| parameters.iter().position(|(known, _)| *known == parse::name(name));
            let (place, sql) = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(sql)) => ((at < required).then_some(at), sql),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(sql), .. }
                | FunctionArg::ExprNamed { name: Sql::Identifier(name), arg: FunctionArgExpr::Expr(sql), .. } => {
                    (place(name), sql)
                }
                _ => unsupported!("the argument {argument}"),
            };
            let Some(place) = place.filter(|place| *place == 0 || required == 2) else {
                unsupported!("the argument {argument} of {name}")
            };
            let (value, _) = self.in_level(|this| this.in_clause("this call", |this| this.expression(sql)))?;
            values[place] = Some(self.implicit(value, parameters[place].1)?);
        }
        let ([Some(table), column, shards], true) = (values.clone(), values[..required].iter().all(Option::is_some))
        else {
            bail!(UNDEFINED_FUNCTION, "function {name} takes {required} arguments");
        };
        let define = Define::Distribute { table, column, shards: shards.unwrap_or(Expr::NULL) };
        Ok(Some((define, OutputColumn::new(&alias.unwrap_or(name), Type::Void))))
    }
}
