//! The store under every Orrery API.

mod bytes;
pub mod identity;
pub mod partition;
pub mod schema;
pub mod value;
