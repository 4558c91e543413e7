//! The terms of a `2dsphere` index.
//!
//! The map of longitude and latitude is cut into quarters again and again, and a cell is named by the digits of the
//! quarters that lead to it. A shape is indexed under the few cells that cover it. Two shapes can meet only if a cell
//! of one is a cell of the other, or lies inside it: that is, if one name starts with the other.

use std::collections::BTreeSet;

use super::sphere::Point;

/// Cells at this level are about 40 metres wide.
const FINEST_LEVEL: u32 = 20;

/// Names the cells, at most `across` in each direction, that cover a disc.
pub fn covering((centre, radius): (Point, f64), across: u32) -> BTreeSet<String> {
    let ([longitude, latitude], degrees) = (centre.to_degrees(), radius.to_degrees());
    let reaches_a_pole = latitude.abs() + degrees >= 90.0;
    let half_width =
        if reaches_a_pole { 180.0 } else { (radius.sin() / latitude.to_radians().cos()).asin().to_degrees() };
    let span = |level: u32| {
        let cells = f64::from(1 << level);
        let column = |longitude: f64| ((longitude + 180.0) / 360.0 * cells).floor() as i64;
        let row = |latitude: f64| ((latitude + 90.0) / 180.0 * cells).clamp(0.0, cells - 1.0) as i64;
        (
            column(longitude - half_width)..=column(longitude + half_width),
            row(latitude - degrees)..=row(latitude + degrees),
        )
    };
    let fits = |level: &u32| {
        let (columns, rows) = span(*level);
        (columns.end() - columns.start()).max(rows.end() - rows.start()) < across.into()
    };
    let level = (0..=FINEST_LEVEL).rfind(fits).unwrap_or(0);
    let (columns, rows) = span(level);
    // Columns wrap round at the date line, which taking their low bits does.
    let name = |column: i64, row: i64| {
        (0..level).rev().map(|bit| char::from(b'0' + (column >> bit & 1) as u8 * 2 + (row >> bit & 1) as u8)).collect()
    };
    columns.flat_map(|column| rows.clone().map(move |row| name(column, row))).collect()
}
