//! What a request brings with it, beyond its work.

use std::net::SocketAddr;

use crate::region::{Endpoint, Reading};
use crate::{Error, Result};

/// The default is the store's own upkeep, which may do anything.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The name of the API that took the request. To the core it is only a label.
    pub api: &'static str,
    pub endpoint: Endpoint,
    pub reading: Reading,
    pub read_only: bool,
    /// For the log of slow requests.
    pub client: Option<SocketAddr>,
}

impl Caller {
    /// Every write of an item and every change of the catalog asks this.
    pub fn check_may_write(&self) -> Result<()> {
        if self.read_only { Err(Error::Forbidden("a read-only key cannot do this".into())) } else { Ok(()) }
    }
}
