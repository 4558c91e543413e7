//! The two graphs. Both have airports with a `code`, a `country` and a `longest` runway, joined by routes.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result};

use super::client::Arg;
use crate::frame::scatter;

const HUBS: u64 = 5;

pub struct Vertex {
    pub id: String,
    pub label: String,
    pub code: String,
    pub properties: Vec<(String, Arg)>,
}

pub struct Edge {
    /// Positions among the vertices.
    pub ends: [usize; 2],
    pub label: &'static str,
    pub distance: i32,
}

pub struct Graph {
    pub vertices: Vec<Vertex>,
    pub edges: Vec<Edge>,
}

impl Graph {
    /// Kelvin Lawrence's air-routes, from its two CSV files.
    pub fn air_routes(folder: &Path) -> Result<Graph> {
        let mut nodes = csv::Reader::from_path(folder.join("air-routes-latest-nodes.csv"))?;
        let (columns, mut vertices) = (nodes.headers()?.clone(), Vec::new());
        for row in nodes.records() {
            let row = row?;
            let property = |(column, cell): (&str, &str)| {
                Ok(match column.split_once(':').context("a column has no type")? {
                    (name, "int") => (name.to_owned(), cell.parse::<i32>()?.into()),
                    (name, "double") => (name.to_owned(), cell.parse::<f64>()?.into()),
                    (name, _) => (name.to_owned(), cell.into()),
                })
            };
            let properties = columns.iter().zip(&row).skip(2).filter(|(_, cell)| !cell.is_empty()).map(property);
            let properties = properties.collect::<Result<_>>()?;
            vertices.push(Vertex {
                id: row[0].to_owned(),
                label: row[1].to_owned(),
                code: row[3].to_owned(),
                properties,
            });
        }
        let positions: HashMap<&str, usize> =
            vertices.iter().enumerate().map(|(at, vertex)| (&*vertex.id, at)).collect();
        let mut edges = Vec::new();
        for row in csv::Reader::from_path(folder.join("air-routes-latest-edges.csv"))?.records() {
            let row = row?;
            let label = if &row[3] == "route" { "route" } else { "contains" };
            edges.push(Edge {
                ends: [positions[&row[1]], positions[&row[2]]],
                label,
                distance: row[4].parse().unwrap_or(0),
            });
        }
        Ok(Graph { vertices, edges })
    }

    /// Ten edges for each vertex. One end in twenty is at one of five hubs.
    pub fn generated(edges: u64) -> Graph {
        let count = (edges / 10).max(2 * HUBS);
        let vertex = |number: u64| {
            let (code, country) = (format!("A{number}"), format!("C{}", scatter(number, 200)));
            let longest = 1000 + scatter(!number, 17_000) as i32;
            let properties =
                [("code", code.as_str().into()), ("country", country.as_str().into()), ("longest", longest.into())];
            let properties = properties.map(|(key, value)| (key.to_owned(), value)).into();
            Vertex { id: number.to_string(), label: "airport".to_owned(), code, properties }
        };
        let end = |number: u64| scatter(number, if scatter(!number, 20) == 0 { HUBS } else { count }) as usize;
        let edge = |number| Edge {
            ends: [end(2 * number), end(2 * number + 1)],
            label: "route",
            distance: scatter(number, 9000) as i32,
        };
        Graph { vertices: (0..count).map(vertex).collect(), edges: (0..edges).map(edge).collect() }
    }

    /// Pairs of airports' codes, with at least two ways of up to three routes from the first to the second. There have
    /// to be two, because TinkerPop's `limit(1)` goes on to a second result, however long that takes.
    pub fn journeys(&self, count: u64) -> Vec<[&str; 2]> {
        let mut onward = vec![Vec::new(); self.vertices.len()];
        self.edges.iter().filter(|edge| edge.label == "route").for_each(|edge| onward[edge.ends[0]].push(edge.ends[1]));
        let journey = |number: u64| {
            let start = scatter(number, onward.len() as u64) as usize;
            let mut ways = vec![0_u32; onward.len()];
            count_ways(&onward, &mut vec![start], &mut ways);
            let ends: Vec<usize> = (0..ways.len()).filter(|end| ways[*end] >= 2).collect();
            let end = *ends.get(scatter(!number, ends.len() as u64) as usize)?;
            Some([start, end].map(|at| self.vertices[at].code.as_str()))
        };
        (0..10 * count).filter_map(journey).take(count as usize).collect()
    }
}

/// Counts for each vertex the ways to it that go on from `path` and visit no vertex twice.
fn count_ways(onward: &[Vec<usize>], path: &mut Vec<usize>, ways: &mut [u32]) {
    for next in &onward[path[path.len() - 1]] {
        if !path.contains(next) {
            ways[*next] += 1;
            if path.len() < 3 {
                path.push(*next);
                count_ways(onward, path, ways);
                path.pop();
            }
        }
    }
}
