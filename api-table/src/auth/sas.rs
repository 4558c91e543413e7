//! Shared access signatures, for one table (the token has `tn`) or for the account.
//!
//! A signature is made over the token's other fields, one to a line, so an altered token no longer matches it.

use std::net::IpAddr;

use orrery_net::{Account, Credential};

use super::{Circumstances, Grant, KeyBound, KeyRange, refused, require};
use crate::edm;
use crate::error::{Code, Result};
use crate::wire::request::Parameters;
use crate::wire::xml::AccessPolicy;

pub fn verify(
    parameters: &Parameters<'_>,
    account: &Account,
    circumstances: &Circumstances,
    stored_policy: impl FnOnce(&str, &str) -> Option<AccessPolicy>,
) -> Result<(Grant, Credential)> {
    let token = Token(parameters);
    let signer = token.check_signature(account)?;
    token.check_connection(circumstances)?;

    let Some(table) = token.get("tn") else {
        let permissions = token.permissions_now(AccessPolicy::default(), circumstances)?;
        require(token.text("ss").contains('t'), Code::AuthorizationServiceMismatch, "service")?;
        return Ok((Grant::Account { permissions, resource_types: token.text("srt").to_owned() }, signer));
    };
    let policy = match token.get("si") {
        Some(id) => stored_policy(table, id).ok_or_else(|| refused("The signature's access policy does not exist."))?,
        None => AccessPolicy::default(),
    };
    let grant = Grant::Table {
        permissions: token.permissions_now(policy, circumstances)?,
        table: table.to_lowercase(),
        range: KeyRange { start: token.bound("spk", "srk")?, end: token.bound("epk", "erk")? },
    };
    Ok((grant, signer))
}

struct Token<'a>(&'a Parameters<'a>);

impl Token<'_> {
    /// An empty field signs as an absent one does, so it must also mean the same.
    fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field).filter(|value| !value.is_empty())
    }

    fn text(&self, field: &str) -> &str {
        self.get(field).unwrap_or("")
    }

    fn lines(&self, fields: &[&str]) -> String {
        fields.iter().map(|field| self.text(field)).collect::<Vec<_>>().join("\n")
    }

    fn check_signature(&self, account: &Account) -> Result<Credential> {
        // Some SDKs leave a `+` of the base64 unescaped, which a query string reads as a space.
        let signature = self.text("sig").replace(' ', "+");
        let signs = |text: &str| account.check_signature(text.as_bytes(), signature.as_bytes());
        // A token does not say which of the account's names it was made for.
        let signer = account.names().iter().find_map(|name| match self.get("tn") {
            Some(table) => {
                let before = self.lines(&["sp", "st", "se"]);
                let after = self.lines(&["si", "sip", "spr", "sv", "spk", "srk", "epk", "erk"]);
                signs(&format!("{before}\n/table/{name}/{}\n{after}", table.to_lowercase()))
            }
            None => {
                let text = format!("{name}\n{}\n", self.lines(&["sp", "ss", "srt", "st", "se", "sip", "spr", "sv"]));
                // The SDKs for the other Storage services sign one more line, the encryption scope.
                signs(&text).or_else(|| signs(&format!("{text}{}\n", self.text("ses"))))
            }
        });
        signer.ok_or_else(|| refused("The shared access signature does not match its fields."))
    }

    fn check_connection(&self, circumstances: &Circumstances) -> Result<()> {
        let allows_plain_text = self.get("spr").is_none_or(|protocols| protocols.split(',').any(|one| one == "http"));
        require(circumstances.is_tls || allows_plain_text, Code::AuthorizationProtocolMismatch, "protocol")?;

        let Some(addresses) = self.get("sip") else { return Ok(()) };
        let (first, last) = addresses.split_once('-').unwrap_or((addresses, addresses));
        let (Ok(first), Ok(last)) = (first.parse::<IpAddr>(), last.parse::<IpAddr>()) else {
            return Err(refused("The signature's sip is not an address or a range of addresses."));
        };
        let is_inside = (first..=last).contains(&circumstances.client.to_canonical());
        require(is_inside, Code::AuthorizationSourceIPMismatch, "source IP")
    }

    /// The permissions, if the token is in force. A stored policy supplies the fields that the token leaves out.
    fn permissions_now(&self, policy: AccessPolicy, circumstances: &Circumstances) -> Result<String> {
        let field = |name: &str, stored: Option<String>| match (self.get(name), stored) {
            (Some(_), Some(_)) => Err(refused(&format!("Both the signature and its access policy set {name}."))),
            (given, stored) => Ok(given.map(str::to_owned).or(stored)),
        };
        let time = |text: String| edm::parse_time(&text).ok_or_else(|| refused(&format!("'{text}' is not a time.")));
        let start = field("st", policy.start)?.map(time).transpose()?;
        let expiry = time(field("se", policy.expiry)?.ok_or_else(|| refused("The signature has no expiry."))?)?;
        if start.is_some_and(|start| circumstances.now < start) || circumstances.now >= expiry {
            return Err(refused("Signature not valid in the specified time frame."));
        }
        field("sp", policy.permission)?.ok_or_else(|| refused("The signature has no permissions."))
    }

    fn bound(&self, partition_field: &str, row_field: &str) -> Result<Option<KeyBound>> {
        match (self.get(partition_field), self.get(row_field)) {
            (None, Some(_)) => Err(refused(&format!("The signature sets {row_field} without {partition_field}."))),
            (partition, row) => {
                Ok(partition.map(|key| KeyBound { partition: key.into(), row: row.map(str::to_owned) }))
            }
        }
    }
}
