//! The Gremlin API beside Gremlin Server. Both get the same bytecode, and must give the same answers.
//!
//! The air-routes rows run when `ORRERY_AIR_ROUTES` names the folder of its CSV files.

mod client;
mod data;
mod matrix;
mod peer;

use std::cell::{OnceCell, RefCell};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use client::{Arg, Client, Traversal};
use data::{Edge, Graph, Vertex};
use futures_util::future::try_join_all;
pub use matrix::Items;

use crate::frame::{Bench, Figure, Role, Row, Server};

const LARGE_EDGES: u64 = 1_000_000;
const JOURNEYS: u64 = 500;
const VERTICES_PER_REQUEST: usize = 50;
const EDGES_PER_REQUEST: usize = 500;
/// TinkerGraph is not safe for concurrent writes, so it is loaded through one connection, and Orrery through these.
const LOADING_CONNECTIONS: usize = 8;
/// In runs. The JVM has to compile each kind of traversal.
const WARM_UP: f64 = 3.0;

pub async fn run(bench: &Bench) -> Result<()> {
    let air_routes = async |bench: &Bench| match std::env::var_os("ORRERY_AIR_ROUTES") {
        Some(folder) => measure(bench, "gremlin/air-routes/", &Graph::air_routes(folder.as_ref())?).await,
        None => {
            eprintln!("leaving out gremlin/air-routes/: ORRERY_AIR_ROUTES is not set");
            Ok(())
        }
    };
    bench.group("gremlin/air-routes/", air_routes).await;
    let large =
        async |bench: &Bench| measure(bench, "gremlin/large/", &Graph::generated(bench.scaled(LARGE_EDGES))).await;
    bench.group("gremlin/large/", large).await;
    Ok(())
}

fn start() -> Traversal {
    Traversal::default()
}

fn airport(code: &str) -> Traversal {
    start().step("V", []).step("has", ["airport".into(), "code".into(), code.into()])
}

fn airports() -> Traversal {
    start().step("V", []).step("hasLabel", ["airport".into()])
}

fn reachable(code: &str, hops: usize) -> Traversal {
    (0..hops).fold(airport(code), |so_far, _| so_far.step("out", ["route".into()])).step("dedup", []).step("count", [])
}

fn shortest_route([from, to]: [&str; 2]) -> Traversal {
    let hop = start().step("out", ["route".into()]).step("simplePath", []);
    let arrived = start().step("has", ["code".into(), to.into()]);
    let search = airport(from).step("repeat", [hop.into()]).step("until", [arrived.into()]);
    search.step("limit", [1_i64.into()]).step("path", []).step("count", [Arg::local()])
}

fn top_ten(by: Arg) -> Traversal {
    let ordered = airports().step("order", []).step("by", [by, Arg::descending()]).step("by", ["code".into()]);
    ordered.step("limit", [10_i64.into()]).step("values", ["code".into()])
}

type Query = fn([&str; 2]) -> Traversal;

/// Each with its name and its number of connections.
const QUERIES: [(&str, usize, Query); 8] = [
    ("look-up", 32, |[code, _]| airport(code).step("values", ["country".into()])),
    ("one-hop", 32, |[code, _]| reachable(code, 1)),
    ("two-hops", 8, |[code, _]| reachable(code, 2)),
    ("three-hops", 4, |[code, _]| reachable(code, 3)),
    ("shortest-route", 4, shortest_route),
    ("group-count", 4, |_| airports().step("groupCount", []).step("by", ["country".into()])),
    ("top-by-property", 4, |_| top_ten("longest".into())),
    ("top-by-degree", 4, |_| top_ten(start().step("outE", ["route".into()]).step("count", []).into())),
];

async fn measure(bench: &Bench, prefix: &str, graph: &Graph) -> Result<()> {
    let mut servers = vec![bench.start_orrery("gremlin", &[]).await?];
    if !bench.options.no_peers {
        servers.push(peer::start(bench, &["code"], None).await?);
    }
    for server in &servers {
        let started = Instant::now();
        load(server, graph).await.with_context(|| server.complaint())?;
        bench.record(
            &Row::new(format!("{prefix}load"), 1.0),
            &server.name,
            server.role,
            vec![Figure::Time(started.elapsed())],
        );
    }
    let journeys = graph.journeys(JOURNEYS);
    for (name, connections, query) in QUERIES {
        // The first answer to each question, from either server, is the one that all later ones must equal.
        let answers = vec![OnceCell::new(); journeys.len()];
        let ask = async |client: &mut Client, turn: u64| {
            let at = turn as usize % journeys.len();
            let answer = client.submit(query(journeys[at])).await?;
            ensure!(
                !answer.is_empty() && *answers[at].get_or_init(|| answer.clone()) == answer,
                "the answers differ for {:?}",
                journeys[at]
            );
            Ok(())
        };
        let row = Row { connections, warm_up: WARM_UP, ..Row::new(format!("{prefix}{name}"), 2.0) };
        bench.compare(row, &servers, Client::connect, ask).await;
    }
    Ok(())
}

async fn load(server: &Server, graph: &Graph) -> Result<()> {
    submit_all(server, graph.vertices.chunks(VERTICES_PER_REQUEST).map(|batch| (add_vertices(batch), 1))).await?;
    let runs = graph.edges.chunk_by(|a, b| a.label == b.label).flat_map(|run| run.chunks(EDGES_PER_REQUEST));
    submit_all(server, runs.map(|batch| (add_edges(batch, graph), batch.len()))).await
}

/// Each traversal comes with the count that it has to give.
async fn submit_all(server: &Server, traversals: impl Iterator<Item = (Traversal, usize)>) -> Result<()> {
    let traversals = RefCell::new(traversals);
    let next = || traversals.borrow_mut().next();
    let submit_some = async |_| {
        let mut client = Client::connect(server).await?;
        while let Some((traversal, count)) = next() {
            ensure!(
                client.submit(traversal.step("count", [])).await? == [count.to_string()],
                "a batch was not written whole"
            );
        }
        Ok(())
    };
    let connections = if server.role == Role::Orrery { LOADING_CONNECTIONS } else { 1 };
    try_join_all((0..connections).map(&submit_some)).await.map(drop)
}

fn add_vertices(batch: &[Vertex]) -> Traversal {
    batch.iter().fold(start(), |so_far, vertex| {
        let added = so_far
            .step("addV", [vertex.label.as_str().into()])
            .step("property", [Arg::id(), vertex.id.as_str().into()]);
        vertex
            .properties
            .iter()
            .fold(added, |added, (key, value)| added.step("property", [key.as_str().into(), value.clone()]))
    })
}

/// The edges of a batch have one label.
fn add_edges(batch: &[Edge], graph: &Graph) -> Traversal {
    let row = |edge: &Edge| {
        let [from, to] = edge.ends.map(|end| graph.vertices[end].id.as_str().into());
        Arg::map(vec![("from", from), ("to", to), ("dist", edge.distance.into())])
    };
    let field = |name: &str| start().step("select", [name.into()]).into();
    let rows = start().step("inject", [Arg::list(batch.iter().map(row).collect())]).step("unfold", []);
    let added = rows.step("addE", [batch[0].label.into()]).step("from", [field("from")]).step("to", [field("to")]);
    added.step("property", ["dist".into(), field("dist")])
}
