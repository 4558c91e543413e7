//! The query language, free of I/O.
//!
//! Text becomes an [`ast`], which [`compile`] checks and turns into a [`program`] that [`evaluate`] runs on one item at
//! a time. [`condition`] tells the core which items are worth reading, and [`plan`] tells an SDK how to merge the
//! answers of several ranges. `undefined` is `None` throughout.

pub mod aggregate;
pub mod ast;
pub mod block;
pub mod compare;
pub mod compile;
pub mod condition;
pub mod diagnostic;
pub mod evaluate;
pub mod functions;
mod lexer;
mod operators;
pub mod parser;
pub mod plan;
mod print;
pub mod program;
pub mod rank;
mod reads;
pub mod routing;
pub mod terms;
#[cfg(test)]
mod tests;
