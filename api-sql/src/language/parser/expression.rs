//! Expressions, by precedence climbing.

use orrery_core::query::Comparison;

use super::Parser;
use crate::language::ast::{Binary, Connective, Expr, Kind, Literal, Quantifier, Unary};
use crate::language::diagnostic::{Checked, Span};
use crate::language::lexer::Token;

/// How tightly an operator binds. The arithmetic and bitwise operators fill the levels above [`OPERAND`].
type Precedence = u8;
const CONDITIONAL: Precedence = 0;
const COALESCE: Precedence = 1;
const OR: Precedence = 2;
const AND: Precedence = 3;
/// `IN`, `LIKE` and `BETWEEN`.
const PREDICATE: Precedence = 4;
const OPERAND: Precedence = 5;
const PREFIX: Precedence = OPERAND + 9;

#[derive(Clone, Copy)]
enum Infix {
    Conditional,
    Logical(Connective),
    Predicate,
    Binary(Binary),
}

fn binary_operator(symbol: &str) -> Option<(Binary, Precedence)> {
    Some(match symbol {
        "??" => (Binary::Coalesce, COALESCE),
        "||" => (Binary::Concatenate, OPERAND),
        "|" => (Binary::BitOr, OPERAND + 1),
        "^" => (Binary::BitXor, OPERAND + 2),
        "&" => (Binary::BitAnd, OPERAND + 3),
        "=" => (Binary::Compare(Comparison::Equal), OPERAND + 4),
        "!=" | "<>" => (Binary::Compare(Comparison::NotEqual), OPERAND + 4),
        "<" => (Binary::Compare(Comparison::Less), OPERAND + 5),
        "<=" => (Binary::Compare(Comparison::LessOrEqual), OPERAND + 5),
        ">" => (Binary::Compare(Comparison::Greater), OPERAND + 5),
        ">=" => (Binary::Compare(Comparison::GreaterOrEqual), OPERAND + 5),
        "<<" => (Binary::ShiftLeft, OPERAND + 6),
        ">>" => (Binary::ShiftRight, OPERAND + 6),
        ">>>" => (Binary::ShiftRightUnsigned, OPERAND + 6),
        "+" => (Binary::Add, OPERAND + 7),
        "-" => (Binary::Subtract, OPERAND + 7),
        "*" => (Binary::Multiply, OPERAND + 8),
        "/" => (Binary::Divide, OPERAND + 8),
        "%" => (Binary::Remainder, OPERAND + 8),
        _ => return None,
    })
}

fn number(text: &str) -> Option<Literal> {
    if let Some((sign, digits)) = text.split_once("0x").or_else(|| text.split_once("0X")) {
        return i64::from_str_radix(&format!("{sign}{digits}"), 16).ok().map(Literal::Integer);
    }
    let float = || text.parse().ok().filter(|value: &f64| value.is_finite()).map(Literal::Float);
    text.parse().ok().map(Literal::Integer).or_else(float)
}

