//! A recursive-descent parser for CQL.

mod data;
mod definition;
mod term;

use super::ast::{QualifiedName, Relation, Statement, TypeName};
use super::lexer::{self, Kind, Token};
use crate::error::{Error, Result, refuse};

/// How deep terms and types may nest. Each operator of a chain counts as a level.
pub const MAX_DEPTH: usize = 64;

/// Sorted.
const RESERVED: [&str; 57] = [
    "add",
    "allow",
    "alter",
    "and",
    "apply",
    "asc",
    "authorize",
    "batch",
    "begin",
    "by",
    "columnfamily",
    "create",
    "delete",
    "desc",
    "describe",
    "drop",
    "entries",
    "execute",
    "from",
    "full",
    "grant",
    "if",
    "in",
    "index",
    "infinity",
    "insert",
    "into",
    "is",
    "keyspace",
    "limit",
    "materialized",
    "modify",
    "nan",
    "norecursive",
    "not",
    "null",
    "of",
    "on",
    "or",
    "order",
    "primary",
    "rename",
    "revoke",
    "schema",
    "select",
    "set",
    "table",
    "to",
    "token",
    "truncate",
    "unlogged",
    "update",
    "use",
    "using",
    "view",
    "where",
    "with",
];

/// Whether a word in lower case needs quotes to be a name.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.binary_search(&word).is_ok() || word == "true" || word == "false"
}

/// The statement, and how many markers it has.
pub fn parse(source: &str) -> Result<(Statement, usize)> {
    Parser::whole(source, |parser| {
        let statement = parser.statement()?;
        while parser.eat(";") {}
        Ok((statement, parser.markers))
    })
}

pub fn parse_type(source: &str) -> Result<TypeName> {
    Parser::whole(source, Parser::type_name)
}

pub fn parse_relations(source: &str) -> Result<Vec<Relation>> {
    Parser::whole(source, Parser::relations)
}

struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    markers: usize,
    /// Whether a term may name columns, as it may in a selection.
    selecting: bool,
}

impl<'a> Parser<'a> {
    fn whole<T>(source: &'a str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser =
            Parser { source, tokens: lexer::tokenize(source)?, at: 0, depth: 0, markers: 0, selecting: false };
        let parsed = rule(&mut parser)?;
        match parser.peek().kind {
            Kind::End => Ok(parsed),
            _ => Err(parser.mismatch("the end of the statement")),
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        let first = self.peek();
        Ok(match first.text.to_ascii_lowercase().as_str() {
            "select" => Statement::Select(self.select()?.into()),
            "insert" | "update" | "delete" => Statement::Modify(self.modify()?.into()),
            "begin" => Statement::Batch(self.batch()?),
            "use" => Statement::Use(self.skip().keyspace_name()?),
            "truncate" => {
                self.skip().eat_any(&["table", "columnfamily"]);
                Statement::Truncate(self.qualified_name()?)
            }
            "desc" | "describe" => Statement::Describe(self.skip().describe()?),
            "create" => Statement::Define(self.skip().create()?),
            "alter" => Statement::Define(self.skip().alter()?),
            "drop" => Statement::Define(self.skip().drop()?),
            "grant" | "revoke" | "list" => {
                refuse!("Roles and permissions are not supported: the account key may do everything")
            }
            _ => return Err(self.unexpected()),
        })
    }

    fn peek(&self) -> Token<'a> {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> Token<'a> {
        self.tokens[(self.at + ahead).min(self.tokens.len() - 1)]
    }

    fn skip(&mut self) -> &mut Self {
        self.at += 1;
        self
    }

    fn eat(&mut self, text: &str) -> bool {
        self.eat_all(&[text])
    }

    /// Takes the tokens only if all of them come next.
    fn eat_all(&mut self, texts: &[&str]) -> bool {
        let found = texts.iter().enumerate().all(|(ahead, text)| self.peek_at(ahead).is(text));
        self.at += if found { texts.len() } else { 0 };
        found
    }

    fn eat_any(&mut self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.eat(text))
    }

