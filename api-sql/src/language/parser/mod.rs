//! A recursive-descent parser: clauses here, expressions in [`expression`].

mod expression;

use super::ast::{Column, Direction, Expr, Kind, OrderItem, Quantifier, Select, Selection, Source};
use super::diagnostic::{Checked, Diagnostic, Span};
use super::lexer::{Token, tokenize};

const MAX_QUERY_BYTES: usize = 512 * 1024;
/// Bounds the height of the tree, and so the stack of every later pass.
const MAX_DEPTH: usize = 128;
/// A subquery takes several times the stack of an operator.
const SUBQUERY_DEPTH: usize = 4;

const RESERVED: [&str; 27] = [
    "AND", "ARRAY", "AS", "ASC", "BETWEEN", "BY", "DESC", "DISTINCT", "ESCAPE", "EXISTS", "FROM", "GROUP", "IN",
    "JOIN", "LEFT", "LIKE", "LIMIT", "NOT", "OFFSET", "OR", "ORDER", "RIGHT", "SELECT", "TOP", "UDF", "VALUE", "WHERE",
];

pub fn parse(text: &str) -> Checked<Select> {
    if text.len() > MAX_QUERY_BYTES {
        let message = format!("The SQL query text exceeded the maximum limit of {MAX_QUERY_BYTES} characters.");
        return Err(Diagnostic::new("SC3020", Span::default(), message));
    }
    let mut parser = Parser { text, tokens: tokenize(text)?, at: 0, depth: 0, deepest: 0 };
    let select = parser.select()?;
    if *parser.peek() == Token::End { Ok(select) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Span)>,
    at: usize,
    /// How far below the root the node being parsed lies.
    depth: usize,
    /// The depth of the lowest node in the expression being parsed.
    deepest: usize,
}

impl<'a> Parser<'a> {
    fn select(&mut self) -> Checked<Select> {
        self.expect("SELECT")?;
        let distinct = self.accept("DISTINCT");
        let top = self.clause("TOP", Self::count)?;
        let selection = self.selection()?;
        let from = self.clause("FROM", |parser| parser.separated("JOIN", Self::source))?.unwrap_or_default();
        let filter = self.clause("WHERE", Self::expression)?;
        let group_by = self.clause("GROUP", |parser| {
            parser.expect("BY")?;
            parser.separated(",", Self::expression)
        })?;
        let (ranked, order_by) = self.clause("ORDER", Self::order_by)?.unwrap_or_default();
        let offset_limit = self.clause("OFFSET", |parser| {
            let offset = parser.count()?;
            parser.expect("LIMIT")?;
            Ok((offset, parser.count()?))
        })?;
        let group_by = group_by.unwrap_or_default();
        Ok(Select { distinct, top, selection, from, filter, group_by, order_by, ranked, offset_limit })
    }

    /// Parses `(SELECT ...)`, which began at `start`.
    fn subquery(&mut self, quantifier: Quantifier, start: Span) -> Checked<Expr> {
        self.expect("(")?;
        let select = self.nested(SUBQUERY_DEPTH, Self::select)?;
        self.expect(")")?;
        Ok(self.node(start, Kind::Subquery(quantifier, Box::new(select))))
    }

    fn count(&mut self) -> Checked<Expr> {
        match self.peek() {
            Token::Number(_) | Token::Parameter(_) => self.primary(),
            _ => Err(self.unexpected()),
        }
    }

    fn selection(&mut self) -> Checked<Selection> {
        let start = self.span();
        if self.accept("*") {
            Ok(Selection::Star(start))
        } else if self.accept("VALUE") {
            self.expression().map(Selection::Value)
        } else {
            let column = |parser: &mut Self| Ok(Column { value: parser.expression()?, alias: parser.alias()? });
            self.separated(",", column).map(Selection::List)
        }
    }

    fn alias(&mut self) -> Checked<Option<String>> {
        if self.accept("AS") || self.at_identifier() { self.identifier().map(Some) } else { Ok(None) }
    }

    fn source(&mut self) -> Checked<Source> {
        if self.is_ahead(1, "IN") {
            let alias = Some(self.identifier()?);
            self.at += 1;
            return Ok(Source { collection: self.collection()?, alias, iterates: true });
        }
        Ok(Source { collection: self.collection()?, alias: self.alias()?, iterates: false })
    }

