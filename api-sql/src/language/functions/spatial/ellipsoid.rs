//! Lengths and areas on the WGS 84 ellipsoid.
//!
//! As in Azure, an edge is an arc of the great ellipse through its ends, and not the slightly shorter geodesic. The
//! surface normals along such an arc lie on a great circle, so an edge is walked by blending the normals of its ends.

use std::f64::consts::{PI, TAU};

use geo::{Coord, Haversine, Line, LineString, Polygon, line_measures::Densify};

const EQUATORIAL_METRES: f64 = 6_378_137.0;
const POLAR_METRES: f64 = 6_356_752.314;
const ECCENTRICITY_SQUARED: f64 = 1.0 - POLAR_METRES * POLAR_METRES / (EQUATORIAL_METRES * EQUATORIAL_METRES);
/// Over a piece this long, Gaussian quadrature gives ten digits with two points and all with three, and a straight line
/// in degrees strays from the arc by some tens of metres.
const LONGEST_PIECE_METRES: f64 = 50_000.0;
/// Azure measures a shorter edge at its midpoint alone, which adds less than half a millimetre.
const SHORT_EDGE_RADIANS: f64 = 1e-3;

/// Positions along a piece from 0 to 1, and their weights.
const MIDPOINT: &[(f64, f64)] = &[(0.5, 1.0)];
const TWO_POINTS: &[(f64, f64)] = &[(0.211_324_865_405_187_1, 0.5), (0.788_675_134_594_812_9, 0.5)];
const THREE_POINTS: &[(f64, f64)] =
    &[(0.112_701_665_379_258_3, 5.0 / 18.0), (0.5, 8.0 / 18.0), (0.887_298_334_620_741_7, 5.0 / 18.0)];

type Vector = [f64; 3];

/// The same line, cut into short pieces that follow its arcs.
pub fn densified(line: &LineString) -> LineString {
    Haversine.densify(line, LONGEST_PIECE_METRES)
}

pub fn distance(from: Coord, to: Coord) -> f64 {
    let step = difference(normal(from), normal(to));
    let rule = if dot(step, step).sqrt() < SHORT_EDGE_RADIANS { MIDPOINT } else { THREE_POINTS };
    let speed = |at: Vector, step| {
        // The surface point is M n / sqrt(n' M n), where M holds the squared axes. This is the length of its derivative.
        let squared_axes = |[x, y, z]: Vector| {
            [x * EQUATORIAL_METRES.powi(2), y * EQUATORIAL_METRES.powi(2), z * POLAR_METRES.powi(2)]
        };
        let scale = dot(at, squared_axes(at));
        let shrinking = dot(at, squared_axes(step)) / scale;
        let velocity = squared_axes(difference(at.map(|part| part * shrinking), step));
        (dot(velocity, velocity) / scale).sqrt()
    };
    densified(&LineString(vec![from, to])).lines().map(|piece| integrate(piece, rule, speed)).sum()
}

/// The polygon's rings are [`densified`].
pub fn area(polygon: &Polygon) -> f64 {
    enclosed(polygon.exterior()) - polygon.interiors().iter().map(enclosed).sum::<f64>()
}

/// Green's theorem: the longitude, counted from the ring's start, is summed over the zones that the ring crosses.
fn enclosed(ring: &LineString) -> f64 {
    let (mut longitude, mut sum) = (0.0, 0.0);
    for piece in ring.lines() {
        let start = normal(piece.start);
        let turn = |to: Vector| (start[0] * to[1] - start[1] * to[0]).atan2(start[0] * to[0] + start[1] * to[1]);
        sum += integrate(piece, TWO_POINTS, |at, step| {
            let length = dot(at, at).sqrt();
            let (sine, rise) = (at[2] / length, (step[2] - at[2] * dot(at, step) / length.powi(2)) / length);
            (longitude + turn(at)) * rise * (POLAR_METRES / (1.0 - ECCENTRICITY_SQUARED * sine * sine)).powi(2)
        });
        longitude += turn(normal(piece.end));
    }
    match ring.0.first().filter(|_| longitude.abs() > PI) {
        None => sum.abs(),
        // The ring goes round a pole, and this is what lies between it and the equator.
        Some(first) => zone(1.0) * TAU - (zone(normal(*first)[2]) * longitude - sum).abs(),
    }
}

/// The area between the equator and the latitude with this sine, for each radian of longitude.
fn zone(sine: f64) -> f64 {
    let eccentricity = ECCENTRICITY_SQUARED.sqrt();
    let strip = sine / (1.0 - ECCENTRICITY_SQUARED * sine * sine) + (eccentricity * sine).atanh() / eccentricity;
    strip * POLAR_METRES.powi(2) / 2.0
}

/// `rate` is given a blend of the normals of the piece's ends, and their difference.
fn integrate(piece: Line, rule: &[(f64, f64)], rate: impl Fn(Vector, Vector) -> f64) -> f64 {
    let start = normal(piece.start);
    let step = difference(start, normal(piece.end));
    rule.iter().map(|(along, weight)| weight * rate([0, 1, 2].map(|axis| start[axis] + along * step[axis]), step)).sum()
}

fn normal(Coord { x: longitude, y: latitude }: Coord) -> Vector {
    let ((sin_longitude, cos_longitude), (sine, cosine)) =
        (longitude.to_radians().sin_cos(), latitude.to_radians().sin_cos());
    [cosine * cos_longitude, cosine * sin_longitude, sine]
}

fn difference(from: Vector, to: Vector) -> Vector {
    [0, 1, 2].map(|axis| to[axis] - from[axis])
}

fn dot(a: Vector, b: Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
