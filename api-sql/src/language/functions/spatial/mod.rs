//! Spatial functions over GeoJSON.
//!
//! For geography, distances and areas are on the [`ellipsoid`], and an edge is an arc: it is cut into short straight
//! pieces, and at the 180th [`meridian`], before shapes are compared. For geometry, everything is planar.

mod ellipsoid;
mod meridian;

use geo::{
    Area, Closest, Coord, CoordsIter, Distance, Euclidean, Geometry, HaversineClosestPoint, Intersects, LineString,
    Point, Polygon, Relate, Validation,
};
use orrery_core::value::{Record, Value, ValueRef};

use super::{Function, Routine, Site, prepared};

pub const FUNCTIONS: &[Function] = &[
    prepared("ST_AREA", 1..=1, |site| single(site, |space, shape| Some(space.area(&shape.ok()?).into()))),
    prepared("ST_DISTANCE", 2..=2, |site| pair(site, |space, a, b| space.distance(a, b).map(Value::F64))),
    prepared("ST_INTERSECTS", 2..=2, |site| pair(site, |_, a, b| Some(a.intersects(b).into()))),
    prepared("ST_WITHIN", 2..=2, |site| pair(site, |_, a, b| Some(is_within(a, b).into()))),
    prepared("ST_ISVALID", 1..=1, |site| single(site, |_, shape| Some(shape.is_ok().into()))),
    prepared("ST_ISVALIDDETAILED", 1..=1, |site| single(site, |_, shape| Some(verdict(shape)))),
];

/// A shape, or the reason why a value is not one.
type Parsed<T> = Result<T, &'static str>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    #[default]
    Geography,
    Geometry,
}

fn single(site: Site<'_>, function: fn(Space, Parsed<Geometry>) -> Option<Value>) -> Result<Routine, String> {
    let space = site.dialect.space;
    Ok(Box::new(move |arguments| {
        let object = arguments.value(0).filter(|value| value.as_record().is_some())?;
        function(space, space.shape(object))
    }))
}

fn pair(site: Site<'_>, function: fn(Space, &Geometry, &Geometry) -> Option<Value>) -> Result<Routine, String> {
    let space = site.dialect.space;
    let shape = |position| site.parsed(position, move |value| space.shape(value).ok());
    let (first, second) = (shape(0), shape(1));
    Ok(Box::new(move |arguments| function(space, &*first(arguments)?, &*second(arguments)?)))
}

fn is_within(inner: &Geometry, outer: &Geometry) -> bool {
    match inner {
        Geometry::Point(point) => outer.intersects(point),
        _ => inner.relate(outer).is_coveredby(),
    }
}

fn verdict(shape: Parsed<Geometry>) -> Value {
    let verdict = Record::new().with("valid", shape.is_ok());
    shape.err().into_iter().fold(verdict, |verdict, reason| verdict.with("reason", reason)).into()
}

fn list<T>(value: ValueRef<'_>, read: impl Fn(ValueRef<'_>) -> Parsed<T>) -> Parsed<Vec<T>> {
    value.as_sequence().ok_or("The coordinates must be arrays.")?.iter().map(read).collect()
}

impl Space {
    pub fn shape(self, value: ValueRef<'_>) -> Parsed<Geometry> {
        let coordinates = value.get("coordinates").ok_or("A shape must have coordinates.")?;
        Ok(match value.get("type").and_then(ValueRef::as_str) {
            Some("Point") => Point(self.position(coordinates)?).into(),
            Some("LineString") => geo::MultiLineString(self.lines(coordinates)?).into(),
            Some("Polygon") => geo::MultiPolygon(self.polygons(coordinates)?).into(),
            Some("MultiPoint") => Geometry::MultiPoint(list(coordinates, |at| self.position(at))?.into()),
            Some("MultiLineString") => {
                geo::MultiLineString(list(coordinates, |line| self.lines(line))?.concat()).into()
            }
            Some("MultiPolygon") => {
                geo::MultiPolygon(list(coordinates, |polygon| self.polygons(polygon))?.concat()).into()
            }
            _ => return Err("The type is not a supported GeoJSON type."),
        })
    }

    fn position(self, value: ValueRef<'_>) -> Parsed<Coord> {
        let part = |at| value.as_sequence()?.get(at)?.as_f64().filter(|number| number.is_finite());
        let (x, y) = part(0).zip(part(1)).ok_or("A position must have at least two numbers.")?;
        match self {
            Space::Geography if y.abs() > 90.0 => Err("Latitude values must be between -90 and 90 degrees."),
            Space::Geography if x.abs() > 180.0 => Err("Longitude values must be between -180 and 180 degrees."),
            _ => Ok(Coord { x, y }),
        }
    }

    fn line(self, value: ValueRef<'_>) -> Parsed<LineString> {
        let line = LineString(list(value, |at| self.position(at))?);
        match self {
            _ if line.0.len() < 2 => Err("A line must have at least two positions."),
            Space::Geography => Ok(ellipsoid::densified(&line)),
            Space::Geometry => Ok(line),
        }
    }

    fn lines(self, value: ValueRef<'_>) -> Parsed<Vec<LineString>> {
        self.line(value).map(|line| if self == Space::Geography { meridian::cut_line(line) } else { vec![line] })
    }

    fn polygons(self, value: ValueRef<'_>) -> Parsed<Vec<Polygon>> {
        let ring = |ring: ValueRef<'_>| match self.line(ring)? {
            line if !line.is_closed() => Err("The start and end points of a polygon's ring must be the same."),
            line => Ok(line),
        };
        let valid = |polygon: Polygon| match polygon.is_valid() {
            true => Ok(polygon),
            false => Err("A polygon's rings must have three distinct points, and must not cross."),
        };
        let rings = list(value, ring)?;
        if self == Space::Geography && rings.iter().any(meridian::crosses) {
            let rings: Vec<_> = rings.iter().map(meridian::unrolled).map(valid).collect::<Parsed<_>>()?;
            return Ok(meridian::cut_polygon(&rings).0);
        }
        let mut rings = rings.into_iter();
        Ok(vec![valid(Polygon::new(rings.next().ok_or("A polygon must have a ring.")?, rings.collect()))?])
    }

    fn area(self, shape: &Geometry) -> f64 {
        match (self, shape) {
            (Space::Geography, Geometry::MultiPolygon(polygons)) => polygons.iter().map(ellipsoid::area).sum(),
            _ => shape.unsigned_area(),
        }
    }

    fn distance(self, a: &Geometry, b: &Geometry) -> Option<f64> {
        /// Between shapes that do not meet, the shortest way starts at a corner of one of them.
        fn from_corners<'a>(of: &'a Geometry, to: &'a Geometry) -> impl Iterator<Item = f64> + 'a {
            of.coords_iter().map(Point).filter_map(|corner| match to.haversine_closest_point(&corner) {
                Closest::Intersection(nearest) | Closest::SinglePoint(nearest) => {
                    Some(ellipsoid::distance(corner.0, nearest.0))
                }
                Closest::Indeterminate => None,
            })
        }
        match (self, a, b) {
            (Space::Geometry, ..) => Some(Euclidean.distance(a, b)),
            (_, Geometry::Point(a), Geometry::Point(b)) => Some(ellipsoid::distance(a.0, b.0)),
            _ if a.intersects(b) => Some(0.0),
            _ => from_corners(a, b).chain(from_corners(b, a)).reduce(f64::min),
        }
    }
}
