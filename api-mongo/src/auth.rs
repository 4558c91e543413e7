//! Sign-in by SCRAM, with the account's name as the user and the text of a key as the password.

use md5::{Digest, Md5};
use orrery_net::scram::{Conversation, Mechanism, Verifiers};
use orrery_net::{Account, Credential};

use crate::error::{Error, Result, bail, error};

pub const MECHANISMS: [&str; 2] = ["SCRAM-SHA-1", "SCRAM-SHA-256"];

pub fn mechanism(name: &str) -> Result<Mechanism> {
    match name {
        "SCRAM-SHA-1" => Ok(Mechanism::Sha1),
        "SCRAM-SHA-256" => Ok(Mechanism::Sha256),
        _ => bail!(MechanismUnavailable, "Received authentication for mechanism {name} which is not enabled"),
    }
}

pub fn refusal() -> Error {
    error!(AuthenticationFailed, "Authentication failed.")
}

/// Checks the proof, and returns the server's own and the key that was proven.
pub fn finish(
    conversation: &Conversation,
    verifiers: &Verifiers,
    account: &Account,
    message: &[u8],
) -> Result<(String, Credential)> {
    let password = |key: &str| match conversation.mechanism {
        Mechanism::Sha1 => hex::encode(Md5::digest(format!("{}:mongo:{key}", conversation.user))),
        Mechanism::Sha256 => key.to_owned(),
    };
    let is_known = account.has_name(&conversation.user);
    is_known.then(|| conversation.finish(verifiers, account, message, password)).flatten().ok_or_else(refusal)
}
