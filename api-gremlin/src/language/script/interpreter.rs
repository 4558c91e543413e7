//! Runs the statements of a script.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::statics;
use super::syntax::{Expression, Link, Script, Statement};
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::language::Dialect;
use crate::language::plan::{self, Sink};
use crate::language::traversal::{Held, combine};
use crate::object::number::Arithmetic;
use crate::object::{Bytecode, Instruction, Map, Object, Set, Text, Token, number};

pub type Variables = HashMap<Text, Object>;

/// What a script asked of its transaction. It is done when the script has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStep {
    Begin,
    Commit,
    Rollback,
}

pub struct Interpreter<'a, 'g> {
    pub(super) graph: &'a mut Graph<'g>,
    dialect: Dialect,
    /// The request's bindings and the session's variables.
    given: &'a Variables,
    /// The variables that the script has set.
    pub assigned: Variables,
    pub transaction_step: Option<TransactionStep>,
    held: Held,
}

/// What stands before a dot.
pub(super) enum Receiver {
    Value(Object),
    /// A traversal that is still being added to.
    Traversal(Bytecode),
    /// A class or a package.
    Namespace(Text),
}

impl<'a, 'g> Interpreter<'a, 'g> {
    pub fn new(graph: &'a mut Graph<'g>, dialect: Dialect, given: &'a Variables) -> Self {
        Interpreter {
            graph,
            dialect,
            given,
            assigned: Variables::default(),
            transaction_step: None,
            held: Held::default(),
        }
    }

    /// Gives `sink` the value of the last statement: the results of a traversal, the members of a collection, or
    /// the value itself.
    pub fn run(&mut self, script: &Script, sink: &mut Sink) -> Result<()> {
        match self.block(&script.statements)? {
            Object::Traversal(bytecode) if !bytecode.steps.is_empty() => {
                // `t = g.addV()` runs now, so `t` must not run again.
                if let Some(Statement::Assign(name, _)) = script.statements.last().filter(|_| plan::writes(&bytecode)) {
                    self.keep_results(name, Vec::new());
                }
                self.traverse(&bytecode, sink)
            }
            Object::Traversal(_) => sink("graphtraversalsource[orrery]".into(), 1, self.graph).map(drop),
            value => value.unfolded().iter().try_for_each(|member| sink(member.clone(), 1, self.graph).map(drop)),
        }
    }

    pub(super) fn traverse(&mut self, bytecode: &Bytecode, sink: &mut Sink) -> Result<()> {
        if !bytecode.is_bound {
            return Err(Error::invalid("An anonymous traversal cannot run by itself; begin it with g"));
        }
        if self.transaction_step == Some(TransactionStep::Rollback) {
            return Err(Error::invalid("No traversal can follow rollback() in the same script"));
        }
        plan::run(bytecode, self.graph, self.dialect, sink)
    }

    /// Up to `most` results of a traversal.
    pub(super) fn collect(&mut self, bytecode: &Bytecode, most: u64) -> Result<Vec<Object>> {
        let (mut results, mut held) = (Vec::new(), Held::default());
        self.traverse(bytecode, &mut |object, bulk, graph| {
            let copies = bulk.min(most - results.len() as u64);
            held.add(object.extent().bytes.saturating_mul(copies));
            graph.check_limits(1, Held::total_bytes())?;
            results.extend(std::iter::repeat_n(object, copies as usize));
            Ok((results.len() as u64) < most)
        })?;
        Ok(results)
    }

    fn block(&mut self, statements: &[Statement]) -> Result<Object> {
        let mut last = Object::Null;
        for statement in statements {
            // Groovy drops a traversal that nothing iterates, but Cosmos DB has no way to iterate one and runs them all.
            if let Some(bytecode) = last.as_traversal().filter(|_| self.dialect == Dialect::Cosmos) {
                self.traverse(bytecode, &mut |_, _, _| Ok(true))?;
            }
            last = self.statement(statement)?;
        }
        Ok(last)
    }

