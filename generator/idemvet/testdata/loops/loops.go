package loops

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/provider"
	"github.com/idemgen/idemgen/runtime/idem"
)

func oneKeyedContext(ctx context.Context, client *api.PayoutsClient, items []api.Item) error {
	ctx = idem.ContextWithKey(ctx, idem.NewKey())
	for _, item := range items {
		if err := client.Send(ctx, item); err != nil { // want a loop uses one key for all its calls of Payouts.Send, so only the first takes effect (oneKeyedContext); make the key or the step's name inside the loop
			return err
		}
		client.SendByID(ctx, item)
		client.Status(ctx, item.ID)
	}
	return nil
}

func oneName(ctx context.Context, payouts api.Payouts, outbox *api.PaymentsOutbox, order api.Order, byID map[string]api.Item) {
	for _, item := range byID {
		payouts.Send(idem.ContextWithStep(ctx, "send"), item)                                               // want one key
		outbox.Pay(idem.ContextWithKey(ctx, fmt.Sprintf("pay-%s", order.ID)), api.Order{Total: item.Cents}) // want of Payments.Pay
	}
	keyed := idem.ContextWithKey(ctx, order.ID)
	for range order.Items {
		payouts.Send(keyed, api.Item{Cents: 30}) // want one key
	}
	for month := range 12 {
		payouts.Send(keyed, api.Item{Cents: int64(month)}) // want one key
	}
	for item := range slices.Values(order.Items) {
		limited, cancel := context.WithTimeout(keyed, time.Second)
		payouts.Send(limited, item) // want one key
		cancel()
	}
}

func fromRowsAndChannels(ctx context.Context, client *api.PayoutsClient, rows *sql.Rows, queue chan api.Item) error {
	keyed := idem.ContextWithKey(ctx, "batch")
	var item api.Item
	var key string
	for rows.Next() {
		rows.Scan(&key, &item.ID, &item.Cents)
		client.Send(idem.ContextWithKey(ctx, key), item)
		client.Send(idem.ContextWithKey(ctx, item.ID), item)
		if err := client.Send(keyed, item); err != nil { // want one key
			return fmt.Errorf("send: %w", err)
		}
	}
	for item := range queue {
		client.Send(keyed, item) // want one key
	}
	return nil
}

func sendAll(ctx context.Context, client *api.PayoutsClient, items []api.Item) {
	for _, item := range items {
		client.Send(ctx, item) // want (keyFromCaller → sendAll)
	}
}

func keyFromCaller(ctx context.Context, client *api.PayoutsClient, items []api.Item) {
	sendAll(ctx, client, items)
	sendAll(idem.ContextWithKey(ctx, "batch"), client, items)
}

func charge(ctx context.Context, cards *provider.Client, name string) error {
	key, err := idem.StepKey(ctx, name)
	if err != nil {
		return err
	}
	return cards.Charge(ctx, key)
}

func oneStepKey(ctx context.Context, cards *provider.Client, items []api.Item) error {
	for _, item := range items {
		if err := errors.Join(charge(ctx, cards, "charge"), charge(ctx, cards, "charge "+item.ID)); err != nil { // want (oneStepKey → charge → Client.Charge
			return err
		}
	}
	return nil
}

type sequence struct{ n int }

func (s *sequence) next() string {
	s.n++
	return fmt.Sprint(s.n)
}

var current string

func ownKeys(ctx context.Context, client *api.PayoutsClient, items []api.Item, keys []string) {
	var numbers sequence
	count, suffix := 0, ""
	for i, item := range items {
		client.Send(ctx, item)
		client.Send(idem.ContextWithKey(ctx, item.ID), item)
		client.Send(idem.ContextWithKey(ctx, keys[i]), item)
		client.Send(idem.ContextWithKey(ctx, idem.NewKey()), item)
		client.Send(idem.ContextWithKey(ctx, numbers.next()), item)
		count++
		client.Send(idem.ContextWithStep(ctx, fmt.Sprint("send ", count)), item)
		suffix += "x"
		func() { client.Send(idem.ContextWithStep(ctx, suffix), item) }()
		current = item.ID
		client.Send(idem.ContextWithKey(ctx, current), item)
	}
	for _, item := range items {
		ctx = idem.ContextWithKey(ctx, item.ID)
		client.Send(ctx, item)
	}
}

func build(attempt int) api.Item { return api.Item{ID: fmt.Sprint(attempt, time.Now())} }

func retries(ctx context.Context, client *api.PayoutsClient, replicas []*api.PayoutsClient, cards *provider.Client, items []api.Item) (err error) {
	keyed := idem.ContextWithKey(ctx, "payout")
	for range 3 {
		client.Send(keyed, items[0])
	}
	for attempt := range 3 {
		if client.Send(keyed, build(attempt)) == nil {
			break
		}
	}
	for attempt := 0; ; attempt++ {
		if err := client.Send(keyed, build(attempt)); !idem.Retryable(err) {
			break
		}
	}
	for attempt := 0; attempt < 3; attempt++ {
		if idem.OutcomeOf(client.Send(keyed, build(attempt))) != idem.Unknown {
			break
		}
	}
	for err = errors.ErrUnsupported; err != nil; {
		err = client.Send(keyed, build(0))
	}
	for _, pause := range []time.Duration{time.Second, time.Minute} {
		if err = errors.Join(client.Send(keyed, items[0]), cards.Charge(ctx, "charge")); err == nil {
			break
		}
		time.Sleep(pause)
	}
	for _, replica := range replicas {
		replica.Send(keyed, items[0])
	}
	for _, item := range items {
		keyed := idem.ContextWithKey(ctx, item.ID)
		for range 3 {
			if client.Send(keyed, item) == nil {
				break
			}
		}
	}
	return err
}
