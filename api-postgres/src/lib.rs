//! The PostgreSQL API.
