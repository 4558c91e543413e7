//! Turns steps into operators, and their arguments into what the operators evaluate.

use std::rc::Rc;

use super::Step;
use super::optimize::{optimize, unroll};
use super::settings::Settings;
use super::step::{is_barrier, prefix_form, structure};
use crate::error::{Error, Result};
use crate::language::steps;
use crate::language::traversal::{BoxedOperator, By, Context, Operand, Pipeline, Random, Ring, operators, with_stack};
use crate::object::{Bytecode, Family, Instruction, Object, Predicate, Text};

pub struct Builder<'b, 'a, 'g> {
    pub cx: &'b mut Context<'a, 'g>,
    pub settings: &'b Settings,
    pub place: Place,
}

/// Where in a traversal the steps being built stand.
#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Anywhere inside a `repeat`.
    pub is_inside_loop: bool,
    /// Fed round after round by a `repeat`, without being reset in between.
    pub runs_in_rounds: bool,
    /// Inside a filter that a strategy added.
    pub is_exempt: bool,
}

impl<'b, 'a, 'g> Builder<'b, 'a, 'g> {
    pub(super) fn new(cx: &'b mut Context<'a, 'g>, settings: &'b Settings) -> Result<Self> {
        let mut builder = Builder { cx, settings, place: Place { is_exempt: true, ..Place::default() } };
        if let Some(criterion) = &settings.strategies.vertex_properties {
            builder.cx.property_filter = Some(builder.child(criterion)?);
        }
        builder.place = Place::default();
        Ok(builder)
    }

    /// The steps of the whole traversal. An infix connective does not take in the step that starts it.
    pub(super) fn root_steps(&mut self, instructions: &[Instruction]) -> Result<Vec<Step>> {
        let start_length = 1 + instructions[1..].iter().take_while(|next| next.name == "as").count();
        self.steps_after(instructions, start_length)
    }

    /// The steps of a child traversal, ready to be built.
    pub fn steps(&mut self, traversal: &Object) -> Result<Vec<Step>> {
        self.steps_after(&bytecode_of(traversal)?.steps, 0)
    }

    fn steps_after(&mut self, instructions: &[Instruction], start_length: usize) -> Result<Vec<Step>> {
        let (start, rest) = instructions.split_at(start_length);
        let steps = match prefix_form(rest).filter(|_| self.settings.strategies.has_connectives) {
            Some(connective) => structure(&[start, &[connective]].concat())?,
            None => structure(instructions)?,
        };
        let mut steps = unroll(steps)?;
        if !self.place.is_exempt {
            steps = self.settings.strategies.apply(steps)?;
        }
        Ok(optimize(steps, self.settings, self.cx.tracks_paths))
    }

    pub fn pipeline(&mut self, steps: &[Step]) -> Result<Pipeline> {
        let mut operators = Vec::with_capacity(steps.len());
        steps.iter().try_for_each(|step| self.add_operators(step, &mut operators))?;
        Ok(Pipeline::new(operators))
    }

    pub(super) fn add_operators(&mut self, step: &Step, operators: &mut Vec<BoxedOperator>) -> Result<()> {
        self.cx.tick(1)?;
        let spec = steps::find(&step.name).ok_or_else(|| steps::unknown(&step.name))?;
        let place = Place { is_exempt: self.place.is_exempt || step.is_exempt, ..self.place };
        operators.push(self.within(place, |builder| (spec.build)(builder, step))?);
        if !step.labels.is_empty() {
            operators.push(mark(&step.labels)?);
        }
        Ok(())
    }

