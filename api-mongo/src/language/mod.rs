//! MongoDB's query language: filters, updates, projections and expressions. Nothing here reads the store.

pub mod accumulator;
pub mod arguments;
pub mod collation;
pub mod context;
pub mod decimal;
pub mod document;
pub mod expression;
pub mod filter;
pub mod geo;
pub mod number;
mod order;
pub mod path;
pub mod projection;
pub mod regex;
pub mod sort;
pub mod stage;
pub mod text;
pub mod types;
pub mod update;
