import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;

import com.azure.data.tables.TableClient;
import com.azure.data.tables.TableClientBuilder;
import com.azure.data.tables.TableServiceClient;
import com.azure.data.tables.TableServiceClientBuilder;
import com.azure.data.tables.models.ListEntitiesOptions;
import com.azure.data.tables.models.ListTablesOptions;
import com.azure.data.tables.models.TableAccessPolicy;
import com.azure.data.tables.models.TableEntity;
import com.azure.data.tables.models.TableEntityUpdateMode;
import com.azure.data.tables.models.TableServiceCorsRule;
import com.azure.data.tables.models.TableServiceException;
import com.azure.data.tables.models.TableServiceProperties;
import com.azure.data.tables.models.TableSignedIdentifier;
import com.azure.data.tables.models.TableTransactionAction;
import com.azure.data.tables.models.TableTransactionActionType;
import com.azure.data.tables.models.TableTransactionFailedException;
import com.azure.data.tables.sas.TableAccountSasPermission;
import com.azure.data.tables.sas.TableAccountSasResourceType;
import com.azure.data.tables.sas.TableAccountSasService;
import com.azure.data.tables.sas.TableAccountSasSignatureValues;
import com.azure.data.tables.sas.TableSasPermission;
import com.azure.data.tables.sas.TableSasSignatureValues;
import java.time.OffsetDateTime;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

/** The Java SDK against the server that ORRERY_TABLE_CONNECTION names. */
public class TableSdkTest {
    private static final TableServiceClient SERVICE =
        new TableServiceClientBuilder().connectionString(System.getenv("ORRERY_TABLE_CONNECTION")).buildClient();

    private final TableClient table = SERVICE.createTable("java" + UUID.randomUUID().toString().replace("-", ""));

    private static TableEntity entity(String rowKey) {
        return new TableEntity("p", rowKey);
    }

    private static List<String> rowKeys(TableClient client, String filter) {
        var entities = client.listEntities(new ListEntitiesOptions().setFilter(filter), null, null);
        return entities.stream().map(TableEntity::getRowKey).toList();
    }

    private static void assertStatus(int status, ThrowingRunnable request) {
        assertEquals(status, assertThrows(TableServiceException.class, request).getResponse().getStatusCode());
    }

    private TableClient withToken(String token) {
        var builder = new TableClientBuilder().endpoint(SERVICE.getServiceEndpoint());
        return builder.tableName(table.getTableName()).sasToken(token).buildClient();
    }

    @Test
    public void tablesAreCreatedListedAndDeleted() {
        var named = new ListTablesOptions().setFilter("TableName eq '" + table.getTableName() + "'");
        assertStatus(409, table::createTable);
        assertEquals(1, SERVICE.listTables(named, null, null).stream().count());
        table.deleteTable();
        assertEquals(0, SERVICE.listTables(named, null, null).stream().count());
    }

    @Test
    public void everyTypeComesBackAsItWasWritten() {
        Map<String, Object> properties = Map.of(
            "text", "naïve ☃", "whole", 7, "big", Long.MAX_VALUE, "fraction", 5.0, "truth", true,
            "when", OffsetDateTime.parse("2020-01-02T03:04:05.1234567Z"), "guid", UUID.randomUUID());
        var written = new TableEntity("it's", "a, b) é").setProperties(properties);
        table.createEntity(written.addProperty("bytes", new byte[] {0, -1}));
        var read = table.getEntity("it's", "a, b) é");
        properties.forEach((name, value) -> assertEquals(name, value, read.getProperty(name)));
        assertArrayEquals(new byte[] {0, -1}, (byte[]) read.getProperty("bytes"));
    }

    @Test
    public void updatesObeyTheirETag() {
        table.createEntity(entity("r").addProperty("a", 1));
        assertStatus(409, () -> table.createEntity(entity("r")));
        var read = table.getEntity("p", "r").addProperty("b", 2);
        table.updateEntityWithResponse(read, TableEntityUpdateMode.MERGE, true, null, null);
        assertStatus(412, () -> table.updateEntityWithResponse(read, TableEntityUpdateMode.REPLACE, true, null, null));
        assertEquals(List.of("r"), rowKeys(table, "a eq 1 and b eq 2"));
        table.updateEntity(entity("r"), TableEntityUpdateMode.REPLACE);
        assertNull(table.getEntity("p", "r").getProperty("a"));
        table.deleteEntity("p", "r");
        assertStatus(404, () -> table.getEntity("p", "r"));
    }

