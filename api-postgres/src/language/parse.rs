//! From text to sqlparser's tree, and the names and types in that tree.

use orrery_core::Budget;
use sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, Expr, Ident, ObjectName, ObjectNamePart, Statement,
    TimezoneInfo,
};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::copy_options::{self, CopyOptions};
use super::spelling;
use crate::catalog::PUBLIC;
use crate::catalog::system::{CATALOG, INFORMATION};
use crate::error::{Error, Result, bail, error, excerpt, not_supported, require, unsupported};
use crate::types::text::MAX_NAME_BYTES;
use crate::types::{Modifier, Type};

/// Levels of brackets, subqueries and prefix operators.
const MAX_NESTING: usize = 64;
/// The parser builds a chain of operators in a loop, and the tree is then as deep as the chain is long.
const MAX_CHAIN: usize = 2500;
const SHALLOW: usize = 100;
const STACK_BYTES_PER_LEVEL: usize = 64 << 10;
/// A token takes some hundreds of bytes in the tree.
const MAX_TOKENS: usize = 2_000_000;
/// The words that need quotes to be names.
const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently constraint create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp current_user dec decimal \
    default deferrable desc distinct do else end except exists extract false fetch float for foreign freeze from full \
    grant greatest group grouping having ilike in initially inner inout int integer intersect interval into is isnull \
    join lateral leading least left like limit localtime localtimestamp national natural nchar none normalize not \
    notnull null nullif numeric offset on only or order out outer overlaps overlay placing position precision primary \
    real references returning right row select session_user setof similar smallint some substring symmetric table \
    tablesample then time timestamp to trailing treat trim true union unique user using values varchar variadic \
    verbose when where window with";

pub fn too_complex() -> Error {
    error!(TOO_COMPLEX, "the statement is too complex: it nests or chains too much")
}

fn syntax_error(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => too_complex(),
        ParserError::TokenizerError(text) | ParserError::ParserError(text) => {
            error!(SYNTAX_ERROR, "syntax error: {}", &text[..text.floor_char_boundary(300)])
        }
    }
}

/// A statement, and a bound on the depth of its tree.
pub struct Parsed {
    statement: Statement,
    depth: usize,
    pub(super) copy_options: CopyOptions,
}

impl Parsed {
    pub fn ends_transaction(&self) -> bool {
        matches!(self.statement, Statement::Commit { .. } | Statement::Rollback { .. })
    }

    /// Runs `work` on a stack that is enough for walking the tree.
    pub fn visit<T: Send>(&self, work: impl FnOnce(&Statement) -> Result<T> + Send) -> Result<T> {
        with_stack(self.depth, || work(&self.statement))
    }
}

