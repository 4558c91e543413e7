//! Places the vertices of a graph by simulating forces.

use fjadra::{Collide, Link, ManyBody, Node, PositionX, PositionY, SimulationBuilder};
use serde::Deserialize;

use crate::{Error, Result};

const MAX_VERTICES: usize = 500;
const MAX_EDGES: usize = 5_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Graph {
    vertices: usize,
    /// Pairs of vertices, which count from 0.
    edges: Vec<(usize, usize)>,
}

/// The position of each vertex, in pixels from the centre.
pub fn lay_out(Graph { vertices, mut edges }: Graph) -> Result<Vec<[f64; 2]>> {
    if vertices > MAX_VERTICES || edges.len() > MAX_EDGES || edges.iter().any(|&(from, to)| from.max(to) >= vertices) {
        return Err(Error::bad_request(format!(
            "a drawing has up to {MAX_VERTICES} vertices, and up to {MAX_EDGES} edges between them"
        )));
    }
    if vertices < 2 {
        return Ok(vec![[0.0; 2]; vertices]);
    }
    edges.retain(|(from, to)| from != to);
    let mut simulation = SimulationBuilder::new()
        .build((0..vertices).map(|_| Node::default()))
        .add_force("edges", Link::new(edges).distance(110.0))
        .add_force("repulsion", ManyBody::new().strength(-700.0))
        .add_force("room", Collide::new().radius(|_| 34.0))
        // Panes are wider than they are tall.
        .add_force("x", PositionX::new().strength(0.04))
        .add_force("y", PositionY::new().strength(0.14));
    simulation.step();
    Ok(simulation.positions().collect())
}
