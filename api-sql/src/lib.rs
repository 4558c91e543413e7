//! The NoSQL (SQL) API.
