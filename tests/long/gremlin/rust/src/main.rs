//! Checks the server with the gremlin-client crate. A failure panics.

use std::env;
use std::error::Error;

use gremlin_client::process::traversal::traversal;
use gremlin_client::structure::P;
use gremlin_client::{ConnectionOptions, GValue, GraphSON, GremlinClient};

fn main() -> Result<(), Box<dyn Error>> {
    // GraphSON 2 scripts from a `/dbs/` user would be Cosmos DB's dialect, whose untyped numbers the crate cannot read.
    for (format, user) in [(GraphSON::V3, "/dbs/rust/colls/graph"), (GraphSON::V2, "localhost")] {
        let options = ConnectionOptions::builder()
            .host("127.0.0.1")
            .port(env::var("ORRERY_GREMLIN_PORT")?.parse()?)
            .credentials(user, &env::var("ORRERY_GREMLIN_KEY")?)
            .serializer(format.clone())
            .deserializer(format);
        let client = GremlinClient::connect(options.build())?;
        let g = traversal().with_remote(client.clone());

        let ann = g.add_v("person").property("name", "Ann").property("age", 30).next()?.ok_or("no vertex")?;
        let tom = g.add_v("cat").property("name", "Tom").next()?.ok_or("no vertex")?;
        let edge = g.add_e("feeds").from(&ann).to(&tom).next()?.ok_or("no edge")?;
        assert_eq!((edge.out_v().id(), edge.in_v().id()), (ann.id(), tom.id()));
        assert_eq!(g.v(()).has(("age", P::gt(20))).out("feeds").values("name").to_list()?, [GValue::from("Tom")]);
        assert_eq!(g.v(ann.id()).out(()).path().next()?.ok_or("no path")?.objects().len(), 2);

        let ages = client.execute("g.V().has('name', name).values('age')", &[("name", &"Ann")])?;
        assert_eq!(ages.collect::<Result<Vec<_>, _>>()?, [GValue::Int32(30)]);
        assert_eq!(client.execute("1..200", &[])?.count(), 200);
    }
    Ok(())
}
