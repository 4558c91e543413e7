//! The partition key advisor and the RU calculator.

use orrery_core::Reader;
use orrery_net::http::Response;
use orrery_tools::{advisor, calculator};

use super::{Call, json};
use crate::{Error, Result};

/// `orrery advise` streams a file of any size; an upload is held in memory.
const MAX_UPLOAD_BYTES: usize = 64 << 20;

/// The scan is the server's own work: it is neither charged nor throttled.
pub async fn advise_on_container(call: &mut Call<'_>, database: &str, container: &str) -> Result<Response> {
    let request: advisor::Request = call.body().await?;
    let advise = |reader: &Reader| {
        let container = reader.catalog().container(database, container)?;
        advisor::advise_stored(&request, reader, container).map_err(Error::bad_request)
    };
    let budget = call.context.store.budget();
    budget.expect_long();
    Ok(json(&call.context.store.read(&budget, advise).await?))
}

/// The body is the file, so the request travels in the query string, as `request=JSON`.
pub async fn advise_on_file(call: &mut Call<'_>, file_name: &str) -> Result<Response> {
    let query = call.request.head.uri.query().unwrap_or_default();
    let given = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "request");
    let request: advisor::Request =
        serde_json::from_str(given.as_ref().map_or("{}", |(_, text)| text)).map_err(Error::bad_request)?;
    let file = call.request.body.read(MAX_UPLOAD_BYTES).await?;
    let advice = call.context.store.blocking(|| advisor::advise_bytes(&request, file_name, &file)).await;
    Ok(json(&advice.map_err(Error::bad_request)?))
}

/// The documents in a file, for [`estimate`].
pub async fn samples(call: &mut Call<'_>, file_name: &str) -> Result<Response> {
    let file = call.request.body.read(MAX_UPLOAD_BYTES).await?;
    let documents = call.context.store.blocking(|| calculator::read_samples(file_name, &file)).await;
    Ok(json(&documents.map_err(Error::bad_request)?))
}

pub async fn estimate(call: &mut Call<'_>) -> Result<Response> {
    let request: calculator::Request = call.body().await?;
    let estimate = call.context.store.blocking(|| calculator::estimate(&request)).await;
    Ok(json(&estimate.map_err(Error::bad_request)?))
}
