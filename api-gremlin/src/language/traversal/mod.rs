//! The machine that runs a traversal.
//!
//! A [`Pipeline`] is a row of operators. Asking it for a result asks the last operator, which pulls from the one
//! before it, and so on, so nothing is computed beyond what `limit` or the client takes. Running dry is not final:
//! `repeat` and `union` feed a child pipeline again and go on pulling.

mod accumulator;
mod context;
mod history;
mod memory;
mod modulator;
pub mod operators;
mod pipeline;
mod random;
mod side_effect;
mod traverser;

pub use accumulator::{Accumulator, Grouping, combine};
pub use context::Context;
pub use history::History;
pub use memory::Held;
pub use modulator::{By, Operand, Ring};
pub use pipeline::{BoxedOperator, Operator, Pipeline, Upstream, with_stack};
pub use random::Random;
pub use side_effect::SideEffect;
pub use traverser::{Batch, LoopFrame, Queue, Traverser, counted};
