//! Who may do what: a request signed with the account key may do anything, and one with a shared access signature
//! what the signature grants.

mod sas;
mod shared_key;

use std::net::IpAddr;

use orrery_core::value::Instant;
use orrery_net::{Account, Credential};

use crate::error::{Code, Error, Result};
use crate::language::{Comparison, Filter};
use crate::mapping::{PARTITION_KEY, ROW_KEY};
use crate::wire::request::Request;
use crate::wire::resource::Keys;
use crate::wire::xml::AccessPolicy;

/// What is known of a request besides its own text.
pub struct Circumstances {
    pub now: Instant,
    pub client: IpAddr,
    pub is_tls: bool,
}

/// Checks a request's signature. `stored_policy` finds an access policy by the name of its table and its id.
pub fn authenticate(
    request: &Request<'_>,
    account: &Account,
    circumstances: &Circumstances,
    stored_policy: impl FnOnce(&str, &str) -> Option<AccessPolicy>,
) -> Result<(Grant, Credential)> {
    match (request.parameters.get("sig"), request.headers.authorization) {
        (Some(_), _) => sas::verify(&request.parameters, account, circumstances, stored_policy),
        (None, Some(header)) => {
            shared_key::verify(request, header, account, circumstances.now).map(|key| (Grant::All, key))
        }
        (None, None) => Err(refused("The request has neither an Authorization header nor a shared access signature.")),
    }
}

fn refused(reason: &str) -> Error {
    Error::new(Code::AuthenticationFailed, format!("Server failed to authenticate the request. {reason}"))
}

/// What a request may do. Permissions and resource types are the letters of the signature.
pub enum Grant {
    All,
    Account { permissions: String, resource_types: String },
    Table { permissions: String, table: String, range: KeyRange },
}

#[derive(Clone, Copy)]
pub enum Action {
    ReadService,
    WriteService,
    ListTables,
    CreateTable,
    DeleteTable,
    ManagePolicies,
}

#[derive(Clone, Copy)]
pub enum EntityAction {
    Read,
    Insert,
    Update,
    Upsert,
    Delete,
}

impl Grant {
    pub fn allow(&self, action: Action) -> Result<()> {
        let (permissions, resource_types) = match self {
            Grant::All => return Ok(()),
            Grant::Account { permissions, resource_types } => (permissions, resource_types),
            Grant::Table { .. } => return Err(not_authorized()),
        };
        let (any_resource_type, any_permission): (&[char], &[char]) = match action {
            Action::ReadService => (&['s'], &['r']),
            Action::WriteService => (&['s'], &['w']),
            Action::ListTables => (&['s', 'c'], &['l']),
            Action::CreateTable => (&['c'], &['c', 'w']),
            Action::DeleteTable => (&['c'], &['d']),
            Action::ManagePolicies => return Err(not_authorized()),
        };
        require(resource_types.contains(any_resource_type), Code::AuthorizationResourceTypeMismatch, "resource type")?;
        require(permissions.contains(any_permission), Code::AuthorizationPermissionMismatch, "permission")
    }

    /// `keys` is absent for a query, which [`Grant::restrict`] keeps within the granted range.
    pub fn allow_entity(&self, action: EntityAction, table: &str, keys: Option<&Keys>) -> Result<()> {
        let permissions = match self {
            Grant::All => return Ok(()),
            Grant::Account { permissions, resource_types } => {
                require(resource_types.contains('o'), Code::AuthorizationResourceTypeMismatch, "resource type")?;
                permissions
            }
            Grant::Table { permissions, table: granted, range } => {
                if *granted != table.to_lowercase() || keys.is_some_and(|keys| !range.contains(keys)) {
                    return Err(not_authorized());
                }
                permissions
            }
        };
        let needed = match action {
            EntityAction::Read => "r",
            EntityAction::Insert => "a",
            EntityAction::Update => "u",
            EntityAction::Upsert => "au",
            EntityAction::Delete => "d",
        };
        let is_permitted = needed.chars().all(|letter| permissions.contains(letter));
        require(is_permitted, Code::AuthorizationPermissionMismatch, "permission")
    }

    /// Narrows a query to the entities that may be read.
    pub fn restrict(&self, filter: Filter) -> Filter {
        let Grant::Table { range, .. } = self else { return filter };
        let start = range.start.iter().map(|bound| bound.filter(Comparison::GreaterOrEqual, Comparison::Greater));
        let end = range.end.iter().map(|bound| bound.filter(Comparison::LessOrEqual, Comparison::Less));
        Filter::all(start.chain(end).chain([filter]))
    }
}

fn require(is_met: bool, code: Code, what: &str) -> Result<()> {
    if is_met {
        return Ok(());
    }
    Err(Error::new(code, format!("This request is not authorized to perform this operation using this {what}.")))
}

fn not_authorized() -> Error {
    Error::new(Code::AuthorizationFailure, "This request is not authorized to perform this operation.")
}

/// The entities that a signature covers, both ends included.
pub struct KeyRange {
    start: Option<KeyBound>,
    end: Option<KeyBound>,
}

/// Without a row key, the bound takes in its whole partition.
struct KeyBound {
    partition: String,
    row: Option<String>,
}

impl KeyRange {
    fn contains(&self, keys: &Keys) -> bool {
        let order = |bound: &KeyBound| {
            (&keys.partition, &keys.row).cmp(&(&bound.partition, bound.row.as_ref().unwrap_or(&keys.row)))
        };
        self.start.iter().all(|start| order(start).is_ge()) && self.end.iter().all(|end| order(end).is_le())
    }
}

impl KeyBound {
    fn filter(&self, at_or_inside: Comparison, inside: Comparison) -> Filter {
        let partition = |comparison| Filter::compare(PARTITION_KEY, comparison, self.partition.as_str().into());
        let row = self.row.as_deref().map(|row| Filter::compare(ROW_KEY, at_or_inside, row.into()));
        Filter::all(
            [partition(at_or_inside)].into_iter().chain(row.map(|row| Filter::Any(vec![partition(inside), row]))),
        )
    }
}
