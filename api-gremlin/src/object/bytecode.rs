//! A traversal as the user wrote it. Drivers send this form, and scripts evaluate to it.

use super::{Extent, Map, Nested, Object, Text, Token};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytecode {
    /// Settings such as `withSack` and `withStrategies`.
    pub sources: Vec<Instruction>,
    pub steps: Vec<Instruction>,
    /// Whether a script began it with `g`, so that it can run, rather than with `__`.
    pub is_bound: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub name: Text,
    pub args: Vec<Object>,
}

impl Instruction {
    pub fn new(name: &str, args: impl Into<Vec<Object>>) -> Instruction {
        Instruction { name: name.into(), args: args.into() }
    }
}

/// Drivers send `Cardinality.set(value)` as a traversal with this one source instruction.
const CARDINALITY_VALUE: &str = "CardinalityValueTraversal";

impl Bytecode {
    pub fn anonymous(steps: impl Into<Vec<Instruction>>) -> Bytecode {
        Bytecode { steps: steps.into(), ..Bytecode::default() }
    }

    /// Whether `test` holds for any step, here or in a child traversal.
    pub fn any_step(&self, test: &dyn Fn(&Instruction) -> bool) -> bool {
        let inside = |instruction: &Instruction| instruction.args.iter().any(|arg| arg.any_step(test));
        self.steps.iter().any(|step| test(step) || inside(step)) || self.sources.iter().any(inside)
    }
}

impl From<Bytecode> for Object {
    fn from(bytecode: Bytecode) -> Self {
        let instructions = || bytecode.sources.iter().chain(&bytecode.steps);
        let mut extent = Extent::of(instructions().flat_map(|instruction| &instruction.args));
        extent.bytes = extent.bytes.saturating_add((instructions().count() * size_of::<Instruction>()) as u64);
        Object::Traversal(Nested::shared(extent, bytecode))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strategy {
    /// The class name without its package.
    pub name: Text,
    pub settings: Map,
}

impl Strategy {
    pub fn new(class: &str, settings: Map) -> Strategy {
        Strategy { name: class.rsplit('.').next().unwrap_or(class).into(), settings }
    }

    pub fn setting(&self, name: &str) -> Option<&Object> {
        self.settings.get(&Object::from(name)).filter(|value| !value.is_null())
    }
}

impl From<Strategy> for Object {
    fn from(strategy: Strategy) -> Self {
        Object::Strategy(Nested::shared(Extent::of(strategy.settings.values()), strategy))
    }
}

impl Object {
    /// Whether this is, or holds, a traversal with a step for which `test` holds.
    pub fn any_step(&self, test: &dyn Fn(&Instruction) -> bool) -> bool {
        match self {
            Object::Traversal(bytecode) => bytecode.any_step(test),
            Object::Map(map) => map.values().any(|value| value.any_step(test)),
            Object::List(list) => list.iter().any(|member| member.any_step(test)),
            Object::Strategy(strategy) => strategy.settings.values().any(|value| value.any_step(test)),
            _ => false,
        }
    }

    pub fn with_cardinality(self, cardinality: Token) -> Object {
        let sources = vec![Instruction::new(CARDINALITY_VALUE, [cardinality.into(), self])];
        Bytecode { sources, ..Bytecode::default() }.into()
    }

    /// Takes apart what [`Object::with_cardinality`] made. Any other value has no cardinality.
    pub fn split_cardinality(&self) -> (Option<Token>, &Object) {
        if let Some([source]) = self.as_traversal().map(|bytecode| bytecode.sources.as_slice())
            && source.name == CARDINALITY_VALUE
            && let [Object::Token(cardinality), value] = source.args.as_slice()
        {
            return (Some(*cardinality), value);
        }
        (None, self)
    }
}