    fn collection(&mut self) -> Checked<Expr> {
        let start = self.span();
        if self.is("(") {
            return self.subquery(Quantifier::Scalar, start);
        }
        let path = self.nested(1, |parser| {
            let name = parser.identifier()?;
            parser.accessors(parser.node(start, Kind::Name(name)))
        })?;
        if path.path_root().is_some() { Ok(path) } else { Err(self.incorrect_syntax(path.span)) }
    }

    fn order_by(&mut self) -> Checked<(bool, Vec<OrderItem>)> {
        self.expect("BY")?;
        // `rank` is also a fair name for a source, as in `ORDER BY rank.value`.
        let ranked = !self.is_ahead(1, ".") && !self.is_ahead(1, "[") && self.accept("RANK");
        let items = self.separated(",", |parser| {
            let key = parser.expression()?;
            if ranked && !matches!(key.kind, Kind::Call(..)) {
                return Err(parser.incorrect_syntax(key.span));
            }
            let directions = [("ASC", Direction::Ascending), ("DESC", Direction::Descending)];
            let direction = directions.into_iter().find(|(word, _)| parser.accept(word)).map(|(_, found)| found);
            Ok(OrderItem { key, direction })
        })?;
        Ok((ranked, items))
    }

    fn clause<T>(&mut self, keyword: &str, body: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<Option<T>> {
        self.accept(keyword).then(|| body(self)).transpose()
    }

    fn separated<T>(&mut self, separator: &str, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Parses something that lies `levels` below the current node.
    fn nested<T>(&mut self, levels: usize, inner: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let deepest_sibling = self.deepest;
        self.depth += levels;
        self.deepest = self.depth - 1;
        self.deepen()?;
        let parsed = inner(self);
        self.depth -= levels;
        self.deepest = self.deepest.max(deepest_sibling);
        parsed
    }

    /// Notes that what was parsed so far becomes the operand of a new node, as in `a + b + c`.
    fn deepen(&mut self) -> Checked<()> {
        self.deepest += 1;
        if self.deepest > MAX_DEPTH {
            let message = format!("The SQL query exceeded the maximum nesting depth of {MAX_DEPTH}.");
            return Err(Diagnostic::new("SC3006", self.span(), message));
        }
        Ok(())
    }

    fn at_identifier(&self) -> bool {
        matches!(self.peek(), Token::Word(word) if !RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word)))
    }

    fn identifier(&mut self) -> Checked<String> {
        match *self.peek() {
            Token::Word(word) if self.at_identifier() => {
                self.at += 1;
                Ok(word.to_owned())
            }
            _ => Err(self.unexpected()),
        }
    }

    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.at].0
    }

    fn span(&self) -> Span {
        self.tokens[self.at].1
    }

    /// An expression from `start` to the last token taken.
    fn node(&self, start: Span, kind: Kind) -> Expr {
        Expr { kind, span: start.to(self.tokens[self.at - 1].1) }
    }

    /// Whether the next token is this keyword or symbol.
    fn is(&self, expected: &str) -> bool {
        self.is_ahead(0, expected)
    }

    fn is_ahead(&self, distance: usize, expected: &str) -> bool {
        match self.tokens.get(self.at + distance) {
            Some((Token::Word(found), _)) => found.eq_ignore_ascii_case(expected),
            Some((Token::Symbol(found), _)) => *found == expected,
            _ => false,
        }
    }

    fn accept(&mut self, expected: &str) -> bool {
        let found = self.is(expected);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, expected: &str) -> Checked<()> {
        if self.accept(expected) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Diagnostic {
        match self.peek() {
            Token::End => Diagnostic::new("SC1002", self.span(), "Syntax error, unexpected end-of-file."),
            _ => self.incorrect_syntax(self.span()),
        }
    }

    fn incorrect_syntax(&self, span: Span) -> Diagnostic {
        let near: String = self.text[span.start..span.end].chars().take(80).collect();
        Diagnostic::new("SC1001", span, format!("Syntax error, incorrect syntax near '{near}'."))
    }
}
