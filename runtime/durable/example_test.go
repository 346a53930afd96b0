package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

// The provider times out once. The worker runs the handler again, which skips the step
// that has finished, and the caller sees only the success. Generated code would hold the
// declaration of the method and the call of NewServer.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memstore.New()
	worker, err := durable.New(ctx, store, durable.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}

	providerError := errors.New("timeout")
	placeOrder := func(ctx context.Context, item string) (string, error) {
		total, err := durable.Tx(ctx, "reserve", func(context.Context) (int, error) {
			fmt.Println("reserving the", item) // With a SQL store, this would write through store.DB(ctx).
			return 1200, nil
		})
		if err != nil {
			return "", err
		}
		return durable.Call(ctx, "charge", func(_ context.Context, _ string) (_ string, err error) {
			fmt.Println("charging", total) // The second argument is the key for the provider.
			err, providerError = providerError, nil
			return "paid", err
		})
	}

	method := &idem.Method[string, string]{Service: "Shop", Name: "PlaceOrder", Dedupe: idem.Dedupe{Mode: idem.ModeSteps}}
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{method.Handler(placeOrder)}, durable.WithWorker(worker))
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = worker.Run(ctx) }()

	fmt.Println(method.Call(ctx, idem.NewClient(server), "lamp"))
	// Output:
	// reserving the lamp
	// charging 1200
	// charging 1200
	// paid <nil>
}

// Two mails are queued, and only the one whose transaction commits is sent. Generated
// code would hold the calls of NewOutbox and Enqueue.
func ExampleWorker_InTx() {
	ctx := context.Background()
	send := &idem.Method[string, int]{Service: "Mailer", Name: "Send"}
	mailer, err := idem.NewServer(memstore.New(), idem.Unscoped, []idem.Handler{
		send.Handler(func(context.Context, string) (int, error) { return 7, nil }),
	})
	if err != nil {
		log.Fatal(err)
	}

	worker, err := durable.New(ctx, memstore.New())
	if err != nil {
		log.Fatal(err)
	}
	mails, err := durable.NewOutbox(worker, "mails", mailer, []durable.OutboxMethod{
		durable.Queued(send, func(_ context.Context, mail string, id int, err error) error {
			fmt.Println("answer:", mail, id, err)
			return nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}

	for mail, ending := range map[string]error{"receipt": nil, "mistake": errors.New("roll back")} {
		_ = worker.InTx(ctx, func(ctx context.Context) error {
			_, err := durable.Enqueue(ctx, mails, send, mail)
			return errors.Join(err, ending)
		})
	}
	fmt.Println(worker.RunDue(ctx))
	// Output:
	// answer: receipt 7 <nil>
	// 1 <nil>
}
