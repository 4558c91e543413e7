//! The operations of the API, and the routing of a signed request to one of them.

mod batch;
pub mod policies;
mod reads;
pub mod service;
mod tables;
mod writes;

use orrery_core::{Budget, Store};

use crate::auth::Grant;
use crate::error::{Code, Error, Result};
use crate::wire::format::Endpoint;
use crate::wire::reply::Reply;
use crate::wire::request::{Request, Verb};
use crate::wire::resource::{Resource, split_account};

/// What the operations of one request share.
pub struct Call<'a> {
    pub store: &'a Store,
    pub account: &'a orrery_net::Account,
    pub budget: &'a Budget,
    pub grant: Grant,
    pub endpoint: Endpoint<'a>,
    pub trace: &'a crate::error::Trace,
}

impl Call<'_> {
    fn resource(&self, request: &Request<'_>) -> Result<Resource> {
        request.parameters.check_options()?;
        let resource = Resource::parse(split_account(request, self.account).1)?;
        if let Resource::Table(name) | Resource::Entities(name) | Resource::Entity(name, _) = &resource {
            tables::check_name(name)?;
        }
        Ok(resource)
    }
}

pub async fn run(call: &Call<'_>, request: &Request<'_>) -> Result<Reply> {
    use Verb::*;
    match (call.resource(request)?, request.parameters.get("comp"), request.verb()?) {
        (Resource::Entity(table, keys), None, Get) => reads::get(call, request, &table, &keys).await,
        (Resource::Entities(table), None, Get) => reads::query(call, request, &table).await,
        (resource @ (Resource::Entity(..) | Resource::Entities(_)), None, _) => {
            writes::run(call, request, resource).await
        }
        (Resource::Batch, None, Post) => batch::run(call, request).await,

        (Resource::Tables, None, Get) => tables::list(call, request),
        (Resource::Tables, None, Post) => tables::create(call, request).await,
        (Resource::Table(table), None, Get) => tables::get(call, request, &table),
        (Resource::Table(table), None, Delete) => tables::delete(call, &table).await,

        (Resource::Entities(table), Some("acl"), Get) => policies::get(call, &table),
        (Resource::Entities(table), Some("acl"), Put) => policies::set(call, request, &table).await,
        (Resource::Service, Some("properties"), Get) => service::get_properties(call),
        (Resource::Service, Some("properties"), Put) => service::set_properties(call, request).await,
        (Resource::Service, Some("stats"), Get) => service::statistics(call),

        (Resource::Service, None, _) => Err(Error::new(Code::InvalidUri, "The URL names no table and no operation.")),
        (_, Some(component), _) => {
            let message = format!("This resource has no comp={component} that takes {}.", request.method);
            Err(Error::new(Code::InvalidQueryParameterValue, message))
        }
        (_, None, _) => Err(Error::unsupported_verb()),
    }
}
