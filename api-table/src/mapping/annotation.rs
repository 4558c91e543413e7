//! The API's own settings, kept as JSON text in the catalog's annotations.

use orrery_core::catalog::Annotations;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn read<T: DeserializeOwned + Default>(annotations: &Annotations, name: &str) -> T {
    let text = annotations.get(name).and_then(|value| value.as_str());
    text.map_or_else(T::default, |text| serde_json::from_str(text).expect("only `write` makes these annotations"))
}

pub fn write(annotations: &mut Annotations, name: &str, setting: &impl Serialize) {
    annotations.insert(name.into(), serde_json::to_string(setting).expect("settings are plain data").into());
}
