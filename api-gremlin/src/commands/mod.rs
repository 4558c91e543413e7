//! What the server does with a request.

pub mod delivery;
pub mod evaluation;
pub mod job;
pub mod session;
