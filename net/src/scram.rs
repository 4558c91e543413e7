//! SCRAM sign-in (RFC 5802), with the text of any of the account's keys as the password.

use std::num::NonZeroU32;
use std::sync::Arc;

use base64::prelude::*;
use foldhash::HashMap;
use parking_lot::Mutex;
use ring::{digest, hmac, pbkdf2};

use crate::{Account, Credential, constant_time_eq};

/// The least that drivers accept. A key is too long to guess, so more would only slow every first connection.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const SALT_BYTES: usize = 28;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mechanism {
    Sha1,
    Sha256,
}

impl Mechanism {
    fn algorithms(self) -> (pbkdf2::Algorithm, hmac::Algorithm) {
        match self {
            Mechanism::Sha1 => (pbkdf2::PBKDF2_HMAC_SHA1, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
            Mechanism::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
        }
    }

    /// MongoDB's C driver insists on the length that mongod uses.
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
pub struct Verifiers {
    /// Fixed for the life of the process, because drivers cache what they derive from it.
    salt: [u8; SALT_BYTES],
    derived: Mutex<HashMap<(Mechanism, String), Arc<Verifier>>>,
}

impl Default for Verifiers {
    fn default() -> Verifiers {
        Verifiers { salt: rand::random(), derived: Mutex::default() }
    }
}

impl Verifiers {
    fn salt(&self, mechanism: Mechanism) -> &[u8] {
        &self.salt[..mechanism.salt_bytes()]
    }

    fn of(&self, password: String, mechanism: Mechanism) -> Arc<Verifier> {
        let derive = |password: &str| {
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
        self.derived
            .lock()
            .entry((mechanism, password))
            .or_insert_with_key(|(_, password)| Arc::new(derive(password)))
            .clone()
    }
}

/// A sign-in that awaits the client's proof.
pub struct Conversation {
    pub mechanism: Mechanism,
    pub user: String,
    nonce: String,
    /// The first two messages, which the proof signs.
    transcript: String,
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}

impl Conversation {
    /// Returns the challenge too. An unknown user gets one like any other, and fails later.
    pub fn start(verifiers: &Verifiers, mechanism: Mechanism, message: &[u8]) -> Option<(Conversation, String)> {
        let message = str::from_utf8(message).ok().filter(|message| message.starts_with(['n', 'y']));
        let bare = message.and_then(|message| message.splitn(3, ',').nth(2))?;
        let user = attribute(bare, "n=")?.replace("=2C", ",").replace("=3D", "=");
        let nonce = format!("{}{}", attribute(bare, "r=")?, BASE64_STANDARD.encode(rand::random::<[u8; 24]>()));
        let challenge = format!("r={nonce},s={},i={ITERATIONS}", BASE64_STANDARD.encode(verifiers.salt(mechanism)));
        Some((Conversation { mechanism, user, nonce, transcript: format!("{bare},{challenge}") }, challenge))
    }

    /// Checks the proof, and returns the server's own and the key that was proven. `password` makes the password
    /// from a key's text. Whether the user exists is for the caller to check.
    pub fn finish(
        &self,
        verifiers: &Verifiers,
        account: &Account,
        message: &[u8],
        password: impl Fn(&str) -> String,
    ) -> Option<(String, Credential)> {
        let Conversation { mechanism, .. } = *self;
        let (signed, proof) = str::from_utf8(message).ok().and_then(|it| it.rsplit_once(",p="))?;
        let proof = BASE64_STANDARD.decode(proof).ok()?;
        if attribute(signed, "r=")? != self.nonce {
            return None;
        }
        let transcript = format!("{},{signed}", self.transcript);
        let is_proven = |verifier: &Verifier| {
            let signature = mechanism.sign(verifier.stored_key.as_ref(), transcript.as_bytes());
            let client_key: Vec<u8> = proof.iter().zip(signature.as_ref()).map(|(left, right)| left ^ right).collect();
            constant_time_eq(mechanism.hash(&client_key).as_ref(), verifier.stored_key.as_ref())
        };
        let mut candidates =
            account.keys().into_iter().map(|key| (verifiers.of(password(key.text()), mechanism), key.credential()));
        let (verifier, credential) = candidates.find(|(verifier, _)| is_proven(verifier))?;
        let signature = mechanism.sign(verifier.server_key.as_ref(), transcript.as_bytes());
        Some((format!("v={}", BASE64_STANDARD.encode(signature)), credential))
    }
}
