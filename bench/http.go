package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

// measureHTTP gives each round new servers, so that no contender pays for
// collecting another's records.
func measureHTTP() {
	names := []string{"bare net/http", "idemgen with memstore", "bare Fiber", "Fiber with its idempotency middleware"}
	starts := []func() (workload, func()){startBareHTTP, startGenerated, fiberStarter(false, false), fiberStarter(true, true)}
	for _, callers := range callerCounts {
		var trials []trial
		for _, start := range starts {
			trials = append(trials, func() float64 {
				work, stop := start()
				defer stop()
				runtime.GC()
				return throughput(callers, work)()
			})
		}
		rates := interleave(trials...)
		header("Callers: "+strconv.Itoa(callers), "Calls/s", "Of the bare server", "Allocations")
		for i, name := range names {
			work, stop := starts[i]()
			row(name, rates[i].rate(), rates[i].over(rates[i-i%2]).String(), perCall(work, allocations)[0])
			stop()
		}
	}
}

func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: poolSize}}
}

var postEntry = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	var entry Entry
	check(json.NewDecoder(r.Body).Decode(&entry))
	w.Header().Set("Content-Type", "application/json")
	check(json.NewEncoder(w).Encode(receiptFor(entry)))
})

func startBareHTTP() (workload, func()) {
	server := httptest.NewServer(postEntry)
	return postingJSON(newHTTPClient(), server.URL, ""), server.Close
}

func startGenerated() (workload, func()) {
	store := memstore.New()
	server := httptest.NewServer(idemhttp.NewHandler(must(NewLedgerServer(ledgerFunc(noWork), store, idem.Unscoped))))
	client := NewLedgerClient(idemhttp.NewTransport(server.URL, idemhttp.WithClient(newHTTPClient())))
	return posting(client.Post), func() { server.Close(); check(store.Close()) }
}

func fiberStarter(deduplicated, keysSent bool) func() (workload, func()) {
	return func() (workload, func()) {
		app, client, keyHeader := fiber.New(), newHTTPClient(), ""
		if deduplicated {
			// Its store can't be closed, so the records are left to expire.
			app.Use(idempotency.New(idempotency.Config{Lifetime: time.Second}))
		}
		if keysSent {
			keyHeader = idempotency.ConfigDefault.KeyHeader
		}
		app.Post("/Ledger/Post", func(c fiber.Ctx) error {
			var entry Entry
			check(json.Unmarshal(c.Body(), &entry))
			return c.JSON(receiptFor(entry))
		})
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		go func() { check(app.Listener(listener, fiber.ListenConfig{DisableStartupMessage: true})) }()
		return postingJSON(client, "http://"+listener.Addr().String(), keyHeader), func() {
			client.CloseIdleConnections()
			check(app.Shutdown())
		}
	}
}

func posting(post ledgerFunc) workload {
	return func() func() {
		return func() {
			if entry := randomEntry(); must(post(background, entry)) != receiptFor(entry) {
				panic("wrong receipt")
			}
		}
	}
}

func postingJSON(client *http.Client, url, keyHeader string) workload {
	url += "/Ledger/Post"
	return posting(func(ctx context.Context, entry Entry) (receipt Receipt, err error) {
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(must(json.Marshal(entry)))))
		request.Header.Set("Content-Type", "application/json")
		if keyHeader != "" {
			request.Header.Set(keyHeader, idem.NewKey())
		}
		response, err := client.Do(request)
		if err != nil {
			return receipt, err
		}
		defer response.Body.Close()
		err = json.Unmarshal(must(io.ReadAll(response.Body)), &receipt)
		return receipt, err
	})
}
