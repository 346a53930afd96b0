package idemtest_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/store/memstore"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

func TestTransfer(t *testing.T) {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "bank.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	ledger, err := bank.NewLedger(t.Context(), store, map[string]int64{"ann": 1000, "bob": 0})
	if err != nil {
		t.Fatal(err)
	}

	idemtest.Check(t, idemtest.Case{
		Store: store,
		NewServer: func(store idem.Store, opts ...idem.ServerOption) (idem.Service, error) {
			return bank.NewBankServer(ledger, store, idem.Unscoped, opts...)
		},
		Call: func(ctx context.Context, transport idem.Transport) error {
			_, err := bank.NewBankClient(transport).Transfer(ctx, bank.TransferRequest{From: "ann", To: "bob", Amount: 1})
			return err
		},
		Effects: func(ctx context.Context) (int, error) {
			cents, err := ledger.Balance(ctx, "bob")
			return int(cents), err
		},
	})
}

// countingBank counts its transfers, in the call's transaction.
type countingBank struct {
	bank.Bank
	store     *memstore.Store
	transfers atomic.Int64
}

func (b *countingBank) Transfer(ctx context.Context, _ bank.TransferRequest) (bank.Receipt, error) {
	return bank.Receipt{}, b.store.OnCommit(ctx, func() { b.transfers.Add(1) })
}

func ExampleNetwork_Transport() {
	store := memstore.New(memstore.WithPurgeInterval(0))
	impl := &countingBank{store: store}
	server, err := bank.NewBankServer(impl, store, idem.Unscoped)
	if err != nil {
		log.Fatal(err)
	}

	network := idemtest.NewNetwork(idemtest.Faults{Seed: 1, DropReply: 1, Duplicate: 0.5})
	client := bank.NewBankClient(network.Transport(server.IdemServer()))
	_, err = client.Transfer(context.Background(), bank.TransferRequest{From: "ann", To: "bob", Amount: 1})
	network.Wait()

	fmt.Println(network.Counts().DroppedReplies, "replies lost:", idem.OutcomeOf(err))
	fmt.Println(impl.transfers.Load(), "transfer")
	// Output:
	// 5 replies lost: unknown
	// 1 transfer
}

func ExampleNetwork_RoundTripper() {
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	defer server.Close()

	network := idemtest.NewNetwork(idemtest.Faults{Duplicate: 1})
	client := &http.Client{Transport: network.RoundTripper(nil)}
	response, err := client.Post(server.URL, "text/plain", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	network.Wait()

	fmt.Println("served", served.Load(), "times")
	// Output: served 2 times
}
