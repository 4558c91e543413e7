//! The Gremlin API.
