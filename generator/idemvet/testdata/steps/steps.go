package steps

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/idemgen/idemgen/generator/idemvet/testdata/api"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/provider"
	"github.com/idemgen/idemgen/generator/idemvet/testdata/queries"
	"github.com/idemgen/idemgen/runtime/durable"
	"github.com/idemgen/idemgen/runtime/idem"
	"github.com/idemgen/idemgen/runtime/store/sqlstore"
)

type shop struct {
	store    *sqlstore.Store
	queries  *queries.Queries
	provider *provider.Client
	payouts  *api.PayoutsClient
}

func (s *shop) Place(ctx context.Context, order api.Order) (string, error) {
	s.store.DB(ctx).ExecContext(ctx, "DELETE FROM carts") // want the steps handler of Checkout.Place writes with DELETE outside any step, so every rerun writes again (shop.Place); move the write into a durable.Tx step
	s.queries.AddNote(ctx, "")                            // want outside any step
	s.provider.Charge(ctx, order.ID)                      // want sends an HTTP request outside any step
	s.payouts.Send(ctx, api.Item{})                       // want calls Payouts.Send outside any step

	s.queries.GetNote(ctx, "")
	s.provider.Rate(ctx)
	s.payouts.Send(idem.ContextWithStep(ctx, "payout"), api.Item{})
	s.payouts.SendByID(ctx, api.Item{ID: order.ID})
	idem.AfterCommit(ctx, func(ctx context.Context) { s.provider.Charge(ctx, "") })

	durable.Tx(ctx, "sound", s.reserve)
	step(ctx, "wrapped", func(ctx context.Context) error {
		_, err := s.reserve(ctx)
		return err
	})
	durable.Call(ctx, "charge", func(ctx context.Context, key string) (bool, error) {
		s.payouts.Send(idem.ContextWithKey(ctx, key), api.Item{})
		return true, s.provider.Charge(ctx, key)
	})
	step(ctx, "faulty", func(inStep context.Context) error {
		s.store.DB(ctx).ExecContext(ctx, "DELETE FROM a")   // want a Tx step writes with DELETE through the store with a context that is not its own
		s.store.Pool().ExecContext(inStep, "DELETE FROM b") // want a Tx step writes with DELETE through a pool
		return s.provider.Charge(inStep, "")                // want make it in a durable.Call step
	})
	s.inLoops(ctx, order)
	return "", nil
}

func (s *shop) reserve(ctx context.Context) (string, error) {
	return queries.New(s.store.DB(ctx)).AddNote(ctx, "")
}

func step(ctx context.Context, name string, do func(context.Context) error) error {
	_, err := durable.Tx(ctx, name, func(ctx context.Context) (struct{}, error) { return struct{}{}, do(ctx) })
	return err
}

func (s *shop) inLoops(ctx context.Context, order api.Order) (string, error) {
	var group errgroup.Group
	for i, item := range order.Items {
		durable.Tx(ctx, "reserve", s.reserve)           // want a loop gives each of its steps the same name
		durable.Tx(ctx, "reserve "+order.ID, s.reserve) // want the same name
		group.Go(func() error {
			_, err := durable.Tx(ctx, "at once", s.reserve) // want the same name
			return err
		})

		durable.Tx(ctx, "reserve "+item.ID, s.reserve)
		durable.Tx(ctx, fmt.Sprint("reserve ", i), s.reserve)
		step(ctx, item.ID, nil)
		step(ctx, "through a helper", nil) // want the same name
		step(ctx, "and once more", nil)    // want the same name
		if i == 0 {
			step(ctx, "first", nil)
		} else {
			step(ctx, "not first", nil) // want the same name
		}
		if i == len(order.Items)-1 && item.Cents > 0 {
			step(ctx, "last", nil)
		}
		if i%2 == 0 {
			step(ctx, "even", nil) // want the same name
		}
		group.Go(func() error { return step(ctx, "at once "+item.ID, nil) })
		if item.Cents == 0 {
			return durable.Tx(ctx, "gift", s.reserve)
		}
	}
	n := 0
	for item := range slices.Values(order.Items) {
		n++
		durable.Tx(ctx, "iterate", s.reserve) // want the same name
		durable.Tx(ctx, "iterate "+item.ID, s.reserve)
		durable.Tx(ctx, fmt.Sprint("count ", n), s.reserve)
		if item.Cents == 0 {
			return durable.Tx(ctx, "last gift", s.reserve)
		}
	}
	for _, item := range order.Items {
		for range 2 {
			durable.Tx(ctx, "inner "+item.ID, s.reserve) // want the same name
		}
	}
	for _, name := range []string{"first", "second"} {
		durable.Tx(ctx, name, s.reserve)
	}
	return "", group.Wait()
}
