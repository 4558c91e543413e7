//! `/metrics`, for Prometheus. It names databases and containers, and never a partition key.

use std::{fmt, time::Duration};

use orrery_core::{
    Container, Reader, Store,
    throughput::{Latency, Tally},
};
use orrery_net::{
    Context,
    http::{HeaderValue, Method, Request, Response, StatusCode, header},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use crate::{Error, Result};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// A scraper keeps its connection between scrapes.
const SCRAPER_PATIENCE: Duration = Duration::from_secs(300);
/// The histogram's bounds are these powers of two, in microseconds.
const BOUNDS: [u32; 10] = [6, 8, 10, 12, 14, 16, 18, 20, 22, 24];

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Figures {
    labels: Labels,
    tally: Tally,
    ranges: Vec<u32>,
    items: u64,
    bytes: u64,
    /// What each physical partition may spend in a second.
    range_units: Option<f64>,
}

#[derive(Debug)]
struct Scrape(Vec<Figures>);

pub async fn answer(context: &Context, request: &Request) -> Result<Response> {
    if request.peer.remote.ip().to_canonical().is_loopback() {
        request.peer.extend_sign_in(SCRAPER_PATIENCE);
    } else {
        super::authorize(context, request).await?;
    }
    if request.head.method != Method::GET {
        return Err(Error::no_such_route());
    }
    let (store, budget) = (&context.store, context.store.budget());
    budget.expect_long();
    let scrape = store.read(&budget, |reader| {
        let containers = reader.catalog().databases().flat_map(|database| database.containers());
        let figures = containers.map(|container| Figures::of(store, reader, container));
        let (mut registry, mut body) = (Registry::with_prefix("orrery"), String::new());
        registry.register_collector(Box::new(Scrape(figures.collect::<Result<_>>()?)));
        text::encode(&mut body, &registry).map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
        Ok::<_, Error>(body)
    });
    let mut response = Response::new(scrape.await?.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    Ok(response)
}

impl Figures {
    fn of(store: &Store, reader: &Reader, container: &Container) -> Result<Figures> {
        let stats = reader.stats(container)?;
        Ok(Figures {
            labels: vec![("database", container.database.clone()), ("container", container.name.clone())],
            tally: store.governor().tally(container.id),
            ranges: container.ranges.iter().map(|range| range.id).collect(),
            items: stats.items,
            bytes: stats.bytes,
            range_units: store.governor().range_units(reader.catalog(), container),
        })
    }

    fn labelled(&self, name: &'static str, value: impl ToString) -> Labels {
        [self.labels.as_slice(), &[(name, value.to_string())]].concat()
    }

    fn whole(&self, value: f64) -> Vec<(Labels, f64)> {
        vec![(self.labels.clone(), value)]
    }

    fn by_range(&self, value: impl Fn(u32) -> f64) -> Vec<(Labels, f64)> {
        self.ranges.iter().map(|range| (self.labelled("range", range), value(*range))).collect()
    }
}

type Metric = (&'static str, MetricType, &'static str, fn(&Figures) -> Vec<(Labels, f64)>);

const METRICS: [Metric; 9] = [
    ("requests", MetricType::Counter, "Requests that reached the container", |it| {
        it.tally.requests.iter().map(|(api, count)| (it.labelled("api", api), *count as f64)).collect()
    }),
    ("request_units", MetricType::Counter, "Request units charged", |it| it.whole(it.tally.total().units())),
    ("throttles", MetricType::Counter, "Operations throttled", |it| it.whole(it.tally.total().throttles as f64)),
    ("range_request_units", MetricType::Counter, "Request units charged in a physical partition", |it| {
        it.by_range(|range| it.tally.range(range).units())
    }),
    ("range_throttles", MetricType::Counter, "Operations throttled by a physical partition", |it| {
        it.by_range(|range| it.tally.range(range).throttles as f64)
    }),
    ("range_provisioned_units", MetricType::Gauge, "RU/s that each physical partition may spend", |it| {
        it.range_units.map(|units| it.whole(units)).unwrap_or_default()
    }),
    ("ranges", MetricType::Gauge, "Physical partitions", |it| it.whole(it.ranges.len() as f64)),
    ("items", MetricType::Gauge, "Items stored", |it| it.whole(it.items as f64)),
    ("stored_bytes", MetricType::Gauge, "Size of the stored items", |it| it.whole(it.bytes as f64)),
];

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, kind, help, samples) in METRICS {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in self.0.iter().flat_map(samples) {
                let mut metric = family.encode_family(&labels)?;
                match kind {
                    MetricType::Counter => metric.encode_counter::<NoLabelSet, _, f64>(&value, None)?,
                    _ => metric.encode_gauge(&value)?,
                }
            }
        }
        let help = "Time from a request's first reaching the container to its answer";
        let mut family = encoder.encode_descriptor("request_duration_seconds", help, None, MetricType::Histogram)?;
        self.0.iter().try_for_each(|it| encode_latency(&it.tally.latency, family.encode_family(&it.labels)?))
    }
}

fn encode_latency(latency: &Latency, mut metric: MetricEncoder) -> fmt::Result {
    let bounded = BOUNDS.map(|power| (f64::from(1 << power) / 1e6, latency.count_below(1 << power)));
    let mut before = 0;
    let own = |(bound, so_far): (f64, u64)| (bound, so_far - std::mem::replace(&mut before, so_far));
    let buckets: Vec<_> = bounded.into_iter().chain([(f64::INFINITY, latency.count())]).map(own).collect();
    metric.encode_histogram::<NoLabelSet>(latency.total().as_secs_f64(), latency.count(), &buckets, None)
}
