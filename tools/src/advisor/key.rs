//! A candidate for the partition key, and how it is written.

use std::fmt;
use std::str::FromStr;

use orrery_api_sql::planning::Filter;
use serde::Serialize;

use crate::Result;
use crate::item::Path;

const MAX_PATHS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// `/a`
    Single,
    /// `/a+/b`
    Hierarchical,
    /// A new property that the application fills: `/a~/b` joins two values, and `/a~100` adds one of 100 suffixes.
    Synthetic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub kind: Kind,
    pub paths: Vec<Path>,
    pub suffixes: Option<u64>,
}

/// How far a query must look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    OnePartition,
    /// The partitions under the first levels of a hierarchical key, which lie together.
    Prefix,
    Everywhere,
}

impl Key {
    pub fn of(kind: Kind, paths: &[&Path]) -> Key {
        Key { kind, paths: paths.iter().copied().cloned().collect(), suffixes: None }
    }

    pub fn reach(&self, query: &Filter) -> Reach {
        match self.paths.iter().take_while(|path| query.fixes(&path.steps)).count() {
            fixed if fixed == self.paths.len() && self.suffixes.is_none() => Reach::OnePartition,
            1.. if self.kind == Kind::Hierarchical => Reach::Prefix,
            _ => Reach::Everywhere,
        }
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Key> {
        let suffixed = text.rsplit_once('~').and_then(|(rest, count)| Some((rest, count.trim().parse::<u64>().ok()?)));
        let (rest, suffixes) = match suffixed.filter(|(rest, _)| !rest.ends_with('/')) {
            Some((rest, count)) => (rest, Some(count)),
            None => (text, None),
        };
        let (kind, separator) = match (rest.contains("+/"), rest.contains("~/") || suffixes.is_some()) {
            (true, true) => return Err(format!("'{text}' is both hierarchical (+) and synthetic (~); choose one")),
            (true, false) => (Kind::Hierarchical, "+/"),
            (false, true) => (Kind::Synthetic, "~/"),
            (false, false) => (Kind::Single, "+/"),
        };
        let paths: Vec<Path> = rest.split(separator).map(str::parse).collect::<Result<_>>()?;
        if paths.len() > MAX_PATHS || suffixes == Some(0) {
            return Err(format!("'{text}' must have at most {MAX_PATHS} paths, and at least one suffix if any"));
        }
        Ok(Key { kind, paths, suffixes })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.paths.iter().map(Path::to_string).chain(self.suffixes.map(|count| count.to_string()));
        formatter.write_str(&parts.collect::<Vec<_>>().join(if self.kind == Kind::Hierarchical { "+" } else { "~" }))
    }
}
