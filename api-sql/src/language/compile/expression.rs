//! Resolves an expression, and folds whatever in it is constant.

use std::sync::Arc;

use foldhash::HashSet;
use orrery_core::query::Comparison;
use orrery_core::value::{Path, Value, ValueCow};

use super::{Compiler, Level, Meaning, Named, RID_FUNCTION, aggregate_call};
use crate::language::ast::{self, Binary, Connective, Kind, Literal, Unary};
use crate::language::diagnostic::{Checked, Diagnostic, Span};
use crate::language::evaluate::{Scope, Steps};
use crate::language::functions::{Function, Site, patterns};
use crate::language::program::{ConstantSet, Expr};
use crate::mapping::{NAMING, SystemField};

/// A shorter list is quicker to compare with than to hash into.
const SHORTEST_HASHED_LIST: usize = 5;
/// A guess at the size of a compiled regular expression.
const PATTERN_BYTES: usize = 64 << 10;

/// Without the operands.
fn own_size_bytes(expression: &Expr) -> usize {
    size_of::<Expr>()
        + match expression {
            Expr::Call { name: "RegexMatch" | "LIKE", .. } => PATTERN_BYTES,
            _ => expression.constant().map_or(0, |value| value.size_bytes()),
        }
}

fn folded(expression: Expr) -> Expr {
    let all = |operands: &[Expr]| operands.iter().all(Expr::is_constant);
    let is_constant = match &expression {
        Expr::Call { name: "RAND", .. } => false,
        Expr::Array(operands) | Expr::Logical(_, operands) | Expr::Call { arguments: operands, .. } => all(operands),
        Expr::Conditional(operands) | Expr::Between(operands) => all(&**operands),
        Expr::Object(fields) => fields.iter().all(|(_, field)| field.is_constant()),
        Expr::Unary(_, operand) | Expr::InConstants(operand, _) => operand.is_constant(),
        Expr::Index(left, right) | Expr::Binary(_, left, right) => left.is_constant() && right.is_constant(),
        Expr::In(needle, list) => needle.is_constant() && all(list),
        _ => false,
    };
    if is_constant && let Ok(value) = expression.evaluate(&Scope::new(&Steps::default(), None)) {
        return Expr::Constant(value.map(ValueCow::into_value).map(Arc::new));
    }
    expression
}

fn negated_if(negated: bool, test: Expr) -> Expr {
    if negated { Expr::Unary(Unary::Not, Box::new(folded(test))) } else { test }
}

fn literal(literal: &Literal) -> Expr {
    match literal {
        Literal::Undefined => Expr::Constant(None),
        Literal::Null => Expr::of(Value::Null),
        Literal::Bool(value) => Expr::of(*value),
        Literal::Integer(value) => Expr::of(orrery_net::json::integer(*value)),
        Literal::Float(value) => Expr::of(*value),
        Literal::String(value) => Expr::of(value.as_str()),
    }
}

fn membership(needle: Expr, list: Vec<Expr>) -> Expr {
    let constant = |member: &Expr| if let Expr::Constant(value) = member { value.clone() } else { None };
    match list.iter().map(constant).collect::<Option<Vec<_>>>() {
        Some(values) if values.len() >= SHORTEST_HASHED_LIST => {
            Expr::InConstants(Box::new(needle), Box::new(ConstantSet::new(values)))
        }
        _ => Expr::In(Box::new(needle), list),
    }
}

/// Turns `x = 1 OR x = 2 OR ...`, which SDKs generate at great length, into an `IN`.
fn logical(connective: Connective, operands: Vec<Expr>) -> Expr {
    let tested = |operand: &Expr| match operand {
        Expr::Binary(Binary::Compare(Comparison::Equal), subject, value) if value.is_constant() => subject.path(),
        _ => None,
    };
    let path = tested(&operands[0]).filter(|_| connective == Connective::Or);
    if path.is_none() || operands.iter().any(|operand| tested(operand) != path) {
        return Expr::Logical(connective, operands);
    }
    let sides = operands.into_iter().filter_map(|operand| match operand {
        Expr::Binary(_, subject, value) => Some((*subject, *value)),
        _ => None,
    });
    let (mut subjects, values): (Vec<_>, Vec<_>) = sides.unzip();
    membership(subjects.swap_remove(0), values)
}

