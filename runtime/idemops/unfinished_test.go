package idemops_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemops"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

var checkout = &idem.Method[string, string]{
	Service: "Shop", Name: "Checkout", Dedupe: idem.Dedupe{Mode: idem.ModeSteps},
	Key: func(order string) string { return order },
}

// newShop has lost touch with its provider while charging for "order-7", and that was a day ago.
func newShop(ctx context.Context) (*memstore.Store, *durable.Worker, *idem.Server) {
	now := time.Now()
	store := memstore.New(memstore.WithPurgeInterval(0), memstore.WithClock(func() time.Time { return now }))
	worker, err := durable.New(ctx, store, durable.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{
		checkout.Handler(func(ctx context.Context, _ string) (string, error) {
			charge, err := durable.Call(ctx, "charge", func(context.Context, string) (string, error) { return "", context.DeadlineExceeded })
			return "paid by " + charge, err
		}),
	}, durable.WithWorker(worker))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = checkout.Call(ctx, server, "order-7")
	now = now.Add(24 * time.Hour)
	return store, worker, server
}

func ExampleCall_Resume() {
	ctx := context.Background()
	store, worker, server := newShop(ctx)

	for call, err := range idemops.Unfinished(ctx, store) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(call.ID.Key, call.Status, call.Progress.LastError)

		// The provider has a charge under call.StepKey("charge").
		charged := idemops.Finding{Step: "charge", Answer: idemops.Answer{Result: []byte(`"ch_81"`)}}
		if err := call.Resume(ctx, store, charged); err != nil {
			log.Fatal(err)
		}
	}

	if _, err := worker.RunDue(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(checkout.Lookup(ctx, server, "order-7"))
	// Output:
	// order-7 stuck durable: step "charge": context deadline exceeded
	// paid by ch_81 <nil>
}
