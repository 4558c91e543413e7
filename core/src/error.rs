use std::time::Duration;

use crate::value::Value;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong in the store. Each adapter maps these to its protocol's codes in one place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the database '{0}' does not exist")]
    DatabaseNotFound(String),
    #[error("the database '{0}' already exists")]
    DatabaseExists(String),
    #[error("the container '{0}' does not exist")]
    ContainerNotFound(String),
    #[error("the container '{0}' already exists")]
    ContainerExists(String),
    #[error("an item with this key already exists")]
    ItemExists,
    /// `values` has one value for each field of the index, null where the field is missing.
    #[error("the unique key '{index}' already has this value")]
    UniqueViolation { index: String, values: Vec<Value> },
    /// A validator, the column types or the rule that an edge needs its ends refused the write.
    #[error("the write breaks the rule '{rule}': {reason}")]
    RuleViolation { rule: String, reason: String },
    /// The request makes no sense, whatever is stored.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the continuation is not valid for this query, or its index no longer exists")]
    InvalidPosition,
    #[error("the change log no longer reaches back to this position")]
    LogTrimmed,
    /// Nothing was written, and the same transaction may succeed if it is run again.
    #[error("the transaction conflicts with another")]
    Conflict,
    /// Nothing was written.
    #[error("the request rate is too large; try again in {} ms", retry_after.as_millis())]
    Throttled { retry_after: Duration },
    /// The write would grow a logical partition past its limit.
    #[error("{0}")]
    PartitionFull(String),
    /// The caller may not do this.
    #[error("{0}")]
    Forbidden(String),
    #[error("the region '{region}' takes no writes; '{writes}' does")]
    WrongRegion { region: String, writes: String },
    #[error("this region is offline, or no longer in the account")]
    RegionOffline,
    /// A limit that all clients share has been reached. Nothing was written.
    #[error("the server is overloaded: {0}")]
    Overloaded(String),
    #[error("the request ran out of time")]
    TimedOut,
    #[error("the request was cancelled")]
    Cancelled,
    #[error("the request needs more memory than it may use")]
    OutOfMemory,
    #[error("the write may or may not have been stored")]
    OutcomeUnknown,
    /// Nothing was written.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("stored data is damaged: {0}")]
    Corrupt(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Unavailable(error.to_string())
    }
}
