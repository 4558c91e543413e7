//! The Table API.
