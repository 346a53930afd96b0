package idemtest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/idemtest"
)

// arrivals is a server that notes the keys that reach it.
type arrivals struct {
	mu   sync.Mutex
	keys []string
	err  error
}

func (a *arrivals) RoundTrip(_ context.Context, req idem.Request) (idem.Response, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keys = append(a.keys, req.Key)
	return idem.Response{}, a.err
}

// send sends n requests in turn, and returns the keys that arrived and the number answered.
func send(t *testing.T, faults idemtest.Faults, n int) (keys []string, answered int, counts idemtest.Counts) {
	synctest.Test(t, func(t *testing.T) {
		server, network := &arrivals{}, idemtest.NewNetwork(faults)
		for i := range n {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			if _, err := network.Transport(server).RoundTrip(ctx, idem.Request{Key: strconv.Itoa(1000 + i)}); err == nil {
				answered++
			}
			cancel()
		}
		network.Wait()
		keys, counts = server.keys, network.Counts()
	})
	return keys, answered, counts
}

func TestEachFault(t *testing.T) {
	for name, test := range map[string]struct {
		faults            idemtest.Faults
		arrived, answered int
		counts            idemtest.Counts
	}{
		"none":         {idemtest.Faults{}, 1, 1, idemtest.Counts{Requests: 1}},
		"drop request": {idemtest.Faults{DropRequest: 1}, 0, 0, idemtest.Counts{Requests: 1, DroppedRequests: 1}},
		"drop reply":   {idemtest.Faults{DropReply: 1}, 1, 0, idemtest.Counts{Requests: 1, DroppedReplies: 1}},
		"duplicate":    {idemtest.Faults{Duplicate: 1}, 2, 1, idemtest.Counts{Requests: 1, Duplicated: 1}},
		"short delay":  {idemtest.Faults{Delay: 1}, 1, 1, idemtest.Counts{Requests: 1, Delayed: 1}},
		"long delay":   {idemtest.Faults{Delay: 1, MaxDelay: time.Hour}, 1, 0, idemtest.Counts{Requests: 1, Delayed: 1}},
		"reorder":      {idemtest.Faults{Reorder: 1}, 1, 0, idemtest.Counts{Requests: 1, Reordered: 1}},
	} {
		keys, answered, counts := send(t, test.faults, 1)
		if len(keys) != test.arrived || answered != test.answered || counts != test.counts {
			t.Errorf("%s: %d arrived, %d answered, %+v; want %d, %d, %+v", name, len(keys), answered, counts, test.arrived, test.answered, test.counts)
		}
	}
}

func TestSeedDecidesTheOrder(t *testing.T) {
	order := func(seed uint64) []string {
		keys, _, _ := send(t, idemtest.Faults{Seed: seed, Reorder: 0.3}, 50)
		return keys
	}
	if first := order(1); len(first) != 50 || slices.IsSorted(first) || !slices.Equal(first, order(1)) || slices.Equal(first, order(2)) {
		t.Errorf("seed 1 gave %v, then %v; seed 2 gave %v", first, order(1), order(2))
	}
}

func TestADuplicatedRequestIsNeverCalledUnsent(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for _, duplicate := range []float64{0, 1} {
		network := idemtest.NewNetwork(idemtest.Faults{Duplicate: duplicate})
		for name, transport := range map[string]idem.Transport{
			"in process": network.Transport(&arrivals{err: idem.ErrNotSent}),
			"http":       idemhttp.NewTransport(closed.URL, idemhttp.WithClient(&http.Client{Transport: network.RoundTripper(nil)})),
		} {
			if _, err := transport.RoundTrip(t.Context(), idem.Request{}); errors.Is(err, idem.ErrNotSent) != (duplicate == 0) {
				t.Errorf("%s, with Duplicate %v: %v", name, duplicate, err)
			}
		}
		network.Wait()
	}
}

func TestPlainRequestsOverSockets(t *testing.T) {
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) == "ping" {
			served.Add(1)
			_, _ = io.WriteString(w, "pong")
		}
	}))
	defer server.Close()
	network := idemtest.NewNetwork(idemtest.Faults{DropRequest: 0.2, DropReply: 0.2, Duplicate: 0.2, Delay: 0.2, Reorder: 0.2, MaxDelay: time.Millisecond})
	client := http.Client{Transport: network.RoundTripper(server.Client().Transport)}
	answered := 0
	for range 100 {
		if response, err := client.Post(server.URL, "text/plain", strings.NewReader("ping")); err == nil {
			if body, _ := io.ReadAll(response.Body); response.Body.Close() == nil && string(body) == "pong" {
				answered++
			}
		}
	}
	network.Wait()
	c := network.Counts()
	if int(served.Load()) != 100-c.DroppedRequests+c.Duplicated || answered != 100-c.DroppedRequests-c.DroppedReplies-c.Reordered ||
		min(c.DroppedRequests, c.DroppedReplies, c.Duplicated, c.Delayed, c.Reordered) == 0 {
		t.Errorf("%d served and %d answered, with %+v", served.Load(), answered, c)
	}
}

func TestAPercentageIsRefused(t *testing.T) {
	defer func() {
		if message, _ := recover().(string); !strings.Contains(message, "from 0 to 1") {
			t.Errorf("got the panic %q", message)
		}
	}()
	idemtest.NewNetwork(idemtest.Faults{DropReply: 30})
}
