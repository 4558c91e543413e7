//! The part of the account's description by which SDKs choose a region and a consistency level.

use hyper::http::uri::Authority;
use orrery_core::region::{Consistency, Endpoint, Region};
use orrery_net::Address;
use serde_json::{Value as Json, json};

use super::Call;
use crate::error::Result;

/// `host` is how the client reached the server.
pub fn describe(call: &Call<'_>, host: &str, account: &mut Json) -> Result<()> {
    let topology = call.store.regions().topology();
    let (scheme, default_port) = if call.peer.is_tls() { ("https", 443) } else { ("http", 80) };
    let reached = host.parse::<Authority>().map_or_else(
        |_| call.peer.address(),
        |at| Address { host: at.host().trim_matches(['[', ']']).into(), port: at.port_u16().unwrap_or(default_port) },
    );
    // Perhaps only the main port is mapped. It serves the write region as well as that region's own port does.
    let is_mapped = reached.port != call.peer.local.port() && call.peer.endpoint == Endpoint::Account;
    let location = |region: &Region| {
        let host = if topology.regions.len() == 1 || is_mapped && region.id == topology.regions[0].id {
            host.to_owned()
        } else {
            let address = call.adapter.context.address_for(call.peer, &reached, Endpoint::Region(region.id));
            address.map_err(orrery_core::Error::from)?.to_string()
        };
        Ok(json!({"name": region.name, "databaseAccountEndpoint": format!("{scheme}://{host}/")}))
    };
    let writing = topology.serving().filter(|region| topology.takes_writes(region));
    account["writableLocations"] = writing.map(location).collect::<Result<_>>()?;
    account["readableLocations"] = topology.serving().map(location).collect::<Result<_>>()?;
    account["enableMultipleWriteLocations"] = topology.multi_region_writes.into();
    let mut policy = json!({"defaultConsistencyLevel": topology.consistency.name()});
    if topology.consistency == Consistency::BoundedStaleness {
        policy["maxStalenessPrefix"] = topology.staleness_versions.into();
        policy["maxIntervalInSeconds"] = topology.staleness_ms.div_ceil(1000).into();
    }
    account["userConsistencyPolicy"] = policy;
    Ok(())
}
