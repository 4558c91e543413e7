//! Geospatial queries, on GeoJSON and on legacy coordinate pairs.

mod cells;
mod sphere;

use std::collections::BTreeSet;

use orrery_core::value::{Record, Value, ValueRef};

use self::sphere::{Point, Shape};
use super::arguments::Arguments;
use super::document::Root;
use super::path::FieldPath;
use crate::error::{Result, bail, error};

const EARTH_RADIUS_METRES: f64 = 6_378_100.0;
/// Checking a ring for crossings takes time in the square of its length.
const MAX_CHECKED_RING: usize = 2_000;
const CELLS_ACROSS_A_SHAPE: u32 = 2;
const CELLS_ACROSS_A_QUERY: u32 = 4;

/// Two numbers in an array or an object.
fn pair(value: ValueRef<'_>) -> Option<[f64; 2]> {
    match value {
        ValueRef::Sequence(parts) => Some([parts.get(0)?.as_f64()?, parts.get(1)?.as_f64()?]),
        ValueRef::Record(parts) => Some([parts.iter().next()?.1.as_f64()?, parts.iter().nth(1)?.1.as_f64()?]),
        _ => None,
    }
}

fn flat_point(value: ValueRef<'_>) -> Option<[f64; 2]> {
    pair(value).or_else(|| pair(value.get("coordinates")?))
}

fn point(value: ValueRef<'_>) -> Result<Point> {
    match pair(value) {
        Some(degrees @ [-180.0..=180.0, -90.0..=90.0]) => Ok(Point::from_degrees(degrees)),
        Some([longitude, latitude]) => bail!(BadValue, "longitude/latitude is out of bounds: {longitude}, {latitude}"),
        None => bail!(BadValue, "Point must only contain numeric elements"),
    }
}

fn list<T>(value: Option<ValueRef<'_>>, least: usize, read: impl FnMut(ValueRef<'_>) -> Result<T>) -> Result<Vec<T>> {
    match value.and_then(ValueRef::as_sequence) {
        Some(elements) if elements.len() >= least => elements.iter().map(read).collect(),
        _ => bail!(BadValue, "a geometry needs an array of at least {least} elements here"),
    }
}

fn line(value: ValueRef<'_>) -> Result<Vec<Point>> {
    list(Some(value), 2, point)
}

fn polygon(value: ValueRef<'_>) -> Result<Vec<Vec<Point>>> {
    list(Some(value), 1, |ring| match list(Some(ring), 4, point)? {
        ring if ring.first() != ring.last() => bail!(BadValue, "Loop is not closed"),
        ring if ring.len() <= MAX_CHECKED_RING && sphere::is_tangled(&ring) => {
            bail!(BadValue, "Loop is not valid: edges cross")
        }
        ring => Ok(ring),
    })
}

fn read_shape(value: ValueRef<'_>) -> Result<Shape> {
    fn add(value: ValueRef<'_>, shape: &mut Shape) -> Result<()> {
        let coordinates = value.get("coordinates").unwrap_or(ValueRef::Null);
        match value.get("type").and_then(ValueRef::as_str) {
            None => shape.points.push(point(flat_source(value))?),
            Some("Point") => shape.points.push(point(coordinates)?),
            Some("MultiPoint") => shape.points.extend(list(Some(coordinates), 1, point)?),
            Some("LineString") => shape.lines.push(line(coordinates)?),
            Some("MultiLineString") => shape.lines.extend(list(Some(coordinates), 1, line)?),
            Some("Polygon") => shape.polygons.push(polygon(coordinates)?),
            Some("MultiPolygon") => shape.polygons.extend(list(Some(coordinates), 1, polygon)?),
            Some("GeometryCollection") => drop(list(value.get("geometries"), 1, |part| add(part, shape))?),
            Some(other) => bail!(BadValue, "unknown GeoJSON type: {other}"),
        }
        Ok(())
    }
    let mut shape = Shape::default();
    add(value, &mut shape).map(|()| shape)
}

