//! An item as JSON text. Only its outermost object is taken apart, so numbers keep every digit.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use orrery_net::json;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::Result;

/// What a server adds to the items that it sends.
pub const SYSTEM_PROPERTIES: [&str; 6] = ["_rid", "_self", "_etag", "_attachments", "_ts", "_lsn"];

/// The names of an object's properties, each with the JSON text of its value.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

pub struct Item<'a> {
    pub text: &'a str,
    pub members: Members<'a>,
}

impl<'a> Item<'a> {
    pub fn parse(text: &'a str) -> Result<Item<'a>> {
        let members = serde_json::from_str(text).map_err(|_| format!("{} is not a JSON object", excerpt(text)))?;
        Ok(Item { text, members })
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.members.0.iter().find(|(own, _)| own == name).map(|(_, value)| *value)
    }

    pub fn at(&self, path: &Path) -> Option<&'a str> {
        let (first, rest) = path.steps.split_first()?;
        rest.iter().try_fold(self.get(first)?, |value, step| Item::parse(value).ok()?.get(step))
    }

    /// The value at a path as a partition key: one spelling for equal values, and nothing for an object or an array.
    pub fn key_at(&self, path: &Path) -> Option<Cow<'a, str>> {
        as_key(self.at(path)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.members.0.iter().map(|(name, value)| (&**name, *value))
    }

    /// The name of the list in an object such as `{"Documents": [{...}]}`.
    pub fn wrapped_list(&self) -> Option<String> {
        let is_list = |value: &str| value.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
        self.iter()
            .find(|(_, value)| is_list(value))
            .filter(|_| self.get("id").is_none())
            .map(|(name, _)| excerpt(name))
    }

    /// The properties that the user wrote.
    pub fn own(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.iter().filter(|(name, _)| !SYSTEM_PROPERTIES.contains(name))
    }
}

pub fn as_key(value: &str) -> Option<Cow<'_, str>> {
    let is_respelled = match value.as_bytes().first()? {
        b'{' | b'[' => return None,
        b'"' => value.contains('\\'),
        b't' | b'f' | b'n' => false,
        _ => value.contains(['.', 'e', 'E']),
    };
    let respelled = is_respelled.then(|| json::read(value.as_bytes()).ok()).flatten();
    Some(respelled.map_or(value.into(), |parsed| json::to_string(parsed.view()).into()))
}

/// The text in a JSON string.
pub fn text_of(value: &str) -> Option<Cow<'_, str>> {
    let inner = value.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str::<String>(value).ok().map(Cow::from) } else { Some(inner.into()) }
}

pub fn is_number(value: &str) -> bool {
    value.starts_with(|first: char| first == '-' || first.is_ascii_digit())
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The start of a user's text, fit for one line of a terminal.
pub fn excerpt(text: &str) -> String {
    const MOST_CHARACTERS: usize = 60;
    let mut shown: String = text.chars().take(MOST_CHARACTERS).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    shown.replace(char::is_control, "\u{fffd}")
}

/// Writes a JSON object, one property at a time.
#[derive(Default)]
pub struct ObjectWriter(Vec<u8>);

impl ObjectWriter {
    /// Starts a property. The caller appends the JSON of its value.
    pub fn name(&mut self, name: &str) -> &mut Vec<u8> {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        json::write_name(name, &mut self.0);
        &mut self.0
    }

    pub fn push(&mut self, name: &str, value: &str) {
        self.name(name).extend_from_slice(value.as_bytes());
    }

    pub fn finish(mut self) -> String {
        self.0.extend_from_slice(if self.0.is_empty() { b"{}" } else { b"}" });
        String::from_utf8(self.0).expect("every part was text")
    }
}

pub fn object<'n, 'v>(members: impl IntoIterator<Item = (&'n str, &'v str)>) -> String {
    let mut writer = ObjectWriter::default();
    members.into_iter().for_each(|(name, value)| writer.push(name, value));
    writer.finish()
}

/// The path of one property, such as `/address/city`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub steps: Vec<String>,
}

impl Path {
    pub fn id() -> Path {
        Path { steps: vec!["id".into()] }
    }

    /// What to say when no item has this path. `names` are the properties that they do have.
    pub fn absence<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> String {
        let names: Vec<_> = names.into_iter().collect();
        let wanted = self.steps[0].to_lowercase();
        match names.iter().find(|name| name.to_lowercase() == wanted && **name != self.steps[0]) {
            Some(other) => format!("no item has a value at {self}; letter case counts, and they do have /{other}"),
            None => {
                let listed: Vec<_> = names.iter().take(20).map(|name| format!("/{}", excerpt(name))).collect();
                format!("no item has a string, number or boolean at {self}; the first has {}", listed.join(", "))
            }
        }
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Path> {
        let steps = orrery_api_sql::planning::path_steps(&format!("/{}", text.trim().trim_start_matches('/')));
        let steps =
            steps.ok_or_else(|| format!("'{}' is not the path of a property, such as /address/city", excerpt(text)))?;
        Ok(Path { steps })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| match step.contains('/') || step.trim() != step {
            true => write!(formatter, "/\"{step}\""),
            false => write!(formatter, "/{step}"),
        })
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        input.deserialize_map(MembersVisitor)
    }
}

struct MembersVisitor;

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Members<'de>, A::Error> {
        let mut members = Vec::with_capacity(24);
        while let Some((Name(name), value)) = entries.next_entry::<Name<'de>, &'de RawValue>()? {
            members.push((name, value.get()));
        }
        Ok(Members(members))
    }
}
