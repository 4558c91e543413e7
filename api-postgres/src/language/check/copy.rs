//! Checks COPY.

use std::borrow::Cow;
use std::sync::Arc;

use sqlparser::ast::{CopySource, CopyTarget};

use super::from::{Source, relation_of};
use super::joins::Joiner;
use super::scope::Meaning;
use super::{Checked, Checker, Command};
use crate::catalog::Table;
use crate::error::{Field, Result, bail, error, not_supported, refuse_clauses, require, unsupported};
use crate::language::copy_options::Argument;
use crate::language::expression::Expr;
use crate::language::parse;
use crate::language::plan::Node;

type Decode = fn(&[u8]) -> Cow<'_, str>;

#[derive(Clone)]
pub struct CopyFormat {
    pub is_csv: bool,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: String,
    /// For input that is not UTF-8. Each such encoding has ASCII in it, and one byte for a character.
    pub decode: Option<Decode>,
    pub has_header: bool,
    /// Whether the header must name the copied columns.
    pub matches_header: bool,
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
    pub(super) fn copy(&mut self, source: &CopySource, is_out: bool, target: &CopyTarget) -> Result<Command> {
        if !matches!(target, CopyTarget::Stdin | CopyTarget::Stdout) {
            let error = not_supported("COPY with a file or a program on the server");
            return Err(error.with(Field::Hint, "Use STDIN or STDOUT, or psql's \\copy."));
        }
        let options = self.copy_options;
        let Checked { node, columns } = match source {
            CopySource::Query(query) => self.query(query).and_then(|query| self.finish(query))?,
            CopySource::Table { table_name, columns } => {
                let table = self.table(table_name)?;
                let targets = table.columns_named(&columns.iter().map(parse::name).collect::<Vec<_>>())?;
                if !is_out {
                    let names: Vec<&str> = targets.iter().map(|at| &*table.columns[*at].name).collect();
                    let format = format(options, &names, false)?;
                    let others =
                        table.columns.iter().enumerate().filter(|(at, it)| it.has_default() && !targets.contains(at));
                    let defaults =
                        others.map(|(at, column)| Ok((at, self.default_of(column)?))).collect::<Result<_>>()?;
                    return Ok(Command::CopyIn(CopyIn { table, targets, defaults, format }));
                }
                self.columns_of(&table, &targets)?
            }
        };
        let format = format(options, &columns.iter().map(|column| &*column.name).collect::<Vec<_>>(), true)?;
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

fn format(options: &[(String, Argument)], columns: &[&str], is_out: bool) -> Result<CopyFormat> {
    let is_csv =
        options.iter().any(|(name, value)| name == "format" && matches!(value, Argument::Text(text) if text == "csv"));
    let (delimiter, null) = if is_csv { (b',', String::new()) } else { (b'\t', "\\N".into()) };
    let (always_quoted, never_null, null_even_quoted) = Default::default();
    let mut format = CopyFormat {
        is_csv,
        delimiter,
        quote: b'"',
        escape: b'"',
        null,
        decode: None,
        has_header: false,
        matches_header: false,
        always_quoted,
        never_null,
        null_even_quoted,
    };
    let mut escape = None;
    for (at, (option, argument)) in options.iter().enumerate() {
        require!(
            options[..at].iter().all(|(other, _)| other != option),
            SYNTAX_ERROR,
            "conflicting or redundant options"
        );
        let text = || match argument {
            Argument::Text(text) => Ok(text.as_str()),
            _ => bail!(SYNTAX_ERROR, "{option} requires a parameter"),
        };
        let byte = || match text()?.as_bytes() {
            [b'\n' | b'\r'] => bail!(INVALID_PARAMETER, "COPY {option} cannot be newline or carriage return"),
            [byte] => Ok(*byte),
            _ => bail!(FEATURE_NOT_SUPPORTED, "COPY {option} must be a single one-byte character"),
        };
        let is_on = || match (argument, &*text().unwrap_or_default().to_ascii_lowercase()) {
            (Argument::None, _) | (_, "true" | "on" | "1") => Ok(true),
            (_, "false" | "off" | "0") => Ok(false),
            _ => bail!(SYNTAX_ERROR, "{option} requires a Boolean value"),
        };
        let place = |name: &String| {
            let place = columns.iter().position(|it| it == name);
            place.ok_or_else(|| error!(INVALID_COLUMN_REFERENCE, "column \"{name}\" not referenced by COPY"))
        };
        let places = || match argument {
            Argument::Columns(names) => names.iter().map(place).collect::<Result<Vec<usize>>>(),
            Argument::AllColumns if is_out => Ok((0..columns.len()).collect()),
            _ => bail!(INVALID_PARAMETER, "argument to option \"{option}\" must be a list of column names"),
        };
        match option.as_str() {
            "format" => match text()? {
                "csv" | "text" => {}
                "binary" => unsupported!("COPY with FORMAT binary"),
                other => bail!(INVALID_PARAMETER, "COPY format \"{other}\" not recognized"),
            },
            "encoding" => match &*text()?.to_ascii_lowercase().replace(['-', '_'], "") {
                "utf8" | "unicode" => {}
                "latin1" | "iso88591" if !is_out => format.decode = Some(encoding_rs::mem::decode_latin1),
                "win1252" | "windows1252" if !is_out => {
                    format.decode = Some(|bytes| encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0)
                }
                _ => unsupported!("COPY {} with the encoding {}", if is_out { "TO" } else { "FROM" }, text()?),
            },
            // It changes only how PostgreSQL stores the rows.
            "freeze" => _ = is_on()?,
            "delimiter" => format.delimiter = byte()?,
            "null" => format.null = text()?.into(),
            "header" if text().is_ok_and(|text| text.eq_ignore_ascii_case("match")) => {
                refuse_clauses(&[(is_out, "HEADER MATCH in COPY TO")])?;
                (format.has_header, format.matches_header) = (true, true);
            }
            "header" => format.has_header = is_on()?,
            "quote" if is_csv => format.quote = byte()?,
            "escape" if is_csv => escape = Some(byte()?),
            "force_quote" if is_csv && is_out => format.always_quoted = places()?,
            "force_not_null" if is_csv && !is_out => format.never_null = places()?,
            "force_null" if is_csv && !is_out => format.null_even_quoted = places()?,
            "quote" | "escape" | "force_quote" | "force_not_null" | "force_null" => {
                unsupported!("COPY with {option} in this format or direction")
            }
            _ => bail!(SYNTAX_ERROR, "option \"{option}\" not recognized"),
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
