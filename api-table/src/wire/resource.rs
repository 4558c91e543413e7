//! What a URL names.
//!
//! ```text
//! /                                   the service
//! /$batch                             an entity group transaction
//! /Tables    /Tables('T')             the list of tables, and one entry in it
//! /T    /T()                          the entities of a table
//! /T(PartitionKey='p',RowKey='r')     one entity
//! ```
//!
//! Each may follow `/<account>`, the path style that Azurite uses.

use std::fmt;

use orrery_net::Account;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::request::Request;
use crate::error::{Code, Error, Result};
use crate::language::take_quoted;

#[derive(Debug, PartialEq, Eq)]
pub enum Resource {
    Service,
    Batch,
    Tables,
    Table(String),
    Entities(String),
    Entity(String, Keys),
}

/// The identity of an entity. Keys order as entities do.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Keys {
    pub partition: String,
    pub row: String,
}

/// Splits the account, if the URL is in path style, from the rest of the path.
///
/// A table may be named like an account, so a lone segment is the account only in a request to the service.
pub fn split_account<'a>(request: &Request<'a>, account: &Account) -> (Option<&'a str>, &'a str) {
    let path = request.path.trim_start_matches('/');
    let to_service = request.parameters.get("restype") == Some("service");
    let names_account = |segment: &str| account.has_name(segment.strip_suffix("-secondary").unwrap_or(segment));
    match path.split_once('/') {
        Some((first, rest)) if names_account(first) && (to_service || !rest.is_empty()) => (Some(first), rest),
        None if to_service && names_account(path) => (Some(path), ""),
        _ => (None, path),
    }
}

impl Resource {
    /// Reads a path that holds no account. It is decoded first, because clients differ on what they encode.
    pub fn parse(path: &str) -> Result<Self> {
        let path = percent_decode_str(path.trim_matches('/')).decode_utf8().map_err(|_| invalid_uri())?;
        let (name, arguments) = match path.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')').ok_or_else(invalid_uri)?.trim()),
            None => (path.as_ref(), ""),
        };
        Ok(match (name, arguments) {
            ("", "") => Self::Service,
            ("$batch", "") => Self::Batch,
            (_, "") if is_table_list(name) => Self::Tables,
            _ if is_table_list(name) => Self::Table(parse_table_name(arguments).ok_or_else(invalid_uri)?),
            (_, "") => Self::Entities(name.to_owned()),
            _ => Self::Entity(name.to_owned(), parse_keys(arguments).ok_or_else(invalid_uri)?),
        })
    }
}

fn is_table_list(name: &str) -> bool {
    name.eq_ignore_ascii_case("Tables")
}

fn parse_table_name(arguments: &str) -> Option<String> {
    let (name, rest) = take_quoted(arguments.strip_prefix("TableName=").unwrap_or(arguments))?;
    rest.is_empty().then_some(name)
}

fn parse_keys(arguments: &str) -> Option<Keys> {
    fn take_argument(text: &str) -> Option<(&str, String, &str)> {
        let (name, rest) = text.split_once('=')?;
        let (value, rest) = take_quoted(rest.trim_start())?;
        Some((name.trim(), value, rest.trim_start()))
    }
    let (first_name, first, rest) = take_argument(arguments)?;
    let (second_name, second, rest) = take_argument(rest.strip_prefix(',')?)?;
    match (first_name, second_name, rest) {
        ("PartitionKey", "RowKey", "") => Some(Keys { partition: first, row: second }),
        ("RowKey", "PartitionKey", "") => Some(Keys { partition: second, row: first }),
        _ => None,
    }
}

fn invalid_uri() -> Error {
    Error::new(Code::InvalidUri, "The requested URI does not represent any resource on the server.")
}

/// Text as it stands in a URL.
pub fn escaped(text: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED)
}

/// The path of an entity, without a leading slash.
pub fn entity_path(table: &str, partition_key: &str, row_key: &str) -> String {
    let (partition_key, row_key) = (partition_key.replace('\'', "''"), row_key.replace('\'', "''"));
    format!("{}(PartitionKey='{}',RowKey='{}')", escaped(table), escaped(&partition_key), escaped(&row_key))
}

/// The path of a table's entry in the list of tables, without a leading slash.
pub fn table_path(table: &str) -> String {
    format!("Tables('{}')", escaped(&table.replace('\'', "''")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entity(partition: &str, row: &str) -> Resource {
        Resource::Entity("T".into(), Keys { partition: partition.into(), row: row.into() })
    }

    #[test]
    fn reads_each_kind_of_path() {
        let cases = [
            ("", Resource::Service),
            ("$batch", Resource::Batch),
            ("%24batch", Resource::Batch),
            ("Tables()", Resource::Tables),
            ("tables('a''b')", Resource::Table("a'b".into())),
            ("T", Resource::Entities("T".into())),
            ("T()", Resource::Entities("T".into())),
            ("T(PartitionKey='',RowKey='')", entity("", "")),
            ("T(RowKey='r',%20PartitionKey='p')", entity("p", "r")),
            ("T(PartitionKey=%27a%27%27),b=%27,RowKey='1+1 100%')", entity("a'),b=", "1+1 100%")),
        ];
        for (path, expected) in cases {
            assert_eq!(Resource::parse(path).unwrap(), expected, "{path}");
        }
    }

    #[test]
    fn refuses_malformed_paths() {
        for path in ["T(", "T(PartitionKey='p')", "T(PartitionKey='p',RowKey='r)", "T(a='p',b='r')", "Tables(T)", "%ff"]
        {
            assert_eq!(Resource::parse(path).unwrap_err().code, Code::InvalidUri, "{path}");
        }
    }

    proptest! {
        #[test]
        fn any_keys_survive_their_path(partition: String, row: String) {
            prop_assert_eq!(Resource::parse(&entity_path("T", &partition, &row)).unwrap(), entity(&partition, &row));
        }
    }
}
