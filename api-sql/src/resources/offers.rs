//! Provisioned throughput. It decides how many ranges a container has.

use orrery_core::catalog::Annotations;
use orrery_core::{Catalog, Container, Database, Stamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Json, Properties, load, save, with_system_properties};
use crate::error::{Error, Result};
use crate::wire::{Options, Rid};

const ANNOTATION: &str = "sql.offer";
const LEAST_MANUAL: i64 = 400;
const LEAST_AUTOSCALE: i64 = 1_000;
const MOST: i64 = 1_000_000;
/// The most that one range serves, and what each range of a new, larger container starts with.
const MOST_PER_RANGE: i64 = 10_000;
const FIRST_PER_RANGE: i64 = 6_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Throughput {
    /// In request units a second; with autoscale, the maximum.
    units: i64,
    /// The autoscale settings as the client gave them.
    autoscale: Option<Json>,
    highest_units: i64,
    version: Option<Stamp>,
}

impl Throughput {
    /// What a container has if it neither asks for any nor shares its database's.
    const DEFAULT: Throughput =
        Throughput { units: LEAST_MANUAL, autoscale: None, highest_units: LEAST_MANUAL, version: None };

    /// What the creation of a database or container asks for.
    pub fn requested(options: &Options<'_>) -> Result<Option<Throughput>> {
        match (options.throughput().parse::<i64>()?, options.autoscale().parse::<Json>()?) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err(Error::bad_request("A resource has either manual or autoscale throughput.")),
            (units, autoscale) => Throughput::DEFAULT.changed(units, autoscale).map(Some),
        }
    }

    /// The throughput after a client replaces the offer by one with this content.
    pub fn replaced(&self, content: &Json, options: &Options<'_>) -> Result<Throughput> {
        let autoscale = content.get("offerAutopilotSettings").filter(|settings| !settings.is_null());
        if options.to_autoscale().is_true() {
            self.changed(None, Some(json!({"maxThroughput": (self.units as u64).next_multiple_of(1_000)})))
        } else if options.to_manual().is_true() {
            self.changed(Some(self.units), None)
        } else if autoscale.is_some() != self.autoscale.is_some() {
            Err(Error::bad_request("An offer changes between manual and autoscale throughput only by a migration."))
        } else {
            self.changed(content["offerThroughput"].as_i64(), autoscale.cloned())
        }
    }

    fn changed(&self, manual_units: Option<i64>, autoscale: Option<Json>) -> Result<Throughput> {
        let units = autoscale.as_ref().map_or(manual_units, |settings| settings["maxThroughput"].as_i64());
        let units = units.ok_or_else(|| Error::invalid("the offer names no throughput."))?;
        let (least, step) = (self.least(autoscale.is_some()), if autoscale.is_some() { 1_000 } else { 100 });
        if units < least {
            return Err(Error::bad_request(format!(
                "Requested throughput {units} is less than required minimum throughput {least}."
            )));
        }
        if units > MOST || units % step != 0 {
            return Err(Error::bad_request(format!(
                "The throughput {units} must be a multiple of {step}, up to {MOST}."
            )));
        }
        Ok(Throughput { units, autoscale, highest_units: self.highest_units.max(units), version: None })
    }

    fn least(&self, is_autoscale: bool) -> i64 {
        if is_autoscale {
            LEAST_AUTOSCALE.max(self.highest_units / 10)
        } else {
            LEAST_MANUAL.max(self.highest_units / 100)
        }
    }

    pub fn minimum(&self) -> i64 {
        self.least(self.autoscale.is_some())
    }

    pub fn needed_ranges(&self) -> usize {
        (self.units as usize).div_ceil(MOST_PER_RANGE as usize)
    }

    pub fn first_ranges(&self) -> u32 {
        let has_room_to_grow = self.autoscale.is_none() && self.units > MOST_PER_RANGE;
        if has_room_to_grow {
            (self.units as u32).div_ceil(FIRST_PER_RANGE as u32)
        } else {
            self.needed_ranges() as u32
        }
    }

    pub fn stored(annotations: &Annotations) -> Result<Option<Throughput>> {
        annotations.get(ANNOTATION).map(load).transpose()
    }

    pub fn save(&self, annotations: &mut Annotations, version: Stamp) {
        save(annotations, ANNOTATION, &Throughput { version: Some(version), ..self.clone() });
    }
}

/// The throughput of a database, or of one of its containers.
pub struct Offer<'c> {
    pub database: &'c Database,
    pub container: Option<&'c Container>,
    pub throughput: Throughput,
}

impl<'c> Offer<'c> {
    pub fn all(catalog: &'c Catalog) -> Result<Vec<Offer<'c>>> {
        let mut offers = Vec::new();
        for database in catalog.databases() {
            let shared = Throughput::stored(&database.annotations)?;
            for container in database.containers() {
                let own =
                    Throughput::stored(&container.annotations)?.or(shared.is_none().then_some(Throughput::DEFAULT));
                offers.extend(own.map(|throughput| Offer { database, container: Some(container), throughput }));
            }
            offers.extend(shared.map(|throughput| Offer { database, container: None, throughput }));
        }
        Ok(offers)
    }

    pub fn find(catalog: &'c Catalog, id: &str) -> Result<Offer<'c>> {
        Offer::all(catalog)?.into_iter().find(|offer| offer.rid().text() == id).ok_or_else(Error::not_found)
    }

    fn rid(&self) -> Rid {
        Rid::offer(self.container.map_or(self.database.id, |container| container.id))
    }

    pub fn properties(&self) -> Properties {
        let Throughput { units, autoscale, highest_units, version } = &self.throughput;
        let database = Rid::database(self.database.id);
        let (owner, owner_link, owner_version) =
            match self.container.map(|container| (Rid::container(container), container.version)) {
                Some((container, version)) => (container, format!("dbs/{database}/colls/{container}/"), version),
                None => (database, format!("dbs/{database}/"), self.database.version),
            };
        let mut content = json!({
            "offerThroughput": if autoscale.is_some() { units / 10 } else { *units },
            "offerIsRUPerMinuteThroughputEnabled": false,
            "offerMinimumThroughputParameters": {"maxThroughputEverProvisioned": highest_units, "maxConsumedStorageEverInKB": 0},
        });
        autoscale.iter().for_each(|settings| content["offerAutopilotSettings"] = settings.clone());
        let rid = self.rid();
        let texts = [("id", rid.to_string()), ("resource", owner_link), ("offerResourceId", owner.to_string())];
        let kinds = [("offerType", "Invalid".into()), ("offerVersion", "V2".into())];
        let mut properties: Properties =
            texts.into_iter().chain(kinds).map(|(name, text)| (name.into(), text.into())).collect();
        properties.insert("content".into(), content);
        with_system_properties(properties, rid, format!("offers/{rid}/"), version.unwrap_or(owner_version), &[])
    }
}
