//! The start of a connection: its parameters, and sign-in by SCRAM with one of the account's keys.

use orrery_net::Peer;
use orrery_net::scram::{Conversation, Mechanism};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion};

use crate::error::{Result, bail, error, require, unsupported};
use crate::settings::Settings;
use crate::wire::response::put;
use crate::wire::{Decoder, Link};
use crate::{CITUS, PostgresAdapter};

pub const MAX_SIGN_IN_BYTES: usize = 10_000;
const MECHANISM: &str = "SCRAM-SHA-256";
/// The databases that tools connect to by default, which need not exist yet.
const DEFAULT_DATABASES: [&str; 3] = [CITUS, "localhost", "postgres"];

/// `startup` is the first message, after its protocol version.
pub async fn sign_in(
    adapter: &PostgresAdapter,
    peer: &Peer,
    version: i32,
    mut startup: Decoder<'_>,
    link: &mut Link,
) -> Result<Settings> {
    if version >> 16 != 3 {
        unsupported!("version {}.{} of the protocol", version >> 16, version & 0xffff);
    }
    let mut parameters = Vec::new();
    while let name = startup.string()?
        && !name.is_empty()
    {
        parameters.push((name, startup.string()?));
    }
    let extensions: Vec<String> =
        parameters.extract_if(.., |(name, _)| name.starts_with("_pq_.")).map(|(name, _)| name.into()).collect();
    if version & 0xffff != 0 || !extensions.is_empty() {
        put(&mut link.out, NegotiateProtocolVersion::new(3 << 16, extensions));
    }
    let mut take = |wanted: &str| parameters.extract_if(.., |(name, _)| *name == wanted).last().map(|(_, value)| value);
    let user = take("user").ok_or_else(|| error!(INVALID_AUTHORIZATION, "no user name specified in startup packet"))?;
    let (database, options) = (take("database").filter(|name| !name.is_empty()).unwrap_or(user), take("options"));
    if take("replication").is_some_and(|value| crate::types::text::parse_bool(value) != Some(false)) {
        unsupported!("replication");
    }
    prove(adapter, peer, user, link).await?;
    if !DEFAULT_DATABASES.contains(&database) {
        adapter.context.store.catalog().database(database)?;
    }
    let mut settings = Settings::new(user, database, (peer.id % i32::MAX as u64) as i32);
    for option in split_options(options.unwrap_or_default()).iter().filter(|word| *word != "-c") {
        let assignment = option.trim_start_matches("--").trim_start_matches("-c").split_once('=');
        let Some((name, value)) = assignment else {
            bail!(SYNTAX_ERROR, "invalid command-line argument for server process: {option}")
        };
        settings.set(&name.replace('-', "_"), value)?;
    }
    parameters.into_iter().try_for_each(|(name, value)| settings.set(name, value))?;
    settings.reset_modes();
    Ok(settings)
}

/// A backslash keeps a space within a word.
fn split_options(options: &str) -> Vec<String> {
    options.replace("\\ ", "\0").split_whitespace().map(|word| word.replace('\0', " ")).collect()
}

async fn prove(adapter: &PostgresAdapter, peer: &Peer, user: &str, link: &mut Link) -> Result<()> {
    let (verifiers, account) = (&adapter.verifiers, &adapter.context.account);
    put(&mut link.out, Authentication::SASL(vec![MECHANISM.into()]));
    let first = answer(link).await?;
    let mut first = Decoder(&first);
    require!(
        first.string()? == MECHANISM,
        PROTOCOL_VIOLATION,
        "client selected an invalid SASL authentication mechanism"
    );
    let started = Conversation::start(verifiers, Mechanism::Sha256, first.value()?.unwrap_or_default());
    let (conversation, challenge) = started.ok_or_else(|| error!(PROTOCOL_VIOLATION, "malformed SCRAM message"))?;
    put(&mut link.out, Authentication::SASLContinue(challenge.into()));
    let proven = conversation.finish(verifiers, account, &answer(link).await?, str::to_owned);
    let Some((signature, credential)) = proven.filter(|_| user == CITUS || account.has_name(user)) else {
        peer.sign_in_failed().await;
        bail!(INVALID_PASSWORD, "password authentication failed for user \"{user}\"");
    };
    peer.signed_in(credential);
    put(&mut link.out, Authentication::SASLFinal(signature.into()));
    put(&mut link.out, Authentication::Ok);
    Ok(())
}

async fn answer(link: &mut Link) -> Result<bytes::Bytes> {
    let (letter, body) = link.receive(MAX_SIGN_IN_BYTES).await?;
    require!(letter == b'p', PROTOCOL_VIOLATION, "expected SASL response, got message type {letter}");
    Ok(body)
}
