//! Gremlin itself. A [`script`] evaluates to bytecode, which is also what drivers send. [`plan`] turns bytecode into
//! a pipeline of operators, one or more for each of the [`steps`], and [`traversal`] is the machine that they run on.

pub mod plan;
pub mod script;
mod steps;
mod traversal;

pub use traversal::Held;

use crate::object::Token;

/// Whose rules hold where Azure Cosmos DB and TinkerPop disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    TinkerPop,
    Cosmos,
}

impl Dialect {
    /// In Cosmos DB, the property keys `id` and `label` mean the element's id and label.
    fn token_for_key(self, key: &str) -> Option<Token> {
        match (self, key) {
            (Dialect::Cosmos, "id") => Some(Token::Id),
            (Dialect::Cosmos, "label") => Some(Token::Label),
            _ => None,
        }
    }
}
