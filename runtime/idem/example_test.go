package idem_test

import (
	"context"
	"fmt"
	"log"

	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/memstore"
)

// This is what generated code does, written by hand.
func Example() {
	deposit := &idem.Method[int, int]{Service: "Account", Name: "Deposit"}

	balance := 0
	server, err := idem.NewServer(memstore.New(), idem.Unscoped, []idem.Handler{
		deposit.Handler(func(_ context.Context, amount int) (int, error) {
			balance += amount
			return balance, nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	client := idem.NewClient(server)

	var info idem.CallInfo
	ctx := idem.ContextWithCallInfo(idem.ContextWithKey(context.Background(), "order-17"), &info)
	for range 2 {
		got, err := deposit.Call(ctx, client, 100)
		fmt.Println(got, idem.OutcomeOf(err), "replayed:", info.Replayed)
	}
	// Output:
	// 100 succeeded replayed: false
	// 100 succeeded replayed: true
}
