//! Lengths and areas on the WGS 84 ellipsoid.
//!
//! As in Azure, an edge is an arc of the great ellipse through its ends, and not the slightly shorter geodesic. The
//! surface normals along such an arc lie on a great circle, so an edge is walked by blending the normals of its ends.

use geo::{Coord, Haversine, LineString, Polygon, line_measures::Densify};

const EQUATORIAL_METRES: f64 = 6_378_137.0;
const POLAR_METRES: f64 = 6_356_752.314;
const ECCENTRICITY_SQUARED: f64 = 1.0 - POLAR_METRES * POLAR_METRES / (EQUATORIAL_METRES * EQUATORIAL_METRES);
/// Over a piece this long, three-point quadrature is exact to rounding, and a straight line in degrees strays from the
/// arc by some tens of metres.
const LONGEST_PIECE_METRES: f64 = 50_000.0;
/// Azure measures a shorter edge at its midpoint alone, which adds less than half a millimetre.
const SHORT_EDGE_RADIANS: f64 = 1e-3;

/// Positions along a piece from 0 to 1, and their weights.
const MIDPOINT: &[(f64, f64)] = &[(0.5, 1.0)];
const GAUSS: &[(f64, f64)] =
    &[(0.112_701_665_379_258_3, 5.0 / 18.0), (0.5, 8.0 / 18.0), (0.887_298_334_620_741_7, 5.0 / 18.0)];

type Vector = [f64; 3];

/// The same line, cut into short pieces that follow its arcs.
pub fn densified(line: &LineString) -> LineString {
    Haversine.densify(line, LONGEST_PIECE_METRES)
}

pub fn distance(from: Coord, to: Coord) -> f64 {
    let step = difference(normal(from), normal(to));
    let rule = if dot(step, step).sqrt() < SHORT_EDGE_RADIANS { MIDPOINT } else { GAUSS };
    integrate(&densified(&LineString(vec![from, to])), rule, |at, step| {
        // The surface point is M n / sqrt(n' M n), where M holds the squared axes. This is the length of its derivative.
        let squared_axes = |[x, y, z]: Vector| {
            [x * EQUATORIAL_METRES.powi(2), y * EQUATORIAL_METRES.powi(2), z * POLAR_METRES.powi(2)]
        };
        let scale = dot(at, squared_axes(at));
        let shrinking = dot(at, squared_axes(step)) / scale;
        let velocity = squared_axes(difference(at.map(|part| part * shrinking), step));
        (dot(velocity, velocity) / scale).sqrt()
    })
}

/// The polygon's rings are [`densified`].
pub fn area(polygon: &Polygon) -> f64 {
    let eccentricity = ECCENTRICITY_SQUARED.sqrt();
    let enclosed = |ring| {
        // Sums the strips between the ring and the equator.
        let strips = integrate(ring, GAUSS, |at @ [x, y, z], step| {
            let sine = z / dot(at, at).sqrt();
            let strip =
                sine / (1.0 - ECCENTRICITY_SQUARED * sine * sine) + (eccentricity * sine).atanh() / eccentricity;
            strip * (x * step[1] - y * step[0]) / (x * x + y * y).max(f64::MIN_POSITIVE)
        });
        (strips * POLAR_METRES.powi(2) / 2.0).abs()
    };
    enclosed(polygon.exterior()) - polygon.interiors().iter().map(enclosed).sum::<f64>()
}

/// `rate` is given a blend of the normals of a piece's ends, and their difference.
fn integrate(line: &LineString, rule: &[(f64, f64)], rate: impl Fn(Vector, Vector) -> f64) -> f64 {
    let piece = |piece: geo::Line| {
        let start = normal(piece.start);
        let step = difference(start, normal(piece.end));
        rule.iter()
            .map(|(along, weight)| weight * rate([0, 1, 2].map(|axis| start[axis] + along * step[axis]), step))
            .sum::<f64>()
    };
    line.lines().map(piece).sum()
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