    @Test
    public void aTransactionAppliesEveryKindOfWrite() {
        List.of("merged", "replaced", "deleted").forEach(key -> table.createEntity(entity(key).addProperty("a", 1)));
        var result = table.submitTransaction(List.of(
            new TableTransactionAction(TableTransactionActionType.CREATE, entity("created")),
            new TableTransactionAction(TableTransactionActionType.UPDATE_MERGE, entity("merged").addProperty("b", 2)),
            new TableTransactionAction(TableTransactionActionType.UPDATE_REPLACE, entity("replaced").addProperty("b", 2)),
            new TableTransactionAction(TableTransactionActionType.UPSERT_MERGE, entity("upserted")),
            new TableTransactionAction(TableTransactionActionType.DELETE, entity("deleted"))));
        assertEquals(5, result.getTransactionActionResponses().size());
        result.getTransactionActionResponses().forEach(response -> assertEquals(204, response.getStatusCode()));
        assertEquals(List.of("created", "merged", "replaced", "upserted"), rowKeys(table, null));
        assertEquals(List.of("merged"), rowKeys(table, "a eq 1 and b eq 2"));
    }

    @Test
    public void aFailedTransactionNamesTheOperationAndChangesNothing() {
        table.createEntity(entity("taken"));
        var failure = assertThrows(TableTransactionFailedException.class, () -> table.submitTransaction(List.of(
            new TableTransactionAction(TableTransactionActionType.CREATE, entity("new")),
            new TableTransactionAction(TableTransactionActionType.CREATE, entity("taken")))));
        assertEquals(Integer.valueOf(1), failure.getFailedTransactionActionIndex());
        assertEquals(List.of("taken"), rowKeys(table, null));
    }

    @Test
    public void pagesFollowKeyOrder() {
        List.of("e", "d", "c", "b", "a").forEach(key -> table.createEntity(entity(key)));
        var pages = table.listEntities(new ListEntitiesOptions().setTop(2), null, null).streamByPage();
        var keys = pages.map(page -> page.getValue().stream().map(TableEntity::getRowKey).toList()).toList();
        assertEquals(List.of(List.of("a", "b"), List.of("c", "d"), List.of("e")), keys);
    }

    @Test
    public void sharedAccessSignaturesGrantWhatTheySay() {
        var expiry = OffsetDateTime.now().plusHours(1);
        var limited = withToken(table.generateSas(new TableSasSignatureValues(expiry, TableSasPermission.parse("ra"))));
        limited.createEntity(entity("r"));
        assertStatus(403, () -> limited.deleteEntity("p", "r"));
        var reader = withToken(SERVICE.generateAccountSas(new TableAccountSasSignatureValues(expiry,
            TableAccountSasPermission.parse("r"), TableAccountSasService.parse("t"), TableAccountSasResourceType.parse("o"))));
        assertEquals(List.of("r"), rowKeys(reader, null));
    }

    @Test
    public void accessPoliciesAndServicePropertiesReadBack() {
        var expiry = OffsetDateTime.parse("2100-01-01T00:00:00Z");
        var policy = new TableAccessPolicy().setExpiresOn(expiry).setPermissions("r");
        table.setAccessPolicies(List.of(new TableSignedIdentifier("readers").setAccessPolicy(policy)));
        assertEquals(expiry, table.getAccessPolicies().getIdentifiers().get(0).getAccessPolicy().getExpiresOn());
        var rule = new TableServiceCorsRule().setAllowedOrigins("*").setAllowedMethods("GET").setMaxAgeInSeconds(9);
        SERVICE.setProperties(new TableServiceProperties().setCorsRules(List.of(rule.setAllowedHeaders("*").setExposedHeaders("*"))));
        assertEquals(9, SERVICE.getProperties().getCorsRules().get(0).getMaxAgeInSeconds());
    }
}
