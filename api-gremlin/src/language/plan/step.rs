//! A step together with the instructions that modify it.

use std::fmt;

use crate::error::{Error, Result};
use crate::language::steps::{self, Traits};
use crate::object::{Bytecode, Family, Instruction, Object, Text, Token};

#[derive(Clone, Debug, Default)]
pub struct Step {
    pub name: Text,
    pub args: Vec<Object>,
    /// From `as()`.
    pub labels: Vec<Text>,
    /// `by()`, `option()`, `until()` and the like, in order. A `repeat` also lists itself here, since it matters
    /// whether `until` and `emit` come before or after it.
    pub modulators: Vec<Instruction>,
    pub hint: Hint,
    /// Added by a strategy, and so not subject to any.
    pub is_exempt: bool,
}

/// What the optimizer knows of the steps around one.
#[derive(Clone, Debug, Default)]
pub enum Hint {
    #[default]
    None,
    Search {
        /// The `has` steps that filter what the search finds.
        filters: Vec<Step>,
        /// The property keys that the step after them reads, unless it needs whole elements.
        keys: Option<Vec<Text>>,
        at_most: Option<u64>,
    },
    Hop(HopMode),
    /// The hop before this `dedup()` gives each vertex once.
    AlreadyDistinct,
    /// No more than this many traversers are taken.
    AtMost(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HopMode {
    /// One traverser for each edge.
    Each,
    /// Arrivals at one vertex may be merged.
    Merge,
    /// Only the first arrival at each vertex matters.
    Distinct,
    /// Only the number of arrivals matters.
    Count,
}

impl Step {
    pub fn new(name: &str, args: impl Into<Vec<Object>>) -> Step {
        Step { name: name.into(), args: args.into(), ..Step::default() }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name == name
    }

    /// Whether it has this name and nothing else.
    pub fn is_bare(&self, name: &str) -> bool {
        self.is(name) && self.args.is_empty() && self.modulators.is_empty()
    }

    /// Whether it needs to see other traversers before it can deal with one.
    pub fn is_barrier(&self) -> bool {
        is_barrier(&self.name, &self.args)
    }

    /// The arguments of each modulator of this name.
    pub fn modulators<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [Object]> {
        self.modulators
            .iter()
            .filter(move |modulator| modulator.name == name)
            .map(|modulator| modulator.args.as_slice())
    }

    /// Whether the scope is `local`, and the arguments after the scope.
    pub fn scoped_args(&self) -> (bool, &[Object]) {
        match self.args.as_slice() {
            [Object::Token(scope), rest @ ..] if scope.family() == Family::Scope => (*scope == Token::Local, rest),
            all => (false, all),
        }
    }

    /// Reads arguments that are all names. Null is a name that nothing has.
    pub fn names(&self, args: &[Object]) -> Result<Vec<Text>> {
        let name = |arg: &Object| match arg {
            Object::String(name) => Ok(name.clone()),
            Object::Null => Ok(Text::default()),
            _ => Err(self.unfit()),
        };
        match args {
            [Object::List(list)] => list.iter().map(name).collect(),
            _ => args.iter().map(name).collect(),
        }
    }

    pub fn expect_no_args(&self) -> Result<()> {
        if self.args.is_empty() { Ok(()) } else { Err(self.unfit()) }
    }

    /// The error for arguments that fit no form of the step.
    pub fn unfit(&self) -> Error {
        self.unfit_call(&self.name, &self.args)
    }

    /// The same for one of its modulators.
    pub fn unfit_call(&self, name: &str, args: &[Object]) -> Error {
        let described: Vec<_> = args.iter().map(|arg| format!("{} {:.40}", arg.type_name(), arg.to_string())).collect();
        let place = if self.is(name) { String::new() } else { format!(" after {}()", self.name) };
        Error::invalid(format!("The step {name}(){place} cannot take the arguments ({})", described.join(", ")))
    }

    fn has_modulator(&self, names: &[&str]) -> bool {
        self.modulators.iter().any(|modulator| names.contains(&modulator.name.as_str()))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Instruction::new(&self.name, self.args.clone()).fmt(f)?;
        self.modulators.iter().try_for_each(|modulator| write!(f, ".{modulator}"))
    }
}

pub fn is_barrier(name: &str, args: &[Object]) -> bool {
    steps::traits(name).contains(Traits::BARRIER) && args.first() != Some(&Object::Token(Token::Local))
}

pub fn is_modulator(name: &str) -> bool {
    matches!(name, "as" | "by" | "option" | "from" | "with" | "until" | "times" | "emit")
}

/// Groups instructions into steps.
pub fn structure(instructions: &[Instruction]) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = Vec::with_capacity(instructions.len());
    for instruction in instructions {
        let Instruction { name, args } = instruction;
        let walks = matches!(args.first(), Some(Object::Token(token)) if token.family() == Family::Direction);
        match name.as_str() {
            "as" => add_labels(&mut steps, instruction)?,
            "repeat" | "until" | "times" | "emit" => add_to_loop(&mut steps, instruction),
            "property" => add_property(&mut steps, instruction),
            "to" if !walks => add_modulator(&mut steps, instruction)?,
            _ if is_modulator(name) => add_modulator(&mut steps, instruction)?,
            _ => steps.push(Step::new(name, args.clone())),
        }
    }
    Ok(steps)
}

fn add_labels(steps: &mut Vec<Step>, instruction: &Instruction) -> Result<()> {
    let call = Step::new("as", instruction.args.clone());
    let labels = call.names(&call.args)?;
    match steps.last_mut() {
        _ if labels.is_empty() => return Err(call.unfit()),
        Some(last) => last.labels.extend(labels),
        None => steps.push(Step { labels, ..Step::new("identity", []) }),
    }
    Ok(())
}

fn add_modulator(steps: &mut [Step], instruction: &Instruction) -> Result<()> {
    let name = instruction.name.as_str();
    let Some(last) = steps.last_mut() else {
        return Err(Error::invalid(format!("{name}() has no step before it to modulate")));
    };
    // `with` passes options to a provider, and TinkerPop has every step accept it.
    if name != "with" && steps::find(&last.name).is_some_and(|spec| !spec.modulators.contains(&name)) {
        return Err(Error::invalid(format!("The step {}() does not take a {name}() modulator", last.name)));
    }
    last.modulators.push(instruction.clone());
    Ok(())
}

/// Joins the open loop, unless that already has such a part.
fn add_to_loop(steps: &mut Vec<Step>, instruction: &Instruction) {
    let rivals: &[&str] = match instruction.name.as_str() {
        "until" | "times" => &["until", "times"],
        other => &[other],
    };
    match steps.last_mut() {
        Some(last) if last.is("repeat") && !last.has_modulator(rivals) => last.modulators.push(instruction.clone()),
        _ => steps.push(Step { modulators: vec![instruction.clone()], ..Step::new("repeat", []) }),
    }
}

/// How many unfolded `property()` steps a later one may be moved ahead of.
const MAX_PROPERTIES_PASSED: usize = 256;

/// Folds `property()` into the step that adds the element, or into the `property()` before it, so that an item is
/// written once, and a new one has its id and partition key from the start.
fn add_property(steps: &mut Vec<Step>, instruction: &Instruction) {
    let is_constant = |args: &[Object]| !args.iter().any(|arg| arg.any_step(&|_| true));
    let has_cardinality =
        matches!(instruction.args.first(), Some(Object::Token(t)) if t.family() == Family::Cardinality);
    let is_plain = !has_cardinality && instruction.args.len() <= 2;
    let last = steps.len().saturating_sub(1);
    let host = match (0..steps.len()).rev().take(MAX_PROPERTIES_PASSED).find(|at| !steps[*at].is("property")) {
        Some(at) if steps[at].is("addE") || (steps[at].is("addV") && is_plain) => Some(at),
        _ if !is_constant(&instruction.args) => None,
        _ => {
            steps.last().filter(|step| step.is("addV") || (step.is("property") && step.labels.is_empty())).map(|_| last)
        }
    };
    match host {
        Some(at) => steps[at].modulators.push(instruction.clone()),
        None => steps.push(Step::new("property", instruction.args.clone())),
    }
}

/// Turns `a.and().b.or().c` into `or(and(a, b), c)`. `None` if there is no infix connective.
pub fn prefix_form(instructions: &[Instruction]) -> Option<Instruction> {
    ["or", "and"].into_iter().find_map(|connective| {
        let is_infix = |instruction: &Instruction| instruction.name == connective && instruction.args.is_empty();
        instructions.iter().any(is_infix).then(|| {
            let parts: Vec<Object> =
                instructions.split(is_infix).map(|part| Bytecode::anonymous(part).into()).collect();
            Instruction::new(connective, parts)
        })
    })
}