    fn statement(&mut self, statement: &Statement) -> Result<Object> {
        match statement {
            Statement::Expression(expression) => return self.evaluate(expression),
            Statement::Assign(name, value) => {
                return self.evaluate(value).inspect(|value| self.assign(name, value.clone()));
            }
            Statement::If(condition, then, otherwise) => {
                let branch = if is_true(&self.evaluate(condition)?) { then } else { otherwise };
                return self.block(branch);
            }
            Statement::For(name, source, body) => {
                let members = match self.evaluate(source)? {
                    Object::Traversal(bytecode) => self.collect(&bytecode, u64::MAX)?,
                    collection => collection.unfolded().into_owned(),
                };
                for member in members {
                    self.assign(name, member);
                    self.block(body)?;
                }
            }
            Statement::While(condition, body, update) => {
                while is_true(&self.evaluate(condition)?) {
                    self.block(body)?;
                    self.block(update)?;
                }
            }
        }
        Ok(Object::Null)
    }

    pub(super) fn assign(&mut self, name: &Text, value: Object) {
        self.held.add(value.extent().bytes);
        let replaced = self.assigned.insert(name.clone(), value);
        self.held.remove(replaced.map_or(0, |replaced| replaced.extent().bytes));
    }

    /// Makes a variable a traversal of what is left of its results, as an iterator would be.
    pub(super) fn keep_results(&mut self, name: &Text, left: Vec<Object>) {
        self.assign(
            name,
            Bytecode { is_bound: true, ..Bytecode::anonymous([Instruction::new("inject", left)]) }.into(),
        );
    }

    fn variable(&self, name: &str) -> Option<&Object> {
        self.assigned.get(name).or_else(|| self.given.get(name))
    }

