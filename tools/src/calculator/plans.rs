//! What a load costs each month with manual, autoscale and serverless throughput.

use orrery_core::throughput::{Mode, Policy, Throughput};
use serde::{Deserialize, Serialize};

use super::Request;

const HOURS_A_MONTH: f64 = 730.0;
const GB: f64 = (1u64 << 30) as f64;
const SERVERLESS_MOST_GB: f64 = 1_000.0;

/// The defaults are in US dollars.
#[derive(Clone, Copy, Deserialize, clap::Args)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[command(next_help_heading = "Prices")]
pub struct Prices {
    /// For 100 RU/s of manual throughput, an hour
    #[arg(long = "price-manual", value_name = "PRICE", default_value_t = Prices::default().manual)]
    pub manual: f64,
    /// For 100 RU/s of autoscale throughput, an hour
    #[arg(long = "price-autoscale", value_name = "PRICE", default_value_t = Prices::default().autoscale)]
    pub autoscale: f64,
    /// For 100 RU/s of either kind with writes in several regions, an hour
    #[arg(id = "price_multi_write", long = "price-multi-write", value_name = "PRICE", default_value_t = Prices::default().multi_write)]
    pub multi_write: f64,
    /// For a million serverless RU
    #[arg(long = "price-serverless", value_name = "PRICE", default_value_t = Prices::default().serverless)]
    pub serverless: f64,
    /// For a GB in one region, a month
    #[arg(long = "price-storage", value_name = "PRICE", default_value_t = Prices::default().storage)]
    pub storage: f64,
}

impl Default for Prices {
    fn default() -> Prices {
        Prices { manual: 0.008, autoscale: 0.012, multi_write: 0.016, serverless: 0.25, storage: 0.25 }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub name: &'static str,
    /// In RU/s; with autoscale, the maximum.
    pub provisioned: Option<i64>,
    pub throughput_cost: f64,
    pub storage_cost: f64,
    pub monthly_cost: f64,
    pub unavailable: Option<String>,
}

/// The monthly costs if so many hours of each day ran at the peak.
#[derive(Serialize)]
pub struct HourlyCosts {
    pub hours: u32,
    pub manual: f64,
    pub autoscale: f64,
    pub serverless: Option<f64>,
}

fn provisioned(mode: Mode, load: f64, storage_gb: f64) -> Throughput {
    let least = Throughput::DEFAULT.minimum(mode, (storage_gb * GB) as u64);
    let steps = (load.min(1e15) / mode.step() as f64).ceil() as i64;
    Throughput::new(mode, least.max(steps * mode.step()))
}

/// The physical partitions of a container that is made for this load and size.
pub fn partitions(load: f64, storage_gb: f64) -> usize {
    let for_storage = (storage_gb * GB / Policy::DEFAULT.range_bytes as f64).ceil() as usize;
    provisioned(Mode::Manual, load, storage_gb).first_ranges(&Policy::DEFAULT).max(for_storage)
}

pub fn compare(request: &Request, peak: f64, peak_hours: f64) -> [Plan; 3] {
    let Request { prices, storage_gb, .. } = *request;
    let regions = f64::from(request.regions);
    let mean = |at_load: &dyn Fn(f64) -> f64| {
        (peak_hours * at_load(peak) + (24.0 - peak_hours) * at_load(peak * request.off_peak_load)) / 24.0
    };
    let hourly = |units: f64, price| {
        units / 100.0 * regions * if request.multi_write && request.regions > 1 { prices.multi_write } else { price }
    };
    let plan = |name, provisioned, hourly_cost: f64, unavailable| {
        let (throughput_cost, storage_cost) = (hourly_cost * HOURS_A_MONTH, storage_gb * prices.storage * regions);
        Plan {
            name,
            provisioned,
            throughput_cost,
            storage_cost,
            monthly_cost: throughput_cost + storage_cost,
            unavailable,
        }
    };
    let [manual, maximum] = [Mode::Manual, Mode::Autoscale].map(|mode| provisioned(mode, peak, storage_gb).units);
    // An hour of autoscale is billed at its highest use, and at least a tenth of the maximum.
    let scaled = mean(&|load| ((load / 100.0).ceil() * 100.0).max(maximum as f64 / 10.0));
    let serverless = mean(&|load| load) * 3_600.0 / 1e6 * prices.serverless;
    [
        plan("manual", Some(manual), hourly(manual as f64, prices.manual), None),
        plan("autoscale", Some(maximum), hourly(scaled, prices.autoscale), None),
        plan("serverless", None, serverless, why_not_serverless(request, peak)),
    ]
}

fn why_not_serverless(request: &Request, peak: f64) -> Option<String> {
    // 5,000 RU/s up to five partitions of 50 GB, and then 1,000 for each.
    let most_units = (request.storage_gb / 50.0).ceil().max(5.0) * 1_000.0;
    if request.regions > 1 {
        Some("it has only one region".into())
    } else if request.storage_gb > SERVERLESS_MOST_GB {
        Some("a container holds 1 TB at most".into())
    } else {
        (peak > most_units).then(|| format!("a container of this size serves {most_units} RU/s at most"))
    }
}

pub fn by_peak_hours(request: &Request, peak: f64) -> Vec<HourlyCosts> {
    let costs = |hours: u32| {
        let [manual, autoscale, serverless] = compare(request, peak, hours.into());
        let serverless = serverless.unavailable.is_none().then_some(serverless.monthly_cost);
        HourlyCosts { hours, manual: manual.monthly_cost, autoscale: autoscale.monthly_cost, serverless }
    };
    (0..=24).map(costs).collect()
}
