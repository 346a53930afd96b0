package main

import (
	"context"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/store/pgxstore"
)

// Shop is the service of the benchmark of steps.
//
//idem:service
type Shop interface {
	//idem:dedupe mode=steps
	Checkout(ctx context.Context, req Entry) (Receipt, error)
}

// Mailer is the callee of the benchmarks of the outbox.
//
//idem:service
//idem:outbox
type Mailer interface {
	Send(ctx context.Context, req Entry) (Receipt, error)
}

type shopFunc func(context.Context, Entry) (Receipt, error)

func (f shopFunc) Checkout(ctx context.Context, entry Entry) (Receipt, error) { return f(ctx, entry) }

func newWorker(store *pgxstore.Store, opts ...durable.Option) *durable.Worker {
	check(durable.Migrate(background, store))
	return must(durable.New(background, store, opts...))
}

// keepRunning runs a worker until the function that it returns is called.
func keepRunning(worker *durable.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(background)
	result := make(chan error)
	go func() { result <- worker.Run(ctx) }()
	return func() {
		cancel()
		check(<-result)
	}
}
