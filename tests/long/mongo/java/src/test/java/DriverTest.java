import static com.mongodb.client.model.Filters.eq;
import static com.mongodb.client.model.Filters.gte;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import com.mongodb.MongoWriteException;
import com.mongodb.client.MongoClients;
import com.mongodb.client.model.IndexOptions;
import com.mongodb.client.model.Indexes;
import com.mongodb.client.model.Updates;
import java.util.ArrayList;
import java.util.stream.IntStream;
import org.bson.Document;
import org.junit.Test;

public class DriverTest {
  @Test
  public void writesReadsTransactsAndWatches() {
    try (var client = MongoClients.create(System.getenv("ORRERY_MONGO_URI") + "&compressors=zlib")) {
      var items = client.getDatabase("java").getCollection("items");
      items.createIndex(Indexes.ascending("n"), new IndexOptions().unique(true));
      items.insertMany(IntStream.range(0, 250).mapToObj(n -> new Document("n", n)).toList());
      assertEquals(240, items.find(gte("n", 10)).into(new ArrayList<>()).size());
      var duplicate = assertThrows(MongoWriteException.class, () -> items.insertOne(new Document("n", 1)));
      assertEquals(11000, duplicate.getCode());

      try (var changes = items.watch().cursor(); var session = client.startSession()) {
        session.withTransaction(() -> items.updateOne(session, eq("n", 1), Updates.set("n", -1)));
        assertEquals(-1, changes.next().getUpdateDescription().getUpdatedFields().getInt32("n").getValue());
      }
      assertEquals(250, items.estimatedDocumentCount());
    }
  }
}
