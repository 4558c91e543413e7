//! The server's certificate: the user's own, or one that is generated once and kept.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::{Deserialize, Serialize};

use crate::files::{self, Persist};

const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Apple's systems refuse a server certificate that lasts more than 825 days.
const VALID_DAYS: u32 = 820;
const RENEWAL_DAYS: u32 = 30;

/// What the server presents, and the file that clients trust.
pub struct Identity {
    pub config: Arc<ServerConfig>,
    pub certificate: PathBuf,
}

/// A generated certificate. It is one file, so that a crash cannot part it from its key.
#[derive(Serialize, Deserialize)]
struct Generated {
    names: BTreeSet<String>,
    expires: SystemTime,
    certificate: String,
    private_key: String,
}

impl Identity {
    /// Reads a certificate chain and its private key from PEM files.
    pub fn load(certificate: &Path, private_key: &Path) -> io::Result<Identity> {
        let config = configure(&fs::read(certificate)?, &fs::read(private_key)?)?;
        Ok(Identity { config, certificate: std::path::absolute(certificate)? })
    }

    /// The certificate that throw-away servers with these names share. Other names get another, since replacing this
    /// one would lock out the clients of the servers that are still running.
    pub fn shared_in(folder: &Path, names: &[String]) -> io::Result<Identity> {
        let extra: BTreeSet<_> = names.iter().filter(|name| !LOOPBACK_NAMES.contains(&name.as_str())).collect();
        if extra.is_empty() {
            return Identity::kept_in(folder, names);
        }
        let digest = ring::digest::digest(&ring::digest::SHA256, &serde_json::to_vec(&extra)?);
        let tag: String = digest.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        Identity::kept_in(&folder.join(tag), names)
    }

    /// The certificate kept in `folder`. It is replaced only when it lacks one of `names` or is about to expire.
    pub fn kept_in(folder: &Path, names: &[String]) -> io::Result<Identity> {
        files::create_private_folder(folder)?;
        // Throw-away servers share one folder, and may start at the same moment.
        let lock = fs::File::create(folder.join("tls.lock"))?;
        lock.lock()?;

        let path = folder.join("tls.json");
        let kept: Option<Generated> = match fs::read(&path) {
            Ok(json) => Some(serde_json::from_slice(&json).map_err(|error| {
                io::Error::other(format!("{} is damaged ({error}); delete it to get a new one", path.display()))
            })?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut wanted: BTreeSet<String> = names.iter().cloned().chain(LOOPBACK_NAMES.map(String::from)).collect();
        wanted.extend(kept.iter().flat_map(|kept| kept.names.iter().cloned()));
        let generated = match kept {
            Some(kept) if kept.names == wanted && kept.expires > SystemTime::now() + DAY * RENEWAL_DAYS => kept,
            outdated => {
                if outdated.is_some() {
                    tracing::warn!("the certificate lacked a name or was expiring; clients must trust the new one");
                }
                let generated = generate(wanted).map_err(io::Error::other)?;
                files::write_private(&path, &serde_json::to_vec(&generated)?, Persist::Now)?;
                generated
            }
        };

        let certificate = std::path::absolute(folder.join("certificate.pem"))?;
        if !fs::read_to_string(&certificate).is_ok_and(|text| text == generated.certificate) {
            fs::write(&certificate, &generated.certificate)?;
        }
        let config = configure(generated.certificate.as_bytes(), generated.private_key.as_bytes())?;
        Ok(Identity { config, certificate })
    }
}

/// The certificate signs itself and is no authority: trusting it cannot make a client trust any other server.
fn generate(names: BTreeSet<String>) -> Result<Generated, rcgen::Error> {
    let now = SystemTime::now();
    let expires = now + DAY * VALID_DAYS;
    let mut parameters = CertificateParams::new(Vec::from_iter(names.iter().cloned()))?;
    parameters.distinguished_name.push(DnType::CommonName, "localhost");
    // Trust stores find a certificate by its subject, so two servers must not share one.
    parameters.distinguished_name.push(DnType::OrganizationName, format!("Orrery {:08x}", rand::random::<u32>()));
    parameters.is_ca = IsCa::ExplicitNoCa;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;
    parameters.not_before = (now - DAY).into();
    parameters.not_after = expires.into();
    let key = KeyPair::generate()?;
    Ok(Generated { names, expires, certificate: parameters.self_signed(&key)?.pem(), private_key: key.serialize_pem() })
}

fn configure(certificate: &[u8], private_key: &[u8]) -> io::Result<Arc<ServerConfig>> {
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(io::Error::other("the certificate is not in PEM form"));
    }
    let private_key = PrivateKeyDer::from_pem_slice(private_key)
        .map_err(|_| io::Error::other("the private key is not in PEM form, or is encrypted"))?;
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key))
        .map(Arc::new)
        .map_err(io::Error::other)
}

/// The cryptography of every TLS connection, made or accepted.
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "the provider with post-quantum key exchange adds minutes to a clean build")]
    Arc::new(rustls::crypto::ring::default_provider())
}
