import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.azure.cosmos.*;
import com.azure.cosmos.models.*;
import com.fasterxml.jackson.databind.JsonNode;
import java.net.URI;
import java.net.http.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.*;
import org.junit.jupiter.api.*;
import org.junit.jupiter.api.function.Executable;
import reactor.core.publisher.Flux;

/** The same tests in the SDK's default connection mode, which is Direct, and in Gateway mode. */
class SqlSdkTest {
    @Nested
    class DirectMode extends Cases {
        @Test
        void itemsTravelOverTheBinaryProtocol() {
            var read = loaded.readItem("i1", new PartitionKey("p1"), Row.class);
            assertTrue(read.getDiagnostics().toString().contains("rntbd://"));
        }

        @Test
        void manyReadsOnOneConnectionEachGetTheirOwnItem() {
            var oneConnection = DirectConnectionConfig.getDefaultConfig().setMaxConnectionsPerEndpoint(1);
            try (var async = builder().directMode(oneConnection).buildAsyncClient()) {
                var container = async.getDatabase(database.getId()).getContainer("loaded");
                var wanted = IntStream.range(0, 20 * ROWS).mapToObj(n -> Row.of(n % ROWS)).toList();
                var read = Flux.fromIterable(wanted)
                        .flatMapSequential(row -> container.readItem(row.id, new PartitionKey(row.pk), Row.class), 24)
                        .collectList()
                        .block();
                assertEquals(wanted.stream().map(row -> row.n).toList(), read.stream().map(reply -> reply.getItem().n).toList());
                // The SDK asks again for a reply that it has lost.
                assertEquals(0, read.stream().mapToInt(reply -> reply.getDiagnostics().getDiagnosticsContext().getRetryCount()).sum());
            }
        }
    }

    @Nested
    class GatewayMode extends Cases {
        @Override
        CosmosClientBuilder builder() {
            return super.builder().gatewayMode();
        }
    }

    public static class Row {
        public String id, pk, team;
        public int n;

        static Row of(int n) {
            var row = new Row();
            row.id = "i" + n;
            row.pk = "p" + n % 17;
            row.team = "t" + n % 4;
            row.n = n;
            return row;
        }
    }

    /** Reads a query by its continuation tokens, as the pages of a web site do. */
    static class Pager {
        final CosmosContainer container;
        final String text;
        final List<Integer> rows = new ArrayList<>();
        String token;

        Pager(CosmosContainer container, String text) {
            this.container = container;
            this.text = text;
        }

        void next() {
            var pages = container.queryItems(text, new CosmosQueryRequestOptions(), Integer.class);
            var page = pages.iterableByPage(token, 7).iterator().next();
            rows.addAll(page.getResults());
            token = page.getContinuationToken();
        }

        List<Integer> rest() {
            while (token != null) next();
            return rows;
        }
    }

    @TestInstance(TestInstance.Lifecycle.PER_CLASS)
    @Timeout(60)
    abstract static class Cases {
        static final int ROWS = 120;
        CosmosClient client;
        CosmosDatabase database;
        CosmosContainer loaded;

        CosmosClientBuilder builder() {
            return new CosmosClientBuilder()
                    .endpoint(System.getenv("ORRERY_SQL_URL"))
                    .key(System.getenv("ORRERY_KEY"))
                    .contentResponseOnWriteEnabled(true);
        }

        @BeforeAll
        void connect() {
            assertEquals("true", System.getenv("COSMOS_DISABLE_IMDS_ACCESS"));
            client = builder().buildClient();
            database = client.getDatabase(client.createDatabase(getClass().getSimpleName()).getProperties().getId());
            loaded = container("loaded", "/pk", 24_000);
            load(loaded, 0, ROWS);
            assertEquals(4, loaded.getFeedRanges().size());
        }

        @AfterAll
        void close() {
            database.delete();
            client.close();
        }

        CosmosContainer container(String id, String path, int throughput) {
            database.createContainer(id, path, ThroughputProperties.createManualThroughput(throughput));
            return database.getContainer(id);
        }

        static void load(CosmosContainer container, int from, int to) {
            var creations = IntStream.range(from, to)
                    .mapToObj(Row::of)
                    .map(row -> CosmosBulkOperations.getCreateItemOperation(row, new PartitionKey(row.pk)))
                    .toList();
            var statuses = new ArrayList<Integer>();
            container.executeBulkOperations(creations).forEach(done -> statuses.add(done.getResponse().getStatusCode()));
            assertEquals(Collections.nCopies(to - from, 201), statuses);
        }

        static void assertRefused(int status, Executable request) {
            assertEquals(status, assertThrows(CosmosException.class, request).getStatusCode());
        }

        List<String> query(String text) {
            var pages = loaded.queryItems(text, new CosmosQueryRequestOptions(), JsonNode.class).iterableByPage(7);
            var rows = new ArrayList<String>();
            pages.forEach(page -> page.getResults().forEach(row -> rows.add(row.toString())));
            return rows;
        }

