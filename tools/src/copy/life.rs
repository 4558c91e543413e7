//! The life that an item has left. A write starts the clock again, so a copy must carry a shorter `ttl`.

use std::time::SystemTime;

use crate::cosmos::Container;
use crate::item::{Item, object};

pub fn now_seconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64)
}

/// When the item expires, in seconds since 1970.
pub fn expiry(container: &Container, item: &Item<'_>) -> Option<i64> {
    let default = container.properties["defaultTtl"].as_i64()?;
    let number = |name| item.get(name)?.parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|n| n as i64);
    let own = number("ttl").filter(|seconds| *seconds == -1 || (1..=i32::MAX.into()).contains(seconds));
    let seconds = Some(own.unwrap_or(default)).filter(|seconds| *seconds > 0)?;
    Some(number("_ts")?.saturating_add(seconds))
}

/// The item to write now. Nothing if it has expired.
pub fn copy_of(container: &Container, item: &Item<'_>) -> Option<String> {
    let Some(expiry) = expiry(container, item) else { return Some(object(item.own())) };
    let left = Some(expiry - now_seconds()).filter(|seconds| *seconds > 0)?.min(i32::MAX.into()).to_string();
    Some(object(item.own().filter(|(name, _)| *name != "ttl").chain([("ttl", left.as_str())])))
}
