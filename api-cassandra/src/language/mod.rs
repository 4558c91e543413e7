//! CQL: text becomes an [`ast::Statement`], and that is checked against the catalog into a [`plan::Plan`].

pub mod ast;
pub mod check;
pub mod display;
pub mod expression;
pub mod functions;
pub mod json;
mod lexer;
pub mod parser;
pub mod plan;
pub mod temporal;
pub mod text;
pub mod types;
