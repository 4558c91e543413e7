//! Change streams and tailable cursors, read from the core's change log.

mod difference;
mod follower;
pub mod journal;
mod shown;
mod split;
mod stream;
mod token;

pub use difference::note;
pub use follower::{Follower, Occurrence, Scope};
pub use stream::ChangeStream;
pub use token::{Phase, Token, from_timestamp, to_timestamp};
