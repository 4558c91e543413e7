//! A session's run-time parameters. One that changes results is accepted only with the values that are implemented.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::error::{Error, Result, bail, error, not_supported, require};
use crate::types::interval::Interval;
use crate::types::text::{parse_bool, parse_integer};
use crate::types::{Type, temporal};

pub const VERSION: &str = "15.0";
pub const MAX_SHARDS: i64 = 1024;
const MAX_CUSTOM_PARAMETERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub user: String,
    pub database: String,
    pub process_id: i32,
    pub time_zone: TimeZone,
    pub is_day_first: bool,
    pub statement_timeout: Option<Duration>,
    /// These two are the present transaction's.
    pub isolation: Isolation,
    pub is_read_only: bool,
    /// Those that have been set, by their names in lower case.
    values: BTreeMap<String, String>,
}

enum Values {
    Fixed,
    /// Any text: it has no effect on results.
    Any,
    Boolean,
    OneOf(&'static [&'static str]),
    /// Gives the value as it is shown.
    Checked(fn(&mut Settings, &str) -> Result<Option<String>>),
}

struct Parameter {
    name: &'static str,
    default: &'static str,
    /// Whether the client is told of each change.
    is_reported: bool,
    values: Values,
}

const fn parameter(name: &'static str, default: &'static str, is_reported: bool, values: Values) -> Parameter {
    Parameter { name, default, is_reported, values }
}

const ISOLATION_LEVELS: &[&str] = &["read uncommitted", "read committed", "repeatable read", "serializable"];
const PARAMETERS: &[Parameter] = &[
    parameter("application_name", "", true, Values::Any),
    parameter("bytea_output", "hex", false, Values::OneOf(&["hex"])),
    parameter("check_function_bodies", "on", false, Values::Boolean),
    parameter("citus.shard_count", "32", false, Values::Checked(|_, text| within(text, 1, MAX_SHARDS))),
    parameter("client_encoding", "UTF8", true, Values::Checked(encoding)),
    parameter("client_min_messages", "notice", false, Values::OneOf(&["log", "notice", "warning", "error"])),
    parameter("DateStyle", "ISO, MDY", true, Values::Checked(date_style)),
    parameter("default_table_access_method", "heap", false, Values::OneOf(&["heap"])),
    parameter("default_transaction_isolation", "read committed", false, Values::OneOf(ISOLATION_LEVELS)),
    parameter("default_transaction_read_only", "off", true, Values::Boolean),
    parameter("extra_float_digits", "1", false, Values::Checked(|_, text| within(text, 1, 3))),
    parameter("idle_in_transaction_session_timeout", "0", false, Values::OneOf(&["0"])),
    parameter("in_hot_standby", "off", true, Values::Fixed),
    parameter("integer_datetimes", "on", true, Values::Fixed),
    parameter("IntervalStyle", "postgres", true, Values::OneOf(&["postgres"])),
    parameter("is_superuser", "off", true, Values::Fixed),
    parameter("jit", "off", false, Values::Boolean),
    parameter("lc_collate", "C.UTF-8", false, Values::Fixed),
    parameter("lc_ctype", "C.UTF-8", false, Values::Fixed),
    parameter("lock_timeout", "0", false, Values::Any),
    parameter("max_identifier_length", "63", false, Values::Fixed),
    parameter("max_index_keys", "32", false, Values::Fixed),
    parameter("row_security", "on", false, Values::Boolean),
    parameter("search_path", "\"$user\", public", false, Values::Checked(search_path)),
    parameter("server_encoding", "UTF8", true, Values::Fixed),
    parameter("server_version", VERSION, true, Values::Fixed),
    parameter("server_version_num", "150000", false, Values::Fixed),
    parameter("standard_conforming_strings", "on", true, Values::OneOf(&["on"])),
    parameter("statement_timeout", "0", false, Values::Checked(statement_timeout)),
    parameter("synchronous_commit", "on", false, Values::Boolean),
    parameter("TimeZone", "UTC", true, Values::Checked(time_zone)),
    parameter("transaction_isolation", "read committed", false, Values::OneOf(ISOLATION_LEVELS)),
    parameter("transaction_read_only", "off", false, Values::Boolean),
    parameter("work_mem", "4MB", false, Values::Any),
];
/// The first words of the names of PostgreSQL's other parameters.
const OTHER_PARAMETERS: &str = "allow archive array authentication autovacuum backend backslash backtrace bgwriter block \
    bonjour checkpoint client cluster commit compute config constraint cpu cursor data db deadlock debug default dynamic \
    effective enable escape event exit extension external force from fsync full geqo gin hash hba hot huge ident idle \
    ignore jit join krb lc listen lo local log logging logical maintenance max min old parallel password plan port post \
    pre primary promote quote random recovery recursive remove restart restore restrict role segment seed seq session \
    shared ssl stats superuser synchronize synchronous syslog tcp temp timezone trace track transaction transform unix \
    update vacuum wal xmlbinary xmloption zero";

fn within(text: &str, least: i64, most: i64) -> Result<Option<String>> {
    let value =
        parse_integer(text, Type::Int4).map_err(|_| error!(INVALID_PARAMETER, "\"{text}\" is not an integer"))?;
    Ok((least..=most).contains(&value).then(|| value.to_string()))
}

/// Without a conversion, `SQL_ASCII` passes UTF-8 through.
fn encoding(_: &mut Settings, text: &str) -> Result<Option<String>> {
    Ok(match text.to_ascii_lowercase().replace(['-', '_', '\''], "").as_str() {
        "utf8" | "unicode" => Some("UTF8".into()),
        "sqlascii" => Some("SQL_ASCII".into()),
        _ => None,
    })
}

