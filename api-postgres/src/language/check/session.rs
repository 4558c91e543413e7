//! Checks the statements that control a session and its transactions.

use sqlparser::ast::{self, Expr as Sql, Set, Statement, TransactionIsolationLevel as Level, TransactionMode};

use super::expression::string_literal;
use crate::error::{Result, unsupported};
use crate::language::parse;

/// Parameters, by their names after `transaction_`, and their values.
pub type Modes = Vec<(&'static str, &'static str)>;

pub enum Control {
    /// With its command tag.
    Begin(&'static str, Modes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// Without a value it is set to its default.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    SetModes {
        modes: Modes,
        is_for_session: bool,
    },
    /// One parameter, or all.
    Reset(Option<String>),
    Show(String),
    /// One prepared statement, or all.
    Deallocate(Option<String>),
    DiscardAll,
    /// With its command tag. There are no statistics to gather, cursors to close or channels to leave.
    NothingToDo(&'static str),
}

fn modes(modes: &[TransactionMode]) -> Result<Modes> {
    let setting = |mode: &TransactionMode| {
        Ok(match mode {
            TransactionMode::AccessMode(ast::TransactionAccessMode::ReadOnly) => ("read_only", "on"),
            TransactionMode::AccessMode(ast::TransactionAccessMode::ReadWrite) => ("read_only", "off"),
            TransactionMode::IsolationLevel(Level::ReadUncommitted) => ("isolation", "read uncommitted"),
            TransactionMode::IsolationLevel(Level::ReadCommitted) => ("isolation", "read committed"),
            TransactionMode::IsolationLevel(Level::RepeatableRead) => ("isolation", "repeatable read"),
            TransactionMode::IsolationLevel(Level::Serializable) => ("isolation", "serializable"),
            other => unsupported!("{other}"),
        })
    };
    modes.iter().map(setting).collect()
}

fn parameter(name: &ast::ObjectName) -> String {
    name.to_string().replace('"', "").to_ascii_lowercase()
}

fn value(values: &[Sql]) -> Result<Option<String>> {
    let text = |sql: &Sql| match sql {
        Sql::Identifier(word) => Ok(parse::name(word)),
        Sql::Value(value) => Ok(string_literal(&value.value).map_or_else(|| value.to_string(), str::to_owned)),
        Sql::UnaryOp { expr, .. } if matches!(**expr, Sql::Value(_)) => Ok(sql.to_string()),
        _ => unsupported!("the value {sql} in SET"),
    };
    let text = values.iter().map(text).collect::<Result<Vec<_>>>()?.join(", ");
    Ok(Some(text).filter(|text| !(text == "default" && matches!(values, [Sql::Identifier(_)]))))
}

pub fn control(statement: &Statement) -> Result<Control> {
    use ast::ContextModifier::{Global, Local};
    Ok(match statement {
        Statement::StartTransaction {
            modes: given,
            begin,
            transaction: _,
            modifier: None,
            statements,
            exception: None,
            has_end_keyword: false,
        } if statements.is_empty() => Control::Begin(if *begin { "BEGIN" } else { "START TRANSACTION" }, modes(given)?),
        Statement::Commit { chain: false, end: _, modifier: None } => Control::Commit,
        Statement::Rollback { chain: false, savepoint } => {
            savepoint.as_ref().map_or(Control::Rollback, |name| Control::RollbackTo(parse::name(name)))
        }
        Statement::Savepoint { name } => Control::Savepoint(parse::name(name)),
        Statement::ReleaseSavepoint { name } => Control::Release(parse::name(name)),
        Statement::Set(Set::SingleAssignment { scope, hivevar: false, variable, values }) if *scope != Some(Global) => {
            Control::Set { name: parameter(variable), value: value(values)?, is_local: *scope == Some(Local) }
        }
        Statement::Set(Set::SetTimeZone { local, value: zone }) => {
            let value = value(std::slice::from_ref(zone))?.filter(|zone| zone != "local");
            Control::Set { name: "timezone".into(), value, is_local: *local }
        }
        Statement::Set(Set::SetNames { charset_name, collation_name: None }) => {
            Control::Set { name: "client_encoding".into(), value: Some(charset_name.value.clone()), is_local: false }
        }
        Statement::Set(Set::SetTransaction { modes: given, snapshot: None, session }) => {
            Control::SetModes { modes: modes(given)?, is_for_session: *session }
        }
        Statement::Reset(ast::ResetStatement { reset: ast::Reset::ALL }) => Control::Reset(None),
        Statement::Reset(ast::ResetStatement { reset: ast::Reset::ConfigurationParameter(name) }) => {
            Control::Reset(Some(parameter(name)))
        }
        Statement::ShowVariable { variable } => {
            Control::Show(match &*variable.iter().map(parse::name).collect::<Vec<_>>().join(".") {
                "time.zone" => "timezone".into(),
                "transaction.isolation.level" => "transaction_isolation".into(),
                "authorization" => unsupported!("SHOW SESSION AUTHORIZATION"),
                "all" => unsupported!("SHOW ALL"),
                name => name.into(),
            })
        }
        Statement::Deallocate { name, prepare: _ } => {
            Control::Deallocate(Some(parse::name(name)).filter(|own| own != "all" || name.quote_style.is_some()))
        }
        Statement::Discard { object_type: ast::DiscardObject::ALL } => Control::DiscardAll,
        Statement::Analyze(_) => Control::NothingToDo("ANALYZE"),
        Statement::Vacuum(_) => Control::NothingToDo("VACUUM"),
        Statement::Close { cursor: ast::CloseCursor::All } => Control::NothingToDo("CLOSE CURSOR ALL"),
        Statement::UNLISTEN { .. } => Control::NothingToDo("UNLISTEN"),
        other => unsupported!("the statement {other}"),
    })
}