fn flat_source(value: ValueRef<'_>) -> ValueRef<'_> {
    value.get("coordinates").unwrap_or(value)
}

/// The locations at a path: one, or those in arrays on the way or at the end.
fn locations<'a>(path: &FieldPath, root: Root<'a>) -> Vec<ValueRef<'a>> {
    fn walk<'a>(value: Option<ValueRef<'a>>, steps: &[orrery_core::value::Text], found: &mut Vec<ValueRef<'a>>) {
        match (value, steps) {
            (None | Some(ValueRef::Null), _) => {}
            (Some(value @ ValueRef::Sequence(elements)), _) if !steps.is_empty() || pair(value).is_none() => {
                elements.iter().for_each(|element| walk(Some(element), steps, found));
            }
            (Some(value), []) => found.push(value),
            (Some(value), [step, rest @ ..]) => walk(value.get(step), rest, found),
        }
    }
    let mut found = Vec::new();
    walk(root.get(path.head()), path.tail(), &mut found);
    found
}

/// The terms of a document in a `2dsphere` index.
pub fn index_cells(path: &FieldPath, root: Root<'_>) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for location in locations(path, root) {
        let shape = read_shape(location).map_err(|cause| error!(16755, "Can't extract geo keys: {cause}"))?;
        names.extend(cells::covering(shape.bounding_cap(), CELLS_ACROSS_A_SHAPE));
    }
    Ok(names)
}

/// The argument of `$geoWithin` or `$geoIntersects`.
pub enum Region {
    Contains(Shape),
    Intersects(Shape),
    Cap(Point, f64),
    FlatBox([f64; 2], [f64; 2]),
    FlatCircle([f64; 2], f64),
    FlatPolygon(Vec<[f64; 2]>),
}

impl Region {
    pub fn parse(spec: &Value, intersects: bool) -> Result<Region> {
        let malformed = || error!(BadValue, "the geometry of a geospatial query is malformed");
        let (kind, value) = spec.view().as_record().and_then(|spec| spec.iter().next()).ok_or_else(malformed)?;
        let part = |index| value.as_sequence().and_then(|parts| parts.get(index)).ok_or_else(malformed);
        let corner = |value: ValueRef<'_>| pair(value).ok_or_else(malformed);
        let radius = || part(1)?.as_f64().filter(|radius| *radius >= 0.0).ok_or_else(malformed);
        Ok(match kind {
            "$geometry" if value.get("crs").is_some() => bail!(BadValue, "a custom 'crs' is not supported"),
            "$geometry" if intersects => Region::Intersects(read_shape(value)?),
            "$geometry" => match read_shape(value)? {
                shape if shape.polygons.is_empty() => bail!(BadValue, "$geoWithin needs a Polygon or a MultiPolygon"),
                shape => Region::Contains(shape),
            },
            _ if intersects => bail!(BadValue, "$geoIntersects takes only $geometry"),
            "$centerSphere" => Region::Cap(point(flat_source(part(0)?))?, radius()?),
            "$center" => Region::FlatCircle(corner(part(0)?)?, radius()?),
            "$box" => Region::FlatBox(corner(part(0)?)?, corner(part(1)?)?),
            "$polygon" => Region::FlatPolygon(list(Some(value), 3, corner)?),
            _ => bail!(BadValue, "unknown geo specifier: {kind}"),
        })
    }

    pub fn matches(&self, value: ValueRef<'_>) -> bool {
        let shape = || read_shape(value).ok();
        match (self, flat_point(value)) {
            (Region::Contains(region), _) => shape().is_some_and(|shape| region.contains(&shape)),
            (Region::Intersects(region), _) => shape().is_some_and(|shape| region.intersects(&shape)),
            (Region::Cap(centre, radius), _) => {
                shape().is_some_and(|shape| shape.vertices().all(|point| centre.distance(*point) <= *radius))
            }
            (Region::FlatBox(a, b), Some(at)) => (0..2).all(|axis| (at[axis] - a[axis]) * (at[axis] - b[axis]) <= 0.0),
            (Region::FlatCircle(centre, radius), Some(at)) => flat_distance(*centre, at) <= *radius,
            (Region::FlatPolygon(corners), Some(at)) => flat_polygon_covers(corners, at),
            (_, None) => false,
        }
    }

