//! From bytecode to results.
//!
//! 1. [`settings`] reads the source instructions: sacks, side effects and strategies.
//! 2. [`step`] gives each step its labels and modulators, and turns infix `and()` and `or()` into steps.
//! 3. [`strategies`] adds the filters and checks that the user's strategies ask for.
//! 4. [`optimize`] rewrites for speed, and leaves hints about what follows a step.
//! 5. The [`Builder`] has each step make its operator, and comes back here for each child traversal.

mod builder;
mod optimize;
mod profile;
mod settings;
mod step;
mod strategies;

pub(super) use builder::{Builder, Place};
pub(super) use step::{Hint, HopMode, Step, prefix_form};

use super::Dialect;
use super::steps::{self, Traits};
use super::traversal::{Context, Traverser, counted};
use crate::error::Result;
use crate::graph::Graph;
use crate::object::{Bytecode, Instruction, Object};
use settings::Settings;

/// Takes a result and its bulk, and says whether it wants more. The result may hold handles.
pub type Sink<'a> = dyn FnMut(Object, u64, &mut Graph) -> Result<bool> + 'a;

/// Whether a step of this name changes the graph.
pub fn is_write(name: &str) -> bool {
    steps::traits(name).contains(Traits::WRITES)
}

pub fn writes(bytecode: &Bytecode) -> bool {
    bytecode.any_step(&|step| is_write(&step.name))
}

pub fn is_step(name: &str) -> bool {
    steps::find(name).is_some() || step::is_modulator(name) || profile::is_report(name)
}

/// Runs a traversal until it ends or `sink` has had enough.
pub fn run(bytecode: &Bytecode, graph: &mut Graph, dialect: Dialect, sink: &mut Sink) -> Result<()> {
    let (report, instructions) = profile::split_report(&bytecode.steps);
    if instructions.is_empty() {
        return Ok(());
    }
    let cx = &mut Context::new(graph, dialect);
    cx.tracks_paths = bytecode.any_step(&|step: &Instruction| steps::traits(&step.name).contains(Traits::READS_PATH));
    let settings = Settings::read(bytecode, cx)?;
    let mut builder = Builder::new(cx, &settings)?;
    let steps = builder.root_steps(instructions)?;
    if let Some(report) = report {
        let report = profile::report(report, bytecode, &steps, &mut builder)?;
        return sink(report, 1, cx.graph).map(drop);
    }
    let mut pipeline = builder.pipeline(&steps)?;
    pipeline.feed(origin(cx));
    while let Some(traverser) = pipeline.next(cx)? {
        if !traverser.is_origin && !sink(traverser.object, counted(traverser.bulk)?, cx.graph)? {
            break;
        }
    }
    Ok(())
}

fn origin(cx: &Context) -> Traverser {
    Traverser { is_origin: true, ..cx.traverser(Object::Null) }
}
