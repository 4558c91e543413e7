//! The small resources that live in their owner's annotations: a container's scripts, and a database's users and their
//! permissions. Each is one annotation, named by its kind, its number, and unless it is a script its owner's rid.

use orrery_core::Stamp;
use orrery_core::catalog::Annotations;
use orrery_core::value::Value;
use orrery_net::http::StatusCode;
use serde::Deserialize;

use super::{Json, Properties, load, save, text, typed, with_system_properties};
use crate::error::{Error, Result};
use crate::wire::{Kind, Rid};

const LAST_NUMBER: &str = "sql.last_number";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    pub id: String,
    #[serde(rename = "_rid", default)]
    pub rid: String,
    #[serde(alias = "serverScript")]
    pub body: String,
    #[serde(default)]
    pub trigger_type: String,
    #[serde(default)]
    pub trigger_operation: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Permission {
    pub permission_mode: String,
    pub resource: String,
    pub resource_partition_key: Option<Json>,
}

impl Script {
    pub fn read(kind: Kind, properties: &Properties) -> Result<Script> {
        let script: Script = typed(properties)?;
        let is_one_of = |value: &str, known: &[&str]| known.iter().any(|known| known.eq_ignore_ascii_case(value));
        let is_trigger = is_one_of(&script.trigger_type, &["Pre", "Post"])
            && is_one_of(&script.trigger_operation, &["All", "Create", "Update", "Upsert", "Replace", "Delete"]);
        if kind == Kind::Triggers && !is_trigger {
            return Err(Error::invalid("a trigger needs a triggerType of Pre or Post, and a triggerOperation."));
        }
        Ok(script)
    }
}

impl Permission {
    pub fn read(properties: &Properties) -> Result<Permission> {
        let permission: Permission = typed(properties)?;
        if !permission.allows_writes() && !permission.permission_mode.eq_ignore_ascii_case("Read") {
            return Err(Error::invalid("the permissionMode must be Read or All."));
        }
        Ok(permission)
    }

    pub fn allows_writes(&self) -> bool {
        self.permission_mode.eq_ignore_ascii_case("All")
    }
}

pub fn scripts(annotations: &Annotations) -> Result<Vec<(Kind, Script)>> {
    let of_kind = |kind: Kind| {
        with_prefix(annotations, format!("sql.{}/", kind.segment())).map(move |(_, value)| Ok((kind, load(value)?)))
    };
    [Kind::Procedures, Kind::Triggers, Kind::Functions].into_iter().flat_map(of_kind).collect()
}

fn with_prefix(annotations: &Annotations, prefix: String) -> impl Iterator<Item = (&String, &Value)> {
    annotations.range(prefix.clone()..).take_while(move |(name, _)| name.starts_with(&prefix))
}

/// The children of one kind that one resource has.
pub struct Family {
    pub kind: Kind,
    pub owner: Rid,
    /// The owner's `_self`.
    pub owner_link: String,
}

pub struct Child {
    annotation: String,
    pub properties: Properties,
}

impl Child {
    pub fn rid(&self) -> Result<Rid> {
        Rid::parse(text(&self.properties, "_rid")).ok_or_else(Error::not_found)
    }

    /// The permissions of this user.
    pub fn permissions(&self) -> Result<Family> {
        Ok(Family { kind: Kind::Permissions, owner: self.rid()?, owner_link: text(&self.properties, "_self").into() })
    }

    pub fn remove(&self, annotations: &mut Annotations) {
        annotations.remove(&self.annotation);
    }
}

impl Family {
    fn prefix(&self) -> String {
        match self.kind {
            // A container gets a new rid when another API empties or rewrites it, and its scripts must stay.
            Kind::Procedures | Kind::Triggers | Kind::Functions => format!("sql.{}/", self.kind.segment()),
            _ => format!("sql.{}/{}/", self.kind.segment(), self.owner),
        }
    }

    /// In the order of their creation.
    pub fn all(&self, annotations: &Annotations) -> Result<Vec<Child>> {
        with_prefix(annotations, self.prefix())
            .map(|(name, value)| Ok(Child { annotation: name.clone(), properties: load(value)? }))
            .collect()
    }

    pub fn by_rid(&self, annotations: &Annotations, rid: Rid) -> Result<Option<Properties>> {
        let annotation = rid.child_number().map(|number| format!("{}{number:016x}", self.prefix()));
        annotation.and_then(|name| annotations.get(&name)).map(load).transpose()
    }

    pub fn find(&self, annotations: &Annotations, name_or_rid: &str) -> Result<Option<Child>> {
        let mut all = self.all(annotations)?;
        let with = |property| all.iter().position(|child| text(&child.properties, property) == name_or_rid);
        Ok(with("id").or_else(|| with("_rid")).map(|at| all.swap_remove(at)))
    }

    /// Stores a new child, or a new version of `replaced`.
    pub fn write(
        &self,
        annotations: &mut Annotations,
        replaced: Option<&Child>,
        properties: Properties,
        version: Stamp,
    ) -> Result<Properties> {
        let mut others = self.all(annotations)?;
        others.retain(|other| replaced.is_none_or(|replaced| replaced.annotation != other.annotation));
        let is_taken = |name| others.iter().any(|other| other.properties.get(name) == properties.get(name));
        if is_taken("id") {
            return Err(Error::exists());
        }
        let (limit, feeds): (usize, &[&str]) = match self.kind {
            Kind::Procedures | Kind::Triggers => (100, &[]),
            Kind::Functions => (50, &[]),
            Kind::Users => (10_000, &["permissions"]),
            _ => (10_000, &[]),
        };
        if others.len() >= limit {
            return Err(Error::new(
                StatusCode::FORBIDDEN,
                format!("The quota of {limit} {} is used up.", self.kind.feed_name()),
            ));
        }
        let (annotation, rid) = match replaced {
            Some(child) => (child.annotation.clone(), child.rid()?),
            None => {
                let number = annotations.get(LAST_NUMBER).and_then(|last| last.view().as_i64()).unwrap_or(0) + 1;
                annotations.insert(LAST_NUMBER.into(), number.into());
                (format!("{}{number:016x}", self.prefix()), self.owner.child(self.kind, number as u64))
            }
        };
        let link = format!("{}{}/{rid}/", self.owner_link, self.kind.segment());
        let properties = with_system_properties(properties, rid, link, version, feeds);
        save(annotations, &annotation, &properties);
        Ok(properties)
    }
}
