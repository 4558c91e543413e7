//! The protocol's errors, and the one place where the core's errors become them.

pub type Result<T> = std::result::Result<T, Error>;

/// SQLSTATEs.
pub mod code {
    pub const SUCCESS: &str = "00000";
    pub const CONNECTION_FAILURE: &str = "08006";
    pub const PROTOCOL_VIOLATION: &str = "08P01";
    pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
    pub const CARDINALITY_VIOLATION: &str = "21000";
    pub const STRING_TOO_LONG: &str = "22001";
    pub const NUMERIC_OUT_OF_RANGE: &str = "22003";
    pub const NULL_NOT_ALLOWED: &str = "22004";
    pub const INVALID_DATETIME_FORMAT: &str = "22007";
    pub const DATETIME_OVERFLOW: &str = "22008";
    pub const INVALID_ZONE_OFFSET: &str = "22009";
    pub const SUBSTRING_ERROR: &str = "22011";
    pub const DIVISION_BY_ZERO: &str = "22012";
    pub const INVALID_REGEX: &str = "2201B";
    pub const INVALID_LOGARITHM: &str = "2201E";
    pub const INVALID_POWER: &str = "2201F";
    pub const INVALID_LIMIT: &str = "2201W";
    pub const INVALID_OFFSET: &str = "2201X";
    pub const NOT_IN_REPERTOIRE: &str = "22021";
    pub const INVALID_PARAMETER: &str = "22023";
    pub const INVALID_ESCAPE: &str = "22025";
    pub const INVALID_TEXT: &str = "22P02";
    pub const INVALID_BINARY: &str = "22P03";
    pub const BAD_COPY_FORMAT: &str = "22P04";
    pub const UNTRANSLATABLE_CHARACTER: &str = "22P05";
    pub const NOT_NULL_VIOLATION: &str = "23502";
    pub const UNIQUE_VIOLATION: &str = "23505";
    pub const CHECK_VIOLATION: &str = "23514";
    pub const ACTIVE_TRANSACTION: &str = "25001";
    pub const READ_ONLY_TRANSACTION: &str = "25006";
    pub const NO_ACTIVE_TRANSACTION: &str = "25P01";
    pub const IN_FAILED_TRANSACTION: &str = "25P02";
    pub const INVALID_STATEMENT_NAME: &str = "26000";
    pub const INVALID_AUTHORIZATION: &str = "28000";
    pub const INVALID_PASSWORD: &str = "28P01";
    pub const DEPENDENT_OBJECTS: &str = "2BP01";
    pub const INVALID_CURSOR_NAME: &str = "34000";
    pub const INVALID_SAVEPOINT: &str = "3B001";
    pub const INVALID_DATABASE_NAME: &str = "3D000";
    pub const INVALID_SCHEMA_NAME: &str = "3F000";
    pub const SERIALIZATION_FAILURE: &str = "40001";
    pub const COMPLETION_UNKNOWN: &str = "40003";
    pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub const SYNTAX_ERROR: &str = "42601";
    pub const DUPLICATE_COLUMN: &str = "42701";
    pub const AMBIGUOUS_COLUMN: &str = "42702";
    pub const UNDEFINED_COLUMN: &str = "42703";
    pub const UNDEFINED_OBJECT: &str = "42704";
    pub const DUPLICATE_ALIAS: &str = "42712";
    pub const AMBIGUOUS_FUNCTION: &str = "42725";
    pub const GROUPING_ERROR: &str = "42803";
    pub const DATATYPE_MISMATCH: &str = "42804";
    pub const WRONG_OBJECT_TYPE: &str = "42809";
    pub const CANNOT_COERCE: &str = "42846";
    pub const UNDEFINED_FUNCTION: &str = "42883";
    pub const GENERATED_ALWAYS: &str = "428C9";
    pub const UNDEFINED_TABLE: &str = "42P01";
    pub const UNDEFINED_PARAMETER: &str = "42P02";
    pub const DUPLICATE_CURSOR: &str = "42P03";
    pub const DUPLICATE_DATABASE: &str = "42P04";
    pub const DUPLICATE_STATEMENT: &str = "42P05";
    pub const DUPLICATE_TABLE: &str = "42P07";
    pub const INVALID_COLUMN_REFERENCE: &str = "42P10";
    pub const INVALID_TABLE_DEFINITION: &str = "42P16";
    pub const INDETERMINATE_TYPE: &str = "42P18";
    pub const WINDOWING_ERROR: &str = "42P20";
    pub const DISK_FULL: &str = "53100";
    pub const OUT_OF_MEMORY: &str = "53200";
    pub const CONFIGURED_LIMIT: &str = "53400";
    pub const PROGRAM_LIMIT: &str = "54000";
    pub const TOO_COMPLEX: &str = "54001";
    pub const TOO_MANY_COLUMNS: &str = "54011";
    pub const OBJECT_IN_USE: &str = "55006";
    pub const CANNOT_CHANGE_SETTING: &str = "55P02";
    pub const QUERY_CANCELED: &str = "57014";
    pub const CANNOT_CONNECT_NOW: &str = "57P03";
    pub const IO_ERROR: &str = "58030";
    pub const DATA_CORRUPTED: &str = "XX001";
}

