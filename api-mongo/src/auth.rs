//! SCRAM sign-in (RFC 5802), with the account's name as the user and the text of a key as the password.

use std::num::NonZeroU32;
use std::sync::Arc;

use base64::prelude::*;
use foldhash::HashMap;
use md5::{Digest, Md5};
use orrery_net::{Account, Credential, Key, constant_time_eq};
use parking_lot::Mutex;
use ring::{digest, hmac, pbkdf2};

use crate::error::{Error, Result, bail, error};

/// The least that drivers accept. A key is too long to guess, so more would only slow every first connection.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const SALT_BYTES: usize = 28;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mechanism {
    Sha1,
    Sha256,
}

impl Mechanism {
    pub const NAMES: [&str; 2] = ["SCRAM-SHA-1", "SCRAM-SHA-256"];

    pub fn from_name(name: &str) -> Result<Mechanism> {
        match name {
            "SCRAM-SHA-1" => Ok(Mechanism::Sha1),
            "SCRAM-SHA-256" => Ok(Mechanism::Sha256),
            _ => bail!(MechanismUnavailable, "Received authentication for mechanism {name} which is not enabled"),
        }
    }

    fn algorithms(self) -> (pbkdf2::Algorithm, hmac::Algorithm) {
        match self {
            Mechanism::Sha1 => (pbkdf2::PBKDF2_HMAC_SHA1, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
            Mechanism::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
        }
    }

    /// The C driver insists on the length that mongod uses.
    fn salt_bytes(self) -> usize {
        self.algorithms().1.digest_algorithm().output_len() - 4
    }

    fn sign(self, key: &[u8], message: &[u8]) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(self.algorithms().1, key), message)
    }

    fn hash(self, message: &[u8]) -> digest::Digest {
        digest::digest(self.algorithms().1.digest_algorithm(), message)
    }
}

/// What checks a proof made with one password.
struct Verifier {
    stored_key: digest::Digest,
    server_key: hmac::Tag,
}

/// The account's keys in SCRAM's form, derived when they are first needed.
pub struct Credentials {
    /// Fixed for the life of the process, because drivers cache what they derive from it.
    salt: [u8; SALT_BYTES],
    derived: Mutex<HashMap<(Mechanism, String, Credential), Arc<Verifier>>>,
}

impl Default for Credentials {
    fn default() -> Credentials {
        Credentials { salt: rand::random(), derived: Mutex::default() }
    }
}

impl Credentials {
    fn salt(&self, mechanism: Mechanism) -> &[u8] {
        &self.salt[..mechanism.salt_bytes()]
    }

    fn of(&self, key: &Key, mechanism: Mechanism, user: &str) -> Arc<Verifier> {
        let derive = |password: &str| {
            let password = match mechanism {
                Mechanism::Sha1 => hex::encode(Md5::digest(format!("{user}:mongo:{password}"))),
                Mechanism::Sha256 => password.to_owned(),
            };
            let mut salted = vec![0; mechanism.hash(&[]).as_ref().len()];
            pbkdf2::derive(
                mechanism.algorithms().0,
                ITERATIONS,
                self.salt(mechanism),
                password.as_bytes(),
                &mut salted,
            );
            Verifier {
                stored_key: mechanism.hash(mechanism.sign(&salted, b"Client Key").as_ref()),
                server_key: mechanism.sign(&salted, b"Server Key"),
            }
        };
        let name = (mechanism, user.to_owned(), key.credential());
        self.derived.lock().entry(name).or_insert_with(|| Arc::new(derive(key.text()))).clone()
    }
}

/// A sign-in that awaits the client's proof.
pub struct Conversation {
    mechanism: Mechanism,
    pub user: String,
    nonce: String,
    /// The first two messages, which the proof signs.
    transcript: String,
}

pub fn refusal() -> Error {
    error!(AuthenticationFailed, "Authentication failed.")
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Result<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix)).ok_or_else(refusal)
}

impl Conversation {
    /// Returns the challenge too. An unknown user gets one like any other, and fails later.
    pub fn start(credentials: &Credentials, mechanism: Mechanism, message: &[u8]) -> Result<(Conversation, String)> {
        let message = str::from_utf8(message).ok().filter(|message| message.starts_with(['n', 'y']));
        let bare = message.and_then(|message| message.splitn(3, ',').nth(2)).ok_or_else(refusal)?;
        let user = attribute(bare, "n=")?.replace("=2C", ",").replace("=3D", "=");
        let nonce = format!("{}{}", attribute(bare, "r=")?, BASE64_STANDARD.encode(rand::random::<[u8; 24]>()));
        let challenge = format!("r={nonce},s={},i={ITERATIONS}", BASE64_STANDARD.encode(credentials.salt(mechanism)));
        Ok((Conversation { mechanism, user, nonce, transcript: format!("{bare},{challenge}") }, challenge))
    }

    /// Checks the proof, and returns the server's own and the key that was proven.
    pub fn finish(&self, credentials: &Credentials, account: &Account, message: &[u8]) -> Result<(String, Credential)> {
        let Conversation { mechanism, .. } = *self;
        let (signed, proof) = str::from_utf8(message).ok().and_then(|it| it.rsplit_once(",p=")).ok_or_else(refusal)?;
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| refusal())?;
        if attribute(signed, "r=")? != self.nonce || !account.has_name(&self.user) {
            return Err(refusal());
        }
        let transcript = format!("{},{signed}", self.transcript);
        let is_proven = |verifier: &Verifier| {
            let signature = mechanism.sign(verifier.stored_key.as_ref(), transcript.as_bytes());
            let client_key: Vec<u8> = proof.iter().zip(signature.as_ref()).map(|(left, right)| left ^ right).collect();
            constant_time_eq(mechanism.hash(&client_key).as_ref(), verifier.stored_key.as_ref())
        };
        let mut candidates =
            account.keys().into_iter().map(|key| (credentials.of(&key, mechanism, &self.user), key.credential()));
        let (verifier, credential) = candidates.find(|(verifier, _)| is_proven(verifier)).ok_or_else(refusal)?;
        let signature = mechanism.sign(verifier.server_key.as_ref(), transcript.as_bytes());
        Ok((format!("v={}", BASE64_STANDARD.encode(signature)), credential))
    }
}
