//! Terms, selectors and type names.

use super::Parser;
use crate::error::Result;
use crate::language::ast::{Constant, ConstantKind, QualifiedName, Term, TypeName};
use crate::language::lexer::Kind;
use crate::language::{temporal, types};

impl Parser<'_> {
    /// A term that may name columns.
    pub(super) fn selector(&mut self) -> Result<Term> {
        self.selecting = true;
        let selector = self.term();
        self.selecting = false;
        selector
    }

    pub(super) fn term(&mut self) -> Result<Term> {
        self.nested(|parser| parser.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Self::operand)))
    }

    fn chain(&mut self, operators: &[&str], operand: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        let mut left = operand(self)?;
        while let Some(operator) = operators.iter().find(|operator| self.peek().is(operator))
            && !self.ends_prepend()
        {
            self.skip().deepen()?;
            left = Term::Arithmetic(char::from(operator.as_bytes()[0]), [left, operand(self)?].into());
        }
        Ok(left)
    }

    /// In `l = [1] + l` the plus sign belongs to the assignment.
    fn ends_prepend(&self) -> bool {
        !self.selecting && self.peek().is("+") && self.column_at(1).is_some()
    }

    /// The name there, unless it starts a call or spells a duration.
    pub(super) fn column_at(&self, ahead: usize) -> Option<String> {
        self.name_at(ahead).filter(|_| !self.is_call_at(ahead) && !self.is_duration_at(ahead))
    }

    fn is_call_at(&self, ahead: usize) -> bool {
        self.peek_at(ahead + 1).is("(") || (self.peek_at(ahead + 1).is(".") && self.peek_at(ahead + 3).is("("))
    }

    fn is_duration_at(&self, ahead: usize) -> bool {
        let token = self.peek_at(ahead);
        token.kind == Kind::Word && token.text.len() > 2 && temporal::is_iso_duration(token.text)
    }

    fn operand(&mut self) -> Result<Term> {
        if let Some(constant) = self.constant() {
            return Ok(Term::Constant(constant));
        }
        if self.eat("-") {
            return Ok(Term::Negate(self.nested(Self::operand)?.into()));
        }
        let mut term = self.primary()?;
        while self.selecting && (self.peek().is(".") || self.peek().is("[")) {
            self.deepen()?;
            term = if self.eat(".") { Term::Field(term.into(), self.name()?) } else { self.skip().subscript(term)? };
        }
        Ok(term)
    }

    fn subscript(&mut self, collection: Term) -> Result<Term> {
        self.selecting = false;
        let from = (!self.peek().is("..")).then(|| self.term()).transpose()?;
        let term = match (from, self.eat("..")) {
            (Some(key), false) => Term::Element(collection.into(), key.into()),
            (from, _) => {
                let to = (from.is_none() || !self.peek().is("]")).then(|| self.term()).transpose()?;
                Term::Slice(collection.into(), [from, to].into())
            }
        };
        self.selecting = true;
        self.expect("]")?;
        Ok(term)
    }

    pub(super) fn constant(&mut self) -> Option<Constant> {
        let sign = usize::from(self.peek().is("-"));
        let token = self.peek_at(sign);
        let (kind, text) = match token.kind {
            Kind::Integer => (ConstantKind::Integer, token.text),
            Kind::Float => (ConstantKind::Float, token.text),
            Kind::Duration => (ConstantKind::Duration, token.text),
            _ if token.is("nan") => (ConstantKind::Float, "NaN"),
            _ if token.is("infinity") => (ConstantKind::Float, "Infinity"),
            _ if self.is_duration_at(sign) && !self.selecting => (ConstantKind::Duration, token.text),
            _ if sign == 1 => return None,
            Kind::String => (ConstantKind::String, &*token.unquoted()),
            Kind::Hex => (ConstantKind::Hex, token.text),
            Kind::Uuid => (ConstantKind::Uuid, token.text),
            _ if token.is("true") || token.is("false") => (ConstantKind::Boolean, token.text),
            _ => return None,
        };
        self.at += sign + 1;
        Some(Constant { kind, text: [&"-"[..sign], text].concat() })
    }

    pub(super) fn marker(&mut self) -> Result<Option<Term>> {
        if !self.peek().is("?") && !self.peek().is(":") {
            return Ok(None);
        }
        let name = if self.eat("?") { None } else { Some(self.skip().name()?) };
        self.markers += 1;
        Ok(Some(Term::Marker { index: self.markers - 1, name }))
    }

    fn primary(&mut self) -> Result<Term> {
        if let Some(marker) = self.marker()? {
            Ok(marker)
        } else if self.eat("null") {
            Ok(Term::Null)
        } else if self.eat("[") {
            self.until("]", Self::term).map(Term::List)
        } else if self.eat("{") {
            self.braced()
        } else if self.peek().is("(") {
            self.hint_or_tuple()
        } else if self.is_call_at(0) {
            self.call()
        } else if self.selecting {
            self.name().map(Term::Column)
        } else {
            Err(self.unexpected())
        }
    }

    fn braced(&mut self) -> Result<Term> {
        if self.eat("}") {
            return Ok(Term::Set(Vec::new()));
        }
        if self.name_at(0).is_some() && self.peek_at(1).is(":") {
            return self.until("}", |parser| Ok((parser.name()?, parser.expect(":")?.term()?))).map(Term::Record);
        }
        let first = self.term()?;
        let literal = if self.eat(":") {
            let mut entries = vec![(first, self.term()?)];
            while self.eat(",") {
                entries.push((self.term()?, self.expect(":")?.term()?));
            }
            Term::Map(entries)
        } else {
            let mut elements = vec![first];
            while self.eat(",") {
                elements.push(self.term()?);
            }
            Term::Set(elements)
        };
        self.expect("}")?;
        Ok(literal)
    }

    fn hint_or_tuple(&mut self) -> Result<Term> {
        if self.is_hint() {
            let type_name = self.skip().type_name()?;
            return Ok(Term::Hint(type_name, self.expect(")")?.nested(Self::operand)?.into()));
        }
        self.parenthesized(Self::term).map(Term::Tuple)
    }

    /// Whether the parenthesis opens `(type) term`. In a selection, `(name)` may also be a column.
    fn is_hint(&self) -> bool {
        if self.peek_at(2).is("<") {
            return true;
        }
        let close = if self.peek_at(2).is(".") { 4 } else { 2 };
        let Some(name) = self.name_at(1).filter(|_| self.peek_at(close).is(")") && !self.is_duration_at(1)) else {
            return false;
        };
        let next = self.peek_at(close + 1);
        match next.kind {
            _ if !self.selecting => true,
            Kind::Symbol if next.is("-") || next.is("[") => close == 2 && types::native(&name).is_some(),
            Kind::Symbol => ["(", "{", "?", ":"].contains(&next.text),
            _ => !next.is("from") && !next.is("as"),
        }
    }

    fn call(&mut self) -> Result<Term> {
        if self.eat_all(&["cast", "("]) {
            let value = self.term()?;
            let type_name = self.expect("as")?.type_name()?;
            self.expect(")")?;
            return Ok(Term::Cast(value.into(), type_name));
        }
        if self.selecting && self.eat_all(&["count", "(", "*", ")"]) {
            return Ok(Term::CountRows);
        }
        let name = if self.eat("token") {
            QualifiedName { keyspace: None, name: "token".into() }
        } else {
            self.qualified_name()?
        };
        let arguments = self.expect("(")?.until(")", Self::term)?;
        Ok(match &arguments[..] {
            [Term::Constant(one)] if self.selecting && name.name == "count" && one.text == "1" => Term::CountRows,
            _ => Term::Call(name, arguments),
        })
    }

    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        if self.peek().kind == Kind::String {
            return Ok(TypeName::Custom(self.take(Kind::String, "a class")?.unquoted().into()));
        }
        if !self.peek_at(1).is("<") {
            return self.qualified_name().map(TypeName::Named);
        }
        let inner = |parser: &mut Self| parser.nested(Self::type_name).map(Box::new);
        let type_name = if self.eat_all(&["list", "<"]) {
            TypeName::List(inner(self)?)
        } else if self.eat_all(&["set", "<"]) {
            TypeName::Set(inner(self)?)
        } else if self.eat_all(&["frozen", "<"]) {
            TypeName::Frozen(inner(self)?)
        } else if self.eat_all(&["map", "<"]) {
            TypeName::Map(inner(self)?, inner(self.expect(",")?)?)
        } else if self.eat_all(&["tuple", "<"]) {
            TypeName::Tuple(self.separated(",", |parser| parser.nested(Self::type_name))?)
        } else if self.eat_all(&["vector", "<"]) {
            let element = inner(self)?;
            let dimensions = self.expect(",")?.take(Kind::Integer, "the number of dimensions")?;
            TypeName::Vector(element, dimensions.text.parse().unwrap_or(usize::MAX))
        } else {
            return Err(self.unexpected());
        };
        self.expect(">")?;
        Ok(type_name)
    }
}
