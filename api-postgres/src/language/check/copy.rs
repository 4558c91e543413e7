//! Checks COPY.

use std::sync::Arc;

use sqlparser::ast::{CopyLegacyCsvOption, CopyLegacyOption, CopyOption, CopySource, CopyTarget, Ident};

use super::from::{Source, relation_of};
use super::joins::Joiner;
use super::scope::Meaning;
use super::{Checked, Checker, Command};
use crate::catalog::Table;
use crate::error::{Field, Result, bail, error, not_supported, refuse_clauses, require, unsupported};
use crate::language::expression::Expr;
use crate::language::parse;
use crate::language::plan::Node;

#[derive(Clone)]
pub struct CopyFormat {
    pub is_csv: bool,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: String,
    pub has_header: bool,
    /// These hold places among the copied columns.
    pub always_quoted: Vec<usize>,
    pub never_null: Vec<usize>,
    pub null_even_quoted: Vec<usize>,
}

pub struct CopyIn {
    pub table: Arc<Table>,
    /// The column of each field.
    pub targets: Vec<usize>,
    /// For the other columns, where they have one.
    pub defaults: Vec<(usize, Expr)>,
    pub format: CopyFormat,
}

impl Checker<'_> {
    pub(super) fn copy(
        &mut self,
        source: &CopySource,
        is_out: bool,
        target: &CopyTarget,
        options: &[CopyOption],
        old_options: &[CopyLegacyOption],
    ) -> Result<Command> {
        if !matches!(target, CopyTarget::Stdin | CopyTarget::Stdout) {
            let error = not_supported("COPY with a file or a program on the server");
            return Err(error.with(Field::Hint, "Use STDIN or STDOUT, or psql's \\copy."));
        }
        let mut options = options.to_vec();
        old_options.iter().try_for_each(|old| modernize(old, &mut options))?;
        let Checked { node, columns } = match source {
            CopySource::Query(query) => self.query(query).and_then(|query| self.finish(query))?,
            CopySource::Table { table_name, columns } => {
                let table = self.table(table_name)?;
                let targets = table.columns_named(&columns.iter().map(parse::name).collect::<Vec<_>>())?;
                if !is_out {
                    let names: Vec<&str> = targets.iter().map(|at| &*table.columns[*at].name).collect();
                    let format = format(&options, &names, false)?;
                    let others =
                        table.columns.iter().enumerate().filter(|(at, it)| it.has_default() && !targets.contains(at));
                    let defaults =
                        others.map(|(at, column)| Ok((at, self.default_of(column)?))).collect::<Result<_>>()?;
                    return Ok(Command::CopyIn(CopyIn { table, targets, defaults, format }));
                }
                self.columns_of(&table, &targets)?
            }
        };
        let format = format(&options, &columns.iter().map(|column| &*column.name).collect::<Vec<_>>(), true)?;
        Ok(Command::CopyOut(node, columns, format))
    }

    fn columns_of(&mut self, table: &Arc<Table>, targets: &[usize]) -> Result<Checked> {
        let (relation, mut level) =
            self.in_level(|this| this.level().add_relation(relation_of(table, table.name())))?;
        let outputs =
            targets.iter().map(|column| level.value(Meaning::Column { relation, column: *column }).expr).collect();
        let columns = targets.iter().map(|column| level.relations[relation].columns[*column].clone()).collect();
        let scan = Joiner { level: &level, environment: self.environment }
            .plan(vec![Source::Relation(relation)], Vec::new())?;
        Ok(Checked { node: Node::Project(Box::new(scan), outputs), columns })
    }
}