fn date_style(settings: &mut Settings, text: &str) -> Result<Option<String>> {
    for word in text.to_ascii_lowercase().split(',') {
        match word.trim() {
            "iso" => {}
            "mdy" | "us" => settings.is_day_first = false,
            "dmy" | "euro" | "european" => settings.is_day_first = true,
            _ => return Ok(None),
        }
    }
    Ok(Some(if settings.is_day_first { "ISO, DMY" } else { "ISO, MDY" }.into()))
}

fn search_path(_: &mut Settings, text: &str) -> Result<Option<String>> {
    Ok(text.split(',').any(|schema| schema.trim_matches([' ', '"']) == "public").then(|| text.into()))
}

fn statement_timeout(settings: &mut Settings, text: &str) -> Result<Option<String>> {
    let unit = if text.ends_with(|char: char| char.is_ascii_digit()) { "ms" } else { "" };
    let millis = Interval::parse(&format!("{text}{unit}")).ok().and_then(|time| u64::try_from(time.span() / 1000).ok());
    let millis = millis.ok_or_else(|| invalid_value("statement_timeout", text))?;
    settings.statement_timeout = (millis > 0).then(|| Duration::from_millis(millis));
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"), (1, "ms")];
    let whole = units.iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size));
    Ok(Some(whole.map_or("0".into(), |(size, unit)| format!("{}{unit}", millis / size))))
}

/// A bare number is hours to the east.
fn time_zone(settings: &mut Settings, text: &str) -> Result<Option<String>> {
    if let Ok(hours) = text.parse::<f64>() {
        let minutes = (hours.clamp(-99.0, 99.0) * 60.0) as i64;
        settings.time_zone = temporal::fixed_zone(minutes * 60).ok_or_else(|| invalid_value("TimeZone", text))?;
        let clock = format!("{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60).replace(":00", "");
        return Ok(Some(if minutes < 0 { format!("<-{clock}>+{clock}") } else { format!("<+{clock}>-{clock}") }));
    }
    settings.time_zone = temporal::zone(text).map_err(|_| invalid_value("TimeZone", text))?;
    Ok(Some(settings.time_zone.iana_name().map_or_else(|| text.to_ascii_uppercase(), str::to_owned)))
}

fn invalid_value(name: &str, text: &str) -> Error {
    error!(INVALID_PARAMETER, "invalid value for parameter \"{name}\": \"{text}\"")
}

fn find(name: &str) -> Option<&'static Parameter> {
    PARAMETERS.iter().find(|parameter| parameter.name.eq_ignore_ascii_case(name))
}

fn unrecognized(name: &str) -> Error {
    let first_word = name.split('_').next().unwrap_or_default();
    if name.starts_with("citus.") || OTHER_PARAMETERS.split(' ').any(|word| word.eq_ignore_ascii_case(first_word)) {
        return not_supported(&format!("the configuration parameter {name}"));
    }
    error!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\"")
}

/// The name as SHOW spells it.
pub fn shown_name(name: &str) -> &str {
    find(name).map_or(name, |parameter| parameter.name)
}

impl Settings {
    pub fn new(user: &str, database: &str, process_id: i32) -> Settings {
        Settings {
            user: user.into(),
            database: database.into(),
            process_id,
            time_zone: TimeZone::UTC,
            is_day_first: false,
            statement_timeout: None,
            isolation: Isolation::ReadCommitted,
            is_read_only: false,
            values: BTreeMap::new(),
        }
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        let own = self.values.get(&name.to_ascii_lowercase()).map(String::as_str);
        own.or_else(|| Some(find(name)?.default)).ok_or_else(|| unrecognized(name))
    }

    /// A name with a dot is the application's own, and takes any text.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let name = name.to_ascii_lowercase();
        let value = match find(&name).map(|parameter| &parameter.values) {
            None if !name.contains('.') || name.starts_with("citus.") => return Err(unrecognized(&name)),
            None | Some(Values::Any) => Some(text.into()),
            Some(Values::Fixed) => bail!(CANNOT_CHANGE_SETTING, "parameter \"{name}\" cannot be changed"),
            Some(Values::Boolean) => {
                Some(if parse_bool(text).ok_or_else(|| invalid_value(&name, text))? { "on" } else { "off" }.into())
            }
            Some(Values::OneOf(values)) => Some(text.to_ascii_lowercase()).filter(|text| values.contains(&&**text)),
            Some(Values::Checked(check)) => check(self, text)?,
        };
        require!(self.values.len() < MAX_CUSTOM_PARAMETERS, PROGRAM_LIMIT, "too many configuration parameters");
        let value = value.ok_or_else(|| not_supported(&format!("setting {name} to \"{text}\"")))?;
        match (&*name, &*value) {
            ("transaction_isolation", "serializable") => self.isolation = Isolation::Serializable,
            ("transaction_isolation", "repeatable read") => self.isolation = Isolation::RepeatableRead,
            ("transaction_isolation", _) => self.isolation = Isolation::ReadCommitted,
            ("transaction_read_only", value) => self.is_read_only = value == "on",
            _ => {}
        }
        self.values.insert(name, value);
        Ok(())
    }

    /// Gives the next transaction the default modes.
    pub fn reset_modes(&mut self) {
        for mode in ["transaction_isolation", "transaction_read_only"] {
            let default = self.get(&format!("default_{mode}")).unwrap_or_default().to_owned();
            _ = self.set(mode, &default);
        }
    }

    pub fn reported(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let reported = PARAMETERS.iter().filter(|parameter| parameter.is_reported);
        reported.map(|parameter| (parameter.name, self.get(parameter.name).unwrap_or_default()))
    }
}
