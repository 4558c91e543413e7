//! The Cassandra API.
