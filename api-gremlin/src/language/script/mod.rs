//! Scripts: the Gremlin grammar, and as much Groovy as people type in the console.
//!
//! There are variables, operators, `if` and `for`, and the usual methods of traversals, elements and collections.
//! There are no closures, and no classes but Gremlin's own, so nothing in a script can reach the host.

mod interpreter;
mod lexer;
mod methods;
mod parser;
mod statics;
mod syntax;

pub use interpreter::{Interpreter, TransactionStep, Variables};
pub use syntax::Script;