    fn evaluate(&mut self, expression: &Expression) -> Result<Object> {
        let value = match expression {
            Expression::Literal(value) => value.clone(),
            Expression::Name(_) | Expression::Call(..) | Expression::Chain(..) => {
                self.receiver(expression)?.into_value()?
            }
            Expression::Template(parts) => {
                let parts = self.all(parts)?;
                parts.iter().try_fold(Object::from(""), |text, part| self.add(text, part))?
            }
            Expression::Placeholder(text) => self.variable(&text[1..]).cloned().unwrap_or_else(|| text.clone().into()),
            Expression::List(items) => self.all(items)?.into(),
            Expression::Set(items) => Set::from_iter(self.all(items)?).into(),
            Expression::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| Ok((self.evaluate(key)?, self.evaluate(value)?)));
                entries.collect::<Result<Map>>()?.into()
            }
            Expression::Not(operand) => Object::Bool(!is_true(&self.evaluate(operand)?)),
            Expression::Operations(first, rest) => {
                let first = self.evaluate(first)?;
                rest.iter().try_fold(first, |left, (operator, right)| self.operate(left, operator, right))?
            }
            Expression::Conditional(parts) => {
                let branch = if is_true(&self.evaluate(&parts[0])?) { &parts[1] } else { &parts[2] };
                self.evaluate(branch)?
            }
        };
        self.admit(value)
    }

    fn admit(&mut self, value: Object) -> Result<Object> {
        let extent = value.extent();
        extent.check_depth()?;
        self.graph.check_limits(1 + extent.bytes / 256, Held::total_bytes().saturating_add(extent.bytes))?;
        Ok(value)
    }

    fn all(&mut self, expressions: &[Expression]) -> Result<Vec<Object>> {
        let mut held = Held::default();
        expressions
            .iter()
            .map(|expression| self.evaluate(expression).inspect(|value| held.add(value.extent().bytes)))
            .collect()
    }

    fn receiver(&mut self, expression: &Expression) -> Result<Receiver> {
        match expression {
            Expression::Name(name) => match self.variable(name) {
                Some(value) => Ok(Receiver::Value(value.clone())),
                None => statics::name(name),
            },
            Expression::Call(name, args) => statics::function(name, self.all(args)?),
            Expression::Chain(head, links) => {
                let mut receiver = self.receiver(head)?;
                // A method called straight on a variable may use it up or change it.
                let mut variable = if let Expression::Name(name) = &**head { Some(name) } else { None };
                for link in links {
                    receiver = match self.follow(receiver, link, variable.take())? {
                        Receiver::Value(value) => Receiver::Value(self.admit(value)?),
                        other => other,
                    };
                }
                Ok(receiver)
            }
            _ => self.evaluate(expression).map(Receiver::Value),
        }
    }

    fn follow(&mut self, receiver: Receiver, link: &Link, variable: Option<&Text>) -> Result<Receiver> {
        match (receiver, link) {
            (Receiver::Namespace(namespace), Link::Member(name)) => statics::member(&namespace, name),
            (receiver, Link::Member(name)) => self.member(receiver.into_value()?, name).map(Receiver::Value),
            (receiver, Link::Index(index)) => {
                let index = self.evaluate(index)?;
                self.index(receiver.into_value()?, &index).map(Receiver::Value)
            }
            (receiver, Link::Method(name, args)) => {
                let args = self.all(args)?;
                let variable = variable.filter(|name| self.variable(name).is_some());
                self.call(receiver, Instruction { name: name.clone(), args }, variable)
            }
        }
    }

    fn operate(&mut self, left: Object, operator: &str, right: &Expression) -> Result<Object> {
        if (operator == "&&" && !is_true(&left)) || (operator == "||" && is_true(&left)) {
            return Ok(is_true(&left).into());
        }
        let right = self.evaluate(right)?;
        let ordered = |test: fn(Ordering) -> bool| Ok(left.compare(&right).is_some_and(test).into());
        let result = match operator {
            "&&" | "||" => Ok(is_true(&right).into()),
            "==" | "!=" => {
                Ok((self.graph.attach(&left)?.equals(&self.graph.attach(&right)?) == (operator == "==")).into())
            }
            "<" => ordered(Ordering::is_lt),
            "<=" => ordered(Ordering::is_le),
            ">" => ordered(Ordering::is_gt),
            ">=" => ordered(Ordering::is_ge),
            "+" => self.add(left, &right),
            "-" => Arithmetic::Subtract.apply(&left, &right),
            "*" => Arithmetic::Multiply.apply(&left, &right),
            "%" => Arithmetic::Remainder.apply(&left, &right),
            // Groovy's division of integers keeps the fraction.
            "/" if left.as_i64().and(right.as_i64()).is_some() => {
                Arithmetic::Divide.apply(&number::cast(&left, Token::BigDecimalType)?, &right)
            }
            "/" => Arithmetic::Divide.apply(&left, &right),
            _ => self.range(&left, &right, operator == ".."),
        };
        self.admit(result?)
    }

    fn add(&mut self, left: Object, right: &Object) -> Result<Object> {
        match (&left, right) {
            (Object::List(_) | Object::Set(_) | Object::Map(_), _) => combine(Token::AddAll, left, right),
            (Object::String(_), _) | (_, Object::String(_)) => {
                Ok(format!("{}{}", self.graph.detach(&left, false)?, self.graph.detach(right, false)?).into())
            }
            _ => Arithmetic::Add.apply(&left, right),
        }
    }

    fn range(&mut self, first: &Object, last: &Object, includes_last: bool) -> Result<Object> {
        let (first, last) =
            first.as_i64().zip(last.as_i64()).ok_or_else(|| Error::runtime("A range needs whole numbers"))?;
        let count = first.abs_diff(last).saturating_add(includes_last.into());
        self.graph.check_limits(1, count.saturating_mul(size_of::<Object>() as u64))?;
        let direction = if last < first { -1 } else { 1 };
        Ok((0..count as i64).map(|offset| number::integer(first + direction * offset, 32)).collect())
    }
}

impl Receiver {
    pub(super) fn into_value(self) -> Result<Object> {
        match self {
            Receiver::Value(value) => Ok(value),
            Receiver::Traversal(bytecode) => Ok(bytecode.into()),
            Receiver::Namespace(name) => statics::namespace_value(&name),
        }
    }
}

/// Groovy's truth.
fn is_true(value: &Object) -> bool {
    match value {
        Object::Null => false,
        Object::Bool(flag) => *flag,
        Object::String(text) => !text.is_empty(),
        _ => value.size() > 0 && value.as_f64() != Some(0.0),
    }
}
