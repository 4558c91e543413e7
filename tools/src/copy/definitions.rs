//! Everything in an account but its items: databases, containers, throughput and scripts.

use serde_json::{Value as Json, json};

use crate::Result;
use crate::cosmos::{Client, Container, Link, Method, Name, SCRIPT_FEEDS, Throughput, without_system_properties};
use crate::terminal;

/// The policies that decide which items a container takes, and how long it keeps them.
const BINDING_POLICIES: [&str; 2] = ["defaultTtl", "uniqueKeyPolicy"];

pub struct Account {
    databases: Vec<Json>,
    pub containers: Vec<Container>,
    offers: Vec<Json>,
}

fn id(resource: &Json) -> &str {
    resource["id"].as_str().unwrap_or_default()
}

pub fn is_one_account(source: &Client, target: &Client) -> bool {
    let address = |client: &Client| {
        let url = client.url().to_lowercase().replace("://localhost", "://127.0.0.1");
        url.split_once("://").map(|(_, address)| address.trim_end_matches(":443").to_owned())
    };
    address(source) == address(target)
}

impl Account {
    /// With any names in `only`, just those databases and containers.
    pub fn read(client: &Client, only: &[String]) -> Result<Account> {
        let root = Link::default();
        let no_account = || format!("{} is not a Cosmos DB NoSQL endpoint", client.url());
        let mut databases = client.list(&root.feed("dbs"), "Databases")?.ok_or_else(no_account)?;
        databases
            .retain(|database| only.is_empty() || only.iter().any(|name| name.split('/').next() == Some(id(database))));
        let mut containers = Vec::new();
        for database in &databases {
            let feed = root.child("dbs", id(database)).feed("colls");
            for container in client.list(&feed, "DocumentCollections")?.ok_or_else(no_account)? {
                let name = Name { database: id(database).into(), container: id(&container).into() };
                if only.is_empty() || only.contains(&name.database) || only.contains(&name.to_string()) {
                    containers.push(Container::open(client, &name)?);
                }
            }
        }
        let exists = |name: &String| {
            databases.iter().any(|one| id(one) == name) || containers.iter().any(|one| one.name.to_string() == *name)
        };
        if let Some(absent) = only.iter().find(|name| !exists(name)) {
            return Err(format!("there is no database or container '{absent}'"));
        }
        let mut offers = client.list(&root.feed("offers"), "Offers")?.unwrap_or_default();
        for container in unprovisioned(client, &containers)? {
            offers.retain(|offer| offer["offerResourceId"] != container.properties["_rid"]);
        }
        Ok(Account { databases, containers, offers })
    }

    fn throughput(&self, resource: &Json) -> Option<Throughput> {
        let content = &self.offers.iter().find(|offer| offer["offerResourceId"] == resource["_rid"])?["content"];
        let autoscale = content["offerAutopilotSettings"]["maxThroughput"].as_u64().map(Throughput::Autoscale);
        autoscale.or(content["offerThroughput"].as_u64().map(Throughput::Manual))
    }

    /// Makes what the target lacks, and returns its containers in the order of the source's.
    pub fn recreate(&self, target: &Client, with_throughput: bool) -> Result<Vec<Container>> {
        let throughput = |resource| self.throughput(resource).filter(|_| with_throughput);
        for database in &self.databases {
            target.provision(&Link::default(), "dbs", &json!({"id": id(database)}), throughput(database))?;
        }
        let mut made = Vec::new();
        for source in &self.containers {
            let (name, properties) = (&source.name, without_system_properties(&source.properties));
            let is_new =
                target.provision(&name.database_link(), "colls", &properties, throughput(&source.properties))?;
            let container = Container::open(target, name)?;
            if !is_new {
                check_alike(source, &container)?;
            }
            for (kind, script) in scripts(source)? {
                target.put(&container.link, kind, &script).map_err(|cause| format!("{name}: {cause}"))?;
            }
            made.push(container);
        }
        Ok(made)
    }
}

/// Orrery shows an offer for a container that asked for none, and does not enforce it. Nor should its copy.
fn unprovisioned<'c>(client: &Client, containers: &'c [Container]) -> Result<Vec<&'c Container>> {
    let stats: Json = client.orrery().map_or(Ok(Json::Null), |orrery| orrery.manage(Method::GET, "stats", ()))?;
    let defaults =
        stats["containers"].as_array().into_iter().flatten().filter(|one| one["throughput"]["mode"] == "default");
    let find = |entry: &Json| {
        containers.iter().find(|one| entry["database"] == one.name.database && entry["container"] == one.name.container)
    };
    Ok(defaults.filter_map(find).collect())
}

pub fn scripts(container: &Container) -> Result<Vec<(&'static str, Json)>> {
    let mut scripts = Vec::new();
    for (kind, member) in SCRIPT_FEEDS {
        let listed = container.client.list(&container.link.feed(kind), member)?.unwrap_or_default();
        scripts.extend(listed.iter().map(|script| (kind, without_system_properties(script))));
    }
    Ok(scripts)
}

fn check_alike(source: &Container, target: &Container) -> Result<()> {
    if !source.key_paths.is_empty() {
        target.expect_key(&source.key_paths).map_err(|cause| format!("on the target, {cause}"))?;
    }
    for policy in differing_policies(source, target) {
        terminal::note(&format!("{} exists on the target, and keeps its own {policy}", target.name));
    }
    Ok(())
}

pub fn differing_policies(source: &Container, target: &Container) -> impl Iterator<Item = &'static str> {
    let set = |container: &Container, name: &str| {
        Some(container.properties[name].clone())
            .filter(|policy| !policy.is_null() && *policy != json!({"uniqueKeys": []}))
    };
    BINDING_POLICIES.into_iter().filter(move |name| set(source, name) != set(target, name))
}
