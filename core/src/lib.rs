//! The store under every Orrery API.
