//! An account key, and what a client holds once it has shown one.

use std::{
    fmt,
    num::NonZeroU64,
    str::FromStr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::hmac;

const GENERATED_KEY_BYTES: usize = 64;

/// Microsoft publishes these for its Cosmos DB emulator and for Azurite.
pub(crate) const PUBLISHED_KEYS: [&str; 2] = [
    "C2y6yDjf5/R+ob0N8A7Cgv30VRDJIWEHLM+4QDU5DE2nQ9nDuVTqobD4b8mGGyPMbIZnqyMsEcaGQy67XIw/Jw==",
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==",
];

/// Names one key for the life of the process, and is no secret. Its lowest bit says that the key is read-only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Credential(pub(crate) NonZeroU64);

impl Credential {
    fn unused() -> Credential {
        static ISSUED: AtomicU64 = AtomicU64::new(1);
        Credential(NonZeroU64::new(ISSUED.fetch_add(1, Relaxed) << 1).expect("the count starts at one"))
    }

    pub fn is_read_only(self) -> bool {
        self.0.get() & 1 == 1
    }
}

/// Its base64 text is the password; its bytes sign requests. Cheap to clone.
#[derive(Clone)]
pub struct Key {
    text: Arc<str>,
    signer: Arc<hmac::Key>,
    credential: Credential,
}

#[derive(Debug, thiserror::Error)]
#[error("a key must be base64 text; make one with `openssl rand -base64 48`")]
pub struct InvalidKey;

impl Key {
    pub fn generate() -> Key {
        Key::from_bytes(&rand::random::<[u8; GENERATED_KEY_BYTES]>())
    }

    fn from_bytes(bytes: &[u8]) -> Key {
        let signer = Arc::new(hmac::Key::new(hmac::HMAC_SHA256, bytes));
        Key { text: STANDARD.encode(bytes).into(), signer, credential: Credential::unused() }
    }

    pub(crate) fn read_only(self, is_read_only: bool) -> Key {
        Key { credential: Credential(self.credential.0 | u64::from(is_read_only)), ..self }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn credential(&self) -> Credential {
        self.credential
    }

    /// HMAC-SHA256 of `message`.
    pub fn sign(&self, message: &[u8]) -> hmac::Tag {
        hmac::sign(&self.signer, message)
    }

    /// Whether anyone can look this key up in Microsoft's documentation.
    pub fn is_published(&self) -> bool {
        PUBLISHED_KEYS.contains(&self.text())
    }
}

impl FromStr for Key {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Key, InvalidKey> {
        match STANDARD.decode(text.trim()) {
            Ok(bytes) if !bytes.is_empty() => Ok(Key::from_bytes(&bytes)),
            _ => Err(InvalidKey),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Key(hidden)")
    }
}
