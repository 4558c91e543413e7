//! The settings for regions and consistency. The comments on the fields are the text of `--help`.

use std::{io, time::Duration};

use clap::{Args, builder::BoolishValueParser};
use orrery_core::{
    Store,
    region::{Consistency, Settings},
};
use orrery_net::Context;
use serde_json::{Map, Value};

use crate::Result;

#[derive(Args)]
#[command(next_help_heading = "Regions (kept with the data; a flag applies when it differs from the last start's)")]
pub struct Regions {
    /// The account's regions, such as "West US,North Europe"; the first takes the writes [default: one]
    #[arg(long, env = "ORRERY_REGIONS", value_name = "NAMES", value_delimiter = ',')]
    regions: Vec<String>,
    /// How long a write takes to reach another region [default: 100ms]
    #[arg(long, env = "ORRERY_REGION_LAG", value_name = "TIME", value_parser = milliseconds)]
    region_lag: Option<u64>,
    /// strong, bounded-staleness, session, consistent-prefix or eventual [default: session]
    #[arg(long, env = "ORRERY_CONSISTENCY", value_name = "LEVEL")]
    consistency: Option<Consistency>,
    /// Under bounded staleness, how many commits to one range a region may lack [default: 100]
    #[arg(long, env = "ORRERY_STALENESS_VERSIONS", value_name = "COUNT")]
    staleness_versions: Option<u64>,
    /// Under bounded staleness, how far a region may lag [default: 5s]
    #[arg(long, env = "ORRERY_STALENESS_TIME", value_name = "TIME", value_parser = milliseconds)]
    staleness_time: Option<u64>,
    /// Let every region take writes; =false turns it off again
    #[arg(
        long,
        env = "ORRERY_MULTI_REGION_WRITES",
        value_name = "BOOL",
        num_args = 0..=1,
        default_missing_value = "true",
        value_parser = BoolishValueParser::new()
    )]
    multi_region_writes: Option<bool>,
}

impl Regions {
    pub async fn apply(&self, store: &Store) -> Result<()> {
        let flags = Settings {
            regions: (!self.regions.is_empty()).then(|| self.regions.iter().map(|name| name.trim().into()).collect()),
            consistency: self.consistency,
            staleness_versions: self.staleness_versions,
            staleness_ms: self.staleness_time,
            multi_region_writes: self.multi_region_writes,
            lag_ms: self.region_lag,
        };
        store.start_regions(&flags).await.map_err(|error| format!("cannot use these regions: {error}"))
    }
}

/// For the ready file: the address of each API in each region.
pub fn addresses(context: &Context) -> io::Result<Map<String, Value>> {
    let topology = context.store.regions().topology();
    let regions = topology.regions.iter();
    regions.map(|region| Ok((region.name.clone(), Value::from_iter(context.addresses_in(region)?)))).collect()
}

/// For the lines that a start prints. One region needs none.
pub fn print(context: &Context, out: &mut impl io::Write) -> io::Result<()> {
    let topology = context.store.regions().topology();
    if topology.regions.len() > 1 {
        writeln!(out, "\nRegions ({} consistency)", topology.consistency.name())?;
        for region in &topology.regions {
            let role = if topology.takes_writes(region) { "reads and writes" } else { "reads" };
            let ports = context.addresses_in(region)?.into_iter().map(|(api, address)| format!("{api} {address}"));
            writeln!(out, "  {} ({role}): {}", region.name, ports.collect::<Vec<_>>().join(", "))?;
        }
    }
    Ok(())
}

fn milliseconds(text: &str) -> Result<u64> {
    let time = if text == "0" { Duration::ZERO } else { crate::logs::threshold(text)? };
    Ok(time.as_millis().try_into().unwrap_or(u64::MAX))
}
