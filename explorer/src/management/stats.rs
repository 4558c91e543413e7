//! What containers have served and hold: in all, over time, for each range, and for their hottest and largest keys.

use std::time::Duration;

use orrery_core::{
    Container, Reader, Store,
    partition::HashRange,
    throughput::{Activity, LogicalKey, Second, Size, Sizes, Tally},
    value::Value,
};
use orrery_net::http::Response;
use serde_json::{Value as Json, json};

use super::{
    Call, json,
    throughput::{Subject, offer, parameter},
};
use crate::{Error, Result};

const DEFAULT_SECONDS: u64 = 60;
const DEFAULT_KEYS: usize = 10;
const MOST_KEYS: usize = 100;

pub async fn answer(call: &mut Call<'_>, method: &str) -> Result<Response> {
    let store = &call.context.store;
    let budget = store.budget();
    budget.expect_long();
    match method {
        "GET" => {}
        "DELETE" => store.governor().reset_meters(),
        _ => return Err(Error::no_such_route()),
    }
    if parameter::<String>(call, "container")?.is_none() {
        let database: Option<String> = parameter(call, "database")?;
        return Ok(json(&store.read(&budget, |reader| overview(store, reader, database.as_deref())).await?));
    }
    let (subject, seconds) = (Subject::of(call)?, parameter(call, "seconds")?.unwrap_or(DEFAULT_SECONDS));
    let top = parameter(call, "top")?.unwrap_or(DEFAULT_KEYS).min(MOST_KEYS);
    let describe = |reader: &Reader| details(store, reader, &*subject.find_container(reader.catalog())?, seconds, top);
    Ok(json(&store.read(&budget, describe).await?))
}

fn overview(store: &Store, reader: &Reader, database: Option<&str>) -> Result<Json> {
    let (governor, catalog) = (store.governor(), reader.catalog());
    database.map(|name| catalog.database(name)).transpose()?;
    let databases = catalog.databases().filter(|one| database.is_none_or(|name| one.name == name));
    let containers = databases.flat_map(|database| database.containers());
    let containers = containers.map(|container| summary(store, reader, container, &governor.tally(container.id)));
    let policy = governor.policy();
    Ok(json!({
        "serverless": policy.serverless,
        "throttle": policy.throttles,
        "containers": containers.collect::<Result<Json>>()?,
    }))
}

fn summary(store: &Store, reader: &Reader, container: &Container, tally: &Tally) -> Result<Json> {
    let (database, stats) = (reader.catalog().database(&container.database)?, reader.stats(container)?);
    Ok(json!({
        "database": container.database,
        "container": container.name,
        "items": stats.items,
        "bytes": stats.bytes,
        "throughput": offer(reader, store.governor().policy(), database, Some(container))?,
        "requests": tally.latency.count(),
        "units": tally.total().units(),
        "throttles": tally.total().throttles,
        "latencyMs": {"p50": millis(tally.latency.quantile(0.5)), "p99": millis(tally.latency.quantile(0.99))},
    }))
}

fn details(store: &Store, reader: &Reader, container: &Container, seconds: u64, top: usize) -> Result<Json> {
    let (governor, Sizes { ranges, keys }) = (store.governor(), reader.sizes(container)?);
    let (activity, stats) = (governor.activity(container.id, seconds), reader.stats(container)?);
    let share = governor.range_units(reader.catalog(), container);
    let ranges = container.ranges.iter().zip(ranges).map(|(one, size)| range(&activity, one, size, share));
    let hot_keys = activity.hot_keys.iter().take(top).map(|hot| {
        key(reader, container, &hot.key, json!({"units": hot.used.units(), "throttles": hot.used.throttles}))
    });
    let largest_keys = keys
        .iter()
        .take(top)
        .map(|(large, size)| key(reader, container, large, json!({"items": size.items, "bytes": size.bytes})));
    store.bill();
    let hours = governor.billed_hours(if container.shares_throughput { container.database_id } else { container.id });

    let mut details = summary(store, reader, container, &activity.tally)?;
    details["series"] = series(&activity.seconds, Size { items: stats.items, bytes: stats.bytes });
    details["ranges"] = ranges.collect();
    details["hotKeys"] = hot_keys.collect::<Result<_>>()?;
    details["largestKeys"] = largest_keys.collect::<Result<_>>()?;
    details["billedHours"] = json!(hours);
    Ok(details)
}

/// The seconds before the first measured size show that size.
fn series(seconds: &[Second], present: Size) -> Json {
    let first = seconds.iter().find_map(|second| second.size).unwrap_or(present);
    let point = |(at, second): (usize, &Second)| {
        let size = if at + 1 == seconds.len() { present } else { second.size.unwrap_or(first) };
        json!({
            "time": second.time,
            "requests": second.requests,
            "units": second.total().units(),
            "throttles": second.total().throttles,
            "p50Ms": millis(second.p50),
            "p99Ms": millis(second.p99),
            "items": size.items,
            "bytes": size.bytes,
        })
    };
    seconds.iter().enumerate().map(point).collect()
}

fn range(activity: &Activity, range: &HashRange, size: Size, share: Option<f64>) -> Json {
    let (used, seconds) = (activity.tally.range(range.id), activity.seconds.iter().map(|it| it.range(range.id)));
    json!({
        "id": range.id,
        "start": hex::encode_upper(&range.start),
        "end": hex::encode_upper(&range.end),
        "parents": range.parents,
        "items": size.items,
        "bytes": size.bytes,
        "share": share,
        "units": used.units(),
        "throttles": used.throttles,
        "peakUnits": activity.peak_units(range.id),
        "unitsSeries": seconds.clone().map(|used| used.units()).collect::<Json>(),
        "throttlesSeries": seconds.map(|used| used.throttles).collect::<Json>(),
    })
}

fn key(reader: &Reader, container: &Container, key: &LogicalKey, mut figures: Json) -> Result<Json> {
    let text =
        reader.key_values(container, key)?.map(|values| orrery_net::json::to_string(Value::Sequence(values).view()));
    figures["key"] = text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    figures["hash"] = hex::encode_upper(key.hash()).into();
    figures["range"] = container.range_of(key.hash()).id.into();
    Ok(figures)
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1_000.0
}
