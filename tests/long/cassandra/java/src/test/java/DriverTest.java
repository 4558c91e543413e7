import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.datastax.oss.driver.api.core.AllNodesFailedException;
import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.config.DefaultDriverOption;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.cql.BatchStatement;
import com.datastax.oss.driver.api.core.cql.BatchType;
import com.datastax.oss.driver.api.core.cql.SimpleStatement;
import com.datastax.oss.driver.api.core.data.CqlDuration;
import com.datastax.oss.driver.api.core.data.CqlVector;
import com.datastax.oss.driver.api.core.servererrors.InvalidQueryException;
import com.datastax.oss.driver.api.core.uuid.Uuids;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.junit.AfterClass;
import org.junit.BeforeClass;
import org.junit.Test;

public class DriverTest {
  private static final String PASSWORD = System.getenv("CQL_PASSWORD");
  private static CqlSession session;

  private static CqlSession connect(String portVariable, String password) {
    var patience = Duration.ofSeconds(60);
    var config =
        DriverConfigLoader.programmaticBuilder()
            .withString(DefaultDriverOption.PROTOCOL_COMPRESSION, "lz4")
            .withDuration(DefaultDriverOption.REQUEST_TIMEOUT, patience)
            .withDuration(DefaultDriverOption.CONNECTION_INIT_QUERY_TIMEOUT, patience)
            .withDuration(DefaultDriverOption.METADATA_SCHEMA_WINDOW, Duration.ofMillis(1))
            .withInt(DefaultDriverOption.NETTY_IO_SHUTDOWN_QUIET_PERIOD, 0)
            .withInt(DefaultDriverOption.NETTY_ADMIN_SHUTDOWN_QUIET_PERIOD, 0);
    return CqlSession.builder()
        .withConfigLoader(config.build())
        .addContactPoint(new InetSocketAddress("127.0.0.1", Integer.parseInt(System.getenv(portVariable))))
        .withLocalDatacenter("datacenter1")
        .withAuthCredentials("localhost", password)
        .build();
  }

  @BeforeClass
  public static void open() {
    session = connect("CQL_PORT", PASSWORD);
    session.execute("CREATE KEYSPACE java WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
  }

  @AfterClass
  public static void close() {
    session.close();
  }

  @Test
  public void aWrongKeyIsRefused() {
    var refusal = assertThrows(AllNodesFailedException.class, () -> connect("CQL_PORT", "wrong"));
    assertTrue(refusal.getMessage().contains("AuthenticationException"));
  }

  @Test
  public void worksThroughAForwardedPortInVersion5() {
    try (var forwarded = connect("CQL_FORWARDED_PORT", PASSWORD)) {
      assertEquals(5, forwarded.getContext().getProtocolVersion().getCode());
      assertEquals("local", forwarded.execute("SELECT key FROM system.local").one().getString(0));
    }
  }

  @Test
  public void valuesComeBackAsTheyWent() {
    session.execute("CREATE TYPE java.point (x int, y int)");
    session.execute(
        "CREATE TABLE java.kinds (a timeuuid PRIMARY KEY, b decimal, c varint, d timestamp, e date, f time,"
            + " g duration, h blob, i list<text>, j set<bigint>, k map<text, double>, l vector<float, 2>, m point)");
    var point = session.getMetadata().getKeyspace("java").get().getUserDefinedType("point").get();
    List<Object> values =
        List.of(
            Uuids.timeBased(), new BigDecimal("-1.50"), BigInteger.TEN.pow(30), Instant.ofEpochMilli(-1),
            LocalDate.of(1900, 1, 1), LocalTime.NOON, CqlDuration.from("-1y2d3ns"), ByteBuffer.wrap(new byte[] {0, -1}),
            List.of("é".repeat(200_000)), Set.of(1L, 2L), Map.of("half", 0.5), CqlVector.newInstance(1f, 2f),
            point.newValue(3, null));
    var insert = session.prepare("INSERT INTO java.kinds (a,b,c,d,e,f,g,h,i,j,k,l,m) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)");
    session.execute(insert.bind(values.toArray()));
    var row = session.execute("SELECT * FROM java.kinds").one();
    assertEquals(values, IntStream.range(0, values.size()).mapToObj(row::getObject).toList());
  }

  @Test
  public void batchesPagesAndTokens() {
    session.execute("CREATE TABLE java.pages (a text, b int, c int, PRIMARY KEY ((a, b), c))");
    var insert = session.prepare("INSERT INTO java.pages (c, b, a) VALUES (?, ?, ?)");
    var batch = BatchStatement.builder(BatchType.LOGGED);
    IntStream.range(0, 25).forEach(c -> batch.addStatement(insert.bind(c, -1, "é")));
    session.execute(batch.build());

    var select = SimpleStatement.newInstance("SELECT c FROM java.pages WHERE a = :a AND b = :b", Map.of("b", -1, "a", "é"));
    var found = new ArrayList<Integer>();
    session.execute(select.setPageSize(7)).forEach(row -> found.add(row.getInt(0)));
    assertEquals(IntStream.range(0, 25).boxed().toList(), found);

    var routed = session.getMetadata().getTokenMap().get().newToken(insert.bind(0, -1, "é").getRoutingKey());
    assertEquals(routed, session.execute("SELECT token(a, b) FROM java.pages").one().getToken(0));
  }

  @Test
  public void preparedStatementsFollowTheirTable() {
    session.execute("CREATE TABLE java.changing (k int PRIMARY KEY)");
    var claim = session.prepare("INSERT INTO java.changing (k) VALUES (?) IF NOT EXISTS");
    var select = session.prepare("SELECT * FROM java.changing WHERE k = ?");
    assertTrue(session.execute(claim.bind(1)).wasApplied());
    session.execute("ALTER TABLE java.changing ADD v text");
    assertFalse(session.execute(claim.bind(1)).wasApplied());
    var result = session.execute(select.bind(1));
    assertEquals("[k:1, v:NULL]", result.one().getFormattedContents());
    assertTrue(result.getExecutionInfo().getIncomingPayload().get("RequestCharge").getDouble() >= 1);
    assertThrows(InvalidQueryException.class, () -> session.execute("SELECT * FROM java.changing WHERE v = 'x'"));
  }
}
