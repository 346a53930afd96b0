package durable_test

import (
	"cmp"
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

// The card is declined. That is the provider's final answer, so the handler undoes its first
// step and returns the error. A repeat of the call gets the same answer, and runs nothing.
func Example_undo() {
	ctx, store := context.Background(), memstore.New()
	worker, err := durable.New(ctx, store)
	if err != nil {
		log.Fatal(err)
	}

	errDeclined := errors.New("the card was declined")
	changeStock := func(ctx context.Context, step string, by int) error {
		_, err := durable.Tx(ctx, step, func(context.Context) (struct{}, error) {
			fmt.Printf("stock %+d\n", by)
			return struct{}{}, nil
		})
		return err
	}
	placeOrder := func(ctx context.Context, count int) (string, error) {
		if err := changeStock(ctx, "reserve", -count); err != nil {
			return "", err
		}
		charge, err := durable.Call(ctx, "charge", func(context.Context, string) (string, error) {
			return "", errDeclined
		})
		if err != nil {
			// After a timeout this step would be refused, and the whole call would run again.
			return "", cmp.Or(changeStock(ctx, "release", count), err)
		}
		return charge, nil
	}

	method := &idem.Method[int, string]{
		Service: "Shop", Name: "PlaceOrder", Dedupe: idem.Dedupe{Mode: idem.ModeSteps},
		Errors: []idem.DeclaredError{idem.DeclareSentinel(errDeclined, "declined", 402)},
	}
	server, err := idem.NewServer(store, idem.Unscoped, []idem.Handler{method.Handler(placeOrder)}, durable.WithWorker(worker))
	if err != nil {
		log.Fatal(err)
	}

	for range 2 {
		_, err := method.Call(idem.ContextWithKey(ctx, "order-17"), server, 2)
		fmt.Println(idem.OutcomeOf(err), errors.Is(err, errDeclined))
	}
	// Output:
	// stock -2
	// stock +2
	// failed true
	// failed true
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
