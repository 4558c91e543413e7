//! Failures, and the one place where they become TinkerPop's and Cosmos DB's status codes.

use std::fmt;
use std::time::Duration;

use crate::object::{MAX_DEPTH, Object};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, because every operator returns a `Result` for every traverser.
#[derive(Clone, Debug)]
pub struct Error(Box<(Fault, String)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Unauthorized,
    /// The message cannot be read, or asks for no known operation.
    Malformed,
    /// The request lacks an argument, or has one of the wrong type.
    BadRequest,
    /// The script or traversal is wrong, whatever the graph holds.
    Invalid,
    Runtime,
    FailStep,
    NotFound,
    /// A write met a graph that does not exist yet. The request runs again once it does.
    NeedsGraph,
    /// Likewise for a `ttl` in a graph whose elements cannot expire yet.
    NeedsExpiry,
    /// Likewise for a read that turns out to need a thread of its own.
    NeedsThread,
    Exists,
    Conflict,
    TimedOut,
    TooLarge,
    Unavailable,
    /// Nothing was written, and the same request may succeed later.
    Busy,
    Throttled {
        retry_after: Duration,
    },
    PartitionFull,
    WrongRegion,
}

/// How a fault shows to a client.
pub struct Status {
    pub code: i32,
    /// The value of `x-ms-status-code`.
    pub cosmos_code: i64,
    pub cosmos_exception: &'static str,
}

impl Error {
    pub fn new(fault: Fault, message: impl Into<String>) -> Error {
        Error(Box::new((fault, message.into())))
    }

    pub fn malformed(message: impl Into<String>) -> Error {
        Error::new(Fault::Malformed, message)
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(Fault::Invalid, message)
    }

    pub fn runtime(message: impl Into<String>) -> Error {
        Error::new(Fault::Runtime, message)
    }

    pub fn wrong_input(step: &str, wanted: &str, found: &Object) -> Error {
        Error::runtime(format!("{step}() needs {wanted}, but got a value of type {}", found.type_name()))
    }

    pub fn too_deep() -> Error {
        Error::invalid(format!("Values and traversals may nest at most {MAX_DEPTH} levels deep"))
    }

    pub fn no_closures() -> Error {
        Error::invalid("Closures and lambdas are not supported; use a traversal, such as filter(has('name', 'marko'))")
    }

    pub fn no_computer(feature: &str) -> Error {
        Error::invalid(format!("{feature} is not supported: it needs a graph computer"))
    }

    pub fn no_side_effect(name: &str) -> Error {
        Error::runtime(format!("The side-effect key does not exist in the side-effects: {name}"))
    }

    pub fn fault(&self) -> Fault {
        self.0.0
    }

    /// Gremlin Server tells a script's failures from those of bytecode.
    pub fn status(&self, is_script: bool) -> Status {
        let evaluation = if is_script { 597 } else { 500 };
        let (code, cosmos_code, cosmos_exception) = match self.fault() {
            Fault::Unauthorized => (401, 401, "UnauthorizedException"),
            Fault::Malformed => (498, 1004, "GraphMalformedException"),
            Fault::BadRequest => (499, 1004, "GraphMalformedException"),
            Fault::Invalid => (evaluation, 400, "GraphCompileException"),
            Fault::Runtime | Fault::NeedsExpiry => (evaluation, 1002, "GraphRuntimeException"),
            Fault::FailStep => (595, 1002, "GraphRuntimeException"),
            Fault::NotFound | Fault::NeedsGraph => (500, 404, "NotFoundException"),
            Fault::Exists => (500, 409, "ConflictException"),
            Fault::Conflict => (596, 412, "PreconditionFailedException"),
            Fault::TimedOut => (598, 1009, "GraphTimeoutException"),
            Fault::TooLarge => (500, 1003, "GraphResourceLimitException"),
            Fault::Throttled { .. } => (500, 429, "RequestRateTooLargeException"),
            Fault::PartitionFull | Fault::WrongRegion => (500, 403, "ForbiddenException"),
            Fault::Busy => (596, 503, "ServiceUnavailableException"),
            Fault::Unavailable | Fault::NeedsThread => (500, 500, "InternalServerErrorException"),
        };
        Status { code, cosmos_code, cosmos_exception }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl From<orrery_core::Error> for Error {
    fn from(error: orrery_core::Error) -> Error {
        use orrery_core::Error::*;
        let fault = match &error {
            TimedOut => return Error::new(Fault::TimedOut, "Evaluation exceeded the request's evaluationTimeout"),
            ItemExists => return Error::new(Fault::Exists, "Resource with specified id or name already exists."),
            DatabaseNotFound(_) | ContainerNotFound(_) => Fault::NotFound,
            DatabaseExists(_) | ContainerExists(_) | UniqueViolation { .. } => Fault::Exists,
            RuleViolation { .. } | Invalid(_) => Fault::Runtime,
            TooLarge(_) | OutOfMemory => Fault::TooLarge,
            PartitionFull(_) => Fault::PartitionFull,
            Forbidden(_) => Fault::Unauthorized,
            WrongRegion { .. } => Fault::WrongRegion,
            Overloaded(_) | Unavailable(_) | RegionOffline => Fault::Busy,
            Throttled { retry_after } => {
                let message = "Request rate is large. More request units may be needed, so no changes were made.";
                return Error::new(Fault::Throttled { retry_after: *retry_after }, message);
            }
            Conflict => Fault::Conflict,
            InvalidPosition | LogTrimmed | Cancelled | OutcomeUnknown | Corrupt(_) => Fault::Unavailable,
        };
        Error::new(fault, error.to_string())
    }
}
