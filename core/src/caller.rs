//! What a request brings with it, beyond its work.

/// The default is the store's own upkeep, which may do anything.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The name of the API that took the request. To the core it is only a label.
    pub api: &'static str,
}
