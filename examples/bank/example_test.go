package bank_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/idemgen/idemgen/examples/bank"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemhttp"
	"github.com/idemgen/idemgen/runtime/store/sqlitestore"
)

type tenantKey struct{}

// authenticate stands for the middleware that a real service has.
func authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tenantKey{}, "acme")))
	})
}

func tenantOf(ctx context.Context) (string, error) {
	tenant, ok := ctx.Value(tenantKey{}).(string)
	if !ok {
		return "", errors.New("not signed in")
	}
	return tenant, nil
}

func openLedger(ctx context.Context) (_ bank.Bank, _ idem.Store, remove func()) {
	folder, err := os.MkdirTemp("", "bank")
	if err != nil {
		log.Fatal(err)
	}
	store, err := sqlitestore.Open(ctx, filepath.Join(folder, "bank.db"))
	if err != nil {
		log.Fatal(err)
	}
	ledger, err := bank.NewLedger(ctx, store, map[string]int64{"alice": 1000, "bob": 0})
	if err != nil {
		log.Fatal(err)
	}
	return ledger, store, func() { _, _ = store.Close(), os.RemoveAll(folder) }
}

func startBank(ctx context.Context) (url string, stop func()) {
	ledger, store, remove := openLedger(ctx)
	service, err := bank.NewBankServer(ledger, store, tenantOf)
	if err != nil {
		log.Fatal(err)
	}
	handler := authenticate(idemhttp.NewHandler(service))

	server := httptest.NewServer(handler)
	return server.URL, func() {
		server.Close()
		remove()
	}
}

func Example() {
	ctx := context.Background()
	url, stop := startBank(ctx)
	defer stop()
	req := bank.TransferRequest{From: "alice", To: "bob", Amount: 250}

	client := bank.NewBankClient(idemhttp.NewTransport(url), idem.WithResolve())
	receipt, err := client.Transfer(ctx, req)
	switch idem.OutcomeOf(err) {
	case idem.Succeeded:
		fmt.Println("paid; the balance is", receipt.Balance)
	case idem.Failed:
		fmt.Println("not paid, and never will be:", errors.Is(err, bank.ErrInsufficientFunds))
	case idem.Unknown:
		fmt.Println("unknown; save the key:", idem.KeyOf(err), "worth sending again:", idem.Retryable(err))
	}
	// Output: paid; the balance is 750
}

// A key that is saved before the call survives a crash of the caller.
func Example_savedKey() {
	ctx := context.Background()
	url, stop := startBank(ctx)
	defer stop()
	client := bank.NewBankClient(idemhttp.NewTransport(url))
	req := bank.TransferRequest{From: "alice", To: "bob", Amount: 250}

	key := idem.NewKey() // commit this with the order, then call
	for range 2 {
		var info idem.CallInfo
		receipt, err := client.Transfer(idem.ContextWithCallInfo(idem.ContextWithKey(ctx, key), &info), req)
		fmt.Println(receipt.Balance, err, "replayed:", info.Replayed)
	}
	// Output:
	// 750 <nil> replayed: false
	// 750 <nil> replayed: true
}

// A check refuses a request before its key is claimed, so the key is free for a corrected one.
func Example_check() {
	ctx := context.WithValue(context.Background(), tenantKey{}, "acme")
	ledger, store, remove := openLedger(ctx)
	defer remove()

	checkLimit := idem.WithCheck(func(_ context.Context, in idem.Incoming) error {
		switch in.Method {
		case "Balance":
			return nil
		case "Transfer":
			if req, ok := in.Request.(bank.TransferRequest); in.Op != idem.OpCall || ok && req.Amount <= 500 {
				return nil
			}
			return idem.Fail("over_limit", in.Scope+" may send up to 500")
		default:
			return idem.Fail("not_allowed", "there is no rule for "+in.Method)
		}
	})
	service, err := bank.NewBankServer(ledger, store, tenantOf, checkLimit)
	if err != nil {
		log.Fatal(err)
	}

	for _, amount := range []int64{900, 90} {
		_, err := service.Transfer(idem.ContextWithKey(ctx, "rent"), bank.TransferRequest{From: "alice", To: "bob", Amount: amount})
		fmt.Printf("%s %q\n", idem.OutcomeOf(err), idem.CodeOf(err))
	}
	// Output:
	// unknown "over_limit"
	// succeeded ""
}
