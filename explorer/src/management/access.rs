//! The account's keys, and the addresses that it serves. A read-only key reaches none of this.

use orrery_net::{
    AllowedAddresses, Context, KeyError, KeyName, Network,
    http::{Response, StatusCode},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, json};
use crate::{Error, Result};

const MAX_NETWORKS: usize = 1000;

pub async fn route(call: &mut Call<'_>, method: &str, path: &[&str]) -> Result<Response> {
    let context = call.context;
    context.budget(&call.request.peer).caller().check_may_write()?;
    match (method, path) {
        ("GET", ["keys"]) => context.store.blocking(|| keys(context)).await,
        ("POST", ["keys", name, "regenerate"]) => {
            let name = name.parse().map_err(|problem: String| Error::new(StatusCode::NOT_FOUND, problem))?;
            context.store.blocking(|| context.regenerate_key(name).map_err(refusal).and_then(|()| keys(context))).await
        }
        ("GET", ["allowed-addresses"]) => Ok(allowed_addresses(call)),
        ("PUT", ["allowed-addresses"]) => allow(call).await,
        _ => Err(Error::no_such_route()),
    }
}

fn keys(context: &Context) -> Result<Response> {
    let keyring = context.account.keyring();
    let describe = |name: KeyName| {
        let key = keyring.get(name).map_err(refusal)?;
        Ok(json!({
            "name": name.as_str(),
            "key": key.text(),
            "readOnly": key.credential().is_read_only(),
            "canRegenerate": keyring.can_regenerate(name),
        }))
    };
    Ok(json(&json!({ "keys": KeyName::ALL.into_iter().map(describe).collect::<Result<Vec<Value>>>()? })))
}

fn refusal(error: KeyError) -> Error {
    let status = if matches!(error, KeyError::Given) { StatusCode::CONFLICT } else { StatusCode::SERVICE_UNAVAILABLE };
    Error::new(status, error)
}

fn allowed_addresses(call: &Call<'_>) -> Response {
    let allowed = call.context.gate.allowed();
    json(&json!({
        "addresses": allowed.networks().iter().map(Network::to_string).collect::<Vec<_>>(),
        "client": call.request.peer.remote.ip().to_canonical(),
        "kept": allowed.is_kept(),
    }))
}

async fn allow(call: &mut Call<'_>) -> Result<Response> {
    #[derive(Deserialize)]
    struct List {
        addresses: Vec<String>,
    }
    let List { addresses } = call.body().await?;
    if addresses.len() > MAX_NETWORKS {
        return Err(Error::bad_request(format!("the list takes {MAX_NETWORKS} addresses or blocks at most")));
    }
    let networks: Result<Vec<Network>, String> = addresses.iter().map(|text| text.trim().parse()).collect();
    let (networks, client) = (networks.map_err(Error::bad_request)?, call.request.peer.remote.ip().to_canonical());
    if !AllowedAddresses::would_allow(&networks, client) {
        return Err(Error::new(StatusCode::CONFLICT, format!("the list would shut out your own address, {client}")));
    }
    let context = call.context;
    let changed = context.store.blocking(|| context.gate.allow_only(networks)).await;
    changed.map_err(|error| Error::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot keep the list: {error}")))?;
    Ok(allowed_addresses(call))
}
