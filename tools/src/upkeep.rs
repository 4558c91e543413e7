//! `orrery keys` and `orrery compact`.

use orrery_net::KeyName;
use serde::{Deserialize, de::IgnoredAny};
use ureq::http::Method;

use crate::{Result, remote::RemoteOptions};

#[derive(clap::Args)]
pub struct KeysOptions {
    /// Replace this key first: primary, secondary, primary-read-only or secondary-read-only
    #[arg(long, value_name = "NAME")]
    regenerate: Option<KeyName>,
    #[command(flatten)]
    remote: RemoteOptions,
}

#[derive(clap::Args)]
pub struct CompactOptions {
    /// Also empty the change log, which holds deleted items: change streams and restores cannot then go back
    #[arg(long)]
    discard_history: bool,
    #[command(flatten)]
    remote: RemoteOptions,
}

#[derive(Deserialize)]
struct Keys {
    keys: Vec<NamedKey>,
}

#[derive(Deserialize)]
struct NamedKey {
    name: String,
    key: String,
}

pub fn keys(KeysOptions { regenerate, remote }: KeysOptions) -> Result<()> {
    let remote = remote.connect()?;
    let Keys { keys } = match regenerate {
        Some(name) => remote.manage(Method::POST, &format!("keys/{}/regenerate", name.as_str()), "")?,
        None => remote.manage(Method::GET, "keys", ())?,
    };
    keys.iter().for_each(|NamedKey { name, key }| println!("{name:<20} {key}"));
    Ok(())
}

pub fn compact(CompactOptions { discard_history, remote }: CompactOptions) -> Result<()> {
    let request = serde_json::json!({ "discardHistory": discard_history }).to_string();
    remote.connect()?.manage(Method::POST, "compact", request).map(|IgnoredAny| println!("Compacted."))
}
