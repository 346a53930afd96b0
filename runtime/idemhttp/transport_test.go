package idemhttp_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
)

func TestLostAndCutRepliesAreReplayed(t *testing.T) {
	s := newService(t)
	handler := idemhttp.NewHandler(s)
	var requests atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := requests.Add(1)
		if n == 3 {
			handler.ServeHTTP(w, r)
			return
		}
		handler.ServeHTTP(httptest.NewRecorder(), r)
		if n == 2 {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, `"h"`)
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	}))
	var info idem.CallInfo
	got, err := callEcho(idem.ContextWithCallInfo(t.Context(), &info), url, "hi")
	if got != "hi" || err != nil || !info.Replayed || info.Attempts != 3 || s.runs.Load() != 1 {
		t.Errorf("got %q, %v, %+v after %d runs", got, err, info, s.runs.Load())
	}
}

func TestKeysAndErrorsCrossIntact(t *testing.T) {
	s := newService(t)
	url := serve(t, idemhttp.NewHandler(s))
	for _, key := range []string{" a ", `"a"`, `a\`, "a,b", strings.Repeat(`"`, 255)} {
		_, called := callEcho(idem.ContextWithKey(t.Context(), key), url, "darn")
		_, found := echo.Lookup(t.Context(), idem.NewClient(idemhttp.NewTransport(url)), key)
		for _, err := range []error{called, found} {
			if rude, ok := errors.AsType[*rudeError](err); !ok || rude.Word != "darn" || idem.OutcomeOf(err) != idem.Failed {
				t.Errorf("%q: got %v", key, err)
			}
		}
	}
	_, err := echo.Resolve(t.Context(), idem.NewClient(idemhttp.NewTransport(url)), "new", idem.Since(time.Now()))
	if !errors.Is(err, idem.ErrAborted) || idem.OutcomeOf(err) != idem.Failed {
		t.Errorf("got %v", err)
	}
}

func TestNetHTTPNeverResendsByItself(t *testing.T) {
	handler := idemhttp.NewHandler(newService(t))
	var dropping atomic.Bool
	var dropped atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if dropping.Load() {
			dropped.Add(1)
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	transport := idemhttp.NewTransport(url)
	for _, body := range []string{"{}", ""} {
		req := idem.Request{Service: echo.Service, Method: echo.Name, Key: "k", Body: []byte(body)}
		dropping.Store(false)
		if _, err := transport.RoundTrip(t.Context(), req); err != nil { // leaves a connection to reuse
			t.Fatal(err)
		}
		dropping.Store(true)
		if _, err := transport.RoundTrip(t.Context(), req); err == nil || errors.Is(err, idem.ErrNotSent) || dropped.Swap(0) != 1 {
			t.Errorf("body %q: got %v", body, err)
		}
	}
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestOnlyProofMakesACallFailed(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, url := range []string{closed.URL, "localhost:8080", "", "ftp://localhost", "http://user:secret@%"} {
		_, err := callEcho(t.Context(), url, "hi")
		if idem.OutcomeOf(err) != idem.Failed || idem.Retryable(err) != (url == closed.URL) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", url, err)
		}
	}
	untraced := &http.Client{Transport: roundTripperFunc(func(*http.Request) (*http.Response, error) { return nil, io.EOF })}
	if _, err := callEcho(t.Context(), closed.URL, "hi", idemhttp.WithClient(untraced)); idem.OutcomeOf(err) != idem.Unknown {
		t.Errorf("got %v", err)
	}
}

func TestForeignAnswersAreUnknown(t *testing.T) {
	for status, wantRequests := range map[int32]int32{200: 1, 202: 1, 301: 1, 302: 1, 303: 1, 307: 1, 401: 1, 429: 3, 502: 3} {
		var requests atomic.Int32
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(int(status))
			fmt.Fprint(w, `{"code":"aborted","recorded":true}`)
		}))
		_, err := callEcho(t.Context(), url, "hi", idemhttp.WithClient(&http.Client{}))
		if err == nil || idem.OutcomeOf(err) != idem.Unknown || requests.Load() != wantRequests {
			t.Errorf("%d: got %v after %d requests", status, err, requests.Load())
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, "soon": 0, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat): time.Hour,
	} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", value)
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		response, err := idemhttp.NewTransport(url).RoundTrip(t.Context(), idem.Request{Service: "S", Method: "M"})
		if err != nil || (response.Problem.RetryAfter-want).Abs() > want/10 {
			t.Errorf("%s gives %+v, %v", value, response.Problem, err)
		}
	}
}

func TestReplyLimit(t *testing.T) {
	endless := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for range 1 << 16 {
			if _, err := fmt.Fprint(w, strings.Repeat(" ", 1024)); err != nil {
				return
			}
		}
	}))
	url := serve(t, idemhttp.NewHandler(newService(t)))
	if _, err := callEcho(t.Context(), url, "12345678", idemhttp.WithMaxReplyBytes(10)); err != nil {
		t.Error(err)
	}
	for _, url := range []string{url, endless} {
		_, err := callEcho(t.Context(), url, "123456789", idemhttp.WithMaxReplyBytes(10))
		if !errors.Is(err, idem.ErrTooLarge) || idem.OutcomeOf(err) != idem.Unknown || idem.Retryable(err) {
			t.Errorf("got %v", err)
		}
	}
}
