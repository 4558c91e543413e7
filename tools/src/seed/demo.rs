//! `--demo`: the solar system, with one container in the manner of each API.

use orrery_core::catalog::{GraphState, Order};
use orrery_core::graph::{IS_EDGE, LABEL, SINK_ID, SOURCE_ID};
use orrery_core::identity::ID;
use orrery_core::index::Index;
use orrery_core::schema::{Column, ColumnType, Schema};
use orrery_core::value::{Path, Record, Value};
use orrery_core::{Container, Error, Store};

/// Marks the containers that the demo made. Another of the same name is left alone.
const MADE_BY_DEMO: &str = "demo";
const TOMBSTONE_SECONDS: u32 = 10 * 24 * 60 * 60;

/// Something to try in each API.
pub const HINTS: &str = "  NoSQL      demo/planets    SELECT c.name, c.radiusKm FROM c WHERE c.kind = 'rocky'
  MongoDB    demo.moons      db.getSiblingDB('demo').moons.find({planet: 'Jupiter'})
  Cassandra  demo.missions   SELECT * FROM demo.missions WHERE planet = 'Mars';
  Gremlin    gremlin/g       g.V('mars').in('orbits').values('name')
  Table      Stars           PartitionKey eq 'Orion'";

/// Name, kind, mean radius in km, and distance from the Sun in astronomical units.
const PLANETS: [(&str, &str, i32, f64); 8] = [
    ("Mercury", "rocky", 2_440, 0.39),
    ("Venus", "rocky", 6_052, 0.72),
    ("Earth", "rocky", 6_371, 1.0),
    ("Mars", "rocky", 3_390, 1.52),
    ("Jupiter", "gas giant", 69_911, 5.2),
    ("Saturn", "gas giant", 58_232, 9.58),
    ("Uranus", "ice giant", 25_362, 19.2),
    ("Neptune", "ice giant", 24_622, 30.1),
];

/// Name, planet, and mean radius in km.
const MOONS: [(&str, &str, i32); 11] = [
    ("Moon", "Earth", 1_737),
    ("Phobos", "Mars", 11),
    ("Deimos", "Mars", 6),
    ("Io", "Jupiter", 1_822),
    ("Europa", "Jupiter", 1_561),
    ("Ganymede", "Jupiter", 2_634),
    ("Callisto", "Jupiter", 2_410),
    ("Titan", "Saturn", 2_575),
    ("Enceladus", "Saturn", 252),
    ("Titania", "Uranus", 789),
    ("Triton", "Neptune", 1_353),
];

/// Planet, year of launch, and name.
const MISSIONS: [(&str, i32, &str); 10] = [
    ("Mercury", 2004, "MESSENGER"),
    ("Venus", 1970, "Venera 7"),
    ("Venus", 1989, "Magellan"),
    ("Mars", 1975, "Viking 1"),
    ("Mars", 2011, "Curiosity"),
    ("Mars", 2020, "Perseverance"),
    ("Jupiter", 1989, "Galileo"),
    ("Jupiter", 2011, "Juno"),
    ("Saturn", 1997, "Cassini"),
    ("Neptune", 1977, "Voyager 2"),
];

/// Constellation, name, and apparent magnitude.
const STARS: [(&str, &str, f64); 6] = [
    ("Canis Major", "Sirius", -1.46),
    ("Carina", "Canopus", -0.74),
    ("Lyra", "Vega", 0.03),
    ("Orion", "Rigel", 0.13),
    ("Orion", "Betelgeuse", 0.5),
    ("Orion", "Bellatrix", 1.64),
];

/// Makes the containers that are missing, and fills those of its own that are empty.
pub async fn load(store: &Store) -> Result<(), Error> {
    for (database, mut definition, items) in [planets(), moons(), missions(), orbits(), stars()] {
        definition.annotations.insert(MADE_BY_DEMO.into(), true.into());
        let budget = store.budget();
        let making =
            store.alter(&budget, |catalog| match catalog.ensure_database(database)?.container(&definition.name) {
                Ok(existing) => Ok(existing.clone()),
                Err(_) => catalog.create_container(database, definition.clone()),
            });
        let container = making.await?;
        let filling = store.transact(&budget, |transaction| {
            if container.annotations.contains_key(MADE_BY_DEMO) && transaction.stats(&container)?.items == 0 {
                items.iter().try_for_each(|item| transaction.put(&container, item.view()).map(drop))?;
            }
            Ok::<_, Error>(())
        });
        filling.await?;
    }
    Ok(())
}

/// A database, a container and its items.
type Example = (&'static str, Container, Vec<Record>);

fn indexed(name: &str, partition_key: Option<&str>) -> Container {
    let mut container = Container::new(name, partition_key.into_iter().map(Path::field).collect());
    container.indexes.push(Index::automatic());
    container
}

fn named(name: &str) -> Record {
    Record::new().with(ID, name.to_lowercase()).with("name", name)
}

fn planets() -> Example {
    let item = |(name, kind, radius, distance): (&str, &str, i32, f64)| {
        let moons: Vec<Value> = MOONS.iter().filter(|moon| moon.1 == name).map(|moon| moon.0.into()).collect();
        let orbit = Record::new().with("distanceAu", distance);
        named(name).with("kind", kind).with("radiusKm", radius).with("orbit", orbit).with("moons", moons)
    };
    ("demo", indexed("planets", Some("kind")), PLANETS.map(item).into())
}

fn moons() -> Example {
    let items = MOONS.map(|(name, planet, radius)| named(name).with("planet", planet).with("radiusKm", radius));
    ("demo", Container::new("moons", Vec::new()), items.into())
}

fn missions() -> Example {
    let schema = Schema {
        partition: vec![Column::new("planet", ColumnType::Text)],
        clustering: vec![Column::new("launched", ColumnType::I32)],
        regular: vec![Column::new("name", ColumnType::Text)],
        tombstone_seconds: TOMBSTONE_SECONDS,
        ..Schema::default()
    };
    let rows = MISSIONS
        .map(|(planet, year, name)| Record::new().with("planet", planet).with("launched", year).with("name", name));
    ("demo", Container::with_schema("missions", schema), rows.into())
}

/// It is the graph that a Gremlin client gets if it names none.
fn orbits() -> Example {
    let planets = PLANETS.map(|(name, ..)| (name, "planet", "Sun", "star"));
    let bodies = || planets.into_iter().chain(MOONS.map(|(name, planet, _)| (name, "moon", planet, "planet")));
    let vertices = bodies().map(|(name, label, ..)| (name, label)).chain([("Sun", "star")]);
    let edges = bodies().map(|(name, label, centre, centre_label)| {
        let edge =
            Record::new().with(ID, format!("{}-orbit", name.to_lowercase())).with(LABEL, "orbits").with(IS_EDGE, true);
        let edge = edge.with(SOURCE_ID, name.to_lowercase()).with("_vertexLabel", label);
        edge.with(SINK_ID, centre.to_lowercase()).with("_sinkLabel", centre_label)
    });
    let mut graph = indexed("g", None);
    graph.graph = GraphState::On;
    ("gremlin", graph, vertices.map(|(name, label)| named(name).with(LABEL, label)).chain(edges).collect())
}

fn stars() -> Example {
    let mut table = indexed("Stars", Some("PartitionKey"));
    table.order = Order::Key;
    let entity = |(constellation, name, magnitude): (&str, &str, f64)| {
        Record::new().with(ID, name).with("PartitionKey", constellation).with("Magnitude", magnitude)
    };
    ("TablesDB", table, STARS.map(entity).into())
}
