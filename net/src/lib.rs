//! What the protocol adapters share: listeners, TLS, the account's keys, limits, framing and HTTP.
//!
//! A [`Server`] accepts a socket, finds out whether it speaks TLS, and hands it to an [`Adapter`] as a [`Connection`].
//! Each connection is its own task, so a panic ends only that connection.

mod account;
mod adapter;
mod address;
mod allowed;
mod connection;
pub mod console;
mod context;
mod endpoints;
pub mod files;
mod frame;
mod gate;
pub mod http;
pub mod json;
mod key;
mod keyring;
pub mod language;
mod peer;
pub mod scram;
mod server;
mod socket;
pub mod tls;
mod vigil;

pub use account::{Account, constant_time_eq};
pub use adapter::{Adapter, Api, Invitation};
pub use address::{Address, Network};
pub use allowed::AllowedAddresses;
pub use connection::{Connection, Stream};
pub use context::{Context, Shutdown};
pub use endpoints::Endpoints;
pub use frame::{FrameError, FrameReader};
pub use gate::{Admission, Gate};
pub use key::{Credential, InvalidKey, Key};
pub use keyring::{KeyError, KeyName, Keyring, SharedKeys};
pub use peer::Peer;
pub use server::{Server, listen};
