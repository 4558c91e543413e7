//! Azure's statuses, substatuses and error codes, and the one place where the core's errors become them.

use orrery_core::Error as Core;
use orrery_net::http::{BodyError, StatusCode};
use serde_json::json;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Clients decide by these whether to retry, and which cache to refresh first.
pub mod substatus {
    pub const WRITE_FORBIDDEN: u32 = 3;
    pub const STALE_NAME_CACHE: u32 = 1000;
    pub const PARTITION_KEY_MISMATCH: u32 = 1001;
    pub const RANGE_GONE: u32 = 1002;
    pub const SESSION_NOT_AVAILABLE: u32 = 1002;
    pub const OWNER_MISSING: u32 = 1003;
    pub const NEEDS_PLAN: u32 = 1004;
    pub const RANGE_SPLITTING: u32 = 1007;
    pub const PARTITION_FULL: u32 = 1014;
    pub const CONTAINER_RID_MISMATCH: u32 = 1024;
    pub const THROUGHPUT_EXCEEDED: u32 = 3200;
}

const RETRY_WITH: u16 = 449;

/// Boxed, so that a result stays small in the evaluator's inner loops.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    status: StatusCode,
    substatus: u32,
    message: String,
    /// The query plan that goes with [`substatus::NEEDS_PLAN`].
    plan: Option<String>,
    /// Kept so that the store sees its own errors when they pass back through it.
    cause: Option<Core>,
}

impl Error {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Error {
        Error(Box::new(Details { status, substatus: 0, message: message.into(), plan: None, cause: None }))
    }

    pub fn bad_request(message: impl Into<String>) -> Error {
        Error::new(StatusCode::BAD_REQUEST, message)
    }

    /// A body that does not have the form of the resource.
    pub fn invalid(cause: impl std::fmt::Display) -> Error {
        Error::bad_request(format!("One of the specified inputs is invalid: {cause}"))
    }

    pub fn unauthorized(message: impl Into<String>) -> Error {
        Error::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Error {
        Error::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found() -> Error {
        Error::new(
            StatusCode::NOT_FOUND,
            "Resource Not Found. Entity with the specified id does not exist in the system.",
        )
    }

    pub fn exists() -> Error {
        Error::new(StatusCode::CONFLICT, "Entity with the specified id already exists in the system.")
    }

    pub fn precondition_failed() -> Error {
        Error::new(StatusCode::PRECONDITION_FAILED, "One of the specified pre-condition is not met.")
    }

    pub fn too_large(cause: impl std::fmt::Display) -> Error {
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, format!("Request size is too large. {cause}"))
    }

    pub fn not_allowed() -> Error {
        Error::new(StatusCode::METHOD_NOT_ALLOWED, "The resource does not support this operation.")
    }

    pub fn with_substatus(mut self, substatus: u32) -> Error {
        self.0.substatus = substatus;
        self
    }

    pub fn with_plan(mut self, plan: String) -> Error {
        self.0.plan = Some(plan);
        self.with_substatus(substatus::NEEDS_PLAN)
    }

    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    pub fn substatus(&self) -> u32 {
        self.0.substatus
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// When a throttled request may be sent again.
    pub fn retry_after_ms(&self) -> Option<u32> {
        let Some(Core::Throttled { retry_after }) = &self.0.cause else { return None };
        Some(retry_after.as_millis() as u32)
    }

    /// Whether the whole request must stop, rather than one operation of a batch or script failing.
    pub fn ends_request(&self) -> bool {
        use Core::*;
        matches!(
            self.0.cause,
            Some(
                Conflict
                    | TimedOut
                    | Cancelled
                    | OutOfMemory
                    | OutcomeUnknown
                    | Unavailable(_)
                    | Overloaded(_)
                    | Corrupt(_)
            )
        ) || self.retry_after_ms().is_some()
    }

    pub fn body(&self) -> String {
        let code = match self.status().as_u16() {
            413 => "RequestEntityTooLarge".into(),
            RETRY_WITH => "RetryWith".into(),
            _ => self.status().canonical_reason().unwrap_or_default().replace(' ', ""),
        };
        let mut body = json!({"code": code, "message": self.message()});
        if let Some(plan) = &self.0.plan {
            body["additionalErrorInfo"] = plan.as_str().into();
        }
        body.to_string()
    }
}

impl From<Core> for Error {
    fn from(cause: Core) -> Error {
        let described = |status| Error::new(status, sentence(&cause));
        let mut error = match &cause {
            Core::DatabaseNotFound(_) | Core::ContainerNotFound(_) => {
                Error::new(StatusCode::NOT_FOUND, format!("Resource Not Found. {}", sentence(&cause)))
                    .with_substatus(substatus::OWNER_MISSING)
            }
            Core::DatabaseExists(_) | Core::ContainerExists(_) => {
                Error::new(StatusCode::CONFLICT, "Resource with specified id or name already exists.")
            }
            Core::ItemExists => Error::exists(),
            Core::UniqueViolation { .. } => {
                Error::new(StatusCode::CONFLICT, format!("Unique index constraint violation. {}", sentence(&cause)))
            }
            Core::RuleViolation { .. }
            | Core::Invalid(_)
            | Core::InvalidPosition
            | Core::LogTrimmed
            | Core::OutOfMemory => described(StatusCode::BAD_REQUEST),
            Core::TooLarge(_) => Error::too_large(sentence(&cause)),
            Core::Conflict => described(StatusCode::from_u16(RETRY_WITH).expect("449 is a status")),
            Core::TimedOut | Core::Cancelled | Core::OutcomeUnknown => described(StatusCode::REQUEST_TIMEOUT),
            Core::Throttled { .. } => {
                let message = "Request rate is large. More request units may be needed, so no changes were made.";
                Error::new(StatusCode::TOO_MANY_REQUESTS, message).with_substatus(substatus::THROUGHPUT_EXCEEDED)
            }
            Core::PartitionFull(_) => described(StatusCode::FORBIDDEN).with_substatus(substatus::PARTITION_FULL),
            // Only this status has every SDK read the account again. After 403/1008 the Java SDK keeps trying the write
            // region that it knows.
            Core::WrongRegion { .. } | Core::RegionOffline => {
                described(StatusCode::FORBIDDEN).with_substatus(substatus::WRITE_FORBIDDEN)
            }
            Core::Forbidden(_) => described(StatusCode::FORBIDDEN),
            Core::Unavailable(_) | Core::Overloaded(_) => described(StatusCode::SERVICE_UNAVAILABLE),
            Core::Corrupt(_) => described(StatusCode::INTERNAL_SERVER_ERROR),
        };
        error.0.cause = Some(cause);
        error
    }
}

fn sentence(cause: &Core) -> String {
    let mut text = format!("{cause}.");
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Error {
        Error::invalid(cause)
    }
}

impl From<BodyError> for Error {
    fn from(cause: BodyError) -> Error {
        match cause {
            BodyError::TooLarge { .. } => Error::too_large(cause),
            BodyError::Incomplete => Error::bad_request(cause.to_string()),
        }
    }
}
