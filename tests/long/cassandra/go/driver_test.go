package cassandra

import (
	"crypto/tls"
	"errors"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
)

func configure(portVariable, password string) *gocql.ClusterConfig {
	cluster := gocql.NewCluster("127.0.0.1")
	cluster.Port, _ = strconv.Atoi(os.Getenv(portVariable))
	cluster.Authenticator = gocql.PasswordAuthenticator{Username: "localhost", Password: password}
	cluster.Compressor = gocql.SnappyCompressor{}
	cluster.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
	cluster.Timeout, cluster.ConnectTimeout = time.Minute, time.Minute
	return cluster
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, found, wanted any) {
	t.Helper()
	if !reflect.DeepEqual(found, wanted) {
		t.Fatalf("found %v, wanted %v", found, wanted)
	}
}

// open connects over TLS, and runs the statements in the keyspace golang.
func open(t *testing.T, portVariable string, statements ...string) *gocql.Session {
	cluster := configure(portVariable, os.Getenv("CQL_PASSWORD"))
	cluster.SslOpts = &gocql.SslOptions{CaPath: os.Getenv("CQL_CERTIFICATE"), Config: &tls.Config{ServerName: "localhost"}}
	session, err := cluster.CreateSession()
	check(t, err)
	t.Cleanup(session.Close)
	keyspace := "CREATE KEYSPACE IF NOT EXISTS golang WITH replication = {'class': 'SimpleStrategy'}"
	for _, statement := range append([]string{keyspace}, statements...) {
		check(t, session.Query(statement).Exec())
	}
	return session
}

func TestAWrongKeyIsRefused(t *testing.T) {
	_, err := configure("CQL_PORT", "wrong").CreateSession()
	expect(t, err != nil && strings.Contains(err.Error(), "password are incorrect"), true)
}

func TestValuesComeBackThroughAForwardedPort(t *testing.T) {
	type point struct {
		X int    `cql:"x"`
		Y string `cql:"y"`
	}
	type row struct {
		ID     gocql.UUID
		At     time.Time
		Span   gocql.Duration
		Texts  []string
		Points map[int]point
	}
	session := open(t, "CQL_FORWARDED_PORT", "CREATE TYPE golang.point (x int, y text)",
		`CREATE TABLE golang.kinds (id timeuuid PRIMARY KEY, at timestamp, span duration, texts list<text>,
			points map<int, frozen<point>>)`)
	sent := row{gocql.TimeUUID(), time.UnixMilli(1234).UTC(), gocql.Duration{Months: 1, Days: 2, Nanoseconds: 3},
		[]string{strings.Repeat("é", 50000)}, map[int]point{2: {1, "one"}, -2: {0, ""}}}
	check(t, session.Query("INSERT INTO golang.kinds (id, at, span, texts, points) VALUES (?, ?, ?, ?, ?)",
		sent.ID, sent.At, sent.Span, sent.Texts, sent.Points).Exec())
	var found row
	check(t, session.Query("SELECT id, at, span, texts, points FROM golang.kinds WHERE id IN ?", []gocql.UUID{sent.ID}).
		Scan(&found.ID, &found.At, &found.Span, &found.Texts, &found.Points))
	expect(t, found, sent)
}

func TestBatchesPagesAndMetadata(t *testing.T) {
	session := open(t, "CQL_PORT", "CREATE TABLE golang.pages (p int, c int, PRIMARY KEY (p, c))")
	batch := session.NewBatch(gocql.LoggedBatch)
	for c := range 10 {
		batch.Query("INSERT INTO golang.pages (p, c) VALUES (?, ?)", 1, c)
	}
	check(t, session.ExecuteBatch(batch))

	var found []int
	rows := session.Query("SELECT c FROM golang.pages WHERE p = ? AND c > ? ORDER BY c DESC", 1, 4).PageSize(2).Iter()
	for c := 0; rows.Scan(&c); {
		found = append(found, c)
	}
	check(t, rows.Close())
	expect(t, found, []int{9, 8, 7, 6, 5})

	keyspace, err := session.KeyspaceMetadata("golang")
	check(t, err)
	expect(t, keyspace.Tables["pages"].ClusteringColumns[0].Name, "c")
}

func TestConditionsAndErrors(t *testing.T) {
	session := open(t, "CQL_PORT", "CREATE TABLE golang.locks (k int PRIMARY KEY, owner text)")
	for _, owner := range []string{"first", "second"} {
		seen := map[string]any{}
		applied, err := session.Query("INSERT INTO golang.locks (k, owner) VALUES (1, ?) IF NOT EXISTS", owner).MapScanCAS(seen)
		check(t, err)
		expect(t, []any{applied, seen["owner"] == "first"}, []any{owner == "first", owner == "second"})
	}
	var exists *gocql.RequestErrAlreadyExists
	expect(t, errors.As(session.Query("CREATE TABLE golang.locks (k int PRIMARY KEY)").Exec(), &exists), true)
	expect(t, exists.Table, "locks")
}
