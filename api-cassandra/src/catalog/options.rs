//! The options of keyspaces and tables. Most tune Cassandra's own storage: those are checked, kept and shown.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use orrery_core::throughput::{Mode, Throughput};
use orrery_core::value::{Record, Value};
use serde::{Deserialize, Serialize};

use super::settings::KeyspaceSettings;
use super::system::DATA_CENTER;
use crate::error::{Error, Result};
use crate::language::ast::{Joined, Properties, Property};
use crate::language::display::Quoted;

pub const MAX_TTL_SECONDS: i64 = 20 * 365 * 24 * 60 * 60;

const INT: f64 = i32::MAX as f64;
const THROUGHPUT: &str = "cosmosdb_provisioned_throughput";
const AUTOSCALE: &str = "cosmosdb_autoscale_max_throughput";

type Entries = BTreeMap<String, String>;

pub enum Kind {
    Text,
    Flag,
    Whole(RangeInclusive<f64>),
    Fraction(RangeInclusive<f64>),
    /// Checks the entries and fills in their defaults.
    Map(fn(&mut Entries) -> Result<()>),
}

/// Each table option with its default, in the order of DESCRIBE.
pub const TABLE_OPTIONS: [(&str, Kind, &str); 19] = [
    ("additional_write_policy", Kind::Text, "99p"),
    ("allow_auto_snapshot", Kind::Flag, "true"),
    ("bloom_filter_fp_chance", Kind::Fraction(6.72e-5..=1.0), "0.01"),
    ("caching", Kind::Map(caching), ""),
    ("cdc", Kind::Flag, "false"),
    ("comment", Kind::Text, ""),
    ("compaction", Kind::Map(compaction), ""),
    ("compression", Kind::Map(compression), ""),
    ("memtable", Kind::Text, "default"),
    ("crc_check_chance", Kind::Fraction(0.0..=1.0), "1.0"),
    ("default_time_to_live", Kind::Whole(0.0..=MAX_TTL_SECONDS as f64), "0"),
    ("extensions", Kind::Map(extensions), ""),
    ("gc_grace_seconds", Kind::Whole(0.0..=INT), "864000"),
    ("incremental_backups", Kind::Flag, "true"),
    ("max_index_interval", Kind::Whole(1.0..=INT), "2048"),
    ("memtable_flush_period_in_ms", Kind::Whole(0.0..=INT), "0"),
    ("min_index_interval", Kind::Whole(1.0..=INT), "128"),
    ("read_repair", Kind::Text, "BLOCKING"),
    ("speculative_retry", Kind::Text, "99p"),
];

/// Shown only when they were given. They ask for what always holds here.
const COSMOS_OPTIONS: [(&str, Kind); 3] = [
    ("cosmosdb_cell_level_timestamp", Kind::Flag),
    ("cosmosdb_cell_level_timestamp_tombstones", Kind::Flag),
    ("cosmosdb_cell_level_timetolive", Kind::Flag),
];

/// Old schemas still set these and drivers still read them, but Cassandra ignores them.
pub const OBSOLETE_OPTIONS: [&str; 2] = ["dclocal_read_repair_chance", "read_repair_chance"];

/// The options that were given, after their check.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options(BTreeMap<String, Value>);

macro_rules! misconfigured {
    ($($message:tt)*) => { return Err(Error::configuration(format!($($message)*))) };
}

impl Options {
    pub fn set(&mut self, name: &str, property: &Property) -> Result<()> {
        let table_option = TABLE_OPTIONS.iter().find(|option| option.0 == name).map(|option| &option.1);
        let value = match table_option
            .or_else(|| COSMOS_OPTIONS.iter().find(|option| option.0 == name).map(|option| &option.1))
        {
            Some(kind) => kind.check(name, property)?,
            None if OBSOLETE_OPTIONS.contains(&name) || is_throughput(name) => return Ok(()),
            None => return Err(unknown(name)),
        };
        self.0.insert(name.into(), value);
        Ok(())
    }

    /// The value of a table option.
    pub fn get(&self, name: &str) -> Value {
        self.0.get(name).cloned().unwrap_or_else(|| {
            let (_, kind, default) = TABLE_OPTIONS.iter().find(|option| option.0 == name).expect("the option exists");
            let default =
                if let Kind::Map(_) = kind { Property::Map(Vec::new()) } else { Property::Text((*default).into()) };
            kind.check(name, &default).expect("a default is valid")
        })
    }

