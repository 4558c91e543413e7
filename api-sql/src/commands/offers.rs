//! Reading and replacing offers.

use orrery_core::CatalogEdit;
use orrery_net::http::{Method, StatusCode};

use super::Call;
use crate::error::{Error, Result};
use crate::resources::offers::Offer;
use crate::resources::{Json, text};
use crate::wire::{Kind, Reply, header};

pub async fn handle(call: &Call<'_>) -> Result<Reply> {
    call.store.governor().policy().check_has_offers()?;
    match (&call.method, call.link.feed) {
        _ if call.lists() => {
            let offers = Offer::all(&call.store.catalog()).map(|offer| offer.properties()).collect();
            return call.list(Kind::Offers, "", offers).await;
        }
        (&Method::GET, None) => {}
        (&Method::PUT, None) => {
            let offer: Json = serde_json::from_slice(call.body)?;
            call.store.alter(&call.budget, |catalog| replace(call, catalog, &offer["content"])).await?;
        }
        _ => return Err(Error::not_allowed()),
    }
    let catalog = call.store.catalog();
    let offer = Offer::find(&catalog, call.link.name(0))?;
    let stored_bytes = call.store.read(&call.budget, |reader| reader.stored_bytes(offer.database, offer.container));
    let minimum = offer.throughput.minimum(offer.throughput.mode, stored_bytes.await?);
    Ok(call.show(StatusCode::OK, &offer.properties())?.with(&header::MINIMUM_THROUGHPUT, minimum))
}

fn replace(call: &Call<'_>, catalog: &mut CatalogEdit<'_>, content: &Json) -> Result<()> {
    let before = catalog.clone();
    let offer = Offer::find(&before, call.link.name(0))?;
    call.options.check_etag(text(&offer.properties(), "_etag"))?;
    let throughput =
        offer.replacement(content, &call.options, catalog.stored_bytes(offer.database, offer.container)?)?;
    match offer.container {
        Some(container) => _ = catalog.set_throughput(container, throughput)?,
        None => catalog.set_database_throughput(&offer.database.name, throughput)?,
    }
    Ok(())
}
