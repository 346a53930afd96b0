package main

import (
	"fmt"
	"net/http"
	"sync"
)

// A fakeBank is a third party's API. It pays once for each Idempotency-Key.
type fakeBank struct {
	afterPaying func() // runs before the bank answers

	mu         sync.Mutex
	requests   int
	references map[string]string // of payments, by key
}

func (b *fakeBank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	if r.FormValue("account") == "closed" {
		w.WriteHeader(http.StatusPaymentRequired)
		return
	}
	key := r.Header.Get("Idempotency-Key")
	if b.references[key] == "" {
		b.references[key] = fmt.Sprintf("payment-%d", len(b.references)+1)
		b.afterPaying()
	}
	fmt.Fprint(w, b.references[key])
}

func (b *fakeBank) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return fmt.Sprintf("requests %d, payments %d", b.requests, len(b.references))
}
