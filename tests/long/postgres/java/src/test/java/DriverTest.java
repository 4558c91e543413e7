import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import java.io.StringReader;
import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.junit.*;
import org.postgresql.PGConnection;

public class DriverTest {
  private Connection db;

  @Before
  public void connect() throws Exception {
    db = DriverManager.getConnection(System.getenv("JDBC_URL"), "citus", System.getenv("JDBC_PASSWORD"));
    run("DROP TABLE IF EXISTS t");
    run("CREATE TABLE t (id bigint PRIMARY KEY, name varchar(9) NOT NULL DEFAULT 'x', cost numeric(6, 2), "
        + "at timestamptz, day date, data bytea, tag uuid, more jsonb, ok boolean, share float8)");
  }

  @After
  public void close() throws Exception {
    db.close();
  }

  private void run(String sql) throws SQLException {
    db.createStatement().execute(sql);
  }

  private static List<String> column(ResultSet rows, String name) throws SQLException {
    List<String> values = new ArrayList<>();
    while (rows.next()) {
      values.add(rows.getString(name));
    }
    return values;
  }

  /** From its fifth run on, the driver prepares a statement on the server and uses binary values. */
  @Test
  public void valuesComeBack() throws Exception {
    OffsetDateTime at = OffsetDateTime.parse("2020-01-02T03:04:05.000006Z");
    List<Object> values = List.of("Łódź", new BigDecimal("-12.50"), at, LocalDate.of(1969, 12, 31));
    UUID tag = UUID.randomUUID();
    PreparedStatement insert = db.prepareStatement("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?::jsonb, ?, ?)");
    PreparedStatement select = db.prepareStatement("SELECT * FROM t WHERE id = ?");
    for (int id = 0; id < 8; id++) {
      Object[] all = {id, values.get(0), values.get(1), at, values.get(3), new byte[] {0, -1}, tag, "{\"a\":1}", true, 0.1};
      for (int place = 0; place < all.length; place++) {
        insert.setObject(place + 1, all[place]);
      }
      assertEquals(1, insert.executeUpdate());
      select.setInt(1, id);
      ResultSet row = select.executeQuery();
      row.next();
      assertEquals(values, List.of(row.getString(2), row.getBigDecimal(3), row.getObject(4, OffsetDateTime.class),
          row.getObject(5, LocalDate.class)));
      assertArrayEquals(new byte[] {0, -1}, row.getBytes(6));
      assertEquals(List.of(tag, "{\"a\": 1}", true, 0.1),
          List.of(row.getObject(7), row.getObject(8).toString(), row.getObject(9), row.getObject(10)));
    }
  }

  @Test
  public void batchesSavepointsAndFetchSize() throws Exception {
    db.setAutoCommit(false);
    assertEquals(Connection.TRANSACTION_READ_COMMITTED, db.getTransactionIsolation());
    PreparedStatement insert = db.prepareStatement("INSERT INTO t (id) VALUES (?)");
    for (int id = 0; id < 1000; id++) {
      insert.setLong(1, id);
      insert.addBatch();
    }
    assertEquals(1000, Arrays.stream(insert.executeBatch()).sum());
    Savepoint point = db.setSavepoint();
    assertEquals("23505", assertThrows(SQLException.class, () -> run("INSERT INTO t VALUES (1)")).getSQLState());
    db.rollback(point);
    Statement select = db.createStatement();
    select.setFetchSize(64);
    assertEquals(1000, column(select.executeQuery("SELECT id FROM t"), "id").size());
    db.commit();
  }

  @Test
  public void copyKeysAndTimeout() throws Exception {
    assertEquals(2, db.unwrap(PGConnection.class).getCopyAPI().copyIn("COPY t (id) FROM STDIN", new StringReader("1\n2\n")));
    Statement statement = db.createStatement();
    statement.executeUpdate("INSERT INTO t (id) VALUES (3)", Statement.RETURN_GENERATED_KEYS);
    assertEquals(List.of("x"), column(statement.getGeneratedKeys(), "name"));
    statement.setQueryTimeout(1);
    String forever = "SELECT count(*) FROM generate_series(1, 9000000000000)";
    assertEquals("57014", assertThrows(SQLException.class, () -> statement.execute(forever)).getSQLState());
  }

  @Test
  public void metadata() throws Exception {
    DatabaseMetaData about = db.getMetaData();
    assertEquals(15, about.getDatabaseMajorVersion());
    assertEquals(List.of("t"), column(about.getTables(null, "public", "t", new String[] {"TABLE"}), "TABLE_NAME"));
    assertEquals(List.of("int8", "varchar", "numeric", "timestamptz", "date", "bytea", "uuid", "jsonb", "bool", "float8"),
        column(about.getColumns(null, null, "t", "%"), "TYPE_NAME"));
    assertEquals(List.of("id"), column(about.getPrimaryKeys(null, "public", "t"), "COLUMN_NAME"));
    assertEquals(List.of("public"), column(about.getSchemas(null, "pub%"), "TABLE_SCHEM"));
  }
}
