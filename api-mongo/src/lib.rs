//! The MongoDB API.
