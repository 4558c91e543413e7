import static org.junit.jupiter.api.Assertions.assertEquals;

import com.azure.cosmos.*;
import com.azure.cosmos.models.*;
import com.fasterxml.jackson.databind.JsonNode;
import java.net.URI;
import java.net.http.*;
import java.util.*;
import org.junit.jupiter.api.*;

/** The same tests in the SDK's default connection mode, which is Direct, and in Gateway mode. */
class RegionsTest {
    static final String URL = System.getenv("ORRERY_SQL_URL"), KEY = System.getenv("ORRERY_KEY");
    static final String WEST = "West US", NORTH = "North Europe", EAST = "East Asia";

    @Nested
    class DirectMode extends Cases {}

    @Nested
    class GatewayMode extends Cases {
        @Override
        CosmosClientBuilder builder() {
            return super.builder().gatewayMode();
        }
    }

    /** The body's single quotes stand for double ones. */
    static void manage(String method, String path, String body) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(URL + "_explorer/api/regions" + path.replace(" ", "")))
                .header("Authorization", "Bearer " + KEY)
                .method(method, HttpRequest.BodyPublishers.ofString(body.replace('\'', '"')));
        var reply = HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.ofString());
        assertEquals(200, reply.statusCode(), reply.body());
    }

    static void setState(String state, String... regions) throws Exception {
        for (var region : regions) manage("PATCH", "/" + region, "{'state': '" + state + "'}");
    }

    static void write(CosmosContainer container, int value) {
        container.upsertItem(Map.of("id", "x", "v", value));
    }

    static int read(CosmosContainer container) {
        return container.readItem("x", new PartitionKey("x"), JsonNode.class).getItem().get("v").asInt();
    }

    @Timeout(90)
    abstract static class Cases {
        final List<CosmosClient> clients = new ArrayList<>();
        final String name = UUID.randomUUID().toString();

        CosmosClientBuilder builder() {
            return new CosmosClientBuilder().endpoint(URL).key(KEY);
        }

        /** The test's container, as a new client that prefers these regions sees it. */
        CosmosContainer open(String... regions) {
            var client = builder().preferredRegions(List.of(regions)).buildClient();
            clients.add(client);
            client.createDatabaseIfNotExists(name);
            client.getDatabase(name).createContainerIfNotExists("items", "/id");
            return client.getDatabase(name).getContainer("items");
        }

        @BeforeEach
        void reset() throws Exception {
            assertEquals("true", System.getenv("COSMOS_DISABLE_IMDS_ACCESS"));
            var regions = String.join("', '", WEST, NORTH, EAST);
            manage("PATCH", "", "{'regions': ['" + regions + "'], 'multiRegionWrites': false, 'consistency': 'session'}");
            setState("online", NORTH, EAST);
        }

        @AfterEach
        void close() {
            clients.forEach(CosmosClient::close);
        }

        @Test
        void itReadsInItsPreferredRegionAndKeepsItsSession() throws Exception {
            var writer = open(NORTH, WEST);
            write(writer, 1);
            setState("paused", NORTH);
            write(writer, 2);
            assertEquals(2, read(writer));
            assertEquals(1, read(open(NORTH)));
        }

        @Test
        void itFollowsAFailoverAndAnOutage() throws Exception {
            var container = open(WEST, NORTH, EAST);
            write(container, 1);
            manage("POST", "/" + NORTH + "/failover", "");
            write(container, 2);
            setState("offline", WEST, NORTH);
            assertEquals(2, read(container));
            write(container, 3);
        }

        @Test
        void itReadsAtEveryLevel() throws Exception {
            var levels = List.of("strong", "bounded-staleness", "consistent-prefix", "eventual");
            for (var level : levels) {
                manage("PATCH", "", "{'consistency': '" + level + "'}");
                var container = open(NORTH);
                write(container, levels.indexOf(level));
                assertEquals(levels.indexOf(level), read(container));
                var found = container.queryItems("SELECT * FROM c", new CosmosQueryRequestOptions(), JsonNode.class);
                assertEquals(1, found.stream().count());
            }
        }

        @Test
        void itWritesInItsOwnRegion() throws Exception {
            manage("PATCH", "", "{'multiRegionWrites': true}");
            CosmosContainer west = open(WEST), north = open(NORTH);
            setState("paused", WEST, NORTH);
            write(west, 1);
            write(north, 2);
            assertEquals(List.of(1, 2), List.of(read(west), read(north)));
            setState("online", WEST, NORTH);
            assertEquals(2, read(west));
        }
    }
}
