//! What an adapter gives the web console, so that the console knows no language itself.

use std::sync::Arc;

pub use futures_util::future::BoxFuture;
use orrery_core::{Container, Item, Reader};
use serde::Deserialize;

use crate::Peer;

/// An API's language and its view of an item. An error is the message that a client of the API would be given.
pub trait Language: Send + Sync {
    /// Runs what a user typed, as a client of this API would, and gives one page of the results.
    fn run<'a>(&'a self, statement: &'a Statement, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Page, String>>;

    /// The item as this API shows it, in JSON.
    fn show(&self, reader: &Reader, container: &Arc<Container>, item: &Item) -> Result<String, String>;

    /// The item with this partition key, a JSON array, and this id. Only the NoSQL API names items so.
    fn find(&self, _: &Reader, _: &Arc<Container>, _partition_key: &str, _id: &str) -> Result<Option<Item>, String> {
        Ok(None)
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Statement {
    pub database: String,
    pub container: String,
    pub text: String,
    pub page_size: usize,
    /// From the page before.
    pub continuation: Option<String>,
}

#[derive(Default)]
pub struct Page {
    /// Each is JSON.
    pub results: Vec<String>,
    pub charge: f64,
    pub continuation: Option<String>,
    /// Sentences for the user, such as warnings.
    pub notes: Vec<String>,
}

/// JSON from a writer that works on bytes.
pub fn json_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).expect("JSON is UTF-8")
}