/// Printing, copying and comparing a tree all recurse, in large frames. A deep one gets a thread with room for that.
fn with_stack<T: Send>(depth: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if depth <= SHALLOW {
        return work();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(depth * STACK_BYTES_PER_LEVEL).spawn_scoped(scope, work);
        thread.map_err(|_| too_complex())?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
    let mut tokens =
        tokens.map_err(|error| match error.message.strip_prefix("Expected a valid binary operator after ") {
            Some(operator) => not_supported(&format!("the operator {}", operator.trim_matches('\''))),
            None => syntax_error(error.into()),
        })?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    require!(tokens.len() <= MAX_TOKENS, PROGRAM_LIMIT, "a statement may have {MAX_TOKENS} tokens at most; use COPY");
    Ok(tokens)
}

/// `parse` is also given the bound on the depth.
fn with_parser<T: Send>(
    tokens: Vec<TokenWithSpan>,
    parse: impl FnOnce(Parser<'_>, usize) -> Result<T> + Send,
) -> Result<T> {
    let dialect = &PostgreSqlDialect {};
    let depth = check_depth(&tokens)?;
    with_stack(depth, || {
        parse(Parser::new(dialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens), depth)
    })
}

/// Bounds the depth of the tree before it exists, since even dropping it recurses.
fn check_depth(tokens: &[TokenWithSpan]) -> Result<usize> {
    #[derive(Default)]
    struct Group {
        /// These chain across commas.
        set_operators: usize,
        /// Since the last comma: what may be an operator, and the deepest brackets.
        operators: usize,
        inner: usize,
        deepest: usize,
    }
    let (mut open, mut deepest) = (vec![Group::default()], 0);
    for token in tokens {
        let (depth, last) = (open.len(), open.len() - 1);
        let group = &mut open[last];
        match &token.token {
            Token::LParen | Token::LBracket if depth > MAX_NESTING => return Err(too_complex()),
            Token::LParen | Token::LBracket => {
                group.operators += 1;
                open.push(Group::default());
            }
            Token::RParen | Token::RBracket if depth > 1 => {
                let closed = group.deepest + group.set_operators;
                open.pop();
                open[last - 1].inner = open[last - 1].inner.max(closed);
            }
            Token::SemiColon if depth == 1 => *group = Group::default(),
            Token::Comma => (group.operators, group.inner) = (0, 0),
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS => group.set_operators += 1,
                keyword => group.operators += usize::from(keyword != Keyword::NoKeyword),
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => {}
            _ => group.operators += 1,
        }
        let last = open.len() - 1;
        let group = &mut open[last];
        group.deepest = group.deepest.max(group.operators + group.inner);
        deepest = deepest.max(group.deepest + group.set_operators);
        if deepest > MAX_CHAIN {
            return Err(too_complex());
        }
    }
    Ok(deepest)
}

pub fn statements(text: &str, budget: &Budget) -> Result<Vec<Parsed>> {
    // Each token starts at such a byte or just after one.
    let mut memory = budget.memory();
    memory.grow(
        text.bytes().filter(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).count()
            * 2
            * size_of::<TokenWithSpan>(),
    )?;
    let mut tokens = spelling::respell(tokens(text)?);
    let copy_options = copy_options::take_out(&mut tokens)?;
    with_parser(tokens, |parser, depth| all_statements(parser, depth, copy_options))
}

fn all_statements(mut parser: Parser<'_>, depth: usize, copy_options: Vec<CopyOptions>) -> Result<Vec<Parsed>> {
    let (mut statements, mut copy_options) = (Vec::new(), copy_options.into_iter());
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        if parser.peek_token_ref().token == Token::EOF {
            return Ok(statements);
        }
        let start = parser.index();
        let statement = parser.parse_statement().and_then(|statement| match parser.peek_token_ref().token {
            Token::EOF | Token::SemiColon => Ok(statement),
            _ => parser.expected_ref("end of statement", parser.peek_token_ref()),
        });
        let statement = statement.map_err(|error| {
            let tokens = (start..).map(|at| parser.token_at(at));
            let own: Vec<_> = tokens.take_while(|next| !matches!(next.token, Token::EOF | Token::SemiColon)).collect();
            spelling::other_form(&own, &error.to_string()).unwrap_or_else(|| syntax_error(error))
        })?;
        let own_options = matches!(statement, Statement::Copy { .. }).then(|| copy_options.next()).flatten();
        statements.push(Parsed { statement, depth, copy_options: own_options.unwrap_or_default() });
    }
}

fn whole<T: Send>(
    text: &str,
    parse: impl FnOnce(&mut Parser<'_>) -> std::result::Result<T, ParserError> + Send,
) -> Result<T> {
    with_parser(tokens(text)?, |mut parser, _| {
        parse(&mut parser).and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed)).map_err(syntax_error)
    })
}

pub fn expression(text: &str) -> Result<Expr> {
    whole(text, |parser| parser.parse_expr())
}

pub fn type_named(text: &str) -> Result<Type> {
    Ok(data_type(&whole(text, |parser| parser.parse_data_type())?)?.0)
}

pub fn relation_named(text: &str) -> Result<(Option<String>, String)> {
    qualified(&whole(text, |parser| parser.parse_object_name(false))?)
}

/// A name without quotes is folded to lower case. Those of other APIs may be longer than PostgreSQL's, so a name in
/// quotes is not cut.
pub fn name(identifier: &Ident) -> String {
    match identifier.quote_style {
        Some(_) => identifier.value.clone(),
        None => identifier.value[..identifier.value.floor_char_boundary(MAX_NAME_BYTES)].to_ascii_lowercase(),
    }
}