    pub fn within<T>(&mut self, place: Place, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.place, place);
        let built = with_stack(|| build(self));
        self.place = outer;
        built
    }

    /// A child traversal that starts afresh for each traverser.
    pub fn child(&mut self, traversal: &Object) -> Result<Pipeline> {
        let steps = self.steps(traversal)?;
        self.child_of_steps(&steps)
    }

    pub fn child_of_steps(&mut self, steps: &[Step]) -> Result<Pipeline> {
        self.within(Place { runs_in_rounds: false, ..self.place }, |builder| builder.pipeline(steps))
    }

    pub fn children(&mut self, traversals: &[Object]) -> Result<Vec<Pipeline>> {
        traversals.iter().map(|traversal| self.child(traversal)).collect()
    }

    /// A child traversal that traversers stream through, as in `union` and `repeat`.
    pub fn branch(&mut self, traversal: &Object) -> Result<Pipeline> {
        let steps = self.steps(traversal)?;
        self.pipeline(&steps)
    }

    /// Whether a branch has to be given all its input before it is asked for any output.
    pub fn has_barrier(traversal: &Object) -> bool {
        traversal.any_step(&|step| is_barrier(&step.name, &step.args))
    }

    pub fn constant(&mut self, value: &Object) -> Result<Object> {
        self.cx.graph.attach(value)
    }

    pub fn operand(&mut self, arg: &Object) -> Result<Operand> {
        match arg {
            Object::Traversal(bytecode) if !bytecode.steps.is_empty() || bytecode.sources.is_empty() => {
                self.child(arg).map(Operand::Traversal)
            }
            _ => self.constant(arg).map(Operand::Constant),
        }
    }

    /// A predicate, or a value that stands for being equal to it.
    pub fn predicate(&mut self, arg: &Object) -> Result<Predicate> {
        match arg {
            Object::Predicate(predicate) => predicate.map_operands(&mut |operand, _| self.constant(operand)),
            Object::Traversal(_) => {
                Err(Error::invalid("A traversal cannot stand where a value or predicate is needed"))
            }
            value => self.constant(value).map(Predicate::eq),
        }
    }

    /// The meaning of `by(args)`.
    pub fn by(&mut self, step: &Step, args: &[Object]) -> Result<By> {
        let by = match args {
            [] => return Ok(By::Identity),
            [Object::String(key)] => By::Key(key.clone()),
            [Object::Token(token)] if matches!(token.family(), Family::T | Family::Column) => By::Token(*token),
            [traversal @ Object::Traversal(_)] => By::Traversal(self.child(traversal)?),
            _ => return Err(step.unfit_call("by", args)),
        };
        Ok(if self.settings.strategies.is_productive { By::OrNull(Box::new(by)) } else { by })
    }

    /// The `by()` of a step that takes one at most.
    pub fn only_by(&mut self, step: &Step) -> Result<By> {
        let mut all = step.modulators("by");
        let first = all.next().unwrap_or_default();
        if all.next().is_some() {
            let (initial, rest) = step.name.split_at(1);
            return Err(Error::invalid(format!(
                "{}{rest} step can only have one by modulator",
                initial.to_uppercase()
            )));
        }
        self.by(step, first)
    }

    pub fn ring(&mut self, step: &Step) -> Result<Ring> {
        step.modulators("by").map(|args| self.by(step, args)).collect::<Result<_>>().map(Ring::new)
    }

    pub fn random(&self) -> Random {
        Random::new(self.settings.strategies.seed)
    }
}

fn bytecode_of(traversal: &Object) -> Result<&Bytecode> {
    traversal.as_traversal().ok_or_else(|| {
        Error::invalid(format!(
            "A traversal is needed here, not the {} {:.40}",
            traversal.type_name(),
            traversal.to_string()
        ))
    })
}

/// What `as()` does.
fn mark(labels: &[Text]) -> Result<BoxedOperator> {
    let labels: Vec<Rc<str>> = labels.iter().map(|label| Rc::from(label.as_str())).collect();
    operators::filter(move |traverser, _| {
        for label in labels.iter().filter(|_| !traverser.is_origin) {
            traverser.history.push(Some(label.clone()), traverser.object.clone());
        }
        Ok(true)
    })
}