impl<'q> Compiler<'q> {
    pub(super) fn expression(&mut self, value: &'q ast::Expr) -> Checked<Expr> {
        if let Some(part) = self.part_of_group(value) {
            return Ok(part);
        }
        let compiled = match &value.kind {
            Kind::Literal(value) => Ok(literal(value)),
            Kind::Parameter(name) => Ok(Expr::Constant(self.parameters.get(name).cloned())),
            Kind::Name(name) | Kind::Placeholder(name) => self.resolve(name, value),
            Kind::Member(..) | Kind::Index(..) => self.access(value),
            Kind::Array(elements) => self.expressions(elements).map(Expr::Array),
            Kind::Object(fields) => self.object(fields.iter().map(|(name, field)| (name.clone(), field))),
            Kind::Logical(connective, operands) => self.expressions(operands).map(|all| logical(*connective, all)),
            Kind::Call(name, arguments) => self.call(name, arguments, value),
            Kind::UserCall(name, arguments) => self.expressions(arguments).map(|all| Expr::UserCall(name.clone(), all)),
            Kind::Subquery(quantifier, select) => {
                self.block(select, Level::Correlated).map(|block| Expr::Subquery(*quantifier, Box::new(block)))
            }
            Kind::Unary(operator, operand) => self.boxed(operand).map(|operand| Expr::Unary(*operator, operand)),
            Kind::Binary(operator, left, right) => self.binary(*operator, left, right),
            Kind::Conditional(operands) => self.three(operands).map(Expr::Conditional),
            Kind::Between { negated, operands } => {
                self.three(operands).map(|all| negated_if(*negated, Expr::Between(all)))
            }
            Kind::In { negated, needle, list } => self.among(needle, list).map(|test| negated_if(*negated, test)),
            Kind::Like { negated, text, pattern, escape } => {
                self.like(text, pattern, escape.as_deref()).map(|test| negated_if(*negated, test))
            }
        };
        let compiled = folded(compiled?);
        self.grow(own_size_bytes(&compiled), value.span)?;
        Ok(compiled)
    }

    pub(super) fn expressions(&mut self, values: &'q [ast::Expr]) -> Checked<Vec<Expr>> {
        values.iter().map(|value| self.expression(value)).collect()
    }

    fn boxed(&mut self, value: &'q ast::Expr) -> Checked<Box<Expr>> {
        self.expression(value).map(Box::new)
    }

    fn three(&mut self, [a, b, c]: &'q [ast::Expr; 3]) -> Checked<Box<[Expr; 3]>> {
        Ok(Box::new([self.expression(a)?, self.expression(b)?, self.expression(c)?]))
    }

    /// A constant goes to the right of a comparison, so that later passes look in one place.
    fn binary(&mut self, operator: Binary, left: &'q ast::Expr, right: &'q ast::Expr) -> Checked<Expr> {
        let (left, right) = (self.boxed(left)?, self.boxed(right)?);
        Ok(match operator {
            Binary::Compare(test) if left.is_constant() => Expr::Binary(Binary::Compare(test.mirrored()), right, left),
            _ => Expr::Binary(operator, left, right),
        })
    }

    fn among(&mut self, needle: &'q ast::Expr, list: &'q [ast::Expr]) -> Checked<Expr> {
        Ok(membership(self.expression(needle)?, self.expressions(list)?))
    }

    fn like(&mut self, text: &'q ast::Expr, pattern: &'q ast::Expr, escape: Option<&str>) -> Checked<Expr> {
        let arguments = vec![self.expression(text)?, self.expression(pattern)?, Expr::of(escape.unwrap_or_default())];
        self.bind(&patterns::LIKE, arguments, pattern)
    }