    /// The cells of a `2dsphere` index in which every match has a term.
    pub fn cells(&self) -> Option<BTreeSet<String>> {
        let cap = match self {
            Region::Contains(shape) | Region::Intersects(shape) => shape.bounding_cap(),
            Region::Cap(centre, radius) => (*centre, *radius),
            _ => return None,
        };
        Some(cells::covering(cap, CELLS_ACROSS_A_QUERY))
    }
}

fn flat_distance(from: [f64; 2], to: [f64; 2]) -> f64 {
    (from[0] - to[0]).hypot(from[1] - to[1])
}

fn flat_polygon_covers(corners: &[[f64; 2]], [x, y]: [f64; 2]) -> bool {
    let mut inside = false;
    for ([x1, y1], [x2, y2]) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        let side = (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1);
        if side == 0.0 && (x - x1) * (x - x2) <= 0.0 && (y - y1) * (y - y2) <= 0.0 {
            return true;
        }
        inside ^= (*y1 > y) != (*y2 > y) && (side > 0.0) == (y2 > y1);
    }
    inside
}

/// A search by distance from a point: `$near`, `$nearSphere` or `$geoNear`.
pub struct Near {
    /// `$geoNear` may leave it to the collection's only geospatial index.
    pub path: Option<FieldPath>,
    centre: Centre,
    range: std::ops::RangeInclusive<f64>,
}

enum Centre {
    Flat([f64; 2]),
    /// With the length of a radian in the query's unit.
    Spherical(Point, f64),
}

impl Near {
    /// Nothing if the operators hold no `$near` or `$nearSphere`.
    pub fn from_operators(path: &FieldPath, operators: &Record) -> Result<Option<Near>> {
        let Some((name, centre)) = operators.iter().find(|(name, _)| matches!(*name, "$near" | "$nearSphere")) else {
            return Ok(None);
        };
        let mut options = Arguments::new("$near", operators.clone());
        options.take(name);
        let mut centre = centre.clone();
        if let Value::Record(inner) = &centre
            && let Some(geometry) = inner.get("$geometry")
        {
            options = Arguments::new("$near", inner.clone().into_iter().chain(options.rest()).collect());
            options.take("$geometry");
            centre = geometry.clone();
        }
        let range = [options.optional("$minDistance")?, options.optional("$maxDistance")?];
        options.finish_with(2)?;
        Near::new(Some(path.clone()), &centre, name == "$nearSphere", range).map(Some)
    }

    /// Distances are metres from a GeoJSON point, and else radians or the map's own unit.
    pub fn new(path: Option<FieldPath>, centre: &Value, spherical: bool, range: [Option<f64>; 2]) -> Result<Near> {
        if range.iter().flatten().any(|distance| distance.is_nan() || *distance < 0.0) {
            bail!(BadValue, "the minimum and maximum distance must be non-negative");
        }
        let centre = match (centre.view().get("coordinates"), pair(centre.view())) {
            (Some(coordinates), _) => Centre::Spherical(point(coordinates)?, EARTH_RADIUS_METRES),
            (None, Some(flat)) if !spherical => Centre::Flat(flat),
            (None, _) => Centre::Spherical(point(centre.view())?, 1.0),
        };
        Ok(Near { path, centre, range: range[0].unwrap_or(0.0)..=range[1].unwrap_or(f64::INFINITY) })
    }

    /// The document's nearest location within range, and its distance.
    pub fn nearest<'a>(&self, path: &FieldPath, root: Root<'a>) -> Option<(f64, ValueRef<'a>)> {
        let distance = |location| match self.centre {
            Centre::Flat(centre) => Some(flat_distance(centre, flat_point(location)?)),
            Centre::Spherical(centre, unit) => Some(read_shape(location).ok()?.distance(centre) * unit),
        };
        let measured = locations(path, root).into_iter().filter_map(|location| Some((distance(location)?, location)));
        measured.min_by(|left, right| left.0.total_cmp(&right.0)).filter(|(distance, _)| self.range.contains(distance))
    }

    /// The cells of a `2dsphere` index in which every match has a term.
    pub fn cells(&self) -> Option<BTreeSet<String>> {
        let Centre::Spherical(centre, unit) = self.centre else { return None };
        self.range.end().is_finite().then(|| cells::covering((centre, self.range.end() / unit), CELLS_ACROSS_A_QUERY))
    }
}