    fn expect(&mut self, text: &str) -> Result<&mut Self> {
        if self.eat(text) { Ok(self) } else { Err(self.mismatch(&format!("'{}'", text.to_ascii_uppercase()))) }
    }

    fn take(&mut self, kind: Kind, wanted: &str) -> Result<Token<'a>> {
        let token = self.peek();
        if token.kind != kind {
            return Err(self.mismatch(wanted));
        }
        self.skip();
        Ok(token)
    }

    /// What `rule` reads, if the keywords come first.
    fn after<T>(&mut self, keywords: &[&str], rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.eat_all(keywords).then(|| rule(self)).transpose()
    }

    fn separated<T>(&mut self, separator: &str, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut elements = vec![rule(self)?];
        while self.eat(separator) {
            elements.push(rule(self)?);
        }
        Ok(elements)
    }

    /// Any number of elements between commas, and then `close`.
    fn until<T>(&mut self, close: &str, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let elements = if self.peek().is(close) { Vec::new() } else { self.separated(",", rule)? };
        self.expect(close)?;
        Ok(elements)
    }

    /// One or more elements in parentheses.
    fn parenthesized<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let elements = self.expect("(")?.separated(",", rule)?;
        self.expect(")")?;
        Ok(elements)
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.error(&format!("the statement nests deeper than {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    /// Runs a rule one level deeper.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let parsed = self.deepen().and_then(|()| rule(self));
        self.depth = depth;
        parsed
    }

    fn name_at(&self, ahead: usize) -> Option<String> {
        let token = self.peek_at(ahead);
        match token.kind {
            Kind::Word => Some(token.text.to_ascii_lowercase()).filter(|word| !is_reserved(word)),
            Kind::QuotedName => Some(token.unquoted().into_owned()).filter(|name| !name.is_empty()),
            _ => None,
        }
    }

    fn name(&mut self) -> Result<String> {
        let name = self.name_at(0).ok_or_else(|| self.unexpected())?;
        self.skip();
        Ok(name)
    }

    fn keyspace_name(&mut self) -> Result<String> {
        if self.peek().is("?") {
            return Err(self.error("Bind variables cannot be used for keyspace names or table names"));
        }
        self.name()
    }

    fn qualified_name(&mut self) -> Result<QualifiedName> {
        let first = self.keyspace_name()?;
        Ok(match self.after(&["."], Self::keyspace_name)? {
            Some(name) => QualifiedName { keyspace: Some(first), name },
            None => QualifiedName { keyspace: None, name: first },
        })
    }

    fn error(&self, message: &str) -> Error {
        lexer::error_at(self.source, self.peek().offset, message)
    }

    fn shown_token(&self) -> &str {
        let text = self.peek().text;
        &text[..text.floor_char_boundary(60)]
    }

    fn unexpected(&self) -> Error {
        self.error(&format!("no viable alternative at input '{}'", self.shown_token()))
    }

    fn mismatch(&self, wanted: &str) -> Error {
        self.error(&format!("mismatched input '{}' expecting {wanted}", self.shown_token()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_words_are_sorted() {
        assert!(RESERVED.is_sorted());
    }

    #[test]
    fn relations_read_back_as_they_were_written() {
        for text in [
            "a IN (1, -2.5, 'it''s')",
            "(a, \"B\") >= (1, {1: [2]})",
            "token(a, b) > token(?, 0x00)",
            "m['k'] = (int)1 + -f(2)",
            "u = {a: NULL, \"B\": {}}",
            "a IS NOT NULL",
        ] {
            assert_eq!(parse_relations(text).unwrap()[0].to_string(), text);
        }
    }

    #[test]
    fn a_syntax_error_says_where_it_is() {
        let error = parse("SELECT a\nFROM t WHERE").unwrap_err();
        assert_eq!(error.message(), "line 2:12 no viable alternative at input '<EOF>'");
    }

    #[test]
    fn deep_nesting_is_refused() {
        for piece in ["(", "[", "- ", "1 + ", "f(", "frozen<list<"] {
            let error = parse(&format!("SELECT ({} FROM t", piece.repeat(10_000))).unwrap_err();
            assert!(error.message().contains("nests deeper"), "{piece}: {}", error.message());
        }
    }
}
