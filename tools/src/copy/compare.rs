//! Whether two accounts hold the same items.
//!
//! Each side's items are summed into buckets, in constant memory. Only if a bucket differs are its items read again,
//! to name them.

use std::hash::{BuildHasher, Hash, Hasher};

use serde_json::Value as Json;

use super::{definitions, life};
use crate::Result;
use crate::cosmos::{Client, Container};
use crate::item::{Item, excerpt};
use crate::terminal::{self, count};

const BUCKETS: usize = 1 << 16;
const NAMED_ITEMS: usize = 10;
/// An item this close to its expiry may be gone from one side and not yet from the other.
const EXPIRY_SLACK_SECONDS: i64 = 120;

struct Fingerprint {
    identity: u64,
    content: u64,
    expiry: Option<i64>,
}

pub fn all(sources: &[Container], target: &Client) -> Result<()> {
    let mut differing = 0;
    for source in sources {
        let name = &source.name;
        let (items, differences) = match Container::find(target, name)? {
            Some(target) => differences(source, &target)?,
            None => (0, vec!["the container is not on the target".into()]),
        };
        differing += u64::from(!differences.is_empty());
        terminal::print(&match differences.is_empty() {
            true => format!("{name} is the same on both sides: {}.", count(items, "item")),
            false => format!("{name} differs:\n  {}", differences.join("\n  ")),
        })?;
    }
    if differing == 0 { Ok(()) } else { Err(format!("the two sides differ in {}", count(differing, "container"))) }
}

/// The number of items in the source, and each difference in words.
fn differences(source: &Container, target: &Container) -> Result<(u64, Vec<String>)> {
    let mut found: Vec<_> = definitions::differing_policies(source, target).map(|name| format!("its {name}")).collect();
    let copies = definitions::scripts(target)?;
    for (kind, script) in definitions::scripts(source)? {
        if !copies
            .iter()
            .any(|(own, copy)| *own == kind && (&copy["id"], &copy["body"]) == (&script["id"], &script["body"]))
        {
            found.push(format!("the script {}", script["id"]));
        }
    }
    let (mut sums, mut items) = (vec![0u64; BUCKETS], 0);
    let bucket = |print: &Fingerprint| print.identity as usize % BUCKETS;
    scan(source, source, |print, _| {
        sums[bucket(&print)] = sums[bucket(&print)].wrapping_add(print.content);
        items += 1;
    })?;
    scan(target, source, |print, _| sums[bucket(&print)] = sums[bucket(&print)].wrapping_sub(print.content))?;
    if sums.iter().all(|sum| *sum == 0) {
        return Ok((items, found));
    }

    let (mut unmatched, mut faults) = (foldhash::HashMap::default(), Vec::new());
    let name = |item: &Item<'_>| {
        format!("{} in partition {}", excerpt(item.get("id").unwrap_or_default()), excerpt(&source.key_header(item)))
    };
    scan(source, source, |print, item| {
        if sums[bucket(&print)] != 0 {
            unmatched.insert(print.identity, (print, name(item)));
        }
    })?;
    scan(target, source, |print, item| match unmatched.remove(&print.identity) {
        Some((original, name)) if original.content != print.content => faults.push((None, name, "has other contents")),
        None if sums[bucket(&print)] != 0 => faults.push((print.expiry, name(item), "is only on the target")),
        _ => {}
    })?;
    faults.extend(unmatched.into_values().map(|(print, name)| (print.expiry, name, "is not on the target")));
    let soon = life::now_seconds() + EXPIRY_SLACK_SECONDS;
    faults.retain(|(expiry, ..)| expiry.is_none_or(|expiry| expiry > soon));
    faults.sort();
    found.extend(faults.iter().take(NAMED_ITEMS).map(|(_, name, fault)| format!("the item {name} {fault}")));
    found.extend((faults.len() > NAMED_ITEMS).then(|| format!("{} in all", count(faults.len() as u64, "item"))));
    Ok((items, found))
}

/// `source` says how items are named, on either side.
fn scan(side: &Container, source: &Container, mut visit: impl FnMut(Fingerprint, &Item<'_>)) -> Result<()> {
    let bar = terminal::item_bar(format!("Comparing {}", side.name), side.item_count);
    side.for_each(None, |text| {
        bar.inc(1);
        let item = Item::parse(text)?;
        let expiry = life::expiry(side, &item);
        // The copy of an item that expires has a shorter `ttl`.
        let own = item.own().filter(|(name, _)| *name != "ttl" || expiry.is_none());
        let members = own.map(|(name, value)| Ok(member_digest(name, &serde_json::from_str(value)?)));
        let content = members.collect::<serde_json::Result<Vec<_>>>().map_err(|error| error.to_string())?;
        let content = hash((content.into_iter().fold(0, u64::wrapping_add), expiry.is_some()));
        visit(Fingerprint { identity: source.identity(&item), content, expiry }, &item);
        Ok(())
    })
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

fn member_digest(name: &str, value: &Json) -> u64 {
    hash((name, digest(value)))
}

/// Equal for equal values, whatever the order of their properties and the spelling of their numbers.
fn digest(value: &Json) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    std::mem::discriminant(value).hash(&mut hasher);
    match value {
        Json::Object(members) => {
            members.iter().map(|(name, value)| member_digest(name, value)).fold(0, u64::wrapping_add).hash(&mut hasher)
        }
        Json::Array(elements) => elements.iter().for_each(|element| digest(element).hash(&mut hasher)),
        Json::Number(number) => {
            let float = number.as_f64().unwrap_or_default();
            let whole = number.as_i128().or((float.fract() == 0.0 && float.abs() < 1e30).then_some(float as i128));
            whole.ok_or(float.to_bits()).hash(&mut hasher)
        }
        atom => atom.hash(&mut hasher),
    }
    hasher.finish()
}
