//! One self-signed certificate, which all the servers of a row present and the load generator trusts.

use std::{fs, path::PathBuf, sync::Arc};

use anyhow::Result;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio_rustls::TlsConnector;

use super::Bench;

/// The files are PEM.
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub key_and_chain: PathBuf,
    pub connector: TlsConnector,
    _folder: TempDir,
}

impl Certificate {
    pub fn generate(bench: &Bench) -> Result<Certificate> {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let (folder, chain, key) = (bench.scratch_folder()?, made.cert.pem(), made.signing_key.serialize_pem());
        let write = |name: &str, text: &str| {
            let path = folder.path().join(name);
            fs::write(&path, text).map(|()| path)
        };
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone())?;
        let config = ClientConfig::builder_with_provider(orrery_net::tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Certificate {
            chain: write("chain.pem", &chain)?,
            key: write("key.pem", &key)?,
            key_and_chain: write("both.pem", &(key + &chain))?,
            connector: Arc::new(config).into(),
            _folder: folder,
        })
    }
}
