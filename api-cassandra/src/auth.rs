//! Sign-in by SASL PLAIN: the user is one of the account's names, and the password its key.

use orrery_net::{Account, Peer};

use crate::error::{Error, Kind, Result};

/// The token is `authorization \0 user \0 password`.
pub async fn sign_in(account: &Account, peer: &Peer, token: &[u8]) -> Result<()> {
    let mut parts = token.splitn(3, |byte| *byte == 0).skip(1);
    let (user, password) =
        (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next().unwrap_or_default());
    if let Some(credential) = account.check_password(password).filter(|_| account.has_name(&user)) {
        peer.signed_in(credential);
        return Ok(());
    }
    peer.sign_in_failed().await;
    Err(Error::new(Kind::Authentication, format!("Provided username {user} and/or password are incorrect")))
}