        @Test
        void items() {
            var container = container("items é", "/pk", 400);
            var row = Row.of(1);
            row.id = "é 1";
            var key = new PartitionKey(row.pk);
            var etag = container.createItem(row).getETag();
            assertRefused(409, () -> container.createItem(row));
            var patch = CosmosPatchOperations.create().increment("/n", 2);
            assertEquals(3, container.patchItem(row.id, key, patch, Row.class).getItem().n);
            assertRefused(412, () -> container.replaceItem(row, row.id, key, new CosmosItemRequestOptions().setIfMatchETag(etag)));
            assertEquals(200, container.upsertItem(row).getStatusCode());
            assertEquals(1, container.readItem(row.id, key, Row.class).getItem().n);
            container.deleteItem(row.id, key, null);
            assertRefused(404, () -> container.readItem(row.id, key, Row.class));
            container.createItem(row);
            container.deleteAllItemsByPartitionKey(key, new CosmosItemRequestOptions());
            assertRefused(404, () -> container.readItem(row.id, key, Row.class));
            row.team = "x".repeat(2_200_000);
            assertRefused(413, () -> container.createItem(row));
        }

        @Test
        void databasesUsersAndTokens() {
            assertEquals(database.getId(), database.read().getProperties().getId());
            assertTrue(client.readAllDatabases().stream().anyMatch(one -> one.getId().equals(database.getId())));
            assertTrue(database.readAllContainers().stream().anyMatch(one -> one.getId().equals("loaded")));
            database.createUser(new CosmosUserProperties().setId("reader"));
            CosmosPermissionProperties permission;
            try (var async = builder().buildAsyncClient()) {
                var user = async.getDatabase(database.getId()).getUser("reader");
                var wanted = new CosmosPermissionProperties().setId("p").setContainerName("loaded");
                user.createPermission(wanted.setPermissionMode(PermissionMode.READ), null).block();
                permission = user.getPermission("p").read(null).block().getProperties();
            }
            try (var limited = builder().resourceToken(permission.getToken()).buildClient()) {
                var container = limited.getDatabase(database.getId()).getContainer("loaded");
                assertEquals(1, container.readItem("i1", new PartitionKey("p1"), Row.class).getItem().n);
                assertRefused(403, () -> container.upsertItem(Row.of(1)));
            }
        }

        @Test
        void aContainerThatIsMadeAgain() {
            var container = container("again", "/pk", 400);
            container.createItem(Row.of(1));
            container.delete();
            container("again", "/pk", 12_000).createItem(Row.of(1));
            assertEquals(1, container.readItem("i1", new PartitionKey("p1"), Row.class).getItem().n);
        }

        @Test
        void queriesOverSeveralRanges() {
            var descending = IntStream.range(0, ROWS).mapToObj(n -> String.valueOf(ROWS - 1 - n)).toList();
            assertEquals(descending, query("SELECT VALUE c.n FROM c ORDER BY c.n DESC"));
            assertEquals(List.of("{\"n\":15}", "{\"n\":16}"), query("SELECT c.n FROM c WHERE c.n > 9 ORDER BY c.n OFFSET 5 LIMIT 2"));
            assertEquals(List.of("1", "2", "18"), query("SELECT TOP 3 VALUE c.n FROM c WHERE c.pk IN ('p1', 'p2') ORDER BY c.n"));
            assertEquals(List.of("\"t0\"", "\"t1\"", "\"t2\"", "\"t3\""), query("SELECT DISTINCT VALUE c.team FROM c ORDER BY c.team"));
            assertEquals(List.of("0", "1", "2", "3"), query("SELECT DISTINCT VALUE c.n % 4 FROM c").stream().sorted().toList());
            assertEquals(List.of("4"), query("SELECT VALUE COUNT(1) FROM (SELECT DISTINCT VALUE c.team FROM c)"));
            assertEquals(List.of("59.5"), query("SELECT VALUE AVG(c.n) FROM c"));
            assertEquals(List.of("0"), query("SELECT VALUE COUNT(1) FROM c WHERE false"));
            assertEquals(List.of("{\"low\":0,\"size\":120}"), query("SELECT MIN(c.n) AS low, COUNT(1) AS size FROM c"));
            var teams = IntStream.range(0, 4).mapToObj(t -> "{\"team\":\"t" + t + "\",\"most\":" + (116 + t) + "}").toList();
            assertEquals(teams, query("SELECT c.team, MAX(c.n) AS most FROM c GROUP BY c.team").stream().sorted().toList());
            assertRefused(400, () -> query("SELECT FROM c"));
            var some = Stream.of(1, 2, 18, 99).map(n -> new CosmosItemIdentity(new PartitionKey("p" + n % 17), "i" + n)).toList();
            assertEquals(4, loaded.readMany(some, Row.class).getResults().size());
        }

        @Test
        void anOrderWithTiesResumesFromEachToken() {
            for (var direction : List.of("ASC", "DESC")) {
                var seen = new ArrayList<Integer>();
                String token = null;
                do {
                    var rows = loaded.queryItems("SELECT * FROM c ORDER BY c.team " + direction, null, Row.class);
                    var page = rows.iterableByPage(token, 11).iterator().next();
                    page.getResults().forEach(row -> seen.add(row.n));
                    token = page.getContinuationToken();
                } while (token != null);
                assertEquals(IntStream.range(0, ROWS).boxed().toList(), seen.stream().sorted().toList());
            }
        }

