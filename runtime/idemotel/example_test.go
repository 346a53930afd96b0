package idemotel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemotel"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

func Example() {
	tracers := otel.GetTracerProvider() // or one from the OpenTelemetry SDK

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

	// This makes three spans: "Bank/Transfer", "Bank/Transfer attempt" and "Bank/Transfer serve".
	fmt.Println(transfer.Call(context.Background(), client, 60))
	// Output: 60 <nil>
}
