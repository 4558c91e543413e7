//! The items of one container: all of them once, and then their changes.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::life;
use super::state::{Progress, State};
use crate::Result;
use crate::cosmos::{Container, Documents, Existing, Loader, Method, Reply};
use crate::item::{Item, excerpt, text_of};
use crate::terminal;

/// So many items are written at a time, so that throttling cannot add much to the life that each has left.
const EXPIRING_AT_ONCE: usize = 500;

pub struct Transfer<'a> {
    pub source: &'a Container,
    target: &'a Container,
    loader: Loader,
    progress: Progress,
}

impl<'a> Transfer<'a> {
    pub fn new(source: &'a Container, target: &'a Container, state: &State) -> Transfer<'a> {
        let instances = [source, target].map(|side| side.properties["_rid"].as_str().unwrap_or_default()).join(" ");
        let mut progress = state.progress(&source.name, instances.clone());
        // A server that was made afresh at the same address gives out the same ids again.
        if progress.copied > 0 && target.item_count == Some(0) {
            progress = Progress { instances, ..Progress::default() };
        }
        Transfer { source, target, loader: Loader::new(target, Existing::Replace), progress }
    }

    pub fn copied(&self) -> u64 {
        self.progress.copied
    }

    pub fn sees_deletions(&self) -> bool {
        self.progress.sees_deletions
    }

    pub fn copy(&mut self, state: &mut State) -> Result<()> {
        if self.progress.positions.is_empty() {
            self.mark_present()?;
            state.record(&self.source.name, &self.progress)?;
        }
        let bar = terminal::item_bar(self.source.name.to_string(), self.source.item_count);
        while !self.progress.has_all_items {
            bar.set_position(self.progress.copied);
            let page =
                self.source.page(None, self.progress.continuation.as_deref()).map_err(|cause| self.unread(cause))?;
            for (at, row) in page.json::<Documents<'_>>()?.rows.iter().enumerate() {
                self.progress.copied += u64::from(self.put(&Item::parse(row.get())?)?);
                if at % EXPIRING_AT_ONCE == 0 && !self.source.properties["defaultTtl"].is_null() {
                    self.flush()?;
                }
            }
            self.flush()?;
            self.progress.continuation = page.header("x-ms-continuation").map(String::from);
            self.progress.has_all_items = self.progress.continuation.is_none();
            state.record(&self.source.name, &self.progress)?;
        }
        Ok(())
    }

    /// Applies the changes up to the present, and returns their number.
    pub fn catch_up(&mut self, state: &mut State) -> Result<u64> {
        let (mut changes, mut ranges) = (0, self.progress.positions.keys().cloned().collect::<Vec<_>>());
        while let Some(range) = ranges.pop() {
            let position = self.progress.positions[&range].clone();
            let page = self.changes(&range, &position)?;
            if page.is_range_gone() {
                ranges.extend(self.hand_down(&range)?);
                continue;
            }
            let next = page.header("etag").map_or_else(|| position.clone(), String::from);
            if page.status != 304 {
                let page = page.accepted().map_err(|cause| self.unread(cause))?;
                let rows = page.json::<Documents<'_>>()?.rows;
                rows.iter().try_for_each(|row| self.apply(&Item::parse(row.get())?))?;
                self.flush()?;
                changes += rows.len() as u64;
                ranges.extend((next != position).then(|| range.clone()));
            }
            if next != position {
                self.progress.positions.insert(range, next);
                state.record(&self.source.name, &self.progress)?;
            }
        }
        Ok(changes)
    }

    /// Finds the end of each range's feed: the feed with deletions if the source has it, and else the plain one.
    fn mark_present(&mut self) -> Result<()> {
        let ranges = self.ranges()?;
        self.progress.sees_deletions = true;
        let mut positions = BTreeMap::new();
        for id in ranges.iter().filter_map(|range| range["id"].as_str()) {
            let mut reply = self.changes(id, "*")?;
            if reply.status == 400 && positions.is_empty() {
                self.progress.sees_deletions = false;
                reply = self.changes(id, "*")?;
            }
            let position = reply.header("etag").filter(|_| matches!(reply.status, 200 | 304));
            positions.insert(id.to_owned(), position.ok_or_else(|| self.unread(reply.refusal()))?.to_owned());
        }
        self.progress.positions = positions;
        Ok(())
    }

    fn ranges(&self) -> Result<Vec<Json>> {
        let ranges = self.source.client.list(&self.source.link.feed("pkranges"), "PartitionKeyRanges")?;
        ranges.ok_or_else(|| self.unread("it has no partition key ranges".into()))
    }

    /// After a split, the children go on from their parent's position.
    fn hand_down(&mut self, parent: &str) -> Result<Vec<String>> {
        let is_child =
            |range: &&Json| range["parents"].as_array().is_some_and(|parents| parents.contains(&parent.into()));
        let ranges = self.ranges()?;
        let children: Vec<String> =
            ranges.iter().filter(is_child).filter_map(|range| Some(range["id"].as_str()?.into())).collect();
        if children.is_empty() {
            return Err(self.unread(format!("its range {parent} is gone, and none has taken its place yet")));
        }
        let position = self.progress.positions.remove(parent).unwrap_or_default();
        self.progress.positions.extend(children.iter().map(|child| (child.clone(), position.clone())));
        Ok(children)
    }

    fn changes(&self, range: &str, position: &str) -> Result<Reply> {
        let mut headers = vec![
            ("x-ms-documentdb-partitionkeyrangeid", range),
            ("if-none-match", position),
            ("x-ms-max-item-count", "500"),
        ];
        match self.progress.sees_deletions {
            true => headers
                .extend([("a-im", "Full-Fidelity Feed"), ("x-ms-cosmos-changefeed-wire-format-version", "2021-09-15")]),
            false => headers.push(("a-im", "Incremental Feed")),
        }
        self.source.client.send(Method::GET, &self.source.link.feed("docs"), &headers, &[])
    }

    fn apply(&mut self, row: &Item<'_>) -> Result<()> {
        if !self.progress.sees_deletions {
            return self.change(row);
        }
        let part = |name| Item::parse(row.get(name).filter(|text| text.starts_with('{')).unwrap_or("{}"));
        let metadata = part("metadata")?;
        if metadata.get("operationType") != Some("\"delete\"") {
            return self.change(&part("current")?);
        }
        let (previous, key) = (part("previous")?, Item::parse(metadata.get("partitionKey").unwrap_or("{}"))?);
        let values = self.target.key_paths.iter().map(|path| previous.at(path).or(key.get(&path.to_string()[1..])));
        self.delete(previous.get("id").or(metadata.get("id")), values)
    }

    /// A version that has expired by now must still take an older one with it.
    fn change(&mut self, item: &Item<'_>) -> Result<()> {
        if self.put(item)? {
            Ok(())
        } else {
            self.delete(item.get("id"), self.target.key_paths.iter().map(|path| item.at(path)))
        }
    }

    /// Says whether the item still lives.
    fn put(&mut self, item: &Item<'_>) -> Result<bool> {
        let Some(copy) = life::copy_of(self.source, item) else { return Ok(false) };
        if self.loader.push(0, &Item::parse(&copy)?) { Ok(true) } else { self.flush().map(|()| true) }
    }

    fn delete<'v>(&mut self, id: Option<&str>, key: impl Iterator<Item = Option<&'v str>>) -> Result<()> {
        let id = id.and_then(text_of).ok_or_else(|| self.unread("a deletion in its feed names no item".into()))?;
        self.flush()?;
        self.target.delete(&id, key).map_err(|cause| format!("cannot delete from {}: {cause}", self.target.name))
    }

    fn flush(&mut self) -> Result<()> {
        let name = &self.target.name;
        self.loader
            .flush()
            .map_err(|refused| format!("cannot write {} to {name}: {}", excerpt(&refused.id), refused.cause))
    }

    fn unread(&self, cause: String) -> String {
        format!("cannot read {} from the source: {cause}", self.source.name)
    }
}