        @Test
        void batchAndProcedure() {
            var container = container("batch", "/pk", 400);
            var key = new PartitionKey("p1");
            var batch = CosmosBatch.createCosmosBatch(key);
            batch.createItemOperation(Row.of(1));
            batch.patchItemOperation("i1", CosmosPatchOperations.create().set("/n", 5));
            assertEquals(5, container.executeCosmosBatch(batch).getResults().get(1).getItem(Row.class).n);
            var failing = CosmosBatch.createCosmosBatch(key);
            failing.createItemOperation(Row.of(18));
            failing.createItemOperation(Row.of(1));
            var results = container.executeCosmosBatch(failing).getResults();
            assertEquals(List.of(424, 409), results.stream().map(CosmosBatchOperationResult::getStatusCode).toList());

            var body = "function (step) { __.readDocuments(__.getSelfLink(), (e, all) => __.response.setBody(all.length + step)); }";
            container.getScripts().createStoredProcedure(new CosmosStoredProcedureProperties("count", body));
            var options = new CosmosStoredProcedureRequestOptions().setPartitionKey(key);
            assertEquals("11", container.getScripts().getStoredProcedure("count").execute(List.of(10), options).getResponseAsString());
        }

        @Test
        void retriesFinishAJobThatIsThrottled() {
            var container = container("throttled", "/pk", 400);
            load(container, 0, 200);
            IntStream.range(200, 350).mapToObj(Row::of).forEach(container::createItem);
            var count = container.queryItems("SELECT VALUE COUNT(1) FROM c", new CosmosQueryRequestOptions(), Integer.class);
            assertEquals(List.of(350), count.stream().toList());
        }

        void split(String container) throws Exception {
            var path = "_explorer/api/split?database=" + database.getId() + "&container=" + container;
            var request = HttpRequest.newBuilder(URI.create(System.getenv("ORRERY_SQL_URL") + path))
                    .header("Authorization", "Bearer " + System.getenv("ORRERY_KEY"))
                    .POST(HttpRequest.BodyPublishers.noBody());
            assertEquals(200, HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.discarding()).statusCode());
        }

        @Test
        @Timeout(300)
        void tenSplitsUnderWritesPagedQueriesAndAChangeFeedProcessor() throws Exception {
            var monitored = container("monitored", "/pk", 12_000);
            container("leases", "/id", 400);
            load(monitored, 0, ROWS);
            var seen = new LinkedBlockingQueue<Integer>();
            try (var async = builder().buildAsyncClient()) {
                var options = new ChangeFeedProcessorOptions().setStartFromBeginning(true).setFeedPollDelay(Duration.ofMillis(100));
                var processor = new ChangeFeedProcessorBuilder()
                        .hostName("test")
                        .feedContainer(async.getDatabase(database.getId()).getContainer("monitored"))
                        .leaseContainer(async.getDatabase(database.getId()).getContainer("leases"))
                        .options(options.setLeaseAcquireInterval(Duration.ofSeconds(1)))
                        .handleLatestVersionChanges(changes -> changes.forEach(change -> seen.add(change.getCurrent().get("n").asInt())))
                        .buildChangeFeedProcessor();
                processor.start().block();
                var text = "SELECT VALUE c.n FROM c WHERE c.n < " + ROWS;
                var plain = monitored.queryItems(text, new CosmosQueryRequestOptions(), Integer.class).iterableByPage(7).iterator();
                var unsorted = new ArrayList<Integer>();
                var sorted = new Pager(monitored, text + " ORDER BY c.n");
                var byToken = List.of(new Pager(monitored, text), new Pager(monitored, text.replace("c.n <", "ABS(c.n) <")));
                int written = ROWS;
                for (int splits = 0; splits < 10; splits++, written += 10) {
                    var rows = IntStream.range(written, written + 10).mapToObj(Row::of);
                    var writing = CompletableFuture.runAsync(() -> rows.forEach(monitored::createItem));
                    split("monitored");
                    unsorted.addAll(plain.next().getResults());
                    sorted.next();
                    byToken.forEach(Pager::next);
                    writing.get();
                }
                var seeded = IntStream.range(0, ROWS).boxed().toList();
                plain.forEachRemaining(page -> unsorted.addAll(page.getResults()));
                assertEquals(seeded, unsorted.stream().sorted().toList());
                assertEquals(seeded, sorted.rest());
                byToken.forEach(pager -> assertEquals(seeded, pager.rest().stream().sorted().toList()));
                var delivered = new ArrayList<Integer>();
                while (delivered.size() < written) delivered.add(seen.take());
                processor.stop().block();
                seen.drainTo(delivered);
                assertEquals(IntStream.range(0, written).boxed().toList(), delivered.stream().sorted().toList());
            }
        }
    }
}
