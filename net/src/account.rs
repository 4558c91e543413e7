//! The account's names and keys. Every comparison with a secret takes constant time.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::hmac;
use subtle::ConstantTimeEq;

const DEFAULT_NAME: &str = "localhost";
const GENERATED_KEY_BYTES: usize = 64;

// Microsoft publishes these for its Cosmos DB emulator and for Azurite.
const EMULATOR_KEY: &str = "C2y6yDjf5/R+ob0N8A7Cgv30VRDJIWEHLM+4QDU5DE2nQ9nDuVTqobD4b8mGGyPMbIZnqyMsEcaGQy67XIw/Jw==";
const AZURITE_KEY: &str = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
const AZURITE_NAME: &str = "devstoreaccount1";

pub fn constant_time_eq(left: &[u8], right: &[u8]) -> bool {
    left.ct_eq(right).into()
}

/// An account key. Its base64 text is the password; its bytes sign requests.
#[derive(Clone)]
pub struct Key {
    text: String,
    signer: hmac::Key,
}

#[derive(Debug, thiserror::Error)]
#[error("a key must be base64 text; make one with `openssl rand -base64 48`")]
pub struct InvalidKey;

impl Key {
    pub fn generate() -> Key {
        Key::from_bytes(&rand::random::<[u8; GENERATED_KEY_BYTES]>())
    }

    fn from_bytes(bytes: &[u8]) -> Key {
        Key { text: STANDARD.encode(bytes), signer: hmac::Key::new(hmac::HMAC_SHA256, bytes) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// HMAC-SHA256 of `message`.
    pub fn sign(&self, message: &[u8]) -> hmac::Tag {
        hmac::sign(&self.signer, message)
    }

    /// Whether anyone can look this key up in Microsoft's documentation.
    pub fn is_published(&self) -> bool {
        [EMULATOR_KEY, AZURITE_KEY].contains(&self.text())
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

/// Who may sign in: any of the names, with any of the keys.
#[derive(Debug)]
pub struct Account {
    names: Vec<String>,
    keys: Vec<Key>,
}

impl Account {
    /// `localhost` is always a name. With `emulator`, the published names and keys are accepted too.
    pub fn new(key: Key, name: Option<String>, emulator: bool) -> Account {
        let mut account = Account { names: vec![DEFAULT_NAME.to_owned()], keys: vec![key] };
        account.names.extend(name);
        if emulator {
            account.names.push(AZURITE_NAME.to_owned());
            account.keys.extend([EMULATOR_KEY, AZURITE_KEY].map(|key| key.parse().expect("published keys are base64")));
        }
        account
    }

    /// The name to put in connection strings.
    pub fn name(&self) -> &str {
        DEFAULT_NAME
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// The key to put in connection strings.
    pub fn key(&self) -> &Key {
        &self.keys[0]
    }

    /// Every accepted key, for sign-ins that derive a secret from it, as SCRAM does.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub fn accepts_password(&self, password: &[u8]) -> bool {
        self.keys.iter().any(|key| constant_time_eq(key.text.as_bytes(), password))
    }

    /// Whether `signature` is the base64 HMAC-SHA256 of `message` under one of the keys.
    pub fn accepts_signature(&self, message: &[u8], signature: &[u8]) -> bool {
        let mut decoded = [0; 33];
        let Ok(length) = STANDARD.decode_slice(signature, &mut decoded) else { return false };
        self.keys.iter().any(|key| constant_time_eq(key.sign(message).as_ref(), &decoded[..length]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_keys_work_only_for_the_emulator() {
        let key = Key::generate();
        let strict = Account::new(key.clone(), Some("shop".into()), false);
        assert!(strict.accepts_password(key.text().as_bytes()));
        assert!(strict.has_name("shop") && strict.has_name("localhost"));
        assert!(!strict.accepts_password(EMULATOR_KEY.as_bytes()) && !strict.has_name(AZURITE_NAME));
        let emulator = Account::new(key, None, true);
        assert!(emulator.accepts_password(EMULATOR_KEY.as_bytes()) && emulator.has_name(AZURITE_NAME));
    }

    #[test]
    fn checks_the_signature_of_rfc_4231() {
        let account = Account::new(Key::from_bytes(b"Jefe"), None, false);
        let message = b"what do ya want for nothing?";
        assert!(account.accepts_signature(message, b"W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM="));
        for wrong in ["", "W9zBRr9g", "!!", &"A".repeat(44), &"A".repeat(400)] {
            assert!(!account.accepts_signature(message, wrong.as_bytes()));
        }
    }
}
