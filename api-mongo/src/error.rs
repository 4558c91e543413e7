//! MongoDB's errors, and the one place where the core's errors become them.

use std::fmt;

use orrery_core::value::{Record, Value, ValueRef};

use crate::language::types::AsBson;
use crate::mapping;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error number. Most of MongoDB's have no name: they mark a place in its source, and clients see `Location<n>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        // Spelled as clients see them in `codeName`.
        #[allow(non_upper_case_globals)]
        impl Code {
            $(pub const $name: Code = Code($number);)*

            pub fn name(self) -> String {
                match self.0 {
                    $($number => stringify!($name).into(),)*
                    number => format!("Location{number}"),
                }
            }
        }
    };
}

codes! {
    InternalError = 1,
    BadValue = 2,
    HostUnreachable = 6,
    FailedToParse = 9,
    Unauthorized = 13,
    TypeMismatch = 14,
    Overflow = 15,
    InvalidLength = 16,
    ProtocolError = 17,
    AuthenticationFailed = 18,
    IllegalOperation = 20,
    InvalidBSON = 22,
    NamespaceNotFound = 26,
    IndexNotFound = 27,
    PathNotViable = 28,
    ConflictingUpdateOperators = 40,
    CursorNotFound = 43,
    NamespaceExists = 48,
    MaxTimeMSExpired = 50,
    DollarPrefixedFieldName = 52,
    InvalidIdField = 53,
    NotSingleValueField = 54,
    EmptyFieldName = 56,
    CommandNotFound = 59,
    ShardKeyNotFound = 61,
    ImmutableField = 66,
    CannotCreateIndex = 67,
    InvalidOptions = 72,
    InvalidNamespace = 73,
    UnknownReplWriteConcern = 79,
    IndexOptionsConflict = 85,
    IndexKeySpecsConflict = 86,
    ShutdownInProgress = 91,
    UnsatisfiableWriteConcern = 100,
    WriteConflict = 112,
    CommandNotSupported = 115,
    DocumentValidationFailure = 121,
    CappedPositionLost = 136,
    ExceededMemoryLimit = 146,
    ViewDepthLimitExceeded = 165,
    CommandNotSupportedOnView = 166,
    OptionNotSupportedOnView = 167,
    InvalidPipelineOperator = 168,
    CannotIndexParallelArrays = 171,
    InvalidIndexSpecificationOption = 197,
    QueryFeatureNotAllowed = 224,
    TransactionTooOld = 225,
    NotImplemented = 238,
    SnapshotTooOld = 239,
    ConversionFailure = 241,
    NoSuchTransaction = 251,
    TransactionCommitted = 256,
    InvalidResumeToken = 260,
    OperationNotSupportedInTransaction = 263,
    ChangeStreamFatalError = 280,
    ChangeStreamHistoryLost = 286,
    NoQueryExecutionPlans = 291,
    CursorInUse = 292,
    APIVersionError = 322,
    APIStrictError = 323,
    MechanismUnavailable = 334,
    UnsupportedOpQueryCommand = 352,
    BSONObjectTooLarge = 10334,
    DuplicateKey = 11000,
    Interrupted = 11601,
    NotWritablePrimary = 10107,
    RequestRateTooLarge = 16500,
}

/// Boxed, so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    message: String,
    extra: Record,
}

/// Builds an [`Error`] from a format string and a code: its name, its number, or in parentheses an expression for one.
macro_rules! error {
    (($number:expr), $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code($number), format!($($message)+))
    };
    ($name:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code::$name, format!($($message)+))
    };
    ($number:literal, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code($number), format!($($message)+))
    };
}

/// Returns an [`error!`].
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};

impl Error {
    #[cold]
    pub fn new(code: Code, message: String) -> Error {
        Error(Box::new(Details { code, message, extra: Record::new() }))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    /// Adds a field that clients read, such as `keyValue`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Error {
        self.0.extra.set(name, value);
        self
    }

