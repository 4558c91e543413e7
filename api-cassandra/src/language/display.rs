//! Parts of statements as CQL text, for messages, column names and stored definitions.

use std::fmt::{Display, Formatter, Result};

use super::ast::*;
use super::parser::is_reserved;

/// A name, in quotes if it needs them.
pub struct Name<'a>(pub &'a str);

/// A string constant.
pub struct Quoted<'a>(pub &'a str);

impl Display for Name<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let is_plain = self.0.starts_with(|first: char| first.is_ascii_lowercase())
            && self.0.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if is_plain && !is_reserved(self.0) {
            out.write_str(self.0)
        } else {
            write!(out, "\"{}\"", self.0.replace('"', "\"\""))
        }
    }
}

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        write!(out, "'{}'", self.0.replace('\'', "''"))
    }
}

impl Display for QualifiedName {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        self.keyspace.iter().try_for_each(|keyspace| write!(out, "{keyspace}."))?;
        out.write_str(&self.name)
    }
}

impl Display for Term {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match self {
            Term::Null => out.write_str("NULL"),
            Term::Constant(Constant { kind: ConstantKind::String, text }) => Quoted(text).fmt(out),
            Term::Constant(constant) => out.write_str(&constant.text),
            Term::Marker { .. } => out.write_str("?"),
            Term::Column(name) => out.write_str(name),
            Term::List(elements) => write!(out, "[{}]", Joined(elements)),
            Term::Set(elements) => write!(out, "{{{}}}", Joined(elements)),
            Term::Map(entries) => {
                write!(out, "{{{}}}", Joined(entries.iter().map(|(key, value)| format!("{key}: {value}"))))
            }
            Term::Tuple(parts) => write!(out, "({})", Joined(parts)),
            Term::Record(fields) => {
                write!(out, "{{{}}}", Joined(fields.iter().map(|(name, value)| format!("{}: {value}", Name(name)))))
            }
            Term::Call(name, arguments) => write!(out, "{name}({})", Joined(arguments)),
            Term::CountRows => out.write_str("count"),
            Term::Cast(value, type_name) => write!(out, "cast({value} as {type_name})"),
            Term::Hint(type_name, value) => write!(out, "({type_name}){value}"),
            Term::Negate(value) => write!(out, "-{value}"),
            Term::Arithmetic(operator, operands) => write!(out, "{} {operator} {}", operands[0], operands[1]),
            Term::Field(record, field) => write!(out, "{record}.{field}"),
            Term::Element(collection, key) => write!(out, "{collection}[{key}]"),
            Term::Slice(collection, ends) => {
                let [from, to] = ends.each_ref().map(|end| end.as_ref().map(Term::to_string).unwrap_or_default());
                write!(out, "{collection}[{from}..{to}]")
            }
        }
    }
}

impl Display for TypeName {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match self {
            TypeName::Named(name) => name.fmt(out),
            TypeName::Custom(class) => Quoted(class).fmt(out),
            TypeName::List(element) => write!(out, "list<{element}>"),
            TypeName::Set(element) => write!(out, "set<{element}>"),
            TypeName::Map(key, value) => write!(out, "map<{key}, {value}>"),
            TypeName::Tuple(parts) => write!(out, "tuple<{}>", Joined(parts)),
            TypeName::Vector(element, dimensions) => write!(out, "vector<{element}, {dimensions}>"),
            TypeName::Frozen(inner) => write!(out, "frozen<{inner}>"),
        }
    }
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Operator::Compare(comparison) => comparison.symbol(),
            Operator::In => "IN",
            Operator::Contains => "CONTAINS",
            Operator::ContainsKey => "CONTAINS KEY",
            Operator::Like => "LIKE",
            Operator::IsNot => "IS NOT",
        }
    }
}

impl Display for Cell {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match &self.part {
            Part::Whole => Name(&self.column).fmt(out),
            Part::Element(key) => write!(out, "{}[{key}]", Name(&self.column)),
            Part::Field(field) => write!(out, "{}.{}", Name(&self.column), Name(field)),
        }
    }
}

impl Display for Relation {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match &self.subject {
            Subject::Cell(cell) => cell.fmt(out),
            Subject::Columns(names) => write!(out, "({})", Joined(names.iter().map(|name| Name(name)))),
            Subject::Token(names) => write!(out, "token({})", Joined(names.iter().map(|name| Name(name)))),
            Subject::ChangeFeedStart => out.write_str("COSMOS_CHANGEFEED_START_TIME()"),
        }?;
        write!(out, " {} {}", self.operator.symbol(), self.value)
    }
}

impl Display for Assignment {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let Assignment { cell, value, .. } = self;
        match self.verb {
            Verb::Set => write!(out, "{cell} = {value}"),
            Verb::Add => write!(out, "{cell} = {cell} + {value}"),
            Verb::Subtract => write!(out, "{cell} = {cell} - {value}"),
            Verb::Prepend => write!(out, "{cell} = {value} + {cell}"),
        }
    }
}

impl Display for IndexedPart {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        out.write_str(match self {
            IndexedPart::Full => "full",
            IndexedPart::Keys => "keys",
            IndexedPart::Values => "values",
            IndexedPart::Entries => "entries",
        })
    }
}

impl Display for ObjectKind {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        out.write_str(match self {
            ObjectKind::Keyspace => "Keyspace",
            ObjectKind::Table => "Table",
            ObjectKind::View => "Materialized view",
            ObjectKind::Index => "Index",
            ObjectKind::Type => "Type",
            ObjectKind::Function => "Function",
            ObjectKind::Aggregate => "Aggregate",
        })
    }
}
