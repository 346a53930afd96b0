package idemhttp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var (
	lease = idem.Dedupe{Mode: idem.ModeLease}
	tx    = idem.Dedupe{Mode: idem.ModeTx}

	recordOfK = idem.RecordID{Key: "k", Service: "idemhttp", Method: "Middleware"}

	quiet = idemhttp.WithServerOptions(idem.WithLogger(slog.New(slog.DiscardHandler)))
)

func eachMode(t *testing.T, test func(*testing.T, idem.Dedupe)) {
	for _, dedupe := range []idem.Dedupe{lease, tx} {
		t.Run(dedupe.Mode.String(), func(t *testing.T) { test(t, dedupe) })
	}
}

// A site is one handler behind the middleware.
type site struct {
	http.Handler
	store   *memstore.Store
	protect func(http.Handler) http.Handler
	log     bytes.Buffer

	runs    atomic.Int32
	effects atomic.Int32 // Each run writes one through the store.
}

type tenantKey struct{}

func tenantOf(ctx context.Context) (string, error) {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	if tenant == "stranger" {
		return "", errors.New("not signed in")
	}
	return tenant, nil
}

func newSite(t testing.TB, dedupe idem.Dedupe, handle http.HandlerFunc, opts ...idemhttp.MiddlewareOption) *site {
	t.Helper()
	s := &site{store: memstore.New(memstore.WithPurgeInterval(0))}
	opts = append(opts, idemhttp.WithServerOptions(idem.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil)))))
	var err error
	if s.protect, err = idemhttp.NewMiddleware(s.store, tenantOf, dedupe, opts...); err != nil {
		t.Fatal(err)
	}
	s.Handler = s.protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.runs.Add(1)
		if err := s.store.OnCommit(r.Context(), func() { s.effects.Add(1) }); err != nil {
			t.Error(err)
		}
		handle(w, r)
	}))
	return s
}

func (s *site) wantCounts(t *testing.T, runs, effects int32) {
	t.Helper()
	if s.runs.Load() != runs || s.effects.Load() != effects {
		t.Errorf("got %d runs and %d effects; want %d and %d", s.runs.Load(), s.effects.Load(), runs, effects)
	}
}

// created answers 201 with the request's body.
func created(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusCreated)
	_, _ = io.Copy(w, r.Body)
}

// request takes the names and values of headers in turn. An empty key is left out.
func request(verb, target, key, body string, header ...string) *http.Request {
	r := httptest.NewRequest(verb, target, text(body))
	if key != "" {
		r.Header.Set(idemhttp.HeaderKey, key)
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	return r
}

func order(key, body string, header ...string) *http.Request {
	return request(http.MethodPost, "/orders", key, body, header...)
}

func send(handler http.Handler, r *http.Request) exchange {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, r)
	return exchange{recorder.Code, recorder.Result().Header, recorder.Body.String()}
}

// summary is the status, then a refusal's code or else the body, and then the marks.
func (e exchange) summary() string {
	var problem struct{ Code string }
	if e.header.Get("Content-Type") == "application/problem+json" && json.Unmarshal([]byte(e.body), &problem) == nil {
		e.body = problem.Code
	}
	summary := fmt.Sprintf("%d %s", e.status, e.body)
	if e.header.Get(idemhttp.HeaderReplayed) == "true" {
		summary += " replayed"
	}
	if e.header.Get(idemhttp.HeaderInDoubt) == "true" {
		summary += " in doubt"
	}
	return summary
}

func (e exchange) want(t *testing.T, summary string) {
	t.Helper()
	if got := e.summary(); got != summary {
		t.Errorf("got %.200q; want %.200q", got, summary)
	}
}
