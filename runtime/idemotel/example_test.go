package idemotel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemotel"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func Example() {
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	observer, err := idemotel.NewObserver(idemotel.WithTracerProvider(tracers))
	if err != nil {
		log.Fatal(err)
	}
	store := memstore.New(memstore.WithObserver(observer))
	defer func() { _ = store.Close() }()

	// Generated constructors, such as NewBankServer and NewBankClient, take the same option.
	transfer := &idem.Method[int, int]{Service: "Bank", Name: "Transfer"}
	handlers := []idem.Handler{transfer.Handler(func(_ context.Context, cents int) (int, error) { return cents, nil })}
	server, err := idem.NewServer(store, idem.Unscoped, handlers, idem.WithObserver(observer))
	if err != nil {
		log.Fatal(err)
	}
	client := idem.NewClient(server, idem.WithObserver(observer))

	if _, err := transfer.Call(context.Background(), client, 60); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Started() {
		fmt.Println(span.Name())
	}
	// Output:
	// Bank/Transfer
	// Bank/Transfer attempt
	// Bank/Transfer serve
}
