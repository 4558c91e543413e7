//! Routes a request to its handler.

mod account;
mod batch;
mod change_feed;
mod children;
mod conflicts;
mod containers;
mod databases;
mod documents;
mod feeds;
mod lines;
mod locations;
mod metrics;
mod offers;
mod plans;
mod queries;
mod scripting;
mod session;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use orrery_core::{Budget, Container, Store};
use orrery_net::Credential;
use orrery_net::http::{Method, StatusCode};

use crate::SqlAdapter;
use crate::collection::Collection;
use crate::error::{Error, Result, substatus};
use crate::resources::lookup::find_container;
use crate::wire::{Kind, Reply, Request, header};

/// Stops a query that would keep a thread for ever. Scripts have less.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// One request that is being answered.
pub struct Call<'a> {
    adapter: &'a SqlAdapter,
    store: &'a Store,
    request: &'a Request<'a>,
    body: &'a [u8],
    credential: Credential,
    budget: Budget,
}

impl<'a> Deref for Call<'a> {
    type Target = Request<'a>;

    fn deref(&self) -> &Request<'a> {
        self.request
    }
}

impl SqlAdapter {
    /// Answers a request that has been authorised.
    pub(crate) async fn execute(&self, request: &Request<'_>, credential: Credential, body: &[u8]) -> Reply {
        let store = &self.context.store;
        let budget = self.context.budget_as(request.peer, Some(credential)).with_timeout(TIME_LIMIT);
        let call = Call { adapter: self, store, request, body, credential, budget };
        let mut reply = call.route().await.unwrap_or_else(Reply::from);
        if reply.status.as_u16() >= 400 {
            tracing::debug!(method = %request.method, link = ?request.link, status = %reply.status, "refused");
        }
        let charge = call.budget.settle();
        // A query that was kept between pages has a budget of its own.
        if reply.header(&header::CHARGE).is_none() {
            reply.set_charge(charge);
        }
        reply
    }

    pub(crate) fn collection(&self, container: &Arc<Container>) -> Result<Arc<Collection>> {
        if let Some(cached) =
            self.collections.get(&container.id).filter(|cached| cached.container.version == container.version)
        {
            return Ok(cached);
        }
        let collection = Arc::new(Collection::new(container.clone())?);
        self.collections.insert(container.id, collection.clone());
        Ok(collection)
    }
}

impl Call<'_> {
    async fn route(&self) -> Result<Reply> {
        self.check_general_options()?;
        match self.link.kind() {
            Some(Kind::Documents | Kind::Operations) => documents::handle(self).await,
            Some(Kind::Procedures) if self.method == Method::POST && self.link.feed.is_none() => {
                documents::handle(self).await
            }
            // Boxed, so that the rare requests do not enlarge the future of the common ones.
            _ => Box::pin(self.route_resource()).await,
        }
    }

    async fn route_resource(&self) -> Result<Reply> {
        match self.link.kind() {
            None if self.method == Method::GET => account::read(self),
            Some(Kind::Databases) => databases::handle(self).await,
            Some(Kind::Containers) => containers::handle(self).await,
            Some(Kind::Ranges) => containers::ranges(self).await,
            Some(Kind::Conflicts) => conflicts::handle(self).await,
            Some(Kind::Offers) => offers::handle(self).await,
            Some(kind @ (Kind::Procedures | Kind::Triggers | Kind::Functions | Kind::Users | Kind::Permissions)) => {
                children::handle(self, kind).await
            }
            _ => Err(Error::not_allowed()),
        }
    }

    fn check_general_options(&self) -> Result<()> {
        self.store.regions().check_online(self.peer.endpoint)?;
        // SDKs read the catalog at the strongest level, whatever the account's is.
        if self.link.kind() == Some(Kind::Documents) {
            self.take_consistency()?;
        }
        match self.options.throughput_bucket().parse::<u8>()? {
            None | Some(1..=5) => Ok(()),
            Some(_) => Err(self.options.throughput_bucket().invalid()),
        }
    }

    /// Whether the request reads or queries a feed.
    fn lists(&self) -> bool {
        self.link.feed.is_some()
            && (self.method == Method::GET || self.method == Method::POST && self.options.wants_query())
    }

    /// The container in the link. A client that still has an earlier one of that name in its cache is told so.
    fn collection(&self) -> Result<Arc<Collection>> {
        let collection = self.adapter.collection(find_container(&self.store.catalog(), &self.link)?)?;
        let is_stale = |rid: Option<&str>| rid.is_some_and(|rid| rid != collection.rid_header);
        let stale = |status, substatus| {
            Error::new(status, "The container was deleted and created again.").with_substatus(substatus)
        };
        if is_stale(self.options.resolved_container().text) {
            return Err(stale(StatusCode::GONE, substatus::STALE_NAME_CACHE));
        }
        if is_stale(self.options.intended_container().text) {
            return Err(stale(StatusCode::BAD_REQUEST, substatus::CONTAINER_RID_MISMATCH));
        }
        Ok(collection)
    }
}
