package main

import (
	"context"
	"math/rand/v2"

	"github.com/idemgen/idemgen/runtime/idem"
)

//go:generate go tool idemgen

// Ledger is the service under measurement.
//
//idem:service
type Ledger interface {
	Post(ctx context.Context, req Entry) (Receipt, error)
}

// QuickLedger is the same service, with its claim last.
//
//idem:service
type QuickLedger interface {
	//idem:dedupe claim=last
	Post(ctx context.Context, req Entry) (Receipt, error)
}

// An Entry is a request of five fields.
type Entry struct {
	Account  int64  `json:"account"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	Payer    string `json:"payer"`
	Memo     string `json:"memo"`
}

// A Receipt is its result.
type Receipt struct {
	Account int64  `json:"account"`
	Status  string `json:"status"`
}

const accounts = 10_000

func randomEntry() Entry {
	return Entry{Account: rand.Int64N(accounts), Amount: 1 + rand.Int64N(10_000), Currency: "EUR", Payer: "customer-1042", Memo: "invoice 2026-117"}
}

func receiptFor(entry Entry) Receipt { return Receipt{entry.Account, "posted"} }

type ledgerFunc func(context.Context, Entry) (Receipt, error)

func (f ledgerFunc) Post(ctx context.Context, entry Entry) (Receipt, error) { return f(ctx, entry) }

func noWork(_ context.Context, entry Entry) (Receipt, error) { return receiptFor(entry), nil }

// A poster is one way to post an entry under a key.
type poster func(ctx context.Context, key string, entry Entry) (Receipt, error)

func throughIdemgen(store idem.Store, implementation ledgerFunc) poster {
	server := must(NewLedgerServer(implementation, store, idem.Unscoped))
	return func(ctx context.Context, key string, entry Entry) (Receipt, error) {
		return server.Post(idem.ContextWithKey(ctx, key), entry)
	}
}

// calls posts new entries, but for the share that repeat their caller's last one.
func (post poster) calls(retryShare float64) workload {
	return func() func() {
		var key string
		var entry Entry
		return func() {
			if key == "" || rand.Float64() >= retryShare {
				key, entry = idem.NewKey(), randomEntry()
			}
			// Drivers work harder for a context that can end, as any request's can.
			ctx, cancel := context.WithCancel(background)
			defer cancel()
			if receipt := must(post(ctx, key, entry)); receipt != receiptFor(entry) {
				panic("wrong receipt")
			}
		}
	}
}
