//! Cuts shapes at the 180th meridian, so that they can be compared on a flat map of longitude and latitude.

use geo::{
    BooleanOps, BoundingRect, Coord, Densify, Euclidean, Line, LineString, MultiPolygon, Polygon, Rect, Translate,
};

const TURN: f64 = 360.0;
const LONGEST_PIECE_DEGREES: f64 = 1.0;

/// An edge takes the short way round, so a step of more than half a turn goes over the meridian.
fn turns(edge: Line) -> f64 {
    if edge.dx().abs() > TURN / 2.0 { -edge.dx().signum() } else { 0.0 }
}

pub fn cut_line(line: LineString) -> Vec<LineString> {
    let mut pieces = vec![vec![line[0]]];
    for edge in line.lines() {
        let turns = turns(edge);
        if turns != 0.0 {
            let (x, width) = (turns * TURN / 2.0, edge.dx() + turns * TURN);
            let y = edge.start.y + if width == 0.0 { 0.0 } else { edge.dy() * (x - edge.start.x) / width };
            pieces.last_mut().expect("there is a first piece").push(Coord { x, y });
            pieces.push(vec![Coord { x: -x, y }]);
        }
        pieces.last_mut().expect("there is a first piece").push(edge.end);
    }
    pieces.into_iter().map(LineString).collect()
}

pub fn crosses(ring: &LineString) -> bool {
    ring.lines().any(|edge| turns(edge) != 0.0)
}

/// What a ring encloses, on a map that goes on past the meridian. A ring round the globe encloses its nearer pole.
pub fn unrolled(ring: &LineString) -> Polygon {
    let (mut corners, mut shift) = (vec![ring[0]], 0.0);
    for edge in ring.lines() {
        shift += turns(edge) * TURN;
        corners.push(Coord { x: edge.end.x + shift, y: edge.end.y });
    }
    if shift != 0.0 {
        // It is opened where it comes nearest to the pole, so that the way there crosses nothing.
        let side = ring.coords().map(|corner| corner.y).sum::<f64>().signum();
        let nearest = (0..corners.len()).max_by(|&a, &b| (corners[a].y * side).total_cmp(&(corners[b].y * side)));
        let nearest = nearest.expect("a ring has corners");
        let next_turn = corners[1..=nearest].iter().map(|corner| Coord { x: corner.x + shift, ..*corner });
        let start = corners[nearest].x;
        let over_the_pole = [start + shift, start].map(|x| Coord { x, y: 90.0 * side });
        corners = corners[nearest..].iter().copied().chain(next_turn).chain(over_the_pole).collect();
    }
    Polygon::new(LineString(corners), Vec::new())
}

/// The first of the [`unrolled`] rings without the others, within the longitudes of the globe.
pub fn cut_polygon(rings: &[Polygon]) -> MultiPolygon {
    let map = Rect::new((-TURN / 2.0, -90.0), (TURN / 2.0, 90.0)).to_polygon();
    let rolled_up = |ring: &Polygon| {
        let bounds = ring.bounding_rect().expect("a ring has corners");
        let [first, last] = [bounds.min().x, bounds.max().x].map(|x| (x / TURN).round() as i32);
        let pieces = (first..=last).map(|turn| ring.translate(-f64::from(turn) * TURN, 0.0).intersection(&map));
        pieces.fold(MultiPolygon::empty(), |whole, piece| whole.union(&piece))
    };
    let cut = rings.iter().map(rolled_up).reduce(|outer, hole| outer.difference(&hole));
    // Cutting joins pieces that are in line on the map, as along a parallel, and a long edge would be read as an arc.
    Euclidean.densify(&cut.unwrap_or(MultiPolygon::empty()), LONGEST_PIECE_DEGREES)
}
