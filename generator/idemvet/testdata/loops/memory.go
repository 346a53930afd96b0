package loops

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/provider"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
)

func keyInCapturedContext(ctx context.Context, client *api.PayoutsClient, items []api.Item) {
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return client.Send(ctx, item) })
		client.Send(ctx, item)
	}
	group.Wait()
	ctx = idem.ContextWithKey(ctx, "batch")
	for _, item := range items {
		group.Go(func() error { return client.Send(ctx, item) }) // want one key
	}
}

func keysFromMemory(ctx context.Context, client *api.PayoutsClient, items []api.Item, counts map[string]int, size int) {
	buffer, debit, credit := make([]byte, size), idem.NewKey(), idem.NewKey()
	var array [16]byte
	cursor := api.Order{ID: "start"}
	for _, item := range items {
		rand.Read(buffer)
		client.Send(idem.ContextWithKey(ctx, fmt.Sprintf("%x", buffer)), item)
		client.Send(idem.ContextWithKey(ctx, string(buffer)), item)
		rand.Read(array[:])
		client.Send(idem.ContextWithKey(ctx, fmt.Sprintf("%x", array)), item)
		counts["sent"]++
		client.Send(idem.ContextWithKey(ctx, fmt.Sprint(counts["sent"])), item)

		var filled api.Order
		filled.Next()
		client.Send(idem.ContextWithKey(ctx, filled.ID), item)
		cursor.Next()
		client.Send(idem.ContextWithKey(ctx, cursor.ID), item)

		key := debit
		if item.Cents > 0 {
			key = credit
		}
		client.Send(idem.ContextWithKey(ctx, key), item)
	}
}

func headers(ctx context.Context, cards *provider.Client, items []api.Item, subscribers []string, optionalKey func() string) {
	durable.Call(ctx, "charge", func(ctx context.Context, key string) (bool, error) {
		for _, item := range items {
			cards.Charge(ctx, key) // want one key
			cards.Charge(ctx, key+item.ID)
		}
		return true, nil
	})
	optional := optionalKey()
	for range items {
		cards.Charge(ctx, "")
		cards.Charge(ctx, optional)
	}
	for _, url := range subscribers {
		request, _ := http.NewRequest(http.MethodPost, url, nil)
		request.Header.Set("Idempotency-Key", idem.HandlerKey(ctx))
	}
}
