//! The server that a command talks to, and its management API.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use orrery_net::Key;
use serde::de::DeserializeOwned;
use ureq::{
    Agent, AsSendBody, Body, Proxy,
    http::{Method, Request, Uri, header},
    tls::{PemItem, RootCerts, TlsConfig},
};

use crate::Result;

const DEFAULT_KEY_FILE: &str = "orrery-data/key";
const CONNECT_TIME: Duration = Duration::from_secs(10);
const KEPT_CONNECTIONS: usize = 64;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct RemoteOptions {
    /// The server's NoSQL endpoint
    #[arg(long, env = "ORRERY_URL", default_value = "http://127.0.0.1:8081/")]
    pub url: String,
    /// The account key [default: the one in ./orrery-data]
    #[arg(long, env = "ORRERY_KEY", value_name = "BASE64", hide_env_values = true)]
    pub key: Option<String>,
    /// The PEM certificate to trust for an https URL [default: those that the system trusts]
    #[arg(long, env = "ORRERY_CERTIFICATE", value_name = "FILE")]
    pub certificate: Option<PathBuf>,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Remote {
    /// Without a closing slash.
    pub url: String,
    pub key: Key,
    /// It returns error statuses as responses.
    pub agent: Agent,
}

impl RemoteOptions {
    pub fn connect(&self) -> Result<Remote> {
        // Later messages show the URL, so one that may hold a key must go no further.
        if !self.url.to_ascii_lowercase().starts_with("http") || self.url.contains([';', '=', '@', '#']) {
            return Err("--url takes an endpoint alone, such as http://127.0.0.1:8081/; the key goes in --key".into());
        }
        let kept = || std::fs::read_to_string(DEFAULT_KEY_FILE).map_err(|_| "give the account key with --key");
        let key = self.key.clone().map_or_else(kept, Ok)?.parse().map_err(|error| format!("--key: {error}"))?;
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(orrery_net::tls::provider())
            .root_certs(self.trusted()?);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(Proxy::try_from_env().filter(|_| !self.is_loopback()))
            .max_idle_connections(KEPT_CONNECTIONS)
            .max_idle_connections_per_host(KEPT_CONNECTIONS)
            .timeout_connect(Some(CONNECT_TIME));
        Ok(Remote { url: self.url.trim_end_matches('/').to_owned(), key, agent: config.build().into() })
    }

    /// A proxy would take this for its own machine.
    fn is_loopback(&self) -> bool {
        let uri = self.url.parse::<Uri>().unwrap_or_default();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    fn trusted(&self) -> Result<RootCerts> {
        let Some(path) = &self.certificate else { return Ok(RootCerts::PlatformVerifier) };
        let pem = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let certificates = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        Ok(certificates.into())
    }
}

impl Remote {
    /// Calls `/_explorer/api/{path}`, and reads the reply as JSON.
    pub fn manage<T: DeserializeOwned>(&self, method: Method, path: &str, body: impl AsSendBody) -> Result<T> {
        serde_json::from_reader(std::io::BufReader::new(self.manage_raw(method, path, body)?.into_reader()))
            .map_err(|error| format!("{} did not answer as Orrery does: {error}", self.url))
    }

    pub fn manage_raw(&self, method: Method, path: &str, body: impl AsSendBody) -> Result<Body> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/_explorer/api/{path}", self.url))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.key.text()))
            .body(body)
            .map_err(|error| format!("--url: {error}"))?;
        let response = self.agent.run(request).map_err(|error| format!("cannot reach {}: {error}", self.url))?;
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let refusal: serde_json::Value = serde_json::from_reader(body.into_reader()).unwrap_or_default();
        Err(refusal["message"].as_str().map_or_else(|| format!("{} answered {status}", self.url), str::to_owned))
    }
}
