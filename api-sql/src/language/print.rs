//! Writes a query back as text, with every operator bracketed. Query plans carry this form.

use std::fmt::{Display, Formatter, Result};

use super::ast::{
    Binary, Column, Connective, Direction, Expr, Kind, Literal, OrderItem, Quantifier, Select, Selection, Source, Unary,
};

/// A longer chain of `AND` or `OR` shares one pair of brackets, or it would nest too deeply to be parsed again.
const LONGEST_BRACKETED_CHAIN: usize = 8;

struct Commas<'a, T>(&'a [T]);

impl<T: Display> Display for Commas<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.0.iter().enumerate().try_for_each(|(i, item)| write!(f, "{}{item}", if i == 0 { "" } else { ", " }))
    }
}

fn quoted(text: &str) -> serde_json::Value {
    text.into()
}

fn not(negated: bool) -> &'static str {
    if negated { "NOT " } else { "" }
}

impl Display for Select {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(if self.distinct { "SELECT DISTINCT " } else { "SELECT " })?;
        if let Some(top) = &self.top {
            write!(f, "TOP {top} ")?;
        }
        match &self.selection {
            Selection::Star(_) => f.write_str("*")?,
            Selection::Value(value) => write!(f, "VALUE {value}")?,
            Selection::List(columns) => Commas(columns).fmt(f)?,
        }
        for (i, source) in self.from.iter().enumerate() {
            write!(f, " {} {source}", if i == 0 { "FROM" } else { "JOIN" })?;
        }
        if let Some(filter) = &self.filter {
            write!(f, " WHERE {filter}")?;
        }
        if !self.group_by.is_empty() {
            write!(f, " GROUP BY {}", Commas(&self.group_by))?;
        }
        if !self.order_by.is_empty() {
            write!(f, " ORDER BY {}{}", if self.ranked { "RANK " } else { "" }, Commas(&self.order_by))?;
        }
        self.offset_limit.iter().try_for_each(|(offset, limit)| write!(f, " OFFSET {offset} LIMIT {limit}"))
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.value.fmt(f)?;
        self.alias.iter().try_for_each(|alias| write!(f, " AS {alias}"))
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.alias {
            Some(alias) if self.iterates => write!(f, "{alias} IN {}", self.collection),
            Some(alias) => write!(f, "{} AS {alias}", self.collection),
            None => self.collection.fmt(f),
        }
    }
}

impl Display for OrderItem {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.direction {
            Some(Direction::Ascending) => write!(f, "{} ASC", self.key),
            Some(Direction::Descending) => write!(f, "{} DESC", self.key),
            None => self.key.fmt(f),
        }
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.kind {
            Kind::Literal(literal) => literal.fmt(f),
            Kind::Parameter(name) | Kind::Name(name) | Kind::Placeholder(name) => f.write_str(name),
            Kind::Member(base, name) => write!(f, "{base}.{name}"),
            Kind::Index(base, index) => write!(f, "{base}[{index}]"),
            Kind::Array(elements) => write!(f, "[{}]", Commas(elements)),
            Kind::Object(fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{}: {value}", quoted(name))).collect();
                write!(f, "{{{}}}", Commas(&fields))
            }
            Kind::Unary(operator, operand) => write!(f, "({operator} {operand})"),
            Kind::Binary(operator, left, right) => write!(f, "({left} {operator} {right})"),
            Kind::Logical(connective, operands) => chain(f, *connective, operands),
            Kind::Conditional(parts) => write!(f, "({} ? {} : {})", parts[0], parts[1], parts[2]),
            Kind::Between { negated, operands } => {
                write!(f, "({} {}BETWEEN {} AND {})", operands[0], not(*negated), operands[1], operands[2])
            }
            Kind::In { negated, needle, list } => write!(f, "({needle} {}IN ({}))", not(*negated), Commas(list)),
            Kind::Like { negated, text, pattern, escape } => {
                write!(f, "({text} {}LIKE {pattern}", not(*negated))?;
                escape.iter().try_for_each(|escape| write!(f, " ESCAPE {}", quoted(escape)))?;
                f.write_str(")")
            }
            Kind::Call(name, arguments) => write!(f, "{name}({})", Commas(arguments)),
            Kind::UserCall(name, arguments) => write!(f, "udf.{name}({})", Commas(arguments)),
            Kind::Subquery(quantifier, select) => {
                let keyword = Quantifier::KEYWORDS.iter().find(|(_, q)| q == quantifier).map_or("", |(word, _)| word);
                write!(f, "{keyword}({select})")
            }
        }
    }
}

fn chain(f: &mut Formatter<'_>, connective: Connective, operands: &[Expr]) -> Result {
    let keyword = if connective == Connective::And { "AND" } else { "OR" };
    let brackets = if operands.len() <= LONGEST_BRACKETED_CHAIN { operands.len() - 1 } else { 1 };
    write!(f, "{}{}", "(".repeat(brackets), operands[0])?;
    for (i, operand) in operands.iter().enumerate().skip(1) {
        write!(f, " {keyword} {operand}{}", if operands.len() - i <= brackets { ")" } else { "" })?;
    }
    Ok(())
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Undefined => f.write_str("undefined"),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) if value.is_infinite() => f.write_str("Infinity"),
            Self::Float(value) => value.fmt(f),
            Self::String(value) => quoted(value).fmt(f),
        }
    }
}

impl Display for Unary {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Not => "NOT",
            Self::Minus => "-",
            Self::Plus => "+",
            Self::Complement => "~",
        })
    }
}

impl Display for Binary {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Compare(comparison) => comparison.symbol(),
            Self::BitAnd => "&",
            Self::BitOr => "|",
            Self::BitXor => "^",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::ShiftRightUnsigned => ">>>",
            Self::Concatenate => "||",
            Self::Coalesce => "??",
        })
    }
}
