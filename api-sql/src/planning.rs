//! What the partition key advisor and the RU calculator need to know of this API, with no request and no server.

use std::sync::Arc;

use orrery_core::query::{Position, Query};
use orrery_core::value::Value;
use orrery_core::{Container, Reader, charge};
use orrery_net::Adapter;
use serde_json::json;

use crate::SqlAdapter;
use crate::collection::Collection;
use crate::error::Error;
use crate::language::compile::Dialect;
use crate::language::program::Block;
use crate::language::routing::{Component, possible_keys};
use crate::mapping::{Document, read_body};
use crate::query::Statement;
use crate::resources::definition::Definition;
use crate::resources::{Json, paths};

/// No item nests deeper.
const MAX_STEPS: usize = 128;

/// The names in the path of one property, such as `/address/"zip code"`.
pub fn path_steps(text: &str) -> Option<Vec<String>> {
    let is_name = |step: &String| !matches!(step.as_str(), "" | "*" | "?" | "[]");
    paths::steps(text).ok().filter(|steps| (1..=MAX_STEPS).contains(&steps.len()) && steps.iter().all(is_name))
}

/// A query, as far as it decides which partitions are read.
pub struct Filter(Arc<Block>);

impl Filter {
    /// Each parameter stands for some one value.
    pub fn parse(text: &str) -> Result<Filter, String> {
        let mut statement = Statement::new(text).map_err(message)?;
        for (at, _) in text.match_indices('@') {
            let length = text[at + 1..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len() - at - 1);
            let (name, before) = (&text[at..=at + length], text[..at].trim_end().as_bytes());
            let follows =
                |word: &&str| before[before.len().saturating_sub(word.len())..].eq_ignore_ascii_case(word.as_bytes());
            let is_count = ["TOP", "OFFSET", "LIMIT"].iter().any(follows);
            statement.parameters.insert(name.into(), Arc::new(if is_count { Value::from(1) } else { name.into() }));
        }
        Ok(Filter(statement.prepare(&Dialect { reads_items: true, ..Dialect::default() }).map_err(message)?.block))
    }

    /// Whether every item that it can match has one and the same value at this path.
    pub fn fixes(&self, steps: &[String]) -> bool {
        let Some(path) = paths::stored(steps.to_vec()) else { return false };
        let keys = possible_keys(&self.0, &[path]);
        keys.first().is_some_and(|first| first[0] != Component::Any && keys.iter().all(|key| key == first))
    }
}

/// Visits each item of a container as the JSON that a client gets.
pub fn each_document(
    reader: &Reader,
    container: &Arc<Container>,
    mut visit: impl FnMut(&str) -> Result<(), String>,
) -> Result<(), String> {
    let (collection, mut text) = (Collection::new(container.clone()).map_err(message)?, Vec::new());
    for item in reader.query(container, &Query::default(), &Position::default()).map_err(message)?.items {
        text.clear();
        Document::of(&item.map_err(message)?, &collection.home).write(&mut text);
        visit(str::from_utf8(&text).expect("JSON text is UTF-8"))?;
    }
    Ok(())
}

/// The bytes and index terms that a write of each document is charged for, under this partition key and indexing policy.
pub fn measure(
    key: Json,
    policy: Option<&Json>,
    documents: impl Iterator<Item = String>,
) -> Result<Vec<(usize, usize)>, String> {
    let mut policy = policy.cloned().unwrap_or_else(|| json!({}));
    // These need a second policy to be valid, and add no terms.
    policy.as_object_mut().map(|policy| policy.remove("vectorIndexes"));
    let properties = [("indexingPolicy", policy), ("partitionKey", key)];
    let define = || {
        let definition = Definition::new(properties.into_iter().map(|(name, value)| (name.into(), value)).collect())?;
        let mut container = definition.create("samples")?;
        container.compile(&SqlAdapter::compilers())?;
        Ok::<_, Error>(container)
    };
    let container = define().map_err(|error| format!("the container: {}", message(error)))?;
    let size = |text: &str| Ok::<_, Error>(charge::measure(&container, read_body(text.as_bytes())?.record())?);
    let numbered =
        |(at, text): (usize, String)| size(&text).map_err(|error| format!("sample {}: {}", at + 1, message(error)));
    documents.enumerate().map(numbered).collect()
}

/// A fault in a query comes as JSON, of which a person needs only the sentence.
fn message(error: impl Into<Error>) -> String {
    let error: Error = error.into();
    let report =
        error.message().find('{').and_then(|start| serde_json::from_str::<Json>(&error.message()[start..]).ok());
    report.as_ref().and_then(|report| report["errors"][0]["message"].as_str()).unwrap_or(error.message()).into()
}
