//! Geometry on the unit sphere. An edge is the shorter great-circle arc between its ends, and distances are radians.

/// About a tenth of a millimetre on the Earth: closer than this, two shapes touch.
const TOLERANCE: f64 = 1e-11;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point([f64; 3]);

impl Point {
    pub fn from_degrees([longitude, latitude]: [f64; 2]) -> Point {
        let (longitude, latitude) = (longitude.to_radians(), latitude.to_radians());
        Point([latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()])
    }

    pub fn to_degrees(self) -> [f64; 2] {
        let [x, y, z] = self.0;
        [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
    }

    fn dot(self, other: Point) -> f64 {
        self.0.iter().zip(other.0).map(|(left, right)| left * right).sum()
    }

    fn cross(self, other: Point) -> Point {
        let (a, b) = (self.0, other.0);
        Point([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])
    }

    fn plus(self, other: Point) -> Point {
        Point([0, 1, 2].map(|axis| self.0[axis] + other.0[axis]))
    }

    fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    pub fn distance(self, other: Point) -> f64 {
        self.cross(other).length().atan2(self.dot(other))
    }
}

#[derive(Clone, Copy)]
struct Edge(Point, Point);

impl Edge {
    fn distance(self, point: Point) -> f64 {
        let normal = self.0.cross(self.1);
        let is_alongside = self.0.cross(point).dot(normal) > 0.0 && point.cross(self.1).dot(normal) > 0.0;
        match is_alongside {
            true => (point.dot(normal).abs() / normal.length()).min(1.0).asin(),
            false => point.distance(self.0).min(point.distance(self.1)),
        }
    }

    fn touches(self, point: Point) -> bool {
        self.distance(point) <= TOLERANCE
    }

    /// Whether the edges pass through each other, away from all four ends.
    fn crosses(self, other: Edge) -> bool {
        let (own, others) = (self.0.cross(self.1), other.0.cross(other.1));
        let sides = [-own.dot(other.0), own.dot(other.1), others.dot(self.0), -others.dot(self.1)];
        (sides.iter().all(|side| *side > 0.0) || sides.iter().all(|side| *side < 0.0))
            && !(self.touches(other.0) || self.touches(other.1) || other.touches(self.0) || other.touches(self.1))
    }
}

fn edges(line: &[Point]) -> impl Iterator<Item = Edge> {
    line.array_windows().map(|[from, to]| Edge(*from, *to))
}

fn centre<'a>(points: impl Iterator<Item = &'a Point>) -> Point {
    points.fold(Point([0.0; 3]), |sum, point| sum.plus(*point))
}

/// Whether a closed ring, which is smaller than a hemisphere, winds round the point.
fn encloses(ring: &[Point], point: Point) -> bool {
    let turn = |Edge(from, to)| point.dot(from.cross(to)).atan2(from.dot(to) - from.dot(point) * to.dot(point));
    edges(ring).map(turn).sum::<f64>().abs() > std::f64::consts::PI && centre(ring.iter()).dot(point) > 0.0
}

/// Any GeoJSON geometry.
#[derive(Default)]
pub struct Shape {
    pub points: Vec<Point>,
    pub lines: Vec<Vec<Point>>,
    /// Each has an outer ring, then its holes.
    pub polygons: Vec<Vec<Vec<Point>>>,
}

impl Shape {
    fn paths(&self) -> impl Iterator<Item = &Vec<Point>> {
        self.lines.iter().chain(self.polygons.iter().flatten())
    }

    fn edges(&self) -> impl Iterator<Item = Edge> {
        self.paths().flat_map(|path| edges(path))
    }

    pub fn vertices(&self) -> impl Iterator<Item = &Point> {
        self.points.iter().chain(self.paths().flatten())
    }

    fn surrounds(&self, point: Point) -> bool {
        let has_inside = |rings: &Vec<Vec<Point>>| {
            encloses(&rings[0], point) && !rings[1..].iter().any(|hole| encloses(hole, point))
        };
        self.polygons.iter().any(has_inside)
    }

    fn distance_to_outline(&self, point: Point) -> f64 {
        let to_points = self.points.iter().map(|own| own.distance(point));
        to_points.chain(self.edges().map(|edge| edge.distance(point))).fold(f64::INFINITY, f64::min)
    }

    pub fn distance(&self, point: Point) -> f64 {
        if self.surrounds(point) { 0.0 } else { self.distance_to_outline(point) }
    }

    fn covers(&self, point: Point) -> bool {
        self.distance(point) <= TOLERANCE
    }

    fn crosses(&self, other: &Shape) -> bool {
        self.edges().any(|edge| other.edges().any(|others| edge.crosses(others)))
    }

    pub fn intersects(&self, other: &Shape) -> bool {
        other.vertices().any(|point| self.covers(*point))
            || self.vertices().any(|point| other.covers(*point))
            || self.crosses(other)
    }

    pub fn contains(&self, other: &Shape) -> bool {
        let middle = |Edge(from, to)| Point(from.plus(to).0.map(|part| part / from.plus(to).length()));
        let is_swallowed = |point: &Point| other.surrounds(*point) && other.distance_to_outline(*point) > TOLERANCE;
        other.vertices().copied().chain(other.edges().map(middle)).all(|point| self.covers(point))
            && !self.crosses(other)
            && !self.polygons.iter().flat_map(|rings| &rings[1..]).flatten().any(is_swallowed)
    }

    /// The centre and the radius of a disc that holds the shape.
    pub fn bounding_cap(&self) -> (Point, f64) {
        let centre = centre(self.vertices());
        let radius = self.vertices().map(|point| centre.distance(*point)).fold(0.0, f64::max);
        // Only a disc smaller than a hemisphere holds the arcs between its points.
        let is_convex = radius < std::f64::consts::FRAC_PI_2 && centre.length() > TOLERANCE;
        (centre, if is_convex { radius + 2.0 * TOLERANCE } else { std::f64::consts::PI })
    }
}

/// Whether a ring crosses itself.
pub fn is_tangled(ring: &[Point]) -> bool {
    edges(ring).enumerate().any(|(index, edge)| edges(&ring[index + 1..]).any(|later| edge.crosses(later)))
}
