package idemtest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/idemtest"
)

var errDeclined = errors.New("the card was declined")

// decliningCards is a mock of a generated client.
type decliningCards struct{}

func (decliningCards) Charge(ctx context.Context, _ int) (string, error) {
	key, err := idemtest.CallKey(ctx)
	if err != nil {
		return "", err
	}
	return "", idemtest.Failed(key, errDeclined)
}

func ExampleFailed() {
	_, err := decliningCards{}.Charge(idem.ContextWithKey(context.Background(), "order-1"), 100)
	fmt.Println(idem.OutcomeOf(err), idem.KeyOf(err), errors.Is(err, errDeclined))
	// Output: failed order-1 true
}

// A till is the implementation of a method with mode=steps.
type till struct{ cards decliningCards }

func (t till) Pay(ctx context.Context, cents int) (string, error) {
	return durable.Call(ctx, "charge", func(ctx context.Context, key string) (string, error) {
		return t.cards.Charge(idem.ContextWithKey(ctx, key), cents)
	})
}

func ExampleRunHandler() {
	ctx, shop := context.Background(), till{}

	handler := idemtest.Handler{Errors: []idem.DeclaredError{idem.DeclareSentinel(errDeclined, "declined", 402)}}
	err := idemtest.RunHandler(ctx, handler, func(ctx context.Context) error {
		_, err := shop.Pay(ctx, 100)
		return err
	})
	fmt.Println(err)
	// Output: declined: the card was declined
}
