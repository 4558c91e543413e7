//! The account's regions and consistency. Every route answers with all of them.

use orrery_core::region::{Region, RegionState, Settings, Topology};
use orrery_net::{
    Context,
    http::{Response, StatusCode},
};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::Call;
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewRegion {
    name: String,
    lag_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RegionChange {
    state: Option<RegionState>,
    /// Null is a change too: back to the account's lag.
    #[serde(default, deserialize_with = "present")]
    lag_ms: Option<Option<u64>>,
}

fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(value).map(Some)
}

pub async fn route(call: &mut Call<'_>, method: &str, path: &[&str]) -> Result<Response> {
    if let Some(name) = path.first().filter(|name| call.context.store.regions().topology().named(name).is_none()) {
        return Err(Error::new(StatusCode::NOT_FOUND, format!("the account has no region '{name}'")));
    }
    match (method, path) {
        ("GET", []) => {}
        ("PATCH", []) => {
            let settings: Settings = call.body().await?;
            change(call, |topology| topology.set(&settings)).await?;
        }
        ("POST", []) => {
            let NewRegion { name, lag_ms } = call.body().await?;
            change(call, |topology| topology.add(&name, lag_ms)).await?;
        }
        ("PATCH", [name]) => {
            let RegionChange { state, lag_ms } = call.body().await?;
            let edit = |topology: &mut Topology| {
                lag_ms.map_or(Ok(()), |lag_ms| topology.set_lag(name, lag_ms))?;
                state.map_or(Ok(()), |state| topology.set_state(name, state))
            };
            change(call, edit).await?;
        }
        ("DELETE", [name]) => change(call, |topology| topology.remove(name)).await?,
        ("POST", [name, "failover"]) => change(call, |topology| topology.fail_over(name)).await?,
        _ => return Err(Error::no_such_route()),
    }
    Ok(super::json(&describe(call.context)?))
}

async fn change(call: &mut Call<'_>, edit: impl Fn(&mut Topology) -> orrery_core::Result<()>) -> Result<()> {
    let budget = call.context.budget(&call.request.peer);
    Ok(call.context.store.change_regions(&budget, edit).await?)
}

fn describe(context: &Context) -> orrery_core::Result<Value> {
    let regions = context.store.regions();
    let topology = regions.topology();
    let one = |region: &Region| {
        let behind = regions.behind(region);
        Ok(json!({
            "name": region.name,
            "writes": topology.takes_writes(region),
            "state": region.state,
            "lagMs": region.lag_ms,
            "behind": { "versions": behind.versions, "ms": behind.time.as_millis() as u64 },
            "endpoints": context.addresses_in(region)?,
        }))
    };
    let listed = topology.regions.iter().map(one).collect::<orrery_core::Result<Vec<_>>>()?;
    Ok(json!({
        "consistency": topology.consistency,
        "stalenessVersions": topology.staleness_versions,
        "stalenessMs": topology.staleness_ms,
        "multiRegionWrites": topology.multi_region_writes,
        "lagMs": regions.are_simulated().then_some(topology.lag_ms),
        "simulated": regions.are_simulated(),
        "regions": listed,
    }))
}
