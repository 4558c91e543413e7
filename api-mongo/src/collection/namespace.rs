use std::fmt;

use orrery_core::Container;
use orrery_core::value::Text;

use crate::error::{Result, bail};

const MAX_DATABASE_NAME_BYTES: usize = 63;
const MAX_NAMESPACE_BYTES: usize = 255;

/// A collection's full name, written `database.name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    pub database: Text,
    pub name: Text,
}

impl Namespace {
    pub fn new(database: &str, name: &str) -> Namespace {
        Namespace { database: database.into(), name: name.into() }
    }

    pub fn of(container: &Container) -> Namespace {
        Namespace::new(&container.database, &container.name)
    }

    pub fn parse(dotted: &str) -> Result<Namespace> {
        match dotted.split_once('.') {
            Some((database, name)) if !database.is_empty() && !name.is_empty() => Ok(Namespace::new(database, name)),
            _ => bail!(InvalidNamespace, "Invalid namespace specified '{dotted}'"),
        }
    }

    /// Another collection in the same database.
    pub fn sibling(&self, name: &str) -> Namespace {
        Namespace::new(&self.database, name)
    }

    /// MongoDB's rules for a name that is about to be created. Names that other APIs made are not held to them.
    pub fn check(&self) -> Result<()> {
        let is_valid = !self.name.is_empty()
            && !self.name.starts_with('.')
            && !self.name.contains(['$', '\0'])
            && (!self.name.starts_with("system.") || self.name == "system.js")
            && self.database.len() + 1 + self.name.len() <= MAX_NAMESPACE_BYTES;
        if !is_valid {
            bail!(InvalidNamespace, "Invalid collection name: {self}");
        }
        Ok(())
    }
}

pub fn check_database_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_DATABASE_NAME_BYTES || name.contains(['/', '\\', '.', ' ', '"', '$', '\0']) {
        bail!(InvalidNamespace, "Invalid database name: '{name}'");
    }
    Ok(())
}

impl fmt::Display for Namespace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.database, self.name)
    }
}
