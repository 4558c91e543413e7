//! GraphSON: JSON in which a value may be wrapped as `{"@type": .., "@value": ..}`.
//!
//! Version 3 also wraps lists and maps, so that keys need not be strings. Without types, the shapes are those of
//! version 1, which are also Cosmos DB's. Requests mix all of these, so one reader takes them all.

mod read;
mod write;

pub use read::{read_args, read_header};
pub use write::Writer;
