package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

func TestTheRoute(t *testing.T) {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "rest.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = store.Close() }()

	for i, c := range []struct {
		keyless      bool
		account, key string
		cents        int
		status       int
		replayed     bool
		body         string
	}{
		{false, "alice", "k1", 250, 201, false, `{"id":1,"balance":9750}`},
		{false, "alice", `"k1"`, 250, 201, true, `{"id":1,"balance":9750}`},
		{false, "bob", "k1", 250, 422, false, "key_reused"},
		{false, "alice", "k2", 99999, 402, false, "insufficient_funds"},
		{false, "alice", "k2", 99999, 402, true, "insufficient_funds"},
		{false, "alice", `"k3`, 250, 400, false, "bad_key"},
		{false, "alice", "", 250, 400, false, "missing_key"},
		{true, "alice", "", 250, 201, false, `{"id":2,"balance":9500}`},
		{true, "alice", "", 250, 201, false, `{"id":3,"balance":9250}`},
		{true, "alice", "k1", 250, 201, true, `{"id":1,"balance":9750}`},
	} {
		service, err := newService(t.Context(), store, c.keyless)
		if err != nil {
			t.Fatal(err)
		}
		body := strings.NewReader(fmt.Sprintf(`{"payee": "bob", "cents": %d}`, c.cents))
		request, got := httptest.NewRequest(http.MethodPost, "/accounts/"+c.account+"/transfers", body), httptest.NewRecorder()
		if c.key != "" {
			request.Header.Set(idemhttp.HeaderKey, c.key)
		}
		newRoutes(service).ServeHTTP(got, request)
		if replayed := got.Header().Get(idemhttp.HeaderReplayed) == "true"; got.Code != c.status || replayed != c.replayed || !strings.Contains(got.Body.String(), c.body) {
			t.Errorf("request %d: got %d, replayed %t, %s; want %+v", i, got.Code, replayed, got.Body, c)
		}
	}
}
