//! A container on a server: making it, and reading its items.

use std::fmt::{self, Write};
use std::hash::BuildHasher;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::{Client, Link, Method, Reply};
use crate::Result;
use crate::item::{Item, Path, as_key};

/// The feeds of a container's scripts, and the names of their arrays.
pub const SCRIPT_FEEDS: [(&str, &str); 3] =
    [("sprocs", "StoredProcedures"), ("triggers", "Triggers"), ("udfs", "UserDefinedFunctions")];
const PAGE_ITEMS: &str = "5000";

/// `database/container`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub database: String,
    pub container: String,
}

impl Name {
    pub fn database_link(&self) -> Link {
        Link::default().child("dbs", &self.database)
    }

    pub fn link(&self) -> Link {
        self.database_link().child("colls", &self.container)
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Name> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [database, container] if !database.is_empty() && !container.is_empty() => {
                Ok(Name { database: database.into(), container: container.into() })
            }
            _ => Err("write a container as database/container".into()),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.database, self.container)
    }
}

/// In RU/s.
#[derive(Clone, Copy, Debug)]
pub enum Throughput {
    Manual(u64),
    Autoscale(u64),
}

impl Client {
    /// Makes a database or a container unless it exists, and says whether it did.
    pub fn provision(&self, owner: &Link, kind: &'static str, own: &Json, offer: Option<Throughput>) -> Result<bool> {
        let header = offer.map(|throughput| match throughput {
            Throughput::Manual(units) => ("x-ms-offer-throughput", units.to_string()),
            Throughput::Autoscale(units) => {
                ("x-ms-cosmos-offer-autopilot-settings", json!({"maxThroughput": units}).to_string())
            }
        });
        self.create(owner, kind, own, header.as_ref().map(|(name, value)| (*name, value.as_str())).as_slice())
    }
}

#[derive(Clone)]
pub struct Container {
    pub client: Client,
    pub name: Name,
    pub link: Link,
    pub properties: Json,
    pub key_paths: Vec<Path>,
    /// If the server tells.
    pub item_count: Option<u64>,
}

/// One page of a feed of items.
#[derive(Deserialize)]
pub struct Documents<'a> {
    #[serde(borrow, rename = "Documents")]
    pub rows: Vec<&'a RawValue>,
}

impl Container {
    pub fn key_definition(paths: &[Path]) -> Json {
        let paths: Vec<_> = paths.iter().map(Path::to_string).collect();
        json!({"kind": if paths.len() > 1 { "MultiHash" } else { "Hash" }, "paths": paths, "version": 2})
    }

    pub fn key_paths_in(definition: &Json) -> Result<Vec<Path>> {
        definition["paths"].as_array().into_iter().flatten().filter_map(Json::as_str).map(str::parse).collect()
    }

    pub fn find(client: &Client, name: &Name) -> Result<Option<Container>> {
        let link = name.link();
        let reply = client.send(Method::GET, &link, &[("x-ms-documentdb-populatequotainfo", "true")], &[])?;
        if reply.status == 404 {
            return Ok(None);
        }
        let reply = reply.accepted()?;
        let mut usage = reply.header("x-ms-resource-usage").unwrap_or_default().split(';');
        let item_count = usage.find_map(|part| part.strip_prefix("documentsCount=")?.parse().ok());
        let properties: Json = reply.json()?;
        let key_paths = Container::key_paths_in(&properties["partitionKey"])?;
        Ok(Some(Container { client: client.clone(), name: name.clone(), link, properties, key_paths, item_count }))
    }

    pub fn open(client: &Client, name: &Name) -> Result<Container> {
        Container::find(client, name)?.ok_or_else(|| format!("there is no container {name} at {}", client.url()))
    }

    /// Fails unless the container has this partition key.
    pub fn expect_key(&self, paths: &[Path]) -> Result<()> {
        let show = |paths: &[Path]| paths.iter().map(Path::to_string).collect::<Vec<_>>().join(",");
        if paths == self.key_paths {
            return Ok(());
        }
        let (name, own, wanted) = (&self.name, show(&self.key_paths), show(paths));
        Err(format!("{name} exists with the partition key {own}, which cannot be changed to {wanted}"))
    }

    /// A hash of the id and the partition key, which together name an item.
    pub fn identity(&self, item: &Item<'_>) -> u64 {
        let hasher = foldhash::quality::FixedState::default();
        let id = hasher.hash_one(item.get("id").and_then(as_key));
        self.key_paths.iter().fold(id, |so_far, path| hasher.hash_one((so_far, item.key_at(path))))
    }

    /// An item's partition key, as a request names it.
    pub fn key_header(&self, item: &Item<'_>) -> String {
        key_header(self.key_paths.iter().map(|path| item.at(path)))
    }

    /// One page of a query's results, or of all the items.
    pub fn page(&self, query: Option<&str>, continuation: Option<&str>) -> Result<Reply> {
        let mut headers = vec![("x-ms-max-item-count", PAGE_ITEMS)];
        headers.extend(continuation.map(|token| ("x-ms-continuation", token)));
        let docs = self.link.feed("docs");
        let Some(query) = query else { return self.client.send(Method::GET, &docs, &headers, &[])?.accepted() };
        headers.extend([
            ("content-type", "application/query+json"),
            ("x-ms-documentdb-isquery", "true"),
            ("x-ms-documentdb-query-enablecrosspartition", "true"),
        ]);
        let body = json!({"query": query, "parameters": []}).to_string();
        self.client.send(Method::POST, &docs, &headers, body.as_bytes())?.accepted()
    }

    /// Visits the JSON of each result. The next page is fetched meanwhile.
    pub fn for_each(&self, query: Option<&str>, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut page = Some(self.page(query, None)?);
        while let Some(current) = page {
            page = std::thread::scope(|scope| {
                let token = current.header("x-ms-continuation");
                let next = token.map(|token| scope.spawn(move || self.page(query, Some(token))));
                current.json::<Documents<'_>>()?.rows.iter().try_for_each(|row| visit(row.get()))?;
                next.map(|next| next.join().expect("reading a page does not panic")).transpose()
            })?;
        }
        Ok(())
    }

    /// Deletes the item with this id and these values of the partition key, if it is there.
    pub fn delete<'v>(&self, id: &str, key: impl Iterator<Item = Option<&'v str>>) -> Result<()> {
        let headers = [("x-ms-documentdb-partitionkey", &*key_header(key))];
        let reply = self.client.send(Method::DELETE, &self.link.child("docs", id), &headers, &[])?;
        if reply.status == 404 { Ok(()) } else { reply.accepted().map(drop) }
    }
}

/// A header holds only ASCII, and `{}` stands for a missing value.
fn key_header<'v>(values: impl Iterator<Item = Option<&'v str>>) -> String {
    let values: Vec<_> = values.map(|value| value.and_then(as_key).unwrap_or("{}".into())).collect();
    format!("[{}]", values.join(",")).encode_utf16().fold(String::new(), |mut header, unit| {
        match u8::try_from(unit) {
            Ok(ascii @ ..0x7f) => header.push(ascii.into()),
            _ => _ = write!(header, "\\u{unit:04x}"),
        }
        header
    })
}