    pub fn seconds(&self, name: &str) -> u32 {
        self.get(name).view().as_i64().unwrap_or(0) as u32
    }

    /// Cosmos DB's options as `name = value`.
    pub fn cosmos_clauses(&self) -> impl Iterator<Item = String> {
        COSMOS_OPTIONS.iter().filter_map(|(name, _)| Some(clause(name, self.0.get(*name)?)))
    }
}

fn is_throughput(name: &str) -> bool {
    name == THROUGHPUT || name == AUTOSCALE
}

/// The throughput that the properties ask for. It is kept by the core, and not among the [`Options`].
pub fn throughput(properties: &Properties) -> Result<Option<Throughput>> {
    let mut given = properties.iter().filter(|(name, _)| is_throughput(name));
    let Some((name, property)) = given.next() else { return Ok(None) };
    if given.next().is_some() {
        misconfigured!("Give either {THROUGHPUT} or {AUTOSCALE}, not both");
    }
    let units = Kind::Whole(-INT..=INT).check(name, property)?.view().as_i64().unwrap_or(0);
    Ok(Some(Throughput::new(if name == AUTOSCALE { Mode::Autoscale } else { Mode::Manual }, units)))
}

pub fn throughput_clause(Throughput { mode, units, .. }: Throughput) -> String {
    format!("{} = {units}", if mode == Mode::Autoscale { AUTOSCALE } else { THROUGHPUT })
}

pub fn clause(name: &str, value: &Value) -> String {
    match value {
        Value::String(text) => format!("{name} = {}", Quoted(text)),
        Value::Record(entries) => {
            let entry = |(key, value): (&str, &Value)| {
                format!("{}: {}", Quoted(key), Quoted(value.as_str().unwrap_or_default()))
            };
            format!("{name} = {{{}}}", Joined(&entries.iter().map(entry).collect::<Vec<_>>()))
        }
        _ => format!("{name} = {}", crate::language::text::format(value.view())),
    }
}

pub fn text_map(entries: &Entries) -> Value {
    entries.iter().map(|(name, value)| (name.as_str(), value.as_str().into())).collect::<Record>().into()
}

fn unknown(name: &str) -> Error {
    Error::syntax(format!("Unknown property '{name}'"))
}

impl Kind {
    fn check(&self, name: &str, property: &Property) -> Result<Value> {
        let malformed = || Error::syntax(format!("Invalid value for property '{name}'"));
        let (number, range) = match (self, property) {
            (Kind::Map(complete), Property::Map(entries)) => {
                let mut entries = entries.iter().cloned().collect();
                return complete(&mut entries).map(|()| text_map(&entries));
            }
            (Kind::Text, Property::Text(text)) => return Ok(text.as_str().into()),
            (Kind::Flag, Property::Text(text)) => return flag(text).map(Value::Bool).ok_or_else(malformed),
            (Kind::Whole(range), Property::Text(text)) => (text.parse().ok().map(Value::I32), range),
            (Kind::Fraction(range), Property::Text(text)) => (text.parse().ok().map(Value::F64), range),
            _ => return Err(malformed()),
        };
        let number = number.ok_or_else(malformed)?;
        match number.view().as_f64() {
            Some(given) if !range.contains(&given) => {
                misconfigured!("{name} must be from {} to {} (got {given})", range.start(), range.end())
            }
            _ => Ok(number),
        }
    }
}

fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn fill(entries: &mut Entries, defaults: &[(&str, &str)]) {
    for (name, default) in defaults {
        entries.entry((*name).into()).or_insert_with(|| (*default).into());
    }
}

fn refuse_others(entries: &Entries, option: &str, known: &[&str]) -> Result<()> {
    match entries.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => misconfigured!("Unknown {option} options {name}"),
        None => Ok(()),
    }
}

