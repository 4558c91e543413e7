//! The account's names and keys. Every comparison with a secret takes constant time.

use base64::{Engine, engine::general_purpose::STANDARD};
use subtle::ConstantTimeEq;

use crate::{Credential, Key, KeyName, Keyring, key::PUBLISHED_KEYS};

const DEFAULT_NAME: &str = "localhost";
const AZURITE_NAME: &str = "devstoreaccount1";

pub fn constant_time_eq(left: &[u8], right: &[u8]) -> bool {
    left.ct_eq(right).into()
}

/// Who may sign in: any of the names, with any of the keys.
#[derive(Debug)]
pub struct Account {
    names: Vec<String>,
    keyring: Keyring,
    published: Vec<Key>,
}

impl Account {
    /// `localhost` is always a name. With `emulator`, the published names and keys are accepted too.
    pub fn new(keyring: Keyring, name: Option<String>, emulator: bool) -> Account {
        let mut account = Account { names: vec![DEFAULT_NAME.to_owned()], keyring, published: Vec::new() };
        account.names.extend(name);
        if emulator {
            account.names.push(AZURITE_NAME.to_owned());
            account.published.extend(PUBLISHED_KEYS.map(|key| key.parse().expect("published keys are base64")));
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

    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    /// The key to put in connection strings.
    pub fn key(&self) -> Key {
        self.keyring.current()[&KeyName::Primary].clone()
    }

    /// Every accepted key, for sign-ins that derive a secret from it, as SCRAM does.
    pub fn keys(&self) -> Vec<Key> {
        self.keyring.current().values().chain(&self.published).cloned().collect()
    }

    pub fn check_password(&self, password: &[u8]) -> Option<Credential> {
        self.find(|key| constant_time_eq(key.text().as_bytes(), password))
    }

    /// Finds the key under which `signature` is the base64 HMAC-SHA256 of `message`.
    pub fn check_signature(&self, message: &[u8], signature: &[u8]) -> Option<Credential> {
        let mut decoded = [0; 33];
        let length = STANDARD.decode_slice(signature, &mut decoded).ok()?;
        self.find(|key| constant_time_eq(key.sign(message).as_ref(), &decoded[..length]))
    }

    fn find(&self, fits: impl Fn(&Key) -> bool) -> Option<Credential> {
        self.keyring.current().values().chain(&self.published).find(|key| fits(key)).map(Key::credential)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::Persist;

    fn account(key: Key, name: Option<&str>, emulator: bool) -> Account {
        let keyring = Keyring::open(tempfile::tempdir().unwrap().path(), Persist::Lazily, Some(key)).unwrap();
        Account::new(keyring, name.map(str::to_owned), emulator)
    }

    #[test]
    fn published_keys_work_only_for_the_emulator() {
        let (key, published) = (Key::generate(), PUBLISHED_KEYS[0].as_bytes());
        let strict = account(key.clone(), Some("shop"), false);
        assert_eq!(strict.check_password(key.text().as_bytes()), Some(key.credential()));
        assert!(strict.has_name("shop") && strict.has_name("localhost"));
        assert!(strict.check_password(published).is_none() && !strict.has_name(AZURITE_NAME));
        let emulator = account(key, None, true);
        assert!(emulator.check_password(published).is_some() && emulator.has_name(AZURITE_NAME));
    }

    #[test]
    fn checks_the_signature_of_rfc_4231() {
        let account = account(STANDARD.encode("Jefe").parse().unwrap(), None, false);
        let message = b"what do ya want for nothing?";
        assert!(account.check_signature(message, b"W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM=").is_some());
        for wrong in ["", "W9zBRr9g", "!!", &"A".repeat(44), &"A".repeat(400)] {
            assert_eq!(account.check_signature(message, wrong.as_bytes()), None);
        }
    }
}
