package idemhttp_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/retry"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

type note struct {
	Text  string `json:"text"`
	Extra any    `json:"extra,omitempty"`
}

type rudeError struct{ Word string }

func (e *rudeError) Error() string { return "rude <word>" }

var echo = &idem.Method[note, string]{
	Service: "Nötes", Name: "Echo",
	Retry:  retry.Policy{Attempts: 3, Backoff: time.Millisecond},
	Errors: []idem.DeclaredError{idem.DeclareType[*rudeError]("rude", 451)},
}

type service struct {
	*idem.Server
	store *memstore.Store
	runs  atomic.Int32
}

func newService(t testing.TB, opts ...idem.ServerOption) *service {
	t.Helper()
	s := &service{store: memstore.New(memstore.WithPurgeInterval(0))}
	handler := echo.Handler(func(_ context.Context, n note) (string, error) {
		s.runs.Add(1)
		switch n.Text {
		case "darn":
			return "", &rudeError{n.Text}
		case "crash":
			return "", errors.New("secret")
		}
		return n.Text, nil
	})
	var err error
	s.Server, err = idem.NewServer(s.store, idem.Unscoped, []idem.Handler{handler}, append(opts, idem.WithLogger(slog.New(slog.DiscardHandler)))...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

type exchange struct {
	status int
	header http.Header
	body   string
}

func post(t *testing.T, url string, body io.Reader, keys ...string) exchange {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, body)
	if err != nil {
		t.Fatal(err)
	}
	request.Header[idemhttp.HeaderKey] = keys
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded") // as curl -d sends
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return exchange{response.StatusCode, response.Header, string(data)}
}

func text(s string) io.Reader { return strings.NewReader(s) }

// chunked hides the length of s.
func chunked(s string) io.Reader { return io.MultiReader(text(s)) }

func callEcho(ctx context.Context, url, message string, opts ...idemhttp.TransportOption) (string, error) {
	return echo.Call(ctx, idem.NewClient(idemhttp.NewTransport(url, opts...)), note{Text: message})
}