/// Gives the class its full name, and returns the short one.
fn qualify(entries: &mut Entries, option: &str, package: &str, classes: &[&'static str]) -> Result<&'static str> {
    let Some(given) = entries.get_mut("class") else {
        misconfigured!("Missing sub-option 'class' for the '{option}' option.")
    };
    let full_name = |class: &str| format!("org.apache.cassandra.{package}.{class}");
    match classes.iter().find(|class| *class == given || full_name(class) == *given) {
        Some(class) => {
            *given = full_name(class);
            Ok(class)
        }
        None => misconfigured!("Unable to find {option} strategy class '{given}'"),
    }
}

fn caching(entries: &mut Entries) -> Result<()> {
    fill(entries, &[("keys", "ALL"), ("rows_per_partition", "NONE")]);
    refuse_others(entries, "caching", &["keys", "rows_per_partition"])
}

fn extensions(entries: &mut Entries) -> Result<()> {
    refuse_others(entries, "extensions", &[])
}

fn compaction(entries: &mut Entries) -> Result<()> {
    const CLASSES: [&str; 4] = [
        "SizeTieredCompactionStrategy",
        "LeveledCompactionStrategy",
        "TimeWindowCompactionStrategy",
        "UnifiedCompactionStrategy",
    ];
    if entries.is_empty() {
        fill(entries, &[("class", CLASSES[0])]);
    }
    fill(entries, &[("max_threshold", "32"), ("min_threshold", "4")]);
    if let Some((name, value)) = entries.iter().find(|(_, value)| value.starts_with('-')) {
        misconfigured!("{name} must be larger than 0, but was {value}");
    }
    qualify(entries, "compaction", "db.compaction", &CLASSES).map(drop)
}

fn compression(entries: &mut Entries) -> Result<()> {
    const CLASSES: [&str; 5] =
        ["LZ4Compressor", "SnappyCompressor", "DeflateCompressor", "ZstdCompressor", "NoopCompressor"];
    if entries.get("enabled").is_some_and(|enabled| flag(enabled) == Some(false)) {
        if entries.len() > 1 {
            misconfigured!("If the 'enabled' option is set to false no other options must be specified");
        }
        return Ok(());
    }
    if entries.is_empty() {
        fill(entries, &[("class", CLASSES[0])]);
    }
    entries.remove("enabled");
    fill(entries, &[("chunk_length_in_kb", "16")]);
    if !entries["chunk_length_in_kb"].parse().is_ok_and(|length: u32| length.is_power_of_two() && length < 1 << 21) {
        misconfigured!("chunk_length_in_kb must be a power of 2");
    }
    qualify(entries, "compression", "io.compress", &CLASSES)?;
    let tuning = ["compression_level", "lz4_compressor_type", "lz4_high_compressor_level", "min_compress_ratio"];
    refuse_others(entries, "compression", &[&["class", "chunk_length_in_kb"], &tuning[..]].concat())
}

impl KeyspaceSettings {
    pub fn set(&mut self, name: &str, property: &Property) -> Result<()> {
        match (name, property) {
            ("replication", Property::Map(entries)) => {
                self.replication = replication(entries.iter().cloned().collect())?
            }
            ("replication", _) => {
                return Err(Error::syntax("Invalid value for property 'replication'. It should be a map."));
            }
            ("durable_writes", _) => self.durable_writes = Kind::Flag.check(name, property)? == true.into(),
            (THROUGHPUT | AUTOSCALE, _) => {}
            _ => return Err(unknown(name)),
        }
        Ok(())
    }
}

/// There is one copy of the data, whatever this says. As in Cosmos DB, the factor may be left out.
fn replication(mut entries: Entries) -> Result<Entries> {
    let class = qualify(&mut entries, "replication", "locator", &["SimpleStrategy", "NetworkTopologyStrategy"])?;
    let place = if class == "SimpleStrategy" { "replication_factor" } else { DATA_CENTER };
    let factor = entries.remove("replication_factor").unwrap_or_else(|| "1".into());
    if let Some(name) = entries.keys().find(|name| *name != "class" && *name != place) {
        misconfigured!("Unrecognized strategy option {{{name}}} passed to {class} for keyspace replication");
    }
    if entries.entry(place.into()).or_insert(factor).parse::<u32>().is_err() {
        misconfigured!("Replication factor must be numeric and non-negative; found {}", entries[place]);
    }
    Ok(entries)
}
