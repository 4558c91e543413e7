//! Between Gremlin's values and elements and the core's values and items.

mod document;
mod value;

pub use document::*;
pub use value::{from_stored, to_stored};
