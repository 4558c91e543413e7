//! Offers, which is how this API shows the core's provisioned throughput.

use orrery_core::throughput::{Mode, Throughput};
use orrery_core::{Catalog, Container, Database, Stamp};
use serde_json::json;

use super::{Json, Properties, with_system_properties};
use crate::error::{Error, Result};
use crate::wire::{Options, Rid};

const AUTOSCALE: &str = "offerAutopilotSettings";

/// What the creation of a database or container asks for.
pub fn requested(options: &Options<'_>) -> Result<Option<Throughput>> {
    match (options.throughput().parse::<i64>()?, options.autoscale().parse::<Json>()?) {
        (Some(_), Some(_)) => Err(Error::bad_request("A resource has either manual or autoscale throughput.")),
        (units, None) => Ok(units.map(Throughput::manual)),
        (None, Some(settings)) => autoscale(&settings).map(Some),
    }
}

fn autoscale(settings: &Json) -> Result<Throughput> {
    let percent = &settings["autoUpgradePolicy"]["throughputPolicy"]["incrementPercent"];
    let increment_percent = serde_json::from_value(percent.clone())?;
    Ok(Throughput { increment_percent, ..Throughput::autoscale(units(&settings["maxThroughput"])?) })
}

fn units(number: &Json) -> Result<i64> {
    number.as_i64().ok_or_else(|| Error::invalid("the offer names no throughput."))
}

/// The throughput of a database, or of one of its containers.
pub struct Offer<'c> {
    pub database: &'c Database,
    pub container: Option<&'c Container>,
    pub throughput: Throughput,
}

impl<'c> Offer<'c> {
    pub fn all(catalog: &'c Catalog) -> impl Iterator<Item = Offer<'c>> {
        catalog.databases().flat_map(|database| {
            let own = database.containers().filter_map(move |container| {
                Some(Offer { database, container: Some(container), throughput: container.own_throughput()? })
            });
            own.chain(database.throughput.map(|throughput| Offer { database, container: None, throughput }))
        })
    }

    pub fn find(catalog: &'c Catalog, id: &str) -> Result<Offer<'c>> {
        Offer::all(catalog).find(|offer| offer.rid().text() == id).ok_or_else(Error::not_found)
    }

    /// What a client asks for by replacing the offer with one that has this content.
    pub fn replacement(&self, content: &Json, options: &Options<'_>, stored_bytes: u64) -> Result<Throughput> {
        match (self.throughput.mode, content.get(AUTOSCALE).filter(|settings| !settings.is_null())) {
            _ if options.to_autoscale().is_true() => Ok(self.throughput.migrated(Mode::Autoscale, stored_bytes)),
            _ if options.to_manual().is_true() => Ok(self.throughput.migrated(Mode::Manual, stored_bytes)),
            (Mode::Manual, None) => units(&content["offerThroughput"]).map(Throughput::manual),
            (Mode::Autoscale, Some(settings)) => autoscale(settings),
            _ => {
                Err(Error::bad_request("An offer changes between manual and autoscale throughput only by a migration."))
            }
        }
    }

    fn rid(&self) -> Rid {
        Rid::offer(self.container.map_or(self.database.id, |container| container.id))
    }

    pub fn properties(&self) -> Properties {
        let Throughput { mode, units, increment_percent, highest_units, version } = self.throughput;
        let database = Rid::database(self.database.id);
        let (owner, owner_link, owner_version) =
            match self.container.map(|container| (Rid::container(container), container.version)) {
                Some((container, version)) => (container, format!("dbs/{database}/colls/{container}/"), version),
                None => (database, format!("dbs/{database}/"), self.database.version),
            };
        let mut content = json!({
            "offerThroughput": if mode == Mode::Autoscale { units / 10 } else { units },
            "offerIsRUPerMinuteThroughputEnabled": false,
            "offerMinimumThroughputParameters": {"maxThroughputEverProvisioned": highest_units, "maxConsumedStorageEverInKB": 0},
        });
        if mode == Mode::Autoscale {
            content[AUTOSCALE]["maxThroughput"] = units.into();
        }
        if let Some(percent) = increment_percent {
            content[AUTOSCALE]["autoUpgradePolicy"]["throughputPolicy"]["incrementPercent"] = percent.into();
        }
        let rid = self.rid();
        let texts = [("id", rid.to_string()), ("resource", owner_link), ("offerResourceId", owner.to_string())];
        let kinds = [("offerType", "Invalid".into()), ("offerVersion", "V2".into())];
        let mut properties: Properties =
            texts.into_iter().chain(kinds).map(|(name, text)| (name.into(), text.into())).collect();
        properties.insert("content".into(), content);
        let version = if version == Stamp::default() { owner_version } else { version };
        with_system_properties(properties, rid, format!("offers/{rid}/"), version, &[])
    }
}
