//! Queries and items for the web console.

use std::sync::Arc;

use orrery_core::{Container, Item, Reader};
use orrery_net::Peer;
use orrery_net::http::Method;
use orrery_net::language::{BoxFuture, Language, Page, Statement, json_text};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::SqlAdapter;
use crate::error::{Error, Result};
use crate::mapping::Document;
use crate::wire::{Kind, Link, Options, Request, header};

#[derive(Deserialize)]
struct Answer {
    #[serde(default, rename = "Documents")]
    documents: Vec<Box<RawValue>>,
    message: Option<String>,
}

impl Language for SqlAdapter {
    fn run<'a>(&'a self, statement: &'a Statement, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Page, String>> {
        Box::pin(async move {
            let page_size = statement.page_size.to_string();
            let mut options = Options::default();
            options.set("x-ms-documentdb-isquery", "true");
            options.set("content-type", "application/query+json");
            options.set("x-ms-documentdb-query-enablecrosspartition", "true");
            options.set("x-ms-max-item-count", &page_size);
            options.set("x-ms-continuation", statement.continuation.as_deref().unwrap_or_default());
            let steps = vec![
                (Kind::Databases, statement.database.as_str().into()),
                (Kind::Containers, statement.container.as_str().into()),
            ];
            let link = Link { steps, feed: Some(Kind::Documents) };
            let body = serde_json::json!({ "query": statement.text }).to_string();
            let credential = peer.credential().ok_or("Sign in first.")?;
            let reply =
                self.execute(&Request { method: Method::POST, link, options, peer }, credential, body.as_bytes()).await;

            let answer: Answer = serde_json::from_slice(&reply.body).map_err(|error| error.to_string())?;
            answer.message.map_or(Ok(()), Err)?;
            Ok(Page {
                results: answer.documents.iter().map(|document| document.get().to_owned()).collect(),
                charge: reply.header(&header::CHARGE).and_then(|charge| charge.parse().ok()).unwrap_or_default(),
                continuation: reply.header(&header::CONTINUATION).map(str::to_owned),
                notes: Vec::new(),
            })
        })
    }

    fn show(&self, _: &Reader, container: &Arc<Container>, item: &Item) -> Result<String, String> {
        Ok(json_text(Document::of(item, &self.collection(container).map_err(message)?.home).to_json()))
    }

    fn find(&self, reader: &Reader, container: &Arc<Container>, key: &str, id: &str) -> Result<Option<Item>, String> {
        let find = || {
            let collection = self.collection(container)?;
            let Some(key) = collection.item_key(&collection.read_key(key)?, id)? else { return Ok(None) };
            Ok(reader.get(container, &key)?)
        };
        find().map_err(message)
    }
}

fn message(error: Error) -> String {
    error.message().to_owned()
}
