import static org.apache.tinkerpop.gremlin.process.traversal.AnonymousTraversalSource.traversal;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Duration;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.tinkerpop.gremlin.driver.Client;
import org.apache.tinkerpop.gremlin.driver.Cluster;
import org.apache.tinkerpop.gremlin.driver.ResultSet;
import org.apache.tinkerpop.gremlin.driver.remote.DriverRemoteConnection;
import org.apache.tinkerpop.gremlin.process.traversal.P;
import org.apache.tinkerpop.gremlin.process.traversal.TextP;
import org.apache.tinkerpop.gremlin.process.traversal.dsl.graph.GraphTraversalSource;
import org.apache.tinkerpop.gremlin.process.traversal.dsl.graph.__;
import org.apache.tinkerpop.gremlin.process.traversal.strategy.decoration.PartitionStrategy;
import org.apache.tinkerpop.gremlin.process.traversal.strategy.decoration.SubgraphStrategy;
import org.apache.tinkerpop.gremlin.structure.Edge;
import org.apache.tinkerpop.gremlin.structure.Graph;
import org.apache.tinkerpop.gremlin.structure.Transaction;
import org.apache.tinkerpop.gremlin.structure.Vertex;
import org.apache.tinkerpop.gremlin.util.ser.Serializers;
import org.junit.After;
import org.junit.Test;

public class DriverTest {
  private static final String KEY = System.getenv("ORRERY_GREMLIN_KEY");
  private Cluster cluster;

  private Cluster connect(Serializers serializer, String key) {
    cluster =
        Cluster.build("127.0.0.1")
            .port(Integer.parseInt(System.getenv("ORRERY_GREMLIN_PORT")))
            .credentials("/dbs/java/colls/" + UUID.randomUUID(), key)
            .serializer(serializer)
            .create();
    return cluster;
  }

  @After
  public void close() {
    cluster.close();
  }

  private GraphTraversalSource exercise(Serializers serializer) {
    GraphTraversalSource g = traversal().with(DriverRemoteConnection.using(connect(serializer, KEY)));
    Vertex ann = g.addV("person").property("name", "Ann", "source", "form").next();
    Vertex tom = g.addV("cat").property("name", "Tom").next();
    Edge feeds = g.addE("feeds").from(__.V(ann)).to(__.V(tom)).property("daily", true).next();
    assertEquals("form", ann.property("name").value("source"));
    assertEquals(List.of(ann, tom), List.of(feeds.outVertex(), feeds.inVertex()));
    assertTrue(feeds.<Boolean>value("daily"));
    assertEquals(List.of(ann, feeds, tom), g.V(ann).outE().inV().path().next().objects());
    assertEquals(List.of(tom), g.V().has("name", P.not(TextP.startingWith("A")).and(P.neq("x"))).toList());
    assertEquals(List.of(tom), g.V().out().tree().next().getLeafObjects());
    assertEquals(2, g.V().out().profile().next().getMetrics().size());
    assertEquals(List.of(tom), g.withStrategies(SubgraphStrategy.build().vertices(__.hasLabel("cat")).create()).V().toList());
    PartitionStrategy cats = PartitionStrategy.build().partitionKey("name").readPartitions("Tom").create();
    assertEquals(List.of(tom), g.withStrategies(cats).V().toList());

    for (Object value :
        List.of(
            (byte) 1,
            (short) 2,
            3L,
            0.5f,
            'c',
            new BigInteger("123456789012345678901234567890"),
            new BigDecimal("1.10000000000000000000000001"),
            Duration.ofMillis(90_500),
            OffsetDateTime.parse("2024-02-29T01:02:03.123456789+05:30"),
            UUID.randomUUID())) {
      assertEquals(value, g.V(ann).property("value", value).values("value").next());
    }

    Transaction transaction = g.tx();
    GraphTraversalSource inside = transaction.begin();
    inside.addV("mouse").iterate();
    assertEquals(List.of(3L, 2L), List.of(inside.V().count().next(), g.V().count().next()));
    transaction.commit();
    assertEquals(3L, (long) g.V().count().next());
    return g;
  }

  @Test
  public void graphBinary() {
    Graph subgraph = (Graph) exercise(Serializers.GRAPHBINARY_V1).E().subgraph("s").cap("s").next();
    assertEquals(List.of("Tom"), subgraph.traversal().V().out("feeds").values("name").toList());
  }

  @Test
  public void graphSon3() {
    exercise(Serializers.GRAPHSON_V3);
  }

  @Test
  public void manyRequestsInFlight() throws Exception {
    Client client = connect(Serializers.GRAPHBINARY_V1, KEY).connect();
    List<CompletableFuture<ResultSet>> pending = new ArrayList<>();
    for (int number = 0; number < 200; number++) {
      pending.add(client.submitAsync("g.addV().property('n', n).values('n')", Map.of("n", number)));
    }
    for (int number = 0; number < pending.size(); number++) {
      assertEquals(number, pending.get(number).get().one().getInt());
    }
  }

  @Test
  public void asMicrosoftsSampleConnects() throws Exception {
    ResultSet results = connect(Serializers.GRAPHSON_V2, KEY).connect().submit("g.addV('person').property('id', 'a')");
    assertEquals("vertex", results.one().get(Map.class).get("type"));
    assertTrue((Double) results.statusAttributes().get().get("x-ms-total-request-charge") > 1);
  }

  @Test
  public void aWrongKey() {
    Client client = connect(Serializers.GRAPHBINARY_V1, "wrong").connect();
    Exception refusal = assertThrows(ExecutionException.class, () -> client.submit("1").all().get());
    assertTrue(refusal.getMessage(), refusal.getMessage().contains("password"));
  }
}