    /// MongoDB numbers some faults by where they are found.
    pub fn renumbered(mut self, from: i32, to: i32) -> Error {
        if self.0.code == Code(from) {
            self.0.code = Code(to);
        }
        self
    }

    pub fn labelled(self, label: &str) -> Error {
        self.with("errorLabels", vec![Value::from(label)])
    }

    pub fn history_lost() -> Error {
        error!(
            ChangeStreamHistoryLost,
            "Resume of change stream was not possible: the log no longer reaches back so far"
        )
        .labelled("NonResumableChangeStreamError")
    }

    /// Whether it ends a whole batch of writes, rather than one statement.
    pub fn is_fatal(&self) -> bool {
        [Code::MaxTimeMSExpired, Code::Interrupted, Code::WriteConflict, Code::HostUnreachable, Code::InternalError]
            .contains(&self.code())
    }

    /// The reply to a command that failed.
    pub fn into_reply(self) -> Record {
        let Details { code, message, extra } = *self.0;
        let mut reply = Record::new().with("ok", 0.0).with("errmsg", message).with("code", code.0);
        reply.push("codeName", code.name());
        reply.0.extend(extra);
        reply
    }

    /// The value of `writeConcernError`.
    pub fn into_concern_error(self) -> Record {
        let mut fields = self.into_reply();
        fields.remove("ok");
        fields
    }

    /// An entry of `writeErrors`.
    pub fn into_write_error(self, index: usize) -> Record {
        let Details { code, message, extra } = *self.0;
        let mut entry = Record::new().with("index", index as i32).with("code", code.0).with("errmsg", message);
        entry.0.extend(extra);
        entry
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl From<bson::error::Error> for Error {
    fn from(cause: bson::error::Error) -> Error {
        error!(InvalidBSON, "invalid BSON: {cause}")
    }
}

impl From<orrery_core::Error> for Error {
    fn from(cause: orrery_core::Error) -> Error {
        use orrery_core::Error::*;
        let code = match &cause {
            DatabaseNotFound(_) | ContainerNotFound(_) => Code::NamespaceNotFound,
            DatabaseExists(_) | ContainerExists(_) => Code::NamespaceExists,
            UniqueViolation { index, values } => {
                let key = mapping::show(ValueRef::Sequence(values.as_slice().into()));
                return error!(
                    DuplicateKey,
                    "E11000 duplicate key error index: {index} dup key: {}",
                    key.view().bson()
                );
            }
            ItemExists => return error!(DuplicateKey, "E11000 duplicate key error: {cause}"),
            RuleViolation { .. } => return error!(DocumentValidationFailure, "Document failed validation: {cause}"),
            Invalid(_) | InvalidPosition => Code::BadValue,
            TooLarge(_) => Code::BSONObjectTooLarge,
            LogTrimmed => return Error::history_lost(),
            Conflict => Code::WriteConflict,
            TimedOut => return error!(MaxTimeMSExpired, "operation exceeded time limit"),
            Cancelled => return error!(Interrupted, "operation was interrupted"),
            OutOfMemory => Code::ExceededMemoryLimit,
            Forbidden(_) => Code::Unauthorized,
            PartitionFull(reason) => {
                return error!(
                    Unauthorized,
                    "Error=13, Details='Forbidden (403); Substatus: 1014; Reason: ({reason})'"
                );
            }
            Throttled { retry_after } => {
                return error!(
                    RequestRateTooLarge,
                    "Error=16500, RetryAfterMs={}, Details='TooManyRequests (429); Substatus: 3200; Reason: (Request \
                     rate is large. More request units may be needed, so no changes were made)'",
                    retry_after.as_millis()
                );
            }
            WrongRegion { .. } => {
                return error!(NotWritablePrimary, "not primary: {cause}").labelled("RetryableWriteError");
            }
            OutcomeUnknown | Unavailable(_) | RegionOffline | Overloaded(_) => {
                return error!(HostUnreachable, "{cause}").labelled("RetryableWriteError");
            }
            Corrupt(_) => Code::InternalError,
        };
        Error::new(code, cause.to_string())
    }
}