/// Boxed, to keep the results of hot paths small.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, PartialEq)]
struct Report {
    code: &'static str,
    message: String,
    fields: Vec<(Field, String)>,
}

/// The optional parts of an error, by their codes on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Field {
    Detail = b'D',
    Hint = b'H',
    Context = b'W',
    Table = b't',
    Column = b'c',
    Constraint = b'n',
}

impl Error {
    #[cold]
    pub fn new(code: &'static str, message: String) -> Error {
        Error(Box::new(Report { code, message, fields: Vec::new() }))
    }

    pub fn with(mut self, field: Field, text: impl Into<String>) -> Error {
        self.0.fields.push((field, text.into()));
        self
    }

    pub fn code(&self) -> &'static str {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn fields(&self) -> &[(Field, String)] {
        &self.0.fields
    }
}

impl From<orrery_core::Error> for Error {
    fn from(error: orrery_core::Error) -> Error {
        use orrery_core::Error::*;
        let code = match &error {
            DatabaseNotFound(name) => return error!(INVALID_DATABASE_NAME, "database \"{name}\" does not exist"),
            DatabaseExists(name) => return error!(DUPLICATE_DATABASE, "database \"{name}\" already exists"),
            // The statement found it in the catalog.
            ContainerNotFound(name) => {
                return error!(SERIALIZATION_FAILURE, "relation \"{name}\" was concurrently replaced or dropped");
            }
            ContainerExists(name) => return error!(DUPLICATE_TABLE, "relation \"{name}\" already exists"),
            Conflict => return error!(SERIALIZATION_FAILURE, "could not serialize access due to concurrent update"),
            TimedOut => return error!(QUERY_CANCELED, "canceling statement due to statement timeout"),
            Cancelled => return error!(QUERY_CANCELED, "canceling statement due to user request"),
            ItemExists | UniqueViolation { .. } => code::UNIQUE_VIOLATION,
            RuleViolation { .. } => code::CHECK_VIOLATION,
            Invalid(_) | InvalidPosition | LogTrimmed => code::INVALID_PARAMETER,
            TooLarge(_) => code::PROGRAM_LIMIT,
            Throttled { .. } | Overloaded(_) => code::CONFIGURED_LIMIT,
            PartitionFull(_) => code::DISK_FULL,
            Forbidden(_) => code::INSUFFICIENT_PRIVILEGE,
            WrongRegion { .. } => code::READ_ONLY_TRANSACTION,
            RegionOffline => code::CANNOT_CONNECT_NOW,
            OutOfMemory => code::OUT_OF_MEMORY,
            OutcomeUnknown => code::COMPLETION_UNKNOWN,
            Corrupt(_) => code::DATA_CORRUPTED,
            _ => code::IO_ERROR,
        };
        Error::new(code, error.to_string())
    }
}

/// An error with the named code and a formatted message.
macro_rules! error {
    ($code:ident, $($message:tt)*) => { $crate::error::Error::new($crate::error::code::$code, format!($($message)*)) };
}

macro_rules! bail {
    ($($error:tt)*) => { return Err($crate::error::error!($($error)*)) };
}

/// Returns the error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)*);
        }
    };
}

/// Returns the error for something outside the subset, which the arguments name.
macro_rules! unsupported {
    ($($what:tt)*) => { return Err($crate::error::not_supported(&format!($($what)*))) };
}

pub(crate) use {bail, error, require, unsupported};

pub fn not_supported(what: &str) -> Error {
    error!(FEATURE_NOT_SUPPORTED, "{} is not supported", excerpt(what))
}

/// Refuses the first of these clauses that a statement has.
pub fn refuse_clauses(clauses: &[(bool, &str)]) -> Result<()> {
    clauses.iter().find(|(is_present, _)| *is_present).map_or(Ok(()), |(_, name)| Err(not_supported(name)))
}

/// The start of a client's text, for a message.
pub fn excerpt(text: &str) -> String {
    const MAX_BYTES: usize = 100;
    if text.len() <= MAX_BYTES { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)]) }
}
