//! SQL: `parse` gives sqlparser's tree, `check` resolves its names and types into a `plan`, and a plan's `expression`s
//! call the `functions`. Whatever the tree holds that `check` does not implement is refused by name.

pub mod check;
mod copy_options;
pub mod expression;
pub mod functions;
pub mod parse;
pub mod plan;
mod spelling;
