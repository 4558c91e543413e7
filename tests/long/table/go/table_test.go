// The Go SDK against the server that ORRERY_TABLE_CONNECTION names.
package table

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"math"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/to"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
)

type properties = map[string]any

var connection = os.Getenv("ORRERY_TABLE_CONNECTION")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func statusOf(_ any, err error) int {
	var refusal *azcore.ResponseError
	if errors.As(err, &refusal) {
		return refusal.StatusCode
	}
	return 0
}

func setting(name string) string {
	return regexp.MustCompile(name + "=([^;]*)").FindStringSubmatch(connection)[1]
}

func service() *aztables.ServiceClient {
	return must(aztables.NewServiceClientFromConnectionString(connection, nil))
}

func newTable(t *testing.T) (*aztables.Client, string) {
	name := "go" + rand.Text()
	must(service().CreateTable(t.Context(), name, nil))
	return service().NewClient(name), name
}

func entity(rowKey string, values properties) []byte {
	return must(json.Marshal(aztables.EDMEntity{Entity: aztables.Entity{PartitionKey: "p", RowKey: rowKey}, Properties: values}))
}

func decode(text []byte) (read aztables.EDMEntity) {
	must(0, json.Unmarshal(text, &read))
	return read
}

// The row keys of each page, as "a b|c".
func pages(t *testing.T, table *aztables.Client, options *aztables.ListEntitiesOptions) string {
	var all []string
	for pager := table.NewListEntitiesPager(options); pager.More(); {
		var keys []string
		for _, text := range must(pager.NextPage(t.Context())).Entities {
			keys = append(keys, decode(text).RowKey)
		}
		all = append(all, strings.Join(keys, " "))
	}
	return strings.Join(all, "|")
}

func where(filter string) *aztables.ListEntitiesOptions {
	return &aztables.ListEntitiesOptions{Filter: &filter}
}

func TestTablesAreCreatedListedAndDeleted(t *testing.T) {
	table, name := newTable(t)
	count := func() int {
		pager := service().NewListTablesPager(&aztables.ListTablesOptions{Filter: to.Ptr("TableName eq '" + name + "'")})
		return len(must(pager.NextPage(t.Context())).Tables)
	}
	equal(t, statusOf(table.CreateTable(t.Context(), nil)), 409)
	equal(t, count(), 1)
	must(table.Delete(t.Context(), nil))
	equal(t, count(), 0)
}

func TestEveryTypeComesBackAsItWasWritten(t *testing.T) {
	table, _ := newTable(t)
	values := properties{
		"text": "naïve ☃", "whole": int32(7), "fraction": 1.5, "truth": true,
		"big":   aztables.EDMInt64(math.MaxInt64),
		"when":  aztables.EDMDateTime(time.Date(2020, 1, 2, 3, 4, 5, 123456700, time.UTC)),
		"guid":  aztables.EDMGUID("c9da6455-213d-42c9-9a79-3e9149a57833"),
		"bytes": aztables.EDMBinary{0, 255},
	}
	must(table.AddEntity(t.Context(), entity("a, b) é", values), nil))
	equal(t, decode(must(table.GetEntity(t.Context(), "p", "a, b) é", nil)).Value).Properties, values)
}

func TestUpdatesObeyTheirETag(t *testing.T) {
	table, _ := newTable(t)
	first := must(table.AddEntity(t.Context(), entity("r", properties{"a": 1}), nil)).ETag
	equal(t, statusOf(table.AddEntity(t.Context(), entity("r", nil), nil)), 409)
	merge := &aztables.UpdateEntityOptions{IfMatch: &first, UpdateMode: aztables.UpdateModeMerge}
	must(table.UpdateEntity(t.Context(), entity("r", properties{"b": 2}), merge))
	equal(t, statusOf(table.UpdateEntity(t.Context(), entity("r", nil), merge)), 412)
	equal(t, pages(t, table, where("a eq 1 and b eq 2")), "r")
	must(table.UpsertEntity(t.Context(), entity("r", nil), &aztables.UpsertEntityOptions{UpdateMode: aztables.UpdateModeReplace}))
	equal(t, pages(t, table, where("a eq 1")), "")
	must(table.DeleteEntity(t.Context(), "p", "r", nil))
	equal(t, statusOf(table.GetEntity(t.Context(), "p", "r", nil)), 404)
}

