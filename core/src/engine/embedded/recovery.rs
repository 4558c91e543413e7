//! Start-up: read the catalog and the sizes, and make again the index entries that were only in memory.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::cache::Cache;
use super::layout::{self, Space, meta};
use super::runs::Runs;
use super::snapshot::Published;
use super::stored::Stored;
use crate::bytes::take_array;
use crate::catalog::{Catalog, Container};
use crate::index::Entries;
use crate::index::terms::Indexed;
use crate::{Error, Item, Result, RuleCompiler, Stamp};

/// Without `runs` the snapshot has no index entries.
pub(super) fn recover(
    stored: Arc<Stored>,
    runs: Option<&Runs>,
    cache_bytes: u64,
    compilers: &[Arc<dyn RuleCompiler>],
) -> Result<Published> {
    let records = |kind| stored.prefix(Space::Meta, kind);

    let account = all_json(records(meta::ACCOUNT))?.pop().unwrap_or_default();
    let catalog =
        Catalog::assemble(account, all_json(records(meta::DATABASE))?, all_json(records(meta::CONTAINER))?, compilers)?;
    let mut stats = imbl::OrdMap::new();
    for record in records(meta::STATS) {
        let (key, value) = record?;
        let container =
            u32::from_be_bytes(take_array(&mut &key[meta::STATS.len()..]).ok_or_else(|| layout::damaged("a key"))?);
        let mut sizes = layout::read_stats(&value)?;
        if let Some(shapes) = stored.get(Space::Meta, &meta::key(meta::SHAPES, container))? {
            sizes.shapes = from_json(&shapes)?;
        }
        stats.insert(container, Arc::new(sizes));
    }

    let time = stored.get(Space::Meta, meta::TIME)?.map_or(Ok(Stamp(0)), |bytes| layout::read_stamp(&bytes))?;
    let (runs, watermark) = runs.map_or((Arc::default(), time), |runs| (runs.files.as_slice().into(), runs.watermark));
    let cache = Arc::new(Cache::new(cache_bytes, catalog.last_id().saturating_add(1)));
    let (catalog, generations) = (Arc::new(catalog), vec![Arc::default()]);
    let state = Published { stored, group: 0, time, catalog, stats, generations, runs, cache };
    if watermark < time {
        state.catalog.containers().try_for_each(|container| replay(&state, container, watermark))?;
    }
    Ok(state)
}

fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| Error::Corrupt(format!("the catalog is malformed: {error}")))
}

fn all_json<T: DeserializeOwned>(records: impl Iterator<Item = Result<fjall::KvPair>>) -> Result<Vec<T>> {
    records.map(|record| from_json(&record?.1)).collect()
}

/// Removes the entries of every version that was superseded after the watermark, then adds those of every item that
/// was written after it.
fn replay(state: &Published, container: &Container, watermark: Stamp) -> Result<()> {
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    let entries_of = |item: &Item, present: bool| {
        let mut entries = Entries::default();
        Indexed::of_stored(container, item)
            .entries
            .iter()
            .for_each(|(key, value)| entries.push(key, value.filter(|_| present)));
        layout::push_position(item, present, &mut entries);
        entries
    };
    for (range, _) in state.stats.get(&container.id).iter().flat_map(|stats| &stats.heads) {
        for block in state.blocks(container.id, *range, 0, true) {
            let records = block?;
            // A watermark is the time of the last commit of a group, and so never falls inside a block.
            if records.first().is_none_or(|first| first.time <= watermark) {
                break;
            }
            for change in records.iter().flat_map(|record| &record.changes) {
                if let Some(version) = change.before {
                    removed.push(entries_of(&state.stored.superseded(container.id, version)?, false));
                }
                let current =
                    change.after.map_or(Ok(None), |_| state.stored.item_at(container.id, &change.order_key))?;
                added.extend(
                    current.filter(|item| Some(item.version()) == change.after).map(|item| entries_of(&item, true)),
                );
            }
        }
    }
    removed.append(&mut added);
    if !removed.is_empty() {
        state.generations[0].push(container.id, state.group, removed);
    }
    Ok(())
}
