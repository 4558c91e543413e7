//! The protocol's errors, and the one place where the core's errors become them.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, to keep the results of hot paths small.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<(Kind, String)>);

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Server,
    Protocol,
    Authentication,
    Overloaded,
    WriteTimeout,
    ReadTimeout,
    FunctionFailure {
        name: String,
        argument_types: Vec<String>,
    },
    Syntax,
    Unauthorized,
    Invalid,
    Configuration,
    /// The table is empty for a keyspace.
    AlreadyExists {
        keyspace: String,
        table: String,
    },
    Unprepared(Vec<u8>),
    /// The table changed after the statement was planned. The client sees this only if that keeps happening.
    StalePlan,
}

impl Kind {
    pub fn code(&self) -> i32 {
        match self {
            Kind::Server => 0x0000,
            Kind::Protocol => 0x000a,
            Kind::Authentication => 0x0100,
            Kind::Overloaded | Kind::StalePlan => 0x1001,
            Kind::WriteTimeout => 0x1100,
            Kind::ReadTimeout => 0x1200,
            Kind::FunctionFailure { .. } => 0x1400,
            Kind::Syntax => 0x2000,
            Kind::Unauthorized => 0x2100,
            Kind::Invalid => 0x2200,
            Kind::Configuration => 0x2300,
            Kind::AlreadyExists { .. } => 0x2400,
            Kind::Unprepared(_) => 0x2500,
        }
    }
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Error {
        Error(Box::new((kind, message.into())))
    }

    pub fn protocol(message: impl Into<String>) -> Error {
        Error::new(Kind::Protocol, message)
    }

    pub fn syntax(message: impl Into<String>) -> Error {
        Error::new(Kind::Syntax, message)
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(Kind::Invalid, message)
    }

    pub fn configuration(message: impl Into<String>) -> Error {
        Error::new(Kind::Configuration, message)
    }

    pub fn kind(&self) -> &Kind {
        &self.0.0
    }

    pub fn code(&self) -> i32 {
        self.kind().code()
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }
}

impl From<orrery_core::Error> for Error {
    fn from(error: orrery_core::Error) -> Error {
        use orrery_core::Error::*;
        let kind = match &error {
            ContainerNotFound(_) => Kind::StalePlan,
            DatabaseExists(name) => Kind::AlreadyExists { keyspace: name.clone(), table: String::new() },
            InvalidPosition => Kind::Protocol,
            TimedOut => Kind::ReadTimeout,
            OutcomeUnknown => Kind::WriteTimeout,
            Conflict | Cancelled | Unavailable(_) | RegionOffline | Overloaded(_) => Kind::Overloaded,
            Throttled { retry_after } => return throttled(retry_after.as_millis()),
            Forbidden(_) => Kind::Unauthorized,
            Corrupt(_) => Kind::Server,
            _ => Kind::Invalid,
        };
        Error::new(kind, error.to_string())
    }
}

/// Retry policies split this on commas and `=`.
fn throttled(retry_after_ms: u128) -> Error {
    let message = format!(
        "Request rate is large: ActivityID={}, RetryAfterMs={retry_after_ms}, Additional details='TooManyRequests \
         (429); Substatus: 3200; Reason: (More request units may be needed; no changes were made)'",
        uuid::Uuid::new_v4()
    );
    Error::new(Kind::Overloaded, message)
}

/// For an error in setting throughput, which to CQL is an option.
pub fn throughput_refused(error: orrery_core::Error) -> Error {
    match error {
        orrery_core::Error::Invalid(reason) => Error::configuration(reason),
        other => other.into(),
    }
}

/// For an error in making a key, of which clients know the first words.
pub fn key_refused(error: orrery_core::Error) -> Error {
    match error {
        orrery_core::Error::TooLarge(reason) => Error::invalid(format!("Key length is over the limit: {reason}")),
        other => other.into(),
    }
}

/// An invalid-request error with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Error::invalid(format!($($message)*)) };
}

/// Returns an invalid-request error.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::invalid!($($message)*)) };
}

/// Returns an invalid-request error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::refuse!($($message)*);
        }
    };
}

pub(crate) use {invalid, refuse, require};
