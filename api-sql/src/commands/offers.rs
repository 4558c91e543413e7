//! Offers. Raising the throughput beyond what a container's ranges serve splits them.

use orrery_core::partition::Partitioner;
use orrery_core::{CatalogEdit, Container};
use orrery_net::http::{Method, StatusCode};

use super::Call;
use crate::error::{Error, Result};
use crate::resources::offers::{Offer, Throughput};
use crate::resources::{Json, text};
use crate::wire::{Kind, Reply, header};

pub async fn handle(call: &Call<'_>) -> Result<Reply> {
    match (&call.method, call.link.feed) {
        _ if call.lists() => {
            let offers = Offer::all(&call.store.catalog())?.iter().map(Offer::properties).collect();
            return call.list(Kind::Offers, "", offers).await;
        }
        (&Method::GET, None) => {}
        (&Method::PUT, None) => {
            let offer: Json = serde_json::from_slice(call.body)?;
            call.store.alter(|catalog| replace(call, catalog, &offer["content"])).await?;
        }
        _ => return Err(Error::not_allowed()),
    }
    let catalog = call.store.catalog();
    let offer = Offer::find(&catalog, call.link.name(0))?;
    Ok(call.show(StatusCode::OK, &offer.properties())?.with(&header::MINIMUM_THROUGHPUT, offer.throughput.minimum()))
}

fn replace(call: &Call<'_>, catalog: &mut CatalogEdit<'_>, content: &Json) -> Result<()> {
    let before = catalog.clone();
    let offer = Offer::find(&before, call.link.name(0))?;
    call.options.check_etag(text(&offer.properties(), "_etag"))?;
    let throughput = offer.throughput.replaced(content, &call.options)?;
    let version = call.store.clock().next();
    if let Some(container) = offer.container {
        catalog.alter_container(container, |container| {
            throughput.save(&mut container.annotations, version);
            Ok::<_, Error>(())
        })?;
        return split(catalog, container, &throughput);
    }
    throughput.save(catalog.annotate_database(&offer.database.name)?, version);
    for container in offer.database.containers() {
        if Throughput::stored(&container.annotations)?.is_none() {
            split(catalog, container, &throughput)?;
        }
    }
    Ok(())
}

/// Splits the ranges that have been split least. SDKs could not route among the ranges of a table in token order.
fn split(catalog: &mut CatalogEdit<'_>, container: &Container, throughput: &Throughput) -> Result<()> {
    let mut container = catalog.current(container)?.clone();
    while container.partitioner != Partitioner::Token
        && container.ranges.len() < throughput.needed_ranges()
        && let Some(widest) = container.ranges.iter().min_by_key(|range| range.parents.len())
    {
        container = catalog.split_range(&container, widest.id)?;
    }
    Ok(())
}
