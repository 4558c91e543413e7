//! The Table API, for clients of both Cosmos DB for Table and Azure Table Storage. Where the two differ, it accepts
//! what either accepts.
//!
//! A request is read by `wire`, signed in by `auth` and run by `commands`. `language` is `$filter`, and `mapping` is
//! how entities are items of the core.

mod auth;
mod commands;
mod console;
mod cors;
mod edm;
mod error;
mod language;
mod mapping;
mod wire;

use std::io;
use std::sync::Arc;

use orrery_core::Budget;
use orrery_net::http::{self, Body, HeaderName, HeaderValue, Response};
use orrery_net::{Adapter, Api, Connection, Context, Invitation, Peer};

use crate::auth::{Circumstances, Grant};
use crate::commands::{Call, policies, service};
use crate::error::{Result, Trace};
use crate::wire::format::Endpoint;
use crate::wire::reply::Reply;
use crate::wire::request::Request;
use crate::wire::resource::split_account;

/// Table Storage's limit for a batch. It also holds the largest entity, with its binary values in base64.
const MAX_BODY_BYTES: usize = 4 << 20;
const DEFAULT_VERSION: &str = "2019-02-02";

pub struct TableAdapter {
    context: Arc<Context>,
}

impl Adapter for TableAdapter {
    const API: Api = Api::Table;

    fn new(context: Arc<Context>) -> Self {
        Self { context }
    }

    fn invitation(&self) -> io::Result<Invitation> {
        let (account, url) = (&self.context.account, self.context.url(Api::Table));
        let (name, key, scheme) = (account.name(), account.key(), url.split(':').next().unwrap_or_default());
        let ready = format!(
            "DefaultEndpointsProtocol={scheme};AccountName={name};AccountKey={};TableEndpoint={url}/;",
            key.text()
        );
        Ok(Invitation { hint: ready.clone(), ready })
    }

    async fn serve(self: Arc<Self>, connection: Connection) -> io::Result<()> {
        http::serve(connection, &*self).await
    }
}

impl http::Handler for TableAdapter {
    async fn handle(&self, incoming: &mut http::Request) -> Response {
        let (origin, store) = (incoming.origin(), &self.context.store);
        let (request, trace) = (Request::from_head(&incoming.head), Trace::new(store.clock().now()));
        let grant =
            if request.method == "OPTIONS" { None } else { Some(self.sign_in(&request, &incoming.peer, &trace).await) };
        let budget = self.context.budget(&incoming.peer);

        let outcome = match grant {
            None => cors::preflight(&service::cors_rules(&store.catalog()), &request.headers),
            Some(Err(refusal)) => Err(refusal),
            Some(Ok(grant)) => self.answer(&request, &mut incoming.body, grant, origin, &budget, &trace).await,
        };
        let user_agent = || incoming.head.headers.get("user-agent").and_then(|agent| agent.to_str().ok());
        let wait = outcome.as_ref().err().and_then(|error| error.retry_after_seconds(user_agent()));
        let mut reply = outcome
            .unwrap_or_else(|error| error.into_reply(&trace))
            .with_header("x-ms-request-id", trace.request_id.to_string())
            .with_header("x-ms-request-charge", budget.settle().to_string())
            .with_header("x-ms-version", request.headers.version.unwrap_or(DEFAULT_VERSION).to_owned());
        if let Some(wait) = wait {
            reply = reply.with_header("Retry-After", wait.to_string());
        }
        if let Some(id) = request.headers.client_request_id {
            reply = reply.with_header("x-ms-client-request-id", id.to_owned());
        }
        if let Some(origin) = request.headers.origin.filter(|_| request.method != "OPTIONS") {
            reply = cors::expose(&service::cors_rules(&store.catalog()), origin, &request, reply);
        }
        into_response(reply)
    }
}

impl TableAdapter {
    /// No byte of the body is kept before the request has signed in.
    async fn answer(
        &self,
        head: &Request<'_>,
        body: &mut Body,
        grant: Grant,
        origin: String,
        budget: &Budget,
        trace: &Trace,
    ) -> Result<Reply> {
        let Context { store, account, .. } = &*self.context;
        let body = body.read(MAX_BODY_BYTES).await?;
        let endpoint = match split_account(head, account).0 {
            Some(name) => Endpoint { url: format!("{origin}/{name}"), account: name },
            None => Endpoint { url: origin, account: account.name() },
        };
        let call = Call { store, account, budget, grant, endpoint, trace };
        commands::run(&call, &Request { body: &body, ..head.clone() }).await
    }

    async fn sign_in(&self, request: &Request<'_>, peer: &Peer, trace: &Trace) -> Result<Grant> {
        let Context { store, account, .. } = &*self.context;
        // Clients sign by the real time, even after a test has moved the store's clock.
        let now = trace.time.plus_seconds(-(self.context.store.clock().skipped().as_secs() as i64));
        let circumstances = Circumstances { now, client: peer.remote.ip(), is_tls: peer.is_tls() };
        let stored_policy = |table: &str, id: &str| policies::find(&store.catalog(), table, id);
        let outcome = auth::authenticate(request, account, &circumstances, stored_policy);
        match outcome {
            Ok((_, credential)) => peer.signed_in(credential),
            Err(_) => peer.sign_in_failed().await,
        }
        outcome.map(|(grant, _)| grant)
    }
}

fn into_response(reply: Reply) -> Response {
    let mut response = Response::new(reply.body.into());
    *response.status_mut() = reply.status;
    response.headers_mut().reserve(reply.headers.len());
    for (name, value) in reply.headers {
        let name = HeaderName::try_from(name).expect("the names of headers are constants");
        // As bytes, since a request's own headers need not be ASCII.
        let value = HeaderValue::from_bytes(value.as_bytes()).expect("a value is escaped, or came in a header itself");
        response.headers_mut().append(name, value);
    }
    response
}
