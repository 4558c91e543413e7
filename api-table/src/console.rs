//! Filters and entities for the web console.

use std::sync::Arc;

use orrery_core::{Container, Item, Reader};
use orrery_net::language::{BoxFuture, Language, Page, Statement, json_text};
use orrery_net::{Api, Peer};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::TableAdapter;
use crate::auth::Grant;
use crate::commands::{self, Call};
use crate::error::Trace;
use crate::mapping::{DATABASE, Entity};
use crate::wire::format::{Endpoint, Format};
use crate::wire::reply::Reply;
use crate::wire::request::{Headers, Parameters, Request};
use crate::wire::resource::escaped;

#[derive(Deserialize)]
struct Answer {
    value: Vec<Box<RawValue>>,
}

impl Language for TableAdapter {
    /// The text is a `$filter`.
    fn run<'a>(&'a self, statement: &'a Statement, peer: &'a Arc<Peer>) -> BoxFuture<'a, Result<Page, String>> {
        Box::pin(async move {
            if statement.database != DATABASE {
                return Err(format!("The Table API reaches only the containers of the database {DATABASE}."));
            }
            let query = form_urlencoded::Serializer::new(statement.continuation.clone().unwrap_or_default())
                .append_pair("$filter", statement.text.trim())
                .append_pair("$top", &statement.page_size.to_string())
                .finish();
            let path = format!("/{}()", escaped(&statement.container));
            let (store, account) = (&self.context.store, &self.context.account);
            let (budget, trace) = (&self.context.budget(peer), &Trace::new(store.clock().now()));
            let call = Call { store, account, budget, grant: Grant::All, endpoint: self.endpoint(), trace };
            let reply = commands::run(&call, &get(&path, &query)).await.map_err(|error| error.message)?;

            let answer: Answer = serde_json::from_slice(&reply.body).map_err(|error| error.to_string())?;
            let next = reply
                .headers
                .iter()
                .filter_map(|(name, value)| Some((name.strip_prefix("x-ms-continuation-")?, value)));
            let continuation = form_urlencoded::Serializer::new(String::new()).extend_pairs(next).finish();
            Ok(Page {
                results: answer.value.iter().map(|entity| entity.get().to_owned()).collect(),
                charge: budget.charge(),
                continuation: Some(continuation).filter(|query| !query.is_empty()),
                notes: Vec::new(),
            })
        })
    }

    fn show(&self, _: &Reader, container: &Arc<Container>, item: &Item) -> Result<String, String> {
        let (request, endpoint) = (get("/", ""), self.endpoint());
        let format = Format::of(&request, &endpoint).map_err(|error| error.message)?;
        Ok(json_text(format.entity(Reply::no_content(), &container.name, &Entity::new(container, item)).body))
    }
}

impl TableAdapter {
    fn endpoint(&self) -> Endpoint<'_> {
        Endpoint { url: self.context.url(Api::Table), account: self.context.account.name() }
    }
}

fn get<'a>(path: &'a str, query: &'a str) -> Request<'a> {
    Request { method: "GET", path, parameters: Parameters::parse(query), headers: Headers::default(), body: &[] }
}
