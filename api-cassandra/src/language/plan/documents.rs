//! Statements on a container without a schema. Its items are JSON, and any name is a field of theirs.

use std::sync::Arc;

use orrery_core::schema::ColumnType;
use orrery_core::value::Path;

use crate::catalog::Table;
use crate::error::{Result, invalid, refuse, require};
use crate::language::ast::{
    Action, Cell, Condition, ConstantKind, Modify, Operator, Part, Relation, Select, Subject, Term,
};
use crate::language::check::Checker;
use crate::language::expression::Expr;
use crate::wire::response::Columns;

pub struct DocumentPlan {
    pub table: Arc<Table>,
    pub tests: Vec<FieldTest>,
    pub action: DocumentAction,
}

pub struct FieldTest {
    pub path: Path,
    pub operator: Operator,
    /// One, unless the operator is `IN`.
    pub values: Vec<Expr>,
}

pub enum DocumentAction {
    Select { output: Output, columns: Arc<Columns>, limit: Option<Expr> },
    Insert { json: Expr, merges: bool, if_absent: bool },
    Delete { if_present: bool },
}

pub enum Output {
    /// One column: the whole item as JSON, or only these fields by their names.
    Json(Option<Vec<(String, Path)>>),
    /// A column of text for each path. The empty path is the whole item.
    Text(Vec<Path>),
    Count,
}

impl DocumentPlan {
    pub fn columns(&self) -> Option<Arc<Columns>> {
        if let DocumentAction::Select { columns, .. } = &self.action { Some(columns.clone()) } else { None }
    }
}

fn unsupported<T>(table: &Table, what: &str) -> Result<T> {
    refuse!("{table} has no CQL schema, so it does not support {what}. Use SELECT, INSERT JSON, or DELETE by key")
}

pub fn select(checker: &mut Checker<'_>, table: &Arc<Table>, select: &Select) -> Result<DocumentPlan> {
    if select.distinct
        || select.per_partition_limit.is_some()
        || !select.group_by.is_empty()
        || !select.order_by.is_empty()
    {
        return unsupported(table, "DISTINCT, GROUP BY, ORDER BY or PER PARTITION LIMIT");
    }
    let text_columns =
        |names: Vec<&str>| Columns::new(names.into_iter().map(|name| table.spec(name, ColumnType::Text)).collect());
    let (output, columns) = match &select.selectors[..] {
        [] if select.json => (Output::Json(None), text_columns(vec!["[json]"])),
        [] => {
            let names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
            let paths = names.iter().map(|name| path(table, name)).chain([Path::default()]).collect();
            (Output::Text(paths), text_columns([names, vec!["[json]"]].concat()))
        }
        [(Term::CountRows, alias)] if !select.json => {
            (Output::Count, Columns::new(vec![table.spec(alias.as_deref().unwrap_or("count"), ColumnType::I64)]))
        }
        selectors => {
            let field = |(term, alias): &(Term, Option<String>)| {
                Ok((alias.clone().unwrap_or_else(|| term.to_string()), selected_path(table, term)?))
            };
            let fields = selectors.iter().map(field).collect::<Result<Vec<_>>>()?;
            if select.json {
                (Output::Json(Some(fields)), text_columns(vec!["[json]"]))
            } else {
                let columns = text_columns(fields.iter().map(|(name, _)| name.as_str()).collect());
                (Output::Text(fields.into_iter().map(|(_, path)| path).collect()), columns)
            }
        }
    };
    let limit = select.limit.as_ref().map(|limit| checker.term(limit, "[limit]", &ColumnType::I32)).transpose()?;
    Ok(DocumentPlan {
        table: table.clone(),
        tests: tests(checker, &select.relations)?,
        action: DocumentAction::Select { output, columns, limit },
    })
}

pub fn modify(checker: &mut Checker<'_>, table: &Arc<Table>, modify: &Modify) -> Result<DocumentPlan> {
    if modify.using.ttl.is_some()
        || modify.using.timestamp.is_some()
        || matches!(modify.condition, Some(Condition::Holds(_)))
    {
        return unsupported(table, "USING, or conditions on values");
    }
    let (tests, is_conditional) = (tests(checker, &modify.relations)?, modify.condition.is_some());
    let action = match &modify.action {
        Action::InsertJson { json, default_unset } => {
            let json = checker.term(json, "[json]", &ColumnType::Text)?;
            DocumentAction::Insert { json, merges: *default_unset, if_absent: is_conditional }
        }
        Action::Delete(cells) if cells.is_empty() => {
            for column in &table.columns {
                let is_named =
                    tests.iter().any(|test| test.path == path(table, &column.name) && test.operator == Operator::EQUAL);
                require!(is_named, "A DELETE from {table} must give the whole key, and {} is missing", column.name);
            }
            require!(tests.len() == table.columns.len(), "Non PRIMARY KEY columns found in where clause");
            DocumentAction::Delete { if_present: is_conditional }
        }
        _ => return unsupported(table, "writing single columns"),
    };
    Ok(DocumentPlan { table: table.clone(), tests, action })
}

/// A key column may stand for a path of several steps. Any other name is a top-level field.
fn path(table: &Table, name: &str) -> Path {
    let key_path = table.position(name).ok().and_then(|position| table.container.partition_key.get(position));
    key_path.cloned().unwrap_or_else(|| Path::field(&Table::DOCUMENT_NAMING.store(name).unwrap_or_default()))
}

fn selected_path(table: &Table, term: &Term) -> Result<Path> {
    match term {
        Term::Column(name) => Ok(path(table, name)),
        Term::Field(record, field) => Ok(Path([selected_path(table, record)?.0, vec![field.clone()]].concat())),
        _ => unsupported(table, &format!("selecting {term}")),
    }
}

fn tests(checker: &mut Checker<'_>, relations: &[Relation]) -> Result<Vec<FieldTest>> {
    let table = checker.table;
    let test = |relation: &Relation| {
        let (name, terms) = match (&relation.subject, relation.operator, &relation.value) {
            (Subject::Cell(Cell { column, part: Part::Whole }), Operator::In, Term::Tuple(choices)) => {
                (column, choices.as_slice())
            }
            (Subject::Cell(Cell { column, part: Part::Whole }), operator, value)
                if operator == Operator::EQUAL || operator.is_slice() =>
            {
                (column, std::slice::from_ref(value))
            }
            _ => return unsupported(table, &format!("the relation {relation}")),
        };
        let values = terms.iter().map(|term| checker.term(term, name, &constant_type(term)?)).collect::<Result<_>>()?;
        Ok(FieldTest { path: path(table, name), operator: relation.operator, values })
    };
    relations.iter().map(test).collect()
}

/// A constant has the type that JSON would give it, and a marker is text.
fn constant_type(term: &Term) -> Result<ColumnType> {
    match term {
        Term::Marker { .. } => Ok(ColumnType::Text),
        Term::Constant(constant) => Ok(match constant.kind {
            ConstantKind::Integer => ColumnType::I64,
            ConstantKind::Float => ColumnType::F64,
            ConstantKind::Boolean => ColumnType::Bool,
            ConstantKind::Uuid => ColumnType::Uuid,
            ConstantKind::Hex => ColumnType::Bytes,
            ConstantKind::String | ConstantKind::Duration => ColumnType::Text,
        }),
        _ => Err(invalid!("A field can be compared with a constant or a marker, not with {term}")),
    }
}
