//! Recursive descent from lexemes to a [`Script`].

use super::lexer::{Lexeme, Lexer};
use super::syntax::{Entries, Expression, Link, Script, Statement};
use crate::error::{Error, Result};
use crate::language::plan;
use crate::object::{MAX_DEPTH, Object, Text, number};

/// From the loosest to the tightest.
const PRECEDENCE: &[&[&str]] =
    &[&["||"], &["&&"], &["==", "!="], &["<", "<=", ">", ">="], &["..", "..<"], &["+", "-"], &["*", "/", "%"]];

impl Script {
    /// `interpolates` says whether `$` has Groovy's meaning between double quotes.
    pub fn parse(source: &str, interpolates: bool) -> Result<Script> {
        let mut parser = Parser::new(source, interpolates, 0)?;
        let statements = parser.statements(&Lexeme::End)?;
        Ok(Script { statements, may_write: parser.may_write, uses_transaction: parser.uses_transaction })
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    current: Lexeme<'a>,
    depth: u32,
    /// Inside brackets a line break ends nothing.
    is_bracketed: bool,
    may_write: bool,
    uses_transaction: bool,
}

impl<'a> Parser<'a> {
    fn new(source: &'a str, interpolates: bool, depth: u32) -> Result<Parser<'a>> {
        let mut lexer = Lexer::new(source, interpolates);
        let current = lexer.next()?;
        Ok(Parser { lexer, current, depth, is_bracketed: false, may_write: false, uses_transaction: false })
    }

    fn advance(&mut self) -> Result<Lexeme<'a>> {
        Ok(std::mem::replace(&mut self.current, self.lexer.next()?))
    }

    /// The lexeme after the current one.
    fn peek(&self) -> Result<Lexeme<'a>> {
        self.lexer.clone().next()
    }

    fn is_at(&self, symbol: &str) -> bool {
        matches!(self.current, Lexeme::Symbol(text) | Lexeme::Name(text) if text == symbol)
    }

    fn accept(&mut self, symbol: &str) -> Result<bool> {
        if self.is_at(symbol) { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.accept(symbol)? { Ok(()) } else { Err(self.expected(&format!("'{symbol}'"))) }
    }

    fn expected(&self, wanted: &str) -> Error {
        let found = match &self.current {
            Lexeme::Name(text) | Lexeme::Number(text) | Lexeme::Symbol(text) => format!("'{text:.40}'"),
            Lexeme::String(_) | Lexeme::Template(_) => "a string".to_owned(),
            Lexeme::End => "the end of the script".to_owned(),
        };
        self.lexer.error(&format!("expected {wanted}, but found {found}"))
    }

    fn name(&mut self) -> Result<Text> {
        let Lexeme::Name(name) = self.current else { return Err(self.expected("a name")) };
        self.advance().map(|_| name.into())
    }

    /// Whether the current lexeme may continue the expression before it.
    fn continues(&self) -> bool {
        self.is_bracketed || !self.lexer.follows_newline
    }

    fn nested<T>(&mut self, is_bracketed: bool, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(self.lexer.error(&Error::too_deep().to_string()));
        }
        let was_bracketed = std::mem::replace(&mut self.is_bracketed, is_bracketed);
        self.depth += 1;
        let parsed = parse(self);
        (self.depth, self.is_bracketed) = (self.depth - 1, was_bracketed);
        parsed
    }

