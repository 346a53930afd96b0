package idservice_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/idservice"
	"github.com/idemgen/idemgen/runtime/snowflake"
)

func Example() {
	issuer := httptest.NewServer(idservice.NewHandler())
	defer issuer.Close()

	source := idservice.NewSource(issuer.URL) // for idem.WithKeySource
	key, err := source.NewKey(context.Background())
	fmt.Println(key[:3], len(key), err)
	// Output: sf- 36 <nil>
}

func TestKeysComeInBlocksAndNeverRepeat(t *testing.T) {
	var fetches atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		idservice.NewHandler().ServeHTTP(w, r)
	}))
	defer issuer.Close()
	sources := []idem.KeySource{idservice.NewSource(issuer.URL), idservice.NewSource(issuer.URL)}

	var keys sync.Map
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			for range 256 {
				key, err := sources[i%2].NewKey(t.Context())
				if _, repeated := keys.LoadOrStore(key, true); repeated || err != nil {
					t.Errorf("got %q, %v", key, err)
				}
			}
		})
	}
	wg.Wait()
	if fetches.Load() != 8 {
		t.Errorf("%d fetches", fetches.Load())
	}
}

type inProcess struct{}

func (inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	idservice.NewHandler().ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func TestAnOldBlockIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		source := idservice.NewSource("http://localhost", idservice.WithClient(&http.Client{Transport: inProcess{}}))
		for range 10 {
			key, err := source.NewKey(t.Context())
			if id, _ := snowflake.ParseKey(key); err != nil || time.Since(id.Parts().Time) > time.Minute {
				t.Errorf("got %s, %v", key, err)
			}
			time.Sleep(25 * time.Second)
		}
	})
}

func TestWithoutAnIssuerNothingIsSent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/empty":
			fmt.Fprint(w, `{}`)
		case "/html":
			fmt.Fprint(w, `<html>`)
		case "/broken":
			w.WriteHeader(http.StatusBadGateway)
		default:
			t.Errorf("%s was sent", r.URL)
		}
	}))
	defer server.Close()
	down := httptest.NewServer(nil)
	down.Close()

	method := &idem.Method[int, int]{Service: "S", Name: "M"}
	for _, url := range []string{down.URL, server.URL + "/empty", server.URL + "/html", server.URL + "/broken"} {
		client := idem.NewClient(idemhttp.NewTransport(server.URL), idem.WithKeySource(idservice.NewSource(url)))
		if _, err := method.Call(t.Context(), client, 1); idem.OutcomeOf(err) != idem.Failed || !idem.Retryable(err) {
			t.Errorf("%s: got %v", url, err)
		}
	}
}
