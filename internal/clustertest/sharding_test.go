package clustertest

import (
	"context"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testdb"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

// byScope sends each request to the server of its scope's shard.
func byScope(scope idem.Scope, shards []http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant, err := scope(r.Context())
		if err != nil {
			idemhttp.WriteError(w, idem.ErrNoScope)
			return
		}
		shards[crc32.ChecksumIEEE([]byte(tenant))%uint32(len(shards))].ServeHTTP(w, r)
	})
}

func TestShardingByScope(t *testing.T) {
	type tenantKey struct{}
	tenantOf := func(ctx context.Context) (string, error) { return ctx.Value(tenantKey{}).(string), nil }
	pay := &idem.Method[struct{}, int]{Service: "Bank", Name: "Pay"}
	var runs [2]int
	var shards []http.Handler
	for shard := range runs {
		store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "shard.db"))
		testdb.Check(t, err)
		t.Cleanup(func() { _ = store.Close() })
		server, err := idem.NewServer(store, tenantOf, []idem.Handler{pay.Handler(func(context.Context, struct{}) (int, error) {
			runs[shard]++
			return shard, nil
		})})
		testdb.Check(t, err)
		shards = append(shards, idemhttp.NewHandler(server))
	}

	tenants := strings.Fields("a b c d e f g h")
	for attempt := range 2 {
		for _, tenant := range tenants {
			request := httptest.NewRequestWithContext(context.WithValue(t.Context(), tenantKey{}, tenant), "POST", "/Bank/Pay", strings.NewReader("{}"))
			request.Header.Set("Content-Type", "application/json")
			request.Header.Set("Idempotency-Key", "the same for all")
			response := httptest.NewRecorder()
			byScope(tenantOf, shards).ServeHTTP(response, request)
			if replayed := response.Header().Get("Idempotent-Replayed") != ""; response.Code != http.StatusOK || replayed != (attempt > 0) {
				t.Fatalf("attempt %d of %s: status %d, replayed %t", attempt, tenant, response.Code, replayed)
			}
		}
	}
	if runs[0] == 0 || runs[1] == 0 || runs[0]+runs[1] != len(tenants) {
		t.Errorf("the shards ran %v calls for %d tenants", runs, len(tenants))
	}
}
