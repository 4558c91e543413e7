//! What the server does with a connection and its requests.

mod connection;
mod delivery;
mod evaluation;
mod job;
mod session;

pub use connection::serve;