    fn statements(&mut self, end: &Lexeme) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.accept(";")? {}
            if self.current == *end {
                return Ok(statements);
            }
            let is_compound = ["if", "for", "while"].iter().any(|keyword| self.is_at(keyword));
            self.statement(&mut statements)?;
            if !is_compound && self.continues() && !self.is_at(";") && self.current != *end {
                return Err(self.expected("'.', ';' or a new line"));
            }
        }
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.nested(false, |parser| {
            let mut statements = Vec::new();
            if parser.accept("{")? {
                statements = parser.statements(&Lexeme::Symbol("}"))?;
                parser.advance()?;
            } else {
                parser.statement(&mut statements)?;
            }
            Ok(statements)
        })
    }

    fn statement(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        let statement = if self.accept("if")? {
            let (condition, then) = (self.parenthesized()?, self.block()?);
            Statement::If(condition, then, if self.accept("else")? { self.block()? } else { Vec::new() })
        } else if self.accept("while")? {
            Statement::While(self.parenthesized()?, self.block()?, Vec::new())
        } else if self.accept("for")? {
            self.for_loop(statements)?
        } else if self.is_at("import") || self.is_at("class") {
            return Err(self.lexer.error("a script can use no classes but Gremlin's own, which need no import"));
        } else {
            self.simple_statement()?
        };
        statements.push(statement);
        Ok(())
    }

    fn for_loop(&mut self, statements: &mut Vec<Statement>) -> Result<Statement> {
        self.expect("(")?;
        self.skip_type()?;
        if matches!(self.peek()?, Lexeme::Name("in") | Lexeme::Symbol(":")) {
            let (variable, _, source) = (self.name()?, self.advance()?, self.expression()?);
            self.expect(")")?;
            return Ok(Statement::For(variable, source, self.block()?));
        }
        statements.push(self.simple_statement()?);
        let (_, condition, _) = (self.expect(";")?, self.expression()?, self.expect(";")?);
        let (update, _) = (self.simple_statement()?, self.expect(")")?);
        Ok(Statement::While(condition, self.block()?, vec![update]))
    }

    /// Passes over the `def` or the type of a declaration.
    fn skip_type(&mut self) -> Result<()> {
        let mut ahead = self.lexer.clone();
        if matches!((&self.current, ahead.next()?), (Lexeme::Name(_), Lexeme::Name(name)) if name != "in" && name != "as")
            && !ahead.follows_newline
        {
            self.advance()?;
        }
        Ok(())
    }

    fn simple_statement(&mut self) -> Result<Statement> {
        self.accept("return")?;
        self.skip_type()?;
        let (Lexeme::Name(_), Lexeme::Symbol(symbol @ ("=" | "+=" | "-=" | "*=" | "++" | "--"))) =
            (&self.current, self.peek()?)
        else {
            return self.expression().map(Statement::Expression);
        };
        let (variable, _) = (self.name()?, self.advance()?);
        let value = if symbol.ends_with('=') { self.expression()? } else { Expression::Literal(Object::Int(1)) };
        let value = match symbol {
            "=" => value,
            _ => Expression::Operations(Box::new(Expression::Name(variable.clone())), vec![(&symbol[..1], value)]),
        };
        Ok(Statement::Assign(variable, value))
    }

    fn parenthesized(&mut self) -> Result<Expression> {
        self.expect("(")?;
        let inner = self.nested(true, Parser::expression)?;
        self.expect(")").map(|()| inner)
    }

    fn expression(&mut self) -> Result<Expression> {
        let first = self.operations(0)?;
        if !self.accept("?")? {
            return Ok(first);
        }
        self.nested(self.is_bracketed, |parser| {
            let (then, _, otherwise) = (parser.expression()?, parser.expect(":")?, parser.expression()?);
            Ok(Expression::Conditional(Box::new([first, then, otherwise])))
        })
    }

    /// Operands joined by operators of level `lowest` or tighter.
    fn operations(&mut self, lowest: usize) -> Result<Expression> {
        let (first, mut rest) = (self.unary()?, Vec::new());
        while let Lexeme::Symbol(symbol) = self.current
            && !matches!(symbol, "," | ")")
            && let Some(level) = PRECEDENCE.iter().position(|level| level.contains(&symbol))
            && level >= lowest
            && self.continues()
        {
            self.advance()?;
            rest.push((symbol, self.nested(self.is_bracketed, |parser| parser.operations(level + 1))?));
        }
        Ok(if rest.is_empty() { first } else { Expression::Operations(Box::new(first), rest) })
    }

    fn unary(&mut self) -> Result<Expression> {
        let Lexeme::Symbol(sign @ ("!" | "-" | "+")) = self.current else { return self.chain() };
        self.advance()?;
        // The sign belongs to the literal, or `-128b` would not fit a byte.
        if let (Lexeme::Number(digits), "-") = (&self.current, sign) {
            return self.number(&format!("-{digits}"));
        }
        let operand = Box::new(self.nested(self.is_bracketed, Parser::unary)?);
        let factor = Expression::Literal(Object::Byte(if sign == "-" { -1 } else { 1 }));
        Ok(if sign == "!" { Expression::Not(operand) } else { Expression::Operations(operand, vec![("*", factor)]) })
    }

    fn number(&mut self, literal: &str) -> Result<Expression> {
        let number =
            if literal.contains('_') { number::parse(&literal.replace('_', "")) } else { number::parse(literal) };
        let number = number.ok_or_else(|| {
            self.lexer.error(&format!("'{literal:.40}' is not a number, or is too large for its type"))
        })?;
        self.advance().map(|_| Expression::Literal(number))
    }

    fn chain(&mut self) -> Result<Expression> {
        let (head, mut links) = (self.primary()?, Vec::new());
        loop {
            links.push(if self.accept(".")? {
                let name = self.name()?;
                if self.is_at("(") && self.continues() {
                    Link::Method(name.clone(), self.arguments(&name)?)
                } else {
                    Link::Member(name)
                }
            } else if self.continues() && self.accept("[")? {
                let (index, _) = (self.nested(true, Parser::expression)?, self.expect("]")?);
                Link::Index(index)
            } else if self.continues() && self.accept("as")? {
                Link::Method("asType".into(), vec![Expression::Literal(self.name()?.into())])
            } else if self.continues() && self.is_at("{") {
                return Err(Error::no_closures());
            } else {
                return Ok(if links.is_empty() { head } else { Expression::Chain(Box::new(head), links) });
            });
        }
    }

    fn primary(&mut self) -> Result<Expression> {
        match self.current {
            Lexeme::Number(literal) => return self.number(literal),
            Lexeme::Symbol("(") => return self.parenthesized(),
            Lexeme::Symbol("{") if self.is_at_closure() => return Err(Error::no_closures()),
            Lexeme::Symbol("[" | "{") | Lexeme::Name(_) | Lexeme::String(_) | Lexeme::Template(_) => {}
            _ => return Err(self.expected("a value")),
        }
        Ok(match self.advance()? {
            Lexeme::String(text) => Expression::Literal(text.into()),
            Lexeme::Template(parts) => self.template(parts)?,
            Lexeme::Name("null") => Expression::Literal(Object::Null),
            Lexeme::Name(flag @ ("true" | "false")) => Expression::Literal((flag == "true").into()),
            Lexeme::Name("new") => {
                let mut class = self.name()?;
                while self.accept(".")? {
                    class = self.name()?;
                }
                Expression::Call(class.clone(), self.arguments(&class)?)
            }
            Lexeme::Name(name) if self.is_at("(") && self.continues() => {
                Expression::Call(name.into(), self.arguments(name)?)
            }
            Lexeme::Name(name) => Expression::Name(name.into()),
            Lexeme::Symbol("{") => Expression::Set(self.items("}")?),
            _ if self.accept(":")? => self.expect("]").map(|()| Expression::Map(Vec::new()))?,
            _ => match self.members("]")? {
                (items, entries) if entries.is_empty() => Expression::List(items),
                (items, entries) if items.is_empty() => Expression::Map(entries),
                _ => return Err(self.lexer.error("the brackets before this mix list items with map entries")),
            },
        })
    }

    /// Braces hold a set, unless they name `it` or have parameters.
    fn is_at_closure(&self) -> bool {
        let mut ahead = self.lexer.clone();
        let inside = std::iter::from_fn(|| ahead.next().ok())
            .take_while(|next| !matches!(next, Lexeme::Symbol("{" | "}") | Lexeme::End));
        inside.into_iter().any(|next| matches!(next, Lexeme::Name("it") | Lexeme::Symbol("->")))
    }

    fn template(&mut self, parts: Vec<Text>) -> Result<Expression> {
        let part = |(at, part): (usize, Text)| {
            if at % 2 == 0 {
                return Ok(Expression::Literal(part.into()));
            }
            if part.starts_with('$') {
                return Ok(Expression::Placeholder(part));
            }
            let mut inner = Parser::new(&part, false, self.depth)?;
            let code = inner.nested(true, Parser::expression)?;
            self.may_write |= inner.may_write;
            if inner.current == Lexeme::End { Ok(code) } else { Err(inner.expected("'}'")) }
        };
        parts.into_iter().enumerate().map(part).collect::<Result<_>>().map(Expression::Template)
    }

    fn arguments(&mut self, callee: &str) -> Result<Vec<Expression>> {
        self.may_write |= plan::is_write(callee) || matches!(callee, "addVertex" | "addEdge" | "remove");
        self.uses_transaction |= callee == "tx";
        self.expect("(")?;
        self.items(")")
    }

    /// As in Groovy, named items are gathered into one map, which comes first.
    fn items(&mut self, close: &str) -> Result<Vec<Expression>> {
        let (mut items, entries) = self.members(close)?;
        if !entries.is_empty() {
            items.insert(0, Expression::Map(entries));
        }
        Ok(items)
    }

    /// The plain items and the `key: value` entries up to `close`.
    fn members(&mut self, close: &str) -> Result<(Vec<Expression>, Entries)> {
        let members = self.nested(true, |parser| {
            let (mut items, mut entries) = (Vec::new(), Vec::new());
            while !parser.is_at(close) {
                let is_word = matches!(parser.current, Lexeme::Name(_));
                match (parser.expression()?, parser.accept(":")?) {
                    (Expression::Name(key), true) if is_word => {
                        entries.push((Expression::Literal(key.into()), parser.expression()?))
                    }
                    (key, true) => entries.push((key, parser.expression()?)),
                    (item, false) => items.push(item),
                }
                if !parser.accept(",")? && !parser.is_at(close) {
                    return Err(parser.expected(&format!("',' or '{close}'")));
                }
            }
            Ok((items, entries))
        })?;
        self.advance().map(|_| members)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_error_gives_its_position() {
        let error = Script::parse("g.V()\n .has('a' 1)", true).unwrap_err().to_string();
        assert!(error.contains("line 2, column 11"), "{error}");
    }

    #[test]
    fn a_line_break_ends_a_statement_unless_it_goes_on() {
        let count = |source| Script::parse(source, true).unwrap().statements.len();
        assert_eq!([count("a\n[1]"), count("g.V()\n.out()"), count("g.V().\nout()"), count("f(1\n+2)")], [2, 1, 1, 1]);
    }

    proptest! {
        #[test]
        fn no_text_panics(source in r#"[gVxé0-9.,:;()\[\]{}'"$\\u+*/<=> \n-]{0,40}"#) {
            _ = Script::parse(&source, true);
        }
    }
}