func TestATransactionAppliesEveryKindOfWrite(t *testing.T) {
	table, _ := newTable(t)
	for _, key := range []string{"merged", "replaced", "deleted"} {
		must(table.AddEntity(t.Context(), entity(key, properties{"a": 1}), nil))
	}
	must(table.SubmitTransaction(t.Context(), []aztables.TransactionAction{
		{ActionType: aztables.TransactionTypeAdd, Entity: entity("created", nil)},
		{ActionType: aztables.TransactionTypeUpdateMerge, Entity: entity("merged", properties{"b": 2})},
		{ActionType: aztables.TransactionTypeUpdateReplace, Entity: entity("replaced", properties{"b": 2})},
		{ActionType: aztables.TransactionTypeInsertMerge, Entity: entity("upserted", nil)},
		{ActionType: aztables.TransactionTypeDelete, Entity: entity("deleted", nil)},
	}, nil))
	equal(t, pages(t, table, nil), "created merged replaced upserted")
	equal(t, pages(t, table, where("a eq 1 and b eq 2")), "merged")
}

func TestAFailedTransactionChangesNothing(t *testing.T) {
	table, _ := newTable(t)
	must(table.AddEntity(t.Context(), entity("taken", nil), nil))
	_, err := table.SubmitTransaction(t.Context(), []aztables.TransactionAction{
		{ActionType: aztables.TransactionTypeAdd, Entity: entity("new", nil)},
		{ActionType: aztables.TransactionTypeAdd, Entity: entity("taken", nil)},
	}, nil)
	equal(t, err != nil && strings.Contains(err.Error(), "EntityAlreadyExists"), true)
	equal(t, pages(t, table, nil), "taken")
}

func TestPagesFollowKeyOrder(t *testing.T) {
	table, _ := newTable(t)
	for _, key := range []string{"e", "d", "c", "b", "a"} {
		must(table.AddEntity(t.Context(), entity(key, nil), nil))
	}
	equal(t, pages(t, table, &aztables.ListEntitiesOptions{Top: to.Ptr[int32](2)}), "a b|c d|e")
}

func TestASharedAccessSignatureGrantsWhatItSays(t *testing.T) {
	_, name := newTable(t)
	key := must(aztables.NewSharedKeyCredential(setting("AccountName"), setting("AccountKey")))
	token := must(aztables.SASSignatureValues{TableName: name, Permissions: "ra", ExpiryTime: time.Now().UTC().Add(time.Hour)}.Sign(key))
	limited := must(aztables.NewClientWithNoCredential(strings.TrimSuffix(setting("TableEndpoint"), "/")+"/"+name+"?"+token, nil))
	must(limited.AddEntity(t.Context(), entity("r", nil), nil))
	equal(t, statusOf(limited.DeleteEntity(t.Context(), "p", "r", nil)), 403)
	equal(t, pages(t, limited, nil), "r")
}

func TestAccessPoliciesReadBack(t *testing.T) {
	table, _ := newTable(t)
	start, expiry := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	policy := &aztables.AccessPolicy{Start: &start, Expiry: &expiry, Permission: to.Ptr("r")}
	policies := []*aztables.SignedIdentifier{{ID: to.Ptr("readers"), AccessPolicy: policy}}
	must(table.SetAccessPolicy(t.Context(), &aztables.SetAccessPolicyOptions{TableACL: policies}))
	equal(t, must(table.GetAccessPolicy(t.Context(), nil)).SignedIdentifiers, policies)
}
