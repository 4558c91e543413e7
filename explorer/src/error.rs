//! A refusal, which a client sees as a status and `{"message": ...}`.

use orrery_core::Error as Core;
use orrery_net::http::{BodyError, Response, StatusCode};

use crate::management::json;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    message: String,
}

impl Error {
    pub fn new(status: StatusCode, message: impl ToString) -> Error {
        Error { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Error {
        Error::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn no_such_route() -> Error {
        Error::new(StatusCode::NOT_FOUND, "nothing answers to this method and path")
    }
}

impl From<Core> for Error {
    fn from(error: Core) -> Error {
        let status = match error {
            Core::DatabaseNotFound(_) | Core::ContainerNotFound(_) => StatusCode::NOT_FOUND,
            Core::DatabaseExists(_) | Core::ContainerExists(_) | Core::ItemExists => StatusCode::CONFLICT,
            Core::UniqueViolation { .. } | Core::Conflict => StatusCode::CONFLICT,
            Core::Forbidden(_) | Core::WrongRegion { .. } | Core::PartitionFull(_) => StatusCode::FORBIDDEN,
            Core::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Core::Throttled { .. } => StatusCode::TOO_MANY_REQUESTS,
            Core::TimedOut | Core::Cancelled | Core::OutcomeUnknown => StatusCode::REQUEST_TIMEOUT,
            Core::Unavailable(_) | Core::RegionOffline | Core::Overloaded(_) => StatusCode::SERVICE_UNAVAILABLE,
            Core::Corrupt(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Error::new(status, error)
    }
}

impl From<BodyError> for Error {
    fn from(error: BodyError) -> Error {
        match error {
            BodyError::TooLarge { .. } => Error::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            BodyError::Incomplete => Error::bad_request(error),
        }
    }
}

impl From<Error> for Response {
    fn from(Error { status, message }: Error) -> Response {
        let mut response = json(&serde_json::json!({ "message": message }));
        *response.status_mut() = status;
        response
    }
}
