//! SASL PLAIN. The password is the account key, and the user picks the graph.

use base64::prelude::*;
use orrery_net::{Account, Credential};

use crate::error::{Error, Fault, Result};
use crate::graph::GraphName;
use crate::object::Object;
use crate::wire::Envelope;

const MAX_SIGN_IN_BYTES: usize = 8 << 10;

pub struct User {
    pub graph: GraphName,
    /// Whether the name is `/dbs/<database>/colls/<graph>`, as every Cosmos DB application's is.
    pub has_cosmos_name: bool,
}

/// Checks an `authentication` request.
pub fn sign_in(request: &Envelope, account: &Account) -> Result<(User, Credential)> {
    let refusal = |reason: &str| Error::new(Fault::Unauthorized, reason);
    let credentials = credentials(request).ok_or_else(|| refusal("The sasl argument is not SASL PLAIN in base64"))?;
    let [_authorization, user, password] = credentials.splitn(3, '\0').collect::<Vec<_>>()[..] else {
        return Err(refusal("The sasl argument lacks a user name or a password"));
    };
    let Some(credential) = account.check_password(password.as_bytes()) else {
        return Err(refusal("Username and/or password are incorrect: the password is the account key"));
    };
    match GraphName::from_path(user) {
        Some(graph) => Ok((User { graph, has_cosmos_name: true }, credential)),
        None if account.has_name(user) => {
            Ok((User { graph: GraphName::default(), has_cosmos_name: false }, credential))
        }
        None => Err(refusal("The user name must be localhost, or /dbs/<database>/colls/<graph>")),
    }
}

fn credentials(request: &Envelope) -> Option<String> {
    request.args_bytes().ok().filter(|bytes| *bytes <= MAX_SIGN_IN_BYTES)?;
    let args = request.args().ok()?;
    // Some Cosmos DB samples spell it in capitals.
    let sasl = ["sasl", "SASL"].into_iter().find_map(|name| args.get(&Object::from(name)))?;
    String::from_utf8(BASE64_STANDARD.decode(sasl.as_str()?).ok()?).ok()
}
