// Package redisclients tests redisstore with the kinds of client that only recent
// versions of go-redis have. The root module requires an older one.
package redisclients

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/redisstore"
)

var send = &idem.Method[int, int]{Service: "Mail", Name: "Send", Dedupe: idem.Dedupe{Mode: idem.ModeLease}}

func TestAMultiDBClientIsRefused(t *testing.T) {
	db := testdb.New(t, testdb.Redis)
	client, err := redis.NewMultiDBClient(t.Context(), &redis.MultiDBOptions{Clients: []redis.MultiDBClientConfig{
		{Options: &redis.Options{Addr: db.Addr}, Weight: 1}, {Options: &redis.Options{Addr: db.Addr, DB: 1}, Weight: 0.5},
	}})
	testdb.Check(t, err)
	defer func() { _ = client.Close() }()
	store := redisstore.New(client)
	_, serverErr := idem.NewServer(store, idem.Unscoped, []idem.Handler{send.Handler(nil)})
	_, getErr := store.Get(t.Context(), idem.RecordID{Key: "k"})
	for _, err := range []error{serverErr, getErr} {
		if err == nil || !strings.Contains(err.Error(), "use a redis.Client") {
			t.Errorf("got %v; want a refusal with the remedy", err)
		}
	}
}

// callTwiceAndScan returns how many records a scan finds after a call and its duplicate.
func callTwiceAndScan(t *testing.T, client redis.UniversalClient, prefix string) (found int, _ error) {
	pipeliner, err := client.AutoPipeline()
	testdb.Check(t, err)
	store, runs := redisstore.New(pipeliner, redisstore.WithPrefix(prefix)), 0
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{send.Handler(func(context.Context, int) (int, error) {
		runs++
		return runs, nil
	})})
	testdb.Check(t, err)
	for range 2 {
		if run, err := send.Call(idem.ContextWithKey(t.Context(), "k"), server, 0); run != 1 || err != nil {
			t.Fatalf("got run %d, %v", run, err)
		}
	}
	for _, err := range store.Scan(t.Context(), idem.Filter{}) {
		if err != nil {
			return found, err
		}
		found++
	}
	return found, nil
}

func TestAnAutoPipelinerServesCallsAndScans(t *testing.T) {
	db := testdb.New(t, testdb.Redis)
	client := redis.NewClient(&redis.Options{Addr: db.Addr})
	defer func() { _ = client.Close() }()
	if found, err := callTwiceAndScan(t, client, db.Name); found != 1 || err != nil {
		t.Errorf("the scan found %d records, %v; want 1", found, err)
	}
}

// A scan would reach only one node, and miss the records of the others in silence.
func TestAnAutoPipelinerRefusesToScanACluster(t *testing.T) {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{testdb.NewRedisCluster(t, 2)[0].Addr()}})
	defer func() { _ = client.Close() }()
	if _, err := callTwiceAndScan(t, client, "idem"); err == nil || !strings.Contains(err.Error(), "ClusterClient itself") {
		t.Errorf("the scan gave %v; want a refusal with the remedy", err)
	}
}