    pub(super) fn object(&mut self, fields: impl Iterator<Item = (String, &'q ast::Expr)>) -> Checked<Expr> {
        let mut names = HashSet::default();
        let field = |(name, value): (String, &'q ast::Expr)| {
            if !names.insert(name.clone()) {
                let message = format!("Object creation error, property name '{name}' specified more than once.");
                return Err(Diagnostic::new("SC2002", value.span, message));
            }
            Ok((name.into(), self.expression(value)?))
        };
        fields.map(field).collect::<Checked<_>>().map(Expr::Object)
    }

    /// Finds a key or aggregate of an enclosing group, unless a nearer source has taken one of the names in it.
    fn part_of_group(&self, value: &ast::Expr) -> Option<Expr> {
        for (position, named) in self.names.iter().enumerate().rev() {
            let Named::Group { keys, aggregates, variable, .. } = named else { continue };
            let nearer = &self.names[position + 1..];
            let is_shadowed = |part: &ast::Expr| matches!(&part.kind, Kind::Name(used) if nearer.iter().any(|named| named.declares(used)));
            if let Some(part) = keys.iter().chain(aggregates.iter().copied()).position(|part| part == value)
                && !value.any(&is_shadowed)
            {
                return Some(Expr::Grouped { variable: *variable, part });
            }
        }
        None
    }

    fn resolve(&self, name: &str, at: &ast::Expr) -> Checked<Expr> {
        match self.names.iter().rev().find(|named| named.declares(name)) {
            Some(Named::Source { meaning, .. }) => Ok(meaning.expression()),
            Some(Named::Group { .. }) => Err(not_grouped(at)),
            None => Err(Diagnostic::new("SC2001", at.span, format!("Identifier '{name}' could not be resolved."))),
        }
    }

    fn access(&mut self, value: &'q ast::Expr) -> Checked<Expr> {
        let (base, index) = match &value.kind {
            Kind::Member(base, name) => (base, Expr::of(name.as_str())),
            Kind::Index(base, index) => (base, self.expression(index)?),
            _ => return self.expression(value),
        };
        let widened = |error: Diagnostic| {
            if error.code == NOT_GROUPED && value.path_root().is_some() { not_grouped(value) } else { error }
        };
        Ok(match (self.expression(base).map_err(widened)?, index.constant().and_then(|index| index.as_str())) {
            (Expr::Document, Some(name)) => self.property(name)?,
            (Expr::Field(mut path), Some(name)) => {
                path.0.push(name.to_owned());
                Expr::Field(path)
            }
            (base, _) => Expr::Index(Box::new(base), Box::new(index)),
        })
    }

    /// A top-level property of the document.
    fn property(&mut self, name: &str) -> Checked<Expr> {
        if !self.dialect.reads_items {
            return Ok(Expr::Field(Path::field(name)));
        }
        if let Some((source, definition)) = self.dialect.computed.get(name).filter(|_| self.expands_computed) {
            let names = vec![Named::Source { name: source, meaning: Meaning::Document }];
            let mut compiler = Compiler { names, expands_computed: false, ..*self };
            let definition = compiler.boxed(definition)?;
            self.size_bytes = compiler.size_bytes;
            return Ok(Expr::Computed(name.into(), definition));
        }
        Ok(match NAMING.store(name).map(|stored| Path::field(&stored)) {
            Some(path) if path.is_id() => Expr::Id,
            Some(path) => Expr::Field(path),
            None => SystemField::named(name).map_or(Expr::Constant(None), Expr::System),
        })
    }

    fn call(&mut self, name: &str, arguments: &'q [ast::Expr], at: &ast::Expr) -> Checked<Expr> {
        let refuse = |code, message: String| Err(Diagnostic::new(code, at.span, message));
        let wrong_count =
            |count: String| refuse("SC2050", format!("The {name} function requires {count} argument(s)."));
        if let Some(function) = Function::named(name) {
            return match (*function.arity.start(), *function.arity.end()) {
                _ if function.arity.contains(&arguments.len()) => {
                    self.expressions(arguments).and_then(|arguments| self.bind(function, arguments, at))
                }
                (least, usize::MAX) => wrong_count(format!("at least {least}")),
                (least, most) if least == most => wrong_count(least.to_string()),
                (least, most) => wrong_count(format!("{least} to {most}")),
            };
        }
        match (name.to_ascii_uppercase().as_str(), arguments) {
            ("IIF", _) => arguments
                .try_into()
                .map_or_else(|_| wrong_count("3".into()), |all| self.three(all).map(Expr::Conditional)),
            ("DOCUMENTID", [document]) => match self.expression(document)? {
                Expr::Document => Ok(Expr::DocumentNumber),
                _ => Ok(Expr::Constant(None)),
            },
            (RID_FUNCTION, []) => Ok(Expr::System(SystemField::Rid)),
            ("DOCUMENTID", _) => wrong_count("1".into()),
            ("FULLTEXTSCORE" | "RRF", _) => {
                refuse("SC2240", format!("The {name} function is only allowed in the ORDER BY RANK clause."))
            }
            _ if aggregate_call(at).is_some() => {
                refuse("SC2100", "An aggregate may appear only in the select list.".into())
            }
            _ => {
                let span = Span { end: at.span.start + name.len(), ..at.span };
                Err(Diagnostic::new("SC2005", span, format!("'{name}' is not a recognized built-in function name.")))
            }
        }
    }

    fn bind(&self, function: &Function, arguments: Vec<Expr>, at: &ast::Expr) -> Checked<Expr> {
        match function.prepare(Site { arguments: &arguments, dialect: self.dialect }) {
            Ok(routine) => Ok(Expr::Call { name: function.name, routine, arguments }),
            Err(message) => Err(Diagnostic::new("SC2051", at.span, message)),
        }
    }
}

const NOT_GROUPED: &str = "SC2102";

fn not_grouped(reference: &ast::Expr) -> Diagnostic {
    let message = format!(
        "Property reference '{reference}' is invalid in the select list because it is not contained in either an \
         aggregate function or the GROUP BY clause."
    );
    Diagnostic::new(NOT_GROUPED, reference.span, message)
}

impl Named<'_> {
    fn declares(&self, wanted: &str) -> bool {
        match self {
            Named::Source { name, .. } => *name == wanted,
            Named::Group { sources, .. } => sources.contains(&wanted),
        }
    }
}