/// The name as SQL must spell it.
pub fn quote(name: &str) -> String {
    let is_plain = name.starts_with(|char: char| !char.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.split_whitespace().any(|word| word == name);
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// A name, and what comes before its dot.
pub fn qualified(object: &ObjectName) -> Result<(Option<String>, String)> {
    use ObjectNamePart::Identifier;
    match &object.0[..] {
        [Identifier(only)] => Ok((None, name(only))),
        [Identifier(schema), Identifier(own)] => Ok((Some(name(schema)), name(own))),
        _ => unsupported!("the name {object}, which has more than a schema,"),
    }
}

pub fn unqualified(object: &ObjectName) -> Result<String> {
    match qualified(object)? {
        (None, name) => Ok(name),
        _ => unsupported!("the qualified name {object} in this place"),
    }
}

/// The name of a table or an index in `public`.
pub fn relation(object: &ObjectName) -> Result<String> {
    match qualified(object)? {
        (Some(schema), _) if schema != PUBLIC => bail!(INVALID_SCHEMA_NAME, "schema \"{schema}\" does not exist"),
        (_, name) => Ok(name),
    }
}

/// The name of a function, type or collation, all of which are the system's.
pub fn built_in(object: &ObjectName) -> Result<String> {
    match qualified(object)? {
        (Some(schema), _) if schema != CATALOG && schema != INFORMATION => unsupported!("{object}"),
        (_, name) => Ok(name),
    }
}

fn characters(length: &CharacterLength, of: &str) -> Result<Modifier> {
    let CharacterLength::IntegerLength { length: length @ 1..=10_485_760, unit: None } = *length else {
        bail!(INVALID_PARAMETER, "length for type {of} must be between 1 and 10485760")
    };
    Ok(Modifier::Characters(length as u32))
}

pub fn data_type(written: &DataType) -> Result<(Type, Modifier)> {
    use DataType as Sql;
    let of = match written {
        Sql::Bool | Sql::Boolean => Type::Bool,
        Sql::Int2(None) | Sql::SmallInt(None) => Type::Int2,
        Sql::Int(None) | Sql::Int4(None) | Sql::Integer(None) => Type::Int4,
        Sql::Int8(None) | Sql::BigInt(None) => Type::Int8,
        Sql::Float4 | Sql::Real | Sql::Float(ExactNumberInfo::Precision(1..=24)) => Type::Float4,
        Sql::Float8
        | Sql::DoublePrecision
        | Sql::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => Type::Float8,
        Sql::Text => Type::Text,
        Sql::Bytea => Type::Bytea,
        Sql::Uuid => Type::Uuid,
        Sql::Date => Type::Date,
        Sql::JSONB => Type::Jsonb,
        Sql::Regclass => Type::Regclass,
        Sql::Interval { fields: None, precision: None } => Type::Interval,
        Sql::Numeric(digits) | Sql::Decimal(digits) | Sql::Dec(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => return Ok((Type::Numeric, Modifier::None)),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            let is_valid = (1..=1000).contains(&precision) && (-1000..=1000).contains(&scale);
            require!(
                is_valid,
                INVALID_PARAMETER,
                "NUMERIC precision must be between 1 and 1000, and scale within 1000"
            );
            return Ok((Type::Numeric, Modifier::Digits { precision: precision as u16, scale: scale as i16 }));
        }
        Sql::Varchar(None) | Sql::CharacterVarying(None) | Sql::CharVarying(None) => Type::Varchar,
        Sql::Varchar(Some(length)) | Sql::CharacterVarying(Some(length)) | Sql::CharVarying(Some(length)) => {
            return Ok((Type::Varchar, characters(length, "varchar")?));
        }
        Sql::Char(None) | Sql::Character(None) => return Ok((Type::Bpchar, Modifier::Characters(1))),
        Sql::Char(Some(length)) | Sql::Character(Some(length)) => {
            return Ok((Type::Bpchar, characters(length, "char")?));
        }
        Sql::Timestamp(decimals, zone) => {
            let has_zone = matches!(zone, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz);
            let modifier = decimals.map_or(Modifier::None, |decimals| Modifier::SecondDecimals(decimals.min(6) as u8));
            return Ok((if has_zone { Type::TimestampTz } else { Type::Timestamp }, modifier));
        }
        Sql::Array(ArrayElemTypeDef::SquareBracket(element, _)) if !matches!(**element, Sql::Array(_)) => {
            match data_type(element)? {
                (element, Modifier::None) if element.array().is_some() => element.array().unwrap_or(element),
                _ => unsupported!("the type {written}"),
            }
        }
        Sql::Custom(name, modifiers) if modifiers.is_empty() => {
            let name = built_in(name)?;
            let known = Type::from_name(&name).filter(|of| of.array().is_some());
            known.ok_or_else(|| not_supported(&format!("the type {name}")))?
        }
        _ => unsupported!("the type {}", excerpt(&written.to_string().to_lowercase())),
    };
    Ok((of, Modifier::None))
}