fn named_literal(word: &str) -> Option<Literal> {
    let any_case = [
        ("true", Literal::Bool(true)),
        ("false", Literal::Bool(false)),
        ("null", Literal::Null),
        ("undefined", Literal::Undefined),
    ];
    match word {
        "NaN" => Some(Literal::Float(f64::NAN)),
        "Infinity" => Some(Literal::Float(f64::INFINITY)),
        _ => any_case.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, literal)| literal),
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Checked<Expr> {
        self.binding_from(CONDITIONAL)
    }

    /// Parses an expression whose operators all bind at least as tightly as `weakest`.
    fn binding_from(&mut self, weakest: Precedence) -> Checked<Expr> {
        self.nested(1, |parser| {
            let start = parser.span();
            let mut left = parser.prefixed()?;
            // Predicates do not chain: `1 BETWEEN 2 AND 3 BETWEEN 4 AND 5` is an error.
            let mut strongest = Precedence::MAX;
            while let Some((infix, precedence)) = parser.infix().filter(|(_, p)| (weakest..=strongest).contains(p)) {
                parser.deepen()?;
                let kind = parser.operation(left, infix, precedence)?;
                left = parser.node(start, kind);
                strongest = if precedence == PREDICATE { AND } else { precedence };
            }
            Ok(left)
        })
    }

    fn infix(&self) -> Option<(Infix, Precedence)> {
        match self.peek() {
            Token::Symbol("?") => Some((Infix::Conditional, CONDITIONAL)),
            Token::Symbol(symbol) => binary_operator(symbol).map(|(operator, level)| (Infix::Binary(operator), level)),
            _ if self.is("OR") => Some((Infix::Logical(Connective::Or), OR)),
            _ if self.is("AND") => Some((Infix::Logical(Connective::And), AND)),
            _ => ["NOT", "IN", "LIKE", "BETWEEN"].iter().any(|w| self.is(w)).then_some((Infix::Predicate, PREDICATE)),
        }
    }

    fn operation(&mut self, left: Expr, infix: Infix, precedence: Precedence) -> Checked<Kind> {
        match infix {
            Infix::Predicate => self.predicate(left),
            Infix::Conditional => {
                self.at += 1;
                let then = self.expression()?;
                self.expect(":")?;
                Ok(Kind::Conditional(Box::new([left, then, self.expression()?])))
            }
            Infix::Logical(connective) => {
                let keyword = if connective == Connective::And { "AND" } else { "OR" };
                let mut operands = vec![left];
                while self.accept(keyword) {
                    operands.push(self.binding_from(precedence + 1)?);
                }
                Ok(Kind::Logical(connective, operands))
            }
            Infix::Binary(operator) => {
                self.at += 1;
                Ok(Kind::Binary(operator, Box::new(left), Box::new(self.binding_from(precedence + 1)?)))
            }
        }
    }

    fn predicate(&mut self, subject: Expr) -> Checked<Kind> {
        let negated = self.accept("NOT");
        if self.accept("IN") {
            self.expect("(")?;
            let list = self.separated(",", Self::expression)?;
            self.expect(")")?;
            return Ok(Kind::In { negated, needle: Box::new(subject), list });
        }
        if self.accept("LIKE") {
            let pattern = Box::new(self.binding_from(OPERAND)?);
            let escape = self.clause("ESCAPE", Self::string)?;
            return Ok(Kind::Like { negated, text: Box::new(subject), pattern, escape });
        }
        self.expect("BETWEEN")?;
        let low = self.binding_from(OPERAND)?;
        self.expect("AND")?;
        Ok(Kind::Between { negated, operands: Box::new([subject, low, self.binding_from(OPERAND)?]) })
    }

    fn prefixed(&mut self) -> Checked<Expr> {
        let start = self.span();
        let (operator, precedence) = match self.peek() {
            Token::Symbol("-") => (Unary::Minus, PREFIX),
            Token::Symbol("+") => (Unary::Plus, PREFIX),
            Token::Symbol("~") => (Unary::Complement, PREFIX),
            // As in standard SQL, `NOT c.a = 1` negates the comparison.
            _ if self.is("NOT") => (Unary::Not, PREDICATE),
            _ => return self.primary().and_then(|primary| self.accessors(primary)),
        };
        self.at += 1;
        // A minus that touches a number belongs to it: -9223372036854775808 has no positive twin.
        if operator == Unary::Minus && matches!(self.peek(), Token::Number(_)) && self.span().start == start.end {
            return self.number(start);
        }
        let operand = self.binding_from(precedence)?;
        Ok(self.node(start, Kind::Unary(operator, Box::new(operand))))
    }

    /// Applies each `.name` and `[index]` that follows.
    pub(super) fn accessors(&mut self, mut base: Expr) -> Checked<Expr> {
        let start = base.span;
        while self.is(".") || self.is("[") {
            self.deepen()?;
            let kind = if self.accept(".") {
                Kind::Member(Box::new(base), self.identifier()?)
            } else {
                self.at += 1;
                let index = self.expression()?;
                self.expect("]")?;
                Kind::Index(Box::new(base), Box::new(index))
            };
            base = self.node(start, kind);
        }
        Ok(base)
    }

    pub(super) fn primary(&mut self) -> Checked<Expr> {
        let start = self.span();
        let kind = match *self.peek() {
            Token::Number(_) => return self.number(start),
            Token::Word(word) => return self.worded(word),
            Token::Symbol("(") if self.is_ahead(1, "SELECT") => return self.subquery(Quantifier::Scalar, start),
            Token::Symbol("(") => {
                self.at += 1;
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            Token::Symbol("[") => Kind::Array(self.enclosed("]", Self::expression)?),
            Token::Symbol("{") => Kind::Object(self.enclosed("}", Self::property)?),
            Token::String(_) => Kind::Literal(Literal::String(self.string()?)),
            Token::Parameter(name) => {
                self.at += 1;
                Kind::Parameter(name.to_owned())
            }
            _ => return Err(self.unexpected()),
        };
        Ok(self.node(start, kind))
    }

    fn worded(&mut self, word: &str) -> Checked<Expr> {
        let start = self.span();
        let called = self.is_ahead(1, "(");
        let quantifier = Quantifier::KEYWORDS.into_iter().find(|(keyword, _)| self.is(keyword));
        if let Some((_, quantifier)) = quantifier.filter(|_| called && self.is_ahead(2, "SELECT")) {
            self.at += 1;
            return self.subquery(quantifier, start);
        }
        let kind = if let Some(literal) = named_literal(word) {
            self.at += 1;
            Kind::Literal(literal)
        } else if self.accept("udf") {
            self.expect(".")?;
            Kind::UserCall(self.identifier()?, self.arguments()?)
        } else if called && (self.accept("LEFT") || self.accept("RIGHT")) {
            Kind::Call(word.to_owned(), self.arguments()?)
        } else if called {
            Kind::Call(self.identifier()?, self.arguments()?)
        } else {
            Kind::Name(self.identifier()?)
        };
        Ok(self.node(start, kind))
    }

    fn arguments(&mut self) -> Checked<Vec<Expr>> {
        if self.is("(") { self.enclosed(")", Self::expression) } else { Err(self.unexpected()) }
    }

    fn property(&mut self) -> Checked<(String, Expr)> {
        let name = if matches!(self.peek(), Token::String(_)) { self.string()? } else { self.identifier()? };
        self.expect(":")?;
        Ok((name, self.expression()?))
    }

    /// Parses a list, which may be empty, from its opening bracket to `close`.
    fn enclosed<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        self.at += 1;
        let items = if self.is(close) { Vec::new() } else { self.separated(",", item)? };
        self.expect(close)?;
        Ok(items)
    }

    fn number(&mut self, start: Span) -> Checked<Expr> {
        let literal = number(&self.text[start.start..self.span().end]).ok_or_else(|| self.unexpected())?;
        self.at += 1;
        Ok(self.node(start, Kind::Literal(literal)))
    }

    fn string(&mut self) -> Checked<String> {
        let Token::String(value) = &mut self.tokens[self.at].0 else { return Err(self.unexpected()) };
        self.at += 1;
        Ok(std::mem::take(value))
    }
}
