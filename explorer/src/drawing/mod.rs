//! What the page has the server draw for it: charts, the layout of graphs, and the colours of code.

mod chart;
mod code;
mod graph;

use orrery_net::http::Response;
use serde::{Serialize, de::DeserializeOwned};

use crate::management::{Call, json};
use crate::{Error, Result};

pub async fn answer(call: &mut Call<'_>, subject: &str) -> Result<Response> {
    match subject {
        "chart" => draw(call, chart::draw).await,
        "code" => draw(call, code::highlight).await,
        "graph" => draw(call, graph::lay_out).await,
        _ => Err(Error::no_such_route()),
    }
}

/// Each input is bounded, so the work need not wait its turn among long queries.
async fn draw<I: DeserializeOwned, O: Serialize>(call: &mut Call<'_>, work: fn(I) -> Result<O>) -> Result<Response> {
    let input = call.body().await?;
    Ok(json(&tokio::task::block_in_place(|| work(input))?))
}
