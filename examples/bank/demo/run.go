package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

// A tally is what one run came to. Money is in cents.
type tally struct {
	calls, attempts, replays              int
	unknown, resolvedPaid, resolvedUnpaid int
	appliedTwice                          int
	booked, received, moneyOff            int
}

func amountOf(transfer int) int { return 100 + transfer*7919%9900 }

// run starts a new bank, and sends it every transfer.
func run(ctx context.Context, newSender func(url string, client *http.Client) sender) (_ tally, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	folder, err := os.MkdirTemp("", "idemgen-demo")
	if err != nil {
		return tally{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	store, err := sqlitestore.Open(ctx, filepath.Join(folder, "bank.db"))
	if err != nil {
		return tally{}, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	ledger, err := bank.NewLedger(ctx, store, map[string]int64{"alice": 1e9, "bob": 0})
	if err != nil {
		return tally{}, err
	}
	// A request without a key gets a transaction and nothing more, as at any server.
	service, err := bank.NewBankServer(ledger, store, idem.Unscoped, idem.WithMissingKeysAllowed())
	if err != nil {
		return tally{}, err
	}
	server := httptest.NewServer(idemhttp.NewHandler(service))
	network := idemtest.NewNetwork(faults)
	send := newSender(server.URL, &http.Client{Transport: network.RoundTripper(&http.Transport{MaxIdleConnsPerHost: callers})})

	results := make([]result, transfers)
	var wg sync.WaitGroup
	for caller := range callers {
		wg.Go(func() {
			for i := caller; i < transfers; i += callers {
				results[i] = send(ctx, bank.TransferRequest{From: "alice", To: "bob", Amount: int64(amountOf(i)), Memo: strconv.Itoa(i)})
			}
		})
	}
	wg.Wait()
	network.Wait()
	server.Close()

	received, err := ledger.Balance(ctx, "bob")
	if err != nil {
		return tally{}, err
	}
	applied, err := timesApplied(ctx, store)
	return audit(results, applied, int(received)), err
}

func timesApplied(ctx context.Context, store *sqlstore.Store) (map[int]int, error) {
	rows, err := store.DB(ctx).QueryContext(ctx, `SELECT memo, count(*) FROM transfers GROUP BY memo`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	applied := map[int]int{}
	for rows.Next() {
		var transfer, times int
		if err := rows.Scan(&transfer, &times); err != nil {
			return nil, err
		}
		applied[transfer] = times
	}
	return applied, rows.Err()
}

// audit compares transfer by transfer, so that errors can't cancel out.
func audit(results []result, applied map[int]int, received int) tally {
	t := tally{calls: len(results), received: received}
	for i, r := range results {
		paid := oneIf(r.outcome == idem.Succeeded)
		t.attempts += r.attempts
		t.replays += oneIf(r.replayed)
		t.unknown += oneIf(r.unknown)
		t.resolvedPaid += oneIf(r.unknown && r.outcome == idem.Succeeded)
		t.resolvedUnpaid += oneIf(r.unknown && r.outcome == idem.Failed)
		t.appliedTwice += oneIf(applied[i] > 1)
		t.booked += paid * amountOf(i)
		t.moneyOff += max(applied[i]-paid, paid-applied[i]) * amountOf(i)
	}
	return t
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
