//! The errors of the Table API, and the one place where the core's errors become them.

use std::time::Duration;

use orrery_core::Error as CoreError;
use orrery_core::value::Instant;
use orrery_net::http::BodyError;
use orrery_net::http::StatusCode;
use serde_json::json;
use uuid::Uuid;

use crate::wire::reply::Reply;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($status:ident: $($code:ident)+;)+) => {
        /// Azure's error codes, each of which has one HTTP status.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($($code,)+)+ }

        impl Code {
            fn name(self) -> &'static str {
                match self { $($(Code::$code => stringify!($code),)+)+ }
            }

            fn status(self) -> StatusCode {
                match self { $($(Code::$code)|+ => StatusCode::$status,)+ }
            }
        }
    };
}

codes! {
    BAD_REQUEST: BadRequest CommandsInBatchActOnDifferentPartitions DuplicatePropertiesSpecified EntityTooLarge
        InvalidDuplicateRow InvalidInput InvalidQueryParameterValue InvalidResourceName InvalidUri InvalidXmlDocument
        InvalidXmlNodeValue MissingRequiredHeader OutOfRangeInput PropertiesNeedValue PropertyNameInvalid
        PropertyNameTooLong TooManyProperties;
    FORBIDDEN: AuthenticationFailed AuthorizationFailure AuthorizationPermissionMismatch AuthorizationProtocolMismatch
        AuthorizationResourceTypeMismatch AuthorizationServiceMismatch AuthorizationSourceIPMismatch
        CorsPreflightFailure Forbidden;
    NOT_FOUND: ResourceNotFound TableNotFound;
    METHOD_NOT_ALLOWED: UnsupportedHttpVerb;
    CONFLICT: EntityAlreadyExists TableAlreadyExists;
    PRECONDITION_FAILED: UpdateConditionNotSatisfied;
    PAYLOAD_TOO_LARGE: RequestBodyTooLarge;
    UNSUPPORTED_MEDIA_TYPE: AtomFormatNotSupported;
    TOO_MANY_REQUESTS: TooManyRequests;
    INTERNAL_SERVER_ERROR: InternalError OperationTimedOut;
    NOT_IMPLEMENTED: NotImplemented;
    SERVICE_UNAVAILABLE: ServerBusy;
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    /// SDKs match on some of Azure's phrases, so those open the messages that have them.
    pub message: String,
    /// When a throttled request may be sent again.
    pub retry_after: Option<Duration>,
}

/// Which request an error answers. Azure ends each message with it.
pub struct Trace {
    pub request_id: Uuid,
    pub time: Instant,
}

impl Trace {
    pub fn new(time: Instant) -> Self {
        Self { request_id: Uuid::new_v4(), time }
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after: None }
    }

    pub fn resource_not_found() -> Self {
        Self::new(Code::ResourceNotFound, "The specified resource does not exist.")
    }

    pub fn table_not_found() -> Self {
        Self::new(Code::TableNotFound, "The table specified does not exist.")
    }

    pub fn table_exists() -> Self {
        Self::new(Code::TableAlreadyExists, "The table specified already exists.")
    }

    pub fn unsupported_verb() -> Self {
        Self::new(Code::UnsupportedHttpVerb, "The resource doesn't support the specified HTTP verb.")
    }

    pub fn atom_format() -> Self {
        Self::new(Code::AtomFormatNotSupported, "Atom format is not supported. Use JSON.")
    }

    /// Where an operation names a table as its resource, Azure reports a missing one as a missing resource.
    pub fn about_resource(self) -> Self {
        if self.code == Code::TableNotFound { Self::resource_not_found() } else { self }
    }

    /// The Table SDKs repeat a POST only if it has `Retry-After`, which counts whole seconds. Python's also goes by it,
    /// and would then come as late in each second's budget as it did the first time. But that one takes a fraction.
    pub fn retry_after_seconds(&self, user_agent: Option<&str>) -> Option<f64> {
        let seconds = self.retry_after?.as_secs_f64();
        Some(if user_agent.is_some_and(|it| it.contains("azsdk-python")) { seconds } else { seconds.round().max(1.0) })
    }

    pub fn into_reply(self, Trace { request_id, time }: &Trace) -> Reply {
        let message =
            json!({"lang": "en-US", "value": format!("{}\nRequestId:{request_id}\nTime:{time}", self.message)});
        let body = json!({"odata.error": {"code": self.code.name(), "message": message}});
        let mut reply = Reply::new(self.code.status());
        if let Some(wait) = self.retry_after {
            reply = reply.with_header("x-ms-retry-after-ms", wait.as_millis().to_string());
        }
        reply
            .with_header("x-ms-error-code", self.code.name())
            .with_body("application/json;odata=minimalmetadata;streaming=true;charset=utf-8", body.to_string().into())
    }
}

impl From<CoreError> for Error {
    fn from(error: CoreError) -> Self {
        let code = match &error {
            CoreError::DatabaseNotFound(_) | CoreError::ContainerNotFound(_) => return Self::table_not_found(),
            CoreError::DatabaseExists(_) | CoreError::ContainerExists(_) => return Self::table_exists(),
            CoreError::ItemExists => {
                return Self::new(Code::EntityAlreadyExists, "The specified entity already exists.");
            }
            CoreError::UniqueViolation { .. } => Code::EntityAlreadyExists,
            CoreError::RuleViolation { .. } | CoreError::Invalid(_) | CoreError::InvalidPosition => Code::InvalidInput,
            CoreError::TooLarge(_) => Code::EntityTooLarge,
            CoreError::TimedOut | CoreError::Cancelled | CoreError::OutcomeUnknown => Code::OperationTimedOut,
            CoreError::Conflict | CoreError::OutOfMemory | CoreError::Unavailable(_) => Code::ServerBusy,
            CoreError::WrongRegion { .. } => Code::Forbidden,
            CoreError::Overloaded(_) | CoreError::RegionOffline => Code::ServerBusy,
            CoreError::Throttled { retry_after } => {
                let message = "Request rate is large. More request units may be needed, so no changes were made.";
                return Self { retry_after: Some(*retry_after), ..Self::new(Code::TooManyRequests, message) };
            }
            CoreError::PartitionFull(reason) => return Self::new(Code::Forbidden, format!("{reason}.")),
            CoreError::Forbidden(_) => Code::AuthorizationFailure,
            CoreError::LogTrimmed | CoreError::Corrupt(_) => Code::InternalError,
        };
        Self::new(code, format!("The operation failed: {error}."))
    }
}

impl From<BodyError> for Error {
    fn from(error: BodyError) -> Self {
        let code = match error {
            BodyError::TooLarge { .. } => Code::RequestBodyTooLarge,
            BodyError::Incomplete => Code::InvalidInput,
        };
        Self::new(code, error.to_string())
    }
}
