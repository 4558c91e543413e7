//! The address of a resource or of a feed: `dbs/shop/colls/orders/docs`, with names or with rids.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use super::Rid;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Databases,
    Containers,
    Documents,
    Ranges,
    Procedures,
    Triggers,
    Functions,
    Conflicts,
    /// Only `operations/partitionkeydelete`.
    Operations,
    Users,
    Permissions,
    Offers,
    Addresses,
}

/// Each kind's path segment, the name of its feed's array, and the kind that owns it.
const KINDS: [(Kind, &str, &str, Option<Kind>); 13] = [
    (Kind::Databases, "dbs", "Databases", None),
    (Kind::Containers, "colls", "DocumentCollections", Some(Kind::Databases)),
    (Kind::Documents, "docs", "Documents", Some(Kind::Containers)),
    (Kind::Ranges, "pkranges", "PartitionKeyRanges", Some(Kind::Containers)),
    (Kind::Procedures, "sprocs", "StoredProcedures", Some(Kind::Containers)),
    (Kind::Triggers, "triggers", "Triggers", Some(Kind::Containers)),
    (Kind::Functions, "udfs", "UserDefinedFunctions", Some(Kind::Containers)),
    (Kind::Conflicts, "conflicts", "Conflicts", Some(Kind::Containers)),
    (Kind::Operations, "operations", "", Some(Kind::Containers)),
    (Kind::Users, "users", "Users", Some(Kind::Databases)),
    (Kind::Permissions, "permissions", "Permissions", Some(Kind::Users)),
    (Kind::Offers, "offers", "Offers", None),
    (Kind::Addresses, "addresses", "Addresss", None),
];

impl Kind {
    pub fn segment(self) -> &'static str {
        KINDS[self as usize].1
    }

    pub fn feed_name(self) -> &'static str {
        KINDS[self as usize].2
    }

    pub fn owner(self) -> Option<Kind> {
        KINDS[self as usize].3
    }
}

/// The account's link has no steps and no feed.
#[derive(Clone, Debug, Default)]
pub struct Link<'a> {
    pub steps: Vec<(Kind, Cow<'a, str>)>,
    /// The feed within the last step, if the link names a feed rather than a resource.
    pub feed: Option<Kind>,
}

impl<'a> Link<'a> {
    /// Reads the path of a URL.
    pub fn decode(path: &'a str) -> Result<Link<'a>> {
        Link::read(path, |name| percent_decode_str(name).decode_utf8().ok())
    }

    /// Reads a link as it stands in a body or a script.
    pub fn parse(text: &'a str) -> Result<Link<'a>> {
        Link::read(text, |name| Some(name.into()))
    }

    fn read(text: &'a str, name: impl Fn(&'a str) -> Option<Cow<'a, str>>) -> Result<Link<'a>> {
        let invalid =
            || Error::bad_request(format!("Request url is invalid: '{text}' names no resource that is served."));
        let mut link = Link::default();
        let mut segments = text.split('/').filter(|segment| !segment.is_empty());
        while let Some(segment) = segments.next() {
            let owner = link.kind();
            let known = KINDS.iter().find(|kind| kind.3 == owner && kind.1.eq_ignore_ascii_case(segment));
            let kind = known.ok_or_else(invalid)?.0;
            match segments.next() {
                Some(segment) => link.steps.push((kind, name(segment).ok_or_else(invalid)?)),
                None => link.feed = Some(kind),
            }
        }
        Ok(link)
    }

    /// The link to a resource of this kind, or to a feed of them if `name` has none for it. Levels count from 1.
    pub fn to(kind: Kind, name: impl Fn(usize, Kind) -> Option<Cow<'a, str>>) -> Link<'a> {
        let mut kinds: Vec<_> = std::iter::successors(Some(kind), |kind| kind.owner()).collect();
        kinds.reverse();
        let steps: Vec<_> = (1..).zip(&kinds).map_while(|(level, kind)| Some((*kind, name(level, *kind)?))).collect();
        Link { feed: kinds.get(steps.len()).copied(), steps }
    }

    /// What the link names, or names a feed of.
    pub fn kind(&self) -> Option<Kind> {
        self.feed.or(self.steps.last().map(|(kind, _)| *kind))
    }

    /// The name or rid at a step; empty if the link is shorter.
    pub fn name(&self, step: usize) -> &str {
        self.steps.get(step).map_or("", |(_, name)| name)
    }

    /// Whether the steps are rids. As in the SDKs, the database's step decides.
    pub fn has_rids(&self) -> bool {
        match self.steps.first() {
            Some((Kind::Databases, name)) => name.len() == 8 && name.ends_with("==") && Rid::parse(name).is_some(),
            other => other.is_some(),
        }
    }
}
