//! The resources other than items. Their properties are JSON, kept in the annotations of the core's catalog.

pub mod children;
mod conflict_policy;
pub mod definition;
pub mod indexing;
pub mod lookup;
pub mod offers;
pub mod paths;
mod search_policies;

use orrery_core::Stamp;
use orrery_core::catalog::Annotations;
use serde::de::DeserializeOwned;
pub use serde_json::Value as Json;

use crate::error::{Error, Result};
use crate::mapping::check_resource_name;
use crate::wire::Rid;

pub type Properties = serde_json::Map<String, Json>;

/// The properties in a request, without those that the server sets, and the id among them.
pub fn read_properties(body: &[u8]) -> Result<(String, Properties)> {
    let mut properties: Properties = serde_json::from_slice(body)?;
    properties.retain(|name, value| !name.starts_with('_') && !value.is_null());
    let id = properties
        .get("id")
        .and_then(Json::as_str)
        .ok_or_else(|| Error::invalid("the resource needs an 'id' that is a string."))?;
    check_resource_name(id)?;
    Ok((id.into(), properties))
}

/// Adds the system properties. `feeds` are the path segments of the resource's children.
pub fn with_system_properties(
    mut properties: Properties,
    rid: Rid,
    link: String,
    version: Stamp,
    feeds: &[&str],
) -> Properties {
    let system = [("_rid", rid.to_string()), ("_self", link), ("_etag", version.etag())];
    properties.extend(system.map(|(name, value)| (name.into(), value.into())));
    properties.extend(feeds.iter().map(|feed| (format!("_{feed}"), format!("{feed}/").into())));
    properties.insert("_ts".into(), version.time().seconds().into());
    properties
}

pub fn text<'p>(properties: &'p Properties, name: &str) -> &'p str {
    properties.get(name).and_then(Json::as_str).unwrap_or_default()
}

/// Reads properties as a type that names those which have a meaning.
fn typed<T: DeserializeOwned>(properties: &Properties) -> Result<T> {
    Ok(T::deserialize(properties)?)
}

fn load<T: DeserializeOwned>(annotation: &orrery_core::value::Value) -> Result<T> {
    let damaged = |error| orrery_core::Error::Corrupt(format!("a resource's properties: {error}")).into();
    serde_json::from_str(annotation.as_str().unwrap_or_default()).map_err(damaged)
}

fn save(annotations: &mut Annotations, name: &str, value: &impl serde::Serialize) {
    annotations.insert(name.into(), serde_json::to_string(value).expect("properties are plain data").into());
}