fn modernize(old: &CopyLegacyOption, options: &mut Vec<CopyOption>) -> Result<()> {
    match old {
        CopyLegacyOption::Binary => options.push(CopyOption::Format(Ident::new("binary"))),
        CopyLegacyOption::Delimiter(char) => options.push(CopyOption::Delimiter(*char)),
        CopyLegacyOption::Null(text) => options.push(CopyOption::Null(text.clone())),
        CopyLegacyOption::Header => options.push(CopyOption::Header(true)),
        CopyLegacyOption::Csv(more) => {
            options.push(CopyOption::Format(Ident::new("csv")));
            options.extend(more.iter().cloned().map(|option| match option {
                CopyLegacyCsvOption::Header => CopyOption::Header(true),
                CopyLegacyCsvOption::Quote(char) => CopyOption::Quote(char),
                CopyLegacyCsvOption::Escape(char) => CopyOption::Escape(char),
                CopyLegacyCsvOption::ForceQuote(names) => CopyOption::ForceQuote(names),
                CopyLegacyCsvOption::ForceNotNull(names) => CopyOption::ForceNotNull(names),
            }));
        }
        other => unsupported!("the COPY option {other}"),
    }
    Ok(())
}

fn format(options: &[CopyOption], columns: &[&str], is_out: bool) -> Result<CopyFormat> {
    let is_csv = options
        .iter()
        .any(|option| matches!(option, CopyOption::Format(name) if name.value.eq_ignore_ascii_case("csv")));
    let (delimiter, null) = if is_csv { (b',', String::new()) } else { (b'\t', "\\N".into()) };
    let (always_quoted, never_null, null_even_quoted) = Default::default();
    let mut format = CopyFormat {
        is_csv,
        delimiter,
        quote: b'"',
        escape: b'"',
        null,
        has_header: false,
        always_quoted,
        never_null,
        null_even_quoted,
    };
    let byte = |char: &char| match *char {
        '\n' | '\r' => {
            bail!(INVALID_PARAMETER, "a COPY delimiter, quote or escape cannot be newline or carriage return")
        }
        char if char.is_ascii() => Ok(char as u8),
        _ => unsupported!("a COPY delimiter, quote or escape of more than one byte"),
    };
    let places = |names: &[Ident]| -> Result<Vec<usize>> {
        let missing = |name: &str| error!(INVALID_COLUMN_REFERENCE, "column \"{name}\" not referenced by COPY");
        names
            .iter()
            .map(parse::name)
            .map(|name| columns.iter().position(|it| *it == name).ok_or_else(|| missing(&name)))
            .collect()
    };
    let mut escape = None;
    for (at, option) in options.iter().enumerate() {
        let is_repeat =
            options[..at].iter().any(|earlier| std::mem::discriminant(earlier) == std::mem::discriminant(option));
        require!(!is_repeat, SYNTAX_ERROR, "conflicting or redundant options");
        match option {
            CopyOption::Format(name) if is_csv || name.value.eq_ignore_ascii_case("text") => {}
            CopyOption::Encoding(name) if matches!(&*name.to_ascii_lowercase(), "utf8" | "utf-8") => {}
            // It changes only how PostgreSQL stores the rows.
            CopyOption::Freeze(_) => {}
            CopyOption::Delimiter(char) => format.delimiter = byte(char)?,
            CopyOption::Null(text) => format.null.clone_from(text),
            CopyOption::Header(has_header) => format.has_header = *has_header,
            CopyOption::Quote(char) if is_csv => format.quote = byte(char)?,
            CopyOption::Escape(char) if is_csv => escape = Some(byte(char)?),
            CopyOption::ForceQuote(names) if is_csv && is_out => format.always_quoted = places(names)?,
            CopyOption::ForceNotNull(names) if is_csv && !is_out => format.never_null = places(names)?,
            CopyOption::ForceNull(names) if is_csv && !is_out => format.null_even_quoted = places(names)?,
            other => unsupported!("COPY with {other} here"),
        }
    }
    format.escape = escape.unwrap_or(format.quote);
    let is_usable = if is_csv {
        format.delimiter != format.quote
    } else {
        !matches!(format.delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9')
    };
    require!(is_usable, INVALID_PARAMETER, "COPY delimiter cannot be \"{}\"", format.delimiter as char);
    let is_special =
        |byte: u8| matches!(byte, b'\n' | b'\r') || byte == format.delimiter || is_csv && byte == format.quote;
    refuse_clauses(&[(
        format.null.bytes().any(is_special),
        "a delimiter, quote or line break in the NULL text of COPY",
    )])?;
    Ok(format)
}
